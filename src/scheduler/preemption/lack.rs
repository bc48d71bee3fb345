//! Preemption by sums, on a node that lacks nothing but room.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    cluster::pod_request,
    model::{Pod, Text},
};

pub struct Lack<'a> {
    /// Per resource, what the victims would free beyond what is lacking.
    surplus: Vec<(&'a Text, i64)>,
    least_victims: Option<(i32, usize)>,
}

impl<'a> Lack<'a> {
    /// With all of `lower` for victims.
    pub fn new(mut amounts: Vec<(&'a Text, i64)>, lower: &[&Arc<Pod>]) -> Self {
        let mut least_victims = Some((i32::MIN, 1));
        for (resource, lacking) in &mut amounts {
            let held = lower
                .iter()
                .map(|pod| (pod.spec.priority(), pod_request(pod, resource)))
                .sorted_unstable()
                .collect_vec();
            let covers = |amounts: &mut dyn Iterator<Item = i64>| {
                amounts
                    .scan(0, |sum: &mut i64, amount| {
                        *sum = sum.saturating_add(amount);
                        Some(*sum)
                    })
                    .position(|sum| sum >= *lacking)
            };
            let priority = covers(&mut held.iter().map(|(_, amount)| *amount)).map(|at| held[at].0);
            // Fewer victims can do only at a higher priority, which is worse whatever their number.
            let eligible =
                held.iter().filter(|(held_at, _)| Some(*held_at) <= priority).map(|(_, amount)| *amount);
            let count = covers(&mut eligible.sorted_unstable().rev()).map(|at| at + 1);
            least_victims = least_victims.zip(priority.zip(count)).map(|(known, new)| known.max(new));
            *lacking = held.iter().fold(-*lacking, |sum, (_, amount)| sum.saturating_add(*amount));
        }
        Self { surplus: amounts, least_victims }
    }

    /// The highest priority among the victims is at least this and, if it is this, they are at least so many.
    /// None if not even all of them make room.
    pub fn least_victims(&self) -> Option<(i32, usize)> {
        self.least_victims
    }

    /// Takes a pod out of the victims if the others are enough, and says whether they are.
    pub fn spare(&mut self, pod: &Pod) -> bool {
        let is_spared = self.surplus.iter().all(|(resource, surplus)| pod_request(pod, resource) <= *surplus);
        self.surplus
            .iter_mut()
            .filter(|_| is_spared)
            .for_each(|(resource, surplus)| *surplus -= pod_request(pod, resource));
        is_spared
    }
}
