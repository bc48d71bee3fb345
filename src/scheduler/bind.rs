//! Putting a pod on a node in a what-if.

use std::sync::Arc;

use smol_str::format_smolstr;

use super::filters::{matching_volumes, reserve_devices, volumes_to_bind};
use crate::{
    admission,
    cluster::{Cluster, NodeId},
    model::{
        Attachment, Claim, ClaimRef, Kind, Meta, Object, PersistentVolume, PersistentVolumeSpec, Pod,
        VolumeNodeAffinity, annotation,
    },
};

/// Binds the pod, and gives its waiting claims their volumes and devices, so that the next pod cannot count on those.
pub fn bind(cluster: &mut Cluster, pod: &Pod, node: NodeId) -> Arc<Pod> {
    let name = cluster.node_name(node).clone();
    for (claim, volume) in volumes_to_bind(cluster, pod, node) {
        let mut claim = Arc::unwrap_or_clone(claim);
        match volume {
            Some(volume) => bind_claim(cluster, claim, Arc::unwrap_or_clone(volume)),
            None => {
                claim.metadata.annotations.set(annotation::SELECTED_NODE, name.clone());
                cluster.put(Object::PersistentVolumeClaim(Arc::new(claim)));
            }
        }
    }
    let mut pod = Pod { node: name, ..pod.clone() };
    admission::label_with_topology(cluster, &mut pod);
    reserve_devices(cluster, &mut pod, node);
    cluster.put_pod(pod)
}

fn bind_claim(cluster: &mut Cluster, mut claim: Claim, mut volume: PersistentVolume) {
    let Meta { namespace, name, uid, .. } = claim.metadata.clone();
    volume.spec.claim_ref = Some(ClaimRef { namespace, name, uid });
    claim.spec.volume_name = volume.metadata.name.clone();
    claim.metadata.annotations.set(annotation::BIND_COMPLETED, "yes".into());
    cluster.put(Object::PersistentVolume(Arc::new(volume)));
    cluster.put(Object::PersistentVolumeClaim(Arc::new(claim)));
}

/// Gives a new claim that does not wait for its pod a volume: an existing one, or one that its class makes.
pub fn provision(cluster: &mut Cluster, claim: &Claim) {
    let class = cluster.storage_classes.named(claim.class());
    if claim.is_bound() || class.is_some_and(|class| class.waits_for_consumer()) {
        return;
    }
    let is_named = |volume: &PersistentVolume| {
        claim.spec.volume_name.is_empty() || claim.spec.volume_name == volume.metadata.name
    };
    let existing = matching_volumes(cluster, claim).map(|one| &one.volume).find(|volume| is_named(volume));
    let made = class.filter(|class| class.provisions() && claim.spec.volume_name.is_empty()).map(|class| {
        let name = format_smolstr!("pvc-{}-{}", claim.metadata.namespace, claim.metadata.name);
        let spec = PersistentVolumeSpec {
            access_modes: claim.spec.access_modes.clone(),
            storage_class_name: class.metadata.name.clone(),
            node_affinity: VolumeNodeAffinity { required: class.allowed_nodes() },
            csi: Some(Attachment { driver: class.driver().into(), volume_handle: name.clone() }),
            ..PersistentVolumeSpec::default()
        };
        PersistentVolume {
            metadata: Meta { kind: Kind::PersistentVolume, name, ..Meta::default() },
            spec,
            ..PersistentVolume::default()
        }
    });
    if let Some(volume) = existing.map(|volume| PersistentVolume::clone(volume)).or(made) {
        bind_claim(cluster, claim.clone(), volume);
    }
}
