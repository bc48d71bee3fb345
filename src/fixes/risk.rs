//! What makes a fix one that a careful operator would not run, though it works in simulation.

use itertools::Itertools;

use super::{Action, Figure, FixStep, Reserved, SpecEdit, Why, candidate::CandidateFix};
use crate::{
    admission::Side,
    model::{Taint, Text, ZONE},
};

/// How many kinds of concession one workload may be asked for.
const MAX_CONCESSIONS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum Risk {
    /// Tolerates a taint that keeps nodes for the cluster's own components.
    SystemNodes,
    /// Tolerates the taint of GPU or spot nodes, for a pod that asked for neither.
    ReservedNodes(Reserved),
    /// Works only because the scheduler then preempts other pods.
    Preempts,
    /// Removes a scheduling gate, which is for the controller that set it to do.
    Gate,
    /// Cuts the request for this resource by more than half.
    DeepCut(Text),
    /// Adds nodes in this zone, which the drain empties.
    EmptiedZone(Text),
    /// Sets replicas that this HorizontalPodAutoscaler sets.
    Autoscaled(Text),
    ManyChanges,
}

impl Risk {
    /// The first risk in taking these steps from `start`.
    pub(super) fn of(start: &CandidateFix, steps: &[FixStep]) -> Option<Self> {
        let cluster = &start.cluster;
        let of_one_step = steps.iter().find_map(|FixStep { subject, action }| match action {
            Action::Spec(SpecEdit::Tolerate { taint, instead_of: None, .. }) if keeps_system_nodes(taint) => {
                Some(Self::SystemNodes)
            }
            Action::Spec(SpecEdit::Tolerate { reserved, .. }) => reserved.map(Self::ReservedNodes),
            Action::Ungate { .. } => Some(Self::Gate),
            Action::Scale { .. } => {
                cluster.hpa_of(subject).map(|owner| Self::Autoscaled(owner.metadata.name.clone()))
            }
            Action::AddNodes(new) => {
                let zone = cluster.nodes.named(&new.like)?.metadata.labels.get(ZONE)?;
                start.emptied_zones.contains(zone).then(|| Self::EmptiedZone(zone.clone()))
            }
            _ => None,
        });
        of_one_step
            .or_else(|| deep_cut(steps))
            .or_else(|| has_many_changes(steps).then_some(Self::ManyChanges))
    }
}

/// Control-plane and node-condition taints are not among these, since no fix at all tolerates them.
pub(super) fn keeps_system_nodes(Taint { key, value, .. }: &Taint) -> bool {
    let keys =
        ["CriticalAddonsOnly", "components.gke.io/gke-managed-components", "node-role.kubernetes.io/infra"];
    keys.contains(&key.as_str()) || key.rsplit('/').next() == Some("system") || value == "system"
}

/// Cuts add up: one for a quota may be followed by one for a node.
fn deep_cut(steps: &[FixStep]) -> Option<Risk> {
    let figures = steps.iter().flat_map(|step| match &step.action {
        Action::Spec(SpecEdit::Amounts { why, figures }) if *why != Why::WrongUnit => &figures[..],
        _ => &[],
    });
    let requests: Vec<&Figure> = figures.filter(|figure| figure.side == Side::Request).collect();
    let is_deep = |last: &&&Figure| {
        let same = requests
            .iter()
            .filter(|figure| figure.container == last.container && figure.resource == last.resource);
        same.filter_map(|figure| figure.from.as_ref()).any(|from| last.to.milli() < from.milli() / 2)
    };
    requests.iter().find(is_deep).map(|figure| Risk::DeepCut(figure.resource.clone()))
}

fn has_many_changes(steps: &[FixStep]) -> bool {
    let concessions = steps.iter().filter(|step| step.action.is_concession());
    let kinds = concessions.map(|step| (&step.subject, step.action.kind())).unique();
    kinds.counts_by(|(subject, _)| subject).into_values().any(|count| count > MAX_CONCESSIONS)
}
