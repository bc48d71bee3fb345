//! The custom resources that decide what Longhorn and KubeVirt do in a drain.

use serde::{Deserialize, Serialize};

use super::{Condition, Meta, Text};

/// The values of Longhorn's Setting `node-drain-policy`. Other Settings hold addresses, which are dropped unread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DrainPolicy {
    AlwaysAllow,
    AllowIfReplicaIsStopped,
    BlockForEviction,
    BlockForEvictionIfContainsLastReplica,
    #[default]
    #[serde(other)]
    BlockIfContainsLastReplica,
}

open_enum!(EvictionStrategy { None, LiveMigrate, LiveMigrateIfPossible, External });

api_structs! {
    pub struct LonghornSetting {
        pub metadata: Meta,
        pub value: DrainPolicy,
    }

    pub struct LonghornReplica {
        pub metadata: Meta,
        pub spec: ReplicaSpec,
        pub status: ReplicaStatus,
    }

    pub struct ReplicaSpec {
        pub volume_name: Text,
        #[serde(rename = "nodeID")]
        pub node_id: Text,
        pub healthy_at: Text,
        pub failed_at: Text,
    }

    pub struct ReplicaStatus {
        pub current_state: Text,
    }

    pub struct MachineInstance {
        pub metadata: Meta,
        pub spec: EvictionSettings,
        pub status: MachineInstanceStatus,
    }

    pub struct EvictionSettings {
        pub eviction_strategy: EvictionStrategy,
    }

    pub struct MachineInstanceStatus {
        pub conditions: Vec<Condition>,
    }

    pub struct VirtualMachine {
        pub metadata: Meta,
        pub spec: VirtualMachineSpec,
    }

    pub struct VirtualMachineSpec {
        pub running: bool,
        pub run_strategy: Text,
    }

    pub struct KubeVirt {
        pub metadata: Meta,
        pub spec: KubeVirtSpec,
    }

    pub struct KubeVirtSpec {
        pub configuration: EvictionSettings,
    }
}
