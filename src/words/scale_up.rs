//! Whether a node would come for a pod.

use itertools::Itertools;
use serde::Serialize;

use super::{
    Blocker, count,
    pools::{doubt, doubt_among, pool_blocker, pool_name, pool_names},
};
use crate::{
    cluster::Cluster,
    escape::BREAK,
    model::{Pod, Text},
    simulation::{NoNode, ScaleUp, ScaleUpVerdict},
    sorting::Ordered,
};

/// The causes that the default text lists. Pools with one cause share a line.
const MAX_CAUSES: usize = 3;

#[derive(Serialize)]
pub struct ScaleUpData {
    verdict: ScaleUpVerdict,
    pool: Option<Text>,
    blockers: Vec<PoolBlocker>,
    /// What an `unknown` hangs on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unseen: Vec<String>,
}

#[derive(Serialize)]
struct PoolBlocker {
    pool: Option<Text>,
    #[serde(flatten)]
    blocker: Blocker,
}

impl ScaleUpData {
    pub fn of(cluster: &Cluster, pod: &Pod, answer: &ScaleUp) -> Self {
        let blockers = answer.blocks.iter().map(|block| PoolBlocker {
            pool: block.pool.clone(),
            blocker: pool_blocker(cluster, pod, block),
        });
        let doubts = answer.doubts.iter().filter(|_| answer.verdict() == ScaleUpVerdict::Unknown);
        Self {
            verdict: answer.verdict(),
            pool: answer.pool().cloned(),
            blockers: blockers.collect(),
            unseen: doubts.map(|(pool, why)| doubt(pool.as_ref(), why)).collect(),
        }
    }
}

/// How far a cause puts a pool from serving. One that is meant for other pods is furthest.
fn distance(cause: &NoNode) -> u8 {
    match cause {
        NoNode::Limit { .. } | NoNode::MaxSize(_) | NoNode::Backoff(_) | NoNode::GroupUnhealthy => 0,
        NoNode::Taint(_) | NoNode::Static => 3,
        NoNode::Label { claim: None, .. } | NoNode::Unschedulable(_) => 2,
        _ => 1,
    }
}

/// The verdict, and below it what stops each pool. None where the autoscaler's objects were not read.
pub fn scale_up_text(cluster: &Cluster, pod: &Pod, answer: &ScaleUp, wide: bool) -> Option<String> {
    if let Some(pool) = answer.pool() {
        let verb = if answer.is_launching { "is coming" } else { "would come" };
        return Some(format!("a node {verb} from pool {}", pool_name(pool)));
    }
    let doubts = alike(answer.doubts.iter().map(|(pool, why)| (why, pool)))
        .into_iter()
        .map(|(why, pools)| doubt_among(pools, why));
    let blocks = answer.blocks.iter().ordered_by_key(|block| distance(&block.cause));
    let blocks = alike(blocks.map(|block| (pool_blocker(cluster, pod, block).text(), &block.pool)));
    let blocks = blocks
        .into_iter()
        .map(|(why, pools)| if pools.is_empty() { why } else { format!("{}: {why}", pool_names(pools)) });
    let mut causes = doubts.chain(blocks).collect_vec();
    if !wide && causes.len() > MAX_CAUSES + 1 {
        let rest = causes.split_off(MAX_CAUSES);
        causes.push(format!("{}, in other pools: -o json has them", count(rest.len(), "more cause")));
    }
    let head =
        if answer.doubts.is_empty() { "no node would come" } else { "whether a node would come is unknown" };
    (!answer.is_unread()).then(|| match &causes[..] {
        [] => head.into(),
        [only] => format!("{head}: {only}"),
        several => format!("{head}:{}", several.iter().map(|cause| format!("{BREAK}- {cause}")).join("")),
    })
}

/// The pools that share each cause, in the order of the first.
fn alike<'a, C: PartialEq>(causes: impl Iterator<Item = (C, &'a Option<Text>)>) -> Vec<(C, Vec<&'a Text>)> {
    let mut groups = Vec::<(C, Vec<&Text>)>::new();
    for (cause, pool) in causes {
        match groups.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, pools)) => pools.extend(pool),
            None => groups.push((cause, pool.iter().collect())),
        }
    }
    groups
}

/// A few words for a pool that would serve if it could grow.
pub fn halted_pool(answer: &ScaleUp) -> Option<String> {
    let mut blocks = answer.blocks.iter().filter(|_| answer.verdict() == ScaleUpVerdict::No);
    blocks.find_map(|block| {
        let state = match &block.cause {
            NoNode::Limit { resource, limit, .. } => format!("at its limit of {limit} {resource}"),
            NoNode::MaxSize(most) => format!("at its maximum of {most}"),
            NoNode::Backoff(_) => "in backoff".into(),
            _ => return None,
        };
        Some(format!("pool {} is {state}", pool_name(block.pool.as_ref()?)))
    })
}
