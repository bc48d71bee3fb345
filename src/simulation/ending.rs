//! A pod's way out, and the replacement that comes after it.

use std::{cell::OnceCell, sync::Arc};

use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use super::{PartialOutage, Simulation, Stage, Stuck, StuckCause, placing::Unschedulable};
use crate::{
    admission::{self, Refusal},
    model::{Claim, Effect, Kind, Meta, Object, Pod, Ref, Taint, Timestamp, UNREACHABLE, Workload},
    scheduler::{self, Shape},
    sorting::OrderSlice,
    workloads::{self, NewPod, PodSlot, Replacement},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// By the Eviction API or a NoExecute taint.
    Evicted,
    Deleted,
    Preempted,
    /// Its node has stopped answering, and never confirms the end.
    NodeLost,
    /// Its virtual machine runs on in a new pod.
    Migrated,
}

#[derive(Clone)]
pub struct Ended {
    pub pod: Arc<Pod>,
    pub ending: Ending,
    pub sequel: Sequel,
}

/// What a pod's owner does about its end.
#[derive(Clone)]
pub enum Sequel {
    /// `Simulation::outcome` has the replacement, under the same name.
    Replaced {
        /// The owner is not modelled or was not read, so a copy of the pod stands in.
        is_copy: bool,
    },
    /// It waits for a confirmation that does not come.
    Withheld(Stuck),
    NoOwner,
    NotWanted,
    JobFails(Ref),
}

impl Simulation {
    /// Takes a pod away at once. Its owner creates the replacement in a later step.
    pub fn end(&mut self, pod: &Arc<Pod>, ending: Ending) {
        let name = pod.metadata.reference();
        if pod.is_active() {
            self.assume(Stage::Replacement, pod);
        }
        let replacement = if self.is_controlled(pod) {
            Replacement::NotWanted
        } else {
            workloads::replacement(&self.cluster, pod)
        };

        let is_unhealthy = pod.is_bound()
            && pod.is_active()
            && !pod.is_ready()
            && !self.cluster.is_on_failed_node(pod)
            && !self.starting.contains(&name);
        let device_claims = self.device_claims(pod);
        self.remove(pod);
        let lingers = ending == Ending::NodeLost && !pod.is_finished();
        if lingers {
            // It stays terminating, and its anti-affinity, its disks and its resource claims still count.
            admission::charge_objects(&mut self.cluster, &device_claims, 1);
            self.put_terminating(pod);
        }
        let node = if lingers { self.cluster.node_index.id(&pod.node) } else { None };
        let outage = node.and_then(|node| PartialOutage::around(&self.cluster, node));
        let halt = outage.filter(|outage| outage.seconds_to_evict().is_none());
        let sequel = match replacement {
            Replacement::NoOwner => Sequel::NoOwner,
            Replacement::NotWanted => Sequel::NotWanted,
            Replacement::Wanted(new) if let Some(outage) = halt => {
                Sequel::Withheld(Stuck { pod: new.pod.into(), cause: StuckCause::NotEvicted(outage) })
            }
            Replacement::Wanted(new) => match new.owner.as_deref() {
                Some(job) if job.behaviour().runs_to_completion() && self.fails_job(job, ending) => {
                    Sequel::JobFails(job.metadata.reference())
                }
                _ if lingers
                    && (workloads::awaits_termination(&self.cluster, pod)
                        || !pod.is_evicted_by(&Taint::new(UNREACHABLE, Effect::NoExecute))) =>
                {
                    Sequel::Withheld(Stuck {
                        pod: new.pod.into(),
                        cause: StuckCause::OldPodLingers(pod.clone()),
                    })
                }
                owner => {
                    let is_unread = pod
                        .metadata
                        .controller_ref()
                        .is_some_and(|own| own.known_kind().is_some_and(Kind::is_workload));
                    let is_copy = owner.is_none() && (is_unread || pod.comes_back().is_none());
                    self.unhealthy.extend(is_unhealthy.then_some(name));
                    self.replacements.push((new, None));
                    Sequel::Replaced { is_copy }
                }
            },
        };
        if pod.is_active() && pod.owner_behaviour().runs_to_completion() {
            *self.job_failures.entry(pod.metadata.controller_ref().unwrap_or_default()).or_default() += 1;
        }
        self.ended.push(Ended { pod: pod.clone(), ending, sequel });
    }

    /// Puts back a pod that has ended, as one that is still within its grace period.
    pub fn let_linger(&mut self, pod: &Pod) -> Ref {
        admission::charge(&mut self.cluster, &pod.metadata.namespace, Some(pod), &[], 1);
        self.put_terminating(pod)
    }

    /// Ends the grace period that `let_linger` began.
    pub fn stop_lingering(&mut self, name: &Ref) {
        if let Some(pod) = self.pod(name).cloned() {
            admission::charge(&mut self.cluster, &name.namespace, Some(&pod), &[], -1);
            self.cluster.delete(name);
        }
    }

    /// Under another name, since its replacement takes its own.
    fn put_terminating(&mut self, pod: &Pod) -> Ref {
        let name = format_smolstr!("{}-old", pod.metadata.name);
        let metadata = Meta { name, deletion_timestamp: Some(Timestamp::UNIX_EPOCH), ..pod.metadata.clone() };
        let name = metadata.reference();
        self.cluster.put_pod(Pod { metadata, ..pod.clone() });
        name
    }

    fn fails_job(&self, job: &Workload, ending: Ending) -> bool {
        let earlier = self.job_failures.get(&job.metadata.reference()).unwrap_or(&0);
        workloads::fails_job(job, earlier + 1, ending != Ending::Deleted)
    }

    /// The resource claims that quotas are charged for on a pod's account.
    fn device_claims(&self, pod: &Pod) -> Vec<Object> {
        let made = pod.status.resource_claim_statuses.iter().filter_map(|made| {
            pod.spec.resource_claims.iter().find(|entry| entry.name == made.name)?;
            let claim =
                self.cluster.resource_claims.get(&pod.metadata.namespace, &made.resource_claim_name)?;
            let is_own = claim.metadata.controller()?.name == pod.metadata.name;
            is_own.then(|| Object::ResourceClaim(claim.clone()))
        });
        // Where devices cannot be seen, a placed pod's claims are charged but not stored.
        let is_charged = pod.is_bound() && !pod.is_finished();
        let unstored = is_charged.then(|| scheduler::unmade_device_claims(&self.cluster, pod));
        made.chain(unstored.into_iter().flatten()).collect()
    }

    /// Takes a pod away with the claims that were made for it, and its share of quota. Its owner is not told.
    pub fn remove(&mut self, pod: &Pod) {
        let device_claims = self.device_claims(pod);
        let cluster = &mut self.cluster;
        admission::charge_objects(cluster, &device_claims, -1);
        device_claims.iter().for_each(|claim| cluster.delete(&claim.metadata().reference()));
        let ephemeral = pod.spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
        let claims: Vec<Claim> = (ephemeral.filter_map(|volume| volume.claim_name(&pod.metadata.name)))
            .filter_map(|name| Some(Claim::clone(cluster.claims.get(&pod.metadata.namespace, &name)?)))
            .collect();
        if !pod.is_finished() {
            admission::charge(cluster, &pod.metadata.namespace, Some(pod), &claims, -1);
        }
        claims.iter().for_each(|claim| cluster.delete(&claim.metadata.reference()));
        cluster.delete(&pod.metadata.reference());
    }

    /// Gives each replacement that is not created yet one try.
    pub fn replace(&mut self) -> bool {
        let (mut due, mut moved) = (std::mem::take(&mut self.replacements), false);
        due.order_by_cached_key(|(new, _)| self.policy.order.placement(&new.pod));
        for (new, _) in due {
            let created = match self.awaited_pod(&new) {
                Some(awaited) => {
                    // One that is terminating on time will go, and come back.
                    let leaving = self.pod(&awaited).filter(|pod| self.will_be_reaped(pod)).cloned();
                    moved |= leaving.map(|pod| self.end(&pod, Ending::Deleted)).is_some();
                    let cause = StuckCause::Refused(vec![Refusal::BehindUnreadyPod { pod: awaited }]);
                    Err(Stuck { pod: new.pod.clone().into(), cause })
                }
                None => self.create(&new, &mut Unschedulable::default()),
            };
            match created {
                Ok(_) => moved = true,
                Err(stuck) => self.replacements.push((new, Some(stuck))),
            }
        }
        moved
    }

    fn awaited_pod(&self, NewPod { owner, pod }: &NewPod) -> Option<Ref> {
        let owner = owner.as_deref()?;
        workloads::controller(owner).awaited_pod(&self.cluster, owner, &PodSlot::of(owner, pod))
    }

    /// The replacements that are still to be created.
    pub fn due(&self) -> impl Iterator<Item = &Pod> {
        self.replacements.iter().map(|(new, _)| &new.pod)
    }

    /// The replacements that admission refuses, or that wait their turn.
    pub fn uncreated(&self) -> impl Iterator<Item = &Stuck> {
        self.replacements.iter().filter_map(|(_, refusal)| refusal.as_ref())
    }

    /// `outcome` for many pods. Replicas that fit nowhere share one run of the filters.
    pub fn outcomes(&self) -> impl FnMut(&Ref) -> Option<Result<Arc<Pod>, Stuck>> {
        let (mut known, copy) = (FxHashMap::<Shape, Stuck>::default(), OnceCell::new());
        move |name| {
            let Some(pod) = self.pod(name).filter(|pod| !pod.is_bound()) else { return self.outcome(name) };
            let shape = Shape::of(pod);
            if let Some(stuck) = known.get(&shape) {
                return Some(Err(Stuck { pod: pod.clone(), cause: stuck.cause.clone() }));
            }
            let outcome = Stuck::among_others(&self.cluster, pod, &self.policy, &copy)
                .map_or_else(|| Ok(pod.clone()), Err);
            known.extend(
                outcome
                    .as_ref()
                    .err()
                    .filter(|stuck| stuck.is_unschedulable())
                    .map(|stuck| (shape, stuck.clone())),
            );
            Some(outcome)
        }
    }

    /// The pod of this name if it runs, or else why it does not. None if there is no such pod, nor one to come.
    pub fn outcome(&self, name: &Ref) -> Option<Result<Arc<Pod>, Stuck>> {
        match self.pod(name) {
            Some(pod) => {
                Some(Stuck::of(&self.cluster, pod, &self.policy).map_or_else(|| Ok(pod.clone()), Err))
            }
            None => {
                let is_it = |Meta { namespace, name: own, .. }: &Meta| {
                    *own == name.name && *namespace == name.namespace
                };
                self.uncreated().find(|stuck| is_it(&stuck.pod.metadata)).cloned().map(Err)
            }
        }
    }
}
