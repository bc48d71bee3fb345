//! `drain-simulate`: kubectl drain's own flags, and the other kinds of maintenance.

use std::time::Duration;

use clap::{ArgAction, Args, builder::BoolishValueParser};
use itertools::Itertools;

use super::{
    CommonFlags, NodeChoice, Prompt, Settings,
    check::Require,
    nodes::{count_or_percent, node_name},
};
use crate::{
    analysis::drain::{Disruption, DrainFlags, Pace, Plan},
    cluster::spelling,
    error::{Error, Result},
    model::{Effect, IntOrPercent, LabelSelector, Taint, Text, parse_duration},
    report::Shell,
    source::SourceOptions,
};

pub const EXAMPLES: &str = "\
Take a kubectl drain line and swap `drain` for `placement drain-simulate`. Nothing is cordoned or evicted.

Examples:
  kubectl placement drain-simulate worker-1 --ignore-daemonsets --delete-emptydir-data
  kubectl placement drain-simulate --each --ignore-daemonsets       Which nodes can safely go?
  kubectl placement drain-simulate --each=topology.kubernetes.io/zone --outage
  kubectl placement drain-simulate worker-1 --taint dedicated=db:NoExecute
  kubectl placement drain-simulate -l pool=web --rolling 2 --surge 1 --replace --ignore-daemonsets

Exit status: 0 if it completes, 1 if it strands a pod, is blocked or is refused, 2 if that is unknown.";

const KUBECTL: &str = "As for kubectl drain";
const OTHER_DISRUPTIONS_HEADING: &str = "Instead of one drain";
const CONFLICTING_FLAGS_HELP: &str = "leave out one of them";

#[derive(Debug, Args)]
pub struct DrainArguments {
    /// Nodes, in the order in which they are drained [default in a terminal: choose from a list]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// The nodes with these labels, such as pool=web
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,
    /// Play on past a budget or a webhook that an operator would lift; may be repeated
    #[arg(long, value_name = "NAMESPACE/BUDGET | WEBHOOK", value_delimiter = ',', value_parser = release)]
    assume_released: Vec<Release>,
    /// With server: exit 2 unless the server answered every dry run
    #[arg(long, value_name = "MODE")]
    require: Option<Require>,
    #[command(flatten)]
    kubectl: KubectlFlags,
    /// Simulate kubectl taint on the nodes
    #[arg(long, help_heading = OTHER_DISRUPTIONS_HEADING, value_name = "KEY[=VALUE]:EFFECT", value_parser = taint)]
    taint: Vec<Taint>,
    /// Simulate losing the nodes at once
    #[arg(long, help_heading = OTHER_DISRUPTIONS_HEADING)]
    outage: bool,
    /// Try each node alone, or each value of a label alone [default nodes: all]
    #[arg(long, help_heading = OTHER_DISRUPTIONS_HEADING, value_name = "LABEL", require_equals = true)]
    each: Option<Option<String>>,
    /// Drain each pool in batches of N nodes, such as 2 or 25% [default nodes: all]
    #[arg(long, help_heading = OTHER_DISRUPTIONS_HEADING, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = count_or_percent::<1>)]
    rolling: Option<IntOrPercent>,
    /// With --rolling: each pool first gets M spare nodes, such as 1 or 10%
    #[arg(long, help_heading = OTHER_DISRUPTIONS_HEADING, value_name = "M", allow_negative_numbers = true)]
    #[arg(value_parser = count_or_percent::<0>)]
    surge: Option<IntOrPercent>,
    /// With --rolling: new nodes come instead, without the old names and local volumes
    #[arg(long, help_heading = OTHER_DISRUPTIONS_HEADING)]
    replace: bool,
}

#[derive(Debug, Args)]
struct KubectlFlags {
    /// Leave DaemonSet pods where they are
    #[arg(long, switch = ())]
    ignore_daemonsets: bool,
    /// Also evict pods with emptyDir volumes, whose data is lost
    #[arg(long, alias = "delete-local-data", switch = ())]
    delete_emptydir_data: bool,
    /// Also evict pods that no controller would recreate
    #[arg(long, switch = ())]
    force: bool,
    /// Delete pods instead of evicting them, which bypasses budgets
    #[arg(long, switch = ())]
    disable_eviction: bool,
    /// Evict only the pods with these labels
    #[arg(long, help_heading = KUBECTL, value_name = "SELECTOR")]
    pod_selector: Option<LabelSelector>,
    /// Time that each pod gets to stop; if negative, the pod's own
    #[arg(long, help_heading = KUBECTL, value_name = "SECONDS", allow_negative_numbers = true)]
    grace_period: Option<i32>,
    /// When to give up on a node, such as 5m; 0 means never
    #[arg(long, help_heading = KUBECTL, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Do not wait for pods that have been terminating for longer than this
    #[arg(long, help_heading = KUBECTL, value_name = "SECONDS", allow_negative_numbers = true)]
    skip_wait_for_delete_timeout: Option<i32>,
    /// Accepted, and changes nothing here
    #[arg(long = "chunk-size", help_heading = KUBECTL, value_name = "N")]
    _chunk_size: Option<u64>,
    /// Accepted, and changes nothing here: no run is ever real
    #[arg(long = "dry-run", help_heading = KUBECTL, value_name = "STRATEGY", require_equals = true)]
    #[arg(value_parser = ["none", "server", "client", "true", "false"], hide_possible_values = true)]
    _dry_run: Option<Option<String>>,
}

/// A boolean as kubectl takes it: `--force`, `--force=true` or `--force=false`.
///
/// clap's derive turns `switch = ()` into a call of this method, which is why it takes a unit.
trait Switch {
    fn switch(self, _: ()) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self, _: ()) -> Self {
        self.help_heading(KUBECTL)
            .action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true)
    }
}

pub struct DrainRequest {
    pub source: SourceOptions,
    pub nodes: NodeChoice,
    /// Without its nodes, released budgets and denials, which need the cluster.
    pub plan: Plan,
    pub releases: Vec<Release>,
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Release {
    Budget {
        namespace: Text,
        name: Text,
    },
    /// Or an admission policy.
    Webhook(Text),
}

impl DrainArguments {
    pub(super) fn check(
        self,
        common: CommonFlags,
        source: SourceOptions,
        shell: Shell,
    ) -> Result<DrainRequest> {
        let (event, pace) = (self.event()?, self.pace()?);
        Ok(DrainRequest {
            source,
            nodes: self.node_choice(&pace)?,
            plan: Plan { event, pace, flags: self.kubectl.into(), ..Plan::default() },
            releases: self.assume_released,
            settings: Settings { require: Require::mode(self.require), ..common.settings(shell)? },
        })
    }

    fn event(&self) -> Result<Disruption> {
        let (event, flag) = match (self.taint.as_slice(), self.outage) {
            ([], false) => return Ok(Disruption::Drain),
            ([], true) => (Disruption::Outage, "--outage"),
            ([taint], false) => (Disruption::Taint(taint.clone()), "--taint"),
            (_, false) => return Err(Error::new("one taint is simulated at a time", "give --taint once")),
            (_, true) => {
                return Err(Error::new("--taint and --outage are different events", CONFLICTING_FLAGS_HELP));
            }
        };
        if self.rolling.is_some() {
            let cause = format!("--rolling drains its nodes, and {flag} does not");
            return Err(Error::new(cause, format!("use --each to try {flag} on one node at a time")));
        }
        if self.kubectl.pod_selector.is_some() {
            return Err(Error::new(
                format!("{flag} spares no pod by its labels"),
                "leave out --pod-selector",
            ));
        }
        Ok(event)
    }

    fn pace(&self) -> Result<Pace> {
        match (&self.each, self.rolling.clone()) {
            (Some(_), Some(_)) => Err(Error::new(
                "--each tries every node alone, and --rolling one batch after another",
                CONFLICTING_FLAGS_HELP,
            )),
            (None, Some(batch)) => Ok(Pace::Rolling {
                batch,
                surge: self.surge.clone().unwrap_or(IntOrPercent::Int(0)),
                replace: self.replace,
            }),
            _ if self.surge.is_some() || self.replace => Err(Error::new(
                "--surge and --replace describe a rolling upgrade",
                "add --rolling N, or use --add-node for spare nodes in one drain",
            )),
            (Some(Some(label)), None) if !is_label_key(label) => Err(Error::new(
                format!("{label:?} is not the key of a label"),
                "write --each alone, or a key such as --each=topology.kubernetes.io/zone",
            )),
            (Some(label), None) => Ok(Pace::Each(label.as_deref().map(Into::into))),
            (None, None) => Ok(Pace::AtOnce),
        }
    }

    fn node_choice(&self, pace: &Pace) -> Result<NodeChoice> {
        // As with kubectl drain, `-l ''` is no choice at all, so an unset variable does not drain every node at once.
        let selector = self.selector.clone().filter(|selector| !selector.is_empty());
        match (self.nodes.as_slice(), selector) {
            ([], Some(selector)) => Ok(NodeChoice::Labelled(selector)),
            ([], None) if *pace != Pace::AtOnce => Ok(NodeChoice::All),
            ([], None) => Prompt::open(Error::new(
                "no node was named",
                "name nodes, choose them with -l SELECTOR, or try every one with --each",
            ))
            .map(NodeChoice::Ask),
            (_, Some(_)) => {
                Err(Error::new("names and --selector each choose the nodes", CONFLICTING_FLAGS_HELP))
            }
            ([key], None) if *pace == Pace::Each(None) && node_name(key).is_err() && is_label_key(key) => {
                Err(Error::new(
                    format!("{key:?} is not the name of a node"),
                    format!("did you mean --each={key}?"),
                ))
            }
            (words, None) => words.iter().map(|word| node_name(word)).try_collect().map(NodeChoice::Named),
        }
    }
}

impl From<KubectlFlags> for DrainFlags {
    fn from(flags: KubectlFlags) -> Self {
        let timeout = flags.timeout.map(|timeout| timeout.as_secs_f64().ceil() as i64);
        Self {
            ignore_daemonsets: flags.ignore_daemonsets,
            delete_emptydir_data: flags.delete_emptydir_data,
            force: flags.force,
            disable_eviction: flags.disable_eviction,
            pod_selector: flags.pod_selector.filter(|selector| !selector.is_empty()),
            grace_period: flags.grace_period.map(i64::from).filter(|seconds| *seconds >= 0),
            timeout: timeout.filter(|seconds| *seconds > 0),
            skip_wait_for_delete_timeout: (flags.skip_wait_for_delete_timeout.map(i64::from))
                .filter(|seconds| *seconds > 0),
        }
    }
}

fn release(text: &str) -> Result<Release, String> {
    match text.split('/').collect_vec()[..] {
        [webhook] if !webhook.is_empty() => Ok(Release::Webhook(webhook.into())),
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok(Release::Budget { namespace: namespace.into(), name: name.into() })
        }
        _ => Err("write a budget as NAMESPACE/NAME, or the name of a webhook or admission policy".into()),
    }
}

/// The syntax of `kubectl taint`.
fn taint(text: &str) -> Result<Taint, String> {
    const EFFECTS: [Effect; 3] = [Effect::NoSchedule, Effect::PreferNoSchedule, Effect::NoExecute];
    if text.ends_with('-') {
        return Err("lifting a taint moves no pod; leave out the final - to see what setting it does".into());
    }
    let (pair, written) = text.split_once(':').unwrap_or((text, ""));
    let Some(effect) = EFFECTS.into_iter().find(|effect| effect.to_string() == written) else {
        return Err(match spelling::closest(written, EFFECTS.map(|effect| effect.to_string())) {
            Some(meant) => format!("did you mean the effect {meant}?"),
            None => "end it with :NoSchedule, :PreferNoSchedule or :NoExecute".into(),
        });
    };
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    if !is_label_key(key) || !(value.is_empty() || is_word(value, 63)) {
        return Err("its key and value are written like a label's, as in dedicated=db:NoSchedule".into());
    }
    Ok(Taint { key: key.into(), value: value.into(), effect })
}

fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(text, 63),
    }
}

fn is_word(text: &str, longest: usize) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}
