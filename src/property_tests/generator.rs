//! Small clusters from a seed, with priorities, spread, affinity, volumes, budgets, quotas, a DaemonSet and policies.

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Coverage, KindCoverage},
    model::{HOSTNAME, Kind, Objects, ZONE},
    scheduler::Filtered,
    testing,
};

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % sides
    }

    fn one_in(&mut self, sides: usize) -> bool {
        self.below(sides) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

pub struct World {
    pub cluster: Cluster,
    /// A Deployment to check against it, as JSON. It may be one that the cluster has.
    pub manifest: String,
    /// All that was generated, for a failing test to print.
    pub objects: Vec<Value>,
    dice: Dice,
}

impl World {
    pub fn of(seed: u64) -> Self {
        let mut coverage = Coverage::default();
        Kind::ALL.iter().for_each(|kind| coverage.set(*kind, KindCoverage::All));
        let empty = testing::cluster("[]");
        let cluster = Cluster::new(Objects::default(), coverage, empty.version, empty.now);
        let mut world = Self { cluster, manifest: String::new(), objects: Vec::new(), dice: Dice(seed) };
        world.add_surroundings();
        let apps = 2 + world.dice.below(5);
        (0..apps).for_each(|index| world.add_app(&format!("a{index}")));
        world.add_restrictions();

        let name = format!("a{}", world.dice.below(apps + 2));
        let name =
            if world.cluster.stateful_sets.get("default", &name).is_some() { "new".into() } else { name };
        let (replicas, spec) = (1 + world.dice.below(5), world.pod_spec(&name));
        world.manifest = workload("Deployment", &name, replicas, &spec).to_string();
        world
    }

    fn add(&mut self, object: Value) {
        self.cluster.put(testing::object(&object));
        self.objects.push(object);
    }

    fn add_surroundings(&mut self) {
        self.add(json!({"kind": "Namespace", "metadata": {"name": "default"}}));
        self.add(json!({"kind": "ServiceAccount", "metadata": {"name": "default"}}));
        self.add(json!({"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100}));
        self.add(json!({"kind": "StorageClass", "metadata": {"name": "disk"}, "provisioner": "kubernetes.io/no-provisioner"}));
        let agent = json!({"containers": [container(100)], "tolerations": [{"operator": "Exists"}]});
        self.add(workload("DaemonSet", "agent", 0, &agent));
        let zones = 2 + self.dice.below(2);
        for index in 0..self.dice.pick(&[3, 3, 4, 4, 5, 6, 9]) {
            let name = format!("n{index}");
            let labels =
                json!({ZONE: format!("z{}", index % zones), "disk": self.dice.pick(&["ssd", "hdd"])});
            let taints =
                Vec::from_iter(self.dice.one_in(9).then(|| json!({"key": "team", "effect": "NoSchedule"})));
            let allocatable = json!({"cpu": self.dice.pick(&["2", "4", "4"]), "pods": self.dice.pick(&["3", "110", "110"])});
            self.add(json!({
                "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints},
                "status": {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
            }));
            self.add(pod(&format!("agent-{name}"), "agent", ("DaemonSet", "agent"), &agent, &name));
        }
    }

    fn pod_spec(&mut self, app: &str) -> Value {
        let selector = |app: &str| json!({"matchLabels": {"app": app}});
        let spread = |key: &str| {
            let constraint = json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(app)});
            json!({"topologySpreadConstraints": [constraint]})
        };
        let term = |side: &str, key: &str, app: &str| {
            let term = json!({"topologyKey": key, "labelSelector": selector(app)});
            json!({"affinity": {side: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
        };
        let mut spec = self.dice.pick(&[
            json!({}),
            json!({}),
            json!({}),
            json!({"nodeSelector": {"disk": "ssd"}}),
            spread(ZONE),
            spread(ZONE),
            spread(HOSTNAME),
            term("podAntiAffinity", HOSTNAME, app),
            term("podAntiAffinity", ZONE, app),
            term("podAffinity", ZONE, "a0"),
            term("podAffinity", HOSTNAME, "a0"),
        ]);
        spec["containers"] = json!([container(self.dice.pick(&[100, 300, 700, 1200, 1800]))]);
        if self.dice.one_in(5) {
            spec["priorityClassName"] = "urgent".into();
        }
        spec
    }

    /// Each pod runs on some node that fits it, or is Pending.
    fn add_app(&mut self, app: &str) {
        let (replicas, spec, is_stateful) = (1 + self.dice.below(3), self.pod_spec(app), self.dice.one_in(4));
        let set = format!("{app}-1");
        if is_stateful {
            let mut object = workload("StatefulSet", app, replicas, &spec);
            object["spec"]["volumeClaimTemplates"] =
                json!([{"metadata": {"name": "data"}, "spec": {"storageClassName": "disk"}}]);
            self.add(object);
        } else {
            self.add(workload("Deployment", app, replicas, &spec));
            let mut object = workload("ReplicaSet", app, replicas, &spec);
            object["metadata"] = json!({"name": set, "ownerReferences": [owner(("Deployment", app))]});
            self.add(object);
        }
        for ordinal in 0..replicas {
            let (name, mut spec) = (format!("{app}-{ordinal}"), spec.clone());
            let controller = if is_stateful { ("StatefulSet", app) } else { ("ReplicaSet", &*set) };
            let crate::model::Object::Pod(unplaced) =
                testing::object(&pod(&name, app, controller, &spec, ""))
            else {
                unreachable!()
            };
            let feasible: Vec<_> = Filtered::run(&self.cluster, &unplaced).feasible.iter().collect();
            let node = (!feasible.is_empty()).then(|| self.cluster.node(self.dice.pick(&feasible)).clone());
            if is_stateful {
                let Some(node) = &node else { return };
                let key = self.dice.pick(&[ZONE, ZONE, HOSTNAME]);
                self.add_volume(&format!("data-{name}"), key, node.metadata.labels.get(key).unwrap());
                spec["volumes"] =
                    json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]);
            }
            self.add(pod(
                &name,
                app,
                controller,
                &spec,
                node.as_ref().map_or("", |node| &node.metadata.name),
            ));
        }
        if self.dice.one_in(3) {
            let mut budget = self.dice.pick(&[
                json!({"maxUnavailable": 1}),
                json!({"minAvailable": 1}),
                json!({"minAvailable": 2}),
            ]);
            budget["selector"] = json!({"matchLabels": {"app": app}});
            self.add(json!({"kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": budget}));
        }
    }

    fn add_volume(&mut self, name: &str, key: &str, value: &str) {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        self.add(json!({
            "kind": "PersistentVolume", "metadata": {"name": name}, "status": {"phase": "Bound"},
            "spec": {
                "storageClassName": "disk", "claimRef": {"namespace": "default", "name": name},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            },
        }));
        self.add(json!({
            "kind": "PersistentVolumeClaim", "status": {"phase": "Bound"},
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"storageClassName": "disk", "volumeName": name},
        }));
    }

    /// What came after the pods had started, and stands in the way of their evictions or replacements.
    fn add_restrictions(&mut self) {
        let pods = self.cluster.pods.iter().count();
        match self.dice.below(14) {
            0 | 1 => {
                let hard = json!({"pods": (pods + self.dice.below(4)).saturating_sub(1).to_string()});
                let status = json!({"hard": hard, "used": {"pods": pods.to_string()}});
                self.add(json!({"kind": "ResourceQuota", "spec": {"hard": hard}, "status": status}));
            }
            2 => self.add(json!({"kind": "LimitRange", "spec": {"limits": [{"type": "Container", "min": {"cpu": "200m"}}]}})),
            3 => {
                let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
                self.add(json!({"kind": "Namespace", "metadata": {"name": "default", "labels": labels}}));
            }
            4 => {
                let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
                let validations = json!([{"expression": "!object.metadata.name.startsWith('a1')"}]);
                let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations});
                self.add(json!({"kind": "ValidatingAdmissionPolicy", "metadata": {"name": "freeze"}, "spec": spec}));
                let spec = json!({"policyName": "freeze", "validationActions": ["Deny"]});
                self.add(json!({"kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "freeze"}, "spec": spec}));
            }
            _ => {}
        }
    }
}

fn container(millicores: usize) -> Value {
    json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": format!("{millicores}m")}}})
}

fn owner((kind, name): (&str, &str)) -> Value {
    json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true})
}

fn workload(kind: &str, app: &str, replicas: usize, spec: &Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": spec});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template},
    })
}

fn pod(name: &str, app: &str, controller: (&str, &str), spec: &Value, node: &str) -> Value {
    let mut spec = spec.clone();
    spec["nodeName"] = node.into();
    spec["priority"] = if spec["priorityClassName"] == "urgent" { 100 } else { 0 }.into();
    let status = match node {
        "" => json!({"phase": "Pending"}),
        _ => json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    };
    let metadata = json!({"name": name, "labels": {"app": app}, "ownerReferences": [owner(controller)]});
    json!({"kind": "Pod", "metadata": metadata, "spec": spec, "status": status})
}
