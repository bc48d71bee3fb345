//! Pods that the scheduler places on a node whose kubelet or container runtime cannot run them.

use serde_json::{Value, json};

use crate::support::*;

fn of_version(name: &str, kubelet: &str) -> Object {
    node(name).with(json!({"status": {"nodeInfo": {"kubeletVersion": format!("v{kubelet}.1-eks-1")}}}))
}

/// Drains a pod with this spec to a node.
fn moving_to(node: Object, spec: Value, flags: &str) -> Run {
    let mut world = World::of_nodes(&["old"]);
    world.put(node).run(&deployment("web", 1).pod_spec(spec), &["old"]);
    world.drain(&format!("old {flags}"))
}

#[test]
fn the_kubelets_version_decides_which_volumes_it_mounts() {
    for (source, kubelet, exit) in [
        ("cephfs", "1.30", 0),
        ("rbd", "1.31", 1),
        ("gitRepo", "1.32", 0),
        ("gitRepo", "1.33", 1),
        ("glusterfs", "1.30", 1),
        ("nfs", "1.34", 0),
    ] {
        let spec = json!({"volumes": [{"name": "files", source: {}}]});
        let said = if exit == 1 { format!("volume files is of type {source}") } else { String::new() };
        moving_to(of_version("new", kubelet), spec, "").exits(exit).prints(&[&said]);
    }
}

#[test]
fn a_volume_behind_a_claim_counts_and_an_older_snapshot_lacks_its_type() {
    let mut world = World(vec![of_version("old", "1.30"), of_version("new", "1.31")]);
    world
        .disk("data", None)
        .edit("PersistentVolume", "data", |volume| volume.spec(json!({"csi": null, "cephfs": {}})));
    world.run(&deployment("web", 1).mounts("data"), &["old"]);
    world.drain("old").exits(1).prints(&["PersistentVolume data is of type cephfs"]);

    world.edit("PersistentVolume", "data", |volume| volume.spec(json!({"cephfs": null})));
    let saved = Object(world.ask("snapshot", &[]).exits(0).json());
    let sandbox = Sandbox::offline();
    for (format, is_unknown) in [(2, true), (3, false)] {
        sandbox.write(
            "saved.json",
            saved.clone().with(json!({"placementSnapshot": {"formatVersion": format}})).0.to_string(),
        );
        let run = sandbox.placement("drain-simulate old --snapshot saved.json -o json").exits(0);
        assert_eq!(run.stdout.contains("node-support"), is_unknown, "{run}");
    }
}

#[test]
fn user_namespaces_and_recursive_mounts_need_the_runtime() {
    let with = |features: Value| {
        of_version("new", "1.34")
            .with(json!({"status": {"runtimeHandlers": [{"name": "", "features": features}]}}))
    };
    let mount =
        json!({"name": "data", "mountPath": "/data", "readOnly": true, "recursiveReadOnly": "Enabled"});
    let recursive = json!({"containers": [{"name": "app", "image": "app", "volumeMounts": [mount]}]});
    for (spec, feature) in
        [(json!({"hostUsers": false}), "userNamespaces"), (recursive, "recursiveReadOnlyMounts")]
    {
        moving_to(with(json!({feature: true})), spec.clone(), "").exits(0);
        moving_to(with(json!({})), spec.clone(), "")
            .exits(1)
            .prints(&["the container runtime of new does not support"]);
        moving_to(of_version("new", "1.34"), spec, "").exits(0).prints(&["node-support"]);
    }
    moving_to(of_version("new", "1.32"), json!({"hostUsers": false}), "--kubernetes-version 1.34")
        .exits(1)
        .prints(&["needs kubelet 1.33"]);
}

#[test]
fn only_a_newer_kubelet_rejects_strict_groups() {
    let strict = json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}});
    moving_to(of_version("new", "1.32"), strict.clone(), "").exits(0);
    moving_to(of_version("new", "1.33"), strict, "")
        .exits(1)
        .prints(&["SupplementalGroupsPolicyNotSupported"]);
}

#[test]
fn windows_rejects_pod_level_resources() {
    let spec = json!({"resources": {"limits": {"cpu": "1"}}});
    moving_to(of_version("new", "1.34"), spec.clone(), "").exits(0);
    moving_to(of_version("new", "1.34").label("kubernetes.io/os", "windows"), spec, "")
        .exits(1)
        .prints(&["Windows does not support pod-level resources"]);
}

#[test]
fn a_named_node_must_declare_the_features_that_the_pod_needs() {
    let rule = json!({"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}});
    let web = deployment("web", 1)
        .on("a")
        .container(json!({"restartPolicy": "Never", "restartPolicyRules": [rule]}));
    for (kubelet, is_rejected) in [("1.35", false), ("1.36", true)] {
        let run = World(vec![of_version("a", kubelet)]).check(&web, "--kubernetes-version 1.36");
        assert_eq!(run.stdout.contains("PodFeatureUnsupported"), is_rejected, "{run}");
    }
}

#[test]
fn a_node_that_cannot_start_the_pod_is_named_though_another_scores_higher() {
    let mut world = World(vec![of_version("old", "1.30"), of_version("other", "1.30")]);
    world.put(of_version("new", "1.31").allocatable(json!({"cpu": "2"})));
    world.run(
        &deployment("web", 1).cpu("1").pod_spec(json!({"volumes": [{"name": "files", "cephfs": {}}]})),
        &["old"],
    );
    world.drain("old").exits(0).prints(&["cannot start it: deployment/web to new"]);
}
