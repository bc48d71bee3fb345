//! Manifests as their authors wrote them, and what the API server would say of them.

pub mod advice;
pub mod baseline;
mod checker;
pub mod custom;
pub mod deploy;
mod diagnostic;
mod file;
pub mod gates;
pub mod immutable;
pub mod last_applied;
mod pasted;
mod root;
pub mod rules;
pub mod schema;
pub mod secrets;
pub mod trace;
mod tree;
pub mod validate;
mod variables;
mod yaml;

pub use checker::{At, Checker, path_steps};
pub use diagnostic::{Detail, Diagnostic, Refused, RefusedAt};
pub use file::{File, Manifest, Standing};
pub use tree::{Entry, Node, Span, Value};
pub use validate::Policy;
pub use variables::Variables;
pub use yaml::{Part, Stream, document_starts, documents};

pub use crate::findings::Severity;
