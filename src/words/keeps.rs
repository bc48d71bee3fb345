//! Sentences for what keeps a node from being removed.

use super::{
    Blocker, Evicting, count, duration, name_from, pool_name, stuck_blockers, stuck_text, title,
    truncated_list,
};
use crate::{
    cluster::{Autoscaler, Cluster, NodeId, NodeSet},
    escape::BREAK,
    model::{Kind, PersistentVolume, Pod, annotation},
    simulation::{Removal, RemovalBlocker},
};

/// People know a volume by its claim.
fn volume_title(volume: &PersistentVolume) -> String {
    match &volume.spec.claim_ref {
        Some(claim) if volume.is_bound() => format!("claim {}/{}", claim.namespace, claim.name),
        _ => format!("volume {}", volume.metadata.name),
    }
}

/// For several nodes or volumes at once.
pub fn last_to_reach(volumes: &[&PersistentVolume]) -> String {
    let loss = match volumes.iter().all(|volume| volume.is_node_local()) {
        true => "would lose their only copy",
        false => "would be out of every node's reach",
    };
    let name = |volume: &&PersistentVolume| match &volume.spec.claim_ref {
        Some(claim) => format!("{}/{}", claim.namespace, claim.name),
        None => volume.metadata.name.to_string(),
    };
    format!("{} {loss}: {}", count(volumes.len(), "volume"), truncated_list(volumes.iter().map(name), 3))
}

/// The message holds for every node that the same object keeps.
pub fn keeps(cluster: &Cluster, node: NodeId, removal: &Removal, keeps: &RemovalBlocker) -> Blocker {
    let rule = match removal.by {
        Some(Autoscaler::Karpenter) => "Karpenter",
        Some(Autoscaler::ClusterAutoscaler) => "ClusterAutoscaler",
        None => "Drain",
    };
    let (metadata, name) = (&cluster.node(node).metadata, removal.pool.as_deref().unwrap_or_default());
    let of_node = |message: String| Blocker::new(rule, message).blaming([metadata.reference()]);
    let pool = pool_name(name);
    let of_pool = |setting: String, path: &str| {
        let object = Kind::NodePool.reference("", name);
        let blocker = Blocker::new(rule, format!("pool {pool} {setting}")).at(path);
        Blocker { managed_by: cluster.managed_by(&object), ..blocker.blaming([object]) }
    };
    let pods_of = |pod: &Pod| match cluster.top_owner(&pod.metadata) {
        Some(owner) => title(true, &owner),
        None => format!("pod {}", name_from("", &pod.metadata.reference())),
    };
    let of_pod = |pod: &Pod, what: String| {
        let blamed = [pod.metadata.reference()].into_iter().chain(cluster.top_owner(&pod.metadata));
        Blocker::new(rule, format!("{} {what}", pods_of(pod))).blaming(blamed)
    };
    match keeps {
        RemovalBlocker::Unmanaged => of_node("no autoscaler manages it".into()),
        RemovalBlocker::ControlPlane => of_node("it runs the control plane".into()),
        RemovalBlocker::Uninitialized => of_node("it has not finished starting".into()),
        RemovalBlocker::NodeAnnotation(key) => of_node(format!("the node is annotated {key}")),
        RemovalBlocker::PodAnnotation(pod, key) => {
            let value = pod.metadata.annotations.get(key).cloned().unwrap_or_default();
            of_pod(pod, format!("is annotated {key}={value}")).at(format!("metadata.annotations[{key}]"))
        }
        RemovalBlocker::Eviction(pod, block) => {
            let blocker = Evicting { before: cluster, after: cluster, is_drain: false }.blocker(pod, block);
            Blocker { message: format!("{}: {}", pods_of(pod), blocker.message), ..blocker }
        }
        RemovalBlocker::StaticPool => of_pool("has a fixed number of nodes".into(), "spec.replicas"),
        RemovalBlocker::ConsolidateNever => {
            of_pool("has consolidateAfter: Never".into(), "spec.disruption.consolidateAfter")
        }
        RemovalBlocker::WhenEmpty => of_pool(
            "has consolidationPolicy: WhenEmpty, and the node has pods".into(),
            "spec.disruption.consolidationPolicy",
        ),
        RemovalBlocker::ConsolidateAfter(wait) => {
            of_pool(format!("waits {wait} after a pod has come or gone"), "spec.disruption.consolidateAfter")
        }
        RemovalBlocker::PoolBudget { index, disrupted } => {
            let state = match disrupted {
                0 => "allows no node to go now".into(),
                _ => format!("is used up by {} down or leaving", count(*disrupted, "node")),
            };
            of_pool(
                format!("has a disruption budget that {state}"),
                &format!("spec.disruption.budgets[{index}]"),
            )
        }
        RemovalBlocker::Stranded(stuck) => {
            let cause = stuck_text(cluster, stuck, &NodeSet::from_iter([node]));
            let fate = if stuck.is_unschedulable() { "fits on no other node" } else { "would not come back" };
            let nearest =
                stuck_blockers(cluster, stuck).into_iter().find(|one| one.rule != "NodeUnschedulable");
            let blocker = of_pod(&stuck.pod, format!("{fate}{BREAK}{cause}"));
            Blocker { rule: nearest.map_or(rule, |one| one.rule), ..blocker }
        }
        RemovalBlocker::SeveralNodes => of_node("its pods would need several new nodes".into()),
        RemovalBlocker::NothingCheaper => {
            of_node("its pods need a node, and no cheaper type would hold them".into())
        }
        RemovalBlocker::SpotToSpot => of_node(
            "it would take another spot node, and spot-to-spot consolidation is off by default".into(),
        ),
        RemovalBlocker::MinSize(least) => {
            of_node(format!("pool {pool} is at its minimum of {least}, which is set in the cloud"))
        }
        RemovalBlocker::Utilization { resource, percent, threshold } => of_node(format!(
            "it is more than {threshold}% full: {percent}% of {resource} is requested on {}",
            metadata.name
        )),
        RemovalBlocker::RecentScaleUp(seconds) => {
            of_node(format!("the cluster grew in the last {}", duration(*seconds)))
        }
        RemovalBlocker::ScaleDownOff => {
            of_node("cluster-autoscaler runs with --scale-down-enabled=false".into())
        }
        RemovalBlocker::TooDisruptive { saved, disrupted } => of_pool(
            format!(
                "has consolidationPolicy: Balanced, and removing {} would save {saved}% of the pool's cost for {disrupted}% of its disruption",
                metadata.name
            ),
            "spec.disruption.consolidationPolicy",
        ),
        RemovalBlocker::Serverless => {
            of_node("it is a Fargate or virtual node, which no autoscaler removes".into())
        }
        RemovalBlocker::ClusterUnhealthy => {
            of_node("cluster-autoscaler has halted, since too many nodes are not Ready".into())
        }
        RemovalBlocker::Unreplicated(pod) if removal.by.is_some() => {
            of_pod(pod, "has no controller that cluster-autoscaler knows".into())
        }
        RemovalBlocker::Unreplicated(pod) => of_pod(pod, "would be lost: nothing recreates it".into()),
        RemovalBlocker::SystemPod(pod, Some(seconds)) => of_pod(
            pod,
            format!("has no budget, so its pods are not evicted until they are {} old", duration(*seconds)),
        ),
        RemovalBlocker::SystemPod(pod, None) => of_pod(
            pod,
            "has no budget, and before 1.33 cluster-autoscaler never evicts such a pod of kube-system".into(),
        ),
        RemovalBlocker::LocalStorage { pod, volume } => {
            of_pod(pod, format!("has the local volume {volume}, and no {}", annotation::SAFE_TO_EVICT))
        }
        RemovalBlocker::LastToReach(volume) => {
            let how = if volume.is_node_local() {
                "holds the only copy of"
            } else {
                "is the last node that can attach"
            };
            let claim = volume
                .spec
                .claim_ref
                .iter()
                .map(|claim| Kind::PersistentVolumeClaim.reference(&claim.namespace, &claim.name));
            let blamed = claim.chain([volume.metadata.reference()]);
            Blocker::new(rule, format!("it {how} {}", volume_title(volume))).blaming(blamed)
        }
        RemovalBlocker::JobFails(job) => {
            let message = format!("{} would fail for good if its pod were evicted", title(true, job));
            Blocker::new(rule, message).blaming([job.clone()])
        }
    }
}
