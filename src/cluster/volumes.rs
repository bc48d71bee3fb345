//! PersistentVolumes by who could claim them.

use std::sync::Arc;

use super::multimap::Multimap;
use crate::model::{Claim, PersistentVolume, Text};

/// By the namespace and name in the `claimRef` or, for a volume without one, by class.
#[derive(Clone, Default)]
pub struct VolumeIndex(Multimap<(Option<Text>, Text), Arc<PersistentVolume>>);

fn key(volume: &PersistentVolume) -> (Option<Text>, Text) {
    match &volume.spec.claim_ref {
        Some(claim) => (Some(claim.namespace.clone()), claim.name.clone()),
        None => (None, volume.class().into()),
    }
}

impl VolumeIndex {
    pub(super) fn add(&mut self, volume: &Arc<PersistentVolume>) {
        self.0.push(key(volume), volume.clone());
    }

    pub(super) fn remove(&mut self, volume: &Arc<PersistentVolume>) {
        self.0.remove(&key(volume), |other| Arc::ptr_eq(other, volume));
    }

    /// Those that name the claim, then the unclaimed ones of its class.
    pub fn open_to(&self, claim: &Claim) -> impl Iterator<Item = &Arc<PersistentVolume>> + use<'_> {
        let own = (Some(claim.metadata.namespace.clone()), claim.metadata.name.clone());
        self.0.get(&own).iter().chain(self.0.get(&(None, claim.class().into())))
    }
}
