//! The kinds that keep pods running.

use super::{
    claim::claim_spec,
    pod,
    syntax::{self, DNS_LABEL, Format},
};
use crate::{
    findings::Code,
    manifest::{At, Checker},
    model::{Requirement, Text},
};

pub fn deployment(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    replica_set(c, root);
    c.non_negative(spec.get("revisionHistoryLimit"));

    let deadline = spec.get("progressDeadlineSeconds");
    let (seconds, ready) = (deadline.int().unwrap_or(600), spec.get("minReadySeconds").int().unwrap_or(0));
    if seconds <= ready {
        c.field_error(
            deadline,
            Code::OutOfRange,
            format!("is {seconds}, but must be above minReadySeconds, {ready}"),
        );
    }

    let Some(rolling) = rolling_update(c, spec.get("strategy"), "Recreate") else { return };
    let (surge, unavailable) = (rolling.get("maxSurge"), rolling.get("maxUnavailable"));
    // Only this percentage may be above 100.
    let surge = syntax::percent(surge.str()).or_else(|| c.count_or_percent(surge));
    if (surge, c.count_or_percent(unavailable)) == (Some(0), Some(0)) {
        both_zero(c, unavailable);
    }
}

pub fn replica_set(c: &mut Checker, root: At) {
    selector(c, root.get("spec"));
    long_running(c, root.get("spec"), &[]);
}

/// The API server stores such a Rollout, and then refuses the ReplicaSet that its controller makes of it.
pub fn argo_rollout(c: &mut Checker, root: At) {
    if !root.path("spec.workloadRef").is_set() {
        replica_set(c, root);
    }
}

pub fn replication_controller(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let (selector, labels) = (spec.get("selector"), spec.path("template.metadata.labels"));
    // The template's labels are the default.
    if selector.entries().len() + labels.entries().len() == 0 && !labels.is_invalid() {
        c.error(selector, Code::MissingField, "a selector is required, or else labels on the template");
    }
    has_labels(c, labels, selector);
    long_running(c, spec, &[]);
}

pub fn daemon_set(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    replica_set(c, root);
    c.non_negative(spec.get("revisionHistoryLimit"));

    let strategy = spec.get("updateStrategy");
    c.one_of(strategy.get("type"), &["RollingUpdate", "OnDelete"]);
    if strategy.get("type").str() == "OnDelete" {
        return;
    }
    let [surge, unavailable] = ["maxSurge", "maxUnavailable"].map(|it| strategy.get("rollingUpdate").get(it));
    let mut amount = |at: At, default| if at.is_set() { c.count_or_percent(at) } else { Some(default) };
    match (amount(surge, 0), amount(unavailable, 1)) {
        (Some(0), Some(0)) => both_zero(c, unavailable),
        (Some(1..), Some(1..)) => {
            c.error(surge, Code::ConflictingFields, "a DaemonSet can surge only if maxUnavailable is 0")
                .help("set maxUnavailable: 0, whose default is 1, or remove maxSurge");
        }
        _ => {}
    }
}

pub fn stateful_set(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let claims = spec.get("volumeClaimTemplates").items();
    let names: Vec<_> = claims.clone().map(|claim| claim.get("metadata").get("name").str()).collect();
    selector(c, spec);
    long_running(c, spec, &names);
    for claim in claims {
        c.required_format(claim.get("metadata").get("name"), Format { noun: "volume name", ..DNS_LABEL });
        claim_spec(c, claim.get("spec"));
    }
    c.format(spec.get("serviceName"), DNS_LABEL);
    c.one_of(spec.get("podManagementPolicy"), &["OrderedReady", "Parallel"]);
    c.non_negative(spec.get("ordinals").get("start"));
    for when in ["whenDeleted", "whenScaled"] {
        c.one_of(spec.get("persistentVolumeClaimRetentionPolicy").get(when), &["Retain", "Delete"]);
    }
    if let Some(rolling) = rolling_update(c, spec.get("updateStrategy"), "OnDelete") {
        c.non_negative(rolling.get("partition"));
        let unavailable = rolling.get("maxUnavailable");
        if c.count_or_percent(unavailable) == Some(0) {
            c.field_error(unavailable, Code::OutOfRange, "cannot be 0");
        }
    }
    // Each pod gets a label of the name, a dash and a hash of up to ten characters.
    let name = root.get("metadata").get("name");
    if (53..=63).contains(&name.str().len()) {
        c.warning(
            name,
            Code::LongName,
            "with a name this long, the label that names a pod's revision may be refused",
        )
        .help("keep a StatefulSet's name to 52 characters, or its pods may never be created");
    }
}

/// The `rollingUpdate` of a strategy, unless its type is the `other` one.
fn rolling_update<'a>(c: &mut Checker, strategy: At<'a>, other: &str) -> Option<At<'a>> {
    let (kind, rolling) = (strategy.get("type"), strategy.get("rollingUpdate"));
    c.one_of(kind, &["RollingUpdate", other]);
    if kind.str() == other {
        c.forbidden(rolling, &format!("with type {other}"));
        return None;
    }
    Some(rolling)
}

fn both_zero(c: &mut Checker, unavailable: At) {
    c.error(unavailable, Code::ConflictingFields, "maxUnavailable and maxSurge cannot both be 0")
        .help("raise one of them, or no pod could ever be replaced");
}

fn long_running(c: &mut Checker, spec: At, claims: &[&str]) {
    c.non_negative(spec.get("replicas"));
    c.non_negative(spec.get("minReadySeconds"));
    let template = spec.get("template");
    if !c.required(template) {
        return;
    }
    pod::template(c, template, claims);
    let kind = c.root.get("kind").str();
    let policy = template.get("spec").get("restartPolicy");
    if matches!(policy.str(), "OnFailure" | "Never") {
        c.field_error(policy, Code::UnsupportedValue, format!("must be Always in a {kind}"))
            .help("remove it, or use a Job for pods that finish");
    }
    c.forbidden(template.get("spec").get("activeDeadlineSeconds"), &format!("in a {kind}"));
}

fn selector(c: &mut Checker, spec: At) {
    let selector = spec.get("selector");
    let (labels, expressions) = (selector.get("matchLabels"), selector.get("matchExpressions"));
    if c.required(selector) && labels.entries().len() == 0 && !expressions.is_filled() && !labels.is_invalid()
    {
        c.error(selector, Code::InvalidSelector, "an empty selector would match every pod")
            .help("put the template's labels under matchLabels");
    }
    selects_template(c, spec);
}

pub fn selects_template(c: &mut Checker, spec: At) {
    let (selector, labels) = (spec.get("selector"), spec.path("template.metadata.labels"));
    c.label_selector(selector);
    has_labels(c, labels, selector.get("matchLabels"));
    for expression in selector.get("matchExpressions").items() {
        let parsed =
            expression.node().and_then(|node| crate::model::from_json::<Requirement>(&node.to_json()).ok());
        // A malformed selector has its own error.
        let is_whole = match expression.get("operator").str() {
            "In" | "NotIn" => expression.get("values").is_filled(),
            other => matches!(other, "Exists" | "DoesNotExist"),
        };
        let Some(requirement) = parsed.filter(|_| is_whole) else { continue };
        if !requirement.accepts(label(labels, &requirement.key).map(Text::from).as_ref()) {
            let message =
                format!("the template's labels fail the selector's expression on {:?}", requirement.key);
            c.error(labels, Code::SelectorMismatch, message);
        }
    }
}

/// A null value is an empty one.
fn label<'a>(labels: At<'a>, key: &str) -> Option<&'a str> {
    labels.entries().find(|(written, _)| *written == key).map(|(_, value)| value.str())
}

fn has_labels(c: &mut Checker, labels: At, wanted: At) {
    // Bounded, since each is looked for among the labels.
    for (key, value) in wanted.entries().take(1000).filter(|(_, value)| !value.is_invalid()) {
        let (wanted, found) = (value.str(), label(labels, key));
        if found != Some(wanted) {
            let has = found.map_or("no such label".into(), |found| format!("{found:?}"));
            let message = format!("the selector wants {key}={wanted:?}, but the template has {has}");
            c.error(labels.get(key), Code::SelectorMismatch, message)
                .help("give the template every label of the selector");
        }
    }
}
