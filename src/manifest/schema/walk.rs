//! Holds a tree to a schema, as the API server's strict decoder does.

use std::mem::take;

use super::{
    Object, Schema, minor,
    misplaced::{Guess, MisplacedField, Repair},
    place::{Place, PlaceStep},
    values::{Fault, fault},
};
use crate::{
    cluster::Version,
    findings::Code,
    manifest::{Diagnostic, Entry, Manifest, Node, Severity, Span, Value, checker},
    model::Text,
    sorting::OrderSlice,
};

/// Reports wrong types and unknown fields, each with the path at which it is written, and repairs the tree.
pub fn walk(manifest: &mut Manifest, schema: &Schema, version: Version) {
    let mut walker = Walker {
        minor: minor(version),
        is_secret: manifest.kind() == "Secret",
        is_lax: false,
        lifted: Vec::new(),
        found: Vec::new(),
        errors: 0,
    };
    walker.node(&mut manifest.root, schema, None);
    walker.found.order_by_key(|diagnostic| diagnostic.span);
    checker::note_cut(&mut walker.found, &manifest.root);
    manifest.diagnostics.append(&mut walker.found);
}

struct Walker {
    minor: u32,
    is_secret: bool,
    is_lax: bool,
    /// Fields on their way up, each with the depth of the object that takes it.
    lifted: Vec<(usize, Entry)>,
    found: Vec<Diagnostic>,
    errors: usize,
}

impl Walker {
    /// Warnings never crowd out an error.
    fn is_full(&self, severity: Severity) -> bool {
        (if severity == Severity::Error { self.errors } else { self.found.len() }) >= checker::MAX_FINDINGS
    }

    fn report(&mut self, severity: Severity, span: Span, place: Option<&Place>, fault: Fault) {
        if !self.is_full(severity) {
            let (Fault { code, message, help }, path) = (fault, place.map(Place::path).unwrap_or_default());
            self.errors += usize::from(severity == Severity::Error);
            self.found.push(Diagnostic { path, help, ..Diagnostic::new(severity, code, span, message) });
        }
    }

    fn node(&mut self, node: &mut Node, schema: &Schema, place: Option<&Place>) {
        let in_env = || place.is_some_and(|place| place.upwards().any(|above| above.key() == Some("env")));
        let is_secret = self.is_secret || (!schema.fits(&node.value) && in_env());
        if let Some(mut fault) = fault(schema, &node.value, is_secret) {
            fault.message = format!("{} {}", place.map_or("the object".into(), Place::name), fault.message);
            if place.and_then(Place::key) == Some("matchLabels") && matches!(schema, Schema::Text) {
                fault.help = Some("this takes labels directly: leave out the matchLabels line".into());
            }
            self.report(Severity::Error, checker::headline(node), place, fault);
            node.value = Value::Invalid;
        }
        match (schema, &mut node.value) {
            (Schema::Either(choices), value) => {
                if let Some(choice) = choices.iter().find(|choice| choice.fits(value)) {
                    self.node(node, choice, place);
                }
            }
            (Schema::Lax(inner), _) => {
                let was_lax = std::mem::replace(&mut self.is_lax, true);
                self.node(node, inner, place);
                self.is_lax = was_lax;
            }
            (Schema::List(schema), Value::List(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.node(item, schema, Some(&Place { parent: place, step: PlaceStep::Index(index) }));
                }
            }
            (Schema::Map(schema), Value::Map(entries)) => {
                entries.retain_mut(|entry| !is_null(entry) && self.map_entry(entry, schema, place));
            }
            (_, Value::Map(entries)) => {
                let is_understood = schema.object().is_none_or(|object| self.object(entries, object, place));
                if !is_understood {
                    node.value = Value::Invalid;
                }
            }
            _ => {}
        }
    }

    /// Returns whether the entry stays. An over-indented field ends up among labels or limits, and is moved.
    fn map_entry(&mut self, entry: &mut Entry, schema: &Schema, within: Option<&Place>) -> bool {
        let key = entry.key.clone();
        let place = Place { parent: within, step: PlaceStep::Key(&key) };
        if matches!(entry.value.value, Value::Map(_) | Value::List(_))
            && !schema.fits(&entry.value.value)
            && let Some(Guess { help, repair: Some(Repair { depth: Some(depth), schema, .. }) }) =
                (MisplacedField { entry, within, minor: self.minor }).up(1)
        {
            let message = format!("{key} cannot be inside {}", within.map(Place::name).unwrap_or_default());
            let fault = Fault { code: Code::WrongType, message, help: Some(help) };
            self.report(Severity::Error, entry.key_span, Some(&place), fault);
            self.node(&mut entry.value, schema, Some(&place));
            self.lifted.push((depth, entry.clone()));
            return false;
        }
        self.node(&mut entry.value, schema, Some(&place));
        true
    }

    /// Returns false where nothing but unknown fields is left, so that rules have nothing to go by.
    fn object(&mut self, entries: &mut Vec<Entry>, object: &Object, within: Option<&Place>) -> bool {
        let mut unknown = Vec::new();
        for at in 0..entries.len() {
            let Some(schema) = object.field(&entries[at].key, self.minor).or(object.others.as_deref()) else {
                unknown.push(at);
                continue;
            };
            let mut value = take(&mut entries[at].value);
            let step = PlaceStep::Field(&entries[at].key, object, entries);
            self.node(&mut value, schema, Some(&Place { parent: within, step }));
            entries[at].value = value;
        }
        let (written, mut repaired) = (entries.len(), Vec::new());
        for at in &unknown {
            if self.unknown(entries, *at, object, within) {
                repaired.push(*at);
            }
        }
        repaired.iter().rev().for_each(|at| _ = entries.remove(*at));
        if !self.lifted.is_empty() {
            let depth = within.map_or(0, |place| place.upwards().count());
            self.lifted
                .extract_if(.., |(to, _)| *to == depth)
                .for_each(|(_, entry)| put(entries, &[], entry));
        }
        self.is_lax || unknown.len() < written || !repaired.is_empty() || entries.iter().all(is_null)
    }

    /// Returns whether its value has been put elsewhere.
    fn unknown(
        &mut self,
        entries: &mut Vec<Entry>,
        at: usize,
        object: &Object,
        within: Option<&Place>,
    ) -> bool {
        let is_dropped = self.is_lax || is_null(&entries[at]);
        let severity = if is_dropped { Severity::Warning } else { Severity::Error };
        if self.is_full(severity) {
            return false;
        }
        let guess = MisplacedField { entry: &entries[at], within, minor: self.minor }.guess(object, entries);
        let (help, repair) = guess.map_or((None, None), |guess| (Some(guess.help), guess.repair));
        // A field that is never sent to the API server is not moved, so the rules do not see it.
        let repair = repair.filter(|_| !is_dropped).map(|repair| (repair, take(&mut entries[at].value)));

        let Entry { key, key_span, .. } = &entries[at];
        let place = Place { parent: within, step: PlaceStep::Field(key, object, entries) };
        let holder = within.map_or("at the top level".into(), |place| format!("in {}", place.name()));
        let (code, outcome) =
            if is_dropped { (Code::DroppedField, " is dropped") } else { (Code::UnknownField, "") };
        let message = format!("unknown field {key:?} {holder}{outcome}");
        self.report(severity, *key_span, Some(&place), Fault { code, message, help });

        let Some((Repair { depth, through, name, schema }, mut value)) = repair else { return false };
        self.node(&mut value, schema, Some(&place));
        let entry = Entry { key: name, key_span: *key_span, value };
        match depth {
            Some(depth) => self.lifted.push((depth, entry)),
            None => put(entries, &through, entry),
        }
        true
    }
}

/// `kubectl apply` leaves such an entry out of what it creates, whatever its key.
fn is_null(entry: &Entry) -> bool {
    matches!(entry.value.value, Value::Null)
}

/// Makes the mappings on the way that are not written, and never displaces a value.
fn put(entries: &mut Vec<Entry>, through: &[Text], entry: Entry) {
    let key = through.first().unwrap_or(&entry.key);
    let at = entries.iter().position(|known| known.key == *key).unwrap_or_else(|| {
        let value = Node { span: entry.key_span, value: Value::Null };
        entries.push(Entry { key: key.clone(), key_span: entry.key_span, value });
        entries.len() - 1
    });
    let holder = &mut entries[at];
    let Some((_, rest)) = through.split_first() else {
        if is_null(holder) {
            *holder = entry;
        }
        return;
    };
    let inner = match &mut holder.value.value {
        Value::List(items) => items.last_mut().map(|item| &mut item.value),
        other => Some(other),
    };
    let Some(inner) = inner else { return };
    if matches!(inner, Value::Null) {
        *inner = Value::Map(Vec::new());
    }
    if let Value::Map(entries) = inner {
        put(entries, rest, entry);
    }
}
