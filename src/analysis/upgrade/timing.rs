//! How long a wave takes, from how long its pods took to start, their grace periods and their budgets.

use std::{iter::Sum, ops::Add};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    admission::{self, BudgetState},
    analysis::drain::{DEFAULT_GRACE_SECONDS, DrainStep},
    cluster::Cluster,
    model::{ComesBack, Pod, Ref},
    sorting::Ordered,
};

/// For a workload none of whose pods shows how long it took.
pub const ASSUMED_START: Seconds = Seconds { least: 10, most: 60 };
/// A new node has no image yet, where the measured pods may have found theirs.
const IMAGE_PULL_SECONDS: i64 = 30;
/// kubectl, and the upgraders that use its code, try an eviction again after this long.
const RETRY_SECONDS: i64 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Seconds {
    pub least: i64,
    pub most: i64,
}

impl Seconds {
    pub fn exactly(seconds: i64) -> Self {
        Self { least: seconds, most: seconds }
    }

    pub fn longer(self, other: Self) -> Self {
        Self { least: self.least.max(other.least), most: self.most.max(other.most) }
    }

    fn map(self, change: impl Fn(i64) -> i64) -> Self {
        Self { least: change(self.least), most: change(self.most) }
    }
}

impl Add for Seconds {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { least: self.least.saturating_add(other.least), most: self.most.saturating_add(other.most) }
    }
}

impl Sum for Seconds {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

/// How long each workload's pods have taken to turn ready.
pub(super) struct StartTimes<'a> {
    cluster: &'a Cluster,
    by_workload: FxHashMap<Ref, Seconds>,
}

/// What one workload's pods add to a wave.
pub(super) struct Delay {
    pub workload: Ref,
    /// Until its last pod has left the nodes.
    pub drain: Seconds,
    /// From then until its last replacement is ready.
    pub start: Seconds,
}

impl<'a> StartTimes<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let measured = cluster.pods.iter().filter_map(|pod| {
            let seconds = pod.status.seconds_to_ready?;
            Some((cluster.owner_or_self(&pod.metadata), i64::from(seconds)))
        });
        let by_workload = measured.into_group_map().into_iter().map(|(workload, mut all)| {
            all.sort_unstable();
            // A probe that has failed since makes one pod's start look long, so the slowest says nothing.
            let median = all[(all.len() - 1) / 2];
            (workload, Seconds { least: median, most: median + median / 2 + IMAGE_PULL_SECONDS })
        });
        Self { cluster, by_workload: by_workload.collect() }
    }

    pub fn is_measured(&self, workload: &Ref) -> bool {
        self.by_workload.contains_key(workload)
    }

    pub fn start_of(&self, workload: &Ref) -> Seconds {
        self.by_workload.get(workload).copied().unwrap_or(ASSUMED_START)
    }

    /// `pause` is the least time since the last wave, under an upgrader that does not wait for its pods to be ready.
    pub fn delays(&self, step: &DrainStep, pause: Option<i64>) -> Vec<Delay> {
        let ended = step.pods.iter().filter(|result| result.is_ended()).map(|result| &*result.pod);
        let sharing = ended.into_group_map_by(|pod| {
            let budget =
                admission::budgets_of(self.cluster, pod).next().map(|budget| budget.metadata.reference());
            budget.unwrap_or_else(|| self.cluster.owner_or_self(&pod.metadata))
        });
        sharing
            .into_iter()
            .ordered_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, pods)| self.delay(&pods, pause))
            .collect()
    }

    /// For pods that share a budget, or have none and share an owner.
    fn delay(&self, pods: &[&Pod], pause: Option<i64>) -> Delay {
        let workload = self.cluster.owner_or_self(&pods[0].metadata);
        let grace = |pod: &&Pod| pod.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        let stop = Seconds { least: 0, most: pods.iter().map(grace).max().unwrap_or(0).max(0) };
        let start = if pods[0].runs_once() { Seconds::default() } else { self.start_of(&workload) };
        let Some(budget) = admission::budgets_of(self.cluster, pods[0]).next() else {
            return Delay { workload, drain: stop, start };
        };
        let state = BudgetState::of(self.cluster, budget);
        let allowed = state.allowed().max(1);
        let keeps_name = pods[0].comes_back() == Some(ComesBack::SameName);
        let turn =
            start + Seconds::exactly(RETRY_SECONDS) + if keeps_name { stop } else { Seconds::default() };
        let turns = pods.len().div_ceil(allowed) as i64 - 1;
        // So many waves before this one may have used up the budget with pods that are still starting.
        let earlier_waves = (allowed / pods.len()).max(1);
        let may_be_used_up = state.healthy > earlier_waves * pods.len();
        let left_over = pause
            .filter(|_| may_be_used_up)
            .map(|pause| start.map(|seconds| (seconds - pause * earlier_waves as i64).max(0)));
        Delay {
            workload,
            drain: left_over.unwrap_or_default() + turn.map(|seconds| seconds.saturating_mul(turns)) + stop,
            start,
        }
    }
}
