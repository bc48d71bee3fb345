//! Whether a wave would still hold if its pods landed a little worse than in the futures that were played.

use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use crate::{
    analysis::drain::{DrainStep, PodOutcome},
    cluster::{NodeSet, pod_request},
    model::{CPU, MEMORY, PODS, Pod},
    parallel,
    scheduler::{Filtered, Shape},
};

/// How many more pods could come first, and each moved pod still find a node.
const SPARE_PODS: i64 = 2;
/// Fewer are not worth handing to another thread.
const PODS_PER_TASK: usize = 256;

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
    let wave: NodeSet = step.nodes.iter().copied().collect();
    // One large pod can fill the very gap that a small one counts on. Of each resource, the two largest sizes suffice.
    let largest = [0, 1].map(|at| sizes.iter().k_largest_by_key(2, |size| size[at]).collect_vec());
    let has_room = |pod: &Pod| {
        let mut cluster = step.after.clone();
        cluster.delete(&pod.metadata.reference());
        let feasible = Filtered::run(&cluster, &pod.unscheduled()).feasible.minus(&wave);
        let wanted = size(pod);
        let rival =
            |at: usize| largest[at].iter().find(|other| ***other != wanted).map_or(0, |other| other[at]);
        let places = feasible.iter().take(SPARE_PODS as usize + 1).map(|node| {
            let beside =
                |at: usize, resource| (cluster.free(resource)(node) - wanted[at]).checked_div(rival(at));
            let rivals = [beside(0, CPU), beside(1, MEMORY), Some(cluster.free(PODS)(node) - 1)];
            1 + rivals.into_iter().flatten().min().unwrap_or(0).clamp(0, SPARE_PODS)
        });
        places.sum::<i64>() > SPARE_PODS
    };
    let kinds = moved.unique_by_with_hasher(|pod| Shape::of(&pod.unscheduled()), FxBuildHasher).collect_vec();
    parallel::map(kinds.chunks(PODS_PER_TASK), |pods| pods.iter().all(|pod| has_room(pod)))
        .into_iter()
        .all(|holds| holds)
}
