//! A KubeSchedulerConfiguration, and the object in which AKS keeps one.
//!
//! As in kube-scheduler, a field that a profile does not have is an error: a misspelt one would change answers unseen.

use serde::Deserialize;
use serde_json::Value;

use super::{Map, Meta, NodeAffinity, Present, SpreadConstraint, Text, drop_nulls, from_json};

/// The plugins whose arguments are read. Those of any other are dropped.
const CONFIGURABLE: [&str; 5] = [
    "InterPodAffinity",
    "NodeAffinity",
    "NodeResourcesBalancedAllocation",
    "NodeResourcesFit",
    "PodTopologySpread",
];

const TOP_FIELDS: [&str; 13] = [
    "apiVersion",
    "kind",
    "profiles",
    "extenders",
    "percentageOfNodesToScore",
    "parallelism",
    "leaderElection",
    "clientConnection",
    "enableProfiling",
    "enableContentionProfiling",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
    "delayCacheUntilActive",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, Deserialize)]
pub enum ScoringType {
    #[default]
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

api_structs! {
    pub struct SchedulerConfig {
        pub profiles: Vec<ProfileConfig>,
        pub percentage_of_nodes_to_score: u8,
        /// Their addresses and keys are not kept.
        pub extenders: Vec<Present>,
    }

    #[serde(deny_unknown_fields)]
    pub struct ProfileConfig {
        pub scheduler_name: Text,
        pub percentage_of_nodes_to_score: Option<u8>,
        /// By extension point.
        pub plugins: Map<PluginSet>,
        pub plugin_config: Vec<PluginConfig>,
    }

    #[serde(deny_unknown_fields)]
    pub struct PluginSet {
        pub enabled: Vec<Weighted>,
        pub disabled: Vec<Weighted>,
    }

    /// A plugin or a resource.
    #[serde(deny_unknown_fields)]
    pub struct Weighted {
        pub name: Text,
        pub weight: u32,
    }

    #[serde(try_from = "StoredPluginConfig")]
    pub struct PluginConfig {
        pub name: Text,
        pub args: PluginArgs,
    }

    /// The arguments of all the plugins in `CONFIGURABLE`.
    #[serde(deny_unknown_fields)]
    pub struct PluginArgs {
        pub api_version: Text,
        pub kind: Text,
        pub scoring_strategy: ScoringStrategy,
        pub ignored_resources: Vec<Text>,
        pub ignored_resource_groups: Vec<Text>,
        pub resources: Vec<Weighted>,
        pub added_affinity: NodeAffinity,
        pub defaulting_type: Text,
        pub default_constraints: Vec<SpreadConstraint>,
        pub hard_pod_affinity_weight: Option<i32>,
        pub ignore_preferred_terms_of_existing_pods: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct ScoringStrategy {
        pub r#type: ScoringType,
        pub resources: Vec<Weighted>,
        pub requested_to_capacity_ratio: ScoringShape,
    }

    #[serde(deny_unknown_fields)]
    pub struct ScoringShape {
        pub shape: Vec<ShapePoint>,
    }

    #[serde(deny_unknown_fields)]
    pub struct ShapePoint {
        pub utilization: u8,
        pub score: u8,
    }

    /// AKS's SchedulerConfiguration.
    pub struct AksScheduler {
        pub metadata: Meta,
        pub spec: AksSchedulerSpec,
    }

    /// The text of `rawConfig` is not kept, since an extender's keys may be in it.
    #[serde(from = "StoredAksSpec")]
    pub struct AksSchedulerSpec {
        pub config: SchedulerConfig,
        /// Whether the configuration could not be understood.
        pub is_unreadable: bool,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StoredPluginConfig {
    name: Text,
    args: Value,
}

/// The types that the arguments share with pods pass over fields that they do not know.
fn without_unknown_fields(args: Value) -> Result<PluginArgs, String> {
    let mut unknown = None;
    let args = serde_ignored::deserialize(args, |path| unknown = Some(path.to_string().replace(".?", "")));
    match unknown {
        Some(path) => Err(format!("unknown field `{path}`")),
        None => args.map_err(|error| error.to_string()),
    }
}

impl TryFrom<StoredPluginConfig> for PluginConfig {
    type Error = String;

    fn try_from(StoredPluginConfig { name, args }: StoredPluginConfig) -> Result<Self, String> {
        let is_read = CONFIGURABLE.contains(&name.as_str()) && !args.is_null();
        let args = if is_read { without_unknown_fields(args) } else { Ok(PluginArgs::default()) };
        Ok(Self { args: args.map_err(|error| format!("in the arguments of {name}, {error}"))?, name })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredAksSpec {
    raw_config: String,
    /// As the first preview had them.
    profiles: Value,
    /// This and the next are as a snapshot saves them.
    config: SchedulerConfig,
    is_unreadable: bool,
}

impl From<StoredAksSpec> for AksSchedulerSpec {
    fn from(StoredAksSpec { raw_config, profiles, config, is_unreadable }: StoredAksSpec) -> Self {
        let written = match profiles {
            _ if !raw_config.is_empty() => serde_yaml::from_str(&raw_config).ok(),
            Value::Null => return Self { config, is_unreadable },
            profiles => Some(serde_json::json!({"profiles": profiles})),
        };
        let config = written.and_then(|written| SchedulerConfig::decode(written).ok());
        Self { is_unreadable: config.is_none(), config: config.unwrap_or_default() }
    }
}

impl SchedulerConfig {
    pub fn decode(mut written: Value) -> serde_json::Result<Self> {
        drop_nulls(&mut written);
        let mut keys = written.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(key) = keys.find(|key| !TOP_FIELDS.contains(&key.as_str())) {
            return Err(serde::de::Error::unknown_field(key, &TOP_FIELDS));
        }
        from_json(&written)
    }
}
