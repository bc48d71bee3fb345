//! The commands that ask about the same subjects again.

use itertools::Itertools;

use super::{Shell, document::Instruction};
use crate::{
    analysis::explain::Scope,
    model::{Ref, Text},
    words::typed_name,
};

/// The commands that show what was left out.
pub(super) fn the_rest(
    shell: &Shell,
    command: &str,
    scope: &Scope,
    node: Option<&Text>,
    worst: Option<&Ref>,
) -> Vec<Instruction> {
    let step = |text: &str, arguments: &[&str]| {
        let command = shell.placement(&[&[command][..], arguments].concat())?;
        Some(Instruction { text: text.into(), commands: vec![command] })
    };
    let one = worst.and_then(|worst| {
        step("The first one:", &["-n", worst.namespace.as_str(), typed_name(worst).as_str()])
    });
    let mut question = match &scope.namespace {
        Some(namespace) => vec!["-n".to_owned(), namespace.to_string()],
        None => vec!["-A".to_owned()],
    };
    question.extend(named(scope).unique());
    question.extend(scope.selector.iter().map(|selector| format!("--selector={selector}")));
    question.extend(node.map(|node| format!("--node={node}")));
    let all = step("All of them:", &question.iter().map(String::as_str).chain(["-o", "wide"]).collect_vec());
    one.into_iter().chain(all).collect()
}

pub(super) fn named(scope: &Scope) -> impl Iterator<Item = String> {
    scope.subjects.iter().map(|subject| typed_name(&subject.reference()))
}
