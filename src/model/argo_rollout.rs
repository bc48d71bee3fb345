//! The fields that an Argo Rollout has beyond a Deployment's.

use serde::{Deserialize, Deserializer};

use super::{IntOrPercent, Present, Ref, Text, Workload};

pub const ROLLOUTS_POD_TEMPLATE_HASH: &str = "rollouts-pod-template-hash";

api_structs! {
    /// The fields of `spec.strategy.canary`. `blueGreen` has only `antiAffinity` of them.
    pub struct RolloutStrategy {
        pub max_surge: Option<IntOrPercent>,
        pub max_unavailable: Option<IntOrPercent>,
        pub steps: Vec<CanaryStep>,
        pub traffic_routing: Option<TrafficRouting>,
        pub dynamic_stable_scale: bool,
        pub anti_affinity: Option<RolloutAntiAffinity>,
    }

    pub struct CanaryStep {
        pub set_weight: Option<i32>,
        pub set_canary_scale: Option<CanaryScale>,
        pub experiment: Option<Present>,
    }

    pub struct CanaryScale {
        pub weight: Option<i32>,
        pub replicas: Option<i32>,
    }

    pub struct TrafficRouting {
        pub max_traffic_weight: Option<i32>,
    }

    pub struct RolloutAntiAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<Present>,
    }
}

/// A Rollout's `status.observedGeneration` is a string, which early releases filled with a hash.
pub(super) fn generation<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    Ok(match IntOrPercent::deserialize(deserializer)? {
        IntOrPercent::Int(number) => number,
        IntOrPercent::Percent(text) => text.parse().unwrap_or(0),
    })
}

impl Workload {
    pub fn canary(&self) -> Option<&RolloutStrategy> {
        self.spec.strategy.as_ref()?.canary.as_ref()
    }

    fn blue_green(&self) -> Option<&RolloutStrategy> {
        self.spec.strategy.as_ref()?.blue_green.as_ref()
    }

    /// Whether traffic moves by a switch or a router, so that `maxSurge` and `maxUnavailable` do not apply.
    pub fn switches_traffic(&self) -> bool {
        self.blue_green().is_some() || self.canary().is_some_and(|canary| canary.traffic_routing.is_some())
    }

    /// Whether a new pod must not share a node with an old one.
    pub fn avoids_old_pods(&self) -> bool {
        let rule = self.canary().or(self.blue_green()).and_then(|strategy| strategy.anti_affinity.as_ref());
        rule.is_some_and(|rule| rule.required.is_some())
    }

    /// Whether a step runs pods beyond the replicas: an experiment, or a canary that is scaled above them.
    pub fn has_steps_with_more_pods(&self) -> bool {
        self.canary().into_iter().flat_map(|canary| &canary.steps).any(|step| {
            let scaled = step.set_canary_scale.as_ref().and_then(|scale| scale.replicas);
            step.experiment.is_some() || scaled.is_some_and(|pods| pods.max(0) as usize > self.replicas())
        })
    }

    /// The workload whose template it uses, where it has none of its own.
    pub fn template_holder(&self) -> Option<Ref> {
        let holder = self.spec.workload_ref.as_deref()?;
        Some(Ref { namespace: self.metadata.namespace.clone(), ..holder.clone() })
    }

    /// After an abort, the hash of the ReplicaSet that it has gone back to.
    pub fn aborted_to(&self) -> Option<&Text> {
        self.status.abort.then_some(&self.status.stable_rs)
    }
}
