//! Holds the input's objects against the stored ones, and against each other.

use std::collections::BTreeSet;

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{CheckContext, object_diagnostics};
use crate::{
    analysis::{
        needs::{self, Need},
        objects::{self, Basis, Submitted},
        unknowns,
    },
    cluster::Cluster,
    findings::{Bearing, Finding},
    manifest::{File, Manifest, Severity, Standing, deploy::Method, immutable, last_applied, schema},
    model::{Kind, Ref, Text},
    parallel,
    source::decode_manifest,
};

/// The plural of a kind without a definition, by the rule that nearly all definitions follow.
fn guessed_plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => singular + "es",
        _ => singular + "s",
    }
}

fn is_accepted(manifest: &Manifest) -> bool {
    matches!(manifest.standing, Standing::Checked | Standing::NoSchema) && !manifest.has_error()
}

impl CheckContext<'_> {
    pub(super) fn needs_for_objects(&self, cluster: &Cluster, files: &[File]) -> Vec<Need> {
        let input = self.submitted(files).into_iter().map(|(_, submitted)| submitted).collect_vec();
        [needs::to_store(&input), needs::to_count(cluster, &input)].concat()
    }

    /// Runs before placement, which leaves out what is refused here. Returns what could not be checked.
    pub(super) fn admit_objects(&self, files: &mut [File], cluster: &Cluster) -> Vec<Finding> {
        let basis = self.basis;
        let severity = if basis == Basis::Files { Severity::Warning } else { Severity::Error };
        let manifests = files.iter_mut().flat_map(|file| &mut file.manifests);
        let deploy = self.deploy;
        parallel::map_if_many(manifests, |manifest| {
            if is_accepted(manifest) && deploy.method_of(manifest) == Method::ClientSide {
                last_applied::check(manifest, severity);
            }
        });
        let (places, input): (Vec<_>, Vec<_>) = self.submitted(files).into_iter().unzip();
        let mut gaps = if basis == Basis::Files { Vec::new() } else { self.withheld(cluster, &input) };
        let found = objects::admit(cluster, &input, basis);
        for (at, problem) in &found.problems {
            let (file, index) = places[*at];
            let manifest = &mut files[file].manifests[index];
            let diagnostic = object_diagnostics::problem(cluster, manifest, problem, basis);
            manifest.diagnostics.push(diagnostic);
        }
        for (gap, objects) in &found.gaps {
            gaps.push(object_diagnostics::gap(gap, objects.iter().map(|at| &input[*at].target)));
        }
        gaps
    }

    /// The kinds that could refuse the input, and that the server kept back.
    fn withheld(&self, cluster: &Cluster, input: &[Submitted]) -> Vec<Finding> {
        // Placement names the quotas and namespaces that it could not read, and a dry run has the last word on the others here.
        let targets = input.iter().map(|submitted| &submitted.target);
        let workloads = targets.filter(|target| target.known_kind().is_some_and(Kind::is_workload));
        let placed: BTreeSet<_> = workloads.map(|target| &target.namespace).collect();
        let needs = needs::to_store(input).into_iter().filter(|(kind, home)| match kind {
            Kind::ResourceQuota => home.as_ref().is_none_or(|home| !placed.contains(home)),
            Kind::Namespace => self.basis != Basis::Server && placed.is_empty(),
            Kind::Service | Kind::PriorityClass => self.basis != Basis::Server,
            _ => true,
        });
        let needs = needs.chain(needs::to_count(cluster, input)).map(|need| (need, Bearing::Caveat));
        unknowns::unread(&cluster.coverage, needs).into_iter().filter(Finding::was_withheld).collect()
    }

    /// All but pods, each with the index of its file and its own. Of two with one name, the last counts.
    fn submitted(&self, files: &[File]) -> Vec<((usize, usize), Submitted)> {
        let all = files.iter().enumerate().flat_map(|(at, file)| {
            file.manifests.iter().enumerate().map(move |(index, manifest)| ((at, index), manifest))
        });
        let accepted =
            all.filter(|(_, manifest)| is_accepted(manifest) && manifest.kind() != "Pod").collect_vec();
        // Without a cluster, only one of these or a node port can be in the way.
        let counts = self.basis != Basis::Files
            || accepted.iter().any(|(_, manifest)| {
                matches!(
                    manifest.kind(),
                    "ResourceQuota"
                        | "LimitRange"
                        | "PriorityClass"
                        | "ResourceClaim"
                        | "ResourceClaimTemplate"
                )
            });
        let has_node_ports = |manifest: &Manifest| {
            manifest.kind() == "Service"
                && matches!(manifest.at().path("spec.type").str(), "NodePort" | "LoadBalancer")
        };
        let wanted = accepted.into_iter().filter(|(_, manifest)| counts || has_node_ports(manifest));
        let described = wanted.map(|(place, manifest)| (place, self.describe(manifest)));
        let latest = described.rev().unique_by(|(place, Submitted { target, resource, .. })| {
            (
                resource.clone(),
                target.namespace.clone(),
                target.name.clone(),
                target.name.is_empty().then_some(*place),
            )
        });
        let mut latest = latest.collect_vec();
        latest.reverse();
        latest
    }

    fn describe(&self, manifest: &Manifest) -> Submitted {
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let known = schema::plural(api_version, kind, self.version)
            .map(|plural| (plural, schema::is_namespaced(api_version, kind, self.version)))
            .or_else(|| self.definitions.resource_or_discovered(api_version, kind));
        let (plural, is_namespaced) = known.map_or_else(
            || (guessed_plural(kind), true),
            |(plural, is_namespaced)| (plural.to_owned(), is_namespaced),
        );
        let resource = match manifest.group() {
            "" => plural.into(),
            group => format_smolstr!("{plural}.{group}"),
        };
        let namespace = Text::from(if is_namespaced { manifest.namespace_or(self.namespace) } else { "" });
        let target = Ref {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace,
            name: manifest.name().into(),
        };
        let is_read = target.known_kind().is_some_and(|kind| objects::READ_KINDS.contains(&kind));
        let mut object = is_read.then(|| decode_manifest(manifest.root.to_json())).flatten();
        if let Some(object) = &mut object {
            object.metadata_mut().namespace = target.namespace.clone();
        }
        Submitted {
            target,
            resource,
            is_plural_guessed: known.is_none(),
            object,
            is_recreated: immutable::is_recreated(manifest),
        }
    }
}
