//! The checks that need no cluster, in order.

use std::collections::{BTreeSet, hash_map::Entry};

use rustc_hash::FxHashMap;

use super::{
    Diagnostic, File, Manifest, Severity, Span, Standing,
    custom::Definitions,
    gates, rules,
    schema::{self, Lookup},
};
use crate::{
    cluster::Version,
    findings::{Code, Finding},
    model::{Text, annotation},
    parallel,
};

#[derive(Default)]
pub struct Policy {
    /// Each a kind, or `APIVERSION/KIND`.
    pub skip: Vec<String>,
    pub reject: Vec<String>,
    pub ignore_missing_schemas: bool,
    pub allow_empty: bool,
    /// As kubeconform's `-strict` has it.
    pub refuses_repeated_keys: bool,
}

fn lists(kinds: &[String], manifest: &Manifest) -> bool {
    let is_it = |listed: &String| match listed.rsplit_once('/') {
        Some(parts) => parts == (manifest.api_version(), manifest.kind()),
        None => listed == manifest.kind(),
    };
    kinds.iter().any(is_it)
}

pub fn manifests(files: &[File]) -> impl Iterator<Item = &Manifest> {
    files.iter().flat_map(|file| &file.manifests)
}

pub fn is_definition(manifest: &Manifest) -> bool {
    manifest.kind() == "CustomResourceDefinition" && manifest.group() == "apiextensions.k8s.io"
}

pub fn add_definitions(files: &[File], definitions: &mut Definitions) {
    manifests(files)
        .filter(|one| is_definition(one))
        .for_each(|crd| definitions.add_crd(&crd.root.to_json()));
}

/// Checks every object, or with `again` only those that had no schema. Returns the apiVersion and kind of
/// those that it leaves at `NoSchema`, so that the caller can find their definitions and call again.
pub fn validate(
    files: &mut [File],
    definitions: &Definitions,
    policy: &Policy,
    version: Version,
    again: bool,
) -> Vec<(Text, Text)> {
    let all = files.iter_mut().flat_map(|file| &mut file.manifests);
    let mut due: Vec<_> = all.filter(|manifest| !again || manifest.standing == Standing::NoSchema).collect();
    let check =
        |manifest: &mut &mut Manifest| manifest.standing = check(manifest, definitions, policy, version);
    parallel::map_if_many(&mut due, check);
    let unknown = due.iter().filter(|manifest| manifest.standing == Standing::NoSchema);
    unknown
        .map(|manifest| (manifest.api_version().into(), manifest.kind().into()))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn check(manifest: &mut Manifest, definitions: &Definitions, policy: &Policy, version: Version) -> Standing {
    if lists(&policy.skip, manifest) {
        manifest.diagnostics.clear();
        return Standing::Skipped;
    }
    if lists(&policy.reject, manifest) {
        manifest.report(Severity::Error, "kind", Code::RejectedKind, "this kind is prohibited by --reject");
        return Standing::Rejected;
    }
    let lookup = match definitions.knows(manifest.api_version(), manifest.kind()) {
        true if !schema::is_built_in(manifest.api_version(), manifest.kind(), version) => {
            definitions.check(manifest, version)
        }
        _ => schema::check(manifest, version),
    };
    if matches!(lookup, Lookup::Unknown) && matches!(definitions.check(manifest, version), Lookup::Unknown) {
        return Standing::NoSchema;
    }
    // The rules of a kind do not apply to a version of it that is not served.
    let is_unserved = |found: &Diagnostic| {
        found.severity == Severity::Error && matches!(found.path.as_str(), "apiVersion" | "kind")
    };
    if !manifest.diagnostics.iter().any(is_unserved) {
        gates::drop_closed(manifest, version);
        rules::check(manifest, version);
    }
    Standing::Checked
}

/// What can be said only once every definition has been looked for, and of the input as a whole.
pub fn conclude(files: &mut [File], policy: &Policy, namespace: &str, version: Version) {
    let mut seen = FxHashMap::<_, usize>::default();
    for at in 0..files.len() {
        for index in 0..files[at].manifests.len() {
            let manifest = &mut files[at].manifests[index];
            if manifest.standing == Standing::NoSchema {
                no_schema(manifest, policy, version);
            }
            for found in manifest
                .diagnostics
                .iter_mut()
                .filter(|found| policy.refuses_repeated_keys && found.code == Code::DuplicateKey)
            {
                found.severity = Severity::Error;
            }
            if manifest.name().is_empty() || manifest.standing == Standing::Skipped {
                continue;
            }
            match seen.entry(manifest.identity(namespace)) {
                Entry::Vacant(free) => _ = free.insert(at),
                Entry::Occupied(first) => {
                    let message =
                        format!("it is also given in {}, and the last one wins", files[*first.get()].name);
                    files[at].manifests[index].report(
                        Severity::Warning,
                        "metadata.name",
                        Code::DuplicateObject,
                        message,
                    );
                }
            }
        }
    }
}

fn no_schema(manifest: &mut Manifest, policy: &Policy, version: Version) {
    let is_placed = policy.ignore_missing_schemas && manifest.makes_pods();
    let outcome = if is_placed { "only its pods were checked" } else { "it was not checked" };
    let message =
        format!("there is no schema for {} {}, so {outcome}", manifest.api_version(), manifest.kind());
    if is_placed {
        rules::check(manifest, version);
    }
    if policy.ignore_missing_schemas {
        (manifest.standing, manifest.lacks_schema) = (Standing::Skipped, true);
        manifest.report(Severity::Note, "kind", Code::NoSchema, message);
        return;
    }
    let help = match manifest.group() {
        "kustomize.config.k8s.io" => "check what it builds, with -k and its folder",
        _ => "give its CRD with --crd, or pass --ignore-missing-schemas",
    };
    manifest.report(Severity::Error, "kind", Code::NoSchema, message).help(help);
}

/// A gate must not pass by checking nothing. An empty pipe is suspect even beside other files.
pub fn require_objects(files: &mut Vec<File>, policy: &Policy) {
    let is_empty = |file: &File| {
        file.manifests.is_empty() && file.diagnostics.iter().all(|found| found.severity != Severity::Error)
    };
    if policy.allow_empty {
        return;
    }
    if files.is_empty() {
        files.push(File::read("the input".into(), String::new()));
    }
    let all_empty = files.iter().all(is_empty);
    if let Some(file) = files.iter_mut().find(|file| all_empty || (file.name == "stdin" && is_empty(file))) {
        let empty = Diagnostic::new(
            Severity::Error,
            Code::EmptyInput,
            Span::default(),
            "the input has no Kubernetes object",
        );
        file.diagnostics
            .push_mut(empty)
            .help("check the path, or the command that feeds it; --allow-empty lets this pass");
    }
}

/// Drops the diagnostics that `is_ignored` or the object's own annotation names.
pub fn drop_ignored(files: &mut [File], is_ignored: impl Fn(Code) -> bool) {
    for file in files {
        file.diagnostics.retain(|found| !is_ignored(found.code));
        for manifest in file.manifests.iter_mut().filter(|manifest| !manifest.diagnostics.is_empty()) {
            let annotated = manifest.annotation(annotation::IGNORE).to_owned();
            manifest.diagnostics.retain(|found| {
                !is_ignored(found.code) && !annotated.split(',').any(|code| code.trim() == found.code.name())
            });
        }
    }
}

/// Takes back the errors about namespaces that will exist by then, and names those that there were errors about.
pub fn drop_missing_namespaces(
    files: &mut [File],
    default: &str,
    to_come: &BTreeSet<Text>,
) -> Option<Finding> {
    let mut awaited = BTreeSet::new();
    for manifest in files.iter_mut().flat_map(|file| &mut file.manifests) {
        if !manifest.diagnostics.is_empty()
            && let Some(namespace) = to_come.get(manifest.namespace_or(default))
        {
            awaited.extend(
                manifest
                    .diagnostics
                    .extract_if(.., |found| found.code == Code::MissingNamespace)
                    .map(|_| namespace),
            );
        }
    }
    let message = format!(
        "only the offline checks judged the objects of {}, which is yet to be created",
        itertools::join(&awaited, ", ")
    );
    (!awaited.is_empty()).then(|| Finding::not_checked(Code::DryRun, message))
}

/// Keeps all up to the first object or file with an error.
pub fn stop_at_first_error(files: &mut Vec<File>) {
    let has_error = |file: &File| file.all_diagnostics().any(|found| found.severity == Severity::Error);
    if let Some(at) = files.iter().position(has_error) {
        files.truncate(at + 1);
        let manifests = &mut files[at].manifests;
        manifests
            .truncate(manifests.iter().position(Manifest::has_error).map_or(usize::MAX, |first| first + 1));
    }
}
