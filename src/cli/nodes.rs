//! The arguments that name or count nodes, which `drain-simulate`, `plan-upgrade` and `shrink` share.

use itertools::Itertools;

use super::{Prompt, what_if::MAX_NODES};
use crate::{
    error::{Error, Result},
    model::{IntOrPercent, LabelSelector, Rounding},
};

pub enum NodeChoice {
    Named(Vec<String>),
    Labelled(LabelSelector),
    All,
    Ask(Prompt),
}

/// All nodes, unless names or a selector choose some. Also returns the arguments that choose them again.
pub(super) fn chosen_nodes(
    names: &[String],
    selector: Option<LabelSelector>,
) -> Result<(NodeChoice, Vec<String>)> {
    let selector = selector.filter(|selector| !selector.is_empty());
    let arguments = names
        .iter()
        .cloned()
        .chain(selector.iter().map(|selector| format!("--selector={selector}")))
        .collect();
    let nodes = match (names, selector) {
        ([], None) => NodeChoice::All,
        ([], Some(selector)) => NodeChoice::Labelled(selector),
        (words, None) => NodeChoice::Named(words.iter().map(|word| node_name(word)).try_collect()?),
        _ => return Err(Error::new("names and --selector each choose the nodes", "leave out one of them")),
    };
    Ok((nodes, arguments))
}

pub(super) fn node_name(word: &str) -> Result<String> {
    let (kind, name) = word.split_once('/').unwrap_or(("node", word));
    match kind.to_lowercase().as_str() {
        "node" | "nodes" | "no" if !name.is_empty() => Ok(name.into()),
        _ => Err(Error::new(format!("{word:?} is not the name of a node"), "write NAME or node/NAME")),
    }
}

/// Parses a number of nodes or a percentage, neither of which may be below `MIN`.
pub(super) fn count_or_percent<const MIN: usize>(text: &str) -> Result<IntOrPercent, String> {
    let is_in_range = |count: &IntOrPercent| match count {
        IntOrPercent::Int(nodes) => (MIN as i64..=MAX_NODES as i64).contains(nodes),
        percent => (MIN..=100).contains(&percent.of(100, Rounding::Up)),
    };
    let count = text.parse().ok().filter(is_in_range);
    count.ok_or_else(|| {
        format!("write a number of nodes from {MIN} to {MAX_NODES}, or a percentage such as 25%")
    })
}
