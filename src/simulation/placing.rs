//! A pod's way in: admission, the scheduler, and the kubelet.

use std::{cmp::Reverse, sync::Arc};

use rustc_hash::FxHashSet;
use smol_str::format_smolstr;

use super::{Ended, Ending, Sequel, Simulation, Stage, Stuck, StuckCause, Waiting, kubelet, rejection};
use crate::{
    admission::{self, Refusal},
    cluster::{Cluster, NodeId, NodeSet},
    model::{Claim, Object, Pod, Ref, SIMULATED_UID},
    scheduler::{self, Filtered, NoPreemption, Shape},
    sorting::Ordered,
    workloads::{self, NewPod},
};

/// The cost of moving a pod, beyond looking at nodes, in the unit of `Simulation::effort`.
pub const MOVE_COST: usize = 1000;
/// A search for victims takes about as long as moving this many pods.
const MOVES_PER_PREEMPTION: usize = 10;

/// Stands in for a node where nodes cannot be seen.
const SOME_NODE: &str = "a node";

/// Pods that fit nowhere as the cluster stands, which spares their replicas the filters.
pub(super) type Unschedulable = FxHashSet<Shape>;

fn is_among(cluster: &Cluster, unschedulable: &Unschedulable, pod: &Pod) -> bool {
    cluster.limits.uses_shortcuts && !unschedulable.is_empty() && unschedulable.contains(&Shape::of(pod))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NotBound {
    /// A scheduling gate or admission holds the pod, or no scheduler has the name that it asks for.
    Held,
    NoNode,
    /// The scheduler waits for a pod that it would preempt.
    VictimLingers,
}

/// Stores admitted claims, charges their quota, and gives a volume to each that does not wait for a pod.
pub(super) fn create_claims(cluster: &mut Cluster, claims: &[Claim]) {
    for claim in claims {
        admission::charge(cluster, &claim.metadata.namespace, None, std::slice::from_ref(claim), 1);
        cluster.put(Object::PersistentVolumeClaim(claim.clone().into()));
        scheduler::provision(cluster, claim);
    }
}

/// What keeps an existing pod from being bound: a refusal of the binding, or of its volume and device claims.
pub(super) fn binding_refusals(cluster: &Cluster, pod: &Pod) -> Vec<Refusal> {
    let mut refusals = admission::admit_claims(cluster, &workloads::ephemeral_claims(cluster, pod));
    let exceeded = admission::check_objects(cluster, &scheduler::unmade_device_claims(cluster, pod));
    refusals.extend(exceeded.into_iter().map(Refusal::QuotaExceeded));
    refusals.extend(admission::admit_binding(cluster, pod));
    refusals.extend(admission::fargate_limit(cluster, pod).map(Refusal::Fargate));
    refusals
}

impl Simulation {
    /// Adds existing Pending pods to the scheduler's queue, by priority and then by age.
    pub fn enqueue<'a>(&mut self, pods: impl IntoIterator<Item = &'a Arc<Pod>>) {
        let pods = pods.into_iter();
        let pods = pods.ordered_by_key(|pod| (Reverse(pod.spec.priority()), pod.metadata.creation_timestamp));
        pods.for_each(|pod| self.queue.push(pod.metadata.reference()));
    }

    /// Like `enqueue`, for pods that compete for room, but that the question is not about.
    pub fn enqueue_bystanders(&mut self, pods: &[Arc<Pod>]) {
        self.bystanders.extend(pods.iter().map(|pod| pod.metadata.reference()));
        self.enqueue(pods);
    }

    /// The pod as admission leaves it, and all that refuses this many copies of it. Its claims are created
    /// regardless, so that the filters can be asked about it.
    pub fn preview(&mut self, NewPod { owner, pod }: NewPod, copies: usize) -> (Pod, Vec<Refusal>) {
        let claims = workloads::stateful_claims(&self.cluster, owner.as_deref(), &pod);
        let (mut pod, refusals) = admission::admit(&self.cluster, pod, &claims, copies);
        pod.status.resource_claim_statuses = Default::default();
        let ephemeral = workloads::ephemeral_claims(&self.cluster, &pod);
        create_claims(&mut self.cluster, &[claims, ephemeral].concat());
        (pod, refusals)
    }

    /// Admits a pod, stores it, and gives the scheduler its first try.
    pub(super) fn create(&mut self, new: &NewPod, unschedulable: &mut Unschedulable) -> Result<Ref, Stuck> {
        let claims = workloads::stateful_claims(&self.cluster, new.owner.as_deref(), &new.pod);
        let (mut pod, refusals) = admission::admit(&self.cluster, new.pod.clone(), &claims, 1);
        self.cluster.share_with_sibling(&mut pod);
        self.assume_of_new(Stage::Admission, &pod);
        if !refusals.is_empty() {
            return Err(Stuck { pod: pod.into(), cause: StuckCause::Refused(refusals) });
        }
        // A rejected pod holds nothing, and its controller tries again.
        if let Some(why) = rejection::of_named_node(&self.cluster, &pod) {
            return Err(Stuck {
                pod: pod.into(),
                cause: StuckCause::NotStarting(Waiting::rejected(why).into()),
            });
        }
        // A uid of its own keeps it apart from the events of an earlier pod of the same name.
        self.serial += 1;
        pod.metadata.uid = format_smolstr!("{SIMULATED_UID}{}", self.serial);
        pod.metadata.creation_timestamp = Some(self.cluster.now);
        // A copy of an old pod gets resource claims of its own.
        pod.status.resource_claim_statuses = Default::default();
        admission::charge(&mut self.cluster, &pod.metadata.namespace, Some(&pod), &[], 1);
        create_claims(&mut self.cluster, &claims);
        let name = pod.metadata.reference();
        // A template's `nodeName` skips the scheduler, and a cordon with it.
        if pod.is_bound() {
            admission::label_with_topology(&self.cluster, &mut pod);
            self.assume_of_new(Stage::Scheduling, &pod);
            self.starting.push(name.clone());
        } else if is_among(&self.cluster, unschedulable, &pod) {
            self.fewest_choices = 0;
            self.queue.push(name.clone());
        } else if let Err(why) = self.schedule_new(&pod) {
            self.fewest_choices = 0;
            unschedulable.extend((why != NotBound::Held).then(|| Shape::of(&pod)));
        } else {
            // Binding has stored it.
            return Ok(name);
        }
        self.cluster.put_pod(pod);
        Ok(name)
    }

    /// Tries a pod out of its turn in the queue.
    pub(super) fn bind(&mut self, pod: &Pod, unschedulable: &mut Unschedulable) -> bool {
        if is_among(&self.cluster, unschedulable, pod) {
            return false;
        }
        let result = self.try_bind(pod);
        match result {
            Ok(()) => self.queue.forget_attempts(),
            Err(why) => unschedulable.extend((why != NotBound::Held).then(|| Shape::of(pod))),
        }
        result.is_ok()
    }

    pub(super) fn try_bind(&mut self, pod: &Pod) -> Result<(), NotBound> {
        let is_gated = !pod.spec.scheduling_gates.is_empty() && !self.policy.assumes_gates_lifted;
        if is_gated
            || !self.cluster.has_scheduler(pod.spec.scheduler())
            || !binding_refusals(&self.cluster, pod).is_empty()
        {
            return Err(NotBound::Held);
        }
        if self.bystanders.is_empty() || !self.bystanders.contains(&pod.metadata.reference()) {
            self.assume_of_new(Stage::Scheduling, pod);
        }
        let claims = workloads::ephemeral_claims(&self.cluster, pod);
        create_claims(&mut self.cluster, &claims);
        let device_claims = scheduler::unmade_device_claims(&self.cluster, pod);
        if !self.cluster.coverage.sees_placement() && !self.policy.uses_visible_nodes {
            admission::charge_objects(&mut self.cluster, &device_claims, 1);
            self.cluster.put_pod(Pod { node: SOME_NODE.into(), ..pod.clone() });
        } else {
            let node = self.choose_node(pod)?;
            admission::charge_objects(&mut self.cluster, &device_claims, 1);
            scheduler::bind(&mut self.cluster, pod, node);
        }
        self.starting.push(pod.metadata.reference());
        Ok(())
    }

    /// Preempts if it must.
    fn choose_node(&mut self, pod: &Pod) -> Result<NodeId, NotBound> {
        if pod.spec.is_for_fargate() {
            let has_its_claims = scheduler::claim_problems(&self.cluster, pod).is_empty();
            return has_its_claims.then(|| self.add_fargate_node(pod)).ok_or(NotBound::NoNode);
        }
        let cost = self.cluster.all_nodes().len() + MOVE_COST;
        self.effort += cost;
        let filtered = Filtered::run(&self.cluster, pod);
        if self.policy.first_fit {
            return filtered.feasible.first().ok_or(NotBound::NoNode);
        }
        if filtered.feasible.is_empty() {
            let preemption = filtered.preempt().map_err(|why| match why {
                NoPreemption::Stuck(_) => NotBound::VictimLingers,
                _ => NotBound::NoNode,
            })?;
            (self.fewest_choices, self.effort) = (0, self.effort + MOVES_PER_PREEMPTION * cost);
            // An applied workload's pods take as long to stop as when their controller deletes them.
            let victims = preemption.victims.into_iter().map(|victim| victim.pod);
            let (slow, prompt): (Vec<_>, Vec<_>) = victims.partition(|victim| self.is_controlled(victim));
            prompt.iter().for_each(|victim| self.end(victim, Ending::Preempted));
            for victim in slow.iter().filter(|victim| victim.is_active()) {
                self.terminate(victim);
                self.ended.push(Ended {
                    pod: victim.clone(),
                    ending: Ending::Preempted,
                    sequel: Sequel::NotWanted,
                });
            }
            return if slow.is_empty() { Ok(preemption.node) } else { Err(NotBound::VictimLingers) };
        }
        let feasible = filtered.into_feasible();
        self.fewest_choices = self.fewest_choices.min(feasible.len());
        self.turn += 1;
        let tied = if self.policy.skips_scoring {
            feasible
        } else {
            scheduler::likely_nodes(&self.cluster, pod, &feasible, Some(self.turn))
        };
        // The worst draw is a node whose kubelet cannot run the pod.
        if kubelet::may_depend_on_kubelet(&self.cluster, pod)
            && let Some(node) =
                tied.iter().find(|node| kubelet::cannot_run(&self.cluster, self.cluster.node(*node), pod))
        {
            return Ok(node);
        }
        // Next comes a node to which the pod's disk cannot be attached yet.
        let holder =
            self.cluster.disk_holder(pod).and_then(|(_, holder)| self.cluster.node_index.id(&holder.node));
        let apart = tied.clone().minus(&NodeSet::from_iter(holder));
        self.policy.order.pick(pod, if apart.is_empty() { &tied } else { &apart }).ok_or(NotBound::NoNode)
    }

    /// Stands in for the kubelets.
    pub fn start(&mut self) -> bool {
        let mut moved = false;
        for name in std::mem::take(&mut self.starting) {
            let Some(pod) = self.pod(&name).filter(|pod| pod.is_bound() && pod.is_active()) else { continue };
            if pod.is_pending() && pod.node != SOME_NODE && kubelet::obstacle(&self.cluster, pod).is_some() {
                self.starting.push(name);
                continue;
            }
            let running = kubelet::started(pod, self.cluster.now, !self.unhealthy.contains(&name));
            self.cluster.put_pod(running);
            moved = true;
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::testing::{generated_clusters, placements};

    #[test]
    fn skipping_the_replicas_of_an_unschedulable_pod_changes_nothing() {
        let mut skipped = 0;
        for (cluster, yaml) in generated_clusters() {
            let mut fast = Simulation::new(&cluster);
            fast.enqueue(cluster.pod_index.on_node(""));
            let mut slow = fast.clone();
            let mut queue = slow.queue.iter().filter_map(|name| slow.pod(name).cloned()).collect_vec();
            while fast.schedule() {}
            for _ in 0..queue.len() {
                queue.retain(|pod| !slow.bind(pod, &mut Unschedulable::default()));
            }
            assert_eq!(placements(&fast.cluster), placements(&slow.cluster), "{yaml}");
            skipped += queue.iter().map(|pod| Shape::of(pod)).duplicates().count();
        }
        assert!(skipped > 0, "{skipped}");
    }
}
