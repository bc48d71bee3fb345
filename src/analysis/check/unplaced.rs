//! Objects of the input that make pods which the simulation does not place.

use crate::{
    analysis::unknowns::about,
    cluster::owner_table,
    findings::{Code, Finding},
    manifest::{File, Manifest, Node, validate},
    words::truncated_list,
};

use super::admission::{is_submitted, kind_of, typed_name};

/// Their policies have patterns in the shape of a pod template.
const POLICY_GROUPS: [&str; 2] = ["kyverno.io", "gatekeeper.sh"];

/// Whether a field whose name ends in "template" has a list of containers somewhere below it.
fn has_pod_template(node: &Node, is_in_template: bool) -> bool {
    node.items().iter().any(|item| has_pod_template(item, is_in_template))
        || node.entries().iter().any(|entry| {
            (is_in_template && entry.key == "containers" && !entry.value.items().is_empty())
                || has_pod_template(
                    &entry.value,
                    is_in_template || entry.key.to_lowercase().ends_with("template"),
                )
        })
}

fn makes_pods(manifest: &Manifest) -> bool {
    let group = manifest.group();
    let may_hold_template = kind_of(manifest).is_none()
        && !group.ends_with(".k8s.io")
        && !POLICY_GROUPS.iter().any(|policies| group.ends_with(policies));
    owner_table::makes_pods(group, manifest.kind())
        || (may_hold_template && manifest.root.get("spec").is_some_and(|spec| has_pod_template(spec, false)))
}

pub(super) fn not_checked(files: &[File]) -> Option<Finding> {
    let unplaced =
        validate::manifests(files).filter(|manifest| is_submitted(manifest) && makes_pods(manifest));
    about(Code::NotPlaced, truncated_list(unplaced.map(typed_name), 3), |names| {
        format!("whether the pods of {names} would be admitted and fit, since an operator creates them")
    })
}
