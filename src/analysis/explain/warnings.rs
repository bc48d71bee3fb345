//! What is wrong with pods that have a node, beyond the workloads that are failing.

use itertools::Itertools;

use super::{Explanation, Scope, Unready, UnreadyPod, Verdict};
use crate::{
    cluster::Cluster,
    findings::{Code, Finding},
    model::{Kind, Ref, Text},
    simulation::{START_SECONDS, WaitingCause},
    words::{self, first_line, truncated_list},
};

const MAX_NAMED: usize = 6;
/// Beyond this many, nodes share a warning, so that the loss of a zone fits the screen.
const MAX_NODES: usize = 3;

pub(super) fn of(cluster: &Cluster, scope: &Scope, found: &Explanation) -> Vec<Finding> {
    let title = |owner: &Ref| words::title(scope.namespace.is_none(), owner);
    let mut warnings = nodes(cluster, scope, found);
    let pods = || found.unready.iter().filter(|one| !one.is_failing).flat_map(|one| &one.pods);
    let held = pods().filter(|one| matches!(one.why.cause, WaitingCause::Terminating)).collect_vec();
    warnings.extend(held.first().map(|UnreadyPod { pod, why, .. }| {
        let others =
            (held.len() > 1).then(|| format!("; {} are held in all", words::count(held.len(), "pod")));
        let message = format!(
            "nothing waits for {}, but {}{}",
            title(&pod.metadata.reference()),
            first_line(&words::waiting(cluster, pod, why)),
            others.unwrap_or_default()
        );
        Finding::warning(Code::Finalizer, message, held.iter().map(|one| one.pod.metadata.reference()))
    }));

    let is_told = |owner: &Ref| found.workloads.iter().any(|short| short.owner == *owner);
    let short =
        found.unready.iter().filter(|one| !one.is_failing && one.ready < one.wanted && !is_told(&one.owner));
    let short = short.filter_map(|one| Some((one.owner.clone(), cause_so_far(cluster, one)?)));
    let slow = found.pods.iter().filter(|one| {
        let is_old = one
            .pod
            .metadata
            .creation_timestamp
            .is_some_and(|time| cluster.seconds_since(time) > START_SECONDS);
        is_old
            && !one.blocks()
            && !one.awaits_node
            && !matches!(one.verdict, Verdict::Placed | Verdict::Unknown)
    });
    let slow = slow.map(|one| {
        (cluster.owner_or_self(&one.pod.metadata), "a pod has been Pending for over ten minutes".to_owned())
    });
    let short = short.chain(slow).unique_by(|(owner, _)| owner.clone()).collect_vec();
    warnings.extend(short.first().map(|(first, cause)| {
        let others = truncated_list(short[1..].iter().map(|(owner, _)| title(owner)), 3);
        let others = if others.is_empty() { others } else { format!("; also short are {others}") };
        let message = format!("{} is short of ready pods: {cause}{others}", title(first));
        Finding::warning(Code::NotReady, message, short.iter().map(|(owner, _)| owner.clone()))
    }));
    warnings
}

fn cause_so_far(cluster: &Cluster, Unready { owner, pods, .. }: &Unready) -> Option<String> {
    if pods.is_empty() {
        let is_paused = cluster.workload(owner).is_some_and(|workload| workload.spec.paused);
        return Some(format!("it has no ReplicaSet{}", if is_paused { ", since it is paused" } else { "" }));
    }
    let UnreadyPod { pod, why, .. } = pods.iter().find(|one| !one.why.is_error)?;
    Some(first_line(&words::waiting(cluster, pod, why)))
}

/// Each dead or pressured node once, with its workloads. One failing workload alone tells of its node itself.
fn nodes(cluster: &Cluster, scope: &Scope, found: &Explanation) -> Vec<Finding> {
    let started =
        found.unready.iter().flat_map(|all| all.pods.iter().map(move |one| (&one.pod, &one.why, all)));
    let started =
        started.map(|(pod, why, all)| (pod, why, all.owner.clone(), all.ready < all.wanted, all.is_failing));
    let starting = found.pods.iter().filter_map(|one| {
        Some((&one.pod, one.waiting.as_ref()?, words::workload_of(cluster, &one.pod), true, true))
    });
    let affected = started.chain(starting).filter_map(|(pod, why, owner, is_short, is_failing)| {
        let code = match &why.cause {
            cause if cause.is_dead_node() => Code::DeadNode,
            WaitingCause::Evicted if cluster.nodes.named(&pod.node)?.pressure().is_some() => {
                Code::NodePressure
            }
            _ => return None,
        };
        Some(((code, pod.node.clone()), (owner, is_short, is_failing)))
    });
    let by_node = affected.into_group_map().into_iter().sorted();
    let told = by_node.filter_map(|((code, node), owners): ((Code, Text), Vec<_>)| {
        let owners = owners.into_iter().unique_by(|(owner, ..)| owner.clone()).collect_vec();
        if matches!(owners[..], [(_, _, true)]) {
            return None;
        }
        let names = |short: bool| {
            let own = owners.iter().filter(|(_, is_short, _)| *is_short == short);
            let home = scope.namespace.as_deref().unwrap_or_default();
            truncated_list(own.map(|(owner, ..)| words::name_from(home, owner)), MAX_NAMED)
        };
        let effect = match (code, names(true)) {
            (Code::DeadNode, short) if short.is_empty() => format!("it still holds pods of {}", names(false)),
            (Code::DeadNode, short) => format!("it takes down pods of {short}"),
            (_, short) => format!(
                "it has evicted pods of {}",
                [short, names(false)].iter().filter(|own| !own.is_empty()).join(", ")
            ),
        };
        let objects = owners.iter().map(|(owner, ..)| owner.clone());
        let message = format!("{}, and {effect}", words::node_trouble(cluster, &node));
        Some(Finding::warning(code, message, [Kind::Node.reference("", &node)].into_iter().chain(objects)))
    });
    let mut told = told.collect_vec();
    if told.len() > MAX_NODES {
        let rest = told.split_off(MAX_NODES - 1);
        let code = rest[0].code;
        let nodes = truncated_list(rest.iter().map(|one| &one.objects[0].name), MAX_NAMED);
        let message = format!("these nodes are down or under pressure too: {nodes}");
        told.push(Finding::warning(code, message, rest.into_iter().flat_map(|one| one.objects).unique()));
    }
    told
}
