//! Runs that the user or the reader ends early.

use std::{net::TcpListener, os::unix::process::ExitStatusExt};

use crate::support::*;

#[test]
fn ctrl_c_during_a_wait_leaves_the_terminal_as_it_was() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::offline();
    sandbox.point_at(silent.local_addr().unwrap());
    // With -i, the plugin has a handler of its own for Ctrl-C.
    for line in ["explain", "explain -i"] {
        let waiting =
            sandbox.in_terminal(&format!("{line} --request-timeout 1h")).shows("Waiting for the API server");
        let ended = waiting.interrupt();
        assert!(
            ended.status.signal() == Some(signal_hook::consts::SIGINT) && ended.cursor_is_visible(),
            "{ended:?}"
        );
        assert!(ended.transcript.contains("^C"), "the terminal no longer echoes: {ended:?}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly_with_the_usual_exit_code() {
    let sandbox = Sandbox::offline();
    sandbox.write("app.json", deployment("shop", 1).0.to_string());
    sandbox.shell("mkfifo pipe").exits(0);
    let reports =
        ["explain", "drain-simulate --each", "check-manifest app.json"].into_iter().flat_map(|command| {
            ["text", "json", "yaml", "markdown"].map(|format| format!("{command} -o {format}"))
        });
    let others = [
        "check-manifest app.json -o junit",
        "check-manifest app.json -o sarif",
        "snapshot",
        "completion zsh",
    ];
    for line in reports.chain(others.map(String::from)) {
        let usual = sandbox.placement(&format!("{line} --demo"));
        assert!(usual.code < 2 && !usual.stdout.is_empty(), "{usual}");
        // Descriptor 4 writes to a pipe whose only reader is gone.
        let closed = sandbox.shell(&format!("exec 3<>pipe 4>pipe 3<&-; kubectl-placement {line} --demo >&4"));
        assert_eq!(closed.exits(usual.code).stderr, usual.stderr, "{line}");
    }
}
