//! Picks the instance type and offering of a planned node.

use std::{
    cmp::{Ordering, Reverse},
    sync::Arc,
};

use super::{
    PlannedNode,
    catalogue::{is_type_label, provider_of},
    demands::{Demands, relaxations, requests},
    pool::charge,
    requirements::{ALIASES, Values},
};
use crate::{
    cluster::Cluster,
    model::{CAPACITY_TYPE, InstanceType, Labels, Node, OS, Offering, Pod, ZONE},
    simulation::NodeTemplate,
};

/// Offerings without a price come last, and in the catalogue's order: the smallest first.
fn by_price(a: &Offering, b: &Offering) -> Ordering {
    a.price.unwrap_or(f64::INFINITY).total_cmp(&b.price.unwrap_or(f64::INFINITY))
}

impl PlannedNode {
    /// The cheapest type, in each offering of that price.
    pub(super) fn cheapest(&self, cluster: &Cluster) -> Vec<NodeTemplate> {
        let (allows, mut cheapest) = (self.allows_offering(), Vec::<(&Arc<InstanceType>, &Offering)>::new());
        for (one, offering) in
            self.types.iter().flat_map(|one| one.offerings.iter().map(move |offering| (one, offering)))
        {
            // The price is quicker to compare than the labels are.
            let order = cheapest.first().map_or(Ordering::Less, |(_, known)| by_price(offering, known));
            if order.is_le() && allows(offering) {
                if order.is_lt() {
                    cheapest.clear();
                }
                cheapest.push((one, offering));
            }
        }
        let alike = cheapest.iter().filter(|(one, _)| one.name == cheapest[0].0.name);
        alike.map(|(one, offering)| self.template(cluster, one, offering)).collect()
    }

    /// The node that takes most pods like this one and, as far as it can, suits the others that wait.
    pub(in crate::simulation) fn roomiest<'a>(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        others: impl Iterator<Item = &'a Pod>,
    ) -> Option<NodeTemplate> {
        let shared =
            others.fold(self.clone(), |node, other| node.shared_with(cluster, other).unwrap_or(node));
        let each = requests(pod);
        let room = |one: &InstanceType| {
            let counts = each.iter().filter(|(_, wanted)| *wanted > 0);
            counts
                .map(|(resource, wanted)| one.allocatable.get(resource).map_or(0, |has| has.milli() / wanted))
                .min()
        };
        let one = shared.types.iter().min_by_key(|one| Reverse(room(one)))?;
        Some(shared.template(cluster, one, shared.offerings(one).min_by(|a, b| by_price(a, b))?))
    }

    /// The cheapest node that can take the place of `large`, once these pods have joined the first.
    pub(in crate::simulation) fn trimmed<'a>(
        &self,
        cluster: &Cluster,
        large: &Node,
        mut joined: impl Iterator<Item = &'a Pod>,
    ) -> Option<NodeTemplate> {
        let mut node = self.clone();
        for (key, value) in
            large.metadata.labels.iter().filter(|(key, _)| matches!(key.as_str(), ZONE | CAPACITY_TYPE))
        {
            node.requirements.narrow(key, &Values::only([value]));
        }
        // Nodes that were planned after it count on the rest of the limits.
        let limited = self.allowances.iter().map(|allowance| &allowance.resource);
        node.types.retain(|one| {
            limited
                .clone()
                .all(|resource| charge(resource, &one.capacity) <= charge(resource, large.capacity()))
        });
        joined
            .try_fold(node, |node, pod| node.shared_with(cluster, pod))?
            .cheapest(cluster)
            .into_iter()
            .next()
    }

    /// Goes by what the pod requires of the node itself. The scheduler is left to judge its neighbours.
    fn shared_with(&self, cluster: &Cluster, pod: &Pod) -> Option<Self> {
        let mut plain = pod.clone();
        if !pod.spec.affinity().node_affinity.preferred.is_empty() {
            plain
                .spec_mut()
                .affinity
                .iter_mut()
                .for_each(|affinity| affinity.node_affinity.preferred.clear());
        }
        let tries =
            relaxations(&plain).filter_map(|pod| self.with(cluster, &Demands::of(cluster, pod), &[]).ok());
        tries.into_iter().find(|node| node.doubt.is_none())
    }

    fn template(&self, cluster: &Cluster, one: &InstanceType, offering: &Offering) -> NodeTemplate {
        let stated =
            self.requirements.iter().filter(|(key, _)| !is_type_label(key) || !self.pool.is_well_known(key));
        let stated = stated.filter_map(|(key, values)| Some((key.clone(), values.example()?)));
        let own =
            one.labels.iter().filter(|(key, _)| provider_of(key).is_none() || self.pool.is_well_known(key));
        let offered = [(ZONE, &offering.zone), (CAPACITY_TYPE, &offering.capacity_type)];
        let mut labels: Labels = [(OS.into(), "linux".into())]
            .into_iter()
            .chain(stated)
            .chain(own.map(|(key, value)| (key.clone(), value.clone())))
            .chain(
                offered
                    .into_iter()
                    .filter(|(_, value)| !value.is_empty())
                    .map(|(key, value)| (key.into(), value.clone())),
            )
            .collect();
        for (alias, key) in ALIASES {
            labels.get(key).cloned().into_iter().for_each(|value| labels.set(alias, value));
        }
        let taints = &self.pool.object.spec.template.spec.taints;
        NodeTemplate::launched(cluster, self.pool.name(), labels, taints, &one.capacity, &one.allocatable)
    }
}
