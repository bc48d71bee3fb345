//! What the built-in controllers would create.

mod injected;
mod new_pod;

pub use injected::{with_injected, with_sidecars};
pub use new_pod::{Identity, daemon_nodes, new_claims, new_pod};
