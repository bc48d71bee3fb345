//! What the schedulers of some pods may do that the simulated one does not.

use itertools::Itertools;

use super::about;
use crate::{
    cluster::{Cluster, Plugin},
    findings::{Code, Finding},
    model::{Pod, PodSpec},
    words::{self, truncated_list, typed_name},
};

/// A kubelet checks these again, and fails a pod that a profile has let through.
const REPEATED_BY_KUBELET: [Plugin; 3] = [Plugin::NodeAffinity, Plugin::NodePorts, Plugin::NodeResourcesFit];

pub(super) fn of(cluster: &Cluster, pods: &[&Pod]) -> Vec<Finding> {
    let in_gangs = pods
        .iter()
        .filter(|pod| pod.group().is_some())
        .filter_map(|pod| words::group_and_queue(cluster, pod));
    let specs = pods.iter().map(|pod| &*pod.spec).unique_by(|spec| spec.scheduler());
    let specs = specs.filter(|spec| cluster.has_scheduler(spec.scheduler())).collect_vec();
    let (shown, unseen): (Vec<&&PodSpec>, Vec<_>) =
        specs.iter().partition(|spec| cluster.shows_scheduler(spec.scheduler()));
    let running =
        shown.iter().filter(|spec| cluster.has_unknown_scheduler(spec)).map(|spec| spec.scheduler());
    let unseen = unseen.iter().map(|spec| spec.scheduler());
    let profiles = || specs.iter().map(|spec| cluster.profile(spec));
    let plugins = profiles().flat_map(|profile| &profile.foreign_plugins).unique();
    let disabled =
        REPEATED_BY_KUBELET.iter().filter(|plugin| profiles().any(|profile| !profile.filters(**plugin)));
    let extenders = (cluster.profiles.has_extenders && !pods.is_empty())
        .then(|| Finding::not_checked(Code::CustomScheduler, "what the scheduler's extenders would answer"));
    let unreadable = cluster.profiles.unreadable.iter().filter(|_| !pods.is_empty()).map(typed_name);
    let entries = [
        about(Code::Gang, truncated_list(in_gangs.unique(), 2), |groups| {
            format!("whether the whole of {groups} can start at once")
        }),
        about(Code::CustomScheduler, truncated_list(running, 3), |names| {
            format!("the rules of scheduler {names}; the default scheduler's were used")
        }),
        about(Code::CustomScheduler, truncated_list(unseen, 3), |names| {
            format!("whether scheduler {names} runs, which no pod shows, and what rules it has")
        }),
        about(Code::CustomScheduler, truncated_list(plugins, 3), |names| {
            format!("the rules of scheduler plugin {names}")
        }),
        about(
            Code::CustomScheduler,
            truncated_list(disabled.map(|plugin| format!("{plugin:?}")), 3),
            |names| {
                format!(
                    "whether a kubelet rejects the pod, since its scheduler's profile has {names} disabled"
                )
            },
        ),
        about(Code::CustomScheduler, truncated_list(unreadable, 1), |name| {
            format!("the profiles of {name}, which could not be understood; --scheduler-config can give them")
        }),
        extenders,
    ];
    entries.into_iter().flatten().collect()
}

/// For new pods that are taken to go to Fargate only because the others of their namespace do.
pub(super) fn of_fargate_profiles(cluster: &Cluster, new: &[&Pod]) -> Option<Finding> {
    let owners = new.iter().filter(|pod| pod.spec.is_for_fargate() && !cluster.has_dry_run_of(&pod.metadata));
    let has_run = |owner: &_| {
        cluster.active_pods_under(owner).iter().any(|pod| pod.spec.is_for_fargate() && !pod.is_simulated())
    };
    let guessed =
        owners.map(|pod| cluster.owner_or_self(&pod.metadata)).unique().filter(|owner| !has_run(owner));
    about(Code::CustomScheduler, truncated_list(guessed.map(|owner| typed_name(&owner)), 3), |names| {
        format!("whether a Fargate profile selects {names}; only AWS or a dry run shows that")
    })
}
