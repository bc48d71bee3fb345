//! `drain-simulate`, which turns the chosen nodes and flags into a maintenance plan.

use itertools::Itertools;

use super::{
    driver::{self, Asked, Command},
    lookup, pick, what_if,
};
use crate::{
    analysis::{
        drain::{DrainResult, Pace, Plan},
        needs,
    },
    cli::{DrainRequest, NodeChoice, Release, Settings},
    cluster::{Cluster, NodeId},
    error::{Error, Result},
    findings::{Conclusion, Finding, Outcome},
    fixes::{self, Fixes},
    model::Kind,
    report::{Answer, DrainReport},
    sorting::Ordered,
    source::{ListScope, Source, SourceOptions},
};

/// Reads the nodes and their pods.
pub(super) fn open(options: &SourceOptions) -> Result<Source> {
    let mut source = Source::open(options)?;
    driver::fetch(&mut source, needs::to_drain())?;
    lookup::require_nodes(&mut source)?;
    // One namespace's pods may still show a block.
    if source.objects().pods.is_empty() {
        lookup::readable(&source, Kind::Pod, &ListScope::Cluster)?;
    }
    Ok(source)
}

pub fn run(request: DrainRequest) -> Result<Outcome> {
    let mut source = open(&request.source)?;
    let (cluster, _) = what_if::cluster(&mut source, &request.settings.what_if)?;
    let Some(nodes) = chosen_nodes(&cluster, &request.nodes, &request.plan.pace)? else {
        return Ok(Outcome::Clear);
    };
    let mut plan = Plan { nodes, ..request.plan };
    if let Pace::Each(Some(key)) = &plan.pace {
        lookup::node_label(&cluster, key)?;
    }
    for release in &request.releases {
        plan.released.budgets.extend(lookup::released_budget(&cluster, release)?);
        if let Release::Webhook(name) = release {
            plan.released.admission.push(name.clone());
        }
    }
    driver::run(source, plan, &request.settings)
}

impl Command for Plan {
    type Fixes = Fixes;

    fn search_fixes(&self, asked: &Asked<DrainResult>, _: &Settings) -> (Fixes, Vec<Finding>) {
        let fixes = fixes::for_drain(&asked.cluster, self, &asked.answer);
        let cut_short = fixes::cut_short([("this maintenance".into(), &fixes)]);
        (fixes, Vec::from_iter(cut_short))
    }

    fn report<'a>(
        &'a self,
        asked: &'a Asked<DrainResult>,
        fixes: &'a Self::Fixes,
        conclusion: &'a Conclusion,
        settings: &'a Settings,
    ) -> impl Answer + 'a {
        let Asked { cluster, answer: found, .. } = asked;
        DrainReport {
            cluster,
            plan: self,
            found,
            fixes,
            is_inconclusive: !conclusion.is_conclusive,
            shell: &settings.shell,
        }
    }
}

/// None if the user left the list.
pub(super) fn chosen_nodes(
    cluster: &Cluster,
    choice: &NodeChoice,
    pace: &Pace,
) -> Result<Option<Vec<NodeId>>> {
    let by_name = |node: &NodeId| cluster.node_name(*node).clone();
    let nodes = match choice {
        NodeChoice::Named(names) => {
            let node = |name: &String| {
                lookup::node(cluster, name).map_err(|error| {
                    let is_label = cluster.node_index.label_keys().any(|key| key == name);
                    match pace {
                        Pace::Each(None) if is_label => {
                            Error::new(error.cause, format!("did you mean --each={name}?"))
                        }
                        _ => error,
                    }
                })
            };
            names.iter().map(node).process_results(|nodes| nodes.unique().collect())?
        }
        NodeChoice::Labelled(selector) => {
            lookup::labelled_nodes(cluster, selector)?.iter().ordered_by_key(by_name).collect()
        }
        _ if cluster.all_nodes().is_empty() => {
            return Err(Error::new("the cluster has no nodes", "check that --context names the right one"));
        }
        // An added node is lost with its zone, but it needs no maintenance of its own.
        NodeChoice::All if matches!(pace, Pace::Each(Some(_))) => {
            cluster.all_nodes().iter().ordered_by_key(by_name).collect()
        }
        NodeChoice::All => {
            cluster.all_nodes().clone().minus(&cluster.pretended).iter().ordered_by_key(by_name).collect()
        }
        NodeChoice::Ask(prompt) => return pick::nodes(prompt, cluster),
    };
    Ok(Some(nodes))
}
