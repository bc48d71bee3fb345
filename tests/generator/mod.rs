//! Draws a small, crowded cluster from a seed. The unit tests, the properties and the differential test all use it.
//!
//! It shares no code with the plugin, and an API server accepts what it draws.

#![allow(dead_code, reason = "each of the two test crates that include this module uses a part of it")]

mod dice;
mod placement;
pub mod probes;
pub mod profiles;
mod settled;

use std::{env, ops::Range};

pub use dice::Dice;
use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
const DRIVER: &str = "disks.example.com";
const IMAGE: &str = "example.com/app:1";
pub const NEW_IMAGE: &str = "example.com/app:2";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Copy, PartialEq)]
pub enum Variety {
    /// Nodes of 4 cpu, no other resource, no priority and no restriction, so that a test can do the sums itself.
    CpuOnly,
    Full,
}

/// What becomes of a replica that fits no node.
#[derive(Clone, Copy, PartialEq)]
pub enum Unplaced {
    StaysPending,
    IsLeftOut,
}

pub struct Generator {
    pub dice: Dice,
    variety: Variety,
}

/// Nodes are named `n0` and up, and workloads `a0` and up. All are in the namespace `default`.
#[derive(Default)]
pub struct Drawn {
    /// What exists before any pod does, in an order in which it can be created.
    pub surroundings: Vec<Value>,
    pub workloads: Vec<Placed>,
    /// What came after the pods had started, and stands in the way of their evictions or replacements.
    pub restrictions: Vec<Value>,
}

pub struct Placed {
    pub workload: Value,
    /// The node of each of its pods. The empty name stands for a Pending pod.
    pub nodes: Vec<String>,
}

/// The seeds that an environment variable chooses, written as `5000..5100`.
pub fn seeds(variable: &str, default: Range<u64>) -> Range<u64> {
    env::var(variable).map_or(default, |range| {
        let (first, end) = range.split_once("..").unwrap_or_else(|| panic!("write {variable} as FIRST..END"));
        first.parse().unwrap()..end.parse().unwrap()
    })
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn merged(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

fn global(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), fields)
}

fn namespaced(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    merged(global(api_version, kind, name, json!({"metadata": {"namespace": "default"}})), fields)
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "image": IMAGE, "resources": {"requests": requests}})
}

fn pinned_to(key: &str, value: &Value) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]})
}

pub fn workload(kind: &str, app: &str, replicas: usize, pod_spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod_spec});
    let (api_version, spec) = match kind {
        "Job" => {
            ("batch/v1", json!({"parallelism": replicas, "template": {"spec": {"restartPolicy": "Never"}}}))
        }
        "DaemonSet" => ("apps/v1", json!({"selector": selector(app)})),
        _ => ("apps/v1", json!({"replicas": replicas, "selector": selector(app)})),
    };
    namespaced(api_version, kind, app, json!({"spec": merged(spec, json!({"template": template}))}))
}

fn node(name: &str, labels: Value, taints: Vec<Value>, allocatable: Value) -> Value {
    let status = json!({"capacity": allocatable, "allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
    let labels = merged(labels, json!({HOSTNAME: name}));
    global(
        "v1",
        "Node",
        name,
        json!({"metadata": {"labels": labels}, "spec": {"taints": taints}, "status": status}),
    )
}

fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
    namespaced("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// A volume and its claim, which have one name.
fn disk(name: &str, of_volume: Value, access_mode: &str) -> [Value; 2] {
    let spec = json!({
        "accessModes": [access_mode], "capacity": {"storage": "1Gi"}, "storageClassName": "disks",
        "csi": {"driver": DRIVER, "volumeHandle": name}, "claimRef": {"namespace": "default", "name": name},
    });
    [
        merged(global("v1", "PersistentVolume", name, json!({"spec": spec})), of_volume),
        merged(claim(name, "disks"), json!({"spec": {"volumeName": name, "accessModes": [access_mode]}})),
    ]
}

fn mounting(claims: &[&str]) -> Value {
    let volume = |claim: &&str| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    json!({"volumes": claims.iter().map(volume).collect::<Vec<_>>()})
}

fn storage_class(name: &str, fields: Value) -> Value {
    let usual = json!({"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"});
    global("storage.k8s.io/v1", "StorageClass", name, merged(usual, fields))
}

fn priority_class(name: &str, fields: Value) -> Value {
    global("scheduling.k8s.io/v1", "PriorityClass", name, fields)
}

/// A ValidatingAdmissionPolicy on creating a core resource, and its binding.
fn policy(name: &str, resource: &str, namespace: &str, expression: &str) -> [Value; 2] {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
    let within = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
    [
        ("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]})),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"], "matchResources": within})),
    ]
    .map(|(kind, spec)| global("admissionregistration.k8s.io/v1", kind, name, json!({"spec": spec})))
}

impl Generator {
    pub fn new(seed: u64, variety: Variety) -> Self {
        Self { dice: Dice::new(seed), variety }
    }

    /// True once in so many times, and never for `Variety::CpuOnly`.
    fn if_full_one_in(&mut self, times: usize) -> bool {
        self.variety == Variety::Full && self.dice.one_in(times)
    }

    pub fn cluster(&mut self, unplaced: Unplaced) -> Drawn {
        let mut drawn = Drawn::default();
        drawn.surroundings.extend([
            global(
                "v1",
                "Namespace",
                "default",
                json!({"metadata": {"labels": {"kubernetes.io/metadata.name": "default"}}}),
            ),
            namespaced("v1", "ServiceAccount", "default", json!({})),
            priority_class("urgent", json!({"value": 100})),
            storage_class("disks", json!({})),
        ]);
        let (nodes, zones, apps) = match self.variety {
            Variety::CpuOnly => (3 + self.dice.below(2), 2, 4),
            Variety::Full => {
                (self.dice.pick(&[3, 3, 4, 4, 5, 6, 9]), 2 + self.dice.below(2), 2 + self.dice.below(5))
            }
        };
        for index in 0..nodes {
            drawn.surroundings.push(self.node(index, zones));
        }
        if self.dice.one_in(2) {
            let spec = json!({"containers": [container("app", json!({"cpu": "200m"}))], "tolerations": [{"operator": "Exists"}]});
            let nodes = drawn.nodes().map(|node| name_of(node).to_owned()).collect();
            drawn.workloads.push(Placed { workload: workload("DaemonSet", "agent", 0, spec), nodes });
        }
        (0..apps).for_each(|index| self.add_app(&mut drawn, &format!("a{index}"), unplaced));
        if self.variety == Variety::Full {
            self.add_restriction(&mut drawn);
        }
        drawn
    }

    fn node(&mut self, index: usize, zones: usize) -> Value {
        let mut labels = json!({ZONE: format!("z{}", index % zones)});
        let mut allocatable = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
        let is_tainted = index >= 2 && self.dice.one_in(3);
        let mut taints = Vec::from_iter(
            is_tainted.then(|| json!({"key": "team", "value": "data", "effect": "NoSchedule"})),
        );
        if self.variety == Variety::Full {
            labels["disk"] = self.dice.pick(&["ssd", "hdd"]).into();
            allocatable = json!({
                "cpu": self.dice.pick(&["2", "3920m", "4"]), "memory": self.dice.pick(&["4Gi", "7950432Ki", "16G"]),
                "pods": self.dice.pick(&["4", "110", "110"]),
            });
            taints.extend(self.dice.one_in(5).then(|| json!({"key": "spot", "effect": "PreferNoSchedule"})));
        }
        let mut node = node(&format!("n{index}"), labels, taints, allocatable);
        if self.if_full_one_in(3) {
            node["status"]["images"] = json!([{"names": [IMAGE], "sizeBytes": 900_000_000}]);
        }
        node
    }

    /// A size, at most one hard rule of placement, and perhaps a sidecar, a toleration, a priority and a preference.
    pub fn pod_spec(&mut self, app: &str) -> Value {
        let spread = |key: &str| {
            let constraint = json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(app)});
            json!({"topologySpreadConstraints": [constraint]})
        };
        let term = |side: &str, key: &str, app: &str| json!({"affinity": {side: {REQUIRED: [{"topologyKey": key, "labelSelector": selector(app)}]}}});
        let mut rules = vec![json!({}); 3];
        rules.extend([
            term("podAntiAffinity", HOSTNAME, app),
            spread(ZONE),
            json!({"nodeSelector": {ZONE: "z0"}}),
        ]);
        if self.variety == Variety::Full {
            rules.extend([
                json!({"nodeSelector": {"disk": "ssd"}}),
                spread(ZONE),
                spread(HOSTNAME),
                term("podAntiAffinity", ZONE, app),
                term("podAffinity", ZONE, "a0"),
                term("podAffinity", HOSTNAME, "a0"),
            ]);
        }
        let mut spec = self.dice.pick(&rules);
        let mut main = container("app", json!({"cpu": self.dice.pick(&["300m", "700m", "1200m", "1800m"])}));
        if self.if_full_one_in(2) {
            main["resources"]["requests"]["memory"] = self.dice.pick(&["128Mi", "1e9", "2560Mi"]).into();
        }
        if self.if_full_one_in(10) {
            main["ports"] = json!([{"containerPort": 80, "hostPort": 8080}]);
        }
        spec["containers"] = json!([main]);
        if self.dice.one_in(4) {
            spec["initContainers"] = json!([merged(
                container("logs", json!({"cpu": "100m"})),
                json!({"restartPolicy": "Always"})
            )]);
        }
        if self.dice.one_in(3) {
            spec["tolerations"] = json!([{"key": "team", "operator": "Exists"}]);
        }
        if self.if_full_one_in(5) {
            spec["priorityClassName"] = "urgent".into();
        }
        if self.if_full_one_in(6) {
            spec = merged(spec, self.pod_preference());
        }
        spec
    }

    fn pod_preference(&mut self) -> Value {
        let app = format!("a{}", self.dice.below(3));
        let term = json!({"topologyKey": self.dice.pick(&[HOSTNAME, ZONE]), "labelSelector": selector(&app)});
        let side = self.dice.pick(&["podAffinity", "podAntiAffinity"]);
        json!({"affinity": {side: {PREFERRED: [{"weight": 1 + self.dice.below(100), "podAffinityTerm": term}]}}})
    }

    fn add_app(&mut self, drawn: &mut Drawn, app: &str, unplaced: Unplaced) {
        // A real Job waits ten seconds and more before it replaces a pod.
        let last = if self.variety == Variety::Full { "Deployment" } else { "Job" };
        let (kind, mut spec) =
            (self.dice.pick(&["Deployment", "Deployment", "StatefulSet", last]), self.pod_spec(app));
        let mut nodes = Vec::new();
        for _ in 0..1 + self.dice.below(4) {
            match drawn.open_nodes(app, &spec, &nodes)[..] {
                [] if unplaced == Unplaced::IsLeftOut => break,
                [] => nodes.push(String::new()),
                ref open => nodes.push(self.dice.pick(open).to_owned()),
            }
        }
        let mut add_disk = |generator: &mut Self, name: &str, node: &str| {
            let key = if generator.if_full_one_in(3) { HOSTNAME } else { ZONE };
            let node = drawn.nodes().find(|known| name_of(known) == node || node.is_empty()).unwrap();
            let reach = json!({"spec": {"nodeAffinity": {"required": pinned_to(key, &node["metadata"]["labels"][key])}}});
            drawn.surroundings.extend(disk(name, reach, "ReadWriteOnce"));
        };
        let mut of_workload = json!({});
        if kind == "StatefulSet" {
            // An OrderedReady set has no second Pending pod.
            let policy = if nodes.contains(&String::new()) || self.dice.one_in(2) {
                "Parallel"
            } else {
                "OrderedReady"
            };
            let template = json!({"metadata": {"name": "data"}, "spec": claim("data", "disks")["spec"]});
            of_workload =
                json!({"spec": {"podManagementPolicy": policy, "volumeClaimTemplates": [template]}});
            nodes
                .iter()
                .enumerate()
                .for_each(|(ordinal, node)| add_disk(self, &format!("data-{app}-{ordinal}"), node));
        } else if let ([node], Variety::CpuOnly) = (&nodes[..], self.variety) {
            // Only a real kubelet would make a second pod wait for this disk, so the differential test does without.
            spec = merged(spec, mounting(&[app]));
            add_disk(self, app, node);
        }
        if kind != "Job" && self.dice.one_in(3) {
            let (field, pods) = self.dice.pick(&[
                ("maxUnavailable", json!(1)),
                ("maxUnavailable", json!(1)),
                ("maxUnavailable", json!(0)),
                ("minAvailable", json!(1)),
                ("minAvailable", json!(2)),
            ]);
            let spec = json!({"selector": selector(app), field: pods});
            drawn.surroundings.push(namespaced(
                "policy/v1",
                "PodDisruptionBudget",
                app,
                json!({"spec": spec}),
            ));
        }
        drawn
            .workloads
            .push(Placed { workload: merged(workload(kind, app, nodes.len(), spec), of_workload), nodes });
    }

    fn add_restriction(&mut self, drawn: &mut Drawn) {
        let pods: usize = drawn.workloads.iter().map(|placed| placed.nodes.len()).sum();
        let restrictions = &mut drawn.restrictions;
        match self.dice.below(14) {
            0 | 1 => {
                let hard = json!({"pods": (pods + self.dice.below(4)).saturating_sub(1).to_string()});
                restrictions.push(namespaced("v1", "ResourceQuota", "pods", json!({"spec": {"hard": hard}})));
            }
            2 => {
                let limits = json!([{"type": "Container", "min": {"cpu": "400m"}}]);
                restrictions.push(namespaced(
                    "v1",
                    "LimitRange",
                    "least",
                    json!({"spec": {"limits": limits}}),
                ));
            }
            3 => {
                let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
                restrictions
                    .push(merged(drawn.surroundings[0].clone(), json!({"metadata": {"labels": labels}})));
            }
            4 => restrictions.extend(policy(
                "freeze",
                "pods/eviction",
                "default",
                "!object.metadata.name.startsWith('a1')",
            )),
            _ => {}
        }
    }

    /// The workload with a new image, and perhaps with another strategy and other rules.
    pub fn next_revision(&mut self, workload: &Value) -> Value {
        let mut next = workload.clone();
        let bounds = |surge: Value, unavailable: Value| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        if workload["kind"] == "Deployment" {
            next["spec"]["strategy"] = self.dice.pick(&[
                json!({}),
                json!({"type": "Recreate"}),
                bounds(1.into(), 0.into()),
                bounds(0.into(), 1.into()),
                bounds(1.into(), 1.into()),
                bounds("100%".into(), 0.into()),
            ]);
        } else if workload["kind"] == "DaemonSet" && self.dice.one_in(2) {
            next["spec"]["updateStrategy"] = bounds(1.into(), 0.into());
        }
        if workload["kind"] != "DaemonSet" && self.dice.one_in(3) {
            next["spec"]["template"]["spec"] = self.pod_spec(name_of(workload));
        }
        next["spec"]["template"]["spec"]["containers"][0]["image"] = NEW_IMAGE.into();
        next
    }
}
