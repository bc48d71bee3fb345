//! How much of each kind was read, so that no rule takes "unread" for "absent".

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Kind, Text};

/// Why objects were not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Gap {
    Forbidden,
    /// The question did not need them, or the file does not have them.
    NotRead,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    All,
    /// These namespaces only; with none, nothing at all.
    Only {
        namespaces: Vec<Text>,
        gap: Gap,
    },
    /// A file that does not say what it holds has none of this kind, which is taken at its word.
    AssumedEmpty,
    /// Likewise, such a file has pods of this one namespace only.
    AssumedWhole(Text),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage(BTreeMap<Kind, Reach>);

impl Coverage {
    pub fn set(&mut self, kind: Kind, reach: Reach) {
        self.0.insert(kind, reach);
    }

    pub fn reach(&self, kind: Kind) -> &Reach {
        static UNREAD: Reach = Reach::Only { namespaces: Vec::new(), gap: Gap::NotRead };
        self.0.get(&kind).unwrap_or(&UNREAD)
    }

    /// Whether an object of this kind and namespace that is not in the model does not exist.
    pub fn knows(&self, kind: Kind, namespace: &str) -> bool {
        match self.reach(kind) {
            Reach::Only { namespaces, .. } => namespaces.iter().any(|known| known == namespace),
            _ => true,
        }
    }

    /// Whether objects of a kind were really listed, and not just assumed to be absent.
    pub fn was_listed(&self, kind: Kind, namespace: &str) -> bool {
        match self.reach(kind) {
            Reach::AssumedEmpty => false,
            Reach::AssumedWhole(only) => only == namespace,
            _ => self.knows(kind, namespace),
        }
    }

    pub fn knows_all(&self, kind: Kind) -> bool {
        !matches!(self.reach(kind), Reach::Only { .. })
    }

    /// Whether it can be said where a pod fits.
    pub fn sees_placement(&self) -> bool {
        self.knows_all(Kind::Node) && self.knows_all(Kind::Pod)
    }
}
