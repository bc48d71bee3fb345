//! NodeVolumeLimits: whether a node has a CSI driver, and how many volumes that can attach.

use std::{collections::BTreeSet, rc::Rc};

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{Check, Subject};
use crate::{
    cluster::{Behaviour, Cluster, NodeId, NodeSet},
    model::{Attachment, Kind, Pod, Text},
    scheduler::{Reason, check::Delta},
    sorting::Ordered,
};

/// The volumes that a pod attaches. A claim without a volume yet stands for the one that it will get.
fn attachments<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = Attachment> {
    pod.spec.volumes.iter().filter_map(|volume| {
        let Some(name) = volume.claim_name(&pod.metadata.name) else { return volume.attachment() };
        let claim = cluster.claims.get(&pod.metadata.namespace, &name)?;
        if let Some(volume) = cluster.volumes.named(&claim.spec.volume_name) {
            return volume.attachment();
        }
        let driver = cluster.storage_classes.named(claim.class())?.driver().into();
        Some(Attachment { driver, volume_handle: format_smolstr!("claim {}/{name}", pod.metadata.namespace) })
    })
}

/// One driver's volumes, as the pod wants them and as the nodes hold them.
struct Usage<'a> {
    cluster: &'a Cluster,
    driver: Text,
    wanted: BTreeSet<Text>,
}

impl Usage<'_> {
    fn limit(&self, node: NodeId) -> Option<usize> {
        let drivers = &self.cluster.csi_nodes.named(self.cluster.node_name(node))?.spec.drivers;
        drivers.iter().find(|driver| driver.name == self.driver)?.limit()
    }

    fn is_over_limit(&self, node: NodeId, delta: Delta) -> bool {
        // Most nodes stay within the cluster's lowest limit even if every volume is this driver's, which needs no lookup.
        let added: usize = delta.added.iter().map(|pod| pod.spec.volumes.len()).sum();
        let left_over = self.cluster.attachments_on(node).len();
        let at_most = self.cluster.pod_index.storage_volumes(node) + added + left_over + self.wanted.len();
        self.cluster.volume_index.lowest_attach_limit.is_some_and(|lowest| at_most > lowest)
            && self.limit(node).filter(|limit| at_most > *limit).is_some_and(|limit| {
                let (held, new) = self.counts(node, delta);
                new > 0 && held + new > limit
            })
    }

    /// The volumes that the node has attached, and how many more the pod needs.
    fn counts(&self, node: NodeId, delta: Delta) -> (usize, usize) {
        let staying =
            self.cluster.pods_on(node).filter(|pod| !delta.removed.iter().any(|gone| gone.is_same(pod)));
        let mut held: BTreeSet<Text> = (staying.chain(delta.added))
            .flat_map(|pod| attachments(self.cluster, pod))
            .filter(|volume| volume.driver == self.driver)
            .map(|volume| volume.volume_handle)
            .collect();
        let new = self.wanted.difference(&held).count();
        held.extend(self.attached(node).cloned());
        (held.len(), new)
    }

    /// The handles of the driver's VolumeAttachments on the node, in a version that counts those which no pod uses.
    fn attached(&self, node: NodeId) -> impl Iterator<Item = &Text> {
        let are_counted = self.cluster.version.has(Behaviour::LeftoverAttachmentsCount);
        let attachments = self.cluster.attachments_on(node).iter();
        attachments
            .filter(move |attachment| are_counted && attachment.spec.attacher == self.driver)
            .filter_map(|attachment| {
                let volume = self.cluster.volumes.named(&attachment.spec.source.persistent_volume_name)?;
                Some(&volume.spec.csi.as_ref()?.volume_handle)
            })
    }
}

/// The nodes that lack a driver which asks for pods to be kept off them.
fn nodes_lacking_driver(cluster: &Cluster, driver: &Text) -> Option<NodeSet> {
    let is_required = cluster.version.has(Behaviour::MissingDriverBarsNode)
        && cluster.csi_drivers.named(driver)?.spec.prevent_pod_scheduling_if_missing
        && cluster.coverage.knows_all(Kind::CSINode);
    let has_driver = |node: NodeId| {
        let csi_node = cluster.csi_nodes.named(cluster.node_name(node));
        csi_node
            .is_some_and(|csi_node| csi_node.spec.drivers.iter().any(|installed| installed.name == *driver))
    };
    is_required.then(|| cluster.all_nodes().filter(|node| !has_driver(node)))
}

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, .. } = subject;
    let by_driver =
        attachments(cluster, pod).map(|volume| (volume.driver, volume.volume_handle)).into_group_map();
    for (driver, handles) in by_driver.into_iter().ordered() {
        if let Some(nodes) = nodes_lacking_driver(cluster, &driver) {
            let driver = driver.clone();
            checks.push(Check::rejecting(nodes, move |_| Reason::MissingDriver(driver.clone())));
        }
        let usage = Rc::new(Usage { cluster, driver, wanted: handles.into_iter().collect() });
        let (for_reason, for_preemption) = (usage.clone(), usage.clone());
        checks.push(
            Check::asking(
                cluster.all_nodes(),
                move |node, delta| usage.is_over_limit(node, delta),
                move |nodes| {
                    let node = nodes.first().unwrap_or_default();
                    let (attached, wanted) =
                        for_reason.counts(node, Delta { added: &subject.nominated_on(node), removed: &[] });
                    let limit = for_reason.limit(node).unwrap_or_default();
                    Reason::AttachLimit { driver: for_reason.driver.clone(), node, limit, attached, wanted }
                },
            )
            // A volume that another pod has attached there costs nothing.
            .passing_thanks_to_pod(move |node| {
                for_preemption.counts(node, Delta::default()).1 < for_preemption.wanted.len()
            }),
        );
    }
}
