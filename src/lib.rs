//! The `kubectl placement` plugin.

/// Runs the plugin on the process's arguments.
pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::from(2)
}
