//! Finds a rendered key or value among the values that a chart was given.

use std::sync::Arc;

use super::{Origin, Written};
use crate::manifest::{Node, Span, Value};

/// A values file, or the part of a HelmRelease, an Application or a ConfigMap that holds values.
#[derive(Clone)]
pub struct GivenValues {
    pub file: Arc<Written>,
    pub root: Node,
}

/// What a finding marks in the rendered text.
pub(super) struct Sought<'a> {
    pub text: &'a str,
    pub is_key: bool,
    /// The key of its line, and then each that the line is indented under.
    pub keys: Vec<&'a str>,
    /// The line of the template that renders it, if there is one.
    pub template_line: Option<&'a str>,
}

impl Sought<'_> {
    /// Of several places that have it, the one whose keys are most like those around it. The first of them wins.
    pub fn among(&self, given: &[GivenValues]) -> Option<Origin> {
        // A template that spells it out did not take it from the values.
        if self.template_line.is_some_and(|line| self.is_key || !line.contains("{{")) {
            return None;
        }
        let places = given.iter().flat_map(|values| {
            let mut found = Vec::new();
            self.collect(&values.root, &mut Vec::new(), &mut found);
            found.into_iter().map(move |(likeness, span)| (likeness, values, span))
        });
        let (_, values, span) = places.rev().max_by_key(|(likeness, ..)| *likeness)?;
        Some(Origin { file: values.file.clone(), span })
    }

    fn collect<'n>(&self, node: &'n Node, path: &mut Vec<&'n str>, found: &mut Vec<(usize, Span)>) {
        let text = self.text.trim_matches(['"', '\'']);
        let is_it = match &node.value {
            Value::List(items) => return items.iter().for_each(|item| self.collect(item, path, found)),
            Value::Map(entries) => {
                for entry in entries {
                    path.push(&entry.key);
                    found.extend(
                        (self.is_key && entry.key == text).then(|| (self.likeness(path), entry.key_span)),
                    );
                    self.collect(&entry.value, path, found);
                    path.pop();
                }
                return;
            }
            Value::Text(value) => value == text && !text.is_empty(),
            _ => serde_json::from_str::<serde_json::Value>(text).is_ok_and(|value| value == node.to_json()),
        };
        found.extend((is_it && !self.is_key).then(|| (self.likeness(path), node.span)));
    }

    fn likeness(&self, path: &[&str]) -> usize {
        let is_near = |key: &&&str| {
            self.keys.contains(key) || self.template_line.is_some_and(|line| line.contains(**key))
        };
        path.iter().filter(is_near).count()
    }
}
