//! What applying objects does to the cluster, before any controller reacts.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use smol_str::{ToSmolStr, format_smolstr};

use super::{Simulation, Turn, kueue, placing::create_claims};
use crate::{
    admission,
    cluster::{Cluster, SIMULATED_REVISION, with_template_of},
    model::{
        Claim, ClusterQueueStatus, Condition, HOSTNAME, Kind, LabelSelector, Labels, Meta, Object,
        PodAffinityTerm, PodSpec, PodTemplate, QuotaStatus, Ref, TemplateMeta, Workload, WorkloadSpec,
        WorkloadStatus, annotation,
    },
    sorting::Ordered,
    workloads::{self, ReplicasFrom},
};

/// The objects that are applied together.
#[derive(Default)]
pub struct Input {
    /// Each with its namespace filled in. Of two with one name, the last counts.
    pub objects: Vec<Object>,
    pub replicas: Option<usize>,
    /// For those that are not applied in the main phase's first wave.
    pub turns: BTreeMap<Ref, Turn>,
    /// Workloads that the deployer deletes. A pod that waits for their room or quota gets it on a retry.
    pub deleted: Vec<Ref>,
}

/// A workload as it is to be. A bare pod is one of kind `Pod`, with itself for a template.
#[derive(Clone)]
pub struct AppliedWorkload {
    pub workload: Arc<Workload>,
    /// Not for a DaemonSet, which has as many as it has nodes.
    pub replicas: usize,
    pub replicas_from: ReplicasFrom,
    /// Its template differs from the one that its pods have.
    pub is_changed: bool,
    pub turn: Turn,
}

impl AppliedWorkload {
    /// A workload or a bare pod as the cluster has it.
    pub fn unchanged(cluster: &Cluster, object: &Object) -> Option<Self> {
        let workload = as_workload(object)?;
        let replicas = workloads::controller(&workload).desired_pods(cluster, &workload);
        Some(Self {
            workload,
            replicas,
            replicas_from: ReplicasFrom::Cluster,
            is_changed: false,
            turn: Turn::default(),
        })
    }

    pub fn name(&self) -> Ref {
        self.workload.metadata.reference()
    }
}

impl Input {
    /// The cluster with all but the workloads applied, and those. One whose `workloadRef` leads nowhere is left out.
    pub fn split(&self, cluster: &Cluster) -> (Cluster, Vec<AppliedWorkload>) {
        let mut cluster = self.without_deleted(cluster);
        let latest =
            self.objects.iter().rev().unique_by(|object| object.metadata().reference()).collect_vec();
        let others = latest.iter().rev().filter(|object| as_workload(object).is_none());
        // Claims come last, since they look for classes and volumes.
        for object in others.ordered_by_key(|object| object.kind() == Kind::PersistentVolumeClaim) {
            put(&mut cluster, object);
        }
        if latest.iter().any(|object| object.kind().is_kueues()) {
            cluster = kueue::admit_waiting(&cluster, None);
        }
        for object in latest.iter().filter(|object| object.kind().parent().is_some()) {
            charge_if_new(&mut cluster, object);
        }
        let workloads = latest.into_iter().rev().filter_map(as_workload).collect_vec();
        let with_template = |workload: &Arc<Workload>| {
            let Some(holder) = workload.template_holder() else { return Some(workload.clone()) };
            let written = workloads.iter().find(|other| other.metadata.reference() == holder);
            Some(with_template_of(workload, written.or(cluster.workload(&holder))?))
        };
        // `--replicas` is meant for a Rollout, and not for the workload that only holds its template.
        let holders = workloads.iter().filter_map(|workload| workload.template_holder()).collect_vec();
        let wanted =
            |workload: &Workload| self.replicas.filter(|_| !holders.contains(&workload.metadata.reference()));
        let applied = workloads
            .iter()
            .filter_map(with_template)
            .map(|workload| self.applied(&cluster, wanted(&workload), workload))
            .collect_vec();
        // The new template may have the pull secret that the old one lacks.
        for changed in applied.iter().filter(|applied| applied.is_changed) {
            cluster.failed_pulls.remove(&changed.name());
        }
        (cluster, applied)
    }

    fn without_deleted(&self, cluster: &Cluster) -> Cluster {
        let mut simulation = Simulation::new(cluster);
        for workload in self.deleted.iter().filter_map(|name| as_workload(&cluster.find(name)?)) {
            workloads::pods(cluster, &workload).iter().for_each(|pod| simulation.remove(pod));
            let below = cluster.pod_owners(&workload).into_iter().chain([&workload]);
            below.for_each(|owner| simulation.cluster.delete(&owner.metadata.reference()));
        }
        simulation.cluster
    }

    fn applied(
        &self,
        cluster: &Cluster,
        wanted: Option<usize>,
        mut workload: Arc<Workload>,
    ) -> AppliedWorkload {
        if cluster.coverage.lacks_security_fields() {
            let spec = Arc::make_mut(&mut Arc::make_mut(&mut workload).template_mut().spec);
            spec.all_containers_mut().for_each(|container| container.is_from_manifest = true);
        }
        let (name, kind) = (workload.metadata.reference(), workload.kind());
        let (live, spec) = (cluster.workload(&name), workload.job_spec());
        let field = |name: &str| match name {
            "parallelism" => spec.parallelism.map(i64::from),
            "completions" => spec.completions.map(i64::from),
            _ => spec.replicas.map(i64::from),
        };
        let minimum =
            cluster.hpa_of(&name).map(|autoscaler| autoscaler.spec.min_replicas.unwrap_or(1).into());
        let (replicas, replicas_from) =
            ReplicasFrom::resolve(kind, wanted, field, live.map(|live| live.replicas()), minimum);
        // Where the workload itself was not read, its ReplicaSet shows that it runs.
        let running = live.or_else(|| cluster.current_replica_set(&workload));
        let is_changed =
            running.is_some_and(|running| running.template_digest() != workload.template_digest());
        AppliedWorkload {
            replicas: match live {
                // A Job that exists runs only the pods that it still needs. One with a new template is created anew.
                Some(job) if kind.behaviour().runs_to_completion() && !is_changed => job.job_pods(),
                _ => replicas,
            },
            replicas_from,
            turn: self.turns.get(&name).copied().unwrap_or_default(),
            is_changed,
            workload,
        }
    }
}

/// A workload as it is, and a bare pod as a workload of kind `Pod`.
pub fn as_workload(object: &Object) -> Option<Arc<Workload>> {
    let Object::Pod(pod) = object else { return object.workload() };
    let spec = Arc::new(PodSpec { node_name: pod.node.clone(), ..PodSpec::clone(&pod.spec) });
    let template = PodTemplate { metadata: TemplateMeta::of(&pod.metadata), spec };
    let spec = WorkloadSpec { template, ..WorkloadSpec::default() };
    Some(Workload { metadata: pod.metadata.clone(), spec, status: WorkloadStatus::default() }.into())
}

/// For the kinds that controllers create too, and so compete for.
fn charge_if_new(cluster: &mut Cluster, object: &Object) {
    if cluster.find(&object.metadata().reference()).is_none() {
        admission::charge_objects(cluster, std::slice::from_ref(object), 1);
    }
}

/// An object that exists keeps what controllers have made of it.
fn put(cluster: &mut Cluster, object: &Object) {
    if object.kind() == Kind::ResourceClaim {
        charge_if_new(cluster, object);
    }
    let mut object = object.clone();
    match (cluster.find(&object.metadata().reference()), &mut object) {
        (_, Object::Node(_) | Object::Event(_) | Object::KueueWorkload(_))
        | (None, Object::MutatingWebhookConfiguration(_) | Object::ValidatingWebhookConfiguration(_))
        | (Some(_), Object::PersistentVolume(_)) => return,
        (Some(Object::PersistentVolumeClaim(live)), Object::PersistentVolumeClaim(claim)) => {
            let (namespace, grown) = (&live.metadata.namespace, live.grown_to(claim));
            admission::charge(cluster, namespace, None, &[Claim::clone(&live)], -1);
            return admission::charge(cluster, namespace, None, &[grown], 1);
        }
        (Some(Object::ResourceQuota(live)), Object::ResourceQuota(quota)) => {
            Arc::make_mut(quota).status = live.status.clone();
        }
        (Some(Object::ClusterResourceQuota(live)), Object::ClusterResourceQuota(quota)) => {
            // Under another selector, it counts other namespaces.
            let is_same = live.spec.selector == quota.spec.selector;
            Arc::make_mut(quota).status = if is_same { live.status.clone() } else { Default::default() };
        }
        (Some(Object::ClusterQueue(live)), Object::ClusterQueue(queue)) => {
            // Kueue works out afresh whether it is active.
            Arc::make_mut(queue).status =
                ClusterQueueStatus { conditions: Vec::new(), ..live.status.clone() };
        }
        (Some(Object::AdmissionCheck(live)), Object::AdmissionCheck(check)) => {
            Arc::make_mut(check).status = live.status.clone();
        }
        // Its controller is taken to activate it. Whatever it applies to still waits for its answer.
        (_, Object::AdmissionCheck(check)) => {
            let active = Condition { r#type: "Active".into(), ..Condition::ready("True") };
            Arc::make_mut(check).status.conditions = vec![active];
        }
        (_, Object::ResourceQuota(quota)) => Arc::make_mut(quota).status = QuotaStatus::default(),
        (_, Object::PersistentVolume(volume)) => Arc::make_mut(volume).status.phase = "Available".into(),
        (_, Object::PersistentVolumeClaim(claim)) => {
            let claim = workloads::with_default_class(cluster, Claim::clone(claim));
            return create_claims(cluster, &[claim]);
        }
        (live, Object::Namespace(namespace)) => {
            let metadata = &mut Arc::make_mut(namespace).metadata;
            // An apply leaves what others have set, such as a Pod Security level.
            if let Some(live) = live {
                metadata.deletion_timestamp = live.metadata().deletion_timestamp;
                metadata.labels.fill_from(&live.metadata().labels);
                metadata.annotations.fill_from(&live.metadata().annotations);
            }
            metadata.labels.set("kubernetes.io/metadata.name", metadata.name.clone());
        }
        _ => {}
    }
    cluster.put(object);
}

/// Stores the workload and the ReplicaSet or Job below it. Returns the one whose controller is to run.
pub(super) fn store(cluster: &mut Cluster, applied: &AppliedWorkload) -> Arc<Workload> {
    let (name, kind) = (applied.name(), applied.workload.kind());
    if kind == Kind::Pod {
        return applied.workload.clone();
    }
    // The pods that show what webhooks add may all be gone before the first new one is made.
    let top = cluster
        .controller_of(&applied.workload.metadata)
        .map_or(name.clone(), |top| top.metadata.reference());
    if !cluster.samples.contains_key(&top) {
        let sample = workloads::sample(cluster, &applied.workload, None);
        cluster.samples.insert(top, sample);
    }
    let (live, behaviour) = (cluster.workload(&name).cloned(), kind.behaviour());
    let current_set = cluster.current_replica_set(live.as_ref().unwrap_or(&applied.workload)).cloned();
    let revisions = cluster.replica_sets_of(&applied.workload).chain(&live).map(|owner| owner.revision());
    let revision = revisions.max().unwrap_or(0) + u64::from(applied.is_changed);
    let hash = format_smolstr!("{SIMULATED_REVISION}{revision}");
    let replicas = Some(applied.replicas.try_into().unwrap_or(i32::MAX));

    let mut workload = Workload::clone(&applied.workload);
    workload.metadata.annotations.set(annotation::REVISION, revision.to_smolstr());
    workload.status = live.map(|live| live.status.clone()).unwrap_or_default();
    if workload.replica_set_failure().is_some() {
        // The controller tries again.
        workload.status.conditions = Box::default();
    }
    workload.spec.replicas = replicas;
    workload.status.abort &= !applied.is_changed;
    if applied.is_changed && behaviour.updates_pod_by_pod() {
        workload.status.update_revision = hash.clone();
    }
    let below = |kind, suffix: &str| {
        let Meta { name, namespace, annotations, .. } = workload.metadata.clone();
        let (name, owner_references) =
            (format_smolstr!("{name}-{suffix}"), [workload.metadata.as_controller()].into());
        let metadata = Meta { kind, name, namespace, annotations, owner_references, ..Meta::default() };
        Workload { metadata, spec: workload.job_spec().clone(), status: WorkloadStatus::default() }
    };
    let mut put = |workload: Workload| {
        workload.to_object().into_iter().for_each(|object| cluster.put(object));
        Arc::new(workload)
    };
    let running = |mut job: Workload| {
        (job.spec.parallelism, job.spec.completions, job.spec.suspend) = (replicas, None, false);
        Workload { status: WorkloadStatus::default(), ..job }
    };
    match (behaviour.child, current_set) {
        (None, _) if behaviour.runs_to_completion() => return put(running(workload)),
        (None, _) => {}
        (Some(child), _) if behaviour.runs_on_schedule() => {
            put(workload.clone());
            return put(running(below(child, "next")));
        }
        (Some(_), Some(set)) if !applied.is_changed => {
            put(Workload { spec: WorkloadSpec { replicas, ..set.spec.clone() }, ..Workload::clone(&set) });
        }
        (Some(child), old_set) => {
            let (mut set, label) = (below(child, &hash), behaviour.revision_label);
            set.spec.template.metadata.labels.set(label, hash.clone());
            set.spec.selector.get_or_insert_default().match_labels.set(label, hash);
            if let Some(old_set) = old_set.filter(|_| workload.avoids_old_pods()) {
                keep_apart(&mut set.spec.template, &old_set.spec.template.metadata.labels);
            }
            put(set);
        }
    }
    put(workload)
}

/// Adds the rule that Argo Rollouts gives new pods for `antiAffinity`.
fn keep_apart(template: &mut PodTemplate, old_labels: &Labels) {
    let label_selector = Some(LabelSelector::of(old_labels));
    let term =
        PodAffinityTerm { topology_key: HOSTNAME.into(), label_selector, ..PodAffinityTerm::default() };
    Arc::make_mut(&mut template.spec).affinity.get_or_insert_default().pod_anti_affinity.required.push(term);
}
