//! Has Linux keep a builder from the network, and from reading or running files that it has no business with.
//!
//! This stands behind the checks in `references` and `chart`, which hold on every system. So where a kernel lacks
//! Landlock or seccomp, the build goes on without it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
};

use landlock::{
    ABI, AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::source::boundary::is_git_folder;

/// What it takes to start a program that is linked dynamically, or that is a shell script.
const SYSTEM: [&str; 10] = [
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/nix/store",
    "/gnu/store",
    "/etc/ld.so.cache",
    "/dev/null",
];

/// The builder may read `root`, apart from its `.git`, and the folders `beside` it.
pub fn spawn(command: &mut Command, root: &Path, beside: &[&Path]) -> io::Result<Child> {
    // Restrictions last for a thread and its children, so they get a thread of their own.
    let confined = || {
        restrict_files(Path::new(command.get_program()), root, beside).map_err(io::Error::other)?;
        let _ = forbid_sockets();
        command.spawn()
    };
    thread::scope(|scope| scope.spawn(confined).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn restrict_files(program: &Path, root: &Path, beside: &[&Path]) -> Result<(), RulesetError> {
    let read_and_run = AccessFs::from_read(ABI::V1);
    // A rule for a link would be a rule for what it points at.
    let entries = fs::read_dir(root).into_iter().flatten().flatten().filter(|entry| {
        !is_git_folder(&entry.file_name())
            && entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file())
    });
    let inputs = entries.map(|entry| entry.path()).chain(beside.iter().map(PathBuf::from));
    let listing =
        PathFd::new(root).ok().map(|root| Ok::<_, RulesetError>(PathBeneath::new(root, AccessFs::ReadDir)));
    Ruleset::default()
        .handle_access(read_and_run)?
        .create()?
        .add_rules(path_beneath_rules(SYSTEM.map(Path::new).into_iter().chain([program]), read_and_run))?
        .add_rules(path_beneath_rules(inputs, AccessFs::ReadFile | AccessFs::ReadDir))?
        .add_rules(listing)?
        .restrict_self()
        .map(drop)
}

/// Landlock's own network rules cover only TCP on most kernels, which would leave DNS open.
fn forbid_sockets() -> Result<(), seccompiler::Error> {
    #[allow(clippy::useless_conversion, reason = "the constant has 32 bits on some targets")]
    let calls = [(i64::from(libc::SYS_socket), Vec::new())].into();
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    let filter =
        SeccompFilter::new(calls, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
