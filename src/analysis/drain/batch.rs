//! One run of one batch of nodes: pods leave, their owners replace them, and the scheduler places the new ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{
    Disruption, EvictionBlock, MissingFlag, Outage, Plan, PodOutcome, PodResult, Step, filters,
    order::Order,
    replacement::{self, Replacement},
};
use crate::{
    admission::Refusal,
    cluster::{Cluster, NodeId},
    controllers::{self, BudgetState, Stuck, StuckCause},
    model::*,
    scheduler::{self, Filtered},
};

/// How long past its `deletionTimestamp` a pod may still be expected to go by itself.
const PATIENCE_SECONDS: i64 = 30;

enum State {
    /// On its node, with the drain yet to come.
    Present(Arc<Pod>),
    /// Its replacement has yet to be created.
    Wanted(Option<Arc<Workload>>, Box<Pod>),
    Refused(Option<Arc<Workload>>, Box<Pod>, Stuck),
    Queued(Arc<Pod>),
    Starting(Arc<Pod>),
    Settled(PodOutcome),
}

/// A pod, and the replacements that come after it.
struct Track {
    original: Arc<Pod>,
    state: State,
    needs: Vec<MissingFlag>,
    like_for_like: bool,
    was_stuck: Option<Stuck>,
}

pub(super) struct Batch<'a> {
    plan: &'a Plan,
    order: &'a Order,
    before: &'a Cluster,
    pub cluster: Cluster,
    /// Those of the batch's own pods, then those of preempted ones.
    tracks: Vec<Track>,
    own: usize,
    by_name: BTreeMap<Ref, usize>,
    /// Pods that were Pending before, and compete for what comes free.
    contenders: Vec<Arc<Pod>>,
    outages: BTreeSet<Outage>,
    /// Owners that have lost a pod since outages were last looked for.
    hit: BTreeSet<Ref>,
    disrupted: BTreeMap<Ref, usize>,
    /// The fewest nodes that any replacement had to choose from.
    pub slack: usize,
}

impl<'a> Batch<'a> {
    /// `cluster` is `before`, with the nodes cordoned, tainted or lost.
    pub fn play(
        plan: &'a Plan,
        order: &'a Order,
        before: &'a Cluster,
        cluster: Cluster,
        nodes: &[NodeId],
        contenders: &[Arc<Pod>],
    ) -> Self {
        let mut batch = Self {
            plan,
            order,
            before,
            cluster,
            tracks: Vec::new(),
            own: 0,
            by_name: BTreeMap::new(),
            contenders: contenders.to_vec(),
            outages: BTreeSet::new(),
            hit: BTreeSet::new(),
            disrupted: BTreeMap::new(),
            slack: usize::MAX,
        };
        for node in nodes {
            let pods = before.pod_index.on_node(before.node_name(*node)).iter();
            pods.sorted_by_key(|pod| (&pod.metadata.namespace, &pod.metadata.name))
                .for_each(|pod| _ = batch.track(pod));
        }
        batch.own = batch.tracks.len();
        match plan.event {
            Disruption::Drain => nodes.chunks(1).for_each(|node| batch.empty(node)),
            _ => batch.empty(nodes),
        }
        batch.finish();
        batch
    }

    fn track(&mut self, pod: &Arc<Pod>) -> usize {
        *self.by_name.entry(pod.metadata.reference()).or_insert_with(|| {
            let state = State::Present(pod.clone());
            self.tracks.push(Track {
                original: pod.clone(),
                state,
                needs: Vec::new(),
                like_for_like: false,
                was_stuck: None,
            });
            self.tracks.len() - 1
        })
    }

    /// Evicts what can be evicted, and waits for replacements only when a budget leaves no other way.
    fn empty(&mut self, nodes: &[NodeId]) {
        let pods = nodes
            .iter()
            .flat_map(|node| self.cluster.pod_index.on_node(self.cluster.node_name(*node)))
            .cloned();
        let mut due = Vec::new();
        for pod in pods.sorted_by_cached_key(|pod| (self.order.eviction(pod), pod.metadata.reference())) {
            let at = self.track(&pod);
            let (needs, stay) = filters::judge(&self.cluster, self.plan, &pod);
            let track = &mut self.tracks[at];
            track.needs = needs;
            match (stay, &track.state) {
                (Some(stay), State::Present(_)) => track.state = State::Settled(PodOutcome::Stays(stay)),
                (Some(_), _) => {}
                (None, _) => {
                    track.state = State::Present(pod);
                    due.push(at);
                }
            }
        }
        loop {
            let (mut budgets, mut holds, left) = (BTreeMap::new(), Vec::new(), due.len());
            for at in std::mem::take(&mut due) {
                // It may have been preempted meanwhile.
                let State::Present(pod) = &self.tracks[at].state else { continue };
                let pod = pod.clone();
                match self.hold(&pod, &mut budgets) {
                    Some(hold) => holds.push((at, hold)),
                    None => self.remove(at, &pod),
                }
            }
            self.note_outages();
            self.settle();
            due.extend(holds.iter().map(|(at, _)| *at));
            if due.is_empty() || (due.len() == left && !self.turn_ready()) {
                holds.into_iter().for_each(|(at, hold)| {
                    self.tracks[at].state = State::Settled(PodOutcome::Blocked(self.with_cause(hold)))
                });
                return;
            }
        }
    }

    /// Why the pod does not leave now. If it does, its budget is counted down.
    fn hold(&self, pod: &Pod, budgets: &mut BTreeMap<Ref, BudgetState>) -> Option<EvictionBlock> {
        let Meta { deletion_timestamp, .. } = &pod.metadata;
        if self.plan.event != Disruption::Drain {
            return None;
        }
        if deletion_timestamp.is_some_and(|due| self.cluster.seconds_since(due) > PATIENCE_SECONDS) {
            return Some(EvictionBlock::Overdue);
        }
        if let Some(denial) = self.plan.denied.get(&pod.metadata.reference()) {
            return Some(EvictionBlock::Denied(denial.clone()));
        }
        if self.plan.flags.disable_eviction || pod.is_pending() || !pod.is_active() {
            return None;
        }
        let guards = controllers::budgets_of(&self.cluster, pod);
        match guards.filter(|budget| !self.plan.released.contains(&budget.metadata.reference())).collect_vec()
            [..]
        {
            [] => None,
            [budget] => {
                let state = budgets
                    .entry(budget.metadata.reference())
                    .or_insert_with(|| BudgetState::of(&self.cluster, budget));
                if !state.lets_go(budget, pod) {
                    return Some(EvictionBlock::Budget {
                        budget: budget.clone(),
                        state: state.clone(),
                        waits_for: Vec::new(),
                    });
                }
                state.healthy -= usize::from(pod.is_ready());
                None
            }
            ref several => Some(EvictionBlock::SeveralBudgets(
                several.iter().map(|budget| budget.metadata.reference()).collect(),
            )),
        }
    }

    /// Names the pods that a budget would have to see ready, Pending replacements first.
    fn with_cause(&self, mut hold: EvictionBlock) -> EvictionBlock {
        if let EvictionBlock::Budget { budget, waits_for, .. } = &mut hold {
            let refused = self.tracks.iter().filter_map(|track| match &track.state {
                State::Refused(_, pod, _) if budget.spec.selector.as_ref()?.matches(&pod.metadata.labels) => {
                    Some(&**pod)
                }
                _ => None,
            });
            let unready = controllers::selected(&self.cluster, budget)
                .map(|pod| &**pod)
                .filter(|pod| pod.is_active() && !pod.is_ready());
            let pods =
                refused.filter(|pod| pod.metadata.namespace == budget.metadata.namespace).chain(unready);
            *waits_for = pods
                .sorted_by_key(|pod| (pod.is_bound(), &pod.metadata.name))
                .map(|pod| pod.metadata.reference())
                .collect();
        }
        hold
    }

    fn remove(&mut self, at: usize, pod: &Pod) {
        let replacement = replacement::of(&self.cluster, pod);
        controllers::remove_pod(&mut self.cluster, pod);
        self.hit.extend(self.before.top_owner(&pod.metadata).filter(|_| pod.is_ready() && pod.is_active()));
        let is_lost_with_node = self.plan.event == Disruption::Outage && at < self.own && !pod.is_finished();
        if is_lost_with_node {
            self.leave_behind(pod);
        }
        let is_kept = !filters::is_evicted_by(pod, &Taint::new(UNREACHABLE, Effect::NoExecute));
        self.tracks[at].state = match replacement {
            Replacement::NoOwner => State::Settled(PodOutcome::Lost),
            Replacement::NotWanted => State::Settled(PodOutcome::Removed),
            Replacement::Wanted { maker: Some(job), .. } if job.kind() == Kind::Job && self.fails(&job) => {
                State::Settled(PodOutcome::Removed)
            }
            Replacement::Wanted { maker, pod }
                if is_lost_with_node
                    && (is_kept || maker.as_deref().is_some_and(replacement::awaits_the_end)) =>
            {
                State::Settled(PodOutcome::Pending(Stuck {
                    pod: pod.into(),
                    cause: StuckCause::OldPodLingers,
                }))
            }
            Replacement::Wanted { maker, pod } => {
                self.tracks[at].like_for_like = maker.is_none();
                State::Wanted(maker, pod)
            }
        };
    }

    /// On a lost node a pod stays terminating, and its anti-affinity and claims still count.
    fn leave_behind(&mut self, pod: &Pod) {
        let name = format_smolstr!("{}-old", pod.metadata.name);
        let metadata = Meta { name, deletion_timestamp: Some(Timestamp::UNIX_EPOCH), ..pod.metadata.clone() };
        self.cluster.put_pod(Pod { metadata, ..pod.clone() });
    }

    fn fails(&mut self, job: &Workload) -> bool {
        let disrupted = self.disrupted.entry(job.metadata.reference()).or_default();
        *disrupted += 1;
        let fails = replacement::job_fails(job, *disrupted, !self.plan.flags.disable_eviction);
        self.outages.extend(fails.then(|| Outage::JobFails(job.metadata.reference())));
        fails
    }

    fn note_outages(&mut self) {
        for owner in std::mem::take(&mut self.hit) {
            let serves = !matches!(owner.known_kind(), Some(Kind::Job | Kind::CronJob | Kind::DaemonSet));
            if serves && ready_pods(&self.cluster, &owner).next().is_none() {
                let had = ready_pods(self.before, &owner).count();
                self.outages.extend((had > 0).then_some(Outage::NoneReady(owner, had)));
            }
        }
    }

    /// Creates and places replacements for as long as one makes way for another.
    fn settle(&mut self) {
        let mut contenders = std::mem::take(&mut self.contenders);
        loop {
            let waiting = contenders.len();
            contenders.retain(|pod| self.schedule(pod).is_none());
            let mut moved = contenders.len() < waiting;
            let open = (0..self.tracks.len()).filter(|at| {
                matches!(self.tracks[*at].state, State::Wanted(..) | State::Refused(..) | State::Queued(_))
            });
            for at in open.sorted_by_cached_key(|at| self.order.placement(&self.tracks[*at].original)) {
                moved |= self.create(at);
                if let State::Queued(pod) = &self.tracks[at].state
                    && let Some(bound) = self.schedule(&pod.clone())
                {
                    self.tracks[at].state = State::Starting(bound);
                    moved = true;
                }
            }
            if !moved {
                break;
            }
        }
        self.contenders = contenders;
        self.note_outages();
    }

    fn create(&mut self, at: usize) -> bool {
        let (State::Wanted(maker, pod) | State::Refused(maker, pod, _)) = &self.tracks[at].state else {
            return false;
        };
        let (maker, pod) = (maker.clone(), pod.clone());
        let created = match maker.as_ref().and_then(|set| awaited(&self.cluster, set, &pod)) {
            Some(earlier) => {
                let cause = StuckCause::Refused(vec![Refusal::BehindUnreadyPod { pod: earlier }]);
                Err(Stuck { pod: pod.clone().into(), cause })
            }
            None => controllers::create_pod(&mut self.cluster, maker.as_deref(), *pod.clone()),
        };
        let is_created = created.is_ok();
        self.tracks[at].state = match created {
            // A template's `nodeName` skips the scheduler, and the cordon with it.
            Ok(pod) if pod.is_bound() => State::Starting(pod),
            Ok(pod) => State::Queued(pod),
            Err(stuck) => State::Refused(maker, pod, stuck),
        };
        is_created
    }

    fn schedule(&mut self, pod: &Pod) -> Option<Arc<Pod>> {
        if !pod.spec.scheduling_gates.is_empty() {
            return None;
        }
        let feasible = Filtered::run(&self.cluster, pod).feasible;
        if self.by_name.contains_key(&pod.metadata.reference()) || !feasible.is_empty() {
            self.slack = self.slack.min(feasible.len());
        }
        let node = match self.order.pick(pod, &scheduler::likely_nodes(&self.cluster, pod, &feasible)) {
            Some(node) => node,
            None => {
                let preemption = scheduler::preempt(&self.cluster, pod).ok()?;
                for victim in preemption.victims {
                    let at = self.track(&victim.pod);
                    self.remove(at, &victim.pod);
                }
                preemption.node
            }
        };
        Some(scheduler::bind(&mut self.cluster, pod, node))
    }

    /// Starts the placed replacements, and says whether there were any. A sick pod's replacement is sick too.
    fn turn_ready(&mut self) -> bool {
        let mut started = false;
        for track in &mut self.tracks {
            let State::Starting(pod) = &track.state else { continue };
            let node_failed =
                || self.before.nodes.named(&track.original.node).is_some_and(|node| node.failure().is_some());
            let is_sound = track.original.is_ready() || !track.original.is_active() || node_failed();
            let running = controllers::start_pod(&mut self.cluster, pod, is_sound);
            track.state = State::Settled(match track.was_stuck.take() {
                Some(stuck) => PodOutcome::Waits(running, stuck),
                None => PodOutcome::Moves(running),
            });
            started = true;
        }
        if started {
            self.settle();
        }
        started
    }

    fn finish(&mut self) {
        while self.turn_ready() {}
    }

    fn stuck(&self, track: &Track) -> Option<Stuck> {
        match &track.state {
            State::Refused(_, _, stuck) => Some(stuck.clone()),
            State::Queued(pod) => Some(Stuck::unscheduled(&self.cluster, pod.clone())),
            _ => None,
        }
    }

    /// The replacements that found no node.
    pub fn unscheduled(&self) -> Vec<Arc<Pod>> {
        let queued = self.tracks.iter().filter_map(|track| match &track.state {
            State::Queued(pod) => Some(pod.clone()),
            _ => None,
        });
        queued.collect()
    }

    /// Changes the cluster, as when nodes come back, and gives the stuck pods another chance.
    pub fn resume(&mut self, change: impl FnOnce(&mut Cluster, &dyn Fn(&Text) -> bool)) {
        for at in 0..self.tracks.len() {
            self.tracks[at].was_stuck = self.stuck(&self.tracks[at]);
        }
        let blocked =
            self.tracks.iter().filter(|track| matches!(track.state, State::Settled(PodOutcome::Blocked(_))));
        let blocked: BTreeSet<_> = blocked.map(|track| &track.original.node).collect();
        change(&mut self.cluster, &|node| blocked.contains(node));
        self.settle();
        self.finish();
    }

    pub fn into_step(self, nodes: &[NodeId]) -> Step {
        let results = self.tracks.iter().map(|track| PodResult {
            pod: track.original.clone(),
            outcome: match &track.state {
                State::Settled(outcome) => outcome.clone(),
                _ => self.stuck(track).map_or(PodOutcome::Removed, PodOutcome::Pending),
            },
            needs: track.needs.clone(),
            like_for_like: track.like_for_like,
        });
        let mut pods = results.collect_vec();
        Step {
            nodes: nodes.to_vec(),
            domain: None,
            preempted: pods.split_off(self.own),
            pods,
            outages: self.outages.into_iter().collect(),
            order_decides: false,
            after: self.cluster,
            shortage: None,
        }
    }
}

/// The earlier pod that an OrderedReady StatefulSet waits for before it creates this one.
fn awaited(cluster: &Cluster, set: &Workload, pod: &Pod) -> Option<Ref> {
    let namespace = &set.metadata.namespace;
    let mut earlier =
        (set.ordinals().start..pod.ordinal().filter(|_| set.is_ordered())?).map(|at| set.pod_name(at));
    let unready = earlier.find(|name| cluster.pods.get(namespace, name).is_none_or(|pod| !pod.is_ready()))?;
    Some(Kind::Pod.reference(namespace, &unready))
}

fn ready_pods<'a>(cluster: &'a Cluster, owner: &Ref) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    let makers = match cluster.workload(owner) {
        Some(workload) => {
            cluster.pod_owners(workload).into_iter().map(|maker| maker.metadata.reference()).collect()
        }
        // An unknown kind may own its pods through ReplicaSets.
        None => {
            let sets = cluster
                .replica_sets
                .within(&owner.namespace)
                .filter(|set| set.metadata.controller_ref().as_ref() == Some(owner));
            sets.map(|set| set.metadata.reference()).chain([owner.clone()]).collect_vec()
        }
    };
    makers
        .into_iter()
        .flat_map(|maker| cluster.pod_index.owned_by(&maker))
        .filter(|pod| pod.is_ready() && pod.is_active())
}
