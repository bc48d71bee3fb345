//! Containers, init containers and sidecars.

use super::{Pod, env, mounts, probe, resources, security};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{
        At, Checker,
        rules::syntax::{DNS_LABEL, Format},
    },
};

pub fn check(c: &mut Checker, pod: &Pod) {
    c.required(pod.spec.get("containers"));
    c.unique("container name", pod.containers().map(|container| container.get("name")));
    let claims = pod.spec.get("resourceClaims").items().map(|claim| claim.get("name").str()).collect();
    for container in pod.containers() {
        common(c, pod, container);
        resources::container(c, pod, container, &claims);
    }
    for container in pod.spec.get("containers").items() {
        probe::check(c, pod, container);
        if !c.version.has(Behaviour::AnyRestartPolicyAccepted) {
            c.forbidden(container.get("restartPolicy"), "outside initContainers before Kubernetes 1.35");
        }
    }
    for container in pod.spec.get("initContainers").items() {
        init(c, pod, container);
    }
}

fn common(c: &mut Checker, pod: &Pod, container: At) {
    c.required_format(container.get("name"), Format { noun: "container name", ..DNS_LABEL });
    let image = container.get("image");
    if c.required(image) && image.str().trim() != image.str() {
        c.error(image, Code::InvalidImage, format!("image {:?} has space around it", image.str()))
            .help("remove the space: no pod is created with it");
    }
    c.one_of(container.get("imagePullPolicy"), PULL_POLICIES);
    c.one_of(container.get("terminationMessagePolicy"), &["File", "FallbackToLogsOnError"]);
    if c.version.has(Behaviour::ContainerRestartRules) {
        restart_rules(c, container);
    }
    env::check(c, pod, container);
    mounts::check(c, pod, container);
    security::container(c, pod, container.get("securityContext"));
}

pub const PULL_POLICIES: &[&str] = &["Always", "IfNotPresent", "Never"];

fn init(c: &mut Checker, pod: &Pod, container: At) {
    let policy = container.get("restartPolicy");
    if !c.version.has(Behaviour::AnyRestartPolicyAccepted) {
        c.one_of_if_set(policy, &["Always"]);
    } else if !c.version.has(Behaviour::ContainerRestartRules)
        && policy.text().is_some_and(|text| text != "Always")
    {
        c.warning(
            policy,
            Code::UnsupportedValue,
            format!("restartPolicy {:?} makes no sidecar", policy.str()),
        )
        .help("write Always, or remove it");
    }
    if policy.str() == "Always" {
        return probe::check(c, pod, container);
    }
    if c.version.has(Behaviour::InitResizeRestartRefused) {
        let restarts = container.get("resizePolicy").items().map(|policy| policy.get("restartPolicy"));
        for restart in restarts.filter(|restart| restart.str() == "RestartContainer") {
            c.field_error(
                restart,
                Code::ConflictingFields,
                "must be NotRequired in an init container that is no sidecar",
            );
        }
    }
    for field in ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"] {
        c.forbidden(
            container.get(field),
            "on an init container, unless restartPolicy: Always makes it a sidecar",
        );
    }
}

fn restart_rules(c: &mut Checker, container: At) {
    let (policy, rules) = (container.get("restartPolicy"), container.get("restartPolicyRules"));
    c.one_of_if_set(policy, &["Always", "OnFailure", "Never"]);
    if rules.is_filled() {
        c.required(policy);
    }
    c.at_most(rules, 20);
    for rule in rules.items() {
        let actions = ["Restart", "RestartAllContainers"];
        c.required_one_of(
            rule.get("action"),
            &actions[..if c.version.has(Behaviour::RestartAllContainers) { 2 } else { 1 }],
        );
        let codes = rule.get("exitCodes");
        if c.required(codes) {
            c.required_one_of(codes.get("operator"), &["In", "NotIn"]);
            c.at_most(codes.get("values"), 255);
        }
    }
}
