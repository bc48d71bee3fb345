//! The record of one run through a pool: its waves, what held them up, and what went down.

use std::collections::BTreeMap;

use super::{
    DownCause, Hold, Obstacle, ObstacleKind, Pool, Seconds, Wave,
    timing::StartTimes,
    upgraders::{AtStart, Machines, ShutBudget},
};
use crate::{
    analysis::drain::{DrainFlags, DrainStep, Outage, Plan, PodOutcome, PodResult, Verdict, WaveRules},
    cluster::{Cluster, NodeId},
    model::{CPU, Effect, MEMORY, Ref, Taint},
    simulation::{MOVE_COST, NodeSupply, Order, Rank},
};

/// What every run of one upgrade shares.
pub(super) struct Setting<'a> {
    /// As it was read.
    pub cluster: &'a Cluster,
    pub times: StartTimes<'a>,
    pub supply: Option<NodeSupply>,
}

impl<'a> Setting<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        Self { cluster, times: StartTimes::of(cluster), supply: NodeSupply::counted_on(cluster) }
    }
}

/// How often these nodes can be drained within the limit on effort. It is at least once.
pub fn affordable_runs(cluster: &Cluster, nodes: &[NodeId]) -> usize {
    let pods: usize = nodes.iter().map(|node| cluster.pods_on(*node).count() + 1).sum();
    let cost = pods * (cluster.all_nodes().len() + MOVE_COST);
    (cluster.limits.upgrade_effort / cost.max(1)).max(1)
}

/// A wave of this pool's upgrader. Every upgrader drains with the flags that kubectl could demand.
pub(super) fn wave_plan(pool: &Pool) -> Plan {
    let replaces = pool.upgrader.machines == Machines::Replaced;
    let wave = WaveRules {
        taint: pool.upgrader.taint.map(|key| Taint::new(key, Effect::NoSchedule)),
        is_closed_already: pool.upgrader.at_start == AtStart::Cordoned,
        forces: matches!(pool.shut_budget, ShutBudget::ForcesAfter(_)),
        replaces,
        not_returning: Vec::new(),
    };
    let flags = DrainFlags {
        ignore_daemonsets: true,
        delete_emptydir_data: true,
        force: true,
        ..DrainFlags::default()
    };
    Plan { wave: Some(wave), flags, removes_nodes: replaces, ..Plan::default() }
}

#[derive(Default)]
pub(super) struct Run {
    pub waves: Vec<Wave>,
    pub steps: Vec<DrainStep>,
    pub obstacles: BTreeMap<(ObstacleKind, Ref), Obstacle>,
    /// Each with how long it lasts beyond a pod's start.
    pub outages: BTreeMap<Ref, (DownCause, Seconds)>,
    /// By workload, the longest that its pods take to leave one wave.
    pub drains: BTreeMap<Ref, Seconds>,
}

pub(super) fn obstacle_kind(pool: &Pool, result: &PodResult) -> Option<ObstacleKind> {
    Some(match &result.outcome {
        PodOutcome::Blocked(_) => ObstacleKind::Blocked,
        PodOutcome::Pending(_) => ObstacleKind::Stranded,
        PodOutcome::Lost => ObstacleKind::Lost,
        // A plan of our own must not count on a node's return for room.
        PodOutcome::Waits(_, stuck) if pool.upgrader.is_manual() && stuck.merely_full().next().is_some() => {
            ObstacleKind::Stranded
        }
        PodOutcome::Waits(..) => ObstacleKind::Waits,
        PodOutcome::Moves(_) | PodOutcome::Stays(_) | PodOutcome::Removed => return None,
    })
}

impl Run {
    /// Enough to tell what it costs. The pods of its steps would take as much memory as the cluster does.
    pub fn without_steps(&self) -> Self {
        let (waves, obstacles) = (self.waves.clone(), self.obstacles.clone());
        Self {
            waves,
            steps: Vec::new(),
            obstacles,
            outages: self.outages.clone(),
            drains: self.drains.clone(),
        }
    }

    /// Keeps what a step shows, without making it one of the waves.
    pub fn note(&mut self, setting: &Setting, pool: &Pool, step: &DrainStep) -> Vec<Ref> {
        let own = step.results().filter_map(|result| Some((obstacle_kind(pool, result)?, result)));
        let mut down = Vec::new();
        let mut waiting = Vec::new();
        for (kind, result) in own.chain(step.forced.iter().map(|result| (ObstacleKind::Forced, result))) {
            let workload = setting.cluster.owner_or_self(&result.pod.metadata);
            down.extend((kind == ObstacleKind::Forced).then(|| (workload.clone(), DownCause::Forced)));
            waiting.extend(result.outcome.stuck().map(|_| workload.clone()));
            self.obstacles.entry((kind, workload.clone())).or_insert_with(|| Obstacle {
                kind,
                workload,
                result: result.clone(),
                closed: step.nodes.iter().copied().collect(),
                after: step.after.clone(),
            });
        }
        down.extend(step.outages.iter().map(|outage| match outage {
            Outage::NoneReady(workload, _) => (workload.clone(), DownCause::AllAtOnce),
            Outage::JobFails(job) => (job.clone(), DownCause::JobFails),
        }));
        for (workload, cause) in &down {
            let wait =
                if waiting.contains(workload) { pool.upgrader.node_seconds } else { Seconds::default() };
            let is_stranded = self.obstacles.contains_key(&(ObstacleKind::Stranded, workload.clone()));
            self.note_outage(
                workload,
                if is_stranded && !pool.upgrader.is_manual() { DownCause::Stranded } else { *cause },
                wait,
            );
        }
        down.into_iter().map(|(workload, _)| workload).collect()
    }

    pub fn note_outage(&mut self, workload: &Ref, cause: DownCause, wait: Seconds) {
        let known = self.outages.entry(workload.clone()).or_insert((cause, wait));
        *known = (known.0.min(cause), known.1.longer(wait));
    }

    /// Adds a wave. One that drains only spare nodes counts towards the wave before it.
    pub fn push(&mut self, setting: &Setting, pool: &Pool, mut step: DrainStep, is_of_spares: bool) {
        let mut outages = self.note(setting, pool, &step);
        let upgrader = pool.upgrader;
        let delays =
            setting.times.delays(&step, (!upgrader.is_manual()).then_some(upgrader.node_seconds.least));
        let (mut drain, mut start) = (Seconds::default(), Seconds::default());
        for delay in delays {
            (drain, start) = (drain.longer(delay.drain), start.longer(delay.start));
            let longest = self.drains.entry(delay.workload).or_default();
            *longest = longest.longer(delay.drain);
        }
        if let ShutBudget::ForcesAfter(limit) = pool.shut_budget {
            let cut = Seconds { least: drain.least.min(limit), most: drain.most.min(limit) };
            drain = if step.forced.is_empty() { cut } else { Seconds::exactly(limit) };
        }
        // The replacements start while the nodes are being worked on.
        let rest =
            if upgrader.is_manual() { upgrader.node_seconds.longer(start) } else { upgrader.node_seconds };
        let rest = if self.waves.is_empty() { rest + upgrader.pool_seconds } else { rest };
        match self.waves.last_mut().filter(|_| is_of_spares) {
            Some(last) => {
                last.seconds = last.seconds + drain;
                last.outages.append(&mut outages);
            }
            None => self.waves.push(Wave { nodes: step.nodes.clone(), outages, seconds: drain + rest }),
        }
        // Most waves rest on the same workloads, so the first keeps one record for all.
        if let Some(first) = self.steps.first_mut() {
            first.assumptions.merge(&std::mem::take(&mut step.assumptions));
        }
        self.steps.push(if step.is_eventful() { step } else { step.without_after(setting.cluster) });
    }

    /// Takes in what another order has shown.
    pub fn absorb(&mut self, other: Self) {
        other
            .obstacles
            .into_iter()
            .for_each(|(key, obstacle)| _ = self.obstacles.entry(key).or_insert(obstacle));
        other.outages.iter().for_each(|(workload, (cause, wait))| self.note_outage(workload, *cause, *wait));
        for (workload, seconds) in other.drains {
            let longest = self.drains.entry(workload).or_default();
            *longest = longest.longer(seconds);
        }
    }

    /// The workloads that surely take longer to leave a node than the upgrader waits.
    pub fn too_slow(&self, pool: &Pool) -> impl Iterator<Item = (&Ref, i64)> {
        let limit = pool.shut_budget.seconds().unwrap_or(i64::MAX);
        self.drains
            .iter()
            .filter(move |(_, drain)| drain.least > limit)
            .map(|(workload, drain)| (workload, drain.least))
    }

    /// Those that may take longer, and how long at most.
    pub fn may_be_too_slow(&self, pool: &Pool) -> impl Iterator<Item = (&Ref, i64)> {
        let limit = pool.shut_budget.seconds().unwrap_or(i64::MAX);
        let slow = self.drains.iter().filter(move |(_, drain)| drain.least <= limit && drain.most > limit);
        slow.map(|(workload, drain)| (workload, drain.most))
    }

    pub fn holds(&self, pool: &Pool) -> Vec<Hold> {
        let fails = matches!(pool.shut_budget, ShutBudget::FailsAfter(_));
        let slow = self
            .too_slow(pool)
            .filter(|_| fails)
            .map(|(workload, least)| Hold::TooSlow(workload.clone(), least));
        pool.holds.iter().cloned().chain(slow).collect()
    }

    pub fn verdict(&self, pool: &Pool) -> Verdict {
        verdict(self.obstacles.values(), &self.holds(pool))
    }

    /// Greater is worse.
    pub fn badness(&self, pool: &Pool) -> (Verdict, usize, usize) {
        (self.verdict(pool), self.obstacles.len(), self.outages.len())
    }
}

/// The orders of evictions that are likeliest to end badly come first, and shuffled ones follow.
pub(super) fn nth_order(number: usize, seed: usize) -> Order {
    let rank = match number {
        0 => Rank::ByPriority,
        1 => Rank::SmallFirst(CPU),
        2 => Rank::SmallFirst(MEMORY),
        _ => Rank::Shuffled((seed * 1000 + number) as u64),
    };
    Order { rank, evicted_pods_linger: number % 2 == 1, ..Order::default() }
}

pub(super) fn verdict<'a>(obstacles: impl IntoIterator<Item = &'a Obstacle>, holds: &[Hold]) -> Verdict {
    let held = (!holds.is_empty()).then_some(Verdict::Blocked);
    obstacles.into_iter().map(|own| own.kind.verdict()).chain(held).max().unwrap_or(Verdict::Completes)
}
