//! The arguments of `shrink`.

use clap::Args;
use itertools::Itertools;

use super::{CommonFlags, NodeChoice, Settings, drain::node_name};
use crate::{
    error::{Error, Result},
    model::LabelSelector,
    report::Shell,
    source::SourceOptions,
};

pub const EXAMPLES: &str = "\
Examples:
  kubectl placement shrink                        Every node
  kubectl placement shrink -l pool=web -o wide    One pool, node by node
  kubectl placement shrink --fail-on pdb          Exit 1 if a budget keeps a node

Exit status: 0 unless --fail-on matches a cause, or `removable`.";

#[derive(Debug, Args)]
pub struct ShrinkArguments {
    /// The nodes to ask about [default: all]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// The nodes with these labels, such as pool=web
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,
}

pub struct ShrinkRequest {
    pub source: SourceOptions,
    pub nodes: NodeChoice,
    /// The subcommand and its own arguments, to ask again.
    pub question: Vec<String>,
    pub settings: Settings,
}

impl ShrinkArguments {
    pub(super) fn check(
        self,
        common: CommonFlags,
        source: SourceOptions,
        shell: Shell,
    ) -> Result<ShrinkRequest> {
        let (nodes, chosen) = chosen_nodes(&self.nodes, self.selector)?;
        let question = ["shrink".into()].into_iter().chain(chosen).collect();
        Ok(ShrinkRequest { source, nodes, question, settings: common.settings(shell)? })
    }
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
