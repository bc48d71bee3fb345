//! VolumeZone: the older way to pin a volume, by zone and region labels on it.

use super::{Check, Subject};
use crate::{
    cluster::NodeSet,
    model::{Operator, REGION, Requirement, ZONE},
    scheduler::Reason,
};

/// Each label, and the one that a node may have in its place.
const LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    (ZONE, ZONE),
    (REGION, REGION),
];

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, .. } = subject;
    let topology = |key| cluster.node_index.topology(key);
    for (claim, object) in
        subject.claims().filter(|(claim, _)| pod.spec.volumes[claim.volume].ephemeral.is_none())
    {
        let Some(volume) = object.and_then(|object| cluster.volumes.named(&object.spec.volume_name)) else {
            continue;
        };
        for (key, successor) in LABELS {
            let Some(zones) = volume.metadata.labels.get(key) else { continue };
            let wanted =
                Requirement::new(successor, Operator::In, zones.split("__").map(|zone| zone.trim().into()));
            // A node with none of the labels is taken to be in a cluster of one zone.
            let zoned =
                LABELS.iter().fold(NodeSet::default(), |nodes, (key, _)| nodes.or(&topology(key).labelled));
            let (primary, fallback) = (topology(key), topology(successor));
            let rejected =
                zoned.filter(|node| !wanted.accepts(primary.value_of(node).or(fallback.value_of(node))));
            let claim = claim.clone();
            checks.push(Check::rejecting(rejected, move |_| Reason::VolumeZone {
                claim: claim.clone(),
                volume: volume.clone(),
                wanted: wanted.clone(),
            }));
        }
    }
}
