//! IP addresses and ranges in pods, nodes, Services, endpoints and network policies.

use std::net::IpAddr;

use super::syntax::{self, CIDR, IP};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{At, Checker},
};

/// Leading zeros and IPv4 written as IPv6, which programs read in different ways.
fn is_ambiguous(text: &str) -> bool {
    !text.parse::<IpAddr>().is_ok_and(|address| address == address.to_canonical())
}

/// An address's bits, from the left.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn has_host_bits((address, length): (IpAddr, u8)) -> bool {
    bits(address).checked_shl(length.into()).is_some_and(|rest| rest != 0)
}

pub fn contains((network, length): (IpAddr, u8), address: IpAddr) -> bool {
    network.is_ipv4() == address.is_ipv4() && (bits(network) ^ bits(address)).leading_zeros() >= length.into()
}

pub fn ip(c: &mut Checker, at: At) -> Option<IpAddr> {
    c.format_if_set(at, IP);
    let address = syntax::ip(at.text()?)?.to_canonical();
    if c.version.has(Behaviour::StrictAddresses) && is_ambiguous(at.str()) {
        c.error(at, IP.code, format!("{:?} is an ambiguous IP address", at.str()))
            .help(format!("write {address}"));
    }
    Some(address)
}

/// An address that another machine can send traffic to.
pub fn reachable_ip(c: &mut Checker, at: At) -> Option<IpAddr> {
    let address = ip(c, at)?;
    let is_link_local = match address {
        IpAddr::V4(address) => matches!(address.octets(), [169, 254, ..] | [224, 0, 0, _]),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.segments()[0] & 0xff0f == 0xff02,
    };
    if is_link_local || address.is_loopback() || address.is_unspecified() {
        c.error(at, IP.code, format!("{address} cannot be reached from another machine"))
            .help("loopback, link-local and all-zero addresses are not allowed");
    }
    Some(address)
}

/// `text` is the field's value, or a part of it.
pub fn cidr(c: &mut Checker, at: At, text: &str) -> Option<(IpAddr, u8)> {
    let Some((address, length)) = syntax::cidr(text) else {
        c.error(at, CIDR.code, format!("{text:?} is not a valid CIDR")).help(CIDR.help);
        return None;
    };
    let is_loose = |(start, digits): (&str, &str)| is_ambiguous(start) || digits != length.to_string();
    if c.version.has(Behaviour::StrictAddresses)
        && (has_host_bits((address, length)) || text.split_once('/').is_some_and(is_loose))
    {
        c.error(at, CIDR.code, format!("{text:?} is an ambiguous CIDR"))
            .help("write the first address of the range, without leading zeros");
    }
    Some((address, length))
}

/// A list of one CIDR, or of an IPv4 and an IPv6 one.
pub fn one_range_per_family(c: &mut Checker, list: At) {
    let families: Vec<_> = list.items().filter_map(|at| Some(cidr(c, at, at.str())?.0.is_ipv4())).collect();
    if families.len() > 2 || matches!(families[..], [first, second] if first == second) {
        c.field_error(list, Code::TooMany, "can have only one range of each IP family");
    }
}

pub fn service_cidr(c: &mut Checker, root: At) {
    let ranges = root.path("spec.cidrs");
    c.required(ranges);
    one_range_per_family(c, ranges);
    // Here every version wants the canonical form, where `cidr` refuses only what is ambiguous, and only in newer ones.
    for at in ranges.items() {
        let Some(range @ (address, length)) = syntax::cidr(at.str()) else { continue };
        if has_host_bits(range) || format!("{address}/{length}") != at.str() {
            c.error(at, CIDR.code, format!("{:?} is not in canonical form", at.str()))
                .help("write the first address of the range, in its shortest form and in lower case");
        }
    }
}
