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
        self.assumptions.record(Stage::Eviction, pod);
        // An operator does not act on a set of which a member has just ended, and is not created again yet.
        let is_in_flux = pod.known_operator().is_some_and(|operator| {
            let set = |pod: &Pod| {
                (pod.metadata.namespace.clone(), pod.metadata.labels.get(operator.members).cloned())
            };
            self.due().any(|new| new.known_operator().is_some() && set(new) == set(pod))
        });
        let intervention = match evictions.admit_in_drain(&self.cluster, pod, was_cordoned)? {
            Some(intervention) if !is_in_flux || matches!(intervention, Intervention::Migrates) => {
                intervention
            }
            withheld => {
                withheld.map_or(Ok(()), |_| evictions.admit(&self.cluster, pod))?;
                self.end(pod, Ending::Evicted);
                return Ok(());
            }
        };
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
                return evictions.admit(&self.cluster, pod).map(|()| self.end(pod, Ending::Evicted));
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
