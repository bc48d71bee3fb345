//! For how long each suspect has held. Times count from the start of the wait.

use std::{collections::BTreeMap, time::Duration};

use super::Suspect;
use crate::model::Ref;

/// A workload, and the object of one of its suspects.
pub type Blamed = (Ref, Ref);

pub struct Patience {
    limit: Duration,
    held: BTreeMap<Blamed, Held>,
}

#[derive(Clone, Copy)]
struct Held {
    first_seen: Duration,
    /// Since when nothing else has been under way that could lift it.
    since: Duration,
    /// The container's restarts at that time. It has had no fair try until it has crashed again.
    restarts: Option<i32>,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { limit, held: BTreeMap::new() }
    }

    /// Takes in all the present suspects, each with its workload, and returns those that have outlasted the limit.
    pub fn update(
        &mut self,
        now: Duration,
        suspects: &[(Ref, Suspect)],
        is_another_under_way: bool,
    ) -> Vec<Blamed> {
        let (earlier, mut outlasting) = (std::mem::take(&mut self.held), Vec::new());
        for (workload, suspect) in suspects {
            let key = (workload.clone(), suspect.object.clone());
            let mut held =
                earlier.get(&key).copied().unwrap_or(Held { first_seen: now, since: now, restarts: None });
            if is_another_under_way && suspect.may_depend_on_others {
                (held.since, held.restarts) = (now, suspect.restarts);
            } else if suspect.is_certain
                && now - held.since >= self.limit
                && held.restarts.zip(suspect.restarts).is_none_or(|(then, now)| now > then)
            {
                outlasting.push(key.clone());
            }
            self.held.insert(key, held);
        }
        outlasting
    }

    pub fn first_seen(&self, workload: &Ref, suspect: &Suspect) -> Option<Duration> {
        Some(self.held.get(&(workload.clone(), suspect.object.clone()))?.first_seen)
    }

    pub fn has_suspects(&self) -> bool {
        !self.held.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_counts_only_once_nothing_else_is_under_way() {
        let mut patience = Patience::new(Duration::from_secs(30));
        for (second, restarts, is_another_under_way, outlasts, moment) in [
            (0, Some(1), false, false, "it begins"),
            (30, Some(2), false, true, "it has held"),
            (31, None, false, false, "it has passed"),
            (32, Some(3), false, false, "it begins anew"),
            (90, Some(4), true, false, "its database is starting"),
            (150, Some(4), false, false, "it has not been tried since"),
            (151, Some(5), false, true, "it has crashed again"),
        ] {
            let suspects = Vec::from_iter(restarts.map(|_| {
                let (object, cause) = Default::default();
                (
                    Ref::default(),
                    Suspect { object, cause, is_certain: true, may_depend_on_others: true, restarts },
                )
            }));
            let outlasting = patience.update(Duration::from_secs(second), &suspects, is_another_under_way);
            assert_eq!(!outlasting.is_empty(), outlasts, "{moment}");
        }
    }
}
