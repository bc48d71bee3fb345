//! One run of one batch of nodes: kubectl, a taint or an outage takes their pods away, and the simulation does the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    Disruption, DrainStep, MissingFlag, Outage, Plan, PodOutcome, PodResult, filters, series::Successors,
};
use crate::{
    admission::{EvictionBlock, Evictions, Inaction},
    cluster::{Cluster, NodeId},
    model::{ComesBack, Object, Pod, Ref},
    simulation::{Ended, Ending, NodeTemplate, Sequel, Simulation, Stage, Stuck},
    sorting::Ordered,
    workloads,
};

#[derive(Clone)]
pub(super) struct Batch<'a> {
    plan: &'a Plan,
    before: &'a Cluster,
    nodes: &'a [NodeId],
    /// The nodes whose turn has not come yet.
    untouched: &'a [NodeId],
    pub simulation: Simulation,
    needs: BTreeMap<Ref, Vec<MissingFlag>>,
    /// The pods that do not leave.
    remaining: BTreeMap<Ref, PodOutcome>,
    /// Why replacements did not run while the nodes were out.
    waited: BTreeMap<Ref, Stuck>,
    outages: BTreeSet<Outage>,
    forced: Vec<PodResult>,
    /// How many of the pods that ended have been checked for an outage.
    checked: usize,
}

impl<'a> Batch<'a> {
    /// The simulation is of `before`, with the nodes cordoned, tainted or lost.
    pub fn new(plan: &'a Plan, before: &'a Cluster, nodes: &'a [NodeId], simulation: Simulation) -> Self {
        let (needs, remaining, waited, outages, forced) = Default::default();
        let untouched = nodes;
        Self {
            plan,
            before,
            nodes,
            untouched,
            simulation,
            needs,
            remaining,
            waited,
            outages,
            forced,
            checked: 0,
        }
    }

    /// Plays all that is left, up to the moment at which the nodes would come back.
    pub fn play(&mut self) {
        (0..self.turns_left()).for_each(|_| self.take_turn());
        while self.wait() {}
        if self.plan.wave.as_ref().is_some_and(|wave| wave.forces) {
            self.force();
        }
    }

    /// kubectl drains one node after another. Anything else takes all the nodes in one turn.
    fn nodes_per_turn(&self) -> usize {
        if self.plan.event == Disruption::Drain && self.plan.wave.is_none() {
            1
        } else {
            self.nodes.len().max(1)
        }
    }

    pub fn turns_left(&self) -> usize {
        self.untouched.len() / self.nodes_per_turn()
    }

    pub fn take_turn(&mut self) {
        let (due, later) = self.untouched.split_at(self.nodes_per_turn());
        self.untouched = later;
        self.empty(due);
    }

    /// False only if no pod of this owner has had a place in an order of evictions or placements yet. Only names are
    /// compared, since mistaking another owner for this one merely costs a head start.
    pub fn may_have_met(&self, owner: &Ref) -> bool {
        let emptied = &self.nodes[..self.nodes.len() - self.untouched.len()];
        let Simulation { cluster, ended, .. } = &self.simulation;
        let left = emptied.iter().flat_map(|node| cluster.pod_index.on_node(cluster.node_name(*node)));
        let mut met = ended.iter().map(|ended| &ended.pod).chain(left);
        met.any(|pod| pod.metadata.controller().is_some_and(|own| own.name == owner.name))
    }

    /// Deletes the pods that could not be evicted, and returns them.
    fn delete_blocked(&mut self) -> Vec<Arc<Pod>> {
        let blocked = self.remaining.iter().filter(|(_, outcome)| matches!(outcome, PodOutcome::Blocked(_)));
        let pods = blocked.filter_map(|(name, _)| self.simulation.pod(name).cloned()).collect_vec();
        pods.iter().for_each(|pod| self.simulation.end(pod, Ending::Deleted));
        self.place();
        while self.wait() {}
        pods
    }

    fn force(&mut self) {
        for pod in self.delete_blocked() {
            let Some(outcome) = self.remaining.remove(&pod.metadata.reference()) else { continue };
            self.forced.push(PodResult {
                pod,
                outcome,
                needs: Box::default(),
                like_for_like: false,
                intervention: None,
            });
        }
    }

    /// Evicts what can be evicted, and waits for replacements only when a budget leaves no other way.
    fn empty(&mut self, nodes: &[NodeId]) {
        let Simulation { cluster, policy, .. } = &self.simulation;
        let pods = nodes.iter().flat_map(|node| cluster.pod_index.on_node(cluster.node_name(*node)));
        let mut due = Vec::new();
        for pod in pods.ordered_by_cached_key(|pod| {
            (policy.order.eviction(pod), pod.metadata.namespace.as_str(), pod.metadata.name.as_str())
        }) {
            let (name, (needs, stay)) = (pod.metadata.reference(), filters::judge(cluster, self.plan, pod));
            self.needs.extend((!needs.is_empty()).then(|| (name.clone(), needs)));
            match stay {
                None => due.push(pod.clone()),
                Some(_) if self.has_ended(pod) => {}
                Some(stay) => _ = self.remaining.insert(name, PodOutcome::Stays(stay)),
            }
        }
        self.simulation.ended.reserve(due.len());
        loop {
            let (mut evictions, mut blocks, left) =
                (Evictions::ignoring(&self.plan.released), Vec::new(), due.len());
            let ended_before = self.simulation.ended.len();
            due.retain(|listed| {
                // It may have been preempted meanwhile.
                let name = listed.metadata.reference();
                let Some(pod) = self.simulation.pod(&name).filter(|pod| pod.node == listed.node).cloned()
                else {
                    return false;
                };
                match self.evict(&pod, &mut evictions).map_err(|block| *block) {
                    Ok(()) => return false,
                    // kubectl retries only a denial with status 429.
                    Err(
                        block @ (EvictionBlock::DeadWebhook(_)
                        | EvictionBlock::Operator(Inaction::DeniesFirst(_))),
                    ) => {
                        self.remaining.insert(name, PodOutcome::Blocked(block));
                        return false;
                    }
                    Err(block) => blocks.push((pod, block)),
                }
                true
            });
            if self.simulation.policy.order.evicted_pods_linger {
                self.place_beside_evicted(ended_before);
            }
            self.place();
            let has_ended_any = due.len() < left || self.simulation.ended.len() > ended_before;
            if due.is_empty() || (!has_ended_any && !self.wait()) {
                for (pod, block) in blocks {
                    self.remaining.insert(
                        pod.metadata.reference(),
                        PodOutcome::Blocked(block.with_cause(
                            &self.simulation.cluster,
                            self.simulation.uncreated().map(|stuck| &stuck.pod),
                        )),
                    );
                }
                return;
            }
        }
    }

    fn has_ended(&self, pod: &Arc<Pod>) -> bool {
        let was = self.before.pods.get(&pod.metadata.namespace, &pod.metadata.name);
        !was.is_some_and(|was| Arc::ptr_eq(was, pod))
            && self.simulation.ended.iter().any(|ended| ended.pod.is_same(pod))
    }

    fn evict(&mut self, pod: &Arc<Pod>, evictions: &mut Evictions) -> Result<(), Box<EvictionBlock>> {
        let (plan, cluster) = (self.plan, &self.simulation.cluster);
        let taint = plan.wave.as_ref().and_then(|wave| wave.taint.as_ref());
        let ending = match plan.event {
            Disruption::Outage => Ending::NodeLost,
            Disruption::Taint(_) => {
                self.simulation.assume(Stage::Deletion, pod);
                Ending::Evicted
            }
            Disruption::Drain if cluster.is_overdue(pod) => return Err(EvictionBlock::Overdue.into()),
            // Karpenter evicts no pod that tolerates its taint, so that pod ends with the node.
            Disruption::Drain
                if plan.flags.disable_eviction || taint.is_some_and(|taint| pod.spec.tolerates(taint)) =>
            {
                self.simulation.assume(Stage::Deletion, pod);
                Ending::Deleted
            }
            Disruption::Drain => {
                let is_own_cordon = plan.wave.as_ref().is_some_and(|wave| wave.is_closed_already);
                return self.simulation.evict(
                    pod,
                    evictions,
                    !is_own_cordon && self.before.is_on_cordoned_node(pod),
                );
            }
        };
        self.simulation.end(pod, ending);
        Ok(())
    }

    /// Replacements are created and placed at once, but take time to turn ready.
    fn place(&mut self) {
        self.note_outages();
        while self.simulation.schedule() | self.simulation.replace() {}
        self.note_outages();
    }

    /// Places replacements while the pods that have ended since `first` are still terminating.
    fn place_beside_evicted(&mut self, first: usize) {
        self.note_outages();
        let evicted = self.simulation.ended[first..].iter().map(|ended| ended.pod.clone());
        let is_replaced_at_once =
            |pod: &Arc<Pod>| pod.is_active() && !workloads::awaits_termination(self.before, pod);
        let evicted = evicted.filter(is_replaced_at_once).collect_vec();
        let lingering = evicted.iter().map(|pod| self.simulation.let_linger(pod)).collect_vec();
        self.place();
        lingering.iter().for_each(|name| self.simulation.stop_lingering(name));
    }

    /// Lets time pass, and says whether that changed anything.
    fn wait(&mut self) -> bool {
        let moved = self.simulation.start() || self.simulation.add_nodes();
        if moved {
            self.place();
        }
        moved
    }

    fn note_outages(&mut self) {
        if self.simulation.policy.keeps_no_record {
            return;
        }
        let ended =
            &self.simulation.ended[std::mem::replace(&mut self.checked, self.simulation.ended.len())..];
        let served = ended.iter().filter(|Ended { pod, ending, .. }| {
            let serves = !pod.runs_once() && pod.comes_back() != Some(ComesBack::WithItsNode);
            serves && pod.is_ready() && pod.is_active() && *ending != Ending::Migrated
        });
        // Mostly a sibling is ready, which is quicker to see than all the pods under the top owner.
        let is_alone = |controller: Ref| {
            let siblings = self.simulation.cluster.pod_index.owned_by(&controller);
            !siblings.iter().any(|pod| pod.is_active() && pod.is_ready())
        };
        let served = served.map(|ended| &ended.pod.metadata).dedup_by(|a, b| a.has_controller_of(b));
        let alone = served.filter(|pod| pod.controller_ref().is_some_and(is_alone));
        for owner in alone.filter_map(|pod| self.before.top_owner(pod)).unique() {
            if self.simulation.cluster.ready_pods_under(&owner).next().is_none() {
                let had = self.before.ready_pods_under(&owner).count();
                self.outages.extend((had > 0).then_some(Outage::NoneReady(owner, had)));
            }
        }
        self.outages.extend(ended.iter().filter_map(|ended| match &ended.sequel {
            Sequel::JobFails(job) => Some(Outage::JobFails(job.clone())),
            _ => None,
        }));
    }

    /// Brings the batch back, or new machines in its place, and gives the stuck pods another chance.
    pub fn bring_back(&mut self, replace: bool, successors: Option<&Successors>) {
        if !self.simulation.is_at_rest() && !self.simulation.policy.keeps_no_record {
            let (names, mut outcome_of) = (
                self.simulation.ended.iter().map(|ended| ended.pod.metadata.reference()),
                self.simulation.outcomes(),
            );
            self.waited = names.filter_map(|name| Some((name.clone(), outcome_of(&name)?.err()?))).collect();
        }
        let not_returning = self.plan.wave.as_ref().map_or(&[][..], |wave| &wave.not_returning);
        if self.plan.wave.is_some() && (replace || !not_returning.is_empty()) {
            // The upgrade stops here. It is played on as if it did not, to find what else would stop it.
            let outages = self.outages.clone();
            self.delete_blocked();
            self.outages = outages;
        }
        for &node in self.nodes {
            let was = self.before.node(node);
            let left = self.simulation.cluster.pod_index.on_node(&was.metadata.name).to_vec();
            let is_blocked = |pod: &Arc<Pod>| {
                matches!(self.remaining.get(&pod.metadata.reference()), Some(PodOutcome::Blocked(_)))
            };
            let returns = !not_returning.contains(&node);
            if (replace || !returns) && !left.iter().any(is_blocked) {
                // Its local volumes go with the machine.
                left.iter().for_each(|pod| self.simulation.remove(pod));
                self.simulation.cluster.delete(&was.metadata.reference());
                if returns {
                    let successor = successors
                        .and_then(|all| all.of(node))
                        .unwrap_or_else(|| NodeTemplate::of(self.before, node));
                    successor.add_to(&mut self.simulation.cluster, 1);
                }
            } else {
                self.simulation.cluster.put(Object::Node(was.clone()));
            }
        }
        self.place();
        while self.wait() {}
    }

    pub fn into_step(mut self) -> DrainStep {
        let simulation = self.simulation;
        // A replacement may have ended in its turn, and the last sequel counts.
        let sequels: FxHashMap<_, _> = (simulation.ended.iter())
            .map(|Ended { pod, sequel, .. }| {
                ((pod.metadata.namespace.as_str(), pod.metadata.name.as_str()), sequel)
            })
            .collect();
        let mut outcome_of = simulation.outcomes();
        let mut result = |pod: &Arc<Pod>| {
            let name = pod.metadata.reference();
            let sequel = sequels.get(&(name.namespace.as_str(), name.name.as_str())).copied();
            let outcome = match (self.remaining.remove(&name), sequel) {
                (Some(PodOutcome::Blocked(block)), _) => PodOutcome::Blocked(block),
                (Some(stays), None) => stays,
                (_, Some(Sequel::NoOwner)) => PodOutcome::Lost,
                (_, Some(Sequel::Withheld(stuck))) => PodOutcome::Pending(stuck.clone()),
                (_, Some(Sequel::Replaced { .. })) => match (outcome_of(&name), self.waited.remove(&name)) {
                    (Some(Ok(new)), None) => PodOutcome::Moves(new),
                    (Some(Ok(new)), Some(stuck)) => PodOutcome::Waits(new, stuck),
                    (Some(Err(stuck)), _) => PodOutcome::Pending(stuck),
                    (None, _) => PodOutcome::Removed,
                },
                _ => PodOutcome::Removed,
            };
            let like_for_like = matches!(sequel, Some(Sequel::Replaced { is_copy: true }));
            PodResult {
                pod: pod.clone(),
                outcome,
                needs: self.needs.remove(&name).unwrap_or_default().into(),
                like_for_like,
                intervention: simulation.interventions.get(&name).cloned().map(Box::new),
            }
        };
        let on_nodes = self.nodes.iter().flat_map(|node| {
            let pods = self.before.pod_index.on_node(self.before.node_name(*node)).iter();
            pods.ordered_by_key(|pod| (&pod.metadata.namespace, &pod.metadata.name))
        });
        let victims =
            simulation.ended.iter().filter(|ended| ended.ending == Ending::Preempted).map(|ended| &ended.pod);
        let count = self
            .nodes
            .iter()
            .map(|node| self.before.pod_index.on_node(self.before.node_name(*node)).len())
            .sum();
        let mut results = on_nodes
            .chain(victims)
            .unique_by_with_hasher(|pod| (&pod.metadata.namespace, &pod.metadata.name), FxBuildHasher)
            .map(&mut result);
        // Memory is at its peak here, and a list that had to grow would leave its smaller copies behind.
        let mut pods = Vec::with_capacity(count);
        pods.extend(results.by_ref().take(count));
        let preempted = results.collect();
        drop(outcome_of);
        DrainStep {
            nodes: self.nodes.to_vec(),
            domain: None,
            preempted,
            pods,
            forced: self.forced,
            outages: self.outages.into_iter().collect(),
            order_decides: false,
            effort: simulation.effort,
            search_effort: 0,
            assumptions: simulation.assumptions,
            added_nodes: simulation.added_nodes,
            after: simulation.cluster,
            is_after_dropped: false,
        }
    }
}
