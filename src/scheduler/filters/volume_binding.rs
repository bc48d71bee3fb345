//! VolumeBinding: every claim must have a volume that the node can reach, or be able to get one there.

use std::sync::Arc;

use itertools::Itertools;

use super::{Check, Subject};
use crate::{
    cluster::{Cluster, NodeId, NodeSet},
    model::{
        Claim, Kind, LabelSelector, Labels, NodeSelectorTerm, PersistentVolume, Pod, Quantity, StorageClass,
        Text, annotation,
    },
    scheduler::{ClaimProblem, ClaimUse, NoVolume, Reason},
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
    let problems = Subject { cluster, pod }.claims().filter_map(|(used, claim)| {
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
    terms.fold(NodeSet::default(), |nodes, term| {
        let labels = LabelSelector {
            match_labels: Labels::default(),
            match_expressions: term.match_expressions.clone(),
        };
        nodes.or(&cluster.node_index.selected_by(&labels))
    })
}

/// A claim that waits for its pod, and the existing volumes that it could take, smallest first.
struct WaitingClaim<'a> {
    used: ClaimUse,
    claim: &'a Arc<Claim>,
    class: &'a Arc<StorageClass>,
    candidates: Vec<(&'a Arc<PersistentVolume>, NodeSet)>,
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
            (Self::Released, held && volume.status.phase == "Released"),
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
pub fn matching_volumes<'a>(cluster: &'a Cluster, claim: &Claim) -> Vec<&'a Arc<PersistentVolume>> {
    let suitable =
        cluster.volumes.iter().filter(|volume| Mismatch::of(claim, volume).is_none()).collect_vec();
    match suitable.iter().find(|volume| volume.is_reserved_for(claim)) {
        Some(reserved) => vec![reserved],
        None => suitable.into_iter().sorted_by_key(|volume| milli(volume.size())).collect(),
    }
}

/// In the order in which the scheduler serves them: those with a selected node, then the smallest.
fn waiting_claims(subject: Subject<'_>) -> Vec<WaitingClaim<'_>> {
    let cluster = subject.cluster;
    let claims = subject.claims().unique_by(|(used, _)| used.name.clone()).filter_map(|(used, claim)| {
        let claim = claim?;
        let mut waiting =
            WaitingClaim { used, claim, class: waiting_class(cluster, claim)?, candidates: Vec::new() };
        if waiting.selected_node().is_none() {
            waiting.candidates = matching_volumes(cluster, claim)
                .into_iter()
                .map(|volume| (volume, volume_reach(cluster, volume)))
                .collect();
        }
        Some(waiting)
    });
    claims
        .sorted_by_key(|waiting| waiting.selected_node().is_none().then(|| milli(waiting.claim.size())))
        .collect()
}

/// The existing volume that each claim would take on a node. No two take the same.
fn matches<'a>(claims: &[WaitingClaim<'a>], node: NodeId) -> Vec<Option<&'a Arc<PersistentVolume>>> {
    let mut taken = Vec::new();
    for waiting in claims {
        let is_taken = |volume| taken.iter().flatten().any(|other: &&Arc<_>| Arc::ptr_eq(other, volume));
        let found =
            waiting.candidates.iter().find(|(volume, reach)| reach.contains(node) && !is_taken(volume));
        taken.push(found.map(|(volume, _)| *volume));
    }
    taken
}

/// The pod's waiting claims, each with the volume that it takes on this node, or none if one is provisioned.
pub fn volumes_to_bind(
    cluster: &Cluster,
    pod: &Pod,
    node: NodeId,
) -> Vec<(Arc<Claim>, Option<Arc<PersistentVolume>>)> {
    let claims = waiting_claims(Subject { cluster, pod });
    let volumes = matches(&claims, node);
    claims.iter().zip(volumes).map(|(waiting, volume)| (waiting.claim.clone(), volume.cloned())).collect()
}

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod } = subject;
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
    let claims = waiting_claims(subject);
    for waiting in &claims {
        if let Some(selected) = waiting.selected_node() {
            let others = all.clone().minus(&cluster.node_index.id(selected).into_iter().collect());
            let reason = Reason::NoVolume(waiting.used.clone(), NoVolume::SelectedNode(selected.clone()));
            checks.push(Check::rejecting(others, move |_| reason.clone()));
        }
    }
    for (index, waiting) in claims.iter().enumerate() {
        let unmatched = match waiting.selected_node() {
            Some(selected) => cluster.node_index.id(selected).into_iter().collect(),
            None if waiting.candidates.is_empty() => all.clone(),
            None => all.filter(|node| matches(&claims[..=index], node)[index].is_none()),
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
