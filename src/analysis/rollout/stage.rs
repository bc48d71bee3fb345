//! One workload's pods, old and new, and the moves that its controller can make.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use smol_str::{ToSmolStr, format_smolstr};

use super::{AppliedWorkload, Frame, StuckAt};
use crate::{
    cluster::Cluster,
    controllers::{self, PodSlot, Stuck, StuckCause},
    model::*,
    scheduler::{self, Filtered},
};

/// Stands in for a node where nodes cannot be seen.
const SOME_NODE: &str = "a node";

#[derive(Clone)]
pub(super) struct Stage<'a> {
    wanted: &'a AppliedWorkload,
    pub cluster: Cluster,
    /// What makes the new pods.
    pub maker: Arc<Workload>,
    /// A live pod, which shows what webhooks add, and the template that it was made from.
    sample: Option<(Arc<Pod>, Arc<PodSpec>)>,
    pub old: Vec<Arc<Pod>>,
    pub terminating: Vec<Arc<Pod>>,
    pub ready: Vec<Arc<Pod>>,
    /// New pods that are Pending, or cannot start.
    pub waiting: Vec<Arc<Pod>>,
    /// Why the pod that was last asked for was not created.
    pub refused: Option<Stuck>,
    pub first_hitch: Option<StuckAt>,
    pub peak: usize,
    /// By quota and resource, in thousandths.
    pub peak_use: BTreeMap<(Text, Text), i128>,
    pub frames: Vec<Frame>,
    pub preempted: Vec<Arc<Pod>>,
    serial: usize,
}

impl<'a> Stage<'a> {
    /// Stores the workload. With `is_new_revision`, the pods that it has are old ones.
    pub fn new(before: &Cluster, wanted: &'a AppliedWorkload, is_new_revision: bool) -> Self {
        let target = wanted.workload.metadata.reference();
        let live = before.workload(&target).filter(|live| live.kind() != Kind::CronJob);
        let pods = match live {
            Some(live) => before.pods_of(live).cloned().collect_vec(),
            None => before
                .pods
                .get(&target.namespace, &target.name)
                .filter(|_| target.kind == "Pod")
                .cloned()
                .into_iter()
                .collect(),
        };
        let (active, terminating): (Vec<_>, Vec<_>) =
            pods.into_iter().filter(|pod| !pod.is_finished()).partition(|pod| pod.is_active());
        let sample = match &wanted.dry_run {
            Some(Ok(pod)) => Some((
                pod.clone(),
                wanted.written.as_ref().unwrap_or(&wanted.workload.template().spec).clone(),
            )),
            _ => active.iter().filter(|pod| !before.is_stale(pod)).find_map(|pod| {
                Some((pod.clone(), before.controller_of(&pod.metadata)?.spec.template.spec.clone()))
            }),
        };
        let mut cluster = before.clone();
        let maker = store(&mut cluster, wanted, live, is_new_revision);
        let (old, current) = if is_new_revision { (active, Vec::new()) } else { (Vec::new(), active) };
        let (ready, waiting) = current.into_iter().partition(|pod| pod.is_bound());
        let mut stage = Self {
            wanted,
            cluster,
            maker,
            sample,
            old,
            terminating,
            ready,
            waiting,
            refused: None,
            first_hitch: None,
            peak: 0,
            peak_use: BTreeMap::new(),
            frames: Vec::new(),
            preempted: Vec::new(),
            serial: 0,
        };
        stage.note_peak();
        stage
    }

    pub fn new_pods(&self) -> usize {
        self.ready.len() + self.waiting.len()
    }

    pub fn fresh_name(&mut self) -> PodSlot {
        let Meta { namespace, name, .. } = &self.wanted.workload.metadata;
        loop {
            self.serial += 1;
            let name = if self.maker.kind() == Kind::Pod {
                name.clone()
            } else {
                format_smolstr!("{name}-simulated-{}", self.serial)
            };
            if self.maker.kind() == Kind::Pod || self.cluster.pods.get(namespace, &name).is_none() {
                return PodSlot::Named(name);
            }
        }
    }

    /// The pod as its controller sends it, with what webhooks are known to add.
    pub fn pod(&self, identity: &PodSlot) -> Pod {
        let mut pod = controllers::new_pod(&self.maker, identity);
        if self.maker.kind() == Kind::Pod {
            pod.metadata.owner_references = Arc::default();
        }
        if let PodSlot::OnNode(_) = identity {
            pod.metadata.name = format_smolstr!("{}-{}", pod.metadata.name, self.maker.revision());
        }
        match &self.sample {
            // A DaemonSet's pod has tolerations and an affinity of its own, which no webhook added.
            Some((sample, template)) if self.maker.kind() == Kind::DaemonSet => {
                controllers::with_sidecars(pod, sample, template)
            }
            Some((sample, template)) => controllers::with_injected(pod, sample, template),
            None => pod,
        }
    }

    /// Says whether admission let it in.
    pub fn create(&mut self, identity: &PodSlot) -> bool {
        let pod = self.pod(identity);
        let created = match &self.wanted.dry_run {
            Some(Err(refusal)) => {
                Err(Stuck { pod: pod.into(), cause: StuckCause::Refused(vec![refusal.clone()]) })
            }
            _ => controllers::create_pod(&mut self.cluster, Some(&self.maker), pod),
        };
        self.refused = created.map(|pod| self.waiting.push(pod)).err();
        self.note_peak();
        self.refused.is_none()
    }

    fn note_peak(&mut self) {
        self.peak = self.peak.max(self.old.len() + self.terminating.len() + self.new_pods());
        for quota in self.cluster.quotas.within(&self.maker.metadata.namespace) {
            for (resource, used) in quota.status.used.iter() {
                let peak = self.peak_use.entry((quota.metadata.name.clone(), resource.clone())).or_default();
                *peak = used.milli().max(*peak);
            }
        }
    }

    /// Places and starts what waits, and says whether any pod turned ready.
    pub fn schedule(&mut self) -> bool {
        let are_alike = !matches!(self.maker.kind(), Kind::StatefulSet | Kind::DaemonSet);
        let (before, mut is_full) = (self.ready.len(), false);
        for pod in std::mem::take(&mut self.waiting) {
            let bound = if pod.is_bound() || is_full { Some(pod.clone()) } else { self.bind(&pod) };
            is_full |= are_alike && bound.is_none();
            match bound.unwrap_or(pod) {
                pod if pod.is_bound() && self.cluster.disk_holder(&pod).is_none() => {
                    self.ready.push(controllers::start_pod(&mut self.cluster, &pod, true));
                }
                pod => self.waiting.push(pod),
            }
        }
        self.ready.len() > before
    }

    fn bind(&mut self, pod: &Pod) -> Option<Arc<Pod>> {
        if !self.cluster.coverage.sees_placement() {
            return Some(self.cluster.put_pod(Pod { node: SOME_NODE.into(), ..pod.clone() }));
        }
        // A gate is lifted by whatever set it; the pod has to fit by then.
        let likely = scheduler::likely_nodes(&self.cluster, pod, &Filtered::run(&self.cluster, pod).feasible);
        let is_apart = |node: &_| self.old.iter().all(|old| old.node != *self.cluster.node_name(*node));
        let has_claims = pod.claim_names().next().is_some();
        let node = match likely.iter().filter(|_| has_claims).find(is_apart).or(likely.first()) {
            Some(node) => node,
            None => {
                let preemption = scheduler::preempt(&self.cluster, pod).ok()?;
                for victim in preemption.victims {
                    controllers::remove_pod(&mut self.cluster, &victim.pod);
                    self.old.retain(|old| !old.is_same(&victim.pod));
                    self.terminating.retain(|old| !old.is_same(&victim.pod));
                    self.preempted.push(victim.pod);
                }
                preemption.node
            }
        };
        Some(scheduler::bind(&mut self.cluster, pod, node))
    }

    /// An unbound pod goes at once. Any other keeps all that it holds until `reap`.
    pub fn terminate(&mut self, pod: &Pod) {
        for list in [&mut self.old, &mut self.ready, &mut self.waiting] {
            if let Some(at) = list.iter().rposition(|own| own.is_same(pod)) {
                list.remove(at);
                break;
            }
        }
        if !pod.is_bound() {
            return controllers::remove_pod(&mut self.cluster, pod);
        }
        let metadata = Meta { deletion_timestamp: Some(self.cluster.now), ..pod.metadata.clone() };
        self.terminating.push(self.cluster.put_pod(Pod { metadata, ..pod.clone() }));
    }

    /// Waits for the terminating pods to go, and says whether there were any.
    pub fn reap(&mut self) -> bool {
        self.first_hitch = self.first_hitch.take().or_else(|| self.stuck_at());
        let frame = Frame {
            old: self.old.len(),
            terminating: self.terminating.len(),
            ready: self.ready.len(),
            waiting: self.waiting.len(),
        };
        self.frames.push(frame);
        std::mem::take(&mut self.terminating)
            .iter()
            .for_each(|pod| controllers::remove_pod(&mut self.cluster, pod));
        frame.terminating > 0
    }

    /// What keeps a new pod from running right now.
    pub fn stuck_at(&self) -> Option<StuckAt> {
        let stuck = match self.waiting.first() {
            Some(pod) => match self.cluster.disk_holder(pod).filter(|_| pod.is_bound()) {
                Some((claim, holder)) => {
                    Stuck { pod: pod.clone(), cause: StuckCause::DiskHeld { claim, holder: holder.clone() } }
                }
                None => Stuck {
                    pod: pod.clone(),
                    cause: StuckCause::Unschedulable(Filtered::run(&self.cluster, pod).groups()),
                },
            },
            None => self.refused.clone()?,
        };
        Some(StuckAt { stuck, cluster: self.cluster.clone() })
    }
}

/// Puts the workload into the cluster, and returns what makes its pods.
fn store(
    cluster: &mut Cluster,
    wanted: &AppliedWorkload,
    live: Option<&Arc<Workload>>,
    is_new_revision: bool,
) -> Arc<Workload> {
    let mut workload = Workload::clone(&wanted.workload);
    let sets = live.map(|live| cluster.pod_owners(live)).unwrap_or_default();
    let newest = sets.into_iter().max_by_key(|set| set.revision()).cloned();
    let revision =
        newest.as_ref().map_or(0, |set| set.revision()) + u64::from(is_new_revision || newest.is_none());
    workload.metadata.annotations.set(annotation::REVISION, revision.to_smolstr());
    workload.status = live.map(|live| live.status.clone()).unwrap_or_default();
    if is_new_revision {
        workload.status.update_revision = format_smolstr!("revision-{revision}");
    }
    let workload = Arc::new(workload);
    workload
        .to_object()
        .filter(|_| workload.kind() != Kind::Pod)
        .into_iter()
        .for_each(|object| cluster.put(object));
    let below = match workload.kind() {
        Kind::Deployment => Kind::ReplicaSet,
        Kind::CronJob => Kind::Job,
        _ => return workload,
    };
    if let Some(current) = newest.filter(|_| !is_new_revision) {
        return current;
    }
    let Meta { name, namespace, annotations, .. } = workload.metadata.clone();
    let owner_references = [workload.metadata.as_controller()].into();
    let metadata = Meta {
        kind: below,
        name: format_smolstr!("{name}-revision-{revision}"),
        namespace,
        annotations,
        owner_references,
        ..Meta::default()
    };
    let mut spec = workload.spec.job_template.as_ref().map_or(&workload.spec, |job| &job.spec).clone();
    if below == Kind::ReplicaSet {
        let hash = format_smolstr!("revision-{revision}");
        spec.template.metadata.labels.set(POD_TEMPLATE_HASH, hash.clone());
        spec.selector.get_or_insert_default().match_labels.set(POD_TEMPLATE_HASH, hash);
        spec.replicas = Some(wanted.replicas as i32);
    }
    let maker = Arc::new(Workload { metadata, spec, status: WorkloadStatus::default() });
    maker.to_object().into_iter().for_each(|object| cluster.put(object));
    maker
}
