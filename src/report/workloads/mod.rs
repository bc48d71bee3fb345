//! What becomes of a manifest's workloads: diagnostics at the lines that cause it, and a summary of each.

mod edits;
mod timeline;

use itertools::Itertools;
use serde::Serialize;

use edits::FileFix;

use super::{Shell, document::Instruction, html::Timeline, not_checked};
use crate::{
    analysis::{
        needs,
        rollout::{Frame, QuotaNeed, Rollout, StuckAt, Verdict, WorkloadResult},
    },
    cluster::{Cluster, NodeSet},
    escape::BREAK,
    findings::{Code, Finding},
    fixes::Fixes,
    manifest::{Detail, Diagnostic, Manifest, Refused, RefusedAt, Severity},
    model::{CONTROLLER_REVISION_HASH, Kind, POD_TEMPLATE_HASH, Ref, Text},
    simulation::StuckCause,
    words::{self, Blocker, count, short_names, truncated_list},
    workloads::ReplicasFrom,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadData {
    kind: Text,
    namespace: Text,
    name: Text,
    /// None for a DaemonSet whose nodes cannot be seen.
    replicas: Option<usize>,
    replicas_from: ReplicasFrom,
    placed: Option<usize>,
    headroom: Option<usize>,
    /// There may be room for more than `headroom`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    headroom_at_least: bool,
    blockers: Vec<Blocker>,
    scale_up: Option<words::ScaleUpData>,
    fixes: Vec<FileFix>,
    /// Under `--autoscaled`, the nodes that the whole input counts on, if this workload does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nodes_needed: Vec<words::MoreNodes>,
    rollout: RolloutData,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_rollout: Option<RolloutData>,
    /// Of the next rollout, if there is none now.
    #[serde(skip)]
    frames: Vec<Frame>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct RolloutData {
    verdict: Verdict,
    peak_pods: Option<usize>,
}

impl From<&Rollout> for RolloutData {
    fn from(rollout: &Rollout) -> Self {
        Self { verdict: rollout.verdict, peak_pods: Some(rollout.peak_pods) }
    }
}

impl WorkloadData {
    /// For a workload that nothing was simulated for.
    pub fn unplaced(
        Ref { kind, namespace, name, .. }: Ref,
        (replicas, replicas_from): (usize, ReplicasFrom),
    ) -> Self {
        Self {
            replicas: (kind != "DaemonSet").then_some(replicas),
            kind,
            namespace,
            name,
            replicas_from,
            placed: None,
            headroom: None,
            headroom_at_least: false,
            blockers: Vec::new(),
            scale_up: None,
            fixes: Vec::new(),
            nodes_needed: Vec::new(),
            rollout: RolloutData::default(),
            next_rollout: None,
            frames: Vec::new(),
        }
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = Instruction> {
        self.fixes.iter().take(super::fixes::MAX_SHOWN).filter_map(FileFix::step)
    }

    pub(super) fn timeline(&self) -> Option<Timeline> {
        let [name, .., rollout] = self.row().filter(|_| !self.frames.is_empty())?;
        let rollout = if rollout == "none" { "none now; this is the next" } else { &rollout };
        Some(Timeline {
            title: format!("{name} in {}: {rollout}", self.namespace),
            frames: self.frames.clone(),
        })
    }

    /// Its name, its pods and its rollout, if it was placed.
    pub(super) fn row(&self) -> Option<[String; 4]> {
        let name = format!("{}/{}", self.kind.to_lowercase(), self.name);
        let room = match (self.headroom?, self.kind.as_str()) {
            (_, "DaemonSet" | "Pod") => String::new(),
            (0, _) if !self.headroom_at_least => "no more".into(),
            (more, _) => format!("{more}{} more", if self.headroom_at_least { "+" } else { "" }),
        };
        let peak = count(self.rollout.peak_pods.unwrap_or(0), "pod");
        let rollout = match self.rollout.verdict {
            Verdict::None => match self.next_rollout.as_ref().map(|next| next.verdict) {
                Some(Verdict::Stuck) => "none now; the next is stuck".into(),
                Some(Verdict::Delayed) => "none now; the next is delayed".into(),
                _ => "none".into(),
            },
            Verdict::Completes => format!("completes, with {peak} at most"),
            Verdict::Delayed => format!("delayed, with {peak} at most"),
            Verdict::Stuck => "stuck".into(),
        };
        Some([name, format!("{} of {}", self.placed?, self.replicas?), room, rollout])
    }
}

/// The file and line of a field, if its object is in the input.
type Locate<'a> = dyn Fn(&Ref, &str) -> Option<(String, usize)> + Sync + 'a;

/// One workload, and where it is written.
pub struct WorkloadReport<'a> {
    pub outcome: &'a WorkloadResult,
    pub fixes: &'a Fixes,
    pub shell: &'a Shell,
    pub locate: &'a Locate<'a>,
    /// Whether the help lists every fix, risky ones too.
    pub wide: bool,
}

impl WorkloadReport<'_> {
    pub fn describe(&self, manifest: &Manifest) -> (WorkloadData, Vec<Diagnostic>) {
        let WorkloadResult {
            applied,
            before,
            replicas,
            placed,
            shortfall,
            rollout,
            next_rollout,
            headroom,
            ..
        } = self.outcome;
        let troubled = next_rollout.as_ref().unwrap_or(rollout);
        let awaited_nodes = &self.outcome.awaited_nodes;
        let worded = self.fixes.found.iter().map(|fix| FileFix::of(self, fix)).collect_vec();

        let mut diagnostics = Vec::new();
        let worst = match shortfall {
            Some(stuck_at) => Some(self.shortfall(manifest, stuck_at)),
            None => troubled.stuck_at.as_ref().map(|stuck_at| self.held_up(manifest, troubled, stuck_at)),
        };
        if let Some(mut diagnostic) = worst {
            let help = short_names::shortened(before, &FileFix::help(&worded, self.wide));
            diagnostic.help = Some(help).filter(|help| !help.is_empty());
            if !awaited_nodes.is_empty() {
                (diagnostic.severity, diagnostic.code) = (Severity::Warning, Code::NeedsNodes);
                let nodes = words::more_nodes(before, awaited_nodes);
                diagnostic.message += &format!(" without {nodes}, which --autoscaled counts on");
            }
            diagnostics.push(diagnostic);
        }
        diagnostics.extend(
            self.spread_violation(manifest)
                .into_iter()
                .chain(self.maximum(manifest))
                .chain(self.preempts(manifest)),
        );

        // A controller shows its warnings to nobody.
        let warnings = self.outcome.policies.warnings.iter().filter(|_| applied.workload.kind() == Kind::Pod);
        diagnostics.extend(warnings.map(|warning| {
            let blocker = words::policy::denial(warning, "warns of it");
            let path = blocker.path.as_deref().unwrap_or("metadata.name");
            manifest.finding(
                Severity::Warning,
                path,
                Code::AdmissionWarning,
                words::first_line(&blocker.message),
            )
        }));

        let sees = before.coverage.sees_placement();
        let blockers = self
            .outcome
            .stuck()
            .flat_map(|stuck_at| words::stuck_blockers(&stuck_at.cluster, &stuck_at.stuck));
        let unplaced =
            WorkloadData::unplaced(applied.workload.metadata.reference(), (*replicas, applied.replicas_from));
        let data = WorkloadData {
            replicas: unplaced.replicas.or(sees.then_some(*replicas)),
            placed: sees.then_some(*placed),
            headroom: headroom.as_ref().map(|room| room.count),
            headroom_at_least: headroom.as_ref().is_some_and(|room| room.at_least),
            blockers: blockers.unique_by(|blocker| blocker.message.clone()).collect(),
            scale_up: self.outcome.stuck().find_map(|at| words::stuck_scale_up(&at.cluster, &at.stuck)),
            fixes: worded,
            nodes_needed: words::MoreNodes::list(before, awaited_nodes),
            rollout: rollout.into(),
            next_rollout: next_rollout.as_ref().map(Into::into),
            frames: troubled.frames.clone(),
            ..unplaced
        };
        (data, diagnostics)
    }

    /// A pod's field, as a path in the manifest.
    fn in_template(&self, path: &str) -> String {
        match self.outcome.applied.workload.kind() {
            Kind::Pod => path.into(),
            Kind::CronJob => format!("spec.jobTemplate.spec.template.{path}"),
            _ => format!("spec.template.{path}"),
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
        let is_shown = !matches!(&stuck.cause, StuckCause::Unschedulable(groups, _)
            if groups.iter().flat_map(|group| &group.reasons).any(|reason| reason.is_pod_wide()));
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
        let is_deployment = workload.kind() == Kind::Deployment;
        let over_quota = rollout.quota_needed.iter().map(|QuotaNeed { quota, resource, hard, needed }| {
            format!(
                "quota {quota} allows {resource} {hard}; old, terminating and new pods together need {needed}"
            )
        });
        let mut lines = over_quota.collect_vec();
        if let Some((_, 0)) =
            workload.rolling_bounds(self.outcome.replicas).filter(|_| rollout.verdict == Verdict::Stuck)
        {
            lines.push("maxUnavailable comes to 0, so no old pod goes before a new one is ready".into());
        }
        if rollout.verdict == Verdict::Delayed && !rollout.quota_needed.is_empty() && is_deployment {
            let deadline = workload.spec.progress_deadline_seconds.unwrap_or(600);
            lines.push(format!(
                "the controller retries with back-off, which can outlast progressDeadlineSeconds ({deadline})"
            ));
        }
        lines.extend(timeline::of(&rollout.frames));
        let strategy = if is_deployment { "spec.strategy" } else { "spec.updateStrategy" };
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
            spread_violation.pods_by_domain.iter().sorted_by_key(|(_, pods)| std::cmp::Reverse(*pods));
        let distribution = truncated_list(by_size.map(|(domain, pods)| format!("{domain} has {pods}")), 6);
        let path =
            self.in_template(&format!("spec.topologySpreadConstraints[{}]", spread_violation.constraint));
        let message =
            format!("the spread counts old pods too, so the new ones can end up uneven: {distribution}");
        let mut diagnostic = manifest.finding(Severity::Warning, &path, Code::RolloutUneven, message);
        let key = if self.outcome.applied.workload.kind() == Kind::Deployment {
            POD_TEMPLATE_HASH
        } else {
            CONTROLLER_REVISION_HASH
        };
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

/// What the placement of these workloads rests on, but could not be read or is not modelled.
pub fn not_checked(cluster: &Cluster, outcomes: &[WorkloadResult], fixes: &[Fixes]) -> Vec<Finding> {
    let pods = outcomes.iter().map(|outcome| &outcome.pod).collect_vec();
    let mut entries = not_checked::unread(&cluster.coverage, needs::of_workloads(cluster, outcomes));
    entries.extend(not_checked::unmodelled(cluster, &pods));
    let unasked = outcomes.iter().filter(|outcome| !cluster.samples.contains_key(&outcome.applied.name()));
    entries.extend(not_checked::webhooks(cluster, &unasked.map(|outcome| &outcome.pod).collect_vec()));
    let names = outcomes.iter().map(|outcome| words::typed_name(&outcome.applied.name()));
    entries.extend(not_checked::more_fixes(names.zip(fixes)));
    let stuck = outcomes.iter().flat_map(WorkloadResult::stuck);
    entries.extend(not_checked::autoscalers(stuck.filter_map(|at| at.stuck.scale_up())));
    let cut_short = outcomes.iter().filter(|outcome| outcome.is_cut_short);
    entries.extend(cut_short.map(|outcome| {
        let (name, placed) = (words::typed_name(&outcome.applied.name()), outcome.placed);
        Finding::not_checked(
            Code::LimitReached,
            format!(
                "whether more than {placed} pods of {name} would run: the simulation stopped at its limit"
            ),
        )
    }));
    // The input may have changed a namespace.
    entries
        .extend(outcomes.first().into_iter().flat_map(|first| not_checked::admission(&first.before, &pods)));
    entries
}
