//! When the things last changed that a waiting pod depends on, like the events that requeue one in the scheduler.

use std::{hash::BuildHasher, sync::Arc};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{NodeId, NodeIndex, requests::requests_the_same};
use crate::model::{Object, Pod, PodAffinityTerm, Text};

/// Whoever has missed more nodes than this is told that any of them may have room.
const MAX_FREED: usize = 128;

/// Counts a cluster's changes.
pub type Revision = u64;

#[derive(Hash)]
pub enum Topic<'a> {
    /// Any pod has come to a node or left one.
    AnyPod,
    /// A pod with this label has.
    Label(&'a Text, &'a Text),
    /// A pod that uses the claim of this namespace and name has.
    Claim(&'a Text, &'a Text),
    /// A pod with this required anti-affinity has.
    AntiAffinity(&'a PodAffinityTerm),
    /// A pod has left a cordoned node, which `freed_since` leaves out.
    CordonedRoom,
    /// A volume, a claim or a resource claim has changed.
    Storage,
}

#[derive(Clone, Copy)]
pub struct Watch(usize);

#[derive(Clone, Default)]
pub struct Changes {
    now: Revision,
    /// The last change that no topic covers, such as one to a node.
    sweeping: Revision,
    /// By the topic's hash. Topics that collide only wake each other's watchers.
    watches: Arc<FxHashMap<u64, Watch>>,
    changed: Arc<Vec<Revision>>,
    freed: Arc<Vec<(Revision, NodeId)>>,
    /// The last entry that was dropped from `freed`.
    forgotten: Revision,
}

impl Changes {
    pub fn now(&self) -> Revision {
        self.now
    }

    pub fn watch(&mut self, topic: Topic) -> Watch {
        *Arc::make_mut(&mut self.watches).entry(FxBuildHasher.hash_one(topic)).or_insert_with(|| {
            Arc::make_mut(&mut self.changed).push(0);
            Watch(self.changed.len() - 1)
        })
    }

    pub fn has_changed(&self, watch: Watch, since: Revision) -> bool {
        self.changed[watch.0] > since
    }

    pub fn may_all_have_changed(&self, since: Revision) -> bool {
        self.sweeping > since
    }

    /// The nodes that a pod has left. None if they are too many to tell.
    pub fn freed_since(&self, since: Revision) -> Option<impl Iterator<Item = NodeId>> {
        let recent = self.freed.iter().rev().take_while(move |(revision, _)| *revision > since);
        (self.forgotten <= since).then(|| recent.map(|(_, node)| *node))
    }

    pub(super) fn record(&mut self, nodes: &NodeIndex, old: Option<&Object>, new: Option<&Object>) {
        self.now += 1;
        match old.or(new) {
            Some(Object::Pod(_)) => self.record_pod(nodes, as_pod(old), as_pod(new)),
            Some(
                Object::PersistentVolume(_) | Object::PersistentVolumeClaim(_) | Object::ResourceClaim(_),
            ) => {
                self.touch(Topic::Storage);
            }
            Some(
                Object::ResourceQuota(_)
                | Object::ClusterResourceQuota(_)
                | Object::AppliedClusterResourceQuota(_),
            )
            | None => {}
            Some(_) => self.sweeping = self.now,
        }
    }

    fn record_pod(&mut self, nodes: &NodeIndex, old: Option<&Pod>, new: Option<&Pod>) {
        let is_nominated = |pod: &Pod| !pod.is_bound() && !pod.status.nominated_node_name.is_empty();
        let is_withdrawn = old.is_some_and(|old| !old.is_bound()) && !new.is_some_and(Pod::is_bound);
        if is_withdrawn || old.into_iter().chain(new).any(is_nominated) {
            self.sweeping = self.now;
        }
        if old.zip(new).is_some_and(|(old, new)| holds_the_same(old, new)) {
            return;
        }
        match old.and_then(|old| nodes.id(&old.node)) {
            Some(node) if nodes.cordoned().contains(node) => self.touch(Topic::CordonedRoom),
            Some(node) => self.free(node),
            None => {}
        }
        if self.watches.is_empty() {
            return;
        }
        for pod in old.into_iter().chain(new).filter(|pod| pod.is_bound()) {
            self.touch(Topic::AnyPod);
            pod.metadata.labels.iter().for_each(|(key, value)| self.touch(Topic::Label(key, value)));
            pod.claim_names().for_each(|claim| self.touch(Topic::Claim(&pod.metadata.namespace, &claim)));
            let terms = &pod.spec.affinity().pod_anti_affinity.required;
            terms.iter().for_each(|term| self.touch(Topic::AntiAffinity(term)));
        }
    }

    fn touch(&mut self, topic: Topic) {
        if let Some(watch) = self.watches.get(&FxBuildHasher.hash_one(topic)) {
            Arc::make_mut(&mut self.changed)[watch.0] = self.now;
        }
    }

    fn free(&mut self, node: NodeId) {
        let freed = Arc::make_mut(&mut self.freed);
        freed.retain(|(_, other)| *other != node);
        if freed.len() == MAX_FREED {
            self.forgotten = freed.remove(0).0;
        }
        freed.push((self.now, node));
    }
}

fn as_pod(object: Option<&Object>) -> Option<&Pod> {
    if let Some(Object::Pod(pod)) = object { Some(pod) } else { None }
}

/// Whether no filter can tell two states of a pod apart, as when it has only started.
fn holds_the_same(old: &Pod, new: &Pod) -> bool {
    old.node == new.node
        && Arc::ptr_eq(&old.spec, &new.spec)
        && old.metadata.labels == new.metadata.labels
        && old.metadata.is_terminating() == new.metadata.is_terminating()
        && old.is_finished() == new.is_finished()
        && requests_the_same(old, new)
}
