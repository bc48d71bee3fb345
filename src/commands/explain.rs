//! `explain-pending`: read a little, and the rest only if something is wrong.

use itertools::Itertools;

use super::{Outcome, dry_run, lookup, origin, pick, print, require_answers, what_if};
use crate::{
    analysis::explain::{self, Scope},
    cli::ExplainRequest,
    error::Result,
    model::Kind,
    report::{Explained, Report},
    source::{ListScope, Source},
};

/// What bears on a pod from anywhere in the cluster.
pub const SURROUNDINGS: [Kind; 14] = [
    Kind::Pod,
    Kind::Node,
    Kind::DaemonSet,
    Kind::Namespace,
    Kind::PersistentVolumeClaim,
    Kind::PersistentVolume,
    Kind::StorageClass,
    Kind::CSINode,
    Kind::CSIDriver,
    Kind::CSIStorageCapacity,
    Kind::VolumeAttachment,
    Kind::PodDisruptionBudget,
    Kind::PriorityClass,
    Kind::RuntimeClass,
];

/// What bears on a pod only from its own namespace.
const NEIGHBOURS: [Kind; 5] =
    [Kind::Event, Kind::ResourceQuota, Kind::LimitRange, Kind::Service, Kind::ServiceAccount];

pub fn run(request: ExplainRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    let namespace = (!request.all_namespaces).then(|| source.namespace().clone());
    let listed = namespace.clone().map_or(ListScope::Cluster, ListScope::Namespace);

    source.require(listed.of([Kind::Pod]).chain(listed.of(Kind::WORKLOADS)))?;
    lookup::readable(&source, Kind::Pod, &listed)?;
    lookup::namespace(&mut source, &listed)?;
    let subjects = request.subjects.iter().map(|name| lookup::subjects(&source, name, &listed));
    let scope =
        Scope { namespace, selector: request.selector, subjects: subjects.flatten_ok().try_collect()? };

    if explain::has_trouble(&source.cluster(), &scope) {
        let devices = explain::needs_devices(&source.cluster(), &scope).then_some(Kind::DEVICES);
        let kinds = SURROUNDINGS.into_iter().chain(devices.into_iter().flatten());
        source.require(ListScope::Cluster.of(kinds).chain(listed.of(NEIGHBOURS)))?;
        source.require_autoscaler_status()?;
    }
    if request.node.is_some() {
        lookup::require_nodes(&mut source)?;
    }
    let (cluster, pretended) = what_if::cluster(&mut source, &request.what_if)?;
    let node = request.node.map(|name| lookup::node(&cluster, &name)).transpose()?;
    let question = match &request.prompt {
        Some(prompt) => pick::narrow(prompt, &cluster, scope, node)?,
        None => Some((scope, node)),
    };
    let Some((scope, node)) = question else { return Ok(Outcome::Clear) };
    let mut found = explain::explain(&cluster, &scope);
    if request.what_if.autoscaled {
        found.count_on_autoscaler();
    }

    let api = source.api().filter(|_| !request.reads_only);
    let asked = api.map(|api| dry_run::create_pods(api, &cluster, &mut found.workloads)).unwrap_or_default();
    let findings = Explained { cluster: &cluster, scope: &scope, found: &found, shell: &request.shell, node };
    let not_checked = [findings.not_checked(), asked.not_checked].concat();
    let mut report = Report {
        source: origin(&source, asked.answered),
        pretended,
        autoscaler: findings.autoscaler(),
        warnings: findings.warnings(),
        not_checked,
        failed_on: Vec::new(),
        findings,
    };
    print(&mut report, Some(&source), &request.gate, request.view)?;
    require_answers(&source, found.blocks())?;
    Outcome::of(&report, found.blocks(), found.is_inconclusive())
}
