//! Sentences for what admission policies say, and for what they may say.

use itertools::Itertools;

use super::{Blocker, typed_name};
use crate::{
    admission::policy::{Denial, DenialCause, GapCause, RULE},
    cel::Failure,
    escape::BREAK,
    model::{Kind, Ref},
};

const MAX_QUOTED_CHARACTERS: usize = 300;

fn quoted(expression: &str) -> String {
    let line = expression.split_whitespace().join(" ");
    match line.char_indices().nth(MAX_QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// `deed` is what the policy does, such as "denies the pod".
pub fn denial(Denial { policy, binding, cause, path }: &Denial, deed: &str) -> Blocker {
    let (why, more) = match cause {
        DenialCause::False { expression, message: Some(message) } => {
            (message.split_whitespace().join(" "), format!("it requires {}", quoted(expression)))
        }
        DenialCause::False { expression, message: None } => {
            (format!("its expression {} is not met", quoted(expression)), String::new())
        }
        DenialCause::Failed { expression, failure } => (
            format!("an expression {failure}, and failurePolicy is Fail"),
            format!("the expression is {}", quoted(expression)),
        ),
        DenialCause::NoParams { kind, wanted, namespace } => {
            let within =
                if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
            let next = format!("create it, or set parameterNotFoundAction: Allow in binding {binding}");
            (format!("it takes its params from a {kind} {wanted}{within}, and there is none"), next)
        }
        DenialCause::UnservedParamKind(kind) => {
            (format!("the cluster does not serve {kind}, the kind of its params"), "install that CRD".into())
        }
    };
    let head = format!("{RULE} {policy} (binding {binding}) {deed}: {why}");
    let message = [head, more].into_iter().filter(|line| !line.is_empty()).join(BREAK.as_str());
    let objects = [
        Kind::ValidatingAdmissionPolicy.reference("", policy),
        Kind::ValidatingAdmissionPolicyBinding.reference("", binding),
    ];
    Blocker { path: path.clone(), ..Blocker::new(RULE, message).blaming(objects) }
}

pub fn pods_of(owner: &Ref) -> String {
    format!("{}{}", if owner.kind == "Pod" { "" } else { "the pods of " }, typed_name(owner))
}

pub fn because(unknown: &GapCause) -> String {
    match unknown {
        GapCause::Expression(Failure::Undeclared(name)) if name.starts_with("authorizer") => {
            "it asks the authorizer, which only the API server can".into()
        }
        GapCause::Expression(failure) => format!("it {failure}"),
        GapCause::Params(kind) => format!("its params, of kind {kind}, were not read"),
        GapCause::Namespace(name) => {
            format!("it applies by the labels of namespace {name}, which were not read")
        }
        GapCause::Bindings => "its bindings were not read".into(),
        GapCause::Mutation => "it changes the object before other policies judge it".into(),
        GapCause::Existence => "it judges updates, and whether the object exists was not read".into(),
        GapCause::Unevaluated => "policies on that request are not evaluated".into(),
        GapCause::Definition => "that needs the kind's CRD, which --crd can give".into(),
    }
}
