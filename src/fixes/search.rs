//! Tries remedies, one obstacle after another, and keeps the combinations after which the pod fits.

use std::sync::Arc;

use itertools::Itertools;

use super::{Action, BlockedPods, Field, Fix, NewNodes, Placed, SpecEdit, draft::Draft, remedies};
use crate::{
    cluster::{Cluster, NodeId, NodeSet},
    model::*,
    scheduler::{self, Filtered, Reason},
};

const MAX_FIXES: usize = 6;
const MAX_ACTIONS: usize = 12;
/// Runs of the filters spent on one node, and on one pod once it has a fix.
const TRIES_PER_NODE: usize = 40;
const TRIES_PER_POD: usize = 120;
const MAX_NODES: usize = 40;
/// Replicas placed to count what a fix achieves.
const MAX_REPLICAS: usize = 200;

/// The fixes for some pods, least harmful first.
pub fn search(cluster: &Cluster, patient: &BlockedPods) -> Vec<Fix> {
    let mut search = Search { found: Vec::new(), tries: 0, give_up_at: 0 };
    for draft in starts(Draft::new(cluster, patient)) {
        search.admit(draft);
    }
    // Where devices could not be checked, passing the filters proves nothing.
    search.found.retain(|(draft, _)| scheduler::device_gap(&draft.cluster, &draft.pod).is_none());
    let ranked = search
        .found
        .into_iter()
        .sorted_by_key(|(draft, opens)| (draft.harm(), std::cmp::Reverse(opens.len())));
    let mut kept: Vec<(Draft, NodeSet)> = Vec::new();
    for (draft, opens) in ranked {
        // The same idea on another node, or a better fix with more on top, is no news.
        let repeats = |(better, _): &(Draft, _)| {
            better.actions.iter().all(|own| draft.actions.iter().any(|new| is_alike(own, new)))
        };
        if kept.len() < MAX_FIXES && !kept.iter().any(repeats) {
            kept.push((draft, opens));
        }
    }
    // Deleting a pod for good, or taking its device or claim away, is offered only where nothing else works.
    let last_resort = kept.iter().all(|(draft, _)| draft.is_destructive());
    kept.retain(|(draft, _)| last_resort || !draft.is_destructive());
    kept.into_iter().map(|(draft, opens)| finish(cluster, draft, opens)).collect()
}

fn is_alike(a: &Action, b: &Action) -> bool {
    match (a, b) {
        (Action::Spec(SpecEdit::Amounts { .. }), _) => a.kind() == b.kind(),
        (Action::Spec(_), _) | (Action::SetQuota { .. }, _) => a == b,
        _ => a.kind() == b.kind(),
    }
}

/// Clears what keeps a pod from the scheduler altogether.
fn starts(mut draft: Draft) -> Vec<Draft> {
    let pod = &draft.patient.pods[0];
    let gates = pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone()).collect_vec();
    if !gates.is_empty() && draft.patient.uncreated == 0 {
        let Some(ungated) = draft.with(Action::Ungate(gates)) else { return Vec::new() };
        draft = ungated;
    }
    if draft.patient.lacks_scheduler {
        let (from, to) = (pod.spec.scheduler_name.clone(), DEFAULT_SCHEDULER.into());
        return draft
            .with(Action::Spec(SpecEdit::Rename { field: Field::Scheduler, from, to }))
            .into_iter()
            .collect();
    }
    // A Deployment's old ReplicaSet would only make the same pod again.
    let owner = draft.cluster.controller_of(&pod.metadata).map(|owner| owner.kind());
    let can_renew =
        matches!(owner, Some(Kind::StatefulSet | Kind::DaemonSet)) && draft.patient.uncreated == 0;
    let renewed = (can_renew && draft.cluster.is_stale(pod)).then(|| draft.with(Action::Renew)).flatten();
    renewed.into_iter().chain((!pod.is_bound()).then_some(draft)).collect()
}

struct Search<'a> {
    found: Vec<(Draft<'a>, NodeSet)>,
    tries: usize,
    give_up_at: usize,
}

impl<'a> Search<'a> {
    fn is_spent(&self) -> bool {
        self.tries > if self.found.is_empty() { MAX_NODES * TRIES_PER_NODE } else { TRIES_PER_POD }
    }

    /// Gets the pod past admission, and then onto a node.
    fn admit(&mut self, draft: Draft<'a>) {
        self.tries += 1;
        let refusals = draft.refusals();
        let Some(refusal) = refusals.first() else { return self.schedule(draft) };
        for action in remedies::for_refusal(&draft, refusal) {
            let may_go_on =
                draft.actions.len() < MAX_ACTIONS && !draft.actions.contains(&action) && !self.is_spent();
            if let Some(next) = may_go_on.then(|| draft.with(action)).flatten() {
                self.admit(next);
            }
        }
    }

    fn schedule(&mut self, draft: Draft<'a>) {
        let setting = draft.setting();
        let filtered = Filtered::run(&setting, &draft.pod);
        if !filtered.feasible.is_empty() || !setting.coverage.sees_placement() {
            let was_refused = draft.patient.uncreated > 0 || setting.coverage.sees_placement();
            self.found.extend(
                (was_refused && !draft.actions.is_empty())
                    .then(|| (draft.clone(), filtered.feasible.clone())),
            );
            return;
        }
        let groups = filtered.groups();
        for group in
            groups.iter().filter(|group| group.reasons.iter().all(remedies::may_exist)).take(MAX_NODES)
        {
            let roomiest = group.reasons.iter().find_map(|reason| match reason {
                Reason::Insufficient(shortage) => Some(shortage.closest),
                _ => None,
            });
            if let Some(node) = roomiest.or(group.nodes.first()).filter(|_| !self.is_spent()) {
                self.open(&draft, node);
            }
        }
        // A new node like one that only its present pods keep closed.
        let workers = groups.iter().filter_map(|group| {
            Some((group, group.nodes.iter().find(|node| !setting.node(*node).is_control_plane())?))
        });
        for (_, like) in workers
            .clone()
            .filter(|(group, _)| group.reasons.iter().all(remedies::yields_to_new_node))
            .take(4)
        {
            self.open_new(
                &draft,
                NewNodes { like: setting.node_name(like).clone(), count: 1, ..NewNodes::default() },
            );
        }
        // Failing all else, a node that is made to measure.
        for (group, like) in workers.take(MAX_NODES / 4) {
            if self.found.iter().all(|(draft, _)| draft.is_destructive()) {
                self.open_new(&draft, remedies::node_to_measure(&draft, like, &group.reasons));
            }
        }
    }

    fn open_new(&mut self, draft: &Draft<'a>, new: NewNodes) {
        let Some(grown) = draft.with(Action::AddNodes(new)) else { return };
        if let Some(node) = grown.cluster.all_nodes().clone().minus(draft.cluster.all_nodes()).first() {
            self.open(&grown, node);
        }
    }

    fn open(&mut self, draft: &Draft<'a>, node: NodeId) {
        self.give_up_at = self.tries + TRIES_PER_NODE;
        self.descend(draft, node, true);
    }

    /// Says whether the node could be opened. Once on the way, it may also try remedies beyond the first that works.
    fn descend(&mut self, draft: &Draft<'a>, node: NodeId, may_vary: bool) -> bool {
        self.tries += 1;
        if self.tries > self.give_up_at || !draft.refusals().is_empty() {
            return false;
        }
        let setting = draft.setting();
        let filtered = Filtered::run(&setting, &draft.pod);
        if !filtered.feasible.is_empty() {
            self.found.push((draft.clone(), filtered.feasible.clone()));
            return true;
        }
        let reasons = filtered.group([node].into_iter().collect()).reasons;
        let options = reasons.iter().map(|reason| remedies::for_reason(draft, node, reason)).collect_vec();
        let Some(first) = options.first().filter(|_| draft.actions.len() < MAX_ACTIONS) else {
            return false;
        };
        if options.iter().any(Vec::is_empty) {
            return false;
        }
        let mut opened = false;
        for action in first.iter().sorted_by_key(|action| action.harm()) {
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

fn finish(cluster: &Cluster, mut draft: Draft, opens: NodeSet) -> Fix {
    let of = draft.patient.pods.len().max(draft.patient.uncreated);
    let mut count = placed(&draft);
    // One node was enough to prove the idea; the other replicas may need more.
    while let Some(at) = draft.actions.iter().position(|action| matches!(action, Action::AddNodes(_)))
        && let Action::AddNodes(new) = draft.actions[at].clone()
        && let Some(left) = of.min(MAX_REPLICAS).checked_sub(count).filter(|left| *left > 0)
    {
        let more = (left * new.count / count.max(1)).max(1);
        let grown = draft.with(Action::AddNodes(NewNodes { count: more, ..new.clone() }));
        let Some((now, mut grown)) =
            grown.map(|grown| (placed(&grown), grown)).filter(|(now, _)| *now > count)
        else {
            break;
        };
        grown.actions.pop();
        grown.actions[at] = Action::AddNodes(NewNodes { count: new.count + more, ..new });
        (count, draft) = (now, grown);
    }
    let new = opens.clone().minus(cluster.all_nodes());
    Fix {
        opens_new: new.iter().map(|node| draft.cluster.node_name(node).clone()).collect(),
        opens: opens.and(cluster.all_nodes()),
        placed: cluster.coverage.sees_placement().then_some(Placed {
            count,
            of,
            at_least: count == MAX_REPLICAS && count < of,
        }),
        actions: draft.actions,
        edits: draft.edits,
    }
}

fn placed(draft: &Draft) -> usize {
    if draft.patient.pods.len().max(draft.patient.uncreated) == 1 {
        return 1;
    }
    let replicas = draft.replicas().take(MAX_REPLICAS).map(Arc::new).collect_vec();
    replicas.len() - scheduler::place_all(&mut draft.setting(), replicas).len()
}
