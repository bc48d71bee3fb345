//! The local schema that a document names for editors: `# yaml-language-server: $schema=PATH`.

use std::path::Path;

use serde_json::Value as Json;

use super::{Boundary, schema_location};
use crate::{
    findings::{Code, Finding},
    manifest::{File, document_starts},
};

/// The first that a manifest of this kind names, and that can be read. An address is never fetched, and a
/// path outside the boundary is added to `not_checked`.
pub fn schema(
    files: &[File],
    api_version: &str,
    kind: &str,
    boundary: &Boundary,
    not_checked: &mut Vec<Finding>,
) -> Option<Json> {
    let mut in_file = |file: &File, index: usize| {
        let origin = file.origin_of(index, "kind");
        let (name, text, at) =
            origin.as_ref().map_or((&file.name, &file.text, file.manifests[index].root.span), |origin| {
                (&origin.file.name, &origin.file.text, origin.span)
            });
        let start = document_starts(text).into_iter().rfind(|start| *start <= at.start as usize)?;
        let mut comments =
            text[start..at.start as usize].lines().filter_map(|line| line.trim().strip_prefix('#'));
        let path = comments.find_map(|comment| {
            comment.trim().strip_prefix("yaml-language-server:")?.trim().strip_prefix("$schema=")
        })?;
        let file = Path::new(name).parent()?.join(path.trim_start_matches("file://"));
        if !boundary.contains(&file) {
            let message = format!("the schema {path} that {name} names, which is outside the repository");
            not_checked.push(Finding::not_checked(Code::OutsideRepository, message));
            return None;
        }
        file.is_file().then(|| schema_location::read(&file).ok()?)?
    };
    files.iter().find_map(|file| {
        let of_kind = file
            .manifests
            .iter()
            .enumerate()
            .filter(|(_, one)| (one.api_version(), one.kind()) == (api_version, kind));
        of_kind.map(|(index, _)| index).find_map(|index| in_file(file, index))
    })
}
