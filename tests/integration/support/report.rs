//! Reads the plugin's JSON reports.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{items, text};

/// The entry with this name in a report's `pods` or `workloads`.
#[track_caller]
pub fn named<'a>(entries: &'a Value, name: &str) -> &'a Value {
    let entry = items(entries).iter().find(|entry| entry["name"] == name);
    entry.unwrap_or_else(|| panic!("{name} is not among {:?}", names(entries)))
}

pub fn names(entries: &Value) -> Vec<&str> {
    let mut names: Vec<_> = items(entries).iter().map(|entry| text(&entry["name"])).collect();
    names.sort_unstable();
    names
}

/// The codes of a report's `warnings`, `diagnostics` or `notChecked`, in order.
pub fn codes(findings: &Value) -> Vec<&str> {
    items(findings).iter().map(|finding| text(&finding["code"])).collect()
}

/// The kinds of an entry's fixes, in order.
pub fn fix_kinds(entry: &Value) -> Vec<&str> {
    items(&entry["fixes"]).iter().map(|fix| text(&fix["kind"])).collect()
}

/// The rules that block a workload, or a pod on any node.
pub fn rules(entry: &Value) -> Vec<&str> {
    let blockers =
        items(&entry["groups"]).iter().chain([entry]).flat_map(|holder| items(&holder["blockers"]));
    blockers.map(|blocker| text(&blocker["rule"])).collect::<BTreeSet<_>>().into_iter().collect()
}

/// What `explain-pending` found, apart from where it read it.
#[track_caller]
pub fn findings(report: &Value) -> Value {
    assert!(report["pods"].is_array(), "not a report: {report}");
    json!({"pods": report["pods"], "together": report["together"], "workloads": report["workloads"]})
}

/// The real scheduler's message without its tail on claims and preemption, which `schedulerMessage` leaves out.
pub fn without_tail(real: &str) -> &str {
    let starts = [" no new claims to deallocate", " still not schedulable", " preemption: "];
    match starts.into_iter().filter_map(|start| real.find(start)).min() {
        Some(end) => &real[..end],
        // When a PreFilter plugin has refused the pod, 1.34 appends this lookup error instead.
        None => real.strip_suffix(" not found").unwrap_or(real),
    }
}

#[track_caller]
pub fn assert_scheduler_message(pod: &Value, real: &str) {
    assert_eq!(pod["schedulerMessage"], without_tail(real), "for pod {}", pod["name"]);
}
