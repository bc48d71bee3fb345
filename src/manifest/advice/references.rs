//! Names of objects that are in neither the input nor the cluster.

use super::{Input, Subject};
use crate::{
    admission::SYSTEM_PRIORITIES,
    cluster::{Cluster, KindCoverage, spelling},
    escape::argument,
    findings::Code,
    manifest::{At, Checker, Severity},
    model::Kind,
};

/// How many names to compare for a near miss.
pub(super) const MAX_NAMES: usize = 1000;

pub(super) fn check(c: &mut Checker, one: &Subject, input: &Input, cluster: &Cluster) {
    // A file may lack Namespace objects, so a pod in a namespace also proves that it exists.
    let lacks_namespace = *cluster.coverage.reach(Kind::Namespace) == KindCoverage::All
        && one.is_namespaced(c.version)
        && one.namespace != "default"
        && cluster.pods.within(one.namespace).next().is_none()
        && is_missing(Kind::Namespace, "", one.namespace, input, cluster);
    if lacks_namespace {
        let name = one.namespace;
        let help = match spelling::closest(name, cluster.namespaces.names()) {
            Some(meant) => format!("the cluster has {meant}"),
            None => format!(
                "add the Namespace to the input, or create it: kubectl create namespace {}",
                argument(name)
            ),
        };
        let message = format!("namespace {name} is in neither the input nor the cluster");
        c.error(c.root.path("metadata.namespace"), Code::MissingNamespace, message).help(help);
        return;
    }
    let mut missing = Vec::new();
    if let Some(pod) = one.pod_spec() {
        missing.extend(of_pod(pod, one, input, cluster));
    }
    let is_new_claim = one.kind == Some(Kind::PersistentVolumeClaim)
        && cluster.claims.get(one.namespace, one.manifest.name()).is_none();
    let templates = one.spec().get("volumeClaimTemplates").items().filter(|_| one.behaviour().numbers_pods);
    for claim in templates.map(|claim| claim.get("spec")).chain(is_new_claim.then(|| one.spec())) {
        let class = claim.get("storageClassName");
        // A class needs no object of its own to pair a claim with a volume made by hand.
        if claim.get("volumeName").str().is_empty()
            && cluster.coverage.knows_all(Kind::PersistentVolume)
            && !input.has_volume_of_class(class.str())
        {
            missing.push((Kind::StorageClass, class));
        }
    }
    for (kind, at) in missing {
        let (namespace, name) = (if kind.is_namespaced() { one.namespace } else { "" }, at.str());
        if name.is_empty()
            || !is_missing(kind, namespace, name, input, cluster)
            || input.has_cause(one, |cause| cause.objects.contains(&kind.reference(namespace, name)))
        {
            continue;
        }
        // The placement check reports only the first obstacle, and none if nodes cannot be read.
        let stops_pods = kind != Kind::StorageClass
            && (one.manifest.has_error() || !cluster.coverage.sees_placement())
            && input.replicas(one) > 0;
        let known = cluster.of_kind(kind).filter(|other| other.metadata().namespace == namespace);
        let known = known.take(MAX_NAMES).map(|other| other.metadata().name.clone());
        let help = match spelling::closest(name, known) {
            Some(meant) => format!("the cluster has {meant}"),
            None => format!("add the {} to the input, or create it first", kind.name()),
        };
        let message = format!("{} {name} is in neither the input nor the cluster", kind.name());
        let severity = if stops_pods { Severity::Error } else { Severity::Warning };
        c.report(severity, at, Code::MissingReference, message).help(help);
    }
}

fn is_missing(kind: Kind, namespace: &str, name: &str, input: &Input, cluster: &Cluster) -> bool {
    cluster.coverage.was_listed(kind, namespace)
        && cluster.find(&kind.reference(namespace, name)).is_none()
        && input.find(kind, namespace, name).is_none()
}

/// The objects that a pod refers to, except those that the control plane creates.
fn of_pod<'a>(pod: At<'a>, one: &Subject, input: &Input, cluster: &Cluster) -> Vec<(Kind, At<'a>)> {
    let account = Some(pod.get("serviceAccountName")).filter(|at| !at.str().is_empty());
    let account = Some(account.unwrap_or(pod.get("serviceAccount"))).filter(|at| at.str() != "default");
    let priority = Some(pod.get("priorityClassName"))
        .filter(|at| SYSTEM_PRIORITIES.iter().all(|(name, _)| *name != at.str()));
    let is_overridden = |volume: &At| {
        let mut templates = one.spec().get("volumeClaimTemplates").items();
        templates.any(|claim| claim.path("metadata.name").str() == volume.get("name").str())
    };
    // A StatefulSet's claims are named TEMPLATE-SET-ORDINAL.
    let is_of_a_set = |claim: &str| {
        let stem = claim.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
        stem.is_some_and(|(stem, _)| {
            stem.match_indices('-').map(|(dash, _)| &stem[dash + 1..]).any(|set| {
                input.find(Kind::StatefulSet, one.namespace, set).is_some()
                    || cluster.stateful_sets.get(one.namespace, set).is_some()
            })
        })
    };
    let volumes = pod.get("volumes").items().filter(|volume| !is_overridden(volume));
    let claims = volumes.map(|volume| volume.path("persistentVolumeClaim.claimName"));
    claims
        .filter(|claim| !is_of_a_set(claim.str()))
        .map(|at| (Kind::PersistentVolumeClaim, at))
        .chain(account.map(|at| (Kind::ServiceAccount, at)))
        .chain(priority.map(|at| (Kind::PriorityClass, at)))
        .chain([(Kind::RuntimeClass, pod.get("runtimeClassName"))])
        .collect()
}
