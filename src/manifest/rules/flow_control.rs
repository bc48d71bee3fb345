//! FlowSchemas and PriorityLevelConfigurations.

use super::syntax::{DNS_LABEL, DNS_SUBDOMAIN, Format};
use crate::{
    findings::Code,
    manifest::{At, Checker, Severity},
};

const VERBS: &[&str] =
    &["get", "list", "create", "update", "delete", "deletecollection", "patch", "watch", "proxy", "*"];

const URL_PATH: Format = Format {
    code: Code::InvalidPath,
    noun: "URL path",
    help: "start with '/', and use no space, no '//', and '*' only as the last segment",
    longest: usize::MAX,
    shape: |text| {
        text.starts_with('/') && !text.contains("//") && !text.trim_end_matches("/*").contains([' ', '*'])
    },
};

/// Says whether it is one of the two objects whose spec the API server dictates.
fn is_mandatory(c: &mut Checker, root: At) -> bool {
    let is_mandatory = matches!(root.path("metadata.name").str(), "exempt" | "catch-all");
    if is_mandatory {
        let message = "the API server dictates the spec of this object, and it was not compared with that";
        c.report(Severity::Note, root.get("spec"), Code::SchemaOnly, message);
    }
    is_mandatory
}

pub fn schema(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let precedence = spec.get("matchingPrecedence");
    // Zero gets the default, and 1 is kept for the exempt schema.
    if !is_mandatory(c, root) && precedence.int() != Some(0) {
        c.in_range(precedence, 2..=10_000);
    }
    c.required_format(spec.path("priorityLevelConfiguration.name"), DNS_SUBDOMAIN);
    if spec.get("distinguisherMethod").is_set() {
        c.required_one_of(spec.path("distinguisherMethod.type"), &["ByUser", "ByNamespace"]);
    }
    for rule in spec.get("rules").items() {
        c.required(rule.get("subjects"));
        rule.get("subjects").items().for_each(|at| subject(c, at));
        let (of_resources, of_paths) = (rule.get("resourceRules"), rule.get("nonResourceRules"));
        if !of_resources.is_filled() && !of_paths.is_filled() {
            c.error(rule, Code::MissingField, "a rule needs resourceRules or nonResourceRules");
        }
        for at in of_resources.items() {
            verbs(c, at);
            list_or_wildcard(c, at.get("apiGroups"));
            list_or_wildcard(c, at.get("resources"));
            let namespaces = at.get("namespaces");
            if namespaces.is_filled() {
                list_or_wildcard(c, namespaces).into_iter().for_each(|name| c.format_if_set(name, DNS_LABEL));
            } else if !at.get("clusterScope").is_true() {
                c.error(
                    namespaces,
                    Code::MissingField,
                    "a resource rule needs namespaces, or clusterScope: true",
                );
            }
        }
        for at in of_paths.items() {
            verbs(c, at);
            list_or_wildcard(c, at.get("nonResourceURLs"))
                .into_iter()
                .for_each(|path| c.format_if_set(path, URL_PATH));
        }
    }
}

/// A list that cannot be empty, and in which `*` stands alone. Returns its other items.
fn list_or_wildcard<'a>(c: &mut Checker, list: At<'a>) -> Vec<At<'a>> {
    let named: Vec<_> = list.items().filter(|item| item.str() != "*").collect();
    if c.required(list) && list.items().len() > named.len().max(1) {
        c.field_error(list, Code::ConflictingFields, "cannot list anything beside \"*\"");
    }
    named
}

fn verbs(c: &mut Checker, rule: At) {
    list_or_wildcard(c, rule.get("verbs")).into_iter().for_each(|verb| c.one_of_if_set(verb, VERBS));
}

fn subject(c: &mut Checker, at: At) {
    let (kinds, kind) =
        ([("User", "user"), ("Group", "group"), ("ServiceAccount", "serviceAccount")], at.get("kind"));
    c.required_one_of(kind, &kinds.map(|(name, _)| name));
    let Some((_, field)) = kinds.into_iter().find(|(name, _)| *name == kind.str()) else { return };
    for (_, other) in kinds.into_iter().filter(|(_, other)| *other != field) {
        c.forbidden(at.get(other), &format!("when kind is {}", kind.str()));
    }
    let name = at.get(field).get("name");
    if c.required(name) && field == "serviceAccount" {
        c.required_format(at.get(field).get("namespace"), DNS_LABEL);
        if name.str() != "*" {
            c.format(name, DNS_SUBDOMAIN);
        }
    }
}

pub fn priority_level(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    if is_mandatory(c, root) {
        return;
    }
    // Only the level named `exempt` can be of type Exempt.
    c.required_one_of(spec.get("type"), &["Limited"]);
    let limited = spec.get("limited");
    if spec.get("type").str() != "Limited" || !c.required(limited) {
        return;
    }
    c.forbidden(spec.get("exempt"), "when type is Limited");
    c.non_negative(limited.get("nominalConcurrencyShares"));
    c.non_negative(limited.get("borrowingLimitPercent"));
    c.in_range(limited.get("lendablePercent"), 0..=100);
    let (response, queuing) = (limited.path("limitResponse.type"), limited.path("limitResponse.queuing"));
    c.required_one_of(response, &["Queue", "Reject"]);
    if response.str() == "Reject" {
        c.forbidden(queuing, "when type is Reject");
    } else if response.str() == "Queue" && c.required(queuing) {
        shuffle_sharding(c, queuing);
    }
}

fn shuffle_sharding(c: &mut Checker, queuing: At) {
    let (queues, hand) = (queuing.get("queues"), queuing.get("handSize"));
    c.non_negative(queuing.get("queueLengthLimit"));
    c.in_range(queues, 0..=10_000_000);
    c.non_negative(hand);
    let or_default = |at: At, default| at.int().filter(|value| *value != 0).unwrap_or(default);
    let (queue_count, hand_size) = (or_default(queues, 64), or_default(hand, 8));
    if queue_count > 0 && hand_size > queue_count {
        c.error(
            hand,
            Code::OutOfRange,
            format!("handSize is {hand_size}, which is more than queues, {queue_count}"),
        );
    } else if (queue_count as f64).log2() * hand_size as f64 > 60.0 {
        c.error(
            hand,
            Code::OutOfRange,
            format!("handSize {hand_size} is too large for {queue_count} queues: handSize × log2(queues) can be at most 60"),
        )
        .help("lower handSize or queues");
    }
}
