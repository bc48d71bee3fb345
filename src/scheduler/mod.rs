//! kube-scheduler under a profile, except that it reports every objection to a node and not just the first.

mod bind;
mod check;
mod competition;
mod filters;
mod message;
mod parked;
mod preemption;
mod reason;
mod scores;
mod shape;

pub use bind::{bind, provision};
pub use check::{Filtered, Group};
pub use competition::Competitor;
pub use filters::{DeviceBlock, DeviceGap, DeviceProblem, DeviceTally, device_gap, unmade_device_claims};
pub use filters::{Mismatch, claim_problems, needed_features, spread_counts, volume_reach, volumes_known};
pub use message::{same_reasons, scheduler_message, without_frame, without_tail};
pub use parked::Parked;
pub use preemption::{NoPreemption, Preemption, Victim, preempt};
pub use reason::*;
pub use scores::{ALWAYS_SCORED, Scores, likely_nodes};
pub use shape::Shape;
