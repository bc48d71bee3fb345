//! Ingresses and their classes.

use super::{
    name_format,
    syntax::{self, CONTROLLER_NAME, DNS_LABEL, DNS_SUBDOMAIN, Format, PATH_SEGMENT},
};
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

const HOST: Format = Format {
    code: Code::InvalidHost,
    noun: "host",
    help: "write a lowercase DNS name with no scheme, port or path; a wildcard goes first, as in *.example.com",
    longest: 253,
    shape: |text| DNS_SUBDOMAIN.matches(text.strip_prefix("*.").unwrap_or(text)),
};

pub fn ingress(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    let (rules, default, class) =
        (spec.get("rules"), spec.get("defaultBackend"), spec.get("ingressClassName"));
    if default.is_set() {
        backend(c, default);
    } else if !rules.is_filled() {
        c.error(spec, Code::MissingField, "an Ingress needs rules or a defaultBackend");
    }
    c.format_if_set(class, DNS_SUBDOMAIN);
    let annotated = root.path("metadata.annotations[kubernetes.io/ingress.class]");
    if let (Some(old), Some(new)) = (annotated.text(), class.text())
        && old != new
    {
        c.error(
            annotated,
            Code::ConflictingFields,
            format!("the class is {old:?} here, but {new:?} in the spec"),
        )
        .help("remove the annotation, and keep ingressClassName");
    }
    for rule in rules.items() {
        let (host, http) = (rule.get("host"), rule.get("http"));
        c.format(host, HOST);
        if syntax::ip(host.str()).is_some_and(|address| address.is_ipv4()) {
            c.error(host, HOST.code, format!("host {} is an IP address, not a DNS name", host.str()))
                .help("leave host out to match every request");
        }
        if http.is_set() && c.required(http.get("paths")) {
            for route in http.get("paths").items() {
                path(c, route);
                backend(c, route.get("backend"));
            }
        }
    }
    for tls in spec.get("tls").items() {
        tls.get("hosts").items().for_each(|host| c.format_if_set(host, HOST));
        c.format(tls.get("secretName"), DNS_SUBDOMAIN);
    }
}

fn path(c: &mut Checker, route: At) {
    let (at, kind) = (route.get("path"), route.get("pathType"));
    c.required_one_of(kind, &["Exact", "Prefix", "ImplementationSpecific"]);
    let (path, is_literal) = (at.str(), matches!(kind.str(), "Exact" | "Prefix"));
    if !path.starts_with('/') && (is_literal || !path.is_empty()) {
        c.error(at, Code::InvalidPath, format!("path {path:?} must start with '/'"));
    }
    if is_literal {
        let inside = ["//", "/./", "/../", "%2f", "%2F"].into_iter().find(|part| path.contains(part));
        if let Some(part) = inside.or_else(|| ["/.", "/.."].into_iter().find(|end| path.ends_with(end))) {
            c.error(at, Code::InvalidPath, format!("path {path:?} cannot have {part:?} in it"));
        }
    }
}

fn backend(c: &mut Checker, at: At) {
    match c.exactly_one(at, &["service", "resource"]) {
        Some(("service", service)) => {
            c.required_format(service.get("name"), name_format("", "Service", c.version));
            let port = service.get("port");
            let (name, number) = (port.get("name"), port.get("number"));
            match (name.is_filled(), number.is_set() && number.int() != Some(0)) {
                (true, false) => c.port(name),
                (false, true) => c.port(number),
                (true, true) => {
                    c.error(port, Code::ConflictingFields, "port has both a name and a number")
                        .help("keep one of them");
                }
                (false, false) => {
                    c.error(port, Code::MissingField, "port needs a name or a number");
                }
            }
        }
        Some((_, resource)) => reference(c, resource),
        None => {}
    }
}

fn reference(c: &mut Checker, at: At) {
    c.format_if_set(at.get("apiGroup"), DNS_SUBDOMAIN);
    c.required_format(at.get("kind"), PATH_SEGMENT);
    c.required_format(at.get("name"), PATH_SEGMENT);
}

pub fn class(c: &mut Checker, root: At) {
    c.required_format(root.path("spec.controller"), CONTROLLER_NAME);
    let parameters = root.path("spec.parameters");
    if parameters.is_set() {
        reference(c, parameters);
        let (scope, namespace) = (parameters.get("scope"), parameters.get("namespace"));
        c.one_of_if_set(scope, &["Cluster", "Namespace"]);
        match scope.text() {
            Some("Namespace") => c.required_format(namespace, DNS_LABEL),
            Some("Cluster") | None => c.forbidden(namespace, "unless scope is Namespace"),
            Some(_) => {}
        }
    }
}
