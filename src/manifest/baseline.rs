//! The findings of an earlier run. None is known by its line, or by the index of a list, since those move.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Diagnostic, File, path_steps};
use crate::{escape::escaped, findings::Code};

/// A code, a file, a kind, a name and a path.
type Key = [String; 5];

/// How many there were of each.
pub struct Baseline(HashMap<Key, usize>);

fn key([code, file, kind, name, path]: [&str; 5]) -> Key {
    let path = path_steps(path).filter(|step| step.parse::<usize>().is_err()).join(".");
    [code, file.trim_start_matches("./"), kind, name, &path].map(String::from)
}

impl Baseline {
    /// From the code, file, kind, name and path of each finding, as a report has them.
    pub fn new<'a>(findings: impl Iterator<Item = [&'a str; 5]>) -> Self {
        Self(findings.map(key).counts())
    }

    /// Returns how many it took out. A finding that several targets share counts once, as in a report.
    pub fn drop_known(mut self, files: &mut [File]) -> usize {
        let mut decided = HashMap::new();
        for File { name: file, manifests, diagnostics, .. } in
            files.iter_mut().sorted_by(|a, b| a.name.cmp(&b.name))
        {
            let mut is_new = |found: &Diagnostic, kind: &str, name: &str| {
                let (file, span) =
                    found.origin.as_ref().map_or((&*file, found.span), |at| (&at.file.name, at.span));
                let known = decided
                    .entry((file.clone(), span, found.code, found.message.clone()))
                    .or_insert_with(|| {
                        let own = [found.code.name(), file, kind, name, &found.path].map(escaped);
                        let left = self
                            .0
                            .get_mut(&key(own.each_ref().map(String::as_str)))
                            .filter(|left| **left > 0);
                        left.filter(|_| found.code != Code::Unreadable).map(|left| *left -= 1).is_some()
                    });
                !*known
            };
            diagnostics.retain(|found| is_new(found, "", ""));
            for manifest in manifests {
                let generated = manifest.at().path("metadata.generateName").str();
                let [kind, name] = [
                    manifest.kind(),
                    Some(manifest.name()).filter(|name| !name.is_empty()).unwrap_or(generated),
                ]
                .map(String::from);
                manifest.diagnostics.retain(|found| is_new(found, &kind, &name));
            }
        }
        decided.into_values().filter(|known| *known).count()
    }
}
