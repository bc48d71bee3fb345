//! What newer versions do by default, confirmed on a control plane that does it once its feature gates are open.
//!
//! The plugin is told that the cluster is of the newest version.

use serde_json::{Value, json};

use crate::{kinds, support::*};

const DEVICES: &str = "resource.k8s.io/v1";

#[test]
fn newer_defaults_agree_with_a_server_whose_gates_are_open() {
    let mut flags = Flags::with_gates(&[
        "DRADeviceBindingConditions",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "MutatingAdmissionPolicy",
        "PodCertificateRequest",
        "PodTopologyLabelsAdmission",
    ]);
    flags.api_server += " --runtime-config=resource.k8s.io/v1alpha3,admissionregistration.k8s.io/v1beta1";
    let Some(mut lab) = Lab::start_with(&flags) else { return };
    assert_server_verdicts(&lab, &kinds::gated_cases("v1beta1"));

    lab.create([node("a").label(ZONE, "z0"), object(DEVICES, "DeviceClass", "cards").spec(json!({}))]);
    let waits = json!({"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]});
    let rule =
        json!({"deviceSelector": {"pool": "faulty"}, "taint": {"key": "faulty", "effect": "NoSchedule"}});
    lab.create([
        slice("faulty", json!({})),
        slice("remote", waits),
        object("resource.k8s.io/v1alpha3", "DeviceTaintRule", "recall").spec(rule),
    ]);
    lab.sync_scheduler();
    a_rule_taints_a_device(&lab);
    a_pod_waits_for_a_binding_condition(&lab);
    a_replacement_gets_the_zone_label_of_its_own_node(&lab);
}

/// A pool of one device, whose driver is named after it.
fn slice(name: &str, device: Value) -> Object {
    object(DEVICES, "ResourceSlice", name).spec(json!({
        "driver": format!("{name}.example.com"), "nodeName": "a", "devices": [Object(device).with(json!({"name": "card"})).0],
        "pool": {"name": name, "generation": 1, "resourceSliceCount": 1},
    }))
}

/// A claim for the device of a `slice`, and a pod that uses it.
fn claim_and_pod(name: &str) -> [Object; 2] {
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{name}.example.com'")}}]);
    let request = json!({"name": "card", "exactly": {"deviceClassName": "cards", "selectors": selectors}});
    [
        object(DEVICES, "ResourceClaim", name).spec(json!({"devices": {"requests": [request]}})),
        pod(name).pod_spec(json!({"resourceClaims": [{"name": "card", "resourceClaimName": name}]})),
    ]
}

/// Runs a command on a dump of the cluster, in which every pod and allocation is ten minutes older.
fn ask(lab: &Lab, command: &str) -> Run {
    let admin = lab.user(User::Admin);
    let kinds =
        "nodes,pods,deployments,replicasets,pdb,deviceclasses,resourceslices,resourceclaims,devicetaintrules";
    let mut dump = admin.shell(&format!("kubectl get {kinds} -A -o json")).exits(0).json();
    let earlier = format!("{:.0}", jiff::Timestamp::now() - jiff::SignedDuration::from_mins(10));
    for object in dump["items"].as_array_mut().unwrap() {
        match text(&object["kind"]) {
            "Pod" => object["metadata"]["creationTimestamp"] = earlier.as_str().into(),
            "ResourceClaim" if object["status"]["allocation"].is_object() => {
                object["status"]["allocation"]["allocationTimestamp"] = earlier.as_str().into();
            }
            "DeviceTaintRule" => object["apiVersion"] = DEVICES.into(),
            _ => {}
        }
    }
    admin.write("dump.json", dump.to_string());
    admin.placement(&format!("{command} --snapshot dump.json --kubernetes-version 1.37"))
}

fn a_rule_taints_a_device(lab: &Lab) {
    lab.create(claim_and_pod("faulty"));
    let condition = lab.wait_for_condition(&pod("faulty"), "PodScheduled", "False");
    assert!(text(&condition["message"]).contains("cannot allocate all claims"), "{condition}");
    ask(lab, "explain faulty").exits(1).prints(&["by DeviceTaintRule recall"]);
}

fn a_pod_waits_for_a_binding_condition(lab: &Lab) {
    let [claim, pod] = claim_and_pod("remote");
    lab.create([claim.clone(), pod.clone()]);
    lab.wait_until(&claim, |claim| claim["status"]["reservedFor"].is_array());
    assert_eq!(lab.wait_until(&pod, |_| true)["spec"]["nodeName"], Value::Null);
    ask(lab, "explain remote").exits(1).prints(&["driver remote.example.com has not reported Attached"]);
}

/// The budget selects pods by zone, so the first replacement, in another zone, does not make up for its pod.
fn a_replacement_gets_the_zone_label_of_its_own_node(lab: &Lab) {
    let in_zone = json!({"minAvailable": 1, "selector": {"matchLabels": {ZONE: "z0"}}});
    lab.create_ready([deployment("web", 2), budget("web", in_zone)]);
    lab.wait_until(&budget("web", json!({})), |budget| budget["status"]["currentHealthy"] == 2);
    lab.create([node("b").label(ZONE, "z1")]);
    assert_eq!(ask(lab, "drain-simulate a -o json").json()["verdict"], "blocked");

    lab.user(User::Admin).shell("kubectl drain a --timeout=2s").exits(1);
    wait_for("a replacement in the other zone", || {
        let pods = lab.list("pods", "default");
        let mut zones: Vec<_> =
            pods.iter().filter_map(|pod| pod["metadata"]["labels"][ZONE].as_str()).collect();
        zones.sort_unstable();
        if zones == ["z0", "z1"] { Ok(()) } else { Err(format!("{zones:?}")) }
    });
    lab.wait_until(&budget("web", json!({})), |budget| budget["status"]["currentHealthy"] == 1);
}
