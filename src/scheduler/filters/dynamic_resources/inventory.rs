//! The devices that each node can reach, and the claims that hold them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    cluster::{Cluster, NodeId, NodeSet},
    model::{
        Device, DeviceAttribute, NodeSelector, ResourceClaim, ResourceSlice, ResourceSliceSpec, Text,
        qualified,
    },
};

/// One published device.
#[derive(Clone, Copy)]
pub struct PublishedDevice<'a> {
    pub slice: &'a Arc<ResourceSlice>,
    pub index: usize,
    pub holder: Option<&'a Arc<ResourceClaim>>,
    /// Whether all the slices of its pool have been published.
    pub whole_pool: bool,
}

impl<'a> PublishedDevice<'a> {
    pub fn device(self) -> &'a Device {
        &self.slice.spec.devices[self.index]
    }

    pub fn attribute(self, name: &str) -> Option<&'a DeviceAttribute> {
        let driver = &self.slice.spec.driver;
        let mut attributes = self.device().attributes.iter();
        attributes.find(|(own, _)| qualified(driver, own) == qualified(driver, name)).map(|(_, value)| value)
    }

    /// Where it can be used: on the named node, on the selected ones, or everywhere.
    pub fn reach(self) -> (&'a Text, &'a Option<NodeSelector>, bool) {
        let (slice, device) = (&self.slice.spec, self.device());
        if slice.per_device_node_selection {
            (&device.node_name, &device.node_selector, device.all_nodes)
        } else {
            (&slice.node_name, &slice.node_selector, slice.all_nodes)
        }
    }
}

#[derive(Default)]
pub struct Inventory<'a> {
    local: FxHashMap<NodeId, Vec<PublishedDevice<'a>>>,
    /// Devices that several nodes reach, which are not listed once for each.
    shared: Vec<(NodeSet, PublishedDevice<'a>)>,
}

impl<'a> Inventory<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let mut holders = FxHashMap::default();
        for claim in cluster.resource_claims.iter() {
            let results = claim.status.allocation.iter().flat_map(|allocation| &allocation.devices.results);
            for held in results.filter(|held| !held.admin_access) {
                holders.insert((&held.driver, &held.pool, &held.device), claim);
            }
        }
        // Per pool, its newest generation and how many slices that has.
        let mut pools = FxHashMap::<_, (i64, usize)>::default();
        for ResourceSliceSpec { driver, pool, .. } in cluster.resource_slices.iter().map(|slice| &slice.spec)
        {
            let newest = pools.entry((driver, &pool.name)).or_insert((pool.generation, 0));
            *newest = (*newest).max((pool.generation, 0));
            newest.1 += usize::from(newest.0 == pool.generation);
        }
        let mut inventory = Self::default();
        for slice in cluster.resource_slices.iter() {
            let ResourceSliceSpec { driver, pool, devices, .. } = &slice.spec;
            let (generation, slices) = pools[&(driver, &pool.name)];
            for (index, device) in devices.iter().enumerate().filter(|_| generation == pool.generation) {
                let holder = holders.get(&(driver, &pool.name, &device.name)).copied();
                let whole_pool = slices >= pool.resource_slice_count;
                inventory.add(cluster, PublishedDevice { slice, index, holder, whole_pool });
            }
        }
        inventory
    }

    fn add(&mut self, cluster: &Cluster, offer: PublishedDevice<'a>) {
        match offer.reach() {
            (_, Some(selector), _) => self.shared.push((cluster.node_index.matching(selector), offer)),
            (_, _, true) => self.shared.push((cluster.all_nodes().clone(), offer)),
            (name, ..) => {
                if let Some(node) = cluster.node_index.id(name) {
                    self.local.entry(node).or_default().push(offer);
                }
            }
        }
    }

    pub fn on(&self, node: NodeId) -> Vec<PublishedDevice<'a>> {
        let shared = self.shared.iter().filter(|(nodes, _)| nodes.contains(node)).map(|(_, offer)| offer);
        self.local.get(&node).into_iter().flatten().chain(shared).copied().collect()
    }
}
