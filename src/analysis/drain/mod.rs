//! What happens if these nodes are drained, tainted or lost?

mod any_order;
mod batch;
mod fates;
mod filters;
mod growth;
mod one_order;
mod plan;
mod play;
mod question;
mod result;
mod risks;
mod rolling;
mod series;
#[cfg(test)]
pub mod tests;
mod warnings;
mod worst_order;

pub use one_order::disrupt_node;
pub use plan::*;
pub use play::{ask_autoscalers, play, play_in_one_order, simulate, survey};
pub use result::*;
pub use risks::{DEFAULT_GRACE_SECONDS, Risk, lasting_finalizers, opt_out, risks};
pub use rolling::{by_zone, grouped_by, spare_placements};
pub use series::Series;
pub use warnings::warnings;
