//! Manifests as their authors wrote them, and what the API server would say of them.

mod checker;
mod diagnostic;
mod file;
pub mod rules;
mod tree;
mod yaml;

pub use checker::{At, Checker};
pub use diagnostic::{Diagnostic, Severity};
pub use file::{File, Manifest};
pub use tree::{Entry, Node, Span, Value};
