//! The cluster that a question is asked of: the one that was read, with the nodes of `--add-node` and the pods of `--peak`.

use super::{driver, lookup};
use crate::{
    analysis::{needs, peak},
    cli::{AddNode, NodeModel, WhatIf},
    cluster::{Cluster, Counting, pod_total},
    error::{Error, Result},
    limits::Limits,
    model::{CPU, HOSTNAME, Kind, Labels, MEMORY, PODS, Pod, Quantity, ResourceList},
    report::WhatIfSummary,
    simulation::{AddedNodes, NodeTemplate},
    source::{ListScope, Source, read_node},
};

/// The cluster with what is pretended, and what the report says of that.
pub fn cluster(source: &mut Source, what_if: &WhatIf) -> Result<(Cluster, WhatIfSummary)> {
    let mut counts = AddedNodes::new();
    if !what_if.add_nodes.is_empty() {
        source.require(ListScope::Cluster.of([Kind::Node, Kind::DaemonSet, Kind::CSINode]))?;
        lookup::require_nodes(source)?;
    }
    if what_if.peak {
        driver::fetch(source, needs::to_drain())?;
        lookup::require_nodes(source)?;
        lookup::readable(source, Kind::Pod, &ListScope::Cluster)?;
        super::subjects::require(source, &ListScope::Cluster)?;
        let needs = needs::to_move_any(&source.cluster());
        driver::fetch(source, needs)?;
    }
    let mut real = source.cluster();
    real.node_growth = what_if.node_growth;
    if what_if.exact {
        real.limits = Limits::exact().into();
    }
    for added in &what_if.add_nodes {
        *counts.entry(template(&real, added)?).or_default() += added.count;
    }
    let mut cluster = real.clone();
    for (template, &count) in &counts {
        for node in template.add_to(&mut cluster, count) {
            cluster.pretended.insert(node);
        }
    }
    let peak = what_if.peak.then(|| peak::reach(&mut cluster));
    let pretended = WhatIfSummary::new(&cluster, &counts, peak);
    Ok((cluster, pretended))
}

fn template(cluster: &Cluster, added: &AddNode) -> Result<NodeTemplate> {
    let template = match &added.like {
        NodeModel::Named(name) => NodeTemplate::of(cluster, lookup::node(cluster, name)?),
        NodeModel::File(path, kept) => {
            let node = kept.get().cloned().map_or_else(|| read_node(path).map(Into::into), Ok)?;
            NodeTemplate::from_node(cluster, kept.get_or_init(|| node), None)
        }
    };
    let (mut labels, mut resources) = (Labels::default(), ResourceList::default());
    for (key, value) in &added.overrides {
        let refusal = |next_step| Error::new(format!("--add-node cannot set {key} to {value:?}"), next_step);
        if is_resource(cluster, key) || template.node().status.allocatable.has(key) {
            let amount = value.parse::<Quantity>().ok().filter(|amount| amount.milli() >= 0);
            resources.set(
                key.clone(),
                amount.ok_or_else(|| refusal("write a quantity, such as 32, 1500m or 64Gi"))?,
            );
        } else if key == HOSTNAME {
            return Err(refusal("leave it out: each new node gets a hostname of its own"));
        } else {
            labels.set(key.clone(), value.clone());
        }
    }
    Ok(template.with(cluster, &labels, &resources))
}

fn is_resource(cluster: &Cluster, key: &str) -> bool {
    let is_requested = |pod: &Pod| pod_total(pod, Counting::Requests).get(key).is_some();
    matches!(key, CPU | MEMORY | PODS | "ephemeral-storage")
        || key.starts_with("hugepages-")
        || key.ends_with(".com/gpu")
        || cluster.nodes.iter().any(|node| node.status.allocatable.has(key))
        || cluster.pod_index.on_node("").iter().any(|pod| is_requested(pod))
}
