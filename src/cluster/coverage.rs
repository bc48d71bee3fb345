//! How much of each kind was read, so that no rule takes "unread" for "absent".

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Kind, Text};

/// Why objects were not read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum UnreadReason {
    Forbidden,
    /// The question did not need them, or the file does not have them.
    NotRead,
    /// The list failed, for this reason.
    Failed(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KindCoverage {
    All,
    /// These namespaces only; with none, nothing at all.
    Only {
        namespaces: Vec<Text>,
        gap: UnreadReason,
    },
    /// A file without a snapshot header has none of this kind, so none is assumed to exist.
    AssumedEmpty,
    /// A file without a snapshot header has pods of this one namespace only.
    AssumedWhole(Text),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    kinds: BTreeMap<Kind, KindCoverage>,
    /// Kinds whose list failed, and which the question needs. A snapshot may record other failures too.
    missed: BTreeSet<Kind>,
    lacks_security_fields: bool,
    /// Whether PersistentVolumes were saved without the sources that a kubelet no longer mounts.
    pub lacks_volume_sources: bool,
    /// Whether the files do not say when they were saved, so that their newest time stands in for the present.
    pub lacks_time: bool,
    /// The namespaces of a `kubectl cluster-info dump`, which takes only two unless it is told otherwise.
    pub dumped_namespaces: Vec<Text>,
}

impl Coverage {
    /// Whether pods were saved without `securityContext`, `os` and host namespaces, which are then unknown, not unset.
    pub fn lacks_security_fields(&self) -> bool {
        self.lacks_security_fields
    }

    pub fn set_lacks_security_fields(&mut self) {
        self.lacks_security_fields = true;
    }

    pub fn set(&mut self, kind: Kind, reach: KindCoverage) {
        self.kinds.insert(kind, reach);
    }

    /// Records why more of a kind could not be read. A failure outweighs a later refusal.
    pub fn set_gap(&mut self, kind: Kind, gap: UnreadReason) {
        if let (KindCoverage::Only { namespaces, .. }, None) = (self.reach(kind).clone(), self.failure(kind))
        {
            self.set(kind, KindCoverage::Only { namespaces, gap });
        }
    }

    /// Notes that the question needs a kind, from a namespace or from all. True if `failures` has grown.
    pub fn need(&mut self, kind: Kind, namespace: Option<&str>) -> bool {
        let is_read = namespace.is_some_and(|namespace| self.knows(kind, namespace));
        self.failure(kind).is_some() && !is_read && self.missed.insert(kind)
    }

    /// The failed lists that the question needs, with their causes. Any of them may hide a block.
    pub fn failures(&self) -> impl Iterator<Item = (Kind, &Text)> {
        self.missed.iter().filter_map(|kind| Some((*kind, self.failure(*kind)?)))
    }

    pub fn has_failures(&self) -> bool {
        self.failures().next().is_some()
    }

    fn failure(&self, kind: Kind) -> Option<&Text> {
        match self.reach(kind) {
            KindCoverage::Only { gap: UnreadReason::Failed(cause), .. } => Some(cause),
            _ => None,
        }
    }

    pub fn reach(&self, kind: Kind) -> &KindCoverage {
        static UNREAD: KindCoverage =
            KindCoverage::Only { namespaces: Vec::new(), gap: UnreadReason::NotRead };
        self.kinds.get(&kind).unwrap_or(&UNREAD)
    }

    /// Whether the model can be taken to hold every object of this kind in the namespace.
    pub fn knows(&self, kind: Kind, namespace: &str) -> bool {
        match self.reach(kind) {
            KindCoverage::Only { namespaces, .. } => namespaces.iter().any(|known| known == namespace),
            _ => true,
        }
    }

    /// Whether objects of a kind were really listed, and not just assumed to be absent.
    pub fn was_listed(&self, kind: Kind, namespace: &str) -> bool {
        match self.reach(kind) {
            KindCoverage::AssumedEmpty => false,
            KindCoverage::AssumedWhole(only) => only == namespace,
            _ => self.knows(kind, namespace),
        }
    }

    pub fn knows_all(&self, kind: Kind) -> bool {
        !matches!(self.reach(kind), KindCoverage::Only { .. })
    }

    /// Whether enough of the nodes and pods was read to say where a pod fits.
    pub fn sees_placement(&self) -> bool {
        self.knows_all(Kind::Node) && self.knows_all(Kind::Pod)
    }
}
