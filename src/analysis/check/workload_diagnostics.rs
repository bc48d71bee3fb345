//! Diagnostics for a workload that would not run or roll out, at the lines that cause it.

use itertools::Itertools;

use super::{queue_diagnostics, timeline};
use crate::{
    analysis::rollout::{QuotaNeed, Rollout, StuckAt, Verdict, WorkloadResult},
    cluster::NodeSet,
    escape::BREAK,
    findings::Code,
    manifest::{Detail, Diagnostic, Manifest, Refused, RefusedAt, Severity},
    model::Kind,
    simulation::{Stuck, StuckCause},
    sorting::Ordered,
    words::{self, CLOUD_MAY_REFUSE, short_names, truncated_list},
    workloads::ReplicasFrom,
};

/// The diagnostic for what keeps its pods or its rollout stuck, and the others.
pub(super) fn of(outcome: &WorkloadResult, manifest: &Manifest) -> (Option<Diagnostic>, Vec<Diagnostic>) {
    let workload = Workload { outcome };
    let remarks =
        [workload.spread_violation(manifest), workload.maximum(manifest), workload.preempts(manifest)];
    (
        workload.worst(manifest),
        remarks
            .into_iter()
            .flatten()
            .chain(workload.policy_warnings(manifest))
            .chain(workload.of_queue(manifest))
            .collect(),
    )
}

/// What a changed template does to a Rollout that is only in the cluster, and refers to this manifest for it.
pub(super) fn of_template_holder(
    outcome: &WorkloadResult,
    manifest: &Manifest,
) -> (Option<Diagnostic>, Vec<Diagnostic>) {
    let (mut worst, mut others) = of(outcome, manifest);
    for found in worst.iter_mut().chain(&mut others) {
        found.message = format!("{}: {}", words::typed_name(&outcome.applied.name()), found.message);
    }
    (worst, others)
}

/// What an autoscaler's bounds do to a workload that is only in the cluster. Its other faults are not this file's.
pub(super) fn of_autoscaler(outcome: &WorkloadResult, manifest: &Manifest) -> Option<Diagnostic> {
    let workload = Workload { outcome };
    let is_raised = outcome.applied.replicas_from == ReplicasFrom::Autoscaler && outcome.shortfall.is_some();
    let (found, field) = match is_raised {
        true => (workload.worst(manifest)?, "spec.minReplicas"),
        false => (workload.maximum(manifest)?, "spec.maxReplicas"),
    };
    let message = format!("{}: {}", words::typed_name(&outcome.applied.name()), found.message);
    let mut located = manifest.finding(found.severity, field, found.code, message);
    (located.pods, located.detail) = (found.pods, found.detail);
    Some(located)
}

struct Workload<'a> {
    outcome: &'a WorkloadResult,
}

impl Workload<'_> {
    fn worst(&self, manifest: &Manifest) -> Option<Diagnostic> {
        let WorkloadResult { before, shortfall, rollout, next_rollout, awaited_nodes, .. } = self.outcome;
        let rollout = next_rollout.as_ref().unwrap_or(rollout);
        let mut diagnostic = match shortfall {
            Some(StuckAt { stuck: Stuck { cause: StuckCause::Queued(decision), .. }, .. }) => {
                queue_diagnostics::held(self.outcome, decision, manifest, |path| self.in_template(path))
            }
            Some(stuck_at) => self.shortfall(manifest, stuck_at),
            None => self.held_up(manifest, rollout, rollout.stuck_at.as_ref()?),
        };
        if let Some(next) = next_rollout
            .as_ref()
            .filter(|next| next.verdict == Verdict::Delayed && !next.added_nodes.is_empty())
        {
            let nodes = words::more_nodes(before, &next.added_nodes);
            diagnostic.code = Code::NeedsNodes;
            diagnostic.message =
                format!("its next rollout counts on the autoscaler to add {nodes}; {CLOUD_MAY_REFUSE}");
        }
        let nodes = || words::more_nodes(before, awaited_nodes);
        if self.outcome.once_grown.is_some() {
            (diagnostic.severity, diagnostic.code) = (Severity::Warning, Code::NeedsNodes);
            diagnostic.message += &format!(
                " without {}, which the autoscaler is counted on to add; {CLOUD_MAY_REFUSE}",
                nodes()
            );
        } else if !awaited_nodes.is_empty() {
            diagnostic.message += &format!(", even with {}", nodes());
        } else if self.outcome.stuck().next().is_some_and(|at| at.stuck.is_scale_up_unknown()) {
            diagnostic.message = format!(
                "whether the autoscaler would add a node is unknown; without one, {}",
                diagnostic.message
            );
        }
        Some(diagnostic)
    }

    fn of_queue(&self, manifest: &Manifest) -> Vec<Diagnostic> {
        let Some(decision) = &self.outcome.queue else { return Vec::new() };
        let mut found = queue_diagnostics::remarks(self.outcome, decision, manifest);
        // Its worst diagnostic is then about what follows the wait.
        if decision.holds() && !decision.is_never() && !self.outcome.only_waits() {
            found.push(queue_diagnostics::held(self.outcome, decision, manifest, |path| {
                self.in_template(path)
            }));
        }
        found
    }

    /// Only for a bare pod, since a controller shows its warnings to nobody.
    fn policy_warnings(&self, manifest: &Manifest) -> Vec<Diagnostic> {
        if self.outcome.applied.workload.kind() != Kind::Pod {
            return Vec::new();
        }
        let warnings = self.outcome.policies.warnings.iter().map(|warning| {
            let blocker = words::policy::denial(warning, "warns of it");
            let path = blocker.path.as_deref().unwrap_or("metadata.name");
            manifest.finding(
                Severity::Warning,
                path,
                Code::AdmissionWarning,
                words::first_line(&blocker.message),
            )
        });
        warnings.collect()
    }

    /// A pod's field, as a path in the manifest.
    fn in_template(&self, path: &str) -> String {
        match self.outcome.applied.workload.kind() {
            Kind::Pod => path.into(),
            kind => format!("{}.template.{path}", kind.behaviour().spec_path),
        }
    }

    /// The field that is nearest to letting the pod run, if the manifest has it.
    fn blamed(&self, manifest: &Manifest, StuckAt { stuck, cluster }: &StuckAt) -> Option<String> {
        let paths = words::stuck_blockers(cluster, stuck).into_iter().filter_map(|blocker| blocker.path);
        paths.map(|path| self.in_template(&path)).find(|path| manifest.at().path(path).is_set())
    }

    /// Gives the cause, and records what it names, so that advice does not repeat it.
    fn give_cause(
        &self,
        diagnostic: &mut Diagnostic,
        StuckAt { stuck, cluster }: &StuckAt,
        more: Vec<String>,
    ) {
        let blockers = words::stuck_blockers(cluster, stuck);
        diagnostic.objects = blockers.iter().flat_map(|blocker| blocker.objects.clone()).collect();
        let text = [words::stuck_detail(cluster, stuck)].into_iter().chain(more).join(BREAK.as_str());
        // A cause that bars every node is shown alone.
        let is_shown =
            !stuck.groups().iter().flat_map(|group| &group.reasons).any(|reason| reason.is_pod_wide());
        let meant = blockers.into_iter().filter_map(|blocker| blocker.meant.filter(|_| is_shown)).collect();
        diagnostic.detail = Some(Box::new(Detail { text: short_names::shortened(cluster, &text), meant }));
        if let StuckCause::Refused(refusals) = &stuck.cause {
            let object = self.outcome.applied.name();
            let at = if object.kind == "Pod" { RefusedAt::Object } else { RefusedAt::Pod };
            diagnostic.refusal = refusals.iter().find_map(|refusal| Refused::of(&object, at, refusal));
            if let Some(refused) = &mut diagnostic.refusal {
                let alike = refusals.iter().filter(|refusal| refusal.rule() == refused.rule);
                refused.checks = alike.filter_map(|refusal| refusal.checks()).flatten().unique().collect();
            }
        }
    }

    fn shortfall(&self, manifest: &Manifest, stuck_at: &StuckAt) -> Diagnostic {
        let WorkloadResult { replicas, placed, .. } = self.outcome;
        let (code, outcome) = match stuck_at.stuck.cause {
            StuckCause::Refused(_) => (Code::PodsRefused, "be refused"),
            StuckCause::NotStarting(_) => (Code::PodsPending, "never start"),
            _ => (Code::PodsPending, "stay Pending"),
        };
        let (severity, message) = match (placed, replicas) {
            _ if !self.outcome.never_runs() => {
                (Severity::Warning, format!("only {placed} of its {replicas} pods would run at a time"))
            }
            (_, 1) => (Severity::Error, format!("its pod would {outcome}")),
            (0, 2) => (Severity::Error, format!("both its pods would {outcome}")),
            (0, _) => (Severity::Error, format!("all {replicas} of its pods would {outcome}")),
            _ => (Severity::Error, format!("{} of its {replicas} pods would {outcome}", replicas - placed)),
        };
        let admitted = self.outcome.queue.as_ref().and_then(|decision| words::kueue::once_admitted(decision));
        let message = admitted.into_iter().chain([message]).join(", ");
        let fallback = if *placed > 0 { "spec.replicas".into() } else { self.in_template("spec") };
        let mut diagnostic =
            manifest.finding(severity, &self.blamed(manifest, stuck_at).unwrap_or(fallback), code, message);
        diagnostic.pods = Some(replicas.saturating_sub(*placed));
        self.give_cause(&mut diagnostic, stuck_at, Vec::new());
        diagnostic
    }

    fn held_up(&self, manifest: &Manifest, rollout: &Rollout, stuck_at: &StuckAt) -> Diagnostic {
        let (workload, is_next) = (&self.outcome.applied.workload, self.outcome.next_rollout.is_some());
        let (severity, code, what) = match (rollout.verdict, is_next) {
            (Verdict::Stuck, false) => {
                (Severity::Error, Code::RolloutStuck, "its rollout would never finish")
            }
            (Verdict::Stuck, true) => {
                (Severity::Warning, Code::NextRolloutStuck, "its next rollout would never finish")
            }
            (_, false) => {
                (Severity::Warning, Code::RolloutDelayed, "its rollout would wait for old pods to go")
            }
            (_, true) => (
                Severity::Warning,
                Code::NextRolloutDelayed,
                "its next rollout would wait for old pods to go",
            ),
        };
        let rolls_replica_sets = workload.behaviour().rolls_replica_sets();
        let over_quota = rollout.quota_needed.iter().map(|QuotaNeed { quota, resource, hard, needed }| {
            format!(
                "{} allows {resource} {hard}; old, terminating and new pods together need {needed}",
                words::quota_name(quota)
            )
        });
        let mut lines = over_quota.collect_vec();
        if rollout.verdict == Verdict::Stuck {
            lines.extend(words::why_old_pods_stay(workload, self.outcome.replicas).map(String::from));
        }
        if rollout.verdict == Verdict::Delayed && !rollout.quota_needed.is_empty() && rolls_replica_sets {
            let deadline = workload.spec.progress_deadline_seconds.unwrap_or(600);
            lines.push(format!(
                "the controller retries with back-off, which can outlast progressDeadlineSeconds ({deadline})"
            ));
        }
        lines.extend(timeline::of(&rollout.frames));
        let strategy = if rolls_replica_sets { "spec.strategy" } else { "spec.updateStrategy" };
        let written = [strategy, "spec.replicas"]
            .into_iter()
            .find(|path| manifest.at().path(path).is_set())
            .unwrap_or("spec");
        let blamed = self
            .blamed(manifest, stuck_at)
            .filter(|_| rollout.verdict == Verdict::Stuck && written != strategy);
        let mut diagnostic = manifest.finding(severity, blamed.as_deref().unwrap_or(written), code, what);
        if rollout.quota_needed.is_empty() {
            self.give_cause(&mut diagnostic, stuck_at, lines);
        } else {
            diagnostic.detail = Some(Detail::of(lines.join(BREAK.as_str())));
        }
        diagnostic
    }

    fn spread_violation(&self, manifest: &Manifest) -> Option<Diagnostic> {
        let spread_violation = self.outcome.rollout.spread_violation.as_ref()?;
        let by_size =
            spread_violation.pods_by_domain.iter().ordered_by_key(|(_, pods)| std::cmp::Reverse(*pods));
        let distribution = truncated_list(by_size.map(|(domain, pods)| format!("{domain} has {pods}")), 6);
        let path =
            self.in_template(&format!("spec.topologySpreadConstraints[{}]", spread_violation.constraint));
        let message =
            format!("the spread counts old pods too, so the new ones can end up uneven: {distribution}");
        let mut diagnostic = manifest.finding(Severity::Warning, &path, Code::RolloutUneven, message);
        let key = self.outcome.applied.workload.behaviour().revision_label;
        diagnostic.help(format!("add matchLabelKeys: [{key}], so that each revision is spread by itself"));
        Some(diagnostic)
    }

    fn maximum(&self, manifest: &Manifest) -> Option<Diagnostic> {
        let room = self.outcome.headroom.as_ref()?;
        let (maximum, stuck_at) = room.below_maximum.as_ref()?;
        let message = format!(
            "its autoscaler allows {maximum} replicas, but only {} would run",
            self.outcome.placed + room.count
        );
        let mut diagnostic =
            manifest.finding(Severity::Warning, "spec.replicas", Code::AutoscalerMaximum, message);
        diagnostic.pods = Some(maximum.saturating_sub(self.outcome.placed + room.count));
        diagnostic.detail =
            Some(Detail::of(words::stuck_text(&stuck_at.cluster, &stuck_at.stuck, &NodeSet::default())));
        Some(diagnostic)
    }

    fn preempts(&self, manifest: &Manifest) -> Option<Diagnostic> {
        let home = &self.outcome.pod.metadata.namespace;
        let victims = truncated_list(
            self.outcome.preempted.iter().map(|pod| words::name_from(home, &pod.metadata.reference())),
            3,
        );
        let path = self.in_template("spec.priorityClassName");
        (!victims.is_empty()).then(|| Diagnostic {
            pods: Some(self.outcome.preempted.len()),
            ..manifest.finding(
                Severity::Warning,
                &path,
                Code::Preempts,
                format!("its pods fit only by preempting {victims}"),
            )
        })
    }
}
