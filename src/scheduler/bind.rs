//! Putting a pod on a node in a what-if.

use std::sync::Arc;

use super::filters::volumes_to_bind;
use crate::{
    cluster::{Cluster, NodeId},
    model::*,
};

/// Binds the pod, and gives its waiting claims their volumes, so that the next pod cannot count on those.
pub fn bind(cluster: &mut Cluster, pod: &Pod, node: NodeId) -> Arc<Pod> {
    let name = cluster.node_name(node).clone();
    for (claim, volume) in volumes_to_bind(cluster, pod, node) {
        let mut claim = Arc::unwrap_or_clone(claim);
        match volume.map(Arc::unwrap_or_clone) {
            Some(mut volume) => {
                let Meta { namespace, name, uid, .. } = claim.metadata.clone();
                volume.spec.claim_ref = Some(ClaimRef { namespace, name, uid });
                claim.spec.volume_name = volume.metadata.name.clone();
                claim.metadata.annotations.set(annotation::BIND_COMPLETED, "yes".into());
                cluster.put(Object::PersistentVolume(Arc::new(volume)));
            }
            None => claim.metadata.annotations.set(annotation::SELECTED_NODE, name.clone()),
        }
        cluster.put(Object::PersistentVolumeClaim(Arc::new(claim)));
    }
    cluster.put_pod(Pod { node: name, ..pod.clone() })
}
