//! Fixes for `plan-upgrade`: one after another, each proved on the cluster that those before it leave.

use std::{cell::Cell, collections::BTreeSet};

use itertools::Itertools;

use super::{
    Action, Benefit, Fix, FixStep, NewNodes, Risk,
    ahead::{for_eviction, for_stranded},
    candidate::CandidateFix,
    pools,
    proof::{Goal, Proof},
    search::search,
};
use crate::{
    admission::{EvictionBlock, Refusal, webhooks},
    analysis::{
        drain::PodOutcome,
        upgrade::{self, Obstacle, ObstacleKind, Upgrade, UpgradeQuestion},
    },
    cluster::{Cluster, NodeId},
    model::{Ref, Text},
    simulation::{Simulation, Stuck, StuckCause},
    sorting::Ordered,
};

/// How many nodes of one kind are tried for one obstacle.
const NODE_COUNTS: [usize; 4] = [1, 2, 3, 6];

#[derive(Default)]
pub struct UpgradeFixes {
    /// In the order in which they are applied.
    pub steps: Vec<UpgradeFix>,
    /// The upgrade once all are applied, and the cluster that it starts from. None without steps.
    pub after: Option<(Cluster, Upgrade)>,
    pub is_cut_short: bool,
}

pub struct UpgradeFix {
    pub obstacle: Obstacle,
    /// As the earlier steps leave it.
    pub cluster: Cluster,
    pub fix: Fix,
}

/// The workloads that fail the upgrade, or that it forces past their budgets.
fn in_the_way(upgrade: &Upgrade) -> BTreeSet<Ref> {
    upgrade
        .obstacles()
        .filter(|obstacle| is_grave(obstacle))
        .map(|obstacle| obstacle.workload.clone())
        .collect()
}

fn is_grave(obstacle: &Obstacle) -> bool {
    obstacle.kind != ObstacleKind::Waits
}

pub fn for_upgrade(start: &Cluster, question: &UpgradeQuestion, found: &Upgrade) -> UpgradeFixes {
    let (mut fixes, mut tried) = (UpgradeFixes::default(), BTreeSet::new());
    let mut proofs_left =
        upgrade::affordable_runs(start, &question.nodes).min(start.limits.upgrade_fix_proofs);
    loop {
        let (cluster, now) = fixes.after.as_ref().map_or((start, found), |(cluster, now)| (cluster, now));
        let troubled = in_the_way(now);
        let mut open =
            now.obstacles().filter(|own| troubled.contains(&own.workload)).ordered_by_key(|own| own.kind);
        let Some(obstacle) = open.find(|own| tried.insert((own.kind, own.workload.clone()))) else { break };
        let goal = ClearsTheWay { start, question, troubled, obstacle, reached: Cell::default() };
        let before = CandidateFix::new(cluster);
        let mut safe =
            remedies(cluster, obstacle).into_iter().filter(|steps| Risk::of(&before, steps).is_none());
        let fix = safe.find_map(|steps| {
            fixes.is_cut_short |= proofs_left == 0;
            proofs_left = proofs_left.checked_sub(1)?;
            let fix =
                search(&before, [steps], &goal).found.into_iter().next().filter(|fix| fix.risk.is_none());
            fix.zip(goal.reached.take())
        });
        if let Some((fix, reached)) = fix {
            let step = UpgradeFix { obstacle: obstacle.clone(), cluster: cluster.clone(), fix };
            fixes.steps.push(step);
            fixes.after = Some(reached);
        }
    }
    if let Some((cluster, upgrade)) = &mut fixes.after {
        upgrade.find_fastest_paces(cluster);
    }
    fixes
}

/// A node that is added before the upgrade has the old version too.
fn with_new_nodes(start: &Cluster, question: &UpgradeQuestion, cluster: &Cluster) -> UpgradeQuestion {
    let chosen = question.nodes.iter().map(|node| start.node(*node).pool()).unique().collect_vec();
    let new = cluster.all_nodes().clone().minus(start.all_nodes());
    let new = new.iter().filter(|node| chosen.contains(&cluster.node(*node).pool()));
    UpgradeQuestion { nodes: question.nodes.iter().copied().chain(new).collect(), ..question.clone() }
}

/// The least harmful first.
fn remedies(cluster: &Cluster, Obstacle { result, after, closed, .. }: &Obstacle) -> Vec<Vec<FixStep>> {
    let stuck = match &result.outcome {
        PodOutcome::Blocked(EvictionBlock::DeadWebhook(dead)) => {
            return second_backend(cluster, &dead.service.namespace, &dead.service.name);
        }
        PodOutcome::Blocked(block) => return for_eviction(cluster, &result.pod, block),
        PodOutcome::Pending(Stuck { cause: StuckCause::Refused(refusals), .. })
            if let [Refusal::DeadWebhook(dead), ..] = &refusals[..] =>
        {
            return second_backend(cluster, &dead.service.namespace, &dead.service.name);
        }
        PodOutcome::Pending(stuck) | PodOutcome::Waits(_, stuck) => stuck,
        _ => return Vec::new(),
    };
    let own = cluster.node_index.id(&result.pod.node).or_else(|| closed.first());
    let full = stuck.merely_full().filter_map(|nodes| nodes.and(cluster.all_nodes()).first());
    let models = own
        .into_iter()
        .chain(full)
        .filter(|node| stuck.is_unschedulable() && cluster.all_nodes().contains(*node));
    let add = |(count, like): (usize, NodeId)| {
        vec![Action::AddNodes(NewNodes {
            like: cluster.node_name(like).clone(),
            count,
            ..NewNodes::default()
        })]
    };
    let nodes = NODE_COUNTS.into_iter().cartesian_product(models.unique().take(2).collect_vec()).map(add);
    let for_room = pools::remedies_if_counted_on(after, stuck).into_iter().chain(nodes);
    for_room.map(|actions| FixStep::all(&Ref::default(), actions)).chain(for_stranded(after, stuck)).collect()
}

/// A webhook that fails closed needs a backend that outlasts each wave.
fn second_backend(cluster: &Cluster, namespace: &Text, service: &Text) -> Vec<Vec<FixStep>> {
    let backends = webhooks::backends(cluster, namespace, service);
    let owner = backends.first().map(|pod| cluster.owner_or_self(&pod.metadata));
    Vec::from_iter(owner.and_then(|owner| super::replicas::more_replicas(cluster, &owner, 1)))
}

/// The goal that this obstacle's workload is no longer in the way, and that no other is instead.
struct ClearsTheWay<'a> {
    start: &'a Cluster,
    question: &'a UpgradeQuestion,
    troubled: BTreeSet<Ref>,
    obstacle: &'a Obstacle,
    /// Where the last fix that met the goal leads.
    reached: Cell<Option<(Cluster, Upgrade)>>,
}

impl Goal for ClearsTheWay<'_> {
    fn ask_again(&self, _: &CandidateFix, settled: &Simulation) -> Proof {
        let cluster = &settled.cluster;
        let question = with_new_nodes(self.start, self.question, cluster);
        let is_fatal = |met: &Obstacle| {
            is_grave(met)
                && (met.workload == self.obstacle.workload || !self.troubled.contains(&met.workload))
        };
        let Some(now) = upgrade::at_todays_pace(cluster, &question, &is_fatal) else {
            return Proof::default();
        };
        let cured = self.troubled.difference(&in_the_way(&now)).cloned().collect();
        self.reached.set(Some((cluster.clone(), now)));
        Proof { benefit: Some(Benefit::Upgrade { cured }), ..Proof::default() }
    }
}
