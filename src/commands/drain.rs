//! `drain-simulate`: read what bears on the nodes' pods, play the maintenance, and let webhooks have their say.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;

use super::{
    Outcome, evictions, explain::SURROUNDINGS, lookup, origin, pick, print, require_answers, what_if,
};
use crate::{
    analysis::drain::{self, Pace, Plan, Verdict},
    cli::{DrainRequest, NodeChoice, Release},
    cluster::{Cluster, NodeId},
    error::{Error, Result},
    model::{Kind, Pod, Text},
    report::{DrainReport, Report},
    source::{ListScope, Source},
};

/// Small enough that one list of the whole cluster is quicker than one for each namespace.
const ADMISSION: [Kind; 5] = [
    Kind::HorizontalPodAutoscaler,
    Kind::ResourceQuota,
    Kind::LimitRange,
    Kind::Service,
    Kind::ServiceAccount,
];

/// Beyond this many namespaces, a kind of workload is listed for the whole cluster.
const MAX_NAMESPACES: usize = 40;

pub fn run(request: DrainRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    source.require(ListScope::Cluster.of(SURROUNDINGS.into_iter().chain(ADMISSION)))?;
    lookup::require_nodes(&mut source)?;
    // One namespace's pods may still show a block.
    if source.objects().pods.is_empty() {
        lookup::readable(&source, Kind::Pod, &ListScope::Cluster)?;
    }
    source.require_autoscaler_status()?;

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
    let (cluster, pretended, mut found) = loop {
        require_owners(&mut source, &namespaces)?;
        let (cluster, pretended) = what_if::cluster(&mut source, &request.what_if)?;
        let found = drain::simulate(&cluster, &plan);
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
    if !asked.denied.is_empty() {
        plan.denied = asked.denied;
        found = drain::simulate(&cluster, &plan);
    }

    let findings = DrainReport { cluster: &cluster, plan: &plan, found: &found, shell: &request.shell };
    let is_inconclusive = findings.is_inconclusive();
    let mut report = Report {
        source: origin(&source, asked.answered),
        pretended,
        autoscaler: findings.autoscaler(),
        warnings: [findings.warnings(), assumed].concat(),
        not_checked: [findings.not_checked(), asked.not_checked].concat(),
        failed_on: Vec::new(),
        findings,
    };
    print(&mut report, Some(&source), &request.gate, request.view)?;
    let blocks = found.verdict() != Verdict::Completes;
    require_answers(&source, blocks)?;
    Outcome::of(&report, blocks, is_inconclusive)
}

/// None if the user left the list.
fn chosen_nodes(cluster: &Cluster, choice: &NodeChoice, pace: &Pace) -> Result<Option<Vec<NodeId>>> {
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
            names.iter().unique().map(node).try_collect()?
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

/// Lists the kinds that own pods in these namespaces: a budget counts pods on other nodes too.
fn require_owners(source: &mut Source, namespaces: &BTreeSet<Text>) -> Result<()> {
    let pods = &source.objects().pods;
    let most = MAX_NAMESPACES.min(pods.namespaces().count() / 2);
    let owners = namespaces.iter().flat_map(|namespace| {
        let kinds = pods.within(namespace).flat_map(|pod| owner_kinds(pod)).unique();
        kinds.map(move |kind| (kind, ListScope::Namespace(namespace.clone())))
    });
    let wanted = owners.into_group_map().into_iter().flat_map(|(kind, scopes)| {
        let scopes = if scopes.len() > most { vec![ListScope::Cluster] } else { scopes };
        scopes.into_iter().map(move |scope| (kind, scope))
    });
    source.require(wanted.collect_vec())?;

    let cluster = source.cluster();
    let may_be_placed = |pod: &&Arc<Pod>| !pod.is_bound() || namespaces.contains(&pod.metadata.namespace);
    let uses_devices = cluster.pods.iter().filter(may_be_placed).any(|pod| {
        let template = cluster.controller_of(&pod.metadata).map(|owner| &owner.spec.template.spec);
        cluster.may_use_devices(&pod.spec) || template.is_some_and(|spec| cluster.may_use_devices(spec))
    });
    source.require(ListScope::Cluster.of(uses_devices.then_some(Kind::DEVICES).into_iter().flatten()))
}

fn owner_kinds(pod: &Pod) -> impl Iterator<Item = Kind> + use<> {
    let direct = pod.metadata.controller_ref().and_then(|owner| owner.known_kind());
    let above = match direct {
        Some(Kind::ReplicaSet) => Some(Kind::Deployment),
        Some(Kind::Job) => Some(Kind::CronJob),
        _ => None,
    };
    direct.filter(|kind| Kind::WORKLOADS.contains(kind)).into_iter().chain(above)
}
