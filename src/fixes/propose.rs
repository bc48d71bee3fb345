//! Candidates for blocked pods: remedies for one obstacle after another, until admission and the filters pass.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Action, BlockedPods, Field, NewNodes, SpecEdit, draft::Draft, harm, remedies};
use crate::{
    cluster::{Cluster, NodeId, spelling},
    model::DEFAULT_SCHEDULER,
    scheduler::{self, Filtered, Reason},
    sorting::Ordered,
};

const MAX_ACTIONS: usize = 12;
/// Runs of the filters spent on one node, and on one pod once it has a candidate.
const MAX_TRIES_PER_NODE: usize = 40;
const MAX_TRIES_PER_POD: usize = 120;
const MAX_NODES: usize = 40;
const MAX_NODES_TO_COPY: usize = 4;
const MAX_NODES_TO_MEASURE: usize = 10;

pub(super) struct Proposals {
    /// The least harmful first.
    pub lists: Vec<Vec<Action>>,
    pub is_cut_short: bool,
}

/// Doing without a volume that holds data is the last resort, for a pod that it ties to nodes that cannot be opened.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum BoundVolumes {
    #[default]
    Keep,
    MayDrop,
}

pub(super) fn propose(cluster: &Cluster, blocked: &BlockedPods, volumes: BoundVolumes) -> Proposals {
    let mut proposer = Proposer { volumes, ..Proposer::default() };
    for draft in starts(Draft::new(blocked, blocked.start(cluster))) {
        proposer.admit(&draft);
    }
    let is_cut_short = proposer.is_cut_short || proposer.is_spent();
    let ranked = proposer
        .found
        .into_iter()
        .ordered_by_cached_key(|(actions, opens)| (harm::of_all(actions), Reverse(*opens)));
    let lists = ranked
        .filter_map(|(actions, _)| remedies::queues::with_flavors_blamed(cluster, &blocked.pods[0], actions));
    Proposals { lists: lists.collect(), is_cut_short }
}

/// Clears what keeps a pod from the scheduler altogether.
fn starts(mut draft: Draft) -> Vec<Draft> {
    let BlockedPods { pods, uncreated, lacks_scheduler } = draft.blocked;
    let (pod, names) = (&pods[0], || pods.iter().map(|pod| pod.metadata.reference()).collect());
    let gates = pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone()).collect_vec();
    // Lifting Kueue's gate would let the pod past its quota.
    if pod.kueue_gate().is_some() && !pod.is_simulated() && *uncreated == 0 {
        return Vec::new();
    }
    if !gates.is_empty() && pod.kueue_gate().is_none() && *uncreated == 0 {
        let Some(ungated) = draft.with(Action::Ungate { gates, pods: names() }) else { return Vec::new() };
        draft = ungated;
    }
    if *lacks_scheduler {
        // Under the default scheduler, a pod would slip out of its gang and past its queue.
        let is_batch_work = draft.cluster.is_batch_work(pod);
        let meant = draft.cluster.scheduler_meant(pod.spec.scheduler());
        let Some(to) = meant.or((!is_batch_work).then_some(DEFAULT_SCHEDULER)) else { return Vec::new() };
        let (from, to) = (pod.spec.scheduler_name.clone(), to.into());
        return Vec::from_iter(draft.with(Action::Spec(SpecEdit::Rename {
            field: Field::Scheduler,
            from,
            to,
        })));
    }
    // A Deployment's old ReplicaSet would only make the same pod again.
    let owner = draft.cluster.controller_of(&pod.metadata);
    let can_renew = owner.is_some_and(|owner| owner.behaviour().updates_pod_by_pod()) && *uncreated == 0;
    let renewed =
        (can_renew && draft.cluster.is_stale(pod)).then(|| draft.with(Action::Renew(names()))).flatten();
    renewed.into_iter().chain((!pod.is_bound()).then_some(draft)).collect()
}

#[derive(Default)]
struct Proposer {
    volumes: BoundVolumes,
    /// With how many nodes each opens.
    found: Vec<(Vec<Action>, usize)>,
    tries: usize,
    give_up_at: usize,
    is_cut_short: bool,
}

impl Proposer {
    fn is_spent(&self) -> bool {
        self.tries > if self.found.is_empty() { MAX_NODES * MAX_TRIES_PER_NODE } else { MAX_TRIES_PER_POD }
    }

    fn keep(&mut self, draft: &Draft, opens: usize) {
        // Where devices could not be checked, passing the filters proves nothing.
        if scheduler::device_gap(&draft.cluster, &draft.pod).is_none() {
            self.found.push((draft.actions().cloned().collect(), opens));
        }
    }

    /// Gets the pod past admission, and then onto a node.
    fn admit(&mut self, draft: &Draft) {
        self.tries += 1;
        let Some(refusal) = draft.refusals.first() else { return self.schedule(draft) };
        for action in remedies::for_refusal(&draft.cluster, &draft.pod, refusal) {
            let may_go_on =
                draft.fix.steps.len() < MAX_ACTIONS && !draft.actions().contains(&action) && !self.is_spent();
            if let Some(next) = may_go_on.then(|| draft.with(action)).flatten() {
                self.admit(&next);
            }
        }
    }

    fn schedule(&mut self, draft: &Draft) {
        let cluster = &draft.cluster;
        if draft.pod.spec.is_for_fargate() {
            return self.keep(draft, 0);
        }
        let filtered = Filtered::run(cluster, &draft.pod);
        if !filtered.feasible.is_empty() || !cluster.coverage.sees_placement() {
            if draft.blocked.uncreated > 0 || cluster.coverage.sees_placement() {
                self.keep(draft, filtered.feasible.len());
            }
            return;
        }
        let groups = filtered.groups();
        let may_drop = self.volumes == BoundVolumes::MayDrop;
        let may_yield = |reason| {
            remedies::may_exist(reason)
                || (may_drop && remedies::drop_volumes(draft, reason).next().is_some())
        };
        let hopeful = groups.iter().filter(|group| group.reasons.iter().all(may_yield));
        self.is_cut_short |= hopeful.clone().count() > MAX_NODES;
        for group in hopeful.take(MAX_NODES) {
            let nearest = group.reasons.iter().find_map(|reason| match reason {
                Reason::Insufficient(shortage) => Some(shortage.closest),
                Reason::NodeSelector(wanted) => group.nodes.iter().find(|node| {
                    let on_node = cluster.node(*node).metadata.labels.get(&wanted.key);
                    wanted.values.iter().any(|value| spelling::closest_value(value, on_node).is_some())
                }),
                _ => None,
            });
            if let Some(node) = nearest.or(group.nodes.first()).filter(|_| !self.is_spent()) {
                self.open(draft, node);
            }
        }
        // A new node like one that only its present pods keep closed.
        let workers = groups.iter().filter_map(|group| {
            let worker = group.nodes.iter().find(|node| {
                !cluster.node(*node).is_control_plane() && !cluster.node(*node).is_serverless()
            })?;
            Some((group, worker))
        });
        let crowded =
            workers.clone().filter(|(group, _)| group.reasons.iter().all(remedies::yields_to_new_node));
        for (_, like) in crowded.take(MAX_NODES_TO_COPY) {
            self.open_new(
                draft,
                NewNodes { like: cluster.node_name(like).clone(), count: 1, ..NewNodes::default() },
            );
        }
        // Failing all else, a node that is made to measure.
        for (group, like) in workers.take(MAX_NODES_TO_MEASURE) {
            if self.found.iter().all(|(actions, _)| actions.iter().any(Action::is_destructive)) {
                self.open_new(draft, remedies::node_to_measure(draft, like, &group.reasons));
            }
        }
    }

    fn open_new(&mut self, draft: &Draft, new: NewNodes) {
        let Some(grown) = draft.with(Action::AddNodes(new)) else { return };
        if let Some(node) = grown.cluster.all_nodes().clone().minus(draft.cluster.all_nodes()).first() {
            self.open(&grown, node);
        }
    }

    fn open(&mut self, draft: &Draft, node: NodeId) {
        self.give_up_at = self.tries + MAX_TRIES_PER_NODE;
        self.descend(draft, node, true);
    }

    /// Applies a remedy for one reason after another, and says whether the pod then fits a node.
    /// With `may_vary`, it also tries the remedies after the first that works.
    fn descend(&mut self, draft: &Draft, node: NodeId, may_vary: bool) -> bool {
        self.tries += 1;
        let is_spent = self.tries > self.give_up_at || draft.fix.steps.len() > MAX_ACTIONS;
        self.is_cut_short |= is_spent;
        if is_spent || !draft.refusals.is_empty() {
            return false;
        }
        let filtered = Filtered::run(&draft.cluster, &draft.pod);
        if !filtered.feasible.is_empty() {
            self.keep(draft, filtered.feasible.len());
            return true;
        }
        let reasons = filtered.group([node].into_iter().collect()).reasons;
        let options = reasons.iter().map(|reason| {
            let mut actions = remedies::for_reason(draft, node, reason);
            if self.volumes == BoundVolumes::MayDrop {
                actions.extend(remedies::drop_volumes(draft, reason));
            }
            actions
        });
        let options = options.collect_vec();
        let Some(first) = options.first().filter(|_| !options.iter().any(Vec::is_empty)) else {
            return false;
        };
        let mut opened = false;
        for action in first.iter().ordered_by_key(|action| action.harm()) {
            if opened && !may_vary {
                break;
            }
            if let Some(next) = draft.with(action.clone()) {
                opened |= self.descend(&next, node, may_vary && !opened);
            }
        }
        opened
    }
}
