//! Whether Kueue manages a workload, and the Workload that it makes for one.

use std::sync::Arc;

use smol_str::format_smolstr;

use super::{Cause, Doubt};
use crate::{
    admission,
    cluster::{Cluster, KindCoverage, UnreadReason, has_kueue, kueue_namespace},
    model::{
        DEFAULT_QUEUE, Kind, KueueSettings, KueueWorkload, KueueWorkloadSpec, Meta, Pod, PodSet, QUEUE_NAME,
        QUEUE_PRIORITY_CLASS, Text, Workload, annotation,
    },
};

/// A Workload, with what is already known against it before any queue has seen it.
pub struct Submission {
    pub workload: Arc<KueueWorkload>,
    pub causes: Vec<Cause>,
    pub doubts: Vec<Doubt>,
}

impl From<Arc<KueueWorkload>> for Submission {
    fn from(workload: Arc<KueueWorkload>) -> Self {
        Self { workload, causes: Vec::new(), doubts: Vec::new() }
    }
}

/// The name of Kueue's integration for a kind, and whether that gates its pods in place of suspending it.
fn integration(workload: &Workload) -> Option<(&'static str, bool)> {
    match workload.behaviour() {
        behaviour if behaviour.runs_once => Some(("batch/job", false)),
        behaviour if behaviour.numbers_pods => Some(("statefulset", true)),
        _ if workload.has_deployment_strategy() => Some(("deployment", true)),
        _ => (workload.kind() == Kind::Pod).then_some(("pod", true)),
    }
}

fn manages_namespace(cluster: &Cluster, settings: Option<&KueueSettings>, namespace: &Text) -> bool {
    match settings.and_then(|settings| settings.managed_jobs_namespace_selector.as_ref()) {
        Some(selector) => {
            cluster.namespaces.named(namespace).is_none_or(|object| selector.matches(&object.metadata.labels))
        }
        None => namespace != "kube-system" && *namespace != kueue_namespace(cluster),
    }
}

/// The LocalQueue that a workload is submitted to, which is empty if Kueue holds it for naming none.
fn local_queue(cluster: &Cluster, workload: &Workload) -> Option<Text> {
    let ((framework, gates_pods), namespace) = (integration(workload)?, &workload.metadata.namespace);
    let of_pods = workload.template().metadata.labels.get(QUEUE_NAME).filter(|_| gates_pods);
    let named = workload.queue().or(of_pods).cloned();
    if !has_kueue(cluster) {
        let is_absent = *cluster.coverage.reach(Kind::LocalQueue) == KindCoverage::All;
        return named.filter(|_| !is_absent);
    }
    let (settings, existing) =
        (cluster.kueue_settings(), cluster.kueue_workload_of(&workload.metadata.reference()));
    let is_on = settings.as_ref().is_none_or(|settings| match &settings.integrations.frameworks[..] {
        [] => framework == "batch/job",
        listed => listed.iter().any(|name| name == framework),
    });
    // The Workload of a JobSet or of a Ray job stands for the Jobs and pods below it.
    let is_part =
        workload.metadata.controller_ref().is_some_and(|owner| cluster.kueue_workload_of(&owner).is_some());
    if existing.is_none() && (!is_on || is_part || !manages_namespace(cluster, settings.as_ref(), namespace))
    {
        return None;
    }
    // The webhook gives a Job the default queue only as it is created.
    let gets_default = gates_pods
        || workload.behaviour().runs_on_schedule()
        || cluster.find(&workload.metadata.reference()).is_none();
    let default = || {
        cluster
            .local_queues
            .get(namespace, DEFAULT_QUEUE)
            .filter(|_| gets_default)
            .map(|_| DEFAULT_QUEUE.into())
    };
    let takes_all = settings.is_some_and(|settings| settings.manage_jobs_without_queue_name);
    let recorded = existing.map(|known| known.spec.queue_name.clone());
    named.or(recorded).or_else(default).or(takes_all.then(Text::default))
}

/// Whether Kueue manages a workload, or may.
pub fn is_queued(cluster: &Cluster, workload: &Workload) -> bool {
    local_queue(cluster, workload).is_some()
}

/// What Kueue makes of a new workload with this many pods. None where it leaves the workload alone.
pub fn submission(cluster: &Cluster, workload: &Workload, pods: usize) -> Option<Submission> {
    let (queue_name, (_, gates_pods)) = (local_queue(cluster, workload)?, integration(workload)?);
    let (mut causes, mut doubts) = (Vec::new(), Vec::new());
    let Meta { namespace, name, kind, .. } = workload.metadata.clone();
    let has_record = cluster.kueue_workload_of(&workload.metadata.reference()).is_some();
    if gates_pods && !has_record && cluster.kueue_settings().is_none() {
        doubts.push(Doubt::Integration);
    } else if gates_pods && kind != Kind::Pod {
        doubts.push(Doubt::GatedPods);
    }
    let priority = match workload.queue_labels().get(QUEUE_PRIORITY_CLASS).filter(|class| !class.is_empty()) {
        None => pod_priority(cluster, workload),
        Some(class) => {
            cluster.workload_priority_classes.named(class).map(|found| found.value).unwrap_or_else(|| {
                match cluster.has_listed_all(Kind::WorkloadPriorityClass) {
                    true => causes.push(Cause::NoPriorityClass(class.clone())),
                    false => doubts.push(Doubt::Unread(Kind::WorkloadPriorityClass)),
                }
                0
            })
        }
    };
    if matches!(
        cluster.coverage.reach(Kind::LimitRange),
        KindCoverage::Only { gap: UnreadReason::Forbidden, .. }
    ) && !cluster.coverage.knows(Kind::LimitRange, &namespace)
    {
        doubts.push(Doubt::Unread(Kind::LimitRange));
    }
    // Each pod of a Deployment is a Workload of its own.
    let count = if workload.behaviour().rolls_replica_sets() { 1 } else { pods };
    let min_count = min_parallelism(workload, count).and_then(Result::ok);
    let set =
        PodSet { name: "main".into(), count: Some(count), min_count, template: workload.template().clone() };
    // It is younger than all others, also than those that the same simulation has made.
    let made = jiff::SignedDuration::from_nanos(cluster.kueue_workloads.iter().count() as i64 + 1);
    let metadata = Meta {
        kind: Kind::KueueWorkload,
        name: format_smolstr!("{}-{name}-new", kind.name().to_lowercase()),
        namespace,
        annotations: workload.queue_annotations().clone(),
        owner_references: [workload.metadata.as_controller()].into(),
        creation_timestamp: cluster.now.checked_add(made).ok(),
        ..Meta::default()
    };
    let spec = KueueWorkloadSpec { queue_name, priority, active: None, pod_sets: vec![set] };
    Some(Submission {
        workload: KueueWorkload { metadata, spec, ..KueueWorkload::default() }.into(),
        causes,
        doubts,
    })
}

/// The fewest pods with which a Job may start. Kueue's webhook refuses a figure that is not between 0 and `pods`.
pub fn min_parallelism(job: &Workload, pods: usize) -> Option<Result<usize, &Text>> {
    let written = job.queue_annotations().get(annotation::MIN_PARALLELISM)?;
    Some(written.parse().ok().filter(|least| (1..pods).contains(least)).ok_or(written))
}

fn pod_priority(cluster: &Cluster, workload: &Workload) -> i32 {
    let mut pod = Pod { spec: workload.template().spec.clone(), ..Pod::default() };
    admission::apply_priority_class(cluster, &mut pod);
    pod.spec.priority()
}
