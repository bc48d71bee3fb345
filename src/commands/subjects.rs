//! Finds the pods, workloads and owners that were asked about, by any name that a report prints.

use itertools::Itertools;

use super::lookup::{self, readable};
use crate::{
    analysis::{
        explain::{Scope, Subject},
        needs,
    },
    cli::{Selection, SubjectName},
    cluster::spelling,
    error::{Error, Result},
    escape::argument,
    model::{Kind, Object, Ref, Text},
    sorting::Ordered,
    source::{ListScope, Source},
    words,
};

/// Reads the pods and workloads that the question is about.
pub fn scope(source: &mut Source, request: &Selection) -> Result<Scope> {
    let mut namespace = (!request.all_namespaces).then(|| source.namespace().clone());
    let listed = namespace.clone().map_or(ListScope::Cluster, ListScope::Namespace);
    require(source, &listed)?;
    // `NAMESPACE/NAME` needs nothing of the current namespace.
    if request.subjects.is_empty() || request.subjects.iter().any(|name| name.kind.is_some()) {
        readable(source, Kind::Pod, &listed)?;
        lookup::namespace(source, &listed)?;
    }
    let mut subjects = Vec::new();
    for name in &request.subjects {
        subjects.extend(find(source, name, &listed)?);
    }
    if namespace.is_some() {
        let homes = subjects.iter().map(|subject| subject.reference().namespace);
        match &homes.filter(|home| !home.is_empty()).unique().collect_vec()[..] {
            [] => {}
            [home] => namespace = Some(home.clone()),
            _ => namespace = None,
        }
    }
    Ok(Scope { namespace, selector: request.selector.clone(), subjects })
}

/// Reads the pods and workloads in the namespaces of these objects.
pub fn require_namespaces(source: &mut Source, objects: &[Ref]) -> Result<()> {
    let mut homes = objects.iter().map(|object| &object.namespace).unique();
    homes.try_for_each(|home| require(source, &ListScope::Namespace(home.clone())))
}

/// Reads the pods and the workloads of every kind.
pub fn require(source: &mut Source, scope: &ListScope) -> Result<()> {
    source.require(scope.of([Kind::Pod]).chain(scope.of(Kind::built_in_workloads())))?;
    let custom = needs::custom_workloads(source.objects(), scope.namespace());
    source.require(scope.of(custom.into_iter().map(|(kind, _)| kind).unique()))
}

/// Across all namespaces, several may have one name.
fn find(source: &mut Source, wanted: &SubjectName, scope: &ListScope) -> Result<Vec<Subject>> {
    let is_of_type = |one: &Ref| wanted.is_type_of(one);
    let mut found = called(source, &wanted.name, scope, &is_of_type);
    if found.is_empty() && wanted.kind.is_none() {
        // A Ray job that Kueue holds owns nothing but its Workload.
        source.require(scope.of([Kind::KueueWorkload]))?;
        found = called(source, &wanted.name, scope, &is_of_type);
    }
    if !found.is_empty() {
        return Ok(found);
    }
    let error = not_found(source, wanted, scope);
    let Some(home) = wanted.as_namespace() else { return Err(error) };
    let there = ListScope::Namespace(home.clone());
    require(source, &there)?;
    let found = called(source, &wanted.name, &there, &|_| true);
    if !found.is_empty() {
        return readable(source, Kind::Pod, &there).map(|()| found);
    }
    if wanted.kind.is_some() {
        return Err(error);
    }
    let others = everything(source, &there).collect_vec();
    if others.is_empty() {
        readable(source, Kind::Pod, scope)?;
        return Err(error);
    }
    let cause = format!("there is no pod or workload {:?} in namespace {home}", wanted.name);
    Err(Error::new(
        cause,
        match meant(&wanted.name, &others) {
            Some(meant) => format!("did you mean {home}/{}?", meant.name),
            None => format!("`kubectl get all -n {}` lists them", argument(home)),
        },
    ))
}

fn within<'a>(source: &'a Source, scope: &'a ListScope) -> impl Iterator<Item = Object> + 'a {
    let kinds = Kind::WORKLOADS.into_iter().chain([Kind::Pod]);
    let objects = kinds.flat_map(move |kind| source.objects().of_kind(kind));
    objects.filter(move |object| {
        scope.namespace().is_none_or(|namespace| object.metadata().namespace == *namespace)
    })
}

/// The controllers that pods and workloads name, and that were not read themselves.
fn owners<'a>(source: &'a Source, scope: &'a ListScope) -> impl Iterator<Item = Ref> + 'a {
    let queued =
        source.objects().kueue_workloads.iter().filter_map(|workload| workload.metadata.controller_ref());
    let queued = queued.filter(|owner| {
        owner.is_custom() && scope.namespace().is_none_or(|namespace| owner.namespace == *namespace)
    });
    let owners = within(source, scope).filter_map(|object| object.metadata().controller_ref()).chain(queued);
    owners.filter(move |owner| source.objects().workload(owner).is_none()).unique()
}

fn everything<'a>(source: &'a Source, scope: &'a ListScope) -> impl Iterator<Item = Ref> + 'a {
    owners(source, scope).chain(within(source, scope).map(|object| object.metadata().reference()))
}

fn called(
    source: &Source,
    name: &Text,
    scope: &ListScope,
    is_of_type: &dyn Fn(&Ref) -> bool,
) -> Vec<Subject> {
    let objects = within(source, scope).filter(|object| object.metadata().name == *name);
    let objects = objects.filter_map(|object| match object {
        Object::Pod(pod) => Some(Subject::Pod(pod)),
        other => other.workload().map(Subject::Workload),
    });
    let owners = owners(source, scope).filter(|owner| owner.name == *name).map(Subject::Owner);
    objects.chain(owners).filter(|subject| is_of_type(&subject.reference())).collect()
}

fn not_found(source: &Source, wanted: &SubjectName, scope: &ListScope) -> Error {
    let SubjectName { kind, prefix, name } = wanted;
    let place =
        scope.namespace().map_or("any namespace".into(), |namespace| format!("namespace {namespace}"));
    let others = everything(source, scope).ordered_by_key(|one| !wanted.is_type_of(one)).collect_vec();
    let meant = meant(name, &others).map(|meant| format!("did you mean {}?", words::typed_name(meant)));
    let Some(kind) = *kind else {
        let cause = format!("no pod or workload in {place} belongs to {prefix}/{name}");
        let fallback = || "write POD, TYPE/NAME or NAMESPACE/NAME; -n picks another namespace".to_owned();
        return Error::new(cause, wanted.type_meant().or(meant).unwrap_or_else(fallback));
    };
    if let Err(unread) = readable(source, kind, scope) {
        return unread;
    }
    let homes = source.namespaces_with(kind, name);
    let next_step = match (homes.first(), meant, scope.namespace()) {
        (Some(first), ..) => {
            format!("it is in namespace {}: add -n {}", words::truncated_list(&homes, 3), argument(first))
        }
        (None, Some(meant), _) => meant,
        (None, None, Some(namespace)) => {
            format!(
                "`kubectl get {} -n {}` lists them; -n picks another namespace",
                kind.plural(),
                argument(namespace)
            )
        }
        (None, None, None) => format!("`kubectl get {} -A` lists them", kind.plural()),
    };
    Error::new(format!("there is no {} {name:?} in {place}", kind.name().to_lowercase()), next_step)
}

fn meant<'a>(name: &Text, others: &'a [Ref]) -> Option<&'a Ref> {
    let called = |name: &str| others.iter().find(|other| other.name == name);
    let close = || called(spelling::closest(name, others.iter().map(|other| &other.name))?);
    called(name).or_else(close).or_else(|| others.iter().find(|other| other.name.starts_with(name.as_str())))
}
