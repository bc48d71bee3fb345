//! `snapshot`: read everything, and save it.

use std::{io::stdout, path::Path};

use itertools::Itertools;

use super::{RETRY, driver, lookup, printed};
use crate::{
    analysis::{needs, unknowns::failed_lists},
    cli::SnapshotRequest,
    cluster::{KindCoverage, UnreadReason},
    error::{Error, Result, warn},
    findings::Outcome,
    model::{Kind, NODE_POOL},
    source::{
        ListScope, Source,
        save::{self, Header, Snapshot},
    },
};

pub fn run(request: SnapshotRequest) -> Result<Outcome> {
    let earlier = request.file.as_deref().map(save::to_be_replaced).transpose()?.flatten();
    let (mut source, only) = (Source::open(&request.source)?, request.source.namespace.as_ref());
    let scope = only.cloned().map_or(ListScope::Cluster, ListScope::Namespace);
    source.require(scope.of(Kind::ALL.iter().copied().filter(|kind| !kind.is_custom())))?;
    let mut for_operators = needs::for_operators(source.objects().pods.iter().map(|pod| &**pod));
    for_operators.extend(needs::custom_workloads(source.objects(), only));
    for_operators.extend(needs::groups_of(source.objects().pods.iter().map(|pod| &**pod)));
    source.require(scope.of(for_operators.into_iter().map(|(kind, _)| kind).unique()))?;
    driver::fetch_for_vendor(&mut source, &[(Kind::Node, None), (Kind::ResourceQuota, only.cloned())])?;
    if source.objects().has_machine_configs() {
        source.require(ListScope::Cluster.of([Kind::MachineConfigPool]))?;
    }
    source.require(scope.of(Kind::KUEUE))?;
    source.require_kueue_settings()?;
    source.require_policies()?;
    source.require_autoscalers()?;
    lookup::namespace(&mut source, &scope)?;
    if source.api().is_some() {
        lookup::readable(&source, Kind::Pod, &ListScope::Namespace(source.namespace().clone()))?;
    }

    let (snapshot, failure) = (Snapshot { source: &source, only }, failure(&source));
    match &request.file {
        None => printed(snapshot.write(stdout().lock()))?,
        Some(file) => {
            earlier.iter().try_for_each(|earlier| require_no_loss(&snapshot, earlier, file))?;
            save::to_file(&snapshot, file).map_err(|error| {
                Error::new(
                    format!("could not save {}: {error}", file.display()),
                    "check that the folder exists, may be written to and has room",
                )
            })?;
        }
    }
    warn_of_gaps(&snapshot);
    // A script may go on to move this file over a good one.
    match failure {
        Some(failure) => Err(Error::new(format!("the snapshot was saved, but it lacks {failure}"), RETRY)),
        None => Ok(Outcome::Clear),
    }
}

/// What the server failed to answer just now.
fn failure(source: &Source) -> Option<String> {
    let api = source.api()?;
    let lists = failed_lists(source.coverage()).map(|failed| failed.message).join("; and ");
    if lists.is_empty() {
        api.outage().map(|error| format!("the answer to a request: {error}"))
    } else {
        Some(lists)
    }
}

fn require_no_loss(snapshot: &Snapshot, earlier: &Header, file: &Path) -> Result<()> {
    let refusal = |lack: String, next_step: &str| {
        Err(Error::new(
            format!("{} was left as it is, since a new snapshot would lack {lack}", file.display()),
            next_step,
        ))
    };
    let lost = snapshot.lacks_of(earlier).into_iter().map(Kind::resource).join(", ");
    match failure(snapshot.source) {
        Some(failure) => refusal(failure, RETRY),
        None if lost.is_empty() => Ok(()),
        None => refusal(
            format!("{lost} that the file has"),
            "save it with the same permissions and -n as before, or under another name",
        ),
    }
}

fn warn_of_gaps(snapshot: &Snapshot) {
    let source = snapshot.source;
    if let Some(namespace) = snapshot.only {
        warn(&format!(
            "the snapshot leaves out every namespace but {namespace}, so it cannot show where a pod fits or what a \
             drain would do; without -n it can"
        ));
    }
    // RBAC refuses even a kind that the server does not have.
    let has_karpenter = source.objects().nodes.iter().any(|node| node.metadata.labels.has(NODE_POOL));
    let is_forbidden = |kind: &Kind| {
        (has_karpenter || *kind != Kind::NodePool)
            && matches!(snapshot.reach(*kind), KindCoverage::Only { gap: UnreadReason::Forbidden, .. })
    };
    let partial = Kind::ALL.iter().copied().filter(is_forbidden).map(Kind::resource).join(", ");
    if !partial.is_empty() {
        warn(&format!(
            "the snapshot is partial, for lack of permission to list across the cluster: {partial}"
        ));
    }
    for failed in failed_lists(source.coverage()).filter(|_| source.api().is_none()) {
        warn(&format!("the snapshot lacks {}", failed.message));
    }
}
