//! The report as JSON or YAML.

use itertools::Itertools;
use serde::Serialize;

use super::ShrinkReport;
use crate::{
    analysis::shrink::NodeFinding,
    cluster::NodeId,
    model::{CPU, MEMORY, Quantity, Ref, Text},
    report::fixes::FixData,
    simulation::RemovalVerdict,
    words::{self, Blocker},
};

#[derive(Serialize)]
struct Data<'a> {
    nodes: Vec<NodeData<'a>>,
    together: TogetherData<'a>,
    causes: Vec<CauseData<'a>>,
}

#[derive(Serialize)]
struct NodeData<'a> {
    name: &'a Text,
    pool: Option<&'a Text>,
    verdict: RemovalVerdict,
    causes: Vec<&'static str>,
    blockers: Vec<Blocker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replacement: Option<&'a Text>,
    /// What an `unknown` hangs on.
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen: Option<String>,
}

#[derive(Serialize)]
struct TogetherData<'a> {
    removable: Vec<&'a Text>,
    cpu: Quantity,
    memory: Quantity,
}

#[derive(Serialize)]
struct CauseData<'a> {
    code: &'static str,
    message: String,
    objects: Vec<Ref>,
    nodes: Vec<&'a Text>,
    fixes: Vec<FixData>,
}

pub(super) fn of<'a>(report: &'a ShrinkReport) -> impl Serialize + 'a {
    let cluster = report.cluster;
    let names = |nodes: &[NodeId]| nodes.iter().map(|node| cluster.node_name(*node)).collect();
    let node = |NodeFinding { node, removal, .. }: &'a NodeFinding| {
        let verdict = removal.verdict();
        let blockers = removal.keeps.iter().map(|keeps| words::keeps(cluster, *node, removal, keeps));
        let doubt = removal.doubt.as_ref().filter(|_| verdict == RemovalVerdict::Unknown);
        NodeData {
            name: cluster.node_name(*node),
            pool: removal.pool.as_ref(),
            verdict,
            causes: removal.keeps.iter().map(|keeps| keeps.code()).unique().collect(),
            blockers: blockers.unique_by(|blocker| blocker.message.clone()).collect(),
            replacement: removal.replacement.as_ref().filter(|_| verdict == RemovalVerdict::Replace),
            unseen: doubt.map(|doubt| words::doubt(removal.pool.as_ref(), doubt)),
        }
    };
    let causes = report.causes.iter().enumerate().map(|(at, cause)| {
        let Blocker { message, objects, .. } = report.blocker(cause);
        CauseData {
            code: cause.keeps().code(),
            message,
            objects,
            nodes: names(&cause.nodes),
            fixes: report.fixes_for(at).collect(),
        }
    });
    Data {
        nodes: report.found.nodes.iter().map(node).collect(),
        together: TogetherData {
            removable: names(&report.found.together.removable),
            cpu: report.freed(CPU),
            memory: report.freed(MEMORY),
        },
        causes: causes.collect(),
    }
}
