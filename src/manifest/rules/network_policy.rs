//! NetworkPolicies.

use super::{address, common::PROTOCOLS, syntax::CIDR};
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

pub fn policy(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    c.label_selector(spec.get("podSelector"));
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.get(direction).items() {
            rule.get("ports").items().for_each(|at| port(c, at));
            rule.get(peers).items().for_each(|at| peer(c, at));
        }
    }
    let types = spec.get("policyTypes");
    c.at_most(types, 2);
    types.items().for_each(|at| c.one_of_if_set(at, &["Ingress", "Egress"]));
}

fn port(c: &mut Checker, at: At) {
    let (first, last) = (at.get("port"), at.get("endPort"));
    c.one_of_if_set(at.get("protocol"), PROTOCOLS);
    c.port(first);
    match first.int() {
        Some(first) => c.in_range(last, first.min(65535)..=65535),
        None if first.is_invalid() => {}
        None => c.forbidden(last, "unless port is a number"),
    }
}

fn peer(c: &mut Checker, at: At) {
    let (block, selectors) = (at.get("ipBlock"), [at.get("podSelector"), at.get("namespaceSelector")]);
    selectors.into_iter().for_each(|at| c.label_selector(at));
    match (block.is_set(), selectors.iter().any(|at| at.is_set())) {
        (false, false) => {
            c.error(at, Code::MissingField, "a peer needs a podSelector, a namespaceSelector or an ipBlock")
                .help("to allow every peer, leave the list out");
        }
        (true, true) => {
            c.error(at, Code::ConflictingFields, "a peer cannot have both an ipBlock and a selector")
                .help("make them two items of the list");
        }
        _ => {}
    }
    let cidr = block.get("cidr");
    if block.is_set()
        && c.required(cidr)
        && let Some(whole) = address::cidr(c, cidr, cidr.str())
    {
        for except in block.get("except").items() {
            if let Some((start, length)) = address::cidr(c, except, except.str())
                && (length <= whole.1 || !address::contains(whole, start))
            {
                c.error(
                    except,
                    CIDR.code,
                    format!("{} is not a smaller part of {}", except.str(), cidr.str()),
                );
            }
        }
    }
}
