//! What the built-in controllers would create.

mod budget;
mod growth;
#[cfg(test)]
mod growth_tests;
mod injected;
mod new_node;
mod new_pod;
mod simulator;

pub use budget::{BudgetState, budgets_of, selected};
pub use growth::{NodesNeeded, nodes_needed};
pub use injected::{with_injected, with_sidecars};
pub use new_node::{NodeTemplate, add_node_like, node_shapes};
pub use new_pod::{PodSlot, daemon_nodes, new_claims, new_pod, with_default_class};
pub use simulator::{Stuck, StuckCause, create_pod, next_pod, remove_pod, start_pod};
