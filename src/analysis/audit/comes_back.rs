//! Deletes each pod of a workload alone, and sees whether its replacement runs.

use std::sync::Arc;

use itertools::Itertools;

use super::{Auditor, Check};
use crate::{
    admission::{self, Refusal},
    analysis::rollout::StuckAt,
    cluster::{Amounts, Cluster, Counting, HardRule, NodeSet, PodInteractions, RuleKind, pod_total},
    model::{ComesBack, HOSTNAME, Labels, OwnerReference, Pod, PodSpec, Ref, Text},
    scheduler::{Filtered, Reason, Shape},
    simulation::{BarredNodes, Ending, Policy, Sequel, Simulation, Stuck, StuckCause},
    workloads::{self, PodSlot},
};

pub struct NoReturn {
    /// The first pod that would not be replaced.
    pub pod: Arc<Pod>,
    pub why: WhyNot,
}

pub enum WhyNot {
    NoOwner,
    JobFails(Ref),
    /// With the Pending pod that takes the room first, if one does.
    Stuck(Box<StuckAt>, Option<Ref>),
}

impl NoReturn {
    fn lacks_only_a_class(&self) -> bool {
        let WhyNot::Stuck(at, _) = &self.why else { return false };
        let is_class = |refusal: &Refusal| {
            matches!(refusal, Refusal::NoPriorityClass { .. } | Refusal::NoRuntimeClass { .. })
        };
        matches!(&at.stuck.cause, StuckCause::Refused(refusals) if refusals.iter().all(is_class))
    }
}

/// A Pending pod, and the nodes that a pod's leaving could open to it.
pub(super) struct CompetingPendingPod {
    pod: Arc<Pod>,
    nodes: NodeSet,
    requests: Amounts,
}

/// Replicas with equal values need only one deletion to be simulated, if its replacement has a second node to go to.
#[derive(PartialEq)]
struct ReplicaEquivalence<'a> {
    controller: &'a OwnerReference,
    labels: &'a Labels,
    spec: &'a Arc<PodSpec>,
    /// For each hard rule that reaches beyond the node, the domain that the pod leaves.
    domains: Vec<Option<&'a Text>>,
    /// Whether its node is among those that a spread may count: by affinity, and by taints.
    is_counted: Option<[bool; 2]>,
}

impl<'a> ReplicaEquivalence<'a> {
    /// None for a pod that is like no other.
    fn of(cluster: &'a Cluster, pod: &'a Pod) -> Option<Self> {
        let (spec, index, node) = (&pod.spec, &cluster.node_index, cluster.node_index.id(&pod.node)?);
        let controller = pod
            .metadata
            .controller()
            .filter(|_| pod.comes_back().is_none_or(|how| how == ComesBack::NewName))?;
        let interactions = PodInteractions::of(cluster, pod);
        let is_particular = |rule: &HardRule| {
            rule.kind == RuleKind::Affinity
                || (rule.kind == RuleKind::Spread && rule.topology_key == HOSTNAME)
        };
        if !cluster.limits.uses_shortcuts
            || interactions.hard_rules().any(|rule| is_particular(&rule))
            || interactions.uses_storage_or_devices()
        {
            return None;
        }
        let distant_rules = interactions.hard_rules().filter(|rule| !rule.is_node_local());
        Some(Self {
            controller,
            labels: &pod.metadata.labels,
            spec,
            domains: distant_rules.map(|rule| index.topology(rule.topology_key).value_of(node)).collect(),
            is_counted: interactions.has_rule(RuleKind::Spread).then(|| {
                [index.allowed_for(spec).contains(node), index.tainted_against(spec).contains(node)]
            }),
        })
    }
}

impl Auditor<'_> {
    pub fn comes_back(&self, pods: &[Arc<Pod>]) -> Check<NoReturn> {
        let mut settled = Vec::new();
        let failure = pods.iter().find_map(|pod| {
            let equivalence = ReplicaEquivalence::of(self.cluster, pod);
            if equivalence.as_ref().is_some_and(|class| settled.contains(class)) {
                return None;
            }
            let why = match self.delete(pod, |_| {}) {
                Ok(choices) if choices > 1 => {
                    settled.extend(equivalence);
                    return None;
                }
                Ok(_) => self.race(pod)?,
                Err(why) => why,
            };
            Some(NoReturn { pod: pod.clone(), why })
        });
        // The classes could not be listed, and only the deleted pod named this one. Do not report it as missing.
        let is_unlisted =
            |gone: &NoReturn| admission::names_unlisted(self.cluster, &gone.pod) && gone.lacks_only_a_class();
        Check::of(failure.filter(|gone| !is_unlisted(gone)), self.sees_replacement(&pods[0]))
    }

    /// Gives the number of nodes that the replacement could choose among. `meanwhile` comes before it is created.
    fn delete(&self, pod: &Arc<Pod>, meanwhile: impl FnOnce(&mut Simulation)) -> Result<usize, WhyNot> {
        let mut simulation = Simulation::with(
            self.cluster,
            Policy { assumes_gates_lifted: true, assumes_pods_recover: true, ..Policy::default() },
            self.supply.as_ref(),
        );
        simulation.end(pod, Ending::Deleted);
        self.assumptions.add(&simulation.assumptions);
        let stuck = match simulation.ended[0].sequel.clone() {
            Sequel::NoOwner => return Err(WhyNot::NoOwner),
            Sequel::JobFails(job) => return Err(WhyNot::JobFails(job)),
            Sequel::Withheld(stuck) => Some(stuck),
            Sequel::NotWanted => off_limits(&simulation.cluster, pod),
            Sequel::Replaced { .. } => {
                // A DaemonSet's is named after its node.
                let name = simulation
                    .due()
                    .next()
                    .map_or_else(|| pod.metadata.reference(), |new| new.metadata.reference());
                meanwhile(&mut simulation);
                simulation.settle();
                self.assumptions.add(&simulation.assumptions);
                simulation.outcome(&name).and_then(Result::err)
            }
        };
        let Some(mut at) = StuckAt::of(&simulation, stuck) else { return Ok(simulation.fewest_choices) };
        at.ask(self.autoscalers());
        Err(WhyNot::Stuck(at.into(), None))
    }

    /// For a pod whose replacement has only the room that it leaves: a Pending pod may get there first.
    fn race(&self, pod: &Arc<Pod>) -> Option<WhyNot> {
        let (cluster, node) = (self.cluster, self.cluster.node_index.id(&pod.node)?);
        let freed = pod_total(pod, Counting::Requests);
        let fits = |requests: &Amounts| {
            requests
                .in_scheduler_units()
                .all(|(resource, wanted)| wanted <= cluster.free(resource)(node) + freed.units(resource))
        };
        let rivals = self.competing_pods.get_or_init(|| competing_pods(cluster)).iter().filter(|rival| {
            rival.nodes.contains(node)
                && rival.pod.spec.priority() >= pod.spec.priority()
                && fits(&rival.requests)
                && cluster.top_owner(&rival.pod.metadata) != cluster.top_owner(&pod.metadata)
        });
        let rivals = rivals.map(|rival| rival.pod.clone()).collect_vec();
        // A ReplicaSet makes the new pod at once, which wins if it fits beside the terminating one.
        let is_made_at_once =
            pod.comes_back() == Some(ComesBack::NewName) && !workloads::awaits_termination(cluster, pod);
        if rivals.is_empty()
            || (is_made_at_once && self.delete(pod, |simulation| _ = simulation.let_linger(pod)).is_ok())
        {
            return None;
        }
        match self.delete(pod, |simulation| simulation.enqueue_bystanders(&rivals)).err()? {
            WhyNot::Stuck(at, _) => {
                let has_node = |name: &Ref| {
                    at.cluster.pods.get(&name.namespace, &name.name).is_some_and(|now| now.node == pod.node)
                };
                let winner = rivals.iter().map(|rival| rival.metadata.reference()).find(has_node);
                Some(WhyNot::Stuck(at, winner))
            }
            other => Some(other),
        }
    }
}

fn competing_pods(cluster: &Cluster) -> Vec<CompetingPendingPod> {
    let unbound = cluster.pod_index.on_node("").iter();
    let queued = unbound.filter(|pod| {
        pod.is_active() && cluster.has_scheduler(pod.spec.scheduler()) && pod.spec.scheduling_gates.is_empty()
    });
    let hopeful = queued.unique_by(|pod| Shape::of(pod)).filter_map(|pod| {
        let groups = Filtered::run(cluster, pod).groups();
        let open = groups.iter().filter(|group| group.reasons.iter().all(Reason::yields_to_fewer_pods));
        let nodes = open.map(|group| group.nodes.clone()).reduce(|all, nodes| all.or(&nodes))?;
        Some(CompetingPendingPod { pod: pod.clone(), nodes, requests: pod_total(pod, Counting::Requests) })
    });
    hopeful.collect()
}

/// Why a DaemonSet makes no pod for a node on which it has one. None for any other pod that is not wanted again.
fn off_limits(cluster: &Cluster, old: &Pod) -> Option<Stuck> {
    let set = cluster
        .controller_of(&old.metadata)
        .filter(|owner| owner.behaviour().runs_on_each_node() && !owner.metadata.is_terminating())?;
    let pod = workloads::next_pod(cluster, set, &PodSlot::of(set, old));
    let node = NodeSet::from_iter([cluster.node_index.id(&old.node)?]);
    let group = Filtered::without_profile(cluster, &workloads::unpinned_pod(set, &pod)).group(node);
    (!group.reasons.is_empty()).then(|| Stuck {
        pod: pod.into(),
        cause: StuckCause::Unschedulable(BarredNodes::Kept([group].into()), None),
    })
}
