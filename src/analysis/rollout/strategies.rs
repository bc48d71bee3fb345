//! How each controller gets from the pods that it has to those that it wants.
//!
//! New pods turn ready at once, and old ones go only when nothing else can move.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use itertools::Itertools;

use super::stage::Stage;
use crate::{
    admission::Refusal,
    controllers::{self, PodSlot, Stuck, StuckCause},
    model::*,
};

/// Up to this many old pods are ranked anew for each deletion, as the new ones land beside them.
const MAX_RANKED_ANEW: usize = 256;

/// Plays until nothing moves, and returns how many new pods the workload is to have.
pub(super) fn play(stage: &mut Stage, workload: &Workload, replicas: usize) -> usize {
    match workload.kind() {
        Kind::StatefulSet => stateful_set(stage, workload, replicas),
        Kind::DaemonSet => daemon_set(stage, workload),
        _ => {
            replica_sets(stage, replicas, workload.rolling_bounds(replicas));
            replicas
        }
    }
}

/// The next to be deleted comes last.
fn rank(pods: &mut [Arc<Pod>], siblings: &[Arc<Pod>]) {
    let on_node = pods.iter().chain(siblings).map(|pod| pod.node.clone()).counts();
    pods.sort_by_cached_key(|pod| {
        let cost = pod
            .metadata
            .annotations
            .get(annotation::DELETION_COST)
            .and_then(|cost| cost.parse::<i32>().ok())
            .unwrap_or(0);
        (
            !pod.is_bound(),
            pod.is_pending(),
            !pod.is_ready(),
            Reverse(cost),
            on_node[&pod.node],
            pod.metadata.creation_timestamp,
        )
    });
}

/// With no `bounds` of surge and unavailability, the strategy is Recreate.
fn replica_sets(stage: &mut Stage, replicas: usize, bounds: Option<(usize, usize)>) {
    // A lower replica count takes effect before anything else.
    rank(&mut stage.old, &[]);
    rank(&mut stage.ready, &[]);
    let kept = if bounds.is_some() { replicas } else { 0 };
    let surplus = stage
        .ready
        .iter()
        .chain(&stage.waiting)
        .skip(replicas)
        .chain(stage.old.iter().skip(kept))
        .cloned()
        .collect_vec();
    surplus.iter().rev().for_each(|pod| stage.terminate(pod));
    if bounds.is_none() && !stage.terminating.is_empty() {
        stage.reap();
    }
    let (surge, unavailable) = bounds.unwrap_or((0, 0));
    let mut old_ready = stage.old.iter().filter(|pod| pod.is_ready()).count();
    loop {
        let asked = replicas.min((replicas + surge).saturating_sub(stage.old.len()));
        stage.refused = None;
        let mut has_room = stage.schedule() || stage.waiting.is_empty();
        while stage.new_pods() < asked {
            let name = stage.fresh_name();
            if !stage.create(&name) {
                break;
            }
            has_room = has_room && stage.schedule();
        }
        let least = replicas.saturating_sub(unavailable);
        if stage.old.len() <= MAX_RANKED_ANEW {
            rank(&mut stage.old, &stage.ready);
        }
        let before = stage.old.len();
        while let Some(next) = stage.old.last().cloned()
            && stage.ready.len() + if next.is_ready() { old_ready } else { stage.old.len() } > least
        {
            old_ready = old_ready.saturating_sub(next.is_ready().into());
            stage.terminate(&next);
        }
        if stage.old.len() == before && !stage.reap() {
            return;
        }
    }
}

fn stateful_set(stage: &mut Stage, set: &Workload, replicas: usize) -> usize {
    let ordinals = set.ordinals().start..set.ordinals().start + replicas;
    let is_surplus = |pod: &&Arc<Pod>| pod.ordinal().is_none_or(|at| !ordinals.contains(&at));
    let surplus =
        stage.old.iter().chain(&stage.ready).chain(&stage.waiting).filter(is_surplus).cloned().collect_vec();
    surplus.iter().for_each(|pod| stage.terminate(pod));
    let partition = set
        .spec
        .update_strategy
        .as_ref()
        .map_or(0, |strategy| strategy.rolling_update.partition.max(0) as usize);
    let is_due = |pod: &Pod| pod.ordinal().is_some_and(|at| at >= ordinals.start + partition);
    stage.old.sort_by_key(|pod| pod.ordinal());
    let kept = stage.old.iter().filter(|pod| !is_due(pod)).count();
    let mut gaps = ordinals.clone().collect::<BTreeSet<_>>();
    loop {
        stage.refused = None;
        stage.schedule();
        let broken = stage.old.iter().find(|pod| set.is_ordered() && !pod.is_ready()).cloned();
        for at in gaps.clone() {
            let holder = stage.cluster.pods.get(&set.metadata.namespace, &set.pod_name(at));
            let is_behind = set.is_ordered()
                && (!stage.waiting.is_empty() || broken.as_ref().is_some_and(|pod| pod.ordinal() < Some(at)));
            match holder.map(|pod| pod.is_active()) {
                Some(false) => {}
                Some(true) => _ = gaps.remove(&at),
                None if is_behind || !stage.create(&PodSlot::Ordinal(at)) => break,
                None => _ = (gaps.remove(&at), stage.schedule()),
            }
        }
        let is_calm = gaps.is_empty() && stage.waiting.is_empty();
        match (stage.old.last().filter(|pod| is_due(pod)).cloned(), broken) {
            (Some(next), Some(broken)) if stage.refused.is_none() => {
                let cause =
                    StuckCause::Refused(vec![Refusal::BehindUnreadyPod { pod: broken.metadata.reference() }]);
                stage.refused = Some(Stuck { pod: stage.pod(&PodSlot::of(set, &next)).into(), cause });
            }
            (Some(next), None) if is_calm => {
                gaps.extend(next.ordinal());
                stage.terminate(&next);
            }
            _ => {}
        }
        if !stage.reap() {
            return replicas - kept;
        }
    }
}

fn daemon_set(stage: &mut Stage, set: &Workload) -> usize {
    let eligible = controllers::daemon_nodes(&stage.cluster, set);
    let nodes: BTreeSet<Text> = eligible.iter().map(|node| stage.cluster.node_name(node).clone()).collect();
    // A NoSchedule taint keeps new pods away, but does not make the controller delete one.
    let is_astray = |pod: &&Arc<Pod>| pod.daemon_node().is_none_or(|node| !nodes.contains(node));
    let astray = stage.old.iter().filter(is_astray).cloned().collect_vec();
    astray.iter().for_each(|pod| stage.terminate(pod));
    stage.ready.retain(|pod| !is_astray(&pod));
    let (surge, unavailable) = set.rolling_bounds(nodes.len()).unwrap_or((0, nodes.len()));
    let on =
        |pods: &[Arc<Pod>]| pods.iter().filter_map(|pod| pod.daemon_node().cloned()).collect::<BTreeSet<_>>();
    let mut lacking = &(&nodes - &on(&stage.ready)) - &on(&stage.waiting);
    loop {
        stage.refused = None;
        let before = (stage.new_pods(), stage.ready.len(), stage.old.len());
        let (serving, leaving) = (on(&stage.old), on(&stage.terminating));
        let mut surging = on(&stage.waiting).intersection(&serving).count();
        lacking.retain(|node| {
            let may =
                if serving.contains(node) { surging < surge } else { surge > 0 || !leaving.contains(node) };
            surging += usize::from(may && serving.contains(node));
            !(may && stage.refused.is_none() && stage.create(&PodSlot::OnNode(node.clone())))
        });
        stage.schedule();
        let replaced = on(&stage.ready);
        let mut down = nodes
            .len()
            .saturating_sub(stage.ready.len() + stage.old.iter().filter(|pod| pod.is_ready()).count());
        for pod in stage.old.clone().into_iter().rev() {
            let is_next = surge == 0 && pod.is_ready() && down < unavailable;
            if is_next || !pod.is_ready() || replaced.contains(&pod.node) {
                down += usize::from(is_next);
                stage.terminate(&pod);
            }
        }
        if before == (stage.new_pods(), stage.ready.len(), stage.old.len()) && !stage.reap() {
            return nodes.len();
        }
    }
}
