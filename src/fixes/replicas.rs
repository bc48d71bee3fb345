//! More replicas as a remedy, where a workload may be able to run them.

use super::{Action, FixStep};
use crate::{
    cluster::Cluster,
    model::{AccessMode, Ref, Workload},
};

/// The Recreate strategy and a claim that only one node can mount both say that two pods must not run at once.
fn may_replicate(cluster: &Cluster, workload: &Workload) -> bool {
    let recreates = workload.spec.strategy.as_ref().is_some_and(|strategy| strategy.r#type == "Recreate");
    let mut shared =
        workload.template().spec.volumes.iter().flat_map(|volume| &volume.persistent_volume_claim);
    let is_shareable =
        |mode: &AccessMode| matches!(mode, AccessMode::ReadWriteMany | AccessMode::ReadOnlyMany);
    let shares_claims = shared.all(|source| {
        let claim = cluster.claims.get(&workload.metadata.namespace, &source.claim_name);
        claim.is_some_and(|claim| claim.spec.access_modes.iter().any(is_shareable))
    });
    workload.replicas() > 1 || (!recreates && shares_claims)
}

/// Under a HorizontalPodAutoscaler its minimum rises, since it would undo a change to the workload.
pub(super) fn more_replicas(cluster: &Cluster, name: &Ref, more: usize) -> Option<Vec<FixStep>> {
    let workload = cluster
        .workload(name)
        .filter(|workload| workload.behaviour().has_replicas() && may_replicate(cluster, workload))?;
    let (from, to) = (workload.replicas(), workload.replicas() + more);
    let action = match cluster.hpa_of(name) {
        Some(autoscaler) => Action::MinReplicas { autoscaler: autoscaler.metadata.name.clone(), to },
        None => Action::Scale { from, to },
    };
    Some(FixStep::all(name, [action]))
}
