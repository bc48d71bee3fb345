//! Which of an explanation's pods and workloads get a search for fixes.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use rayon::prelude::*;

use super::{BlockedPods, Fixes, for_pods};
use crate::{
    admission::{Refusal, Standing},
    analysis::explain::{Explanation, PodFinding, Scope, Shortfall, Verdict},
    cluster::Cluster,
    findings::Finding,
    model::{DEFAULT_SCHEDULER, Ref},
    scheduler::Shape,
    words,
};

/// What to search for: groups of pods that share a cause, and indices into `Explanation::workloads`.
pub struct Wanted<'a> {
    pub pods: Vec<Vec<&'a PodFinding>>,
    pub workloads: Vec<usize>,
}

impl<'a> Wanted<'a> {
    /// Replicas share one search.
    pub fn all(found: &'a Explanation) -> Self {
        let alike = found.pods.iter().into_group_map_by(|finding| {
            let lone = finding.pod.metadata.controller().is_none().then(|| finding.pod.metadata.name.clone());
            (Shape::of(&finding.pod), finding.verdict, lone)
        });
        let workloads = found.workloads.iter().positions(Shortfall::is_explained).collect();
        Self { pods: alike.into_values().collect(), workloads }
    }
}

#[derive(Default)]
pub struct ExplanationFixes {
    pub pods: HashMap<Ref, Arc<Fixes>>,
    pub workloads: HashMap<usize, Fixes>,
}

impl ExplanationFixes {
    pub fn cut_short(&self, cluster: &Cluster, scope: &Scope, found: &Explanation) -> Option<Finding> {
        let title = |owner: &Ref| words::title(scope.namespace.is_none(), owner);
        let pods = found.pods.iter().filter_map(|PodFinding { pod, .. }| {
            let fixes = self.pods.get(&pod.metadata.reference()).filter(|fixes| fixes.is_cut_short)?;
            Some((title(&cluster.owner_or_self(&pod.metadata)), &**fixes))
        });
        let workloads = self.workloads.iter().map(|(at, fixes)| (title(&found.workloads[*at].owner), fixes));
        super::cut_short(pods.chain(workloads))
    }
}

pub fn for_explanation(cluster: &Cluster, found: &Explanation, wanted: Wanted) -> ExplanationFixes {
    let pods = wanted.pods.into_par_iter().flat_map_iter(|pods| {
        let fixes = Arc::new(for_group(cluster, &pods));
        pods.into_iter().map(move |finding| (finding.pod.metadata.reference(), fixes.clone()))
    });
    let workloads = wanted.workloads.into_iter().map(|at| (at, for_shortfall(cluster, &found.workloads[at])));
    ExplanationFixes { pods: pods.collect(), workloads: workloads.collect() }
}

fn for_group(cluster: &Cluster, pods: &[&PodFinding]) -> Fixes {
    let first = pods[0];
    // No change to a pod starts the default scheduler.
    let is_stopped = first.verdict == Verdict::NoScheduler && first.pod.spec.scheduler() == DEFAULT_SCHEDULER;
    if !first.blocks()
        || first.overdue
        || is_stopped
        || (first.verdict == Verdict::Starting && !first.pod.is_bound())
        || (first.verdict == Verdict::Gated && first.is_next_run())
        || (first.fit.is_none() && first.verdict != Verdict::Starting)
    {
        return Fixes::default();
    }
    let pods = pods.iter().map(|finding| finding.pod.clone()).collect();
    for_pods(
        cluster,
        &BlockedPods { pods, uncreated: 0, lacks_scheduler: first.verdict == Verdict::NoScheduler },
    )
}

fn for_shortfall(cluster: &Cluster, short: &Shortfall) -> Fixes {
    // What is not simulated cannot be proved to be cured.
    let is_unmodelled = |refusal: &Refusal| match refusal {
        Refusal::Recorded { standing, .. } => matches!(standing, Standing::Reported | Standing::Confirmed),
        other => {
            matches!(other, Refusal::BehindUnreadyPod { .. } | Refusal::Kubelet(_) | Refusal::Suspended(_))
        }
    };
    if short.refusals.iter().any(is_unmodelled) {
        return Fixes::default();
    }
    let pods = vec![short.pod.clone().into()];
    for_pods(cluster, &BlockedPods { pods, uncreated: short.missing, lacks_scheduler: false })
}
