//! From a snapshot, the plugin refuses the updates that the real API server refuses.

use serde_json::json;

use crate::support::*;

#[test]
fn immutable_fields_agree_with_a_dry_run() {
    let Some(lab) = Lab::start() else { return };
    let template = |count: u32| {
        let request = json!({"name": "card", "exactly": {"deviceClassName": "cards", "count": count}});
        object("resource.k8s.io/v1", "ResourceClaimTemplate", "cards")
            .spec(json!({"spec": {"devices": {"requests": [request]}}}))
    };
    let counted =
        |completions: u32| job("counted").spec(json!({"completions": completions, "parallelism": 1}));
    let indexed = |size: u32| {
        job("indexed").spec(json!({"completionMode": "Indexed", "completions": size, "parallelism": size}))
    };
    let held = job("held").cpu("1").spec(json!({"suspend": true}));
    let class = object("storage.k8s.io/v1", "StorageClass", "fast")
        .with(json!({"provisioner": "disks.example.com", "parameters": {"type": "ssd"}}));
    let runtime =
        |handler: &str| object("node.k8s.io/v1", "RuntimeClass", "sandbox").with(json!({"handler": handler}));
    let volume = |node| local_volume("disk", "fast", node);
    let stored = [
        template(1),
        counted(2),
        indexed(2),
        held.clone(),
        pod("bare").cpu("1"),
        class.clone(),
        runtime("a"),
        volume("a"),
    ];
    lab.create(stored.iter().cloned().chain([node("a")]));

    let refused = [
        template(2),
        counted(3),
        held.clone().new_image(),
        held.clone().cpu("2"),
        pod("bare").cpu("2"),
        class.clone().with(json!({"parameters": {"type": "hdd"}})),
        class.clone().with(json!({"reclaimPolicy": "Retain"})),
        runtime("b"),
        volume("b"),
    ];
    let allowed = [
        indexed(3),
        held.pod_spec(json!({"nodeSelector": {HOSTNAME: "a"}})),
        pod("bare").cpu("1000m").new_image(),
        class.with(json!({"allowVolumeExpansion": true})),
    ];
    let admin = lab.user(User::Admin);
    admin.placement("snapshot cluster.json").exits(0);
    let cases = refused.into_iter().map(|object| (object, true));
    for (object, is_refused) in cases.chain(stored.into_iter().chain(allowed).map(|object| (object, false))) {
        admin.write("app.json", object.0.to_string());
        admin.shell("kubectl apply --dry-run=server -f app.json").exits(is_refused.into());
        let run = admin.placement("check-manifest app.json --snapshot cluster.json -o json");
        let is_named =
            items(&run.json()["diagnostics"]).iter().any(|found| found["code"] == "immutable-field");
        assert_eq!(is_named, is_refused, "{}: {run}", object.0);
    }
}
