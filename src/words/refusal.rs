//! Sentences for a pod that admission refuses.

use itertools::Itertools;

use super::{
    Blocker, ago, amount, container_name, count, the_ones_that_exist, truncated_list, typed_name, wrong_unit,
};
use crate::{
    admission::{
        self, Bound, Bounded, ClassField, NEEDS_SCOPED_QUOTA, OutOfRange, QuotaExceeded, Refusal, Side,
        Standing,
        pod_security::{ENFORCE, Violations},
        webhooks::DeadWebhook,
    },
    cluster::{Cluster, KindCoverage, spelling},
    escape::BREAK,
    model::{ContainerSlot, Kind, Pod, Quantity, Ref, Text, annotation},
};

pub fn refusal(cluster: &Cluster, pod: &Pod, refusal: &Refusal) -> Blocker {
    let (rule, namespace) = (refusal.rule(), &pod.metadata.namespace);
    let say = |message: String| Blocker::new(rule, message);
    let mut blocker = match refusal {
        Refusal::QuotaExceeded(exceeded) => quota_exceeded(cluster, pod, exceeded, say).blaming([exceeded.quota.metadata.reference()]),
        Refusal::QuotaNeedsValues { quota, unset } => {
            let fields = unset.iter().map(|unset| format!("{}.{}", unset.side.field(), unset.resource)).unique().join(", ");
            let containers = truncated_list(unset.iter().map(|unset| container_name(pod, unset.container)).unique(), 3);
            let message = format!("quota {} makes every container set {fields}, unset in {containers}{BREAK}set that under resources, or add a LimitRange with defaults", quota.name);
            let path = unset.first().map(|unset| resource_path(unset.container, unset.side, &unset.resource));
            Blocker { path, ..say(message).blaming([quota.clone()]) }
        }
        Refusal::OutOfRange(out) => {
            let path = match out.subject {
                Bounded::Container(slot) => Some(resource_path(slot, out.side, &out.resource)),
                _ => None,
            };
            Blocker { path, ..out_of_range(pod, out, say).blaming([out.range.clone()]) }
        }
        Refusal::DefaultLimitBelowRequest { range, container: slot, resource, request, limit } => say(format!(
            "LimitRange {} gives {} a default {resource} limit of {limit}, below its request of {request}{BREAK}set resources.limits.{resource} to {request} or more",
            range.name,
            container_name(pod, *slot),
        ))
        .blaming([range.clone()])
        .at(resource_path(*slot, Side::Limit, resource)),
        Refusal::DefaultAbovePodLevel { range, container, resource, amount, pod_level } => {
            let (side, subject, figure) = match container {
                Some(slot) => (Side::Limit, container_name(pod, *slot), format!("a default {resource} limit of {amount}")),
                None => (Side::Request, "the containers".into(), format!("default {resource} requests that bring them to {amount}")),
            };
            let field = format!("resources.{}.{resource}", side.field());
            say(format!("LimitRange {} gives {subject} {figure}, above the pod's own {pod_level}{BREAK}set {field} in {subject}, or raise the pod's", range.name))
                .blaming([range.clone()])
                .at(format!("spec.{field}"))
        }
        Refusal::NamespaceTerminating => say(terminating_namespace(namespace)).blaming([Kind::Namespace.reference("", namespace)]),
        Refusal::SecretNotListed { account, list, secret } => say(format!(
            "ServiceAccount {account} does not list Secret {secret}, and its annotation {} bars any other{BREAK}add the Secret to its {list}",
            annotation::ENFORCE_MOUNTABLE_SECRETS
        ))
        .blaming([Kind::ServiceAccount.reference(namespace, account)])
        .at("spec.serviceAccountName"),
        Refusal::DiffersFromClass { field, class, written, expected } => differs_from_class(*field, class, written, expected, say),
        Refusal::Policy(denial) => super::policy::denial(denial, "denies the pod"),
        Refusal::NoServiceAccount { name } => say(no_service_account(cluster, namespace, name)).blaming([Kind::ServiceAccount.reference(namespace, name)]).at("spec.serviceAccountName"),
        Refusal::NoPriorityClass { name } => no_class(cluster, rule, Kind::PriorityClass, name, &cluster.priority_classes.names()).at("spec.priorityClassName"),
        Refusal::NoRuntimeClass { name } => no_class(cluster, rule, Kind::RuntimeClass, name, &cluster.runtime_classes.names()).at("spec.runtimeClassName"),
        Refusal::RuntimeSelectorConflict { class, key, required, own } => {
            say(format!("RuntimeClass {class} selects nodes with {key}={required}, but the pod's nodeSelector has {key}={own}"))
                .blaming([Kind::RuntimeClass.reference("", class)])
                .at("spec.nodeSelector")
        }
        Refusal::NamespaceSelectorConflict { key, required, own } => {
            let selector = cluster.namespace_selector(namespace);
            let (owner, setting) = selector.as_ref().map(|own| (super::reason::selector_owner(own), &own.setting[..])).unwrap_or_default();
            say(format!("{owner} selects nodes with {key}={required}, by its {setting}, but the pod's nodeSelector has {key}={own}"))
                .blaming(selector.map(|own| own.source))
                .at("spec.nodeSelector")
        }
        Refusal::Fargate(limit) => say(super::fargate_limit(limit)),
        Refusal::PodSecurity(found) => pod_security(namespace, found, say),
        Refusal::Suspended(workload) => say(suspended(cluster, workload)).blaming([workload.clone()]),
        Refusal::Kubelet(earlier) => super::rejection::rejections(earlier),
        Refusal::DeadWebhook(dead) => dead_webhook(dead),
        Refusal::BehindUnreadyPod { pod } => say(format!(
            "pod {} is {}, and with podManagementPolicy OrderedReady the next pod waits for it",
            pod.name,
            if cluster.find(pod).is_some_and(|pod| pod.metadata().is_terminating()) { "still terminating" } else { "not ready" }
        ))
        .blaming([pod.clone()]),
        Refusal::Recorded { message, time, standing, .. } => {
            let age = ago(cluster, *time);
            let said = without_pod_name(message).split_whitespace().join(" ");
            let said = said.trim_end_matches('.');
            let retries = "the controller retries with back-off, up to 17 minutes apart";
            let quote = match standing {
                Standing::Confirmed => format!("the API server refuses a dry run: {said}"),
                _ => format!("the controller was refused{age}: {said}"),
            };
            let next = match standing {
                Standing::LiftedInSimulation => Some(format!("by the template and the cluster as they stand, that no longer applies; {retries}")),
                Standing::LiftedInDryRun => Some(format!("a dry run is accepted now; {retries}")),
                Standing::Reported | Standing::Confirmed => advice(rule, message, pod),
            };
            say([quote].into_iter().chain(next).join(BREAK.as_str())).blaming(quoted_object(rule, message, namespace))
        }
    };
    if !matches!(refusal, Refusal::BehindUnreadyPod { .. }) {
        blocker.managed_by = blocker.objects.first().and_then(|object| cluster.managed_by(object));
    }
    blocker
}

pub fn terminating_namespace(namespace: &str) -> String {
    format!("namespace {namespace} is being deleted, and takes no new object")
}

fn differs_from_class(
    field: ClassField,
    class: &str,
    written: &str,
    expected: &str,
    say: impl Fn(String) -> Blocker,
) -> Blocker {
    let (name, kind) = (field.name(), field.class_kind());
    let admitted = match (class, expected) {
        ("", "") => format!("it has no {} to take one from", kind.name()),
        ("", _) => format!("without a {} it must be {expected}", kind.name()),
        (_, "") => format!("{} {class} has none", kind.name()),
        _ => format!("{} {class} gives {expected}", kind.name()),
    };
    say(format!("the pod sets {name} {written}, but {admitted}{BREAK}remove spec.{name}: admission takes it from the {}", kind.name()))
        .blaming((!class.is_empty()).then(|| kind.reference("", class)))
        .at(format!("spec.{name}"))
}

fn suspended(cluster: &Cluster, name: &Ref) -> String {
    let title = typed_name(name);
    let queue =
        cluster.workload(name).filter(|job| job.behaviour().runs_to_completion()).and_then(|job| job.queue());
    match (queue, cluster.managed_by(name)) {
        (Some(queue), _) if cluster.kueue_workload_of(name).is_some() => {
            format!("{title} is still suspended, though Kueue has admitted it from queue {queue}")
        }
        (Some(queue), None) => format!(
            "{title} is suspended and names queue {queue}, but no Kueue manages it{BREAK}\
             it starts no pod until Kueue is installed and set to manage it"
        ),
        (_, Some(owner)) => format!("{title} is suspended until {} resumes it", typed_name(&owner)),
        (None, None) => {
            format!("{title} is suspended{BREAK}it starts no pod until spec.suspend is set to false")
        }
    }
}

fn pod_security(namespace: &Text, found: &Violations, say: impl Fn(String) -> Blocker) -> Blocker {
    let head =
        format!("namespace {namespace} enforces Pod Security {}, which the pod violates", found.standard);
    let asked_for = found.failed.iter().find(|violation| violation.cure.is_none());
    let next =
        asked_for.map(|_| format!("change the pod to meet that level, or the namespace's label {ENFORCE}"));
    let lines = [head].into_iter().chain(found.failed.iter().map(|violation| format!("- {violation}")));
    let path = asked_for.or(found.failed.first()).map(|violation| violation.path.clone());
    let blocker =
        say(lines.chain(next).join(BREAK.as_str())).blaming([Kind::Namespace.reference("", namespace)]);
    Blocker { path, ..blocker }
}

pub fn dead_webhook(
    DeadWebhook { name, configuration, service, is_service_missing }: &DeadWebhook,
) -> Blocker {
    let state = if *is_service_missing { "does not exist" } else { "has no ready pod" };
    let message = format!(
        "webhook {name} fails closed, and its Service {}/{} {state}{BREAK}\
         keep a backend running, or set failurePolicy: Ignore in {}",
        service.namespace,
        service.name,
        typed_name(configuration)
    );
    Blocker::new("AdmissionWebhook", message).blaming([configuration.clone(), service.clone()])
}

pub(super) fn resource_path(slot: ContainerSlot, side: Side, resource: &str) -> String {
    format!("{slot}.resources.{}.{resource}", side.field())
}

fn quota_exceeded(
    cluster: &Cluster,
    pod: &Pod,
    exceeded: &QuotaExceeded,
    say: impl Fn(String) -> Blocker,
) -> Blocker {
    let QuotaExceeded { quota, resource: key, hard, used, each, copies, .. } = exceeded;
    let (side, resource) = Side::of_quota_key(key);
    let show = |milli: i128| amount(key, milli);
    let need = match (exceeded.charged, copies) {
        (child, _) if let Some(parent) = child.parent() => {
            // A Rollout creates ReplicaSets too.
            let owner =
                cluster.top_owner(&pod.metadata).filter(|owner| owner.behaviour().child == Some(child));
            format!(
                "the {} needs a new {}",
                owner.map_or(parent.name().into(), |owner| owner.kind),
                child.name()
            )
        }
        (Kind::ResourceClaim, 1) => format!("the pod's resource claims need {}", show(*each)),
        (_, 1) => format!("the pod needs {}", show(*each)),
        _ => format!("{} need {} each", count(*copies, "pod"), show(*each)),
    };
    let fit = Some(exceeded.admitted())
        .filter(|fit| *fit > 0)
        .map_or_else(String::new, |fit| format!(", with room for {fit}"));
    let (place, field) = match quota.metadata.kind {
        Kind::ResourceQuota => ("", "spec.hard"),
        _ => (" in all its projects", "spec.quota.hard"),
    };
    let head = format!(
        "{} allows {key} {hard}, {} is used{place}, and {need}{fit}",
        quota_name(&quota.metadata.reference()),
        show(*used)
    );

    let mut written = pod
        .spec
        .all_containers()
        .filter_map(|(slot, own)| Some((slot, side.of(&own.resources).get(resource)?)));
    let too_low = hard.probably_meant(resource).is_some_and(|meant| meant.milli() > hard.milli());
    let typo = wrong_unit(resource, hard)
        .filter(|_| too_low)
        .map(|typo| (format!("the quota's {typo}"), hard))
        .or_else(|| {
            written.find_map(|(slot, own)| {
                Some((format!("in {}, {}", container_name(pod, slot), wrong_unit(resource, own)?), own))
            })
        });
    if let Some((typo, written)) = typo {
        return Blocker { meant: written.probably_meant(resource), ..say(format!("{head}{BREAK}{typo}")) };
    }
    let users = admission::quota_users(cluster, quota, key);
    let mut details = Vec::new();
    if !users.owners.is_empty() {
        let shares =
            users.owners.iter().map(|(owner, share)| format!("{} ({})", typed_name(owner), show(*share)));
        details.push(format!("used by {}", truncated_list(shares, 3)));
    }
    if !users.terminating.is_empty() {
        let held = show(users.terminating.iter().map(|(_, share)| share).sum());
        details.push(format!(
            "{held} is held by terminating {}",
            truncated_list(users.terminating.iter().map(|(user, _)| typed_name(user)), 2)
        ));
    }
    match exceeded.charged.behaviour() {
        charged if charged.only_keeps_replicas() => {
            details.push("old ones count, up to each revisionHistoryLimit".into())
        }
        charged if charged.runs_to_completion() => {
            details.push("finished ones count until they are deleted".into())
        }
        _ => {}
    }
    details.push(format!("{field} would have to be {}", Quantity::from_milli(key, exceeded.needed())));
    say(format!("{head}{BREAK}{}", details.join("; ")))
}

/// `quota compute`, or `ClusterResourceQuota team`, which `kubectl get quota` would not find.
pub fn quota_name(quota: &Ref) -> String {
    let kind = if quota.kind == Kind::ResourceQuota.name() { "quota" } else { "ClusterResourceQuota" };
    format!("{kind} {}", quota.name)
}

fn out_of_range(pod: &Pod, out: &OutOfRange, say: impl Fn(String) -> Blocker) -> Blocker {
    let OutOfRange { range, resource, allowed, request, limit, .. } = out;
    let (unit, subject) = match &out.subject {
        Bounded::Container(slot) => ("container", container_name(pod, *slot)),
        Bounded::Pod => ("pod", "the pod".into()),
        Bounded::Claim(name) => ("claim", format!("claim {name}")),
    };
    let figure = |word: &str, value: &Option<Quantity>| {
        value.as_ref().map_or_else(|| format!("no {word}"), |value| format!("a {word} of {value}"))
    };
    let (word, value) = if out.side == Side::Request { ("request", request) } else { ("limit", limit) };
    let (rule, has) = match out.bound {
        Bound::Min => (format!("needs at least {allowed} {resource} per {unit}"), figure(word, value)),
        Bound::Max => (format!("allows at most {allowed} {resource} per {unit}"), figure(word, value)),
        Bound::Ratio => (
            format!(
                "allows a {resource} limit of at most {} times the request",
                allowed.milli() as f64 / 1000.0
            ),
            format!("{} and {}", figure("limit", limit), figure("request", request)),
        ),
    };
    let (typo, meant) = value
        .iter()
        .chain([allowed])
        .filter(|_| out.bound != Bound::Ratio)
        .find_map(|written| wrong_unit(resource, written).zip(written.probably_meant(resource)))
        .unzip();
    let head = format!("LimitRange {} {rule}, and {subject} has {has}", range.name);
    Blocker { meant, ..say([head].into_iter().chain(typo).join(BREAK.as_str())) }
}

fn no_service_account(cluster: &Cluster, namespace: &Text, name: &Text) -> String {
    let accounts = &cluster.service_accounts;
    let elsewhere = accounts.namespaces().filter(|other| accounts.get(other, name).is_some()).collect_vec();
    let next = match spelling::closest(name, accounts.names_within(namespace)) {
        Some(near) => format!("did you mean {near}?"),
        None if elsewhere.is_empty() => "create it, or change serviceAccountName".into(),
        None => format!(
            "there is one in {}, but a pod can use only its own namespace's",
            truncated_list(elsewhere, 3)
        ),
    };
    format!("ServiceAccount {name} does not exist in namespace {namespace}{BREAK}{next}")
}

pub(super) fn no_class(
    cluster: &Cluster,
    rule: &'static str,
    kind: Kind,
    name: &Text,
    existing: &[Text],
) -> Blocker {
    let message = match cluster.coverage.reach(kind) {
        KindCoverage::AssumedEmpty => {
            format!("{} {name} is not in the snapshot, which has no {}", kind.name(), kind.plural())
        }
        _ => format!("{} {name} does not exist; {}", kind.name(), the_ones_that_exist(existing)),
    };
    Blocker::new(rule, message).blaming([kind.reference("", name)])
}

/// The name is that of a pod that never came to be, and differs on every try.
fn without_pod_name(message: &str) -> &str {
    let forbidden =
        message.split_once(" is forbidden: ").filter(|(subject, _)| subject.starts_with("pods \""));
    forbidden.map_or(message, |(_, why)| why)
}

fn advice(rule: &str, message: &str, pod: &Pod) -> Option<String> {
    let namespace = &pod.metadata.namespace;
    match rule {
        "PodSecurity" => Some(format!("change the pod to meet that level, or the label pod-security.kubernetes.io/enforce on namespace {namespace}")),
        "AdmissionWebhook" if message.contains("failed calling webhook") => {
            Some("the webhook does not answer and its failurePolicy is Fail: restore its service, or remove its configuration".into())
        }
        "ResourceQuota" if message.contains(NEEDS_SCOPED_QUOTA) => Some(format!(
            "the API server admits such pods only under a ResourceQuota with that scopeSelector: create one in namespace {namespace}"
        )),
        _ => None,
    }
}

fn quoted_object(rule: &str, message: &str, namespace: &str) -> Option<Ref> {
    match rule {
        "PodSecurity" => Some(Kind::Namespace.reference("", namespace)),
        "ResourceQuota" => Some(
            Kind::ResourceQuota
                .reference(namespace, message.split_once(" quota: ")?.1.split([',', ':']).next()?),
        ),
        _ => None,
    }
}
