//! `snapshot`: read everything, and save it.

use std::io::stdout;

use itertools::Itertools;

use super::{Outcome, lookup, printed};
use crate::{
    cli::SnapshotRequest,
    cluster::{KindCoverage, UnreadReason},
    error::{Error, Result, warn},
    model::{Kind, NODE_POOL},
    report::not_checked::failed_lists,
    source::{ListScope, Source, save},
};

pub fn run(request: SnapshotRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    source.require(
        ListScope::Cluster.of(Kind::ALL.iter().copied().filter(|kind| !Kind::KARPENTER.contains(kind))),
    )?;
    source.require_policies()?;
    source.require_autoscalers()?;
    if source.api().is_some() {
        lookup::readable(&source, Kind::Pod, &ListScope::Namespace(source.namespace().clone()))?;
    }

    match &request.file {
        None => printed(save::write(&source, stdout().lock()))?,
        Some(file) => save::to_file(&source, file).map_err(|error| {
            Error::new(
                format!("could not save {}: {error}", file.display()),
                "check that the folder exists, may be written to and has room",
            )
        })?,
    }

    // RBAC refuses even a kind that the server does not have.
    let has_karpenter = source.objects().nodes.iter().any(|node| node.metadata.labels.has(NODE_POOL));
    let forbidden = |kind: &&Kind| {
        (has_karpenter || **kind != Kind::NodePool)
            && matches!(
                source.coverage().reach(**kind),
                KindCoverage::Only { gap: UnreadReason::Forbidden, .. }
            )
    };
    let partial = Kind::ALL.iter().filter(forbidden).map(|kind| kind.resource()).join(", ");
    if !partial.is_empty() {
        warn(&format!(
            "the snapshot is partial, for lack of permission to list across the cluster: {partial}"
        ));
    }
    for failed in failed_lists(source.coverage()) {
        warn(&format!("the snapshot lacks {}", failed.message));
    }
    Ok(Outcome::Clear)
}
