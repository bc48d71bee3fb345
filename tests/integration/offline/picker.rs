//! `explain --interactive`, in a pseudo-terminal.

use std::os::unix::process::ExitStatusExt;

use crate::support::*;

const SIGINT: i32 = 2;

#[test]
fn a_workload_and_then_a_node_are_picked_by_typing() {
    let sandbox = Sandbox::offline();
    let workloads = sandbox.in_terminal("explain --demo -i").shows("deployment/reports");
    let nodes = workloads.press("deployment/recomm").press(ENTER).shows("all nodes");
    let ended = nodes.press("web-1").press(ENTER).ends();
    let named = sandbox.placement("explain --demo -n shop deploy/recommender --node web-1").exits(1);
    assert_eq!(ended.after_the_lists().replace('\r', ""), named.stdout);
    assert_eq!(ended.status.code(), Some(1));
}

#[test]
fn pods_that_were_never_created_have_no_nodes_to_pick() {
    let sandbox = Sandbox::offline();
    let ended =
        sandbox.in_terminal("explain --demo -n analytics -i").shows("never created").press(ENTER).ends();
    assert!(ended.after_the_lists().contains("ResourceQuota"), "{ended:?}");
}

#[test]
fn escape_leaves_quietly() {
    let sandbox = Sandbox::offline();
    let ended = sandbox.in_terminal("explain --demo -i").shows("deployment/reports").press(ESCAPE).ends();
    assert!(ended.status.success() && ended.after_the_lists().is_empty(), "{ended:?}");
}

#[test]
fn ctrl_c_gives_the_cursor_back() {
    let sandbox = Sandbox::offline();
    let ended = sandbox.in_terminal("explain --demo -i").shows("deployment/reports").interrupt();
    assert!(ended.status.signal() == Some(SIGINT) && ended.cursor_is_visible(), "{ended:?}");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let sandbox = Sandbox::offline();
    sandbox.write("c.json", list([node("n\x1b[8m"), pod("p\x1b[8m").cpu("9")]).to_string());
    let nodes = sandbox.in_terminal("explain --snapshot c.json -i").shows(r"p\u{1b}[8m").press(ENTER);
    let ended = nodes.shows(r"n\u{1b}[8m").press(ENTER).ends();
    assert!(!ended.transcript.contains("\x1b[8m") && ended.after_the_lists().contains("9 cpu"), "{ended:?}");
}

#[test]
fn nothing_is_asked_without_trouble_or_without_a_terminal() {
    let sandbox = Sandbox::offline();
    sandbox.write("c.json", list([node("n1")]).to_string());
    assert!(sandbox.in_terminal("explain --snapshot c.json -i").ends().status.success());
    sandbox.placement("explain --demo -i").gives_up(&["needs a terminal", "leave out -i"]);
}
