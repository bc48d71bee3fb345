//! How a pod's placement depends on other pods, beyond the room that they take up. A shortcut that treats
//! pods as independent asks this.

use super::{Cluster, host_ports};
use crate::model::{HOSTNAME, LabelSelector, Pod, PodSpec, Text, Volume, WhenUnsatisfiable};

#[derive(Clone, Copy, PartialEq)]
pub enum RuleKind {
    /// A topology spread constraint with `DoNotSchedule`.
    Spread,
    Affinity,
    AntiAffinity,
}

/// A rule about other pods that the scheduler never breaks.
pub struct HardRule<'a> {
    pub kind: RuleKind,
    pub topology_key: &'a Text,
    pub selector: Option<&'a LabelSelector>,
}

impl HardRule<'_> {
    /// Whether a pod that it selects changes the answer for no node but that pod's own.
    pub fn is_node_local(&self) -> bool {
        self.kind == RuleKind::AntiAffinity && self.topology_key == HOSTNAME
    }

    /// Namespaces are not compared, so this errs towards true.
    pub fn may_select(&self, pod: &Pod) -> bool {
        self.selector.is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }
}

#[derive(Clone, Copy)]
pub struct PodInteractions<'a> {
    cluster: &'a Cluster,
    spec: &'a PodSpec,
}

impl<'a> PodInteractions<'a> {
    pub fn of(cluster: &'a Cluster, pod: &'a Pod) -> Self {
        Self::of_template(cluster, &pod.spec)
    }

    pub fn of_template(cluster: &'a Cluster, spec: &'a PodSpec) -> Self {
        Self { cluster, spec }
    }

    /// Whether placing any other pod can close no node to it but the one on which that pod lands.
    pub fn is_node_local(self) -> bool {
        self.hard_rules().all(|rule| rule.is_node_local()) && !self.uses_storage_or_devices()
    }

    pub fn hard_rules(self) -> impl Iterator<Item = HardRule<'a>> {
        let spreads = self.cluster.spread_constraints(self.spec).iter();
        let spreads = spreads.filter(|spread| spread.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule);
        let spreads = spreads.map(|spread| (RuleKind::Spread, &spread.topology_key, &spread.label_selector));
        let affinity = self.spec.affinity();
        let sides = [
            (RuleKind::Affinity, &affinity.pod_affinity),
            (RuleKind::AntiAffinity, &affinity.pod_anti_affinity),
        ];
        let terms = sides.into_iter().flat_map(|(kind, side)| {
            side.required.iter().map(move |term| (kind, &term.topology_key, &term.label_selector))
        });
        spreads.chain(terms).map(|(kind, topology_key, selector)| HardRule {
            kind,
            topology_key,
            selector: selector.as_ref(),
        })
    }

    pub fn has_rule(self, kind: RuleKind) -> bool {
        self.hard_rules().any(|rule| rule.kind == kind)
    }

    /// Whether it needs a volume or a device, for which other pods may compete.
    pub fn uses_storage_or_devices(self) -> bool {
        self.spec.volumes.iter().any(Volume::is_storage) || self.cluster.may_use_devices(self.spec)
    }

    /// Whether its replicas affect each other only by taking up room and quota.
    pub fn competes_only_for_room(self) -> bool {
        self.hard_rules().next().is_none()
            && self.cluster.profile(self.spec).checks_all_requests()
            && !self.spec.is_for_fargate()
            && host_ports(self.spec, self.cluster.version).next().is_none()
            && !self.uses_storage_or_devices()
    }

    /// Whether `other` can close its own node to `pod`, which has this spec, however much room is left there.
    pub fn may_exclude(self, pod: &Pod, other: &'a Pod) -> bool {
        let others = Self::of(self.cluster, other);
        let has_host_port = |spec| host_ports(spec, self.cluster.version).next().is_some();
        self.hard_rules().any(|rule| rule.may_select(other))
            || others.hard_rules().any(|rule| rule.may_select(pod))
            || (has_host_port(self.spec) && has_host_port(others.spec))
            || (self.uses_storage_or_devices() && others.uses_storage_or_devices())
    }

    /// Whether placing `other` can close a node to this pod that is not the one on which `other` lands.
    pub fn is_affected_at_a_distance(self, other: &Pod) -> bool {
        // Volumes that are yet to be bound, and devices, may come from a pool that several nodes share.
        let draws_on_pool = |spec: &PodSpec| spec.has_own_claims() || self.cluster.may_use_devices(spec);
        let claims = |spec: &'a PodSpec| {
            spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref())
        };
        let shares_claim =
            claims(self.spec).any(|claim| other.claim_names().any(|name| name == claim.claim_name));
        self.hard_rules().any(|rule| !rule.is_node_local() && rule.may_select(other))
            || shares_claim
            || (draws_on_pool(self.spec) && draws_on_pool(&other.spec))
    }
}
