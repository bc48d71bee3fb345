//! `--each`, `audit` and `shrink` agree with the drain or the outage of a single node.

use super::*;
use crate::{
    analysis::{
        drain::{self, PodOutcome, Verdict},
        explain::Subject,
    },
    model::ZONE,
    simulation::RemovalVerdict,
};

#[test]
fn each_agrees_with_the_single_drain() {
    holds(&["Completes", "Strands", "Blocked"], |World { cluster, .. }, seen| {
        for event in [Disruption::Drain, Disruption::Outage] {
            for step in ask(plan(&all_nodes(cluster), event.clone(), Pace::Each(None)), cluster).0.steps {
                let alone = ask(plan(&step.nodes, event.clone(), Pace::AtOnce), cluster).0.verdict();
                assert_eq!(step.verdict(), alone, "{event:?} of {:?}", step.nodes);
                seen.insert(format!("{alone:?}"));
            }
        }
    });
}

#[test]
fn the_nodes_needed_under_each_serve_every_step() {
    holds(&["more nodes cure it"], |World { cluster, .. }, seen| {
        let lose_each_zone = |cluster: &Cluster| {
            ask(plan(&all_nodes(cluster), Disruption::Outage, Pace::Each(Some(ZONE.into()))), cluster).0
        };
        let (found, mut larger) = (lose_each_zone(cluster), cluster.clone());
        if !found.nodes_needed.is_empty() {
            found.nodes_needed.iter().for_each(|(template, count)| _ = template.add_to(&mut larger, *count));
            let again = lose_each_zone(&larger);
            assert!(again.nodes_needed.is_empty(), "it needs still more");
            seen.extend((again.verdict() == Verdict::Completes).then(|| "more nodes cure it".into()));
        }
    });
}

#[test]
fn shrink_agrees_with_the_single_drain() {
    holds(&["Delete", "Keep"], |World { cluster, .. }, seen| {
        let found = shrink(cluster, &all_nodes(cluster)).0;
        for node in &found.nodes {
            let completes = ask(drain_of(node.node), cluster).0.verdict() == Verdict::Completes;
            let has_own_cause = node.removal.keeps.iter().any(|cause| cause.code() == "local-volume");
            let verdict = node.removal.verdict();
            assert_eq!(verdict == RemovalVerdict::Delete, completes && !has_own_cause, "node {}", node.node);
            seen.insert(format!("{verdict:?}"));
        }
        let together = plan(&found.together.removable, Disruption::Drain, Pace::AtOnce);
        assert_eq!(drain::simulate(cluster, &together).verdict(), Verdict::Completes);
    });
}

#[test]
fn audit_agrees_with_the_single_drain() {
    holds(&["survives", "does not survive", "not evictable"], |World { cluster, .. }, seen| {
        for workload in audit(cluster).0.workloads {
            let nodes: BTreeSet<_> =
                workload.pods.iter().filter_map(|pod| cluster.node_index.id(&pod.node)).collect();
            // A Pending replica may start during the drain, and so lift the budget that blocks it now.
            let is_whole = cluster.active_pods_under(&workload.owner).iter().all(|pod| !pod.is_pending());
            if workload.evictable.answer() == Some(false) && is_whole {
                for node in &nodes {
                    let verdict = ask(drain_of(*node), cluster).0.verdict();
                    assert_eq!(verdict, Verdict::Blocked, "{} on node {node}", workload.owner.name);
                }
                seen.insert("not evictable".into());
            }
            let is_harmed_by = |node: &NodeId| {
                let lost = ask(plan(&[*node], Disruption::Outage, Pace::AtOnce), cluster).0;
                let mut own = lost
                    .results()
                    .filter(|result| cluster.owner_or_self(&result.pod.metadata) == workload.owner);
                (nodes.len() == 1 && nodes.contains(node))
                    || own.any(|result| matches!(result.outcome, PodOutcome::Pending(_) | PodOutcome::Lost))
            };
            let survives = !all_nodes(cluster).iter().any(is_harmed_by);
            let scope = Scope { subjects: vec![Subject::Owner(workload.owner.clone())], ..everything() };
            let named = ask(AuditQuestion { scope, ..audit_question(&Gate::default()) }, cluster).0;
            assert_eq!(named.workloads[0].node.answer(), Some(survives), "{} by name", workload.owner.name);
            assert_eq!(workload.node.answer(), Some(survives), "{}", workload.owner.name);
            seen.insert(if survives { "survives" } else { "does not survive" }.into());
        }
    });
}
