//! CEL expressions in admission policies, webhooks and device selectors.

use crate::{
    cel::{Failure, Program},
    findings::Code,
    manifest::{At, Checker, Severity},
};

/// Checks an object's expressions for their syntax. The API server also checks their types and their cost.
pub fn expressions<'a>(c: &mut Checker, all: impl IntoIterator<Item = At<'a>>) {
    let mut first_parsed = None;
    for at in all {
        if !c.required(at) {
            continue;
        }
        match Program::shared(at.str()) {
            _ if at.str().trim().is_empty() => _ = c.field_error(at, Code::MissingField, "cannot be blank"),
            Err(failure @ Failure::Syntax(_)) => {
                _ = c.field_error(at, Code::InvalidValue, failure.to_string())
            }
            _ => first_parsed = first_parsed.or(Some(at)),
        }
    }
    if let Some(at) = first_parsed {
        let message =
            "its CEL expressions were checked for their syntax, but not for their types or their cost";
        c.report(Severity::Note, at, Code::CelNotChecked, message)
            .help("check against a live cluster to have them compiled");
    }
}
