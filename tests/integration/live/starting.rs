//! Pods that have a node, and either run or do not start.

use serde_json::json;

use crate::support::*;

#[test]
fn pods_with_a_node_say_what_they_wait_for() {
    let Some(lab) = Lab::start() else { return };
    let silent = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"});
    lab.create([
        node("n1"),
        node("n2"),
        node("dead").taint("broken", "true").with(json!({"status": {"conditions": [silent]}})),
    ]);
    let creating = |name| pod(name).on("n1").stuck_waiting("ContainerCreating", "");
    let pods = [
        pod("image").stuck_waiting("ImagePullBackOff", "Back-off pulling image \"example.com/app:1\""),
        pod("config").stuck_waiting("CreateContainerConfigError", "configmap \"settings\" not found"),
        creating("mount"),
        creating("fresh"),
        creating("stranded").on("dead"),
    ];
    let running = pod("running").on("n1");
    lab.create(pods.iter().chain([&running]).cloned());
    for pod in &pods {
        lab.wait_for_condition(pod, "Ready", "False");
    }
    lab.wait_for_condition(&running, "Ready", "True");
    let uid = lab.wait_until(&pod("mount"), |_| true)["metadata"]["uid"].take();
    let failed_mount = "MountVolume.SetUp failed for volume \"tls\" : secret \"web-tls\" not found";
    lab.create([warning("mount", "FailedMount", failed_mount).with(json!({"involvedObject": {"uid": uid}}))]);

    let admin = lab.user(User::Admin);
    let report = admin.placement("explain -o json").exits(1).json();
    assert_eq!(names(&report["pods"]), ["config", "fresh", "image", "mount", "stranded"]);
    assert!(items(&report["pods"]).iter().all(|pod| pod["verdict"] == "starting"), "{report:#}");
    assert_eq!(named(&report["pods"], "image")["waiting"]["reason"], "ImagePullBackOff");
    admin.placement("explain image").exits(1).prints(&["example.com/app:1"]);
    admin.placement("explain config").exits(1).prints(&["settings"]);
    admin.placement("explain mount").exits(1).prints(&["web-tls"]);
    admin.placement("explain stranded").exits(1).prints(&["dead"]);
    admin.placement("explain fresh").exits(0);

    let report = admin.placement("explain running -o json").exits(0).json();
    assert_eq!(report["pods"][0]["verdict"], "placed");
    assert!(items(&report["pods"][0]["feasibleNodes"]).contains(&json!("n2")), "{report:#}");

    // A StatefulSet does not replace a pod that never turned Ready, even once its template is corrected.
    let db = stateful_set("db", 1).stuck_waiting("ErrImagePull", "manifest unknown");
    lab.create([db.clone()]);
    lab.wait_for_condition(&pod("db-0"), "Ready", "False");
    admin.shell("kubectl set image statefulset/db app=example.com/app:2").exits(0);
    lab.wait_until(&db, |db| db["status"]["observedGeneration"] == 2);
    admin.placement("explain db-0").exits(1).prints(&["template"]);
}

#[test]
fn a_pod_waits_in_silence_for_its_provisioner() {
    let Some(mut lab) = Lab::start() else { return };
    let class = object("storage.k8s.io/v1", "StorageClass", "disks")
        .with(json!({"provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer"}));
    let (data, db) = (claim("data", "disks"), pod("db").mounts("data"));
    lab.create([node("n1"), class, data.clone()]);
    lab.sync_scheduler();
    lab.create([db.clone()]);
    lab.wait_for_event(&data, "ExternalProvisioning");
    assert_eq!(items(&lab.wait_until(&db, |_| true)["status"]["conditions"]).len(), 0);

    let admin = lab.user(User::Admin);
    admin.placement("explain db").exits(0);
    let uid = lab.wait_until(&data, |_| true)["metadata"]["uid"].take();
    let on_claim = json!({"involvedObject": {"kind": "PersistentVolumeClaim", "uid": uid}});
    lab.create([warning("data", "ProvisioningFailed", "the account has no disks left").with(on_claim)]);
    admin.placement("explain db").exits(1).prints(&["disks.example.com", "the account has no disks left"]);
}
