//! Which of a node's pods a disruption is after.

use super::{Disruption, DrainFlags, MissingFlag, Plan, Stay};
use crate::{
    cluster::Cluster,
    model::{Pod, Ref},
};

/// The flags that kubectl demands on account of a pod, and why the pod stays, if it does.
pub(super) fn judge(cluster: &Cluster, plan: &Plan, pod: &Pod) -> (Vec<MissingFlag>, Option<Stay>) {
    let stay = match &plan.event {
        Disruption::Drain => return drain(cluster, &plan.flags, pod),
        _ if pod.is_mirror() => Some(Stay::Mirror),
        Disruption::Taint(taint) => (!pod.is_evicted_by(taint)).then_some(Stay::Tolerates),
        Disruption::Outage => daemon_set(pod).map(|_| Stay::DaemonSet),
    };
    (Vec::new(), stay)
}

fn daemon_set(pod: &Pod) -> Option<Ref> {
    pod.metadata.controller_ref().filter(Ref::is_built_in_daemon)
}

/// Unlike kubectl, which stops at the first, this finds every flag that is missing.
fn drain(cluster: &Cluster, flags: &DrainFlags, pod: &Pod) -> (Vec<MissingFlag>, Option<Stay>) {
    let needs = |flag, given: bool| (!given && !pod.is_finished()).then_some(flag);
    let overdue = pod.metadata.deletion_timestamp.map(|due| cluster.seconds_since(due));
    let is_skipped = overdue
        .zip(flags.skip_wait_for_delete_timeout)
        .is_some_and(|(overdue, most)| most > 0 && overdue > most);
    let daemon_set = daemon_set(pod).filter(|_| !pod.is_finished());
    let is_orphan = daemon_set.as_ref().is_some_and(|owner| cluster.is_gone(owner));
    let stay = match () {
        _ if flags.pod_selector.as_ref().is_some_and(|selector| !selector.matches(&pod.metadata.labels)) => {
            Stay::NotSelected
        }
        _ if is_skipped => Stay::NotAwaited,
        _ if daemon_set.is_some() && !is_orphan => {
            return (
                Vec::from_iter(needs(MissingFlag::IgnoreDaemonSets, flags.ignore_daemonsets)),
                Some(Stay::DaemonSet),
            );
        }
        _ if pod.is_mirror() => Stay::Mirror,
        _ => {
            let has_scratch = pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some());
            let is_unowned = is_orphan || pod.metadata.controller().is_none();
            let missing = [
                needs(MissingFlag::DeleteEmptyDirData, flags.delete_emptydir_data || !has_scratch),
                needs(MissingFlag::Force, flags.force || !is_unowned),
            ];
            return (missing.into_iter().flatten().collect(), None);
        }
    };
    (Vec::new(), Some(stay))
}
