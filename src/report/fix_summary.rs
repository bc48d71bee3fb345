//! Sentences for a fix as a whole: its steps together, what it achieves, and what it risks.

use itertools::Itertools;

use super::fix_steps::{self, full_title};
use crate::{
    analysis::{drain, rollout},
    cluster::Cluster,
    findings::Code,
    fixes::{Action, Benefit, Fix, Reserved, Risk},
    model::Ref,
    simulation::kueue::QueueVerdict,
    words::{self, name_from, node_names, truncated_list, typed_name},
};

/// How many of the workloads that a partial fix helps, or does not help, are named.
const MAX_NAMED_WORKLOADS: usize = 6;

/// Each part that is not empty, with a capital and a full stop.
fn sentences(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|words| !words.is_empty()).map(|words| words::sentence(&words)).join(" ")
}

pub struct FixWords {
    /// One for each step, unless like steps are told as one.
    pub orders: Vec<String>,
    /// What each step gives up, if anything.
    costs: Vec<Option<String>>,
    /// What the fix achieves, and which pods it preempts.
    result: String,
    /// What else happens to the edited objects.
    side_effect: Option<String>,
}

impl FixWords {
    pub fn summary(&self) -> String {
        let outcome = self.outcome(&self.costs);
        [words::sentence(&self.orders.join(", and ")), outcome].join(" ").trim_end().into()
    }

    /// One entry in a list of the steps: the order, and what it gives up.
    pub fn step(&self, at: usize) -> String {
        sentences([self.orders[at].clone()].into_iter().chain(self.costs[at].clone()))
    }

    /// What is left to say after a list of the steps.
    pub fn after_steps(&self) -> String {
        self.outcome(&[])
    }

    fn outcome(&self, costs: &[Option<String>]) -> String {
        let costs = sentences([costs.iter().flatten().unique().chain(&self.side_effect).join("; ")]);
        [self.result.as_str(), &costs].join(" ").trim().into()
    }
}

/// `replaced` are the objects that have to be made anew, since the edited field is immutable.
pub fn fix_words(cluster: &Cluster, fix: &Fix, replaced: &[Ref]) -> FixWords {
    let (mut orders, costs): (Vec<_>, Vec<_>) =
        fix.steps.iter().map(|step| fix_steps::order(cluster, step)).unzip();
    if orders.len() > 2 && fix.steps.iter().all(|step| matches!(step.action, Action::Annotate { .. })) {
        orders = vec![format!("{} and {} more", orders[0], orders.len() - 1)];
    }
    if orders.len() > 1 && fix.steps.iter().all(|step| step.action == Action::Restart) {
        let workloads = fix.steps.iter().map(|step| full_title(&step.subject)).join(", ");
        orders = vec![format!("cordon, then restart these before draining: {workloads}")];
    }
    // These reports are about many workloads, so an edit has to say whose it is.
    let edits = orders.iter_mut().zip(&fix.steps).filter(|(_, step)| {
        matches!(fix.benefit, Benefit::Drain { .. } | Benefit::Upgrade { .. } | Benefit::Nodes(..))
            && matches!(step.action, Action::Spec(_) | Action::SetQuota { .. })
    });
    for (order, step) in edits.unique_by(|(_, step)| step.subject.clone()) {
        *order = format!("for {}, {order}", full_title(&step.subject));
    }
    let replaced = (!replaced.is_empty()).then(|| {
        format!(
            "this replaces {}, since the field is immutable",
            truncated_list(replaced.iter().map(typed_name), 3)
        )
    });
    let rollout =
        fix.edits.iter().find_map(|edit| crate::fixes::argo::rollout_above(edit.before.as_ref()?.metadata()));
    let side_effect = replaced.or(rollout.map(|rollout| {
        format!("{} then rolls out; if it has a workloadRef, edit that instead", typed_name(&rollout))
    }));
    let victims = truncated_list(fix.preempts.iter().map(|pod| name_from("", pod)), 5);
    let by = if fix.preempts.iter().all(|victim| victim.kind == "Pod") { "the scheduler" } else { "Kueue" };
    let result = sentences([
        benefit(cluster, fix),
        if victims.is_empty() { victims } else { format!("to make room, {by} preempts {victims}") },
    ]);
    FixWords { orders, costs, result, side_effect }
}

pub fn fix_risk(risk: &Risk) -> String {
    match risk {
        Risk::SystemNodes => "those nodes are kept for the cluster's own components".into(),
        Risk::ReservedNodes(Reserved::Accelerators) => {
            "the pod asks for no GPU, and would take room from the pods that need these nodes".into()
        }
        Risk::ReservedNodes(Reserved::Spot) => "the cloud can take a spot node away at any time".into(),
        Risk::Preempts => "it stops pods that are running now".into(),
        Risk::Gate => "the controller that set the gate has not let the pod go yet".into(),
        Risk::DeepCut(resource) => {
            format!("with less than half the {resource} that it asked for, the pod may starve")
        }
        Risk::EmptiedZone(zone) => format!("the new nodes would be in {zone}, the zone being emptied"),
        Risk::Autoscaled(name) => {
            format!("HorizontalPodAutoscaler {name} sets the replicas, and would set them back")
        }
        Risk::ManyChanges => "it takes many changes at once".into(),
    }
}

fn benefit(cluster: &Cluster, fix: &Fix) -> String {
    let would_run = |placed: usize, of: usize| match of {
        1 => "the pod would run".into(),
        2 if placed == of => "both pods would run".into(),
        _ if placed == of => format!("all {of} pods would run"),
        _ => format!("{placed} of the {of} pods would run"),
    };
    match &fix.benefit {
        Benefit::Pods { opens, placed, is_unfinished, awaits_disk, .. } => {
            let opens = match opens.len() {
                0 => None,
                1 | 2 => Some(format!("opens {}", node_names(cluster, opens, true))),
                n => Some(format!("opens {n} nodes")),
            };
            let placed = placed
                .filter(|(placed, of)| *placed > 0 && (*of > 1 || opens.is_none()))
                .map(|(placed, of)| would_run(placed, of));
            let unfinished = is_unfinished.then(|| "its rollout would not finish".into());
            let disk = awaits_disk.as_ref().map(|(holder, claim)| {
                format!(
                    "to start, it also needs pod {} to end, which holds the ReadWriteOnce claim {claim}",
                    holder.name
                )
            });
            opens.into_iter().chain(placed).chain(disk.or(unfinished)).join("; ")
        }
        Benefit::Unproved => String::new(),
        Benefit::Upgrade { cured } if cured.len() > 1 => {
            format!(
                "that clears the way for {}",
                truncated_list(cured.iter().map(|workload| name_from("", workload)), MAX_NAMED_WORKLOADS)
            )
        }
        Benefit::Upgrade { .. } => String::new(),
        Benefit::Nodes(0, _) => {
            "that removes this obstacle, but its node still has to stay for another cause".into()
        }
        Benefit::Nodes(_, 1) => "the node could then go".into(),
        Benefit::Nodes(freed, of) if freed == of => format!("each of the {of} nodes could then go"),
        Benefit::Nodes(freed, of) => format!("{freed} of the {of} nodes could then go"),
        Benefit::Audit(code) => String::from(match code {
            Code::NotEvictable => "a pod can then be evicted",
            Code::NodeLoss => "it then survives the loss of any node",
            Code::ZoneLoss => "it then survives the loss of any zone",
            _ => "its pods then come back",
        }),
        Benefit::Queue { verdict: QueueVerdict::Waits, .. } => {
            "it can then start, though it has to wait in its queue first".into()
        }
        Benefit::Queue { verdict: QueueVerdict::Unknown, .. } => {
            "that lifts this cause, though whether Kueue then admits it is unknown".into()
        }
        Benefit::Queue { placed: Some((0, _)), .. } => {
            "Kueue then admits it, but its pods have to wait for room on the nodes".into()
        }
        Benefit::Queue { placed: Some((placed, of)), .. } => {
            format!("Kueue then admits it, and {}", would_run(*placed, *of))
        }
        Benefit::Queue { .. } => "Kueue then admits it".into(),
        Benefit::Replicas(replicas) => would_run(*replicas, *replicas),
        Benefit::Rollout(rollout::Verdict::Delayed) => {
            "the rollout then finishes, though it waits for old pods to go".into()
        }
        Benefit::Rollout(_) => "the rollout then finishes without waiting".into(),
        Benefit::Drain { verdict, cured, uncured, .. } => {
            let names = |workloads: &[Ref]| truncated_list(workloads.iter().map(|one| name_from("", one)), 3);
            let only_restarts = fix.steps.iter().all(|step| step.action == Action::Restart);
            match verdict {
                drain::Verdict::Completes if only_restarts && uncured.is_empty() => {
                    "the drain then finishes with no outage".into()
                }
                drain::Verdict::Completes if only_restarts && !cured.is_empty() => {
                    let in_full = |workloads: &[Ref]| {
                        truncated_list(workloads.iter().map(full_title), MAX_NAMED_WORKLOADS)
                    };
                    format!(
                        "that spares {}, but there is still an outage of {}",
                        names(cured),
                        in_full(uncured)
                    )
                }
                drain::Verdict::Completes if !uncured.is_empty() => {
                    format!("every pod then runs again, but there is an outage of {}", names(uncured))
                }
                drain::Verdict::Completes => "every pod then runs again".into(),
                drain::Verdict::Strands => {
                    format!("that is not enough for {}, whose pods would still not run again", names(uncured))
                }
                drain::Verdict::Blocked | drain::Verdict::Refused => {
                    format!(
                        "that is not enough: a drain would still not finish, and trouble remains with {}",
                        names(uncured)
                    )
                }
            }
        }
    }
}
