//! Large clusters of like nodes and like Deployments.

use std::path::Path;

use serde_json::{Value, json};

use crate::objects::{HOST, ZONE, application, node, template, write_list};

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A fifth of the workloads has anti-affinity and a fifth a spread; one pod per five nodes is stuck.
    Mixed,
    AllApart,
    /// As `Mixed`, with as many Pending replicas of one Deployment as there are nodes.
    Flooded,
}

pub fn placement(app: usize, shape: Shape) -> Value {
    let own = json!({"matchLabels": {"app": format!("app-{app}")}});
    match if shape == Shape::AllApart { 0 } else { app % 5 } {
        0 => {
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, "labelSelector": own}]}}})
        }
        1 => {
            json!({"topologySpreadConstraints": [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}]})
        }
        _ => json!({}),
    }
}

/// Thirty pods a node, in three zones.
pub fn write_cluster(file: &Path, nodes: usize, shape: Shape) {
    let running = (0..nodes * 3).flat_map(|app| {
        application(
            app,
            &template(app, placement(app, shape)),
            (0..10).map(|n| Some((app * 10 + n) % nodes)).collect(),
        )
    });
    let stuck = (nodes * 3..nodes * 3 + nodes / 5).flat_map(|app| {
        let mut template = template(app, placement(app, shape));
        template["spec"]["containers"][0]["resources"]["requests"]["cpu"] =
            format!("{}m", 12_000 + app % 3000).into();
        application(app, &template, vec![None])
    });
    let flood = (shape == Shape::Flooded).then(|| {
        application(
            nodes * 5 + 1,
            &template(nodes * 5 + 1, placement(nodes * 5 + 1, shape)),
            vec![None; nodes],
        )
    });
    write_list(file, (0..nodes).map(node).chain(running).chain(stuck).chain(flood.into_iter().flatten()));
}
