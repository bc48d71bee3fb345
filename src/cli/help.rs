//! A subcommand's help, without the flags and formats that are only for others. `-h` has its main flags alone.

use std::{ffi::OsString, sync::LazyLock};

use clap::{Arg, ArgAction, Command, CommandFactory, builder::PossibleValuesParser};

use super::Arguments;
use crate::report::Format;

/// The flags that `-h` shows, of those that a subcommand has.
const MAIN_FLAGS: [&str; 24] = [
    "all-namespaces",
    "baseline",
    "changed-since",
    "delete-emptydir-data",
    "demo",
    "each",
    "fail-on",
    "fetch-from",
    "help",
    "ignore-daemonsets",
    "kustomize",
    "max-unavailable",
    "namespace",
    "node",
    "offline",
    "outage",
    "output",
    "repo",
    "rolling",
    "selector",
    "snapshot",
    "surge",
    "timeout",
    "upgrader",
];
/// The flags that pretend that the cluster has other nodes or pods.
const PRETENDING_FLAGS: [&str; 3] = ["add-node", "autoscaled", "peak"];
const SIMULATION_FLAGS: [&str; 3] = ["exact", "instance-types", "scheduler-config"];
const REPORT_FLAGS: [&str; 4] = ["output", "fail-on", "ignore", "reads-only"];

/// A static, because the help is a new command made from its names, and clap takes only `&'static str`.
static ROOT: LazyLock<Command> = LazyLock::new(|| {
    let mut root = Arguments::command();
    root.build();
    root
});

/// The formats that a subcommand has.
pub(super) fn formats(subcommand: &str) -> impl Iterator<Item = &'static Format> + Clone + use<> {
    let extra: &[Format] = match subcommand {
        "check-manifest" => &[Format::Pretty, Format::Junit, Format::Tap, Format::Sarif, Format::Github],
        "audit" => &[Format::Junit, Format::Sarif, Format::Prometheus],
        _ => &[],
    };
    Format::COMMON.iter().chain(extra)
}

/// Whether a flag means anything to a subcommand. clap gives every global flag to all of them.
fn applies(subcommand: &str, flag: &str) -> bool {
    match subcommand {
        _ if flag == "baseline" => matches!(subcommand, "audit" | "check-manifest"),
        "snapshot" => {
            !(PRETENDING_FLAGS.contains(&flag)
                || SIMULATION_FLAGS.contains(&flag)
                || REPORT_FLAGS.contains(&flag))
        }
        "wait" => !PRETENDING_FLAGS.contains(&flag) && !matches!(flag, "snapshot" | "demo"),
        "drain-simulate" | "plan-upgrade" | "shrink" => flag != "namespace",
        _ => true,
    }
}

/// The help that was asked for, as clap's way of ending with it. None where clap's own help will do.
pub(super) fn of(words: &[OsString]) -> Option<clap::Error> {
    let root: &'static Command = &ROOT;
    let is_long = words.iter().all(|word| word != "-h");
    let (mut command, mut invocation) = (root, "kubectl placement".to_owned());
    let mut names = words.iter().skip(1).filter(|word| *word != "help");
    while let Some(next) = names.next().and_then(|name| command.find_subcommand(name)) {
        invocation = format!("{invocation} {}", next.get_name());
        command = next;
    }
    if command.has_subcommands() {
        return if is_long && std::ptr::eq(command, root) { None } else { overview(command, &invocation) };
    }
    let name = command.get_name();
    let asks_no_cluster = invocation.contains(" completion ");
    let is_shown = |flag: &Arg| {
        let long = flag.get_long().unwrap_or_default();
        if asks_no_cluster {
            !flag.is_global_set()
        } else {
            flag.is_positional() || (applies(name, long) && (is_long || MAIN_FLAGS.contains(&long)))
        }
    };
    let shown = command.get_arguments().filter(|flag| is_shown(flag) && !flag.is_hide_set());
    let help = Command::new("kubectl-placement")
        .bin_name(&invocation)
        .about(command.get_about().cloned().unwrap_or_default())
        .before_help(command.get_before_help().cloned().unwrap_or_default())
        .help_template(super::HELP)
        .max_term_width(100)
        .disable_help_flag(true)
        .args(shown.filter_map(|flag| copy_for_help(flag, name, is_long)));
    help.try_get_matches_from([name, "-h"]).err()
}

/// The copy has none of the relations between flags, since those may name a flag that the help leaves out.
fn copy_for_help(flag: &'static Arg, subcommand: &str, is_long: bool) -> Option<Arg> {
    let mut copy = Arg::new(flag.get_id())
        .long(flag.get_long())
        .short(flag.get_short())
        .help(flag.get_help().cloned().unwrap_or_default())
        .action(flag.get_action().clone())
        .help_heading(flag.get_help_heading().filter(|_| is_long));
    if flag.get_action().takes_values() {
        copy = copy
            .value_names(flag.get_value_names().unwrap_or_default().iter().cloned())
            .value_parser(flag.get_value_parser().clone())
            .num_args(flag.get_num_args()?)
            .require_equals(flag.is_require_equals_set())
            .hide_possible_values(flag.is_hide_possible_values_set())
            .default_values(flag.get_default_values().iter().cloned());
    }
    Some(match flag.get_long() {
        Some("output") => {
            let offered = formats(subcommand).filter_map(clap::ValueEnum::to_possible_value);
            copy.value_parser(PossibleValuesParser::new(offered))
        }
        Some("help") => {
            copy.action(ArgAction::HelpShort).help("Print the main flags with -h, and all with --help")
        }
        _ => copy,
    })
}

/// The subcommands and the examples, without the flags that the subcommands share.
fn overview(command: &'static Command, invocation: &str) -> Option<clap::Error> {
    let listed = command
        .get_subcommands()
        .filter(|child| !child.is_hide_set() && child.get_name() != "help")
        .map(|child| {
            let about = child.get_about().cloned().unwrap_or_default();
            Command::new(child.get_name()).visible_aliases(child.get_visible_aliases()).about(about)
        });
    let help = Command::new("kubectl-placement")
        .bin_name(invocation)
        .about(command.get_about().cloned().unwrap_or_default())
        .after_help(command.get_after_help().cloned().unwrap_or_default())
        .max_term_width(100)
        .subcommand_required(true)
        .subcommands(listed);
    help.try_get_matches_from([invocation, "-h"]).err()
}
