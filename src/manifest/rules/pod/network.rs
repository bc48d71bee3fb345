//! A pod's ports, host names and DNS settings.

use super::Pod;
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{
        At, Checker,
        rules::{
            address,
            common::PROTOCOLS,
            syntax::{DNS_LABEL, DNS_SUBDOMAIN, Format},
        },
    },
};

const SEARCH: Format = Format {
    noun: "search domain",
    longest: 254,
    shape: |text| DNS_SUBDOMAIN.matches(text.strip_suffix('.').unwrap_or(text)),
    ..DNS_SUBDOMAIN
};

/// Also takes the root, and an underscore anywhere but at the end of a label.
const SEARCH_SINCE_1_33: Format = Format {
    shape: |text| {
        let dashed = text.strip_prefix('_').unwrap_or(text).replace("._", ".").replace('_', "-");
        text == "." || SEARCH.matches(&dashed)
    },
    ..SEARCH
};

pub fn check(c: &mut Checker, pod: &Pod) {
    let spec = pod.spec;
    let is_on_host = spec.get("hostNetwork").is_true();
    for container in pod.containers() {
        ports(c, container.get("ports"));
    }
    host_ports(c, spec.get("containers").items(), is_on_host);
    // Init containers run one at a time.
    for container in spec.get("initContainers").items() {
        host_ports(c, [container].into_iter(), is_on_host);
    }
    if is_on_host {
        spec.get("containers")
            .items()
            .flat_map(|it| it.get("ports").items())
            .for_each(|port| same_port(c, port));
    }

    c.format(spec.get("hostname"), DNS_LABEL);
    c.format(spec.get("subdomain"), DNS_LABEL);
    let name = spec.get("hostnameOverride");
    c.format_if_set(name, Format { longest: 64, ..DNS_SUBDOMAIN });
    if is_on_host || spec.get("setHostnameAsFQDN").is_true() {
        c.forbidden(name, "along with hostNetwork or setHostnameAsFQDN");
    }
    for alias in spec.get("hostAliases").items() {
        if c.required(alias.get("ip")) {
            address::ip(c, alias.get("ip"));
        }
        alias.get("hostnames").items().for_each(|name| c.format_if_set(name, DNS_SUBDOMAIN));
    }
    dns(c, spec);
}

fn ports(c: &mut Checker, ports: At) {
    c.unique("port name", ports.items().map(|port| port.get("name")));
    for port in ports.items() {
        c.format(port.get("name"), crate::manifest::rules::syntax::PORT_NAME);
        c.required_port(port.get("containerPort"));
        if port.get("hostPort").int() != Some(0) {
            c.port(port.get("hostPort"));
        }
        c.one_of(port.get("protocol"), PROTOCOLS);
    }
}

fn host_ports<'a>(c: &mut Checker, containers: impl Iterator<Item = At<'a>>, is_on_host: bool) {
    let taken = containers.flat_map(|container| container.get("ports").items()).filter_map(|port| {
        let host_port = port.get("hostPort");
        let is_defaulted = is_on_host && host_port.int().unwrap_or(0) == 0;
        let number =
            if is_defaulted { port.get("containerPort") } else { host_port }.int().filter(|it| *it != 0)?;
        let protocol = Some(port.get("protocol").str()).filter(|it| !it.is_empty()).unwrap_or("TCP");
        Some((host_port, format!("{}:{number}/{protocol}", port.get("hostIP").str())))
    });
    c.unique_by("host port", taken);
}

fn same_port(c: &mut Checker, port: At) {
    if let (Some(host @ 1..), Some(container)) = (port.get("hostPort").int(), port.get("containerPort").int())
        && host != container
    {
        let message = format!("hostPort {host} must equal containerPort {container} on the host's network");
        c.error(port.get("hostPort"), Code::InvalidPort, message);
    }
}

fn dns(c: &mut Checker, spec: At) {
    let (policy, config) = (spec.get("dnsPolicy"), spec.get("dnsConfig"));
    let (servers, searches) = (config.get("nameservers"), config.get("searches"));
    c.one_of(policy, &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]);
    if policy.str() == "None" && !servers.is_filled() {
        c.error(servers, Code::MissingField, "dnsPolicy None needs dnsConfig.nameservers");
    }
    c.at_most(servers, 3);
    servers.items().for_each(|server| _ = address::ip(c, server));
    c.at_most(searches, 32);
    let format = if c.version.has(Behaviour::RelaxedDnsSearches) { SEARCH_SINCE_1_33 } else { SEARCH };
    searches.items().for_each(|search| c.format_if_set(search, format));
    if searches.items().map(|search| search.str().len() + 1).sum::<usize>() > 2048 + 1 {
        c.field_error(searches, Code::TooLong, "has more than 2048 characters in all");
    }
    for option in config.get("options").items() {
        c.required(option.get("name"));
    }
}
