//! Tries one replacement of each workload as a dry run. Admission may have changed since its pods started.

use std::sync::Arc;

use itertools::Itertools;

use super::dry_run::{self, Asked};
use crate::{
    admission::pod_security,
    cluster::Cluster,
    model::{Meta, Pod},
    source::Api,
};

/// Each one runs the cluster's admission webhooks. This many cover a few full nodes.
const MAX_DRY_RUNS: usize = 100;

/// Records the server's answers in the cluster, for the simulation to use.
pub fn ask<'a>(api: &Api, cluster: &mut Cluster, pods: impl Iterator<Item = &'a Pod>) -> Asked {
    let owned = pods.filter_map(|pod| Some((pod, cluster.controller_of(&pod.metadata)?.clone())));
    let owned = owned.unique_by(|(pod, _)| cluster.owner_or_self(&pod.metadata)).collect_vec();
    let owners = owned.iter().map(|(_, owner)| &owner.metadata);
    let (templates, mut not_checked) =
        dry_run::for_each_owner(api, owners, MAX_DRY_RUNS, |owner, whole| Ok((owner.reference(), whole)));
    let templates = templates.into_iter().flatten().collect_vec();
    let mut answers = dry_run::try_templates(api, &templates, &[], &mut not_checked);
    for (old, owner) in owned {
        let Some(answer) = answers.remove(&owner.metadata.reference()) else { continue };
        let answer = answer.map(|new| {
            // An operator labels the replacement as it did the old pod.
            let mut labels = new.metadata.labels.clone();
            labels.fill_from(&old.metadata.labels);
            let metadata = Meta {
                labels,
                owner_references: old.metadata.owner_references.clone(),
                ..new.metadata.clone()
            };
            Arc::new(Pod { metadata, ..Pod::clone(&new) })
        });
        let name = cluster.owner_or_self(&old.metadata);
        pod_security::record_dry_run(cluster, name, &owner, answer);
    }
    Asked { answered: not_checked.is_empty(), not_checked }
}
