//! The only module that builds a request to the API server other than GET. Every one carries `dryRun=All`.

use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::{Method, Request, Response};
use kube::core::Status;
use serde_json::{Value, json};

use super::transport::{failure, status};
use super::{Api, ApiError, Body, batch, path, secret};
use crate::source::spinner;

/// A change for the API server to judge without making it.
#[derive(Clone, Debug)]
pub enum DryRun {
    /// `collection` is a path, such as `/api/v1/namespaces/shop/pods`.
    Create { collection: String, object: Value },
    /// Asks for a pod's eviction.
    Evict { namespace: String, name: String },
    /// A manifest. `name` is not used for a create.
    Apply {
        collection: String,
        name: String,
        verb: Verb,
        body: Value,
        field_manager: String,
        is_strict: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    StrategicMerge,
    Merge,
    ServerSide { forces: bool },
}

/// The API server's verdict. Its text is as the server sent it.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// `object` has been through defaulting and mutating admission.
    Accepted { object: Value, warnings: Vec<String> },
    /// Validation or admission said no.
    Refused { code: u16, reason: String, message: String, causes: Vec<StatusCause>, warnings: Vec<String> },
    /// The user may not ask, so nothing is known about the object.
    NotPermitted { message: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusCause {
    /// Empty when the cause concerns no single field.
    pub field: String,
    pub message: String,
}

impl Api {
    /// One result per request, in order.
    pub fn dry_run(&self, requests: &[DryRun]) -> Vec<Result<Answer, ApiError>> {
        let ask = |index: usize| self.dry_run_one(&requests[index]);
        spinner::show(|| "Waiting for server-side dry runs".into(), || batch::run(requests.len(), ask))
    }

    pub(super) fn dry_run_one(&self, request: &DryRun) -> Result<Answer, ApiError> {
        let request = request.to_http()?;
        let path = request.uri().path();
        let response =
            self.transport.send(&request, is_overload).inspect_err(|error| self.note_outage(error))?;
        let answer = answer(path, &response);
        let answer = if path::is_secrets(path) { secret::without_values(answer) } else { answer };
        answer.inspect_err(|error| self.note_outage(error))
    }
}

impl DryRun {
    fn to_http(&self) -> Result<Request<Vec<u8>>, ApiError> {
        // The checks also keep out the `?` and `#` that would displace the query.
        let (mut method, mut content_type, mut options) = (Method::POST, "application/json", String::new());
        let (target, body) = match self {
            Self::Create { collection, object } => {
                path::check_collection(collection)?;
                (collection.clone(), object.to_string())
            }
            Self::Evict { namespace, name } => {
                // The server honours either place. A real eviction would need both to be lost.
                let eviction = json!({
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": {"namespace": namespace, "name": name},
                    "deleteOptions": {"dryRun": ["All"]},
                });
                (path::of_eviction(namespace, name)?, eviction.to_string())
            }
            Self::Apply { collection, name, verb, body, field_manager, is_strict } => {
                let manager: String = form_urlencoded::byte_serialize(field_manager.as_bytes()).collect();
                let force = if *verb == (Verb::ServerSide { forces: true }) { "&force=true" } else { "" };
                let validation = if *is_strict { "Strict" } else { "Warn" };
                options = format!("&fieldValidation={validation}&fieldManager={manager}{force}");
                content_type = match verb {
                    Verb::Create => content_type,
                    Verb::StrategicMerge => "application/strategic-merge-patch+json",
                    Verb::Merge => "application/merge-patch+json",
                    Verb::ServerSide { .. } => "application/apply-patch+yaml",
                };
                let target = match verb {
                    // The one request about a Secret that cannot return a stored one.
                    Verb::Create if path::is_secrets(collection) => collection.clone(),
                    Verb::Create => path::check_collection(collection).map(|()| collection.clone())?,
                    _ => {
                        method = Method::PATCH;
                        path::of_object(collection, name)?
                    }
                };
                (target, body.to_string())
            }
        };
        Request::builder()
            .method(method)
            .uri(format!("{target}?dryRun=All{options}"))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, content_type)
            .body(body.into_bytes())
            .map_err(|_| ApiError::invalid_path(&target))
    }
}

fn is_overload(response: &Response<Body>) -> bool {
    matches!(response.status().as_u16(), 429 | 502..=504) && !status(response).is_some_and(|s| is_verdict(&s))
}

/// Budgets, admission webhooks and server-side apply refuse with codes that otherwise mean trouble with the server.
fn is_verdict(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "DisruptionBudget")
        || [
            "disruption budget",
            "more than one PodDisruptionBudget",
            "admission webhook",
            "failed calling webhook",
            "failed to create typed patch object",
        ]
        .iter()
        .any(|words| status.message.contains(words))
}

/// Authorization and admission both answer 403 Forbidden, and differ only in their wording.
fn is_authorization(message: &str) -> bool {
    message.split_once("forbidden: ").is_some_and(|(_, why)| {
        (why.starts_with("User \"") && why.contains("\" cannot "))
            || (why.starts_with("user \"") && why.contains("attempting to grant RBAC permissions"))
    })
}

fn answer(path: &str, response: &Response<Body>) -> Result<Answer, ApiError> {
    let headers = response.headers().get_all(WARNING).iter();
    let warnings = headers.map(|header| warning_text(&String::from_utf8_lossy(header.as_bytes()))).collect();
    if response.status().is_success() {
        let object = serde_json::from_slice(&response.body().joined())
            .map_err(|error| ApiError::decode(path, error))?;
        return Ok(Answer::Accepted { object, warnings });
    }
    let code = response.status().as_u16();
    let status = status(response).ok_or_else(|| failure(response))?;
    match code {
        _ if is_verdict(&status) => {}
        403 if is_authorization(&status.message) => {
            return Ok(Answer::NotPermitted { message: status.message });
        }
        // A missing namespace is named; a resource that is not served is not.
        404 if status.details.as_ref().is_some_and(|details| !details.name.is_empty()) => {}
        401 | 404 | 429 | 500.. => return Err(failure(response)),
        _ => {}
    }
    let causes = status.details.into_iter().flat_map(|details| details.causes);
    let causes = causes.map(|cause| StatusCause { field: cause.field, message: cause.message }).collect();
    Ok(Answer::Refused { code, reason: status.reason, message: status.message, causes, warnings })
}

/// The text of `299 - "text"`. The server escapes only quotes and backslashes, as JSON does.
fn warning_text(header: &str) -> String {
    let quoted = header.find('"').and_then(|start| serde_json::from_str(&header[start..]).ok());
    quoted.unwrap_or_else(|| header.to_owned())
}
