//! The findings of an earlier run. None is known by its line, or by the index of a list, since those move.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{Diagnostic, File, Manifest, Severity, Span, path_steps};
use crate::{
    escape::escaped,
    findings::{Code, Finding},
    sorting::Ordered,
};

/// These errors stand in place of objects that could not be read, and whose own mistakes are therefore unknown.
const HIDING_OBJECTS: [Code; 9] = [
    Code::BadEncoding,
    Code::BuildFailed,
    Code::EmptyInput,
    Code::HelmRefused,
    Code::OutsideRepository,
    Code::TooDeep,
    Code::TooManyAliases,
    Code::UnrenderedTemplate,
    Code::YamlSyntax,
];
/// Only a simulation finds these errors. Any other error keeps a workload from being simulated.
const FROM_SIMULATION: [Code; 3] = [Code::PodsPending, Code::PodsRefused, Code::RolloutStuck];

/// A finding as the earlier report has it.
pub struct Recorded {
    pub severity: Severity,
    pub code: String,
    pub file: String,
    pub kind: String,
    pub name: String,
    pub path: String,
    /// Those that its object was deployed to. The empty one stands for an object that names none.
    pub namespaces: Vec<String>,
    /// The builds in which it counts, whatever their namespace.
    pub targets: Vec<String>,
    /// How many pods it was about, where it says.
    pub pods: Option<usize>,
    /// The Pod Security checks that failed, or the policies that denied.
    pub checks: Vec<String>,
}

/// A code, a file, a kind, a name and a path.
type Key = [String; 5];

fn key([code, file, kind, name, path]: [&str; 5]) -> Key {
    let path = path_steps(path).filter(|step| step.parse::<usize>().is_err()).join(".");
    [code, file.trim_start_matches("./"), kind, name, &path].map(String::from)
}

pub struct Baseline(HashMap<Key, Vec<Recorded>>);

/// What a baseline took out of a report.
#[derive(Default)]
pub struct Known {
    pub count: usize,
    /// What those findings keep from being checked.
    pub not_checked: Vec<Finding>,
}

/// A finding in one target. A report merges those that have the same `Place`.
struct Occurrence<'a> {
    file: &'a File,
    manifest: Option<&'a Manifest>,
    found: &'a Diagnostic,
}

/// The source file and span, the severity, the code and the message.
type Place = (String, Span, Severity, Code, String);

fn place(file_name: &str, found: &Diagnostic) -> Place {
    let (file, span) = found.origin.as_ref().map_or((file_name, found.span), |at| (&at.file.name, at.span));
    (file.into(), span, found.severity, found.code, found.message.clone())
}

impl Recorded {
    /// Whether the finding is no worse now, and in no new namespace.
    fn covers(&self, Occurrence { file, manifest, found }: &Occurrence) -> bool {
        let lists = |list: &[String], text: &str| list.contains(&escaped(text));
        let namespaces = manifest.map_or(["", ""], |object| [object.namespace(), file.namespace_of(object)]);
        let mut checks = found.refusal.iter().flat_map(|refusal| &refusal.checks);
        self.severity <= found.severity
            && (namespaces.iter().any(|namespace| lists(&self.namespaces, namespace))
                || lists(&self.targets, &file.name))
            && self.pods.is_none_or(|pods| found.pods <= Some(pods))
            && checks.all(|check| lists(&self.checks, check))
    }
}

impl Baseline {
    pub fn new(findings: impl Iterator<Item = Recorded>) -> Self {
        Self(findings.into_group_map_by(|old| key([&old.code, &old.file, &old.kind, &old.name, &old.path])))
    }

    /// Takes out the findings that it had. `has_cluster` says that workloads were to be placed.
    pub fn drop_known(mut self, files: &mut [File], has_cluster: bool) -> Known {
        let mut by_place = BTreeMap::<Place, Vec<Occurrence>>::new();
        for file in files.iter().ordered_by_key(|file| &file.name) {
            let owned = file
                .manifests
                .iter()
                .flat_map(|object| object.diagnostics.iter().map(move |found| (Some(object), found)));
            for (manifest, found) in file.diagnostics.iter().map(|found| (None, found)).chain(owned) {
                by_place.entry(place(&file.name, found)).or_default().push(Occurrence {
                    file,
                    manifest,
                    found,
                });
            }
        }
        by_place.retain(|(file, ..), occurrences| self.take(file, occurrences));
        let not_checked = left_unchecked(by_place.values().flatten(), has_cluster);
        let known: BTreeSet<Place> = by_place.into_keys().collect();
        for File { name, manifests, diagnostics, .. } in files {
            for list in manifests.iter_mut().map(|manifest| &mut manifest.diagnostics).chain([diagnostics]) {
                list.retain(|found| !known.contains(&place(name, found)));
            }
        }
        Known { count: known.len(), not_checked }
    }

    /// Uses up a recorded finding that covers all these occurrences, if there is one.
    fn take(&mut self, file: &str, occurrences: &[Occurrence]) -> bool {
        let Occurrence { manifest, found, .. } = occurrences[0];
        let (kind, name) = manifest.map_or(("", ""), |object| (object.kind(), object.name_or_prefix()));
        let parts = [found.code.name(), file, kind, name, &found.path].map(escaped);
        let Some(recorded) = self.0.get_mut(&key(parts.each_ref().map(String::as_str))) else { return false };
        let covering = recorded.iter().position(|old| occurrences.iter().all(|now| old.covers(now)));
        found.code != Code::Unreadable && covering.map(|at| recorded.remove(at)).is_some()
    }
}

fn left_unchecked<'a>(known: impl Iterator<Item = &'a Occurrence<'a>>, has_cluster: bool) -> Vec<Finding> {
    let errors = known.filter(|occurrence| occurrence.found.severity == Severity::Error);
    let messages = errors.filter_map(|Occurrence { file, manifest, found }| {
        let makes_pods = |object: &&Manifest| object.makes_pods();
        let subject = match manifest.filter(makes_pods) {
            _ if HIDING_OBJECTS.contains(&found.code) => format!("the objects of {}", file.name),
            Some(workload) if has_cluster && !FROM_SIMULATION.contains(&found.code) => {
                format!("whether the pods of {} {} would run", workload.kind(), workload.name_or_prefix())
            }
            _ => return None,
        };
        Some(format!("{subject}, because of the error {} that the baseline has", found.code))
    });
    messages.unique().map(|message| Finding::not_checked(Code::Baseline, message)).collect()
}
