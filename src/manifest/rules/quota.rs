//! ResourceQuotas and LimitRanges.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::syntax::{CONTAINER_RESOURCE, Format, QUALIFIED_NAME};
use crate::{
    findings::Code,
    manifest::{At, Checker},
    model::{Quantity, is_extended},
};

const COMPUTE: [&str; 6] =
    ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];
const STORAGE: [&str; 4] =
    ["requests.storage", "ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage"];
const COUNTED: [&str; 9] = [
    "pods",
    "services",
    "services.nodeports",
    "services.loadbalancers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "replicationcontrollers",
    "resourcequotas",
];
const SCOPES: &[&str] = &[
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
];

const QUOTA_RESOURCE: Format = Format {
    code: Code::InvalidResource,
    noun: "name for a quota",
    help: "write a name such as requests.cpu, limits.memory, pods, count/deployments.apps or requests.example.com/gpu",
    shape: |name| QUALIFIED_NAME.matches(name) && (name.contains('/') || is_standard(name)),
    ..QUALIFIED_NAME
};

const ANY_RESOURCE: Format = Format {
    noun: "resource name",
    help: "write a name such as storage",
    shape: |name| name == "storage" || QUOTA_RESOURCE.matches(name),
    ..QUOTA_RESOURCE
};

fn is_standard(name: &str) -> bool {
    COMPUTE.iter().chain(&STORAGE).chain(&COUNTED).any(|known| *known == name)
        || name.strip_prefix("requests.").unwrap_or(name).starts_with("hugepages-")
}

pub fn quota(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let hard = spec.get("hard");
    for (name, amount) in hard.entries() {
        c.key_format(name, amount, QUOTA_RESOURCE);
        if let Some(quantity) = c.non_negative_quantity(amount)
            && quantity.milli() % 1000 != 0
            && (COUNTED.contains(&name) || is_extended(name))
        {
            c.field_error(
                amount,
                Code::InvalidResource,
                format!("is {quantity}, but must be a whole number"),
            );
        }
    }
    scopes(c, spec.get("scopes").items(), hard);
    let expressions = spec.path("scopeSelector.matchExpressions").items();
    scopes(c, expressions.clone().map(|expression| expression.get("scopeName")), hard);
    for expression in expressions {
        let (operator, values) = (expression.get("operator"), expression.get("values"));
        match expression.get("scopeName").str() {
            "Terminating"
            | "NotTerminating"
            | "BestEffort"
            | "NotBestEffort"
            | "CrossNamespacePodAffinity" => {
                c.required_one_of(operator, &["Exists"]);
            }
            _ => c.required_one_of(operator, &["In", "NotIn", "Exists", "DoesNotExist"]),
        }
        match operator.str() {
            "In" | "NotIn" => {
                c.required(values);
            }
            "Exists" | "DoesNotExist" => c.forbidden(values, "unless operator is In or NotIn"),
            _ => {}
        }
    }
}

fn scopes<'a>(c: &mut Checker, scopes: impl Iterator<Item = At<'a>>, hard: At) {
    let mut seen = Vec::new();
    for at in scopes {
        c.required_one_of(at, SCOPES);
        let scope = at.str();
        if !SCOPES.contains(&scope) || seen.contains(&scope) {
            continue;
        }
        let applies = |name: &str| match scope {
            "BestEffort" => name == "pods",
            "VolumeAttributesClass" => matches!(name, "persistentvolumeclaims" | "requests.storage"),
            _ => name == "pods" || COMPUTE.contains(&name),
        };
        if let Some((name, _)) = hard.entries().find(|(name, _)| is_standard(name) && !applies(name)) {
            c.error(at, Code::ConflictingFields, format!("a quota with scope {scope} cannot limit {name}"))
                .help("move it to a quota of its own");
        }
        if let Some(other) =
            seen.iter().find(|other| other.trim_start_matches("Not") == scope.trim_start_matches("Not"))
        {
            c.error(at, Code::ConflictingFields, format!("no pod is both {other} and {scope}"));
        }
        seen.push(scope);
    }
}

pub fn limit_range(c: &mut Checker, root: At) {
    let limits = root.path("spec.limits").items();
    c.unique("type", limits.clone().map(|limit| limit.get("type")));
    for limit in limits {
        let kind = limit.get("type");
        if kind.str().contains('/') {
            c.format(kind, QUALIFIED_NAME);
        } else {
            c.required_one_of(kind, &["Container", "Pod", "PersistentVolumeClaim"]);
        }
        let names = if matches!(kind.str(), "Container" | "Pod") { CONTAINER_RESOURCE } else { ANY_RESOURCE };
        let mut resources = BTreeMap::<&str, Bounds>::new();
        for (index, field) in BOUNDS.into_iter().enumerate() {
            let at = limit.get(field);
            if kind.str() == "Pod" && field.starts_with("default") && at.entries().len() > 0 {
                c.forbidden(at, "when type is Pod");
                continue;
            }
            for (name, amount) in at.entries() {
                c.key_format(name, amount, names);
                resources.entry(name).or_default()[index] = amount.quantity().map(|value| (amount, value));
            }
        }
        if kind.str() == "PersistentVolumeClaim"
            && !["min.storage", "max.storage"].iter().any(|path| limit.path(path).is_set())
        {
            c.error(limit, Code::MissingField, "a limit on claims needs min.storage or max.storage");
        }
        for (name, bounds) in resources {
            consistent_bounds(c, name, bounds, kind.str() == "Container");
        }
    }
}

/// The first four must not fall from one to the next.
const BOUNDS: [&str; 5] = ["min", "defaultRequest", "default", "max", "maxLimitRequestRatio"];
type Bounds<'a> = [Option<(At<'a>, Quantity)>; 5];

fn consistent_bounds(c: &mut Checker, name: &str, bounds: Bounds, has_defaults: bool) {
    let set = BOUNDS.iter().zip(&bounds).take(4).filter_map(|(field, bound)| Some((field, bound.as_ref()?)));
    for ((lower, (at, low)), (upper, (_, high))) in set.tuple_windows() {
        if low.milli() > high.milli() {
            c.error(
                *at,
                Code::OutOfRange,
                format!("{lower} {name} is {low}, which is above {upper}, {high}"),
            );
        }
    }
    let [min, request, default, max, ratio] = &bounds;
    if let Some((at, ratio)) = ratio {
        if ratio.milli() < 1000 {
            c.error(*at, Code::OutOfRange, format!("the ratio for {name} is {ratio}, but must be 1 or more"));
        } else if let (Some((_, min)), Some((_, max))) = (min, max)
            && ratio.milli() as f64 > max.milli() as f64 / min.milli() as f64 * 1000.0
        {
            c.error(
                *at,
                Code::OutOfRange,
                format!("the ratio for {name} is {ratio}, which is above {max} / {min}"),
            );
        }
    }
    if let (Some((at, request)), Some((_, limit))) =
        (request, default.as_ref().or(max.as_ref().filter(|_| has_defaults)))
        && request.milli() < limit.milli()
        && (is_extended(name) || name.starts_with("hugepages-"))
    {
        c.error(
            *at,
            Code::InvalidResource,
            format!("the default request for {name} must equal its default limit, {limit}"),
        );
    }
}
