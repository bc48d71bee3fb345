//! The arguments of `plan-upgrade`.

use std::time::Duration;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use super::{
    CommonFlags, NodeChoice, Settings,
    nodes::{chosen_nodes, count_or_percent},
};
use crate::{
    analysis::upgrade::{
        UpgradeOptions,
        upgraders::{UPGRADERS, Upgrader},
    },
    error::{Error, Result},
    model::{IntOrPercent, LabelSelector, Rounding, parse_duration},
    report::Shell,
    source::SourceOptions,
};

pub const EXAMPLES: &str = "\
Examples:
  kubectl placement plan-upgrade                          Every pool, under its own upgrader
  kubectl placement plan-upgrade -l agentpool=web --surge 33%
  kubectl placement plan-upgrade --upgrader manual        Waves to drain by hand
  kubectl placement plan-upgrade -o markdown              A runbook for a change ticket

Exit status: 0 if it completes, 1 if it strands a pod or is blocked, 2 if that is unknown.";

#[derive(Debug, Args)]
pub struct UpgradeArguments {
    /// The nodes to upgrade [default: all]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// The nodes with these labels, such as pool=web
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,
    /// What upgrades the nodes [default: recognised from each pool's nodes, else manual]
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(UPGRADERS.iter().map(|upgrader| upgrader.name)).try_map(|name| Upgrader::named(&name).ok_or("no such upgrader")))]
    upgrader: Option<&'static Upgrader>,
    /// Spare nodes for each pool, such as 2 or 33% [default: the upgrader's]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = count_or_percent::<0>)]
    surge: Option<IntOrPercent>,
    /// Nodes of each pool that may be out at once, such as 2 or 33% [default: the upgrader's]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = count_or_percent::<0>)]
    max_unavailable: Option<IntOrPercent>,
    /// How long the upgrader waits for one drain, such as 45m [default: the upgrader's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    drain_timeout: Option<Duration>,
}

pub struct UpgradeRequest {
    pub source: SourceOptions,
    pub nodes: NodeChoice,
    pub options: UpgradeOptions,
    /// The subcommand and its own arguments, to ask again.
    pub question: Vec<String>,
    pub settings: Settings,
}

impl UpgradeArguments {
    pub(super) fn check(
        self,
        common: CommonFlags,
        source: SourceOptions,
        shell: Shell,
    ) -> Result<UpgradeRequest> {
        let Self { nodes, selector, upgrader, surge, max_unavailable, drain_timeout } = self;
        let is_zero = |count: &Option<IntOrPercent>| {
            count.as_ref().is_some_and(|count| count.of(100, Rounding::Up) == 0)
        };
        if is_zero(&surge) && is_zero(&max_unavailable) {
            return Err(Error::new(
                "with no spare node and none unavailable, no node could be drained",
                "raise --surge or --max-unavailable",
            ));
        }
        let (nodes, chosen) = chosen_nodes(&nodes, selector)?;
        let drain_timeout = drain_timeout.map(|timeout| timeout.as_secs().try_into().unwrap_or(i64::MAX));
        if drain_timeout == Some(0) {
            return Err(Error::new(
                "--drain-timeout is less than a second",
                "give a duration such as 45m, or leave it out for the upgrader's own",
            ));
        }
        let flags = [
            upgrader.map(|upgrader| format!("--upgrader={}", upgrader.name)),
            surge.as_ref().map(|count| format!("--surge={count}")),
            max_unavailable.as_ref().map(|count| format!("--max-unavailable={count}")),
            drain_timeout.map(|seconds| format!("--drain-timeout={seconds}s")),
        ];
        Ok(UpgradeRequest {
            source,
            nodes,
            question: ["plan-upgrade".into()]
                .into_iter()
                .chain(chosen)
                .chain(flags.into_iter().flatten())
                .collect(),
            options: UpgradeOptions { upgrader, surge, max_unavailable, drain_timeout },
            settings: common.settings(shell)?,
        })
    }
}
