//! An eviction in a drain, with what an operator does to let the pod go.

use std::sync::Arc;

use super::{Ended, Ending, Sequel, Simulation, Stage, placing::Unschedulable};
use crate::{
    admission::{EvictionBlock, Evictions, Inaction, Intervention},
    model::Pod,
    workloads::{self, NewPod},
};

impl Simulation {
    /// Asks the Eviction API to end a pod of a cordoned node. `was_cordoned` is from before the drain.
    pub fn evict(
        &mut self,
        pod: &Arc<Pod>,
        evictions: &mut Evictions,
        was_cordoned: bool,
    ) -> Result<(), Box<EvictionBlock>> {
        self.assume(Stage::Eviction, pod);
        let Some(intervention) = evictions.admit_in_drain(&self.cluster, pod, was_cordoned)? else {
            self.end(pod, Ending::Evicted);
            return Ok(());
        };
        if self.is_in_flux(pod) && !matches!(intervention, Intervention::Migrates) {
            return self.evict_unaided(pod, evictions);
        }
        evictions.recount();
        match &intervention {
            Intervention::Deletes => self.end(pod, Ending::Deleted),
            Intervention::FreesDomain(_) | Intervention::FreesNode => self.end(pod, Ending::Evicted),
            Intervention::Migrates => self.migrate(pod)?,
            Intervention::MovesStandby(standby) => {
                // A standby that has landed on a cordoned node again is not moved twice.
                if self.interventions.insert(standby.metadata.reference(), intervention.clone()).is_none() {
                    self.end(standby, Ending::Deleted);
                }
                return self.evict_unaided(pod, evictions);
            }
            Intervention::SwitchesOver(standby, roles) => {
                for (member, role) in [(standby, roles.primary), (pod, roles.standby)] {
                    let mut member = Pod::clone(member);
                    member.metadata.labels.set(roles.label, role.into());
                    self.cluster.put_pod(member);
                }
                let name = pod.metadata.reference();
                self.interventions.insert(name.clone(), intervention);
                let demoted = self.pod(&name).cloned();
                return demoted.map_or(Ok(()), |demoted| self.evict(&demoted, evictions, was_cordoned));
            }
        }
        self.interventions.insert(pod.metadata.reference(), intervention);
        Ok(())
    }

    fn evict_unaided(&mut self, pod: &Arc<Pod>, evictions: &mut Evictions) -> Result<(), Box<EvictionBlock>> {
        evictions.admit(&self.cluster, pod)?;
        self.end(pod, Ending::Evicted);
        Ok(())
    }

    /// Whether a member of the pod's set has just ended, and is not created again yet. An operator waits for that.
    fn is_in_flux(&self, pod: &Pod) -> bool {
        let Some(operator) = pod.known_operator() else { return false };
        self.due().any(|new| {
            new.known_operator().is_some()
                && new.metadata.namespace == pod.metadata.namespace
                && new.metadata.labels.get(operator.members) == pod.metadata.labels.get(operator.members)
        })
    }

    /// The new pod needs a node, and its share of quota, while the old one still runs.
    fn migrate(&mut self, pod: &Arc<Pod>) -> Result<(), Box<EvictionBlock>> {
        let mut trial = self.clone();
        let target = NewPod { owner: None, pod: workloads::copy_of(&trial.cluster, pod) };
        trial.remove(pod);
        let source = trial.let_linger(pod);
        let created = trial.create(&target, &mut Unschedulable::default()).ok();
        if !created
            .and_then(|name| trial.pod(&name))
            .is_some_and(|new| new.is_bound() && new.node != pod.node)
        {
            return Err(EvictionBlock::Operator(Inaction::NoRoomToMigrate).into());
        }
        trial.stop_lingering(&source);
        let sequel = Sequel::Replaced { is_copy: false };
        trial.ended.push(Ended { pod: pod.clone(), ending: Ending::Migrated, sequel });
        *self = trial;
        Ok(())
    }
}
