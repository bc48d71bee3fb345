//! What happens if these nodes are drained, tainted or lost?

mod batch;
mod filters;
mod growth;
mod plan;
mod play;
mod result;
mod risks;
#[cfg(test)]
pub mod tests;
mod worst_order;

pub use plan::*;
pub use play::{ask_autoscalers, play, simulate, survey};
pub use result::*;
pub use risks::{Risk, lasting_finalizers, opt_out, risks};
pub use worst_order::disrupt_node;
