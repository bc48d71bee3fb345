//! What rules work with: a cursor into an object, and the place to report what is wrong there.

use std::fmt::Write;

use super::{Diagnostic, Node, Severity, Span, Value};
use crate::{cluster::Version, findings::Code};

/// Past this, more findings on one object help nobody, and each costs a search for its path.
pub(super) const MAX_FINDINGS: usize = 200;

/// Fields whose keys are the user's own. The API server writes those in brackets.
const MAPS: [&str; 13] = [
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "data",
    "stringData",
    "binaryData",
    "requests",
    "limits",
    "hard",
    "capacity",
    "overhead",
    "parameters",
];

/// A field that may or may not be set. Null counts as unset, as it does for the API server.
#[derive(Clone, Copy)]
pub struct At<'a> {
    /// The field itself, or its nearest parent that is written.
    node: &'a Node,
    /// The keys that lead from `node` to the field, if it is not written. Any past the third are dropped.
    missing: [Option<&'a str>; 3],
}

impl<'a> At<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self { node, missing: [None; 3] }
    }

    pub fn node(self) -> Option<&'a Node> {
        (self.missing[0].is_none() && !matches!(self.node.value, Value::Null)).then_some(self.node)
    }

    pub fn is_set(self) -> bool {
        self.node().is_some()
    }

    /// Whether it, or what should hold it, has been reported as of the wrong type.
    pub fn is_invalid(self) -> bool {
        matches!(self.node.value, Value::Invalid)
    }

    pub fn get(mut self, key: &'a str) -> Self {
        if let Some(child) = self.node().and_then(|node| node.get(key)) {
            return Self::new(child);
        }
        if let Some(free) = self.missing.iter_mut().find(|slot| slot.is_none()) {
            *free = Some(key);
        }
        self
    }

    /// Follows a path such as `spec.rules[1].host` or `metadata.labels[a.b/c]`, as far as it is written.
    pub fn path(self, path: &'a str) -> Self {
        path_steps(path).fold(self, |at, step| {
            let item = step.parse().ok().and_then(|index: usize| at.node()?.items().get(index));
            item.map_or_else(|| at.get(step), Self::new)
        })
    }

    pub fn items(self) -> impl ExactSizeIterator<Item = Self> + DoubleEndedIterator + Clone {
        self.node().map_or(&[][..], Node::items).iter().map(Self::new)
    }

    pub fn entries(self) -> impl ExactSizeIterator<Item = (&'a str, Self)> + Clone {
        self.node()
            .map_or(&[][..], Node::entries)
            .iter()
            .map(|entry| (entry.key.as_str(), Self::new(&entry.value)))
    }

    pub fn text(self) -> Option<&'a str> {
        if let Value::Text(text) = &self.node()?.value { Some(text) } else { None }
    }

    /// Empty where unset, which is all that the API server can tell of most strings.
    pub fn str(self) -> &'a str {
        self.text().unwrap_or_default()
    }

    pub fn int(self) -> Option<i64> {
        if let Value::Int(value) = self.node()?.value { Some(value) } else { None }
    }

    pub fn bool(self) -> Option<bool> {
        if let Value::Bool(value) = self.node()?.value { Some(value) } else { None }
    }
}

/// The keys and indices of a path as the API server writes it.
pub fn path_steps(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (step, after) = match rest.strip_prefix('[') {
            _ if rest.is_empty() => return None,
            Some(inside) => inside.split_once(']').unwrap_or((inside, "")),
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        rest = after.trim_start_matches('.');
        Some(step)
    })
}

pub struct Checker<'a> {
    pub root: At<'a>,
    pub version: Version,
    found: Vec<Diagnostic>,
    /// Absorbs the diagnostics that are not reported.
    discarded: Option<Diagnostic>,
}

impl<'a> Checker<'a> {
    pub fn new(root: &'a Node, version: Version) -> Self {
        Self { root: At::new(root), version, found: Vec::new(), discarded: None }
    }

    pub fn error(&mut self, at: At, code: Code, message: impl Into<String>) -> &mut Diagnostic {
        self.report(Severity::Error, at, code, message)
    }

    pub fn warning(&mut self, at: At, code: Code, message: impl Into<String>) -> &mut Diagnostic {
        self.report(Severity::Warning, at, code, message)
    }

    /// Points at a scalar that is set, and else at the key of the field or of its nearest parent.
    /// Says nothing more of a field whose type is already reported.
    pub fn report(
        &mut self,
        severity: Severity,
        at: At,
        code: Code,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let mut diagnostic = Diagnostic::new(severity, code, at.node.span, message);
        let has_error = || self.found.iter().any(|found| found.severity == Severity::Error);
        if at.is_invalid()
            || (self.found.len() >= MAX_FINDINGS && (severity != Severity::Error || has_error()))
        {
            return self.discarded.insert(diagnostic);
        }
        let (path, key) = locate(self.root.node, at);
        let is_scalar = at.node().is_some_and(|node| !matches!(node.value, Value::List(_) | Value::Map(_)));
        diagnostic.span = key.filter(|_| !is_scalar).unwrap_or_else(|| headline(at.node));
        diagnostic.path = path;
        self.found.push_mut(diagnostic)
    }

    /// An error in a field's name rather than in its value.
    pub fn key_error(&mut self, at: At, code: Code, message: impl Into<String>) -> &mut Diagnostic {
        let key = (self.found.len() < MAX_FINDINGS).then(|| locate(self.root.node, at).1).flatten();
        let diagnostic = self.error(at, code, message);
        diagnostic.span = key.unwrap_or(diagnostic.span);
        diagnostic
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        note_cut(&mut self.found, self.root.node);
        self.found
    }
}

/// Says so where an object has as many findings as are kept.
pub(super) fn note_cut(found: &mut Vec<Diagnostic>, root: &Node) {
    if found.len() >= MAX_FINDINGS {
        let message = format!("an object has {MAX_FINDINGS} findings, and no more were looked for");
        found.push(Diagnostic::new(Severity::NotChecked, Code::LimitReached, headline(root), message));
    }
}

/// The part of a node to underline: a mapping's first key stands for it.
pub(super) fn headline(node: &Node) -> Span {
    node.entries().first().map_or(node.span, |entry| entry.key_span)
}

pub(super) enum PathStep<'a> {
    Key(&'a str, Span),
    Index(usize),
}

/// The path of a field, and where its key is written. Cursors carry neither, since most are never reported.
fn locate(root: &Node, at: At) -> (String, Option<Span>) {
    fn find<'a>(from: &'a Node, wanted: &Node, steps: &mut Vec<PathStep<'a>>) -> bool {
        let fields =
            from.entries().iter().map(|entry| (PathStep::Key(&entry.key, entry.key_span), &entry.value));
        let items = from.items().iter().enumerate().map(|(index, item)| (PathStep::Index(index), item));
        std::ptr::eq(from, wanted)
            || fields.chain(items).any(|(step, child)| {
                steps.push(step);
                find(child, wanted, steps) || steps.pop().is_none()
            })
    }
    let mut steps = Vec::new();
    find(root, at.node, &mut steps);
    let key = if let Some(PathStep::Key(_, span)) = steps.last() { Some(*span) } else { None };
    steps.extend(
        at.missing
            .into_iter()
            .flatten()
            .map(|key| key.parse().map_or(PathStep::Key(key, Span::default()), PathStep::Index)),
    );
    (path(steps), key)
}

/// As the API server writes it.
pub(super) fn path<'a>(steps: impl IntoIterator<Item = PathStep<'a>>) -> String {
    let (mut path, mut parent) = (String::new(), "");
    for step in steps {
        let _ = match step {
            PathStep::Index(index) => write!(path, "[{index}]"),
            PathStep::Key(key, _) if MAPS.contains(&parent) || key.contains(['.', '[']) => {
                write!(path, "[{key}]")
            }
            PathStep::Key(key, _) => write!(path, "{}{key}", if path.is_empty() { "" } else { "." }),
        };
        parent = if let PathStep::Key(key, _) = step { key } else { "" };
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::File;

    #[test]
    fn a_finding_has_the_servers_path_and_the_nearest_place() {
        let text = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: a\n    resources: {limits: {x.io/y: 1}}\n";
        let file = File::read("pod.yaml".into(), text.into());
        for (path, underlined) in [
            ("spec.containers[0].name", "a"),
            ("spec.containers[0].image", "name"),
            ("spec.containers[0].resources.limits[x.io/y]", "1"),
            ("spec.affinity.nodeAffinity", "spec"),
        ] {
            let mut checker = Checker::new(&file.manifests[0].root, Version::NEWEST);
            let Diagnostic { span, path: said, .. } =
                checker.error(checker.root.path(path), Code::InvalidValue, "").clone();
            assert_eq!((said.as_str(), &text[span.start as usize..span.end as usize]), (path, underlined));
        }
    }
}
