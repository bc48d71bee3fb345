//! ImageLocality: the bytes that a node would not have to pull.

use smol_str::format_smolstr;

use super::{Subject, percent};
use crate::{cluster::NodeId, model::Text};

const MIN_BYTES: i64 = 23 << 20;
const MAX_BYTES_PER_CONTAINER: i64 = 1000 << 20;

/// The scheduler adds a missing tag, but not the default registry: a short name does not match a full one.
fn tagged(image: &Text) -> Text {
    if image.rfind(':') <= image.rfind('/') { format_smolstr!("{image}:latest") } else { image.clone() }
}

pub fn score(Subject { cluster, pod, .. }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let (all, slots) = (cluster.all_nodes(), nodes.last()? + 1);
    let (mut held, mut most) = (Vec::<i64>::new(), 0);
    for (_, container) in pod.spec.all_containers() {
        most += MAX_BYTES_PER_CONTAINER;
        let Some(image) = cluster.node_index.image(&tagged(&container.image)) else { continue };
        // A rare image counts for less, so that its pods do not all pile onto one node.
        let share = image.nodes.iter().filter(|node| all.contains(**node)).count() as f64 / all.len() as f64;
        let bytes = (image.bytes as f64 * share) as i64;
        held.resize(slots, 0);
        for node in image.nodes.iter().take_while(|node| **node < slots) {
            held[*node] = held[*node].saturating_add(bytes);
        }
    }
    let score = |node: &NodeId| percent(held[*node].clamp(MIN_BYTES, most) - MIN_BYTES, most - MIN_BYTES);
    (!held.is_empty()).then(|| nodes.iter().map(score).collect())
}
