//! A maintenance plan as a question.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Disruption, DrainResult, Pace, Plan, Verdict, filters, play::ask_autoscalers, simulate, warnings,
};
use crate::{
    admission::{EvictionBlock, Evictions, Inaction, eviction_denials},
    analysis::{
        Question,
        dry_runs::{DryRunPlan, DryRuns},
        needs::{self, Need},
        unknowns,
    },
    cluster::{Cluster, spelling},
    findings::{Bearing, Code, Finding, Findings},
    model::{Kind, Pod, Text},
    sorting::Ordered,
    words::{self, truncated_list},
};

impl Question for Plan {
    type Answer = DrainResult;

    fn needs(&self, cluster: &Cluster) -> Vec<Need> {
        let namespaces = self.pods(cluster).map(|pod| pod.metadata.namespace.clone()).collect();
        let for_operators = needs::for_operators(self.pods(cluster).map(|pod| &**pod));
        [needs::to_drain(), needs::to_replace(cluster, &namespaces), for_operators].concat()
    }

    /// Only a plain drain evicts from the cluster as it stands, which is all that the server can judge.
    fn dry_runs(&self, cluster: &Cluster) -> Option<DryRunPlan> {
        if self.event != Disruption::Drain || self.pace != Pace::AtOnce || self.flags.disable_eviction {
            return None;
        }
        let is_real = |pod: &&Arc<Pod>| {
            cluster.node_index.id(&pod.node).is_some_and(|node| !cluster.pretended.contains(node))
        };
        let evicted = || {
            self.pods(cluster).filter(is_real).filter(|pod| filters::judge(cluster, self, pod).1.is_none())
        };
        Some(
            DryRunPlan::of_replacements(cluster, evicted().filter(|pod| pod.is_active()))
                .with_evictions(evicted()),
        )
    }

    fn ask(&mut self, cluster: &mut Cluster, _: &DryRuns) -> DrainResult {
        let mut found = simulate(cluster, self);
        ask_autoscalers(cluster, self, &mut found);
        found
    }

    /// The pods that replacements preempt need replacing in turn.
    fn further_needs(&self, cluster: &Cluster, found: &DrainResult) -> Vec<Need> {
        let victims = found.steps.iter().flat_map(|step| &step.preempted);
        needs::to_replace_victims(cluster, victims.map(|victim| &victim.pod))
    }

    fn findings(&self, cluster: &Cluster, found: &DrainResult) -> Findings {
        let unknown = || {
            let assumptions = found.steps.iter().map(|step| &step.assumptions).collect();
            let on_nodes = [Kind::Node, Kind::Pod].map(|kind| ((kind, None), Bearing::Decisive));
            unknowns::of(cluster, &assumptions, on_nodes.into())
        };
        let (mut entries, unknown) = rayon::join(|| warnings(cluster, self, found), unknown);
        entries.extend(self.released.admission.iter().map(|name| self.release_of(cluster, name)));
        // A drain has a warning for an owner that is not simulated.
        entries.extend(unknown.into_iter().filter(|entry| entry.code != Code::LikeForLike));
        entries.extend(unknowns::autoscalers(
            found.results().filter_map(|result| result.outcome.stuck()?.scale_up()),
        ));
        if self.event != Disruption::Outage {
            entries.extend(unknowns::in_node_updates(cluster, &self.nodes));
        }
        entries.extend(found.may_need_more.then(unknowns::more_nodes));
        Findings { blocks: found.verdict() != Verdict::Completes, entries, ..Findings::default() }
    }
}

impl Plan {
    fn pods<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.nodes.iter().flat_map(|node| cluster.pod_index.on_node(cluster.node_name(*node)))
    }

    /// Says what `--assume-released` has changed by naming this webhook or policy.
    fn release_of(&self, cluster: &Cluster, name: &Text) -> Finding {
        let denials = self.pods(cluster).flat_map(|pod| {
            let denials = eviction_denials(cluster, pod).into_iter();
            denials.filter_map(|denial| Some((denial.denied_by()?.clone(), pod.metadata.reference())))
        });
        let (own, others): (Vec<_>, Vec<_>) = denials.partition(|(by, _)| by == name);
        let is_denied_by_operator = |pod: &&Arc<Pod>| {
            let answer = Evictions::default().admit_in_drain(cluster, pod, false).map_err(|block| *block);
            matches!(answer, Err(EvictionBlock::Operator(Inaction::DeniesFirst(by))) if by == name)
        };
        let foreseen = self.pods(cluster).filter(is_denied_by_operator).map(|pod| pod.metadata.reference());
        let pods = own.into_iter().map(|(_, pod)| pod).chain(foreseen).ordered().dedup().collect_vec();
        let message = if pods.is_empty() {
            let meant = spelling::closest(name, others.iter().map(|(by, _)| by));
            let hint = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            format!("--assume-released {name} changes nothing: no eviction was denied by that name{hint}")
        } else {
            let names = truncated_list(pods.iter().map(|pod| words::name_from("", pod)), 3);
            format!("{name} denies the eviction of {names} now, and is assumed to allow it later")
        };
        Finding::warning(Code::AssumedReleased, message, pods)
    }
}
