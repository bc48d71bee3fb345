//! Sentences for claims and volumes, down to the root cause.

use itertools::Itertools;

use super::{Blocker, node_names, quoted, the_ones_that_exist, truncated_list};
use crate::{
    cluster::{Cluster, NodeSet, spelling},
    escape::BREAK,
    model::{Claim, Event, HOSTNAME, Kind, PersistentVolume, Pod, Quantity, Ref, annotation},
    scheduler::{self, ClaimProblem, ClaimUse, Mismatch, NoVolume},
};

/// Blames the claim first, and points at the pod's volume.
pub(super) fn about(pod: &Pod, claim: &ClaimUse, mut blocker: Blocker) -> Blocker {
    blocker.objects.insert(0, Kind::PersistentVolumeClaim.reference(&pod.metadata.namespace, &claim.name));
    blocker.at(format!("spec.volumes[{}]", claim.volume))
}

/// Where a volume can be used.
pub(super) fn reach(cluster: &Cluster, volume: &PersistentVolume) -> String {
    let terms = volume.spec.node_affinity.required.iter().flat_map(|selector| &selector.node_selector_terms);
    let wanted = terms.clone().map(|term| term.match_expressions.iter().join(","));
    let nodes = scheduler::volume_reach(cluster, volume);
    let by_host = terms.flat_map(|term| &term.match_expressions).all(|wanted| wanted.key == HOSTNAME);
    match nodes.len() {
        0 => format!("needs a node with {}, and there is none", truncated_list(wanted, 2)),
        _ if by_host => format!("exists only on {}", node_names(cluster, &nodes, false)),
        _ => format!("is only in {} ({})", truncated_list(wanted, 2), node_names(cluster, &nodes, false)),
    }
}

pub(super) fn claim_problem(
    cluster: &Cluster,
    pod: &Pod,
    used: &ClaimUse,
    problem: &ClaimProblem,
    say: impl Fn(String) -> Blocker,
) -> Blocker {
    let (name, namespace) = (&used.name, &pod.metadata.namespace);
    let claim = cluster.claims.get(namespace, name);
    match (problem, claim) {
        (ClaimProblem::Lost(volume) | ClaimProblem::VolumeMissing(volume), _) => {
            say(format!("claim {name} is bound to volume {volume}, which no longer exists"))
                .blaming([Kind::PersistentVolume.reference("", volume)])
        }
        (ClaimProblem::EphemeralMissing, _) => {
            let refused = cluster.latest_event(&pod.metadata, |event| event.reason == "FailedBinding");
            say(format!(
                "claim {name} for an ephemeral volume has not been created{}",
                refused.map(|event| quoted(&event.message)).unwrap_or_default()
            ))
        }
        (ClaimProblem::NotOwned, _) => say(format!(
            "claim {name} has the name of the pod's ephemeral volume, but was not made for this pod"
        )),
        (ClaimProblem::Deleting, Some(claim)) => {
            let users =
                cluster.pod_index.using_claim(namespace, name).iter().filter(|member| member.node.is_some());
            let users = truncated_list(users.map(|member| &member.pod.metadata.name), 2);
            let held = if users.is_empty() { String::new() } else { format!(" while pod {users} uses it") };
            say(format!(
                "claim {name} is being deleted; finalizer {} holds it{held}",
                truncated_list(claim.metadata.finalizers.iter(), 3)
            ))
        }
        (ClaimProblem::Unbound, Some(claim)) => {
            let (why, blamed) = unbound(cluster, claim);
            say(format!("claim {name} is unbound: {why}")).blaming(blamed)
        }
        _ => {
            let elsewhere = truncated_list(
                cluster.claims.namespaces().filter(|other| cluster.claims.get(other, name).is_some()),
                2,
            );
            let hint = match spelling::closest(name, cluster.claims.names_within(namespace)) {
                Some(meant) => format!(", but {meant} does"),
                None if elsewhere.is_empty() => String::new(),
                None => {
                    format!("{BREAK}there is one in {elsewhere}, but a pod can use only its own namespace's")
                }
            };
            say(format!("claim {name} does not exist{hint}"))
        }
    }
}

fn unbound(cluster: &Cluster, claim: &Claim) -> (String, Vec<Ref>) {
    let (class_name, wanted) = (claim.class(), &claim.spec.volume_name);
    let class_ref = vec![Kind::StorageClass.reference("", class_name)];
    let event = cluster
        .latest_event(&claim.metadata, Event::is_warning)
        .or_else(|| cluster.latest_event(&claim.metadata, |_| true));
    let said = event.map(|event| quoted(&event.message)).unwrap_or_default();
    if ![Kind::StorageClass, Kind::PersistentVolume].iter().all(|kind| cluster.coverage.knows_all(*kind)) {
        return (format!("it asks for StorageClass {class_name:?}{said}"), class_ref);
    }
    if !wanted.is_empty() {
        let why = match cluster.volumes.named(wanted) {
            None => "does not exist".into(),
            Some(volume) => Mismatch::of(claim, volume)
                .map_or("is not bound to it yet".into(), |why| mismatch(claim, volume, why)),
        };
        return (
            format!("it names volume {wanted}, which {why}"),
            vec![Kind::PersistentVolume.reference("", wanted)],
        );
    }
    let classes = the_ones_that_exist(&cluster.storage_classes.names());
    let (nearest, volume) = nearest_volume(cluster, claim).unzip();
    let nearest = nearest.map(|words| format!("{BREAK}{words}")).unwrap_or_default();
    let (why, blamed) = match cluster.storage_classes.named(class_name) {
        None if class_name.is_empty() && claim.spec.storage_class_name.is_none() => (
            format!("it sets no storageClassName, and no class is the default; {classes}{nearest}"),
            Vec::new(),
        ),
        None if class_name.is_empty() => (
            format!("with an empty storageClassName it needs an existing volume, and none matches{nearest}"),
            Vec::new(),
        ),
        None => (format!("StorageClass {class_name} does not exist; {classes}{nearest}"), class_ref),
        Some(class) if class.provisions() => {
            let provisioner = &class.provisioner;
            let why = match event.filter(|event| event.is_warning()) {
                Some(_) => format!("provisioner {provisioner} of StorageClass {class_name} failed{said}"),
                None => format!(
                    "provisioner {provisioner} of StorageClass {class_name} has made no volume; is it running?"
                ),
            };
            return (why, class_ref);
        }
        Some(_) => (
            format!("StorageClass {class_name} provisions nothing, and no volume matches{nearest}"),
            class_ref,
        ),
    };
    (why, blamed.into_iter().chain(volume).collect())
}

/// The existing volume that was most likely meant for the claim, and why it will not do.
fn nearest_volume(cluster: &Cluster, claim: &Claim) -> Option<(String, Ref)> {
    let plausible =
        |volume: &PersistentVolume| volume.class() == claim.class() || volume.spec.claim_ref.is_none();
    let judged = cluster
        .volumes
        .iter()
        .filter(|volume| plausible(volume))
        .map(|volume| (Mismatch::of(claim, volume), volume));
    let (why, volume) = judged.min_by_key(|(why, _)| *why)?;
    let why = why.map_or_else(|| reach(cluster, volume), |why| mismatch(claim, volume, why));
    Some((format!("volume {} {why}", volume.metadata.name), volume.metadata.reference()))
}

fn mismatch(claim: &Claim, volume: &PersistentVolume, why: Mismatch) -> String {
    let size = |size: Option<&Quantity>| size.map_or("nothing".into(), Quantity::to_string);
    let holder = volume
        .spec
        .claim_ref
        .as_ref()
        .map(|held| format!("{}/{}", held.namespace, held.name))
        .unwrap_or_default();
    match why {
        Mismatch::Size => {
            format!("holds {}, and the claim asks for {}", size(volume.size()), size(claim.size()))
        }
        Mismatch::AccessModes => {
            format!(
                "offers {}, and the claim asks for {}",
                truncated_list(&volume.spec.access_modes, 4),
                truncated_list(&claim.spec.access_modes, 4)
            )
        }
        Mismatch::VolumeMode => "has another volumeMode".into(),
        Mismatch::AttributesClass => "has another volumeAttributesClassName".into(),
        Mismatch::Selector => format!("lacks the labels {}", claim.spec.selector.clone().unwrap_or_default()),
        Mismatch::Unavailable if volume.metadata.is_terminating() => "is being deleted".into(),
        Mismatch::Unavailable => format!("is {}, not Available", volume.status.phase),
        Mismatch::Released => format!("is Released, and its claimRef still names the deleted claim {holder}"),
        Mismatch::Class => {
            format!("has storageClassName {:?}, and the claim {:?}", volume.class(), claim.class())
        }
        Mismatch::Taken => format!("belongs to claim {holder}"),
    }
}

pub(super) fn no_volume(
    cluster: &Cluster,
    pod: &Pod,
    nodes: &NodeSet,
    used: &ClaimUse,
    why: &NoVolume,
    say: impl Fn(String) -> Blocker,
) -> Blocker {
    let name = &used.name;
    let Some(claim) = cluster.claims.get(&pod.metadata.namespace, name) else {
        return say(format!("claim {name} can get no volume here"));
    };
    let class = claim.class();
    let blocker = match why {
        NoVolume::SelectedNode(node) => {
            let gone = if cluster.node_index.id(node).is_none() { ", which no longer exists" } else { "" };
            return say(format!(
                "claim {name} is being provisioned for node {node}{gone} (annotation {})",
                annotation::SELECTED_NODE
            ));
        }
        NoVolume::NoneMatches => {
            let here = if nodes.len() == cluster.all_nodes().len() { "" } else { " here" };
            let (nearest, volume) = nearest_volume(cluster, claim).unzip();
            let nearest = nearest.map(|words| format!("{BREAK}{words}")).unwrap_or_default();
            say(format!(
                "claim {name} finds no volume{here}, and StorageClass {class} provisions none{nearest}"
            ))
            .blaming(volume)
        }
        NoVolume::Topology(allowing) => {
            let terms = allowing.allowed_nodes().unwrap_or_default().node_selector_terms;
            let allowed = truncated_list(terms.iter().map(|term| term.match_expressions.iter().join(",")), 3);
            say(format!(
                "claim {name}: allowedTopologies of StorageClass {class} provisions only in {allowed}"
            ))
        }
        NoVolume::Capacity { largest } => {
            let room = largest
                .as_ref()
                .map_or("no capacity".into(), |largest| format!("room for {largest} at most"));
            say(format!(
                "claim {name} asks for {}; StorageClass {class} reports {room} here",
                truncated_list(claim.size(), 1)
            ))
        }
    };
    blocker.blaming([Kind::StorageClass.reference("", class)])
}
