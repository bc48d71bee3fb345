//! Sentences for resource claims and their devices, down to the root cause.

use itertools::Itertools;

use super::{Blocker, count, name_from, node_names, quoted, the_ones_that_exist, truncated_list};
use crate::{
    admission::Refusal,
    cluster::{ADMIN_ACCESS, Cluster, NodeSet, spelling},
    escape::BREAK,
    model::{Kind, Meta, PODS, Pod, ResourceClaim},
    scheduler::{DeviceBlock, DeviceGap, DeviceProblem, DeviceTally},
};

pub(super) fn blocker(
    cluster: &Cluster,
    nodes: &NodeSet,
    pod: &Pod,
    DeviceBlock { origin, entry, problem }: &DeviceBlock,
    say: impl Fn(String) -> Blocker,
) -> Blocker {
    let home = &pod.metadata.namespace;
    let is_template = origin.known_kind() == Some(Kind::ResourceClaimTemplate);
    let subject = match entry {
        None => "extended resource".into(),
        Some(_) if is_template => format!("resource claim template {}", origin.name),
        Some(_) => format!("resource claim {}", origin.name),
    };
    let mut blamed = vec![origin.clone()];
    let message = match problem {
        DeviceProblem::Missing => {
            let names = if is_template {
                cluster.resource_claim_templates.names_within(home)
            } else {
                cluster.resource_claims.names_within(home)
            };
            let meant = spelling::closest(&origin.name, names).map(|meant| format!(", but {meant} does"));
            format!("{subject} does not exist{}", meant.unwrap_or_default())
        }
        DeviceProblem::NotCreated(said) => format!("no claim could be made from {subject}{}", quoted(said)),
        DeviceProblem::OverQuota(exceeded) => {
            return super::refusal(cluster, pod, &Refusal::QuotaExceeded((**exceeded).clone()));
        }
        DeviceProblem::AdminAccessRefused => {
            blamed.push(Kind::Namespace.reference("", home));
            format!("no claim can be made from {subject}: {}", admin_access(home))
        }
        DeviceProblem::Deleting => format!("{subject} is being deleted"),
        DeviceProblem::FullyReserved(pods) => {
            format!("{subject} is reserved by {pods} pods, the most that can share one")
        }
        DeviceProblem::ClassMissing { class, .. } => {
            blamed.push(Kind::DeviceClass.reference("", class));
            let others = the_ones_that_exist(&cluster.device_classes.names());
            format!("{subject} wants device class {class}, which does not exist; {others}")
        }
        DeviceProblem::Elsewhere(claim) => {
            let selector = claim.status.allocation.as_ref().and_then(|own| own.node_selector.as_ref());
            let reached = selector.map(|selector| cluster.node_index.matching(selector)).unwrap_or_default();
            let place = if reached.is_empty() {
                "a node that is gone".into()
            } else {
                node_names(cluster, &reached, false)
            };
            format!("{subject} has its devices on {place}, held by {}", truncated_list(users(home, claim), 2))
        }
        DeviceProblem::SelectorFails { expression, device, key } => format!(
            "{subject} has a selector that fails on device {device}, which has no {key}{}",
            quoted(expression)
        ),
        DeviceProblem::TooFew(tallies) => {
            blamed.extend(tallies.iter().map(|tally| Kind::DeviceClass.reference("", &tally.class)));
            let holders = tallies.iter().flat_map(|tally| &tally.holders);
            blamed.extend(holders.map(|claim| claim.metadata.reference()));
            blamed.extend(tallies.iter().flat_map(|tally| tally.taint_rules.clone()));
            let mut described = tallies.iter().map(|tally| too_few(cluster, nodes, home, tally));
            let resource = if entry.is_none() { format!(" {}", tallies[0].request) } else { String::new() };
            format!("{subject}{resource} wants {}", described.join(&format!("{BREAK}or ")))
        }
        DeviceProblem::NoCombination { wanted, free, alike } if !alike.is_empty() && free >= wanted => {
            format!(
                "{subject} wants devices with the same {}; of the {free} that are free, too few agree",
                truncated_list(alike, 3)
            )
        }
        DeviceProblem::NoCombination { wanted, free, .. } => format!(
            "the pod's requests want {} in all, and cannot be met together from the {free} free",
            count(*wanted, "device")
        ),
    };
    let blocker = say(message).blaming(blamed.into_iter().unique());
    match entry {
        Some(entry) => blocker.at(format!("spec.resourceClaims[{entry}]")),
        None => blocker,
    }
}

pub fn admin_access(namespace: &str) -> String {
    format!("adminAccess needs the label {ADMIN_ACCESS}=true on namespace {namespace}")
}

/// The pods that reserve a claim, or else the claim itself.
fn users(home: &str, claim: &ResourceClaim) -> Vec<String> {
    let Meta { namespace, .. } = &claim.metadata;
    let pods = claim.status.reserved_for.iter().filter(|consumer| consumer.resource == PODS);
    let pods = pods.map(|pod| format!("pod {}", name_from(home, &Kind::Pod.reference(namespace, &pod.name))));
    pods.pad_using(1, |_| format!("claim {}", name_from(home, &claim.metadata.reference()))).collect()
}

fn too_few(cluster: &Cluster, nodes: &NodeSet, home: &str, tally: &DeviceTally) -> String {
    let DeviceTally { class, of_class, matching, holders, taints, .. } = tally;
    let wanted = if tally.all { "all devices".into() } else { count(tally.wanted, "device") };
    let (these, best) = if nodes.len() == 1 { ("it has", "it has") } else { ("these have", "the best has") };
    let found = match &tally.unmet {
        _ if cluster.resource_slices.is_empty() => {
            "no node publishes any device: is the driver running?".into()
        }
        _ if *of_class == 0 => format!("{these} none"),
        Some(selector) if *matching == 0 => {
            format!("{best} {of_class}, but none matches{}", quoted(selector))
        }
        _ => format!("{best} {matching} matching, {} free", tally.free()),
    };
    let mut lines = vec![format!("{wanted} of class {class}; {found}")];
    if !holders.is_empty() {
        let users = holders.iter().flat_map(|claim| users(home, claim)).unique();
        lines.push(format!("{} held by {}", holders.len(), truncated_list(users, 2)));
    }
    if !taints.is_empty() {
        let names = truncated_list(taints.iter().unique(), 2);
        let rules = truncated_list(tally.taint_rules.iter().map(|rule| &rule.name).unique(), 2);
        let by = if rules.is_empty() { rules } else { format!(" by DeviceTaintRule {rules}") };
        lines.push(format!("{} tainted {names}{by}, which the request does not tolerate", taints.len()));
    }
    lines.join(BREAK.as_str())
}

/// What was not checked about the devices of these pods.
pub fn device_gap(gap: &DeviceGap, pods: &str) -> String {
    let why = match gap {
        DeviceGap::Version => "they are modelled from Kubernetes 1.34 on".into(),
        DeviceGap::Unread(kind) => format!("{} were not read in full", kind.resource()),
        DeviceGap::Request => "a request asks for capacity, distinct attributes or something newer".into(),
        DeviceGap::Selector(expression) => format!("a selector could not be evaluated{}", quoted(expression)),
        DeviceGap::SelectorError => {
            "a selector reads what some devices lack, and the scheduler gives up if it meets one".into()
        }
        DeviceGap::SharedCapacity => "devices that several claims share are not modelled".into(),
        DeviceGap::Partitions => "partitioned devices are not modelled".into(),
        DeviceGap::IncompletePool => "a driver has published only part of a pool".into(),
        DeviceGap::Search => "there are too many combinations of devices to try".into(),
    };
    format!("the resource claims of {pods}; {why}")
}
