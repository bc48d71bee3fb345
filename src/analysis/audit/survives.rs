//! Loses each node, or each zone, alone, and sees which workloads go down or stay short.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Auditor, Check};
use crate::{
    analysis::drain::{self, Disruption, DrainStep, Outage, Plan, PodOutcome, PodResult},
    cluster::{Cluster, NodeId, NodeSet},
    model::{Pod, Ref, Text, ZONE},
    simulation::{Assumptions, Stuck},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Node,
    Zone,
}

pub struct Loss {
    /// The first node or zone that it would not survive.
    pub of: Text,
    pub nodes: NodeSet,
    pub harm: LossEffect,
    /// The cluster afterwards, if nodes were added to it.
    pub grown: Option<Box<Cluster>>,
}

pub enum LossEffect {
    /// No ready pod is left, of this many.
    GoesDown(usize),
    Stranded(Stuck),
    /// Nothing recreates a pod, or its Job fails.
    Lost,
}

/// A top owner, and its running pods.
type Subject<'a> = (&'a Ref, &'a [Arc<Pod>]);

impl Domain {
    fn label(self) -> Option<Text> {
        (self == Self::Zone).then(|| ZONE.into())
    }

    /// The nodes that are lost along with any of these pods.
    pub fn around<'a>(self, cluster: &Cluster, pods: impl Iterator<Item = &'a Arc<Pod>>) -> NodeSet {
        let own: NodeSet = pods.filter_map(|pod| cluster.node_index.id(&pod.node)).collect();
        let zones = cluster.node_index.topology(ZONE);
        match self {
            Self::Node => own,
            Self::Zone => zones.nodes_in(own.iter().filter_map(|node| zones.domain(node)).unique()),
        }
    }

    /// The nodes whose loss could harm these pods: their own, and those of a pod whose replacement could preempt one.
    pub fn at_stake<'a>(
        self,
        cluster: &'a Cluster,
        pods: impl Iterator<Item = &'a Arc<Pod>> + Clone,
    ) -> NodeSet {
        let lowest = pods.clone().map(|pod| pod.spec.priority()).min().unwrap_or(i32::MAX);
        let moves = |pod: &Pod| {
            pod.metadata
                .controller()
                .is_some_and(|owner| !owner.behaviour().runs_on_each_node() && owner.kind != "Node")
        };
        let outranking =
            cluster.pods.iter().filter(|pod| pod.spec.priority() > lowest && pod.is_active() && moves(pod));
        self.around(cluster, pods.chain(outranking))
    }

    fn has_several(self, cluster: &Cluster) -> bool {
        let zones = cluster.node_index.topology(ZONE);
        match self {
            Self::Node => cluster.all_nodes().len() > 1,
            Self::Zone => !zones.labelled.iter().map(|node| zones.domain(node)).all_equal(),
        }
    }
}

impl Auditor<'_> {
    /// An answer for each subject, in their order.
    pub fn survive(&self, subjects: &[Subject], domain: Domain) -> Vec<Check<Loss>> {
        let cluster = self.cluster;
        if !cluster.coverage.sees_placement() {
            return subjects.iter().map(|(_, pods)| unseen(pods, domain)).collect();
        }
        if !domain.has_several(cluster) {
            return subjects.iter().map(|_| Check::NotAsked).collect();
        }
        // The pods of a virtual node share no machine, so they are not lost together.
        let is_shared = |node: &NodeId| domain == Domain::Zone || !cluster.node(*node).is_virtual();
        let nodes = domain
            .at_stake(cluster, subjects.iter().flat_map(|(_, pods)| *pods))
            .iter()
            .filter(is_shared)
            .collect();
        let plan = Plan { nodes, event: Disruption::Outage, ..Plan::default() };
        let places: FxHashMap<&Ref, usize> = subjects.iter().map(|(owner, _)| *owner).zip(0..).collect();
        let losses = drain::survey(cluster, &plan, domain.label().as_ref(), |step| {
            // The step also moves pods that are not audited, so only its limit and its new nodes are recorded.
            let mut assumptions = Assumptions::default();
            assumptions.has_untried_orders = step.assumptions.has_untried_orders;
            let is_audited =
                |result: &PodResult| places.contains_key(&cluster.owner_or_self(&result.pod.metadata));
            let has_new_node = |result: &&PodResult| matches!(&result.outcome, PodOutcome::Moves(new) if cluster.nodes.named(&new.node).is_none());
            if step.results().filter(has_new_node).any(is_audited) {
                assumptions.awaited_nodes = step.assumptions.awaited_nodes.clone();
            }
            self.assumptions.add(&assumptions);
            losses(cluster, &step, subjects, &places)
        });
        let mut worst: Vec<Option<Loss>> =
            subjects.iter().map(|(_, pods)| alone_on_virtual_node(cluster, pods, domain)).collect();
        for (at, loss) in losses.into_iter().flatten() {
            let goes_down = |loss: &Loss| matches!(loss.harm, LossEffect::GoesDown(_));
            if worst[at].as_ref().is_none_or(|known| goes_down(&loss) && !goes_down(known)) {
                worst[at] = Some(loss);
            }
        }
        worst
            .into_iter()
            .zip(subjects)
            .map(|(loss, (_, pods))| Check::of(loss, self.sees_replacement(&pods[0])))
            .collect()
    }
}

fn alone_on_virtual_node(cluster: &Cluster, pods: &[Arc<Pod>], domain: Domain) -> Option<Loss> {
    let only =
        pods.iter().filter(|pod| pod.is_ready()).exactly_one().ok().filter(|_| domain == Domain::Node)?;
    let node = cluster.node_index.id(&only.node).filter(|node| cluster.node(*node).is_virtual())?;
    Some(Loss {
        of: only.node.clone(),
        nodes: NodeSet::from_iter([node]),
        harm: LossEffect::GoesDown(1),
        grown: None,
    })
}

/// Even without the nodes, it shows where all the ready pods share one.
fn unseen(pods: &[Arc<Pod>], domain: Domain) -> Check<Loss> {
    let ready = pods.iter().filter(|pod| pod.is_ready());
    let shared = ready.clone().map(|pod| &pod.node).all_equal_value().ok().filter(|_| domain == Domain::Node);
    let loss = shared.map(|node| Loss {
        of: node.clone(),
        nodes: NodeSet::default(),
        harm: LossEffect::GoesDown(ready.count()),
        grown: None,
    });
    Check::of(loss, false)
}

/// The subjects that a step harms, by their places.
fn losses(
    cluster: &Cluster,
    step: &DrainStep,
    subjects: &[Subject],
    places: &FxHashMap<&Ref, usize>,
) -> Vec<(usize, Loss)> {
    let nodes: NodeSet = step.nodes.iter().copied().collect();
    let is_spared = |pod: &Pod| cluster.node_index.id(&pod.node).is_some_and(|node| !nodes.contains(node));
    let fails_job = |pod: &Pod| {
        pod.metadata.controller_ref().is_some_and(|job| step.outages.contains(&Outage::JobFails(job)))
    };
    let results = step.results().filter(|result| result.pod.is_active());
    let by_subject = results
        .filter_map(|result| Some((*places.get(&cluster.owner_or_self(&result.pod.metadata))?, result)))
        .into_group_map();
    let harms = by_subject.into_iter().filter_map(|(at, results)| {
        let ready = subjects[at].1.iter().filter(|pod| pod.is_ready());
        if !ready.clone().any(|pod| is_spared(pod)) {
            return Some((at, LossEffect::GoesDown(ready.count())));
        }
        let harm = results.into_iter().find_map(|result| match &result.outcome {
            PodOutcome::Pending(stuck) => Some(LossEffect::Stranded(stuck.clone())),
            PodOutcome::Removed if fails_job(&result.pod) => Some(LossEffect::Lost),
            outcome => matches!(outcome, PodOutcome::Lost).then_some(LossEffect::Lost),
        });
        Some((at, harm?))
    });
    let of = step.domain.as_ref().unwrap_or_else(|| cluster.node_name(step.nodes[0]));
    let grown = (step.after.all_nodes().len() > cluster.all_nodes().len()).then_some(&step.after);
    harms
        .map(|(at, harm)| {
            (at, Loss { of: of.clone(), nodes: nodes.clone(), harm, grown: grown.cloned().map(Box::new) })
        })
        .collect()
}
