//! Pods and workloads, named as kubectl names them.

use crate::{
    cluster::spelling,
    error::{Error, Result},
    model::{Kind, LabelSelector, Ref, Text},
    source::{Location, SourceOptions},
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
    /// None where only the cluster can tell what `prefix` is: an operator's kind, or a namespace.
    pub kind: Option<Kind>,
    /// What stands before the slash.
    pub prefix: Text,
    pub name: Text,
}

impl SubjectName {
    pub fn is_type_of(&self, object: &Ref) -> bool {
        let written = self.prefix.to_lowercase();
        let (word, group) = written.split_once('.').unwrap_or((&written, ""));
        let kind = object.kind.to_lowercase();
        let (own_group, version) = object.api_version.split_once('/').unwrap_or_default();
        let is_spelled = matches!(word.strip_prefix(&kind), Some("" | "s" | "es"))
            && (group.is_empty() || group == own_group || group == format!("{version}.{own_group}"));
        is_spelled || self.kind.is_some_and(|named| object.known_kind() == Some(named))
    }

    /// The prefix, if a namespace could be called that.
    pub fn as_namespace(&self) -> Option<&Text> {
        let is_label = self.prefix.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-');
        (is_label && !self.prefix.is_empty()).then_some(&self.prefix)
    }

    /// The next step, if the prefix is a built-in type with a typo.
    pub fn type_meant(&self) -> Option<String> {
        let meant = spelling::closest(self.prefix.as_str(), spellings().map(|(word, _)| word))?;
        Some(format!("did you mean {meant}/{}?", self.name))
    }
}

/// The pods and workloads that a question is about.
pub struct Selection {
    pub subjects: Vec<SubjectName>,
    pub all_namespaces: bool,
    pub selector: Option<LabelSelector>,
}

#[derive(Debug, clap::Args)]
pub(super) struct SelectionFlags {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only pods and workloads with these labels, such as app=web,tier!=cache
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,
}

impl Selection {
    pub(super) fn new(
        words: &[String],
        SelectionFlags { all_namespaces, selector }: SelectionFlags,
        source: &SourceOptions,
    ) -> Result<Self> {
        let subjects = parse(words)?;
        if !subjects.is_empty() && selector.is_some() {
            return Err(Error::new(
                "names and --selector each choose what to ask about",
                "leave out one of them",
            ));
        }
        let whole_demo =
            matches!(source.location, Location::Demo) && source.namespace.is_none() && subjects.is_empty();
        Ok(Self { subjects, all_namespaces: all_namespaces || whole_demo, selector })
    }
}

/// Takes `POD...`, `TYPE/NAME...`, `NAMESPACE/NAME...` and `TYPE NAME...`. A lone word is a pod's name, whatever it spells.
pub fn parse(words: &[String]) -> Result<Vec<SubjectName>> {
    if let [first, names @ ..] = words
        && let Some(kind) = kind_of(first)
        && !names.is_empty()
        && !names.iter().any(|name| name.contains('/'))
    {
        return names.iter().map(|name| named(Some(kind), "", name)).collect();
    }
    let one = |word: &String| match word.split_once('/') {
        Some((written, name)) => named(kind_of(written), written, name),
        None => named(Some(Kind::Pod), "", word),
    };
    words.iter().map(one).collect()
}

fn named(kind: Option<Kind>, prefix: &str, name: &str) -> Result<SubjectName> {
    if name.is_empty() || name.contains('/') {
        let cause = format!("{name:?} is not the name of a {}", kind.map_or("workload", Kind::name));
        return Err(Error::new(cause, "write POD or TYPE/NAME, and give the namespace with -n"));
    }
    Ok(SubjectName { kind, prefix: prefix.into(), name: name.into() })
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
    let own_group = Ref::group_of(kind.api_version());
    (group.is_empty() || group.trim_start_matches("v1.") == own_group).then_some(kind)
}
