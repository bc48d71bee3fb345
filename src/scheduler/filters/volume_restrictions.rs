//! VolumeRestrictions: disks and claims that two pods cannot share.

use super::{Check, Subject};
use crate::{
    model::{AccessMode, Disk, Meta, Pod, Volume},
    scheduler::Reason,
};

/// The disk of `mine` that cannot be mounted beside `theirs` on one node.
fn conflict<'a>(mine: &'a Volume, theirs: &Volume) -> Option<&'a Disk> {
    let sources = [
        (&mine.aws_elastic_block_store, &theirs.aws_elastic_block_store, false),
        (&mine.gce_persistent_disk, &theirs.gce_persistent_disk, true),
        (&mine.iscsi, &theirs.iscsi, true),
        (&mine.rbd, &theirs.rbd, true),
    ];
    sources.into_iter().find_map(|(a, b, readers_may_share)| {
        let (a, b) = (a.as_deref()?, b.as_deref()?);
        let same_store =
            a.monitors.is_empty() || a.monitors.iter().any(|monitor| b.monitors.contains(monitor));
        let shared = readers_may_share && a.read_only && b.read_only;
        (a.id() == b.id() && a.pool == b.pool && same_store && !shared).then_some(a)
    })
}

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, .. } = subject;
    for (index, volume) in pod.spec.volumes.iter().enumerate() {
        let disks =
            [&volume.aws_elastic_block_store, &volume.gce_persistent_disk, &volume.iscsi, &volume.rbd];
        let Some(disk) = disks.into_iter().flatten().next() else { continue };
        let holds =
            move |other: &Pod| other.spec.volumes.iter().any(|theirs| conflict(volume, theirs).is_some());
        checks.push(Check::asking(
            cluster.all_nodes(),
            move |node, delta| {
                cluster.pods_on(node).filter(|other| holds(other)).count() as i64 + delta.count(holds) > 0
            },
            move |nodes| Reason::DiskInUse {
                volume: index,
                disk: disk.id().clone(),
                holder: subject.occupant(nodes, holds),
            },
        ));
    }
    for (used, claim) in subject.claims() {
        let Some(claim) =
            claim.filter(|claim| claim.spec.access_modes.contains(&AccessMode::ReadWriteOncePod))
        else {
            continue;
        };
        let Meta { namespace, name, .. } = &claim.metadata;
        let holders = move || {
            cluster.pod_index.using_claim(namespace, name).iter().filter(|member| member.node.is_some())
        };
        let holds = move |other: &Pod| {
            other.metadata.namespace == *namespace && other.claim_names().any(|n| n == *name)
        };
        let held = holders().count() as i64;
        checks.push(Check::asking(
            cluster.all_nodes(),
            move |_, delta| held + delta.count(holds) > 0,
            move |_| Reason::ClaimInUse {
                claim: used.clone(),
                holder: holders().next().map(|member| member.pod.clone()),
            },
        ));
    }
}
