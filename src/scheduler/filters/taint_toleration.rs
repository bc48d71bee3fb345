//! TaintToleration, and NodeUnschedulable, which treats a cordon as a taint.

use super::{Check, Subject};
use crate::{model::Taint, scheduler::Reason};

pub fn node_unschedulable<'a>(Subject { cluster, pod, .. }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    if !pod.spec.tolerates(&Taint::cordon()) {
        checks.push(Check::rejecting(cluster.node_index.cordoned().clone(), |_| Reason::Cordoned));
    }
}

pub fn filter<'a>(Subject { cluster, pod, .. }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    for (taint, nodes) in cluster.node_index.taints() {
        if taint.bars_scheduling() && !pod.spec.tolerates(taint) {
            checks.push(Check::rejecting(nodes.clone(), |_| Reason::Taint(taint.clone())));
        }
    }
}
