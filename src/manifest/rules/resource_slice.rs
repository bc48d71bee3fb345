//! ResourceSlices, in which a driver publishes its devices.

use super::{
    device::ATTRIBUTE,
    syntax::{DNS_LABEL, DNS_SUBDOMAIN, DRIVER_NAME, Format, IDENTIFIER},
};
use crate::{
    findings::Code,
    manifest::{At, Checker, Severity},
};

const POOL_NAME: Format = Format {
    noun: "pool name",
    shape: |text| text.split('/').all(|part| DNS_SUBDOMAIN.matches(part)),
    ..DNS_SUBDOMAIN
};

/// Without a domain, it is in its driver's.
const ATTRIBUTE_NAME: Format = Format {
    shape: |text| ATTRIBUTE.matches(text) || (text.len() <= 32 && IDENTIFIER.matches(text)),
    ..ATTRIBUTE
};

const NODE_SELECTIONS: [&str; 4] = ["nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"];
const VALUE_TYPES: [&str; 8] = ["int", "bool", "string", "version", "ints", "bools", "strings", "versions"];

pub fn slice(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    c.required_format(spec.get("driver"), DRIVER_NAME);
    c.required_format(spec.path("pool.name"), POOL_NAME);
    c.non_negative(spec.path("pool.generation"));
    c.required_in_range(spec.path("pool.resourceSliceCount"), 1..=i64::MAX);
    match c.exactly_one(spec, &NODE_SELECTIONS) {
        Some(("nodeName", name)) => c.format_if_set(name, DNS_SUBDOMAIN),
        Some(("nodeSelector", selector)) => {
            c.node_selector(selector);
            c.at_most(selector.get("nodeSelectorTerms"), 1);
        }
        Some((_, switch)) if !switch.is_true() => {
            _ = c.field_error(switch, Code::InvalidValue, "must be true, or left out")
        }
        _ => {}
    }
    let devices = spec.get("devices");
    c.at_most(devices, 128);
    c.unique("device name", devices.items().map(|device| device.get("name")));
    for device in devices.items() {
        c.required_format(device.get("name"), DNS_LABEL);
        let (attributes, capacities) = (device.get("attributes").entries(), device.get("capacity").entries());
        if attributes.len() + capacities.len() > 32 {
            c.error(device, Code::TooMany, "a device has at most 32 attributes and capacities together");
        }
        for (name, value) in attributes.clone().chain(capacities) {
            c.key_format(name, value, ATTRIBUTE_NAME);
        }
        for (_, value) in attributes {
            if let Some((_, text)) =
                c.exactly_one(value, &VALUE_TYPES).filter(|(_, text)| text.str().len() > 64)
            {
                c.field_error(text, Code::TooLong, "has more than 64 bytes");
            }
        }
    }
    let message = "the versions, taints, counters and binding conditions of its devices were checked by their schema only";
    c.report(Severity::Note, devices, Code::SchemaOnly, message);
}
