//! Why an expression has no value.

use std::fmt;

use super::budget::{Limit, MAX_DEPTH, MAX_SOURCE_BYTES, MAX_STEPS, MAX_STEPS_PER_OBJECT, MAX_VALUE_BYTES};

/// Displays as the rest of a sentence about the expression, such as "divides by zero".
/// It quotes keys and the expression, but no value.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// No version of CEL would take it.
    Syntax(String),
    NoSuchKey(String),
    /// It went wrong in a way that CEL defines.
    Error(String),
    /// It names a variable or a function that is not known here. The API server may know it.
    Undeclared(String),
    /// It reads a field that may be set, but that is not known here.
    UnknownField(String),
    /// The API server may be able to evaluate it.
    Unsupported,
    /// It was cut short, which says nothing of its value.
    OverBudget(Limit),
}

impl Failure {
    pub(super) fn wrong_type() -> Self {
        Self::Error("applies an operation to a value of the wrong type".into())
    }

    /// Whether the expression might have a value on the API server.
    pub fn is_inconclusive(&self) -> bool {
        matches!(self, Self::Undeclared(_) | Self::UnknownField(_) | Self::Unsupported | Self::OverBudget(_))
    }
}

impl From<Limit> for Failure {
    fn from(limit: Limit) -> Self {
        Self::OverBudget(limit)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(why) => write!(f, "is not valid CEL: {why}"),
            Self::NoSuchKey(key) => write!(f, "reads {key:.100}, which is not set"),
            Self::Error(what) => f.write_str(what),
            Self::Undeclared(name) => write!(f, "uses {name}"),
            Self::UnknownField(key) => write!(f, "reads {key:.100}, which is not known here"),
            Self::Unsupported => f.write_str("cannot be evaluated here"),
            Self::OverBudget(Limit::Length) => write!(f, "is longer than {} KiB", MAX_SOURCE_BYTES >> 10),
            Self::OverBudget(Limit::Depth) => write!(f, "nests more than {MAX_DEPTH} levels deep"),
            Self::OverBudget(Limit::Size) => {
                write!(f, "builds a value of more than {} MiB", MAX_VALUE_BYTES >> 20)
            }
            Self::OverBudget(Limit::Steps) => {
                write!(f, "takes more than {} million steps", MAX_STEPS / 1_000_000)
            }
            Self::OverBudget(Limit::StepsPerObject) => write!(
                f,
                "goes past the {} million steps that one object's rules may take, as do any after it",
                MAX_STEPS_PER_OBJECT / 1_000_000
            ),
        }
    }
}
