//! Why are these pods not running?

mod jobs;
mod pod;
mod question;
mod scope;
mod shortfall;

#[cfg(test)]
mod tests;
mod together;

use std::sync::Arc;

use itertools::Itertools;
pub use jobs::is_next_run;
pub use pod::{Fit, NodeByNode, PodFinding, Verdict};
pub use question::ExplainQuestion;
use rustc_hash::FxHashSet;
pub use scope::{Scope, Subject};
pub use shortfall::Shortfall;

pub use together::Together;

use crate::{
    cluster::Cluster,
    model::{Kind, Workload},
};

pub struct Explanation {
    pub pods: Vec<PodFinding>,
    pub together: Together,
    /// Also those for which no cause was found: a controller may simply not have got to them yet.
    pub workloads: Vec<Shortfall>,
    /// Workload kinds in scope that could not be listed.
    pub unread: Vec<Kind>,
}

/// Whether there is anything to explain. Needs only the pods and workloads in scope.
pub fn has_trouble(cluster: &Cluster, scope: &Scope) -> bool {
    !scope.pods(cluster).is_empty() || awaited(cluster, scope).next().is_some()
}

/// The workloads whose next pod is at issue.
fn awaited<'a>(cluster: &'a Cluster, scope: &'a Scope) -> impl Iterator<Item = &'a Arc<Workload>> {
    scope.pod_owners(cluster).into_iter().filter(move |owner| {
        shortfall::missing_pods(cluster, owner) > 0
            || (!scope.subjects.is_empty() && (owner.kind() == Kind::CronJob || jobs::is_suspended(owner)))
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

/// With `autoscaled`, a shortage that new nodes would cure does not block.
pub fn explain(cluster: &Cluster, scope: &Scope, autoscaled: bool) -> Explanation {
    let mut pods = pod::judge_all(cluster, &scope.pods(cluster));
    pod::ask_autoscalers(cluster, &mut pods);
    let mut found = Explanation {
        together: together::place(cluster, &pods, autoscaled),
        pods,
        workloads: shortfalls(cluster, scope),
        unread: scope.unread_owners(cluster),
    };
    if autoscaled {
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

    pub fn blocks(&self) -> bool {
        self.workloads.iter().any(Shortfall::is_explained)
            || self.pods.iter().any(PodFinding::blocks)
            || self.together.pending > self.together.awaiting_nodes
    }

    /// Whether too little could be seen to say "all clear".
    pub fn is_inconclusive(&self) -> bool {
        !self.unread.is_empty() || self.pods.iter().any(|found| found.verdict == Verdict::Unknown)
    }
}
