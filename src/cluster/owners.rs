//! Who owns what.

use std::sync::Arc;

use super::Cluster;
use crate::model::{
    CONTROLLER_REVISION_HASH, Container, HorizontalPodAutoscaler, Kind, Meta, Object, Pod, Ref, Workload,
};

/// How the revision of a template begins that was changed in a simulation.
pub const SIMULATED_REVISION: &str = "revision-";

impl Cluster {
    /// The workload that controls an object, if the model holds its kind and it still exists.
    pub fn controller_of(&self, meta: &Meta) -> Option<&Arc<Workload>> {
        let owner = meta.controller()?;
        self.workloads(Kind::of(&owner.api_version, &owner.kind)?)?.get(&meta.namespace, &owner.name)
    }

    /// What a person edits to change this object: the Deployment above a ReplicaSet, the CronJob above a Job.
    pub fn top_owner(&self, meta: &Meta) -> Option<Ref> {
        let direct = meta.controller_ref()?;
        let above = self.workload(&direct).and_then(|workload| workload.metadata.controller_ref());
        Some(above.filter(|_| direct.behaviour().leaves_updates_to_owner()).unwrap_or(direct))
    }

    /// The top owner, or the object itself where it has none.
    pub fn owner_or_self(&self, meta: &Meta) -> Ref {
        self.top_owner(meta).unwrap_or_else(|| meta.reference())
    }

    /// Whether an owner of a built-in kind is known to have been deleted.
    pub fn is_gone(&self, owner: &Ref) -> bool {
        owner.known_kind().is_some_and(|kind| self.coverage.was_listed(kind, &owner.namespace))
            && self.find(owner).is_none()
    }

    /// The operator that owns an object, and would undo an edit to it.
    pub fn managed_by(&self, target: &Ref) -> Option<Ref> {
        let object = self.find(target)?;
        let meta = object.metadata();
        let owner = meta.controller().or(meta.owner_references.first())?.reference(&meta.namespace);
        owner.is_custom().then_some(owner)
    }

    /// Whether an operator would undo an edit to an object. Some keep a budget without owning it.
    pub fn is_managed(&self, target: &Ref) -> bool {
        match self.find(target) {
            Some(Object::PodDisruptionBudget(budget)) => self.operator_of_budget(&budget).is_some(),
            _ => self.managed_by(target).is_some(),
        }
    }

    /// The HorizontalPodAutoscaler that sets a workload's replicas.
    pub fn hpa_of(&self, workload: &Ref) -> Option<&Arc<HorizontalPodAutoscaler>> {
        let scales = |target: &Ref| target.kind == workload.kind && target.name == workload.name;
        self.pod_autoscalers
            .within(&workload.namespace)
            .find(|autoscaler| scales(&autoscaler.spec.scale_target_ref))
    }

    pub fn replica_sets_of<'a>(
        &'a self,
        deployment: &'a Workload,
    ) -> impl Iterator<Item = &'a Arc<Workload>> {
        let names = self.replica_sets_by_owner.get(&deployment.metadata.reference());
        names.iter().filter_map(|name| self.replica_sets.get(&deployment.metadata.namespace, name))
    }

    /// The ReplicaSet that is to have all the replicas: the newest, unless a Rollout was aborted.
    pub fn current_replica_set<'a>(&'a self, workload: &'a Workload) -> Option<&'a Arc<Workload>> {
        let is_stable = |set: &Workload| {
            let hash = set.spec.template.metadata.labels.get(workload.behaviour().revision_label);
            hash.is_some() && hash == workload.aborted_to()
        };
        self.replica_sets_of(workload).max_by_key(|set| (is_stable(set), set.revision()))
    }

    /// The workloads that create this one's pods: a Deployment's ReplicaSets, a CronJob's Jobs, or itself.
    pub fn pod_owners<'a>(&'a self, workload: &'a Arc<Workload>) -> Vec<&'a Arc<Workload>> {
        let cron_job = Some(workload.metadata.reference());
        match workload.behaviour() {
            behaviour if behaviour.rolls_replica_sets() => self.replica_sets_of(workload).collect(),
            behaviour if behaviour.runs_on_schedule() => {
                let jobs = self.jobs.within(&workload.metadata.namespace);
                jobs.filter(|job| job.metadata.controller_ref() == cron_job).collect()
            }
            _ => vec![workload],
        }
    }

    /// A workload's pods, in any phase.
    pub fn pods_of<'a>(&'a self, workload: &'a Arc<Workload>) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pod_owners(workload)
            .into_iter()
            .flat_map(|owner| self.pod_index.owned_by(&owner.metadata.reference()))
    }

    /// The pods that have not ended or been deleted, under an owner of any kind.
    pub fn active_pods_under(&self, owner: &Ref) -> Vec<&Arc<Pod>> {
        if let Some(workload) = self.workload(owner) {
            return self.pods_of(workload).filter(|pod| pod.is_active()).collect();
        }
        let sets = self.replica_sets_by_owner.get(owner).iter();
        let sets = sets.map(|name| Kind::ReplicaSet.reference(&owner.namespace, name));
        let pods = sets.chain([owner.clone()]).flat_map(|direct| self.pod_index.owned_by(&direct));
        pods.filter(|pod| pod.is_active()).collect()
    }

    pub fn ready_pods_under<'a>(&'a self, owner: &Ref) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.active_pods_under(owner).into_iter().filter(|pod| pod.is_ready())
    }

    /// Whether a pod was made from a template that its owner has since changed.
    pub fn is_stale(&self, pod: &Pod) -> bool {
        let Some(owner) = self.controller_of(&pod.metadata) else { return false };
        if let Some(top) =
            self.controller_of(&owner.metadata).filter(|top| top.behaviour().rolls_replica_sets())
        {
            return self
                .current_replica_set(top)
                .is_some_and(|current| current.revision() != owner.revision());
        }
        let (revision, latest) =
            (pod.metadata.labels.get(CONTROLLER_REVISION_HASH), &owner.status.update_revision);
        match owner.behaviour().numbers_pods {
            _ if latest.starts_with(SIMULATED_REVISION) => revision != Some(latest),
            true => !latest.is_empty() && revision.is_some_and(|revision| revision != latest),
            false => owner.spec.template.spec.all_containers().any(|(_, wanted)| {
                let same = |running: &Container| {
                    running.name == wanted.name && is_same_image(&running.image, &wanted.image)
                };
                !pod.spec.all_containers().any(|(_, running)| same(running))
            }),
        }
    }
}

/// A webhook may have put a mirror's name before the image, or a tag or a digest after it.
fn is_same_image(running: &str, wanted: &str) -> bool {
    running == wanted
        || running.match_indices(wanted).any(|(at, _)| {
            let (before, after) = (&running[..at], &running[at + wanted.len()..]);
            (before.is_empty() || before.ends_with('/'))
                && (after.is_empty() || after.starts_with(['@', ':']))
        })
        || wanted.is_empty()
}

#[cfg(test)]
mod tests {
    use super::is_same_image;

    #[test]
    fn a_longer_tag_is_another_image() {
        for running in ["agent:1.1", "mirror.example.com/agent:1.1", "agent:1.1@sha256:00"] {
            assert!(is_same_image(running, "agent:1.1"), "{running}");
        }
        for running in ["agent:1.10", "agent:1.1-rc", "log-agent:1.1"] {
            assert!(!is_same_image(running, "agent:1.1"), "{running}");
        }
    }
}
