//! Scheduler profiles: from a file, from AKS's and OpenShift's objects, and from GKE's scheduler name.

use serde_json::{Value, json};

use crate::support::*;

const GKE: &str = "gke.io/optimize-utilization-scheduler";

fn config(plugin: &str, args: Value) -> Value {
    json!({"kind": "KubeSchedulerConfiguration", "profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]})
}

fn packing() -> Value {
    config("NodeResourcesFit", json!({"scoringStrategy": {"type": "MostAllocated"}}))
}

fn only_on_ssd() -> Value {
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]});
    config(
        "NodeAffinity",
        json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}),
    )
}

#[track_caller]
fn ask(world: &World, command: &str, config: &Value, input: &[Object]) -> Run {
    world.ask_with(&format!("{command} --scheduler-config config"), input, &[("config", &config.to_string())])
}

/// The node `busy` is half full, `idle` is empty, and `old` has the pod `app-0`.
fn uneven(scheduler: &str) -> World {
    let named = |object: Object| object.pod_spec(json!({"schedulerName": scheduler}));
    let mut world = World::of_nodes(&["busy", "idle", "old"]);
    world.put(
        named(pod("load"))
            .container(json!({"resources": {"requests": {"cpu": "2", "memory": "4Gi"}}}))
            .running_on("busy"),
    );
    world
        .run(&deployment("app", 1).cpu("1"), &["old"])
        .edit("Pod", "app-0", named)
        .put(named(pod("new")).cpu("1"))
        .clone()
}

/// Where the Pending pod would land, and where a drain would move `app-0`.
fn landings(run: impl Fn(&str) -> Run) -> [Value; 2] {
    [
        run("explain -o json").json()["pods"][0]["likelyNodes"][0].clone(),
        run("drain-simulate old -o json").json()["pods"][0]["to"].clone(),
    ]
}

#[test]
fn every_source_of_a_packing_profile_prefers_the_fuller_node() {
    let of = |world: &World| landings(|command| world.ask(command, &[]));
    let plain = uneven("default-scheduler");
    assert_eq!(of(&plain)[0], "idle");
    assert_eq!(landings(|command| ask(&plain, command, &packing(), &[])), ["busy"; 2]);
    assert_eq!(of(&uneven(GKE)), ["busy"; 2]);

    let aks = |spec| object("aks.azure.com/v1alpha1", "SchedulerConfiguration", "upstream").spec(spec);
    let openshift = object("config.openshift.io/v1", "Scheduler", "cluster")
        .spec(json!({"profile": "HighNodeUtilization"}));
    for shown in [
        aks(json!({"rawConfig": packing().to_string()})),
        aks(json!({"profiles": packing()["profiles"]})),
        openshift,
    ] {
        assert_eq!(of(plain.clone().put(shown)), ["busy"; 2]);
    }
    plain
        .clone()
        .put(aks(json!({"rawConfig": "profiles: 3"})))
        .explain("")
        .prints(&["could not be understood"]);
}

#[test]
fn on_gke_a_new_workload_gets_the_packing_profile_too() {
    let mut world = uneven(GKE);
    world.remove("Pod", "new");
    world.explain("pod/load --fail-on custom-scheduler").exits(0);
    // Packed, two small pods leave a whole node for the large one. Spread, they leave none.
    let input = [pod("one").cpu("1"), pod("two").cpu("1"), pod("large").cpu("4")];
    world.ask("check-manifest app.yaml", &input).exits(0);
    uneven("default-scheduler").remove("Pod", "new").ask("check-manifest app.yaml", &input).exits(1);
    uneven(GKE).ask("explain", &[]).prints(&["GKE's optimize-utilization profile"]);
}

#[test]
fn a_rule_of_the_profile_says_so_in_every_command_and_no_fix_edits_the_pod() {
    let app = deployment("app", 2);
    let mut world = World::of_nodes(&["n1", "n2"]);
    world.run(&app, &["n1", ""]);
    for command in ["explain", "drain-simulate n1", "audit", "check-manifest app.yaml"] {
        let run = ask(&world, &format!("{command} -o json"), &only_on_ssd(), std::slice::from_ref(&app));
        let report = run.exits(1).prints(&["that rule is not the pod's", "--scheduler-config"]).stdout;
        assert!(!report.contains("nodeAffinity"), "{report}");
    }
    ask(&world, "explain -o json", &only_on_ssd(), &[])
        .prints(&["didn't match scheduler-enforced node affinity"]);
}

#[test]
fn a_hard_default_spread_holds_only_a_pod_without_constraints() {
    let constraint = json!({"topologyKey": HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let spread =
        config("PodTopologySpread", json!({"defaultingType": "List", "defaultConstraints": [constraint]}));
    let mut world = World::of_nodes(&["n1"]);
    world.put(node("n2").taint("team", "other"));
    let check = |app: Object| ask(&world, "check-manifest app.yaml -o json", &spread, &[app]);
    let report = check(deployment("app", 3)).exits(1).prints(&["the profile's spread by"]).json();
    assert_eq!(report["workloads"][0]["placed"], 1);
    let soft = Object(constraint.clone()).with(json!({"whenUnsatisfiable": "ScheduleAnyway"})).0;
    check(deployment("app", 3).pod_spec(json!({"topologySpreadConstraints": [soft]}))).exits(0);
}

#[test]
fn what_a_configuration_adds_to_the_scheduler_is_not_checked() {
    let plugins = json!({"multiPoint": {"enabled": [{"name": "Coscheduling"}]}});
    let config = json!({"kind": "KubeSchedulerConfiguration", "profiles": [{"plugins": plugins}], "extenders": [{"urlPrefix": "x"}]});
    ask(&uneven("default-scheduler"), "explain -o json", &config, &[])
        .prints(&["plugin Coscheduling", "extenders"]);
}

#[test]
fn a_snapshot_keeps_aks_profiles_without_the_rest_of_their_text() {
    let raw =
        Object(packing()).with(json!({"extenders": [{"tlsConfig": {"keyData": "hunter2"}}]})).0.to_string();
    let shown = object("aks.azure.com/v1alpha1", "SchedulerConfiguration", "upstream")
        .spec(json!({"rawConfig": raw}));
    let (sandbox, saved) =
        (Sandbox::offline(), uneven("default-scheduler").put(shown).ask("snapshot", &[]).stdout);
    assert!(!saved.contains("hunter2"));
    sandbox.write("saved.json", saved);
    assert_eq!(
        landings(|command| sandbox.placement(&format!("{command} --snapshot saved.json"))),
        ["busy"; 2]
    );
}

#[test]
fn a_file_is_read_as_people_save_it_or_refused_with_its_fault() {
    let world = uneven("default-scheduler");
    let explain =
        |text: &str| world.ask_with("explain -o json --scheduler-config config", &[], &[("config", text)]);
    let yaml = serde_yaml::to_string(&packing()).unwrap();
    let saved = format!("\u{feff}---\n{yaml}---\n").replace('\n', "\r\n");
    assert_eq!(explain(&saved).json()["pods"][0]["likelyNodes"], json!(["busy"]));
    let no_shape =
        config("NodeResourcesFit", json!({"scoringStrategy": {"type": "RequestedToCapacityRatio"}}));
    for (text, cause) in [
        (yaml.replace("scoringStrategy", "scoringStratgy"), "unknown field `scoringStratgy`"),
        (yaml.replace("MostAllocated", "Most"), "unknown variant `Most`"),
        (yaml.replace("profiles", "profile"), "unknown field `profile`"),
        (
            config("NodeAffinity", json!({"addedAffinity": {"requird": {}}})).to_string(),
            "addedAffinity.requird",
        ),
        (no_shape.to_string(), "a shape needs points"),
        ("kind: ConfigMap".into(), "its kind is not KubeSchedulerConfiguration"),
        (String::new(), "exactly one document"),
    ] {
        explain(&text).gives_up(&[cause]);
    }
}
