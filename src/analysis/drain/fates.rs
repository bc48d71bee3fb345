//! Which of the pods that look for a node at the same time find one in every order, and which in none.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    cluster::{Cluster, NodeSet, PodInteractions, RuleKind},
    model::{Pod, Text},
    scheduler::{self, Competitor},
    simulation::NodeSupply,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Placed,
    Stuck,
    /// It may depend on the order.
    Open,
}

/// Whether another of the pods, by landing on a node, can open or close other nodes to this one, or the other way round.
pub(super) fn entangled(cluster: &Cluster, pods: &[&Arc<Pod>]) -> Vec<bool> {
    let mut is_entangled = vec![false; pods.len()];
    for (at, pod) in pods.iter().enumerate() {
        let interactions = PodInteractions::of(cluster, pod);
        if !interactions.is_node_local() {
            for other in (0..pods.len())
                .filter(|other| *other != at && interactions.is_affected_at_a_distance(pods[*other]))
            {
                (is_entangled[at], is_entangled[other]) = (true, true);
            }
        }
    }
    is_entangled
}

/// Whether placing the pod also binds a volume or allocates a device, which then ties it to the node that it got.
pub(super) fn chooses_volume_or_device(cluster: &Cluster, pod: &Pod) -> bool {
    let is_bound =
        |name: Text| cluster.claims.get(&pod.metadata.namespace, &name).is_some_and(|claim| claim.is_bound());
    pod.spec.has_own_claims() || cluster.may_use_devices(&pod.spec) || !pod.claim_names().all(is_bound)
}

pub(super) struct Fates {
    /// In the order of the pods.
    pub fates: Vec<Fate>,
    /// For each pod, whether its place in the order can bear on an open fate.
    pub is_involved: Vec<bool>,
}

impl Fates {
    /// `placed` is what has become of `before` once the pods have had their turn. Room on the `unsure` nodes depends on
    /// the order, so no pod counts on it. None if a pod may preempt, since its victims would compete too.
    pub fn of(
        before: &Cluster,
        placed: &Cluster,
        pods: &[&Arc<Pod>],
        unsure: &NodeSet,
        supply: Option<&NodeSupply>,
    ) -> Option<Self> {
        let mut cluster = placed.clone();
        pods.iter().for_each(|pod| cluster.delete(&pod.metadata.reference()));
        let (cluster, mut is_entangled) = (&cluster, entangled(placed, pods));
        let pods = pods.iter().map(|pod| pod.unscheduled()).collect_vec();
        let lowest =
            pods.iter().map(|pod| pod.spec.priority()).chain(cluster.pod_index.lowest_priority()).min();
        let may_preempt = |pod: &Pod| Some(pod.spec.priority()) > lowest;
        let competitors = pods.iter().zip(&mut is_entangled).map(|(pod, is_entangled)| {
            // Pod affinity also counts the pod's own predecessor, for as long as that is terminating.
            *is_entangled |= PodInteractions::of(cluster, pod).has_rule(RuleKind::Affinity);
            // `placed` still has the volumes and devices that this order chose.
            *is_entangled |= chooses_volume_or_device(before, pod);
            let mut competitor = Competitor::of(cluster, pod);
            if *is_entangled {
                competitor.nodes = cluster.all_nodes().clone();
            }
            competitor
        });
        let competitors = competitors.collect_vec();
        let gets_new_node = supply.map(|supply| supply.sure_to_serve(cluster, pods.len()));
        let fate = |at: usize| {
            let pod = &pods[at];
            let is_kept_from_old_zone = PodInteractions::of(cluster, pod)
                .hard_rules()
                .any(|rule| rule.kind == RuleKind::AntiAffinity && !rule.is_node_local());
            if is_entangled[at] || (is_kept_from_old_zone && may_preempt(pod)) {
                (!may_preempt(pod)).then_some(Fate::Open)
            } else if competitors[at].finds_room_beside(cluster, &competitors, unsure) {
                Some(Fate::Placed)
            } else if competitors[at].nodes.is_empty() && supply.is_none() {
                scheduler::preempt(cluster, pod).is_err().then_some(Fate::Stuck)
            } else if may_preempt(pod) {
                None
            } else {
                Some(if gets_new_node.as_ref().is_some_and(|gets| gets(pod)) {
                    Fate::Placed
                } else {
                    Fate::Open
                })
            }
        };
        let fates = (0..pods.len()).map(fate).collect::<Option<Vec<_>>>()?;
        Some(Self { is_involved: involved(&competitors, &fates), fates })
    }
}

/// The pods with an open fate, those that compete with them for a node, those that compete with these, and so on.
fn involved(competitors: &[Competitor], fates: &[Fate]) -> Vec<bool> {
    let mut is_involved = fates.iter().map(|fate| *fate == Fate::Open).collect_vec();
    loop {
        let nodes = competitors.iter().zip(&is_involved).filter(|(_, is_involved)| **is_involved);
        let contested = nodes.fold(NodeSet::default(), |all, (competitor, _)| all.or(&competitor.nodes));
        let joining = (0..fates.len())
            .filter(|at| !is_involved[*at] && competitors[*at].nodes.overlaps(&contested))
            .collect_vec();
        if joining.is_empty() {
            return is_involved;
        }
        joining.into_iter().for_each(|at| is_involved[at] = true);
    }
}
