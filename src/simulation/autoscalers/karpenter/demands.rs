//! What Karpenter takes a pod to ask of a node, and the order in which it gives up the pod's preferences.

use std::iter;

use itertools::Itertools;

use super::requirements::Requirements;
use crate::{
    cluster::{Amounts, Cluster, Counting, pod_total},
    model::{
        CAPACITY_TYPE, Effect, HOSTNAME, Labels, NODE_POOL, NodeSelector, NodeSelectorTerm, Operator, PODS,
        PersistentVolume, Pod, PodSpec, Requirement, Text, Toleration, TolerationOperator, WhenUnsatisfiable,
    },
    scheduler,
    simulation::{NoNode, autoscalers::removal::is_daemon},
};

pub struct Demands {
    pub pod: Pod,
    /// From the node selector, the first required term and the heaviest preferred one.
    pub labels: Requirements,
    /// The same without the preferred term.
    pub strict_labels: Requirements,
    /// For each claim, the places that its volume could be reached from.
    pub volumes: Vec<(Text, Vec<Requirements>)>,
    pub requests: Amounts,
}

impl Demands {
    pub fn of(cluster: &Cluster, pod: Pod) -> Self {
        let labels = Requirements::of(&pod.spec.node_selector, expressions(&pod.spec));
        let strict_labels = node_terms(&pod.spec).next().unwrap_or_default();
        let volumes =
            pod.claim_names().filter_map(|claim| Some((claim.clone(), reach(cluster, &pod, &claim)?)));
        let (volumes, requests) = (volumes.collect(), requests(&pod));
        Self { pod, labels, strict_labels, volumes, requests }
    }

    /// Whether its own demands on a label cancel out. Karpenter then launches a node without that label, in vain.
    pub fn is_contradictory(&self) -> bool {
        let needed = expressions(&self.pod.spec)
            .filter(|wanted| !matches!(wanted.operator, Operator::NotIn | Operator::DoesNotExist));
        let mut keys =
            needed.map(|wanted| &wanted.key).chain(self.pod.spec.node_selector.iter().map(|(key, _)| key));
        keys.any(|key| self.labels.values(key).is_empty())
    }

    /// The pod with every preference that it still has made a requirement, for the scheduler's filters.
    pub fn as_required(&self, cluster: &Cluster) -> Pod {
        let mut pod = self.pod.clone();
        let is_local = |claim: &Text| bound_volume(cluster, &self.pod, claim).is_some_and(is_local);
        let has_soft_rules = pod.spec.affinity.is_some() || !pod.spec.topology_spread_constraints.is_empty();
        if !has_soft_rules && !pod.claim_names().any(|claim| is_local(&claim)) {
            return pod;
        }
        let match_expressions = expressions(&self.pod.spec).cloned().collect_vec();
        let spec = pod.spec_mut();
        spec.volumes.retain(|volume| {
            !volume.claim_name(&self.pod.metadata.name).is_some_and(|claim| is_local(&claim))
        });
        for spread in &mut spec.topology_spread_constraints {
            spread.when_unsatisfiable = WhenUnsatisfiable::DoNotSchedule;
        }
        if let Some(affinity) = &mut spec.affinity {
            affinity.node_affinity.required = (!match_expressions.is_empty()).then(|| NodeSelector {
                node_selector_terms: vec![NodeSelectorTerm { match_expressions, match_fields: Vec::new() }],
            });
            for side in [&mut affinity.pod_affinity, &mut affinity.pod_anti_affinity] {
                side.required.extend(side.preferred.drain(..).map(|preferred| preferred.pod_affinity_term));
            }
        }
        pod
    }
}

/// With the pod itself as one of `pods`.
pub fn requests(pod: &Pod) -> Amounts {
    let mut requests = pod_total(pod, Counting::Requests);
    *requests.entry(PODS) = 1000;
    requests
}

fn required_terms(spec: &PodSpec) -> &[NodeSelectorTerm] {
    spec.affinity().node_affinity.required.as_ref().map_or(&[], |selector| &selector.node_selector_terms)
}

/// The node selector with each required term in turn.
pub fn node_terms(spec: &PodSpec) -> impl Iterator<Item = Requirements> {
    let terms = required_terms(spec).iter().map(|term| term.match_expressions.as_slice());
    terms.pad_using(1, |_| &[]).map(|expressions| Requirements::of(&spec.node_selector, expressions))
}

fn expressions(spec: &PodSpec) -> impl Iterator<Item = &Requirement> {
    let preferred = spec.affinity().node_affinity.preferred.iter().min_by_key(|term| -i64::from(term.weight));
    let terms = required_terms(spec).first().into_iter().chain(preferred.map(|term| &term.preference));
    terms.flat_map(|term| &term.match_expressions)
}

fn bound_volume<'a>(cluster: &'a Cluster, pod: &Pod, claim: &str) -> Option<&'a PersistentVolume> {
    Some(cluster.volumes.named(&cluster.claims.get(&pod.metadata.namespace, claim)?.spec.volume_name)?)
}

/// Karpenter takes a volume on a node's own disk to follow its pod.
fn is_local(volume: &PersistentVolume) -> bool {
    volume.spec.local.is_some() || volume.spec.host_path.is_some()
}

/// None if the claim's volume sets no bounds.
fn reach(cluster: &Cluster, pod: &Pod, claim: &str) -> Option<Vec<Requirements>> {
    let volume = bound_volume(cluster, pod, claim);
    let selector = match volume {
        Some(volume) => volume.spec.node_affinity.required.clone()?,
        None => cluster
            .storage_classes
            .named(cluster.claims.get(&pod.metadata.namespace, claim)?.class())?
            .allowed_nodes()?,
    };
    let terms = selector.node_selector_terms.iter().map(|term| {
        let binding = term
            .match_expressions
            .iter()
            .filter(|wanted| wanted.key != HOSTNAME || !volume.is_some_and(is_local));
        Requirements::of(&Labels::default(), binding)
    });
    Some(terms.collect_vec()).filter(|terms| !terms.is_empty())
}

/// Why Karpenter does not consider the pod at all.
pub fn refusal(cluster: &Cluster, pod: &Pod) -> Option<NoNode> {
    let terms = required_terms(&pod.spec);
    let keys = terms.iter().flat_map(|term| &term.match_expressions).map(|wanted| &wanted.key);
    let is_reserved = |key: &&Text| {
        *key == HOSTNAME
            || (key.starts_with("karpenter.sh/") && !matches!(key.as_str(), NODE_POOL | CAPACITY_TYPE))
    };
    let reserved = keys.chain(pod.spec.node_selector.iter().map(|(key, _)| key)).find(is_reserved);
    let field = terms.iter().flat_map(|term| &term.match_fields).map(|wanted| &wanted.key).next();
    if is_daemon(pod) {
        Some(NoNode::DaemonPod)
    } else if let Some(key) = reserved.or(field) {
        Some(NoNode::ReservedSelector(key.clone()))
    } else if Requirements::of(&pod.spec.node_selector, expressions(&pod.spec)).values(NODE_POOL).is_empty() {
        Some(NoNode::AvoidsPools)
    } else if !pod.spec.resource_claims.is_empty() {
        Some(NoNode::DeviceClaims)
    } else {
        scheduler::claim_problems(cluster, pod).into_iter().next().map(NoNode::Claim)
    }
}

/// The pod as it is, and then with one thing after another given up.
pub fn relaxations(pod: &Pod) -> impl Iterator<Item = Pod> + use<> {
    let mut last: Option<Pod> = None;
    let first = pod.clone();
    iter::from_fn(move || {
        match &mut last {
            None => last = Some(first.clone()),
            Some(pod) => relax(pod.spec_mut())?,
        }
        last.clone()
    })
}

/// None once there is nothing left to give up.
fn relax(spec: &mut PodSpec) -> Option<()> {
    fn drop_heaviest<T>(terms: &mut Vec<T>, weight: impl Fn(&T) -> i32) -> Option<()> {
        let at = terms.iter().position_min_by_key(|term| -i64::from(weight(term)))?;
        terms.remove(at);
        Some(())
    }
    let in_affinity = spec.affinity.as_mut().and_then(|affinity| {
        let terms =
            affinity.node_affinity.required.as_mut().map(|selector| &mut selector.node_selector_terms);
        (terms.filter(|terms| terms.len() > 1).map(|terms| _ = terms.remove(0)))
            .or_else(|| drop_heaviest(&mut affinity.pod_affinity.preferred, |term| term.weight))
            .or_else(|| drop_heaviest(&mut affinity.pod_anti_affinity.preferred, |term| term.weight))
            .or_else(|| drop_heaviest(&mut affinity.node_affinity.preferred, |term| term.weight))
    });
    let spreads = &mut spec.topology_spread_constraints;
    let soft =
        spreads.iter().position(|spread| spread.when_unsatisfiable == WhenUnsatisfiable::ScheduleAnyway);
    let lenient = Toleration {
        operator: TolerationOperator::Exists,
        effect: Effect::PreferNoSchedule,
        ..Toleration::default()
    };
    in_affinity
        .or_else(|| soft.map(|at| _ = spreads.remove(at)))
        .or_else(|| (!spec.tolerations.contains(&lenient)).then(|| spec.tolerations.push(lenient)))
}
