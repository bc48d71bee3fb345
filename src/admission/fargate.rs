//! The pods that Fargate does not run.

use crate::{
    cluster::{Cluster, Counting, pod_total},
    model::{ARCH, COMPUTE_TYPE, CPU, LabelSelector, MEMORY, OS, Pod, PodSpec, Requirement, Text},
};

/// In thousandths. Of its 120 GiB, Fargate keeps 256 MiB for itself.
const LARGEST: [(&str, i128); 2] = [(CPU, 16_000), (MEMORY, ((120 << 30) - (256 << 20)) * 1000)];

#[derive(Clone, Debug, PartialEq)]
pub enum FargateLimit {
    /// In thousandths.
    TooLarge {
        resource: &'static str,
        wanted: i128,
        most: i128,
    },
    /// An extended resource, such as a GPU.
    Resource(Text),
    Setting(&'static str),
    /// A label by which the pod's node selector or affinity rules Fargate's nodes out.
    NodeLabel(Text),
}

/// The labels that all of Fargate's nodes have alike.
pub const FARGATE_LABELS: [(&str, &str); 5] = [
    (COMPUTE_TYPE, "fargate"),
    (OS, "linux"),
    (ARCH, "amd64"),
    ("beta.kubernetes.io/os", "linux"),
    ("beta.kubernetes.io/arch", "amd64"),
];

fn unmet_node_label(spec: &PodSpec) -> Option<Text> {
    let is_unmet = |wanted: &Requirement| {
        // Where the node comes up is not known, so any place will do.
        let is_place = ["/zone", "/region", "/zone-id"].iter().any(|end| wanted.key.ends_with(end));
        let value =
            FARGATE_LABELS.iter().find(|(key, _)| wanted.key == *key).map(|(_, value)| Text::from(*value));
        !is_place && !wanted.accepts(value.as_ref())
    };
    let of_affinity = || {
        let terms = &spec.affinity().node_affinity.required.as_ref()?.node_selector_terms;
        let unmet = terms.iter().map(|term| term.match_expressions.iter().find(|wanted| is_unmet(wanted)));
        // One term that is met is enough.
        unmet.collect::<Option<Vec<_>>>()?.first().map(|wanted| wanted.key.clone())
    };
    LabelSelector::of(&spec.node_selector)
        .requirements()
        .find(is_unmet)
        .map(|wanted| wanted.key)
        .or_else(of_affinity)
}

/// None for a pod that Fargate runs, and for one that is not meant for it.
pub fn fargate_limit(cluster: &Cluster, pod: &Pod) -> Option<FargateLimit> {
    if !pod.spec.is_for_fargate() {
        return None;
    }
    let (requests, spec) = (pod_total(pod, Counting::Requests), &pod.spec);
    let too_large = LARGEST.into_iter().find_map(|(resource, most)| {
        let wanted = requests.get(resource).filter(|wanted| *wanted > most)?;
        Some(FargateLimit::TooLarge { resource, wanted, most })
    });
    let containers = || spec.all_containers().map(|(_, container)| container);
    let is_ebs = |driver: &str| driver.starts_with("ebs.csi.") || driver == "kubernetes.io/aws-ebs";
    let mut claims = pod.claim_names().filter_map(|name| cluster.claims.get(&pod.metadata.namespace, &name));
    let settings = [
        (spec.host_network, "hostNetwork"),
        (containers().flat_map(|container| &container.ports).any(|port| port.host_port > 0), "a hostPort"),
        (
            containers().any(|container| container.security().privileged == Some(true)),
            "a privileged container",
        ),
        (spec.volumes.iter().any(|volume| volume.host_path.is_some()), "a hostPath volume"),
        (
            claims.any(|claim| {
                cluster.storage_classes.named(claim.class()).is_some_and(|class| is_ebs(&class.provisioner))
            }),
            "an EBS volume",
        ),
    ];
    too_large
        .or_else(|| {
            spec.extended_resources()
                .find(|resource| !resource.starts_with("vpc.amazonaws.com/"))
                .cloned()
                .map(FargateLimit::Resource)
        })
        .or_else(|| {
            settings
                .into_iter()
                .find_map(|(is_set, setting)| is_set.then_some(FargateLimit::Setting(setting)))
        })
        .or_else(|| unmet_node_label(spec).map(FargateLimit::NodeLabel))
}
