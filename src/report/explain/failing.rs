//! The text for a workload whose pods have a node and do not serve, and for what led up to any workload's trouble.

use itertools::Itertools;

use super::Explained;
use crate::{
    analysis::explain::{NewRevision, Preempted, Unready, UnreadyPod},
    escape::{BREAK, argument},
    findings::Mark,
    model::{Condition, Kind, Ref},
    report::{document::Document, fixes},
    simulation::WaitingCause,
    sorting::Ordered,
    words::{self, Blocker, ago, count, quoted, truncated_list, typed_name},
};

const MAX_DIFFERENCES: usize = 3;
const MAX_CAUSES: usize = 3;

fn failure(owner: &Ref, failure: &Condition) -> Blocker {
    let blocker = if owner.behaviour().runs_to_completion() {
        let logs =
            format!("see kubectl logs -n {} {}", argument(&owner.namespace), argument(&typed_name(owner)));
        Blocker::new(
            "Job",
            format!("it has failed with {}{}{BREAK}{logs}", failure.reason, quoted(&failure.message)),
        )
    } else {
        Blocker::new("ProgressDeadline", "its rollout has passed its deadline")
    };
    blocker.blaming([owner.clone()])
}

impl Unready {
    /// The pods that say why it is failing.
    pub(super) fn telling_pods(&self) -> Vec<&UnreadyPod> {
        let at_fault = self.pods.iter().filter(|one| one.is_at_fault()).collect_vec();
        if !at_fault.is_empty() {
            return at_fault;
        }
        let is_telling =
            |one: &&UnreadyPod| !one.is_replaced || matches!(one.why.cause, WaitingCause::Evicted);
        self.pods.iter().filter(is_telling).collect()
    }
}

impl Explained<'_> {
    /// Pods with the same cause, each cause once.
    fn by_cause<'a>(&self, failing: &'a Unready) -> Vec<Vec<&'a UnreadyPod>> {
        let cause = |one: &UnreadyPod| words::waiting_in_brief(self.cluster, &one.pod, &one.why);
        let groups = failing.telling_pods().into_iter().enumerate().into_group_map_by(|(_, one)| cause(one));
        let groups = groups.into_values().ordered_by_key(|group| group[0].0);
        groups.map(|group| group.into_iter().map(|(_, one)| one).collect()).collect()
    }

    pub(super) fn failing_blockers(&self, failing: &Unready) -> Vec<Blocker> {
        let of_pods = self.by_cause(failing).into_iter().map(|alike| {
            let UnreadyPod { pod, why, .. } = alike[0];
            let (rule, is_of_node) = match &why.cause {
                cause if cause.is_dead_node() => ("NodeLifecycle", true),
                WaitingCause::Terminating => ("Terminating", false),
                cause => ("Kubelet", matches!(cause, WaitingCause::Evicted)),
            };
            Blocker::new(rule, words::waiting(self.cluster, pod, why))
                .blaming(is_of_node.then(|| Kind::Node.reference("", &pod.node)))
                .blaming([pod.metadata.reference()])
        });
        of_pods.chain(failing.failure.iter().map(|condition| failure(&failing.owner, condition))).collect()
    }

    pub(super) fn failing_gist(&self, failing: &Unready) -> String {
        match (failing.telling_pods().first(), &failing.failure) {
            (Some(one), _) => words::waiting_in_brief(self.cluster, &one.pod, &one.why),
            (None, condition) => condition
                .iter()
                .map(|condition| words::first_line(&failure(&failing.owner, condition).message))
                .join(""),
        }
    }

    pub(super) fn render_failing(&self, at: usize, document: &mut Document, wide: bool) {
        let failing = &self.found.unready[at];
        let Unready { owner, ready, wanted, .. } = failing;
        let state = match owner.known_kind() {
            _ if owner.behaviour().rolls_replica_sets() && failing.failure.is_some() => {
                format!(
                    "its rollout has passed its deadline, with {ready} of {} ready",
                    count(*wanted, "pod")
                )
            }
            _ if owner.behaviour().runs_to_completion() && failing.failure.is_some() => {
                "it has failed".into()
            }
            Some(Kind::Pod) => "it does not serve".into(),
            _ if ready >= wanted => format!(
                "it has the {} that it wants, and another that does not serve",
                count(*wanted, "ready pod")
            ),
            _ => format!(
                "{ready} of {} {} ready",
                count(*wanted, "pod"),
                if *ready == 1 || *wanted == 1 { "is" } else { "are" }
            ),
        };
        document.headline_about(owner, Mark::Bad, format!("{}: {state}.", self.title(owner)));
        if let Some(condition) = failing.failure.as_ref().filter(|_| owner.behaviour().runs_to_completion()) {
            document.paragraph(words::sentence(&failure(owner, condition).message));
        }
        let groups = if wide {
            failing.telling_pods().into_iter().map(|one| vec![one]).collect()
        } else {
            self.by_cause(failing)
        };
        let rows = groups.iter().take(if wide { usize::MAX } else { MAX_CAUSES }).map(|alike| {
            let others =
                if alike.len() > 1 { format!("{BREAK}and {} more", alike.len() - 1) } else { String::new() };
            [
                format!("{}{others}", alike[0].pod.metadata.name),
                words::waiting(self.cluster, &alike[0].pod, &alike[0].why),
            ]
        });
        document.table(["POD", "DOES NOT SERVE BECAUSE"], rows);
        self.render_history(owner, true, document, wide);
        fixes::render(document, self.worded(self.fixes.failing.get(&at)), wide);
    }

    /// `is_failing_section` is false where no section of its own tells of a passed deadline or an eviction.
    pub(super) fn render_history(
        &self,
        owner: &Ref,
        is_failing_section: bool,
        document: &mut Document,
        wide: bool,
    ) {
        let folded = self
            .found
            .failing()
            .find(|one| one.owner == *owner && !is_failing_section && self.is_folded(one));
        let folded = folded
            .into_iter()
            .flat_map(|failing| self.failing_blockers(failing).into_iter().take(MAX_CAUSES));
        for blocker in folded.chain(self.history(owner, wide)) {
            document.paragraph_once(owner, words::sentence(&blocker.message));
        }
    }

    /// Whether its Pending or missing pods tell the cause, so that it needs no section of its own.
    pub(super) fn is_folded(&self, failing: &Unready) -> bool {
        failing.pods.iter().all(|one| one.is_replaced)
            && self.found.lacks_started_pods(self.cluster, &failing.owner)
    }

    pub(super) fn history(&self, owner: &Ref, wide: bool) -> Vec<Blocker> {
        let Some(history) = self.found.history.get(owner) else { return Vec::new() };
        let preempted = history.preempted.iter().map(|Preempted { event, node, by }| {
            let message = format!(
                "its pod {} was preempted on {node}{}, to make room for {}",
                event.involved_object.name,
                ago(self.cluster, event.time()),
                by.as_ref().map_or("a pod of higher priority".into(), |by| words::title(
                    by.namespace != owner.namespace,
                    by
                ))
            );
            Blocker::new("DefaultPreemption", message).blaming(by.clone())
        });
        let revision = history.revision.iter().map(|NewRevision { differences, old_ready, .. }| {
            let change = match differences.as_deref() {
                None => "a rollout is under way".into(),
                Some([]) => "the new revision changed only what is not read here, such as a command, a probe or the environment".into(),
                Some(all) => format!(
                    "the new revision {}",
                    truncated_list(all.iter().map(words::difference), if wide { usize::MAX } else { MAX_DIFFERENCES })
                ),
            };
            let old = match old_ready {
                0 => "No old pod is left to serve".into(),
                1 => "1 old pod still serves".into(),
                n => format!("{n} old pods still serve"),
            };
            Blocker::new("Rollout", format!("{change}. {old}")).blaming([owner.clone()])
        });
        preempted.chain(revision).collect()
    }
}
