//! cluster-autoscaler's settings: its pod's flags, else the defaults of its cloud and of its version.

use std::str::FromStr;

use crate::{
    cluster::{Autoscaler, Behaviour, Cluster, Version, autoscaler_flag},
    model::{AUTOSCALER_PRIORITIES, CPU, MEMORY, Node, Pod, Text, parse_duration},
};

#[derive(Clone)]
pub(super) struct Settings {
    pub version: Version,
    /// Pods of a lower priority do not exist for it.
    pub priority_cutoff: i32,
    pub expanders: Vec<Text>,
    pub limits: Vec<ClusterLimit>,
    pub scales_down: bool,
    pub seconds_after_scale_up: i64,
    pub utilization_threshold: f64,
    pub gpu_utilization_threshold: f64,
    pub ignores_daemon_pods: bool,
    pub ignores_mirror_pods: bool,
    pub spares_local_storage: bool,
    pub spares_custom_controllers: bool,
    pub spares_system_pods: bool,
    /// For how long a kube-system pod without a budget keeps its node. None is for ever.
    pub system_pod_seconds: Option<i64>,
    /// A flag whose value is not shown, such as one that comes from an environment variable.
    pub unreadable_flag: Option<&'static str>,
    /// The same, among the flags that a scale-up heeds.
    pub unreadable_scale_up_flag: Option<&'static str>,
}

/// The most that all nodes may have together.
#[derive(Clone)]
pub(super) struct ClusterLimit {
    pub flag: &'static str,
    pub most: i64,
    /// None counts the nodes.
    resource: Option<&'static str>,
}

impl ClusterLimit {
    /// In the flag's unit: nodes, cores or gibibytes.
    pub fn share_of(&self, node: &Node) -> f64 {
        let Some(resource) = self.resource else { return 1.0 };
        let units = node.capacity().get(resource).map_or(0, |amount| amount.milli()) as f64 / 1000.0;
        if resource == MEMORY { units / f64::from(1 << 30) } else { units }
    }
}

struct Flags<'a> {
    pod: Option<&'a Pod>,
    unreadable: Option<&'static str>,
}

impl Flags<'_> {
    fn read<T>(&mut self, name: &'static str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let written = autoscaler_flag(self.pod?, name)?.trim_matches(['"', '\'']);
        let value = parse(written).filter(|_| !written.contains('$'));
        self.unreadable = self.unreadable.or(value.is_none().then_some(name));
        value
    }

    fn value<T: FromStr>(&mut self, name: &'static str, default: T) -> T {
        self.read(name, |text| text.to_lowercase().parse().ok()).unwrap_or(default)
    }

    fn is_on(&mut self, name: &'static str, default: bool) -> bool {
        let parse = |text: &str| match text.to_lowercase().as_str() {
            "1" | "t" | "true" => Some(true),
            "0" | "f" | "false" => Some(false),
            _ => None,
        };
        self.read(name, parse).unwrap_or(default)
    }

    fn seconds(&mut self, name: &'static str, default: i64) -> i64 {
        self.read(name, |text| parse_duration(text).ok()?.as_secs().try_into().ok()).unwrap_or(default)
    }
}

impl Settings {
    pub fn of(cluster: &Cluster) -> Self {
        let pod = cluster.pods_of_autoscaler(Autoscaler::ClusterAutoscaler).next().map(|pod| &**pod);
        // Its releases are numbered like those of Kubernetes, and a hosted one follows the control plane.
        let version = pod.and_then(image_version).unwrap_or(cluster.version);
        let (is_gke, is_aks) = (pod.is_none() && cluster.is_gke(), pod.is_none() && cluster.is_aks());
        let expander = match pod {
            // A hosted one does not show its expander, but nobody writes that ConfigMap for another.
            None if cluster.config_maps.get("kube-system", AUTOSCALER_PRIORITIES).is_some() => "priority",
            _ if is_aks || !version.has(Behaviour::LeastWasteExpander) => "random",
            _ => "least-waste",
        };

        let mut flags = Flags { pod, unreadable: None };
        let limits = [("max-nodes-total", None), ("cores-total", Some(CPU)), ("memory-total", Some(MEMORY))];
        let limits = limits.into_iter().filter_map(|(flag, resource)| {
            // The last two are written as MINIMUM:MAXIMUM.
            let most = flags.read(flag, |text| text.rsplit(':').next()?.parse().ok())?;
            (most > 0).then_some(ClusterLimit { flag, most, resource })
        });
        let limits = limits.collect();
        let priority_cutoff = flags.value("expendable-pods-priority-cutoff", -10);
        let expanders = flags.value("expander", expander.to_owned()).split(',').map(Text::from).collect();
        let unreadable_scale_up_flag = flags.unreadable;
        let system_pod_seconds = flags.seconds("blocking-system-pod-distruption-timeout", 60 * 60);
        Self {
            version,
            limits,
            priority_cutoff,
            expanders,
            unreadable_scale_up_flag,
            scales_down: flags.is_on("scale-down-enabled", true),
            seconds_after_scale_up: flags.seconds("scale-down-delay-after-add", 10 * 60),
            utilization_threshold: flags.value("scale-down-utilization-threshold", 0.5),
            gpu_utilization_threshold: flags.value("scale-down-gpu-utilization-threshold", 0.5),
            ignores_daemon_pods: flags.is_on("ignore-daemonsets-utilization", false),
            ignores_mirror_pods: flags.is_on("ignore-mirror-pods-utilization", false),
            spares_local_storage: flags.is_on("skip-nodes-with-local-storage", !is_gke && !is_aks),
            spares_custom_controllers: flags.is_on("skip-nodes-with-custom-controller-pods", true),
            spares_system_pods: flags.is_on("skip-nodes-with-system-pods", true),
            system_pod_seconds: version.has(Behaviour::OldSystemPodsEvicted).then_some(system_pod_seconds),
            unreadable_flag: flags.unreadable,
        }
    }

    pub fn is_expendable(&self, pod: &Pod) -> bool {
        pod.spec.priority() < self.priority_cutoff
    }
}

fn image_version(pod: &Pod) -> Option<Version> {
    let container = pod.spec.containers.iter().find(|container| container.is_cluster_autoscaler())?;
    container.image.split('@').next()?.rsplit_once(':')?.1.parse().ok()
}
