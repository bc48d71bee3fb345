//! Resource claims are judged as the real scheduler judges them. Scheduling needs no driver.

use serde_json::{Value, json};

use crate::support::*;

const API: &str = "resource.k8s.io/v1";

#[test]
fn device_claims_agree_with_the_real_scheduler() {
    let Some(mut lab) = Lab::start() else { return };
    let class = json!({"selectors": [{"cel": {"expression": "device.driver == 'gpu.example.com'"}}]});
    lab.create([node("a"), node("b"), node("plain"), object(API, "DeviceClass", "gpu").spec(class)]);
    lab.create([slice("a", "80Gi"), slice("b", "16Gi")]);
    lab.sync_scheduler();
    let memory = |least: &str| {
        let test = format!("device.capacity['gpu.example.com'].memory.compareTo(quantity('{least}')) >= 0");
        json!({"deviceClassName": "gpu", "selectors": [{"cel": {"expression": test}}]})
    };
    let holder = claiming("holder", "held");
    lab.create([device_claim("held", memory("40Gi"), json!([])), holder.clone()]);
    assert_eq!(lab.wait_for_condition(&holder, "PodScheduled", "True")["status"], "True");

    let gpus = |count: u32| json!({"deviceClassName": "gpu", "count": count});
    let mut large_pair = memory("40Gi");
    large_pair["count"] = 2.into();
    let alike = json!([{"matchAttribute": "gpu.example.com/numa"}]);
    let claims = [
        (device_claim("no-class", json!({"deviceClassName": "tpu"}), json!([])), "the cluster has gpu"),
        (device_claim("too-many", gpus(3), json!([])), "2 matching, 2 free"),
        (device_claim("too-large", memory("100Gi"), json!([])), "100Gi"),
        (device_claim("taken", large_pair, json!([])), "1 held by pod holder"),
        (device_claim("unalike", gpus(2), alike), "gpu.example.com/numa"),
    ];
    lab.create(claims.iter().map(|(claim, _)| claim.clone()));
    let mut cases: Vec<_> =
        claims.iter().map(|(claim, said)| (claiming(claim.name(), claim.name()), *said)).collect();
    let on_b = json!({"nodeSelector": {HOSTNAME: "b"}});
    cases.push((claiming("elsewhere", "held").pod_spec(on_b), "has its devices on a"));
    lab.create(cases.iter().map(|(pod, _)| pod.clone()).chain([claiming("no-claim", "absent")]));

    let admin = lab.user(User::Admin);
    for (pod, said) in &cases {
        let condition = lab.wait_for_condition(pod, "PodScheduled", "False");
        let report = admin.placement(&format!("explain {} -o json", pod.name())).exits(1).json();
        let found = named(&report["pods"], pod.name());
        assert_scheduler_message(found, text(&condition["message"]));
        assert!(rules(found).contains(&"DynamicResources"), "{found:#}");
        assert!(found.to_string().contains(said), "{said} is not in {found:#}");
        assert_eq!(report["notChecked"], json!([]));
    }
    admin.placement("explain no-claim").exits(1).prints(&["resource claim absent does not exist"]);
}

/// Two devices, on different NUMA nodes.
fn slice(node: &str, memory: &str) -> Object {
    let device = |numa: u32| json!({"name": format!("gpu-{numa}"), "attributes": {"numa": {"int": numa}}, "capacity": {"memory": {"value": memory}}});
    object(API, "ResourceSlice", node).spec(json!({
        "driver": "gpu.example.com", "nodeName": node, "devices": [device(0), device(1)],
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
    }))
}

fn device_claim(name: &str, exactly: Value, constraints: Value) -> Object {
    let devices = json!({"requests": [{"name": "gpu", "exactly": exactly}], "constraints": constraints});
    object(API, "ResourceClaim", name).spec(json!({"devices": devices}))
}

fn claiming(name: &str, claim: &str) -> Object {
    pod(name).pod_spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}))
}
