//! Disks that attach to one node at a time. No scheduler filter checks for them.

use std::sync::Arc;

use super::Cluster;
use crate::model::{AccessMode, Claim, Event, Phase, Pod, Text};

impl Cluster {
    /// A ReadWriteOnce claim of the pod, and a pod that runs with its disk on another node.
    pub fn disk_holder(&self, pod: &Pod) -> Option<(Text, &Arc<Pod>)> {
        pod.claim_names().filter(|claim| self.is_single_node(pod, claim)).find_map(|claim| {
            let mut users =
                self.pod_index.using_claim(&pod.metadata.namespace, &claim).iter().map(|member| &member.pod);
            let holder = users.find(|other| {
                other.is_bound() && other.node != pod.node && other.status.phase == Phase::Running
            })?;
            Some((claim, holder))
        })
    }

    fn is_single_node(&self, pod: &Pod, claim: &str) -> bool {
        let Some(Claim { spec, .. }) = self.claims.get(&pod.metadata.namespace, claim).map(|claim| &**claim)
        else {
            return false;
        };
        let volume = self.volumes.named(&spec.volume_name);
        let modes = volume.map_or(&spec.access_modes, |volume| &volume.spec.access_modes);
        // Only attaching enforces the mode: an NFS share marked ReadWriteOnce mounts anywhere.
        let attaches = volume.and_then(|volume| volume.attachment()).is_some_and(|disk| {
            self.csi_drivers
                .named(&disk.driver)
                .is_none_or(|driver| driver.spec.attach_required != Some(false))
        });
        let reported = |event: &Event| {
            event.message.contains("Multi-Attach") && event.message.contains(spec.volume_name.as_str())
        };
        modes.iter().all(|mode| matches!(mode, AccessMode::ReadWriteOnce | AccessMode::ReadWriteOncePod))
            && (attaches || self.latest_event(&pod.metadata, reported).is_some())
    }
}
