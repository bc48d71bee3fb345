//! The patch that client-side apply sends. It sets what differs from the live object, and deletes
//! only what the last manifest had and this one lacks.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

pub(super) fn three_way(last: &Value, wanted: &Value, live: &Value, strategic: bool) -> Value {
    let kind = wanted["kind"].as_str().unwrap_or_default();
    PatchBuilder { kind, strategic }.fields("", last, wanted, live).into()
}

struct PatchBuilder<'a> {
    kind: &'a str,
    strategic: bool,
}

/// The field by which the items of a built-in kind's list are merged. Other lists are replaced.
fn merge_key(parent: &str, list: &str) -> Option<&'static str> {
    Some(match (parent, list) {
        ("spec", "ports") => "port",
        (_, "ports") => "containerPort",
        (_, "volumeMounts") => "mountPath",
        (_, "volumeDevices") => "devicePath",
        ("metadata", "ownerReferences") => "uid",
        ("spec", "hostAliases") => "ip",
        ("spec", "topologySpreadConstraints") => "topologyKey",
        (
            "spec",
            "containers" | "initContainers" | "ephemeralContainers" | "volumes" | "imagePullSecrets",
        )
        | ("spec", "resourceClaims" | "schedulingGates" | "variables")
        | ("", "secrets" | "webhooks")
        | (_, "env" | "matchConditions") => "name",
        _ => return None,
    })
}

impl PatchBuilder<'_> {
    /// The patch for the mapping that is the field `name`, or an item of it.
    fn fields(&self, name: &str, last: &Value, wanted: &Value, live: &Value) -> Map<String, Value> {
        let entries = |value| Value::as_object(value).into_iter().flatten();
        let mut patch = Map::new();
        for (key, new) in entries(wanted) {
            let is_replaced = (self.kind, key.as_str()) == ("PodDisruptionBudget", "selector");
            match (new, &live[key], merge_key(name, key).filter(|_| self.strategic)) {
                (Value::Object(_), old @ Value::Object(_), _) if !is_replaced => {
                    let inner = self.fields(key, &last[key], new, old);
                    patch.extend((!inner.is_empty()).then(|| (key.clone(), inner.into())));
                }
                (Value::Array(new), Value::Array(old), Some(by)) => {
                    let last = last[key].as_array().map_or(&[][..], Vec::as_slice);
                    patch.extend(self.items(key, by, last, new, old));
                }
                (new, old, _) if new != old => _ = patch.insert(key.clone(), new.clone()),
                _ => {}
            }
        }
        let dropped = |from| entries(from).map(|(key, _)| key).filter(|key| wanted.get(key).is_none());
        patch.extend(dropped(last).map(|key| (key.clone(), Value::Null)));

        // These are unions: the member that the server had defaulted goes when another is chosen.
        let is_union =
            matches!((self.kind, name), ("Deployment", "strategy") | (_, "volumes" | "resourceClaims"));
        if self.strategic && is_union && (!patch.is_empty() || dropped(live).next().is_some()) {
            let kept: Vec<_> =
                entries(wanted).filter(|(_, value)| !value.is_null()).map(|(key, _)| key).collect();
            patch.extend((!kept.is_empty()).then(|| ("$retainKeys".into(), json!(kept))));
        }
        patch
    }

    /// The entries that patch the list `name`, whose items are told apart `by` one field.
    fn items(
        &self,
        name: &str,
        by: &str,
        last: &[Value],
        wanted: &[Value],
        live: &[Value],
    ) -> Vec<(String, Value)> {
        if wanted.iter().any(|item| item[by].is_null()) {
            // Nothing can be merged, and validation has better words for it than the merge has.
            return vec![(
                name.into(),
                wanted.iter().cloned().chain([json!({"$patch": "replace"})]).collect(),
            )];
        }
        let (mut unpaired_last, mut unpaired_live) = (by_key(last, by), by_key(live, by));
        let mut changes = Vec::new();
        for item in wanted {
            let before = unpaired_last.get_mut(&item[by]).and_then(Vec::pop).unwrap_or(&Value::Null);
            let Some(old) = unpaired_live.get_mut(&item[by]).and_then(Vec::pop) else {
                changes.push(item.clone());
                continue;
            };
            let mut change = self.fields(name, before, item, old);
            if !change.is_empty() {
                change.insert(by.into(), item[by].clone());
                changes.push(change.into());
            }
        }
        let gone =
            last.iter().map(|item| &item[by]).filter(|key| !key.is_null() && !unpaired_last[key].is_empty());
        changes.extend(gone.map(|key| json!({"$patch": "delete", by: key})));

        let is_in_order = wanted.iter().map(|item| &item[by]).eq(live.iter().map(|item| &item[by]));
        let mut entries = Vec::new();
        if !wanted.is_empty() && (!changes.is_empty() || !is_in_order) {
            let order = wanted.iter().map(|item| json!({by: item[by]})).collect();
            entries.push((format!("$setElementOrder/{name}"), order));
        }
        entries.extend((!changes.is_empty()).then(|| (name.into(), changes.into())));
        entries
    }
}

/// Last first, so that items with a repeated key are popped in order.
fn by_key<'a>(items: &'a [Value], by: &str) -> FxHashMap<&'a Value, Vec<&'a Value>> {
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    items.iter().rev().for_each(|item| groups.entry(&item[by]).or_default().push(item));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_are_those_of_kubectl() {
        // Name, then the spec as last applied, as wanted and as live, then its patch.
        let cases = [
            ("a default stays", "{a: 1}", "{a: 2}", "{a: 1, b: 1}", "{a: 2}"),
            ("a dropped field goes", "{a: 1, b: 1}", "{a: 1}", "{a: 1, b: 1}", "{b: null}"),
            ("a plain list is replaced", "{}", "{args: [a]}", "{args: [a, b]}", "{args: [a]}"),
            (
                "a union loses its other member",
                "{}",
                "{strategy: {type: Recreate}}",
                "{strategy: {type: RollingUpdate, rollingUpdate: {}}}",
                "{strategy: {type: Recreate, $retainKeys: [type]}}",
            ),
            (
                "an injected item stays and a dropped one goes",
                "{containers: [{name: a}, {name: b}]}",
                "{containers: [{name: a, image: new}]}",
                "{containers: [{name: proxy}, {name: a, image: old}, {name: b}]}",
                "{$setElementOrder/containers: [{name: a}], containers: [{name: a, image: new}, {name: b, $patch: delete}]}",
            ),
            (
                "repeated keys pair up in order",
                "{}",
                "{ports: [{port: 53, name: tcp}, {port: 53, name: udp}]}",
                "{ports: [{port: 53, name: tcp}, {port: 53, name: udp}]}",
                "null",
            ),
            ("no key", "{}", "{volumes: [{}]}", "{volumes: []}", "{volumes: [{}, {$patch: replace}]}"),
        ];
        let parse = |text| serde_yaml::from_str::<Value>(text).unwrap();
        for (name, last, wanted, live, expected) in cases {
            let [last, wanted, live] =
                [last, wanted, live].map(|spec| json!({"kind": "Deployment", "spec": parse(spec)}));
            assert_eq!(three_way(&last, &wanted, &live, true)["spec"], parse(expected), "{name}");
        }
    }

    #[test]
    fn a_custom_resources_lists_are_replaced() {
        let [wanted, live] = ["a", "b"].map(|name| json!({"spec": {"containers": [{"name": name}]}}));
        assert_eq!(three_way(&Value::Null, &wanted, &live, false), wanted);
    }
}
