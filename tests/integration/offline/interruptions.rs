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
fn ctrl_c_reaches_the_plugin_though_the_tests_were_started_to_ignore_it() {
    let tests = quoted(std::env::current_exe().unwrap());
    let line = format!("trap '' INT; {tests} ctrl_c_during_a_wait_leaves_the_terminal_as_it_was");
    Sandbox::offline().shell(&line).exits(0).prints(&["1 passed"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_save_that_is_stopped_leaves_no_draft_and_no_half_file() {
    let sandbox = Sandbox::offline();
    let pods = (0..4000).map(|index| pod(&format!("p{index}")).on("n1"));
    sandbox.write("cluster.json", list(pods.chain([node("n1")])).to_string());
    sandbox.write("small.json", list([node("n1"), pod("p").on("n1")]).to_string());
    sandbox.shell("mkdir saved; kubectl-placement snapshot yesterday.gz --snapshot small.json").exits(0);
    let mut stopped = 0;
    for (signal, file) in [("INT", "new.gz"), ("TERM", "old.gz"), ("KILL", "new.gz"), ("KILL", "old.gz")] {
        // The plugin takes the shell's place, and is signalled once it has a draft open in the folder.
        sandbox.write(
            "save.sh",
            format!(
                "(while [ -e /proc/$$ ]; do ls -l /proc/$$/fd | grep -q '/saved/[^o]' && kill -{signal} $$ && break; done) &
                 exec kubectl-placement snapshot saved/{file} --snapshot cluster.json"
            ),
        );
        let status = sandbox.shell("rm -f saved/*; cp yesterday.gz saved/old.gz; sh save.sh; echo $?").stdout;
        assert_ne!(status.trim(), "2");
        stopped += usize::from(status.trim() != "0");
        for name in sandbox.shell("ls -A saved").stdout.lines() {
            assert!([file, "old.gz"].contains(&name), "SIG{signal} leaves {name}");
            // It is the old snapshot or, if the signal came late, the new one.
            sandbox.placement(&format!("snapshot --snapshot saved/{name}")).exits(0);
        }
    }
    assert!(stopped > 0, "every save had ended before its signal came");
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
