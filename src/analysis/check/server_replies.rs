//! Puts what the API server said of an object at the lines that it is about.

use crate::{
    admission::{self, Refusal},
    findings::Code,
    manifest::{At, Diagnostic, Manifest, Refused, RefusedAt, Severity, Standing, immutable},
    model::Ref,
    source::StatusCause,
};

/// Where a message that names no field is shown.
const WHOLE_OBJECT: &str = "metadata.name";

pub fn accepted(manifest: &mut Manifest, warnings: &[String]) {
    manifest.passed_dry_run = true;
    let is_stateful_set =
        super::admission::kind_of(manifest).is_some_and(|kind| kind.behaviour().numbers_pods);
    manifest
        .diagnostics
        .retain(|found| found.severity != Severity::Error || stops_pods(found, is_stateful_set));
    manifest.diagnostics.retain(|found| !matches!(found.code, Code::SchemaOnly | Code::CelNotChecked));
    if manifest.standing == Standing::NoSchema {
        manifest.standing = Standing::Checked;
    }
    relay(manifest, warnings);
}

/// Whether it is a mistake in a template that the server finds only when a pod is made from it.
/// Of a StatefulSet's template, that can be any.
fn stops_pods(found: &Diagnostic, is_stateful_set: bool) -> bool {
    let Some((_, field)) = found.path.split_once("template.spec.") else { return false };
    found.code != Code::UnknownField
        && (is_stateful_set
            || found.code == Code::InvalidImage
            || (found.code == Code::RequestAndLimit && field.starts_with("resources."))
            || field == "nodeName"
            || field.ends_with(".image.reference"))
}

pub fn not_served(manifest: &mut Manifest) {
    if !errors(manifest).any(|(path, _)| matches!(path, "apiVersion" | "kind")) {
        let message = format!("this cluster does not serve {} {}", manifest.api_version(), manifest.kind());
        let found = manifest.report(Severity::Error, "kind", Code::NotServed, message);
        found.help("install its CRD first, or choose a version that `kubectl api-resources` lists");
    }
}

/// Offline errors stay: the server stops at the first stage that fails, and may not have come to them.
pub fn refused(manifest: &mut Manifest, message: &str, causes: &[StatusCause], warnings: &[String]) {
    let ours: Vec<_> = errors(manifest).map(|(path, code)| (path.to_owned(), code)).collect();
    let object = Ref {
        api_version: manifest.api_version().into(),
        kind: manifest.kind().into(),
        namespace: manifest.namespace().into(),
        name: manifest.name().into(),
    };
    for Complaint { code, field, message } in complaints(manifest.at(), message, causes) {
        let path = field.as_deref().or_else(|| mentioned_field(manifest.at(), &message));
        let found = manifest.report(Severity::Error, path.unwrap_or(WHOLE_OBJECT), code, message.as_str());
        match code {
            immutable::CODE => _ = found.help(immutable::help(&object.kind, &found.path)),
            Code::AdmissionDenied => {
                let refusal = Refusal::recorded(&message, None, admission::Standing::Confirmed);
                found.refusal = Refused::of(&object, RefusedAt::Object, &refusal);
            }
            Code::ServerRefused if message.contains("conflict with") => {
                found.help(
                    "another manager owns the field: leave it out, or take it back with --force-conflicts",
                );
            }
            Code::MissingNamespace => _ = found.help("create it first, or add it to the input"),
            _ if found.path == "metadata.annotations" && message.contains("Too long") => {
                found.help("kubectl apply keeps a copy of the object there; --server-side does not");
            }
            _ => {}
        }
        let is_said = |(path, our_code): &(String, Code)| match code {
            Code::AdmissionDenied | Code::MissingNamespace => false,
            // A field whose type is already reported gets no path.
            _ if found.path.is_empty() => true,
            immutable::CODE => *our_code == code && is_within(path, &found.path),
            // It could not decode the object, which the schema has explained.
            _ if field.is_none() => !matches!(*our_code, Code::NoSchema | immutable::CODE),
            _ => is_within(&found.path, path) || (found.path != "spec" && is_within(path, &found.path)),
        };
        if ours.iter().any(is_said) {
            manifest.diagnostics.pop();
        }
    }
    relay(manifest, warnings);
}

fn errors(manifest: &Manifest) -> impl Iterator<Item = (&str, Code)> {
    let errors = manifest.diagnostics.iter().filter(|found| found.severity == Severity::Error);
    errors.map(|found| (found.path.as_str(), found.code))
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn relay(manifest: &mut Manifest, warnings: &[String]) {
    for warning in warnings {
        let about_version = warning.starts_with(manifest.api_version()).then_some("apiVersion");
        let path = about_version.or_else(|| mentioned_field(manifest.at(), warning)).unwrap_or(WHOLE_OBJECT);
        manifest.report(Severity::Warning, path, Code::ServerWarning, warning.as_str());
    }
}

/// The first field of the object that free text names, as a policy's `object.spec.replicas <= 5` does.
fn mentioned_field<'a>(root: At, text: &'a str) -> Option<&'a str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !".[]/-_".contains(c));
    let mut paths = words.map(|word| word.trim_start_matches("object.").trim_matches(['.', '[']));
    paths.find(|path| path.split_once('.').is_some_and(|(top, _)| root.get(top).is_set()))
}

struct Complaint {
    code: Code,
    field: Option<String>,
    message: String,
}

fn complaints(root: At, message: &str, causes: &[StatusCause]) -> Vec<Complaint> {
    let about = |code, field: &str, message| Complaint { code, field: Some(field.into()), message };
    let whole = |code, message: &str| vec![Complaint { code, field: None, message: message.into() }];
    let forbidden = message.split_once(" is forbidden: ").filter(|(object, _)| !object.contains(": "));
    let why = forbidden.map_or(message, |(_, why)| why);
    let by_admission =
        ["admission webhook", "ValidatingAdmissionPolicy", "Internal error occurred: failed calling"];

    if why.starts_with("namespaces \"") && why.ends_with("not found") {
        let message = why.replacen("namespaces", "namespace", 1).replace("not found", "does not exist");
        vec![about(Code::MissingNamespace, "metadata.namespace", message)]
    } else if forbidden.is_some() || by_admission.iter().any(|start| why.starts_with(start)) {
        let field = causes.iter().map(|cause| cause.field.clone()).find(|field| !field.is_empty());
        vec![Complaint { code: Code::AdmissionDenied, field, message: why.into() }]
    } else if let Some((_, fields)) = message.rsplit_once("strict decoding error: ")
        && fields.contains("unknown field \"")
    {
        let fields = fields.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
        fields
            .map(|field| about(Code::UnknownField, field, format!("this server does not know {field}")))
            .collect()
    } else if let Some((_, problems)) =
        message.strip_prefix("failed to create typed").and_then(|rest| rest.split_once("): "))
    {
        let problems = problems.lines().map(str::trim).filter(|line| *line != "errors:").map(|line| {
            let field = line
                .strip_prefix('.')
                .and_then(|line| line.split_once(": "))
                .map(|(path, _)| indexed(root, path));
            Complaint {
                code: Code::ServerRefused,
                field,
                message: format!("server-side apply refuses {line}"),
            }
        });
        problems.collect()
    } else if causes.is_empty() {
        whole(Code::ServerRefused, message)
    } else {
        causes.iter().map(of_cause).collect()
    }
}

fn of_cause(StatusCause { field, message }: &StatusCause) -> Complaint {
    // A conflict names its field with a leading dot.
    let field = field.trim_start_matches('.');
    // Further lines are a diff of Go structs, and a value that is no scalar is a dump of one.
    let said = message.lines().next().unwrap_or_default();
    let end_of_value = if field == "patch" { "\": " } else { "}: " };
    let dumped = said.strip_prefix("Invalid value: ").and_then(|rest| rest.rsplit_once(end_of_value));
    let said = dumped.map_or(said, |(_, detail)| detail);
    if matches!(field, "" | "patch" | "<nil>") {
        return Complaint { code: Code::ServerRefused, field: None, message: said.into() };
    }
    let is_fixed = ["immutable", "updates to", "may not change", "can not be less than"];
    let code =
        if is_fixed.iter().any(|words| said.contains(words)) { immutable::CODE } else { Code::ServerRefused };
    Complaint { code, field: Some(field.into()), message: format!("{field}: {said}") }
}

/// Server-side apply writes `containers[name="app"]` for `containers[0]`.
fn indexed(root: At, path: &str) -> String {
    let mut pieces = path.split('[');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (keys, rest) = piece.split_once(']').unwrap_or((piece, ""));
        let (key, value) = keys.split(',').next().and_then(|first| first.split_once('=')).unwrap_or_default();
        let is_it = |field: At| field.node().is_some_and(|node| node.to_json().to_string().as_str() == value);
        let index = root.path(&plain).items().position(|item| is_it(item.get(key)));
        let Some(index) = index.or(keys.parse().ok()) else { break };
        plain = format!("{plain}[{index}]{rest}");
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::File;

    #[test]
    fn a_refusal_is_said_once_at_its_field() {
        // Name, the path of an offline error, the message, its cause, and the diagnostics that result.
        let cases = [
            ("new", "", "", "spec.replicas|Invalid value: -1", "server-refused spec.replicas"),
            ("known", "spec.replicas", "", "spec.replicas|Invalid value: -1", "invalid-value spec.replicas"),
            (
                "fixed",
                "",
                "",
                "spec.selector|Invalid value: {}: field is immutable",
                "immutable-field spec.selector",
            ),
            ("undecoded", "spec.replicas", "cannot unmarshal string", "", "invalid-value spec.replicas"),
            ("unexplained", "", "cannot unmarshal string", "", "server-refused metadata.name"),
            (
                "unknown fields",
                "spec.a",
                r#"strict decoding error: unknown field "spec.a", unknown field "spec.b""#,
                "",
                "invalid-value spec.a, unknown-field spec.b",
            ),
            (
                "policy",
                "",
                r#"x "a" is forbidden: ValidatingAdmissionPolicy 'p' denied request: object.spec.replicas <= 5"#,
                "",
                "admission-denied spec.replicas",
            ),
            ("namespace", "", r#"namespaces "a" not found"#, "", "missing-namespace metadata.namespace"),
            (
                "server-side",
                "",
                r#"failed to create typed patch object (a; Kind=X): .spec.containers[name="b"].env: duplicate"#,
                "",
                "server-refused spec.containers[1].env",
            ),
        ];
        for (name, ours, message, cause, expected) in cases {
            let text = "{metadata: {name: a}, spec: {replicas: 9, containers: [{name: a}, {name: b}]}}";
            let mut manifest = File::read("a.yaml".into(), text.into()).manifests.remove(0);
            if !ours.is_empty() {
                manifest.report(Severity::Error, ours, Code::InvalidValue, "");
            }
            let cause = cause
                .split_once('|')
                .map(|(field, message)| StatusCause { field: field.into(), message: message.into() });
            refused(&mut manifest, message, cause.as_slice(), &[]);
            let found: Vec<_> = errors(&manifest).map(|(path, code)| format!("{code} {path}")).collect();
            assert_eq!(found.join(", "), expected, "{name}");
        }
    }
}
