//! What has to change before a pod that fits nowhere, even by preemption, is worth another try.

use super::preemption::{Room, may_preempt};
use crate::{
    cluster::{Cluster, Revision, Stance, Topic, Watch},
    model::{LabelSelector, Pod, Taint, WhenUnsatisfiable},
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
        let mut on = |all: Vec<Topic>| triggers.push(all.into_iter().map(|one| changes.watch(one)).collect());
        let (spec, affinity) = (&pod.spec, pod.spec.affinity());

        let spreads = (spec.topology_spread_constraints.iter())
            .filter(|spread| spread.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule)
            .filter_map(|spread| spread.label_selector.as_ref());
        let terms = affinity.pod_affinity.required.iter().chain(&affinity.pod_anti_affinity.required);
        let selectors = spreads.chain(terms.filter_map(|term| term.label_selector.as_ref()));
        selectors.for_each(|selector| on(topics(selector)));
        for (held, _) in cluster.pod_index.terms_near(&pod.metadata.labels) {
            if held.stance == Stance::Forbids && cluster.term_matches(&held.term, &held.namespace, pod) {
                on(vec![Topic::AntiAffinity(&held.term)]);
            }
        }
        // Preemption skips a node whose first failure is affinity, and any pod that fills the node changes that.
        if !affinity.pod_affinity.required.is_empty() && may_preempt(pod) {
            on(vec![Topic::AnyPod]);
        }
        pod.claim_names().for_each(|claim| on(vec![Topic::Claim(&pod.metadata.namespace, &claim)]));
        if pod.claim_names().next().is_some()
            || spec.volumes.iter().any(|volume| volume.attachment().is_some())
            || cluster.may_use_devices(spec)
        {
            on(vec![Topic::Storage]);
        }
        if spec.tolerates(&Taint::cordon()) {
            on(vec![Topic::CordonedRoom]);
        }
        cluster.changes = changes;
        Self { since: cluster.changes.now(), triggers, room: Room::needed_by(pod) }
    }

    /// Whether the pod is sure to fail again. Once it is not, this has to be dropped.
    pub fn still_holds(&mut self, cluster: &Cluster) -> bool {
        let changes = &cluster.changes;
        let since = std::mem::replace(&mut self.since, changes.now());
        since == changes.now()
            || (!changes.may_all_have_changed(since)
                && !self.triggers.iter().any(|all| all.iter().all(|one| changes.has_changed(*one, since)))
                && changes.freed_since(since).is_some_and(|freed| !self.room.may_be_on_any(cluster, freed)))
    }
}
