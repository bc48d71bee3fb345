//! Works out what a set of files covers, and when. Only those that `snapshot` saved say so themselves.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    cluster::{Coverage, KindCoverage, UnreadReason},
    model::{Kind, Object, Objects, Timestamp},
    source::{Contents, digest, save::Header},
};

#[derive(Default)]
pub struct Survey {
    headers: Vec<Header>,
    /// The kinds in files without a header.
    kinds: BTreeSet<Kind>,
    time: Option<Timestamp>,
}

impl Survey {
    pub fn note_header(&mut self, header: Header) {
        self.time = self.time.max(header.time);
        self.headers.push(header);
    }

    pub fn note_object(&mut self, object: &Object) {
        self.kinds.insert(object.kind());
        let activity = match object {
            Object::Event(event) => event.time(),
            Object::Node(node) => node.status.conditions.iter().filter_map(|c| c.last_heartbeat_time).max(),
            _ => None,
        };
        self.time = self.time.max(activity).max(object.metadata().creation_timestamp);
    }

    pub fn has_header(&self) -> bool {
        !self.headers.is_empty()
    }

    pub(super) fn describe(self, mut objects: Objects) -> Contents {
        let mut coverage = Coverage::default();
        for &kind in Kind::ALL {
            let stated =
                self.headers.iter().filter_map(|header| header.coverage.get(kind.unique_name()).cloned());
            let present = self.kinds.contains(&kind);
            let inferred = (present || !self.has_header()).then(|| infer(kind, present, &objects));
            if let Some(reach) = stated.chain(inferred).reduce(wider) {
                coverage.set(kind, reach);
            }
        }
        if self.headers.iter().any(|header| header.format_version < 2) {
            coverage.set_lacks_security_fields();
        }
        coverage.lacks_volume_sources = self.headers.iter().any(|header| header.format_version < 3);
        if coverage.lacks_volume_sources {
            // These formats have no such digest. One that was taken before the header came is of a stripped object.
            digest::forget_immutable_parts(&mut objects);
        }
        coverage.lacks_time = self.headers.iter().all(|header| header.time.is_none());
        coverage.dumped_namespaces =
            self.headers.iter().flat_map(|header| header.dumped_namespaces.clone()).collect();
        let version = self.headers.iter().find_map(|header| header.kubernetes_version.parse().ok());
        Contents { objects, coverage, version, time: self.time, ..Contents::default() }
    }
}

fn infer(kind: Kind, present: bool, objects: &Objects) -> KindCoverage {
    // Every namespace has some of these, so one without any was left out.
    let only = |namespaces| KindCoverage::Only { namespaces, gap: UnreadReason::NotRead };
    match kind {
        Kind::ServiceAccount => only(objects.service_accounts.namespaces().cloned().collect()),
        Kind::ConfigMap => only(objects.config_maps.namespaces().cloned().collect()),
        // A pod cannot run without its claims, nor a claim be bound without its volume, so these were left out too.
        Kind::PersistentVolumeClaim
            if !present
                && objects.pods.iter().any(|pod| pod.is_ready() && pod.claim_names().next().is_some()) =>
        {
            only(Vec::new())
        }
        Kind::PersistentVolume if !present && objects.claims.iter().any(|claim| claim.is_bound()) => {
            only(Vec::new())
        }
        _ if !present => KindCoverage::AssumedEmpty,
        Kind::Pod => objects
            .pods
            .namespaces()
            .cloned()
            .exactly_one()
            .map_or(KindCoverage::All, KindCoverage::AssumedWhole),
        _ => KindCoverage::All,
    }
}

fn wider(a: KindCoverage, b: KindCoverage) -> KindCoverage {
    match (a, b) {
        (KindCoverage::All, _) | (_, KindCoverage::All) => KindCoverage::All,
        (KindCoverage::Only { namespaces, gap }, KindCoverage::Only { namespaces: more, gap: other }) => {
            let gap = if matches!(other, UnreadReason::Failed(_)) { other } else { gap };
            KindCoverage::Only { namespaces: namespaces.into_iter().chain(more).unique().collect(), gap }
        }
        // An unread kind that one file records overrides what is assumed of a file without a header.
        (only @ KindCoverage::Only { .. }, _) | (_, only @ KindCoverage::Only { .. }) => only,
        (KindCoverage::AssumedWhole(a), KindCoverage::AssumedWhole(b)) if a != b => KindCoverage::All,
        (KindCoverage::AssumedEmpty, other) | (other, _) => other,
    }
}
