//! `drain-simulate`'s command line, and its list of nodes in a pseudo-terminal.

use serde_json::json;

use crate::support::*;

fn cluster() -> Sandbox {
    let sandbox = Sandbox::offline();
    let objects = [
        node("worker-1").label(ZONE, "a"),
        node("worker-2").label(ZONE, "b"),
        node("worker-3"),
        pod("bare").on("worker-2").with(json!({"status": {"phase": "Running"}})),
        budget("ledger", json!({"minAvailable": 1})).namespace("shop"),
    ];
    sandbox.write("c.json", list(objects).to_string());
    sandbox
}

#[track_caller]
fn drain(arguments: &str) -> Run {
    cluster().placement(&format!("drain-simulate --snapshot c.json {arguments}"))
}

#[test]
fn a_kubectl_drain_line_works_unchanged() {
    for (arguments, verdict, code) in [
        ("node/worker-1 --ignore-daemonsets --delete-emptydir-data --dry-run=server", "completes", 0),
        ("--dry-run worker-1 nodes/worker-1 --grace-period=-1 --timeout=5m --chunk-size=50", "completes", 0),
        ("worker-2 --force=false --dry-run=none", "refused", 1),
        ("--force worker-2 --disable-eviction --skip-wait-for-delete-timeout 60", "strands", 1),
        ("-l topology.kubernetes.io/zone=b --pod-selector app!=bare --delete-local-data", "completes", 0),
    ] {
        assert_eq!(
            drain(&format!("{arguments} -o json")).exits(code).json()["verdict"],
            verdict,
            "{arguments}"
        );
    }
}

#[test]
fn bad_usage_says_what_to_do_instead() {
    for (arguments, phrase) in [
        ("", "no node was named"),
        ("-l ''", "no node was named"),
        ("--outage", "no node was named"),
        ("wroker-1", "did you mean worker-1?"),
        ("pod/bare", "NAME or node/NAME"),
        ("worker-1 -l a=b", "leave out one"),
        ("-l topology.kubernetes.io/zone=c", "the cluster has a"),
        ("-l zone=a", "did you mean topology.kubernetes.io/zone?"),
        ("--each=zone", "did you mean topology.kubernetes.io/zone?"),
        ("--each topology.kubernetes.io/zone", "--each=topology.kubernetes.io/zone"),
        ("--each=a=b", "not the key of a label"),
        ("--each --rolling 1", "leave out one"),
        ("--rolling 0", "from 1 to 5000"),
        ("--rolling 1 --surge -1", "from 0 to 5000"),
        ("--rolling 1 --outage", "use --each"),
        ("worker-1 --replace", "add --rolling"),
        ("worker-1 --outage --taint a:NoExecute", "leave out one"),
        ("worker-1 --outage --pod-selector a=b", "leave out --pod-selector"),
        ("worker-1 --taint a:NoExecute --taint b:NoExecute", "give --taint once"),
        ("worker-1 --taint a=b", "end it with :NoSchedule"),
        ("worker-1 --taint a:noexecute", "did you mean the effect NoExecute?"),
        ("worker-1 --taint a:NoExecute-", "lifting a taint"),
        ("worker-1 --taint =b:NoExecute", "like a label's"),
        ("worker-1 --timeout 60", "with a unit"),
        ("worker-1 --force=maybe", "maybe"),
        ("worker-1 --assume-released shop/legder", "did you mean shop/ledger?"),
        ("worker-1 --assume-released default/ledger", "did you mean shop/ledger?"),
        ("worker-1 --assume-released ledger", "did you mean shop/ledger?"),
        ("worker-1 --assume-released a/b/c", "NAMESPACE/NAME"),
    ] {
        drain(arguments).gives_up(&[phrase]);
    }
}

#[test]
fn each_and_rolling_default_to_the_real_nodes() {
    let steps = |arguments: &str| {
        let report = drain(&format!("{arguments} -o json")).exits(1).json();
        let mut nodes: Vec<_> = items(&report["steps"]).iter().map(|step| step["nodes"].clone()).collect();
        nodes.sort_by_key(ToString::to_string);
        json!(nodes)
    };
    assert_eq!(steps("--each --add-node worker-1"), json!([["worker-1"], ["worker-2"], ["worker-3"]]));
    assert_eq!(steps("--rolling 2"), json!([["worker-1", "worker-2"], ["worker-3"]]));
    assert_eq!(
        steps("--each=topology.kubernetes.io/zone --outage"),
        json!([["worker-1"], ["worker-2"], ["worker-3"]])
    );
}

#[test]
fn a_terminal_gets_a_list_of_nodes() {
    let sandbox = cluster();
    let menu = || sandbox.in_terminal("drain-simulate --snapshot c.json").shows("worker-3");
    let ended = menu().press(" j ").press(ENTER).ends();
    assert_eq!(ended.after_the_lists().replace('\r', ""), drain("worker-1 worker-2").exits(1).stdout);
    assert_eq!(ended.status.code(), Some(1));

    let ended = menu().press(ENTER).ends();
    assert!(ended.status.code() == Some(2) && ended.transcript.contains("no node was marked"), "{ended:?}");
    let ended = menu().press(ESCAPE).ends();
    assert!(ended.status.success() && ended.cursor_is_visible(), "{ended:?}");
    assert!(menu().interrupt().cursor_is_visible());
}
