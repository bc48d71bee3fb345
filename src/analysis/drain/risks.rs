//! What deserves attention in a maintenance, though it does not change the verdict.

use itertools::Itertools;

use super::{Disruption, DrainResult, DrainStep, Outage, Plan, PodOutcome, PodResult};
use crate::{
    admission::Intervention,
    cluster::{Cluster, NodeId},
    model::{Effect, Pod, Ref, Taint, Text, annotation},
    simulation::{Ending, PartialOutage, Simulation, Stuck},
    sorting::Ordered,
};

pub const DEFAULT_GRACE_SECONDS: i64 = 30;
/// The Job controller removes it as soon as it has counted the pod.
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// No list in it is empty.
pub enum Risk<'a> {
    /// Their replacements tolerate the cordon, and land on a node that was to be emptied.
    ComesBack(Vec<&'a Pod>),
    Waits(Vec<&'a Pod>),
    Preempts(Vec<&'a Pod>),
    /// A workload whose next pod would not run under a NoSchedule taint.
    Irreplaceable(Ref, Stuck, &'a DrainStep),
    EmptyDir(Vec<&'a Pod>),
    Finalizers(Vec<&'a Pod>),
    /// No kubelet is there to confirm that their pods have ended.
    DeadNodes(Vec<NodeId>),
    /// The node controller takes this many seconds to get to every lost node of a large zone.
    SlowEviction(PartialOutage, usize),
    TimeoutTooShort {
        timeout: i64,
        grace: i64,
        pod: &'a Pod,
    },
    OptedOut(Vec<&'a Pod>),
    OrderDecides,
    LikeForLike(Vec<Ref>),
    CountsOnNodes,
    Released,
}

impl Outage {
    pub fn workload(&self) -> &Ref {
        let (Self::NoneReady(owner, _) | Self::JobFails(owner)) = self;
        owner
    }
}

impl PodResult {
    /// Whether a pod that was running is made to end.
    pub fn is_ended(&self) -> bool {
        self.pod.is_active() && !matches!(self.outcome, PodOutcome::Stays(_) | PodOutcome::Blocked(_))
    }
}

impl DrainResult {
    pub fn results(&self) -> impl Iterator<Item = &PodResult> {
        self.steps.iter().flat_map(DrainStep::results)
    }

    fn ended(&self) -> impl Iterator<Item = &Pod> {
        self.steps
            .iter()
            .flat_map(|step| &step.pods)
            .filter(|result| {
                result.is_ended() && !matches!(result.intervention.as_deref(), Some(Intervention::Migrates))
            })
            .map(|result| &*result.pod)
    }

    pub fn coming_back(&self) -> Vec<&Pod> {
        let returns = |step: &DrainStep, result: &PodResult| match &result.outcome {
            PodOutcome::Moves(new) => {
                step.after.node_index.id(&new.node).is_some_and(|id| step.nodes.contains(&id))
            }
            _ => false,
        };
        let pods =
            self.steps.iter().flat_map(|step| step.pods.iter().filter(move |result| returns(step, result)));
        pods.map(|result| &*result.pod).collect()
    }

    /// The pod that may take longest to stop, and how long.
    pub fn longest_grace(&self, plan: &Plan) -> Option<(i64, &Pod)> {
        let given = plan.flags.grace_period.filter(|seconds| *seconds >= 0);
        let grace =
            |pod: &Pod| given.or(pod.spec.termination_grace_period_seconds).unwrap_or(DEFAULT_GRACE_SECONDS);
        self.ended().map(|pod| (grace(pod), pod)).min_by_key(|(seconds, _)| std::cmp::Reverse(*seconds))
    }

    /// The pods that a NoExecute taint evicts only after their `tolerationSeconds`, soonest first.
    pub fn delayed_by(&self, taint: &Taint) -> Vec<(i64, &Pod)> {
        let delay =
            |pod: &Pod| pod.spec.tolerations.iter().find(|own| own.tolerates(taint))?.toleration_seconds;
        let delays = self.ended().filter_map(|pod| Some((delay(pod).filter(|seconds| *seconds > 0)?, pod)));
        delays.ordered_by_key(|(seconds, _)| *seconds).collect()
    }
}

/// The gravest first.
pub fn risks<'a>(cluster: &Cluster, plan: &Plan, found: &'a DrainResult) -> Vec<Risk<'a>> {
    fn listing<'a, T>(items: impl IntoIterator<Item = T>, risk: fn(Vec<T>) -> Risk<'a>) -> Option<Risk<'a>> {
        Some(items.into_iter().collect_vec()).filter(|items| !items.is_empty()).map(risk)
    }
    let ended = |is_at_risk: fn(&Pod) -> bool| found.ended().filter(move |pod| is_at_risk(pod));
    let waiting = found
        .results()
        .filter(|result| matches!(result.outcome, PodOutcome::Waits(..)))
        .map(|result| &*result.pod);
    let victims = found.steps.iter().flat_map(|step| &step.preempted).map(|result| &*result.pod);
    let copied = found
        .results()
        .filter(|result| result.like_for_like)
        .filter_map(|result| result.pod.metadata.controller_ref());

    let mut risks = Vec::new();
    risks.extend(listing(found.coming_back(), Risk::ComesBack));
    risks.extend(listing(waiting, Risk::Waits));
    risks.extend(listing(victims, Risk::Preempts));
    if matches!(&plan.event, Disruption::Taint(taint) if taint.effect == Effect::NoSchedule) {
        risks.extend(found.steps.iter().flat_map(irreplaceable));
    }
    risks.extend(listing(ended(has_empty_dir), Risk::EmptyDir));
    if plan.event == Disruption::Drain {
        risks.extend(listing(ended(|pod| lasting_finalizers(pod).next().is_some()), Risk::Finalizers));
        let nodes = found.ended().filter_map(|pod| cluster.node_index.id(&pod.node)).unique();
        risks.extend(listing(nodes.filter(|node| cluster.node(*node).failure().is_some()), Risk::DeadNodes));
        if let (Some(timeout), Some((grace, pod))) = (plan.flags.timeout, found.longest_grace(plan))
            && (1..grace).contains(&timeout)
        {
            risks.push(Risk::TimeoutTooShort { timeout, grace, pod });
        }
    }
    if plan.event == Disruption::Outage {
        let outages = found
            .steps
            .iter()
            .flat_map(|step| step.nodes.iter().filter_map(|node| PartialOutage::around(&step.after, *node)));
        risks.extend(
            outages
                .unique()
                .filter_map(|outage| Some(Risk::SlowEviction(outage.clone(), outage.seconds_to_evict()?))),
        );
    } else {
        risks.extend(listing(found.ended().filter(|pod| opt_out(cluster, pod).is_some()), Risk::OptedOut));
    }
    risks.extend(found.steps.iter().any(|step| step.order_decides).then_some(Risk::OrderDecides));
    risks.extend(listing(copied.unique(), Risk::LikeForLike));
    risks.extend((!found.awaited_nodes.is_empty()).then_some(Risk::CountsOnNodes));
    risks.extend((!plan.released.budgets.is_empty()).then_some(Risk::Released));
    risks
}

fn has_empty_dir(pod: &Pod) -> bool {
    pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some())
}

pub fn lasting_finalizers(pod: &Pod) -> impl Iterator<Item = &Text> {
    pod.metadata.finalizers.iter().filter(|name| *name != JOB_TRACKING)
}

/// The annotation by which a pod asks an autoscaler to leave its node alone.
pub fn opt_out(cluster: &Cluster, pod: &Pod) -> Option<&'static str> {
    if pod.metadata.annotations.get(annotation::SAFE_TO_EVICT).is_some_and(|value| value == "false") {
        return Some(annotation::SAFE_TO_EVICT);
    }
    cluster.forbids_disruption(pod).then_some(annotation::DO_NOT_DISRUPT)
}

/// Deletes one pod of each owner from the tainted nodes, each alone.
fn irreplaceable(step: &DrainStep) -> impl Iterator<Item = Risk<'_>> {
    let pods = step.pods.iter().map(|result| &result.pod).filter(|pod| pod.is_active() && !pod.is_mirror());
    pods.unique_by(|pod| pod.metadata.controller_ref()).filter_map(move |old| {
        let mut simulation = Simulation::new(&step.after);
        simulation.end(old, Ending::Deleted);
        simulation.settle();
        let stuck = simulation.outcome(&old.metadata.reference())?.err()?;
        Some(Risk::Irreplaceable(step.after.top_owner(&old.metadata)?, stuck, step))
    })
}
