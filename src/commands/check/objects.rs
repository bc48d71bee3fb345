//! Holds the input's objects against the stored ones, and against each other.

use std::collections::BTreeSet;

use itertools::Itertools;
use smol_str::format_smolstr;

use super::Job;
use crate::{
    analysis::{
        needs,
        objects::{self, Basis, Submitted},
    },
    commands::fetch,
    error::Result,
    findings::Finding,
    manifest::{
        File, Manifest, Severity, Standing, custom::Definitions, deploy::Method, immutable, last_applied,
        schema,
    },
    model::{Kind, Ref, Text},
    report::{self, not_checked},
    source::{Source, decode_manifest},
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

impl Job<'_> {
    /// Runs before placement, which leaves out what is refused here. Returns what could not be checked.
    pub(super) fn admit_objects(
        &self,
        files: &mut [File],
        definitions: &Definitions,
        source: Option<&mut Source>,
        is_answered: bool,
    ) -> Result<Vec<Finding>> {
        let basis = match (&source, is_answered) {
            (None, _) => Basis::Files,
            (Some(_), false) => Basis::Cluster,
            (Some(_), true) => Basis::Server,
        };
        if self.deploy.method == Method::ClientSide {
            let severity = if basis == Basis::Files { Severity::Warning } else { Severity::Error };
            let manifests = files.iter_mut().flat_map(|file| &mut file.manifests);
            manifests.filter(|one| is_accepted(one)).for_each(|one| last_applied::check(one, severity));
        }
        let (places, input): (Vec<_>, Vec<_>) = self.submitted(files, definitions, basis).into_iter().unzip();
        let (cluster, mut gaps) = match source {
            None => (self.no_cluster(), Vec::new()),
            Some(source) => {
                let needs = needs::to_store(&input);
                fetch(source, needs.clone())?;
                let counted = needs::to_count(&source.cluster(), &input);
                fetch(source, counted.clone())?;
                // Placement names the quotas that it could not read, and a dry run finds a port that is taken.
                let makes_pods = |one: &&Submitted| {
                    one.target.known_kind().is_some_and(|kind| Kind::WORKLOADS.contains(&kind))
                };
                let placed: BTreeSet<_> =
                    input.iter().filter(makes_pods).map(|one| &one.target.namespace).collect();
                let needs = needs.into_iter().filter(|(kind, home)| match kind {
                    Kind::ResourceQuota => home.as_ref().is_none_or(|home| !placed.contains(home)),
                    Kind::Service => basis != Basis::Server,
                    _ => true,
                });
                let unread = not_checked::unread(source.coverage(), needs.chain(counted));
                (source.cluster(), unread.into_iter().filter(Finding::was_withheld).collect())
            }
        };
        let found = objects::admit(&cluster, &input, basis);
        for (at, problem) in &found.problems {
            let (file, index) = places[*at];
            let manifest = &mut files[file].manifests[index];
            let diagnostic = report::objects::problem(&cluster, manifest, problem, basis);
            manifest.diagnostics.push(diagnostic);
        }
        for (gap, objects) in &found.gaps {
            gaps.push(report::objects::gap(gap, objects.iter().map(|at| &input[*at].target)));
        }
        Ok(gaps)
    }

    /// All but pods, each with the index of its file and its own. Of two with one name, the last counts.
    fn submitted(
        &self,
        files: &[File],
        definitions: &Definitions,
        basis: Basis,
    ) -> Vec<((usize, usize), Submitted)> {
        let all = files.iter().enumerate().flat_map(|(at, file)| {
            file.manifests.iter().enumerate().map(move |(index, manifest)| ((at, index), manifest))
        });
        let accepted =
            all.filter(|(_, manifest)| is_accepted(manifest) && manifest.kind() != "Pod").collect_vec();
        // Without a cluster or a quota, only a LimitRange or a node port can be in the way.
        let counts = basis != Basis::Files
            || accepted.iter().any(|(_, manifest)| matches!(manifest.kind(), "ResourceQuota" | "LimitRange"));
        let has_node_ports = |manifest: &Manifest| {
            matches!(manifest.at().path("spec.type").str(), "NodePort" | "LoadBalancer")
        };
        let wanted = accepted.into_iter().filter(|(_, manifest)| counts || has_node_ports(manifest));
        let described = wanted.map(|(place, manifest)| (place, self.describe(manifest, definitions)));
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

    fn describe(&self, manifest: &Manifest, definitions: &Definitions) -> Submitted {
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let known = schema::plural(api_version, kind, self.version)
            .map(|plural| (plural, schema::is_namespaced(api_version, kind, self.version)))
            .or_else(|| definitions.resource_or_discovered(api_version, kind));
        let (plural, is_namespaced) = known.map_or_else(
            || (guessed_plural(kind), true),
            |(plural, is_namespaced)| (plural.to_owned(), is_namespaced),
        );
        let resource = match manifest.group() {
            "" => plural.into(),
            group => format_smolstr!("{plural}.{group}"),
        };
        let namespace = Text::from(if is_namespaced { manifest.namespace_or(&self.namespace) } else { "" });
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
