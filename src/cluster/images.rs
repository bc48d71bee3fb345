//! Which nodes hold which container images.

use rustc_hash::FxHashMap;

use super::NodeId;
use crate::{
    model::{Node, NodeImage, Text},
    sorting::Ordered,
};

pub struct Image {
    /// The size that the first node to list the image reports.
    pub bytes: i64,
    /// In rising order. Deleted nodes are among them.
    pub nodes: Vec<NodeId>,
}

pub(super) type Images = FxHashMap<Text, Image>;

pub(super) fn by_name<'a>(nodes: impl Iterator<Item = &'a Node>) -> Images {
    let mut images = Images::default();
    // Nodes that hold the same images mostly share one list.
    let mut lists = FxHashMap::<_, (&[NodeImage], Vec<NodeId>)>::default();
    for (id, node) in nodes.enumerate() {
        lists.entry(node.status.images.as_ptr()).or_insert((&node.status.images, Vec::new())).1.push(id);
    }
    for (list, holders) in lists.into_values().ordered_by_key(|(_, holders)| holders[0]) {
        for NodeImage { names, size_bytes } in list {
            for name in names {
                let image =
                    images.entry(name.clone()).or_insert(Image { bytes: *size_bytes, nodes: Vec::new() });
                image.nodes.extend(&holders);
            }
        }
    }
    for image in images.values_mut() {
        image.nodes.sort();
        image.nodes.dedup();
    }
    images
}
