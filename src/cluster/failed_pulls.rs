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
    pod.spec.all_containers().find(|(_, own)| own.name == status.name).map(|(_, own)| &own.image)
}

impl Cluster {
    pub(super) fn find_failed_pulls(&self) -> FailedPulls {
        let waiting = self.pods.iter().filter(|pod| pod.is_pending() && pod.is_active());
        let failed =
            waiting.filter_map(|pod| Some((unpulled_image(pod)?, self.top_owner(&pod.metadata)?, pod)));
        let by_owner = failed.map(|(image, owner, pod)| (owner, (image, pod))).into_grouping_map();
        let newest = by_owner.max_by_key(|_, (_, pod)| pod.metadata.creation_timestamp);
        let found = newest.into_iter().filter_map(|(owner, (image, pod))| {
            let running = self.active_pods_under(&owner).into_iter().filter(|sibling| {
                !sibling.is_pending() && sibling.spec.all_containers().any(|(_, own)| own.image == *image)
            });
            let running = running.collect_vec();
            // A later pod got the image on a node that had no earlier one, so the fault is the failing pod's node's.
            let (later, earlier): (Vec<_>, Vec<_>) = running
                .iter()
                .partition(|sibling| sibling.metadata.creation_timestamp > pod.metadata.creation_timestamp);
            let was_pulled_since = later.iter().any(|new: &&&Arc<Pod>| {
                earlier.iter().all(|old| old.node != new.node)
                    && new.metadata.creation_timestamp.zip(pod.metadata.creation_timestamp).is_some_and(
                        |(theirs, own)| theirs.as_second() - own.as_second() > SAME_BATCH_SECONDS,
                    )
            });
            let listing = self.node_index.image(image).into_iter().flat_map(|image| &image.nodes);
            let cached_on =
                listing.map(|node| self.node_name(*node)).chain(running.iter().map(|pod| &pod.node));
            let always_pulls = pod
                .spec
                .all_containers()
                .any(|(_, own)| own.image == *image && own.image_pull_policy == "Always");
            let cached_on = cached_on.filter(|_| !always_pulls);
            let failure = FailedPull {
                image: image.clone(),
                pod: pod.clone(),
                cached_on: cached_on.cloned().collect(),
            };
            (!was_pulled_since).then(|| (owner, Arc::new(failure)))
        });
        found.collect()
    }

    /// The image of this pod that a sibling cannot pull.
    pub fn failed_pull_for(&self, pod: &Pod) -> Option<&Arc<FailedPull>> {
        if self.failed_pulls.is_empty() {
            return None;
        }
        let failure = self.failed_pulls.get(&self.top_owner(&pod.metadata)?)?;
        pod.spec.all_containers().any(|(_, own)| own.image == failure.image).then_some(failure)
    }
}
