//! A JSON patch as a merge patch, which reads like the manifest that it changes.

use json_patch::jsonptr::Pointer;
use serde_json::Value;

use super::idioms::has_leaves;
use crate::{cluster::Cluster, model::Ref};

/// None where the two would differ: a merge patch cannot reach into a list, or put one map in another's place.
pub fn patch(cluster: &Cluster, target: &Ref, operations: &[Value]) -> Option<Value> {
    let (before, mut merged) = (cluster.find(target)?.to_json(), Value::Null);
    for operation in operations {
        // A removal has no value, and null is how a merge patch removes.
        let (path, value) = (operation["path"].as_str()?, &operation["value"]);
        let swaps_map = value.is_object() && before.pointer(path).is_some_and(has_leaves);
        if swaps_map || !matches!(operation["op"].as_str()?, "add" | "replace" | "remove") {
            return None;
        }
        let mut field = &mut merged;
        for token in Pointer::parse(path).ok()?.tokens() {
            let key = token.decoded();
            let is_index = key == "-" || key.bytes().all(|byte| byte.is_ascii_digit());
            if is_index || !(field.is_null() || field.is_object()) {
                return None;
            }
            field = &mut field[&*key];
        }
        *field = value.clone();
    }
    Some(merged)
}
