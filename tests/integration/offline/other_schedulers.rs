//! Pods of a second scheduler, or of a gang.

use serde_json::{Value, json};

use crate::support::*;

fn under(scheduler: &str, object: Object) -> Object {
    object.pod_spec(json!({"schedulerName": scheduler}))
}

/// The workload `app` has one Pending pod, which is ten minutes old if `is_old`.
fn waiting(scheduler: &str, is_old: bool) -> World {
    let mut world = World::of_nodes(&["n1"]);
    let soon = json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:30Z"}});
    world.put(if is_old { namespace("later").ten_minutes_later() } else { namespace("later").with(soon) });
    world.run(&under(scheduler, deployment("app", 1)), &[""]).clone()
}

#[track_caller]
fn explained(world: &World, code: i32) -> Value {
    named(&world.explain("").exits(code).json()["pods"], "app-0").clone()
}

#[test]
fn a_scheduler_is_missing_only_after_five_minutes_of_silence() {
    for name in ["packer", "aks-system", "fargate-scheduler"] {
        assert_eq!(explained(&waiting(name, false), 0)["verdict"], "fits", "{name}");
    }
    assert_eq!(explained(&waiting("packer", true), 1)["verdict"], "no-scheduler");
    let other = under("packer", deployment("other", 1));
    waiting("packer", false).check(&other, "").exits(0).prints(&["whether scheduler packer runs"]);
    waiting("packer", true).check(&other, "").exits(1).prints(&["no scheduler answers to the name packer"]);
}

#[test]
fn the_newest_pod_of_a_dump_may_have_waited_for_any_time() {
    let newest = |name| World::of_nodes(&["n1"]).run(&under(name, deployment("app", 1)), &[""]).clone();
    assert_eq!(explained(&newest("packer"), 1)["verdict"], "no-scheduler");
    assert_eq!(explained(&newest("volcano"), 0)["verdict"], "fits");
}

#[test]
fn a_scheduler_that_may_not_run_is_named() {
    let mut stopped = waiting("packer", true);
    stopped.put(under("packer", pod("other")).running_on("n1"));
    stopped.ask("explain", &[]).exits(1).prints(&["Nothing shows that scheduler packer runs now"]);
    for name in ["aks-system", "fargate-scheduler"] {
        let expected = format!("whether scheduler {name} runs");
        World::of_nodes(&["n1"]).check(&under(name, deployment("app", 1)), "").prints(&[&expected]);
    }
}

#[test]
fn a_near_miss_is_missing_at_once_in_every_command() {
    let (app, mut world) = (under("volcanoo", deployment("app", 2)), World::of_nodes(&["n1", "n2"]));
    world.put(under("volcano", pod("other")).running_on("n2")).run(&app, &["", "n1"]);
    world.edit("Pod", "app-1", |pod| under("volcano", pod));
    for command in ["explain", "drain-simulate n1", "audit deploy/app", "check-manifest app.yaml"] {
        world
            .ask(&format!("{command} -o wide"), std::slice::from_ref(&app))
            .exits(1)
            .prints(&["mean volcano?"]);
    }
    assert!(explained(&world, 1)["fixes"][0]["changes"].to_string().contains(r#""value":"volcano""#));
}

#[test]
fn an_old_pod_of_a_scheduler_that_runs_is_held_and_not_abandoned() {
    let mut world = waiting("volcano", true);
    world.put(under("volcano", pod("other")).running_on("n1"));
    world.edit("Pod", "app-0", |pod| pod.annotation("scheduling.k8s.io/group-name", "train"));
    let said =
        json!({"type": "Unschedulable", "status": "True", "message": "3/4 tasks in gang unschedulable"});
    let group = object("scheduling.volcano.sh/v1beta1", "PodGroup", "train")
        .spec(json!({"queue": "research", "minMember": 4}));
    world.put(group.with(json!({"status": {"conditions": [said]}})));
    let pod = explained(&world, 1);
    assert_eq!(
        json!([pod["verdict"], pod["podGroup"], pod["schedulerQueue"], pod["fixes"]]),
        json!(["fits", "train", "research", []])
    );
    world
        .ask("explain", &[])
        .prints(&["group train of at least 4 pods, in queue research", "3/4 tasks in gang"]);
}

#[test]
fn no_fix_takes_a_pod_out_of_its_gang_or_queue() {
    let mut world = waiting("kai-scheduler", true);
    world.edit("Pod", "app-0", |pod| pod.label("kai.scheduler/queue", "research"));
    assert_eq!(explained(&world, 1)["fixes"], json!([]));
    world.ask("explain", &[]).prints(&["Start that scheduler. The pod is in queue research"]);
}

#[test]
fn a_pod_that_waits_for_its_native_gang_does_not_blame_the_scheduler() {
    let app = deployment("app", 2).pod_spec(json!({"schedulingGroup": {"podGroupName": "train"}}));
    let mut world = World::of_nodes(&["n1", "n2"]);
    world.put(namespace("later").ten_minutes_later()).run(&app, &["", "n1"]);
    assert_eq!(explained(&world, 1)["verdict"], "fits");
    for command in ["explain", "drain-simulate n1", "audit"] {
        world
            .ask(&format!("{command} -o json"), &[])
            .prints(&["whether the whole of group train can start at once"]);
    }
}

#[test]
fn a_batch_scheduler_is_not_counted_on_to_preempt() {
    let verdict = |scheduler| {
        let mut world = World::of_nodes(&["n1"]);
        world.put(under(scheduler, pod("low")).cpu("3").running_on("n1"));
        world.put(under(scheduler, pod("high")).cpu("3").pod_spec(json!({"priority": 9}))).explain("").json()
            ["pods"][0]["verdict"]
            .clone()
    };
    assert_eq!([verdict("default-scheduler"), verdict("volcano")], ["preempts", "blocked"]);
}
