//! Why are these pods not running?

mod pod;
mod scope;
mod shortfall;
mod starting;
#[cfg(test)]
mod tests;
mod together;

use std::sync::Arc;

use itertools::Itertools;
pub use pod::{Fit, PodFinding, Verdict};
use rustc_hash::FxHashSet;
pub use scope::{Scope, Subject};
pub use shortfall::Shortfall;
pub use starting::{Cause, Waiting};
pub use together::Together;

use crate::{cluster::Cluster, model::*};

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
    let is_short = |maker: &&Arc<Workload>| shortfall::missing_pods(cluster, maker) > 0;
    !scope.pods(cluster).is_empty() || scope.makers(cluster).iter().any(is_short)
}

/// Whether a pod at issue, or one that is still to be created, may need devices.
pub fn needs_devices(cluster: &Cluster, scope: &Scope) -> bool {
    let is_short = |maker: &&Arc<Workload>| shortfall::missing_pods(cluster, maker) > 0;
    scope.pods(cluster).iter().any(|pod| cluster.may_use_devices(&pod.spec))
        || scope
            .makers(cluster)
            .into_iter()
            .filter(is_short)
            .any(|maker| cluster.may_use_devices(&maker.spec.template.spec))
}

pub fn explain(cluster: &Cluster, scope: &Scope) -> Explanation {
    let pods = pod::judge_all(cluster, &scope.pods(cluster));
    let unread = Kind::WORKLOADS.into_iter().filter(|kind| !scope.is_read(cluster, *kind));
    Explanation {
        together: together::place(cluster, &pods),
        pods,
        workloads: shortfall::shortfalls(cluster, &scope.makers(cluster)),
        unread: unread.filter(|kind| scope.subjects.is_empty() && *kind != Kind::CronJob).collect_vec(),
    }
}

impl Explanation {
    /// Stops a shortage that more nodes would cure from blocking.
    pub fn count_on_autoscaler(&mut self) {
        let Together { needed, crowded_out, helped, awaiting_nodes, .. } = &mut self.together;
        if needed.nodes.is_empty() {
            return;
        }
        let crowded: FxHashSet<_> = crowded_out.iter().map(Arc::as_ptr).collect();
        for found in &mut self.pods {
            let is_left = found.verdict == Verdict::Blocked || crowded.contains(&Arc::as_ptr(&found.pod));
            found.awaits_node = is_left && needed.places(&found.pod);
        }
        crowded_out.retain(|pod| !needed.places(pod));
        *awaiting_nodes = *helped;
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
