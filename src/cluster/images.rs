//! Which nodes hold which container images.

use rustc_hash::FxHashMap;

use super::NodeId;
use crate::model::{Node, NodeImage, Text};

pub struct Image {
    /// The size that the first node to list the image reports.
    pub bytes: i64,
    /// In rising order. Deleted nodes are among them.
    pub nodes: Vec<NodeId>,
}

pub(super) type Images = FxHashMap<Text, Image>;

pub(super) fn by_name<'a>(nodes: impl Iterator<Item = &'a Node>) -> Images {
    let mut images = Images::default();
    for (id, node) in nodes.enumerate() {
        for NodeImage { names, size_bytes } in node.status.images.iter() {
            for name in names {
                let image =
                    images.entry(name.clone()).or_insert(Image { bytes: *size_bytes, nodes: Vec::new() });
                if image.nodes.last() != Some(&id) {
                    image.nodes.push(id);
                }
            }
        }
    }
    images
}
