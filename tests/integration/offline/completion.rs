//! The completion scripts, and what they offer without a cluster.

use std::{fs, net::TcpListener, path::Path};

use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/completions");

/// What kubectl's helper prints, without descriptions.
#[track_caller]
fn offered(sandbox: &Sandbox, words: &str) -> String {
    let run = sandbox.shell(&format!("'{FOLDER}/kubectl_complete-placement' {words}")).exits(0);
    run.stdout.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_scripts_are_fresh() {
    for (shell, file) in [
        ("kubectl", "kubectl_complete-placement"),
        ("bash", "kubectl-placement.bash"),
        ("zsh", "_kubectl-placement"),
        ("fish", "kubectl-placement.fish"),
        ("powershell", "kubectl-placement.ps1"),
    ] {
        let fresh = Sandbox::offline().placement(&format!("completion {shell}")).exits(0).stdout;
        let stored = fs::read_to_string(Path::new(FOLDER).join(file)).unwrap();
        assert_eq!(stored, fresh, "run `cargo run -- completion {shell} > completions/{file}`");
    }
}

#[test]
fn commands_flags_values_and_files_complete() {
    let sandbox = Sandbox::offline();
    sandbox.shell("mkdir deploy && touch deploy/app.yaml").exits(0);
    let pods = [pod("web"), pod("w$(date)"), pod("work").namespace("team")];
    sandbox.write(
        "c.json",
        list(pods.into_iter().chain([node("n1"), deployment("api", 1).namespace("default")])).to_string(),
    );
    for (words, want) in [
        ("dr", "drain-simulate :4"),
        ("drain-simulate --ignore-d", "--ignore-daemonsets :4"),
        ("explain -o ya", "yaml :4"),
        ("explain --output=ya", "yaml :4"),
        ("explain -l ''", ":4"),
        ("check-manifest de", "deploy/ :6"),
        ("check-manifest deploy/a", "deploy/app.yaml :4"),
        ("explain state", "statefulset/ :6"),
        ("explain --snapshot c.json w", "web :4"),
        ("explain deploy --snapshot c.json ''", "api :4"),
        ("explain --snapshot c.json nonsense/", ":4"),
        ("drain-simulate --unknown --snapshot=c.json ''", "n1 :4"),
        ("drain-simulate --demo web-1", "web-1 :4"),
    ] {
        assert_eq!(offered(&sandbox, words), want, "{words}");
    }
}

#[test]
fn the_bash_script_completes() {
    let press_tab = "COMP_WORDS=(kubectl-placement drain-simulate --demo web-1); COMP_CWORD=3
        $(complete -p kubectl-placement | grep -o '_clap[a-z_]*') kubectl-placement web-1; echo $COMPREPLY";
    let sandbox = Sandbox::offline();
    sandbox.write("tab", format!("source '{FOLDER}/kubectl-placement.bash'\n{press_tab}"));
    assert_eq!(sandbox.shell("bash tab").exits(0).stdout, "web-1\n");
}

#[test]
fn a_dead_cluster_offers_nothing_and_says_nothing() {
    let (_held, refusing) = closed_port();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for server in [refusing, silent.local_addr().unwrap()] {
        let sandbox = Sandbox::offline();
        sandbox.point_at(server);
        // Without a deadline of its own, completion would outlast the sandbox's patience.
        let words = "kubectl-placement drain-simulate --request-timeout 1h ''";
        let run = sandbox
            .shell(&format!("KUBECTL_PLACEMENT_COMPLETE=kubectl kubectl-placement -- {words}"))
            .exits(0);
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), (":4\n", ""));
        assert_eq!(offered(&sandbox, "explain --context p"), "plain :4");
    }
}

#[test]
fn the_helper_is_installed_beside_the_link_on_path() {
    let sandbox = Sandbox::offline();
    sandbox.shell(r#"mkdir bin other && ln -s "$(command -v kubectl-placement)" bin/"#).exits(0);
    let install = "PATH=$HOME/bin:$PATH kubectl-placement completion install";
    for _ in 0..2 {
        assert_eq!(sandbox.shell(install).exits(0).stderr, "");
    }
    sandbox.shell("bin/kubectl_complete-placement dr").exits(0).prints(&["drain-simulate"]);
    sandbox.placement("completion install other").exits(0).complains(&["other is not on PATH"]);
    sandbox.placement("completion install absent").gives_up(&["could not write absent/", "install DIR"]);
    sandbox.shell("PATH=other bin/kubectl-placement completion install").gives_up(&["is not on PATH"]);
}
