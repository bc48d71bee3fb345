//! The message that kube-scheduler would write: each node's first failure only, in its exact words.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{ClaimProblem, ClaimUse, DeviceBlock, DeviceProblem, Group, NoVolume, Reason};
use crate::{
    cluster::{Behaviour, Cluster, NodeSet},
    model::{HOSTNAME, Kind, Meta, Operator, PODS, Pod, Ref, Text},
    sorting::Ordered,
};

/// `groups` must cover every node.
pub fn scheduler_message(cluster: &Cluster, pod: &Pod, groups: &[Group]) -> String {
    let total = cluster.all_nodes().len();
    if total == 0 {
        return "no nodes available to schedule pods".into();
    }
    let body = before_filtering(cluster, pod, groups).unwrap_or_else(|| histogram(cluster, pod, groups));
    if body.is_empty() {
        format!("0/{total} nodes are available:")
    } else {
        format!("0/{total} nodes are available: {body}.")
    }
}

/// A message of the real scheduler, without what it goes on to say of claims and preemption.
pub fn without_tail(message: &str) -> &str {
    let tails = [" no new claims to deallocate", " still not schedulable", " preemption: "];
    // 1.34 ends a claim's failure with the text of an internal error.
    let stray = message.find(". not found").map(|at| at + 1);
    let end = tails.iter().filter_map(|tail| message.find(tail)).chain(stray).min();
    message[..end.unwrap_or(message.len())].trim_end()
}

/// A message of the real scheduler, without its tail and without the count of nodes that leads it.
pub fn without_frame(message: &str) -> &str {
    let message = without_tail(message);
    message.split_once("available: ").map_or(message, |(_, reasons)| reasons)
}

/// Whether two messages give the same reasons, whatever their counts and their version's wording.
pub fn same_reasons(one: &str, other: &str) -> bool {
    reasons_in(one) == reasons_in(other)
}

fn reasons_in(message: &str) -> Vec<&str> {
    const WORDINGS: [(&str, &str); 5] = [
        ("tolerate", "taint"),
        ("had taint", "taint"),
        ("volume node affinity", "volume"),
        ("PersistentVolume's node affinity", "volume"),
        ("ReadWriteOncePod", "ReadWriteOncePod"),
    ];
    let body = message.split_once("available:").map_or(message, |(_, body)| body);
    let reasons = body.split(", ").map(|reason| {
        let known = WORDINGS.into_iter().find(|(words, _)| reason.contains(words));
        known
            .map_or(reason.trim_matches(|c: char| c.is_ascii_digit() || c == ' ' || c == '.'), |(_, same)| {
                same
            })
    });
    // Only some versions count the nodes that they never looked at.
    reasons.filter(|reason| !reason.ends_with("plugin(s) [NodeAffinity]")).ordered().dedup().collect()
}

/// A failure that stops the scheduler before it looks at any node.
fn before_filtering(cluster: &Cluster, pod: &Pod, groups: &[Group]) -> Option<String> {
    let named = pod.spec.named_nodes();
    if named.as_ref().is_some_and(Vec::is_empty) {
        return Some("pod affinity terms conflict".into());
    }
    let problems = groups.first()?.reasons.iter().filter_map(|reason| match reason {
        Reason::Claim(claim, problem) => Some((claim, problem)),
        _ => None,
    });
    let first = problems.min_by_key(|(claim, problem)| match problem {
        ClaimProblem::Missing => (0, claim.volume),
        ClaimProblem::Unbound => (2, 0),
        ClaimProblem::VolumeMissing(_) => (3, claim.volume),
        _ => (1, claim.volume),
    });
    if let Some((claim, problem)) = first {
        return Some(claim_message(pod, claim, problem));
    }
    let of_devices = groups.first()?.reasons.iter().find_map(|reason| match reason {
        Reason::Devices(block) if block.problem.is_pod_wide() => Some(device_message(pod, block)),
        _ => None,
    });
    if of_devices.is_some() {
        return of_devices;
    }
    let by_volume = hosts_of_volumes(cluster, pod)?;
    match named {
        _ if by_volume.is_empty() && named.is_none() => {
            Some("node(s) didn't satisfy plugin VolumeBinding".into())
        }
        Some(named) if !named.iter().any(|name| by_volume.contains(name)) => {
            Some("node(s) didn't satisfy plugin(s) [NodeAffinity VolumeBinding] simultaneously".into())
        }
        _ => None,
    }
}

fn claim_message(pod: &Pod, ClaimUse { name, .. }: &ClaimUse, problem: &ClaimProblem) -> String {
    let Meta { namespace, name: pod, .. } = &pod.metadata;
    match problem {
        ClaimProblem::Missing => format!("persistentvolumeclaim \"{name}\" not found"),
        ClaimProblem::EphemeralMissing => {
            format!("waiting for ephemeral volume controller to create the persistentvolumeclaim \"{name}\"")
        }
        ClaimProblem::Lost(volume) => {
            format!("persistentvolumeclaim \"{name}\" bound to non-existent persistentvolume \"{volume}\"")
        }
        ClaimProblem::Deleting => format!("persistentvolumeclaim \"{name}\" is being deleted"),
        ClaimProblem::NotOwned => {
            format!("PVC {namespace}/{name} was not created for pod {namespace}/{pod} (pod is not owner)")
        }
        ClaimProblem::Unbound => "pod has unbound immediate PersistentVolumeClaims".into(),
        ClaimProblem::VolumeMissing(volume) => format!("persistentvolume \"{volume}\" not found"),
    }
}

fn device_message(pod: &Pod, DeviceBlock { origin, problem, .. }: &DeviceBlock) -> String {
    let Ref { namespace, name, .. } = origin;
    match problem {
        DeviceProblem::Missing if origin.known_kind() == Some(Kind::ResourceClaim) => {
            format!("could not find ResourceClaim \"{namespace}/{name}\"")
        }
        DeviceProblem::Missing
        | DeviceProblem::NotCreated(_)
        | DeviceProblem::AdminAccessRefused
        | DeviceProblem::OverQuota(_) => {
            format!("pod \"{namespace}/{}\": ResourceClaim not created yet", pod.metadata.name)
        }
        DeviceProblem::Deleting => format!("resourceclaim \"{name}\" is being deleted"),
        DeviceProblem::FullyReserved(_) => "resourceclaim in use".into(),
        DeviceProblem::ClassMissing { request, class } => {
            format!("request {request}: device class {class} does not exist")
        }
        DeviceProblem::Elsewhere(_) => "resourceclaim not available on the node".into(),
        _ => "cannot allocate all claims".into(),
    }
}

/// The host names to which older schedulers narrowed their search for a pod with local volumes.
fn hosts_of_volumes<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<Vec<&'a Text>> {
    if cluster.version.has(Behaviour::NoNarrowingByVolume) {
        return None;
    }
    let claims = pod.claim_names().filter_map(|name| cluster.claims.get(&pod.metadata.namespace, &name));
    let volumes = claims
        .filter(|claim| claim.is_bound())
        .filter_map(|claim| cluster.volumes.named(&claim.spec.volume_name));
    let hosts = volumes.map(|volume| {
        let terms =
            volume.spec.node_affinity.required.iter().flat_map(|selector| &selector.node_selector_terms);
        let pins = terms.flat_map(|term| &term.match_expressions);
        pins.filter(|pin| pin.key == HOSTNAME && pin.operator == Operator::In)
            .flat_map(|pin| &pin.values)
            .collect_vec()
    });
    hosts
        .filter(|hosts| !hosts.is_empty())
        .reduce(|all, hosts| all.into_iter().filter(|host| hosts.contains(host)).collect())
}

/// How many nodes fail for each reason, such as `1 node(s) were unschedulable, 3 Insufficient cpu`.
fn histogram(cluster: &Cluster, pod: &Pod, groups: &[Group]) -> String {
    let narrowings = [pod.spec.named_nodes(), hosts_of_volumes(cluster, pod)].into_iter().flatten();
    let examined = narrowings.fold(cluster.all_nodes().clone(), |nodes, names| {
        nodes.and(&names.into_iter().filter_map(|name| cluster.node_index.id(name)).collect())
    });
    let mut counts = BTreeMap::<String, usize>::new();
    let mut add = |words: String, nodes: usize| *counts.entry(format!(" {words}")).or_default() += nodes;
    if cluster.version.has(Behaviour::NarrowedNodesCounted) {
        add(
            "node(s) didn't satisfy plugin(s) [NodeAffinity]".into(),
            cluster.all_nodes().len() - examined.len(),
        );
    }
    for group in groups {
        let nodes: NodeSet = group.nodes.clone().and(&examined);
        if matches!(group.reasons[0], Reason::Taint(_)) && !cluster.version.has(Behaviour::TaintsUnnamed) {
            for node in nodes.iter() {
                let mut taints = cluster.node(node).spec.taints.iter();
                if let Some(taint) =
                    taints.find(|taint| taint.bars_scheduling() && !pod.spec.tolerates(taint))
                {
                    add(format!("node(s) had untolerated taint {{{}: {}}}", taint.key, taint.value), 1);
                }
            }
        } else {
            let words = first_failure(&group.reasons).map(|reason| reason_message(cluster, pod, reason));
            words.unique().for_each(|words| add(words, nodes.len()));
        }
    }
    // Sorted as text, so that 10 comes before 2.
    counts.into_iter().filter(|(_, n)| *n > 0).map(|(words, n)| format!("{n}{words}")).ordered().join(", ")
}

/// What the first failing plugin reports: all its shortages or volume conflicts, else its first finding.
fn first_failure(reasons: &[Reason]) -> impl Iterator<Item = &Reason> {
    let same_plugin = reasons.iter().take_while(|reason| reason.rule() == reasons[0].rule());
    same_plugin.unique_by(|reason| match reason {
        Reason::Insufficient(shortage) => shortage.resource.as_str(),
        Reason::VolumeAffinity { .. } => "bound",
        _ => "",
    })
}

/// What the scheduler says of the nodes that one reason bars, without their count.
fn reason_message(cluster: &Cluster, pod: &Pod, reason: &Reason) -> String {
    let has = |behaviour| cluster.version.has(behaviour);
    let predicate = match reason {
        Reason::Insufficient(shortage) if shortage.resource == PODS => return "Too many pods".into(),
        Reason::Insufficient(shortage) => return format!("Insufficient {}", shortage.resource),
        Reason::ClaimInUse { .. } if !has(Behaviour::ReadWriteOncePodWording) => {
            return "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode".into();
        }
        Reason::ClaimInUse { .. } => {
            "unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
        }
        Reason::Devices(block) => return device_message(pod, block),
        Reason::MissingDriver(driver) => return format!("{driver} CSI driver is not installed on the node"),
        Reason::Cordoned => "were unschedulable",
        Reason::NodeName(_) => "didn't match the requested node name",
        Reason::Taint(_) => "had untolerated taint(s)",
        Reason::NodeSelector(_) | Reason::NodeAffinity(_) => "didn't match Pod's node affinity/selector",
        Reason::AddedAffinity(_) => "didn't match scheduler-enforced node affinity",
        Reason::Port { .. } => "didn't have free ports for the requested pod ports",
        Reason::DiskInUse { .. } => "had no available disk",
        Reason::AttachLimit { .. } => "exceed max volume count",
        Reason::Claim(..) => "unavailable due to one or more pvc(s) bound to non-existent pv(s)",
        Reason::VolumeAffinity { .. } if has(Behaviour::VolumeAffinityWording) => {
            "didn't match PersistentVolume's node affinity"
        }
        Reason::VolumeAffinity { .. } => "had volume node affinity conflict",
        Reason::NoVolume(_, NoVolume::Capacity { .. }) => "did not have enough free storage",
        Reason::NoVolume(..) => "didn't find available persistent volumes to bind",
        Reason::VolumeZone { .. } => "had no available volume zone",
        Reason::SpreadLabel { .. } => "didn't match pod topology spread constraints (missing required label)",
        Reason::Skew(_) => "didn't match pod topology spread constraints",
        Reason::PodAffinity { .. } => "didn't match pod affinity rules",
        Reason::PodAntiAffinity { .. } => "didn't match pod anti-affinity rules",
        Reason::Repelled(_) => "didn't satisfy existing pods anti-affinity rules",
        Reason::UndeclaredFeature(_) => "didn't match Pod's required features",
    };
    format!("node(s) {predicate}")
}
