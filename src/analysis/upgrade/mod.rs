//! Will an upgrade of these nodes finish, how fast can it go, and what goes down meanwhile?

mod by_hand;
mod exposure;
mod landings;
mod managed;
mod margin;
mod pools;
mod question;
mod result;
mod run;
mod sentences;
#[cfg(test)]
mod tests;
mod timing;
pub mod upgraders;

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use managed::Managed;
pub use pools::{Pool, UpgradePace};
pub use result::*;
pub use run::affordable_runs;
use run::{Run, Setting, wave_plan};
pub use sentences::{span, waits_for_wave};
pub use timing::{ASSUMED_START, Seconds};
use upgraders::Upgrader;

use super::{
    audit::Stake,
    drain::{DrainResult, Series},
};
use crate::{
    cluster::{Cluster, NodeId},
    model::{IntOrPercent, Ref},
    parallel,
    sorting::Ordered,
};

/// What the cluster cannot show.
#[derive(Clone, Default)]
pub struct UpgradeOptions {
    pub upgrader: Option<&'static Upgrader>,
    pub surge: Option<IntOrPercent>,
    pub max_unavailable: Option<IntOrPercent>,
    /// In seconds.
    pub drain_timeout: Option<i64>,
}

#[derive(Clone)]
pub struct UpgradeQuestion {
    pub nodes: Vec<NodeId>,
    pub options: UpgradeOptions,
    /// The subcommand and its own arguments, to ask again.
    pub arguments: Vec<String>,
}

/// What it takes to find the fastest pace of a pool that an upgrader manages.
pub(crate) struct Unpaced {
    /// Its place in `Upgrade::pools`.
    pool: usize,
    start: Series,
    today: Run,
}

pub fn plan(cluster: &Cluster, question: &UpgradeQuestion) -> Upgrade {
    let mut upgrade = at_todays_pace(cluster, question, &|_| false).expect("no obstacle ends the planning");
    upgrade.find_fastest_paces(cluster);
    upgrade
}

impl Upgrade {
    /// Completes what `at_todays_pace` has found on the same cluster.
    pub fn find_fastest_paces(&mut self, cluster: &Cluster) {
        let setting = Setting::of(cluster);
        let found = parallel::map(std::mem::take(&mut self.unpaced), |Unpaced { pool, start, today }| {
            (pool, Managed::new(&setting, &self.pools[pool].pool, &start).fastest(&today))
        });
        for (pool, (fastest, is_cut_short)) in found {
            self.pools[pool].fastest = fastest;
            self.is_cut_short |= is_cut_short;
        }
    }
}

/// The pools go one after another. One that fails leaves the cluster to the next as it found it.
///
/// It gives up as soon as it meets an obstacle that `is_fatal`, which mostly takes only a few orders of one pool.
pub fn at_todays_pace(
    cluster: &Cluster,
    question: &UpgradeQuestion,
    is_fatal: &dyn Fn(&Obstacle) -> bool,
) -> Option<Upgrade> {
    let setting = Setting::of(cluster);
    let pools = pools::recognise(cluster, &question.nodes, &question.options);
    // Workers that are drained by hand share their waves, whatever their pools.
    let (by_hand, managed): (Vec<_>, Vec<_>) =
        pools.into_iter().partition(|pool| pool.upgrader.is_manual() && !pool.is_control_plane);
    let groups = managed.into_iter().map(|pool| vec![pool]).chain((!by_hand.is_empty()).then_some(by_hand));

    let mut upgrade = Upgrade {
        pools: Vec::new(),
        waves: Vec::new(),
        drains: DrainResult::of(Vec::new()),
        outages: Vec::new(),
        is_cut_short: false,
        unmeasured: 0,
        unpaced: Vec::new(),
    };
    let (mut reached, mut all) = (None, Run::default());
    for members in groups {
        let nodes = members.iter().flat_map(|pool| pool.nodes.iter().copied()).collect();
        let whole = Pool { nodes, ..members[0].clone() };
        let start = reached.take().unwrap_or_else(|| Series::new(cluster, &wave_plan(&whole)));
        let (mut run, after) = if whole.upgrader.is_manual() {
            let planned = by_hand::plan(&setting, &whole, &members, &start, is_fatal);
            upgrade.is_cut_short |= planned.is_cut_short;
            (planned.run, planned.after)
        } else {
            let managed = Managed::new(&setting, &whole, &start);
            let worst = managed.screen(whole.pace);
            if worst.run.obstacles.values().any(is_fatal) {
                return None;
            }
            let worst = managed.confirm(whole.pace, worst);
            upgrade.is_cut_short |= worst.is_cut_short;
            upgrade.unpaced.push(Unpaced {
                pool: upgrade.pools.len(),
                start: start.clone(),
                today: worst.run.without_steps(),
            });
            (worst.run, worst.after)
        };
        if run.obstacles.values().any(is_fatal) {
            return None;
        }
        let is_stuck = run.obstacles.keys().any(|(kind, _)| kind.is_stuck());
        reached = Some(if is_stuck { start } else { after });
        let is_shared = members.len() > 1;
        for (at, pool) in members.into_iter().enumerate() {
            let owns = |obstacle: &Obstacle| {
                // A pod that had moved to another node first counts for the first pool.
                let node = cluster
                    .node_index
                    .id(&obstacle.result.pod.node)
                    .filter(|node| whole.nodes.contains(node));
                !is_shared || node.map_or(at == 0, |node| pool.nodes.contains(&node))
            };
            let obstacles = run.obstacles.values().filter(|obstacle| owns(obstacle)).cloned().collect();
            upgrade.pools.push(outcome(pool, &run, obstacles, upgrade.waves.len()));
        }
        upgrade.waves.append(&mut run.waves);
        upgrade.drains.steps.append(&mut run.steps);
        all.absorb(run);
    }
    upgrade
        .waves
        .iter_mut()
        .for_each(|wave| wave.outages = wave.outages.drain(..).ordered().dedup().collect());
    upgrade.drains.count_awaited_nodes();
    upgrade.unmeasured = all.drains.keys().filter(|workload| !setting.times.is_measured(workload)).count();
    upgrade.outages = ranked(&setting, all.outages);
    Some(upgrade)
}

fn outcome(mut pool: Pool, run: &Run, obstacles: Vec<Obstacle>, first_wave: usize) -> PoolOutcome {
    let holds = run.holds(&pool);
    let verdict = run::verdict(&obstacles, &holds);
    let members: crate::cluster::NodeSet = pool.nodes.iter().copied().collect();
    let shares = run
        .waves
        .iter()
        .map(|wave| (wave.nodes.iter().filter(|node| members.contains(**node)).count(), wave.seconds));
    let shares = shares.filter(|(nodes, _)| *nodes > 0).collect_vec();
    let fastest = pool.upgrader.is_manual().then(|| {
        pool.pace.max_unavailable = shares.iter().map(|(nodes, _)| *nodes).max().unwrap_or(1);
        (pool.pace, verdict)
    });
    PoolOutcome {
        slow: run.may_be_too_slow(&pool).map(|(workload, most)| (workload.clone(), most)).collect(),
        seconds: shares.iter().map(|(_, seconds)| *seconds).sum(),
        waves: first_wave..first_wave + run.waves.len(),
        pool,
        verdict,
        obstacles,
        holds,
        fastest,
    }
}

fn ranked(setting: &Setting, outages: BTreeMap<Ref, (DownCause, Seconds)>) -> Vec<Downtime> {
    let all = outages.into_iter().map(|(workload, (cause, wait))| {
        let pods = setting.cluster.ready_pods_under(&workload).cloned().collect_vec();
        Downtime {
            stake: Stake::of(setting.cluster, &pods),
            ready_pods: pods.len(),
            seconds: setting.times.start_of(&workload) + wait,
            workload,
            cause,
        }
    });
    let rank = |down: &Downtime| {
        (down.cause > DownCause::Forced, down.stake.rank(), down.cause, Reverse(down.seconds.most))
    };
    all.ordered_by_key(rank).collect()
}
