//! An Argo Rollout with a `workloadRef` takes its pod template from another workload.

use std::sync::Arc;

use itertools::Itertools;

use super::Cluster;
use crate::model::{Object, Ref, Workload, annotation};

impl Cluster {
    pub(super) fn follow_workload_refs(&mut self) {
        let filled = self.rollouts.iter().filter_map(|rollout| {
            // Where the holder was not read, the ReplicaSet shows the template that it had.
            let holder = self.workload(&rollout.template_holder()?).or(self.current_replica_set(rollout))?;
            Some(with_template_of(rollout, holder))
        });
        filled.collect_vec().into_iter().for_each(|rollout| self.put(Object::Rollout(rollout)));
    }

    /// The workloads that take their template from this one.
    pub fn template_users<'a>(&'a self, holder: &'a Ref) -> impl Iterator<Item = &'a Arc<Workload>> {
        self.rollouts
            .within(&holder.namespace)
            .filter(move |rollout| rollout.template_holder().as_ref() == Some(holder))
    }
}

pub fn with_template_of(workload: &Workload, holder: &Workload) -> Arc<Workload> {
    let mut filled = workload.clone();
    filled.spec.template = holder.spec.template.clone();
    filled.spec.selector = filled.spec.selector.or_else(|| holder.spec.selector.clone());
    if let Some(digest) = holder.template_digest() {
        filled.metadata.annotations.set(annotation::TEMPLATE_DIGEST, digest.clone());
    }
    filled.into()
}
