//! Sentences about a scheduler's profile, about other schedulers and their gangs, and about Fargate.

use itertools::Itertools;

use super::{Blocker, amount, count, quoted, typed_name};
use crate::{
    admission::FargateLimit,
    cluster::{Cluster, ProfileSource, Strategy},
    escape::BREAK,
    model::Pod,
};

/// None for upstream's profile, and where that only stands in.
fn profile_name(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let name = pod.spec.scheduler();
    match &cluster.profile(&pod.spec).source {
        ProfileSource::Upstream | ProfileSource::BatchScheduler => None,
        ProfileSource::File => Some(format!("scheduler profile {name} of --scheduler-config")),
        ProfileSource::Object(object) => Some(format!("scheduler profile {name} of {}", typed_name(object))),
        ProfileSource::Gke => Some("GKE's optimize-utilization profile".into()),
    }
}

/// Says that a rule is the profile's, and takes the blame off the pod's fields.
pub(super) fn blame_profile(cluster: &Cluster, pod: &Pod, blocker: Blocker) -> Blocker {
    let profile = profile_name(cluster, pod).unwrap_or_default();
    let message = format!(
        "the profile's {}{BREAK}that rule is not the pod's: it is set in {profile}",
        blocker.message.trim_start_matches("the ")
    );
    let mut blocker = Blocker { message, path: None, ..blocker };
    if let ProfileSource::Object(object) = &cluster.profile(&pod.spec).source {
        blocker.objects.insert(0, object.clone());
    }
    blocker
}

/// Whose scores decide where a pod lands, unless they are upstream's.
pub fn scored_by(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let profile = cluster.profile(&pod.spec);
    let how = match (&profile.source, &profile.strategy) {
        (ProfileSource::Gke, _) => ", which favours fuller nodes by weights that are assumed",
        (_, Strategy::MostAllocated) => ", which favours fuller nodes",
        _ => "",
    };
    Some(format!("The scores are those of {}{how}.", profile_name(cluster, pod)?))
}

/// `group train-1 of at least 8 pods, in queue research`. None for a pod that is in neither.
pub fn group_and_queue(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let object = cluster.group_of(pod);
    let size = object.map(|group| group.spec.min_member).filter(|least| *least > 1);
    let size = size.map(|least| format!(" of at least {}", count(least as usize, "pod"))).unwrap_or_default();
    let group = pod.group().map(|(name, _)| format!("group {name}{size}"));
    let queue = cluster.queue_of(pod);
    let places = group.into_iter().chain(queue.map(|queue| format!("queue {queue}"))).join(", in ");
    (!places.is_empty()).then_some(places)
}

/// For a Pending pod that more than the nodes may hold back.
pub fn held_back(cluster: &Cluster, pod: &Pod) -> String {
    let name = pod.spec.scheduler();
    let setting = match group_and_queue(cluster, pod) {
        Some(places) => format!(
            "It is in {places}. Even if a node fits, {name} waits until the group or queue lets the pod start."
        ),
        None if !cluster.shows_scheduler(name) => {
            format!("Nothing shows that scheduler {name} runs now. Check that it does.")
        }
        None => format!("Scheduler {name} has rules of its own, so a node that fits may not be enough."),
    };
    let said = cluster.group_of(pod).and_then(|group| group.refusal());
    [setting]
        .into_iter()
        .chain(said.map(|said| format!("Of the group it said{}.", quoted(said))))
        .join(BREAK.as_str())
}

pub fn no_scheduler(cluster: &Cluster, pod: &Pod) -> String {
    let name = pod.spec.scheduler();
    let meant = cluster.scheduler_meant(name).map(|meant| format!("; did you mean {meant}?"));
    format!("no scheduler answers to the name {name}{}", meant.unwrap_or_default())
}

pub fn fargate_limit(limit: &FargateLimit) -> String {
    match limit {
        FargateLimit::TooLarge { resource, wanted, most } => {
            format!(
                "the pod needs {} {resource}, and Fargate gives a pod at most {}",
                amount(resource, *wanted),
                amount(resource, *most)
            )
        }
        FargateLimit::Resource(resource) => format!("Fargate has no {resource}"),
        FargateLimit::NodeLabel(key) => {
            format!("no node of Fargate's has the label {key} as the pod selects it")
        }
        FargateLimit::Setting(setting) => format!("Fargate runs no pod with {setting}"),
    }
}
