//! A cluster like most people's: few nodes that are rather full, an autoscaler, policies, DaemonSets and volumes.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    large::{Shape, placement},
    objects::{ZONE, application, node, template, workload, write_list},
};

pub const NODES: usize = 30;
const POLICIES: usize = 20;
const DAEMON_SETS: usize = 4;
const DATABASES: usize = 4;
/// Deployments are added until they request this much of a node's 16 cpus, in thousandths.
const DEPLOYED_PER_NODE: usize = 12_000;
/// The numbers that tell the other workloads from the Deployments begin here.
const FIRST_OTHER: usize = 1000;

pub fn write_cluster(file: &Path) {
    let parts = [machines(), deployments(), daemon_sets(), databases(), policies()];
    write_list(file, parts.into_iter().flatten());
}

fn named(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// One Karpenter NodePool with a limit, and its nodes.
fn machines() -> Vec<Value> {
    let conditions = ["Launched", "Registered", "Initialized", "Ready"]
        .map(|name| json!({"type": name, "status": "True"}));
    let mut pool = named("karpenter.sh/v1", "NodePool", "general", json!({"limits": {"cpu": "2000"}}));
    pool["status"] = json!({"conditions": conditions});
    let machines = (0..NODES).flat_map(|number| {
        let mut node = node(number);
        for (key, value) in [
            ("karpenter.sh/nodepool", "general"),
            ("karpenter.sh/initialized", "true"),
            ("karpenter.sh/capacity-type", "on-demand"),
            ("node.kubernetes.io/instance-type", "large"),
        ] {
            node["metadata"]["labels"][key] = value.into();
        }
        let size = node["status"]["allocatable"].clone();
        node["status"]["capacity"] = size.clone();
        let status = json!({"nodeName": node["metadata"]["name"], "allocatable": size, "capacity": size, "conditions": conditions});
        let claim = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": node["metadata"], "status": status});
        [node, claim]
    });
    machines.chain([pool]).collect()
}

/// Of two to five replicas, and no two of one size.
fn deployments() -> Vec<Value> {
    let (mut objects, mut requested, mut placed) = (Vec::new(), 0, 0);
    for app in 0.. {
        let (replicas, cpu) = (2 + app % 4, 100 + app * 137 % 900);
        requested += replicas * cpu;
        if requested > NODES * DEPLOYED_PER_NODE {
            break;
        }
        let mut template = template(app, placement(app, Shape::Mixed));
        template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = format!("{cpu}m").into();
        objects.extend(application(
            app,
            &template,
            (placed..placed + replicas).map(|turn| Some(turn % NODES)).collect(),
        ));
        placed += replicas;
    }
    objects
}

fn running_pod(owner: &Value, name: &str, node: usize) -> Value {
    let template = &owner["spec"]["template"];
    let reference = json!({"apiVersion": "apps/v1", "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true});
    let metadata = json!({"name": name, "namespace": owner["metadata"]["namespace"], "labels": template["metadata"]["labels"], "ownerReferences": [reference]});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"], "status": status});
    pod["spec"]["nodeName"] = format!("node-{node}").into();
    pod
}

fn daemon_sets() -> Vec<Value> {
    let sets = (0..DAEMON_SETS).flat_map(|number| {
        // Every third template is the smallest.
        let (app, name) = ((FIRST_OTHER + number) * 3, format!("agent-{number}"));
        let set = workload("DaemonSet", &name, app, NODES, template(app, json!({})));
        let pods = Vec::from_iter((0..NODES).map(|node| running_pod(&set, &format!("{name}-{node}"), node)));
        pods.into_iter().chain([set])
    });
    sets.collect()
}

/// StatefulSets with a member in each zone, whose volume keeps it there.
fn databases() -> Vec<Value> {
    let mut objects = Vec::new();
    for number in 0..DATABASES {
        let (app, name) = (FIRST_OTHER + number, format!("db-{number}"));
        let mut set = workload("StatefulSet", &name, app, 3, template(app, json!({})));
        set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
        for zone in 0..3 {
            let (member, claim_name) = (format!("{name}-{zone}"), format!("data-{name}-{zone}"));
            let mut pod = running_pod(&set, &member, number * 3 + zone);
            pod["spec"]["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]);
            let mut claim = named("v1", "PersistentVolumeClaim", &claim_name, json!({"volumeName": member}));
            claim["metadata"]["namespace"] = set["metadata"]["namespace"].clone();
            claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
            let in_zone = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [format!("zone-{zone}")]}]});
            let spec = json!({"csi": {"driver": "disk.example.com", "volumeHandle": member}, "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}}});
            objects.extend([pod, claim, named("v1", "PersistentVolume", &member, spec)]);
        }
        objects.push(set);
    }
    objects
}

/// Each judges every new pod, and refuses none.
fn policies() -> Vec<Value> {
    const API: &str = "admissionregistration.k8s.io/v1";
    let policies = (0..POLICIES).flat_map(|number| {
        let name = format!("policy-{number}");
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
        let expression = format!("object.spec.containers.all(c, !c.image.matches('^retired-{number}/'))");
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [named(API, "ValidatingAdmissionPolicy", &name, policy), named(API, "ValidatingAdmissionPolicyBinding", &name, binding)]
    });
    policies.collect()
}
