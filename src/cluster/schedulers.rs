//! Which scheduler a new pod gets, and whether any answers to the name that a pod asks for.

use std::collections::BTreeSet;

use super::{Cluster, ProfileSource, profiles::BATCH_SCHEDULERS, spelling};
use crate::model::{
    Condition, DEFAULT_SCHEDULER, FARGATE_SCHEDULER, GKE_PACKING_SCHEDULER, Kind, Pod, PodGroup, PodSpec,
    Text,
};

/// A scheduler retries a pod at least this often, so by then it has bound each pod or reported why it cannot.
pub const RETRY_SECONDS: i64 = 300;

/// These are part of a control plane, so none of them is ever called missing.
const BUILT_IN: [&str; 4] = [DEFAULT_SCHEDULER, GKE_PACKING_SCHEDULER, FARGATE_SCHEDULER, AKS_SCHEDULER];

const AKS_SCHEDULER: &str = "aks-system";

/// What the pods show of the schedulers.
#[derive(Default)]
pub(super) struct SchedulerSigns {
    /// The scheduler names, besides the default, under which a pod has been bound or refused.
    answered: BTreeSet<Text>,
    /// The scheduler names under which a pod has waited too long without being bound or refused.
    silent: BTreeSet<Text>,
    is_gke_packing: bool,
    /// The namespaces all of whose pods are on Fargate.
    fargate_namespaces: BTreeSet<Text>,
}

impl Cluster {
    pub(super) fn find_scheduler_signs(&self) -> SchedulerSigns {
        let mut signs = SchedulerSigns::default();
        let others = self.pods.iter().filter(|pod| pod.spec.scheduler() != DEFAULT_SCHEDULER);
        let (mut has_gke_name, mut on_fargate) = (false, BTreeSet::new());
        for pod in others {
            match pod.spec.scheduler() {
                GKE_PACKING_SCHEDULER => has_gke_name = true,
                FARGATE_SCHEDULER => _ = on_fargate.insert(&pod.metadata.namespace),
                _ if !pod.is_active() => {}
                name if pod.is_bound() || self.is_refused_by_scheduler(pod) => {
                    _ = signs.answered.insert(name.into())
                }
                name if self.shows_silence(pod) => _ = signs.silent.insert(name.into()),
                _ => {}
            }
        }
        let is_ordinary =
            |pod: &Pod| pod.is_active() && !pod.is_mirror() && !pod.owner_behaviour().runs_on_each_node();
        // Pods keep the name after the profile has been switched off, so the newest decides.
        signs.is_gke_packing = has_gke_name && {
            let named = self.pods.iter().filter(|pod| {
                is_ordinary(pod) && [DEFAULT_SCHEDULER, GKE_PACKING_SCHEDULER].contains(&pod.spec.scheduler())
            });
            let newest = named
                .map(|pod| (pod.metadata.creation_timestamp, pod.spec.scheduler() == GKE_PACKING_SCHEDULER))
                .max();
            newest.is_some_and(|(_, has_name)| has_name)
        };
        let is_all_on_fargate =
            |home: &&Text| self.pods.within(home).all(|pod| pod.spec.is_for_fargate() || !is_ordinary(pod));
        signs.fargate_namespaces = on_fargate.into_iter().filter(is_all_on_fargate).cloned().collect();
        signs
    }

    /// Whether a pod that has been neither bound nor refused shows that no such scheduler runs.
    fn shows_silence(&self, pod: &Pod) -> bool {
        let sees_all_pods = self.coverage.knows_all(Kind::Pod);
        // The newest object in files without a time may be of any age.
        let is_of_unknown_age = self.coverage.lacks_time && pod.metadata.creation_timestamp == Some(self.now);
        pod.spec.scheduling_gates.is_empty()
            && match self.is_batch_work(pod) {
                // A queue holds pods without reporting on them, and the signs of its scheduler may be in another namespace.
                true => sees_all_pods && self.has_waited_long(pod),
                false => self.has_waited_long(pod) || (sees_all_pods && is_of_unknown_age),
            }
    }

    /// Whether the pod is in a gang or a queue, or asks for a scheduler that has them.
    pub fn is_batch_work(&self, pod: &Pod) -> bool {
        pod.group().is_some()
            || pod.batch_queue().is_some()
            || BATCH_SCHEDULERS.contains(&pod.spec.scheduler())
    }

    fn is_refused_by_scheduler(&self, pod: &Pod) -> bool {
        match Condition::find(&pod.status.conditions, "PodScheduled") {
            Some(condition) => condition.status == "False" && condition.reason != "SchedulingGated",
            None => {
                self.latest_event(&pod.metadata, |event| {
                    event.reason == "FailedScheduling" && !event.is_karpenters()
                })
                .is_some()
                    || self.group_of(pod).is_some_and(|group| group.refusal().is_some())
            }
        }
    }

    pub fn has_waited_long(&self, pod: &Pod) -> bool {
        pod.metadata.creation_timestamp.is_some_and(|time| self.seconds_since(time) > RETRY_SECONDS)
    }

    /// The pod's group, where that is an object that was read.
    pub fn group_of(&self, pod: &Pod) -> Option<&PodGroup> {
        let (name, kind) = pod.group()?;
        let groups = if kind? == Kind::VolcanoPodGroup { &self.volcano_groups } else { &self.kai_groups };
        groups.get(&pod.metadata.namespace, name).map(|group| &**group)
    }

    /// The batch scheduler's queue, as the pod's group or else the pod names it.
    pub fn queue_of<'a>(&'a self, pod: &'a Pod) -> Option<&'a Text> {
        self.group_of(pod)
            .map(|group| &group.spec.queue)
            .filter(|queue| !queue.is_empty())
            .or(pod.batch_queue())
    }

    /// The name that the cloud's webhook would give a new pod that asks for the default scheduler, going by other pods.
    pub fn scheduler_by_webhook(&self, pod: &Pod) -> Option<&'static str> {
        let SchedulerSigns { is_gke_packing, fargate_namespaces, .. } = &*self.scheduler_signs;
        let is_for_fargate = fargate_namespaces.contains(&pod.metadata.namespace)
            && !pod.owner_behaviour().runs_on_each_node();
        let name =
            is_for_fargate.then_some(FARGATE_SCHEDULER).or(is_gke_packing.then_some(GKE_PACKING_SCHEDULER))?;
        (pod.spec.scheduler() == DEFAULT_SCHEDULER && !self.has_dry_run_of(&pod.metadata)).then_some(name)
    }

    fn scheduler_names(&self) -> impl Iterator<Item = &str> {
        BUILT_IN
            .into_iter()
            .chain(self.profiles.names())
            .chain(self.scheduler_signs.answered.iter().map(Text::as_str))
    }

    /// Whether a scheduler of this name is known to run. One that has placed no pod yet is recognised by a
    /// workload of its name, such as `volcano-scheduler` for `volcano`.
    pub fn shows_scheduler(&self, name: &str) -> bool {
        let runs_scheduler = |pod: &Pod| {
            pod.is_ready() && pod.metadata.name.starts_with(name) && pod.metadata.name.contains("scheduler")
        };
        let is_shown_by_name = match name {
            FARGATE_SCHEDULER => self.has_provider("aws:") || self.has_bound_pod_of(name),
            GKE_PACKING_SCHEDULER => self.is_gke() || self.has_bound_pod_of(name),
            AKS_SCHEDULER => self.is_aks() || self.has_bound_pod_of(name),
            // A scheduler that has placed pods may have stopped since.
            _ => {
                self.scheduler_names().any(|known| known == name)
                    && !self.scheduler_signs.silent.contains(name)
            }
        };
        is_shown_by_name || self.pods.iter().any(|pod| runs_scheduler(pod))
    }

    fn has_bound_pod_of(&self, scheduler: &str) -> bool {
        self.pods.iter().any(|pod| pod.is_bound() && !pod.is_simulated() && pod.spec.scheduler() == scheduler)
    }

    /// The scheduler of which this name is a near miss.
    pub fn scheduler_meant(&self, name: &str) -> Option<&str> {
        spelling::closest(name, self.scheduler_names())
    }

    /// False only where the name looks like a typo, or where its pods have long been neither bound nor refused.
    pub fn has_scheduler(&self, name: &str) -> bool {
        self.scheduler_names().any(|known| known == name)
            || (!self.scheduler_signs.silent.contains(name) && self.scheduler_meant(name).is_none())
            || self.shows_scheduler(name)
    }

    /// Whether its scheduler has rules of its own that are not modelled.
    pub fn has_unknown_scheduler(&self, spec: &PodSpec) -> bool {
        match self.profile(spec).source {
            ProfileSource::Upstream => !BUILT_IN.contains(&spec.scheduler()),
            ProfileSource::BatchScheduler => true,
            _ => false,
        }
    }

    /// Whether a gang or a queue can hold the pod even though it fits a node.
    pub fn may_be_held_back(&self, pod: &Pod) -> bool {
        pod.group().is_some() || self.has_unknown_scheduler(&pod.spec)
    }
}
