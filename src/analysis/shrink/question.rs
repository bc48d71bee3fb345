//! `shrink` as a question.

use itertools::Itertools;

use super::{NodeFinding, Shrinking, candidates, judge, together};
use crate::{
    analysis::{
        Question, drain,
        dry_runs::DryRuns,
        needs::{self, Need},
        unknowns,
    },
    cluster::{Cluster, NodeId},
    findings::{Bearing, Code, Finding, Findings, Severity},
    model::Kind,
    simulation::{RemovalBlocker, RemovalVerdict, UnknownInput},
    sorting::Ordered,
    words::{self, Blocker},
};

pub struct ShrinkQuestion {
    pub nodes: Vec<NodeId>,
    /// The words that chose the nodes, so that a report can say how to ask again.
    pub arguments: Vec<String>,
}

impl Question for ShrinkQuestion {
    type Answer = Shrinking;

    fn needs(&self, cluster: &Cluster) -> Vec<Need> {
        needs::to_move_any(cluster)
    }

    fn ask(&mut self, cluster: &mut Cluster, _: &DryRuns) -> Shrinking {
        let (nodes, assumptions) = judge(cluster, &self.nodes);
        Shrinking { together: together::find(cluster, &nodes), nodes, assumptions }
    }

    /// No verdict blocks, but `--fail-on` can list a cause, or that a node can go.
    fn findings(&self, cluster: &Cluster, found: &Shrinking) -> Findings {
        let causes = found.nodes.iter().flat_map(|node| &node.removal.keeps);
        let codes = causes.filter_map(|cause| Code::named(cause.code()));
        let codes = codes.chain((!found.together.removable.is_empty()).then_some(Code::Removable));
        Findings {
            entries: [warnings(cluster, found), not_checked(cluster, found)].concat(),
            in_answer: codes.unique().map(|code| Finding::new(Severity::Note, code, "")).collect(),
            ..Findings::default()
        }
    }
}

/// What would be lost with a node that nothing keeps, and then what the drain of the set would warn of.
fn warnings(cluster: &Cluster, found: &Shrinking) -> Vec<Finding> {
    let losses = found.nodes.iter().flat_map(|node| node.losses.iter().map(move |loss| (node, loss)));
    let losses = losses.map(|(NodeFinding { node, removal, .. }, loss)| {
        let Blocker { message, objects, .. } = words::keeps(cluster, *node, removal, loss);
        let name = cluster.node_name(*node);
        let message = match (removal.by, removal.verdict()) {
            (None, _) => format!("nothing keeps {name}, but {message}"),
            (_, RemovalVerdict::Unknown) => format!("the autoscaler may remove {name}, though {message}"),
            _ => format!("the autoscaler would remove {name}, though {message}"),
        };
        let code =
            if matches!(loss, RemovalBlocker::JobFails(_)) { Code::JobFails } else { Code::LocalVolume };
        Finding::warning(code, message, [cluster.node(*node).metadata.reference()].into_iter().chain(objects))
    });
    let of_drain =
        found.together.drain.iter().flat_map(|(plan, drained)| drain::warnings(cluster, plan, drained));
    // Lost data comes before a passing outage.
    losses.chain(of_drain.ordered_by_key(|warning| warning.code != Code::EmptyDir)).collect()
}

fn not_checked(cluster: &Cluster, found: &Shrinking) -> Vec<Finding> {
    let steps = found.together.drain.iter().flat_map(|(_, drained)| &drained.steps);
    let assumptions = [&found.assumptions].into_iter().chain(steps.map(|step| &step.assumptions));
    let of_any_node = [Kind::Node, Kind::Pod, Kind::PersistentVolume, Kind::PodDisruptionBudget];
    let needs = of_any_node.map(|kind| ((kind, None), Bearing::Decisive));
    let mut entries = unknowns::of(cluster, &assumptions.collect(), needs.into());
    entries.extend(unknowns::in_node_updates(cluster, &found.together.removable));

    let undecided = found.nodes.iter().filter(|node| node.removal.verdict() == RemovalVerdict::Unknown);
    let causes = undecided.filter_map(|node| node.removal.doubt.as_ref());
    // The entries above name unread pods and volumes.
    let of_autoscaler =
        causes.filter(|cause| !matches!(cause, UnknownInput::UnseenPods | UnknownInput::UnseenVolumes));
    entries.extend(of_autoscaler.unique().map(|cause| {
        let message = format!("what the autoscaler would remove: {}", words::doubt(None, cause));
        Finding::not_checked(Code::Autoscaler, message)
    }));
    entries.extend(candidates::differences(cluster, &found.nodes));
    if found.together.is_cut_short {
        let message = "whether still more nodes can go together: the search stopped at its limit";
        entries.push(Finding::not_checked(Code::LimitReached, message));
    }
    entries
}
