//! Fixes for `drain-simulate`: does the drain complete once the fix has rolled out?

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    Action, Benefit, EmptiedZones, FixStep, Fixes, Loosen, NewNodes, Risk,
    ahead::{for_eviction, for_stranded},
    candidate::CandidateFix,
    pools,
    proof::{Goal, Proof, Remaining, roll_out},
    search::search_side_by_side,
};
use crate::{
    admission::{EvictionBlock, Refusal, webhooks},
    analysis::drain::{
        self, Disruption, DrainResult, MissingFlag, Outage, Pace, Plan, PodOutcome, Purpose, Verdict,
    },
    cluster::{Cluster, NodeId, NodeSet},
    model::Ref,
    simulation::{Simulation, Stuck, StuckCause},
    sorting::{OrderSlice, Ordered},
};

/// For each problem, this many of its remedies are tried.
const MAX_VARIANTS: usize = 3;

pub fn for_drain(cluster: &Cluster, plan: &Plan, found: &DrainResult) -> Fixes {
    let (goal, mut start) = (DrainCompletes { cluster, plan, found }, CandidateFix::new(cluster));
    start.emptied_zones = EmptiedZones::of(cluster, plan);
    let missing =
        found.results().flat_map(|result| result.needs.iter().copied()).ordered().dedup().collect_vec();
    let flags = FixStep::all(&Ref::default(), (!missing.is_empty()).then_some(Action::DrainFlags(missing)));
    let problems = goal.problems(&start, found);
    let candidates = (0..MAX_VARIANTS).map(|variant| {
        let chosen = problems.iter().filter_map(|remedies| remedies.get(variant).or(remedies.last()));
        flags.iter().chain(chosen.flatten()).unique().cloned().collect()
    });
    // A problem that has only risky remedies must not hide the safe ones of the others.
    let safe = problems
        .iter()
        .filter_map(|remedies| remedies.iter().find(|steps| Risk::of(&start, steps).is_none()));
    let safe: Vec<FixStep> = flags.iter().chain(safe.flatten()).unique().cloned().collect();
    let mut fixes = search_side_by_side(&start, candidates.chain([safe, flags.clone()]).unique(), &goal);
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
    fixes.is_cut_short |= !goal.is_affordable()
        && !matches!(plan.pace, Pace::Each(_))
        && found.verdict_with_flags() > Verdict::Completes;
    fixes
}

/// The goal that the drain completes, with as few outages as can be.
struct DrainCompletes<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    found: &'a DrainResult,
}

fn remaining(found: &DrainResult) -> Remaining {
    Remaining {
        verdict: Some(found.verdict_with_flags()).filter(|verdict| *verdict > Verdict::Completes),
        problems: found.results().filter(|result| result.outcome.verdict() > Verdict::Completes).count(),
        outages: found.steps.iter().map(|step| step.outages.len()).sum(),
    }
}

/// The workloads of which a pod is blocked, lost or stranded.
fn stuck_workloads(found: &DrainResult) -> BTreeSet<Ref> {
    let per_step = found.steps.iter().flat_map(|step| {
        let stuck = step.results().filter(|result| result.outcome.verdict() > Verdict::Completes);
        stuck.map(|result| step.after.owner_or_self(&result.pod.metadata))
    });
    per_step.collect()
}

/// The workloads in the worst trouble that the drain has: those that are stuck, or else those that go down.
fn workloads_in_trouble(found: &DrainResult) -> BTreeSet<Ref> {
    match stuck_workloads(found) {
        stuck if stuck.is_empty() => found
            .steps
            .iter()
            .flat_map(|step| &step.outages)
            .map(|outage| outage.workload().clone())
            .collect(),
        stuck => stuck,
    }
}

impl DrainCompletes<'_> {
    fn is_affordable(&self) -> bool {
        self.plan.nodes.len() <= self.cluster.limits.drain_fix_nodes
            && !matches!(self.plan.pace, Pace::Each(_))
    }

    /// A rolling drain is not searched for a worse order if the plain one already shows that the fix is no better.
    fn replay(&self, fixed: &Cluster, plan: &Plan) -> DrainResult {
        let play = |purpose| drain::simulate(fixed, &Plan { purpose, ..plan.clone() });
        if fixed.limits.uses_shortcuts && matches!(plan.pace, Pace::Rolling { .. }) {
            let screened = play(Purpose::Screening);
            if screened.verdict_with_flags() > Verdict::Completes && !self.is_better(&screened) {
                return screened;
            }
        }
        play(Purpose::Proof)
    }

    /// Letting one workload's pods leave can take the room that another's had, which is not better.
    fn is_better(&self, now: &DrainResult) -> bool {
        remaining(now) < remaining(self.found) && stuck_workloads(now).is_subset(&stuck_workloads(self.found))
    }

    /// The nodes that the pod lacks: in zones that stay if it could run there, and then as they were counted.
    fn more_nodes(&self, emptied: &EmptiedZones, found: &DrainResult, stuck: &Stuck) -> Vec<Vec<FixStep>> {
        let cluster = self.cluster;
        let needed =
            found.nodes_needed.iter().filter(|_| stuck.is_unschedulable() && found.is_short_of_nodes());
        let needed = needed.filter_map(|(template, count)| Some((template.like?, *count)));
        let needed = needed.filter(|(like, _)| cluster.all_nodes().contains(*like)).collect_vec();
        let stranded = found.results().filter_map(|result| match &result.outcome {
            PodOutcome::Pending(stuck) => Some(stuck),
            _ => None,
        });
        let full =
            stranded.flat_map(Stuck::merely_full).fold(NodeSet::default(), |all, nodes| all.or(&nodes));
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
}

impl Goal for DrainCompletes<'_> {
    /// A restart comes after the cordon, so that its pods start elsewhere.
    fn prepare(&self, fix: &CandidateFix, simulation: &mut Simulation) {
        if fix.steps.iter().any(|step| step.action == Action::Restart) {
            let cordon = |node: &_| drain::disrupt_node(&mut simulation.cluster, *node, &Disruption::Drain);
            self.plan.nodes.iter().for_each(cordon);
        }
    }

    fn ask_again(&self, fix: &CandidateFix, settled: &Simulation) -> Proof {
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
        let replayed = (!adds_flags_only).then(|| self.replay(&settled.cluster, &plan));
        let now = replayed.as_ref().unwrap_or(self.found);
        let victims = |found: &DrainResult| {
            found
                .steps
                .iter()
                .flat_map(|step| &step.preempted)
                .map(|result| result.pod.metadata.reference())
                .collect_vec()
        };
        // The drain's own warning names the pods that it preempts anyway.
        let anyway = victims(self.found);
        let preempts = victims(now).into_iter().filter(|victim| !anyway.contains(victim)).collect();
        let is_better = adds_flags_only || self.is_better(now);
        let uncured = workloads_in_trouble(now);
        let benefit = Benefit::Drain {
            plan: plan.into(),
            verdict: now.verdict_with_flags(),
            cured: workloads_in_trouble(self.found).difference(&uncured).cloned().collect(),
            uncured: uncured.into_iter().collect(),
        };
        let problems = if adds_flags_only { Vec::new() } else { self.problems(fix, now) };
        let first_remedies = problems.iter().filter_map(|remedies| remedies.first()).flatten().unique();
        Proof {
            benefit: is_better.then_some(benefit),
            remaining: remaining(now),
            preempts,
            further: vec![first_remedies.cloned().collect()],
        }
    }
}

impl DrainCompletes<'_> {
    /// Per problem, the remedies that can be carried out after `fix`, the least harmful first.
    fn problems(&self, fix: &CandidateFix, found: &DrainResult) -> Vec<Vec<Vec<FixStep>>> {
        let room = if self.is_affordable() {
            self.cluster.limits.drain_fix_problems.saturating_sub(fix.steps.len())
        } else {
            0
        };
        let results = found.steps.iter().flat_map(|step| step.results().map(move |result| (step, result)));
        let troubled = results.filter(|(_, result)| result.outcome.verdict() > Verdict::Completes).unique_by(
            |(step, result)| {
                (
                    step.after.top_owner(&result.pod.metadata),
                    result.pod.is_ready(),
                    result.outcome.verdict() as u8,
                )
            },
        );
        let for_pods = troubled.map(|(step, result)| match &result.outcome {
            PodOutcome::Blocked(EvictionBlock::Overdue) => {
                vec![FixStep::all(&Ref::default(), [Action::SkipOverdue])]
            }
            PodOutcome::Blocked(block) => {
                let mut remedies = for_eviction(&step.after, &result.pod, block);
                // A restart takes the pod off the node, whatever its budget says.
                if matches!(
                    remedies.last().map(|steps| &steps[0].action),
                    Some(Action::Budget(Loosen::OneUnavailable))
                ) {
                    let at = remedies.len() - 1;
                    remedies.splice(
                        at..at,
                        restart(&step.after, &step.after.owner_or_self(&result.pod.metadata)),
                    );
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
                let mut remedies = pools::remedies_if_counted_on(&step.after, stuck)
                    .into_iter()
                    .map(|actions| FixStep::all(&Ref::default(), actions))
                    .collect_vec();
                remedies.extend(self.more_nodes(&fix.emptied_zones, found, stuck));
                remedies.extend(for_stranded(&step.after, stuck));
                remedies.order_by_cached_key(|steps| Risk::of(fix, steps).is_some());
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
                !matches!(
                    steps[0].action,
                    Action::Scale { .. } | Action::MinReplicas { .. } | Action::Restart
                ) || roll_out(self, &next).is_ok()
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
        cluster.workload(name).filter(|owner| owner.has_deployment_strategy() && !owner.spec.paused)?;
    let (surge, unavailable) = owner.rolling_bounds(owner.replicas())?;
    (surge > 0 && unavailable < owner.replicas()).then(|| FixStep::all(name, [Action::Restart]))
}
