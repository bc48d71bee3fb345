//! ConfigMaps that a pod cannot start without.

use itertools::Itertools;

use super::{Input, Subject, references::MAX_NAMES};
use crate::{
    admission::IN_EVERY_NAMESPACE,
    cluster::{Cluster, spelling},
    findings::Code,
    manifest::{At, Checker},
    model::Kind,
};

/// kustomize ends a generated ConfigMap's name with a dash and a hash of this length.
const HASH_LENGTH: usize = 10;

/// Where a workload names ConfigMaps that are neither optional nor in the input.
pub(super) fn expected<'a>(one: &Subject<'a>, input: &Input) -> Vec<At<'a>> {
    let Some(pod) = one.pod_spec() else { return Vec::new() };
    let containers = pod.get("initContainers").items().chain(pod.get("containers").items());
    let by_containers = containers.flat_map(|container| {
        let whole = container.get("envFrom").items().map(|source| source.get("configMapRef"));
        whole.chain(container.get("env").items().map(|variable| variable.path("valueFrom.configMapKeyRef")))
    });
    // The kubelet leaves out a volume that no container mounts.
    let is_mounted = |volume: &At| {
        let containers = pod.get("initContainers").items().chain(pod.get("containers").items());
        let mut mounts = containers.flat_map(|container| container.get("volumeMounts").items());
        mounts.any(|mount| mount.get("name").str() == volume.get("name").str())
    };
    let sources = pod.get("volumes").items().filter(is_mounted);
    let sources = sources.flat_map(|volume| volume.path("projected.sources").items().chain([volume]));
    let references = by_containers.chain(sources.map(|source| source.get("configMap")));
    let required = references.filter(|reference| reference.get("optional").bool() != Some(true));
    let names = required.map(|reference| reference.get("name")).filter(|name| {
        !name.str().is_empty()
            && !IN_EVERY_NAMESPACE.contains(&(Kind::ConfigMap, name.str()))
            && input.find(Kind::ConfigMap, one.namespace, name.str()).is_none()
    });
    names.unique_by(|name| name.str()).collect()
}

fn without_hash(name: &str) -> &str {
    name.rsplit_once('-').filter(|(_, hash)| hash.len() == HASH_LENGTH).map_or(name, |(stem, _)| stem)
}

/// A warning only: an operator or a hook may create it in time.
pub(super) fn check(c: &mut Checker, one: &Subject, input: &Input, cluster: &Cluster) {
    if !cluster.coverage.was_listed(Kind::ConfigMap, one.namespace) {
        return;
    }
    for at in expected(one, input) {
        let name = at.str();
        if cluster.config_maps.get(one.namespace, name).is_some() {
            continue;
        }
        let given = input.of_kind(Kind::ConfigMap).take(MAX_NAMES).collect_vec();
        let written =
            given.iter().filter(|map| map.namespace == one.namespace).map(|map| map.manifest.name());
        let stored = cluster.config_maps.within(one.namespace).take(MAX_NAMES);
        let known = written.chain(stored.map(|map| map.metadata.name.as_str()));
        let hashed = given.iter().find(|map| without_hash(map.manifest.name()) == name);
        let help = match (hashed, spelling::closest(name, known)) {
            (Some(map), _) if map.namespace != one.namespace => format!(
                "the input has {} in namespace {}, but a pod can use only its own namespace's",
                map.manifest.name(),
                map.namespace
            ),
            (Some(map), _) => format!(
                "the input has {}; kustomize adds that hash to a reference only if both have the same namespace when it runs",
                map.manifest.name()
            ),
            (None, Some(meant)) => format!("did you mean {meant}?"),
            (None, None) => "add the ConfigMap to the input, or create it first".into(),
        };
        let message =
            format!("ConfigMap {name} is in neither the input nor the cluster, and no pod starts without it");
        c.warning(at, Code::MissingReference, message).help(help);
    }
}
