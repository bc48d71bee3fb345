//! Whether a wave would still hold if its pods landed a little worse than in the futures that were played.

use itertools::Itertools;

use crate::{
    analysis::drain::{DrainStep, PodOutcome},
    cluster::{NodeSet, pod_request},
    model::{CPU, MEMORY, PODS, Pod},
    scheduler::{Filtered, Shape},
};

/// How many more pods could come first, and each moved pod still find a node.
const SPARE_PODS: i64 = 2;

pub(super) fn leaves_room_to_spare(step: &DrainStep) -> bool {
    let moved = step.pods.iter().filter_map(|result| match &result.outcome {
        PodOutcome::Moves(new) => Some(&**new),
        _ => None,
    });
    let size = |pod: &Pod| [CPU, MEMORY].map(|resource| pod_request(pod, resource));
    let sizes = moved.clone().map(size).unique().collect_vec();
    // Pods of one size leave the same gaps in every order.
    if sizes.len() < 2 {
        return true;
    }
    let (wave, mut cluster): (NodeSet, _) = (step.nodes.iter().copied().collect(), step.after.clone());
    moved.unique_by(|pod| Shape::of(&pod.unscheduled())).all(|pod| {
        cluster.delete(&pod.metadata.reference());
        let feasible = Filtered::run(&cluster, &pod.unscheduled()).feasible.minus(&wave);
        let own = size(pod);
        let others = sizes.iter().filter(|other| **other != own);
        // One large pod can fill the very gap that a small one counts on.
        let rival = |at: usize| others.clone().map(|other| other[at]).max().unwrap_or(0);
        let places = feasible.iter().take(SPARE_PODS as usize + 1).map(|node| {
            let beside =
                |at: usize, resource| (cluster.free(resource)(node) - own[at]).checked_div(rival(at));
            let rivals = [beside(0, CPU), beside(1, MEMORY), Some(cluster.free(PODS)(node) - 1)];
            1 + rivals.into_iter().flatten().min().unwrap_or(0).clamp(0, SPARE_PODS)
        });
        let has_room = places.sum::<i64>() > SPARE_PODS;
        cluster.put_pod(pod.clone());
        has_room
    })
}
