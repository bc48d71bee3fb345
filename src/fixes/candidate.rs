//! Carries out actions. Every command's fixes change the cluster through here.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Action, Benefit, Edit, EmptiedZones, Fix, FixStep, Loosen, NewNodes, QueueEdit, Risk, SpecEdit, cost,
};
use crate::{
    admission::Refusal,
    analysis::rollout::StuckAt,
    cluster::Cluster,
    model::{
        AccessMode, Claim, ClaimSpec, Effect, IntOrPercent, Kind, Labels, Meta, OUT_OF_SERVICE, Object, Pod,
        Ref, ResourceList, Resources, ServiceAccount, Strategy, Taint, Text, UNSCHEDULABLE, Workload,
        WorkloadSpec, annotation,
    },
    scheduler,
    simulation::{
        AddedNodes, AppliedWorkload, Ending, NodeSupply, NodeTemplate, Policy, Simulation, StuckCause,
        WaitingCause, kueue,
    },
    sorting::Ordered,
    workloads,
};

/// Steps that have been carried out, before any controller has reacted to them.
#[derive(Clone)]
pub(super) struct CandidateFix {
    /// With all the edits but those to `workloads` and the deletion of `deleted`.
    pub cluster: Cluster,
    pub steps: Vec<FixStep>,
    pub workloads: Vec<AppliedWorkload>,
    pub deleted: Vec<Ref>,
    /// The zones that the question is about leaving.
    pub emptied_zones: EmptiedZones,
    edits: Vec<Edit>,
}

impl CandidateFix {
    pub fn new(cluster: &Cluster) -> Self {
        let (steps, workloads, deleted, emptied_zones, edits) = Default::default();
        Self { cluster: cluster.clone(), steps, workloads, deleted, emptied_zones, edits }
    }

    /// None if a step cannot be carried out, or changes nothing.
    pub fn with_all(&self, steps: &[FixStep]) -> Option<Self> {
        let mut next = self.clone();
        for step in steps {
            next.carry_out(&step.subject, &step.action)?;
            if !next.steps.iter_mut().any(|known| known.action.absorb(&step.action)) {
                next.steps.push(step.clone());
            }
        }
        Some(next)
    }

    /// The controllers are about to react.
    pub fn simulation(&self, policy: Policy) -> Simulation {
        let mut simulation = Simulation::with(&self.cluster, policy, self.supply().as_ref());
        self.workloads.iter().for_each(|applied| simulation.apply(applied));
        for name in &self.deleted {
            simulation.pod(name).cloned().into_iter().for_each(|pod| simulation.end(&pod, Ending::Deleted));
        }
        simulation
    }

    pub fn to_fix(&self, benefit: Benefit, preempts: Vec<Ref>) -> Fix {
        // A rollout starts once all that it needs is there, and no pod is made from a template that is half mended.
        let rank =
            |edit: &Edit| (edit.after.is_none(), edit.after.as_ref().and_then(Object::workload).is_some());
        Fix {
            steps: self.steps.clone(),
            edits: self.edits.iter().cloned().ordered_by_key(rank).collect(),
            benefit,
            risk: Risk::of(self, &self.steps).or((!preempts.is_empty()).then_some(Risk::Preempts)),
            preempts,
            restarts: cost::restarts(&self.cluster, &self.steps, &self.edits),
        }
    }

    /// What could unblock a workload that is stuck after this fix. `grow` runs the question with a supply of nodes.
    pub fn further_steps(
        &self,
        at: &StuckAt,
        name: &Ref,
        grow: impl FnOnce(NodeSupply) -> AddedNodes,
    ) -> Vec<Vec<FixStep>> {
        let mut lists = Vec::new();
        match &at.stuck.cause {
            StuckCause::Refused(refusals) => {
                let actions = refusals.iter().filter_map(|refusal| match refusal {
                    Refusal::QuotaExceeded(exceeded) => Some(Action::raise_quota(exceeded)),
                    Refusal::BehindUnreadyPod { pod } if name.behaviour().numbers_pods => {
                        Some(Action::DeleteUnready(pod.clone()))
                    }
                    _ => None,
                });
                lists.push(actions.collect());
            }
            StuckCause::Unschedulable(..) if self.opened_pool().is_some() => {
                lists.extend(self.higher_limits(grow))
            }
            StuckCause::Unschedulable(..) => lists.extend(self.more_nodes(grow).map(|more| vec![more])),
            _ => {}
        }
        if let Some(applied) = self.workloads.iter().find(|applied| applied.name() == *name) {
            let holds_disk = matches!(&at.stuck.cause, StuckCause::NotStarting(waiting) if matches!(waiting.cause, WaitingCause::DiskHeld { .. }));
            let keeps_old = applied
                .workload
                .rolling_bounds(applied.replicas)
                .is_some_and(|(_, unavailable)| unavailable == 0);
            lists.extend((keeps_old && !holds_disk).then(|| vec![Action::OneUnavailable]));
            lists.extend((holds_disk || applied.replicas == 1).then(|| vec![Action::Recreate]));
        }
        lists.into_iter().map(|actions| FixStep::all(name, actions)).collect()
    }

    /// One node proves the idea; the other replicas may need more of the same.
    pub fn more_nodes(&self, grow: impl FnOnce(NodeSupply) -> AddedNodes) -> Option<Action> {
        let new = self.steps.iter().find_map(|step| match &step.action {
            Action::AddNodes(new) => Some(new),
            _ => None,
        })?;
        let count = grow(NodeSupply::of([self.template(new)?])).values().sum();
        (count > 0).then(|| Action::AddNodes(NewNodes { count, ..new.clone() }))
    }

    fn template(&self, NewNodes { like, labels, resources, .. }: &NewNodes) -> Option<NodeTemplate> {
        Some(NodeTemplate::of(&self.cluster, self.cluster.node_index.id(like)?).with(
            &self.cluster,
            labels,
            resources,
        ))
    }

    fn carry_out(&mut self, subject: &Ref, action: &Action) -> Option<()> {
        let in_namespace = |kind: Kind, name: &Text| kind.reference(&subject.namespace, name);
        let new_meta = |kind, name: &Text| Meta {
            kind,
            name: name.clone(),
            namespace: subject.namespace.clone(),
            ..Meta::default()
        };
        match action {
            Action::Spec(edit) if super::argo::is_offered(edit) && self.is_of_argo_rollout(subject) => {
                self.edit_argo_replica_set(subject, edit)?;
            }
            Action::Spec(edit) => {
                let edit = |workload: &mut Workload| {
                    workload.template_mut().spec = edit.applied_to(&workload.template().spec)?.into();
                    Some(())
                };
                self.edit_workload(subject, edit)?;
                self.delete_pending_pods(subject);
                self.edit_cron_job_above(subject, edit)?;
            }
            Action::OneUnavailable => self.edit_workload(subject, |workload| {
                let is_daemon = workload.behaviour().runs_on_each_node();
                let [surge, unavailable] = workload.rolling_bounds_mut()?;
                *unavailable = Some(IntOrPercent::Int(1));
                // A DaemonSet may have only one of the two.
                if is_daemon && surge.is_some() {
                    *surge = Some(IntOrPercent::Int(0));
                }
                Some(())
            })?,
            Action::NoSurge { .. } => self.edit_workload(subject, |workload| {
                let [surge, unavailable] = workload.rolling_bounds_mut()?;
                (*surge, *unavailable) = (Some(IntOrPercent::Int(0)), Some(IntOrPercent::Int(1)));
                Some(())
            })?,
            Action::Recreate => self.edit_workload(subject, |workload| {
                workload.spec.strategy =
                    Some(Strategy { r#type: "Recreate".into(), ..Strategy::default() }.into());
                workload.has_deployment_strategy().then_some(())
            })?,
            Action::Scale { to, .. } => {
                self.edit_workload(subject, |workload| {
                    workload.spec.replicas = Some((*to).try_into().ok()?);
                    Some(())
                })?;
                self.applied(subject)?.replicas = *to;
            }
            Action::MinReplicas { autoscaler, to } => {
                self.edit(&in_namespace(Kind::HorizontalPodAutoscaler, autoscaler), |object| {
                    let Object::HorizontalPodAutoscaler(autoscaler) = object else { return None };
                    let (spec, least) = (&mut Arc::make_mut(autoscaler).spec, (*to).try_into().ok()?);
                    (spec.min_replicas, spec.max_replicas) = (Some(least), spec.max_replicas.max(least));
                    Some(())
                })?;
                self.applied(subject)?.replicas = *to;
            }
            Action::Restart => self.editable(subject)?.is_changed = true,
            Action::Renew(pods) => {
                self.editable(subject)?;
                pods.iter().for_each(|pod| self.delete_pod(pod));
            }
            Action::Move(pods) => pods.iter().for_each(|pod| self.delete_pod(pod)),
            Action::DeleteBare(pod)
            | Action::DeleteUnready(pod)
            | Action::Await(pod)
            | Action::RestartPod(pod) => self.delete_pod(pod),
            Action::OutOfService(node) => self.edit(&Kind::Node.reference("", node), |object| {
                let Object::Node(node) = object else { return None };
                let taint =
                    Taint { value: "nodeshutdown".into(), ..Taint::new(OUT_OF_SERVICE, Effect::NoExecute) };
                (!node.spec.taints.contains(&taint)).then(|| Arc::make_mut(node).taint(taint))
            })?,
            Action::RemoveFinalizers(pod) => self.edit(pod, |object| {
                object.metadata_mut().finalizers = Default::default();
                Some(())
            })?,
            Action::Undo { .. } => {}
            Action::Ungate { pods, .. } => pods.iter().try_for_each(|name| {
                self.edit(name, |object| {
                    let Object::Pod(pod) = object else { return None };
                    Arc::make_mut(pod).spec_mut().scheduling_gates.clear();
                    Some(())
                })
            })?,
            Action::LabelNode { node, key, value } => {
                self.edit(&Kind::Node.reference("", node), |object| {
                    object.metadata_mut().labels.set(key.clone(), value.clone());
                    Some(())
                })?
            }
            Action::Uncordon(node) => self.edit(&Kind::Node.reference("", node), |object| {
                let Object::Node(node) = object else { return None };
                Arc::make_mut(node).spec.unschedulable = false;
                Some(())
            })?,
            Action::AddNodes(new) => {
                for node in self.template(new)?.add_to(&mut self.cluster, new.count) {
                    self.edits.push(Edit {
                        before: None,
                        after: Some(Object::Node(self.cluster.node(node).clone())),
                    });
                }
            }
            Action::CreateClaim { name, class } => {
                let requests = [("storage".into(), "1Gi".parse().ok()?)].into_iter().collect();
                let spec = ClaimSpec {
                    access_modes: vec![AccessMode::ReadWriteOnce],
                    resources: Resources { requests, limits: ResourceList::default() },
                    storage_class_name: Some(class.clone()),
                    ..ClaimSpec::default()
                };
                let claim =
                    Claim { metadata: new_meta(Kind::PersistentVolumeClaim, name), spec, ..Claim::default() };
                self.record(None, Some(Object::PersistentVolumeClaim(claim.into())));
            }
            Action::Reclass { claim, to, .. } => {
                let provisions =
                    self.cluster.storage_classes.named(to).is_some_and(|class| class.provisions());
                self.edit(&in_namespace(Kind::PersistentVolumeClaim, claim), |object| {
                    let Object::PersistentVolumeClaim(claim) = object else { return None };
                    let claim = Arc::make_mut(claim);
                    claim.spec.storage_class_name = Some(to.clone());
                    claim.metadata.annotations.remove(annotation::BETA_STORAGE_CLASS);
                    // No provisioner serves a claim with a selector.
                    claim.spec.selector.take_if(|_| provisions);
                    Some(())
                })?;
            }
            Action::UnpinClaim(claim) => {
                self.edit(&in_namespace(Kind::PersistentVolumeClaim, claim), |object| {
                    object.metadata_mut().annotations.remove(annotation::SELECTED_NODE);
                    Some(())
                })?
            }
            Action::ReuseVolume(name) => {
                self.edit(&Kind::PersistentVolume.reference("", name), |object| {
                    let Object::PersistentVolume(volume) = object else { return None };
                    Arc::make_mut(volume).spec.claim_ref.take().map(drop)
                })?
            }
            Action::SetQuota { quota, resource, to, .. }
                if self.cluster.find(&in_namespace(Kind::ResourceQuota, quota)).is_none() =>
            {
                self.edit(&Kind::ClusterResourceQuota.reference("", quota), |object| {
                    let Object::ClusterResourceQuota(quota) = object else { return None };
                    Arc::make_mut(quota).spec.quota.hard.set(resource.clone(), to.clone());
                    Some(())
                })?
            }
            Action::SetQuota { quota, resource, to, .. } => {
                self.edit(&in_namespace(Kind::ResourceQuota, quota), |object| {
                    let Object::ResourceQuota(quota) = object else { return None };
                    Arc::make_mut(quota).spec.hard.set(resource.clone(), to.clone());
                    Some(())
                })?
            }
            Action::CreateServiceAccount(name) => {
                let account = ServiceAccount {
                    metadata: new_meta(Kind::ServiceAccount, name),
                    ..ServiceAccount::default()
                };
                self.record(None, Some(Object::ServiceAccount(account.into())));
            }
            Action::Budget(Loosen::Delete) => {
                let budget = self.cluster.find(subject).filter(|_| !self.cluster.is_managed(subject))?;
                self.record(Some(budget), None);
            }
            Action::Budget(how) => self.edit(subject, |object| {
                let Object::PodDisruptionBudget(budget) = object else { return None };
                how.apply_to(&mut Arc::make_mut(budget).spec);
                Some(())
            })?,
            Action::Pool(edit) => self.edit(&Kind::NodePool.reference("", edit.pool()), |object| {
                let Object::NodePool(pool) = object else { return None };
                edit.apply_to(Arc::make_mut(pool))
            })?,
            Action::Queue(edit) => match edit.target() {
                Some(target) => {
                    self.edit(&target, |object| edit.apply_to(object))?;
                    self.cluster = kueue::admit_waiting(&self.cluster, Some(subject));
                }
                None => self.edit_queued_job(subject, edit)?,
            },
            Action::Annotate { key, value } => {
                let change = |annotations: &mut Labels| match value {
                    Some(value) => annotations.set(*key, Text::from(*value)),
                    None => annotations.remove(key),
                };
                if self.cluster.workload(subject).is_some() {
                    self.edit_workload(subject, |workload| {
                        change(&mut workload.template_mut().metadata.annotations);
                        Some(())
                    })?;
                } else {
                    self.edit(subject, |object| {
                        change(&mut object.metadata_mut().annotations);
                        Some(())
                    })?;
                }
            }
            // These change the question, not the cluster.
            Action::DrainFlags(_) | Action::SkipOverdue => {}
        }
        Some(())
    }

    /// Edits the template of a ReplicaSet that stands in for an Argo Rollout that could not be read.
    fn edit_argo_replica_set(&mut self, subject: &Ref, edit: &SpecEdit) -> Option<()> {
        let applied = self.applied(subject)?;
        let before = applied.workload.to_object();
        let template = Arc::make_mut(&mut applied.workload).template_mut();
        template.spec = edit.applied_to(&template.spec)?.into();
        applied.is_changed = true;
        let set = applied.workload.clone();
        Edit { before, after: set.to_object() }.merge_into(&mut self.edits);
        // The Rollout scales its old ReplicaSet down by itself.
        let pending = workloads::pods(&self.cluster, &set).into_iter().filter(|pod| pod.is_pending());
        let pending = pending.map(|pod| pod.metadata.reference());
        self.deleted = self.deleted.iter().cloned().chain(pending).unique().collect();
        Some(())
    }

    fn edit_queued_job(&mut self, subject: &Ref, edit: &QueueEdit) -> Option<()> {
        self.edit_workload(subject, |job| edit.apply_to_job(job))?;
        if let QueueEdit::Parallelism { to, .. } = edit {
            self.applied(subject)?.replicas = *to;
        }
        self.edit_cron_job_above(subject, |cron_job| edit.apply_to_job(cron_job))
    }

    /// The CronJob would go on making Jobs from its own template.
    fn edit_cron_job_above(
        &mut self,
        job: &Ref,
        change: impl FnOnce(&mut Workload) -> Option<()>,
    ) -> Option<()> {
        let above = self.cluster.workload(job).and_then(|job| job.metadata.controller_ref());
        match above.filter(|above| self.cluster.workload(above).is_some()) {
            Some(cron_job) => self.edit(&cron_job, |object| change(Arc::make_mut(object.workload_mut()?))),
            None => Some(()),
        }
    }

    /// Lets a workload's controller run when the fix is played.
    pub fn applied(&mut self, name: &Ref) -> Option<&mut AppliedWorkload> {
        if self.workloads.iter().all(|applied| applied.name() != *name) {
            self.workloads.push(AppliedWorkload::unchanged(&self.cluster, &self.cluster.find(name)?)?);
        }
        self.workloads.iter_mut().find(|applied| applied.name() == *name)
    }

    fn is_of_argo_rollout(&self, name: &Ref) -> bool {
        self.cluster.workload(name).is_some_and(|set| super::argo::rollout_above(&set.metadata).is_some())
    }

    /// Like `applied`, unless an operator would undo a change to it.
    fn editable(&mut self, name: &Ref) -> Option<&mut AppliedWorkload> {
        let is_managed = self.cluster.managed_by(name).is_some();
        self.applied(name)
            .filter(|applied| !is_managed || applied.workload.metadata.owner_references.is_empty())
    }

    fn edit_workload(&mut self, name: &Ref, change: impl FnOnce(&mut Workload) -> Option<()>) -> Option<()> {
        let live = self.cluster.find(name);
        let object = |workload: &Workload| match &live {
            Some(Object::Pod(pod)) => Some(Object::Pod(
                Pod {
                    metadata: workload.metadata.clone(),
                    spec: workload.template().spec.clone(),
                    ..Pod::clone(pod)
                }
                .into(),
            )),
            _ => workload.to_object(),
        };
        let applied = self.editable(name)?;
        let before = applied.workload.clone();
        change(Arc::make_mut(&mut applied.workload))?;
        let has_new_template = applied.workload.template() != before.template();
        applied.is_changed |= has_new_template;
        let holder = before.template_holder().filter(|_| has_new_template);
        let edited = |workload: &Workload| match &holder {
            Some(holder) => as_template_holder(holder, workload),
            None => object(workload),
        };
        let edit = (applied.workload != before)
            .then(|| Edit { before: edited(&before), after: edited(&applied.workload) })?;
        edit.merge_into(&mut self.edits);
        Some(())
    }

    /// Some controllers leave a Pending pod as it is when its template changes, or even wait for it.
    fn delete_pending_pods(&mut self, name: &Ref) {
        let Some(workload) = self.cluster.workload(name).cloned() else { return };
        let behaviour = workload.behaviour();
        let replaces_them = behaviour.runs_once
            || behaviour.rolls_replica_sets()
            || (behaviour.runs_on_each_node() && workloads::rolls(&workload));
        for pod in workloads::pods(&self.cluster, &workload) {
            if !replaces_them && pod.is_pending() && pod.is_active() {
                self.delete_pod(&pod.metadata.reference());
            }
        }
    }

    fn delete_pod(&mut self, name: &Ref) {
        if let Some(pod) = self.cluster.find(name).filter(|_| !self.deleted.contains(name)) {
            self.deleted.push(name.clone());
            Edit { before: Some(pod), after: None }.merge_into(&mut self.edits);
        }
    }

    /// Changes an object, unless an operator would undo that.
    fn edit(&mut self, target: &Ref, change: impl FnOnce(&mut Object) -> Option<()>) -> Option<()> {
        let known =
            self.edits.iter().find(|edit| edit.target() == *target).and_then(|edit| edit.after.clone());
        let before = known.or_else(|| self.cluster.find(target))?;
        if !matches!(target.kind.as_str(), "Node" | "Pod") && self.cluster.is_managed(target) {
            return None;
        }
        let mut after = before.clone();
        change(&mut after)?;
        self.record(Some(before), Some(after));
        Some(())
    }

    /// Makes an edit, with what the node and volume controllers do about it at once.
    fn record(&mut self, before: Option<Object>, after: Option<Object>) {
        let edit = Edit { before, after };
        match edit.after.clone() {
            None => self.cluster.delete(&edit.target()),
            Some(Object::PersistentVolumeClaim(claim)) => {
                self.cluster.put(Object::PersistentVolumeClaim(claim.clone()));
                scheduler::provision(&mut self.cluster, &claim);
            }
            Some(mut object) => {
                match &mut object {
                    Object::Node(node) if !node.spec.unschedulable => {
                        Arc::make_mut(node).spec.taints.retain(|taint| taint.key != UNSCHEDULABLE);
                    }
                    Object::PersistentVolume(volume) => {
                        Arc::make_mut(volume).status.phase = "Available".into()
                    }
                    _ => {}
                }
                self.cluster.put(object);
            }
        }
        edit.merge_into(&mut self.edits);
    }
}

/// The workload that a `workloadRef` names, as far as an edit to the template shows it.
fn as_template_holder(holder: &Ref, user: &Workload) -> Option<Object> {
    let Ref { name, namespace, .. } = holder.clone();
    let metadata = Meta { kind: holder.known_kind()?, name, namespace, ..Meta::default() };
    let spec = WorkloadSpec { template: user.spec.template.clone(), ..WorkloadSpec::default() };
    Workload { metadata, spec, ..Workload::default() }.to_object()
}
