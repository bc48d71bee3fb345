//! What a pod asks of its node, once init containers, sidecars, overhead and resizes are counted.

use super::{Behaviour, Version};
use crate::model::{
    CPU, Condition, Container, ContainerStatus, MEMORY, Object, Objects, PODS, Pod, ResourceList, Resources,
    Text, scheduler_units,
};

/// Thousandths of a unit per resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(Vec<(Text, i128)>);

impl Amounts {
    pub fn get(&self, resource: &str) -> Option<i128> {
        self.0.iter().find(|(name, _)| name == resource).map(|(_, amount)| *amount)
    }

    pub fn entry(&mut self, resource: &str) -> &mut i128 {
        let at = self.0.iter().position(|(name, _)| name == resource).unwrap_or_else(|| {
            self.0.push((resource.into(), 0));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, i128)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn in_scheduler_units(&self) -> impl Iterator<Item = (&Text, i64)> {
        self.iter().map(|(name, amount)| (name, scheduler_units(name, amount)))
    }

    pub fn units(&self, resource: &str) -> i64 {
        scheduler_units(resource, self.get(resource).unwrap_or(0))
    }

    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(name, amount)| *self.entry(name) += amount);
    }

    fn with_assumed_requests(mut self) -> Self {
        for (resource, assumed) in [(CPU, 100), (MEMORY, (200 << 20) * 1000)] {
            if self.get(resource).is_none() {
                *self.entry(resource) = assumed;
            }
        }
        self
    }

    fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            let held = self.entry(name);
            *held = amount.max(*held);
        }
    }
}

impl From<&ResourceList> for Amounts {
    fn from(list: &ResourceList) -> Self {
        Self(list.iter().map(|(name, quantity)| (name.clone(), quantity.milli())).collect())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Counting {
    Requests,
    Limits,
    /// Requests, where a container without one counts as 100m cpu and 200Mi memory.
    Scoring,
}

impl Counting {
    fn of(self, resources: &Resources) -> &ResourceList {
        if self == Counting::Limits { &resources.limits } else { &resources.requests }
    }
}

fn is_resize_infeasible(pod: &Pod) -> bool {
    Condition::find(&pod.status.conditions, "PodResizePending")
        .is_some_and(|pending| pending.reason == "Infeasible")
}

/// During a resize, a pod or a container holds the larger of what it wants and what its status shows.
fn held(
    pod: &Pod,
    wanted: &Resources,
    status: Option<(&Resources, &ResourceList)>,
    counting: Counting,
) -> Amounts {
    let mut amounts = Amounts::from(counting.of(wanted));
    if let Some((actual, allocated)) = status {
        if is_resize_infeasible(pod) {
            amounts = Amounts::default();
        }
        amounts.raise_to(&counting.of(actual).into());
        if counting != Counting::Limits {
            amounts.raise_to(&allocated.into());
        }
    }
    amounts
}

/// Which of a container's amounts count while it is being resized.
#[derive(Clone, Copy)]
enum Reading {
    Largest,
    Wanted,
    Allocated,
    Actual,
}

fn one_container(
    pod: &Pod,
    container: &Container,
    statuses: &[ContainerStatus],
    counting: Counting,
    reading: Reading,
) -> Amounts {
    let status = statuses.iter().find(|status| status.name == container.name);
    let status = status.and_then(|status| Some((status.resources.as_ref()?, &status.allocated_resources)));
    let amounts = match (reading, status) {
        (Reading::Largest, _) => held(pod, &container.resources, status, counting),
        (Reading::Allocated, Some((_, allocated)))
            if counting != Counting::Limits && !allocated.is_empty() =>
        {
            allocated.into()
        }
        (Reading::Allocated | Reading::Actual, Some((actual, _))) => counting.of(actual).into(),
        _ => counting.of(&container.resources).into(),
    };
    if counting == Counting::Scoring { amounts.with_assumed_requests() } else { amounts }
}

fn total_by(pod: &Pod, counting: Counting, reading: Reading) -> Amounts {
    let amounts = |container, statuses| one_container(pod, container, statuses, counting, reading);
    let (mut running, mut start_up) = (Amounts::default(), Amounts::default());
    for container in &pod.spec.init_containers {
        if container.is_sidecar() {
            running.add(&amounts(container, &pod.status.init_container_statuses));
        } else {
            let mut beside_sidecars = amounts(container, &[]);
            beside_sidecars.add(&running);
            start_up.raise_to(&beside_sidecars);
        }
    }
    for container in &pod.spec.containers {
        match amounts(container, &pod.status.container_statuses) {
            first if running.0.is_empty() => running = first,
            further => running.add(&further),
        }
    }
    running.raise_to(&start_up);
    running
}

/// The most that the pod's containers need at any one time.
pub fn container_total(pod: &Pod, counting: Counting) -> Amounts {
    if !pod.status.is_resize_counted_by_totals {
        return total_by(pod, counting, Reading::Largest);
    }
    let mut total = total_by(pod, counting, Reading::Actual);
    total.raise_to(&total_by(pod, counting, Reading::Allocated));
    if !is_resize_infeasible(pod) {
        total.raise_to(&total_by(pod, counting, Reading::Wanted));
    }
    total
}

/// Marks the pods that are being resized, so that whatever adds up a pod's requests does so in the newer way.
pub(super) fn count_resizes_by_totals(objects: &mut Objects) {
    let is_resizing = |pod: &Pod| {
        pod.spec.all_containers().any(|(slot, container)| {
            let statuses =
                if slot.init { &pod.status.init_container_statuses } else { &pod.status.container_statuses };
            let status = statuses.iter().find(|status| status.name == container.name);
            status
                .and_then(|status| status.resources.as_ref())
                .is_some_and(|actual| *actual != container.resources)
        })
    };
    let resizing: Vec<_> =
        objects.pods.iter().filter(|pod| is_resizing(pod)).map(|pod| Pod::clone(pod)).collect();
    for mut pod in resizing {
        pod.status.is_resize_counted_by_totals = true;
        objects.insert(Object::Pod(pod.into()));
    }
}

pub fn pod_total(pod: &Pod, counting: Counting) -> Amounts {
    let mut total = container_total(pod, counting);
    // Only a version that resizes pod-level resources has them in the status.
    let status = pod.status.resources.as_deref().map(|actual| (actual, &pod.status.allocated_resources));
    let at_pod_level = held(pod, &pod.spec.resources, status, counting);
    for (resource, amount) in counting.of(&pod.spec.resources).iter() {
        *total.entry(resource) = at_pod_level.get(resource).unwrap_or(amount.milli());
    }
    for (resource, overhead) in pod.spec.overhead.iter() {
        // Overhead does not turn "no limit" into a limit.
        if counting != Counting::Limits || total.get(resource).is_some() {
            *total.entry(resource) += overhead.milli();
        }
    }
    total
}

/// What a pod that is on a node weighs in that node's score.
pub(super) fn scored_on_node(pod: &Pod, version: Version) -> Amounts {
    if version.has(Behaviour::SidecarsScored) || !pod.spec.init_containers.iter().any(Container::is_sidecar) {
        return pod_total(pod, Counting::Scoring);
    }
    // The larger of the containers alone and the start-up, in which a missing request is assumed only for a sum.
    let (mut sidecars, mut total) = (Amounts::default(), Amounts::default());
    for container in &pod.spec.containers {
        total.add(&Amounts::from(&container.resources.requests).with_assumed_requests());
    }
    for container in &pod.spec.init_containers {
        let mut running = Amounts::from(&container.resources.requests);
        running.add(&sidecars);
        total.raise_to(&running.clone().with_assumed_requests());
        if container.is_sidecar() {
            sidecars = running;
        }
    }
    total.add(&(&pod.spec.overhead).into());
    total
}

/// For two states of a pod with one spec.
pub(super) fn requests_the_same(old: &Pod, new: &Pod) -> bool {
    let is_as_specified = |pod: &Pod| {
        let mut statuses =
            pod.status.container_statuses.iter().chain(pod.status.init_container_statuses.iter());
        pod.status.resources.is_none() && statuses.all(|status| status.resources.is_none())
    };
    (is_as_specified(old) && is_as_specified(new))
        || [Counting::Requests, Counting::Scoring]
            .into_iter()
            .all(|how| pod_total(old, how) == pod_total(new, how))
}

/// One amount of `pod_total`'s requests in the scheduler's units, without the others where a sum will do.
/// Of `pods` it takes one.
pub fn pod_request(pod: &Pod, resource: &str) -> i64 {
    if resource == PODS {
        return 1;
    }
    let is_plain = pod.spec.init_containers.is_empty()
        && pod.spec.resources.requests.is_empty()
        && pod.spec.overhead.is_empty()
        && pod.status.container_statuses.iter().all(|status| status.resources.is_none());
    if !is_plain {
        return pod_total(pod, Counting::Requests).units(resource);
    }
    let amounts =
        pod.spec.containers.iter().filter_map(|container| container.resources.requests.get(resource));
    scheduler_units(resource, amounts.map(|amount| amount.milli()).sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::pod;

    #[test]
    fn counts_cpu_as_the_scheduler_does() {
        let app = "containers: [{name: app, resources: {requests: {cpu: 1}}}]";
        let init = "{name: init, resources: {requests: {cpu: 3}}}";
        let sidecar = "{name: side, restartPolicy: Always, resources: {requests: {cpu: 500m}}}";
        let resized = "containerStatuses: [{name: app, resources: {requests: {cpu: 200m}}}]";
        let infeasible = "conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]";
        for (name, fields, want) in [
            ("plain", format!("spec: {{{app}}}"), 1000),
            ("a larger init container", format!("spec: {{{app}, initContainers: [{init}]}}"), 3000),
            ("a sidecar adds", format!("spec: {{{app}, initContainers: [{sidecar}]}}"), 1500),
            (
                "a sidecar before the init",
                format!("spec: {{{app}, initContainers: [{sidecar}, {init}]}}"),
                3500,
            ),
            (
                "a sidecar after the init",
                format!("spec: {{{app}, initContainers: [{init}, {sidecar}]}}"),
                3000,
            ),
            ("overhead", format!("spec: {{{app}, overhead: {{cpu: 250m}}}}"), 1250),
            ("pod level", format!("spec: {{{app}, resources: {{requests: {{cpu: 2}}}}}}"), 2000),
            ("growing", format!("spec: {{{app}}}, status: {{{resized}}}"), 1000),
            ("cannot grow", format!("spec: {{{app}}}, status: {{{resized}, {infeasible}}}"), 200),
        ] {
            assert_eq!(pod_total(&pod(&fields), Counting::Requests).units(CPU), want, "{name}");
            assert_eq!(pod_request(&pod(&fields), CPU), want, "{name}");
        }
    }

    #[test]
    fn scoring_assumes_a_missing_request_but_not_a_zero_one() {
        let pod = pod("spec: {containers: [{name: app, resources: {requests: {cpu: 0}}}]}");
        let total = pod_total(&pod, Counting::Scoring);
        assert_eq!((total.units(CPU), total.units(MEMORY)), (0, 200 << 20));
    }
}
