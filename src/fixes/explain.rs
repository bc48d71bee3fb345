//! Which of an explanation's pods and workloads get a search for fixes.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;

use super::{
    Action, BlockedPods, Fix, Fixes, failing, for_pods,
    queued::{Held, for_held},
};
use crate::{
    admission::{Refusal, Standing},
    analysis::explain::{Explanation, PodFinding, Scope, Shortfall, Verdict},
    cluster::{Cluster, KindCoverage, UnreadReason},
    findings::Finding,
    model::{Kind, Ref},
    parallel,
    scheduler::Shape,
    sorting::OrderSlice,
    words,
};

/// What to search for: groups of pods that share a cause, and indices into `Explanation::workloads`, `queued` and `unready`.
pub struct Wanted<'a> {
    pub pods: Vec<Vec<&'a PodFinding>>,
    pub workloads: Vec<usize>,
    pub queued: Vec<usize>,
    pub failing: Vec<usize>,
}

impl<'a> Wanted<'a> {
    /// Replicas share one search.
    pub fn all(found: &'a Explanation) -> Self {
        let alike = found.pods.iter().into_group_map_by(|finding| {
            let lone = finding.pod.metadata.controller().is_none().then(|| finding.pod.metadata.name.clone());
            (Shape::of(&finding.pod), finding.verdict, lone)
        });
        let workloads = found.workloads.iter().positions(Shortfall::is_explained).collect();
        Self {
            pods: alike.into_values().collect(),
            workloads,
            queued: (0..found.queued.len()).collect(),
            failing: found.unready.iter().positions(|one| one.is_failing).collect(),
        }
    }
}

#[derive(Default)]
pub struct ExplanationFixes {
    pub pods: HashMap<Ref, Arc<Fixes>>,
    pub workloads: HashMap<usize, Fixes>,
    pub queued: HashMap<usize, Fixes>,
    pub failing: HashMap<usize, Fixes>,
}

impl ExplanationFixes {
    pub fn cut_short(&self, cluster: &Cluster, scope: &Scope, found: &Explanation) -> Option<Finding> {
        let title = |owner: &Ref| words::title(scope.namespace.is_none(), owner);
        let pods = found.pods.iter().filter_map(|PodFinding { pod, .. }| {
            let fixes = self.pods.get(&pod.metadata.reference()).filter(|fixes| fixes.is_cut_short)?;
            Some((title(&cluster.owner_or_self(&pod.metadata)), &**fixes))
        });
        let workloads = self.workloads.iter().map(|(at, fixes)| (title(&found.workloads[*at].owner), fixes));
        let queued = self.queued.iter().map(|(at, fixes)| (title(&found.queued[*at].owner), fixes));
        super::cut_short(pods.chain(workloads).chain(queued))
    }
}

pub fn for_explanation(cluster: &Cluster, found: &Explanation, wanted: Wanted) -> ExplanationFixes {
    // Going back is offered where the user has nothing better to apply.
    let with_undo = |mut fixes: Fixes, owner: &Ref, is_of_rollout: bool| {
        let is_open = |fix: &Fix| fix.risk.is_none() && !fix.needs_administrator(cluster);
        if is_of_rollout && !fixes.found.iter().any(is_open) {
            fixes
                .found
                .extend(found.history.get(owner).and_then(|history| failing::undo(cluster, owner, history)));
        }
        fixes.found.order_by_key(|fix| (fix.risk.is_some(), fix.needs_administrator(cluster)));
        fixes
    };
    let pods = parallel::flat_map(wanted.pods, |pods| {
        let (first, owner) = (pods[0], cluster.owner_or_self(&pods[0].pod.metadata));
        let is_of_rollout =
            first.blocks() && !cluster.is_stale(&first.pod) && first.unprepared_node().is_none();
        let fixes = Arc::new(with_undo(for_group(cluster, &pods), &owner, is_of_rollout));
        pods.into_iter().map(move |finding| (finding.pod.metadata.reference(), fixes.clone()))
    });
    let workloads = wanted.workloads.into_iter().map(|at| {
        let short = &found.workloads[at];
        (at, with_undo(for_shortfall(cluster, short), &short.owner, true))
    });
    let failing = parallel::map(wanted.failing, |at| {
        let unready = &found.unready[at];
        (at, failing::for_failing(cluster, unready, found.history.get(&unready.owner)))
    });
    let queued = parallel::map(wanted.queued.into_iter().enumerate(), |(turn, at)| {
        let one = &found.queued[at];
        if turn >= cluster.limits.queued_fix_searches {
            return (at, Fixes { found: Vec::new(), is_cut_short: true });
        }
        let held = Held {
            decision: &one.decision,
            applied: one.applied(cluster),
            once_admitted: one.once_admitted.as_ref(),
        };
        (at, with_undo(for_held(cluster, &held), &one.owner, false))
    });
    ExplanationFixes {
        pods: pods.into_iter().collect(),
        workloads: workloads.collect(),
        queued: queued.into_iter().collect(),
        failing: failing.into_iter().collect(),
    }
}

impl Fix {
    /// Whether a user who is kept to some namespaces could not apply it. Neither `edit` nor `admin` may change a quota.
    pub fn needs_administrator(&self, cluster: &Cluster) -> bool {
        let is_confined = matches!(
            cluster.coverage.reach(Kind::Pod),
            KindCoverage::Only { gap: UnreadReason::Forbidden, .. }
        );
        is_confined
            && self
                .edits
                .iter()
                .filter_map(|edit| edit.target().known_kind())
                .any(|kind| !kind.is_namespaced() || matches!(kind, Kind::ResourceQuota | Kind::LimitRange))
    }
}

fn for_group(cluster: &Cluster, pods: &[&PodFinding]) -> Fixes {
    let first = pods[0];
    // No change to a pod starts a scheduler that has stopped.
    let is_stopped =
        first.verdict == Verdict::NoScheduler && cluster.has_scheduler(first.pod.spec.scheduler());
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
    let mut fixes = for_pods(
        cluster,
        &BlockedPods { pods, uncreated: 0, lacks_scheduler: first.verdict == Verdict::NoScheduler },
    );
    if let Some(unprepared) = first.unprepared_node() {
        // The node is there already, and a new one may well have the same fault.
        let misses_the_point = |action: &Action| {
            action.is_destructive() || matches!(action, Action::AddNodes(_) | Action::Pool(_))
        };
        fixes.found.retain(|fix| !fix.steps.iter().any(|step| misses_the_point(&step.action)));
        fixes.found.splice(..0, failing::restart_daemon(cluster, unprepared));
    }
    fixes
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
