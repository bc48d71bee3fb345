//! HorizontalPodAutoscalers, in both API versions.

use super::syntax::{CONTAINER_RESOURCE, DNS_LABEL, PATH_SEGMENT};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{At, Checker},
};

const METRIC_TYPES: [&str; 5] = ["Resource", "ContainerResource", "Pods", "Object", "External"];
/// The field for each of the types.
const METRIC_SOURCES: [&str; 5] = ["resource", "containerResource", "pods", "object", "external"];

pub fn autoscaler(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    replicas(c, spec);
    let target = spec.get("scaleTargetRef");
    reference(c, target);
    let version = target.get("apiVersion");
    if c.version.has(Behaviour::ScaleTargetGroup)
        && target.is_set()
        && target.get("kind").str() != "ReplicationController"
        && version.str().split_once('/').is_none_or(|(group, _)| group.is_empty())
    {
        c.error(version, Code::InvalidReference, "the target's apiVersion must name an API group")
            .help("for a Deployment or a StatefulSet, write apps/v1");
    }
    c.positive(spec.get("targetCPUUtilizationPercentage"));
    spec.get("metrics").items().for_each(|at| metric(c, at));
    for direction in ["scaleUp", "scaleDown"] {
        scaling_rules(c, spec.get("behavior").get(direction));
    }
}

fn replicas(c: &mut Checker, spec: At) {
    let (min, max) = (spec.get("minReplicas"), spec.get("maxReplicas"));
    if c.required(max) {
        c.positive(max);
    }
    if let (Some(least), Some(most @ 1..)) = (min.int(), max.int())
        && most < least
    {
        c.error(max, Code::OutOfRange, format!("maxReplicas is {most}, which is below minReplicas, {least}"));
    }
    if !c.version.has(Behaviour::ScaleToZero) {
        return c.positive(min);
    }
    c.non_negative(min);
    let needs_no_pod = |metric: At| matches!(metric.get("type").str(), "Object" | "External");
    if min.int() == Some(0) && !spec.get("metrics").items().any(needs_no_pod) {
        c.error(
            spec.get("metrics"),
            Code::MissingField,
            "scaling to zero needs an Object or External metric",
        );
    }
}

fn reference(c: &mut Checker, at: At) {
    if !c.required(at) {
        return;
    }
    c.required_format(at.get("kind"), PATH_SEGMENT);
    c.required_format(at.get("name"), PATH_SEGMENT);
    let version = at.get("apiVersion");
    if c.version.has(Behaviour::ScaleTargetGroup) && version.str().matches('/').count() > 1 {
        c.error(version, Code::InvalidReference, format!("{:?} is not a group and a version", version.str()));
    }
}

fn metric(c: &mut Checker, at: At) {
    let kind = at.get("type");
    c.required_one_of(kind, &METRIC_TYPES);
    let Some(index) = METRIC_TYPES.iter().position(|known| *known == kind.str()) else { return };
    let (kind, source) = (kind.str(), at.get(METRIC_SOURCES[index]));
    for other in METRIC_SOURCES.into_iter().filter(|other| *other != METRIC_SOURCES[index]) {
        if at.get(other).is_set() {
            c.forbidden(at.get(other), &format!("when type is {kind}"));
        }
    }
    if !c.required(source) {
        return;
    }
    match kind {
        "Resource" => {
            c.required(source.get("name"));
        }
        "ContainerResource" => {
            if c.required(source.get("name")) {
                c.format(source.get("name"), CONTAINER_RESOURCE);
            }
            c.required_format(source.get("container"), DNS_LABEL);
        }
        _ => c.required_format(source.get("metric").get("name"), PATH_SEGMENT),
    }
    if kind == "Object" {
        reference(c, source.get("describedObject"));
    }
    target(c, source.get("target"), kind);
}

fn target(c: &mut Checker, at: At, kind: &str) {
    if !c.required(at) {
        return;
    }
    c.required_one_of(at.get("type"), &["Utilization", "Value", "AverageValue"]);
    c.positive(at.get("averageUtilization"));
    c.positive_quantity(at.get("value"));
    c.positive_quantity(at.get("averageValue"));
    match kind {
        "Pods" => {
            c.required(at.get("averageValue"));
        }
        "Object" if at.get("value").is_set() => {}
        "Object" | "External" => {
            c.exactly_one(at, &["value", "averageValue"]);
        }
        _ => {
            c.exactly_one(at, &["averageUtilization", "averageValue"]);
        }
    }
}

fn scaling_rules(c: &mut Checker, at: At) {
    c.in_range(at.get("stabilizationWindowSeconds"), 0..=3600);
    c.one_of_if_set(at.get("selectPolicy"), &["Max", "Min", "Disabled"]);
    c.non_negative_quantity(at.get("tolerance"));
    let policies = at.get("policies");
    if policies.is_set() {
        c.required(policies);
    }
    for policy in policies.items() {
        c.required_one_of(policy.get("type"), &["Pods", "Percent"]);
        c.required_in_range(policy.get("value"), 1..=i64::MAX);
        c.required_in_range(policy.get("periodSeconds"), 1..=1800);
    }
}
