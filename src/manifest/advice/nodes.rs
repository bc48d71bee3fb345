//! Preferences and tolerations that do not steer pods to any node.

use itertools::Itertools;

use super::Subject;
use crate::{
    cluster::{Cluster, NodeSet, spelling},
    findings::Code,
    manifest::{At, Checker, Severity},
    model::{HOSTNAME, Kind, NodeSelectorTerm, PodSpec, Requirement, Taint, Text},
};

/// Parts of the keys of taints that pods tolerate in order to run there as well as elsewhere.
const SHARED_POOLS: [&str; 5] =
    ["spot", "preemptible", "scalesetpriority", "CriticalAddonsOnly", "kubernetes.io/arch"];

pub(super) fn check(c: &mut Checker, one: &Subject, cluster: &Cluster) {
    let Some(pod) = one.pod_spec() else { return };
    let preferred = pod.path("affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution");
    let sees_nodes = cluster.coverage.knows_all(Kind::Node) && !cluster.all_nodes().is_empty();
    if !sees_nodes || !(preferred.is_set() || pod.get("tolerations").is_set()) {
        return;
    }
    let rules = one.node_rules();
    for (at, term) in preferred.items().zip(&rules.affinity().node_affinity.preferred) {
        unmet_preference(c, at.get("preference"), &term.preference, cluster);
    }
    if !one.behaviour().runs_on_each_node() && !has_other_node_constraints(pod, &rules) {
        tolerations(c, pod, &rules, cluster);
    }
}

fn unmet_preference(c: &mut Checker, at: At, term: &NodeSelectorTerm, cluster: &Cluster) {
    let index = &cluster.node_index;
    let wanted = || term.match_expressions.iter().chain(&term.match_fields);
    if wanted().next().is_none() || !index.matching_term(term).is_empty() {
        return;
    }
    let unmet = term.match_expressions.iter().find_position(|wanted| index.meeting(wanted).is_empty());
    let meant = unmet.and_then(|(_, Requirement { key, values, .. })| {
        let topology = index.topology(key);
        if topology.labelled.is_empty() {
            return spelling::closest_label_key(key, &index.label_keys().collect_vec()).map(Text::to_string);
        }
        let on_nodes =
            topology.labelled.iter().filter_map(|node| topology.value_of(node)).unique().collect_vec();
        let value = values.iter().find_map(|value| spelling::closest_value(value, &on_nodes))?;
        Some(format!("{key}={value}"))
    });
    let at = unmet.and_then(|(position, _)| at.get("matchExpressions").items().nth(position)).unwrap_or(at);
    let message = format!("no node has {}, so this preference has no effect", wanted().join(" and "));
    match meant {
        Some(meant) => c.warning(at, Code::UnmetPreference, message).help(format!("nodes have {meant}")),
        None => c
            .report(Severity::Note, at, Code::UnmetPreference, message)
            .help("label the nodes that are meant, or remove the preference"),
    };
}

/// Whether something other than a node selector may lead the pod to a pool.
fn has_other_node_constraints(pod: At, rules: &PodSpec) -> bool {
    let containers = pod.get("containers").items().chain(pod.get("initContainers").items());
    let mut limits = containers.flat_map(|container| container.get("resources").get("limits").entries());
    limits.any(|(resource, _)| resource.contains('/'))
        || ["nodeName", "runtimeClassName"].iter().any(|field| !pod.get(field).str().is_empty())
        || pod.get("resourceClaims").items().len() > 0
        || !rules.affinity().pod_affinity.required.is_empty()
}

fn tolerations(c: &mut Checker, pod: At, rules: &PodSpec, cluster: &Cluster) {
    let index = &cluster.node_index;
    let open = index.allowed_for(rules).minus(&index.tainted_against(rules));
    let elsewhere = open.clone().minus(&index.tainted_against(&PodSpec::default()));
    if elsewhere.is_empty() || rules.tolerations.iter().any(|toleration| toleration.key.is_empty()) {
        return;
    }
    let is_dedicated = |taint: &Taint| {
        taint.bars_scheduling()
            && !taint.is_system()
            && !SHARED_POOLS.iter().any(|part| taint.key.contains(part))
    };
    let is_preferred = |pool: &NodeSet| {
        let mut preferred = rules.affinity().node_affinity.preferred.iter();
        preferred.any(|term| index.matching_term(&term.preference).overlaps(pool))
    };
    for (at, toleration) in pod.get("tolerations").items().zip(&rules.tolerations) {
        let mut pools =
            index.taints().filter(|(taint, _)| toleration.tolerates(taint) && is_dedicated(taint));
        let Some((taint, pool)) = pools.find(|(_, pool)| pool.overlaps(&open)) else { continue };
        if is_preferred(pool) {
            continue;
        }
        let help = match pool_label(pool, &elsewhere, cluster) {
            Some((key, value)) => {
                format!("to keep them there, add nodeSelector: {{{key}: {:?}}}", value.as_str())
            }
            None => "to keep them there, label those nodes and add a nodeSelector for the label".into(),
        };
        let message = format!(
            "its pods tolerate {taint}, but nothing draws them to those nodes: they can also run on {} without it",
            elsewhere.len()
        );
        c.report(Severity::Note, at, Code::TolerationWithoutSelector, message).help(help);
    }
}

/// A label that the whole pool has, and none of the other nodes.
fn pool_label<'a>(pool: &NodeSet, others: &NodeSet, cluster: &'a Cluster) -> Option<(&'a Text, &'a Text)> {
    let labels = cluster.node(pool.first()?).metadata.labels.iter();
    let telling = labels.filter(|(key, value)| {
        let having = cluster.node_index.meeting(&Requirement::equals(key, value));
        *key != HOSTNAME && !having.overlaps(others) && pool.clone().minus(&having).is_empty()
    });
    telling.min_by_key(|(key, _)| key.contains("kubernetes.io/"))
}
