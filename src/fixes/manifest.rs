//! What would let a manifest's pods run and its rollout finish, proved by applying it again.

use std::sync::Arc;

use itertools::Itertools;

use super::{Action, BlockedPods, Edit, NewNodes, Relax, SpecEdit, search};
use crate::{
    admission::Refusal,
    analysis::rollout::{self, AppliedWorkload, Rollout, StuckAt, Verdict, WorkloadResult},
    cluster::Cluster,
    controllers::{NodeTemplate, StuckCause},
    model::*,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Amendment {
    Action(Action),
    /// The rollout takes an old pod down first.
    OneUnavailable,
    Recreate,
    Replicas(usize),
    /// A StatefulSet replaces a broken pod only once it is deleted.
    DeletePod(Ref),
}

pub struct ManifestFix {
    pub amendments: Vec<Amendment>,
    pub edits: Vec<Edit>,
    pub replicas: usize,
    pub verdict: Verdict,
}

impl Amendment {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Action(action) => action.kind(),
            Self::OneUnavailable | Self::Recreate => "change-strategy",
            Self::Replicas(_) => "scale",
            Self::DeletePod(_) => "renew-pod",
        }
    }

    fn harm(&self) -> u32 {
        match self {
            Self::Action(action) => action.harm(),
            Self::DeletePod(_) => 5,
            Self::OneUnavailable => 19,
            Self::Recreate => 45,
            Self::Replicas(_) => 60,
        }
    }
}

/// For the worst that is wrong with a workload, its next rollout included.
pub fn for_manifest(outcome: &WorkloadResult) -> Vec<ManifestFix> {
    let rollout = outcome.next_rollout.as_ref().unwrap_or(&outcome.rollout);
    let was = (outcome.shortfall.is_some(), rollout.verdict.max(Verdict::Completes));
    let candidates = candidates(outcome, rollout)
        .into_iter()
        .sorted_by_key(|steps| steps.iter().map(Amendment::harm).sum::<u32>());
    let mut fixes = Vec::<ManifestFix>::new();
    for amendments in candidates {
        if fixes.iter().any(|known| known.amendments.iter().all(|step| amendments.contains(step))) {
            continue;
        }
        let Some(Trial { cluster, wanted, edits }) = Trial::of(outcome, &amendments) else { continue };
        let (now, after) = rollout::judge(&cluster, &wanted);
        let verdict = match (&outcome.next_rollout, &now.shortfall) {
            (Some(_), None) => rollout::next_rollout(&after, &wanted).verdict,
            _ => now.rollout.verdict,
        };
        if now.shortfall.is_none()
            && verdict != Verdict::Stuck
            && (false, verdict.max(Verdict::Completes)) < was
        {
            fixes.push(ManifestFix { amendments, edits, replicas: now.replicas, verdict });
        }
    }
    fixes
}

fn candidates(outcome: &WorkloadResult, rollout: &Rollout) -> Vec<Vec<Amendment>> {
    let workload = &outcome.wanted.workload;
    let raises = rollout.quota_needed.iter().map(|need| {
        let (quota, resource, from, to) =
            (need.quota.clone(), need.resource.clone(), need.hard.clone(), need.needed.clone());
        Amendment::Action(Action::SetQuota { quota, resource, from, to, is_typo: false })
    });
    let mut lists = vec![raises.collect_vec()];
    if let Some(stuck_at) = outcome.shortfall.as_ref().or(rollout.stuck_at.as_ref()) {
        let missing = outcome.replicas.saturating_sub(outcome.placed).max(1);
        let is_for_quota = outcome.shortfall.is_none() && !rollout.quota_needed.is_empty();
        lists.extend(for_hitch(stuck_at, missing).into_iter().filter(|_| !is_for_quota));
        // Old pods keep their rules, and can repel new ones that have dropped them.
        let combined = lists
            .iter()
            .filter(|_| rollout.verdict == Verdict::Stuck)
            .map(|list| [&list[..], &[Amendment::OneUnavailable]].concat());
        lists.extend(combined.collect_vec());
        let holds_disk = matches!(stuck_at.stuck.cause, StuckCause::DiskHeld { .. });
        let needs_all_gone = holds_disk || (rollout.verdict == Verdict::Stuck && outcome.replicas == 1);
        lists.push(Vec::from_iter(
            (needs_all_gone && workload.kind() == Kind::Deployment).then_some(Amendment::Recreate),
        ));
    }
    if outcome.shortfall.is_some() && outcome.placed > 0 && workload.spec.replicas.is_some() {
        lists.push(vec![Amendment::Replicas(outcome.placed)]);
    }
    lists.retain(|list| !list.is_empty());
    lists
}

fn for_hitch(StuckAt { stuck, cluster }: &StuckAt, missing: usize) -> Vec<Vec<Amendment>> {
    let (pods, uncreated) = match &stuck.cause {
        StuckCause::Refused(refusals) => match &refusals[..] {
            [Refusal::BehindUnreadyPod { pod }] => return vec![vec![Amendment::DeletePod(pod.clone())]],
            _ => (vec![stuck.pod.clone()], missing),
        },
        StuckCause::Unschedulable(_) => {
            let unbound = cluster
                .pod_index
                .on_node("")
                .iter()
                .filter(|pod| pod.metadata.controller().is_some() && !pod.is_same(&stuck.pod));
            let siblings =
                unbound.filter(|pod| pod.metadata.controller_ref() == stuck.pod.metadata.controller_ref());
            ([stuck.pod.clone()].into_iter().chain(siblings.cloned()).collect(), 0)
        }
        _ => return Vec::new(),
    };
    let found = search(cluster, &BlockedPods { pods, uncreated, lacks_scheduler: false });
    let mut lists = found
        .into_iter()
        .map(|fix| fix.actions.into_iter().map(Amendment::Action).collect_vec())
        .collect_vec();
    // One pod's best remedy may not hold for the whole rollout, where this always does.
    let spreads = stuck.pod.spec.topology_spread_constraints.iter().enumerate();
    lists.extend(spreads.filter(|_| uncreated == 0).map(|(index, own)| {
        vec![Amendment::Action(Action::Spec(SpecEdit::Spread {
            index,
            key: own.topology_key.clone(),
            relax: Relax::ScheduleAnyway,
        }))]
    }));
    // The search cannot soften an anti-affinity that the pod's own siblings have too.
    let terms =
        stuck.pod.spec.affinity().pod_anti_affinity.required.iter().enumerate().filter(|_| uncreated == 0);
    lists.extend(terms.map(|(index, term)| {
        vec![Amendment::Action(Action::Spec(SpecEdit::PreferPods {
            anti: true,
            index,
            key: term.topology_key.clone(),
        }))]
    }));
    lists
}

struct Trial {
    cluster: Cluster,
    wanted: AppliedWorkload,
    edits: Vec<Edit>,
}

impl Trial {
    fn of(outcome: &WorkloadResult, amendments: &[Amendment]) -> Option<Self> {
        let mut trial =
            Self { cluster: outcome.before.clone(), wanted: outcome.wanted.clone(), edits: Vec::new() };
        let mut workload = Workload::clone(&outcome.wanted.workload);
        for amendment in amendments {
            trial.amend(&mut workload, outcome, amendment)?;
        }
        let [before, after] = [&*outcome.wanted.workload, &workload].map(Workload::to_object);
        trial.edits.insert(0, Edit { before, after });
        if workload.template() != outcome.wanted.workload.template() {
            workload.metadata.annotations.set(annotation::TEMPLATE_DIGEST, "amended".into());
            trial.wanted.written = Some(outcome.wanted.workload.template().spec.clone());
        }
        trial.wanted.workload = workload.into();
        Some(trial)
    }

    fn amend(
        &mut self,
        workload: &mut Workload,
        outcome: &WorkloadResult,
        amendment: &Amendment,
    ) -> Option<()> {
        let kind = workload.kind();
        match amendment {
            Amendment::Action(Action::Spec(edit)) => {
                workload.template_mut().spec = Arc::new(edit.applied_to(&workload.template().spec)?)
            }
            Amendment::Action(Action::AddNodes(NewNodes { like, count, labels, resources })) => {
                let mut template = NodeTemplate::of(&self.cluster, self.cluster.node_index.id(like)?)
                    .with(labels, resources);
                self.edits.extend((0..*count).map(|_| Edit::adding_node(&mut self.cluster, &mut template)));
            }
            Amendment::Action(
                Action::Move(_)
                | Action::DeleteBare(_)
                | Action::Await(_)
                | Action::Renew
                | Action::Ungate(_),
            ) => return None,
            Amendment::Action(action) => {
                let patient = BlockedPods {
                    pods: vec![outcome.pod.clone().into()],
                    uncreated: 1,
                    lacks_scheduler: false,
                };
                let draft = super::draft::Draft::new(&self.cluster, &patient).with(action.clone())?;
                draft.edits.into_iter().for_each(|edit| edit.record(&mut self.cluster, &mut self.edits));
                self.cluster = draft.cluster;
            }
            Amendment::OneUnavailable => {
                let strategy = match kind {
                    Kind::Deployment => &mut workload.spec.strategy,
                    Kind::DaemonSet => &mut workload.spec.update_strategy,
                    _ => return None,
                };
                let bounds = &mut strategy.get_or_insert_default().rolling_update;
                bounds.max_unavailable = Some(IntOrPercent::Int(1));
                // A DaemonSet may have only one of the two.
                bounds
                    .max_surge
                    .iter_mut()
                    .filter(|_| kind == Kind::DaemonSet)
                    .for_each(|surge| *surge = IntOrPercent::Int(0));
            }
            Amendment::Recreate => {
                workload.spec.strategy =
                    Some(Strategy { r#type: "Recreate".into(), ..Strategy::default() }.into())
            }
            Amendment::Replicas(replicas) => {
                (workload.spec.replicas, self.wanted.replicas) = (Some(*replicas as i32), *replicas)
            }
            Amendment::DeletePod(pod) => Edit { before: self.cluster.find(pod), after: None }
                .record(&mut self.cluster, &mut self.edits),
        }
        Some(())
    }
}
