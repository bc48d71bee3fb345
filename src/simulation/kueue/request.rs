//! What a Workload asks for, as Kueue adds it up.

use std::sync::Arc;

use super::{Cause, Doubt};
use crate::{
    admission::{self, Bound, Refusal, Side},
    cluster::{Amounts, Cluster, Counting, pod_total},
    model::{Kind, KueueSettings, KueueWorkload, Meta, Pod, PodSet, PodSpec, Text, annotation},
};

pub(super) struct Request {
    pub workload: Arc<KueueWorkload>,
    pub sets: Vec<SetRequest>,
    /// Why Kueue finds its pods invalid.
    pub objections: Vec<Cause>,
    pub doubts: Vec<Doubt>,
}

pub(super) struct SetRequest {
    pub name: Text,
    pub spec: Arc<PodSpec>,
    pub count: usize,
    /// The fewest pods that it may be admitted with.
    pub min_count: usize,
    /// For one pod, in thousandths.
    pub each: Vec<(Text, i128)>,
}

/// A pod of the set with the requests that Kueue counts, and Kueue's objections to them.
///
/// A LimitRange's default request comes before the container's own limit, which is the reverse of the API server.
pub fn pod_as_read(cluster: &Cluster, namespace: &Text, set: &PodSet) -> (Pod, Vec<Cause>) {
    let metadata = Meta { kind: Kind::Pod, namespace: namespace.clone(), ..Meta::default() };
    let mut pod = Pod { metadata, spec: set.template.spec.clone(), ..Pod::default() };
    if let Some(class) = cluster.runtime_classes.named(&pod.spec.runtime_class_name) {
        pod.spec_mut().overhead.fill_from(&class.overhead.pod_fixed);
    }
    let has_ranges = cluster.limit_ranges.within(namespace).next().is_some();
    let refusals = if has_ranges { admission::apply_limit_ranges(cluster, &mut pod) } else { Vec::new() };
    // Kueue checks no ratio, and no figure that is unset. The API server refuses those pods later.
    let is_checked = |refusal: &Refusal| match refusal {
        Refusal::OutOfRange(out) => {
            out.bound != Bound::Ratio
                && if out.side == Side::Request { &out.request } else { &out.limit }.is_some()
        }
        _ => true,
    };
    let mut objections: Vec<_> = refusals.into_iter().filter(is_checked).map(Cause::LimitRange).collect();
    objections.extend(defaults_above_limits(cluster, &pod, &set.template.spec));
    let spec = pod.spec_mut();
    spec.all_containers_mut()
        .for_each(|container| container.resources.requests.fill_from(&container.resources.limits));
    spec.resources.requests.fill_from(&spec.resources.limits);
    (pod, objections)
}

fn defaults_above_limits(cluster: &Cluster, pod: &Pod, written: &PodSpec) -> Vec<Cause> {
    let pairs = pod.spec.all_containers().zip(written.all_containers());
    let found = pairs.flat_map(|((container, defaulted), (_, written))| {
        written.resources.limits.iter().filter_map(move |(resource, limit)| {
            let request = defaulted
                .resources
                .requests
                .get(resource)
                .filter(|request| request.milli() > limit.milli())?;
            let range = cluster.limit_ranges.within(&pod.metadata.namespace).find(|range| {
                let mut lists = range
                    .spec
                    .limits
                    .iter()
                    .flat_map(|item| [&item.default_request, &item.default, &item.max, &item.min]);
                lists.any(|list| list.has(resource))
            })?;
            let (range, resource) = (range.metadata.reference(), resource.clone());
            Some(Cause::DefaultAboveLimit {
                range,
                container,
                resource,
                request: request.clone(),
                limit: limit.clone(),
            })
        })
    });
    found.collect()
}

/// A pod's requests, less those that Kueue's settings exclude or convert. A conversion adds a doubt.
fn counted_requests(settings: &KueueSettings, pod: &Pod, doubts: &mut Vec<Doubt>) -> Vec<(Text, i128)> {
    let (resources, total) = (&settings.resources, pod_total(pod, Counting::Requests));
    let is_converted = |name: &Text| resources.transformations.iter().any(|rule| rule.input == *name);
    if total.iter().any(|(name, _)| is_converted(name)) || !pod.spec.resource_claims.is_empty() {
        doubts.push(Doubt::ConvertedRequests);
    }
    let is_excluded = |name: &Text| {
        resources.exclude_resource_prefixes.iter().any(|prefix| name.starts_with(prefix.as_str()))
    };
    let counted = total.iter().filter(|(name, _)| !is_excluded(name) && !is_converted(name));
    counted.map(|(name, amount)| (name.clone(), amount)).collect()
}

impl Request {
    pub fn of(cluster: &Cluster, settings: &KueueSettings, workload: &Arc<KueueWorkload>) -> Self {
        let (mut sets, mut objections, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
        let namespace = &workload.metadata.namespace;
        for set in &workload.spec.pod_sets {
            let (pod, against_pod) = pod_as_read(cluster, namespace, set);
            objections.extend(against_pod);
            let count = workload.pods_left(set);
            // Kueue's own sum follows its settings, also where those cannot be read.
            let stated = workload.status.resource_requests.iter().find(|stated| stated.name == set.name);
            let each: Vec<_> = match stated.filter(|_| count > 0) {
                Some(stated) => {
                    let total = Amounts::from(&stated.resources);
                    total.iter().map(|(name, amount)| (name.clone(), amount / count as i128)).collect()
                }
                None => counted_requests(settings, &pod, &mut doubts),
            };
            let annotations = &set.template.metadata.annotations;
            let topologies = [
                annotation::REQUIRED_TOPOLOGY,
                annotation::PREFERRED_TOPOLOGY,
                annotation::UNCONSTRAINED_TOPOLOGY,
            ];
            doubts.extend(topologies.iter().any(|key| annotations.has(key)).then_some(Doubt::Topology));
            let min_count = set.min_count.unwrap_or(count).min(count);
            sets.push(SetRequest { name: set.name.clone(), spec: pod.spec, count, min_count, each });
        }
        doubts
            .extend(workload.metadata.annotations.has(annotation::ELASTIC_JOB).then_some(Doubt::ElasticJob));
        Self { workload: workload.clone(), sets, objections, doubts }
    }

    /// How many pods it can do without.
    pub fn optional_pods(&self) -> usize {
        self.sets.iter().map(|set| set.count - set.min_count).sum()
    }

    /// Each set's count with this many pods left out, in proportion to what each can do without.
    pub fn counts_without(&self, left_out: usize) -> Vec<usize> {
        let optional = self.optional_pods().max(1) as u128;
        let share = |set: &SetRequest| (set.count - set.min_count) as u128 * left_out as u128 / optional;
        self.sets.iter().map(|set| set.count - share(set) as usize).collect()
    }
}
