//! Every command earns its tick by the same rule, and the what-ifs agree with each other.

use serde_json::{Value, json};

use crate::support::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// Three nodes, and two replicas of `web`.
fn two_replicas() -> World {
    World::of_nodes(&["n1", "n2", "n3"]).run(&deployment("web", 2), &["n1", "n2"]).clone()
}

/// The nodes `a1` and `b1` in a zone each, each filled by one replica of `web`.
fn two_full_zones() -> World {
    let mut world = World::default();
    world.put(node("a1").label(ZONE, "a")).put(node("b1").label(ZONE, "b"));
    world.run(&deployment("web", 2).cpu("3"), &["a1", "b1"]).clone()
}

fn evictions() -> Value {
    json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]})
}

const EVERY_EVICTING_COMMAND: [&str; 6] = [
    "drain-simulate n1",
    "drain-simulate --each",
    "drain-simulate --rolling 1",
    "plan-upgrade",
    "audit",
    "shrink n1 --fail-on not-evictable",
];

#[test]
fn a_policy_that_denies_evictions_blocks_every_command_that_evicts() {
    let frozen = |expression: &str| {
        let mut world = two_replicas();
        let spec = json!({"matchConstraints": {"resourceRules": [evictions()]}, "validations": [{"expression": expression}]});
        world.0.push(object(ADMISSION, "ValidatingAdmissionPolicy", "freeze").spec(spec));
        let spec = json!({"policyName": "freeze", "validationActions": ["Deny"]});
        world.0.push(object(ADMISSION, "ValidatingAdmissionPolicyBinding", "everywhere").spec(spec));
        world
    };
    for command in EVERY_EVICTING_COMMAND {
        frozen("false").ask(command, &[]).exits(1).prints(&["freeze"]);
        frozen("object.metadata.name.startsWith('web')").ask(command, &[]).exits(0);
    }
    frozen("false").ask("drain-simulate n1 --disable-eviction", &[]).exits(0);
}

#[test]
fn a_webhook_on_evictions_that_was_not_asked_is_named_by_every_command_that_evicts() {
    let mut world = two_replicas();
    let webhook = json!({"name": "gate.example.com", "clientConfig": {"url": "https://example.com"}, "rules": [evictions()]});
    world.0.push(
        object(ADMISSION, "ValidatingWebhookConfiguration", "gate").with(json!({"webhooks": [webhook]})),
    );
    for command in EVERY_EVICTING_COMMAND {
        let run = world.ask(command, &[]).exits(0).prints(&["gate.example.com"]);
        assert!(run.stdout.starts_with('!'), "{run}");
        world.ask(&format!("{command} --fail-on webhooks"), &[]).exits(1);
    }
}

#[test]
fn a_replacement_keeps_each_placement_field_that_a_webhook_gave_the_old_pod() {
    let term =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "other"}}});
    let on_first =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n1"]}]});
    let required = |side: &str, rule: Value| json!({"affinity": {side: {"requiredDuringSchedulingIgnoredDuringExecution": rule}}});
    let spread = json!({"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
    let port = json!({"ports": [{"containerPort": 80, "hostPort": 80}]});
    let mut world = World::of_nodes(&["n1", "n2"]);
    world.run(&deployment("web", 1), &["n1"]).run(&deployment("other", 1).container(port.clone()), &["n2"]);
    world.drain("n1").exits(0);

    let web = world.get("Pod", "web-0");
    for (injected, rule) in [
        (
            web.clone().spec(required("nodeAffinity", json!({"nodeSelectorTerms": [on_first]}))),
            "NodeAffinity",
        ),
        (web.clone().spec(required("podAntiAffinity", json!([term]))), "InterPodAffinity"),
        (web.clone().spec(json!({"topologySpreadConstraints": [spread]})), "PodTopologySpread"),
        (web.clone().container(port), "NodePorts"),
    ] {
        let report = world.clone().put(injected).drain("n1").exits(1).json();
        assert!(rules(named(&report["pods"], "web-0")).contains(&rule), "{rule}: {report}");
    }
}

#[test]
fn a_scheduler_that_nothing_answers_to_blocks_in_every_command() {
    let misspelt = deployment("web", 2).pod_spec(json!({"schedulerName": "default-schedular"}));
    two_replicas()
        .ask("check-manifest app.yaml", std::slice::from_ref(&misspelt))
        .exits(1)
        .prints(&["default-schedular"]);

    // The running pod is of an earlier revision, which named no scheduler.
    let mut world = World::of_nodes(&["n1", "n2"]);
    let set =
        stateful_set("db", 1).with(json!({"status": {"currentRevision": "old", "updateRevision": "new"}}));
    world.run(&set, &["n1"]).edit("Pod", "db-0", |pod| pod.label("controller-revision-hash", "old"));
    world.put(set.pod_spec(json!({"schedulerName": "default-schedular"})));
    for command in ["drain-simulate n1", "audit", "shrink n1 --fail-on pods-fit-nowhere,irreplaceable"] {
        world.ask(command, &[]).exits(1).prints(&["default-schedular"]);
    }
}

#[test]
fn a_finished_job_is_placed_again_if_its_deployer_recreates_it() {
    let done = json!({"status": {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}});
    let mut world = World::of_nodes(&["n1"]);
    world.put(job("migrate").with(done));
    let forced = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/force": "enabled"}}});
    let report =
        world.check(&job("migrate").with(forced.clone()).cpu("64"), "--deployer flux").exits(1).json();
    assert_eq!(rules(named(&report["workloads"], "migrate")), ["NodeResourcesFit"]);
    world.check(&job("migrate").with(forced).cpu("2"), "--deployer flux").exits(0);
}

#[test]
fn an_added_node_is_lost_with_its_zone_and_matched_by_a_selector() {
    let world = two_full_zones();
    world.drain("a1 --outage --add-node a1").exits(0);
    for loss in [format!("-l {ZONE}=a"), format!("--each={ZONE}")] {
        let report = world.drain(&format!("{loss} --outage --add-node a1")).exits(1).json();
        assert_eq!(report["verdict"], "strands", "{loss}");
    }
}

#[test]
fn the_nodes_needed_under_each_serve_every_step() {
    let (world, each_zone) = (two_full_zones(), format!("--outage --each={ZONE}"));
    let report = world.drain(&each_zone).exits(1).json();
    assert_eq!(report["nodesNeeded"], json!([{"like": "a1", "count": 1}, {"like": "b1", "count": 1}]));
    world.drain(&format!("{each_zone} --add-node a1 --add-node b1")).exits(0);
}

/// Zone `a` has one pod slot, which a spread replica needs and the lone pod prefers.
#[test]
fn nodes_that_a_pod_cannot_use_do_not_hide_the_order_that_strands_it() {
    let spread = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
                        "labelSelector": {"matchLabels": {"app": "spread"}}});
    let mut world = World::default();
    world.put(node("drained").label(ZONE, "b"));
    world.put(node("large").label(ZONE, "a").allocatable(json!({"cpu": "64", "pods": "1"})));
    let workload = deployment("spread", 2).cpu("1").pod_spec(json!({"topologySpreadConstraints": [spread]}));
    world.run(&workload, &["drained", "drained"]).run(&deployment("unruled", 1).cpu("1"), &["drained"]);
    for spare in 0..8 {
        world.put(node(&format!("spare-{spare}")).label(ZONE, "b"));
        for mode in ["", "--exact"] {
            assert_eq!(
                world.drain(&format!("drained {mode}")).json()["verdict"],
                "strands",
                "{spare} {mode}"
            );
        }
    }
}

#[test]
fn a_fix_that_cures_some_outages_names_those_that_remain() {
    let mut world = World::of_nodes(&["n1", "n2"]);
    let names = ["ant", "bee", "cat", "dog", "elk", "fox"];
    names.iter().for_each(|name| _ = world.run(&deployment(name, 1), &["n1"]));
    let report = world.drain("n1").exits(0).json();
    let summary = text(&report["fixes"][0]["summary"]);
    assert!(names.iter().all(|name| summary.contains(&format!("deployment/{name}"))), "{summary}");
    assert!(!summary.contains("no outage"), "{summary}");
}

#[test]
fn the_headline_says_which_unknown_took_the_tick() {
    let sandbox = Sandbox::offline();
    sandbox.write("settings.yaml", documents([object("v1", "ConfigMap", "settings")]));
    sandbox
        .placement("check-manifest --offline settings.yaml")
        .exits(0)
        .prints(&["! No errors", "not certain: no cluster was asked."]);

    let dump = two_replicas().ask("drain-simulate n1", &[]).exits(0).prints(&["not certain: the snapshot"]);
    assert!(dump.stdout.starts_with('!'), "{dump}");
    let accepted = two_replicas().ask("drain-simulate n1 --ignore assumed-empty,one-namespace", &[]).exits(0);
    assert!(accepted.stdout.starts_with('✓'), "{accepted}");
}

#[test]
fn a_webhook_on_any_other_request_of_a_drain_is_named() {
    for (operation, resource, flag) in [
        ("UPDATE", "nodes", ""),
        ("CREATE", "pods/binding", ""),
        ("DELETE", "pods", "--disable-eviction"),
        ("DELETE", "pods", "--taint repair:NoExecute"),
    ] {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
        let webhook = json!({"name": "gate.example.com", "clientConfig": {"url": "https://example.com"}, "rules": [rule]});
        let mut world = two_replicas();
        world.0.push(
            object(ADMISSION, "ValidatingWebhookConfiguration", "gate").with(json!({"webhooks": [webhook]})),
        );
        let run = world.ask(&format!("drain-simulate n1 {flag} --fail-on webhooks"), &[]).exits(1);
        run.prints(&["gate.example.com", "But --fail-on matches webhooks."]);
    }
}

#[test]
fn an_audit_names_the_one_replica_that_cannot_be_evicted() {
    let mut world = two_replicas();
    world.edit("Pod", "web-1", |pod| pod.label("role", "primary"));
    world.put(
        budget("primary", json!({"minAvailable": 1}))
            .spec(json!({"selector": {"matchLabels": {"app": null, "role": "primary"}}})),
    );
    world.ask("audit", &[]).exits(0).prints(&["not every pod can be evicted", "default/web-1"]);
}

#[test]
fn an_audit_whose_selector_matches_nothing_is_undecided() {
    two_replicas().ask("audit -l app=wbe", &[]).exits(2).prints(&["? No running pod matches"]);
}

#[test]
fn the_claim_of_a_running_pod_is_not_called_missing_where_a_dump_has_no_claims() {
    let mut world = World::of_nodes(&["n1", "n2"]);
    let run = world.run(&deployment("web", 1).mounts("data"), &["n1"]).ask("drain-simulate n1", &[]).exits(0);
    assert!(run.stdout.starts_with('!') && run.stdout.contains("persistentvolumeclaims"), "{run}");
}

#[test]
fn a_dump_without_stateful_sets_cannot_show_that_no_pod_is_missing() {
    let run = two_replicas().ask("explain -A --ignore one-namespace", &[]).exits(0).prints(&["statefulsets"]);
    assert!(run.stdout.starts_with('!'), "{run}");
}
