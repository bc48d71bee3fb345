//! The pod, and the claims, that a controller makes from its template.

use smol_str::{ToSmolStr, format_smolstr};

use crate::{
    cluster::{Cluster, NodeSet},
    model::*,
};

/// What tells a new pod from its siblings.
#[derive(Clone, Debug, PartialEq)]
pub enum PodSlot {
    Named(Text),
    /// A StatefulSet's pod.
    Ordinal(usize),
    /// A DaemonSet's pod.
    OnNode(Text),
}

impl PodSlot {
    /// That of the pod with which `maker` would replace this one.
    pub fn of(maker: &Workload, old: &Pod) -> Self {
        let own = match maker.kind() {
            Kind::StatefulSet => old.ordinal().map(Self::Ordinal),
            Kind::DaemonSet => old.daemon_node().cloned().map(Self::OnNode),
            _ => None,
        };
        own.unwrap_or_else(|| Self::Named(format_smolstr!("{}-new", old.metadata.name)))
    }
}

/// The pod as its controller sends it to the API server, before admission.
pub fn new_pod(maker: &Workload, identity: &PodSlot) -> Pod {
    let template = &maker.spec.template;
    let mut pod = Pod {
        metadata: Meta {
            kind: Kind::Pod,
            namespace: maker.metadata.namespace.clone(),
            labels: template.metadata.labels.clone(),
            owner_references: [maker.metadata.as_controller()].into(),
            ..Meta::default()
        },
        node: template.spec.node_name.clone(),
        spec: template.spec.clone(),
        status: PodStatus { phase: Phase::Pending, ..PodStatus::default() },
    };
    if pod.is_bound() {
        pod.spec_mut().node_name = Text::default();
    }
    match identity {
        PodSlot::Named(name) => pod.metadata.name = name.clone(),
        PodSlot::Ordinal(ordinal) => give_ordinal(&mut pod, maker, *ordinal),
        PodSlot::OnNode(node) => {
            pod.metadata.name = format_smolstr!("{}-{node}", maker.metadata.name);
            let spec = pod.spec_mut();
            add_daemon_tolerations(spec);
            // The controller has already applied the template's own terms, and drops them.
            let match_fields = vec![Requirement::equals("metadata.name", node)];
            let node_selector_terms = vec![NodeSelectorTerm { match_fields, match_expressions: Vec::new() }];
            spec.affinity.get_or_insert_default().node_affinity.required =
                Some(NodeSelector { node_selector_terms });
        }
    }
    pod
}

fn give_ordinal(pod: &mut Pod, set: &Workload, ordinal: usize) {
    let name = set.pod_name(ordinal);
    let labels = &mut pod.metadata.labels;
    labels.set("statefulset.kubernetes.io/pod-name", name.clone());
    labels.set("apps.kubernetes.io/pod-index", ordinal.to_smolstr());
    if !set.status.update_revision.is_empty() {
        labels.set(CONTROLLER_REVISION_HASH, set.status.update_revision.clone());
    }
    let templates = &set.spec.volume_claim_templates;
    let claimed = templates.iter().map(|template| Volume {
        name: template.metadata.name.clone(),
        persistent_volume_claim: Some(ClaimSource { claim_name: claim_name(template, &name) }),
        ..Volume::default()
    });
    let volumes = &mut pod.spec_mut().volumes;
    volumes.retain(|volume| templates.iter().all(|template| template.metadata.name != volume.name));
    volumes.splice(..0, claimed);
    pod.metadata.name = name;
}

fn claim_name(template: &Claim, pod: &str) -> Text {
    format_smolstr!("{}-{pod}", template.metadata.name)
}

fn add_daemon_tolerations(spec: &mut PodSpec) {
    let always = [
        (NOT_READY, Effect::NoExecute),
        (UNREACHABLE, Effect::NoExecute),
        ("node.kubernetes.io/disk-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/memory-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/pid-pressure", Effect::NoSchedule),
        (UNSCHEDULABLE, Effect::NoSchedule),
    ];
    let network = spec.host_network.then_some(("node.kubernetes.io/network-unavailable", Effect::NoSchedule));
    for (key, effect) in always.into_iter().chain(network) {
        let added = Toleration {
            key: key.into(),
            operator: TolerationOperator::Exists,
            effect,
            ..Toleration::default()
        };
        let same = |own: &&mut Toleration| {
            (&own.key, &own.operator, &own.effect) == (&added.key, &added.operator, &added.effect)
        };
        match spec.tolerations.iter_mut().find(same) {
            Some(own) => *own = added,
            None => spec.tolerations.push(added),
        }
    }
}

/// The claims that would be created for a pod: a StatefulSet's, and those of ephemeral volumes, which the pod owns.
pub fn new_claims(cluster: &Cluster, maker: &Workload, pod: &Pod) -> Vec<Claim> {
    let Meta { name: pod_name, namespace, .. } = &pod.metadata;
    let of_the_set = (maker.spec.volume_claim_templates.iter())
        .map(|template| (claim_name(template, pod_name), template, None));
    let ephemeral = pod.spec.volumes.iter().filter_map(|volume| {
        let template = &volume.ephemeral.as_ref()?.volume_claim_template;
        Some((volume.claim_name(pod_name)?, template, Some(pod.metadata.as_controller())))
    });
    let absent =
        of_the_set.chain(ephemeral).filter(|(name, ..)| cluster.claims.get(namespace, name).is_none());
    absent
        .map(|(name, template, owner)| {
            let metadata = Meta {
                kind: Kind::PersistentVolumeClaim,
                name,
                namespace: namespace.clone(),
                owner_references: owner.into_iter().collect(),
                ..template.metadata.clone()
            };
            with_default_class(
                cluster,
                Claim {
                    metadata,
                    spec: template.spec.clone(),
                    status: PhaseOnly { phase: "Pending".into() },
                },
            )
        })
        .collect()
}

/// A new claim as admission leaves it.
pub fn with_default_class(cluster: &Cluster, mut claim: Claim) -> Claim {
    if claim.spec.storage_class_name.is_none() && claim.class().is_empty() {
        claim.spec.storage_class_name = default_storage_class(cluster);
    }
    claim
}

/// Of several defaults the newest wins, then the first by name.
fn default_storage_class(cluster: &Cluster) -> Option<Text> {
    let classes = cluster.storage_classes.iter().filter(|class| class.is_default());
    classes
        .map(|class| &class.metadata)
        .min_by_key(|class| std::cmp::Reverse(class.creation_timestamp))
        .map(|class| class.name.clone())
}

/// The nodes on which a DaemonSet creates a pod. Free room plays no part.
pub fn daemon_nodes(cluster: &Cluster, daemon_set: &Workload) -> NodeSet {
    let mut spec = PodSpec::clone(&daemon_set.spec.template.spec);
    add_daemon_tolerations(&mut spec);
    let nodes = cluster.node_index.allowed_for(&spec).minus(&cluster.node_index.tainted_against(&spec));
    nodes.filter(|node| spec.node_name.is_empty() || *cluster.node_name(node) == spec.node_name)
}
