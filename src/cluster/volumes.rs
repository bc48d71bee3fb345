//! PersistentVolumes by who could claim them.

use std::sync::Arc;

use super::multimap::Multimap;
use crate::model::{
    AccessMode, Claim, CsiNode, CsiNodeDriver, HOSTNAME, Operator, PersistentVolume, Quantity, Requirement,
    Text,
};

#[derive(Clone)]
pub struct IndexedVolume {
    pub volume: Arc<PersistentVolume>,
    /// The one hostname that its node affinity asks for, as a local volume's does.
    pub host: Option<Text>,
}

/// All that a claim asks of a volume with no `claimRef`, but for its labels.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Offer {
    class: Text,
    size: Option<i128>,
    access_modes: Vec<AccessMode>,
    volume_mode: Text,
    attributes_class: Text,
    is_available: bool,
}

#[derive(Clone, Default)]
pub struct VolumeIndex {
    /// By the namespace and name in the `claimRef`.
    claimed: Multimap<(Text, Text), IndexedVolume>,
    /// Each list is sorted by name.
    unclaimed: Multimap<Offer, IndexedVolume>,
    offers_by_class: Multimap<Text, Offer>,
    /// No CSINode has ever had a lower limit for any driver. None if none has had a limit.
    pub lowest_attach_limit: Option<usize>,
}

fn offer(volume: &PersistentVolume) -> Offer {
    Offer {
        class: volume.class().into(),
        size: volume.size().map(Quantity::milli),
        access_modes: volume.spec.access_modes.clone(),
        volume_mode: volume.spec.volume_mode.clone(),
        attributes_class: volume.spec.volume_attributes_class_name.clone(),
        is_available: volume.status.phase == "Available" && !volume.metadata.is_terminating(),
    }
}

fn host(volume: &PersistentVolume) -> Option<Text> {
    let [term] = &volume.spec.node_affinity.required.as_ref()?.node_selector_terms[..] else { return None };
    term.match_expressions.iter().find_map(|Requirement { key, operator, values }| match &values[..] {
        [host] if key == HOSTNAME && *operator == Operator::In => Some(host.clone()),
        _ => None,
    })
}

impl VolumeIndex {
    pub(super) fn add_limits(&mut self, node: &CsiNode) {
        let limits = node.spec.drivers.iter().filter_map(CsiNodeDriver::limit);
        self.lowest_attach_limit = limits.chain(self.lowest_attach_limit).min();
    }

    pub(super) fn add(&mut self, volume: &Arc<PersistentVolume>) {
        let indexed = IndexedVolume { volume: volume.clone(), host: host(volume) };
        if let Some(claim) = &volume.spec.claim_ref {
            self.claimed.push((claim.namespace.clone(), claim.name.clone()), indexed);
            return;
        }
        let offer = offer(volume);
        let is_earlier = |other: &IndexedVolume| other.volume.metadata.name < volume.metadata.name;
        if self.unclaimed.insert_after(offer.clone(), indexed, is_earlier) {
            self.offers_by_class.push(offer.class.clone(), offer);
        }
    }

    pub(super) fn remove(&mut self, volume: &Arc<PersistentVolume>) {
        let is_it = |other: &IndexedVolume| Arc::ptr_eq(&other.volume, volume);
        match &volume.spec.claim_ref {
            Some(claim) => self.claimed.remove(&(claim.namespace.clone(), claim.name.clone()), is_it),
            None => self.unclaimed.remove(&offer(volume), is_it),
        };
    }

    /// Those whose `claimRef` has the claim's namespace and name.
    pub fn naming(&self, claim: &Claim) -> &[IndexedVolume] {
        self.claimed.get(&(claim.metadata.namespace.clone(), claim.metadata.name.clone()))
    }

    /// Those with no `claimRef`, in lists by name. Only a claim's selector can tell the volumes of one list apart.
    pub fn unclaimed(&self, class: &str) -> impl Iterator<Item = &[IndexedVolume]> + use<'_> {
        self.offers_by_class.get(class).iter().map(|offer| self.unclaimed.get(offer))
    }
}
