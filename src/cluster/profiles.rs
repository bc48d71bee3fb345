//! The scheduler profiles of a cluster, from `--scheduler-config` or from what its vendor shows.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::json;

use super::{Cluster, Profile, ProfileSource};
use crate::model::{
    CPU, DEFAULT_SCHEDULER, GKE_PACKING_SCHEDULER, GPU, LabelSelector, MEMORY, Objects, Pod, PodSpec,
    ProfileConfig, Ref, SchedulerConfig, SpreadConstraint, Text, from_json,
};

pub(super) const BATCH_SCHEDULERS: [&str; 3] = ["volcano", "yunikorn", "kai-scheduler"];

static UPSTREAM: LazyLock<Profile> =
    LazyLock::new(|| Profile::of(&ProfileConfig::default(), ProfileSource::Upstream));
static GKE_PACKING: LazyLock<Profile> = LazyLock::new(|| packing(1, &[CPU, MEMORY, GPU], ProfileSource::Gke));
/// Whether such a scheduler preempts is up to its queues, so no answer counts on it.
static BATCH: LazyLock<Profile> = LazyLock::new(|| {
    let mut profile = Profile::of(&ProfileConfig::default(), ProfileSource::BatchScheduler);
    profile.preempts = false;
    profile
});

#[derive(Default)]
pub struct Profiles {
    by_name: BTreeMap<Text, Profile>,
    pub has_extenders: bool,
    /// An object whose configuration could not be understood.
    pub unreadable: Option<Ref>,
    /// Whether they come from `--scheduler-config`, so that the vendor's objects are of no account.
    pub are_given: bool,
}

fn written(config: &serde_json::Value, source: ProfileSource) -> Profile {
    Profile::of(&from_json(config).expect("the built-in profiles are valid"), source)
}

/// `MostAllocated`, with no score for balance to work against it.
fn packing(weight: u32, resources: &[&str], source: ProfileSource) -> Profile {
    let resources: Vec<_> = resources.iter().map(|name| json!({"name": name})).collect();
    let score = json!({
        "enabled": [{"name": "NodeResourcesFit", "weight": weight}],
        "disabled": [{"name": "NodeResourcesBalancedAllocation"}],
    });
    let args = json!({"scoringStrategy": {"type": "MostAllocated", "resources": resources}});
    written(
        &json!({"plugins": {"score": score}, "pluginConfig": [{"name": "NodeResourcesFit", "args": args}]}),
        source,
    )
}

impl Profiles {
    pub fn given(config: &SchedulerConfig) -> Self {
        Self { are_given: true, ..Self::of(config, &ProfileSource::File) }
    }

    fn of(config: &SchedulerConfig, source: &ProfileSource) -> Self {
        let only_default = [ProfileConfig::default()];
        let listed = if config.profiles.is_empty() { &only_default[..] } else { &config.profiles };
        let profiles = listed.iter().map(|profile| {
            let percentage =
                profile.percentage_of_nodes_to_score.or(Some(config.percentage_of_nodes_to_score));
            let name = if profile.scheduler_name.is_empty() {
                DEFAULT_SCHEDULER.into()
            } else {
                profile.scheduler_name.clone()
            };
            (
                name,
                Profile::of(
                    &ProfileConfig { percentage_of_nodes_to_score: percentage, ..profile.clone() },
                    source.clone(),
                ),
            )
        });
        Self { by_name: profiles.collect(), has_extenders: !config.extenders.is_empty(), ..Self::default() }
    }

    pub(super) fn shown_by(objects: &Objects) -> Self {
        if let Some(aks) = objects.aks_schedulers.named("upstream") {
            let (object, config) = (aks.metadata.reference(), &aks.spec.config);
            if aks.spec.is_unreadable
                || config.profiles.iter().any(|profile| Profile::mistake_in(profile).is_some())
            {
                return Self { unreadable: Some(object), ..Self::default() };
            }
            return Self::of(config, &ProfileSource::Object(object));
        }
        let Some(openshift) = objects.openshift_schedulers.named("cluster") else { return Self::default() };
        let source = ProfileSource::Object(openshift.metadata.reference());
        let profile = match openshift.spec.profile.as_str() {
            "" | "LowNodeUtilization" => return Self::default(),
            "HighNodeUtilization" => packing(5, &[], source),
            "NoScoring" => written(&json!({"plugins": {"score": {"disabled": [{"name": "*"}]}}}), source),
            _ => return Self { unreadable: Some(openshift.metadata.reference()), ..Self::default() },
        };
        Self { by_name: [(DEFAULT_SCHEDULER.into(), profile)].into(), ..Self::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(Text::as_str)
    }
}

impl Profile {
    pub fn upstream() -> &'static Self {
        &UPSTREAM
    }
}

impl Cluster {
    /// Upstream's stands in for a scheduler whose profile is not known.
    pub fn profile(&self, spec: &PodSpec) -> &Profile {
        self.profiles.by_name.get(spec.scheduler()).unwrap_or_else(|| match spec.scheduler() {
            GKE_PACKING_SCHEDULER => &GKE_PACKING,
            name if BATCH_SCHEDULERS.contains(&name) => &BATCH,
            _ => &UPSTREAM,
        })
    }

    /// A pod's own topology spread constraints or, where it has none, its profile's.
    pub fn spread_constraints<'a>(&'a self, spec: &'a PodSpec) -> &'a [SpreadConstraint] {
        match &spec.topology_spread_constraints[..] {
            [] => &self.profile(spec).default_spread,
            written => written,
        }
    }

    /// Whom a profile's constraints count: the pods that share all of this one's Services, and its controller.
    pub fn siblings_of(&self, pod: &Pod) -> LabelSelector {
        let owner = self.controller_of(&pod.metadata);
        let of_owner = owner
            .filter(|owner| owner.behaviour().has_replicas() && owner.behaviour().child.is_none())
            .and_then(|owner| owner.pod_selector());
        let mut selector = of_owner.unwrap_or_default();
        self.services_of(pod).for_each(|service| selector.match_labels.fill_from(&service.spec.selector));
        selector
    }
}
