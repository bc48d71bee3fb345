//! A `replicas` that overwrites the count that an autoscaler chose.

use super::Subject;
use crate::{cluster::Cluster, escape::argument, findings::Code, manifest::Checker};

pub(super) fn check(c: &mut Checker, one: &Subject, cluster: &Cluster) {
    let at = one.spec().get("replicas");
    // 0 is the way to switch an autoscaled workload off.
    let (Some(kind), Some(written @ 1..)) = (one.kind, at.int()) else { return };
    let target = kind.reference(one.namespace, one.manifest.name());
    let (Some(live), Some(autoscaler)) = (cluster.workload(&target), cluster.hpa_of(&target)) else {
        return;
    };
    let (running, name) = (live.replicas(), &autoscaler.metadata.name);
    if running > 0 && running as i64 != written {
        let message = format!(
            "replicas resets the count from {running} to {written}, but autoscaler {name} manages it"
        );
        c.warning(at, Code::ResetsReplicas, message).help(format!(
            "leave replicas out; so that kubectl apply does not then reset it to 1, \
             first remove it with: kubectl -n {} apply edit-last-applied {}/{}",
            argument(one.namespace),
            kind.name().to_lowercase(),
            argument(&target.name)
        ));
    }
}
