//! Verdicts are the same with shortcuts and without, and a limit that changes one says so.

use itertools::Itertools;

use super::*;
use crate::{
    analysis::drain::Verdict,
    cluster::Profiles,
    generator::profiles,
    limits::Limits,
    model::{SchedulerConfig, ZONE},
};

fn with(cluster: &Cluster, limits: Limits) -> Cluster {
    let mut cluster = cluster.clone();
    cluster.limits = limits.into();
    cluster
}

fn plans(cluster: &Cluster) -> Vec<Plan> {
    let nodes = all_nodes(cluster);
    let mut plans = nodes.iter().map(|node| drain_of(*node)).collect_vec();
    plans.extend([
        plan(&nodes[..2], Disruption::Drain, Pace::AtOnce),
        plan(&nodes, Disruption::Outage, Pace::Each(Some(ZONE.into()))),
        plan(&nodes[..3], Disruption::Drain, crate::analysis::drain::tests::one_at_a_time(0, false)),
    ]);
    plans
}

/// One line for each verdict of each command.
fn verdicts(cluster: &Cluster, manifest: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for plan in plans(cluster) {
        let name = format!("{:?} of {:?} {:?}", plan.event, plan.nodes, plan.pace);
        let found = ask(plan, cluster).0;
        let order_decides = found.steps.iter().map(|step| step.order_decides).collect_vec();
        lines.push(format!("{name}: order decides {order_decides:?}, {:?}", found.verdict()));
    }
    let (explained, mark) = explain(cluster);
    lines.push(format!("explain: {mark:?}, {} placed", explained.together.placed));
    lines.extend(audit(cluster).0.workloads.iter().map(|workload| {
        let answers = [
            workload.comes_back.answer(),
            workload.evictable.answer(),
            workload.node.answer(),
            workload.zone.answer(),
        ];
        let rollout = workload.next_rollout.as_ref().map(|rollout| rollout.verdict);
        format!("audit of {}: {answers:?} {rollout:?}", workload.owner.name)
    }));
    let nodes = shrink(cluster, &all_nodes(cluster)).0.nodes;
    lines.extend(nodes.iter().map(|node| format!("shrink of {}: {:?}", node.node, node.removal.verdict())));
    let (checked, mark) = check(cluster, manifest);
    lines.extend(checked.placement.workloads.iter().flat_map(|workload| &workload.result).map(|result| {
        let (headroom, next) = (
            result.headroom.as_ref().map(|room| room.count),
            result.next_rollout.as_ref().map(|next| next.verdict),
        );
        format!(
            "check: {mark:?}, {} placed, {headroom:?} more, {:?}, next {next:?}",
            result.placed, result.rollout.verdict
        )
    }));
    lines
}

#[test]
fn a_shortcut_never_changes_a_verdict() {
    holds(&["Completes", "Strands", "Blocked"], |world, seen| {
        let exact = verdicts(&with(&world.cluster, Limits::exact()), &world.manifest);
        for (fast, exact) in verdicts(&world.cluster, &world.manifest).iter().zip_eq(&exact) {
            assert_eq!(fast, exact);
            seen.extend(fast.rsplit(' ').next().map(String::from));
        }
    });
}

#[test]
fn a_shortcut_never_changes_a_verdict_under_a_profile() {
    holds(&["Completes", "Strands"], |world, seen| {
        let config =
            SchedulerConfig::decode(profiles::configuration(&profiles::profile(world.seed))).unwrap();
        let mut cluster = world.cluster.clone();
        cluster.profiles = Profiles::given(&config).into();
        let fast = verdicts(&cluster, &world.manifest);
        assert_eq!(fast, verdicts(&with(&cluster, Limits::exact()), &world.manifest));
        seen.extend(fast.iter().filter_map(|line| line.rsplit(' ').next().map(String::from)));
    });
}

#[test]
fn a_limit_that_hides_a_block_takes_the_tick_away() {
    holds(&["the limit hid a block"], |world, seen| {
        let limited = with(&world.cluster, Limits { order_search_effort: 1, ..Limits::default() });
        for plan in plans(&world.cluster) {
            let (found, mark) = ask(plan.clone(), &limited);
            let is_cut_short = found.steps.iter().any(|step| step.assumptions.has_untried_orders);
            if found.verdict() == Verdict::Completes
                && ask(plan, &world.cluster).0.verdict() != Verdict::Completes
            {
                assert!(is_cut_short && mark != Mark::Good);
                seen.insert("the limit hid a block".into());
            }
        }
    });
}
