//! VolumeBinding: every claim must have a volume that the node can reach, or be able to get one there.

use std::sync::Arc;

use itertools::{Either, Itertools};
use rustc_hash::FxHashMap;

use super::{Check, Subject};
use crate::{
    cluster::{Cluster, IndexedVolume, NodeId, NodeSet},
    model::{
        Claim, HOSTNAME, Kind, NodeSelectorTerm, PersistentVolume, Pod, Quantity, StorageClass, Text,
        annotation,
    },
    scheduler::{ClaimProblem, ClaimUse, NoVolume, Reason},
    sorting::Ordered,
};

/// Whether all that decides where this pod's volumes can go was read.
pub fn volumes_known(cluster: &Cluster, pod: &Pod) -> bool {
    let kinds = [Kind::PersistentVolumeClaim, Kind::PersistentVolume, Kind::StorageClass];
    pod.claim_names().next().is_none()
        || kinds.iter().all(|kind| cluster.coverage.knows(*kind, &pod.metadata.namespace))
}

/// What is wrong with the pod's claims whatever the node. Needs no view of nodes.
pub fn claim_problems(cluster: &Cluster, pod: &Pod) -> Vec<Reason> {
    if !cluster.coverage.knows(Kind::PersistentVolumeClaim, &pod.metadata.namespace) {
        return Vec::new();
    }
    let problems = Subject::of(cluster, pod).claims().filter_map(|(used, claim)| {
        let ephemeral = pod.spec.volumes[used.volume].ephemeral.is_some();
        let problem = match claim {
            None if ephemeral => ClaimProblem::EphemeralMissing,
            None => ClaimProblem::Missing,
            Some(claim)
                if ephemeral
                    && claim.metadata.controller().is_none_or(|owner| owner.uid != pod.metadata.uid) =>
            {
                ClaimProblem::NotOwned
            }
            Some(claim) => problem(cluster, claim)?,
        };
        Some(Reason::Claim(used, problem))
    });
    problems.collect()
}

fn problem(cluster: &Cluster, claim: &Claim) -> Option<ClaimProblem> {
    let volume = &claim.spec.volume_name;
    if claim.status.phase == "Lost" {
        Some(ClaimProblem::Lost(volume.clone()))
    } else if claim.metadata.is_terminating() {
        Some(ClaimProblem::Deleting)
    } else if claim.is_bound() {
        let gone =
            cluster.coverage.knows_all(Kind::PersistentVolume) && cluster.volumes.named(volume).is_none();
        gone.then(|| ClaimProblem::VolumeMissing(volume.clone()))
    } else if cluster.coverage.knows_all(Kind::StorageClass) {
        waiting_class(cluster, claim).is_none().then_some(ClaimProblem::Unbound)
    } else {
        // If the StorageClass cannot be read, only the claim's events show whether it is WaitForFirstConsumer.
        let latest = cluster.latest_event(&claim.metadata, |_| true);
        latest.is_none_or(|event| !event.reason.starts_with("WaitFor")).then_some(ClaimProblem::Unbound)
    }
}

/// The class of a claim that gets its volume only once its pod has a node.
fn waiting_class<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Arc<StorageClass>> {
    let class = cluster.storage_classes.named(claim.class())?;
    (class.waits_for_consumer() && claim.spec.volume_name.is_empty()).then_some(class)
}

/// A volume's node affinity sees labels only.
pub fn volume_reach(cluster: &Cluster, volume: &PersistentVolume) -> NodeSet {
    let Some(selector) = &volume.spec.node_affinity.required else { return cluster.all_nodes().clone() };
    let terms = selector.node_selector_terms.iter().filter(|term| **term != NodeSelectorTerm::default());
    let reach = |term: &NodeSelectorTerm| {
        let met = term.match_expressions.iter().map(|wanted| cluster.node_index.meeting(wanted));
        met.reduce(|nodes, more| nodes.and(&more)).unwrap_or_else(|| cluster.all_nodes().clone())
    };
    terms.map(reach).reduce(|nodes, more| nodes.or(&more)).unwrap_or_default()
}

/// A claim that waits for its pod.
struct WaitingClaim<'a> {
    used: ClaimUse,
    claim: &'a Arc<Claim>,
    class: &'a Arc<StorageClass>,
    /// The existing volumes that it would take, on one node or another.
    takes: Vec<&'a Arc<PersistentVolume>>,
    /// The nodes on which it would take none.
    unmatched: NodeSet,
}

impl WaitingClaim<'_> {
    fn selected_node(&self) -> Option<&Text> {
        self.claim.metadata.annotations.get(annotation::SELECTED_NODE)
    }
}

fn milli(size: Option<&Quantity>) -> i128 {
    size.map_or(0, Quantity::milli)
}

/// Why a claim cannot take an existing volume, the likeliest typo first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    Released,
    Size,
    AccessModes,
    VolumeMode,
    AttributesClass,
    Selector,
    Unavailable,
    Class,
    Taken,
}

impl Mismatch {
    pub fn of(claim: &Claim, volume: &PersistentVolume) -> Option<Self> {
        let (wanted, offered) = (&claim.spec, &volume.spec);
        // A volume whose `claimRef` names the claim skips some of the checks.
        let open = !volume.is_reserved_for(claim);
        let held = open && offered.claim_ref.is_some();
        let tests = [
            (Self::Released, held && volume.is_released()),
            (Self::Taken, held),
            (Self::Class, volume.class() != claim.class()),
            (Self::Size, milli(volume.size()) < milli(claim.size())),
            (Self::VolumeMode, (offered.volume_mode == "Block") != (wanted.volume_mode == "Block")),
            (
                Self::AttributesClass,
                offered.volume_attributes_class_name != wanted.volume_attributes_class_name,
            ),
            (
                Self::AccessModes,
                open && !wanted.access_modes.iter().all(|mode| offered.access_modes.contains(mode)),
            ),
            (
                Self::Selector,
                open && wanted.selector.as_ref().is_some_and(|s| !s.matches(&volume.metadata.labels)),
            ),
            (
                Self::Unavailable,
                volume.metadata.is_terminating() || (open && volume.status.phase != "Available"),
            ),
        ];
        tests.into_iter().find(|(_, fails)| *fails).map(|(mismatch, _)| mismatch)
    }
}

/// The existing volumes that a claim could take, smallest first.
pub fn matching_volumes<'a>(
    cluster: &'a Cluster,
    claim: &'a Claim,
) -> impl Iterator<Item = &'a IndexedVolume> {
    let mismatch = |one: &IndexedVolume| Mismatch::of(claim, &one.volume);
    if let Some(reserved) = cluster.volume_index.naming(claim).iter().find(|one| mismatch(one).is_none()) {
        return Either::Left([reserved].into_iter());
    }
    let lists = cluster.volume_index.unclaimed(claim.class()).filter(|alike| {
        alike.first().is_some_and(|first| matches!(mismatch(first), None | Some(Mismatch::Selector)))
    });
    let rank = |one: &'a IndexedVolume| (milli(one.volume.size()), &one.volume.metadata.name);
    let merged = lists.kmerge_by(move |a, b| rank(a) < rank(b));
    Either::Right(merged.filter(move |one| claim.spec.selector.is_none() || mismatch(one).is_none()))
}

/// In the order in which the scheduler serves them on these nodes: those with a selected node, then the smallest.
/// No two take the same volume.
fn waiting_claims<'a>(subject: Subject<'a>, nodes: &NodeSet) -> Vec<WaitingClaim<'a>> {
    let cluster = subject.cluster;
    let claims = subject.claims().unique_by(|(used, _)| used.name.clone()).filter_map(|(used, claim)| {
        let (claim, class) = (claim?, waiting_class(cluster, claim?)?);
        Some(WaitingClaim { used, claim, class, takes: Vec::new(), unmatched: nodes.clone() })
    });
    let mut claims = claims
        .ordered_by_key(|waiting| waiting.selected_node().is_none().then(|| milli(waiting.claim.size())))
        .collect_vec();
    let mut taken = FxHashMap::<&Text, NodeSet>::default();
    let hosts = cluster.node_index.topology(HOSTNAME);
    let last = claims.len().saturating_sub(1);
    for (at, waiting) in
        claims.iter_mut().enumerate().filter(|(_, waiting)| waiting.selected_node().is_none())
    {
        for IndexedVolume { volume, host } in matching_volumes(cluster, waiting.claim) {
            if host.as_ref().is_some_and(|host| !hosts.has_among(host, &waiting.unmatched)) {
                continue;
            }
            let mut served = volume_reach(cluster, volume).and(&waiting.unmatched);
            if let Some(gone) = taken.get(&volume.metadata.name) {
                served = served.minus(gone);
            }
            if served.is_empty() {
                continue;
            }
            waiting.unmatched = std::mem::take(&mut waiting.unmatched).minus(&served);
            if at < last {
                let gone = taken.entry(&volume.metadata.name).or_default();
                *gone = std::mem::take(gone).or(&served);
            }
            waiting.takes.push(volume);
            if waiting.unmatched.is_empty() {
                break;
            }
        }
    }
    claims
}

/// The pod's waiting claims, each with the volume that it takes on this node, or none if one is provisioned.
pub fn volumes_to_bind(
    cluster: &Cluster,
    pod: &Pod,
    node: NodeId,
) -> Vec<(Arc<Claim>, Option<Arc<PersistentVolume>>)> {
    let claims = waiting_claims(Subject::of(cluster, pod), &NodeSet::from_iter([node]));
    claims
        .iter()
        .map(|waiting| (waiting.claim.clone(), waiting.takes.first().map(|volume| Arc::clone(volume))))
        .collect()
}

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, .. } = subject;
    let all = cluster.all_nodes();
    for problem in claim_problems(cluster, pod) {
        checks.push(Check::rejecting(all.clone(), move |_| problem.clone()));
    }
    for (claim, object) in subject.claims() {
        let bound = object.filter(|object| object.is_bound());
        if let Some(volume) = bound.and_then(|object| cluster.volumes.named(&object.spec.volume_name)) {
            let reason = move |_: &_| Reason::VolumeAffinity { claim: claim.clone(), volume: volume.clone() };
            checks.push(Check::rejecting(all.clone().minus(&volume_reach(cluster, volume)), reason));
        }
    }
    if !volumes_known(cluster, pod) {
        return;
    }
    let claims = waiting_claims(subject, all);
    for waiting in &claims {
        if let Some(selected) = waiting.selected_node() {
            let others = all.clone().minus(&cluster.node_index.id(selected).into_iter().collect());
            let reason = Reason::NoVolume(waiting.used.clone(), NoVolume::SelectedNode(selected.clone()));
            checks.push(Check::rejecting(others, move |_| reason.clone()));
        }
    }
    for waiting in &claims {
        let unmatched = match waiting.selected_node() {
            Some(selected) => cluster.node_index.id(selected).into_iter().collect(),
            None => waiting.unmatched.clone(),
        };
        check_provisioning(cluster, waiting, unmatched, checks);
    }
}

/// Rejects those of `nodes` on which the class cannot make a new volume.
fn check_provisioning<'a>(
    cluster: &'a Cluster,
    waiting: &WaitingClaim<'a>,
    nodes: NodeSet,
    checks: &mut Vec<Check<'a>>,
) {
    let WaitingClaim { claim, class, .. } = *waiting;
    let because = |why: NoVolume| {
        let reason = Reason::NoVolume(waiting.used.clone(), why);
        move |_: &NodeSet| reason.clone()
    };
    if !class.provisions() {
        return checks.push(Check::rejecting(nodes, because(NoVolume::NoneMatches)));
    }
    let allowed =
        class.allowed_nodes().map_or_else(|| nodes.clone(), |allowed| cluster.node_index.matching(&allowed));
    checks.push(Check::rejecting(nodes.clone().minus(&allowed), because(NoVolume::Topology(class.clone()))));

    let tracked =
        cluster.csi_drivers.named(&class.provisioner).is_some_and(|driver| driver.spec.storage_capacity);
    if !tracked || claim.size().is_none() || !cluster.coverage.knows_all(Kind::CSIStorageCapacity) {
        return;
    }
    let pools = (cluster.storage_capacities.iter())
        .filter(|pool| pool.storage_class_name == class.metadata.name)
        .filter_map(|pool| {
            let largest = pool.maximum_volume_size.as_ref().or(pool.capacity.as_ref())?;
            Some((largest, cluster.node_index.selected_by(pool.node_topology.as_ref()?)))
        })
        .collect_vec();
    let roomy = pools.iter().filter(|(largest, _)| largest.milli() >= milli(claim.size()));
    let rejected = roomy.fold(nodes.and(&allowed), |nodes, (_, reach)| nodes.minus(reach));
    let used = waiting.used.clone();
    checks.push(Check::rejecting(rejected, move |nodes| {
        let reached = pools.iter().filter(|(_, reach)| reach.overlaps(nodes));
        let largest = reached.map(|(largest, _)| (*largest).clone()).max_by_key(Quantity::milli);
        Reason::NoVolume(used.clone(), NoVolume::Capacity { largest })
    }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Object, testing::cluster};

    #[test]
    fn the_index_offers_what_a_scan_finds() {
        let volume = |at: usize| {
            let (size, mode) = (10 + at % 3 * 10, ["ReadWriteOnce", "ReadWriteMany"][at / 3 % 2]);
            let phase = if at.is_multiple_of(7) { "Pending" } else { "Available" };
            let class = if at.is_multiple_of(11) { "other" } else { "local" };
            format!(
                "{{kind: PersistentVolume, metadata: {{name: v{at}, labels: {{tier: t{}}}}}, status: {{phase: {phase}}},
                  spec: {{capacity: {{storage: {size}Gi}}, accessModes: [{mode}], storageClassName: {class}}}}}",
                at % 4
            )
        };
        let claim = |(at, (size, selector)): (usize, (usize, &str))| {
            format!(
                "{{kind: PersistentVolumeClaim, metadata: {{name: c{at}}}, spec: {{storageClassName: local, {selector}
                  accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}Gi}}}}}}}}"
            )
        };
        let claims = [5, 20, 40].into_iter().cartesian_product(["", "selector: {matchLabels: {tier: t1}},"]);
        let objects = (0..60).map(volume).chain(claims.enumerate().map(claim)).join(", ");
        let mut cluster = cluster(&format!("[{{kind: Node, metadata: {{name: a}}}}, {objects}]"));
        // A volume that is stored again has to keep its place.
        cluster.put(Object::PersistentVolume(cluster.volumes.named("v1").unwrap().clone()));
        let mut found = 0;
        for claim in cluster.claims.iter() {
            let scanned = cluster.volumes.iter().filter(|volume| Mismatch::of(claim, volume).is_none());
            let scanned = scanned.sorted_by_key(|volume| milli(volume.size())).collect_vec();
            let offered = matching_volumes(&cluster, claim).map(|one| &one.volume).collect_vec();
            assert_eq!(offered, scanned, "{}", claim.metadata.name);
            found += offered.len();
        }
        assert!(found > 0);
    }
}
