//! The annotations of a pod that the API server reads.

use rustc_hash::FxHashMap;

use super::Pod;
use crate::{
    findings::Code,
    manifest::{At, Checker, Node},
    model::{self, Toleration, annotation},
};

const APPARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
const CONTAINER_SECCOMP: &str = "container.seccomp.security.alpha.kubernetes.io/";

pub fn check(c: &mut Checker, pod: &Pod) {
    let annotations = pod.metadata.get("annotations");
    let mirror = annotations.get(annotation::MIRROR_POD);
    if mirror.is_set() && !pod.spec.get("nodeName").is_filled() {
        c.key_error(mirror, Code::InvalidAnnotation, "a mirror pod needs a nodeName")
            .help("remove the annotation: a kubelet sets it on its static pods");
    }
    deletion_cost(c, annotations.get("controller.kubernetes.io/pod-deletion-cost"));
    tolerations(c, annotations.get("scheduler.alpha.kubernetes.io/tolerations"));
    if annotations.is_set() {
        profiles(c, pod, annotations);
    }
}

fn deletion_cost(c: &mut Checker, cost: At) {
    let is_plain = |text: &str| text == "0" || !text.starts_with(['+', '0']);
    if let Some(text) = cost.text().filter(|text| !is_plain(text) || text.parse::<i32>().is_err()) {
        c.error(cost, Code::InvalidAnnotation, format!("deletion cost {text:?} is not a 32-bit integer"));
    }
}

fn tolerations(c: &mut Checker, at: At) {
    if at.str().is_empty() {
        return;
    }
    let list = serde_json::from_str::<serde_json::Value>(at.str()).ok();
    let problem =
        match list.filter(|list| list.is_null() || model::from_json::<Vec<Toleration>>(list).is_ok()) {
            None => Some("it is not a JSON list of tolerations".to_owned()),
            Some(list) => {
                let list = Node::from(&list);
                let mut inner = Checker::new(&list, c.version);
                inner.tolerations(At::new(&list));
                inner.finish().first().map(|found| found.message.clone())
            }
        };
    if let Some(problem) = problem {
        c.error(at, Code::InvalidAnnotation, format!("the tolerations annotation is invalid: {problem}"))
            .help("move them to the pod's tolerations field; the scheduler does not read the annotation");
    }
}

/// The annotations that came before the profile fields.
fn profiles(c: &mut Checker, pod: &Pod, annotations: At) {
    let shared = pod.spec.get("securityContext");
    let contexts: FxHashMap<_, _> =
        pod.containers().map(|it| (it.get("name").str(), it.get("securityContext"))).collect();
    for (key, value) in annotations.entries() {
        if let Some(name) = key.strip_prefix(APPARMOR) {
            let Some(of_container) = contexts.get(name).map(|context| context.get("appArmorProfile")) else {
                c.key_error(value, Code::InvalidAnnotation, format!("the pod has no container {name:?}"));
                continue;
            };
            // In a Pod, the server copies the annotation to a container that has no field of its own.
            let is_copied = pod.is_bare && value.is_filled();
            let field =
                if of_container.is_set() || is_copied { of_container } else { shared.get("appArmorProfile") };
            profile(c, value, "", Some(field), "appArmorProfile");
        } else if key == POD_SECCOMP || key.starts_with(CONTAINER_SECCOMP) {
            let context =
                key.strip_prefix(CONTAINER_SECCOMP).map_or(Some(&shared), |name| contexts.get(name));
            let field = context.map(|context| context.get("seccompProfile"));
            profile(c, value, "docker/default", field, "seccompProfile");
            let file = value.str().strip_prefix("localhost/").unwrap_or_default();
            if file.starts_with('/') || file.split('/').any(|step| step == "..") {
                c.error(
                    value,
                    Code::InvalidAnnotation,
                    format!("profile {file:?} must be relative, without '..'"),
                );
            }
        }
    }
}

/// `also_valid` is one more value that the annotation takes.
fn profile(c: &mut Checker, annotated: At, also_valid: &str, field: Option<At>, field_name: &str) {
    let text = annotated.str();
    if !["runtime/default", "unconfined", also_valid].contains(&text) && !text.starts_with("localhost/") {
        c.error(annotated, Code::InvalidAnnotation, format!("{text:?} is not a profile"))
            .help("use runtime/default, unconfined or localhost/NAME");
        return;
    }
    let Some(field) = field else { return };
    let kind = field.get("type");
    let (at, agrees) = match (kind.str(), text.strip_prefix("localhost/")) {
        ("RuntimeDefault", _) => (kind, matches!(text, "runtime/default" | "docker/default")),
        ("Unconfined", _) => (kind, text == "unconfined"),
        ("Localhost", None) => (kind, false),
        ("Localhost", Some(file)) => {
            (field.get("localhostProfile"), field.get("localhostProfile").str() == file)
        }
        _ => return,
    };
    if !agrees {
        let message = format!("{field_name} says {:?}, but its annotation says {text:?}", at.str());
        c.error(at, Code::ConflictingFields, message).help("remove the annotation, which is deprecated");
    }
}
