//! Tries one replacement of each drained workload as a dry run. Admission may have changed since its pods started.

use std::sync::Arc;

use itertools::Itertools;

use super::dry_run::{self, Asked};
use crate::{
    admission::pod_security,
    analysis::drain::DrainResult,
    cluster::Cluster,
    model::{Meta, Pod},
    report::words,
    source::Api,
};

/// Each one runs the cluster's admission webhooks. This many cover a few full nodes.
const MAX_DRY_RUNS: usize = 100;

/// Records the server's answers in the cluster, for the simulation to use.
pub fn ask(api: &Api, cluster: &mut Cluster, found: &DrainResult) -> Asked {
    let owned = found.replaced().filter_map(|pod| Some((pod, cluster.controller_of(&pod.metadata)?.clone())));
    let owned = owned.unique_by(|(pod, _)| cluster.owner_or_self(&pod.metadata)).collect_vec();
    let (mut templates, mut unasked, mut stopped) = (Vec::new(), Vec::new(), None);
    for (_, owner) in &owned {
        if templates.len() == MAX_DRY_RUNS {
            stopped.get_or_insert(format!("at most {MAX_DRY_RUNS} are sent in one run"));
        }
        let name = owner.metadata.reference();
        match stopped.clone().map_or_else(|| dry_run::read_whole(api, &owner.metadata), Err) {
            Ok(whole) => templates.push((name, whole)),
            // The others would meet the same refusal, or wait for the same server.
            Err(why) => unasked.push((stopped.insert(why).clone(), words::typed_name(&name))),
        }
    }
    let mut not_checked = dry_run::by_cause(unasked).collect_vec();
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
