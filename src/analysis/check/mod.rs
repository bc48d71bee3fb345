//! Would the cluster accept these manifests, run their pods, and finish their rollouts?
//!
//! The manifests have been validated by now. Each stage adds its diagnostics to them, and passes over those that an
//! earlier stage has refused.

mod admission;
mod object_diagnostics;
mod objects;
mod placement;
mod policies;
mod queue_diagnostics;
pub mod server_replies;
mod stored;
mod summary;
mod timeline;
mod unplaced;
mod webhooks;
mod workload_diagnostics;

use std::collections::BTreeSet;

pub use admission::{is_submitted, typed_name};
pub use placement::{CheckedWorkload, Placement};
pub use summary::Summary;

use super::{
    Question,
    dry_runs::{DryRunPlan, DryRuns},
    needs::Need,
    objects::Basis,
    unknowns,
};
use crate::{
    cluster::{Cluster, Coverage, KindCoverage, Version},
    findings::{Bearing, Code, Finding, Findings, Gate},
    manifest::{File, Severity, advice, custom::Definitions, deploy::Deploy, validate},
    model::{Kind, Objects, Text, Timestamp},
};

/// How one target is deployed, and what it is held against.
pub struct CheckContext<'a> {
    pub definitions: &'a Definitions,
    pub deploy: &'a Deploy,
    /// For objects that name none.
    pub namespace: &'a Text,
    /// The namespaces that a deployer or another target creates.
    pub namespaces_to_come: &'a BTreeSet<Text>,
    pub version: Version,
    pub replicas: Option<usize>,
    pub basis: Basis,
    /// There is a cluster, but no dry run has shown whether an update is allowed.
    pub compares_with_stored: bool,
    pub gate: &'a Gate,
}

/// Files that are applied together.
pub struct CheckQuestion<'a> {
    context: CheckContext<'a>,
    files: &'a mut [File],
}

pub struct CheckAnswer {
    pub placement: Placement,
    not_checked: Vec<Finding>,
}

/// What a check without a cluster runs on. Only the input's own quotas, LimitRanges and claims exist in it.
pub fn no_cluster(version: Version) -> Cluster {
    let mut coverage = Coverage::default();
    for kind in
        [Kind::ResourceQuota, Kind::LimitRange, Kind::PersistentVolumeClaim, Kind::ResourceClaimTemplate]
    {
        coverage.set(kind, KindCoverage::All);
    }
    Cluster::new(Objects::default(), coverage, version, Timestamp::UNIX_EPOCH)
}

impl<'a> CheckQuestion<'a> {
    pub fn new(context: CheckContext<'a>, files: &'a mut [File]) -> Self {
        context.drop_ignored(files);
        Self { context, files }
    }
}

impl CheckContext<'_> {
    /// An error that is only dropped at the end would keep its object from the later stages, and nobody would know.
    fn drop_ignored(&self, files: &mut [File]) {
        validate::drop_ignored(files, |code| code != Code::Unreadable && self.gate.ignores(code));
    }

    fn setting<'a>(&'a self, cluster: Option<&'a Cluster>) -> advice::Setting<'a> {
        advice::Setting { cluster, namespace: self.namespace, replicas: self.replicas, version: self.version }
    }

    fn needs_for_advice(&self, files: &[File]) -> Vec<Need> {
        let needs = advice::needs(files, self.setting(None)).into_iter();
        needs.map(|(kind, home)| (kind, kind.is_namespaced().then_some(home))).collect()
    }

    /// Advice is no verdict, so only a refused list is worth an entry. But nothing else looks for a ConfigMap.
    fn unread_for_advice(&self, files: &[File], cluster: &Cluster) -> Vec<Finding> {
        let needs = self.needs_for_advice(files).into_iter().map(|need| (need, Bearing::Caveat));
        let (config_maps, others): (Vec<_>, Vec<_>) =
            needs.partition(|((kind, _), _)| *kind == Kind::ConfigMap);
        let withheld = unknowns::unread(&cluster.coverage, others).into_iter().filter(Finding::was_withheld);
        withheld.chain(unknowns::unread(&cluster.coverage, config_maps)).collect()
    }
}

impl Question for CheckQuestion<'_> {
    type Answer = CheckAnswer;

    fn needs(&self, cluster: &Cluster) -> Vec<Need> {
        let Self { context, files } = self;
        [
            context.needs_for_updates(files),
            context.needs_for_policies(cluster, files),
            context.needs_for_webhooks(cluster, files),
            context.needs_for_objects(cluster, files),
            context.needs_for_advice(files),
            context.needs_for_placement(cluster, files),
        ]
        .concat()
    }

    fn dry_runs(&self, cluster: &Cluster) -> Option<DryRunPlan> {
        Some(self.context.pod_trials(cluster, self.files))
    }

    fn ask(&mut self, cluster: &mut Cluster, _: &DryRuns) -> CheckAnswer {
        let (context, files, cluster) = (&self.context, &mut *self.files, &*cluster);
        let real = (context.basis != Basis::Files).then_some(cluster);
        let mut not_checked = context.compare_with_stored(files, cluster);
        context.drop_ignored(files);
        let documents = context.judge_by_policies(files, cluster, &mut not_checked);
        not_checked.extend(context.judge_by_webhooks(files, cluster));
        context.drop_ignored(files);
        not_checked.extend(context.admit_objects(files, cluster));
        context.drop_ignored(files);
        not_checked.extend(real.into_iter().flat_map(|cluster| context.unread_for_advice(files, cluster)));
        let placement = context.place(files, cluster, documents);
        not_checked.extend(placement.not_checked(real.is_some()));
        not_checked.extend(real.and_then(|_| unplaced::not_checked(files)));
        advice::advise(files, context.setting(real));
        validate::drop_missing_namespaces(files, context.namespace, context.namespaces_to_come);
        CheckAnswer { placement, not_checked }
    }

    /// The pods that the input preempts need replacing in turn.
    fn further_needs(&self, cluster: &Cluster, answer: &CheckAnswer) -> Vec<Need> {
        let results = answer.placement.workloads.iter().flat_map(|workload| &workload.result);
        super::needs::to_replace_victims(cluster, results.flat_map(|result| &result.preempted))
    }

    /// For this target alone. `Summary` decides for all of them, once the baseline has been taken out.
    fn findings(&self, _: &Cluster, answer: &CheckAnswer) -> Findings {
        let blocks =
            self.files.iter().flat_map(File::all_diagnostics).any(|found| found.severity == Severity::Error);
        Findings { blocks, entries: answer.not_checked.clone(), ..Findings::default() }
    }
}
