//! What happens if these nodes are drained, tainted or lost?

mod batch;
mod filters;
mod growth;
mod order;
mod plan;
mod play;
mod replacement;
mod result;
mod risks;
#[cfg(test)]
pub mod tests;

pub use growth::simulate;
pub use plan::*;
pub use play::play;
pub use result::*;
pub use risks::{Risk, lasting_finalizers, opt_out, risks};
