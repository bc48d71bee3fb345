//! A fix in the making: the cluster and the pod as they would be after some actions.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{Action, Edit, NewNodes, SpecEdit};
use crate::{
    admission::{self, Refusal},
    cluster::Cluster,
    controllers::{self, NodeTemplate, PodSlot},
    model::*,
    scheduler,
};

/// Pods that are kept from running by one cause.
pub struct BlockedPods {
    /// Never empty. The first stands for the others.
    pub pods: Vec<Arc<Pod>>,
    /// Above zero, this many copies of the one pod have yet to pass admission.
    pub uncreated: usize,
    pub lacks_scheduler: bool,
}

#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub patient: &'a BlockedPods,
    pub cluster: Cluster,
    pub pod: Pod,
    pub actions: Vec<Action>,
    pub edits: Vec<Edit>,
    /// The spec as its author writes it; none if it is not ours to edit.
    written: Option<Arc<PodSpec>>,
    /// Whether the pods are made anew from `written`.
    renewed: bool,
}

/// The workloads whose template a person edits to change this pod. The first is the one that counts.
fn holders<'a>(cluster: &'a Cluster, pod: &Pod) -> Vec<&'a Arc<Workload>> {
    let Some(direct) = cluster.controller_of(&pod.metadata) else { return Vec::new() };
    match cluster.controller_of(&direct.metadata) {
        Some(top) if top.kind() == Kind::Deployment => vec![top],
        top => [direct].into_iter().chain(top).collect(),
    }
}

impl<'a> Draft<'a> {
    pub fn new(cluster: &Cluster, patient: &'a BlockedPods) -> Self {
        let pod = &patient.pods[0];
        let holders = holders(cluster, pod);
        let written = match holders.first() {
            None if pod.metadata.controller().is_some() => None,
            None => Some(pod.spec.clone()),
            Some(_)
                if holders
                    .iter()
                    .any(|holder| cluster.managed_by(&holder.metadata.reference()).is_some()) =>
            {
                None
            }
            Some(holder) => Some(holder.spec.template.spec.clone()),
        };
        let (cluster, pod) = (cluster.clone(), Pod::clone(pod));
        Self { patient, cluster, pod, actions: Vec::new(), edits: Vec::new(), written, renewed: false }
    }

    pub fn harm(&self) -> u32 {
        self.actions.iter().map(Action::harm).sum()
    }

    pub fn is_destructive(&self) -> bool {
        self.actions.iter().any(|action| {
            matches!(
                action,
                Action::DeleteBare(_) | Action::Spec(SpecEdit::DropResource(_) | SpecEdit::EmptyDir(_))
            )
        })
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        let Self { cluster, pod, patient, .. } = self;
        if patient.uncreated == 0 && !self.renewed {
            return Vec::new();
        }
        let (_, mut refusals) = admission::mutate(cluster, pod.clone());
        let claims = self.new_claims(pod);
        refusals.extend(admission::check_quota(
            cluster,
            &pod.metadata.namespace,
            pod,
            &claims,
            patient.uncreated,
        ));
        refusals
    }

    fn new_claims(&self, pod: &Pod) -> Vec<Claim> {
        let maker = self.cluster.controller_of(&pod.metadata).filter(|_| self.patient.uncreated > 0);
        maker.map(|maker| controllers::new_claims(&self.cluster, maker, pod)).unwrap_or_default()
    }

    /// The cluster in which the scheduler meets the pod.
    pub fn setting(&self) -> Cluster {
        let mut cluster = self.cluster.clone();
        for claim in self.new_claims(&self.pod) {
            cluster.put(Object::PersistentVolumeClaim(claim.clone().into()));
            scheduler::provision(&mut cluster, &claim);
        }
        if self.patient.pods[0].is_bound() {
            cluster.delete(&self.pod.metadata.reference());
        }
        cluster
    }

    /// Every waiting pod, as the fix leaves it.
    pub fn replicas(&self) -> impl Iterator<Item = Pod> {
        let others =
            self.patient.pods[1..].iter().map(|pod| self.remade(pod).unwrap_or_else(|| pod.unscheduled()));
        let copies = (1..self.patient.uncreated).map(|n| {
            let name = format_smolstr!("{}-{n}", self.pod.metadata.name);
            Pod { metadata: Meta { name, ..self.pod.metadata.clone() }, ..self.pod.clone() }
        });
        [self.pod.clone()].into_iter().chain(others).chain(copies)
    }

    /// The pod that would take the place of `old`.
    fn remade(&self, old: &Pod) -> Option<Pod> {
        let written = self.written.as_ref().filter(|_| self.renewed)?;
        let mut pod = match self.cluster.controller_of(&old.metadata) {
            None => Pod { spec: written.clone(), ..old.unscheduled() },
            Some(maker) => {
                let holder = holders(&self.cluster, old)[0];
                let mut new = Workload::clone(maker);
                new.spec.template = PodTemplate { spec: written.clone(), ..holder.spec.template.clone() };
                if holder.kind() == Kind::Deployment {
                    new.spec.template.metadata.labels.set(POD_TEMPLATE_HASH, "next".into());
                }
                let was = self.edits.iter().find_map(|edit| {
                    edit.before.as_ref()?.workload().filter(|was| was.metadata == maker.metadata)
                });
                let old_template = &was.as_ref().unwrap_or(maker).spec.template.spec;
                let pod = controllers::new_pod(&new, &PodSlot::of(maker, old));
                match maker.kind() {
                    _ if self.patient.uncreated > 0 => controllers::with_sidecars(pod, old, old_template),
                    Kind::StatefulSet | Kind::DaemonSet if self.cluster.is_stale(old) => pod,
                    _ => controllers::with_injected(pod, old, old_template),
                }
            }
        };
        // Claims that were made for the old pod stand in for the new one's.
        (pod.metadata.name, pod.metadata.uid) = (old.metadata.name.clone(), old.metadata.uid.clone());
        Some(admission::mutate(&self.cluster, pod).0)
    }

    fn record(&mut self, before: Option<Object>, after: Option<Object>) {
        Edit { before, after }.record(&mut self.cluster, &mut self.edits);
    }

    /// Changes an object, unless an operator would undo that.
    fn change(&mut self, target: &Ref, change: impl FnOnce(&mut Object)) -> Option<()> {
        let known =
            self.edits.iter().find(|edit| edit.target() == *target).and_then(|edit| edit.after.clone());
        let before = known.or_else(|| self.cluster.find(target))?;
        if target.kind != "Node" && self.cluster.managed_by(target).is_some() {
            return None;
        }
        let mut after = before.clone();
        change(&mut after);
        self.record(Some(before), Some(after));
        Some(())
    }

    fn change_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) -> Option<()> {
        self.change(&Kind::Node.reference("", name), |object| {
            if let Object::Node(node) = object {
                change(Arc::make_mut(node));
            }
        })
    }

    fn change_claim(&mut self, name: &str, change: impl FnOnce(&mut Claim)) -> Option<()> {
        self.change(&Kind::PersistentVolumeClaim.reference(&self.pod.metadata.namespace, name), |object| {
            if let Object::PersistentVolumeClaim(claim) = object {
                change(Arc::make_mut(claim));
            }
        })
    }

    fn delete(&mut self, target: &Ref) {
        if let Some(object) = self.cluster.find(target) {
            self.record(Some(object), None);
        }
    }

    /// The draft after one more action; none if it cannot be taken.
    pub fn with(&self, action: Action) -> Option<Self> {
        let mut next = self.clone();
        next.take(&action)?;
        next.pod = next.remade(&next.patient.pods[0]).unwrap_or(next.pod);
        next.actions.push(action);
        Some(next)
    }

    fn take(&mut self, action: &Action) -> Option<()> {
        let namespace = self.pod.metadata.namespace.clone();
        let meta = |kind, name: &Text| Meta {
            kind,
            name: name.clone(),
            namespace: namespace.clone(),
            ..Meta::default()
        };
        match action {
            Action::Spec(edit) => self.edit_spec(edit)?,
            Action::Renew => {
                self.written.as_ref()?;
                self.renewed = true;
                self.patient.pods.iter().for_each(|pod| self.delete(&pod.metadata.reference()));
            }
            Action::Ungate(_) => {
                self.pod.spec_mut().scheduling_gates.clear();
                for pod in &self.patient.pods {
                    self.change(&pod.metadata.reference(), |object| {
                        if let Object::Pod(pod) = object {
                            Arc::make_mut(pod).spec_mut().scheduling_gates.clear();
                        }
                    })?;
                }
                if self.pod.metadata.controller().is_none() {
                    self.written = Some(self.pod.spec.clone());
                }
            }
            Action::LabelNode { node, key, value } => {
                self.change_node(node, |node| node.metadata.labels.set(key.clone(), value.clone()))?
            }
            Action::Uncordon(node) => self.change_node(node, |node| node.spec.unschedulable = false)?,
            Action::Move(pods) => {
                for target in pods {
                    // The replacement is scheduled while the old pod still holds its place.
                    let mut replacement =
                        self.cluster.pods.get(&target.namespace, &target.name)?.unscheduled();
                    replacement.metadata.name = format_smolstr!("{}-moved", target.name);
                    scheduler::place(&mut self.cluster, &replacement)?;
                }
                pods.iter().for_each(|pod| self.delete(pod));
            }
            Action::DeleteBare(pod) | Action::Await(pod) => self.delete(pod),
            Action::AddNodes(NewNodes { like, count, labels, resources }) => {
                let mut template = NodeTemplate::of(&self.cluster, self.cluster.node_index.id(like)?)
                    .with(labels, resources);
                self.edits.extend((0..*count).map(|_| Edit::adding_node(&mut self.cluster, &mut template)));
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
                    Claim { metadata: meta(Kind::PersistentVolumeClaim, name), spec, ..Claim::default() };
                self.record(None, Some(Object::PersistentVolumeClaim(claim.into())));
                self.provision_at_once(name);
            }
            Action::Reclass { claim, to, .. } => {
                let provisions =
                    self.cluster.storage_classes.named(to).is_some_and(|class| class.provisions());
                self.change_claim(claim, |claim| {
                    claim.spec.storage_class_name = Some(to.clone());
                    claim.metadata.annotations.remove(annotation::BETA_STORAGE_CLASS);
                    // No provisioner serves a claim with a selector.
                    claim.spec.selector.take_if(|_| provisions);
                })?;
                self.provision_at_once(claim);
            }
            Action::UnpinClaim(name) => {
                self.change_claim(name, |claim| claim.metadata.annotations.remove(annotation::SELECTED_NODE))?
            }
            Action::ReuseVolume(name) => {
                let mut volume = PersistentVolume::clone(self.cluster.volumes.named(name)?);
                volume.spec.claim_ref = None;
                self.change(&volume.metadata.reference(), |object| {
                    *object = Object::PersistentVolume(volume.clone().into())
                })?;
                volume.status.phase = "Available".into();
                self.cluster.put(Object::PersistentVolume(volume.into()));
            }
            Action::SetQuota { quota, resource, to, .. } => {
                self.change(&Kind::ResourceQuota.reference(&namespace, quota), |object| {
                    if let Object::ResourceQuota(quota) = object {
                        Arc::make_mut(quota).spec.hard.set(resource.clone(), to.clone());
                    }
                })?;
            }
            Action::CreateServiceAccount(name) => {
                self.record(
                    None,
                    Some(Object::ServiceAccount(Named { metadata: meta(Kind::ServiceAccount, name) }.into())),
                );
            }
        }
        Some(())
    }

    /// Stands in for the provisioner of a class that does not wait for a pod.
    fn provision_at_once(&mut self, name: &Text) {
        let Some(claim) = self.cluster.claims.get(&self.pod.metadata.namespace, name).cloned() else {
            return;
        };
        scheduler::provision(&mut self.cluster, &claim);
    }

    fn edit_spec(&mut self, edit: &SpecEdit) -> Option<()> {
        let written = Arc::new(edit.applied_to(self.written.as_ref()?)?);
        (self.written, self.renewed) = (Some(written.clone()), true);
        let holders = holders(&self.cluster, &self.pod).into_iter().cloned().collect_vec();
        if holders.is_empty() {
            return self.change(&self.pod.metadata.reference(), |object| {
                if let Object::Pod(pod) = object {
                    Arc::make_mut(pod).spec = written;
                }
            });
        }
        for holder in &holders {
            let spec = Arc::new(edit.applied_to(&holder.template().spec)?);
            self.change(&holder.metadata.reference(), |object| {
                *object = object.clone().with_workload(|workload| workload.template_mut().spec = spec);
            })?;
        }
        let on_delete =
            holders[0].spec.update_strategy.as_ref().is_some_and(|strategy| strategy.r#type == "OnDelete");
        let replaces_pods =
            matches!(holders[0].kind(), Kind::Deployment | Kind::Job | Kind::DaemonSet) && !on_delete;
        if !replaces_pods {
            // Moved to the end, so that no pod is made from a template that is only half mended.
            let (deletions, others): (Vec<_>, Vec<_>) =
                std::mem::take(&mut self.edits).into_iter().partition(|edit| edit.after.is_none());
            self.edits = [others, deletions].concat();
            self.patient.pods.iter().for_each(|pod| self.delete(&pod.metadata.reference()));
        }
        Some(())
    }
}
