//! What has to change before a pod that fits nowhere, even by preemption, is worth another try.

use super::preemption::{Room, may_preempt};
use crate::{
    cluster::{Cluster, PodInteractions, Revision, RuleKind, Stance, Topic, Watch},
    model::{LabelSelector, Pod, Taint},
};

/// A filter that reads more than nodes and the pods on the node in question needs a trigger here.
#[derive(Clone)]
pub struct Parked {
    since: Revision,
    /// The pod is woken once all the topics of one list have changed.
    triggers: Vec<Vec<Watch>>,
    room: Room,
}

/// The topics that every pod which the selector matches touches.
fn topics(selector: &LabelSelector) -> Vec<Topic<'_>> {
    let labels = selector.required_labels().filter_map(|(key, values)| match values {
        [value] => Some(Topic::Label(key, value)),
        _ => None,
    });
    let labels: Vec<_> = labels.collect();
    if labels.is_empty() { vec![Topic::AnyPod] } else { labels }
}

impl Parked {
    /// For a pod that has just failed to find a node.
    pub fn new(cluster: &mut Cluster, pod: &Pod) -> Self {
        let mut changes = std::mem::take(&mut cluster.changes);
        let mut triggers = Vec::<Vec<Watch>>::new();
        let mut on =
            |all: Vec<Topic>| triggers.push(all.into_iter().map(|topic| changes.watch(topic)).collect());
        let interactions = PodInteractions::of(cluster, pod);
        interactions.hard_rules().filter_map(|rule| rule.selector).for_each(|selector| on(topics(selector)));
        for (held, _) in cluster.pod_index.terms_near(&pod.metadata.labels) {
            if held.stance == Stance::Forbids && cluster.term_matches(&held.term, &held.namespace, pod) {
                on(vec![Topic::AntiAffinity(&held.term)]);
            }
        }
        // Preemption skips a node whose first failure is affinity, and any pod that fills the node changes that.
        if interactions.has_rule(RuleKind::Affinity) && may_preempt(pod) {
            on(vec![Topic::AnyPod]);
        }
        pod.claim_names().for_each(|claim| on(vec![Topic::Claim(&pod.metadata.namespace, &claim)]));
        if interactions.uses_storage_or_devices() {
            on(vec![Topic::Storage]);
        }
        if pod.spec.tolerates(&Taint::cordon()) {
            on(vec![Topic::CordonedRoom]);
        }
        cluster.changes = changes;
        Self { since: cluster.changes.now(), triggers, room: Room::needed_by(cluster, pod) }
    }

    /// Whether the pod is sure to fail again. Once it is not, this has to be dropped.
    pub fn still_holds(&mut self, cluster: &Cluster) -> bool {
        let changes = &cluster.changes;
        let since = std::mem::replace(&mut self.since, changes.now());
        since == changes.now()
            || (!changes.may_all_have_changed(since)
                && !self
                    .triggers
                    .iter()
                    .any(|all| all.iter().all(|watch| changes.has_changed(*watch, since)))
                && changes.freed_since(since).is_some_and(|freed| !self.room.may_be_on_any(cluster, freed)))
    }
}
