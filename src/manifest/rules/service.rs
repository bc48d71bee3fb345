//! Services.

use std::ops::RangeInclusive;

use super::{
    address,
    common::PROTOCOLS,
    syntax::{self, DNS_LABEL, DNS_SUBDOMAIN, Format, IP, QUALIFIED_NAME},
};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{At, Checker},
};

const TYPES: &[&str] = &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"];
const TRAFFIC_POLICIES: &[&str] = &["Cluster", "Local"];
const DEFAULT_NODE_PORTS: RangeInclusive<i64> = 30000..=32767;
const ONLY_LOAD_BALANCER: &str = "unless type is LoadBalancer";

const EXTERNAL_NAME: Format = Format {
    noun: "host name",
    longest: 254,
    shape: |text| DNS_SUBDOMAIN.matches(text.strip_suffix('.').unwrap_or(text)),
    ..DNS_SUBDOMAIN
};

pub fn service(c: &mut Checker, root: At) {
    let (spec, annotations) = (root.get("spec"), root.get("metadata").get("annotations"));
    c.one_of(spec.get("type"), TYPES);
    let kind = if spec.get("type").is_filled() { spec.get("type").str() } else { "ClusterIP" };

    ports(c, spec, kind);
    c.labels(spec.get("selector"));
    session_affinity(c, spec);
    for external in spec.get("externalIPs").items() {
        address::reachable_ip(c, external);
    }
    if kind == "ExternalName" {
        c.required_format(spec.get("externalName"), EXTERNAL_NAME);
        for field in ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
            c.forbidden(spec.get(field), "when type is ExternalName");
        }
    } else {
        cluster_ips(c, spec, kind);
        families(c, spec);
    }
    // The fields that a misspelt type allows are unknown, so they are not checked.
    if TYPES.contains(&kind) {
        load_balancer(c, spec, annotations, kind);
        traffic(c, spec, kind);
    }

    let mode = annotations.get("service.kubernetes.io/topology-mode");
    let hints = annotations.get("service.kubernetes.io/topology-aware-hints");
    if mode.is_set() && hints.is_set() && mode.str() != hints.str() {
        c.error(
            mode,
            Code::ConflictingFields,
            "the topology-mode and topology-aware-hints annotations differ",
        )
        .help("remove topology-aware-hints, which is the older name");
    }
}

fn is_headless(spec: At) -> bool {
    spec.get("clusterIP").str() == "None"
}

/// What the ports of a Service and of Endpoints have in common.
pub fn named_ports(c: &mut Checker, ports: At) {
    for port in ports.items() {
        let name = port.get("name");
        if ports.items().len() > 1 && !name.is_filled() {
            c.error(name, Code::MissingField, "each port needs a name when there are several");
        }
        c.format(name, DNS_LABEL);
        c.required_port(port.get("port"));
        c.one_of(port.get("protocol"), PROTOCOLS);
        c.format_if_set(port.get("appProtocol"), QUALIFIED_NAME);
    }
}

fn ports(c: &mut Checker, spec: At, kind: &str) {
    let ports = spec.get("ports");
    if kind != "ExternalName" && !is_headless(spec) && !ports.is_filled() {
        c.error(ports, Code::MissingField, "a Service needs at least one port")
            .help("only a headless Service (clusterIP: None) or an ExternalName can do without");
    }
    named_ports(c, ports);
    c.unique("port name", ports.items().map(|port| port.get("name")));
    for port in ports.items() {
        let (target, on_node) = (port.get("targetPort"), port.get("nodePort"));
        if target.is_filled() && target.int() != Some(0) {
            c.port(target);
        }
        if kind == "ClusterIP" && on_node.int() != Some(0) {
            c.forbidden(on_node, "unless type is NodePort or LoadBalancer");
        } else if kind != "ExternalName" {
            node_port(c, on_node);
        }
    }
    for field in ["port", "nodePort"] {
        let numbered = ports.items().filter_map(|port| {
            let number = port.get(field).int().filter(|number| *number != 0)?;
            let protocol = port.get("protocol").text().filter(|text| !text.is_empty()).unwrap_or("TCP");
            Some((port.get(field), smol_str::format_smolstr!("{number}/{protocol}")))
        });
        c.unique_by(field, numbered);
    }
}

/// The range is a flag of the API server, and a dry run does not enforce it.
fn node_port(c: &mut Checker, at: At) {
    if let Some(port) = at.int().filter(|port| *port != 0 && !DEFAULT_NODE_PORTS.contains(port)) {
        c.warning(at, Code::NodePortRange, format!("node port {port} is outside 30000 to 32767")).help(
            "a real apply fails outside the cluster's range, which may differ from this default; \
             leave the field out to get a free port",
        );
    }
}

fn session_affinity(c: &mut Checker, spec: At) {
    c.one_of(spec.get("sessionAffinity"), &["None", "ClientIP"]);
    if spec.get("sessionAffinity").str() == "ClientIP" {
        c.in_range(spec.path("sessionAffinityConfig.clientIP.timeoutSeconds"), 1..=86400);
    }
}

fn cluster_ips(c: &mut Checker, spec: At, kind: &str) {
    let (first, all) = (spec.get("clusterIP"), spec.get("clusterIPs"));
    // The API server copies clusterIP into the list, and blames it there.
    let blamed = "spec.clusterIPs[0]";
    if is_headless(spec) {
        if matches!(kind, "NodePort" | "LoadBalancer") {
            c.error(first, Code::ConflictingFields, format!("a {kind} Service cannot be headless"))
                .help("remove clusterIP: None, or the type")
                .path = blamed.into();
        }
    } else if first.is_filled() && !IP.matches(first.str()) {
        c.error(first, IP.code, format!("{:?} is not a valid cluster IP", first.str()))
            .help("write an IP address, or None for a headless Service")
            .path = blamed.into();
    } else if first.is_filled() {
        address::ip(c, first);
    }

    let mut listed = all.items();
    if listed.next().is_some_and(|listed| listed.str() != first.str()) {
        c.error(all, Code::ConflictingFields, "clusterIP must be set to the first of clusterIPs");
    }
    let Some(second) = listed.next() else { return };
    let is_ipv4 = address::ip(c, second).map(|address| address.is_ipv4());
    let is_same_family = syntax::ip(first.str()).is_some_and(|first| Some(first.is_ipv4()) == is_ipv4);
    if listed.next().is_some() || is_headless(spec) || is_same_family {
        c.error(all, Code::TooMany, "clusterIPs holds None alone, or at most one address of each IP family");
    }
}

fn families(c: &mut Checker, spec: At) {
    let (families, policy, all) =
        (spec.get("ipFamilies"), spec.get("ipFamilyPolicy"), spec.get("clusterIPs"));
    c.one_of_if_set(policy, &["SingleStack", "PreferDualStack", "RequireDualStack"]);
    c.unique("IP family", families.items());
    let mut addresses = std::iter::once(spec.get("clusterIP")).chain(all.items().skip(1));
    for family in families.items() {
        c.one_of_if_set(family, &["IPv4", "IPv6"]);
        if let Some(address) = addresses.next().and_then(|address| syntax::ip(address.str()))
            && family.str() == if address.is_ipv4() { "IPv6" } else { "IPv4" }
        {
            c.error(family, Code::ConflictingFields, format!("cluster IP {address} is not {}", family.str()));
        }
    }
    let is_dual_by_default = is_headless(spec) && spec.get("selector").entries().len() == 0;
    let is_single = policy.text().map_or(!is_dual_by_default, |policy| policy == "SingleStack");
    if is_single && (families.items().len() == 2 || all.items().len() == 2) {
        c.error(policy, Code::ConflictingFields, "a single-stack Service cannot have two IP families")
            .help("set ipFamilyPolicy to PreferDualStack or RequireDualStack");
    }
}

fn load_balancer(c: &mut Checker, spec: At, annotations: At, kind: &str) {
    let (ranges, class) = (spec.get("loadBalancerSourceRanges"), spec.get("loadBalancerClass"));
    let annotated = annotations.get("service.beta.kubernetes.io/load-balancer-source-ranges");
    if kind != "LoadBalancer" {
        c.forbidden(ranges, ONLY_LOAD_BALANCER);
        for field in [annotated, class, spec.get("allocateLoadBalancerNodePorts")] {
            c.forbidden_if_set(field, ONLY_LOAD_BALANCER);
        }
        return;
    }
    c.format_if_set(class, QUALIFIED_NAME);
    for range in ranges.items() {
        address::cidr(c, range, range.str().trim());
    }
    if !ranges.is_filled() && !annotated.str().trim().is_empty() {
        for range in annotated.str().split(',') {
            address::cidr(c, annotated, range.trim());
        }
    }
}

fn traffic(c: &mut Checker, spec: At, kind: &str) {
    let (external, health) = (spec.get("externalTrafficPolicy"), spec.get("healthCheckNodePort"));
    match kind {
        "NodePort" | "LoadBalancer" => c.one_of(external, TRAFFIC_POLICIES),
        "ClusterIP" if spec.get("externalIPs").is_filled() => c.one_of(external, TRAFFIC_POLICIES),
        _ => c.forbidden(external, "unless the Service is a NodePort or a LoadBalancer, or has externalIPs"),
    }
    if kind == "LoadBalancer" && external.str() == "Local" {
        node_port(c, health);
    } else if health.int() != Some(0) {
        c.forbidden(health, "unless type is LoadBalancer and externalTrafficPolicy is Local");
    }
    c.one_of_if_set(spec.get("internalTrafficPolicy"), TRAFFIC_POLICIES);

    let distribution = spec.get("trafficDistribution");
    if c.version.has(Behaviour::PreferSameTraffic) {
        c.one_of_if_set(distribution, &["PreferClose", "PreferSameZone", "PreferSameNode"]);
    } else {
        c.one_of_if_set(distribution, &["PreferClose"]);
    }
}
