//! Pods and workloads, named as kubectl names them.

use crate::{
    cluster::spelling,
    error::{Error, Result},
    model::{Kind, Text},
};

const TYPES: [(Kind, Option<&str>); 8] = [
    (Kind::Pod, Some("po")),
    (Kind::Deployment, Some("deploy")),
    (Kind::ReplicaSet, Some("rs")),
    (Kind::StatefulSet, Some("sts")),
    (Kind::DaemonSet, Some("ds")),
    (Kind::Job, None),
    (Kind::CronJob, Some("cj")),
    (Kind::ReplicationController, Some("rc")),
];

#[derive(Clone, Debug, PartialEq)]
pub struct SubjectName {
    pub kind: Kind,
    pub name: Text,
}

/// Takes `POD...`, `TYPE/NAME...` and `TYPE NAME...`. A lone word is a pod's name, whatever it spells.
pub fn parse(words: &[String]) -> Result<Vec<SubjectName>> {
    if let [first, names @ ..] = words
        && let Some(kind) = kind_of(first)
        && !names.is_empty()
        && !names.iter().any(|name| name.contains('/'))
    {
        return names.iter().map(|name| named(kind, name)).collect();
    }
    let one = |word: &String| match word.split_once('/') {
        Some((written, name)) => named(kind_of(written).ok_or_else(|| unknown_type(written, name))?, name),
        None => named(Kind::Pod, word),
    };
    words.iter().map(one).collect()
}

fn named(kind: Kind, name: &str) -> Result<SubjectName> {
    if name.is_empty() || name.contains('/') {
        let cause = format!("{name:?} is not the name of a {}", kind.name());
        return Err(Error::new(cause, "write POD or TYPE/NAME, and give the namespace with -n"));
    }
    Ok(SubjectName { kind, name: name.into() })
}

fn spellings() -> impl Iterator<Item = (String, Kind)> {
    TYPES.into_iter().flat_map(|(kind, short)| {
        let words = [kind.name().to_lowercase(), kind.plural().into()];
        words.into_iter().chain(short.map(String::from)).map(move |word| (word, kind))
    })
}

/// Also takes a group, as in `deployment.apps` and `deployments.v1.apps`.
pub(super) fn kind_of(written: &str) -> Option<Kind> {
    let written = written.to_lowercase();
    let (word, group) = written.split_once('.').unwrap_or((&written, ""));
    let (_, kind) = spellings().find(|(spelling, _)| spelling == word)?;
    let own_group = kind.api_version().split_once('/').map_or("", |(group, _)| group);
    (group.is_empty() || group.trim_start_matches("v1.") == own_group).then_some(kind)
}

fn unknown_type(written: &str, name: &str) -> Error {
    let next_step = match spelling::closest(written, spellings().map(|(word, _)| word)) {
        Some(meant) => format!("did you mean {meant}/{name}?"),
        None => "name a pod, deployment, replicaset, statefulset, daemonset, job or cronjob, \
                 and give the namespace with -n"
            .into(),
    };
    Error::new(format!("{written:?} is not a type of pod or workload"), next_step)
}
