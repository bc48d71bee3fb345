//! The one proof of a fix: apply it, let the cluster settle, see that no other pod is worse off, and ask again.

use itertools::Itertools;

use super::{Benefit, FixStep, candidate::CandidateFix};
use crate::{
    analysis::{drain::Verdict, rollout::StuckAt},
    model::Ref,
    simulation::{AddedNodes, Ending, Policy, Sequel, Simulation},
};

/// What a command wants its fixes to achieve.
pub(super) trait Goal {
    /// The workload whose rollout `ask_again` judges. Every other rollout that a fix starts has to finish.
    fn subject(&self) -> Option<Ref> {
        None
    }

    fn policy(&self) -> Policy {
        Policy::default()
    }

    /// Sets up what happens along with the fix, before any controller reacts.
    fn prepare(&self, _fix: &CandidateFix, _simulation: &mut Simulation) {}

    /// Asks the command's question of the cluster as the fix leaves it.
    fn ask_again(&self, fix: &CandidateFix, settled: &Simulation) -> Proof;
}

/// What a fix leaves wrong. Less is better, and the default is nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Remaining {
    /// Of a drain that does not complete.
    pub verdict: Option<Verdict>,
    /// Pods, rollouts or nodes that are still in trouble.
    pub problems: usize,
    pub outages: usize,
}

impl Remaining {
    pub fn problems(problems: usize) -> Self {
        Self { problems, ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct Proof {
    /// None unless the candidate makes things better.
    pub benefit: Option<Benefit>,
    pub remaining: Remaining,
    /// The pods that are preempted because of the candidate.
    pub preempts: Vec<Ref>,
    /// Steps that may deal with what remains, the least harmful first.
    pub further: Vec<Vec<FixStep>>,
}

pub(super) fn prove(goal: &dyn Goal, fix: &CandidateFix) -> Proof {
    let settled = match roll_out(goal, fix) {
        Ok(settled) => settled,
        Err(further) => return Proof { further, ..Proof::default() },
    };
    let mut proof = goal.ask_again(fix, &settled);
    let victims = settled.ended.iter().filter(|ended| ended.ending == Ending::Preempted);
    proof.preempts =
        victims.map(|ended| ended.pod.metadata.reference()).chain(proof.preempts).unique().collect();
    proof
}

/// Fails if the fix leaves a pod worse off, with the steps that might mend that.
pub(super) fn roll_out(goal: &dyn Goal, fix: &CandidateFix) -> Result<Simulation, Vec<Vec<FixStep>>> {
    let mut simulation = fix.simulation(goal.policy());
    goal.prepare(fix, &mut simulation);
    simulation.settle();

    // A pod that is moved out of the way has to run again.
    let mut moved = simulation.ended.iter().filter(|ended| ended.ending == Ending::Deleted);
    if moved.any(|ended| {
        matches!(ended.sequel, Sequel::Replaced { .. })
            && !matches!(simulation.outcome(&ended.pod.metadata.reference()), Some(Ok(_)))
    }) {
        return Err(Vec::new());
    }
    let subject = goal.subject();
    for name in
        fix.workloads.iter().map(|applied| applied.name()).filter(|name| Some(name) != subject.as_ref())
    {
        if let Some(at) = StuckAt::of(&simulation, simulation.stuck(&name)) {
            return Err(fix.further_steps(&at, &name, |_| AddedNodes::new()));
        }
    }
    Ok(simulation)
}
