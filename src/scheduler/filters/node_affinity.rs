//! NodeAffinity, which also covers `nodeSelector`, and NodeName.

use super::{Check, Subject};
use crate::{
    cluster::Cluster,
    model::{LabelSelector, Meta, Node, NodeSelector, NodeSelectorTerm, Operator, Requirement},
    scheduler::{Reason, Unmet},
};

pub fn node_name<'a>(Subject { cluster, pod, .. }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let wanted = &pod.spec.node_name;
    if !wanted.is_empty() {
        let others = cluster.all_nodes().clone().minus(&cluster.node_index.id(wanted).into_iter().collect());
        checks.push(Check::rejecting(others, |_| Reason::NodeName(wanted.clone())));
    }
}

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, profile } = subject;
    if let Some(added) = &profile.added_affinity.required {
        require(cluster, added, Reason::AddedAffinity, checks);
    }
    for wanted in LabelSelector::of(&pod.spec.node_selector).requirements() {
        let rejected = cluster.all_nodes().clone().minus(&cluster.node_index.meeting(&wanted));
        checks.push(Check::rejecting(rejected, move |_| Reason::NodeSelector(wanted.clone())));
    }
    if let Some(selector) = &pod.spec.affinity().node_affinity.required {
        require(cluster, selector, Reason::NodeAffinity, checks);
    }
}

/// What is left of the plugin where only its filter is disabled: it still narrows the nodes to those that a pod names.
pub fn only_named_nodes<'a>(Subject { cluster, pod, .. }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Some(names) = pod.spec.named_nodes() else { return };
    let requirement = Requirement::new("metadata.name", Operator::In, names.into_iter().cloned());
    let others = cluster.all_nodes().clone().minus(&cluster.node_index.meeting_field(&requirement));
    let unmet = Unmet { requirement, expression: None };
    checks.push(Check::rejecting(others, move |_| Reason::NodeAffinity(vec![vec![unmet.clone()]])));
}

fn require<'a>(
    cluster: &'a Cluster,
    selector: &'a NodeSelector,
    reason: fn(Vec<Vec<Unmet>>) -> Reason,
    checks: &mut Vec<Check<'a>>,
) {
    let unmet_on =
        move |node| selector.node_selector_terms.iter().map(|term| unmet(term, cluster.node(node))).collect();

    // Nodes are grouped by the requirement that they fail, so that a group's reason holds for each node.
    let mut parts = vec![cluster.all_nodes().clone().minus(&cluster.node_index.matching(selector))];
    for wanted in selector.node_selector_terms.iter().flat_map(|term| &term.match_expressions) {
        let meeting = cluster.node_index.meeting(wanted);
        let halves = parts.into_iter().flat_map(|part| [part.clone().and(&meeting), part.minus(&meeting)]);
        parts = halves.filter(|part| !part.is_empty()).collect();
    }
    for part in parts {
        checks.push(Check::rejecting(part, move |nodes| {
            reason(nodes.first().map(unmet_on).unwrap_or_default())
        }));
    }
}

fn unmet(term: &NodeSelectorTerm, node: &Node) -> Vec<Unmet> {
    let Meta { name, labels, .. } = &node.metadata;
    let fields = term.match_fields.iter().map(|wanted| (wanted, None, Some(name)));
    let expressions = term.match_expressions.iter().enumerate();
    fields
        .chain(expressions.map(|(index, wanted)| (wanted, Some(index), labels.get(&wanted.key))))
        .filter(|(wanted, _, value)| !wanted.accepts(*value))
        .map(|(wanted, expression, _)| Unmet { requirement: wanted.clone(), expression })
        .collect()
}
