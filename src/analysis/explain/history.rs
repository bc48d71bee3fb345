//! What happened to a workload just before its trouble: a preemption, or a new revision.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    cluster::Cluster,
    model::{CLAIMS, Condition, Difference, Event, Kind, Pod, Ref, SpecSetting, Text, Updates, Workload},
    sorting::Ordered,
    words::workload_of,
};

#[derive(Default)]
pub struct History {
    pub preempted: Option<Preempted>,
    pub revision: Option<NewRevision>,
}

pub struct Preempted {
    pub event: Arc<Event>,
    pub node: Text,
    /// The workload whose pod took the room, or else that pod, if it is known.
    pub by: Option<Ref>,
}

/// A rollout that has not finished.
pub struct NewRevision {
    /// The number of the revision before it, which only a Deployment's ReplicaSets show.
    pub previous: Option<u64>,
    /// None where nothing of that revision is left to compare with.
    pub differences: Option<Vec<Difference>>,
    /// How many pods of earlier revisions are ready.
    pub old_ready: usize,
}

pub(super) fn of<'a>(cluster: &'a Cluster) -> impl Fn(&Ref) -> History + 'a {
    let preemptions = cluster
        .events
        .iter()
        .filter(|event| event.reason == "Preempted" && event.involved_object.kind == "Pod");
    // The victim is gone, but its name began with its controller's.
    let by_controller = preemptions.into_group_map_by(|event| {
        let victim = &event.involved_object;
        (victim.namespace.as_str(), victim.name.rsplit_once('-').map_or("", |(controller, _)| controller))
    });
    move |owner| {
        let Some(workload) = cluster.workload(owner) else { return History::default() };
        let controllers = cluster.pod_owners(workload);
        let events = controllers
            .iter()
            .filter_map(|own| by_controller.get(&(owner.namespace.as_str(), own.metadata.name.as_str())));
        History {
            preempted: events
                .flatten()
                .max_by_key(|event| event.time())
                .map(|event| preempted(cluster, event)),
            revision: new_revision(cluster, workload),
        }
    }
}

/// The scheduler writes `Preempted by pod UID on node NAME`.
fn preempted(cluster: &Cluster, event: &Arc<Event>) -> Preempted {
    let (by, node) = event.message.rsplit_once(" on node ").unwrap_or_default();
    let uid = by.strip_prefix("Preempted by pod ");
    let related = event.related.as_ref().map(|pod| Kind::Pod.reference(&pod.namespace, &pod.name));
    let named = related.as_ref().and_then(|pod| cluster.pods.get(&pod.namespace, &pod.name));
    let pod = named.or_else(|| {
        cluster.pod_index.on_node(node).iter().find(|pod| Some(pod.metadata.uid.as_str()) == uid)
    });
    Preempted {
        event: event.clone(),
        node: node.into(),
        by: pod.map(|pod| workload_of(cluster, pod)).or(related),
    }
}

fn new_revision(cluster: &Cluster, workload: &Arc<Workload>) -> Option<NewRevision> {
    let (old, new): (Vec<&Arc<Pod>>, Vec<_>) =
        cluster.pods_of(workload).filter(|pod| pod.is_active()).partition(|pod| cluster.is_stale(pod));
    let old_ready = old.iter().filter(|pod| pod.is_ready()).count();
    match workload.behaviour().updates {
        // An aborted Rollout is back on its stable revision.
        Updates::ThroughReplicaSets if workload.aborted_to().is_none() => {
            let progress = Condition::find(&workload.status.conditions, "Progressing");
            let is_unfinished =
                progress.is_some_and(|own| own.reason != "NewReplicaSetAvailable") || !old.is_empty();
            let sets = cluster.replica_sets_of(workload).ordered_by_key(|set| set.revision()).collect_vec();
            let (newest, earlier) = sets.split_last().filter(|_| is_unfinished)?;
            // Several bad revisions may have followed the one that still serves.
            let serves =
                |set: &&&Arc<Workload>| cluster.pods_of(set).any(|pod| pod.is_ready() && pod.is_active());
            let previous = earlier.iter().rfind(serves).or(earlier.last())?;
            Some(NewRevision {
                previous: Some(previous.revision()).filter(|revision| *revision > 0),
                differences: Some(previous.spec.template.spec.differences(&newest.spec.template.spec)),
                old_ready,
            })
        }
        Updates::PodByPod => {
            let status = &workload.status;
            let is_updating =
                !status.current_revision.is_empty() && status.current_revision != status.update_revision;
            let new = new.first().filter(|_| is_updating || !old.is_empty())?;
            let differences = old.first().map(|old| {
                let mut differences = old.spec.differences(&new.spec);
                // Each pod of a StatefulSet has claims of its own.
                differences.retain(|difference| difference.setting != SpecSetting::Field(CLAIMS));
                differences
            });
            Some(NewRevision { previous: None, differences, old_ready })
        }
        _ => None,
    }
}
