//! The pod, and the claims, that a controller makes from its template.

use std::{cmp::Reverse, sync::Arc};

use smol_str::{ToSmolStr, format_smolstr};

use super::{daemon_set, injected, stateful_set};
use crate::{
    cluster::{Cluster, Sample},
    model::{
        CONTROLLER_REVISION_HASH, Claim, ClaimSource, ClaimStatus, Kind, Meta, Phase, Pod, PodStatus,
        PodTemplate, TemplateMeta, Text, Volume, Workload,
    },
};

/// What tells a pod from its siblings.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum PodSlot {
    /// Nothing: the API server makes up its name.
    Generated,
    Named(Text),
    /// A StatefulSet's pod.
    Ordinal(usize),
    /// A DaemonSet's pod.
    OnNode(Text),
}

impl PodSlot {
    /// The slot that `owner` fills again once this pod is gone.
    pub fn of(owner: &Workload, pod: &Pod) -> Self {
        let fixed_slot = match owner.kind() {
            Kind::StatefulSet => pod.ordinal().map(Self::Ordinal),
            Kind::DaemonSet => pod.daemon_node().cloned().map(Self::OnNode),
            _ => None,
        };
        fixed_slot.unwrap_or_else(|| Self::Named(pod.metadata.name.clone()))
    }
}

/// The pod that `owner` would send for a slot, with what webhooks are known to add. Admission comes next.
pub fn next_pod(cluster: &Cluster, owner: &Workload, slot: &PodSlot) -> Pod {
    let mut pod = from_template(owner, slot);
    if !Arc::ptr_eq(&pod.spec, &owner.spec.template.spec) {
        cluster.share_spec(&mut pod);
    }
    let Meta { namespace, name, .. } = &pod.metadata;
    let previous = cluster.pods.get(namespace, name);
    let previous = previous.filter(|old| old.metadata.controller_ref() == pod.metadata.controller_ref());
    // Replicas share their owner references in memory.
    if let Some(old) = previous.filter(|old| old.metadata.owner_references == pod.metadata.owner_references) {
        pod.metadata.owner_references = old.metadata.owner_references.clone();
    }
    if matches!(slot, PodSlot::Ordinal(ordinal) if *ordinal < stateful_set::first_updated(owner)) {
        // Below its partition a StatefulSet makes pods of the old revision, which only such a pod shows.
        let siblings = cluster.pod_index.owned_by(&owner.metadata.reference());
        if let Some(old) = previous.into_iter().chain(siblings).find(|old| cluster.is_stale(old)) {
            let mut set = owner.clone();
            let old = super::copy_of(cluster, old);
            let metadata = TemplateMeta::of(&old.metadata);
            (set.spec.template, set.status) =
                (PodTemplate { metadata, spec: old.spec.clone() }, <_>::default());
            return from_template(&set, slot);
        }
    }
    let known = cluster.sample_for(&pod.metadata).cloned();
    match known.unwrap_or_else(|| sample(cluster, owner, previous)) {
        Sample::Admitted { pod: sample, template } if !owner.behaviour().runs_on_each_node() => {
            injected::with_injected(cluster, pod, &sample, &template)
        }
        // A DaemonSet's pod does not show whether its requests or tolerations predate the template.
        Sample::Admitted { pod: sample, template } | Sample::Stale { pod: sample, template } => {
            injected::add_sidecars(&mut pod.spec, &sample.spec, &template);
            pod
        }
        Sample::Refused(_) | Sample::Unknown => pod,
    }
}

/// What admission made of `previous`, or else of the workload's newest pod.
pub fn sample(cluster: &Cluster, workload: &Workload, previous: Option<&Arc<Pod>>) -> Sample {
    let top = cluster.controller_of(&workload.metadata).filter(|top| top.behaviour().rolls_replica_sets());
    let top = top.or_else(|| cluster.workload(&workload.metadata.reference()));
    // Only a ReplicaSet keeps the template that an outdated pod was made from.
    let has_template =
        |pod: &Pod| top.is_some_and(|top| top.behaviour().rolls_replica_sets()) || !cluster.is_stale(pod);
    let newest = || {
        let pods = || top.into_iter().flat_map(|top| cluster.pods_of(top)).filter(|pod| pod.is_active());
        // The newest mostly has its template, which spares asking that of all the others.
        let created = |pod: &&Arc<Pod>| pod.metadata.creation_timestamp;
        let newest = pods().max_by_key(created)?;
        if has_template(newest) {
            Some(newest)
        } else {
            pods().filter(|pod| has_template(pod)).max_by_key(created).or(Some(newest))
        }
    };
    let chosen = previous.filter(|pod| has_template(pod)).or_else(newest);
    let Some((pod, owner)) =
        chosen.and_then(|pod| Some((pod.clone(), cluster.controller_of(&pod.metadata)?)))
    else {
        return Sample::Unknown;
    };
    let template = owner.spec.template.spec.clone();
    if has_template(&pod) { Sample::Admitted { pod, template } } else { Sample::Stale { pod, template } }
}

fn from_template(owner: &Workload, slot: &PodSlot) -> Pod {
    let (template, is_bare) = (&owner.spec.template, owner.kind() == Kind::Pod);
    let mut pod = Pod {
        metadata: Meta {
            kind: Kind::Pod,
            namespace: owner.metadata.namespace.clone(),
            labels: template.metadata.labels.clone(),
            annotations: template.metadata.annotations.clone(),
            owner_references: (!is_bare).then(|| owner.metadata.as_controller()).into_iter().collect(),
            ..Meta::default()
        },
        node: template.spec.node_name.clone(),
        spec: template.spec.clone(),
        status: PodStatus { phase: Phase::Pending, ..PodStatus::default() },
    };
    if pod.is_bound() {
        pod.spec_mut().node_name = Text::default();
    }
    if !owner.status.update_revision.is_empty() {
        pod.metadata.labels.set(CONTROLLER_REVISION_HASH, owner.status.update_revision.clone());
    }
    pod.metadata.name = match slot {
        PodSlot::Generated if is_bare => owner.metadata.name.clone(),
        PodSlot::Generated => format_smolstr!("{}-new", owner.metadata.name),
        PodSlot::Named(name) => name.clone(),
        PodSlot::Ordinal(ordinal) => give_ordinal(&mut pod, owner, *ordinal),
        PodSlot::OnNode(node) => {
            daemon_set::pin(pod.spec_mut(), node);
            format_smolstr!("{}-{node}", owner.metadata.name)
        }
    };
    pod
}

/// Returns the pod's name.
fn give_ordinal(pod: &mut Pod, set: &Workload, ordinal: usize) -> Text {
    let name = set.pod_name(ordinal);
    pod.metadata.labels.set("statefulset.kubernetes.io/pod-name", name.clone());
    pod.metadata.labels.set("apps.kubernetes.io/pod-index", ordinal.to_smolstr());
    let templates = &set.spec.volume_claim_templates;
    let claimed = templates.iter().map(|template| Volume {
        name: template.metadata.name.clone(),
        persistent_volume_claim: Some(ClaimSource { claim_name: claim_name(template, &name) }),
        ..Volume::default()
    });
    let volumes = &mut pod.spec_mut().volumes;
    volumes.retain(|volume| templates.iter().all(|template| template.metadata.name != volume.name));
    volumes.splice(..0, claimed);
    name
}

fn claim_name(template: &Claim, pod: &str) -> Text {
    format_smolstr!("{}-{pod}", template.metadata.name)
}

/// The claims that a StatefulSet has to create before it creates this pod.
pub fn stateful_claims(cluster: &Cluster, owner: Option<&Workload>, pod: &Pod) -> Vec<Claim> {
    let templates = owner.iter().flat_map(|owner| &owner.spec.volume_claim_templates);
    templates
        .filter_map(|template| new_claim(cluster, pod, claim_name(template, &pod.metadata.name), template))
        .collect()
}

/// The claims that are still to be created for an existing pod's ephemeral volumes. The pod owns them.
pub fn ephemeral_claims(cluster: &Cluster, pod: &Pod) -> Vec<Claim> {
    let claims = pod.spec.volumes.iter().filter_map(|volume| {
        let template = &volume.ephemeral.as_ref()?.volume_claim_template;
        let mut claim = new_claim(cluster, pod, volume.claim_name(&pod.metadata.name)?, template)?;
        claim.metadata.owner_references = [pod.metadata.as_controller()].into();
        Some(claim)
    });
    claims.collect()
}

/// None if the claim exists, or may.
fn new_claim(cluster: &Cluster, pod: &Pod, name: Text, template: &Claim) -> Option<Claim> {
    let (kind, namespace) = (Kind::PersistentVolumeClaim, pod.metadata.namespace.clone());
    if !cluster.coverage.knows(kind, &namespace) || cluster.claims.get(&namespace, &name).is_some() {
        return None;
    }
    let metadata = Meta { kind, name, namespace, ..template.metadata.clone() };
    let status = ClaimStatus { phase: "Pending".into(), ..ClaimStatus::default() };
    Some(with_default_class(cluster, Claim { metadata, spec: template.spec.clone(), status }))
}

/// A new claim as admission leaves it. Of several default classes the newest wins, then the first by name.
pub fn with_default_class(cluster: &Cluster, mut claim: Claim) -> Claim {
    if claim.spec.storage_class_name.is_none() && claim.class().is_empty() {
        let defaults = cluster.storage_classes.iter().filter(|class| class.is_default());
        let newest = defaults.min_by_key(|class| Reverse(class.metadata.creation_timestamp));
        claim.spec.storage_class_name = newest.map(|class| class.metadata.name.clone());
    }
    claim
}
