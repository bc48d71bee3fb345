//! Small crowded clusters, each decided by its seed.

use serde_json::json;

use crate::support::*;

/// Knuth's linear congruential generator, so that no crate's update changes the cases.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Gives a workload its size, and perhaps a native sidecar, a toleration and a rule of placement.
    pub fn template(&mut self, workload: Object) -> Object {
        let mut workload = workload.cpu(self.pick(&["300m", "700m", "1200m", "1800m"]));
        if self.one_in(4) {
            let sidecar = json!({"name": "logs", "image": "example.com/logs:1", "restartPolicy": "Always",
                                 "resources": {"requests": {"cpu": "100m"}}});
            workload = workload.pod_spec(json!({"initContainers": [sidecar]}));
        }
        if self.one_in(3) {
            workload = workload.pod_spec(json!({"tolerations": [{"key": "team", "operator": "Exists"}]}));
        }
        let spread = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
                            "labelSelector": {"matchLabels": {"app": workload.name()}}});
        match self.below(6) {
            0 => workload.one_per_node(),
            1 => workload.pod_spec(json!({"topologySpreadConstraints": [spread]})),
            2 => workload.pod_spec(json!({"nodeSelector": {ZONE: "z0"}})),
            _ => workload,
        }
    }

    /// Nodes from `n0` on, and workloads `w0` to `w3`. Without `pending`, they have only the replicas that fit.
    pub fn world(&mut self, pending: bool) -> World {
        let mut world = World::default();
        let names = &["n0", "n1", "n2", "n3"][..3 + self.below(2)];
        for (at, name) in names.iter().enumerate() {
            let node = node(name).label(ZONE, ["z0", "z1"][at % 2]);
            world.put(if at == 2 && self.one_in(2) { node.taint("team", "data") } else { node });
        }
        if self.one_in(2) {
            let agent =
                daemon_set("agent").cpu("200m").pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
            world.run(&agent, names);
        }
        for name in ["w0", "w1", "w2", "w3"] {
            self.add_workload(&mut world, name, pending);
        }
        if self.one_in(3) {
            world.cpu_quota(self.pick(&[-300, 0, 1000]));
        }
        world
    }

    fn add_workload(&mut self, world: &mut World, name: &str, pending: bool) {
        let kind = self.pick(&[deployment, deployment, stateful_set, parallel_job]);
        let mut workload = self.template(kind(name, 1));
        let (mut nodes, mut trial) = (Vec::new(), world.clone());
        for _ in 0..1 + self.below(4) {
            let open: Vec<_> = trial.all("Node").filter(|node| fits(&trial, &workload, node)).collect();
            match open.len() {
                0 if !pending => break,
                0 => nodes.push(String::new()),
                count => nodes.push(open[self.below(count)].name().to_owned()),
            }
            trial.run(&workload, &nodes.iter().map(String::as_str).collect::<Vec<_>>());
        }
        let count = if workload.kind() == "Job" { "parallelism" } else { "replicas" };
        workload = workload.spec(json!({count: nodes.len()}));
        let zone = |node: &str| if matches!(node, "n1" | "n3") { "z1" } else { "z0" };
        if workload.kind() == "StatefulSet" {
            // An OrderedReady set has no second Pending pod.
            let is_parallel = nodes.contains(&String::new()) || self.one_in(2);
            let policy = if is_parallel { "Parallel" } else { "OrderedReady" };
            let claims = [claim("data", "disks").0];
            workload = workload.spec(json!({"podManagementPolicy": policy, "volumeClaimTemplates": claims}));
            for (ordinal, node) in nodes.iter().enumerate() {
                world.disk(&format!("data-{name}-{ordinal}"), Some(zone(node)));
            }
        } else if let [node] = &nodes[..] {
            workload = workload.mounts(name);
            world.disk(name, Some(zone(node)));
        }
        world.run(&workload, &nodes.iter().map(String::as_str).collect::<Vec<_>>());
        if self.one_in(5) {
            inject_proxy(world, name);
        }
        if workload.kind() != "Job" && self.one_in(3) {
            let (field, pods) = self.pick(&[
                ("maxUnavailable", 1),
                ("maxUnavailable", 0),
                ("minAvailable", 1),
                ("minAvailable", 2),
            ]);
            world.put(budget(name, json!({field: pods})));
        }
    }
}

pub fn parallel_job(name: &str, pods: u32) -> Object {
    job(name).spec(json!({"parallelism": pods}))
}

pub const PROXY_MILLICORES: i64 = 50;

/// Gives a workload's pods a container that its template lacks, as a webhook does.
pub fn inject_proxy(world: &mut World, app: &str) {
    for pod in world.0.iter_mut().filter(|pod| pod.kind() == "Pod" && app_of(pod) == app) {
        let requests = json!({"cpu": format!("{PROXY_MILLICORES}m")});
        let proxy =
            json!({"name": "proxy", "image": "example.com/proxy:1", "resources": {"requests": requests}});
        pod.0["spec"]["containers"].as_array_mut().unwrap().push(proxy);
    }
}

pub fn app_of(pod: &Object) -> &str {
    text(&pod.0["metadata"]["labels"]["app"])
}

pub fn millicores_on(world: &World, node: &str) -> i64 {
    world.all("Pod").filter(|pod| pod.node() == node).map(Object::millicores).sum()
}

/// A spread binds only new pods, so running ones may break it. Room is left for injected proxies.
fn fits(world: &World, workload: &Object, node: &Object) -> bool {
    let pod = Object(workload.0["spec"]["template"].clone());
    let (spec, mut here) = (&pod.0["spec"], world.all("Pod").filter(|pod| pod.node() == node.name()));
    millicores_on(world, node.name()) + pod.millicores() + 4 * PROXY_MILLICORES <= 4000
        && (node.0["spec"]["taints"].is_null() || spec["tolerations"].is_array())
        && (spec["nodeSelector"].is_null()
            || spec["nodeSelector"][ZONE] == node.0["metadata"]["labels"][ZONE])
        && (spec["affinity"].is_null() || here.all(|other| app_of(other) != workload.name()))
}
