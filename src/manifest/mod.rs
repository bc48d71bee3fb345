//! Manifests as their authors wrote them, and what the API server would say of them.

pub mod advice;
mod checker;
pub mod custom;
mod diagnostic;
mod file;
pub mod gates;
pub mod immutable;
pub mod last_applied;
pub mod rules;
pub mod schema;
mod tree;
pub mod validate;
mod yaml;

pub use checker::{At, Checker, path_steps};
pub use diagnostic::{Detail, Diagnostic, Refused, RefusedAt};
pub use file::{File, Manifest, Standing};
pub use tree::{Entry, Node, Span, Value};
pub use validate::Policy;
pub use yaml::{Part, Stream, document_starts};

pub use crate::findings::Severity;
