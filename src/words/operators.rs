//! Sentences for what an operator does in a drain, or why it does nothing.

use super::{quoted, truncated_list, typed_name};
use crate::{
    admission::{Inaction, Intervention},
    escape::BREAK,
    model::{KnownOperator, Pod},
};

pub fn intervention(pod: &Pod, intervention: &Intervention) -> String {
    let (who, name) = (pod.known_operator().map_or("An operator", |known| known.name), &pod.metadata.name);
    match intervention {
        Intervention::SwitchesOver(standby, _) => {
            format!("Before {name} is evicted, {who} makes {} the primary.", standby.metadata.name)
        }
        Intervention::MovesStandby(standby) => format!("{who} moves {} first.", standby.metadata.name),
        Intervention::Deletes => format!("{who} deletes {name} itself, whatever its budget allows."),
        Intervention::FreesDomain(host) => {
            format!("{who} lets every OSD of {host} go once the first is down.")
        }
        Intervention::FreesNode => {
            format!(
                "{who} deletes the budget of its instance manager once no volume is attached to {}.",
                pod.node
            )
        }
        Intervention::Migrates => {
            let machine = pod.metadata.controller().map_or(name, |owner| &owner.name);
            format!("{who} migrates {machine} while it runs.")
        }
    }
}

/// The cause, and on a line of its own what changes it.
pub(super) fn inaction(
    KnownOperator { name: who, setting, runs_as, .. }: &KnownOperator,
    pod: &Pod,
    why: &Inaction,
) -> String {
    let owner = pod.metadata.controller_ref().map(|owner| typed_name(&owner)).unwrap_or_default();
    let (cause, next) = match why {
        Inaction::NotRunning => {
            let label = runs_as.first().map(|(key, value)| format!("{key}={value}")).unwrap_or_default();
            (
                format!("{who} would let it go, but no ready pod has its label {label}"),
                "bring the operator back first".into(),
            )
        }
        Inaction::NotListed(kind) => (
            format!(
                "{who} may hold it, and the snapshot has no {} to show that it would not",
                kind.resource()
            ),
            "ask the live cluster, or save it with kubectl placement snapshot".into(),
        ),
        Inaction::UnreadyMember(peer) => {
            (format!("{who} does nothing while {peer} is not ready"), format!("bring {peer} back first"))
        }
        Inaction::MissingMember => (
            format!("{who} does nothing while one of its members has no pod"),
            "bring that member back first".into(),
        ),
        Inaction::VolumeOfDaemon(user) => (
            format!(
                "{who} keeps it while {user} has a volume attached to the node, and no drain evicts that pod"
            ),
            format!("keep the DaemonSet of {user} off this node first"),
        ),
        Inaction::Alone => (
            format!("{who} has no standby to promote"),
            format!(
                "raise {setting} of {owner} to 2, or set spec.enablePDB to false and accept the downtime"
            ),
        ),
        Inaction::NoStandby => (
            format!("{who} cannot switch over: it needs a ready standby on an uncordoned node"),
            "to lift it, first move a standby to a node that is not being drained".into(),
        ),
        Inaction::SharesNode(peer) => {
            (format!("{who} switches over only once {peer} has left this node"), format!("move {peer} first"))
        }
        Inaction::WasCordoned => (
            format!("{who} tries one switchover for each cordon, and {} is cordoned already", pod.node),
            "uncordon the node, and then drain it".into(),
        ),
        Inaction::NotCordoned => (
            format!("{who} acts only on a cordon, and an autoscaler taints {} without one", pod.node),
            "cordon the node once it has the taint".into(),
        ),
        Inaction::OtherDomainDown(osd) => (
            format!("{who} lets only one host's OSDs be down at a time, and {osd} on another host is down"),
            "bring that host back first, and wait until Ceph is clean".into(),
        ),
        Inaction::VolumeAttached(user) => (
            format!("{who} keeps it while {user} has a volume attached to the node"),
            format!("move {user} first"),
        ),
        Inaction::LastReplica(volumes) => (
            format!(
                "{who} keeps it, since no other uncordoned node has a healthy replica of {}",
                truncated_list(volumes, 3)
            ),
            format!("raise spec.numberOfReplicas of the Volume, or change {setting}"),
        ),
        Inaction::NowhereToCopy(volumes) => (
            format!(
                "{who} copies the replica of {} first, and no other uncordoned node can take it",
                truncated_list(volumes, 3)
            ),
            format!("add a node, or change {setting}"),
        ),
        Inaction::DeniesFirst(webhook) => (
            format!("{webhook} denies the eviction in a way that kubectl does not retry"),
            format!(
                "{who} then moves the pod itself: drain again once it has, or set STRIMZI_DENY_EVICTION=false on Drain Cleaner"
            ),
        ),
        Inaction::NotMigratable(reason) => (
            format!("{who} denies the eviction, since {owner} has to migrate and cannot{}", quoted(reason)),
            format!(
                "stop the machine, or set its {setting} to LiveMigrateIfPossible to let a drain shut it down"
            ),
        ),
        Inaction::LeftToExternalController => (
            format!("{who} denies the eviction, since the {setting} of {owner} is External"),
            "the drain waits until some other controller stops the machine".into(),
        ),
        Inaction::NoRoomToMigrate => (
            format!("{who} cannot migrate {owner}: no other node or no quota has room for a second pod"),
            "make room for one more pod like it".into(),
        ),
    };
    format!("{cause}{BREAK}{next}")
}
