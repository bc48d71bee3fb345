//! The instance types that Karpenter may launch: all of them from a file, or those that the cluster shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;

use crate::{
    cluster::Cluster,
    model::{
        ARCH, CAPACITY_TYPE, INSTANCE_TYPE, InstanceType, Labels, MEMORY, NODE_POOL, OS, Offering, REGION,
        ResourceList, Text, ZONE,
    },
    sorting::{OrderSlice, Ordered},
};

/// How each provider's labels for an instance type begin, after its API group.
const TYPE_LABEL_STARTS: [&str; 2] = ["instance-", "sku-"];
const PROVIDERS: [&str; 4] =
    ["karpenter.k8s.aws", "eks.amazonaws.com", "karpenter.azure.com", "karpenter.kwok.sh"];

pub struct Catalogue {
    /// The smallest first.
    pub types: Vec<Arc<InstanceType>>,
    /// No other type or offering exists.
    pub is_complete: bool,
    /// Each value that a type or an offering has, by label.
    values: BTreeMap<Text, BTreeSet<Text>>,
}

/// The provider whose label for an instance type this is.
pub fn provider_of(key: &str) -> Option<&str> {
    let (group, name) = key.split_once('/')?;
    (PROVIDERS.contains(&group) && TYPE_LABEL_STARTS.iter().any(|start| name.starts_with(start)))
        .then_some(group)
}

pub fn is_type_label(key: &str) -> bool {
    matches!(key, INSTANCE_TYPE | ARCH | OS | "node.kubernetes.io/windows-build")
        || provider_of(key).is_some()
}

impl Catalogue {
    /// `zones` are those of the node classes' subnets.
    pub fn of(cluster: &Cluster, mut zones: BTreeSet<Text>) -> Self {
        let labelled = |key: &str| {
            let topology = cluster.node_index.topology(key);
            topology
                .labelled
                .iter()
                .filter_map(|node| topology.value_of(node))
                .cloned()
                .collect::<BTreeSet<_>>()
        };
        zones.extend(labelled(ZONE));
        let mut types = match &cluster.instance_types {
            Some(listed) => listed.iter().map(|listed| in_zones(listed, &zones)).collect(),
            None => seen_types(cluster),
        };
        types.order_by_cached_key(|one| (size(one), one.name.clone()));

        let mut values = BTreeMap::from([(Text::from(REGION), labelled(REGION))]);
        let mut note = |key: &str, value: &Text| values.entry(key.into()).or_default().insert(value.clone());
        for one in &types {
            one.labels.iter().for_each(|(key, value)| _ = note(key, value));
            for offering in &one.offerings {
                note(ZONE, &offering.zone);
                note(CAPACITY_TYPE, &offering.capacity_type);
            }
        }
        Self {
            types: types.into_iter().map(Arc::new).collect(),
            is_complete: cluster.instance_types.is_some(),
            values,
        }
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &Text> {
        self.values.get(key).into_iter().flatten()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<InstanceType>> {
        self.types.iter().find(|one| one.name == name)
    }
}

fn size(one: &InstanceType) -> [i128; 2] {
    [crate::model::CPU, MEMORY].map(|resource| one.capacity.get(resource).map_or(0, |amount| amount.milli()))
}

fn in_zones(listed: &InstanceType, zones: &BTreeSet<Text>) -> InstanceType {
    let offerings = listed.offerings.iter().flat_map(|offering| {
        let own = if offering.zone.is_empty() && !zones.is_empty() {
            zones.iter().collect()
        } else {
            vec![&offering.zone]
        };
        own.into_iter().map(|zone| Offering { zone: zone.clone(), ..offering.clone() })
    });
    InstanceType { offerings: offerings.collect(), ..listed.clone() }
}

/// From Karpenter's own nodes and NodeClaims, each with only the offerings that it is seen in.
fn seen_types(cluster: &Cluster) -> Vec<InstanceType> {
    let real = cluster.all_nodes().clone().minus(&cluster.pretended);
    let nodes = real.iter().map(|node| cluster.node(node));
    let nodes = nodes.map(|node| (&node.metadata.labels, &node.status.capacity, &node.status.allocatable));
    let claims = cluster.node_claims.iter();
    let claims =
        claims.map(|claim| (&claim.metadata.labels, &claim.status.capacity, &claim.status.allocatable));
    let machines = nodes
        .chain(claims)
        .filter(|(labels, _, allocatable)| labels.has(NODE_POOL) && !allocatable.is_empty());
    let by_type =
        machines.filter_map(|machine| Some((machine.0.get(INSTANCE_TYPE)?, machine))).into_group_map();
    let types = by_type.into_iter().filter_map(|(name, machines)| {
        let offering = |labels: &Labels| {
            let [zone, capacity_type] =
                [ZONE, CAPACITY_TYPE].map(|key| labels.get(key).cloned().unwrap_or_default());
            (zone, capacity_type)
        };
        let offerings = machines.iter().map(|(labels, ..)| offering(labels)).ordered().dedup();
        // A node whose device plugin has not started shows fewer resources, and memory differs a little.
        let rank = |list: &ResourceList| {
            let present = list.iter().filter(|(_, amount)| amount.milli() > 0).count();
            (std::cmp::Reverse(present), list.get(MEMORY).map(|amount| amount.milli()))
        };
        let (labels, capacity, allocatable) =
            *machines.iter().min_by_key(|(.., allocatable)| rank(allocatable))?;
        let own = labels.iter().filter(|(key, _)| is_type_label(key));
        Some(InstanceType {
            name: name.clone(),
            labels: own.map(|(key, value)| (key.clone(), value.clone())).collect(),
            capacity: if capacity.is_empty() { allocatable } else { capacity }.clone(),
            allocatable: allocatable.clone(),
            offerings: offerings
                .map(|(zone, capacity_type)| Offering { zone, capacity_type, price: None })
                .collect(),
        })
    });
    types.collect()
}
