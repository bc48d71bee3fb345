//! Which pools there are, who upgrades each, and at what pace.

use itertools::Itertools;
use serde::Serialize;

use super::{
    Hold, UpgradeOptions,
    upgraders::{NodeOrder, ShutBudget, Sign, Spares, UPGRADERS, Upgrader},
};
use crate::{
    analysis::drain::{by_zone, grouped_by},
    cluster::{Cluster, NodeId},
    model::{IntOrPercent, Node, NodePool, Rounding, Text, annotation, parse_duration},
    simulation::{AddedNodes, Autoscalers},
    sorting::Ordered,
};

const CONTROL_PLANE: &str = "control-plane";
const NO_POOL: &str = "workers";

#[derive(Clone)]
pub struct Pool {
    pub name: Text,
    pub upgrader: &'static Upgrader,
    pub nodes: Vec<NodeId>,
    /// How many more nodes its upgrader counts as the pool's.
    pub unchosen: usize,
    pub is_control_plane: bool,
    pub pace: UpgradePace,
    /// Neither the cluster nor a flag has given the pace.
    pub is_pace_assumed: bool,
    pub shut_budget: ShutBudget,
    /// What stops the upgrade before any drain.
    pub holds: Vec<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpgradePace {
    pub surge: usize,
    pub max_unavailable: usize,
}

impl UpgradePace {
    pub fn nodes_at_once(self, upgrader: &Upgrader) -> usize {
        (self.max_unavailable + if upgrader.is_paced_by_surge { self.surge } else { 0 }).max(1)
    }
}

/// `rendered-worker-HASH` is the configuration of pool `worker`.
fn machine_config_pool(node: &Node) -> Option<Text> {
    let config = node.metadata.annotations.get(annotation::MACHINE_CONFIG)?;
    let pool = config.strip_prefix("rendered-").and_then(|rest| rest.rsplit_once('-'));
    Some(pool.map_or("worker", |(pool, _)| pool).into())
}

/// The name of a node's pool, if the node shows this sign.
fn pool_by(cluster: &Cluster, sign: &Sign, id: NodeId) -> Option<Text> {
    let node = cluster.node(id);
    match sign {
        Sign::Label(key) | Sign::Unseen(key) => node.metadata.labels.get(key).cloned(),
        Sign::MachineConfig => machine_config_pool(node),
        Sign::DaemonSet(name) => {
            let mut owners = cluster.pods_on(id).filter_map(|pod| pod.metadata.controller_ref());
            owners
                .any(|owner| owner.is_built_in_daemon() && owner.name.ends_with(name))
                .then(|| NO_POOL.into())
        }
        Sign::None => None,
    }
}

/// All the nodes that an upgrader counts as a pool's, whether or not they were chosen.
fn members(cluster: &Cluster, upgrader: &Upgrader, pool: &Text) -> Vec<NodeId> {
    let is_member = |node: &NodeId| pool_by(cluster, &upgrader.known_by, *node).as_ref() == Some(pool);
    cluster.all_nodes().iter().filter(is_member).collect()
}

/// Groups the nodes into pools: the control plane first, and then by name.
pub(super) fn recognise(cluster: &Cluster, nodes: &[NodeId], options: &UpgradeOptions) -> Vec<Pool> {
    let key = |id: NodeId| {
        let node = cluster.node(id);
        let is_shown = |upgrader: &&Upgrader| match upgrader.known_by {
            Sign::Unseen(_) => false,
            Sign::None => true,
            _ => pool_by(cluster, &upgrader.known_by, id).is_some(),
        };
        let upgrader = options.upgrader.or_else(|| UPGRADERS.iter().find(is_shown))?;
        let otherwise = || match node.is_control_plane() {
            true => CONTROL_PLANE.into(),
            false => node.pool().cloned().unwrap_or(NO_POOL.into()),
        };
        let name = pool_by(cluster, &upgrader.known_by, id)
            .filter(|name| !node.is_control_plane() || name != NO_POOL);
        Some((!node.is_control_plane(), name.unwrap_or_else(otherwise), upgrader.name))
    };
    let pools = grouped_by(nodes, key).into_iter().ordered().filter_map(|(key, nodes)| {
        let (is_worker, name, upgrader) = key?;
        Some(Pool::of(cluster, name, Upgrader::named(upgrader)?, nodes, !is_worker, options))
    });
    pools.collect()
}

impl Pool {
    fn of(
        cluster: &Cluster,
        name: Text,
        upgrader: &'static Upgrader,
        nodes: Vec<NodeId>,
        is_control_plane: bool,
        options: &UpgradeOptions,
    ) -> Self {
        let is_openshift = upgrader.known_by == Sign::MachineConfig;
        let node_pool = cluster.node_pools.named(&name).filter(|_| upgrader.is_karpenter());
        let config_pool = cluster.machine_config_pools.named(&name).filter(|_| is_openshift);
        // A percentage is of the whole pool, though only some of its nodes may have been chosen.
        let size = members(cluster, upgrader, &name).len().max(nodes.len());
        let count =
            |count: &IntOrPercent| count.of(size, if is_openshift { Rounding::Down } else { Rounding::Up });
        let count_default = |text: &str| text.parse().map_or(0, |parsed| count(&parsed));

        let configured = node_pool
            .map(|pool| drift_budget(pool, size))
            .or_else(|| Some(config_pool?.spec.max_unavailable.as_ref().map_or(1, count).max(1)));
        let unavailable = match options.max_unavailable.as_ref().map(count).or(configured) {
            _ if is_control_plane => configured.unwrap_or(1),
            known => known.unwrap_or_else(|| count_default(upgrader.max_unavailable)),
        };
        // No wave can use more spare nodes than the pool has nodes.
        let surge = options.surge.as_ref().map(|given| count(given).min(size)).filter(|_| !is_control_plane);
        let grace_period = node_pool.and_then(|pool| grace_period_seconds(pool));
        let mut pool = Self {
            name: name.clone(),
            upgrader,
            is_control_plane,
            pace: UpgradePace { surge: 0, max_unavailable: unavailable },
            is_pace_assumed: configured.is_none() && surge.is_none() && options.max_unavailable.is_none(),
            shut_budget: shut_budget(upgrader, options.drain_timeout, grace_period),
            holds: Vec::new(),
            unchosen: size - nodes.len(),
            nodes,
        };
        pool.set_surge(cluster, surge, count_default(upgrader.surge));
        if upgrader.is_karpenter() {
            pool.holds = pool.karpenter_holds(cluster, unavailable, grace_period.is_some());
        } else if is_openshift {
            let is_paused = config_pool.is_some_and(|config| config.spec.paused);
            pool.holds = pool.openshift_holds(cluster, is_paused);
        }
        pool
    }

    /// Also raises `max_unavailable` to 1, unless the surge alone lets the upgrader drain a node.
    fn set_surge(&mut self, cluster: &Cluster, given: Option<usize>, default_surge: usize) {
        let (is_paced_by_surge, unavailable) =
            (self.upgrader.is_paced_by_surge, self.pace.max_unavailable.max(1));
        self.pace.surge = match given {
            _ if self.is_control_plane && is_paced_by_surge => 0,
            Some(given) => given,
            None if is_paced_by_surge => default_surge,
            None => self.pace_of(cluster, unavailable).surge,
        };
        if self.pace.surge == 0 || !is_paced_by_surge {
            self.pace.max_unavailable = unavailable;
        }
    }

    /// What keeps Karpenter from replacing the pool's nodes. `allowed` is how many it may disrupt at once.
    fn karpenter_holds(&self, cluster: &Cluster, allowed: usize, has_grace_period: bool) -> Vec<Hold> {
        let mut holds = Vec::from_iter((allowed == 0).then_some(Hold::NoDisruptionAllowed));
        let passed =
            Autoscalers::of(cluster).map(|all| all.limits_passed(cluster, &self.name, &AddedNodes::new()));
        holds.extend(passed.into_iter().flatten().map(|(resource, _)| Hold::OverLimit(resource)));
        holds.extend(opted_out(cluster, &self.nodes, has_grace_period));
        holds
    }

    /// What keeps OpenShift from updating the pool's nodes.
    fn openshift_holds(&self, cluster: &Cluster, is_paused: bool) -> Vec<Hold> {
        let mut holds = Vec::from_iter(is_paused.then_some(Hold::Paused));
        let mut out = members(cluster, self.upgrader, &self.name);
        out.retain(|id| cluster.node(*id).spec.unschedulable || cluster.node(*id).failure().is_some());
        holds.extend((out.len() >= self.pace.max_unavailable).then_some(Hold::NodesOut(out)));
        holds
    }

    /// The settings under which its upgrader drains this many nodes at once.
    pub(super) fn pace_of(&self, cluster: &Cluster, nodes: usize) -> UpgradePace {
        let surge = match self.upgrader.spares {
            _ if self.upgrader.is_paced_by_surge => return UpgradePace { surge: nodes, max_unavailable: 0 },
            Spares::OnePerZone => nodes.max(by_zone(cluster, &self.nodes).len()),
            Spares::WholePool => self.nodes.len(),
            Spares::ForEachNode => nodes,
            Spares::AddedByUser | Spares::InAnyZone => self.pace.surge,
        };
        UpgradePace { surge, max_unavailable: nodes }
    }

    /// The most nodes that one wave can have.
    pub(super) fn widest_wave(&self, cluster: &Cluster) -> usize {
        let together = match self.upgrader.order {
            _ if self.is_control_plane => 1,
            NodeOrder::ZoneByZone => by_zone(cluster, &self.nodes).iter().map(Vec::len).max().unwrap_or(1),
            _ => self.nodes.len(),
        };
        together.min(self.upgrader.widest)
    }
}

/// How many drifted nodes may be out at once. A budget with a schedule only pauses the upgrade.
fn drift_budget(pool: &NodePool, size: usize) -> usize {
    let budgets = pool
        .spec
        .disruption
        .budgets()
        .into_iter()
        .filter(|budget| budget.schedule.is_empty() && budget.limits_drift());
    budgets.map(|budget| budget.nodes().of(size, Rounding::Up)).min().unwrap_or(size)
}

/// The NodePool's `terminationGracePeriod`, after which Karpenter deletes the pods that are left on a node.
fn grace_period_seconds(pool: &NodePool) -> Option<i64> {
    let period = parse_duration(&pool.spec.template.spec.termination_grace_period).ok()?;
    Some(period.as_secs().try_into().unwrap_or(i64::MAX))
}

/// A NodePool's grace period overrules the user's drain timeout, which overrules the upgrader's default.
fn shut_budget(upgrader: &Upgrader, drain_timeout: Option<i64>, grace_period: Option<i64>) -> ShutBudget {
    match (upgrader.shut_budget, drain_timeout, grace_period) {
        (_, _, Some(seconds)) => ShutBudget::ForcesAfter(seconds),
        (ShutBudget::ForcesAfter(_), Some(seconds), None) => ShutBudget::ForcesAfter(seconds),
        (_, Some(seconds), None) => ShutBudget::FailsAfter(seconds),
        (unchanged, None, None) => unchanged,
    }
}

/// The nodes and workloads for whose sake Karpenter skips a node.
fn opted_out(cluster: &Cluster, nodes: &[NodeId], overrules_pods: bool) -> Vec<Hold> {
    let protected_nodes = nodes
        .iter()
        .map(|node| &cluster.node(*node).metadata)
        .filter(|node| node.annotations.get(annotation::DO_NOT_DISRUPT).is_some_and(|on| on == "true"));
    let pods = nodes
        .iter()
        .flat_map(|node| cluster.pods_on(*node))
        .filter(|pod| !overrules_pods && pod.is_active() && cluster.forbids_disruption(pod));
    let objects = protected_nodes
        .map(|node| node.reference())
        .chain(pods.map(|pod| cluster.owner_or_self(&pod.metadata)));
    objects.unique().map(Hold::DoNotDisrupt).collect()
}
