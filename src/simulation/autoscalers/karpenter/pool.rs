//! A NodePool with what its node class and the DaemonSets add to it, and the room within its limits.

use std::sync::Arc;

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{
    catalogue::{Catalogue, is_type_label, provider_of},
    demands::{node_terms, requests},
    requirements::{Requirements, Values},
};
use crate::{
    cluster::{Amounts, Cluster},
    model::{
        ARCH, CAPACITY_TYPE, Condition, Effect, InstanceType, Kind, Labels, NODE_POOL, NodeClass, NodePool,
        Object, PODS, Pod, Quantity, REGION, Ref, ResourceList, Text, ZONE,
    },
    simulation::{NoNode, nodes::next_daemon_pod},
    workloads::PodSlot,
};

/// The limit that counts nodes.
const NODES: &str = "nodes";
const AUTO_MODE: &str = "eks.amazonaws.com";

/// Labels that a cloud's Karpenter sets by rules of its own.
const CLOUD_LABELS: [&str; 4] = [
    "topology.k8s.aws/zone-id",
    "karpenter.k8s.aws/capacity-reservation",
    "eks.amazonaws.com/capacity-reservation",
    "kubernetes.azure.com/",
];

#[derive(Clone)]
pub struct Pool {
    pub object: Arc<NodePool>,
    pub requirements: Requirements,
    /// Why it launches nothing at all.
    pub halt: Option<NoNode>,
    /// Every DaemonSet that suits the pool counts, even against a type that it would not run on.
    pub daemons: Vec<(Ref, Pod)>,
    pub daemon_requests: Amounts,
    pub catalogue: Arc<Catalogue>,
    /// The catalogue's types, with the node class's limit on pods.
    pub types: Vec<Arc<InstanceType>>,
}

/// One of a pool's limits, and how much of it is used, in thousandths.
#[derive(Clone)]
pub struct Allowance {
    pub resource: Text,
    limit: Quantity,
    used: i128,
}

pub fn is_cloud_label(key: &str) -> bool {
    CLOUD_LABELS.iter().any(|start| key.starts_with(start))
}

pub fn node_class(cluster: &Cluster, pool: &NodePool) -> Option<Arc<NodeClass>> {
    match cluster.find(&class_ref(pool))? {
        Object::EC2NodeClass(class) | Object::AKSNodeClass(class) | Object::NodeClass(class) => Some(class),
        _ => None,
    }
}

fn class_ref(pool: &NodePool) -> Ref {
    let class = &pool.spec.template.spec.node_class_ref;
    let api_version = format_smolstr!("{}/v1", class.group);
    match Kind::of(&api_version, &class.kind) {
        Some(kind) => kind.reference("", &class.name),
        None => Ref { api_version, kind: class.kind.clone(), name: class.name.clone(), ..Ref::default() },
    }
}

impl Pool {
    pub fn of(cluster: &Cluster, object: &Arc<NodePool>, catalogue: &Arc<Catalogue>) -> Self {
        let class = node_class(cluster, object);
        let max_pods = class.as_ref().and_then(|class| class.spec.kubelet.max_pods.or(class.spec.max_pods));
        let types = catalogue.types.iter().map(|one| match max_pods {
            None => one.clone(),
            Some(most) => {
                let mut own = InstanceType::clone(one);
                own.allocatable.set(PODS, Quantity::from_scheduler_units(PODS, most));
                own.into()
            }
        });
        let mut pool = Self {
            object: object.clone(),
            requirements: requirements(object, class.as_deref(), catalogue),
            halt: halt(object, class.as_deref()),
            daemons: Vec::new(),
            daemon_requests: Amounts::default(),
            catalogue: catalogue.clone(),
            types: types.collect(),
        };
        let pods = cluster.daemon_sets.iter().filter_map(|set| {
            Some((set.metadata.reference(), next_daemon_pod(cluster, set, PodSlot::Generated)?))
        });
        pool.daemons = pods.filter(|(_, pod)| pool.suits_daemon(pod)).collect();
        pool.daemons.iter().for_each(|(_, pod)| pool.daemon_requests.add(&requests(pod)));
        pool
    }

    pub fn name(&self) -> &Text {
        &self.object.metadata.name
    }

    /// Whether its nodes get this label though the pool does not mention it.
    pub fn is_well_known(&self, key: &str) -> bool {
        match provider_of(key) {
            Some(provider) => provider == self.object.spec.template.spec.node_class_ref.group,
            None => matches!(key, ZONE | REGION | CAPACITY_TYPE) || is_type_label(key) || is_cloud_label(key),
        }
    }

    fn suits_daemon(&self, pod: &Pod) -> bool {
        let mut taints = self.object.spec.template.spec.taints.iter();
        taints.all(|taint| taint.effect == Effect::PreferNoSchedule || pod.spec.tolerates(taint))
            && node_terms(&pod.spec)
                .any(|wanted| self.requirements.conflict(&wanted, |key| self.is_well_known(key)).is_none())
    }

    /// `stand_ins` name the nodes that play NodeClaims under way, which are counted as those.
    pub fn allowances(&self, cluster: &Cluster, stand_ins: &[Text]) -> Vec<Allowance> {
        let limits = &self.object.spec.limits;
        if limits.is_empty() {
            return Vec::new();
        }
        let is_own = |labels: &Labels| labels.get(NODE_POOL) == Some(self.name());
        let nodes = cluster.nodes.iter().filter(|node| {
            is_own(&node.metadata.labels)
                && !node.metadata.is_terminating()
                && !stand_ins.contains(&node.metadata.name)
        });
        let claims = cluster.node_claims.iter().filter(|claim| {
            is_own(&claim.metadata.labels)
                && !claim.metadata.is_terminating()
                && claim.status.node_name.is_empty()
        });
        let sizes =
            nodes.map(|node| node.capacity()).chain(claims.map(|claim| &claim.status.capacity)).collect_vec();
        let allowances = limits.iter().map(|(resource, limit)| Allowance {
            resource: resource.clone(),
            limit: limit.clone(),
            used: sizes.iter().map(|capacity| charge(resource, capacity)).sum(),
        });
        allowances.collect()
    }
}

/// What one node counts against a limit, in thousandths: its whole capacity.
pub fn charge(resource: &str, capacity: &ResourceList) -> i128 {
    if resource == NODES { 1000 } else { capacity.get(resource).map_or(0, Quantity::milli) }
}

impl Allowance {
    /// What the limit would have to be for nodes of these sizes, if that is more than it is.
    pub fn passed_by(&self, sizes: &[&ResourceList]) -> Option<Quantity> {
        let needed = self.used + sizes.iter().map(|capacity| charge(&self.resource, capacity)).sum::<i128>();
        (needed > self.limit.milli()).then(|| Quantity::from_milli(&self.resource, needed))
    }

    pub fn refusal(&self, capacity: &ResourceList) -> Option<NoNode> {
        let Self { resource, limit, used } = self;
        let needed = used + charge(resource, capacity);
        (needed > limit.milli()).then(|| NoNode::Limit {
            resource: resource.clone(),
            limit: limit.clone(),
            used: *used,
            needed,
        })
    }
}

fn requirements(pool: &NodePool, class: Option<&NodeClass>, catalogue: &Catalogue) -> Requirements {
    let template = &pool.spec.template;
    let class_ref = &template.spec.node_class_ref;
    let mut labels = template.metadata.labels.clone();
    labels.set(NODE_POOL, pool.metadata.name.clone());
    labels.set(
        format_smolstr!("{}/{}", class_ref.group, class_ref.kind.to_lowercase()),
        class_ref.name.clone(),
    );
    if class_ref.group == AUTO_MODE {
        labels.set("eks.amazonaws.com/compute-type", "auto".into());
    }
    let stated = template.spec.requirements.iter().map(|own| own.requirement()).collect_vec();
    let mut all = Requirements::of(&labels, &stated);
    if let Ok(region) = catalogue.values(REGION).exactly_one() {
        all.narrow(REGION, &Values::only([region]));
    }
    if let Some(NodeClass { status, .. }) = class {
        if !status.subnets.is_empty() {
            all.narrow(ZONE, &Values::only(status.subnets.iter().map(|subnet| &subnet.zone)));
        }
        let images = status.amis.iter().chain(&status.images);
        let architectures = images.map(|image| image.requirements.iter().find(|wanted| wanted.key == ARCH));
        if let Some(each) = architectures.collect::<Option<Vec<_>>>().filter(|each| !each.is_empty()) {
            all.narrow(ARCH, &Values::only(each.iter().flat_map(|wanted| &wanted.values)));
        }
    }
    all
}

fn halt(pool: &NodePool, class: Option<&NodeClass>) -> Option<NoNode> {
    let failed = |conditions: &[Condition], name| {
        let condition = Condition::find(conditions, name).filter(|condition| condition.status != "True")?;
        Some(if condition.message.is_empty() { &condition.reason } else { &condition.message }.clone())
    };
    let of_class = class.and_then(|class| failed(&class.status.conditions, "Ready"));
    if pool.spec.replicas.is_some() {
        Some(NoNode::Static)
    } else if let Some(message) = of_class.or_else(|| failed(&pool.status.conditions, "NodeClassReady")) {
        Some(NoNode::NotReady { class: Some(class_ref(pool)), message })
    } else if pool.metadata.is_terminating() {
        Some(NoNode::NotReady { class: None, message: "it is being deleted".into() })
    } else {
        let message = ["ValidationSucceeded", "Ready"]
            .into_iter()
            .find_map(|name| failed(&pool.status.conditions, name))?;
        Some(NoNode::NotReady { class: None, message })
    }
}
