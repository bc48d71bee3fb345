//! Tab completion. Each script calls the plugin back, with `VARIABLE` naming its shell.

mod kubectl;
mod line;

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use clap::{Arg, Command, CommandFactory, Subcommand};
use clap_complete::{
    ArgValueCompleter, CompleteEnv, CompletionCandidate,
    env::{Bash, EnvCompleter, Fish, Powershell, Shells, Zsh},
};
use kubectl::Kubectl;
use line::{Line, Wanted};

use super::Arguments;
use crate::{
    model::Kind,
    source::{
        SourceOptions,
        names::{Listing, Section},
    },
};

pub const PROGRAM: &str = "kubectl-placement";
const VARIABLE: &str = "KUBECTL_PLACEMENT_COMPLETE";

pub(super) const EXAMPLES: &str = "\
Examples:
  kubectl placement completion install           Tab after `kubectl placement`, in any shell
  source <(kubectl placement completion bash)    Tab after `kubectl-placement`";

/// Where names come from.
pub type Lister = fn(SourceOptions, Listing) -> Vec<String>;

#[derive(Debug, Subcommand)]
pub enum CompletionRequest {
    /// Install the helper through which kubectl completes this plugin
    Install {
        /// A folder on PATH [default: the one that has kubectl-placement]
        #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
        folder: Option<PathBuf>,
    },
    #[command(flatten)]
    Print(Script),
}

#[derive(Clone, Copy, Debug, Subcommand)]
pub enum Script {
    /// Print the helper that `install` installs
    Kubectl,
    /// Print the script for bash
    Bash,
    /// Print the script for zsh
    Zsh,
    /// Print the script for fish
    Fish,
    /// Print the script for PowerShell
    Powershell,
}

impl Script {
    pub fn write(self, to: &mut dyn Write) -> io::Result<()> {
        let shell: &dyn EnvCompleter = match self {
            Self::Kubectl => &Kubectl,
            Self::Bash => &Bash,
            Self::Zsh => &Zsh,
            Self::Fish => &Fish,
            Self::Powershell => &Powershell,
        };
        shell.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, to)
    }
}

/// If a script is calling, prints the candidates and returns true.
pub fn answer(list: Lister) -> bool {
    if env::var_os(VARIABLE).is_none() {
        return false;
    }
    let words: Vec<OsString> = env::args_os().collect();
    // The scripts pass `--`, the command's name, and then its arguments.
    let line = Arc::new(Line::new(words.iter().skip(3), list));
    let shells = Shells(&[&Kubectl, &Bash, &Zsh, &Fish, &Powershell]);
    let completer = CompleteEnv::with_factory(|| with_names(Arguments::command(), &line));
    // An error message would land in the middle of the line being typed.
    completer
        .var(VARIABLE)
        .shells(shells)
        .try_complete(words, env::current_dir().ok().as_deref())
        .unwrap_or(true)
}

fn with_names(command: Command, line: &Arc<Line>) -> Command {
    let attach = |argument: Arg| {
        let wanted = match argument.get_id().as_str() {
            "subjects" => Wanted::Subjects,
            "nodes" | "node" | "add_node" => Wanted::Objects(Kind::Node),
            "namespace" => Wanted::Objects(Kind::Namespace),
            "context" => Wanted::Kubeconfig(Section::Contexts),
            "cluster" => Wanted::Kubeconfig(Section::Clusters),
            "user" => Wanted::Kubeconfig(Section::Users),
            // The library would offer `true` and `false` as the word after `--force`.
            _ if argument.is_require_equals_set() => Wanted::Nothing,
            _ => return argument,
        };
        let line = line.clone();
        argument.add(ArgValueCompleter::new(move |typed: &OsStr| {
            let names = line.complete(wanted, &typed.to_string_lossy());
            names.into_iter().map(CompletionCandidate::new).collect::<Vec<_>>()
        }))
    };
    command.mut_args(attach).mut_subcommands(|subcommand| with_names(subcommand, line))
}
