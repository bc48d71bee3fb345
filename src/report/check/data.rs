//! The JSON and YAML form.

use serde::Serialize;

use super::{
    CheckStyle,
    results::{Located, Resource, Results, Status, Summary},
};
use crate::{findings::RepositoryCoverage, manifest::path_steps, report::workloads::WorkloadData};

#[derive(Serialize)]
struct Data<'a> {
    diagnostics: Vec<Located>,
    workloads: &'a [WorkloadData],
    resources: Vec<ResourceData>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    known: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<&'a RepositoryCoverage>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceData {
    filename: String,
    kind: String,
    name: String,
    version: String,
    status: Status,
    msg: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    validation_errors: Vec<ValidationError>,
}

#[derive(Serialize)]
struct ValidationError {
    path: String,
    msg: String,
}

pub fn data<'a>(
    results: Results,
    workloads: &'a [WorkloadData],
    style: CheckStyle,
    coverage: Option<&'a RepositoryCoverage>,
) -> impl Serialize {
    let is_listed = |resource: &&Resource| !style.kubeconform || style.verbose || resource.status.fails();
    Data {
        resources: results.resources.iter().filter(is_listed).map(|it| resource(&results, it)).collect(),
        summary: (!style.kubeconform || style.summary).then(|| Summary::of(&results.resources)),
        workloads,
        coverage,
        known: Some(results.known).filter(|known| *known > 0),
        diagnostics: results.findings,
    }
}

fn resource(results: &Results, resource: &Resource) -> ResourceData {
    let errors = results.errors_of(resource).filter(|_| resource.status == Status::Invalid);
    ResourceData {
        filename: resource.file.clone(),
        kind: resource.object.kind.clone(),
        name: resource.object.name.clone(),
        version: resource.object.api_version.clone(),
        status: resource.status,
        msg: results.message(resource),
        validation_errors: errors
            .map(|error| ValidationError { path: pointer(&error.path), msg: error.message.clone() })
            .collect(),
    }
}

/// The JSON pointer for a path such as `spec.rules[1].host`.
fn pointer(path: &str) -> String {
    path_steps(path).map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}
