//! Moves replicas from a Deployment's old ReplicaSets to its newest.

use std::sync::Arc;

use super::{Controller, Operations, Ties, pods, replica_set::keep_first};
use crate::{
    cluster::Cluster,
    model::{Pod, Workload},
};

pub struct Deployment;

/// A rollout goes no further until this many new pods are ready, and keeps this many old ones until then.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stage {
    pub new: usize,
    pub old: usize,
}

impl Controller for Deployment {
    /// A Deployment's pods are replaced by its ReplicaSets.
    fn replaces(&self, _: &Cluster, _: &Workload, _: &Pod) -> bool {
        false
    }

    fn is_outdated(&self, cluster: &Cluster, deployment: &Workload, pod: &Pod) -> bool {
        !deployment.spec.paused && cluster.is_stale(pod)
    }

    fn reconcile(&self, cluster: &Cluster, deployment: &Arc<Workload>, ties: Ties) -> Operations {
        self.reconcile_in_stages(cluster, deployment, ties, &[])
    }
}

impl Deployment {
    pub(super) fn reconcile_in_stages(
        &self,
        cluster: &Cluster,
        deployment: &Arc<Workload>,
        ties: Ties,
        stages: &[Stage],
    ) -> Operations {
        let (active, terminating): (Vec<_>, Vec<_>) =
            pods(cluster, deployment).into_iter().partition(|pod| pod.is_active());
        let (old, new): (Vec<_>, Vec<_>) =
            active.into_iter().partition(|pod| self.is_outdated(cluster, deployment, pod));
        let replicas = deployment.replicas();
        // A lower replica count takes effect before anything else.
        for (pods, siblings) in [(&new, &old), (&old, &new)] {
            if pods.len() > replicas {
                let mut ranked = keep_first(cluster, pods.clone(), siblings, ties);
                return Operations::deleting(ranked.split_off(replicas));
            }
        }
        let Some((surge, unavailable)) = deployment.rolling_bounds(replicas) else {
            // Recreate.
            let waits_for = terminating.into_iter().find(|pod| self.is_outdated(cluster, deployment, pod));
            let missing = if old.is_empty() && waits_for.is_none() { replicas - new.len() } else { 0 };
            let create = self.free_slots(cluster, deployment).take(missing);
            return Operations { create: Some(Box::new(create)), delete: old, waits_for };
        };
        let ready = |pods: &[Arc<Pod>]| pods.iter().filter(|pod| pod.is_ready()).count();
        let (new_ready, mut old_ready) = (ready(&new), ready(&old));
        let is_unreached =
            |stage: &Stage| !old.is_empty() && (new_ready < stage.new || old.len() > stage.old);
        let stage = stages.iter().copied().find(is_unreached).unwrap_or(Stage { new: replicas, old: 0 });
        let allowed = stage.new.min((replicas + surge).saturating_sub(old.len()));
        let create = self.free_slots(cluster, deployment).take(allowed.saturating_sub(new.len()));

        let (mut kept, mut delete) = (keep_first(cluster, old, &new, ties), Vec::new());
        while let Some(next) = kept.last()
            && kept.len() > stage.old
            && new_ready + if next.is_ready() { old_ready } else { kept.len() }
                > replicas.saturating_sub(unavailable)
        {
            old_ready -= usize::from(next.is_ready());
            delete.extend(kept.pop());
        }
        let waits_for = new.into_iter().find(|pod| !kept.is_empty() && !pod.is_ready());
        Operations { create: Some(Box::new(create)), delete, waits_for }
    }
}
