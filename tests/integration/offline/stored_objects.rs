//! Quotas on objects and devices, and what only the objects that exist can show.

use serde_json::{Value, json};

use super::placement::{check, running};
use crate::support::*;

const DEVICES: &str = "gpu.deviceclass.resource.k8s.io/devices";

/// A cluster of one node and these objects, in the default namespace unless they name another.
fn cluster(objects: impl IntoIterator<Item = Object>) -> Vec<Object> {
    let at_home = |object: Object| match text(&object.0["kind"]) {
        "Node" | "StorageClass" | "DeviceClass" | "ResourceSlice" => object,
        _ => Object(json!({"metadata": {"namespace": "default"}})).with(object.0),
    };
    objects.into_iter().map(at_home).chain([node("a")]).collect()
}

/// Checks the diagnostics, each as `severity code`, and that the report has these words.
#[track_caller]
fn finds(cluster: &[Object], input: &[Object], expected: &[&str], words: &[&str]) -> Value {
    let run = check(cluster, input, "-o json");
    let report = run.json();
    let found = items(&report["diagnostics"]).iter();
    let found: Vec<_> =
        found.map(|one| format!("{} {}", text(&one["severity"]), text(&one["code"]))).collect();
    assert_eq!(found, expected, "{run}");
    run.exits(expected.iter().any(|one| one.starts_with("error")).into()).prints(words);
    report
}

fn is_unchecked(report: &Value, words: &str) -> bool {
    items(&report["notChecked"]).iter().any(|entry| text(&entry["message"]).contains(words))
}

fn limit(key: &str, hard: &str, used: &str) -> Object {
    quota("team", json!({key: hard})).with(json!({"status": {"used": {key: used}}}))
}

fn service(name: &str) -> Object {
    object("v1", "Service", name).spec(json!({"type": "ClusterIP", "ports": [{"port": 80}]}))
}

fn on_node_port(name: &str, port: u32) -> Object {
    service(name).spec(json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}))
}

const DENIED: &[&str] = &["error admission-denied"];

#[test]
fn the_input_adds_up_under_a_quota() {
    let stored = cluster([limit("services", "2", "1"), service("a")]);
    finds(&stored, &[service("a"), service("b"), service("b")], &["warning duplicate-object"], &[]);
    finds(&stored, &[service("b"), service("c")], DENIED, &["raise services of quota team to 3"]);
    finds(&stored, &[service("b"), service("c"), quota("team", json!({"services": "3"}))], &[], &[]);

    let scoped = limit("services", "0", "0").spec(json!({"scopes": ["BestEffort"]}));
    finds(&cluster([scoped]), &[service("a")], &[], &[]);

    let balanced = service("a").spec(json!({"type": "LoadBalancer"}));
    for key in ["services.loadbalancers", "services.nodeports"] {
        finds(
            &cluster([limit(key, "0", "0"), service("a")]),
            std::slice::from_ref(&balanced),
            DENIED,
            &[key],
        );
    }
    let direct = balanced.spec(json!({"allocateLoadBalancerNodePorts": false}));
    finds(&cluster([limit("services.nodeports", "0", "0")]), &[direct], &[], &[]);
}

#[test]
fn a_new_quota_counts_what_every_namespace_has() {
    let (one, map) = (quota("team", json!({"configmaps": "1"})), object("v1", "ConfigMap", "a"));
    finds(&[], &[one.clone(), map.clone()], DENIED, &["this would make 2"]);
    finds(&[], &[map, one], &["warning admission-denied"], &[]);
}

#[test]
fn a_kind_that_is_not_read_is_refused_only_for_sure() {
    let secrets = ["a", "b", "c"].map(|name| object("v1", "Secret", name));
    let stored = cluster([limit("count/secrets", "2", "1")]);
    assert!(!is_unchecked(&finds(&stored, &secrets[..1], &[], &[]), "quota team"));
    assert!(is_unchecked(&finds(&stored, &secrets[..2], &[], &[]), "quota team"));
    finds(&stored, &secrets, DENIED, &[]);
}

#[test]
fn a_custom_kind_is_counted_by_its_own_plural_or_not_checked() {
    let definition = |scope: &str| crd("example.com/v1", "Mouse", "mice", scope, json!({"type": "object"}));
    let mouse = || object("example.com/v1", "Mouse", "one");
    let full = |key: &str| cluster([limit(key, "0", "0")]);
    finds(&full("count/mice.example.com"), &[definition("Namespaced"), mouse()], DENIED, &["count/mice"]);
    finds(&full("count/mice.example.com"), &[definition("Cluster"), mouse()], &[], &[]);
    for (key, is_open) in [("count/mice.example.com", true), ("count/mice.example.org", false)] {
        // A JSON schema names no plural.
        let sandbox = Sandbox::offline();
        sandbox.write("cluster.json", list(full(key)).to_string());
        sandbox.write("app.yaml", documents([mouse()]));
        sandbox.write("Mouse.json", json!({"type": "object"}).to_string());
        let line = "check-manifest app.yaml --snapshot cluster.json --schema-location Mouse.json -o json";
        let run = sandbox.placement(line).exits(0);
        assert_eq!(is_unchecked(&run.json(), key), is_open, "{run}");
    }
}

#[test]
fn a_full_count_of_replica_sets_stops_a_rollout() {
    let web = deployment("web", 1);
    let with =
        |hard| cluster(running(&web, &["a"]).into_iter().chain([limit("count/replicasets.apps", hard, "1")]));
    let changed = [web.clone().new_image()];
    let words = ["needs a new ReplicaSet", "Raise count/replicasets.apps of quota team from 1 to 2"];
    let report = finds(&with("1"), &changed, &["error pods-refused"], &words);
    assert_eq!(report["workloads"][0]["rollout"]["verdict"], "stuck");
    finds(&with("2"), &changed, &[], &[]);
    finds(&with("1"), std::slice::from_ref(&web), &["warning next-rollout-stuck"], &[]);

    let room_for_one = cluster([limit("count/replicasets.apps", "1", "0")]);
    let both = [deployment("a", 1), deployment("b", 1)];
    finds(&room_for_one, &both, &["warning next-rollout-stuck", "error pods-refused"], &[]);
}

#[test]
fn explain_raises_the_quota_that_refused_a_replica_set() {
    let message = "Failed to create new replica set: exceeded quota: team";
    let condition = json!({"type": "Progressing", "reason": "ReplicaSetCreateError", "message": message});
    let web = deployment("web", 1).with(json!({"status": {"conditions": [condition]}}));
    super::explain(cluster([web, limit("count/replicasets.apps", "0", "0")]), "")
        .exits(1)
        .prints(&["Raise count/replicasets.apps of quota team from 0 to 1"]);
}

#[test]
fn a_cron_job_needs_room_for_its_job() {
    let template = json!({"spec": job("nightly").0["spec"]});
    let nightly = object("batch/v1", "CronJob", "nightly")
        .spec(json!({"schedule": "0 0 * * *", "jobTemplate": template}));
    let stored = cluster([limit("count/jobs.batch", "1", "0")]);
    finds(&stored, std::slice::from_ref(&nightly), &[], &[]);
    finds(&stored, &[nightly, job("migrate")], &["error pods-refused"], &["needs a new Job"]);
}

fn template(request: Value) -> Object {
    let exactly = Object(json!({"deviceClassName": "gpu"})).with(request).0;
    object("resource.k8s.io/v1", "ResourceClaimTemplate", "gpus")
        .spec(json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}}))
}

fn with_gpu(workload: Object) -> Object {
    workload.pod_spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpus"}]}))
}

fn four_gpus(others: impl IntoIterator<Item = Object>) -> Vec<Object> {
    let slice = object("resource.k8s.io/v1", "ResourceSlice", "a").spec(json!({
        "driver": "gpu.example.com", "nodeName": "a", "pool": {"name": "a", "resourceSliceCount": 1},
        "devices": [{"name": "a"}, {"name": "b"}, {"name": "c"}, {"name": "d"}],
    }));
    cluster([slice, object("resource.k8s.io/v1", "DeviceClass", "gpu")].into_iter().chain(others))
}

#[test]
fn claims_from_templates_are_charged_for_their_devices() {
    let stored = four_gpus([limit(DEVICES, "2", "0")]);
    let input = |request, replicas| [template(request), with_gpu(deployment("web", replicas))];
    let refused = &["error pods-refused"];
    let report = finds(&stored, &input(json!({}), 4), refused, &["of quota team from 2 to 4"]);
    assert_eq!(report["workloads"][0]["placed"], 2);
    let said = report.to_string();
    assert!(said.contains("used by deployment/web (2)") && !said.contains("maxUnavailable"), "{said}");
    finds(&stored, &input(json!({"allocationMode": "All"}), 1), refused, &["claims need 32"]);

    // An old pod's claim goes with it, so the rollout only waits.
    let one_by_one = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}});
    let rolling = [template(json!({})), with_gpu(deployment("web", 2)).spec(one_by_one)];
    finds(&stored, &rolling, &["warning next-rollout-delayed"], &[]);

    let alone = [&[quota("team", json!({DEVICES: "2"}))][..], &input(json!({}), 3)].concat();
    finds(&[], &alone, refused, &["1 of its 3 pods"]);
}

#[test]
fn explain_names_the_quota_behind_a_missing_claim() {
    let event = warning("web", "FailedResourceClaimCreation", "exceeded quota: team, requested: 1");
    let stored = four_gpus([limit(DEVICES, "0", "0"), template(json!({})), with_gpu(pod("web")), event]);
    let run = super::explain(stored, "-o json").exits(1).prints(&["of quota team from 0 to 1"]);
    assert_eq!(rules(&run.json()["pods"][0]), ["ResourceQuota"]);
}

#[test]
fn a_node_port_has_one_holder() {
    let taken = &["error node-port-taken"];
    let stored = cluster([on_node_port("door", 30080).namespace("edge"), on_node_port("own", 30081)]);
    finds(&stored, &[on_node_port("web", 30080)], taken, &["Service edge/door"]);
    finds(&stored, &[on_node_port("own", 30081)], &[], &[]);
    finds(&stored, &[on_node_port("own", 30082), on_node_port("web", 30081)], &[], &[]);
    let left_to_the_server = service("own").spec(json!({"type": "NodePort"}));
    finds(&stored, &[left_to_the_server, on_node_port("web", 30081)], taken, &[]);
    let twins = [on_node_port("a", 30090), on_node_port("b", 30090)];
    finds(&stored, &twins, taken, &[]);
    finds(&[], &twins, &["warning node-port-taken"], &[]);
}

#[test]
fn a_service_keeps_its_address() {
    let at = |address: &str| service("web").spec(json!({"clusterIP": address}));
    let balanced = |object: Object| object.spec(json!({"type": "LoadBalancer"}));
    let class = json!({"loadBalancerClass": "example.com/a"});
    let external = service("web").spec(json!({"type": "ExternalName", "externalName": "example.com"}));
    for (live, new, is_refused) in [
        (at("10.0.0.1"), at("None"), true),
        (at("10.0.0.1"), at(""), false),
        (at("10.0.0.1"), balanced(service("web")).spec(class.clone()), false),
        (balanced(at("10.0.0.1")), balanced(service("web")).spec(class), true),
        (at("None"), balanced(service("web")), true),
        (external, at("None"), false),
    ] {
        let expected: &[&str] = if is_refused { &["error immutable-field"] } else { &[] };
        finds(&cluster([live]), &[new], expected, &[]);
    }
}

fn sized(size: &str) -> Object {
    claim("data", "disk").spec(json!({"resources": {"requests": {"storage": size}}}))
}

fn disk(can_expand: bool) -> Object {
    object("storage.k8s.io/v1", "StorageClass", "disk")
        .with(json!({"provisioner": "disk.example.com", "allowVolumeExpansion": can_expand}))
}

#[test]
fn a_claim_is_resized_as_its_state_and_class_allow() {
    let bound =
        |size| sized(size).with(json!({"status": {"phase": "Bound", "capacity": {"storage": "10Gi"}}}));
    let fixed = &["error immutable-field"];
    finds(&cluster([bound("10Gi"), disk(true)]), &[sized("20Gi")], &[], &[]);
    finds(&cluster([bound("10Gi"), disk(false)]), &[sized("20Gi")], DENIED, &["allowVolumeExpansion"]);
    finds(&cluster([bound("10Gi"), disk(false)]), &[disk(true), sized("20Gi")], &[], &[]);
    finds(&cluster([bound("10Gi"), disk(true)]), &[sized("5Gi")], fixed, &["cannot shrink"]);

    let mistyped = cluster([bound("10Ti"), disk(true)]);
    finds(&mistyped, &[sized("11Gi")], &[], &[]);
    finds(&mistyped, &[sized("10Gi")], fixed, &["must stay above"]);
    check(&mistyped, &[sized("11Gi")], "--kubernetes-version 1.31").exits(1).prints(&["cannot shrink"]);

    let pending = sized("10Gi").with(json!({"status": {"phase": "Pending"}}));
    finds(&cluster([pending, disk(true)]), &[sized("20Gi")], fixed, &["not Bound"]);

    let under_quota = cluster([bound("10Gi"), disk(true), limit("requests.storage", "15Gi", "10Gi")]);
    finds(&under_quota, &[sized("15Gi")], &[], &[]);
    finds(&under_quota, &[sized("16Gi")], DENIED, &["would make 16Gi"]);
    let range = object("v1", "LimitRange", "house")
        .spec(json!({"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "12Gi"}}]}));
    finds(&cluster([bound("10Gi"), disk(true), range]), &[sized("15Gi")], DENIED, &["LimitRange house"]);
}

#[test]
fn what_format_1_left_out_is_not_checked() {
    let stored = cluster([
        object("v1", "Service", "web").spec(json!({"selector": {"app": "web"}})),
        sized("10Gi").with(json!({"status": {"phase": "Bound"}})),
        object("storage.k8s.io/v1", "StorageClass", "disk"),
    ]);
    let mut snapshot = list(stored);
    let coverage =
        json!({"Node": "all", "Service": "all", "PersistentVolumeClaim": "all", "StorageClass": "all"});
    snapshot["placementSnapshot"] =
        json!({"formatVersion": 1, "kubernetesVersion": "1.34.3", "coverage": coverage});
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", snapshot.to_string());
    sandbox.write("app.yaml", documents([on_node_port("web", 30080), sized("20Gi")]));
    let report = sandbox.placement("check-manifest app.yaml --snapshot cluster.json -o json").exits(0).json();
    for words in ["node ports of service/web", "immutable fields of service/web", "can be resized"] {
        assert!(is_unchecked(&report, words), "{words}: {report}");
    }
}

#[test]
fn an_object_can_be_too_big_for_client_side_apply() {
    let map = |data: String| [object("v1", "ConfigMap", "page").with(json!({"data": {"a": data}}))];
    let stored = cluster([]);
    finds(&stored, &map("a".repeat(250_000)), &[], &[]);
    finds(&stored, &map("a".repeat(263_000)), &["error too-large"], &["--server-side"]);
    finds(&stored, &map("<".repeat(50_000)), &["error too-large"], &[]);
    finds(&[], &map("a".repeat(263_000)), &["warning too-large"], &[]);
    check(&stored, &map("a".repeat(263_000)), "--server-side").exits(0);
}

#[test]
fn a_config_map_that_a_pod_needs_must_exist() {
    let map = |name| object("v1", "ConfigMap", name);
    let from = |source: Value| deployment("web", 1).container(json!({"envFrom": [{"configMapRef": source}]}));
    let (stored, missing) = (cluster([map("shared")]), &["warning missing-reference"]);
    finds(&stored, &[from(json!({"name": "shared"}))], &[], &[]);
    finds(&stored, &[from(json!({"name": "tuning", "optional": true}))], &[], &[]);
    finds(&stored, &[from(json!({"name": "tuning"})), map("tuning")], &[], &[]);
    finds(&stored, &[from(json!({"name": "tuning"})), map("tuning-7h2k9c4bft")], missing, &["kustomize"]);

    let volume =
        deployment("web", 1).pod_spec(json!({"volumes": [{"name": "a", "configMap": {"name": "shard"}}]}));
    let mounted = [volume.clone().container(json!({"volumeMounts": [{"name": "a", "mountPath": "/a"}]}))];
    finds(&stored, &[volume], &[], &[]);
    finds(&stored, &mounted, missing, &["did you mean shared?"]);
    assert!(is_unchecked(&finds(&cluster([]), &mounted, &[], &[]), "configmaps"));
}

#[test]
fn replicas_should_not_overwrite_an_autoscaler() {
    let web = deployment("web", 2);
    let scaled = cluster(running(&web, &["a", "b"]).into_iter().chain([hpa("web", 1, 3)]));
    finds(&scaled, &[deployment("web", 1)], &["warning resets-replicas"], &["from 2 to 1"]);
    finds(&scaled, &[web.clone().spec(json!({"replicas": null}))], &[], &[]);
    finds(&running(&web, &["a", "b"]), &[deployment("web", 1)], &[], &[]);
}

#[test]
fn an_immutable_part_that_is_not_compared_is_named() {
    let class = object("storage.k8s.io/v1", "StorageClass", "fast")
        .with(json!({"provisioner": "a.b", "parameters": {"a": "b"}}));
    let retaining = cluster([class.clone().with(json!({"reclaimPolicy": "Retain"}))]);
    assert!(is_unchecked(
        &finds(&retaining, std::slice::from_ref(&class), &[], &[]),
        "reclaimPolicy of storageclass/fast"
    ));

    // Format 2 has no parameters, and with its keys sorted its header comes last.
    let mut saved = list(cluster([class.clone().with(json!({"parameters": null}))]));
    saved["placementSnapshot"] =
        json!({"formatVersion": 2, "kubernetesVersion": "1.34.3", "coverage": {"StorageClass": "all"}});
    saved.sort_all_objects();
    let sandbox = Sandbox::offline();
    sandbox.write("saved.json", saved.to_string());
    sandbox.write("app.yaml", documents([class]));
    sandbox
        .placement("check-manifest app.yaml --snapshot saved.json")
        .exits(0)
        .prints(&["parameters of storageclass/fast"]);
}

#[test]
fn a_volume_counts_though_it_is_named_like_the_token() {
    let guarded = object("v1", "Namespace", "default")
        .with(json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}));
    let with = |source: Value| {
        let volume = Object(json!({"name": "kube-api-access-x"})).with(source).0;
        [deployment("web", 1).spec(json!({"template": {"spec": {"volumes": [volume]}}}))]
    };
    let stored = [guarded, node("a")];
    check(&stored, &with(json!({"projected": {"sources": []}})), "").exits(0);
    check(&stored, &with(json!({"hostPath": {"path": "/"}})), "").exits(1).prints(&["hostPath"]);
}
