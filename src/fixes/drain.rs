//! What would let a drain complete, proved by playing it again.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{Action, BlockedPods, Edit, search};
use crate::{
    analysis::drain::{
        self, Disruption, DrainResult, EvictionBlock, MissingFlag, Outage, Pace, Plan, PodOutcome, Step,
        Verdict,
    },
    cluster::{Cluster, NodeId},
    controllers::{self, BudgetState, NodeTemplate, PodSlot, Stuck, StuckCause},
    model::*,
    scheduler,
};

const VARIANTS: usize = 3;
/// Lifting one block can bring the next to light.
const MAX_ROUNDS: usize = 3;
/// Above these, playing it again and again takes too long, and a fix would be too long to read.
const MAX_NODES: usize = 100;
const MAX_REMEDIES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Flags(Vec<MissingFlag>),
    SkipOverdue,
    Budget(Ref, Loosen),
    Scale(Ref, usize),
    /// Cordon first, so that the new pod starts elsewhere before the old one goes.
    Restart(Ref),
    AddNodes(Vec<(NodeId, usize)>),
    /// For a stranded pod's top owner.
    Mend(Ref, Vec<Action>),
}

impl Remedy {
    /// A name for scripts.
    pub fn kind(&self) -> String {
        match self {
            Self::Flags(_) | Self::SkipOverdue => "add-flag".into(),
            Self::Budget(_, Loosen::Delete) => "delete-budget".into(),
            Self::Budget(..) => "loosen-budget".into(),
            Self::Scale(..) => "scale".into(),
            Self::Restart(_) => "restart".into(),
            Self::AddNodes(_) => "add-nodes".into(),
            Self::Mend(_, actions) => actions.iter().map(Action::kind).join("+"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loosen {
    OneUnavailable,
    /// A plain number needs no owner's scale.
    MinAvailable(usize),
    UnhealthyMayGo,
    Delete,
}

#[derive(Clone)]
pub struct DrainFix {
    pub remedies: Vec<Remedy>,
    pub edits: Vec<Edit>,
    /// With the flags of the drain as it should then be run.
    pub plan: Plan,
    pub verdict: Verdict,
}

pub fn for_drain(cluster: &Cluster, plan: &Plan, found: &DrainResult) -> Vec<DrainFix> {
    let troubles = |steps: &[Step]| {
        let pods = steps
            .iter()
            .flat_map(Step::results)
            .filter(|one| one.outcome.verdict() > Verdict::Completes || !one.needs.is_empty());
        (worst(steps), pods.count(), steps.iter().map(|step| step.outages.len()).sum::<usize>())
    };
    let tried = (0..VARIANTS).map(|variant| attempt(cluster, plan, found, variant));
    let better =
        tried.map(|(fix, steps)| (troubles(&steps), fix)).filter(|(left, _)| *left < troubles(&found.steps));
    let mut fixes = Vec::<DrainFix>::new();
    for (_, fix) in better.sorted_by_key(|(left, _)| *left) {
        let is_news =
            fixes.iter().all(|known| known.remedies != fix.remedies && known.verdict >= fix.verdict);
        let is_brief = fixes.is_empty() || fix.edits.iter().filter(|edit| edit.before.is_some()).count() <= 2;
        fixes.extend((is_news && is_brief).then_some(fix));
    }
    fixes
}

fn worst(steps: &[Step]) -> Verdict {
    steps.iter().map(Step::verdict).max().unwrap_or(Verdict::Completes)
}

/// For each problem, takes the remedy of this rank, or its last.
fn attempt(cluster: &Cluster, plan: &Plan, found: &DrainResult, variant: usize) -> (DrainFix, Vec<Step>) {
    let fix =
        DrainFix { remedies: Vec::new(), edits: Vec::new(), plan: plan.clone(), verdict: found.verdict() };
    let mut trial = Trial { cluster: cluster.clone(), fix };
    let (mut steps, mut needed) = (found.steps.clone(), found.nodes_needed.clone());
    let flags = steps
        .iter()
        .flat_map(|step| &step.pods)
        .flat_map(|one| one.needs.iter().copied())
        .sorted()
        .dedup()
        .collect_vec();
    if !flags.is_empty() {
        trial.take(Remedy::Flags(flags));
        steps.iter_mut().flat_map(|step| &mut step.pods).for_each(|one| one.needs.clear());
    }
    let is_affordable = plan.nodes.len() <= MAX_NODES && !matches!(plan.pace, Pace::Each(_));
    for _ in (0..MAX_ROUNDS).filter(|_| is_affordable) {
        let known = trial.fix.remedies.len();
        needed.retain(|(like, _)| cluster.all_nodes().contains(*like) && !found.counted_on_growth);
        for options in problems(&trial.cluster, plan, &steps, &needed, found.verdict() == Verdict::Completes)
        {
            let in_order = options.iter().skip(variant).chain(options.iter().take(variant).rev());
            if trial.fix.remedies.len() < MAX_REMEDIES
                && !options.iter().any(|option| trial.fix.remedies.contains(option))
            {
                in_order.into_iter().find_map(|option| trial.take(option.clone()));
            }
        }
        if trial.fix.remedies.len() == known {
            break;
        }
        DrainResult { steps, nodes_needed: needed, .. } = drain::simulate(&trial.cluster, &trial.fix.plan);
    }
    (DrainFix { verdict: worst(&steps), ..trial.fix }, steps)
}

/// Per problem, the remedies that may lift it, the least harmful first.
fn problems(
    cluster: &Cluster,
    plan: &Plan,
    steps: &[Step],
    needed: &[(NodeId, usize)],
    may_restart: bool,
) -> Vec<Vec<Remedy>> {
    let results = steps.iter().flat_map(|step| step.results().map(move |one| (step, one)));
    let distinct = results.unique_by(|(_, one)| {
        (cluster.top_owner(&one.pod.metadata), one.pod.is_ready(), one.outcome.verdict() as u8)
    });
    let troubled = distinct.filter(|(_, one)| one.outcome.verdict() > Verdict::Completes).take(MAX_REMEDIES);
    let for_pods = troubled.map(|(step, one)| match &one.outcome {
        PodOutcome::Blocked(EvictionBlock::Overdue) => vec![Remedy::SkipOverdue],
        PodOutcome::Blocked(EvictionBlock::SeveralBudgets(budgets)) => {
            let spare = budgets.iter().rev().filter(|_| budgets.len() == 2);
            spare.map(|budget| Remedy::Budget(budget.clone(), Loosen::Delete)).collect()
        }
        PodOutcome::Blocked(EvictionBlock::Budget { budget, state, waits_for }) => {
            for_budget(cluster, &one.pod, budget, state, waits_for)
        }
        PodOutcome::Pending(stuck) => {
            let nodes = (!needed.is_empty() && matches!(stuck.cause, StuckCause::Unschedulable(_)))
                .then(|| Remedy::AddNodes(needed.to_vec()));
            nodes.into_iter().chain(for_stranded(&step.after, stuck)).collect()
        }
        _ => Vec::new(),
    });
    let outages = steps
        .iter()
        .flat_map(|step| &step.outages)
        .filter(|_| plan.event == Disruption::Drain && plan.pace == Pace::AtOnce);
    let for_outages = outages.filter(|_| worst(steps) == Verdict::Completes && may_restart).filter_map(
        |outage| match outage {
            Outage::NoneReady(owner, _) => Some(vec![Remedy::Restart(owner.clone())]),
            Outage::JobFails(_) => None,
        },
    );
    for_pods.chain(for_outages).collect()
}

fn for_budget(
    cluster: &Cluster,
    pod: &Pod,
    budget: &Budget,
    state: &BudgetState,
    waits_for: &[Ref],
) -> Vec<Remedy> {
    let loosen = |how| Remedy::Budget(budget.metadata.reference(), how);
    if !pod.is_ready() {
        return vec![loosen(Loosen::UnhealthyMayGo)];
    }
    if state.unscalable.is_some() {
        return vec![loosen(Loosen::MinAvailable(state.healthy.saturating_sub(1)))];
    }
    // The budget is doing its job: what has to change is the pod that it waits for.
    if !waits_for.is_empty() {
        return Vec::new();
    }
    let owner = cluster.top_owner(&pod.metadata).and_then(|owner| cluster.workload(&owner));
    let scaled = owner.filter(|_| budget.spec.min_available.is_some()).and_then(|owner| {
        let has_room = |more: &usize| {
            let least = budget
                .spec
                .min_available
                .as_ref()
                .map_or(0, |least| least.of(state.expected + more, Rounding::Up));
            state.healthy + more > least
        };
        Some(Remedy::Scale(owner.metadata.reference(), owner.replicas() + (1..=3).find(has_room)?))
    });
    let restart = owner.map(|owner| Remedy::Restart(owner.metadata.reference()));
    [scaled, restart, Some(loosen(Loosen::OneUnavailable))].into_iter().flatten().collect()
}

/// What explain-pending would suggest for the replacement, as far as it can be done ahead of the drain.
fn for_stranded(after: &Cluster, stuck: &Stuck) -> Vec<Remedy> {
    let Some(owner) = after.top_owner(&stuck.pod.metadata) else { return Vec::new() };
    let uncreated = match stuck.cause {
        StuckCause::Refused(_) => 1,
        StuckCause::Unschedulable(_) => 0,
        _ => return Vec::new(),
    };
    let fixes =
        search(after, &BlockedPods { pods: vec![stuck.pod.clone()], uncreated, lacks_scheduler: false });
    let can_prepare =
        |action: &Action| matches!(action, Action::Spec(_) | Action::SetQuota { .. }) && action.harm() < 50;
    fixes
        .into_iter()
        .filter(|fix| fix.actions.iter().all(can_prepare))
        .map(|fix| Remedy::Mend(owner.clone(), fix.actions))
        .collect()
}

#[derive(Clone)]
struct Trial {
    cluster: Cluster,
    fix: DrainFix,
}

impl Trial {
    /// Leaves the trial as it was if the remedy cannot be carried out.
    fn take(&mut self, remedy: Remedy) -> Option<()> {
        let mut next = self.clone();
        next.carry_out(&remedy)?;
        next.fix.remedies.push(remedy);
        *self = next;
        Some(())
    }

    fn edit(&mut self, target: &Ref, change: impl FnOnce(Object) -> Option<Object>) -> Option<()> {
        let before = self.cluster.find(target).filter(|_| self.cluster.managed_by(target).is_none())?;
        Edit { after: change(before.clone()), before: Some(before) }
            .record(&mut self.cluster, &mut self.fix.edits);
        Some(())
    }

    fn carry_out(&mut self, remedy: &Remedy) -> Option<()> {
        let flags = &mut self.fix.plan.flags;
        match remedy {
            Remedy::Flags(missing) => {
                flags.ignore_daemonsets |= missing.contains(&MissingFlag::IgnoreDaemonSets);
                flags.delete_emptydir_data |= missing.contains(&MissingFlag::DeleteEmptyDirData);
                flags.force |= missing.contains(&MissingFlag::Force);
            }
            Remedy::SkipOverdue => flags.skip_wait_for_delete_timeout = Some(30),
            Remedy::Budget(target, how) => {
                let budget = loosened(self.cluster.budgets.get(&target.namespace, &target.name)?, *how);
                self.edit(target, |_| budget.map(|budget| Object::PodDisruptionBudget(budget.into())))?;
            }
            Remedy::Scale(owner, replicas) => self.scale(owner, *replicas)?,
            Remedy::Restart(owner) => self.restart(owner)?,
            Remedy::AddNodes(nodes) => {
                for (like, count) in nodes {
                    let mut template = NodeTemplate::of(&self.cluster, *like);
                    self.fix
                        .edits
                        .extend((0..*count).map(|_| Edit::adding_node(&mut self.cluster, &mut template)));
                }
            }
            Remedy::Mend(owner, actions) => actions.iter().try_for_each(|action| self.mend(owner, action))?,
        }
        Some(())
    }

    /// Starts one more pod like `sibling`, in `cluster`.
    fn add_replica(cluster: &mut Cluster, sibling: &Pod, identity: &PodSlot) -> Option<Arc<Pod>> {
        let maker = cluster.controller_of(&sibling.metadata)?.clone();
        let pod = controllers::next_pod(cluster, &maker, identity, Some(sibling));
        let created = controllers::create_pod(cluster, Some(&maker), pod).ok()?;
        let bound = scheduler::place(cluster, &created)?;
        Some(controllers::start_pod(cluster, &bound, true))
    }

    fn scale(&mut self, target: &Ref, replicas: usize) -> Option<()> {
        let owner = self.cluster.workload(target)?.clone();
        let is_autoscaled = self.cluster.autoscaler_of(target).is_some();
        let sibling = self.cluster.pods_of(&owner).find(|pod| pod.is_ready() && !is_autoscaled)?.clone();
        let set_replicas =
            |object: Object| object.with_workload(|workload| workload.spec.replicas = Some(replicas as i32));
        self.edit(target, |object| Some(set_replicas(object)))?;
        self.cluster.put(set_replicas(self.cluster.find(&sibling.metadata.controller_ref()?)?));
        (owner.ordinals().end..owner.ordinals().start + replicas).try_for_each(|at| {
            let identity = if owner.kind() == Kind::StatefulSet {
                PodSlot::Ordinal(at)
            } else {
                PodSlot::Named(format_smolstr!("{}-new-{at}", target.name))
            };
            Self::add_replica(&mut self.cluster, &sibling, &identity).map(drop)
        })
    }

    /// Only a Deployment that surges starts the new pod first, and only without a disk that the old one holds.
    fn restart(&mut self, target: &Ref) -> Option<()> {
        let owner = self
            .cluster
            .workload(target)
            .filter(|owner| owner.kind() == Kind::Deployment && !owner.spec.paused)?
            .clone();
        let pods = self.cluster.pods_of(&owner).filter(|pod| pod.is_active()).cloned().collect_vec();
        let is_shareable = |name: Text| {
            self.cluster.claims.get(&target.namespace, &name).is_some_and(|claim| {
                claim
                    .spec
                    .access_modes
                    .iter()
                    .any(|mode| matches!(mode, AccessMode::ReadWriteMany | AccessMode::ReadOnlyMany))
            })
        };
        let (surge, unavailable) = owner.rolling_bounds(owner.replicas())?;
        if surge == 0
            || unavailable >= owner.replicas()
            || self.cluster.managed_by(target).is_some()
            || !pods.iter().flat_map(|pod| pod.claim_names()).all(is_shareable)
        {
            return None;
        }
        for &node in &self.fix.plan.nodes {
            let mut cordoned = Node::clone(self.cluster.node(node));
            cordoned.cordon();
            self.cluster.put(Object::Node(cordoned.into()));
        }
        pods.iter().try_for_each(|old| {
            let new = Self::add_replica(
                &mut self.cluster,
                old,
                &PodSlot::Named(format_smolstr!("{}-new", old.metadata.name)),
            )?;
            controllers::remove_pod(&mut self.cluster, old);
            (new.node != old.node || !self.fix.plan.nodes.contains(&self.cluster.node_index.id(&old.node)?))
                .then_some(())
        })
    }

    fn mend(&mut self, owner: &Ref, action: &Action) -> Option<()> {
        match action {
            Action::SetQuota { quota, resource, to, .. } => {
                let mut quota = ResourceQuota::clone(self.cluster.quotas.get(&owner.namespace, quota)?);
                quota.spec.hard.set(resource.clone(), to.clone());
                self.edit(&quota.metadata.reference(), |_| Some(Object::ResourceQuota(quota.into())))
            }
            Action::Spec(edit) => {
                let top = self
                    .cluster
                    .workload(owner)
                    .filter(|top| matches!(top.kind(), Kind::Deployment | Kind::StatefulSet))?
                    .clone();
                let spec = Arc::new(edit.applied_to(&top.spec.template.spec)?);
                let with_spec = |object: Object| {
                    object.with_workload(|workload| workload.spec.template.spec = spec.clone())
                };
                self.edit(owner, |object| Some(with_spec(object)))?;
                // As the cluster will be once the change has rolled out.
                let makers = self
                    .cluster
                    .pod_owners(&top)
                    .into_iter()
                    .filter_map(|maker| self.cluster.find(&maker.metadata.reference()))
                    .collect_vec();
                for pod in self.cluster.pods_of(&top).cloned().collect_vec() {
                    let spec = edit.applied_to(&pod.spec).map_or_else(|| pod.spec.clone(), Arc::new);
                    self.cluster.put_pod(Pod { spec, ..Pod::clone(&pod) });
                }
                makers.into_iter().for_each(|maker| self.cluster.put(with_spec(maker)));
                Some(())
            }
            _ => None,
        }
    }
}

fn loosened(budget: &Budget, how: Loosen) -> Option<Budget> {
    let mut budget = budget.clone();
    let spec = &mut budget.spec;
    match how {
        Loosen::OneUnavailable => {
            (spec.min_available, spec.max_unavailable) = (None, Some(IntOrPercent::Int(1)))
        }
        Loosen::MinAvailable(least) => {
            (spec.min_available, spec.max_unavailable) = (Some(IntOrPercent::Int(least as i64)), None)
        }
        Loosen::UnhealthyMayGo => spec.unhealthy_pod_eviction_policy = "AlwaysAllow".into(),
        Loosen::Delete => return None,
    }
    Some(budget)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::cluster;

    fn remedies(limit: &str, ready: &str) -> Vec<String> {
        let owner = |kind| {
            format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: a, controller: true}}]")
        };
        let (template, by_deployment, by_set) =
            ("spec: {template: {metadata: {labels: {app: a}}}}", owner("Deployment"), owner("ReplicaSet"));
        let cluster = cluster(&format!(
            "- {{kind: Node, metadata: {{name: n1}}}}
- {{kind: Node, metadata: {{name: n2}}}}
- {{kind: Deployment, metadata: {{name: a}}, {template}}}
- {{kind: ReplicaSet, metadata: {{name: a, {by_deployment}}}, {template}}}
- {{kind: PodDisruptionBudget, spec: {{selector: {{}}, {limit}}}}}
- {{kind: Pod, metadata: {{labels: {{app: a}}, {by_set}}}, spec: {{nodeName: n1}}, status: {{phase: Running, conditions: [{{type: Ready, status: '{ready}'}}]}}}}"
        ));
        let plan = Plan { nodes: vec![0], ..Plan::default() };
        let fixes = for_drain(&cluster, &plan, &drain::simulate(&cluster, &plan));
        assert!(fixes.iter().all(|fix| fix.verdict == Verdict::Completes));
        fixes.iter().map(|fix| fix.remedies.iter().map(Remedy::kind).join("+")).collect()
    }

    #[test]
    fn a_lone_replica_under_a_budget_has_several_ways_out() {
        assert_eq!(remedies("minAvailable: 1", "True"), ["scale", "restart", "loosen-budget"]);
        assert_eq!(remedies("maxUnavailable: 1", "True"), ["restart"]);
        assert_eq!(remedies("minAvailable: 1", "False"), ["loosen-budget"]);
    }
}
