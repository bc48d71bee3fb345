//! Published devices by node, each with the claim that holds it.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::multimap::SharedMap;
use crate::model::{
    Device, DeviceAttribute, DeviceTaintRule, NodeSelector, Objects, ResourceClaim, ResourceSlice,
    ResourceSliceSpec, Text, qualified,
};

#[derive(Clone)]
pub struct PublishedDevice {
    pub slice: Arc<ResourceSlice>,
    pub index: usize,
    pub holder: Option<Arc<ResourceClaim>>,
    /// Whether all the slices of its pool have been published.
    pub whole_pool: bool,
    /// The DeviceTaintRules that select it. They leave no mark on the slice.
    pub taint_rules: Vec<Arc<DeviceTaintRule>>,
}

/// A list that has not changed keeps its address, by which answers about it are remembered.
pub type Devices = Arc<Vec<PublishedDevice>>;

#[derive(Clone, Default)]
pub struct DeviceIndex {
    /// Under the empty name are those that several nodes reach.
    by_node: SharedMap<Text, Devices>,
    /// For each driver and pool, its keys in `by_node`.
    by_pool: Arc<FxHashMap<(Text, Text), Vec<Text>>>,
}

impl PublishedDevice {
    pub fn device(&self) -> &Device {
        &self.slice.spec.devices[self.index]
    }

    pub fn attribute(&self, name: &str) -> Option<&DeviceAttribute> {
        let driver = &self.slice.spec.driver;
        let mut attributes = self.device().attributes.iter();
        attributes.find(|(key, _)| qualified(driver, key) == qualified(driver, name)).map(|(_, value)| value)
    }

    /// Where it can be used: on the named node, on the selected ones, or everywhere.
    pub fn reach(&self) -> (&Text, &Option<NodeSelector>, bool) {
        let (slice, device) = (&self.slice.spec, self.device());
        if slice.per_device_node_selection {
            (&device.node_name, &device.node_selector, device.all_nodes)
        } else {
            (&slice.node_name, &slice.node_selector, slice.all_nodes)
        }
    }

    fn key(&self) -> Text {
        if let (name, None, false) = self.reach() { name.clone() } else { Text::default() }
    }
}

impl DeviceIndex {
    /// Only the newest generation of a pool counts.
    pub(super) fn of(objects: &Objects) -> Self {
        let pool_of =
            |ResourceSliceSpec { driver, pool, .. }: &ResourceSliceSpec| (driver.clone(), pool.name.clone());
        let generations = objects.resource_slices.iter().into_group_map_by(|slice| pool_of(&slice.spec));
        let (mut index, mut by_pool) = (Self::default(), FxHashMap::<_, Vec<Text>>::default());
        for slice in objects.resource_slices.iter() {
            let pool = &slice.spec.pool;
            let newest =
                generations[&pool_of(&slice.spec)].iter().map(|other| other.spec.pool.generation).max_set();
            for at in (0..slice.spec.devices.len()).filter(|_| newest[0] == pool.generation) {
                let whole_pool = newest.len() >= pool.resource_slice_count;
                let rules = objects.device_taint_rules.iter();
                let taint_rules = rules
                    .filter(|rule| rule.selects(&slice.spec, &slice.spec.devices[at]))
                    .cloned()
                    .collect();
                let device = PublishedDevice {
                    slice: slice.clone(),
                    index: at,
                    holder: None,
                    whole_pool,
                    taint_rules,
                };
                let (key, keys) = (device.key(), by_pool.entry(pool_of(&slice.spec)).or_default());
                if !keys.contains(&key) {
                    keys.push(key.clone());
                }
                Arc::make_mut(index.by_node.entry(key).or_default()).push(device);
            }
        }
        index.by_pool = by_pool.into();
        objects.resource_claims.iter().for_each(|claim| index.hold(claim, true));
        index
    }

    /// Gives a claim its allocated devices, or takes them back.
    pub(super) fn hold(&mut self, claim: &Arc<ResourceClaim>, holds: bool) {
        let results = claim.status.allocation.iter().flat_map(|allocation| &allocation.devices.results);
        for held in results.filter(|held| !held.admin_access) {
            let is_it = |one: &PublishedDevice| {
                let ResourceSliceSpec { driver, pool, .. } = &one.slice.spec;
                (driver, &pool.name, &one.device().name) == (&held.driver, &held.pool, &held.device)
                    && (holds || one.holder.as_ref().is_some_and(|holder| Arc::ptr_eq(holder, claim)))
            };
            for key in self.by_pool.get(&(held.driver.clone(), held.pool.clone())).into_iter().flatten() {
                if let Some(at) = self.by_node[key].iter().position(is_it) {
                    Arc::make_mut(&mut self.by_node[key])[at].holder = holds.then(|| claim.clone());
                }
            }
        }
    }

    pub fn local(&self, node: &str) -> Option<&Devices> {
        self.by_node.get(node)
    }

    pub fn shared(&self) -> Option<&Devices> {
        self.by_node.get("")
    }
}
