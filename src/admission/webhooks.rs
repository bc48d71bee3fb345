//! Admission webhooks, without calling them. One that fails closed and has no ready backend refuses.

use std::sync::Arc;

use serde_json::json;

use super::matching::{self, Conditions, Request};
use crate::{
    cel::{self, Program},
    cluster::Cluster,
    model::{Kind, LabelSelector, Pod, Ref, ServiceName, Text, Webhook, WebhookConfiguration},
};

#[derive(Clone, Debug, PartialEq)]
pub struct DeadWebhook {
    pub name: Text,
    pub configuration: Ref,
    pub service: Ref,
    /// Otherwise the Service exists, and selects no ready pod.
    pub is_service_missing: bool,
}

/// The fields of a request that are known whatever its object is.
const KNOWN_REQUEST_FIELDS: [&str; 5] = ["operation", "namespace", "subResource", "resource", "kind"];

pub fn all(cluster: &Cluster) -> impl Iterator<Item = (&WebhookConfiguration, &Webhook)> {
    let configurations = cluster.webhook_configurations.iter();
    configurations.flat_map(|holder| holder.webhooks.iter().map(move |webhook| (&**holder, webhook)))
}

/// The first webhook that is sure to be called for the request, and cannot answer.
pub fn dead(cluster: &Cluster, request: &Request) -> Option<DeadWebhook> {
    all(cluster).find_map(|(configuration, webhook)| {
        let service = webhook.required_service().filter(|_| has_rule(webhook, request))?;
        let is_service_missing = outage(cluster, service)?;
        (is_called(cluster, webhook, request) == Some(true)).then(|| DeadWebhook {
            name: webhook.name.clone(),
            configuration: configuration.metadata.reference(),
            service: Kind::Service.reference(&service.namespace, &service.name),
            is_service_missing,
        })
    })
}

/// The webhooks that may be called for a request. Only a dry run shows what they answer.
pub fn maybe_called<'a>(cluster: &'a Cluster, request: &Request) -> Vec<&'a Text> {
    let called = all(cluster).filter(|(_, webhook)| {
        has_rule(webhook, request) && is_called(cluster, webhook, request) != Some(false)
    });
    called.map(|(_, webhook)| &webhook.name).collect()
}

/// Whether a webhook that fails closed depends on this pod.
pub fn is_backend(cluster: &Cluster, pod: &Pod) -> bool {
    served_by(cluster, pod).is_some()
}

/// Whether a webhook that fails closed depends on this pod, and has no ready backend that `stays` is true of.
pub fn may_be_last_backend(cluster: &Cluster, pod: &Pod, stays: impl Fn(&Pod) -> bool) -> bool {
    let services = all(cluster).filter_map(|(_, webhook)| webhook.required_service());
    services.filter(|service| is_selected_by(cluster, pod, service)).any(|service| {
        let others = backends(cluster, &service.namespace, &service.name);
        !others.iter().any(|other| other.is_active() && other.is_ready() && stays(other))
    })
}

fn is_selected_by(cluster: &Cluster, pod: &Pod, service: &ServiceName) -> bool {
    service.namespace == pod.metadata.namespace
        && cluster.services_of(pod).any(|selecting| selecting.metadata.name == service.name)
}

/// A webhook that fails closed and depends on this pod. One that is called for new pods comes first.
pub fn served_by<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a Text> {
    let is_served = |service| is_selected_by(cluster, pod, service);
    let served = all(cluster)
        .map(|(_, webhook)| webhook)
        .filter(|webhook| webhook.required_service().is_some_and(is_served));
    Some(&served.min_by_key(|webhook| !has_rule(webhook, &Request::create(&pod.metadata)))?.name)
}

/// Whether the Service of the webhook with this name is known to have no endpoints.
pub fn lacks_backend(cluster: &Cluster, name: &str) -> bool {
    let named = all(cluster).filter(|(_, webhook)| webhook.name == name);
    let mut services = named.filter_map(|(_, webhook)| webhook.client_config.service.as_ref());
    services.any(|service| outage(cluster, service).is_some())
}

/// The pods that a Service selects, ready or not.
pub fn backends<'a>(cluster: &'a Cluster, namespace: &'a Text, name: &str) -> Vec<Arc<Pod>> {
    let Some(service) = cluster.services.get(namespace, name) else { return Vec::new() };
    let selector = LabelSelector::of(&service.spec.selector);
    cluster.pod_index.select(namespace, &selector).map(|member| member.pod.clone()).collect()
}

/// Some if the Service is known to have no endpoints, with whether it is missing altogether.
fn outage(cluster: &Cluster, ServiceName { namespace, name }: &ServiceName) -> Option<bool> {
    let Some(service) = cluster.services.get(namespace, name) else {
        return cluster.coverage.was_listed(Kind::Service, namespace).then_some(true);
    };
    // Without a selector, its endpoints are kept by something else.
    let is_known = !service.spec.selector.is_empty() && cluster.coverage.was_listed(Kind::Pod, namespace);
    let serves = |pod: &Arc<Pod>| {
        pod.is_active() && (pod.is_ready() || (service.spec.publish_not_ready_addresses && !pod.is_pending()))
    };
    let selector = LabelSelector::of(&service.spec.selector);
    (is_known && !cluster.pod_index.select(namespace, &selector).any(|member| serves(&member.pod)))
        .then_some(false)
}

fn has_rule(webhook: &Webhook, request: &Request) -> bool {
    webhook.rules.iter().any(|rule| request.matches_rule(rule, &webhook.match_policy))
}

/// None where it hangs on something that cannot be known here.
fn is_called(cluster: &Cluster, webhook: &Webhook, request: &Request) -> Option<bool> {
    let selects_namespace = request.matches_namespace(cluster, &webhook.namespace_selector);
    if selects_namespace == Some(false) || !request.matches_object(&webhook.object_selector) {
        return Some(false);
    }
    if webhook.match_conditions.is_empty() {
        return selects_namespace;
    }
    let is_known = |expression: &Text| {
        Program::shared(expression).is_ok_and(|program| {
            let is_kept = |path: &Vec<&str>| matches!(path[..], ["metadata", "labels" | "namespace", ..]);
            let is_given =
                |path: &Vec<&str>| path.first().is_some_and(|field| KNOWN_REQUEST_FIELDS.contains(field));
            program.fields_of("object").iter().all(is_kept)
                && program.fields_of("request").iter().all(is_given)
        })
    };
    let (known, unknown): (Vec<_>, Vec<_>) =
        webhook.match_conditions.iter().cloned().partition(|condition| is_known(&condition.expression));
    let (group, version) = request.group_and_version();
    let mut object = json!({"metadata": {"namespace": request.namespace}});
    if !request.labels.is_empty() {
        object["metadata"]["labels"] = json!(request.labels);
    }
    let attributes = json!({
        "operation": request.operation, "namespace": request.namespace, "subResource": request.subresource,
        "resource": {"group": group, "version": version, "resource": request.resource},
        "kind": {"group": request.kind_group(), "version": version, "kind": request.kind},
    });
    let variables = [("object", cel::from_json(&object)), ("request", cel::from_json(&attributes))];
    match matching::conditions(&known, &variables) {
        Conditions::Unmet => Some(false),
        // A condition that errs fails the request just as the call would.
        Conditions::Met | Conditions::Failed(..) if unknown.is_empty() => selects_namespace,
        _ => None,
    }
}
