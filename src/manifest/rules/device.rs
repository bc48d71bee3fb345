//! DeviceClasses, ResourceClaims and their templates.

use rustc_hash::FxHashSet;

use super::{
    expression::expressions,
    metadata,
    syntax::{
        DNS_LABEL, DNS_SUBDOMAIN, DRIVER_NAME, Format, IDENTIFIER, LABEL_KEY, LABEL_VALUE, QUALIFIED_NAME,
    },
};
use crate::{
    findings::Code,
    manifest::{At, Checker},
    model::is_extended,
};

const MAX_ITEMS: usize = 32;
/// Of a selector's expression, and of a driver's parameters.
const MAX_BYTES: usize = 10 * 1024;

const EXTENDED_RESOURCE: Format = Format {
    code: Code::InvalidResource,
    noun: "extended resource name",
    help: "write a name in a domain other than kubernetes.io, such as example.com/gpu",
    shape: |text| QUALIFIED_NAME.matches(text) && is_extended(text),
    ..QUALIFIED_NAME
};

pub(super) const ATTRIBUTE: Format = Format {
    noun: "attribute name",
    help: "write a domain and a name of up to 32 letters, digits and '_', such as gpu.example.com/model",
    longest: 63 + 1 + 32,
    shape: |text| {
        text.split_once('/').is_some_and(|(domain, name)| {
            DRIVER_NAME.matches(domain) && name.len() <= 32 && IDENTIFIER.matches(name)
        })
    },
    ..DNS_LABEL
};

pub fn class(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    selectors(c, spec.get("selectors"));
    expressions(c, selector_expressions(spec));
    configuration(c, spec.get("config"));
    c.format_if_set(spec.get("extendedResourceName"), EXTENDED_RESOURCE);
}

pub fn claim(c: &mut Checker, root: At) {
    devices(c, root, root.path("spec.devices"));
}

pub fn template(c: &mut Checker, root: At) {
    metadata::of_unnamed_template(c, root.path("spec.metadata"));
    devices(c, root, root.path("spec.spec.devices"));
}

fn devices(c: &mut Checker, root: At, at: At) {
    // Later versions moved these fields under `exactly`.
    let is_flat =
        matches!(root.get("apiVersion").str(), "resource.k8s.io/v1beta1" | "resource.k8s.io/v1alpha3");
    let mut known = FxHashSet::default();
    request_names(c, at.get("requests"), MAX_ITEMS);
    for request in at.get("requests").items() {
        let (name, alternatives) = (request.get("name").str(), request.get("firstAvailable"));
        known.insert((name, None));
        request_names(c, alternatives, 8);
        for alternative in alternatives.items() {
            known.insert((name, Some(alternative.get("name").str())));
            device_request(c, alternative);
        }
        let exactly = request.get("exactly");
        if alternatives.is_filled() {
            c.forbidden(exactly, "along with firstAvailable");
        } else if is_flat {
            device_request(c, request);
        } else if exactly.is_set() {
            device_request(c, exactly);
        } else {
            c.error(request, Code::MissingField, "a request needs exactly or firstAvailable");
        }
    }
    let ways = at.get("requests").items().flat_map(|request| {
        [request, request.get("exactly")].into_iter().chain(request.get("firstAvailable").items())
    });
    expressions(c, ways.flat_map(selector_expressions));

    let constraints = at.get("constraints");
    c.at_most(constraints, MAX_ITEMS);
    for constraint in constraints.items() {
        if let Some((_, attribute)) = c.exactly_one(constraint, &["matchAttribute", "distinctAttribute"]) {
            c.format_if_set(attribute, ATTRIBUTE);
        }
    }
    configuration(c, at.get("config"));
    for user in constraints.items().chain(at.get("config").items()) {
        c.unique("request", user.get("requests").items());
        for reference in user.get("requests").items() {
            let text = reference.str();
            if !known.contains(&text.split_once('/').map_or((text, None), |(name, part)| (name, Some(part))))
            {
                c.error(
                    reference,
                    Code::InvalidReference,
                    format!("the claim has no request named {text:?}"),
                );
            }
        }
    }
}

fn request_names(c: &mut Checker, requests: At, most: usize) {
    c.at_most(requests, most);
    c.unique("request name", requests.items().map(|request| request.get("name")));
    requests.items().for_each(|request| c.required_format(request.get("name"), DNS_LABEL));
}

fn device_request(c: &mut Checker, at: At) {
    c.required_format(at.get("deviceClassName"), DNS_SUBDOMAIN);
    selectors(c, at.get("selectors"));
    let (mode, count) = (at.get("allocationMode"), at.get("count"));
    c.one_of(mode, &["ExactCount", "All"]);
    c.non_negative(count);
    if mode.str() == "All" && count.int() != Some(0) {
        c.forbidden(count, "when allocationMode is All");
    }
    c.at_most(at.get("tolerations"), 16);
    for toleration in at.get("tolerations").items() {
        c.format(toleration.get("key"), LABEL_KEY);
        c.one_of(toleration.get("operator"), &["Equal", "Exists"]);
        c.one_of(toleration.get("effect"), &["NoSchedule", "NoExecute", "None"]);
        match toleration.get("operator").str() {
            "Exists" => c.forbidden(toleration.get("value"), "when operator is Exists"),
            _ => c.format(toleration.get("value"), LABEL_VALUE),
        }
    }
}

fn selectors(c: &mut Checker, at: At) {
    c.at_most(at, MAX_ITEMS);
    for expression in at.items().map(|selector| selector.path("cel.expression")) {
        at_most_max_bytes(c, expression, expression.str().len());
    }
}

fn selector_expressions(holder: At<'_>) -> impl Iterator<Item = At<'_>> {
    holder.get("selectors").items().map(|selector| selector.path("cel.expression"))
}

fn at_most_max_bytes(c: &mut Checker, at: At, bytes: usize) {
    if bytes > MAX_BYTES {
        c.field_error(at, Code::TooLong, format!("takes {bytes} bytes, but {MAX_BYTES} is the most"));
    }
}

fn configuration(c: &mut Checker, at: At) {
    c.at_most(at, MAX_ITEMS);
    for opaque in at.items().map(|config| config.get("opaque")) {
        if c.required(opaque) {
            c.required_format(opaque.get("driver"), DRIVER_NAME);
            let parameters = opaque.get("parameters");
            match parameters.node().map(|node| node.to_json()) {
                None => _ = c.required(parameters),
                Some(object) if object.is_object() => {
                    at_most_max_bytes(c, parameters, object.to_string().len())
                }
                Some(_) => _ = c.field_error(parameters, Code::WrongType, "must be a mapping"),
            }
        }
    }
}
