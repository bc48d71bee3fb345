//! Finds the workloads that `wait` was given, by name, by label or in files.

use itertools::Itertools;

use super::{lookup, subjects};
use crate::{
    analysis::wait::KINDS,
    cli::Awaited,
    error::{Error, Result},
    findings::Severity,
    model::{Kind, Ref, Text},
    source::{ListScope, ManifestInput, Source, read_manifests},
    words::{self, typed_name},
};

/// Never none, since a wait for nothing must not pass. All exist, and their namespaces have been read.
pub fn find(source: &mut Source, awaited: &Awaited) -> Result<Vec<Ref>> {
    let home = source.namespace().clone();
    let found = match awaited {
        Awaited::Named(selection) => {
            subjects::scope(source, selection)?.subjects.iter().map(|one| one.reference()).collect()
        }
        Awaited::InFiles(inputs) => in_files(inputs, &home)?,
        Awaited::Listed(kinds, selector) => {
            let scope = ListScope::Namespace(home.clone());
            source.require(scope.of(kinds.iter().copied()))?;
            kinds.iter().try_for_each(|kind| lookup::readable(source, *kind, &scope))?;
            let objects = kinds.iter().flat_map(|kind| source.objects().of_kind_within(*kind, &home));
            let selected = objects.map(|object| object.metadata()).filter(|meta| {
                selector.as_ref().is_none_or(|selector| selector.matches(&meta.labels))
                    && meta.controller().is_none_or(|owner| !owner.behaviour().runs_on_schedule())
            });
            selected.map(|meta| meta.reference()).collect()
        }
    };
    if found.is_empty() {
        let (cause, next_step) = match awaited {
            Awaited::InFiles(_) => ("the input has".into(), "give the manifests that were applied"),
            Awaited::Listed(_, Some(selector)) => (
                format!("with {selector}, namespace {home} has"),
                "check the labels; -n picks another namespace",
            ),
            _ => (format!("namespace {home} has"), "name one as TYPE/NAME; -n picks another namespace"),
        };
        return Err(Error::new(format!("{cause} no workload to wait for"), next_step));
    }
    subjects::require_namespaces(source, &found)?;
    for name in &found {
        let Some(kind) = name.known_kind().filter(|kind| KINDS.contains(kind)) else {
            return Err(Error::new(
                format!("{} has no rollout to wait for", typed_name(name)),
                "name a Deployment, a StatefulSet, a DaemonSet or a Job, as in deploy/web",
            ));
        };
        let scope = ListScope::Namespace(name.namespace.clone());
        let owned = kind.behaviour().child;
        [kind, Kind::Pod]
            .into_iter()
            .chain(owned)
            .try_for_each(|kind| lookup::readable(source, kind, &scope))?;
        if source.objects().workload(name).is_none() {
            return Err(Error::new(
                format!("there is no {}", words::title(true, name)),
                "apply it first; -n picks another namespace",
            ));
        }
    }
    Ok(found.into_iter().unique().collect())
}

fn in_files(inputs: &[ManifestInput], home: &Text) -> Result<Vec<Ref>> {
    let mut found = Vec::new();
    for file in read_manifests(inputs, &[]) {
        // What cannot be read might be a workload.
        if let Some(error) = file.diagnostics.iter().find(|one| one.finding.severity == Severity::Error) {
            return Err(Error::new(
                format!("{}: {}", file.name, error.finding.message),
                "`kubectl placement check-manifest --offline` shows the place",
            ));
        }
        for manifest in &file.manifests {
            let Some(kind) =
                Kind::of(manifest.api_version(), manifest.kind()).filter(|kind| KINDS.contains(kind))
            else {
                continue;
            };
            if manifest.name().is_empty() {
                let cause = format!("{} has a {} without a name", file.name, kind.name());
                return Err(Error::new(cause, "wait for it by the name that it was given, or with -l"));
            }
            found.push(kind.reference(manifest.namespace_or(home), manifest.name()));
        }
    }
    Ok(found)
}
