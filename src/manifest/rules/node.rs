//! Nodes.

use super::{
    address,
    syntax::{LABEL_KEY, LABEL_VALUE},
};
use crate::manifest::{At, Checker};

pub fn node(c: &mut Checker, root: At) {
    let taints = root.path("spec.taints").items();
    for taint in taints.clone() {
        c.required_format(taint.get("key"), LABEL_KEY);
        c.format(taint.get("value"), LABEL_VALUE);
        c.required_one_of(taint.get("effect"), &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    }
    c.unique_by("taint", taints.map(|taint| (taint, (taint.get("key").str(), taint.get("effect").str()))));
    let (ranges, range) = (root.path("spec.podCIDRs"), root.path("spec.podCIDR"));
    // The older field wins where the two disagree.
    if range.is_filled() && ranges.items().next().is_none_or(|first| first.str() != range.str()) {
        address::cidr(c, range, range.str());
    } else {
        address::one_range_per_family(c, ranges);
    }
    for list in ["status.capacity", "status.allocatable"] {
        root.path(list).entries().for_each(|(_, amount)| _ = c.non_negative_quantity(amount));
    }
}
