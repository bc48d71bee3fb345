//! The arguments of `shrink`.

use clap::Args;

use super::{CommonFlags, NodeChoice, Settings, nodes::chosen_nodes};
use crate::{error::Result, model::LabelSelector, report::Shell, source::SourceOptions};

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
