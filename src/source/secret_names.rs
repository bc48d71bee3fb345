//! Finds the Secrets that a manifest's pod names, as far as a ServiceAccount can limit them.

use itertools::Itertools;
use serde_json::Value;

use crate::model::{SecretNames, Text};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn names<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<Text> {
    values.filter_map(Value::as_str).unique().map(Text::from).collect()
}

pub fn of(pod_spec: &Value) -> SecretNames {
    let in_volumes = items(&pod_spec["volumes"]).map(|volume| &volume["secret"]["secretName"]);
    let containers = items(&pod_spec["initContainers"]).chain(items(&pod_spec["containers"]));
    let in_environment = containers.flat_map(|container| {
        let by_key = items(&container["env"]).map(|variable| &variable["valueFrom"]["secretKeyRef"]["name"]);
        by_key.chain(items(&container["envFrom"]).map(|source| &source["secretRef"]["name"]))
    });
    SecretNames {
        mounted: names(in_volumes.chain(in_environment)),
        image_pull: names(items(&pod_spec["imagePullSecrets"]).map(|secret| &secret["name"])),
    }
}
