//! A node that Karpenter means to launch. Each pod that joins it narrows its labels and instance types.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    catalogue::is_type_label,
    demands::Demands,
    pool::{Allowance, Pool, is_cloud_label},
    requirements::{Requirements, Values},
    topology::{DomainRule, Domains},
};
use crate::{
    cluster::{Amounts, Cluster, host_ports},
    model::{CAPACITY_TYPE, HOSTNAME, InstanceType, Offering, Pod, Text, ZONE},
    simulation::{NoNode, UnknownInput},
};

#[derive(Clone)]
pub struct PlannedNode {
    pub(super) pool: Arc<Pool>,
    pub(super) allowances: Vec<Allowance>,
    pub(super) requirements: Requirements,
    /// The DaemonSets' too.
    pub(super) requests: Amounts,
    /// The known types that serve. Without a `doubt`, there is one at least.
    pub(super) types: Vec<Arc<InstanceType>>,
    pub(super) doubt: Option<UnknownInput>,
    pods: Vec<Pod>,
}

impl PlannedNode {
    pub(super) fn new(pool: &Arc<Pool>, allowances: Vec<Allowance>) -> Self {
        Self {
            pool: pool.clone(),
            allowances,
            requirements: pool.requirements.clone(),
            requests: pool.daemon_requests.clone(),
            types: pool.types.clone(),
            doubt: None,
            pods: Vec::new(),
        }
    }

    /// The same node with one more pod. The pool's limits are looked at last, so that they are blamed only
    /// where raising them would help.
    pub(super) fn with(
        &self,
        cluster: &Cluster,
        demands: &Demands,
        rules: &[DomainRule],
    ) -> Result<Self, NoNode> {
        let pod = &demands.pod;
        if let Some(taint) =
            self.pool.object.spec.template.spec.taints.iter().find(|taint| !pod.spec.tolerates(taint))
        {
            return Err(NoNode::Taint(taint.clone()));
        }
        self.check_ports(cluster, pod)?;
        let mut next = self.clone();
        next.narrow(&demands.labels, None)?;
        for (claim, places) in &demands.volumes {
            let tries = places.iter().map(|place| {
                let mut there = next.clone();
                there.narrow(place, Some(claim)).map(|()| there)
            });
            next = tries.find_or_first(Result::is_ok).unwrap_or(Ok(next.clone()))?;
        }
        next.follow(cluster, demands, rules)?;
        next.requests.add(&demands.requests);
        next.pods.push(pod.clone());
        let has_same_labels = !self.pods.is_empty() && next.requirements == self.requirements;
        next.choose_types(has_same_labels)?;
        Ok(next)
    }

    fn check_ports(&self, cluster: &Cluster, pod: &Pod) -> Result<(), NoNode> {
        for (.., port) in host_ports(&pod.spec, cluster.version) {
            let holds = |other: &Pod| {
                host_ports(&other.spec, cluster.version).any(|(.., held)| held.conflicts_with(port))
            };
            if let Some((set, _)) = self.pool.daemons.iter().find(|(_, daemon)| holds(daemon)) {
                return Err(NoNode::HostPort { port: port.host_port, daemon_set: set.clone() });
            }
        }
        Ok(())
    }

    fn narrow(&mut self, wanted: &Requirements, claim: Option<&Text>) -> Result<(), NoNode> {
        if let Some((key, values)) = self.requirements.conflict(wanted, |key| self.pool.is_well_known(key)) {
            let offered = self.requirements.get(key).cloned();
            return Err(NoNode::Label {
                key: key.clone(),
                wanted: values.clone(),
                offered,
                claim: claim.cloned(),
            });
        }
        let unseen =
            wanted.iter().find(|(key, _)| is_cloud_label(key) && self.pool.requirements.get(key).is_none());
        self.doubt = self.doubt.take().or(unseen.map(|(key, _)| UnknownInput::UnseenLabel(key.clone())));
        self.requirements.narrow_all(wanted);
        Ok(())
    }

    fn follow(&mut self, cluster: &Cluster, demands: &Demands, rules: &[DomainRule]) -> Result<(), NoNode> {
        // Each rule picks its domains unaware of the others.
        let before = self.requirements.clone();
        for rule @ DomainRule { key, kind, .. } in rules {
            let refusal = || NoNode::Topology { key: key.clone(), rule: *kind };
            if key == HOSTNAME {
                rule.allows_company(cluster, &demands.pod, &self.pods).then_some(()).ok_or_else(refusal)?;
                continue;
            }
            if before.get(key).is_none() && !self.pool.is_well_known(key) {
                return Err(refusal());
            }
            match rule.domains(demands.strict_labels.values(key), before.values(key)) {
                Domains::Known(domains) if !self.requirements.values(key).and(&domains).is_empty() => {
                    self.requirements.narrow(key, &domains);
                }
                Domains::Unseen => self.doubt = Some(UnknownInput::UnseenDomain(key.clone())),
                _ => return Err(refusal()),
            }
        }
        Ok(())
    }

    pub(super) fn offerings<'a>(&'a self, one: &'a InstanceType) -> impl Iterator<Item = &'a Offering> {
        let allows = self.allows_offering();
        one.offerings.iter().filter(move |offering| allows(offering))
    }

    /// Tells whether it may be launched in an offering's zone and capacity type.
    pub(super) fn allows_offering(&self) -> impl Fn(&Offering) -> bool + Copy {
        let [zones, capacity_types] = [ZONE, CAPACITY_TYPE].map(|key| self.requirements.values(key));
        move |offering| zones.has(&offering.zone) && capacity_types.has(&offering.capacity_type)
    }

    /// What is asked of the instance type itself.
    pub(super) fn type_requirements(&self) -> impl Iterator<Item = (&Text, &Values)> + Clone {
        self.requirements.iter().filter(|(key, _)| is_type_label(key) && self.pool.is_well_known(key))
    }
}
