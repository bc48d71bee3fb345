//! Probes and lifecycle hooks.

use super::Pod;
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{At, Checker, rules::syntax::Format},
};

const HEADER_NAME: Format = Format {
    code: Code::InvalidName,
    noun: "header name",
    help: "use letters, digits and '-'",
    longest: usize::MAX,
    shape: |text| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'),
};

pub fn check(c: &mut Checker, pod: &Pod, container: At) {
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let probe = container.get(name);
        if !probe.is_set() {
            continue;
        }
        handler(c, pod, probe, &["exec", "httpGet", "tcpSocket", "grpc"]);
        for field in
            ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"]
        {
            c.non_negative(probe.get(field));
        }
        let (grace, successes) = (probe.get("terminationGracePeriodSeconds"), probe.get("successThreshold"));
        if name == "readinessProbe" {
            c.forbidden(grace, "on a readinessProbe, which never stops the container");
            continue;
        }
        c.positive(grace);
        if let Some(count @ 2..) = successes.int() {
            c.field_error(successes, Code::OutOfRange, format!("is {count}, but must be 1 in a {name}"));
        }
    }
    for name in ["postStart", "preStop"] {
        let hook = container.get("lifecycle").get(name);
        if hook.is_set() {
            handler(c, pod, hook, &["exec", "httpGet", "tcpSocket", "sleep"]);
        }
    }
}

fn handler(c: &mut Checker, pod: &Pod, handler: At, actions: &[&str]) {
    match c.exactly_one(handler, actions) {
        Some(("exec", action)) => _ = c.required(action.get("command")),
        Some(("sleep", action)) => sleep(c, pod, action.get("seconds")),
        Some((_, action)) => {
            c.required_port(action.get("port"));
            c.one_of(action.get("scheme"), &["HTTP", "HTTPS"]);
            for header in action.get("httpHeaders").items() {
                c.required_format(header.get("name"), HEADER_NAME);
            }
        }
        None => {}
    }
}

fn sleep(c: &mut Checker, pod: &Pod, seconds: At) {
    let grace = pod.spec.get("terminationGracePeriodSeconds");
    let most = match grace.int() {
        // Only in a Pod does the server make this one second.
        Some(..0) if pod.is_bare => 1,
        written => written.unwrap_or(30),
    };
    c.in_range(seconds, i64::from(!c.version.has(Behaviour::ZeroSleep))..=i64::MAX);
    if let Some(sleep) = seconds.int().filter(|sleep| *sleep > most && !grace.is_invalid()) {
        c.error(
            seconds,
            Code::OutOfRange,
            format!("a sleep of {sleep}s outlasts the grace period of {most}s"),
        )
        .help("shorten it, or raise terminationGracePeriodSeconds");
    }
}
