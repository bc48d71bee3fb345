//! Webhook configurations and admission policies.

use http::Uri;

use super::expression::expressions;
use super::syntax::{DNS_SUBDOMAIN, Format, IDENTIFIER, PATH_SEGMENT, QUALIFIED_NAME, SERVICE_NAME};
use crate::{
    cel::RESERVED_WORDS,
    findings::Code,
    manifest::{At, Checker},
};

const WEBHOOK_NAME: Format = Format {
    help: "write a lowercase domain name of three parts or more, such as policy.example.com",
    shape: |text| DNS_SUBDOMAIN.matches(text) && text.split('.').count() >= 3,
    ..DNS_SUBDOMAIN
};

const SERVICE_PATH: Format = Format {
    code: Code::InvalidPath,
    noun: "webhook path",
    help: "start with '/', and use lowercase letters, digits, '-' and '.' between single slashes",
    longest: usize::MAX,
    shape: |text| {
        text.strip_prefix('/')
            .is_some_and(|rest| rest.split_terminator('/').all(|step| DNS_SUBDOMAIN.matches(step)))
    },
};

const VARIABLE_NAME: Format = Format {
    help: "avoid the words that CEL reserves, such as namespace; use letters, digits and '_', and no digit first",
    shape: |text| IDENTIFIER.matches(text) && !RESERVED_WORDS.contains(&text),
    ..IDENTIFIER
};

const AUDIT_KEY: Format = Format {
    noun: "audit annotation key",
    help: "use up to 63 letters, digits, '-', '_' and '.'; the policy's name becomes its prefix",
    shape: |text| !text.contains('/') && QUALIFIED_NAME.matches(text),
    ..QUALIFIED_NAME
};

const API_VERSION: Format = Format {
    noun: "API version",
    help: "write a version, after its group if it has one, such as example.com/v1",
    shape: |text| match text.split_once('/') {
        Some((group, version)) => {
            (group.is_empty() || DNS_SUBDOMAIN.matches(group)) && SERVICE_NAME.matches(version)
        }
        None => SERVICE_NAME.matches(text),
    },
    longest: usize::MAX,
    ..DNS_SUBDOMAIN
};

const KIND: Format = Format {
    noun: "kind",
    help: "use letters, digits and '-', starting with a letter",
    shape: |text| SERVICE_NAME.matches(&text.to_lowercase()),
    ..SERVICE_NAME
};

/// One field of each item of a list.
fn each<'a>(holder: At<'a>, list: &'a str, field: &'a str) -> impl Iterator<Item = At<'a>> {
    holder.get(list).items().map(move |item| item.get(field))
}

pub fn webhooks(c: &mut Checker, root: At) {
    let hooks = root.get("webhooks").items();
    c.unique("webhook name", hooks.clone().map(|hook| hook.get("name")));
    expressions(c, hooks.clone().flat_map(|hook| each(hook, "matchConditions", "expression")));
    for hook in hooks {
        c.required_format(hook.get("name"), WEBHOOK_NAME);
        c.required_one_of(hook.get("sideEffects"), &["None", "NoneOnDryRun"]);
        c.one_of_if_set(hook.get("reinvocationPolicy"), &["Never", "IfNeeded"]);
        c.in_range(hook.get("timeoutSeconds"), 1..=30);
        hook.get("rules").items().for_each(|at| rule(c, at));
        matching(c, hook);
        conditions(c, hook);
        client(c, hook.get("clientConfig"));

        let versions = hook.get("admissionReviewVersions");
        c.unique("version", versions.items());
        versions.items().for_each(|version| c.format_if_set(version, SERVICE_NAME));
        if c.required(versions) && !versions.items().any(|version| matches!(version.str(), "v1" | "v1beta1"))
        {
            c.field_error(versions, Code::UnsupportedValue, "must include v1 or v1beta1");
        }
    }
}

fn client(c: &mut Checker, at: At) {
    match c.exactly_one(at, &["service", "url"]) {
        Some(("service", service)) => {
            c.required(service.get("name"));
            c.required(service.get("namespace"));
            c.port(service.get("port"));
            c.format(service.get("path"), SERVICE_PATH);
        }
        Some((_, url)) => {
            let is_plain = !url.str().trim_end_matches(['?', '#']).contains(['?', '#'])
                && url.str().parse::<Uri>().is_ok_and(|uri| {
                    uri.scheme_str() == Some("https")
                        && uri.authority().is_some_and(|host| !host.as_str().contains('@'))
                });
            // The URL is not quoted, since it may hold a password.
            if !is_plain {
                c.error(
                    url,
                    Code::InvalidAddress,
                    "url must be https, with a host and no user, query or fragment",
                );
            }
        }
        None => {}
    }
}

fn matching(c: &mut Checker, at: At) {
    c.one_of_if_set(at.get("matchPolicy"), &["Exact", "Equivalent"]);
    c.label_selector(at.get("namespaceSelector"));
    c.label_selector(at.get("objectSelector"));
}

fn conditions(c: &mut Checker, at: At) {
    c.one_of_if_set(at.get("failurePolicy"), &["Fail", "Ignore"]);
    let conditions = at.get("matchConditions");
    c.at_most(conditions, 64);
    c.unique("condition name", conditions.items().map(|condition| condition.get("name")));
    for condition in conditions.items() {
        c.required_format(condition.get("name"), QUALIFIED_NAME);
    }
}

fn rule(c: &mut Checker, at: At) {
    for (field, wildcard) in
        [("operations", "*"), ("apiGroups", "*"), ("apiVersions", "*"), ("resources", "*/*")]
    {
        let list = at.get(field);
        if c.required(list) && list.items().len() > 1 && list.items().any(|item| item.str() == wildcard) {
            c.field_error(list, Code::ConflictingFields, format!("cannot list anything beside {wildcard:?}"));
        }
    }
    for operation in at.get("operations").items() {
        c.required_one_of(operation, &["CREATE", "UPDATE", "DELETE", "CONNECT", "*"]);
    }
    let resources = at.get("resources");
    for item in at.get("apiVersions").items().chain(resources.items()) {
        c.required(item);
    }
    // The API server looks for a wildcard among the earlier items only.
    let mut wildcards = rustc_hash::FxHashSet::default();
    for item in resources.items() {
        let Some((resource, part)) = item.str().split_once('/') else { continue };
        if wildcards.contains(&(resource, "*")) || wildcards.contains(&("*", part)) {
            c.error(
                item,
                Code::ConflictingFields,
                format!("{:?} is covered by a wildcard before it", item.str()),
            );
        }
        wildcards.insert((resource, part));
    }
    let mut whole = resources.items().map(At::str).filter(|name| !name.contains('/'));
    if whole.next_back().is_some_and(|last| last != "*") && whole.any(|name| name == "*") {
        c.field_error(resources, Code::ConflictingFields, "can list only subresources beside \"*\"");
    }
    c.one_of_if_set(at.get("scope"), &["Cluster", "Namespaced", "*"]);
}

fn resources(c: &mut Checker, at: At) {
    matching(c, at);
    for named in at.get("resourceRules").items().chain(at.get("excludeResourceRules").items()) {
        rule(c, named);
        c.unique("resource name", named.get("resourceNames").items());
        named.get("resourceNames").items().for_each(|name| c.format(name, PATH_SEGMENT));
    }
}

/// What both kinds of policy have. Returns its expressions.
fn any_policy<'a>(c: &mut Checker, spec: At<'a>) -> Vec<At<'a>> {
    conditions(c, spec);
    c.required(spec.path("matchConstraints.resourceRules"));
    resources(c, spec.get("matchConstraints"));
    if spec.get("paramKind").is_set() {
        c.required_format(spec.path("paramKind.apiVersion"), API_VERSION);
        c.required_format(spec.path("paramKind.kind"), KIND);
    }
    each(spec, "variables", "name").for_each(|name| c.required_format(name, VARIABLE_NAME));
    each(spec, "matchConditions", "expression").chain(each(spec, "variables", "expression")).collect()
}

pub fn policy(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let mut all = any_policy(c, spec);
    let (validations, audits) = (spec.get("validations"), spec.get("auditAnnotations"));
    if !validations.is_filled() && !audits.is_filled() {
        c.error(validations, Code::MissingField, "a policy needs validations or auditAnnotations");
    }
    for validation in validations.items() {
        c.one_of_if_set(validation.get("reason"), &["Forbidden", "Invalid", "RequestEntityTooLarge"]);
        let message = validation.get("message");
        if message.str().trim().contains('\n') {
            c.field_error(message, Code::UnsupportedValue, "must be a single line");
        } else if message.is_filled() && message.str().trim().is_empty() {
            c.field_error(message, Code::MissingField, "cannot be blank");
        }
    }
    c.at_most(audits, 20);
    c.unique("key", each(spec, "auditAnnotations", "key"));
    each(spec, "auditAnnotations", "key").for_each(|key| c.required_format(key, AUDIT_KEY));
    all.extend(each(spec, "validations", "expression"));
    all.extend(each(spec, "validations", "messageExpression").filter(|at| at.is_filled()));
    all.extend(each(spec, "auditAnnotations", "valueExpression"));
    expressions(c, all);
}

pub fn mutating_policy(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let mut all = any_policy(c, spec);
    no_deletions(c, spec.get("matchConstraints"));
    c.required_one_of(spec.get("reinvocationPolicy"), &["Never", "IfNeeded"]);
    c.required(spec.get("mutations"));
    for mutation in spec.get("mutations").items() {
        let patch_type = mutation.get("patchType");
        c.required_one_of(patch_type, &["ApplyConfiguration", "JSONPatch"]);
        let (field, other) = match patch_type.str() {
            "ApplyConfiguration" => ("applyConfiguration", "jsonPatch"),
            "JSONPatch" => ("jsonPatch", "applyConfiguration"),
            _ => continue,
        };
        c.forbidden(mutation.get(other), &format!("when patchType is {}", patch_type.str()));
        all.push(mutation.get(field).get("expression"));
    }
    expressions(c, all);
}

fn no_deletions(c: &mut Checker, matched: At) {
    for operation in each(matched, "resourceRules", "operations").flat_map(At::items) {
        if operation.str() == "DELETE" {
            c.error(operation, Code::UnsupportedValue, "a mutating policy cannot match DELETE");
        }
    }
}

pub fn mutating_binding(c: &mut Checker, root: At) {
    any_binding(c, root.get("spec"));
    no_deletions(c, root.path("spec.matchResources"));
}

fn any_binding(c: &mut Checker, spec: At) {
    c.required_format(spec.get("policyName"), DNS_SUBDOMAIN);
    resources(c, spec.get("matchResources"));
    let parameters = spec.get("paramRef");
    if parameters.is_set() {
        let (name, labels) = (parameters.get("name"), parameters.get("selector"));
        if labels.is_set() {
            c.forbidden(name, "along with selector");
            c.label_selector(labels);
        } else {
            c.required_format(name, PATH_SEGMENT);
        }
        c.required_one_of(parameters.get("parameterNotFoundAction"), &["Allow", "Deny"]);
    }
}

pub fn binding(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    any_binding(c, spec);
    let actions = spec.get("validationActions");
    c.required(actions);
    c.unique("action", actions.items());
    actions.items().for_each(|action| c.required_one_of(action, &["Deny", "Warn", "Audit"]));
    if ["Deny", "Warn"].iter().all(|wanted| actions.items().any(|action| action.str() == *wanted)) {
        c.field_error(actions, Code::ConflictingFields, "cannot have both Deny and Warn");
    }
}
