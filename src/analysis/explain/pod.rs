//! Each pod, judged alone against the cluster as it stands.

use std::{cell::LazyCell, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    admission::{self, FargateLimit},
    cluster::{Cluster, NodeId, NodeSet, RETRY_SECONDS},
    model::{Condition, DEFAULT_SCHEDULER, Event, Pod, Text, Timestamp},
    parallel,
    scheduler::{self, Filtered, Group, NoPreemption, Preemption, Reason, Scores, Shape},
    simulation::{self, Autoscalers, ScaleUp, ScaleUpVerdict, UnpreparedNode, Waiting},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Blocked,
    NoScheduler,
    Gated,
    Unknown,
    Starting,
    Preempts,
    Fits,
    Placed,
}

/// What the scheduler itself last said.
#[derive(Clone, Debug, Serialize)]
pub struct Observed {
    pub reason: Text,
    pub message: Text,
    pub time: Option<Timestamp>,
}

impl Observed {
    pub fn is_refusal(&self) -> bool {
        self.reason != "SchedulingGated"
    }
}

/// Where a pod could go. Replicas share one.
pub struct Fit {
    pub feasible: NodeSet,
    /// The feasible nodes that the scheduler would choose among.
    pub likely: NodeSet,
    pub groups: Vec<Group>,
    /// None where a node fits.
    pub preemption: Option<Result<Preemption, NoPreemption>>,
    /// None where a node fits.
    pub unprepared: Option<UnpreparedNode>,
}

pub struct PodFinding {
    pub pod: Arc<Pod>,
    pub verdict: Verdict,
    /// None for a bound pod that is starting, for a pod on Fargate, or where permissions hide nodes or pods.
    pub fit: Option<Arc<Fit>>,
    /// What is wrong with its claims, whatever the node. Empty once it is bound.
    pub claim_problems: Vec<Reason>,
    pub fargate_limit: Option<FargateLimit>,
    pub observed: Option<Observed>,
    pub waiting: Option<Waiting>,
    /// It fits or could preempt, yet the scheduler has refused it or passed over it for longer than it takes to retry.
    pub overdue: bool,
    /// It needs a new node, and the user counts on an autoscaler to add one.
    pub awaits_node: bool,
    /// For a pod that fits no node, in a cluster with an autoscaler. Replicas share one.
    pub scale_up: Option<Arc<ScaleUp>>,
}

/// A pod's verdict on single nodes, with the cluster and the pod as the filters saw them.
pub struct NodeByNode {
    pub cluster: Cluster,
    pub pod: Pod,
    pub groups: Vec<Group>,
}

impl PodFinding {
    /// Not kept with the finding: for every pod and node, it would be far larger than the cluster.
    pub fn node_by_node(&self, cluster: &Cluster, nodes: impl IntoIterator<Item = NodeId>) -> NodeByNode {
        let (cluster, pod) = Fit::setting(cluster, &self.pod);
        let groups = {
            let filtered = Filtered::run(&cluster, &pod);
            nodes.into_iter().map(|node| filtered.group([node].into_iter().collect())).collect()
        };
        NodeByNode { cluster, pod, groups }
    }

    /// It does not exist yet: it is the pod that a CronJob would start next.
    pub fn is_next_run(&self) -> bool {
        super::is_next_run(&self.pod)
    }

    pub fn scores(&self, cluster: &Cluster, nodes: &NodeSet) -> Scores {
        let (cluster, pod) = Fit::setting(cluster, &self.pod);
        Scores::of(&cluster, &pod, nodes)
    }

    pub fn preemption(&self) -> Option<&Preemption> {
        self.fit.as_ref()?.plan().filter(|_| self.verdict == Verdict::Preempts)
    }

    /// The node that would take it, if that had been prepared.
    pub fn unprepared_node(&self) -> Option<&UnpreparedNode> {
        self.fit.as_ref()?.unprepared.as_ref().filter(|_| self.verdict == Verdict::Blocked)
    }

    /// Whether it fits no node, and no autoscaler would add one.
    pub fn gets_no_node(&self) -> bool {
        self.scale_up.as_ref().is_some_and(|answer| answer.verdict() == ScaleUpVerdict::No)
    }

    pub fn blocks(&self) -> bool {
        (matches!(self.verdict, Verdict::Blocked | Verdict::Gated | Verdict::NoScheduler)
            && !self.awaits_node)
            || self.waiting.as_ref().is_some_and(|waiting| waiting.is_error)
            || self.overdue
    }
}

impl Fit {
    /// Whether the pod fits, but only nodes that are pretended.
    pub fn is_pretended(&self, cluster: &Cluster) -> bool {
        !self.feasible.is_empty() && self.feasible.iter().all(|node| cluster.pretended.contains(node))
    }

    /// The cluster that a pod is judged against: one that is bound already must not be in its own way.
    fn setting(cluster: &Cluster, pod: &Pod) -> (Cluster, Pod) {
        let mut setting = cluster.clone();
        if !pod.is_bound() {
            return (setting, pod.clone());
        }
        setting.delete(&pod.metadata.reference());
        (setting, pod.unscheduled())
    }

    fn of(cluster: &Cluster, pod: &Pod) -> Self {
        let (cluster, pod) = Self::setting(cluster, pod);
        let filtered = Filtered::run(&cluster, &pod);
        let feasible = filtered.feasible.clone();
        let groups = filtered.groups();
        Self {
            unprepared: feasible
                .is_empty()
                .then(|| simulation::unprepared_node(&cluster, &pod, &groups))
                .flatten(),
            groups,
            likely: scheduler::likely_nodes(&cluster, &pod, &feasible, None),
            preemption: feasible.is_empty().then(|| scheduler::preempt(&cluster, &pod)),
            feasible,
        }
    }

    fn plan(&self) -> Option<&Preemption> {
        self.preemption.as_ref()?.as_ref().ok()
    }
}

pub(super) fn judge_all(cluster: &Cluster, pods: &[&Arc<Pod>]) -> Vec<PodFinding> {
    let has_fit =
        |pod: &Pod| cluster.coverage.sees_placement() && !is_starting(pod) && !pod.spec.is_for_fargate();
    let distinct = pods.iter().filter(|pod| has_fit(pod)).unique_by(|pod| Shape::of(pod)).collect_vec();
    let fits: FxHashMap<_, _> =
        parallel::map(distinct, |pod| (Shape::of(pod), Arc::new(Fit::of(cluster, pod))))
            .into_iter()
            .collect();
    let names = pods.iter().map(|pod| pod.spec.scheduler()).unique();
    let served = names.filter(|name| cluster.has_scheduler(name)).collect_vec();
    let last_answered = LazyCell::new(|| last_answered(cluster));
    let judged = pods.iter().map(|pod| {
        let fit = fits.get(&Shape::of(pod)).filter(|_| has_fit(pod)).cloned();
        let before_binding = simulation::awaited_before_binding(cluster, pod);
        // The scheduler is at work on a pod that waits for its volumes or devices to be bound.
        let has_node_chosen = before_binding.is_some();
        let mut found = judge(cluster, pod, fit, served.contains(&pod.spec.scheduler()), before_binding);
        if is_overlooked(cluster, &found) && !has_node_chosen {
            // A gang or a queue holds its pods without a word, and so does not show that its scheduler has stopped.
            if cluster.may_be_held_back(pod) || pod.spec.is_for_fargate() {
                found.overdue = true;
            } else if *last_answered <= pod.metadata.creation_timestamp {
                found.verdict = Verdict::NoScheduler;
            } else {
                found.overdue |= pod.spec.scheduler() != DEFAULT_SCHEDULER;
            }
        }
        found
    });
    judged.collect()
}

pub(super) fn ask_autoscalers(cluster: &Cluster, findings: &mut [PodFinding]) {
    let fits_nowhere = |found: &&mut PodFinding| {
        matches!(found.verdict, Verdict::Blocked | Verdict::Preempts)
            && found.fit.as_ref().is_some_and(|fit| fit.feasible.is_empty())
    };
    let by_shape = findings.iter_mut().filter(fits_nowhere).into_group_map_by(|found| Shape::of(&found.pod));
    let Some(autoscalers) = (!by_shape.is_empty()).then(|| Autoscalers::of(cluster)).flatten() else {
        return;
    };
    parallel::map(by_shape.into_values(), |alike| {
        let answer = Arc::new(autoscalers.scale_up(cluster, &alike[0].pod));
        alike.into_iter().for_each(|found| found.scale_up = Some(answer.clone()));
    });
}

fn is_starting(pod: &Pod) -> bool {
    pod.is_bound() && (pod.is_pending() || pod.is_rejected())
}

/// Whether nothing is known to hold a pod back, and yet the scheduler has long had no word for it.
fn is_overlooked(cluster: &Cluster, found: &PodFinding) -> bool {
    matches!(found.verdict, Verdict::Fits | Verdict::Preempts | Verdict::Unknown)
        && found.observed.is_none()
        && !found.fit.as_ref().is_some_and(|fit| fit.is_pretended(cluster))
        && cluster.has_waited_long(&found.pod)
}

/// When the newest pod was created that kube-scheduler has placed or refused.
fn last_answered(cluster: &Cluster) -> Option<Timestamp> {
    let names_node = |pod: &Pod| {
        pod.is_mirror()
            || cluster
                .controller_of(&pod.metadata)
                .is_some_and(|owner| !owner.spec.template.spec.node_name.is_empty())
    };
    let is_refused = |pod: &Pod| unscheduled(pod).is_some_and(|said| said.reason != "SchedulingGated");
    let of_kube_scheduler = cluster
        .pods
        .iter()
        .filter(|pod| !cluster.has_unknown_scheduler(&pod.spec) && !pod.spec.is_for_fargate());
    let answered =
        of_kube_scheduler.filter(|pod| if pod.is_bound() { !names_node(pod) } else { is_refused(pod) });
    answered.filter_map(|pod| pod.metadata.creation_timestamp).max()
}

fn judge(
    cluster: &Cluster,
    pod: &Arc<Pod>,
    fit: Option<Arc<Fit>>,
    served: bool,
    before_binding: Option<Waiting>,
) -> PodFinding {
    let observed = observed(cluster, pod).filter(|_| !pod.is_bound());
    let refused = observed.as_ref().is_some_and(Observed::is_refusal);
    let is_old =
        |time: Option<Timestamp>| time.is_some_and(|time| cluster.seconds_since(time) > RETRY_SECONDS);
    let claim_problems = if pod.is_bound() { Vec::new() } else { scheduler::claim_problems(cluster, pod) };
    let fargate_limit = admission::fargate_limit(cluster, pod);
    let verdict = match &fit {
        _ if is_starting(pod) => Verdict::Starting,
        _ if pod.is_bound() => Verdict::Placed,
        _ if !pod.spec.scheduling_gates.is_empty() => Verdict::Gated,
        _ if !served => Verdict::NoScheduler,
        _ if pod.spec.is_for_fargate() => {
            let is_barred = refused || !claim_problems.is_empty() || fargate_limit.is_some();
            if is_barred { Verdict::Blocked } else { Verdict::Fits }
        }
        Some(fit) if fit.plan().is_some() && scheduler::volumes_known(cluster, pod) => Verdict::Preempts,
        Some(fit) if fit.feasible.is_empty() => Verdict::Blocked,
        Some(_)
            if scheduler::volumes_known(cluster, pod) && scheduler::device_gap(cluster, pod).is_none() =>
        {
            Verdict::Fits
        }
        _ if refused || !claim_problems.is_empty() => Verdict::Blocked,
        _ => Verdict::Unknown,
    };
    let before_binding = before_binding.filter(|_| matches!(verdict, Verdict::Fits | Verdict::Unknown));
    let has_node_chosen = before_binding.is_some();
    // A wait that has only just begun is the ordinary way of a pod that fits.
    let waiting = match before_binding.filter(|waiting| waiting.is_error) {
        None if verdict == Verdict::Starting => Some(simulation::waiting(cluster, pod)),
        before_binding => before_binding,
    };
    let verdict = if waiting.is_some() { Verdict::Starting } else { verdict };
    let is_under_way =
        has_node_chosen || fit.as_ref().and_then(|fit| fit.plan()).is_some_and(|plan| plan.under_way);
    let refused_since = unscheduled(pod).and_then(|condition| condition.last_transition_time);
    PodFinding {
        pod: pod.clone(),
        overdue: matches!(verdict, Verdict::Fits | Verdict::Preempts)
            && !is_under_way
            && refused
            && !fit.as_ref().is_some_and(|fit| fit.is_pretended(cluster))
            && is_old(refused_since.or(pod.metadata.creation_timestamp)),
        awaits_node: false,
        scale_up: None,
        waiting,
        verdict,
        fit,
        claim_problems,
        fargate_limit,
        observed,
    }
}

fn unscheduled(pod: &Pod) -> Option<&Condition> {
    Condition::find(&pod.status.conditions, "PodScheduled").filter(|condition| condition.status == "False")
}

/// The scheduler rewrites the condition on every try, while its events are throttled and expire.
fn observed(cluster: &Cluster, pod: &Pod) -> Option<Observed> {
    // Karpenter reports under the same reason.
    let from_scheduler = |event: &Event| event.reason == "FailedScheduling" && !event.is_karpenters();
    let event = cluster.latest_event(&pod.metadata, from_scheduler);
    let time = event.and_then(|event| event.time());
    match unscheduled(pod) {
        Some(Condition { reason, message, last_transition_time, .. }) => Some(Observed {
            reason: reason.clone(),
            message: message.clone(),
            time: time.max(*last_transition_time),
        }),
        None => {
            event.map(|event| Observed { reason: event.reason.clone(), message: event.message.clone(), time })
        }
    }
}
