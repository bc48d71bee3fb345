//! `snapshot` loses no file and leaks no value, and snapshots of two times are not merged.

use serde_json::{Value, json};

use crate::support::*;

const DECOY: &str = "tr0ub4dor_H0rse";

fn world() -> World {
    World::of_nodes(&["n1", "n2"]).run(&deployment("web", 1), &["n1"]).clone()
}

fn sandbox(world: &World) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", world.snapshot().to_string());
    sandbox
}

#[track_caller]
fn saved(world: &World, flags: &str) -> String {
    world.ask(&format!("snapshot {flags}"), &[]).exits(0).stdout
}

#[test]
fn only_a_snapshot_or_an_empty_file_is_replaced() {
    let sandbox = sandbox(&world());
    let save = |name: &str| sandbox.placement(&format!("snapshot {name} --snapshot cluster.json"));
    for (name, content) in [
        ("app.yaml", documents([deployment("web", 1)])),
        ("config", "apiVersion: v1\nkind: Config\n".into()),
        ("dump.json", world().snapshot().to_string()),
        ("notes.gz", "placementSnapshot".into()),
    ] {
        sandbox.write(name, &content);
        sandbox.shell(&format!("ln -sf {name} link")).exits(0);
        for path in [name, "link"] {
            save(path).gives_up(&[path, "left as it is"]);
        }
        assert_eq!(sandbox.read(name), content);
    }
    sandbox.write("empty.json", "");
    for name in ["empty.json", "empty.json", "new.json.gz", "new.json.gz"] {
        save(name).exits(0);
    }
    sandbox.write(
        "later.json",
        sandbox.read("empty.json").replace(r#""formatVersion":3"#, r#""formatVersion":99"#),
    );
    save("later.json").gives_up(&["upgrade"]);
}

#[test]
fn a_plain_list_does_not_replace_a_whole_snapshot() {
    let sandbox = sandbox(&world());
    sandbox.placement("snapshot whole.json --demo").exits(0);
    sandbox.placement("snapshot whole.json --snapshot cluster.json").gives_up(&["poddisruptionbudgets"]);
    sandbox.placement("snapshot --demo -n shopp").gives_up(&["did you mean shop?"]);
}

#[test]
fn snapshots_of_two_times_are_not_merged() {
    let sandbox = Sandbox::offline();
    let (monday, mut tuesday) = (world(), world());
    tuesday.remove("Node", "n2");
    for (day, world) in [("monday", &monday), ("tuesday", &tuesday)] {
        sandbox.write(&format!("nightly/{day}.json"), saved(world, ""));
        sandbox.write(&format!("own/{day}.json"), saved(&monday, "-n default"));
        sandbox.write(&format!("{day}.json"), world.snapshot().to_string());
        for (file, kind) in [("nodes.json", "Node"), ("default/pods.json", "Pod")] {
            sandbox.write(&format!("dumps/{day}/{file}"), list(world.all(kind).cloned()).to_string());
        }
    }
    for sources in [
        "nightly",
        "nightly/monday.json --snapshot nightly/tuesday.json",
        "monday.json --snapshot nightly/tuesday.json",
        "monday.json --snapshot tuesday.json",
        "dumps/monday --snapshot dumps/tuesday",
        "dumps",
        "own",
        "nightly/monday.json --snapshot own/tuesday.json",
        "- < both.json",
    ] {
        let line =
            format!("cat nightly/* > both.json; kubectl-placement drain-simulate n1 --snapshot {sources}");
        sandbox.shell(&line).gives_up(&["a cluster that never existed", "give one snapshot"]);
    }
    sandbox.write("more.json", list([node("n3")]).to_string());
    sandbox.placement("drain-simulate n1 --snapshot nightly/tuesday.json --snapshot more.json").exits(0);
}

#[test]
fn a_namespaces_snapshot_has_no_other_and_says_so() {
    let mut world = world();
    world.0.push(pod(DECOY).namespace("payroll").running_on("n2"));
    let sandbox = sandbox(&world);
    sandbox
        .placement("snapshot own.json -n default --snapshot cluster.json")
        .exits(0)
        .complains(&["but default"]);
    assert!(sandbox.read("own.json").contains("web-0") && !sandbox.read("own.json").contains(DECOY));
    sandbox.placement("drain-simulate n1 --snapshot own.json").exits(2).prints(&["pods in other namespaces"]);
    sandbox.placement("snapshot all.json --snapshot cluster.json").exits(0);
    sandbox.placement("snapshot all.json -n default --snapshot cluster.json").gives_up(&["would lack pods"]);
}

#[test]
fn only_the_keys_that_a_policy_reads_are_saved() {
    let group = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"]});
    let mut world = world();
    world.0.extend([
        object(group, "ValidatingAdmissionPolicy", "ceiling").spec(json!({
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "matchConstraints": {"resourceRules": [rule]},
            "variables": [{"name": "settings", "expression": "params.data"}],
            "validations": [{"expression": "object.spec.replicas <= int(variables.settings.most)"}],
        })),
        object(group, "ValidatingAdmissionPolicyBinding", "ceiling").spec(json!({
            "policyName": "ceiling", "validationActions": ["Deny"],
            "paramRef": {"name": "settings", "namespace": "default", "parameterNotFoundAction": "Deny"},
        })),
    ]);
    let fields =
        json!({"metadata": {"annotations": {"note": DECOY}}, "data": {"most": "2", "replicas": DECOY}});
    world.put(object("v1", "ConfigMap", "settings").with(fields));
    let (sandbox, text) = (Sandbox::offline(), saved(&world, ""));
    assert!(!text.contains(DECOY), "{text}");
    sandbox.write("saved.json", text);
    for (replicas, code) in [(2, 0), (3, 1)] {
        sandbox.write("app.yaml", documents([deployment("shop", replicas)]));
        sandbox
            .placement("check-manifest app.yaml --snapshot saved.json --fail-on admission-policy")
            .exits(code);
    }
}

#[test]
fn no_probes_or_hooks_command_or_address_is_saved() {
    let mut world = world();
    for (at, (reason, message)) in [
        ("Unhealthy", format!("Liveness probe failed: command \"mysqladmin -p{DECOY}\" timed out")),
        ("Unhealthy", format!("Readiness probe failed: Get \"http://10.0.0.1/?key={DECOY}\": refused")),
        ("FailedPreStopHook", format!("Exec lifecycle hook ([{DECOY}]) for Container \"app\" failed")),
        ("Failed", format!("Error: exec: \"{DECOY}\": not found")),
        ("FailedMount", "configmap \"settings\" not found".into()),
    ]
    .into_iter()
    .enumerate()
    {
        world.put(
            warning("web-0", reason, &message).with(json!({"metadata": {"name": format!("event-{at}")}})),
        );
    }
    let message = format!("Exec lifecycle hook ([{DECOY}]) for Container \"app\" failed");
    let status =
        json!({"name": "app", "state": {"waiting": {"reason": "PostStartHookError", "message": message}}});
    world.edit("Pod", "web-0", |pod| pod.with(json!({"status": {"containerStatuses": [status]}})));
    let text = saved(&world, "");
    assert!(!text.contains(DECOY), "{text}");
    let snapshot: Value = serde_json::from_str(&text).unwrap();
    let events = items(&snapshot["items"]).iter().filter(|item| item["kind"] == "Event");
    assert_eq!(
        events.map(|event| &event["reason"]).collect::<Vec<_>>(),
        ["Unhealthy", "Unhealthy", "FailedMount"]
    );
}
