//! Longhorn keeps the budget of a node's instance manager for as long as a volume depends on that node.

use itertools::Itertools;

use super::{Inaction, Intervention, is_open, require_listed};
use crate::{
    cluster::Cluster,
    model::{AccessMode, ComesBack, DrainPolicy, Kind, LonghornReplica, Pod, Text},
    sorting::Ordered,
};

const DRIVER: &str = "driver.longhorn.io";

pub(super) fn react(cluster: &Cluster, manager: &Pod) -> Result<Intervention, Inaction> {
    let namespace = &manager.metadata.namespace;
    let policy = cluster.longhorn_settings.get(namespace, "node-drain-policy").map(|setting| setting.value);
    if policy != Some(DrainPolicy::AlwaysAllow) {
        require_listed(cluster, Kind::Replica, namespace)?;
        keeps_every_volume(cluster, manager, policy.unwrap_or_default())?;
    }
    let on_node = cluster.pod_index.on_node(&manager.node).iter();
    let stays = |pod: &Pod| pod.comes_back() == Some(ComesBack::WithItsNode) || pod.is_mirror();
    match on_node
        .filter(|pod| !pod.is_finished() && attaches_volume(cluster, pod))
        .max_by_key(|pod| stays(pod))
    {
        Some(user) if stays(user) => Err(Inaction::VolumeOfDaemon(user.metadata.name.clone())),
        Some(user) => Err(Inaction::VolumeAttached(user.metadata.name.clone())),
        None => Ok(Intervention::FreesNode),
    }
}

/// A ReadWriteMany volume is attached to the node of its share manager instead.
fn attaches_volume(cluster: &Cluster, pod: &Pod) -> bool {
    let mut volumes = cluster.volumes_of(pod);
    volumes.any(|volume| {
        volume.spec.csi.as_ref().is_some_and(|csi| csi.driver == DRIVER)
            && !volume.spec.access_modes.contains(&AccessMode::ReadWriteMany)
    })
}

fn keeps_every_volume(cluster: &Cluster, manager: &Pod, policy: DrainPolicy) -> Result<(), Inaction> {
    let replicas = || cluster.longhorn_replicas.within(&manager.metadata.namespace);
    let is_here = |replica: &LonghornReplica| replica.spec.node_id == manager.node;
    let may_go = |replica: &LonghornReplica| {
        replica.spec.healthy_at.is_empty()
            || (policy == DrainPolicy::AllowIfReplicaIsStopped && replica.status.current_state == "stopped")
    };
    let held = replicas().filter(|replica| is_here(replica) && !may_go(replica));
    let held = held.map(|replica| &replica.spec.volume_name).ordered().dedup().collect_vec();
    let elsewhere = replicas()
        .filter(|replica| !is_here(replica) && held.binary_search(&&replica.spec.volume_name).is_ok())
        .into_group_map_by(|replica| &replica.spec.volume_name);
    let others = |volume: &Text| elsewhere.get(volume).into_iter().flatten().map(|replica| &replica.spec);
    let is_last = |volume: &Text| {
        !others(volume).any(|other| {
            !other.healthy_at.is_empty() && other.failed_at.is_empty() && is_open(cluster, &other.node_id)
        })
    };
    // By default a node takes only one replica of a volume.
    let has_target = |volume: &Text| {
        let managers = cluster.peers(manager).filter(|peer| peer.node != manager.node);
        let mut open = managers.filter(|peer| is_open(cluster, &peer.node));
        open.any(|peer| others(volume).all(|other| other.node_id != peer.node))
    };
    let blocks = |is_stuck: &dyn Fn(&Text) -> bool, why: fn(Vec<Text>) -> Inaction| {
        let stuck = held.iter().copied().filter(|volume| is_stuck(volume)).cloned().collect_vec();
        if stuck.is_empty() { Ok(()) } else { Err(why(stuck)) }
    };
    match policy {
        DrainPolicy::BlockForEviction => blocks(&|volume| !has_target(volume), Inaction::NowhereToCopy),
        DrainPolicy::BlockForEvictionIfContainsLastReplica => {
            blocks(&|volume| is_last(volume) && !has_target(volume), Inaction::NowhereToCopy)
        }
        _ => blocks(&is_last, Inaction::LastReplica),
    }
}
