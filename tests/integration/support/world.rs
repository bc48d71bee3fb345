//! A cluster as its controllers would have left it, and the questions asked of its snapshot.

use serde_json::{Value, json};

use super::*;

#[derive(Clone, Default)]
pub struct World(pub Vec<Object>);

impl World {
    pub fn of_nodes(names: &[&str]) -> Self {
        Self(names.iter().map(|name| node(name)).collect())
    }

    /// Adds an object, or replaces the one of its kind and name.
    pub fn put(&mut self, object: Object) -> &mut Self {
        let is_global = matches!(
            object.kind(),
            "Node"
                | "PersistentVolume"
                | "StorageClass"
                | "Namespace"
                | "PriorityClass"
                | "NodePool"
                | "NodeClaim"
                | "Scheduler"
                | "SchedulerConfiguration"
                | "ClusterResourceQuota"
                | "MachineConfigPool"
                | "ClusterQueue"
                | "Cohort"
                | "ResourceFlavor"
                | "AdmissionCheck"
                | "WorkloadPriorityClass"
        );
        self.remove(object.kind(), object.name());
        self.0.push(if is_global { object } else { object.namespace("default") });
        self
    }

    pub fn put_in(&mut self, namespace: &str, object: Object) -> &mut Self {
        self.0.push(object.namespace(namespace));
        self
    }

    pub fn remove(&mut self, kind: &str, name: &str) -> &mut Self {
        self.0.retain(|object| (object.kind(), object.name()) != (kind, name));
        self
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Object> {
        self.0.iter().filter(move |object| object.kind() == kind)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Object {
        self.all(kind).find(|object| object.name() == name).expect(name).clone()
    }

    #[track_caller]
    pub fn edit(&mut self, kind: &str, name: &str, change: impl FnOnce(Object) -> Object) -> &mut Self {
        self.put(change(self.get(kind, name)))
    }

    /// Adds a workload with a ready pod, `NAME-ORDINAL`, on each node. An empty name leaves a pod Pending.
    pub fn run(&mut self, workload: &Object, nodes: &[&str]) -> &mut Self {
        let (name, mut owner) = (workload.name(), workload.clone());
        self.put(workload.clone());
        if matches!(workload.kind(), "Deployment" | "Rollout") {
            let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": format!("{name}-set")}});
            owner = owner.with(set).owned_by(workload);
            self.put(owner.clone());
        }
        let start = workload.0["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        for (ordinal, node) in (start..).zip(nodes) {
            let name = format!("{name}-{ordinal}");
            let mut pod = object("v1", "Pod", &name).with(workload.0["spec"]["template"].clone());
            if workload.0["spec"]["volumeClaimTemplates"].is_array() {
                pod = pod.mounts(&format!("data-{name}"));
            }
            self.put(pod.owned_by(&owner).running_on(node));
        }
        self
    }

    /// Adds a bound ReadWriteOnce claim, whose disk attaches to one node at a time, in the zone if any.
    pub fn disk(&mut self, name: &str, zone: Option<&str>) -> &mut Self {
        let term = |zone| json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
        let volume = object("v1", "PersistentVolume", name).spec(json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "disks",
            "csi": {"driver": "disks.example.com", "volumeHandle": name},
            "claimRef": {"namespace": "default", "name": name},
            "nodeAffinity": zone.map(|zone| json!({"required": {"nodeSelectorTerms": [term(zone)]}})),
        }));
        self.disk_class().put(volume).put(claim(name, "disks").spec(json!({"volumeName": name})).with(json!({
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "status": {"phase": "Bound"},
        })))
    }

    /// Adds the StorageClass `disks`.
    pub fn disk_class(&mut self) -> &mut Self {
        let fields = json!({"provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer"});
        self.put(object("storage.k8s.io/v1", "StorageClass", "disks").with(fields))
    }

    pub fn millicores_used(&self) -> i64 {
        self.all("Pod").map(Object::millicores).sum()
    }

    /// Adds the quota `cpu`, with this many millicores to spare.
    pub fn cpu_quota(&mut self, spare: i64) -> &mut Self {
        self.put(quota(
            "cpu",
            json!({"requests.cpu": format!("{}m", (self.millicores_used() + spare).max(0))}),
        ))
    }

    /// The snapshot, in which each quota's status is up to date.
    pub fn snapshot(&self) -> Value {
        let used = json!({
            "requests.cpu": format!("{}m", self.millicores_used()),
            "persistentvolumeclaims": self.all("PersistentVolumeClaim").count().to_string(),
        });
        list(self.0.iter().cloned().map(|object| match object.kind() {
            "ResourceQuota" => {
                let hard = object.0["spec"]["hard"].clone();
                object.with(json!({"status": {"hard": hard, "used": used}}))
            }
            _ => object,
        }))
    }

    /// Runs a command on the snapshot. `app.yaml` holds `input`.
    #[track_caller]
    pub fn ask(&self, command: &str, input: &[Object]) -> Run {
        self.ask_with(command, input, &[])
    }

    /// As `ask`, with more files by their names.
    #[track_caller]
    pub fn ask_with(&self, command: &str, input: &[Object], files: &[(&str, &str)]) -> Run {
        let sandbox = Sandbox::offline();
        files.iter().for_each(|(name, contents)| sandbox.write(name, contents));
        sandbox.write("cluster.json", self.snapshot().to_string());
        sandbox.write("app.yaml", documents(input.to_vec()));
        sandbox.placement(&format!("{command} --snapshot cluster.json"))
    }

    #[track_caller]
    pub fn explain(&self, arguments: &str) -> Run {
        self.ask(&format!("explain -o json {arguments}"), &[])
    }

    #[track_caller]
    pub fn drain(&self, arguments: &str) -> Run {
        self.ask(&format!("drain-simulate --ignore-daemonsets -o json {arguments}"), &[])
    }

    #[track_caller]
    pub fn audit(&self, arguments: &str) -> Run {
        self.ask(&format!("audit -o json {arguments}"), &[])
    }

    #[track_caller]
    pub fn check(&self, workload: &Object, arguments: &str) -> Run {
        self.ask(&format!("check-manifest app.yaml -o json {arguments}"), std::slice::from_ref(workload))
    }

    /// Makes a fix's changes. No controller reacts to them.
    pub fn with_fix(&self, fix: &Value) -> Self {
        let mut fixed = self.clone();
        for change in items(&fix["changes"]) {
            let target = |field: &str| text(&change["target"][field]);
            match text(&change["op"]) {
                "create" => fixed.put(Object(change["object"].clone())),
                "delete" => fixed.remove(target("kind"), target("name")),
                _ => fixed.edit(target("kind"), target("name"), |mut object| {
                    let patch: json_patch::Patch = serde_json::from_value(change["patch"].clone()).unwrap();
                    json_patch::patch(&mut object.0, &patch).unwrap_or_else(|error| panic!("{error}: {fix}"));
                    object
                }),
            };
        }
        fixed
    }
}

/// A cpu quantity that is written in whole cores or in millicores.
#[track_caller]
pub fn millicores(quantity: &Value) -> i64 {
    let written = quantity.as_str().unwrap_or("0");
    written
        .strip_suffix('m')
        .map_or_else(|| written.parse::<i64>().unwrap() * 1000, |milli| milli.parse().unwrap())
}

impl Object {
    pub fn kind(&self) -> &str {
        text(&self.0["kind"])
    }

    /// A pod's node, or the empty name.
    pub fn node(&self) -> &str {
        self.0["spec"]["nodeName"].as_str().unwrap_or("")
    }

    /// What a pod requests. Any init container is taken for a sidecar.
    pub fn millicores(&self) -> i64 {
        let containers =
            ["initContainers", "containers"].into_iter().flat_map(|list| items(&self.0["spec"][list]));
        containers.map(|container| millicores(&container["resources"]["requests"]["cpu"])).sum()
    }

    /// The empty name makes the pod Pending.
    pub fn running_on(self, node: &str) -> Self {
        self.with(match node {
            "" => json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": null}}),
            _ => json!({"spec": {"nodeName": node},
                        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
        })
    }

    /// No two of the pods share a node.
    pub fn one_per_node(self) -> Self {
        let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": self.name()}}});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
        self.pod_spec(json!({"affinity": {"podAntiAffinity": required}}))
    }

    pub fn new_image(self) -> Self {
        self.container(json!({"image": "example.com/app:2"}))
    }

    pub fn owned_by(self, owner: &Object) -> Self {
        let (version, kind, name) = (&owner.0["apiVersion"], owner.kind(), owner.name());
        let reference = json!({"apiVersion": version, "kind": kind, "name": name, "controller": true});
        self.with(json!({"metadata": {"ownerReferences": [reference]}}))
    }
}
