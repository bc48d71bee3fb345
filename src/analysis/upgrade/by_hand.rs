//! Waves for nodes that are drained by hand.
//!
//! Where a wave's pods land decides what the later waves meet. So the upgrade is played in several futures at once,
//! each with its own order of evictions and its own tie-breaks, and a wave must hold in all of them.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    DownCause, Obstacle, Pool, Seconds,
    exposure::{exposed, nodes_of},
    landings::Landings,
    margin::leaves_room_to_spare,
    run::{Run, Setting, affordable_runs, nth_order, obstacle_kind, wave_plan},
};
use crate::{
    analysis::drain::{DrainStep, Outage, Plan, Series, by_zone, spare_placements},
    cluster::{NodeId, NodeSet},
    model::{CPU, MEMORY, PODS},
    parallel, progress,
    sorting::Ordered,
};

/// Finding the waves drains each node about this often in each future.
const RUNS_PER_FUTURE: usize = 8;
/// With no more nodes left than this, each is tried in each wave.
const FEW_NODES: usize = 24;
/// A first guess at a large wave fills this share of the free room elsewhere.
const FILL_PERCENT: i128 = 80;

pub(super) struct Planned {
    pub run: Run,
    pub after: Series,
    pub is_cut_short: bool,
}

struct Planner<'a> {
    setting: &'a Setting<'a>,
    pool: &'a Pool,
    /// How many nodes of each pool one wave may have.
    caps: Vec<(NodeSet, usize)>,
    plan: Plan,
    futures: Vec<Series>,
    /// The nodes that are in no wave yet.
    left: Vec<NodeId>,
    landings: Landings,
}

/// `pool` has the nodes of all the `members`. The plan ends early at an obstacle that `is_fatal`.
pub(super) fn plan(
    setting: &Setting,
    pool: &Pool,
    members: &[Pool],
    start: &Series,
    is_fatal: &dyn Fn(&Obstacle) -> bool,
) -> Planned {
    let wanted = setting.cluster.limits.upgrade_futures;
    let count = (affordable_runs(setting.cluster, &pool.nodes) / RUNS_PER_FUTURE).clamp(1, wanted);
    let futures = (0..count).map(|number| {
        let mut future = start.clone();
        for member in members {
            let placements = spare_placements(&start.cluster, &member.nodes, member.pace.surge);
            future.add_spares(&placements[number % placements.len()]);
        }
        future
    });
    let mut planner = Planner {
        setting,
        pool,
        caps: members
            .iter()
            .map(|own| (own.nodes.iter().copied().collect(), own.pace.max_unavailable))
            .collect(),
        plan: wave_plan(pool),
        futures: futures.collect(),
        left: pool.nodes.clone(),
        landings: Landings::new(exposed(&start.cluster, &pool.nodes)),
    };
    progress::expect(pool.nodes.len());
    let mut run = Run::default();
    while !planner.left.is_empty() && !run.obstacles.values().any(is_fatal) {
        let widest = run.waves.last().map_or(usize::MAX, |last| last.nodes.len() * 2);
        let steps = planner.next_wave(widest);
        planner.take(steps, &mut run);
    }
    Planned { run, after: planner.futures.swap_remove(0), is_cut_short: count < wanted }
}

impl Planner<'_> {
    fn play(&self, future: usize, nodes: &[NodeId]) -> DrainStep {
        let order = nth_order(future, self.left.len());
        // A new node is counted on only where even one node at a time needs it.
        let supply = self.setting.supply.as_ref().filter(|_| nodes.len() == 1);
        self.futures[future].in_order(&self.plan, nodes, supply, &order)
    }

    /// The wave as each future plays it, if it holds in all of them.
    fn try_wave(&self, nodes: &[NodeId]) -> Option<Vec<DrainStep>> {
        let play = |future| {
            let step = self.play(future, nodes);
            (nodes.len() == 1 || self.is_harmless(future, &step)).then_some(step)
        };
        parallel::map_lazily(0..self.futures.len(), play).collect()
    }

    /// Whether the wave does no harm that its nodes would not do one at a time.
    fn is_harmless(&self, future: usize, step: &DrainStep) -> bool {
        let before = &self.futures[future].cluster;
        let is_avoidable = |outage: &Outage| match outage {
            Outage::NoneReady(workload, _) => !nodes_of(before, workload).iter().all_equal(),
            Outage::JobFails(_) => false,
        };
        let to_come =
            NodeSet::from_iter(self.left.iter().copied()).minus(&step.nodes.iter().copied().collect());
        if step.outages.iter().any(is_avoidable) || self.landings.gathers(before, step, &to_come) {
            return false;
        }
        let mut alone = FxHashMap::default();
        let mut troubled =
            step.results().filter_map(|result| Some((obstacle_kind(self.pool, result)?, &result.pod)));
        let is_unavoidable = troubled.all(|(kind, pod)| {
            let Some(node) = before.node_index.id(&pod.node).filter(|node| step.nodes.contains(node)) else {
                return false;
            };
            let alone: &mut DrainStep = alone.entry(node).or_insert_with(|| self.play(future, &[node]));
            alone.results().any(|own| own.pod.is_same(pod) && obstacle_kind(self.pool, own) == Some(kind))
        });
        is_unavoidable && step.preempted.is_empty() && leaves_room_to_spare(step)
    }

    /// The nodes that are left, with the zones taking turns. Those come first that put the fewest workloads at risk.
    fn candidates(&self) -> Vec<NodeId> {
        let (cluster, at_risk) = (&self.futures[0].cluster, self.landings.unmoved_by_node());
        let sorted = self.left.iter().copied().ordered_by_key(|node| at_risk.get(node)).collect_vec();
        let zones = by_zone(cluster, &sorted).into_iter().ordered_by_key(|zone| Reverse(zone.len()));
        let turns = zones.flat_map(|zone| {
            let size = zone.len();
            zone.into_iter().enumerate().map(move |(at, node)| (at * self.left.len() / size, node))
        });
        turns.ordered_by_key(|(turn, _)| *turn).map(|(_, node)| node).collect()
    }

    /// Leaves out the nodes that pass their pool's cap.
    fn capped(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        let allowed = self
            .caps
            .iter()
            .flat_map(|(own, most)| nodes.iter().copied().filter(|node| own.contains(*node)).take(*most));
        let allowed: NodeSet = allowed.collect();
        nodes.iter().copied().filter(|node| allowed.contains(*node)).collect()
    }

    fn next_wave(&self, widest: usize) -> Vec<DrainStep> {
        let candidates = self.candidates();
        let alone = || parallel::map(0..self.futures.len(), |future| self.play(future, &candidates[..1]));
        if candidates.len() > FEW_NODES {
            let apart = self.capped(&self.landings.keep_apart(&self.futures[0].cluster, &candidates));
            let first = self.likely_to_fit(&apart).min(widest);
            let mut sizes =
                std::iter::successors(Some(first), |size| Some(size * 2 / 3)).take_while(|size| *size > 1);
            let try_size = |size| self.try_wave(&apart[..size]);
            // A single future needs only one core, so two sizes are played at once. This is done for the first wave alone,
            // because the later ones would take too much memory on top of the waves that are kept.
            let tries_two = self.futures.len() == 1 && self.left.len() == self.pool.nodes.len();
            let guesses = sizes.by_ref().take(if tries_two { 2 } else { 0 }).collect_vec();
            let tried = parallel::map_until(guesses.len(), |at| try_size(guesses[at]), Option::is_some);
            let held = tried.into_iter().flatten().next();
            return held.or_else(|| sizes.find_map(try_size)).unwrap_or_else(alone);
        }
        let (mut wave, mut steps) = (vec![candidates[0]], None);
        for node in &candidates[1..] {
            let wider = [&wave[..], &[*node]].concat();
            if let Some(held) = (self.capped(&wider) == wider).then(|| self.try_wave(&wider)).flatten() {
                (wave, steps) = (wider, Some(held));
            }
        }
        steps.unwrap_or_else(alone)
    }

    /// How many of these nodes, from the first on, the others have room for by the sums.
    fn likely_to_fit(&self, nodes: &[NodeId]) -> usize {
        let cluster = &self.futures[0].cluster;
        let is_open =
            |node: NodeId| !cluster.node(node).spec.unschedulable && !cluster.node(node).is_control_plane();
        let open: NodeSet = cluster.all_nodes().filter(is_open);
        let fitting = [CPU, MEMORY, PODS].map(|resource| {
            let (free, allocatable) = (cluster.free(resource), cluster.node_index.allocatable(resource));
            let (mut room, mut moving) = (open.iter().map(|node| i128::from(free(node))).sum::<i128>(), 0);
            let fits = |node: &&NodeId| {
                room -= i128::from(free(**node));
                moving += i128::from(allocatable.at(**node) - free(**node));
                moving * 100 <= room * FILL_PERCENT
            };
            nodes.iter().take_while(fits).count()
        });
        fitting.into_iter().min().unwrap_or(0)
    }

    fn take(&mut self, mut steps: Vec<DrainStep>, run: &mut Run) {
        let nodes = steps[0].nodes.clone();
        let wave: NodeSet = nodes.iter().copied().collect();
        self.left.retain(|node| !wave.contains(*node));
        nodes.iter().for_each(|_| progress::advance());
        let mut down = self.landings.advance(self.setting.cluster, &steps);
        down.iter().for_each(|workload| run.note_outage(workload, DownCause::Landing, Seconds::default()));
        self.futures.iter_mut().zip(&steps).for_each(|(future, step)| future.advance(step));
        let troubles =
            |step: &DrainStep| step.results().filter_map(|result| obstacle_kind(self.pool, result)).min();
        let worst =
            steps.iter().position_min_by_key(|step| (troubles(step).is_none(), troubles(step))).unwrap_or(0);
        let shown = steps.swap_remove(worst);
        down.extend(steps.iter().flat_map(|step| run.note(self.setting, self.pool, step)));
        run.push(self.setting, self.pool, shown, false);
        run.waves.last_mut().into_iter().for_each(|wave| wave.outages.append(&mut down));
    }
}
