//! Why are these pods not running?

mod failing;
mod history;
mod jobs;
mod pod;
mod question;
mod queued;
mod scope;
mod shortfall;

#[cfg(test)]
mod tests;
mod together;
mod warnings;

use std::{collections::BTreeMap, sync::Arc};

pub use failing::{Unready, UnreadyPod, readiness};
pub use history::{History, NewRevision, Preempted};
use itertools::Itertools;
pub use jobs::{is_next_run, scheduled_cron_jobs, without_passing_pods};
pub use pod::{Fit, NodeByNode, PodFinding, Verdict};
pub use question::ExplainQuestion;
pub use queued::{Queued, has_queued};
use rustc_hash::FxHashSet;
pub use scope::{Scope, Subject};
pub use shortfall::{Shortfall, missing_pods};

pub use together::Together;

use crate::{
    cluster::{Cluster, NodeGrowth},
    model::{Kind, Ref, Workload},
};

pub struct Explanation {
    pub pods: Vec<PodFinding>,
    pub together: Together,
    /// Also those for which no cause was found: a controller may simply not have got to them yet.
    pub workloads: Vec<Shortfall>,
    /// What Kueue holds, the worst off first.
    pub queued: Vec<Queued>,
    pub unready: Vec<Unready>,
    /// For each workload in trouble.
    pub history: BTreeMap<Ref, History>,
    /// Workload kinds in scope that could not be listed.
    pub unread: Vec<Kind>,
}

/// Whether there is anything to explain, by what has been read so far.
pub fn has_trouble(cluster: &Cluster, scope: &Scope) -> bool {
    !scope.pods(cluster).is_empty()
        || awaited(cluster, scope).next().is_some()
        || failing::find(cluster, scope).iter().any(|one| one.is_failing)
        || !jobs::shortfalls(cluster, scope).is_empty()
        || has_queued(cluster, scope)
}

/// Whether a pod is not ready. Only its node and its events show whether that is trouble.
pub fn has_unready_pod(cluster: &Cluster, scope: &Scope) -> bool {
    scope.all_pods(cluster).any(|pod| !pod.is_ready() && (!pod.is_finished() || pod.is_evicted_by_kubelet()))
}

/// The CronJobs whose next run is put through admission.
pub fn due_cron_jobs<'a>(cluster: &'a Cluster, scope: &'a Scope) -> impl Iterator<Item = &'a Arc<Workload>> {
    scope.pod_owners(cluster).into_iter().filter(|workload| jobs::is_due(cluster, workload))
}

/// The workloads whose next pod is at issue.
fn awaited<'a>(cluster: &'a Cluster, scope: &'a Scope) -> impl Iterator<Item = &'a Arc<Workload>> {
    scope.pod_owners(cluster).into_iter().filter(move |owner| {
        shortfall::missing_pods(cluster, owner) > 0
            || (!scope.subjects.is_empty()
                && (owner.behaviour().runs_on_schedule() || jobs::is_suspended(owner)))
    })
}

/// Whether a pod at issue, or one that is still to be created, may need devices.
pub fn needs_devices(cluster: &Cluster, scope: &Scope) -> bool {
    scope.pods(cluster).iter().any(|pod| cluster.may_use_devices(&pod.spec))
        || awaited(cluster, scope).any(|owner| cluster.may_use_devices(&owner.template().spec))
}

fn shortfalls(cluster: &Cluster, scope: &Scope) -> Vec<Shortfall> {
    [shortfall::shortfalls(cluster, &scope.pod_owners(cluster)), jobs::shortfalls(cluster, scope)].concat()
}

/// A pod that is Pending now blocks even if a node would come for it, unless the user counts on new nodes.
pub fn explain(cluster: &Cluster, scope: &Scope) -> Explanation {
    let mut pods = pod::judge_all(cluster, &scope.pods(cluster));
    pod::ask_autoscalers(cluster, &mut pods);
    let mut found = Explanation {
        together: together::place(cluster, &pods),
        pods,
        workloads: shortfalls(cluster, scope),
        queued: queued::find(cluster, scope),
        unready: failing::find(cluster, scope),
        history: BTreeMap::new(),
        unread: scope.unread_owners(cluster),
    };
    let history = history::of(cluster);
    found.history = found.troubled(cluster).unique().map(|owner| (owner.clone(), history(&owner))).collect();
    if cluster.node_growth == NodeGrowth::Assumed {
        found.count_on_autoscaler();
    }
    found
}

impl Explanation {
    fn count_on_autoscaler(&mut self) {
        let together = &mut self.together;
        let Some((larger, _)) = &together.grown else { return };
        let crowded: FxHashSet<_> = together.crowded_out.iter().map(Arc::as_ptr).collect();
        let with_nodes = pod::judge_all(larger, &self.pods.iter().map(|found| &found.pod).collect_vec());
        for (found, then) in self.pods.iter_mut().zip(with_nodes) {
            let is_left = found.verdict == Verdict::Blocked || crowded.contains(&Arc::as_ptr(&found.pod));
            found.awaits_node = is_left && !then.blocks() && together.is_helped(&found.pod);
        }
        together.crowded_out =
            together.crowded_out.iter().filter(|pod| !together.is_helped(pod)).cloned().collect();
        together.awaiting_nodes = together.helped;
    }

    pub fn failing(&self) -> impl Iterator<Item = &Unready> {
        self.unready.iter().filter(|one| one.is_failing)
    }

    /// Whether a pod of this workload is stuck Pending, or was refused.
    pub fn lacks_started_pods(&self, cluster: &Cluster, owner: &Ref) -> bool {
        self.workloads.iter().any(|short| short.owner == *owner && short.is_explained())
            || self.pods.iter().any(|one| {
                one.pod.metadata.namespace == owner.namespace
                    && one.blocks()
                    && cluster.owner_or_self(&one.pod.metadata) == *owner
            })
    }

    fn troubled(&self, cluster: &Cluster) -> impl Iterator<Item = Ref> {
        let pending =
            self.pods.iter().filter(|one| one.blocks()).map(|one| cluster.owner_or_self(&one.pod.metadata));
        let refused = self.workloads.iter().map(|short| short.owner.clone());
        pending.chain(refused).chain(self.failing().map(|one| one.owner.clone()))
    }

    pub fn blocks(&self) -> bool {
        self.workloads.iter().any(Shortfall::is_explained)
            || self.queued.iter().any(Queued::blocks)
            || self.failing().next().is_some()
            || self.pods.iter().any(PodFinding::blocks)
            || self.together.pending > self.together.awaiting_nodes
    }

    /// Whether too little could be seen to say "all clear".
    pub fn is_inconclusive(&self) -> bool {
        !self.unread.is_empty() || self.pods.iter().any(|found| found.verdict == Verdict::Unknown)
    }
}
