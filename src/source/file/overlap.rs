//! Refuses to merge files that each show the cluster at a time of their own. The union of two days has nodes that
//! are gone, and pods twice.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cluster::KindCoverage,
    error::{Error, Result},
    model::{Kind, Object, Text},
    source::save::Header,
};

/// What one file or folder lists.
#[derive(Default)]
pub struct Listing {
    name: String,
    nodes: BTreeSet<Text>,
    /// The namespaces in which it has pods.
    namespaces: BTreeSet<Text>,
    /// For a saved snapshot, whether its header says that it has all pods.
    is_saved_whole: Option<bool>,
}

impl Listing {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn note_header(&mut self, header: &Header) {
        let pods = header.coverage.get(Kind::Pod.name());
        self.is_saved_whole = Some(pods.is_some_and(|pods| !matches!(pods, KindCoverage::Only { .. })));
    }

    pub fn note_object(&mut self, object: &Object) {
        match object {
            Object::Node(node) => _ = self.nodes.insert(node.metadata.name.clone()),
            Object::Pod(pod) => _ = self.namespaces.insert(pod.metadata.namespace.clone()),
            _ => {}
        }
    }

    fn is_whole(&self) -> bool {
        self.is_saved_whole.unwrap_or(!self.namespaces.is_empty() && !self.nodes.is_empty())
    }

    /// Whether it has all the pods of its namespaces, as opposed to a few that are added to another file's.
    fn has_whole_namespaces(&self) -> bool {
        self.is_saved_whole.is_some() || self.is_whole()
    }
}

/// What the parts list together, unless two of them show the same part of the cluster.
pub fn join(name: &str, parts: Vec<Listing>) -> Result<Listing> {
    let refusal = |first: &Listing, second: &Listing, why: &str| {
        Err(Error::new(
            format!(
                "{} and {} {why}, and together they would show a cluster that never existed",
                first.name, second.name
            ),
            "give one snapshot, such as the newest; a second --snapshot may only add what the first lacks",
        ))
    };
    if let [first, second, ..] = parts.iter().filter(|part| part.is_whole()).collect::<Vec<_>>()[..] {
        return refusal(first, second, "are each a whole snapshot");
    }
    let mut listed_by = BTreeMap::new();
    for part in parts.iter().filter(|part| part.has_whole_namespaces()) {
        for namespace in &part.namespaces {
            if let Some(earlier) = listed_by.insert(namespace, part) {
                return refusal(earlier, part, &format!("each have the pods of namespace {namespace}"));
            }
        }
    }
    let mut joined = Listing::new(name);
    for (at, part) in parts.iter().enumerate() {
        let disagrees = |other: &&Listing| other.nodes != part.nodes && !other.nodes.is_disjoint(&part.nodes);
        if !joined.nodes.is_disjoint(&part.nodes)
            && let Some(earlier) = parts[..at].iter().find(disagrees)
        {
            return refusal(earlier, part, "list the cluster's nodes differently");
        }
        joined.nodes.extend(part.nodes.iter().cloned());
        joined.namespaces.extend(part.namespaces.iter().cloned());
        joined.is_saved_whole = joined.is_saved_whole.max(part.is_saved_whole);
    }
    Ok(joined)
}
