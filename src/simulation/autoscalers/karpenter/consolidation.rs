//! Whether Karpenter would consolidate one node away.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Karpenter, PlannedNode, balanced,
    demands::{Demands, relaxations},
    pool::Pool,
    topology,
};
use crate::{
    admission::{self, EvictionBlock},
    cluster::{Autoscaler, Cluster, NodeId, NodeSet},
    model::{
        CAPACITY_TYPE, Condition, Effect, INITIALIZED, INSTANCE_TYPE, InstanceType, KARPENTER_DISRUPTED,
        Kind, NODE_POOL, Node, NodeClaim, Object, Pod, PoolBudget, Requirement, Rounding, Schedule, Taint,
        Text, ZONE, annotation, parse_duration,
    },
    scheduler::{self, Filtered},
    simulation::{
        Removal, RemovalBlocker, UnknownInput,
        autoscalers::removal::{movable_pods, vacate},
    },
    sorting::Ordered,
};

const SPOT: &str = "spot";
/// The order in which a cloud is asked for them.
const CAPACITY_TYPES: [&str; 3] = ["reserved", SPOT, "on-demand"];

impl Karpenter {
    /// None for a node of no pool that exists.
    pub fn removal(&self, cluster: &Cluster, id: NodeId) -> Option<Removal> {
        let node = cluster.node(id);
        let pool = self.pool_of(node)?;
        let mut removal = Removal {
            by: Some(Autoscaler::Karpenter),
            pool: Some(pool.name().clone()),
            ..Removal::default()
        };
        let claim = claim_of(cluster, node);
        match claim {
            None if cluster.coverage.was_listed(Kind::NodeClaim, "") => return None,
            None => removal.doubt = Some(UnknownInput::Unread(Autoscaler::Karpenter)),
            Some(_) => {}
        }
        let is_empty = balanced::is_empty(cluster, id);
        let keeps = &mut removal.keeps;
        keeps.extend((!is_initialized(node)).then_some(RemovalBlocker::Uninitialized));
        if node.metadata.annotations.get(annotation::DO_NOT_DISRUPT).is_some_and(|on| on == "true") {
            keeps.push(RemovalBlocker::NodeAnnotation(annotation::DO_NOT_DISRUPT));
        }
        keeps.extend(cluster.pods_on(id).filter(|pod| pod.is_active()).flat_map(|pod| holds(cluster, pod)));
        keeps.extend(settings(pool, claim.filter(|_| is_initialized(node)), is_empty));
        keeps.extend(closed_budget(cluster, pool, if is_empty { "Empty" } else { "Underutilized" }));
        if let Some(new_price) = (!is_empty).then(|| self.repack(cluster, id, &mut removal)).flatten() {
            match balanced::weigh(cluster, pool, id, new_price) {
                Ok(keeps) => removal.keeps.extend(keeps),
                Err(doubt) => removal.doubt = Some(doubt),
            }
        }
        Some(removal)
    }

    /// Places the node's pods on the other nodes, and on new ones where they must. If that works, it gives their price.
    fn repack(&self, cluster: &Cluster, id: NodeId, removal: &mut Removal) -> Option<f64> {
        let (mut rest, pods) = vacate(cluster, id, movable_pods(cluster, id));
        let starting = without_startup_taints(&mut rest);
        let mut new = Vec::<PlannedNode>::new();
        'pods: for pod in pods {
            let mut blocks = Vec::new();
            for relaxed in relaxations(&pod) {
                let demands = Demands::of(&rest, relaxed);
                let fitting = existing_nodes(&rest, &demands);
                let mut fitting = self.by_name.iter().copied().filter(|node| fitting.contains(*node));
                if let Some(node) = fitting.clone().find(|node| !starting.contains(*node)) {
                    scheduler::bind(&mut rest, &pod, node);
                    continue 'pods;
                }
                // It would rather wait for a node that is starting than launch another.
                if fitting.next().is_some() {
                    break;
                }
                let rules = topology::rules(&rest, &self.pools, &demands);
                let joined = new
                    .iter()
                    .enumerate()
                    .find_map(|(at, node)| Some((at, node.with(&rest, &demands, &rules).ok()?)));
                if let Some((at, node)) = joined {
                    new[at] = node;
                    continue 'pods;
                }
                let plans: Vec<_>;
                (plans, blocks) = self.plans(&rest, &demands, &rules).partition_result();
                if let Some(node) = plans.into_iter().next() {
                    new.push(node);
                    continue 'pods;
                }
            }
            removal.keeps.push(RemovalBlocker::fits_nowhere(&rest, &pod, blocks));
            return None;
        }
        match (new.iter().find_map(|node| node.doubt.clone()), &new[..]) {
            (Some(doubt), _) => removal.doubt = Some(doubt),
            (None, []) => return Some(0.0),
            (None, [node]) => return node.replace(cluster.node(id), removal),
            (None, _) => removal.keeps.push(RemovalBlocker::SeveralNodes),
        }
        None
    }
}

impl PlannedNode {
    /// Gives the price of the replacement, if there is one.
    fn replace(&self, old: &Node, removal: &mut Removal) -> Option<f64> {
        let label = |key| old.metadata.labels.get(key).map_or("", Text::as_str);
        if label(CAPACITY_TYPE) == SPOT && self.requirements.values(CAPACITY_TYPE).has(SPOT) {
            removal.keeps.push(RemovalBlocker::SpotToSpot);
            return None;
        }
        let paid = price_of(&self.pool, old);
        let priced: Option<Vec<_>> =
            self.types.iter().map(|one| Some((self.worst_price(one)?, one))).collect();
        let Some((paid, priced)) = paid.zip(priced) else {
            removal.doubt = Some(UnknownInput::Prices);
            return None;
        };
        let cheaper =
            priced.into_iter().filter(|(price, _)| *price < paid).ordered_by(|a, b| a.0.total_cmp(&b.0));
        let cheaper = cheaper.map(|(_, one)| one.clone()).collect_vec();
        let Some(one) = cheaper.first().filter(|_| self.check_min_values(&cheaper).is_ok()) else {
            removal.keeps.push(RemovalBlocker::NothingCheaper);
            return None;
        };
        removal.replacement = Some(one.name.clone());
        self.offerings(one).filter_map(|offering| offering.price).min_by(f64::total_cmp)
    }

    /// The dearest zone, at the capacity type that would be asked for first.
    fn worst_price(&self, one: &InstanceType) -> Option<f64> {
        let first = CAPACITY_TYPES
            .into_iter()
            .find(|kind| self.offerings(one).any(|own| own.capacity_type == *kind))?;
        let mut alike = self.offerings(one).filter(|own| own.capacity_type == first);
        alike.try_fold(0.0, |most, offering| Some(offering.price?.max(most)))
    }
}

pub(super) fn price_of(pool: &Pool, node: &Node) -> Option<f64> {
    let label = |key| node.metadata.labels.get(key).map_or("", Text::as_str);
    let mut offerings = pool.catalogue.named(label(INSTANCE_TYPE))?.offerings.iter();
    offerings.find(|one| one.zone == label(ZONE) && one.capacity_type == label(CAPACITY_TYPE))?.price
}

fn is_initialized(node: &Node) -> bool {
    node.metadata.labels.get(INITIALIZED).is_some_and(|is| is == "true")
}

fn claim_of<'a>(cluster: &'a Cluster, node: &Node) -> Option<&'a Arc<NodeClaim>> {
    let mut owners = node.metadata.owner_references.iter();
    (owners.find_map(|owner| cluster.node_claims.named(&owner.name)))
        .or_else(|| cluster.node_claims.iter().find(|claim| claim.status.node_name == node.metadata.name))
}

/// Karpenter counts on its nodes that are starting to shed the taints that they start with.
fn without_startup_taints(cluster: &mut Cluster) -> NodeSet {
    let own = cluster.node_index.topology(NODE_POOL).labelled.clone().and(cluster.all_nodes());
    let starting = own.minus(&cluster.node_index.meeting(&Requirement::equals(INITIALIZED, &"true".into())));
    for id in starting.iter() {
        let mut node = Node::clone(cluster.node(id));
        let startup =
            claim_of(cluster, &node).map(|claim| claim.spec.startup_taints.clone()).unwrap_or_default();
        node.spec.taints.retain(|taint| !taint.is_passing() && !startup.contains(taint));
        cluster.put(Object::Node(node.into()));
    }
    starting
}

fn existing_nodes(cluster: &Cluster, demands: &Demands) -> NodeSet {
    let pod = demands.as_required(cluster);
    let shunned = cluster
        .node_index
        .taints()
        .filter(|(taint, _)| taint.effect == Effect::PreferNoSchedule && !pod.spec.tolerates(taint));
    shunned.fold(Filtered::run(cluster, &pod).feasible, |nodes, (_, tainted)| nodes.minus(tainted))
}

/// What forbids evicting a pod.
fn holds(cluster: &Cluster, pod: &Arc<Pod>) -> Vec<RemovalBlocker> {
    let mut keeps = Vec::from_iter(
        cluster
            .forbids_disruption(pod)
            .then(|| RemovalBlocker::PodAnnotation(pod.clone(), annotation::DO_NOT_DISRUPT)),
    );
    if pod.is_mirror() || pod.spec.tolerates(&Taint::new(KARPENTER_DISRUPTED, Effect::NoSchedule)) {
        return keeps;
    }
    match &admission::budgets_of(cluster, pod).collect_vec()[..] {
        [] => {}
        [budget] => {
            let may_go_unready =
                budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" && !pod.is_ready();
            if budget.status.disruptions_allowed == 0 && !may_go_unready {
                keeps.push(RemovalBlocker::budget(cluster, pod, budget));
            }
        }
        several => {
            let budgets = several.iter().map(|budget| budget.metadata.reference()).collect();
            keeps.push(RemovalBlocker::Eviction(pod.clone(), EvictionBlock::SeveralBudgets(budgets)));
        }
    }
    keeps
}

fn settings(pool: &Pool, claim: Option<&Arc<NodeClaim>>, is_empty: bool) -> Vec<RemovalBlocker> {
    let disruption = &pool.object.spec.disruption;
    let waits = claim.is_some_and(|claim| !Condition::holds(&claim.status.conditions, "Consolidatable"));
    let timing = match disruption.consolidate_after.as_str() {
        _ if pool.object.spec.replicas.is_some() => Some(RemovalBlocker::StaticPool),
        "Never" => Some(RemovalBlocker::ConsolidateNever),
        "" | "0s" => None,
        _ => waits.then(|| RemovalBlocker::ConsolidateAfter(disruption.consolidate_after.clone())),
    };
    timing
        .into_iter()
        .chain(
            (disruption.consolidation_policy == "WhenEmpty" && !is_empty)
                .then_some(RemovalBlocker::WhenEmpty),
        )
        .collect()
}

/// The first of the pool's budgets that allows no more nodes to go for this reason.
fn closed_budget(cluster: &Cluster, pool: &Pool, reason: &str) -> Option<RemovalBlocker> {
    let own = cluster.node_index.meeting(&Requirement::equals(NODE_POOL, pool.name()));
    let own = own.filter(|node| is_initialized(cluster.node(node)));
    let disrupted = own.iter().map(|node| cluster.node(node)).filter(|node| {
        node.failure().is_some()
            || node.metadata.is_terminating()
            || node.spec.taints.iter().any(|taint| taint.key == KARPENTER_DISRUPTED)
    });
    let disrupted = disrupted.count();
    let is_closed = |budget: &PoolBudget| {
        (budget.reasons.is_empty() || budget.reasons.iter().any(|own| own == reason))
            && is_active(cluster, budget)
                .is_none_or(|is| is && budget.nodes().of(own.len(), Rounding::Up) <= disrupted)
    };
    let index = pool.object.spec.disruption.budgets().iter().position(is_closed)?;
    Some(RemovalBlocker::PoolBudget { index, disrupted })
}

/// None for a schedule that cannot be read, on which Karpenter allows nothing.
fn is_active(cluster: &Cluster, budget: &PoolBudget) -> Option<bool> {
    if budget.schedule.is_empty() {
        return Some(true);
    }
    let (schedule, lasts) =
        (budget.schedule.parse::<Schedule>().ok()?, parse_duration(&budget.duration).ok()?);
    Some(
        schedule
            .last_hit(cluster.now)
            .is_some_and(|hit| i128::from(cluster.seconds_since(hit)) < lasts.as_secs().into()),
    )
}
