//! Pods and other objects to try on a drawn cluster, with what they need it to have. They use rarer features than its
//! own workloads do.

use serde_json::{Value, json};

use super::{
    DRIVER, Drawn, Generator, HOSTNAME, IMAGE, PREFERRED, Placed, REQUIRED, ZONE, claim, container, disk,
    global, merged, mounting, name_of, namespaced, node, pinned_to, policy, priority_class, selector,
    storage_class, workload,
};

pub(super) const GPU: &str = "example.com/gpu";
const DEVICES: &str = "resource.k8s.io/v1";
const PODS_TO_SCHEDULE: usize = 24;
const PODS_TO_ADMIT: usize = 12;
/// The first minor version with pod-level resources and `resource.k8s.io/v1`.
const FIRST_WITH_DEVICES: u32 = 34;

/// The API server needs these plugins, which are off by default.
pub const ADMISSION_PLUGINS: &str = "PodNodeSelector,ExtendedResourceToleration";

pub struct Probes {
    /// Bare pods, each to be scheduled alone if it is admitted.
    pub to_schedule: Vec<Value>,
    /// Objects that are only put to admission.
    pub to_admit: Vec<Value>,
}

fn within(namespace: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

fn namespace(name: &str, metadata: Value) -> Value {
    global("v1", "Namespace", name, json!({"metadata": metadata}))
}

fn limit_range(namespace: &str, item: Value) -> Value {
    within(
        namespace,
        namespaced(
            "v1",
            "LimitRange",
            "limits",
            json!({"spec": {"limits": [merged(item, json!({"type": "Container"}))]}}),
        ),
    )
}

fn device_claim(name: &str, exactly: Value) -> Value {
    let request = json!({"name": "card", "exactly": merged(exactly, json!({"deviceClassName": "cards"}))});
    namespaced(DEVICES, "ResourceClaim", name, json!({"spec": {"devices": {"requests": [request]}}}))
}

impl Generator {
    /// Adds to the cluster what the probes need, for a Kubernetes of this minor version.
    pub fn probes(&mut self, drawn: &mut Drawn, minor: u32) -> Probes {
        let nodes: Vec<_> = drawn.nodes().map(|node| name_of(node).to_owned()).collect();
        self.add_unusual_nodes(drawn);
        self.add_storage(drawn, &nodes);
        self.add_admission_rules(drawn);
        let has_devices = minor >= FIRST_WITH_DEVICES;
        if has_devices {
            self.add_devices(drawn, &nodes);
        }
        let to_schedule =
            (0..PODS_TO_SCHEDULE).map(|index| self.pod_to_schedule(index, &nodes, has_devices)).collect();
        let mut to_admit: Vec<_> =
            (0..PODS_TO_ADMIT).map(|index| self.pod_to_admit(index, has_devices)).collect();
        let without_class = merged(claim("unclassed", ""), json!({"spec": {"storageClassName": null}}));
        to_admit.extend([
            within(self.dice.pick(&["strict", "default"]), without_class),
            priority_class("second-default", json!({"value": 5, "globalDefault": self.dice.one_in(2)})),
        ]);
        if has_devices {
            let monitor = device_claim("monitor", json!({"adminAccess": true}));
            to_admit.push(within(self.dice.pick(&["strict", "default"]), monitor));
        }
        Probes { to_schedule, to_admit }
    }

    fn add_unusual_nodes(&mut self, drawn: &mut Drawn) {
        let allocatable = json!({"cpu": "4", "memory": "8Gi", "pods": "110", GPU: "2"});
        // This one has no zone.
        drawn.surroundings.push(node(
            "gpu",
            json!({"disk": "ssd"}),
            vec![json!({"key": GPU, "effect": "NoSchedule"})],
            allocatable,
        ));
        let cordon = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        let closed = node(
            "closed",
            json!({ZONE: "z0"}),
            vec![cordon],
            json!({"cpu": "8", "memory": "8Gi", "pods": "110"}),
        );
        drawn
            .surroundings
            .extend(self.dice.one_in(2).then(|| merged(closed, json!({"spec": {"unschedulable": true}}))));
        // Only a running pod shows that each of `ADMISSION_PLUGINS` is on.
        let trainer =
            json!({"containers": [{"name": "app", "image": IMAGE, "resources": {"limits": {GPU: "1"}}}]});
        let selecting = json!({"annotations": {"scheduler.alpha.kubernetes.io/node-selector": "disk=ssd"}});
        drawn.surroundings.push(namespace("batch", selecting));
        drawn.workloads.push(Placed {
            workload: within("batch", workload("Deployment", "trainer", 1, trainer)),
            nodes: vec!["gpu".into()],
        });
    }

    fn add_storage(&mut self, drawn: &mut Drawn, nodes: &[String]) {
        let zone = |generator: &mut Self| json!(format!("z{}", generator.dice.below(2)));
        let topologies = json!([{"matchLabelExpressions": [{"key": ZONE, "values": [zone(self)]}]}]);
        let is_default = json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
        let local = json!({
            "storageClassName": "local", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/mnt/disk"},
            "nodeAffinity": {"required": pinned_to(HOSTNAME, &self.dice.pick(nodes).into())},
        });
        drawn.surroundings.extend([
            storage_class("zonal", json!({"allowedTopologies": topologies, "metadata": is_default})),
            storage_class("local", json!({"provisioner": "kubernetes.io/no-provisioner"})),
            storage_class("immediate", json!({"volumeBindingMode": "Immediate"})),
            global("v1", "PersistentVolume", "free", json!({"spec": local})),
        ]);
        drawn.surroundings.extend(["disks", "zonal", "local", "immediate"].map(|class| claim(class, class)));
        let pinned = json!({"spec": {"nodeAffinity": {"required": pinned_to(ZONE, &zone(self))}}});
        drawn.surroundings.extend(disk("pinned", pinned, "ReadWriteOnce"));
        drawn.surroundings.extend(disk(
            "labelled",
            json!({"metadata": {"labels": {ZONE: zone(self)}}}),
            "ReadWriteOnce",
        ));
        drawn.surroundings.extend(disk("held", json!({}), "ReadWriteOncePod"));
        let writer = merged(json!({"containers": [container("app", json!({}))]}), mounting(&["held"]));
        drawn.workloads.push(Placed {
            workload: workload("Deployment", "writer", 1, writer),
            nodes: vec![nodes[0].clone()],
        });
        for name in nodes {
            let driver = json!({"name": DRIVER, "nodeID": name, "allocatable": {"count": self.dice.pick(&[1, 2, 25, 25])}});
            drawn.surroundings.push(global(
                "storage.k8s.io/v1",
                "CSINode",
                name,
                json!({"spec": {"drivers": [driver]}}),
            ));
        }
    }

    fn add_devices(&mut self, drawn: &mut Drawn, nodes: &[String]) {
        let is_ours = json!([{"cel": {"expression": "device.driver == 'cards.example.com'"}}]);
        drawn.surroundings.push(global(
            DEVICES,
            "DeviceClass",
            "cards",
            json!({"spec": {"selectors": is_ours}}),
        ));
        for name in nodes {
            let card = |index| json!({"name": format!("card-{index}"), "attributes": {"memory": {"int": self.dice.pick(&[16, 80])}}});
            let mut devices: Vec<_> = (0..2).map(card).collect();
            devices.truncate(self.dice.below(3));
            let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
            let spec =
                json!({"driver": "cards.example.com", "nodeName": name, "pool": pool, "devices": devices});
            drawn.surroundings.push(global(DEVICES, "ResourceSlice", name, json!({"spec": spec})));
        }
        let is_large =
            json!([{"cel": {"expression": "device.attributes['cards.example.com'].memory >= 40"}}]);
        drawn.surroundings.extend([
            device_claim("any", json!({})),
            device_claim("pair", json!({"count": 2})),
            device_claim("large", json!({"selectors": is_large})),
        ]);
    }

    fn add_admission_rules(&mut self, drawn: &mut Drawn) {
        let sandbox = json!({
            "handler": "sandbox", "overhead": {"podFixed": {"cpu": "250m", "memory": "120Mi"}},
            "scheduling": {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "team", "operator": "Exists"}]},
        });
        let labels = json!({"pod-security.kubernetes.io/enforce": "baseline", "resource.kubernetes.io/admin-access": "true"});
        let hard = json!({
            "requests.cpu": self.dice.pick(&["1", "2"]), "limits.memory": "2Gi", "zonal.storageclass.storage.k8s.io/persistentvolumeclaims": "0",
        });
        let enforcing = json!({"metadata": {"annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}}, "secrets": [{"name": "listed"}]});
        let webhook = json!({
            "name": "guard.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "strict", "name": "absent"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": {"guarded": "true"}},
        });
        drawn.surroundings.extend([
            priority_class("critical", json!({"value": 1000})),
            priority_class("polite", json!({"value": 1000, "preemptionPolicy": "Never"})),
            priority_class("usual", json!({"value": 10, "globalDefault": !self.dice.one_in(3)})),
            global("node.k8s.io/v1", "RuntimeClass", "sandbox", sandbox),
            namespaced(
                "v1",
                "Service",
                "a0",
                json!({"spec": {"clusterIP": "None", "selector": {"app": "a0"}}}),
            ),
            namespace("sized", json!({})),
            limit_range("sized", json!({"defaultRequest": {"cpu": "900m", "memory": "1Gi"}})),
            // A test deletes this one, which its finalizer then keeps in termination.
            namespace("leaving", json!({"finalizers": ["example.com/stay"]})),
            namespace("strict", json!({"labels": labels})),
            limit_range("strict", json!({"min": {"cpu": "200m"}, "default": {"memory": "1Gi"}})),
            within("strict", namespaced("v1", "ResourceQuota", "compute", json!({"spec": {"hard": hard}}))),
            within("strict", namespaced("v1", "ServiceAccount", "limited", enforcing)),
            global(
                "admissionregistration.k8s.io/v1",
                "ValidatingWebhookConfiguration",
                "guard",
                json!({"webhooks": [webhook]}),
            ),
        ]);
        drawn.surroundings.extend(policy(
            "tagged",
            "pods",
            "strict",
            "object.spec.containers.all(c, !c.image.endsWith(':latest'))",
        ));
    }

    fn node_requirement(&mut self) -> Value {
        let operator = self.dice.pick(&["In", "NotIn"]);
        self.dice.pick(&[
            json!({"key": ZONE, "operator": operator, "values": ["z0", "z2"]}),
            json!({"key": "disk", "operator": operator, "values": ["hdd"]}),
            json!({"key": ZONE, "operator": if operator == "In" { "Exists" } else { "DoesNotExist" }}),
        ])
    }

    fn pod_to_schedule(&mut self, index: usize, nodes: &[String], has_devices: bool) -> Value {
        let (app, namespace) = (
            format!("a{}", self.dice.below(3)),
            self.dice
                .pick(&["batch", "sized", "default", "default", "default", "default", "default", "default"]),
        );
        let mut spec = self.pod_spec(&app);
        match self.dice.below(10) {
            0 | 1 => {
                spec["containers"][0]["resources"]["requests"]["cpu"] =
                    self.dice.pick(&["2500m", "3500m"]).into()
            }
            2 | 3 => spec["containers"][0]["resources"] = json!({}),
            4 => spec["containers"][0]["resources"]["limits"] = json!({GPU: self.dice.pick(&["1", "2"])}),
            5 => {
                spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 8080, "protocol": self.dice.pick(&["TCP", "TCP", "UDP"])}])
            }
            _ => {}
        }
        let spread = json!({
            "topologyKey": self.dice.pick(&[HOSTNAME, ZONE]), "maxSkew": 1 + self.dice.below(2), "labelSelector": selector(&app),
            "whenUnsatisfiable": self.dice.pick(&["ScheduleAnyway", "ScheduleAnyway", "DoNotSchedule"]),
            "nodeTaintsPolicy": self.dice.pick(&["Honor", "Ignore"]), "nodeAffinityPolicy": self.dice.pick(&["Honor", "Ignore"]),
        });
        let by_name = json!({"key": "metadata.name", "operator": "In", "values": [self.dice.pick(nodes)]});
        let required =
            |term: Value| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}});
        let preference = json!({"weight": 1 + self.dice.below(100), "preference": {"matchExpressions": [self.node_requirement()]}});
        let claims = ["disks", "zonal", "local", "immediate", "pinned", "labelled", "held", "absent"];
        let mut mounted = vec![self.dice.pick(&claims), self.dice.pick(&["disks", "pinned", "labelled"])];
        mounted.truncate(if mounted[0] == mounted[1] { 1 } else { 1 + self.dice.below(2) });
        // Each is drawn once in so many times.
        let mut extras = vec![
            (2, json!({"priorityClassName": self.dice.pick(&["critical", "critical", "urgent", "polite"])})),
            (4, json!({"topologySpreadConstraints": [spread]})),
            (8, required(json!({"matchExpressions": [self.node_requirement()]}))),
            (16, required(json!({"matchFields": [by_name]}))),
            (4, json!({"affinity": {"nodeAffinity": {PREFERRED: [preference]}}})),
            (5, self.pod_preference()),
            (
                6,
                json!({"tolerations": [self.dice.pick(&[json!({"operator": "Exists"}), json!({"key": "spot"}), json!({"key": "team", "value": "web"})])]}),
            ),
            (10, json!({"initContainers": [container("init", json!({"cpu": "2200m"}))]})),
            (10, json!({"runtimeClassName": "sandbox"})),
        ];
        if namespace == "default" {
            extras.push((3, mounting(&mounted)));
        }
        if namespace == "default" && has_devices {
            let claim =
                json!({"name": "card", "resourceClaimName": self.dice.pick(&["any", "pair", "large"])});
            extras.push((7, json!({"resourceClaims": [claim]})));
        }
        for (times, extra) in extras {
            if self.dice.one_in(times) {
                spec = merged(spec, extra);
            }
        }
        within(
            namespace,
            namespaced(
                "v1",
                "Pod",
                &format!("try-{index}"),
                json!({"metadata": {"labels": {"app": app}}, "spec": spec}),
            ),
        )
    }

    /// A pod for the namespace `strict`, with at most one thing that admission may object to.
    fn pod_to_admit(&mut self, index: usize, has_pod_level_resources: bool) -> Value {
        let cpu = self.dice.pick(&["100m", "300m", "300m", "300m", "900m", "1800m"]);
        let main = container("app", json!({"cpu": cpu}));
        let spec = |fields: Value| json!({"spec": fields});
        let with_main = |fields: Value| spec(json!({"containers": [merged(main.clone(), fields)]}));
        let secret = |name: &str| {
            spec(
                json!({"serviceAccountName": "limited", "volumes": [{"name": "keys", "secret": {"secretName": name}}]}),
            )
        };
        let mut flaws = vec![
            json!({}),
            json!({"metadata": {"namespace": "leaving"}}),
            json!({"metadata": {"labels": {"guarded": "true"}}}),
            json!({"metadata": {"namespace": "batch"}, "spec": {"nodeSelector": {"disk": "hdd"}}}),
            spec(json!({"serviceAccountName": "absent"})),
            secret(self.dice.pick(&["listed", "unlisted"])),
            spec(json!({"priorityClassName": "absent"})),
            spec(json!({"priority": self.dice.pick(&[0, 10])})),
            spec(
                json!({"priorityClassName": self.dice.pick(&["polite", "urgent"]), "preemptionPolicy": "Never"}),
            ),
            spec(json!({"runtimeClassName": self.dice.pick(&["absent", "sandbox"])})),
            spec(
                json!({"runtimeClassName": self.dice.pick(&[json!("sandbox"), Value::Null]), "overhead": {"cpu": "250m"}}),
            ),
            spec(json!({"hostNetwork": true})),
            with_main(json!({"securityContext": {"privileged": true}})),
            with_main(json!({"image": "example.com/app:latest"})),
            with_main(json!({"resources": {"requests": {"memory": "1536Mi"}}})),
            with_main(json!({"resources": {"limits": {"memory": "3Gi"}}})),
        ];
        if has_pod_level_resources {
            flaws.push(spec(json!({"resources": {"limits": {"memory": self.dice.pick(&["512Mi", "1Gi"])}}})));
        }
        let pod = namespaced("v1", "Pod", &format!("admit-{index}"), spec(json!({"containers": [main]})));
        merged(within("strict", pod), self.dice.pick(&flaws))
    }
}
