//! Sentences for what bars a pod from a node.

use std::sync::Arc;

use itertools::Itertools;

use super::{Blocker, count, devices, name_from, resources, truncated_list, typed_name, volumes};
use crate::{
    cluster::{Cluster, NamespaceSelector, NodeSet, spelling},
    escape::BREAK,
    model::{
        Effect, HOSTNAME, Kind, LabelSelector, Operator, Pod, PodAffinityTerm, Requirement, SpreadConstraint,
        Taint, UNSCHEDULABLE,
    },
    scheduler::{Barred, Floor, Group, Reason, Skew, Unmet},
    sorting::Ordered,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// The nodes that a blocker lists among its objects; its group has them all.
const MAX_BLAMED: usize = 10;

pub fn blockers(cluster: &Cluster, pod: &Pod, group: &Group) -> Vec<Blocker> {
    group.reasons.iter().map(|reason| blocker(cluster, pod, &group.nodes, reason)).collect()
}

/// All that bars a group, one cause after another. A cordon's taint, or two pods that avoid each other, is shown once.
pub fn group_text(cluster: &Cluster, pod: &Pod, group: &Group) -> String {
    let is_cordoned = group.reasons.iter().any(|reason| matches!(reason, Reason::Cordoned));
    let avoids = |other: &Pod| {
        group.reasons.iter().any(|reason| matches!(reason, Reason::PodAntiAffinity { holder: Some(holder), .. } if holder.is_same(other)))
    };
    let repeats = |reason: &Reason| match reason {
        Reason::Taint(taint) => is_cordoned && taint.key == UNSCHEDULABLE,
        Reason::Repelled(Some((holder, _))) => avoids(holder),
        _ => false,
    };
    let reasons = group.reasons.iter().filter(|reason| !repeats(reason));
    reasons.map(|reason| blocker(cluster, pod, &group.nodes, reason).text()).unique().join(BREAK.as_str())
}

pub fn gates(pod: &Pod) -> Option<Blocker> {
    let names = truncated_list(pod.spec.scheduling_gates.iter().map(|gate| &gate.name), 5);
    let until = if pod.kueue_gate().is_some() { "Kueue admits it" } else { "whatever set it removes it" };
    let message = format!("scheduling gate {names} keeps the pod from the scheduler until {until}");
    (!names.is_empty()).then(|| Blocker::new("SchedulingGates", message).at("spec.schedulingGates"))
}

pub fn blocker(cluster: &Cluster, pod: &Pod, nodes: &NodeSet, reason: &Reason) -> Blocker {
    let say = |message: String| Blocker::new(reason.rule(), message);
    let on_nodes = |message: String| {
        say(message)
            .blaming(nodes.iter().take(MAX_BLAMED).map(|node| cluster.node(node).metadata.reference()))
    };
    let blamed = |holder: &Option<Arc<Pod>>| holder.as_ref().map(|holder| holder.metadata.reference());
    let example = |holder: &Option<Arc<Pod>>| holder_name(pod, nodes, holder.as_deref());
    let affinity = pod.spec.affinity();
    let mut blocker = match reason {
        Reason::Cordoned => on_nodes("cordoned".into()),
        Reason::NodeName(name) => say(format!("nodeName pins the pod to {name}")).at("spec.nodeName"),
        Reason::Taint(taint) => on_nodes(untolerated(pod, taint)).at("spec.tolerations"),
        Reason::NodeSelector(wanted) => {
            let unmet = on_nodes(format!("nodeSelector wants {}", unmet_label(cluster, nodes, wanted)));
            from_namespace(cluster, pod, &wanted.key, unmet.at(format!("spec.nodeSelector[{}]", wanted.key)))
        }
        Reason::NodeAffinity(terms) => on_nodes(node_affinity(cluster, nodes, terms))
            .at(format!("spec.affinity.nodeAffinity.{REQUIRED}")),
        Reason::AddedAffinity(terms) => on_nodes(node_affinity(cluster, nodes, terms)),
        Reason::Port { container, index, port, holder } => {
            let host_network =
                if pod.spec.host_network { " (with hostNetwork, every containerPort is one)" } else { "" };
            say(format!(
                "host port {}/{}{host_network} is held by {}",
                port.host_port,
                port.protocol(),
                example(holder)
            ))
            .blaming(blamed(holder))
            .at(format!("{container}.ports[{index}].hostPort"))
        }
        Reason::Insufficient(shortage) => resources::shortage(cluster, pod, nodes, shortage, say),
        Reason::DiskInUse { volume, disk, holder } => {
            say(format!("disk {disk} is already mounted by {}", example(holder)))
                .blaming(blamed(holder))
                .at(format!("spec.volumes[{volume}]"))
        }
        Reason::ClaimInUse { claim, holder } => {
            let holder_name = holder_name(pod, &NodeSet::default(), holder.as_deref());
            let message = format!("claim {} is ReadWriteOncePod, and in use by {holder_name}", claim.name);
            volumes::about(pod, claim, say(message)).blaming(blamed(holder))
        }
        Reason::AttachLimit { driver, node, limit, attached, wanted } => {
            let name = cluster.node_name(*node);
            say(format!(
                "{driver} can attach {} to {name}; {attached} are attached, and the pod needs {wanted} more",
                count(*limit, "volume")
            ))
            .blaming([Kind::CSINode.reference("", name)])
            .at("spec.volumes")
        }
        Reason::MissingDriver(driver) => {
            on_nodes(format!("CSI driver {driver}, which the pod's volume needs, is not installed"))
                .at("spec.volumes")
        }
        Reason::Claim(claim, problem) => {
            volumes::about(pod, claim, volumes::claim_problem(cluster, pod, claim, problem, say))
        }
        Reason::VolumeAffinity { claim, volume } => {
            let message = format!(
                "claim {}: its volume {} {}",
                claim.name,
                volume.metadata.name,
                volumes::reach(cluster, volume)
            );
            volumes::about(pod, claim, say(message).blaming([volume.metadata.reference()]))
        }
        Reason::NoVolume(claim, why) => {
            volumes::about(pod, claim, volumes::no_volume(cluster, pod, nodes, claim, why, say))
        }
        Reason::VolumeZone { claim, volume, wanted } => {
            let message = format!(
                "claim {}: its volume {} is labelled {}",
                claim.name,
                volume.metadata.name,
                unmet_label(cluster, nodes, wanted)
            );
            volumes::about(pod, claim, say(message).blaming([volume.metadata.reference()]))
        }
        Reason::SpreadLabel { constraint } => {
            let key = &cluster.spread_constraints(&pod.spec)[*constraint].topology_key;
            on_nodes(format!("the spread is by {key}; {}", lacking(cluster, nodes, key)))
                .at(format!("spec.topologySpreadConstraints[{constraint}].topologyKey"))
        }
        Reason::Skew(skew) => say(skewed(cluster, pod, nodes, skew))
            .at(format!("spec.topologySpreadConstraints[{}]", skew.constraint)),
        Reason::PodAffinity { term: index, has_key, matches } => say(pod_affinity(
            cluster,
            pod,
            nodes,
            &affinity.pod_affinity.required[*index],
            *has_key,
            *matches,
        ))
        .at(format!("spec.affinity.podAffinity.{REQUIRED}[{index}]")),
        Reason::PodAntiAffinity { term: index, holder } => {
            let term = &affinity.pod_anti_affinity.required[*index];
            say(format!(
                "its anti-affinity by {} avoids pods with {}: {}",
                term.topology_key,
                selector(term),
                example(holder)
            ))
            .blaming(blamed(holder))
            .at(format!("spec.affinity.podAntiAffinity.{REQUIRED}[{index}]"))
        }
        Reason::Repelled(None) => {
            say("another pod's anti-affinity selects this one".into()).at("metadata.labels")
        }
        Reason::Repelled(Some((holder, term))) => {
            let name = holder_name(pod, nodes, Some(holder));
            say(format!(
                "{name} has an anti-affinity that keeps pods with {} out of its {}",
                selector(term),
                term.topology_key
            ))
            .blaming([holder.metadata.reference()].into_iter().chain(cluster.top_owner(&holder.metadata)))
            .at("metadata.labels")
        }
        Reason::Devices(block) => devices::blocker(cluster, nodes, pod, block, say),
        Reason::UndeclaredFeature(feature) => {
            on_nodes(format!("the kubelet does not declare {feature}, which the pod needs"))
        }
    };
    super::kueue::blame_flavor(cluster, pod, nodes, reason, &mut blocker);
    if reason.is_from_profile(pod) {
        return super::schedulers::blame_profile(cluster, pod, blocker);
    }
    blocker.managed_by = (blocker.objects.iter())
        .find(|object| !matches!(object.known_kind(), Some(Kind::Node | Kind::CSINode)))
        .and_then(|object| cluster.managed_by(object));
    super::differences::blame_mutation(cluster, pod, reason, blocker)
}

/// Blames the namespace for a key of `nodeSelector` that it added.
fn from_namespace(cluster: &Cluster, pod: &Pod, key: &str, mut blocker: Blocker) -> Blocker {
    let namespace = &pod.metadata.namespace;
    let added = cluster.namespace_selector(namespace).filter(|selector| {
        selector.labels.get(key) == pod.spec.node_selector.get(key)
            && cluster
                .controller_of(&pod.metadata)
                .is_none_or(|controller| !controller.spec.template.spec.node_selector.has(key))
    });
    let Some(added) = added else { return blocker };
    blocker.message +=
        &format!("{BREAK}{} adds that to every new pod, by its {}", selector_owner(&added), added.setting);
    blocker.blaming([added.source])
}

pub(super) fn selector_owner(selector: &NamespaceSelector) -> String {
    match selector.source.known_kind() {
        Some(Kind::Namespace) => format!("namespace {}", selector.source.name),
        _ => format!("OpenShift's {}", typed_name(&selector.source)),
    }
}

/// The pod in the way. For several nodes it is one example.
fn holder_name(pod: &Pod, nodes: &NodeSet, holder: Option<&Pod>) -> String {
    let Some(holder) = holder else { return "another pod".into() };
    let name = name_from(&pod.metadata.namespace, &holder.metadata.reference());
    let state = match holder {
        _ if holder.metadata.is_terminating() => " (terminating)",
        _ if !holder.is_bound() => " (about to be placed)",
        _ => "",
    };
    let node = if holder.is_bound() { &holder.node } else { &holder.status.nominated_node_name };
    format!("{}pod {name}{state} on {node}", if nodes.len() > 1 { "e.g. " } else { "" })
}

fn selector(term: &PodAffinityTerm) -> String {
    match &term.label_selector {
        Some(selector) if selector.is_empty() => "any labels".into(),
        Some(selector) => selector.to_string(),
        None => "no labelSelector".into(),
    }
}

pub(super) fn untolerated(pod: &Pod, taint: &Taint) -> String {
    let state = match taint.key.strip_prefix("node.kubernetes.io/") {
        Some("unschedulable") => Some("cordoned".into()),
        Some(condition) if taint.value.is_empty() => Some(condition.replace('-', " ")),
        _ if taint.marks_for_removal() => Some("being removed by the autoscaler".into()),
        _ => None,
    };
    if let Some(state) = state {
        return format!("{state} (taint {taint})");
    }
    let near = pod.spec.tolerations.iter().find(|toleration| {
        toleration.key == taint.key || spelling::closest(&toleration.key, [&taint.key]).is_some()
    });
    let hint = near.map(|near| {
        let differs = match near {
            _ if near.key != taint.key => "key",
            _ if near.effect != Effect::Unset && near.effect != taint.effect => "effect",
            _ => "value",
        };
        let tolerated =
            Taint { key: near.key.clone(), value: near.value.clone(), effect: near.effect.clone() }
                .to_string();
        format!("{BREAK}the pod tolerates {}, which has another {differs}", tolerated.trim_end_matches(':'))
    });
    format!("taint {taint} is not tolerated{}", hint.unwrap_or_default())
}

fn these(nodes: &NodeSet) -> &'static str {
    if nodes.len() == 1 { "it has" } else { "these have" }
}

/// For nodes that do not have a label at all.
fn lacking(cluster: &Cluster, nodes: &NodeSet, key: &str) -> String {
    let index = &cluster.node_index;
    if !index.topology(key).labelled.is_empty() {
        return format!("{} no such label", these(nodes));
    }
    let meant = spelling::closest_label_key(key, &index.label_keys().collect_vec());
    format!(
        "no node has that label{}",
        meant.map(|meant| format!(", but there is {meant}")).unwrap_or_default()
    )
}

/// What is wanted, and what the nodes have instead.
fn unmet_label(cluster: &Cluster, nodes: &NodeSet, wanted: &Requirement) -> String {
    let (key, topology) = (&wanted.key, cluster.node_index.topology(&wanted.key));
    let values = |nodes: &NodeSet| {
        nodes.iter().filter_map(|node| topology.value_of(node)).unique().ordered().collect_vec()
    };
    let present = values(nodes);
    if present.is_empty() {
        return format!("{wanted}; {}", lacking(cluster, nodes, key));
    }
    let or_none = if nodes.clone().minus(&topology.labelled).is_empty() { "" } else { " or no such label" };
    let label = if key.len() > 16 { String::new() } else { format!("{key}=") };
    // A near miss must not hide among the values left out.
    let meant = wanted.values.first().and_then(|value| spelling::closest_value(value, &present));
    format!(
        "{wanted}; {} {label}{}{or_none}",
        these(nodes),
        truncated_list(meant.into_iter().chain(&present).unique(), 3)
    )
}

fn node_affinity(cluster: &Cluster, nodes: &NodeSet, terms: &[Vec<Unmet>]) -> String {
    let one = |unmet: &Unmet| match (unmet.expression, &unmet.requirement.operator) {
        (Some(_), _) => unmet_label(cluster, nodes, &unmet.requirement),
        (None, Operator::In) => {
            let gone = unmet.requirement.values.iter().all(|name| cluster.node_index.id(name).is_none());
            format!(
                "node {}{}",
                truncated_list(&unmet.requirement.values, 3),
                if gone { ", which does not exist" } else { "" }
            )
        }
        (None, _) => format!("any node but {}", truncated_list(&unmet.requirement.values, 3)),
    };
    let mut described = terms
        .iter()
        .filter(|term| !term.is_empty())
        .map(|term| term.iter().map(one).join(&format!("{BREAK}and ")))
        .unique();
    match described.join(&format!("{BREAK}or ")) {
        wants if wants.is_empty() => "node affinity has only empty terms, which match no node".into(),
        wants => format!("node affinity wants {wants}"),
    }
}

fn skewed(
    cluster: &Cluster,
    pod: &Pod,
    nodes: &NodeSet,
    Skew { constraint, domain, count: pods, minimum, floor }: &Skew,
) -> String {
    let SpreadConstraint { topology_key, max_skew, min_domains, .. } =
        &cluster.spread_constraints(&pod.spec)[*constraint];
    let example = if nodes.len() > 1 && topology_key == HOSTNAME { "e.g. " } else { "" };
    let head = format!(
        "the spread by {topology_key} allows a skew of {max_skew}: {example}{domain} has {}",
        count(*pods as usize, "pod")
    );
    match floor {
        Floor::TooFewDomains(domains) => {
            format!(
                "{head}{BREAK}with {} and minDomains {}, skew is measured from 0",
                count(*domains, "domain"),
                min_domains.unwrap_or(1)
            )
        }
        Floor::Domain { value, barred: None } => format!("{head}, {value} has {minimum}"),
        Floor::Domain { value, barred: Some(barred) } => {
            let (why, field) = match barred {
                Barred::ByTaints => ("has only cordoned, tainted or lost nodes", "nodeTaintsPolicy"),
                Barred::ByNodeAffinity => ("is ruled out by node affinity", "nodeAffinityPolicy"),
            };
            format!(
                "{head}, {value} has {minimum}{BREAK}{value} {why}, yet counts toward the skew unless {field} is Honor"
            )
        }
    }
}

fn pod_affinity(
    cluster: &Cluster,
    pod: &Pod,
    nodes: &NodeSet,
    term: &PodAffinityTerm,
    has_key: bool,
    matches: usize,
) -> String {
    let (key, home) = (&term.topology_key, &pod.metadata.namespace);
    if !has_key {
        return format!("its pod affinity is by {key}; {}", lacking(cluster, nodes, key));
    }
    let head = format!("its pod affinity wants a pod with {} in the same {key}", selector(term));
    let selected = cluster
        .selected_by(term, home)
        .filter(|member| !member.pod.is_finished() && !member.pod.is_same(pod));
    let (placed, unplaced): (Vec<_>, Vec<_>) = selected.partition(|member| member.node.is_some());
    let anywhere = PodAffinityTerm { namespace_selector: Some(LabelSelector::default()), ..term.clone() };
    let detail = match (placed.first(), unplaced.first()) {
        (Some(_), _) if matches == 0 => {
            "such pods run, but one and the same pod must match every term".into()
        }
        (Some(_), _) => format!(
            "those run only on {}",
            truncated_list(placed.iter().map(|member| &member.pod.node).unique().ordered(), 3)
        ),
        (None, Some(member)) => {
            format!("none runs: {} is Pending too", typed_name(&member.pod.metadata.reference()))
        }
        (None, None) => match cluster.selected_by(&anywhere, home).find(|member| member.node.is_some()) {
            Some(member) => format!(
                "one runs in namespace {}, which the term's namespaces leave out",
                member.pod.metadata.namespace
            ),
            None => "there is no such pod".into(),
        },
    };
    format!("{head}{BREAK}{detail}")
}
