//! What the diagnostics of all targets amount to.

use itertools::Itertools;

use crate::{
    error::Error,
    findings::{Bearing, Code, Finding, Findings, Gate},
    manifest::{
        File, Severity, Standing,
        baseline::Baseline,
        deploy::Unknown,
        validate::{self, Policy},
    },
    sorting::Ordered,
    words::{count, truncated_list},
};

/// These notes say that a check was left out.
const UNCHECKED: [Code; 4] = [Code::SchemaOnly, Code::CelNotChecked, Code::NoSchema, Code::SchemaNotChecked];

/// JSON schemas for the CRDs of many operators, in the notation of `--schema-location`.
const CATALOGUE: &str = "https://raw.githubusercontent.com/datreeio/CRDs-catalog/main/{{.Group}}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json";

pub struct Summary<'a> {
    pub gate: &'a Gate,
    pub policy: &'a Policy,
    pub baseline: Option<Baseline>,
    pub is_repository: bool,
    /// Some targets were left out as unchanged, so that to check nothing is no failure.
    pub checks_only_changes: bool,
    pub has_cluster: bool,
    pub stops_at_first_error: bool,
}

impl Summary<'_> {
    /// Leaves in the files only the diagnostics to show. Also returns how many the baseline had.
    pub fn conclude(self, files: &mut Vec<File>, mut entries: Vec<Finding>) -> (Findings, usize) {
        if self.is_repository {
            // A repository whose targets could not be built is not empty.
            if !self.checks_only_changes && entries.iter().all(|entry| entry.code != Code::NotBuilt) {
                validate::require_objects(files, self.policy);
            }
            entries.extend(fold_missing_schemas(files));
        }
        entries.extend(unknown_values(files));
        files.iter_mut().for_each(File::trace);
        let is_any_unreadable =
            files.iter().flat_map(|file| &file.diagnostics).any(|found| found.code == Code::Unreadable);
        validate::drop_ignored(files, |code| self.gate.ignores(code));
        let known =
            self.baseline.map(|baseline| baseline.drop_known(files, self.has_cluster)).unwrap_or_default();
        if self.stops_at_first_error {
            validate::stop_at_first_error(files);
        }
        entries.extend(known.not_checked);
        entries.extend(take_not_checked(files));

        let is_any_checked =
            validate::manifests(files).any(|manifest| manifest.standing == Standing::Checked);
        for entry in &mut entries {
            match entry.code {
                // An account for CI often sees one namespace only.
                Code::Forbidden | Code::NotRead => entry.bearing = entry.bearing.min(Bearing::Caveat),
                // A gate must not pass by checking nothing.
                Code::NotBuilt
                    if !is_any_checked && !self.policy.allow_empty && !self.checks_only_changes =>
                {
                    entry.bearing = Bearing::Decisive
                }
                _ => {}
            }
        }
        let diagnostics =
            files.iter().flat_map(File::all_diagnostics).unique_by(|found| (found.severity, found.code));
        let in_answer = diagnostics.map(|found| {
            let bearing = if UNCHECKED.contains(&found.code) { Bearing::Caveat } else { Bearing::Detail };
            found.finding.clone().with_bearing(bearing)
        });
        let in_answer = in_answer.collect_vec();
        let findings = Findings {
            blocks: in_answer.iter().any(|found| found.severity == Severity::Error),
            entries,
            in_answer,
            is_from_files_alone: !self.has_cluster,
            failure: is_any_unreadable.then(|| {
                Error::new("not every file could be read", "see the report; the other files were checked")
            }),
            outage: None,
        };
        (findings, known.count)
    }
}

/// Moves the diagnostics that only say what was not checked out of the files.
fn take_not_checked(files: &mut [File]) -> Vec<Finding> {
    let mut entries = Vec::new();
    for File { name, manifests, diagnostics, .. } in files {
        for list in manifests.iter_mut().map(|manifest| &mut manifest.diagnostics).chain([diagnostics]) {
            let gaps = list.extract_if(.., |found| found.severity == Severity::NotChecked);
            entries.extend(
                gaps.map(|gap| Finding::not_checked(gap.code, format!("in {name}, {}", gap.message))),
            );
        }
    }
    entries
}

/// One entry for all the variables without a value, and one for all that is encrypted.
fn unknown_values(files: &[File]) -> Vec<Finding> {
    let unknown = || {
        validate::manifests(files)
            .filter(|manifest| !manifest.diagnostics.iter().any(|found| found.code == Code::SopsEncrypted))
    };
    let objects = |is_it: fn(&Unknown) -> bool| {
        let own = unknown().filter(|manifest| manifest.unknown.iter().any(|(_, why)| is_it(why)));
        truncated_list(
            own.map(|manifest| format!("{}/{}", manifest.kind().to_lowercase(), manifest.name())).unique(),
            3,
        )
    };
    let names = unknown()
        .flat_map(|manifest| &manifest.unknown)
        .filter_map(|(_, why)| if let Unknown::Variable(name) = why { Some(name) } else { None });
    let (names, encrypted) =
        (truncated_list(names.unique().ordered(), 6), objects(|why| *why == Unknown::Encrypted));
    let variables = (!names.is_empty()).then(|| {
        let objects = objects(|why| *why != Unknown::Encrypted);
        Finding::not_checked(Code::NoValue, format!("{objects}, which got the offline checks only, and not where they use {names}; give values with --substitute"))
    });
    let encrypted = (!encrypted.is_empty()).then(|| {
        Finding::not_checked(Code::SopsEncrypted, format!("what SOPS has encrypted in {encrypted}"))
    });
    variables.into_iter().chain(encrypted).collect()
}

/// A repository's operators mostly come from remote charts, and their definitions with them.
fn fold_missing_schemas(files: &mut [File]) -> Option<Finding> {
    let manifests = files.iter_mut().flat_map(|file| &mut file.manifests);
    let kinds = manifests.filter_map(|manifest| {
        let notes = manifest
            .diagnostics
            .extract_if(.., |found| found.code == Code::NoSchema && found.severity == Severity::Note);
        (notes.count() > 0).then(|| manifest.kind().to_owned())
    });
    let kinds = kinds.collect_vec();
    let message = format!(
        "{} without a schema ({}): give their CRDs with --crd, or use the public catalogue with --schema-location '{CATALOGUE}'",
        count(kinds.len(), "object"),
        truncated_list(kinds.iter().unique(), 4)
    );
    (!kinds.is_empty()).then(|| Finding::not_checked(Code::NoSchema, message))
}
