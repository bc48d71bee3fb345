//! Whom a pod would preempt, or why its priority does not help.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    analysis::explain::{PodFinding, Verdict},
    cluster::Cluster,
    escape::BREAK,
    model::{Meta, Pod, Ref, Text},
    report::document::Document,
    scheduler::{NoPreemption, Preemption, Victim},
    sorting::Ordered,
    words::{count, name_from, truncated_list},
};

/// Victims listed before `-o wide` is needed.
const MAX_VICTIMS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PreemptionData<'a> {
    node: &'a Text,
    victims: Vec<Ref>,
    broken_budgets: Vec<Ref>,
}

pub(super) fn data<'a>(cluster: &'a Cluster, found: &PodFinding) -> Option<PreemptionData<'a>> {
    let Preemption { node, victims, .. } = found.preemption()?;
    let budgets = victims.iter().flat_map(|victim| &victim.breaks);
    Some(PreemptionData {
        node: cluster.node_name(*node),
        victims: victims.iter().map(|victim| victim.pod.metadata.reference()).collect(),
        broken_budgets: budgets.map(|budget| budget.metadata.reference()).unique().collect(),
    })
}

pub(super) fn verdict(cluster: &Cluster, found: &PodFinding) -> String {
    let Some(Preemption { node, victims, under_way }) = found.preemption() else { return String::new() };
    let (node, pods) = (cluster.node_name(*node), count(victims.len(), "pod"));
    match (under_way, found.overdue) {
        (true, _) => format!("It has preempted {pods} on {node}, and waits for the room."),
        (_, true) => format!("It could preempt {pods} on {node}, yet the scheduler has not done so."),
        _ => format!("It would preempt {pods} on {node}."),
    }
}

pub(super) fn render(cluster: &Cluster, found: &PodFinding, wide: bool, document: &mut Document) {
    let pod = &found.pod;
    if let Some(Preemption { victims, .. }) = found.preemption() {
        let shown = if wide || victims.len() == MAX_VICTIMS + 1 { victims.len() } else { MAX_VICTIMS };
        // A broken budget must not be among the rows that are cut.
        let listed = victims.iter().ordered_by_key(|victim| victim.breaks.is_none()).take(shown);
        let rest =
            (victims.len() > shown).then(|| [format!("+{} more", victims.len() - shown), String::new()]);
        document.table(["VICTIM", "BECAUSE"], listed.map(|victim| row(pod, victim)).chain(rest));
    } else if found.verdict == Verdict::Blocked
        && let Some(Some(Err(reason))) = found.fit.as_ref().map(|fit| &fit.preemption)
        && let Some(line) = why_not(cluster, pod, reason)
    {
        document.paragraph(line);
    }
}

fn row(pod: &Pod, Victim { pod: victim, breaks }: &Victim) -> [String; 2] {
    let name = |meta: &Meta| name_from(&pod.metadata.namespace, &meta.reference());
    let budget = breaks.as_ref().map(|budget| {
        format!(
            "{BREAK}this breaks budget {}, which preemption honours only if it can",
            name(&budget.metadata)
        )
    });
    let (low, high) = (victim.spec.priority(), pod.spec.priority());
    [name(&victim.metadata), format!("its priority {low} is below {high}{}", budget.unwrap_or_default())]
}

fn why_not(cluster: &Cluster, pod: &Pod, reason: &NoPreemption) -> Option<String> {
    let priority = pod.spec.priority();
    let why = match reason {
        NoPreemption::NoneLower => return None,
        NoPreemption::Never => "its preemptionPolicy is Never".into(),
        NoPreemption::Disabled if cluster.has_unknown_scheduler(&pod.spec) => return None,
        NoPreemption::Disabled => "its scheduler's profile has DefaultPreemption disabled".into(),
        NoPreemption::NotHelpful => "removing pods would open no node".into(),
        NoPreemption::NoVictims => {
            format!("the nodes that it could use have no pod below priority {priority}")
        }
        NoPreemption::NotEnough => format!("no node fits even without its pods below priority {priority}"),
        NoPreemption::Stuck(victim) => {
            let Pod { metadata, node, .. } = &**victim;

            let held = match &*metadata.finalizers {
                [] if cluster.is_on_failed_node(victim) => ", which is not ready".into(),
                [] => String::new(),
                finalizers => format!(", held by finalizer {}", truncated_list(finalizers, 2)),
            };
            let name = name_from(&pod.metadata.namespace, &metadata.reference());
            format!("its victim {name} is stuck terminating on {node}{held}")
        }
    };
    Some(format!("Preemption does not help: {why}."))
}
