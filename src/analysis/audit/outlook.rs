//! Trouble that no running pod shows yet, or that is of several workloads together.

use std::sync::Arc;

use itertools::Itertools;

use super::{Audited, Auditor};
use crate::{
    analysis::{
        drain::{self, Disruption},
        explain::{self, Scope},
        peak,
        rollout::{self, StuckAt},
    },
    cluster::{Cluster, NodeSet},
    escape::BREAK,
    findings::{Code, Finding},
    model::{ComesBack, Kind, Pod, Ref, Text, Workload},
    parallel,
    simulation::{
        AppliedWorkload, Assumptions, Ending, Policy, ScaleUpVerdict, Simulation, Stuck, StuckCause,
    },
    sorting::Ordered,
    words::{self, first_line, truncated_list},
};

/// From this many on, the lone replicas of one node are told together.
const MANY_LONE_REPLICAS: usize = 5;

impl Auditor<'_> {
    /// Each warning is about one workload or one node.
    pub fn outlook(&self, scope: &Scope, audited: &[Audited]) -> Vec<Finding> {
        let cluster = self.cluster;
        let title = |owner: &Ref| words::title(scope.namespace.is_none(), owner);
        let cron_jobs = parallel::flat_map(explain::scheduled_cron_jobs(cluster, scope), |cron_job| {
            let (name, cause) = (cron_job.metadata.reference(), self.never_runs(cron_job)?);
            Some(Finding::warning(
                Code::NeverRuns,
                format!("{} could never run{BREAK}{cause}", title(&name)),
                [name],
            ))
        });
        let maxima = parallel::flat_map(peak::at_maximum(cluster).0, |(applied, _)| {
            let meta = &applied.workload.metadata;
            let owner = if meta.kind.behaviour().only_keeps_replicas() {
                cluster.owner_or_self(meta)
            } else {
                applied.name()
            };
            let at =
                audited.binary_search_by_key(&super::order(&owner), |one| super::order(&one.owner)).ok()?;
            // That its next pod would not run is told already.
            if audited[at].comes_back.failure().is_some() {
                return None;
            }
            let (running, cause) = self.below_maximum(&applied)?;
            let (name, most) = (title(&owner), applied.replicas);
            let message = format!(
                "the autoscaler of {name} allows {most} replicas, but only {running} would run{BREAK}{cause}"
            );
            Some(Finding::warning(Code::AutoscalerMaximum, message, [owner]))
        });
        let immovable =
            parallel::flat_map(audited.iter().filter(|one| one.comes_back.failure().is_none()), |one| {
                let (pod, cause) =
                    one.pods.iter().find_map(|pod| Some((pod, self.has_no_room_to_move(pod)?)))?;
                let (name, pod) = (title(&one.owner), &pod.metadata.name);
                let message = format!(
                    "{name} has no room to move within its zones{BREAK}a drain strands {pod}: {cause}"
                );
                Some(Finding::warning(Code::NoRoomToMove, message, [one.owner.clone()]))
            });
        cron_jobs.into_iter().chain(maxima).chain(immovable).chain(lone_replicas(audited)).collect()
    }

    /// The cause in a line, unless an autoscaler may bring a node for the pod.
    fn lasting_cause(&self, simulation: &Simulation, stuck: Stuck, closed: &NodeSet) -> Option<String> {
        let mut at = StuckAt::of(simulation, Some(stuck))?;
        at.ask(self.autoscalers());
        let may_get_node = self.supply.is_some()
            && at.stuck.scale_up().is_some_and(|answer| answer.verdict() != ScaleUpVerdict::No);
        (!may_get_node).then(|| first_line(&words::stuck_text(&at.cluster, &at.stuck, closed)))
    }

    fn never_runs(&self, cron_job: &Arc<Workload>) -> Option<String> {
        let cluster = explain::without_passing_pods(self.cluster, &cron_job.metadata.namespace);
        let applied =
            AppliedWorkload { replicas: 1, ..AppliedWorkload::unchanged(&cluster, &cron_job.to_object()?)? };
        let mut simulation = rollout::manifest_simulation(&cluster, None);
        simulation.apply(&applied);
        simulation.settle();
        self.assumptions.add(&simulation.assumptions);
        // A node that is merely full may have room at the hour of the run.
        let stuck = simulation.stuck(&applied.name()).filter(|stuck| stuck.merely_full().next().is_none())?;
        self.lasting_cause(&simulation, stuck, &NodeSet::default())
    }

    /// How many pods would run, and what stops the next. A quota counts pods that wait for a node too.
    fn below_maximum(&self, applied: &AppliedWorkload) -> Option<(usize, String)> {
        let policy = Policy { first_fit: true, ..rollout::manifest_policy() };
        let (mut simulation, name) = (Simulation::with(self.cluster, policy, None), applied.name());
        simulation.apply(applied);
        simulation.settle();
        let (pods, stuck) = (simulation.current_pods(&name), simulation.stuck(&name)?);
        let refused =
            Stuck { cause: StuckCause::Refused(simulation.refusals(&name).to_vec()), ..stuck.clone() };
        let running = pods.iter().filter(|pod| !pod.is_pending()).count();
        let cause = |stuck| self.lasting_cause(&simulation, stuck, &NodeSet::default());
        match cause(stuck) {
            Some(cause) => Some((running, cause)),
            None if simulation.refusals(&name).is_empty() => None,
            None => Some((pods.len(), cause(refused)?)),
        }
    }

    /// For a member of a stateful set whose volumes keep it in a zone. One on a local disk was never meant to move.
    fn has_no_room_to_move(&self, pod: &Arc<Pod>) -> Option<String> {
        let cluster = self.cluster;
        let volumes = cluster.volumes_of(pod);
        let pinned = volumes.filter(|volume| volume.spec.node_affinity.required.is_some()).collect_vec();
        if pod.comes_back() != Some(ComesBack::SameName)
            || pinned.is_empty()
            || pinned.iter().any(|volume| volume.is_node_local())
        {
            return None;
        }
        let (node, mut simulation) =
            (cluster.node_index.id(&pod.node)?, rollout::manifest_simulation(cluster, None));
        drain::disrupt_node(&mut simulation.cluster, node, &Disruption::Drain);
        simulation.end(pod, Ending::Evicted);
        simulation.settle();
        let stuck = simulation.outcome(&pod.metadata.reference())?.err().filter(Stuck::is_unschedulable)?;
        self.lasting_cause(&simulation, stuck, &NodeSet::from_iter([node]))
    }
}

/// One warning for each pool whose new nodes the answers count on.
pub(super) fn awaited_nodes<'a>(
    cluster: &'a Cluster,
    assumptions: &'a Assumptions,
) -> impl Iterator<Item = Finding> + 'a {
    assumptions.awaited_nodes.iter().map(|(pool, most)| {
        // A node group has no object of its own, and a copy goes by the node that it is like.
        let object = cluster.node_pools.named(pool).map(|own| own.metadata.reference());
        let object = object
            .or_else(|| Some(cluster.autoscaler_status()?.source))
            .unwrap_or(Kind::Node.reference("", pool));
        let (nodes, pool) = (words::count(*most, "node"), words::pool_name(pool));
        let message = format!(
            "these answers count on the autoscaler to add up to {nodes} to pool {pool}; {}",
            words::CLOUD_MAY_REFUSE
        );
        Finding::warning(Code::NeedsNodes, message, [object])
    })
}

fn lone_replicas(audited: &[Audited]) -> Vec<Finding> {
    let lone = audited.iter().filter(|one| {
        one.pods.len() == 1 && !one.runs_once() && one.pods[0].comes_back() != Some(ComesBack::WithItsNode)
    });
    let by_node = lone.filter(|one| one.node.failure().is_some()).into_group_map_by(|one| &one.pods[0].node);
    let crowded = by_node.into_iter().filter(|(_, lone)| lone.len() >= MANY_LONE_REPLICAS);
    let worst_first = crowded.ordered_by_key(|(node, lone)| (std::cmp::Reverse(lone.len()), *node));
    let warning = |(node, lone): (&Text, Vec<&Audited>)| {
        let names = lone.iter().ordered_by_key(|one| &one.stake).map(|one| &one.owner.name);
        let message = format!(
            "node {node} has the only pod of {} workloads{BREAK}they are {}",
            lone.len(),
            truncated_list(names, MANY_LONE_REPLICAS)
        );
        Finding::warning(Code::LoneReplicas, message, [Kind::Node.reference("", node)])
    };
    worst_first.map(warning).collect()
}
