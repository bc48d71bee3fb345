//! Objects of the input that make pods which the simulation does not place.

use crate::{
    analysis::unknowns::about,
    findings::{Code, Finding},
    manifest::{File, Manifest, Node, validate},
    model,
    words::{self, truncated_list},
};

use super::{
    CheckedWorkload,
    admission::{is_submitted, kind_of, typed_name},
};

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
    model::operator_makes_pods(group, manifest.kind())
        || (may_hold_template && manifest.root.get("spec").is_some_and(|spec| has_pod_template(spec, false)))
}

pub(super) fn not_checked(files: &[File]) -> Option<Finding> {
    let unplaced = validate::manifests(files)
        .filter(|manifest| (is_submitted(manifest) || manifest.lacks_schema) && makes_pods(manifest));
    about(Code::NotPlaced, truncated_list(unplaced.map(typed_name), 3), |names| {
        format!("whether the pods of {names} would be admitted and fit, since an operator creates them")
    })
}

/// The workloads that could not be simulated, and those that were simulated only in part.
pub(super) fn of_workloads(workloads: &[CheckedWorkload]) -> impl Iterator<Item = Finding> {
    let names = |is_meant: fn(&CheckedWorkload) -> bool| {
        truncated_list(
            workloads.iter().filter(|one| is_meant(one)).map(|one| words::typed_name(&one.name)),
            3,
        )
    };
    let without_template =
        names(|one| one.result.is_none() && one.name.is_custom() && one.unreadable.is_none());
    let with_more_pods =
        names(|one| one.result.iter().any(|result| result.applied.workload.has_steps_with_more_pods()));
    let entries = [
        about(Code::NotPlaced, without_template, |names| {
            format!(
                "whether the pods of {names} would run, since the workload that its workloadRef names by apiVersion, kind and name was not found"
            )
        }),
        about(Code::NotPlaced, with_more_pods, |names| {
            format!(
                "whether there is room for the extra pods of {names}, which has a step that runs pods beyond its replicas"
            )
        }),
    ];
    let unreadable = workloads.iter().filter_map(|one| {
        let (name, why) = (words::typed_name(&one.name), one.unreadable.as_ref()?);
        let message =
            format!("whether the pods of {name} would run, since one of its fields is not valid: {why}");
        Some(Finding::not_checked(Code::NotPlaced, message))
    });
    entries.into_iter().flatten().chain(unreadable)
}
