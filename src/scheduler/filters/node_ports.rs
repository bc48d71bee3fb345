//! NodePorts: a host port has one holder per node, protocol and address.

use rustc_hash::FxHashMap;

use super::{Check, Subject};
use crate::{cluster::host_ports, model::Pod, scheduler::Reason};

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, .. } = subject;
    for (container, index, port) in host_ports(&pod.spec, cluster.version) {
        let holds = move |other: &Pod| {
            host_ports(&other.spec, cluster.version).any(|(_, _, held)| held.conflicts_with(port))
        };
        let mut holders = FxHashMap::<_, Vec<&Pod>>::default();
        for member in
            cluster.pod_index.holding_port(port.host_port).iter().filter(|member| holds(&member.pod))
        {
            let on_node = holders.entry(member.node).or_default();
            // A pod is listed once for each of its ports with this number.
            if !on_node.iter().any(|known| known.is_same(&member.pod)) {
                on_node.push(&member.pod);
            }
        }
        checks.push(Check::asking(
            cluster.all_nodes(),
            move |node, delta| holders.get(&Some(node)).map_or(0, Vec::len) as i64 + delta.count(holds) > 0,
            move |nodes| Reason::Port {
                container,
                index,
                port: port.clone(),
                holder: subject.occupant(nodes, holds),
            },
        ));
    }
}
