//! The `kubectl placement` plugin.

mod admission;
mod cluster;
mod controllers;
mod model;
mod report;
mod source;
#[cfg(test)]
mod testing;

/// Runs the plugin on the process's arguments.
pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::from(2)
}
