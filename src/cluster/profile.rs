//! One scheduler profile: which plugins run, with which weights and arguments.

use itertools::Itertools;
use serde::Serialize;

use crate::model::{
    CPU, HOSTNAME, LabelSelector, MEMORY, NodeAffinity, PluginArgs, ProfileConfig, Ref, ScoringType,
    ShapePoint, SpreadConstraint, Text, Weighted, WhenUnsatisfiable, ZONE, is_extended,
};

macro_rules! plugins {
    ($($name:ident: $weight:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Plugin {
            $($name,)+
        }

        /// In the order of `Plugin`: the name of each, and the weight of its score in upstream's profile.
        const PLUGINS: &[(&str, i64)] = &[$((stringify!($name), $weight)),+];
    };
}

plugins! {
    TaintToleration: 3,
    NodeAffinity: 2,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 2,
    NodeResourcesFit: 1,
    NodeResourcesBalancedAllocation: 1,
    ImageLocality: 1,
    NodeUnschedulable: 0,
    NodeName: 0,
    NodePorts: 0,
    VolumeRestrictions: 0,
    NodeVolumeLimits: 0,
    VolumeBinding: 0,
    VolumeZone: 0,
    NodeDeclaredFeatures: 0,
    DefaultPreemption: 0,
}

/// Plugins of kube-scheduler for which the model has no switch.
const OTHER_PLUGINS: [&str; 6] =
    ["PrioritySort", "DefaultBinder", "SchedulingGates", "EBSLimits", "GCEPDLimits", "AzureDiskLimits"];

const EXTENSION_POINTS: [&str; 13] = [
    "multiPoint",
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
];

#[derive(Clone, Debug, PartialEq)]
pub enum ProfileSource {
    Upstream,
    /// `--scheduler-config`.
    File,
    Object(Ref),
    /// GKE says that it favours the fuller nodes, and not by how much.
    Gke,
    /// Volcano, YuniKorn or KAI. Upstream's filters stand in for its rules.
    BatchScheduler,
}

/// How NodeResourcesFit scores.
#[derive(Clone, Debug, PartialEq)]
pub enum Strategy {
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio(Vec<ShapePoint>),
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub source: ProfileSource,
    /// By plugin, whether it runs at each of these extension points.
    pre_filters: Vec<bool>,
    filters: Vec<bool>,
    /// By plugin. One that does not score has 0.
    weights: Vec<i64>,
    pub preempts: bool,
    /// With 0, it depends on the size of the cluster.
    pub percentage_to_score: usize,
    pub strategy: Strategy,
    pub scored_resources: Vec<(Text, i64)>,
    pub balanced_resources: Vec<Text>,
    ignored_resources: Vec<Text>,
    ignored_resource_groups: Vec<Text>,
    pub added_affinity: NodeAffinity,
    /// For a pod that has no constraints. Their empty selectors stand for those of its Services and its controller.
    pub default_spread: Vec<SpreadConstraint>,
    /// The built-in constraints, unlike a profile's own, also score a node that lacks one of their keys.
    pub has_built_in_spread: bool,
    pub hard_pod_affinity_weight: i32,
    pub ignores_preferences_of_others: bool,
    /// The plugins that it enables and that are not kube-scheduler's.
    pub foreign_plugins: Vec<Text>,
}

/// None where the plugin does not run at that point, and else the weight that it has there.
fn weight_at(config: &ProfileConfig, point: &str, name: &str, default: Option<i64>) -> Option<i64> {
    let Some(set) = config.plugins.get(point) else { return default };
    let is_disabled = set.disabled.iter().any(|plugin| plugin.name == name || plugin.name == "*");
    let enabled = set.enabled.iter().find(|plugin| plugin.name == name);
    enabled.map(|plugin| i64::from(plugin.weight.max(1))).or(default.filter(|_| !is_disabled))
}

fn or_cpu_and_memory(resources: &[Weighted]) -> Vec<(Text, i64)> {
    match resources {
        [] => vec![(CPU.into(), 1), (MEMORY.into(), 1)],
        listed => {
            listed.iter().map(|resource| (resource.name.clone(), resource.weight.max(1).into())).collect()
        }
    }
}

fn args_of(config: &ProfileConfig, plugin: Plugin) -> PluginArgs {
    let entry = config.plugin_config.iter().find(|entry| entry.name == PLUGINS[plugin as usize].0);
    entry.map(|entry| entry.args.clone()).unwrap_or_default()
}

impl Profile {
    /// Each profile starts from upstream's defaults. An extension point outranks `multiPoint`.
    pub fn of(config: &ProfileConfig, source: ProfileSource) -> Self {
        let at = |point: &'static str| {
            PLUGINS.iter().map(move |(name, weight)| {
                weight_at(config, point, name, weight_at(config, "multiPoint", name, Some(*weight)))
            })
        };
        let (fit, spread, pods) = (
            args_of(config, Plugin::NodeResourcesFit),
            args_of(config, Plugin::PodTopologySpread),
            args_of(config, Plugin::InterPodAffinity),
        );
        let has_built_in_spread = spread.defaulting_type != "List";
        let built_in_spread = [(HOSTNAME, 3), (ZONE, 5)].map(|(key, max_skew)| SpreadConstraint {
            topology_key: key.into(),
            max_skew,
            when_unsatisfiable: WhenUnsatisfiable::ScheduleAnyway,
            ..SpreadConstraint::default()
        });
        let mut default_spread =
            if has_built_in_spread { built_in_spread.into() } else { spread.default_constraints };
        default_spread
            .iter_mut()
            .for_each(|constraint| constraint.label_selector = Some(LabelSelector::default()));
        let is_foreign = |name: &&Text| {
            !OTHER_PLUGINS.contains(&name.as_str()) && PLUGINS.iter().all(|(known, _)| name != known)
        };
        let enabled = config.plugins.iter().flat_map(|(_, set)| &set.enabled).map(|plugin| &plugin.name);
        let balanced = or_cpu_and_memory(&args_of(config, Plugin::NodeResourcesBalancedAllocation).resources);
        Self {
            source,
            pre_filters: at("preFilter").map(|weight| weight.is_some()).collect(),
            filters: at("filter").map(|weight| weight.is_some()).collect(),
            weights: at("score").map(Option::unwrap_or_default).collect(),
            preempts: at("postFilter").nth(Plugin::DefaultPreemption as usize).flatten().is_some(),
            percentage_to_score: config.percentage_of_nodes_to_score.unwrap_or(0).into(),
            scored_resources: or_cpu_and_memory(&fit.scoring_strategy.resources),
            strategy: match fit.scoring_strategy.r#type {
                ScoringType::LeastAllocated => Strategy::LeastAllocated,
                ScoringType::MostAllocated => Strategy::MostAllocated,
                ScoringType::RequestedToCapacityRatio => {
                    Strategy::RequestedToCapacityRatio(fit.scoring_strategy.requested_to_capacity_ratio.shape)
                }
            },
            balanced_resources: balanced.into_iter().map(|(name, _)| name).collect(),
            ignored_resources: fit.ignored_resources,
            ignored_resource_groups: fit.ignored_resource_groups,
            added_affinity: args_of(config, Plugin::NodeAffinity).added_affinity,
            default_spread,
            has_built_in_spread,
            hard_pod_affinity_weight: pods.hard_pod_affinity_weight.unwrap_or(1),
            ignores_preferences_of_others: pods.ignore_preferred_terms_of_existing_pods,
            foreign_plugins: enabled.filter(is_foreign).unique().cloned().collect(),
        }
    }

    /// What would keep kube-scheduler from starting with this profile, and would change an answer if it were overlooked.
    pub fn mistake_in(config: &ProfileConfig) -> Option<String> {
        if let Some((point, _)) =
            config.plugins.iter().find(|(point, _)| !EXTENSION_POINTS.contains(&point.as_str()))
        {
            return Some(format!("there is no extension point {point:?}"));
        }
        let spread = args_of(config, Plugin::PodTopologySpread);
        if spread.defaulting_type != "List" && !spread.default_constraints.is_empty() {
            return Some("defaultConstraints need defaultingType: List".into());
        }
        let Strategy::RequestedToCapacityRatio(shape) = Self::of(config, ProfileSource::File).strategy else {
            return None;
        };
        let is_valid = !shape.is_empty()
            && shape.is_sorted_by(|a, b| a.utilization < b.utilization)
            && shape.iter().all(|point| point.utilization <= 100 && point.score <= 10);
        (!is_valid)
            .then(|| "a shape needs points of rising utilization up to 100, with scores up to 10".into())
    }

    pub fn pre_filters(&self, plugin: Plugin) -> bool {
        self.pre_filters[plugin as usize]
    }

    pub fn filters(&self, plugin: Plugin) -> bool {
        self.filters[plugin as usize]
    }

    pub fn weight(&self, plugin: Plugin) -> i64 {
        self.weights[plugin as usize]
    }

    /// Whether NodeResourcesFit ignores requests for a resource. It does so only for an extended resource.
    pub fn ignores(&self, resource: &str) -> bool {
        let is_in_group = |group: &Text| resource.split('/').next() == Some(group);
        (self.ignored_resources.iter().any(|ignored| ignored == resource)
            || self.ignored_resource_groups.iter().any(is_in_group))
            && is_extended(resource)
    }

    /// Whether every request has to fit its node.
    pub fn checks_all_requests(&self) -> bool {
        self.filters(Plugin::NodeResourcesFit)
            && self.ignored_resources.is_empty()
            && self.ignored_resource_groups.is_empty()
    }
}
