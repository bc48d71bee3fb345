//! The objects that are applied together, sorted into workloads and their surroundings.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use serde::Serialize;

use crate::{
    admission::{self, Refusal},
    cluster::Cluster,
    controllers,
    model::*,
    scheduler,
};

#[derive(Default)]
pub struct Input {
    /// Each with its namespace filled in. Of two with one name, the last counts.
    pub objects: Vec<Object>,
    pub replicas: Option<usize>,
    /// What the server made of one pod of a workload, in a dry run.
    pub dry_runs: BTreeMap<Ref, Result<Arc<Pod>, Refusal>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReplicasFrom {
    Flag,
    Manifest,
    Cluster,
    /// Its minimum.
    Autoscaler,
    Default,
}

/// A workload of the input. A bare pod is one of kind `Pod`, with itself for a template.
#[derive(Clone)]
pub struct AppliedWorkload {
    pub workload: Arc<Workload>,
    /// Not for a DaemonSet, which has as many as it has nodes.
    pub replicas: usize,
    pub replicas_from: ReplicasFrom,
    pub dry_run: Option<Result<Arc<Pod>, Refusal>>,
    /// The pod spec that the dry run was of, if it has since been amended.
    pub written: Option<Arc<PodSpec>>,
}

impl ReplicasFrom {
    /// How many pods a workload is to have, given what the manifest, the cluster and an autoscaler say.
    pub fn settle(
        kind: Kind,
        flag: Option<usize>,
        written: Option<i64>,
        live: Option<usize>,
        least: Option<i64>,
    ) -> (usize, Self) {
        let scales = !matches!(kind, Kind::Pod | Kind::DaemonSet);
        let count = |figure: i64| figure.max(0) as usize;
        let sources = [
            (flag, Self::Flag),
            (written.map(count), Self::Manifest),
            (live, Self::Cluster),
            (least.map(count), Self::Autoscaler),
        ];
        sources
            .into_iter()
            .filter(|_| scales)
            .find_map(|(count, from)| Some((count?, from)))
            .unwrap_or((1, Self::Default))
    }
}

impl Input {
    /// The cluster with all but the workloads applied, and those.
    pub(super) fn split(&self, cluster: &Cluster) -> (Cluster, Vec<AppliedWorkload>) {
        let mut cluster = cluster.clone();
        let latest =
            self.objects.iter().rev().unique_by(|object| object.metadata().reference()).collect_vec();
        let (workloads, others): (Vec<_>, Vec<_>) =
            latest.into_iter().rev().partition(|object| as_workload(object).is_some());
        // Claims come last, since they look for classes and volumes.
        others
            .into_iter()
            .sorted_by_key(|object| object.kind() == Kind::PersistentVolumeClaim)
            .for_each(|object| put(&mut cluster, object));
        let wanted = workloads
            .into_iter()
            .filter_map(as_workload)
            .map(|workload| self.wanted(&cluster, workload))
            .collect();
        (cluster, wanted)
    }

    fn wanted(&self, cluster: &Cluster, workload: Arc<Workload>) -> AppliedWorkload {
        let (target, kind) = (workload.metadata.reference(), workload.kind());
        let is_job = matches!(kind, Kind::Job | Kind::CronJob);
        let job = workload.spec.job_template.as_ref().map_or(&workload.spec, |template| &template.spec);
        let written = match is_job {
            true => job.parallelism.map(|parallelism| parallelism.min(job.completions.unwrap_or(i32::MAX))),
            false => workload.spec.replicas,
        };
        let live = cluster.workload(&target).filter(|_| !is_job).map(|live| live.replicas());
        let least =
            cluster.autoscaler_of(&target).map(|autoscaler| autoscaler.spec.min_replicas.unwrap_or(1).into());
        let (replicas, replicas_from) =
            ReplicasFrom::settle(kind, self.replicas, written.map(i64::from), live, least);
        AppliedWorkload {
            workload,
            replicas,
            replicas_from,
            dry_run: self.dry_runs.get(&target).cloned(),
            written: None,
        }
    }
}

fn as_workload(object: &Object) -> Option<Arc<Workload>> {
    let Object::Pod(pod) = object else { return object.workload() };
    let spec = Arc::new(PodSpec { node_name: pod.node.clone(), ..PodSpec::clone(&pod.spec) });
    let template = PodTemplate { metadata: TemplateMeta { labels: pod.metadata.labels.clone() }, spec };
    let spec = WorkloadSpec { template, ..WorkloadSpec::default() };
    Some(Workload { metadata: pod.metadata.clone(), spec, status: WorkloadStatus::default() }.into())
}

/// An object that exists keeps what controllers have made of it.
fn put(cluster: &mut Cluster, object: &Object) {
    let existing = cluster.find(&object.metadata().reference());
    match (object, existing) {
        (Object::Node(_) | Object::Event(_), _)
        | (Object::PersistentVolumeClaim(_) | Object::PersistentVolume(_), Some(_)) => {}
        (Object::ResourceQuota(quota), Some(Object::ResourceQuota(live))) => {
            cluster.put(Object::ResourceQuota(
                ResourceQuota { status: live.status.clone(), ..ResourceQuota::clone(quota) }.into(),
            ));
        }
        (Object::ResourceQuota(quota), _) => {
            cluster.put(Object::ResourceQuota(
                ResourceQuota { status: QuotaStatus::default(), ..ResourceQuota::clone(quota) }.into(),
            ));
        }
        (Object::PersistentVolume(volume), None) => {
            let status = PhaseOnly { phase: "Available".into() };
            cluster.put(Object::PersistentVolume(
                PersistentVolume { status, ..PersistentVolume::clone(volume) }.into(),
            ));
        }
        (Object::PersistentVolumeClaim(claim), None) => {
            let claim = controllers::with_default_class(cluster, Claim::clone(claim));
            admission::charge(cluster, &claim.metadata.namespace, None, std::slice::from_ref(&claim), 1);
            cluster.put(Object::PersistentVolumeClaim(claim.clone().into()));
            scheduler::provision(cluster, &claim);
        }
        (Object::Namespace(namespace), _) => {
            let mut namespace = Named::clone(namespace);
            namespace.metadata.labels.set("kubernetes.io/metadata.name", namespace.metadata.name.clone());
            cluster.put(Object::Namespace(namespace.into()));
        }
        _ => cluster.put(object.clone()),
    }
}
