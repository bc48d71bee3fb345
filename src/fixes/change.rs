//! An edit to one object, and its form as a JSON patch.

use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation, jsonptr::PointerBuf};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{Object, Ref};

/// With no `before` the object is created, and with no `after` it is deleted.
#[derive(Clone, Debug)]
pub struct Edit {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Change {
    Patch { target: Ref, patch: Vec<PatchOperation> },
    Create { object: Value },
    Delete { target: Ref },
}

impl Edit {
    pub fn target(&self) -> Ref {
        self.after
            .iter()
            .chain(&self.before)
            .map(|object| object.metadata().reference())
            .next()
            .unwrap_or_default()
    }

    /// It becomes one with any earlier edit to the same object.
    pub(super) fn merge_into(self, edits: &mut Vec<Edit>) {
        match edits.iter_mut().find(|known| known.target() == self.target()) {
            Some(known) => known.after = self.after,
            None => edits.push(self),
        }
    }

    pub fn change(&self) -> Option<Change> {
        let target = self.target();
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                let target = super::argo::rollout_above(before.metadata()).unwrap_or(target);
                let mut patch = Vec::new();
                diff(&with_spec(before), &with_spec(after), &PointerBuf::root(), &mut patch);
                (!patch.is_empty()).then_some(Change::Patch { target, patch })
            }
            (None, Some(object)) => Some(Change::Create { object: object.to_json() }),
            (_, None) => Some(Change::Delete { target }),
        }
    }
}

/// The model leaves out a spec with nothing that it reads, but the real one has more, which a patch must keep.
fn with_spec(object: &Object) -> Value {
    let mut json = json!({"spec": {}, "metadata": {}});
    json_patch::merge(&mut json, &object.to_json());
    json
}

/// Unlike `json_patch::diff`, this removes a list item in one step, and never rewrites the items after it:
/// the model does not have all their fields.
fn diff(before: &Value, after: &Value, path: &PointerBuf, patch: &mut Vec<PatchOperation>) {
    let add = |path, value: &Value| PatchOperation::Add(AddOperation { path, value: value.clone() });
    let remove = |path| PatchOperation::Remove(RemoveOperation { path });
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in old {
                let path = path.with_trailing_token(key.as_str());
                match new.get(key) {
                    Some(changed) => diff(value, changed, &path, patch),
                    // The model keeps only some annotations.
                    None if key == "annotations" => diff(value, &json!({}), &path, patch),
                    None => patch.push(remove(path)),
                }
            }
            let added = new.iter().filter(|(key, _)| !old.contains_key(*key));
            patch.extend(added.map(|(key, value)| add(path.with_trailing_token(key.as_str()), value)));
        }
        (Value::Array(old), Value::Array(new)) => {
            let mut old: Vec<&Value> = old.iter().collect();
            while old.len() > new.len() {
                let at = old.iter().rposition(|item| !new.contains(item)).unwrap_or(old.len() - 1);
                old.remove(at);
                patch.push(remove(path.with_trailing_token(at)));
            }
            for (at, value) in new.iter().enumerate() {
                match old.get(at) {
                    Some(was) => diff(was, value, &path.with_trailing_token(at), patch),
                    None => patch.push(add(path.with_trailing_token("-"), value)),
                }
            }
        }
        _ => {
            patch.push(PatchOperation::Replace(ReplaceOperation { path: path.clone(), value: after.clone() }))
        }
    }
}
