//! What is wrong with pods that have a node, beyond the workloads that are failing.

use itertools::Itertools;

use super::{Explanation, Scope, Unready, UnreadyPod, Verdict};
use crate::{
    cluster::Cluster,
    findings::{Code, Finding},
    model::{Kind, Ref, Text},
    simulation::{START_SECONDS, WaitingCause},
    sorting::Ordered,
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

    let restarting = found.unready.iter().filter(|one| !one.is_failing).filter_map(|one| {
        let is_restarting = |own: &&UnreadyPod| matches!(own.why.cause, WaitingCause::Failing { .. });
        let UnreadyPod { pod, why, .. } = one.pods.iter().find(is_restarting)?;
        Some((one.owner.clone(), first_line(&words::waiting(cluster, pod, why))))
    });
    warnings.extend(first_in_full(
        scope,
        Code::Restarting,
        "serves, but keeps restarting",
        restarting.collect(),
    ));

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
    warnings.extend(first_in_full(scope, Code::NotReady, "is short of ready pods", short));
    warnings
}

/// One warning for workloads in the same state, with the cause of the first.
fn first_in_full(scope: &Scope, code: Code, state: &str, causes: Vec<(Ref, String)>) -> Option<Finding> {
    let title = |owner: &Ref| words::title(scope.namespace.is_none(), owner);
    let ((first, cause), others) = causes.split_first()?;
    let others = truncated_list(others.iter().map(|(owner, _)| title(owner)), 3);
    let others = if others.is_empty() { others } else { format!("; the same goes for {others}") };
    let message = format!("{} {state}: {cause}{others}", title(first));
    Some(Finding::warning(code, message, causes.into_iter().map(|(owner, _)| owner)))
}

fn cause_so_far(cluster: &Cluster, Unready { owner, pods, .. }: &Unready) -> Option<String> {
    if pods.is_empty() {
        let is_paused = cluster.workload(owner).is_some_and(|workload| workload.spec.paused);
        return Some(format!("it has no ReplicaSet{}", if is_paused { ", since it is paused" } else { "" }));
    }
    let UnreadyPod { pod, why, .. } = pods.iter().find(|one| !one.why.is_error && !one.pod.is_ready())?;
    Some(first_line(&words::waiting(cluster, pod, why)))
}

/// A workload with a pod on a dead or pressured node.
struct Affected {
    owner: Ref,
    is_short: bool,
    is_failing: bool,
}

/// Each dead or pressured node once, with its workloads. One failing workload alone tells of its node itself.
fn nodes(cluster: &Cluster, scope: &Scope, found: &Explanation) -> Vec<Finding> {
    let started =
        found.unready.iter().flat_map(|Unready { owner, ready, wanted, pods, is_failing, .. }| {
            let affected =
                move || Affected { owner: owner.clone(), is_short: ready < wanted, is_failing: *is_failing };
            pods.iter().map(move |one| (&one.pod, &one.why, affected()))
        });
    let starting = found.pods.iter().filter_map(|one| {
        let why = one.waiting.as_ref()?;
        Some((
            &one.pod,
            why,
            Affected { owner: words::workload_of(cluster, &one.pod), is_short: true, is_failing: true },
        ))
    });
    let affected = started.chain(starting).filter_map(|(pod, why, affected)| {
        let code = match &why.cause {
            cause if cause.is_dead_node() => Code::DeadNode,
            WaitingCause::Evicted if cluster.nodes.named(&pod.node)?.pressure().is_some() => {
                Code::NodePressure
            }
            _ => return None,
        };
        Some(((code, pod.node.clone()), affected))
    });
    let by_node = affected.into_group_map().into_iter().ordered_by(|(a, _), (b, _)| a.cmp(b));
    let told = by_node.filter_map(|((code, node), all): ((Code, Text), Vec<Affected>)| {
        let all = all.into_iter().unique_by(|one| one.owner.clone());
        let all = all
            .ordered_by_key(|one| (!one.is_short, one.owner.behaviour().runs_on_each_node()))
            .collect_vec();
        if matches!(all[..], [Affected { is_failing: true, .. }]) {
            return None;
        }
        let (effect, only_short) = match code {
            Code::DeadNode if all[0].is_short => ("takes down", true),
            Code::DeadNode => ("still holds", false),
            _ => ("has evicted", false),
        };
        let home = scope.namespace.as_deref().unwrap_or_default();
        let named = all
            .iter()
            .filter(|one| one.is_short || !only_short)
            .map(|one| words::name_from(home, &one.owner));
        let message = format!(
            "{}, and it {effect} pods of {}",
            words::node_trouble(cluster, &node),
            truncated_list(named, MAX_NAMED)
        );
        let objects = all.into_iter().map(|one| one.owner);
        Some(Finding::warning(code, message, [Kind::Node.reference("", &node)].into_iter().chain(objects)))
    });
    let mut told = told.collect_vec();
    if told.len() > MAX_NODES {
        let rest = told.split_off(MAX_NODES - 1);
        // Each code keeps a warning of its own, since `--fail-on` may name it.
        for code in rest.iter().map(|one| one.code).unique() {
            let alike = rest.iter().filter(|one| one.code == code);
            let nodes = truncated_list(alike.clone().map(|one| &one.objects[0].name), MAX_NAMED);
            let state = if code == Code::DeadNode { "down" } else { "under pressure" };
            let objects = alike.flat_map(|one| one.objects.iter().cloned()).unique();
            told.push(Finding::warning(code, format!("these nodes are {state} too: {nodes}"), objects));
        }
    }
    told
}
