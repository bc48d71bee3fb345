//! Finds what the user named, or says what they may have meant.

use itertools::Itertools;

use crate::{
    cli::Release,
    cluster::{Cluster, KindCoverage, NodeId, NodeSet, UnreadReason, spelling},
    error::{Error, Result},
    escape::argument,
    model::{Kind, LabelSelector, Ref, Text},
    sorting::Ordered,
    source::{ListScope, Source},
    words,
};

/// Fails, naming the permission, if a kind that the question is about could not be read.
pub fn readable(source: &Source, kind: Kind, scope: &ListScope) -> Result<()> {
    let KindCoverage::Only { namespaces, gap } = source.coverage().reach(kind) else { return Ok(()) };
    let place = match scope {
        ListScope::Namespace(namespace) if namespaces.contains(namespace) => return Ok(()),
        ListScope::Namespace(namespace) => format!(" in namespace {namespace}"),
        ListScope::Cluster if kind.is_namespaced() => " in all namespaces".into(),
        ListScope::Cluster => String::new(),
    };
    let resource = kind.resource();
    let (cause, remedy) = match (source.api(), gap) {
        (api, UnreadReason::Failed(why)) => (
            format!("{resource}{place} could not be listed: {why}"),
            if api.is_some() { super::RETRY } else { "save the snapshot again" }.into(),
        ),
        (Some(_), _) => (
            format!("you may not list {resource}{place}"),
            format!("ask a cluster administrator for permission to list {resource}"),
        ),
        (None, UnreadReason::Forbidden) => (
            format!("whoever saved the snapshot was not allowed to list {resource}{place}"),
            format!("save it again with permission to list {resource}"),
        ),
        (None, UnreadReason::NotRead) => (
            format!("the snapshot does not have the {resource}{place}"),
            "save a whole one with `kubectl placement snapshot FILE`".into(),
        ),
    };
    Err(match namespaces.first() {
        Some(known) => Error::new(cause, format!("use -n {}, or {remedy}", argument(known))),
        None => Error::new(cause, remedy),
    })
}

/// A mistyped namespace has no Pending pods, which must not pass for good news.
pub fn namespace(source: &mut Source, scope: &ListScope) -> Result<()> {
    let ListScope::Namespace(name) = scope else { return Ok(()) };
    let has_pods = source.objects().pods.within(name).next().is_some();
    if has_pods || name == "default" || namespaces_in(source).contains(name) {
        return Ok(());
    }
    source.require(ListScope::Cluster.of([Kind::Namespace]))?;
    let known = namespaces_in(source);
    if known.contains(name) || !source.coverage().knows_all(Kind::Namespace) {
        return Ok(());
    }
    let cause = match source.api() {
        Some(_) => format!("there is no namespace {name:?}"),
        None => format!("the snapshot has nothing in namespace {name:?}"),
    };
    Err(Error::new(cause, suggestion(name, &known)))
}

fn namespaces_in(source: &Source) -> Vec<Text> {
    let objects = source.objects();
    let in_use = Kind::ALL.iter().flat_map(|kind| objects.of_kind(*kind));
    let in_use = in_use.map(|object| object.metadata().namespace.clone()).dedup();
    in_use.chain(objects.namespaces.names()).filter(|name| !name.is_empty()).ordered().dedup().collect()
}

pub fn require_nodes(source: &mut Source) -> Result<()> {
    source.require(ListScope::Cluster.of([Kind::Node]))?;
    readable(source, Kind::Node, &ListScope::Cluster)
}

pub fn node(cluster: &Cluster, name: &str) -> Result<NodeId> {
    cluster.node_called(name).ok_or_else(|| {
        Error::new(format!("there is no node {name:?}"), suggestion(name, &cluster.nodes.names()))
    })
}

pub fn labelled_nodes(cluster: &Cluster, selector: &LabelSelector) -> Result<NodeSet> {
    let nodes = cluster.node_index.selected_by(selector);
    if !nodes.is_empty() {
        return Ok(nodes);
    }
    let mut next_step = "`kubectl get nodes --show-labels` lists their labels".to_owned();
    for (key, wanted) in selector.required_labels() {
        node_label(cluster, key)?;
        let values = cluster.nodes.iter().filter_map(|node| node.metadata.labels.get(key));
        let values = values.cloned().ordered().dedup().collect_vec();
        if !wanted.iter().any(|value| values.contains(value)) {
            next_step = format!("for {key}, {}", words::the_ones_that_exist(&values));
        }
    }
    Err(Error::new(format!("no node matches {selector}"), next_step))
}

/// Fails if no node has a label with this key.
pub fn node_label(cluster: &Cluster, key: &Text) -> Result<()> {
    let keys = cluster.node_index.label_keys().cloned().ordered().collect_vec();
    if keys.contains(key) {
        return Ok(());
    }
    let next_step = match spelling::closest_label_key(key, &keys) {
        Some(meant) => format!("did you mean {meant}?"),
        None => words::the_ones_that_exist(&keys),
    };
    Err(Error::new(format!("no node has the label {key}"), next_step))
}

/// The budget that `--assume-released` names. None for a webhook, and where budgets could not be read.
pub fn released_budget(cluster: &Cluster, release: &Release) -> Result<Option<Ref>> {
    let budgets = || cluster.budgets.iter().map(|budget| &budget.metadata);
    let full_name = |namespace: &Text, name: &Text| Text::from(format!("{namespace}/{name}"));
    let (Release::Budget { name, .. } | Release::Webhook(name)) = release;
    let namesake = budgets().find(|meta| meta.name == *name);
    let namesake = namesake.map(|meta| format!("did you mean {}?", full_name(&meta.namespace, name)));
    match release {
        // A webhook's name has dots. Without any it may still be a policy's, unless a budget has it.
        Release::Webhook(_) => match namesake.filter(|_| !name.contains('.')) {
            Some(meant) => Err(Error::new(format!("budget {name:?} is named without its namespace"), meant)),
            None => Ok(None),
        },
        Release::Budget { namespace, .. } => match cluster.budgets.get(namespace, name) {
            Some(budget) => Ok(Some(budget.metadata.reference())),
            None if !cluster.coverage.knows(Kind::PodDisruptionBudget, namespace) => Ok(None),
            None => {
                let written = full_name(namespace, name);
                let known = budgets().map(|meta| full_name(&meta.namespace, &meta.name)).collect_vec();
                let next_step = namesake.unwrap_or_else(|| suggestion(&written, &known));
                Err(Error::new(format!("there is no budget {written:?}"), next_step))
            }
        },
    }
}

fn suggestion(written: &str, names: &[Text]) -> String {
    match spelling::closest(written, names) {
        Some(meant) => format!("did you mean {meant}?"),
        None => words::the_ones_that_exist(names),
    }
}
