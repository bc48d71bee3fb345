//! `drain-simulate`: read what bears on the nodes' pods, play the maintenance, and let webhooks have their say.

use std::{collections::BTreeSet, mem::ManuallyDrop};

use itertools::Itertools;

use super::{
    Outcome, evictions, fetch, fetch_owners, lookup, origin, pick, print, replacements, require,
    require_answers, what_if,
};
use crate::{
    analysis::{
        drain::{self, Pace, Plan, Verdict},
        needs,
    },
    cli::{DrainRequest, NodeChoice, Release},
    cluster::{Cluster, NodeId},
    error::{Error, Result},
    fixes,
    model::{Kind, Text},
    report::{DrainReport, Mode, Report},
    source::{ListScope, Source, spinner},
};

pub fn run(request: DrainRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    fetch(&mut source, needs::to_drain())?;
    lookup::require_nodes(&mut source)?;
    // One namespace's pods may still show a block.
    if source.objects().pods.is_empty() {
        lookup::readable(&source, Kind::Pod, &ListScope::Cluster)?;
    }

    let real = source.cluster();
    let Some(nodes) = chosen_nodes(&real, &request.nodes, &request.plan.pace)? else {
        return Ok(Outcome::Clear);
    };
    if let Pace::Each(Some(key)) = &request.plan.pace {
        lookup::node_label(&real, key)?;
    }
    let released = request.releases.iter().map(|release| lookup::released_budget(&real, release));
    let mut plan = Plan { nodes, released: released.flatten_ok().try_collect()?, ..request.plan };

    let on_nodes = plan.nodes.iter().flat_map(|node| real.pod_index.on_node(real.node_name(*node)));
    let mut namespaces: BTreeSet<Text> = on_nodes.map(|pod| pod.metadata.namespace.clone()).collect();
    let (mut cluster, pretended, mut found) = loop {
        fetch_owners(&mut source, &namespaces)?;
        let (cluster, pretended) = what_if::cluster(&mut source, &request.what_if)?;
        let found = spinner::during("Simulating", || drain::simulate(&cluster, &plan));
        // Only now is it known whose pods are preempted, and need replacing in turn.
        let known = namespaces.len();
        let victims = found.steps.iter().flat_map(|step| &step.preempted);
        namespaces.extend(victims.map(|victim| victim.pod.metadata.namespace.clone()));
        if namespaces.len() == known || source.api().is_none() {
            break (cluster, pretended, found);
        }
    };

    let api = source.api().filter(|_| !request.reads_only && evictions::are_tried(&plan));
    let mut asked = api.map(|api| evictions::ask(api, &found)).unwrap_or_default();
    let webhooks = request.releases.iter().filter_map(|release| match release {
        Release::Webhook(name) => Some(name),
        Release::Budget { .. } => None,
    });
    let assumed = webhooks.unique().map(|name| asked.release(name)).collect_vec();
    let tried = api.map(|api| replacements::ask(api, &mut cluster, found.replaced())).unwrap_or_default();
    let is_answered = tried.answered && asked.not_checked.is_empty();
    if !asked.denied.is_empty() || !cluster.samples.is_empty() {
        plan.denied = asked.denied;
        found = spinner::during("Simulating", || drain::simulate(&cluster, &plan));
    }

    drain::ask_autoscalers(&cluster, &plan, &mut found);
    // The process is about to end, and freeing the steps of a large drain takes long.
    let (cluster, plan, found) = (&cluster, &plan, &*ManuallyDrop::new(found));
    let (fixes, is_inconclusive) = (
        &spinner::during("Searching for fixes", || fixes::for_drain(cluster, plan, found)),
        needs::is_drain_inconclusive(cluster, plan, found),
    );
    let answer = DrainReport { cluster, plan, found, fixes, is_inconclusive, shell: &request.shell };
    let warnings = answer.warnings(drain::risks(cluster, plan, found));
    let mut report = Report {
        source: origin(&source, asked.answered),
        pretended,
        autoscaler: answer.autoscaler(),
        findings: [warnings, assumed, answer.not_checked(), asked.not_checked, tried.not_checked].concat(),
        failed_on: Vec::new(),
        answer,
    };
    print(&mut report, Some(&source), &request.gate, request.view)?;
    let blocks = found.verdict() != Verdict::Completes;
    require_answers(&source, blocks)?;
    require(request.require, if is_answered { Mode::Server } else { Mode::Cluster })?;
    Outcome::of(blocks, is_inconclusive, &report.findings, &report.failed_on)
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
            lookup::labelled_nodes(cluster, selector)?.iter().sorted_by_key(by_name).collect()
        }
        _ if cluster.all_nodes().is_empty() => {
            return Err(Error::new("the cluster has no nodes", "check that --context names the right one"));
        }
        NodeChoice::All => cluster.all_nodes().iter().sorted_by_key(by_name).collect(),
        NodeChoice::Ask(prompt) => return pick::nodes(prompt, cluster),
    };
    Ok(Some(nodes))
}
