//! Keeps one pod on each eligible node.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{Controller, Operations, PodSlot, Slots, Ties, pods, rolls};
use crate::{
    cluster::{Cluster, NodeSet},
    model::{
        Effect, NOT_READY, NodeSelector, NodeSelectorTerm, Pod, PodSpec, Requirement, Text, Toleration,
        TolerationOperator, UNREACHABLE, UNSCHEDULABLE, Workload,
    },
};

pub struct DaemonSet;

/// The nodes on which a DaemonSet creates a pod. Free room plays no part.
pub fn daemon_nodes(cluster: &Cluster, set: &Workload) -> NodeSet {
    let mut spec = PodSpec::clone(&set.spec.template.spec);
    add_tolerations(&mut spec);
    // OpenShift's controller also heeds the project's selector, where upstream's makes pods that never run.
    if let Some(selector) =
        cluster.applied_selector(&set.metadata.namespace).filter(|_| cluster.is_openshift())
    {
        spec.node_selector.fill_from(&selector.labels);
    }
    let nodes = cluster.node_index.allowed_for(&spec).minus(&cluster.node_index.tainted_against(&spec));
    nodes.filter(|node| spec.node_name.is_empty() || *cluster.node_name(node) == spec.node_name)
}

/// A pod of the DaemonSet as the controller judges nodes by it: with the template's own node affinity.
pub fn unpinned_pod(set: &Workload, pinned: &Pod) -> Pod {
    let mut pod = pinned.clone();
    pod.spec_mut().affinity.clone_from(&set.spec.template.spec.affinity);
    pod
}

/// Makes a template's spec that of the pod for one node.
pub(super) fn pin(spec: &mut PodSpec, node: &Text) {
    add_tolerations(spec);
    // The controller has already applied the template's own terms, and drops them.
    let match_fields = vec![Requirement::equals("metadata.name", node)];
    let node_selector_terms = vec![NodeSelectorTerm { match_fields, match_expressions: Vec::new() }];
    spec.affinity.get_or_insert_default().node_affinity.required = Some(NodeSelector { node_selector_terms });
}

fn add_tolerations(spec: &mut PodSpec) {
    let always = [
        (NOT_READY, Effect::NoExecute),
        (UNREACHABLE, Effect::NoExecute),
        ("node.kubernetes.io/disk-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/memory-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/pid-pressure", Effect::NoSchedule),
        (UNSCHEDULABLE, Effect::NoSchedule),
    ];
    let network = spec.host_network.then_some(("node.kubernetes.io/network-unavailable", Effect::NoSchedule));
    for (key, effect) in always.into_iter().chain(network) {
        let operator = TolerationOperator::Exists;
        let added = Toleration { key: key.into(), operator, effect, ..Toleration::default() };
        let same = |written: &&mut Toleration| {
            (&written.key, &written.operator, &written.effect) == (&added.key, &added.operator, &added.effect)
        };
        match spec.tolerations.iter_mut().find(same) {
            Some(written) => *written = added,
            None => spec.tolerations.push(added),
        }
    }
}

/// A DaemonSet's pods on one node.
#[derive(Default)]
struct OnNode<'a> {
    is_eligible: bool,
    old: Option<&'a Arc<Pod>>,
    new: Option<&'a Arc<Pod>>,
    terminating: Option<&'a Arc<Pod>>,
}

impl Controller for DaemonSet {
    fn desired_pods(&self, cluster: &Cluster, set: &Workload) -> usize {
        daemon_nodes(cluster, set).len()
    }

    fn free_slots(&self, cluster: &Cluster, set: &Workload) -> Slots {
        let own = cluster.pod_index.owned_by(&set.metadata.reference()).iter();
        let served = own.filter_map(|pod| cluster.node_index.id(pod.daemon_node()?)).collect();
        let free = daemon_nodes(cluster, set).minus(&served);
        Box::new(
            free.iter()
                .map(|node| PodSlot::OnNode(cluster.node_name(node).clone()))
                .collect_vec()
                .into_iter(),
        )
    }

    fn replaces(&self, cluster: &Cluster, set: &Workload, old: &Pod) -> bool {
        let node = old.daemon_node().and_then(|node| cluster.node_index.id(node));
        node.is_some_and(|node| daemon_nodes(cluster, set).contains(node))
    }

    fn is_outdated(&self, cluster: &Cluster, set: &Workload, pod: &Pod) -> bool {
        cluster.is_stale(pod) && rolls(set)
    }

    fn reconcile(&self, cluster: &Cluster, set: &Arc<Workload>, _: Ties) -> Operations {
        let eligible = daemon_nodes(cluster, set);
        Self::reconcile_on(cluster, set, &eligible, &pods(cluster, set), eligible.len())
    }
}

impl DaemonSet {
    /// One pass over some of the `desired` eligible nodes, and these pods. A node may be left out if nothing is due on it.
    pub(super) fn reconcile_on(
        cluster: &Cluster,
        set: &Workload,
        eligible: &NodeSet,
        pods: &[Arc<Pod>],
        desired: usize,
    ) -> Operations {
        let mut nodes = BTreeMap::<&Text, OnNode>::new();
        for node in eligible.iter() {
            nodes.entry(cluster.node_name(node)).or_default().is_eligible = true;
        }
        for (node, pod) in pods.iter().filter_map(|pod| Some((pod.daemon_node()?, pod))) {
            let on = nodes.entry(node).or_default();
            *match pod.is_active() {
                false => &mut on.terminating,
                true if Self.is_outdated(cluster, set, pod) => &mut on.old,
                true => &mut on.new,
            } = Some(pod);
        }
        let (surge, unavailable) = set.rolling_bounds(desired).unwrap_or_default();
        let is_ready = |pod: Option<&Arc<Pod>>| pod.is_some_and(|pod| pod.is_ready());
        // A node counts while it has any pod, even if it is no longer eligible: a dead one, for instance.
        let is_down = |on: &&OnNode| !is_ready(on.old) && !is_ready(on.new);
        let mut down = nodes.values().filter(is_down).count();
        let mut surging = nodes.values().filter(|on| on.old.is_some() && on.new.is_some()).count();
        let (mut create, mut delete, mut has_work) = (Vec::new(), Vec::new(), false);
        for (node, on) in &nodes {
            match (on.old, on.new) {
                (Some(old), _) if !on.is_eligible || !old.is_ready() || is_ready(on.new) => {
                    delete.push(old.clone())
                }
                (Some(old), None) if surge == 0 && down < unavailable => {
                    down += 1;
                    delete.push(old.clone());
                }
                (Some(_), None) if surging < surge => {
                    surging += 1;
                    create.push(PodSlot::OnNode(Text::clone(node)));
                }
                (None, None) if on.is_eligible && (surge > 0 || on.terminating.is_none()) => {
                    create.push(PodSlot::OnNode(Text::clone(node)));
                }
                (old, new) => has_work |= old.is_some() || (on.is_eligible && new.is_none()),
            }
        }
        let mut holding = nodes.values().filter(|on| has_work && !is_ready(on.new));
        let waits_for = holding.find_map(|on| on.new.or(on.terminating)).cloned();
        Operations { create: Some(Box::new(create.into_iter())), delete, waits_for }
    }
}
