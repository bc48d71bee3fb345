//! Images that a workload's pod cannot pull, so that its other pods start only where the image is cached.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;

use super::{Cluster, SharedMap};
use crate::model::{ContainerStatus, Pod, Ref, Text};

/// Pods that are created this close together say nothing of which pull came first.
const SAME_BATCH_SECONDS: i64 = 60;

#[derive(Debug)]
pub struct FailedPull {
    pub image: Text,
    /// The newest pod that cannot pull it.
    pub pod: Arc<Pod>,
    /// The nodes that run it, or list it among their images. None helps a pod whose `imagePullPolicy` is `Always`.
    pub cached_on: BTreeSet<Text>,
}

/// By top owner.
pub type FailedPulls = SharedMap<Ref, Arc<FailedPull>>;

fn unpulled_image(pod: &Pod) -> Option<&Text> {
    let is_unpulled = |status: &&ContainerStatus| {
        let waiting = status.state.waiting.as_ref();
        waiting.is_some_and(|waiting| matches!(waiting.reason.as_str(), "ErrImagePull" | "ImagePullBackOff"))
    };
    let status =
        pod.status.container_statuses.iter().chain(&*pod.status.init_container_statuses).find(is_unpulled)?;
    pod.spec.container_named(&status.name).map(|container| &container.image)
}

fn uses_image(pod: &Pod, image: &Text) -> bool {
    pod.spec.all_containers().any(|(_, container)| container.image == *image)
}

/// Whether a later pod got the image on a node that had no earlier one. The fault then lies with the node of
/// the `failing` pod, and not with the image.
fn was_pulled_since(failing: &Pod, running: &[&Arc<Pod>]) -> bool {
    let failed_at = failing.metadata.creation_timestamp;
    let (later, earlier): (Vec<&Arc<Pod>>, Vec<&Arc<Pod>>) =
        running.iter().copied().partition(|sibling| sibling.metadata.creation_timestamp > failed_at);
    later.iter().any(|new| {
        let times = new.metadata.creation_timestamp.zip(failed_at);
        times.is_some_and(|(created, failed)| created.as_second() - failed.as_second() > SAME_BATCH_SECONDS)
            && earlier.iter().all(|old| old.node != new.node)
    })
}

impl Cluster {
    pub(super) fn find_failed_pulls(&self) -> FailedPulls {
        let waiting = self.pods.iter().filter(|pod| pod.is_pending() && pod.is_active());
        let failed =
            waiting.filter_map(|pod| Some((unpulled_image(pod)?, self.top_owner(&pod.metadata)?, pod)));
        let by_owner = failed.map(|(image, owner, pod)| (owner, (image, pod))).into_grouping_map();
        let newest = by_owner.max_by_key(|_, (_, pod)| pod.metadata.creation_timestamp);
        let found = newest.into_iter().filter_map(|(owner, (image, pod))| {
            let siblings = self.active_pods_under(&owner).into_iter();
            let running =
                siblings.filter(|sibling| !sibling.is_pending() && uses_image(sibling, image)).collect_vec();
            if was_pulled_since(pod, &running) {
                return None;
            }
            let listing = self.node_index.image(image).into_iter().flat_map(|image| &image.nodes);
            let cached_on =
                listing.map(|node| self.node_name(*node)).chain(running.iter().map(|pod| &pod.node));
            let always_pulls = pod
                .spec
                .all_containers()
                .any(|(_, container)| container.image == *image && container.image_pull_policy == "Always");
            let cached_on = cached_on.filter(|_| !always_pulls);
            let failure = FailedPull {
                image: image.clone(),
                pod: pod.clone(),
                cached_on: cached_on.cloned().collect(),
            };
            Some((owner, Arc::new(failure)))
        });
        found.collect()
    }

    /// The image of this pod that a sibling cannot pull.
    pub fn failed_pull_for(&self, pod: &Pod) -> Option<&Arc<FailedPull>> {
        if self.failed_pulls.is_empty() {
            return None;
        }
        let failure = self.failed_pulls.get(&self.top_owner(&pod.metadata)?)?;
        uses_image(pod, &failure.image).then_some(failure)
    }
}
