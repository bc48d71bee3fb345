//! A subcommand's help, without the flags and formats that are only for others. `-h` has its main flags alone.

use std::ffi::OsString;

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
const WHAT_IF: [&str; 6] = ["add-node", "autoscaled", "peak", "exact", "instance-types", "scheduler-config"];
const OF_REPORTS: [&str; 4] = ["output", "fail-on", "ignore", "reads-only"];

/// The formats that a subcommand has.
pub(super) fn formats(subcommand: &str) -> impl Iterator<Item = &'static Format> + Clone + use<> {
    let extra: &[Format] = match subcommand {
        "check-manifest" => &[Format::Pretty, Format::Junit, Format::Tap, Format::Sarif, Format::Github],
        "audit" => &[Format::Junit, Format::Sarif, Format::Prometheus],
        _ => &[],
    };
    Format::COMMON.iter().chain(extra)
}

fn applies(subcommand: &str, flag: &str) -> bool {
    match subcommand {
        _ if flag == "baseline" => matches!(subcommand, "audit" | "check-manifest"),
        "snapshot" => !WHAT_IF.contains(&flag) && !OF_REPORTS.contains(&flag),
        "wait" => !WHAT_IF[..3].contains(&flag) && !matches!(flag, "snapshot" | "demo"),
        "drain-simulate" | "plan-upgrade" | "shrink" => flag != "namespace",
        _ => true,
    }
}

/// The help that was asked for, as clap's way of ending with it. None where clap's own help will do.
pub(super) fn of(words: &[OsString]) -> Option<clap::Error> {
    let mut root = Arguments::command();
    root.build();
    let is_long = words.iter().all(|word| word != "-h");
    let (mut command, mut invocation) = (&root, "kubectl placement".to_owned());
    let mut names = words.iter().skip(1).filter(|word| *word != "help");
    while let Some(next) = names.next().and_then(|name| command.find_subcommand(name)) {
        invocation = format!("{invocation} {}", next.get_name());
        command = next;
    }
    if command.has_subcommands() {
        return if is_long && std::ptr::eq(command, &root) { None } else { overview(command, &invocation) };
    }
    let name = command.get_name();
    let asks_no_cluster = invocation.contains(" completion ");
    let shown = |flag: &Arg| {
        let long = flag.get_long().unwrap_or_default();
        let is_shown = if asks_no_cluster {
            !flag.is_global_set()
        } else {
            flag.is_positional() || (applies(name, long) && (is_long || MAIN_FLAGS.contains(&long)))
        };
        // A copy has none of the relations between flags, which help does not need.
        let copy = Arg::new(flag.get_id())
            .long(flag.get_long().map(String::from).map(leaked))
            .short(flag.get_short());
        let copy = copy.help(flag.get_help().cloned().unwrap_or_default()).action(flag.get_action().clone());
        let mut copy =
            copy.help_heading(flag.get_help_heading().filter(|_| is_long).map(String::from).map(leaked));
        if flag.get_action().takes_values() {
            copy = copy
                .value_names(flag.get_value_names().unwrap_or_default().iter().cloned())
                .value_parser(flag.get_value_parser().clone());
            copy = copy
                .num_args(flag.get_num_args()?)
                .require_equals(flag.is_require_equals_set())
                .hide_possible_values(flag.is_hide_possible_values_set());
            copy = copy.default_values(flag.get_default_values().iter().cloned());
        }
        match long {
            "output" => {
                copy = copy.value_parser(PossibleValuesParser::new(
                    formats(name).filter_map(clap::ValueEnum::to_possible_value),
                ))
            }
            "help" => {
                copy = copy
                    .action(ArgAction::HelpShort)
                    .help("Print the main flags with -h, and all with --help")
            }
            _ => {}
        }
        (is_shown && !flag.is_hide_set()).then_some(copy)
    };
    let help = Command::new("kubectl-placement")
        .bin_name(&invocation)
        .about(command.get_about().cloned().unwrap_or_default())
        .before_help(command.get_before_help().cloned().unwrap_or_default())
        .help_template(super::HELP)
        .max_term_width(100)
        .disable_help_flag(true)
        .args(command.get_arguments().filter_map(shown));
    help.try_get_matches_from([name, "-h"]).err()
}

/// The subcommands and the examples, without the flags that the subcommands share.
fn overview(command: &Command, invocation: &str) -> Option<clap::Error> {
    let listed = command
        .get_subcommands()
        .filter(|child| !child.is_hide_set() && child.get_name() != "help")
        .map(|child| {
            let aliases = child.get_visible_aliases().map(|alias| leaked(alias.into()));
            let about = child.get_about().cloned().unwrap_or_default();
            Command::new(leaked(child.get_name().into())).visible_aliases(aliases).about(about)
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

/// clap keeps names for the whole run.
fn leaked(text: String) -> &'static str {
    text.leak()
}
