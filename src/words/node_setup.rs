//! Sentences for a node that its DaemonSet has not prepared.

use itertools::Itertools;

use super::{Blocker, duration, group_text, name_from};
use crate::{
    cluster::Cluster,
    escape::{BREAK, argument},
    simulation::{Daemon, DaemonState, Lack, UnpreparedNode},
};

/// The lack in a few words.
pub fn lack(cluster: &Cluster, UnpreparedNode { node, lack, .. }: &UnpreparedNode) -> String {
    let (name, node) = (cluster.node_name(*node), cluster.node(*node));
    match lack {
        Lack::UnhealthyDevice(resource) => format!(
            "{name} can allocate {1} of its {0} {resource}",
            node.capacity().get(resource).map(ToString::to_string).unwrap_or_default(),
            node.status
                .allocatable
                .get(resource)
                .filter(|amount| amount.milli() > 0)
                .map_or("none".into(), ToString::to_string)
        ),
        Lack::UnadvertisedDevice(resource) => format!("{name} advertises no {resource}"),
        Lack::StartupTaint(taint) => format!("{name} still has its startup taint {}", taint.key),
    }
}

pub fn unprepared_node(cluster: &Cluster, found: &UnpreparedNode) -> Blocker {
    let node = &cluster.node(found.node).metadata;
    let age = node
        .creation_timestamp
        .map(|time| format!(" The node is {} old.", duration(cluster.seconds_since(time))));
    let (rule, role, otherwise) = match found.lack {
        Lack::StartupTaint(_) => {
            ("TaintToleration", "should lift that taint", "No DaemonSet was found that lifts that taint.")
        }
        Lack::UnhealthyDevice(_) => (
            "NodeResourcesFit",
            "reports the rest as unhealthy",
            "Its device plugin has stopped, or reports the rest as unhealthy.",
        ),
        Lack::UnadvertisedDevice(_) => {
            ("NodeResourcesFit", "should advertise it", "No DaemonSet was found that runs its device plugin.")
        }
    };
    let title = |daemon: &Daemon| format!("DaemonSet {}", name_from("", &daemon.set.metadata.reference()));
    let responsible = found.daemon.as_ref().map_or(otherwise.into(), |daemon| {
        let is_running = matches!(&daemon.state, DaemonState::Covers(Some(pod)) if pod.is_ready());
        let role = if matches!(found.lack, Lack::UnhealthyDevice(_)) && !is_running {
            "runs its device plugin"
        } else {
            role
        };
        format!("{} {role}, {}", title(daemon), state(cluster, daemon))
    });
    let others = found
        .near_misses
        .iter()
        .take(2)
        .map(|daemon| format!("{} may be needed first, {}", title(daemon), state(cluster, daemon)));
    let lead = format!("The pod would fit, but {}.{}", lack(cluster, found), age.unwrap_or_default());
    let daemons = found.daemon.iter().chain(&found.near_misses).map(|daemon| daemon.set.metadata.reference());
    Blocker::new(rule, [lead, responsible].into_iter().chain(others).join(BREAK.as_str()))
        .blaming([node.reference()])
        .blaming(daemons)
}

fn state(cluster: &Cluster, daemon: &Daemon) -> String {
    match &daemon.state {
        DaemonState::Misses(pod, group) => {
            format!("but misses the node: {}.", group_text(cluster, pod, group).replace(BREAK.as_str(), "; "))
        }
        DaemonState::Covers(None) => "but has no pod there.".into(),
        DaemonState::Covers(Some(pod)) => {
            let [namespace, name] = [&pod.metadata.namespace, &pod.metadata.name].map(|word| argument(word));
            let state =
                if pod.is_ready() { "and its pod runs there" } else { "but its pod there is not ready" };
            format!("{state}: see kubectl logs -n {namespace} {name} --all-containers")
        }
    }
}
