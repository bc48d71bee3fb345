//! Where a drawn pod may be running. This only has to be plausible: no test takes it for the scheduler's answer.

use serde_json::Value;

use super::{Drawn, REQUIRED, name_of};

/// Every node keeps this much cpu free, for a test to inject containers into its pods.
const SPARE_MILLICORES: i64 = 200;

/// Thousandths of the units that the generator writes.
fn milli(quantity: &Value) -> i64 {
    let written = quantity.as_str().unwrap_or("0");
    let units = [
        ("m", 1),
        ("Ki", 1000 << 10),
        ("Mi", 1000 << 20),
        ("Gi", 1000 << 30),
        ("G", 10_i64.pow(12)),
        ("e9", 10_i64.pow(12)),
        ("", 1000),
    ];
    units
        .iter()
        .find_map(|(unit, factor)| Some(written.strip_suffix(unit)?.parse::<i64>().ok()? * factor))
        .unwrap()
}

/// Any init container is taken for a sidecar.
fn requested(spec: &Value, resource: &str) -> i64 {
    let containers =
        ["initContainers", "containers"].into_iter().filter_map(|list| spec[list].as_array()).flatten();
    match resource {
        "pods" => 1000,
        _ => containers.map(|container| milli(&container["resources"]["requests"][resource])).sum(),
    }
}

impl Drawn {
    pub fn nodes(&self) -> impl Iterator<Item = &Value> {
        self.surroundings.iter().filter(|object| object["kind"] == "Node")
    }

    /// The nodes for one more pod of an app, whose earlier pods are on `siblings`.
    pub(super) fn open_nodes(&self, app: &str, spec: &Value, siblings: &[String]) -> Vec<&str> {
        let others = self.workloads.iter().flat_map(|placed| {
            let spec = &placed.workload["spec"]["template"]["spec"];
            placed.nodes.iter().map(move |node| (name_of(&placed.workload), spec, node))
        });
        let all = others.chain(siblings.iter().map(|node| (app, spec, node)));
        let pods: Vec<_> = all
            .filter_map(|(app, spec, name)| {
                Some((app, spec, self.nodes().find(|node| name_of(node) == name)?))
            })
            .collect();
        // How many of the pods that a term or a constraint selects are in this node's domain.
        let near = |term: &Value, node: &Value| {
            let domain =
                |node: &Value| node["metadata"]["labels"][term["topologyKey"].as_str().unwrap()].clone();
            let selected =
                pods.iter().filter(|(app, ..)| term["labelSelector"]["matchLabels"]["app"] == *app);
            selected.filter(|(_, _, other)| domain(other) == domain(node)).count()
        };
        let is_open = |node: &&Value| {
            let here: Vec<_> =
                pods.iter().filter(|(_, _, other)| other == node).map(|(_, spec, _)| *spec).collect();
            let has_room =
                [("cpu", SPARE_MILLICORES), ("memory", 0), ("pods", 0)].iter().all(|(resource, spare)| {
                    let used: i64 = here.iter().chain([&spec]).map(|spec| requested(spec, resource)).sum();
                    used + spare <= milli(&node["status"]["allocatable"][resource])
                });
            let has_port = |spec: &Value| spec["containers"][0]["ports"].is_array();
            let mut wanted_labels = spec["nodeSelector"].as_object().into_iter().flatten();
            let [together, apart] =
                ["podAffinity", "podAntiAffinity"].map(|side| &spec["affinity"][side][REQUIRED][0]);
            let spread = &spec["topologySpreadConstraints"][0];
            has_room
                && (node["spec"]["taints"][0]["key"] != "team" || spec["tolerations"].is_array())
                && wanted_labels.all(|(key, value)| node["metadata"]["labels"][key] == *value)
                && !(has_port(spec) && here.iter().any(|other| has_port(other)))
                && (apart.is_null() || near(apart, node) == 0)
                && (together.is_null() || near(together, node) > 0 || (app == "a0" && siblings.is_empty()))
                && (spread.is_null() || self.nodes().all(|other| near(spread, node) <= near(spread, other)))
        };
        self.nodes().filter(is_open).map(name_of).collect()
    }
}
