//! A new size for a claim that exists.

use super::{Findings, Gap, Problem};
use crate::{
    cluster::{Behaviour, Cluster},
    model::{Claim, Kind, Quantity, Text},
};

/// Why it is refused. `from` is the stored request.
pub enum Resize {
    NotBound {
        from: Quantity,
    },
    /// In a release that never lets a request be lowered.
    Lowered {
        from: Quantity,
    },
    NotAboveCapacity {
        from: Quantity,
        capacity: Quantity,
    },
    /// The claim has no class, if the name is empty, or its class does not exist.
    NoClass {
        from: Quantity,
        class: Text,
    },
    ClassCannotExpand {
        from: Quantity,
        class: Text,
    },
}

pub(super) fn check(cluster: &Cluster, claim: &Claim, live: &Claim, at: usize, found: &mut Findings) {
    let (Some(wanted), Some(from)) = (claim.size().map(Quantity::milli), live.size().cloned()) else {
        return;
    };
    let (is_lowered, class) = (wanted < from.milli(), Text::from(live.class()));
    let refusal = match live.status.capacity.get("storage") {
        _ if matches!(live.status.phase.as_str(), "Pending" | "Lost") => Resize::NotBound { from },
        _ if is_lowered && !cluster.version.has(Behaviour::ClaimExpansionRecovery) => {
            Resize::Lowered { from }
        }
        // An old snapshot has neither this nor `allowVolumeExpansion`.
        None => return found.gap(Gap::Resize, at),
        Some(capacity) if is_lowered && wanted > capacity.milli() => return,
        Some(capacity) if is_lowered => Resize::NotAboveCapacity { from, capacity: capacity.clone() },
        Some(_) => match cluster.storage_classes.named(&class) {
            Some(known) if known.allow_volume_expansion => return,
            Some(_) => Resize::ClassCannotExpand { from, class },
            None if class.is_empty() || cluster.coverage.was_listed(Kind::StorageClass, "") => {
                Resize::NoClass { from, class }
            }
            None => return found.gap(Gap::Resize, at),
        },
    };
    found.problems.push((at, Problem::Resize(refusal)));
}
