//! Once an OSD is down, Rook lets the others of its failure domain go, and holds every other domain.

use itertools::Itertools;

use super::{Inaction, Intervention, Reaction};
use crate::{
    admission::{BudgetState, selected},
    cluster::Cluster,
    model::{Budget, Pod},
};

/// The domain is taken to be the host. That is Rook's default, and a larger one would only let more go.
pub(super) fn react(
    cluster: &Cluster,
    pod: &Pod,
    budget: &Budget,
    state: &BudgetState,
    domain: &str,
) -> Reaction {
    let failure_domain = pod.metadata.labels.get(domain)?;
    let down = selected(cluster, budget).filter(|osd| osd.is_active() && !osd.is_ready()).collect_vec();
    if let Some(other) = down.iter().find(|osd| osd.metadata.labels.get(domain) != Some(failure_domain)) {
        return Some(Err(Inaction::OtherDomainDown(other.metadata.name.clone())));
    }
    // An OSD that has no pod at all could be of any domain.
    let are_all_seen = state.healthy + down.len() >= state.expected;
    (!down.is_empty() && are_all_seen).then(|| Ok(Intervention::FreesDomain(failure_domain.clone())))
}
