//! Fixes for `drain-simulate`: does the drain complete once the fix has rolled out?

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    Action, Benefit, EmptiedZones, FixStep, Fixes, Loosen, NewNodes, Risk,
    ahead::{for_eviction, for_stranded},
    candidate::CandidateFix,
    cost, pools,
    search::{Proof, search},
};
use crate::{
    admission::{EvictionBlock, Refusal, webhooks},
    analysis::drain::{self, Disruption, DrainResult, MissingFlag, Outage, Pace, Plan, PodOutcome, Verdict},
    cluster::{Cluster, NodeId, NodeSet},
    model::{Kind, Ref},
    simulation::{Policy, Simulation, Stuck, StuckCause},
};

/// For each problem, this many of its remedies are tried.
const MAX_VARIANTS: usize = 3;
/// Above these, playing it again and again takes too long, and a fix would be too long to read.
const MAX_NODES: usize = 100;
const MAX_PROBLEMS: usize = 4;

pub fn for_drain(cluster: &Cluster, plan: &Plan, found: &DrainResult) -> Fixes {
    let (question, mut start) = (Question { cluster, plan, found }, CandidateFix::new(cluster));
    start.emptied_zones = EmptiedZones::of(cluster, plan);
    let missing = found.results().flat_map(|one| one.needs.iter().copied()).sorted().dedup().collect_vec();
    let flags = FixStep::all(&Ref::default(), (!missing.is_empty()).then_some(Action::DrainFlags(missing)));
    let problems = question.problems(&start, found);
    let candidates = (0..MAX_VARIANTS).map(|variant| {
        let chosen = problems.iter().filter_map(|remedies| remedies.get(variant).or(remedies.last()));
        flags.iter().chain(chosen.flatten()).unique().cloned().collect()
    });
    // A problem that has only risky remedies must not hide the safe ones of the others.
    let safe = problems
        .iter()
        .filter_map(|remedies| remedies.iter().find(|steps| Risk::of(&start, steps).is_none()));
    let safe: Vec<FixStep> = flags.iter().chain(safe.flatten()).unique().cloned().collect();
    let mut fixes =
        search(&start, candidates.chain([safe, flags.clone()]).unique(), |fix| question.prove(fix));
    // An alternative has to do as well as the best, and be brief.
    let verdict =
        |benefit: &Benefit| if let Benefit::Drain { verdict, .. } = benefit { Some(*verdict) } else { None };
    if let Some(best) = fixes.found.first().cloned() {
        fixes.found.retain(|fix| {
            let is_brief = fix.edits.iter().filter(|edit| edit.before.is_some()).count() <= 2;
            fix.steps == best.steps
                || (fix.risk.is_some() && verdict(&fix.benefit) < verdict(&best.benefit))
                || (is_brief && fix.steps != flags && verdict(&fix.benefit) == verdict(&best.benefit))
        });
    }
    // `--each` is a survey, which gets only flags whatever its size.
    fixes.is_cut_short |= !question.is_affordable()
        && !matches!(plan.pace, Pace::Each(_))
        && found.verdict_with_flags() > Verdict::Completes;
    fixes
}

struct Question<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    found: &'a DrainResult,
}

/// Orders results by verdict, then by troubled pods, then by outages.
fn trouble(found: &DrainResult) -> usize {
    let pods = found.results().filter(|one| one.outcome.verdict() > Verdict::Completes).count();
    let outages: usize = found.steps.iter().map(|step| step.outages.len()).sum();
    ((found.verdict_with_flags() as usize) << 24) + (pods.min(0xfff) << 12) + outages.min(0xfff)
}

impl Question<'_> {
    fn is_affordable(&self) -> bool {
        self.plan.nodes.len() <= MAX_NODES && !matches!(self.plan.pace, Pace::Each(_))
    }

    /// The nodes that the pod lacks: in zones that stay if it could run there, and then as they were counted.
    fn more_nodes(&self, emptied: &EmptiedZones, found: &DrainResult, stuck: &Stuck) -> Vec<Vec<FixStep>> {
        let cluster = self.cluster;
        let needed =
            found.nodes_needed.iter().filter(|_| stuck.is_unschedulable() && !found.counted_on_growth);
        let needed = needed.filter_map(|(template, count)| Some((template.like?, *count)));
        let needed = needed.filter(|(like, _)| cluster.all_nodes().contains(*like)).collect_vec();
        let stranded = found.results().filter_map(|one| match &one.outcome {
            PodOutcome::Pending(stuck) => Some(stuck),
            _ => None,
        });
        let full = stranded.flat_map(Stuck::merely_full).fold(NodeSet::default(), |all, nodes| all.or(nodes));
        let mut elsewhere = BTreeMap::<NodeId, usize>::new();
        if stuck.merely_full().next().is_some() {
            for (like, count) in &needed {
                if let Some(like) = emptied.stand_in(cluster, *like, &full) {
                    *elsewhere.entry(like).or_default() += count;
                }
            }
        }
        let add = |(like, count): (NodeId, usize)| {
            Action::AddNodes(NewNodes { like: cluster.node_name(like).clone(), count, ..NewNodes::default() })
        };
        let is_moved = needed.iter().any(|(like, _)| emptied.hold(cluster, *like));
        let choices = is_moved.then(|| elsewhere.into_iter().collect_vec()).into_iter().chain([needed]);
        choices.map(|nodes| FixStep::all(&Ref::default(), nodes.into_iter().map(add))).collect()
    }

    /// Plays the rollouts that come before the drain.
    fn prepare(&self, fix: &CandidateFix) -> Result<Simulation, Proof> {
        let mut simulation = fix.simulation(Policy::default());
        if fix.steps.iter().any(|step| step.action == Action::Restart) {
            let cordon = |node: &_| drain::disrupt_node(&mut simulation.cluster, *node, &Disruption::Drain);
            self.plan.nodes.iter().for_each(cordon);
        }
        fix.rolled_out(simulation)
    }

    fn prove(&self, fix: &CandidateFix) -> Proof {
        let mut plan = self.plan.clone();
        for step in &fix.steps {
            match &step.action {
                Action::DrainFlags(missing) => {
                    plan.flags.ignore_daemonsets |= missing.contains(&MissingFlag::IgnoreDaemonSets);
                    plan.flags.delete_emptydir_data |= missing.contains(&MissingFlag::DeleteEmptyDirData);
                    plan.flags.force |= missing.contains(&MissingFlag::Force);
                }
                Action::SkipOverdue => plan.flags.skip_wait_for_delete_timeout = Some(30),
                _ => {}
            }
        }
        // The first answer already says what happens once kubectl has the flags that it demands.
        let adds_flags_only = fix.steps.iter().all(|step| matches!(step.action, Action::DrainFlags(_)));
        let prepared = match (!adds_flags_only).then(|| self.prepare(fix)).transpose() {
            Ok(prepared) => prepared,
            Err(unfinished) => return unfinished,
        };
        let replayed = prepared.as_ref().map(|prepared| drain::simulate(&prepared.cluster, &plan));
        let now = replayed.as_ref().unwrap_or(self.found);
        let victims = |found: &DrainResult| {
            found
                .steps
                .iter()
                .flat_map(|step| &step.preempted)
                .map(|one| one.pod.metadata.reference())
                .collect_vec()
        };
        // The drain's own warning names the pods that it preempts anyway.
        let anyway = victims(self.found);
        let in_drain = victims(now).into_iter().filter(|victim| !anyway.contains(victim));
        let preempts = prepared.iter().flat_map(cost::preempted).chain(in_drain).unique().collect();
        let (left, verdict) = (trouble(now), now.verdict_with_flags());
        let problems = if adds_flags_only { Vec::new() } else { self.problems(fix, now) };
        let first_remedies = problems.iter().filter_map(|remedies| remedies.first()).flatten().unique();
        Proof {
            benefit: (adds_flags_only || left < trouble(self.found))
                .then(|| Benefit::Drain { plan: plan.into(), verdict }),
            left,
            preempts,
            further: vec![first_remedies.cloned().collect()],
        }
    }

    /// Per problem, the remedies that can be carried out after `fix`, the least harmful first.
    fn problems(&self, fix: &CandidateFix, found: &DrainResult) -> Vec<Vec<Vec<FixStep>>> {
        let room = if self.is_affordable() { MAX_PROBLEMS.saturating_sub(fix.steps.len()) } else { 0 };
        let results = found.steps.iter().flat_map(|step| step.results().map(move |one| (step, one)));
        let troubled =
            results.filter(|(_, one)| one.outcome.verdict() > Verdict::Completes).unique_by(|(step, one)| {
                (step.after.top_owner(&one.pod.metadata), one.pod.is_ready(), one.outcome.verdict() as u8)
            });
        let for_pods = troubled.map(|(step, one)| match &one.outcome {
            PodOutcome::Blocked(EvictionBlock::Overdue) => {
                vec![FixStep::all(&Ref::default(), [Action::SkipOverdue])]
            }
            PodOutcome::Blocked(block) => {
                let mut remedies = for_eviction(&step.after, &one.pod, block);
                // A restart takes the pod off the node, whatever its budget says.
                if matches!(
                    remedies.last().map(|steps| &steps[0].action),
                    Some(Action::Budget(Loosen::OneUnavailable))
                ) {
                    let at = remedies.len() - 1;
                    remedies
                        .splice(at..at, restart(&step.after, &step.after.owner_or_self(&one.pod.metadata)));
                }
                remedies
            }
            PodOutcome::Pending(Stuck { cause: StuckCause::Refused(refusals), .. })
                if let [Refusal::DeadWebhook(dead), ..] = &refusals[..] =>
            {
                // Its backend has to start elsewhere while the old one can still approve that.
                let backends = webhooks::backends(self.cluster, &dead.service.namespace, &dead.service.name);
                Vec::from_iter(
                    backends
                        .first()
                        .and_then(|pod| restart(self.cluster, &self.cluster.owner_or_self(&pod.metadata))),
                )
            }
            PodOutcome::Pending(stuck) => {
                // Only `--autoscaled` counts on the nodes that a pool may add.
                let of_pools = (self.plan.autoscaled && stuck.is_unschedulable())
                    .then(|| pools::remedies(&step.after, &stuck.pod));
                let mut remedies = of_pools
                    .into_iter()
                    .flatten()
                    .map(|actions| FixStep::all(&Ref::default(), actions))
                    .collect_vec();
                remedies.extend(self.more_nodes(&fix.emptied_zones, found, stuck));
                remedies.extend(for_stranded(&step.after, stuck));
                remedies.sort_by_cached_key(|steps| Risk::of(fix, steps).is_some());
                remedies
            }
            _ => Vec::new(),
        });
        let is_plain_drain = self.plan.event == Disruption::Drain && self.plan.pace == Pace::AtOnce;
        let may_restart = is_plain_drain && self.found.verdict() == Verdict::Completes;
        let outages = found.steps.iter().flat_map(|step| &step.outages).filter_map(|outage| match outage {
            Outage::NoneReady(owner, _) if may_restart => Some(Vec::from_iter(restart(self.cluster, owner))),
            _ => None,
        });
        let is_new =
            |steps: &Vec<FixStep>| !steps.is_empty() && !steps.iter().any(|step| fix.steps.contains(step));
        // A template edit may have a second step. A scale or a restart that cannot roll out is no remedy.
        let works = |steps: &Vec<FixStep>| {
            fix.with_all(steps).is_some_and(|next| {
                !matches!(steps[0].action, Action::Scale { .. } | Action::Restart)
                    || self.prepare(&next).is_ok()
            })
        };
        let problems = for_pods.chain(outages).take(room);
        problems
            .map(|remedies| remedies.into_iter().filter(is_new).filter(works).take(MAX_VARIANTS).collect())
            .collect()
    }
}

/// Only a Deployment that surges starts the new pod before the old one goes.
fn restart(cluster: &Cluster, name: &Ref) -> Option<Vec<FixStep>> {
    let owner =
        cluster.workload(name).filter(|owner| owner.kind() == Kind::Deployment && !owner.spec.paused)?;
    let (surge, unavailable) = owner.rolling_bounds(owner.replicas())?;
    (surge > 0 && unavailable < owner.replicas()).then(|| FixStep::all(name, [Action::Restart]))
}
