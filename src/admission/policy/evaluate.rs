//! Runs the expressions of the policies that apply to a request.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{
    Bound, Denial, DenialCause, GapCause, Judgement,
    params::{self, Params},
};
use crate::{
    admission::matching::{self, Conditions, Request},
    cel::{self, Budget, Failure, Program, Value},
    cluster::Cluster,
    model::{Kind, Text, Validation},
};

/// The API server falls back on `message` if a `messageExpression` gives more.
const MAX_MESSAGE_BYTES: usize = 5 << 10;

/// What one binding comes to.
#[derive(Default)]
struct Findings {
    /// These follow the binding's actions.
    violations: Vec<DenialCause>,
    /// These refuse whatever its actions are.
    errors: Vec<DenialCause>,
    unknown: Option<GapCause>,
}

pub fn judge(
    cluster: &Cluster,
    request: &Request,
    bindings: &[Bound],
    object: &Json,
    old: &Json,
) -> Judgement {
    let variables = [
        ("object", cel::from_json(object)),
        ("oldObject", cel::from_json(old)),
        ("request", cel::from_json(&request_json(request))),
    ];
    let namespace = cel::from_json(&namespace_json(cluster, request.namespace));
    let mut judgement = Judgement::default();
    for bound in bindings {
        let mut findings = Findings::default();
        match params::find(cluster, bound, request.namespace) {
            Params::Misconfigured(cause) => findings.errors.push(cause),
            Params::Found(all, unknown) => {
                findings.unknown = unknown;
                for params in all {
                    let variables = [&variables[..], &[("params", cel::from_json(params))]].concat();
                    findings.add(bound, variables, &namespace, request.kind == "Secret");
                }
            }
        }
        findings.conclude(bound, request, &mut judgement);
    }
    judgement
}

impl Findings {
    fn add(&mut self, bound: &Bound, variables: Vec<(&str, Value)>, namespace: &Value, is_secret: bool) {
        let spec = &bound.policy.spec;
        let failed = |expression: &Text, failure: Failure| {
            // The key that is missing may be one of a Secret's values.
            let failure =
                if is_secret { Failure::Error("cannot be evaluated on it".into()) } else { failure };
            DenialCause::Failed { expression: expression.clone(), failure }
        };
        let doubt = match matching::conditions(&spec.match_conditions, &variables) {
            Conditions::Met => None,
            Conditions::Unmet => return,
            Conditions::Failed(expression, failure) => {
                return self.violations.push(failed(&expression, failure));
            }
            Conditions::Unknown(_, failure) => Some(failure),
        };
        let names =
            spec.variables.iter().map(|variable| format!("variables.{}", variable.name)).collect_vec();
        let given = variables.into_iter().chain([("namespaceObject", namespace.clone())]);
        let mut scope = Scope {
            values: given.map(|(name, value)| (name, Ok(value))).collect(),
            budget: Budget::default(),
        };
        for (name, variable) in names.iter().zip(&spec.variables) {
            let value = scope.run(&variable.expression);
            scope.values.push((name, value));
        }
        let mut own = Self::default();
        for validation @ Validation { expression, .. } in &spec.validations {
            match scope.run(expression) {
                Ok(Value::Bool(true)) => {}
                Ok(Value::Bool(false)) => {
                    let computed =
                        if is_secret { None } else { scope.message(&validation.message_expression) };
                    let fixed = Some(validation.message.trim()).filter(|message| !message.is_empty());
                    let message = computed.or(fixed.map(Text::from));
                    own.violations.push(DenialCause::False { expression: expression.clone(), message });
                }
                Ok(_) => own.unknown = Some(GapCause::Expression(Failure::Unsupported)),
                Err(failure) if failure.is_inconclusive() => {
                    own.unknown = Some(GapCause::Expression(failure))
                }
                Err(failure) => own.violations.push(failed(expression, failure)),
            }
        }
        for annotation in &spec.audit_annotations {
            let failure =
                scope.run(&annotation.value_expression).err().filter(|failure| !failure.is_inconclusive());
            own.errors.extend(failure.map(|failure| failed(&annotation.value_expression, failure)));
        }
        own.forgive(bound);
        match doubt {
            Some(failure) if !own.is_clear() => self.unknown = Some(GapCause::Expression(failure)),
            _ => {
                self.violations.extend(own.violations);
                self.errors.extend(own.errors);
                self.unknown = self.unknown.take().or(own.unknown);
            }
        }
    }

    /// `failurePolicy: Ignore` forgives all but a validation that is false.
    fn forgive(&mut self, bound: &Bound) {
        if bound.policy.spec.failure_policy == "Ignore" {
            self.errors.clear();
            self.violations.retain(|cause| matches!(cause, DenialCause::False { .. }));
        }
    }

    fn is_clear(&self) -> bool {
        self.violations.is_empty() && self.errors.is_empty() && self.unknown.is_none()
    }

    fn conclude(mut self, bound: &Bound, request: &Request, judgement: &mut Judgement) {
        self.forgive(bound);
        let denial = |cause: DenialCause| Denial {
            policy: bound.policy.metadata.name.clone(),
            binding: bound.binding.metadata.name.clone(),
            path: path_of(&cause),
            cause,
        };
        let denies = bound.has_action("Deny");
        if denies {
            self.errors.append(&mut self.violations);
        }
        if self.errors.is_empty() {
            judgement.gaps.extend(self.unknown.filter(|_| denies).map(|why| bound.gap(why)));
        } else if bound.surely_applies {
            judgement.denials.extend(self.errors.into_iter().dedup().map(denial));
        } else {
            judgement.gaps.push(bound.gap(GapCause::Namespace(request.namespace.into())));
        }
        if bound.surely_applies && bound.has_action("Warn") {
            judgement.warnings.extend(self.violations.into_iter().dedup().map(denial));
        }
    }
}

/// A variable holds its failure, which counts only in an expression that reads it.
struct Scope<'a> {
    values: Vec<(&'a str, Result<Value, Failure>)>,
    budget: Budget,
}

impl Scope<'_> {
    fn run(&mut self, expression: &str) -> Result<Value, Failure> {
        // The server stores no policy that it cannot parse.
        let program = Program::shared(expression).map_err(|_| Failure::Unsupported)?;
        program.evaluate_on(&self.values, &mut self.budget)
    }

    fn message(&mut self, expression: &str) -> Option<Text> {
        let Ok(Value::String(message)) = self.run(expression) else { return None };
        let message = message.trim();
        (!message.is_empty() && !message.contains('\n') && message.len() <= MAX_MESSAGE_BYTES)
            .then(|| message.into())
    }
}

fn path_of(cause: &DenialCause) -> Option<String> {
    let (DenialCause::False { expression, .. } | DenialCause::Failed { expression, .. }) = cause else {
        return None;
    };
    let program = Program::shared(expression).ok()?;
    program.fields_of("object").into_iter().find(|chain| chain.len() > 1).map(|chain| chain.join("."))
}

fn request_json(request: &Request) -> Json {
    let (group, version) = request.group_and_version();
    let kind = json!({"group": request.kind_group(), "version": version, "kind": request.kind});
    let resource = json!({"group": group, "version": version, "resource": request.resource});
    let mut json = json!({
        "operation": request.operation,
        "kind": kind,
        "requestKind": kind,
        "resource": resource,
        "requestResource": resource,
        "dryRun": false,
    });
    if !request.subresource.is_empty() {
        json["subResource"] = request.subresource.into();
        json["requestSubResource"] = request.subresource.into();
    }
    let mut unknown = vec!["uid", "userInfo", "options"];
    for (key, value) in [("name", request.name), ("namespace", request.namespace)] {
        if value.is_empty() {
            unknown.push(key);
        } else {
            json[key] = value.into();
        }
    }
    json[cel::UNKNOWN] = json!(unknown);
    json
}

fn namespace_json(cluster: &Cluster, name: &str) -> Json {
    if name.is_empty() {
        return Json::Null;
    }
    if let Some(written) = cluster.documents.input.get(&Kind::Namespace.reference("", name)) {
        return Json::clone(written);
    }
    let mut metadata = json!({"name": name, cel::KNOWN: []});
    if let Some(namespace) = cluster.namespaces.named(name) {
        metadata["labels"] = json!(namespace.metadata.labels);
        metadata["labels"]["kubernetes.io/metadata.name"] = name.into();
    }
    json!({"metadata": metadata, cel::KNOWN: []})
}
