//! Runs the controllers of the workloads that have been applied.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{AppliedWorkload, Simulation, Stuck, StuckCause, apply, kueue::Decision, placing::Unschedulable};
use crate::{
    admission::{self, Refusal},
    cluster::Revision,
    model::{Kind, Meta, PODS, Pod, Ref, Text, Updates, Workload},
    workloads::{self, DaemonFront, NewPod, Operations, PodSlot},
};

#[derive(Clone)]
pub(super) struct Controlled {
    /// The name under which it was applied: a CronJob's, where `workload` is its Job.
    name: Ref,
    workload: Arc<Workload>,
    /// Why its ReplicaSet or Job is not created, so that no pod comes or goes.
    child_refusals: Vec<Refusal>,
    /// What Kueue did with it.
    queue: Option<Arc<Decision>>,
    refused: Option<Stuck>,
    waits_for: Option<Arc<Pod>>,
    /// It wants more pods than are simulated.
    is_cut_short: bool,
    /// For a DaemonSet, with the cluster's revision and the count of ended pods at which it was last right.
    front: Option<(DaemonFront, Revision, usize)>,
}

impl Simulation {
    /// Stores a workload, and lets its controller run from the next step on.
    pub fn apply(&mut self, applied: &AppliedWorkload) {
        let child_refusals = self.admit_child(applied);
        let (queue, started) = child_refusals.is_empty().then(|| self.submit(applied)).flatten().unzip();
        let (applied, is_held) =
            (started.as_ref().unwrap_or(applied), queue.as_ref().is_some_and(Decision::holds));
        let (name, workload) = (applied.name(), apply::store(&mut self.cluster, applied));
        self.controlled.retain(|known| known.name != name);
        let (refused, waits_for) = (None, None);
        self.controlled.push(Controlled {
            name: name.clone(),
            workload,
            child_refusals,
            queue: queue.map(Arc::new),
            refused,
            waits_for,
            is_cut_short: false,
            front: None,
        });
        // Its controller now sees to these pods, from the template as it is applied.
        for (new, refusal) in std::mem::take(&mut self.replacements) {
            if self.is_controlled(&new.pod) {
                self.unhealthy.remove(&new.pod.metadata.reference());
            } else {
                self.replacements.push((new, refusal));
            }
        }
        // The template of these cannot change: they are deleted and created anew.
        if applied.is_changed
            && (applied.workload.kind() == Kind::Pod
                || applied.workload.behaviour().updates == Updates::ByRecreation)
        {
            self.pods(&name).iter().for_each(|pod| self.remove(pod));
        }
        let (bound, unbound): (Vec<_>, Vec<_>) =
            self.current_pods(&name).into_iter().partition(|pod| pod.is_bound());
        self.enqueue(unbound.iter().filter(|_| !is_held));
        let starting = bound
            .iter()
            .filter(|pod| pod.is_pending() || (self.policy.assumes_pods_recover && !pod.is_ready()));
        self.starting.extend(starting.map(|pod| pod.metadata.reference()));
    }

    /// Charges the quotas for the ReplicaSet or Job that the workload creates, or says why it cannot.
    fn admit_child(&mut self, applied: &AppliedWorkload) -> Vec<Refusal> {
        let child = workloads::next_child(&self.cluster, &applied.workload, applied.is_changed);
        let exceeded = admission::check_objects(&self.cluster, child.as_slice());
        if exceeded.is_empty() {
            admission::charge_objects(&mut self.cluster, child.as_slice(), 1);
        }
        exceeded.into_iter().map(Refusal::QuotaExceeded).collect()
    }

    fn controlled(&self, name: &Ref) -> &Controlled {
        self.controlled.iter().find(|known| known.name == *name).expect("the workload was applied")
    }

    pub(super) fn is_controlled(&self, pod: &Pod) -> bool {
        !self.controlled.is_empty() && {
            let owners = [pod.metadata.controller_ref(), Some(self.cluster.owner_or_self(&pod.metadata))];
            self.controlled.iter().any(|known| owners.contains(&Some(known.workload.metadata.reference())))
        }
    }

    /// An applied workload's pods, terminating ones included.
    pub fn pods(&self, name: &Ref) -> Vec<Arc<Pod>> {
        workloads::pods(&self.cluster, &self.controlled(name).workload)
    }

    /// Those that are neither terminating nor due to be replaced.
    pub fn current_pods(&self, name: &Ref) -> Vec<Arc<Pod>> {
        self.pods(name).into_iter().filter(|pod| self.is_current(name, pod)).collect()
    }

    pub fn is_current(&self, name: &Ref, pod: &Pod) -> bool {
        let workload = &self.controlled(name).workload;
        pod.is_active() && !workloads::controller(workload).is_outdated(&self.cluster, workload, pod)
    }

    /// Like `pods`, but it may leave out ready pods on which nothing is due. It counts those: the outdated, and the current.
    pub fn pods_in_flux(&self, name: &Ref) -> (Vec<Arc<Pod>>, (usize, usize)) {
        let known = self.controlled(name);
        match self.front_of(known) {
            Some(front) => (front.pods(&self.cluster, &known.workload), front.at_rest()),
            None => (self.pods(name), (0, 0)),
        }
    }

    /// None once a node has changed, or something other than the controller has ended a pod.
    fn front_of<'a>(&self, known: &'a Controlled) -> Option<&'a DaemonFront> {
        let (front, since, ended) = known.front.as_ref()?;
        (!self.cluster.changes.may_all_have_changed(*since) && self.ended.len() == *ended).then_some(front)
    }

    pub fn desired_pods(&self, name: &Ref) -> usize {
        let workload = &self.controlled(name).workload;
        workloads::controller(workload).desired_pods(&self.cluster, workload)
    }

    /// Why an applied workload's ReplicaSet or Job is not created.
    pub fn child_refusals(&self, name: &Ref) -> &[Refusal] {
        &self.controlled(name).child_refusals
    }

    /// Kueue's decision on an applied workload, unless it leaves that alone.
    pub fn queue_decision(&self, name: &Ref) -> Option<&Arc<Decision>> {
        self.controlled(name).queue.as_ref()
    }

    /// Why admission refused an applied workload's last pod.
    pub fn refusals(&self, name: &Ref) -> &[Refusal] {
        match &self.controlled(name).refused {
            Some(Stuck { cause: StuckCause::Refused(refusals), .. }) => refusals,
            _ => &[],
        }
    }

    /// Whether an applied workload wants more pods than were simulated.
    pub fn is_cut_short(&self, name: &Ref) -> bool {
        self.controlled(name).is_cut_short
    }

    /// The pod that an applied workload would create in place of `old`, or else next.
    pub fn next_pod(&self, name: &Ref, old: Option<&Pod>) -> NewPod {
        let owner = workloads::pod_owner(&self.cluster, &self.controlled(name).workload);
        let slot = match old {
            Some(old) => Some(PodSlot::of(owner, old)),
            None => workloads::controller(owner).free_slots(&self.cluster, owner).next(),
        };
        let pod = workloads::next_pod(&self.cluster, owner, &slot.unwrap_or(PodSlot::Generated));
        NewPod { owner: Some(owner.clone()), pod }
    }

    /// What keeps a new pod of an applied workload from running right now.
    pub fn stuck_pod(&self, name: &Ref) -> Option<Stuck> {
        if let Some(held) = self.queue_decision(name).filter(|decision| decision.holds()) {
            return Some(Stuck {
                pod: self.next_pod(name, None).pod.into(),
                cause: StuckCause::Queued(held.clone()),
            });
        }
        let is_any_pending = self.pods_in_flux(name).0.iter().any(|pod| pod.is_pending());
        let pods = if is_any_pending { self.current_pods(name) } else { Vec::new() };
        let waiting = pods.iter().find_map(|pod| Stuck::of(&self.cluster, pod, &self.policy));
        waiting.or_else(|| self.controlled(name).refused.clone())
    }

    /// Once nothing moves, why an applied workload is not done: a stuck pod, or one that its controller waits for.
    pub fn stuck(&self, name: &Ref) -> Option<Stuck> {
        self.stuck_pod(name).or_else(|| {
            let awaited = self.controlled(name).waits_for.clone()?;
            let pod = self.next_pod(name, Some(&awaited)).pod.into();
            let cause = match awaited.is_active() {
                true => {
                    StuckCause::Refused(vec![Refusal::BehindUnreadyPod { pod: awaited.metadata.reference() }])
                }
                false => StuckCause::OldPodLingers(awaited),
            };
            Some(Stuck { pod, cause })
        })
    }

    pub(super) fn reconcile(&mut self) -> bool {
        (0..self.controlled.len()).fold(false, |moved, at| self.reconcile_one(at) | moved)
    }

    fn reconcile_one(&mut self, at: usize) -> bool {
        let Controlled { name, workload, child_refusals, queue, .. } = self.controlled[at].clone();
        if queue.as_ref().is_some_and(|decision| decision.holds()) {
            return false;
        }
        if !child_refusals.is_empty() {
            let pod = self.next_pod(&name, None).pod.into();
            self.controlled[at].refused = Some(Stuck { pod, cause: StuckCause::Refused(child_refusals) });
            return false;
        }
        let Operations { create, delete, waits_for } = self.operations(at);
        let owner = workloads::pod_owner(&self.cluster, &workload).clone();
        let (mut slots, mut created, mut refused) = (create.into_iter().flatten().peekable(), 0, None);
        let room = slots.peek().map_or(0, |_| {
            let (pods, (_, current)) = self.pods_in_flux(&name);
            self.max_pods()
                .saturating_sub(current + pods.iter().filter(|pod| self.is_current(&name, pod)).count())
        });
        let mut unschedulable = Unschedulable::default();
        for slot in slots.by_ref().take(room) {
            let mut pod = workloads::next_pod(&self.cluster, &owner, &slot);
            if !workload.behaviour().numbers_pods && workload.kind() != Kind::Pod {
                pod.metadata.name = self.generate_name(&name);
            }
            match self.create(&NewPod { owner: Some(owner.clone()), pod }, &mut unschedulable) {
                Err(stuck) => refused = Some(stuck),
                Ok(pod) => {
                    created += 1;
                    if !workload.is_ordered()
                        || (self.start() && self.pod(&pod).is_some_and(|pod| pod.is_ready()))
                    {
                        continue;
                    }
                }
            }
            break;
        }
        let is_cut_short = created == room && slots.peek().is_some();
        let known = &mut self.controlled[at];
        (known.refused, known.waits_for, known.is_cut_short) = (refused, waits_for, is_cut_short);
        if created == 0 {
            delete.iter().for_each(|pod| self.terminate(pod));
        }
        created > 0 || !delete.is_empty()
    }

    /// What the controller of an applied workload does next.
    fn operations(&mut self, at: usize) -> Operations {
        let (cluster, known) = (&self.cluster, &self.controlled[at]);
        let has_front = known.workload.behaviour().runs_on_each_node() && cluster.limits.uses_shortcuts;
        let front = self
            .front_of(known)
            .cloned()
            .or_else(|| has_front.then(|| DaemonFront::of(cluster, &known.workload))?);
        let Some(mut front) = front else {
            return workloads::controller(&known.workload).reconcile(
                cluster,
                &known.workload,
                self.policy.ties,
            );
        };
        let operations = front.reconcile(cluster, &known.workload);
        self.controlled[at].front = Some((front, cluster.changes.now(), self.ended.len()));
        operations
    }

    /// Whether a workload wants more pods than any number of nodes could run.
    pub(super) fn wants_too_many(&self) -> bool {
        self.controlled.iter().any(|known| self.desired_pods(&known.name) > self.cluster.limits.pods)
    }

    /// One more than the nodes can hold, which is enough to show why any others would not run.
    fn max_pods(&self) -> usize {
        if !self.cluster.coverage.sees_placement() {
            return self.cluster.limits.pods_without_nodes;
        }
        let slots = self.cluster.node_index.allocatable(PODS);
        let slots = self.cluster.all_nodes().iter().map(|node| slots.at(node).max(0) as usize);
        slots.fold(1, usize::saturating_add).min(self.cluster.limits.pods)
    }

    fn generate_name(&self, workload: &Ref) -> Text {
        let names = (self.serial + 1..).map(|serial| format_smolstr!("{}-simulated-{serial}", workload.name));
        names
            .into_iter()
            .find(|name| self.cluster.pods.get(&workload.namespace, name).is_none())
            .unwrap_or_default()
    }

    /// A pod that runs keeps all that it holds until `reap`.
    pub(super) fn terminate(&mut self, pod: &Pod) {
        if !pod.is_bound() || pod.is_finished() {
            return self.remove(pod);
        }
        let metadata = Meta { deletion_timestamp: Some(self.cluster.now), ..pod.metadata.clone() };
        self.cluster.put_pod(Pod { metadata, ..pod.clone() });
    }

    pub(super) fn will_be_reaped(&self, pod: &Pod) -> bool {
        pod.metadata.is_terminating() && !self.cluster.is_on_failed_node(pod) && !self.cluster.is_overdue(pod)
    }

    /// Waits for the applied workloads' terminating pods to go.
    pub fn reap(&mut self) -> bool {
        let pods = self.controlled.iter().flat_map(|known| self.pods_in_flux(&known.name).0);
        let leaving = pods.filter(|pod| self.will_be_reaped(pod)).collect_vec();
        leaving.iter().for_each(|pod| self.remove(pod));
        !leaving.is_empty()
    }
}
