//! What happens if these nodes are drained, tainted or lost?

mod batch;
mod filters;
mod growth;
mod plan;
mod play;
mod question;
mod result;
mod risks;
#[cfg(test)]
pub mod tests;
mod warnings;
mod worst_order;

pub use plan::*;
pub use play::{play, simulate, survey};
pub use result::*;
pub use risks::{Risk, lasting_finalizers, opt_out, risks};
pub use warnings::warnings;
pub use worst_order::disrupt_node;
