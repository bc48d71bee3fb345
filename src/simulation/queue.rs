//! The scheduler's queue. A pod that fits nowhere is not tried again until something that concerns it has changed.

use rustc_hash::FxHashMap;

use super::{Simulation, placing::NotBound};
use crate::{
    cluster::Revision,
    model::{Pod, Ref},
    scheduler::{Parked, Shape},
};

#[derive(Clone, Default)]
pub(super) struct Queue {
    /// Each with its place in `attempts`, once it has been tried.
    pods: Vec<(Ref, Option<usize>)>,
    shapes: FxHashMap<Shape, usize>,
    attempts: Vec<Attempts>,
    /// Counts the passes over the queue.
    pass: usize,
    /// When the last pass began, and whether pods could preempt in it.
    basis: (Revision, bool),
}

/// What the pods of one shape have found.
#[derive(Clone, Default)]
struct Attempts {
    parked: Option<Parked>,
    /// The rest of them sit this pass out, so that none overtakes an earlier one.
    failed_in_pass: usize,
}

impl Queue {
    pub fn iter(&self) -> impl Iterator<Item = &Ref> {
        self.pods.iter().map(|(name, _)| name)
    }

    pub fn push(&mut self, name: Ref) {
        self.pods.push((name, None));
    }

    /// Has every pod looked up and tried afresh.
    pub fn forget_attempts(&mut self) {
        if !self.attempts.is_empty() {
            self.pods.iter_mut().for_each(|(_, shape)| *shape = None);
            self.shapes.clear();
            self.attempts.clear();
        }
    }

    fn place_of(&mut self, pod: &Pod) -> usize {
        *self.shapes.entry(Shape::of(pod)).or_insert_with(|| {
            self.attempts.push(Attempts::default());
            self.attempts.len() - 1
        })
    }
}

impl Simulation {
    /// Gives each pod in the queue one try.
    pub fn schedule(&mut self) -> bool {
        self.drop_outdated_attempts();
        self.queue.pass += 1;
        let (mut pods, mut moved) = (std::mem::take(&mut self.queue.pods), false);
        pods.retain_mut(|(name, known)| {
            if known.is_some_and(|shape| self.sits_out(shape)) {
                return true;
            }
            let Some(pod) = self.pod(name).filter(|pod| !pod.is_bound()).cloned() else { return false };
            let shape = *known.get_or_insert_with(|| self.queue.place_of(&pod));
            if self.sits_out(shape) {
                return true;
            }
            let result = self.try_bind(&pod);
            if let Err(NotBound::NoNode | NotBound::VictimLingers) = result {
                self.queue.attempts[shape].failed_in_pass = self.queue.pass;
            }
            if result == Err(NotBound::NoNode) {
                self.park(shape, &pod);
            }
            moved |= result.is_ok();
            result.is_err()
        });
        self.queue.pods = pods;
        moved
    }

    /// A new pod's first try. It joins the queue if that fails.
    pub(super) fn schedule_new(&mut self, pod: &Pod) -> Result<(), NotBound> {
        self.drop_outdated_attempts();
        let known = (!self.queue.shapes.is_empty()).then(|| self.queue.shapes.get(&Shape::of(pod)).copied());
        let mut shape = known.flatten();
        let is_parked = shape.is_some_and(|shape| self.is_parked(shape));
        let result = if is_parked { Err(NotBound::NoNode) } else { self.try_bind(pod) };
        if !is_parked && result == Err(NotBound::NoNode) {
            let at = *shape.get_or_insert_with(|| self.queue.place_of(pod));
            self.park(at, pod);
        }
        if result.is_err() {
            self.queue.pods.push((pod.metadata.reference(), shape));
        }
        result
    }

    fn drop_outdated_attempts(&mut self) {
        let now = (self.cluster.changes.now(), !self.policy.first_fit);
        let (since, could_preempt) = std::mem::replace(&mut self.queue.basis, now);
        if self.cluster.changes.may_all_have_changed(since) || could_preempt != now.1 {
            self.queue.forget_attempts();
        }
    }

    fn park(&mut self, shape: usize, pod: &Pod) {
        if self.cluster.limits.uses_shortcuts {
            self.queue.attempts[shape].parked = Some(Parked::new(&mut self.cluster, pod));
        }
    }

    fn is_parked(&mut self, shape: usize) -> bool {
        let parked = &mut self.queue.attempts[shape].parked;
        parked.take_if(|parked| !parked.still_holds(&self.cluster));
        parked.is_some()
    }

    fn sits_out(&mut self, shape: usize) -> bool {
        let pass = self.queue.pass;
        let fails = self.queue.attempts[shape].failed_in_pass == pass || self.is_parked(shape);
        if fails {
            self.queue.attempts[shape].failed_in_pass = pass;
        }
        fails
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::{
        model::{Node, Object},
        simulation::Ending,
        testing::{generated_clusters, placements},
    };

    #[test]
    fn parking_a_pod_changes_nothing() {
        let mut parked = 0;
        for ((cluster, yaml), cordoned) in generated_clusters().cartesian_product(0..3) {
            let mut fast = Simulation::new(&cluster);
            let mut node = Node::clone(cluster.node(cordoned));
            node.cordon();
            fast.cluster.put(Object::Node(node.into()));
            fast.enqueue(cluster.pod_index.on_node(""));
            let mut slow = fast.clone();
            for name in cluster.pods.iter().map(|pod| pod.metadata.reference()) {
                for (simulation, forgets) in [(&mut fast, false), (&mut slow, true)] {
                    if let Some(pod) = simulation.pod(&name).filter(|pod| pod.is_bound()).cloned() {
                        simulation.end(&pod, Ending::Evicted);
                    }
                    for step in [Simulation::schedule, Simulation::replace, Simulation::start].repeat(2) {
                        if forgets {
                            simulation.queue.forget_attempts();
                        }
                        step(simulation);
                    }
                }
                assert_eq!(placements(&fast.cluster), placements(&slow.cluster), "{name:?} in\n{yaml}");
                parked += fast.queue.attempts.iter().filter(|one| one.parked.is_some()).count();
            }
        }
        assert!(parked > 0, "{parked}");
    }
}
