//! The API server's rules for a CustomResourceDefinition itself.

use super::structural;
use crate::{
    findings::Code,
    manifest::{
        At, Checker,
        rules::syntax::{DNS_SUBDOMAIN, Format, SERVICE_NAME},
    },
};

const CODE: Code = Code::InvalidDefinition;
pub const KIND: Format = Format {
    noun: "kind",
    help: "use letters and digits, and start with a letter",
    shape: |kind| SERVICE_NAME.matches(&kind.to_lowercase()),
    ..SERVICE_NAME
};
const NAME: Format = Format { noun: "name", ..SERVICE_NAME };

pub fn check_definition(checker: &mut Checker) {
    let spec = checker.root.get("spec");
    group(checker, spec.get("group"));
    names(checker, spec.get("names"));
    let name = checker.root.path("metadata.name");
    let (plural, group) = (spec.path("names.plural").str(), spec.get("group").str());
    let expected = format!("{plural}.{group}");
    if !plural.is_empty() && !group.is_empty() && name.str() != expected {
        checker
            .error(name, CODE, format!("{:?} is not the plural name, a dot and the group", name.str()))
            .help(format!("name it {expected}"));
    }
    checker.required_one_of(spec.get("scope"), &["Namespaced", "Cluster"]);
    if spec.get("preserveUnknownFields").is_true() {
        checker
            .error(spec.get("preserveUnknownFields"), CODE, "preserveUnknownFields cannot be true")
            .help("set x-kubernetes-preserve-unknown-fields: true in the schema");
    }
    versions(checker, spec.get("versions"));
    conversion(checker, spec.get("conversion"));
}

fn group(checker: &mut Checker, at: At) {
    let group = at.str();
    if !group.contains('.') || !DNS_SUBDOMAIN.matches(group) {
        checker.error(
            at,
            CODE,
            format!("the group {group:?} is not a lower-case domain with at least one dot"),
        );
    }
    let is_protected = ["k8s.io", "kubernetes.io"]
        .iter()
        .any(|domain| group.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')));
    let approval = checker.root.path("metadata.annotations[api-approved.kubernetes.io]");
    if is_protected && !approval.str().starts_with("unapproved") && !approval.str().contains("://") {
        checker
            .error(approval, CODE, format!("the group {group} belongs to Kubernetes, and needs its approval"))
            .help("annotate api-approved.kubernetes.io with the approval's URL, or a reason that starts with \"unapproved\"");
    }
}

fn names(checker: &mut Checker, names: At) {
    checker.required_format(names.get("plural"), NAME);
    checker.format(names.get("singular"), NAME);
    for at in names.get("shortNames").items().chain(names.get("categories").items()) {
        checker.format_if_set(at, NAME);
    }
    checker.required(names.get("kind"));
    for key in ["kind", "listKind"] {
        checker.format(names.get(key), KIND);
    }
    if names.get("listKind").text().is_some_and(|list| !list.is_empty() && list == names.get("kind").str()) {
        checker.error(names.get("listKind"), CODE, "listKind must differ from kind");
    }
}

fn versions(checker: &mut Checker, versions: At) {
    let stored = versions.items().filter(|version| version.get("storage").is_true()).count();
    if stored != 1 && !versions.items().any(|version| version.get("storage").is_invalid()) {
        checker.error(
            versions,
            CODE,
            format!("exactly one version must have storage: true, and {stored} have"),
        );
    }
    checker.unique("version", versions.items().map(|version| version.get("name")));
    for version in versions.items() {
        checker.required_format(version.get("name"), NAME);
        let warning = version.get("deprecationWarning");
        if warning.is_set() && version.get("deprecated").bool() != Some(true) {
            checker.error(warning, CODE, "deprecationWarning needs deprecated: true");
        } else if warning.str().len() > 256 || warning.str().contains(char::is_control) {
            checker.error(warning, CODE, "deprecationWarning must be one line of at most 256 bytes");
        }
        let schema = version.path("schema.openAPIV3Schema");
        if schema.is_set() {
            structural::check(checker, schema);
        } else {
            checker.error(schema, Code::MissingField, "each version needs schema.openAPIV3Schema");
        }
        for column in version.get("additionalPrinterColumns").items() {
            printer_column(checker, column);
        }
        scale(checker, version.path("subresources.scale"));
        selectable_fields(checker, version.get("selectableFields"), schema);
    }
}

fn printer_column(checker: &mut Checker, column: At) {
    checker.required(column.get("name"));
    checker.required(column.get("type"));
    checker.one_of(column.get("type"), &["integer", "number", "string", "boolean", "date"]);
    let formats = ["int32", "int64", "float", "double", "byte", "date", "date-time", "password"];
    checker.one_of(column.get("format"), &formats);
    if checker.required(column.get("jsonPath")) {
        json_path(checker, column.get("jsonPath"), &["."]);
    }
}

fn json_path(checker: &mut Checker, at: At, starts: &[&str]) {
    if !at.str().is_empty() && !starts.iter().any(|start| at.str().starts_with(start)) {
        checker.error(
            at,
            CODE,
            format!("the path {:?} must start with \"{}\"", at.str(), starts.join("\" or \"")),
        );
    }
}

fn scale(checker: &mut Checker, scale: At) {
    if scale.is_set() {
        checker.required(scale.get("specReplicasPath"));
        checker.required(scale.get("statusReplicasPath"));
        json_path(checker, scale.get("specReplicasPath"), &[".spec."]);
        json_path(checker, scale.get("statusReplicasPath"), &[".status."]);
        json_path(checker, scale.get("labelSelectorPath"), &[".spec.", ".status."]);
    }
}

fn selectable_fields(checker: &mut Checker, fields: At, schema: At) {
    if fields.items().len() > 8 {
        checker.error(fields, CODE, "at most 8 fields can be selectable");
    }
    for path in fields.items().map(|field| field.get("jsonPath")) {
        let target = path.str().strip_prefix('.').filter(|path| !path.starts_with("metadata.")).map(|path| {
            path.split('.').fold(schema, |at, key| {
                Some(at.get("properties").get(key))
                    .filter(|at| at.is_set())
                    .unwrap_or(at.get("additionalProperties"))
            })
        });
        if !target.is_some_and(|at| matches!(at.get("type").str(), "string" | "boolean" | "integer")) {
            checker.error(
                path,
                CODE,
                format!("{:?} is not a string, boolean or integer field of the schema", path.str()),
            );
        }
    }
}

fn conversion(checker: &mut Checker, conversion: At) {
    let (strategy, webhook) = (conversion.get("strategy"), conversion.get("webhook"));
    if conversion.is_set() && checker.required(conversion.get("strategy")) {
        checker.one_of(strategy, &["None", "Webhook"]);
    }
    let (client, reviews) = (webhook.get("clientConfig"), webhook.get("conversionReviewVersions"));
    if strategy.str() != "Webhook" {
        if client.is_set() || reviews.items().len() > 0 {
            checker.error(webhook, CODE, "a conversion webhook needs strategy: Webhook");
        }
        return;
    }
    let (url, service) = (client.get("url"), client.get("service"));
    if url.is_set() == service.is_set() {
        checker.error(
            client,
            CODE,
            "a conversion webhook needs exactly one of clientConfig.url and clientConfig.service",
        );
    } else if service.is_set() {
        checker.required(service.get("name"));
        checker.required(service.get("namespace"));
    } else if !url.str().starts_with("https://") || url.str().contains(['?', '#']) {
        checker.error(url, CODE, "a webhook's URL must start with https:// and have no query or fragment");
    }
    if !reviews.items().any(|version| matches!(version.str(), "v1" | "v1beta1")) {
        checker.error(reviews, CODE, "conversionReviewVersions must include v1 or v1beta1");
    }
}
