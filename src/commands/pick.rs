//! Choices made from lists: a workload and a node to explain, or the nodes to drain.

use crate::{
    analysis::explain::{self, Scope, Subject},
    cli::Prompt,
    cluster::{Cluster, NodeId},
    error::{Error, Result},
    report::{Explained, drain_menu},
};

/// None if the user left. With nothing to choose from, the question stays as it is.
pub fn narrow(
    prompt: &Prompt,
    cluster: &Cluster,
    scope: Scope,
    node: Option<NodeId>,
) -> Result<Option<(Scope, Option<NodeId>)>> {
    let found = explain::explain(cluster, &scope);
    let report = Explained {
        entries: &[],
        width: usize::MAX,
        cluster,
        scope: &scope,
        found: &found,
        fixes: &Default::default(),
        shell: &Default::default(),
        node,
    };
    let workloads = report.workload_menu();
    if workloads.is_empty() {
        return Ok(Some((scope, node)));
    }
    let Some(chosen) = prompt.pick("Workload", workloads)? else { return Ok(None) };
    let nodes = report.node_menu(&chosen);
    let node = if node.is_some() || nodes.is_empty() { Some(node) } else { prompt.pick("Node", nodes)? };

    let subjects = match cluster.workload(&chosen) {
        Some(workload) => vec![Subject::Workload(workload.clone())],
        None => match cluster.pods.get(&chosen.namespace, &chosen.name).filter(|_| chosen.kind == "Pod") {
            Some(pod) => vec![Subject::Pod(pod.clone())],
            None => vec![Subject::Owner(chosen.clone())],
        },
    };
    Ok(node.map(|node| (Scope { namespace: Some(chosen.namespace), selector: None, subjects }, node)))
}

/// None if the user left.
pub fn nodes(prompt: &Prompt, cluster: &Cluster) -> Result<Option<Vec<NodeId>>> {
    match prompt.pick_several("Nodes", &drain_menu(cluster))? {
        Some(none) if none.is_empty() => {
            Err(Error::new("no node was marked", "mark nodes with Space before pressing Enter"))
        }
        marked => Ok(marked),
    }
}
