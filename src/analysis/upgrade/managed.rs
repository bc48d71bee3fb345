//! A pool under an upgrader that chooses its own order: the worst order that is found, and the fastest safe pace.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::Arc,
};

use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::{
    DownCause, ObstacleKind, Pool, Seconds, UpgradePace,
    exposure::{Exposed, exposed},
    run::{Run, Setting, affordable_runs, nth_order, wave_plan},
    upgraders::{AtStart, NodeOrder, ShutBudget, Spares},
};
use crate::{
    analysis::drain::{Disruption, Plan, Series, Verdict, by_zone, disrupt_node, spare_placements},
    cluster::{Cluster, NodeId},
    model::{Effect, Node, Object, Ref, Taint, ZONE},
    parallel,
    sorting::Ordered,
};

/// How many shuffled orders of nodes are played, besides those that are likely to end badly.
const SHUFFLED_ORDERS: u64 = 2;
/// Up to here every pace is tried, and beyond it each is half as fast again as the last.
const EVERY_PACE_UP_TO: usize = 12;
/// GKE drains a Spot VM without waiting for its successor.
const GKE_SPOT: &str = "cloud.google.com/gke-spot";

pub(super) struct Managed<'a> {
    setting: &'a Setting<'a>,
    pool: &'a Pool,
    /// As the earlier pools have left it.
    start: &'a Series,
    exposed: Vec<Exposed>,
    affordable_runs: usize,
}

/// One way in which the upgrader may go about it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Course {
    order: Vec<NodeId>,
    /// The nodes that the spares copy.
    spares: Vec<NodeId>,
}

pub(super) struct Worst {
    pub run: Run,
    pub after: Series,
    pub is_cut_short: bool,
    course: Course,
}

/// How much of a course is played, and in which orders of evictions.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    FirstWave,
    /// The number chooses the order.
    OneOrder(usize),
    WorstOrders,
}

impl<'a> Managed<'a> {
    pub fn new(setting: &'a Setting<'a>, pool: &'a Pool, start: &'a Series) -> Self {
        let (exposed, affordable_runs) =
            (exposed(&start.cluster, &pool.nodes), affordable_runs(setting.cluster, &pool.nodes));
        Self { setting, pool, start, exposed, affordable_runs }
    }

    fn cluster(&self) -> &Cluster {
        &self.start.cluster
    }

    /// The run that ends worst, with all that the others have shown. Each course is played in one order of evictions.
    pub fn screen(&self, pace: UpgradePace) -> Worst {
        let placements = match self.pool.upgrader.spares {
            Spares::AddedByUser | Spares::InAnyZone => {
                spare_placements(self.cluster(), &self.pool.nodes, pace.surge)
            }
            _ => vec![Vec::new()],
        };
        let orders = self.orders(pace);
        let courses = orders.iter().cartesian_product(&placements);
        let mut courses = courses
            .map(|(order, spares)| Course { order: order.clone(), spares: spares.clone() })
            .collect_vec();
        let is_cut_short = courses.len() + placements.len() > self.affordable_runs;

        // Least is spare at the start, so each node gets its turn at going first.
        let mut shown = Run::default();
        let upgrader = self.pool.upgrader;
        if !is_cut_short
            && upgrader.order != NodeOrder::ZoneThenOldest
            && upgrader.spares != Spares::WholePool
        {
            let openings = orders[0].iter().cartesian_product(&placements).map(|(first, spares)| {
                let rest = orders[0].iter().filter(|node| *node != first);
                Course {
                    order: self.allowed([first].into_iter().chain(rest).copied().collect()),
                    spares: spares.clone(),
                }
            });
            let openings =
                parallel::map(openings, |course| (self.play(pace, &course, Extent::FirstWave).0, course));
            let worst = openings.iter().position_min_by_key(|(run, _)| Reverse(run.badness(self.pool)));
            courses.splice(..0, worst.map(|at| openings[at].1.clone()));
            openings.into_iter().for_each(|(run, _)| shown.absorb(run));
        }
        let courses = courses.into_iter().unique().take(self.affordable_runs).collect_vec();
        let play = |(at, course)| self.play(pace, course, Extent::OneOrder(at));
        let mut runs = parallel::map(courses.iter().enumerate(), play);
        let at = runs.iter().position_min_by_key(|(run, _)| Reverse(run.badness(self.pool))).unwrap_or(0);
        let (mut run, after) = runs.swap_remove(at);
        runs.into_iter().map(|(other, _)| other).chain([shown]).for_each(|other| run.absorb(other));
        self.add_timed_outages(pace, &mut run);
        Worst { run, after, is_cut_short, course: courses[at].clone() }
    }

    /// Plays the worst course again, and searches each of its waves for the worst order of evictions, as for a drain.
    pub fn confirm(&self, pace: UpgradePace, screened: Worst) -> Worst {
        if self.affordable_runs == 1 {
            return screened;
        }
        let (mut run, after) = self.play(pace, &screened.course, Extent::WorstOrders);
        run.absorb(screened.run);
        self.add_timed_outages(pace, &mut run);
        Worst { run, after, ..screened }
    }

    /// Those that are likeliest to end badly come first.
    fn orders(&self, pace: UpgradePace) -> Vec<Vec<NodeId>> {
        let (cluster, nodes) = (self.cluster(), self.pool.nodes.iter().copied());
        if self.pool.upgrader.order == NodeOrder::ZoneThenOldest {
            let place = |node: &NodeId| {
                let own = &cluster.node(*node).metadata;
                (own.labels.get(ZONE).is_none(), own.labels.get(ZONE), own.creation_timestamp, &own.name)
            };
            return vec![nodes.ordered_by_key(place).collect()];
        }
        let fullest_first =
            nodes.ordered_by_cached_key(|node| Reverse(cluster.pods_on(*node).count())).collect_vec();
        let zones = by_zone(cluster, &fullest_first);
        // Nodes of one zone that go together take the most room from the pods that are tied to it.
        let leading = if pace.nodes_at_once(self.pool.upgrader) > 1 { zones.len() } else { 1 };
        let zone_first = (0..leading)
            .map(|first| zones.iter().cycle().skip(first).take(zones.len()).flatten().copied().collect());
        let shuffled = (0..SHUFFLED_ORDERS).map(|seed| {
            let lot = |node: &NodeId| FxBuildHasher.hash_one((seed, cluster.node_name(*node), seed));
            fullest_first.iter().copied().ordered_by_key(lot).collect()
        });
        let emptiest_first = fullest_first.iter().rev().copied().collect();
        zone_first.chain([emptiest_first]).chain(shuffled).map(|order| self.allowed(order)).unique().collect()
    }

    /// The nearest order that the upgrader may take.
    fn allowed(&self, order: Vec<NodeId>) -> Vec<NodeId> {
        if self.pool.upgrader.order == NodeOrder::ZoneByZone {
            by_zone(self.cluster(), &order).concat()
        } else {
            order
        }
    }

    /// The old nodes whose successors come before the first drain.
    fn replaced_in_advance(&self, pace: UpgradePace, order: &[NodeId]) -> Vec<NodeId> {
        let last_first = order.iter().rev().copied().collect_vec();
        match self.pool.upgrader.spares {
            Spares::WholePool => last_first,
            Spares::OnePerZone => {
                let one_each = by_zone(self.cluster(), &last_first).into_iter().map(|zone| zone[0]);
                one_each.chain(last_first).unique().take(pace.surge).collect()
            }
            _ => Vec::new(),
        }
    }

    fn play(&self, pace: UpgradePace, Course { order, spares }: &Course, extent: Extent) -> (Run, Series) {
        let (setting, pool, upgrader) = (self.setting, self.pool, self.pool.upgrader);
        let (mut series, mut run, mut plan) = (self.start.clone(), Run::default(), wave_plan(pool));
        let in_advance = self.replaced_in_advance(pace, order);
        series.add_spares(&in_advance);
        let spares = series.add_spares(spares);
        let at_start = match upgrader.at_start {
            AtStart::Untouched => None,
            AtStart::Cordoned => Some(Disruption::Drain),
            AtStart::SoftlyTainted(key) => Some(Disruption::Taint(Taint::new(key, Effect::PreferNoSchedule))),
        };
        at_start
            .iter()
            .cartesian_product(order)
            .for_each(|(event, node)| disrupt_node(&mut series.cluster, *node, event));

        let supply = setting.supply.as_ref();
        let drain = |series: &Series, plan: &Plan, nodes: &[NodeId]| match extent {
            Extent::FirstWave => series.in_order(plan, nodes, supply, &nth_order(1, 0)),
            Extent::OneOrder(at) => series.in_order(plan, nodes, supply, &nth_order(at, 0)),
            Extent::WorstOrders => series.worst(plan, nodes, supply),
        };
        let most_waves = if extent == Extent::FirstWave { 1 } else { usize::MAX };
        let size = pace.nodes_at_once(upgrader);
        let stretches = if upgrader.order == NodeOrder::ZoneByZone {
            by_zone(self.cluster(), order)
        } else {
            vec![order.clone()]
        };
        for nodes in stretches.iter().flat_map(|stretch| stretch.chunks(size)).take(most_waves) {
            let is_awaited = |node: &&NodeId| {
                upgrader.spares == Spares::ForEachNode
                    && !(upgrader.is_paced_by_surge
                        && self.cluster().node(**node).metadata.labels.has(GKE_SPOT))
            };
            let mut gone = nodes.iter().filter(is_awaited).take(pace.surge).copied().collect_vec();
            series.add_spares(&gone);
            gone.extend(nodes.iter().filter(|node| in_advance.contains(node)));
            plan.wave.iter_mut().for_each(|wave| wave.not_returning = gone.clone());
            let step = drain(&series, &plan, nodes);
            series.advance(&step);
            if let AtStart::SoftlyTainted(key) = upgrader.at_start {
                nodes.iter().for_each(|node| lift_taint(&mut series.cluster, *node, key));
            }
            run.push(setting, pool, step, false);
        }
        if upgrader.spares == Spares::InAnyZone && !spares.is_empty() && extent != Extent::FirstWave {
            plan.removes_nodes = true;
            plan.wave.iter_mut().for_each(|wave| wave.not_returning = spares.clone());
            let step = drain(&series, &plan, &spares);
            series.advance(&step);
            run.push(setting, pool, step, true);
        }
        (run, series)
    }

    /// The upgrader goes on while replacements are starting, so it may take all the pods of a workload whose nodes
    /// fit into the waves that begin in that time.
    fn not_awaited(&self, pace: UpgradePace) -> impl Iterator<Item = &Exposed> {
        let upgrader = self.pool.upgrader;
        self.exposed.iter().filter(move |own| {
            let later_waves =
                self.setting.times.start_of(&own.workload).most / upgrader.node_seconds.least + 1;
            own.distinct_nodes() <= pace.nodes_at_once(upgrader).saturating_mul(later_waves as usize + 1)
        })
    }

    /// Adds the outages that come of time, which the simulation does not have.
    fn add_timed_outages(&self, pace: UpgradePace, run: &mut Run) {
        for own @ Exposed { workload, nodes } in self.not_awaited(pace) {
            let fits_one_wave = own.distinct_nodes() <= pace.nodes_at_once(self.pool.upgrader);
            run.note_outage(
                workload,
                if fits_one_wave { DownCause::AllAtOnce } else { DownCause::NotAwaited },
                Seconds::default(),
            );
            let last = run.waves.iter_mut().rfind(|wave| wave.nodes.iter().any(|node| nodes.contains(node)));
            last.into_iter().for_each(|wave| wave.outages.push(workload.clone()));
        }
        if let ShutBudget::ForcesAfter(_) = self.pool.shut_budget {
            let forced = run.too_slow(self.pool).map(|(workload, _)| workload.clone()).collect_vec();
            forced
                .iter()
                .for_each(|workload| run.note_outage(workload, DownCause::Forced, Seconds::default()));
        }
    }

    /// The fastest pace that costs no more than the best of the slower ones. Also says whether a limit stopped the search.
    pub fn fastest(&self, today: &Run) -> (Option<(UpgradePace, Verdict)>, bool) {
        let next =
            |nodes: &usize| Some(if *nodes < EVERY_PACE_UP_TO { nodes + 1 } else { nodes + nodes / 2 });
        let widths = std::iter::successors(Some(1), next)
            .take_while(|nodes| *nodes <= self.pool.widest_wave(self.cluster()));
        let zones = by_zone(self.cluster(), &self.pool.nodes).len();
        let (mut accepted, mut is_cut_short) = (Vec::<(UpgradePace, Costs, Option<Worst>)>::new(), false);
        for (tried, nodes) in widths.enumerate() {
            let (pace, last) =
                (self.pool.pace_of(self.cluster(), nodes), accepted.last().map(|(_, costs, _)| costs));
            // More spare nodes can help until each zone has one. Past that, a faster pace is only worse.
            let may_cure = pace.surge > 0 && nodes <= zones && last.is_some_and(|last| last.is_stuck);
            let is_new = |own: &Exposed| last.is_some_and(|last| !last.down.contains_key(&own.workload));
            is_cut_short = tried > self.affordable_runs;
            if is_cut_short || (!may_cure && self.not_awaited(pace).any(is_new)) {
                break;
            }
            let screened = (pace != self.pool.pace).then(|| {
                let Worst { run, is_cut_short, course, .. } = self.screen(pace);
                Worst { run: run.without_steps(), after: self.start.clone(), is_cut_short, course }
            });
            let costs = Costs::of(self.pool, screened.as_ref().map_or(today, |own| &own.run));
            if last.is_none_or(|last| costs.are_no_worse_than(last)) {
                accepted.push((pace, costs, screened));
            } else if !may_cure {
                break;
            }
        }
        while let Some((pace, costs, screened)) = accepted.pop() {
            let confirmed = screened.map(|screened| self.confirm(pace, screened).run);
            let run = confirmed.as_ref().unwrap_or(today);
            if accepted.is_empty() || Costs::of(self.pool, run).are_no_worse_than(&costs) {
                is_cut_short |= run.steps.iter().any(|step| step.assumptions.has_untried_orders);
                return (Some((pace, run.verdict(self.pool))), is_cut_short);
            }
        }
        (None, is_cut_short)
    }
}

/// What a pace costs.
struct Costs {
    is_stuck: bool,
    obstacles: BTreeSet<(ObstacleKind, Ref)>,
    down: BTreeMap<Ref, DownCause>,
    may_time_out: BTreeSet<Ref>,
    least_seconds: i64,
}

impl Costs {
    fn of(pool: &Pool, run: &Run) -> Self {
        let slow = run.too_slow(pool).map(|(workload, _)| (ObstacleKind::Blocked, workload.clone()));
        let obstacles: BTreeSet<_> = run.obstacles.keys().cloned().chain(slow).collect();
        Self {
            is_stuck: obstacles.iter().any(|(kind, _)| kind.is_stuck()),
            obstacles,
            down: run.outages.iter().map(|(workload, (cause, _))| (workload.clone(), *cause)).collect(),
            may_time_out: run.may_be_too_slow(pool).map(|(workload, _)| workload.clone()).collect(),
            least_seconds: run.waves.iter().map(|wave| wave.seconds.least).sum(),
        }
    }

    /// While pods are stuck, only a pace that frees them is any better.
    fn are_no_worse_than(&self, other: &Self) -> bool {
        let is_known = |(workload, cause): (&Ref, &DownCause)| {
            other.down.get(workload).is_some_and(|known| known <= cause)
        };
        !self.is_stuck
            && (other.is_stuck
                || (self.obstacles.is_subset(&other.obstacles)
                    && self.down.iter().all(is_known)
                    && self.may_time_out.is_subset(&other.may_time_out)
                    && self.least_seconds <= other.least_seconds))
    }
}

fn lift_taint(cluster: &mut Cluster, id: NodeId, key: &str) {
    let mut node = Node::clone(cluster.node(id));
    node.spec.taints.retain(|taint| taint.key != key);
    cluster.put(Object::Node(Arc::new(node)));
}
