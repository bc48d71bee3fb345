//! What happens if these nodes are drained, tainted or lost?

mod batch;
mod filters;
mod growth;
mod order;
mod plan;
mod play;
mod replacement;
mod result;
#[cfg(test)]
mod tests;

pub use growth::simulate;
pub use plan::*;
pub use play::play;
pub use result::*;
