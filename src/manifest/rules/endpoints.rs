//! Endpoints and EndpointSlices.

use super::{
    address,
    common::PROTOCOLS,
    service,
    syntax::{DNS_LABEL, DNS_SUBDOMAIN, Format, IP, LABEL_VALUE, QUALIFIED_NAME},
};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{At, Checker},
};

const DOMAIN: Format = Format {
    noun: "domain name",
    help: "write a lowercase name of two parts or more, such as db.example.com",
    shape: |text| {
        let name = text.strip_suffix('.').unwrap_or(text);
        name.contains('.') && name.split('.').all(|label| DNS_LABEL.matches(label))
    },
    ..DNS_SUBDOMAIN
};

pub fn endpoints(c: &mut Checker, root: At) {
    for subset in root.get("subsets").items() {
        let (ready, not_ready) = (subset.get("addresses"), subset.get("notReadyAddresses"));
        if !ready.is_filled() && !not_ready.is_filled() {
            c.error(subset, Code::MissingField, "a subset needs addresses or notReadyAddresses");
        }
        for endpoint in ready.items().chain(not_ready.items()) {
            if c.required(endpoint.get("ip")) {
                address::reachable_ip(c, endpoint.get("ip"));
            }
            c.format(endpoint.get("hostname"), DNS_LABEL);
            c.format_if_set(endpoint.get("nodeName"), DNS_SUBDOMAIN);
        }
        service::named_ports(c, subset.get("ports"));
    }
}

fn slice_address(c: &mut Checker, at: At, family: &str) {
    let Some(ip) = address::reachable_ip(c, at) else { return };
    if ip.is_ipv4() != (family == "IPv4") {
        c.error(at, IP.code, format!("{} is not {family}, as addressType says", at.str()));
    } else if ip.is_ipv6()
        && c.version.has(Behaviour::CanonicalEndpointAddresses)
        && ip.to_string() != at.str()
    {
        c.error(at, IP.code, format!("{} is not in canonical form", at.str())).help(format!("write {ip}"));
    }
}

pub fn slice(c: &mut Checker, root: At) {
    let (family, ports) = (root.get("addressType"), root.get("ports"));
    c.required_one_of(family, &["IPv4", "IPv6", "FQDN"]);
    c.at_most(root.get("endpoints"), 1000);
    for endpoint in root.get("endpoints").items() {
        let addresses = endpoint.get("addresses");
        c.required(addresses);
        c.at_most(addresses, 100);
        for at in addresses.items() {
            match family.str() {
                "FQDN" => c.format_if_set(at, DOMAIN),
                family @ ("IPv4" | "IPv6") => slice_address(c, at, family),
                _ => {}
            }
        }
        c.format_if_set(endpoint.get("hostname"), DNS_LABEL);
        c.format_if_set(endpoint.get("nodeName"), DNS_SUBDOMAIN);
        let zones = endpoint.get("hints").get("forZones");
        c.at_most(zones, 8);
        c.unique("zone", zones.items().map(|zone| zone.get("name")));
        zones.items().for_each(|zone| c.format(zone.get("name"), LABEL_VALUE));
        // These hints came with the same feature gate.
        if c.version.has(Behaviour::PreferSameTraffic) {
            let nodes = endpoint.get("hints").get("forNodes");
            c.at_most(nodes, 8);
            c.unique("node", nodes.items().map(|node| node.get("name")));
            nodes.items().for_each(|node| c.required_format(node.get("name"), DNS_SUBDOMAIN));
        }
    }
    c.unique_by("port name", ports.items().map(|port| (port.get("name"), port.get("name").str())));
    for port in ports.items() {
        c.format(port.get("name"), DNS_LABEL);
        c.one_of_if_set(port.get("protocol"), PROTOCOLS);
        c.format_if_set(port.get("appProtocol"), QUALIFIED_NAME);
    }
}
