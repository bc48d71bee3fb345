//! The generator's plainest clusters, as worlds that a test can edit.

use serde_json::json;

use crate::{
    generator::{Generator, Unplaced},
    support::*,
};

impl Generator {
    /// Gives a workload its size, and perhaps a native sidecar, a toleration and a rule of placement.
    pub fn template(&mut self, workload: Object) -> Object {
        let spec = self.pod_spec(workload.name());
        workload.pod_spec(spec)
    }

    /// Some workloads' pods get a proxy, and some worlds a quota on cpu.
    pub fn world(&mut self, unplaced: Unplaced) -> World {
        let mut world = World(self.cluster(unplaced).settled().into_iter().map(Object).collect());
        for app in ["a0", "a1", "a2", "a3"] {
            if self.dice.one_in(5) {
                inject_proxy(&mut world, app);
            }
        }
        if self.dice.one_in(3) {
            world.cpu_quota(self.dice.pick(&[-300, 0, 1000]));
        }
        world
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
