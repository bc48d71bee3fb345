//! What the built-in controllers would create.

mod growth;
#[cfg(test)]
mod growth_tests;
mod injected;
mod new_node;
mod new_pod;

pub use growth::{NodesNeeded, nodes_needed};
pub use injected::{with_injected, with_sidecars};
pub use new_node::{NodeTemplate, add_node_like, node_shapes};
pub use new_pod::{Identity, daemon_nodes, new_claims, new_pod};
