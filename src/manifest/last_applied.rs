//! The copy of each object that `kubectl apply` keeps in an annotation, where it counts towards their limit.

use super::{Manifest, Node, Severity, Value, immutable, rules::MAX_ANNOTATION_BYTES};
use crate::findings::Code;

pub const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// kubectl writes each of `<`, `>` and `&` as an escape of this many bytes. Nothing grows more in JSON.
const ESCAPE_BYTES: usize = 6;

/// The bytes of its keys and texts, with aliases expanded. Each value counts a few more, for punctuation or digits.
fn text_bytes(node: &Node) -> usize {
    4 + match &node.value {
        Value::Text(text) => text.len(),
        Value::List(items) => items.iter().map(text_bytes).sum(),
        Value::Map(entries) => entries.iter().map(|entry| entry.key.len() + text_bytes(&entry.value)).sum(),
        _ => 0,
    }
}

pub fn check(manifest: &mut Manifest, severity: Severity) {
    // An annotation counts twice: as itself, and in the copy.
    if text_bytes(&manifest.root) * (ESCAPE_BYTES + 1) < MAX_ANNOTATION_BYTES
        || (immutable::is_recreated(manifest) && !manifest.is_forced)
    {
        return;
    }
    let mut object = manifest.root.to_json();
    let mut bytes = ANNOTATION.len();
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(|all| all.as_object_mut())
    {
        annotations.remove(ANNOTATION);
        bytes += annotations
            .iter()
            .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len))
            .sum::<usize>();
    }
    let copy = object.to_string();
    bytes += copy.len() + copy.matches(['<', '>', '&']).count() * (ESCAPE_BYTES - 1);
    if bytes > MAX_ANNOTATION_BYTES {
        let message = format!(
            "it is too big for kubectl apply: with the copy that kubectl keeps there, \
             annotations take {bytes} bytes, but {MAX_ANNOTATION_BYTES} is the most"
        );
        manifest
            .report(severity, "metadata.name", Code::TooLarge, message)
            .help("use kubectl apply --server-side, which keeps no copy, and pass --server-side here too");
    }
}
