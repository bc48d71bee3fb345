//! Takes an Argo Rollout through its steps. Every pause is taken to end in a promotion, and every analysis to succeed.

use std::sync::Arc;

use super::{
    Controller, Operations, Ties,
    deployment::{Deployment, Stage},
};
use crate::{
    cluster::Cluster,
    model::{Pod, RolloutStrategy, Workload},
};

const FULL_WEIGHT: usize = 100;

pub struct Rollout;

impl Controller for Rollout {
    fn replaces(&self, cluster: &Cluster, rollout: &Workload, old: &Pod) -> bool {
        Deployment.replaces(cluster, rollout, old)
    }

    fn is_outdated(&self, cluster: &Cluster, rollout: &Workload, pod: &Pod) -> bool {
        Deployment.is_outdated(cluster, rollout, pod)
    }

    fn reconcile(&self, cluster: &Cluster, rollout: &Arc<Workload>, ties: Ties) -> Operations {
        Deployment.reconcile_in_stages(cluster, rollout, ties, &stages(rollout))
    }
}

fn stages(rollout: &Workload) -> Vec<Stage> {
    let replicas = rollout.replicas();
    match rollout.canary() {
        // An aborted Rollout goes straight back.
        _ if rollout.aborted_to().is_some() => Vec::new(),
        Some(canary) if !rollout.switches_traffic() => {
            let surges = rollout.rolling_bounds(replicas).is_some_and(|(surge, _)| surge > 0);
            let weights = canary.steps.iter().filter_map(|step| step.set_weight);
            weights.map(|weight| closest_split(replicas, count(weight).min(FULL_WEIGHT), surges)).collect()
        }
        Some(canary) if canary.dynamic_stable_scale => shrinking_stages(canary, replicas),
        _ if rollout.switches_traffic() => vec![Stage { new: replicas, old: replicas }],
        _ => Vec::new(),
    }
}

fn count(figure: i32) -> usize {
    figure.max(0) as usize
}

/// Without a router, the share of new pods is the share of traffic. One pod more may give a closer share.
fn closest_split(replicas: usize, weight: usize, surges: bool) -> Stage {
    let hundredths = replicas * weight;
    let (above, below) = (hundredths.div_ceil(FULL_WEIGHT), hundredths / FULL_WEIGHT);
    // A partial weight needs a pod on each side, where the replicas allow that.
    let may_be_one_sided = weight.is_multiple_of(FULL_WEIGHT) || (replicas == 1 && !surges);
    let may_round_down =
        |total: usize| (total * weight) % FULL_WEIGHT != FULL_WEIGHT / 2 && (below > 0 || may_be_one_sided);
    let splits = [
        (above, replicas, above < replicas || may_be_one_sided),
        (below, replicas, may_round_down(replicas)),
        (above, replicas + 1, surges),
        (below, replicas + 1, surges && may_round_down(replicas + 1)),
    ];
    let error = |stage: &Stage| {
        ((stage.new * FULL_WEIGHT) as f64 / (stage.new + stage.old).max(1) as f64 - weight as f64).abs()
    };
    let allowed = splits.into_iter().filter(|(.., is_allowed)| *is_allowed);
    let stages = allowed.map(|(new, total, _)| Stage { new, old: total - new });
    stages.min_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or(Stage { new: 0, old: replicas })
}

/// Under `dynamicStableScale`, old pods go as their traffic does, which is once the step's new pods are ready.
fn shrinking_stages(canary: &RolloutStrategy, replicas: usize) -> Vec<Stage> {
    let routing = canary.traffic_routing.as_ref();
    let full = routing.and_then(|routing| routing.max_traffic_weight).map_or(FULL_WEIGHT, count).max(1);
    let pods = |weight: usize| (replicas * weight.min(full)).div_ceil(full);
    let (mut stages, mut old) = (Vec::new(), replicas);
    for step in &canary.steps {
        let scale = step.set_canary_scale.clone().unwrap_or_default();
        let by_weight = scale.weight.or(step.set_weight).map(|weight| pods(count(weight)));
        stages
            .extend(scale.replicas.map(count).or(by_weight).map(|new| Stage { new: new.min(replicas), old }));
        old = step.set_weight.map_or(old, |weight| pods(full.saturating_sub(count(weight))));
    }
    stages.push(Stage { new: replicas, old });
    stages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_is_met_as_closely_as_the_replicas_allow() {
        // Replicas, weight, whether a pod may surge; then the new and the old pods.
        let cases = [
            (10, 20, true, 2, 8),
            (4, 20, true, 1, 4),
            (4, 20, false, 1, 3),
            (1, 10, true, 1, 1),
            (1, 10, false, 0, 1),
            (10, 99, false, 9, 1),
            (3, 100, true, 3, 0),
            (0, 50, false, 0, 0),
        ];
        for (replicas, weight, surges, new, old) in cases {
            assert_eq!(closest_split(replicas, weight, surges), Stage { new, old }, "{replicas} at {weight}");
        }
    }
}
