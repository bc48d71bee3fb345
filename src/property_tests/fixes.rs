//! Every fix of every command cures what it claims, and harms no other pod without saying so.

use itertools::Itertools;

use super::*;
use crate::{
    analysis::{drain, rollout, shrink::causes},
    fixes::{self, Action, Benefit, Edit, Fix, Wanted},
    model::{Object, Ref},
    simulation::{AppliedWorkload, Ending, NodeTemplate, Simulation},
};

/// Makes a fix's edits as a user would, with none of the code that proved it. `input` is applied along with them.
fn after(cluster: &Cluster, fix: &Fix, input: Option<&AppliedWorkload>) -> Cluster {
    let (mut simulation, mut applied) = (Simulation::new(cluster), Vec::from_iter(input.cloned()));
    let mut deleted = Vec::new();
    for Edit { before, after } in &fix.edits {
        match (before, after) {
            (Some(Object::Pod(pod)), None) => deleted.push(pod.clone()),
            (Some(object), None) => simulation.cluster.delete(&object.metadata().reference()),
            (None, Some(Object::Node(node))) => {
                _ = NodeTemplate::from_node(cluster, node, None).add_to(&mut simulation.cluster, 1)
            }
            (_, Some(object)) => match object.workload() {
                Some(workload) => {
                    let old = before.as_ref().and_then(Object::workload);
                    let is_input = input.is_some_and(|input| input.name() == workload.metadata.reference());
                    let is_changed = old.is_some_and(|old| old.template() != workload.template())
                        || (is_input && input.unwrap().is_changed);
                    applied.retain(|earlier| earlier.name() != workload.metadata.reference());
                    applied.push(AppliedWorkload {
                        is_changed,
                        ..AppliedWorkload::unchanged(cluster, object).unwrap()
                    });
                }
                None => simulation.cluster.put(object.clone()),
            },
            (None, None) => {}
        }
    }
    for step in fix.steps.iter().filter(|step| step.action == Action::Restart) {
        let Benefit::Drain { plan, .. } = &fix.benefit else { unreachable!() };
        plan.nodes
            .iter()
            .for_each(|node| drain::disrupt_node(&mut simulation.cluster, *node, &Disruption::Drain));
        let workload = AppliedWorkload::unchanged(cluster, &cluster.find(&step.subject).unwrap()).unwrap();
        applied.push(AppliedWorkload { is_changed: true, ..workload });
    }
    applied.iter().for_each(|workload| simulation.apply(workload));
    deleted.iter().for_each(|pod| simulation.end(pod, Ending::Deleted));
    simulation.settle();
    simulation.cluster
}

fn running(cluster: &Cluster, owner: &Ref) -> usize {
    cluster.active_pods_under(owner).into_iter().filter(|pod| !pod.is_pending()).count()
}

/// No workload but the fix's subject has fewer running pods, unless the fix names them as preempted.
#[track_caller]
fn assert_harmless(before: &Cluster, after: &Cluster, fix: &Fix, subject: Option<&Ref>) {
    for owner in before
        .pods
        .iter()
        .map(|pod| before.owner_or_self(&pod.metadata))
        .unique()
        .filter(|owner| Some(owner) != subject)
    {
        let is_own = |victim: &&Ref| victim.name.starts_with(owner.name.as_str());
        let named = fix.preempts.iter().filter(is_own).count();
        assert!(
            running(after, &owner) + named >= running(before, &owner),
            "{:?} harms {}",
            fix.steps,
            owner.name
        );
    }
}

#[test]
fn a_fix_of_explain_runs_the_pods_that_it_says() {
    holds(&["a fix"], |World { cluster, .. }, seen| {
        let found = explain(cluster).0;
        let fixes = fixes::for_explanation(cluster, &found, Wanted::all(&found));
        for (name, fix) in
            fixes.pods.iter().flat_map(|(name, fixes)| fixes.found.iter().map(move |fix| (name, fix)))
        {
            let Benefit::Pods { placed: Some((placed, _)), .. } = fix.benefit else {
                panic!("{:?}", fix.steps)
            };
            let owner =
                cluster.owner_or_self(&cluster.pods.get(&name.namespace, &name.name).unwrap().metadata);
            let unchanged = AppliedWorkload::unchanged(cluster, &cluster.find(&owner).unwrap());
            let after = after(cluster, fix, unchanged.as_ref());
            assert!(
                running(&after, &owner) >= running(cluster, &owner) + placed,
                "{:?} for {}",
                fix.steps,
                name.name
            );
            assert_harmless(cluster, &after, fix, None);
            seen.insert("a fix".into());
        }
    });
}

#[test]
fn a_fix_of_a_drain_gives_the_verdict_that_it_says() {
    holds(&["Completes", "a partial fix"], |World { cluster, .. }, seen| {
        for plan in all_nodes(cluster).into_iter().take(3).map(drain_of) {
            let found = drain::simulate(cluster, &plan);
            for fix in fixes::for_drain(cluster, &plan, &found).found {
                let Benefit::Drain { plan, verdict, cured, uncured } = &fix.benefit else { unreachable!() };
                let after = after(cluster, &fix, None);
                let again = drain::simulate(&after, plan);
                assert_eq!(again.verdict(), *verdict, "{:?} for {:?}", fix.steps, plan.nodes);
                for result in
                    again.results().filter(|result| result.outcome.verdict() > drain::Verdict::Completes)
                {
                    let owner = after.owner_or_self(&result.pod.metadata);
                    assert!(
                        uncured.contains(&owner) && !cured.contains(&owner),
                        "{:?} leaves {}",
                        fix.steps,
                        owner.name
                    );
                }
                assert_harmless(cluster, &after, &fix, None);
                seen.extend(
                    [format!("{verdict:?}")]
                        .into_iter()
                        .chain((*verdict > drain::Verdict::Completes).then(|| "a partial fix".into())),
                );
            }
        }
    });
}

#[test]
fn a_fix_of_a_manifest_runs_its_replicas() {
    holds(&["a fix"], |World { cluster, manifest, .. }, seen| {
        for result in
            check(cluster, manifest).0.placement.workloads.iter().flat_map(|workload| &workload.result)
        {
            for fix in fixes::for_manifest(result).found {
                let (name, after) =
                    (result.applied.name(), after(&result.before, &fix, Some(&result.applied)));
                let replicas = after.workload(&name).unwrap().replicas();
                assert_eq!(running(&after, &name), replicas, "{:?}", fix.steps);
                assert!(
                    after.active_pods_under(&name).iter().all(|pod| !after.is_stale(pod)),
                    "{:?} is stuck",
                    fix.steps
                );
                assert_harmless(cluster, &after, &fix, Some(&name));
                seen.insert("a fix".into());
            }
        }
    });
}

#[test]
fn a_fix_of_an_audit_removes_its_finding() {
    holds(&["not-coming-back", "not-evictable", "node-loss"], |World { cluster, .. }, seen| {
        let (found, gate) = (audit(cluster).0, Gate::default());
        let issues = audit_question(&gate).issues(cluster, &found);
        for (at, fixes) in fixes::for_audit(cluster, &found, &issues, (0..issues.len()).collect()).0 {
            let (owner, code) = (&issues[at].workload.owner, issues[at].problem.code());
            for fix in &fixes.found {
                let after = after(cluster, fix, None);
                let again = audit(&after).0;
                let workload = again.workloads.iter().find(|workload| workload.owner == *owner).unwrap();
                let passes = match code.name() {
                    "not-coming-back" => workload.comes_back.answer(),
                    "not-evictable" => workload.evictable.answer(),
                    "node-loss" => workload.node.answer(),
                    "zone-loss" => workload.zone.answer(),
                    _ => workload
                        .next_rollout
                        .as_ref()
                        .map(|rollout| rollout.verdict != rollout::Verdict::Stuck),
                };
                assert_eq!(passes, Some(true), "{:?} for {code} of {}", fix.steps, owner.name);
                assert_harmless(cluster, &after, fix, Some(owner));
                seen.insert(code.name().into());
            }
        }
    });
}

#[test]
fn a_fix_of_shrink_frees_the_nodes_that_it_says() {
    holds(&["a freed node"], |World { cluster, .. }, seen| {
        let found = shrink(cluster, &all_nodes(cluster)).0;
        let causes = causes(cluster, &found.nodes);
        for (cause, fixes) in causes.iter().zip(fixes::for_shrink(cluster, &causes).0) {
            for fix in &fixes.found {
                let Benefit::Nodes(freed, _) = fix.benefit else { unreachable!() };
                let after = after(cluster, fix, None);
                let again = shrink(&after, &cause.nodes).0.nodes;
                assert_eq!(
                    again.iter().filter(|node| node.removal.keeps.is_empty()).count(),
                    freed,
                    "{:?}",
                    fix.steps
                );
                assert!(again.iter().any(|node| !cause.applies(&after, &node.removal)), "{:?}", fix.steps);
                assert_harmless(cluster, &after, fix, None);
                seen.extend((freed > 0).then(|| "a freed node".into()));
            }
        }
    });
}
