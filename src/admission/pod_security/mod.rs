//! The PodSecurity plugin: the level that a namespace enforces, and the checks that a pod fails under it.

mod baseline;
mod restricted;
mod subject;

use std::{fmt, sync::Arc};

pub use baseline::unsafe_sysctls;
use itertools::Itertools;
use subject::Subject;

use super::Refusal;
use crate::{
    cluster::{Cluster, Sample},
    model::{Kind, Meta, Pod, Ref, Text, Workload},
};

pub const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const ENFORCE_VERSION: &str = "pod-security.kubernetes.io/enforce-version";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Baseline,
    Restricted,
}

/// A level, as one release defined it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standard {
    pub level: Level,
    /// None is `latest`.
    pub minor: Option<u32>,
}

/// One failed check. Its name and detail are the API server's words.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub check: &'static str,
    pub detail: String,
    /// The first field at fault.
    pub path: String,
    /// What cures it, unless the pod asks outright for what is forbidden.
    pub cure: Option<Setting>,
}

/// What `restricted` wants every pod to state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    NoPrivilegeEscalation,
    DropAllCapabilities,
    RunAsNonRoot,
    DefaultSeccomp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violations {
    pub standard: Standard,
    /// In the API server's order. Never empty.
    pub failed: Vec<Violation>,
}

/// The minor of a label such as `v1.30`.
pub fn pinned_minor(label: &str) -> Option<u32> {
    let digits = label.strip_prefix("v1.")?;
    digits.parse().ok().filter(|minor: &u32| minor.to_string() == digits)
}

impl Standard {
    /// None for `privileged`. The API server takes a label that it cannot read for the strictest.
    pub fn enforced_in(cluster: &Cluster, namespace: &str) -> Option<Self> {
        let labels = &cluster.namespaces.named(namespace)?.metadata.labels;
        let level = match labels.get(ENFORCE)?.as_str() {
            "privileged" => return None,
            "baseline" => Level::Baseline,
            _ => Level::Restricted,
        };
        Some(Self { level, minor: labels.get(ENFORCE_VERSION).and_then(|label| pinned_minor(label)) })
    }
}

fn violations(cluster: &Cluster, pod: &Pod) -> Option<Violations> {
    let standard = Standard::enforced_in(cluster, &pod.metadata.namespace)?;
    let subject = Subject::new(cluster, pod, standard);
    let restricted = restricted::CHECKS.iter().filter(|_| standard.level == Level::Restricted);
    let failed = baseline::CHECKS.iter().chain(restricted).filter_map(|check| check(&subject)).collect_vec();
    (!failed.is_empty()).then_some(Violations { standard, failed })
}

pub(super) fn check(cluster: &Cluster, pod: &Pod) -> Option<Refusal> {
    let found = violations(cluster, pod)?;
    let owner = cluster.owner_or_self(&pod.metadata);
    // Where a dry run was refused in other words, a webhook has changed the pod, and the server knows better.
    let is_quoted =
        matches!(cluster.samples.get(&owner), Some(Sample::Refused(said)) if said.contains(OPENING));
    (!is_quoted && !cluster.exempt_from_pod_security.contains_key(&owner))
        .then(|| Refusal::PodSecurity(found.into()))
}

/// Whether a level applies to the pod, but the snapshot left out what it reads.
pub fn is_unchecked(cluster: &Cluster, pod: &Pod) -> bool {
    Standard::enforced_in(cluster, &pod.metadata.namespace).is_some()
        && pod.spec.all_containers().any(|(_, container)| !subject::has_security_fields(cluster, container))
}

/// Stores the server's answer to a dry run of a workload's pod, unless it only repeats what is computed here:
/// a quoted refusal would outlast any fix. Exemptions are in a file of the server's, and show only in this way.
pub fn record_dry_run(cluster: &mut Cluster, name: Ref, workload: &Workload, answer: Result<Arc<Pod>, Text>) {
    let template = workload.template();
    let sample = match answer {
        Ok(pod) => {
            if violations(cluster, &pod).is_some() {
                cluster.exempt_from_pod_security.insert(name.clone(), ());
            }
            Sample::Admitted { pod, template: template.spec.clone() }
        }
        Err(said) => {
            let (namespace, annotations) = (name.namespace.clone(), template.metadata.annotations.clone());
            let metadata = Meta { kind: Kind::Pod, namespace, annotations, ..Meta::default() };
            let mut pod = Pod { metadata, spec: template.spec.clone(), ..Pod::default() };
            super::defaults::apply(cluster, &mut pod);
            if violations(cluster, &pod).is_some_and(|found| said.ends_with(&found.to_string())) {
                return;
            }
            Sample::Refused(said)
        }
    };
    cluster.samples.insert(name, sample);
}

const OPENING: &str = "violates PodSecurity \"";

/// The names of the checks in the API server's own message.
pub(super) fn quoted_checks(message: &str) -> Vec<String> {
    let list = message.split_once(OPENING).and_then(|(_, rest)| rest.split_once("\": "));
    let entries = list.into_iter().flat_map(|(_, list)| list.split("), "));
    entries.map(|entry| entry.split_once(" (").map_or(entry, |(name, _)| name).to_owned()).collect()
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.level == Level::Baseline { "baseline" } else { "restricted" };
        match self.minor {
            Some(minor) => write!(f, "{level}:v1.{minor}"),
            None => write!(f, "{level}:latest"),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.check, self.detail)
    }
}

/// The API server's whole message.
impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{OPENING}{}\": {}", self.standard, self.failed.iter().format(", "))
    }
}
