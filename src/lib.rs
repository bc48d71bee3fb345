//! The `kubectl placement` plugin.

// Tests also link the dev-dependencies, most of which only the integration tests use.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod admission;
mod analysis;
mod cel;
mod cli;
mod cluster;
mod commands;
mod error;
mod escape;
mod findings;
mod fixes;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
#[path = "../tests/generator/mod.rs"]
mod generator;
mod limits;
mod manifest;
mod model;
mod panics;
mod parallel;
mod progress;
#[cfg(test)]
mod property_tests;
mod report;
mod scheduler;
mod simulation;
mod sorting;
mod source;
#[cfg(test)]
mod testing;
mod words;
mod workloads;

// Only the binary uses it, as its allocator.
use mimalloc as _;

/// Runs the plugin on the process's arguments, and returns its exit status.
pub fn run() -> u8 {
    if commands::answer_tab() {
        return 0;
    }
    let arguments = cli::parse(std::env::args_os()).unwrap_or_else(|usage| {
        // The message quotes an argument, which may be a file's name.
        let shown = std::env::args_os().map(|word| error::shown(&word.to_string_lossy()));
        cli::parse(shown).err().unwrap_or(usage).exit()
    });
    match arguments.check().and_then(commands::run) {
        Ok(outcome) => outcome as u8,
        Err(error) => {
            error.print();
            2
        }
    }
}
