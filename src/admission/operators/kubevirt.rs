//! KubeVirt answers the eviction of a virtual machine's pod by its `evictionStrategy`.

use std::sync::Arc;

use super::{Inaction, Intervention, Reaction, require_listed};
use crate::{
    cluster::Cluster,
    model::{Condition, EvictionStrategy, Kind, MachineInstance, Pod},
};

fn instance_of<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Arc<MachineInstance>> {
    let owner = pod.metadata.controller_ref()?;
    let instance = cluster.machine_instances.get(&owner.namespace, &owner.name);
    instance.filter(|_| owner.known_kind() == Some(Kind::VirtualMachineInstance))
}

/// None for a machine that an eviction shuts down.
pub(super) fn react(cluster: &Cluster, pod: &Pod) -> Reaction {
    let unless_listed = |kind| require_listed(cluster, kind, &pod.metadata.namespace).err().map(Err);
    let Some(instance) = instance_of(cluster, pod) else {
        return unless_listed(Kind::VirtualMachineInstance);
    };
    let installed = cluster.kubevirts.iter().map(|kubevirt| &kubevirt.spec.configuration);
    let mut strategies =
        [&instance.spec].into_iter().chain(installed).map(|settings| &settings.eviction_strategy);
    let condition = Condition::find(&instance.status.conditions, "LiveMigratable");
    let Some(strategy) = strategies.find(|strategy| **strategy != EvictionStrategy::Unset) else {
        return unless_listed(Kind::KubeVirt).filter(|_| cluster.kubevirts.is_empty());
    };
    match strategy {
        EvictionStrategy::LiveMigrate | EvictionStrategy::LiveMigrateIfPossible
            if condition.is_some_and(|condition| condition.status == "True") =>
        {
            Some(Ok(Intervention::Migrates))
        }
        EvictionStrategy::LiveMigrate => Some(Err(Inaction::NotMigratable(
            condition.map(|condition| condition.reason.clone()).unwrap_or_default(),
        ))),
        EvictionStrategy::External => Some(Err(Inaction::LeftToExternalController)),
        _ => None,
    }
}

/// Whether this is the pod of a machine that no VirtualMachine starts again once it has been shut down.
pub fn stays_stopped(cluster: &Cluster, pod: &Pod) -> bool {
    let Some(instance) = instance_of(cluster, pod) else { return false };
    let Some(owner) = instance.metadata.controller_ref() else { return true };
    cluster.virtual_machines.get(&owner.namespace, &owner.name).is_some_and(|machine| {
        !machine.spec.running && !matches!(machine.spec.run_strategy.as_str(), "Always" | "RerunOnFailure")
    })
}
