//! What comes along when a manifest is pasted from a web page or a chat.

use super::{Diagnostic, File, Node, Severity, Span};
use crate::findings::Code;

const NO_BREAK_SPACE: char = '\u{a0}';

/// Puts the cause in place of the errors that follow from it.
pub(super) fn explain(file: &mut File, text: &str) {
    let is_broken = file.diagnostics.iter().any(|found| found.severity == Severity::Error);
    let has_odd_key = |node: &Node| node.entries().iter().any(|entry| entry.key.contains(NO_BREAK_SPACE));
    if !is_broken && !file.manifests.iter().any(|manifest| has_odd_key(&manifest.root)) {
        return;
    }
    let starts = text
        .split_inclusive('\n')
        .scan(0, |end, line| Some((std::mem::replace(end, *end + line.len()), line)));
    let mut causes = starts.filter_map(|(start, line)| {
        let (at, length, message, help) = if line.starts_with("```") {
            (0, 3, "this is a Markdown fence, not YAML", "delete the lines that start with ```")
        } else {
            let at = line.find(NO_BREAK_SPACE)?;
            let before = line[..at].trim_start_matches([' ', '-']);
            (before.is_empty() || before.ends_with(':')).then_some(())?;
            (
                at,
                NO_BREAK_SPACE.len_utf8(),
                "this is a no-break space (U+00A0), where YAML needs a plain one",
                "replace each with a space",
            )
        };
        let span = Span { start: (start + at) as u32, end: (start + at + length) as u32 };
        Some(Diagnostic {
            help: Some(help.into()),
            ..Diagnostic::new(Severity::Error, Code::YamlSyntax, span, message)
        })
    });
    if let Some(cause) = causes.next() {
        file.manifests.retain(|manifest| !has_odd_key(&manifest.root));
        file.diagnostics = vec![cause];
    }
}
