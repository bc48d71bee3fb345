//! What differs between Kubernetes versions: gated fields, validation, defaults and scheduling.

use serde_json::{Value, json};

use crate::support::*;

const NEVER: u32 = 99;

/// A pod's field, the first minor whose schema has it, the first that keeps it, and the pod's spec.
#[rustfmt::skip]
const GATED: &[(&str, u32, u32, &str)] = &[
    ("spec.hostUsers", 30, 33, "hostUsers: false"),
    ("spec.resources", 32, 34, "resources: {limits: {cpu: 1}}"),
    ("spec.hostnameOverride", 34, 35, "hostnameOverride: db"),
    ("spec.securityContext.supplementalGroupsPolicy", 31, 33, "securityContext: {supplementalGroupsPolicy: Strict}"),
    ("spec.volumes[0].image", 31, 35, "volumes: [{name: v, image: {reference: i}}], initContainers: [{name: i, image: i, volumeMounts: [{name: v, mountPath: /v}]}]"),
    ("spec.volumes[0].projected.sources[0].clusterTrustBundle", 30, 37, "volumes: [{name: v, projected: {sources: [{clusterTrustBundle: {name: a, path: a}}]}}]"),
    ("spec.initContainers[0].resizePolicy", 30, 33, "initContainers: [{name: i, image: i, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]}]"),
    ("spec.initContainers[0].lifecycle.stopSignal", 33, NEVER, "initContainers: [{name: i, image: i, lifecycle: {stopSignal: SIGUSR1}}]"),
];

fn pod_with(spec: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{containers: [{{name: a, image: a}}], {spec}}}}}"
    )
}

fn dropped(report: &Value) -> Vec<&str> {
    let found = items(&report["diagnostics"]).iter().filter(|found| found["code"] == "dropped-field");
    found.map(|found| text(&found["path"])).collect()
}

#[test]
fn a_gated_field_is_dropped_until_its_gate_opens() {
    let sandbox = Sandbox::offline();
    for minor in 30..=37 {
        let known = GATED.iter().filter(|(_, first, ..)| minor >= *first);
        let pods: Vec<_> = known.clone().map(|(.., spec)| pod_with(spec)).collect();
        sandbox.write("pods.yaml", pods.join("\n---\n"));
        let flags = format!("--offline --kubernetes-version 1.{minor} -o json");
        let report = sandbox.placement(&format!("check-manifest pods.yaml {flags}")).exits(0).json();
        let closed = known.filter(|(_, _, kept, _)| minor < *kept);
        assert_eq!(dropped(&report), Vec::from_iter(closed.map(|(path, ..)| *path)), "1.{minor}");
    }
}

#[test]
fn the_server_drops_the_same_fields() {
    let Some(lab) = Lab::start() else { return };
    let admin = lab.user(User::Admin);
    for (path, .., spec) in GATED {
        admin.write("pod.yaml", pod_with(spec));
        let stored = admin.shell("kubectl create --dry-run=server -f pod.yaml -o json").exits(0).json();
        let is_kept =
            stored.pointer(&format!("/{}", path.replace(['.', '['], "/").replace(']', ""))).is_some();
        let report = admin.placement("check-manifest pod.yaml --reads-only -o json").json();
        assert_eq!(dropped(&report).is_empty(), is_kept, "{path}");
    }
    // Told a version that would drop it, the plugin still believes the server's answer.
    admin.write("pod.yaml", pod_with("resources: {limits: {cpu: 1}}"));
    let report = admin.placement("check-manifest pod.yaml --kubernetes-version 1.33 -o json").json();
    assert_eq!(dropped(&report), [""; 0]);
}

#[test]
fn rules_follow_the_version() {
    let resizing = "initContainers: [{name: i, image: i, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}]";
    let from_file = "volumes: [{name: v}], initContainers: [{name: i, image: i, env: [{name: a, valueFrom: {fileKeyRef: {volumeName: v, path: p, key: k}}}]}]";
    let bundle = "volumes: [{name: v, projected: {sources: [{clusterTrustBundle: {path: a}}]}}]";
    let halted =
        stateful_set("db", 1).spec(json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": 0}}}));
    let padded = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {egress: [{to: [{ipBlock: {cidr: 10.0.0.0/08}}]}]}}";
    let cases = [
        (&["1.36", "1.37"][..], "invalid-address", pod_with("dnsConfig: {nameservers: ['::ffff:10.0.0.1']}")),
        (&["1.36", "1.37"], "invalid-address", pod_with("hostAliases: [{ip: 10.0.0.010}]")),
        (&["1.36", "1.37"], "invalid-address", padded.into()),
        (&["1.36", "1.37"], "conflicting-fields", pod_with(resizing)),
        (
            &["1.34", "1.35.3", "1.35", "1.36"],
            "unsupported-value",
            pod_with("securityContext: {seLinuxChangePolicy: MountOption}"),
        ),
        (&["1.34"], "missing-field", pod_with(from_file)),
        (&["1.37"], "missing-field", pod_with(bundle)),
        (&["1.35.3", "1.37"], "out-of-range", halted.0.to_string()),
    ];
    for version in ["1.34", "1.35.3", "1.35", "1.36", "1.37"] {
        let verdicts = cases.iter().map(|(refusing, code, yaml)| {
            Verdict::new(
                &format!("{version}: {yaml}"),
                if refusing.contains(&version) { code } else { "" },
                yaml,
            )
        });
        let flags = format!("--kubernetes-version {version}");
        assert_offline_verdicts(&Sandbox::offline(), &flags, &Vec::from_iter(verdicts));
    }
}

/// Checks one object against node `a` and the rest of a cluster.
#[track_caller]
fn check(version: &str, cluster: &[Object], input: &Object) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list(cluster.iter().cloned().chain([node("a")])).to_string());
    sandbox.write("app.yaml", documents([input.clone()]));
    sandbox
        .placement(&format!("check-manifest app.yaml --snapshot cluster.json --kubernetes-version {version}"))
}

#[test]
fn a_dropped_field_is_not_simulated_unless_the_stored_object_has_it() {
    let asking = |cpu: &str| deployment("web", 1).pod_spec(json!({"resources": {"requests": {"cpu": cpu}}}));
    check("1.33", &[], &asking("8")).exits(0).prints(&["drops pod-level resources", "PodLevelResources"]);
    check("1.34", &[], &asking("8")).exits(1);
    check("1.33", &[asking("1").namespace("default")], &asking("8")).exits(1);
}

#[test]
fn a_pod_level_request_follows_the_limit_range_from_1_37() {
    let range = object("v1", "LimitRange", "small")
        .namespace("default")
        .spec(json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "100m"}}]}));
    let web = deployment("web", 2).pod_spec(json!({"resources": {"limits": {"cpu": "3"}}}));
    let cluster = [range];
    check("1.36", &cluster, &web).exits(1);
    check("1.37", &cluster, &web).exits(0);
}

#[test]
fn a_shrinking_pod_holds_what_its_status_shows() {
    let neighbour = |held: &str| {
        pod("old")
            .on("a")
            .pod_spec(json!({"resources": {"requests": {"cpu": "1"}}}))
            .with(json!({"status": {"phase": "Running", "resources": {"requests": {"cpu": held}}}}))
    };
    check("1.36", &[neighbour("3")], &pod("new").cpu("2")).exits(1);
    check("1.36", &[neighbour("1")], &pod("new").cpu("2")).exits(0);
}

#[test]
fn a_driver_can_keep_pods_off_the_nodes_that_lack_it() {
    let cluster = |installed: &str, prevents: bool| {
        let storage = |kind, name| object("storage.k8s.io/v1", kind, name);
        let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
        [
            storage("CSIDriver", "disk.example.com").spec(json!({"preventPodSchedulingIfMissing": prevents})),
            storage("CSINode", "a").spec(json!({"drivers": [{"name": installed}]})),
            object("v1", "PersistentVolume", "pv")
                .spec(json!({"csi": {"driver": "disk.example.com", "volumeHandle": "h"}})),
            claim("data", "").namespace("default").spec(json!({"volumeName": "pv"})).with(bound),
        ]
    };
    let db = pod("db").mounts("data");
    check("1.37", &cluster("other", true), &db).exits(1).prints(&["disk.example.com", "not installed"]);
    check("1.37", &cluster("disk.example.com", true), &db).exits(0);
    check("1.37", &cluster("other", false), &db).exits(0);
    check("1.36", &cluster("other", true), &db).exits(0);
}

#[test]
fn containers_that_trade_cpu_hold_their_largest_total_from_1_37() {
    let amounts = |cpu: &str| json!({"requests": {"cpu": cpu}});
    let container = |name, cpu| json!({"name": name, "image": "app", "resources": amounts(cpu)});
    let status = |name, cpu: &str| json!({"name": name, "resources": amounts(cpu), "allocatedResources": {"cpu": cpu}});
    let trading = [pod("old")
        .on("a")
        .pod_spec(json!({"containers": [container("a", "500m"), container("b", "1500m")]}))
        .with(json!({"status": {"phase": "Running", "containerStatuses": [status("a", "1500m"), status("b", "500m")]}}))];
    check("1.36", &trading, &pod("new").cpu("2")).exits(1);
    check("1.37", &trading, &pod("new").cpu("2")).exits(0);
}

#[test]
fn a_node_with_the_first_choice_of_device_scores_higher_from_1_35() {
    let devices = |kind, name: &str| object("resource.k8s.io/v1", kind, name);
    let mut world = World::of_nodes(&["a", "b"]);
    for name in ["a", "b"] {
        let selectors = json!([{"cel": {"expression": format!("device.driver == '{name}.example.com'")}}]);
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let slice = json!({"driver": format!("{name}.example.com"), "nodeName": name, "pool": pool, "devices": [{"name": "card"}]});
        world.0.extend([
            devices("DeviceClass", name).spec(json!({"selectors": selectors})),
            devices("ResourceSlice", name).spec(slice),
        ]);
    }
    let choices = ["b", "a"].map(|name| json!({"name": name, "deviceClassName": name}));
    world.put(
        devices("ResourceClaim", "card")
            .spec(json!({"devices": {"requests": [{"name": "card", "firstAvailable": choices}]}})),
    );
    world
        .put(pod("web").pod_spec(json!({"resourceClaims": [{"name": "card", "resourceClaimName": "card"}]})));
    let explained =
        |version| world.explain(&format!("web --kubernetes-version {version}")).json()["pods"][0].take();
    assert_eq!(explained("1.34")["likelyNodes"], json!(["a", "b"]));
    let newer = explained("1.35");
    assert_eq!(newer["likelyNodes"], json!(["b"]));
    // The second choice earns 7 of the first one's 8 points, and the weight is 2.
    assert_eq!(["a", "b"].map(|node| &newer["scores"][node]["DynamicResources"]), [174, 200]);
}

#[test]
fn the_alpha_fields_of_the_newest_version_are_dropped() {
    let sandbox = Sandbox::offline();
    let web = pod("web")
        .pod_spec(json!({"volumes": [{"name": "v", "configMap": {"name": "c", "defaultUser": 1, "items": [{"key": "k", "path": "p", "user": 1}]}}]}))
        .container(json!({
            "volumeMounts": [{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}],
            "livenessProbe": {"httpGet": {"port": 80, "protocol": "HTTP2"}},
            "readinessProbe": {"grpc": {"port": 80, "mode": "TLS"}},
        }));
    sandbox.write("pod.json", web.0.to_string());
    let report = sandbox
        .placement("check-manifest pod.json --offline --kubernetes-version 1.37 -o json")
        .exits(0)
        .json();
    let mut fields: Vec<_> =
        dropped(&report).into_iter().filter_map(|path| path.rsplit('.').next()).collect();
    fields.sort_unstable();
    assert_eq!(fields, ["bindMountOptions", "defaultUser", "mode", "protocol", "user"]);
}
