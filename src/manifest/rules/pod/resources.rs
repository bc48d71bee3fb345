//! Requests, limits and claims, of a container and of the pod as a whole.

use rustc_hash::FxHashSet;
use serde_json::json;

use super::{Pod, not_found};
use crate::{
    cluster::{Counting, container_total, spelling::closest},
    findings::Code,
    manifest::{
        At, Checker, Severity,
        rules::syntax::{DNS_LABEL, DNS_SUBDOMAIN, QUALIFIED_NAME},
    },
    model::{self, CPU, MEMORY, Quantity, is_extended},
};

const STANDARD: [&str; 3] = [CPU, MEMORY, "ephemeral-storage"];
/// Of one list. Each is looked up in another, which takes quadratic time.
const MAX_RESOURCES: usize = 1000;
const HUGE_PAGES: &str = "hugepages-";

pub fn container(c: &mut Checker, pod: &Pod, container: At, pod_claims: &FxHashSet<&str>) {
    let resources = container.get("resources");
    requirements(c, resources);
    huge_pages_alone(c, resources);
    let claims = resources.get("claims").items();
    for claim in claims.clone() {
        let name = claim.get("name");
        if c.required(name) && !pod_claims.contains(name.str()) {
            not_found(c, name, Code::UnknownClaim, "resourceClaims", pod_claims.iter().copied());
        }
        c.format(claim.get("request"), DNS_LABEL);
    }
    let keyed = claims.map(|claim| (claim, (claim.get("name").str(), claim.get("request").str())));
    c.unique_by("claim", keyed.clone());
    let whole: FxHashSet<_> =
        keyed.clone().filter_map(|(_, (name, request))| request.is_empty().then_some(name)).collect();
    for (claim, (name, _)) in keyed.filter(|(_, (name, request))| !request.is_empty() && whole.contains(name))
    {
        c.error(claim, Code::DuplicateValue, format!("claim {name:?} is listed both whole and by request"))
            .help("keep one of them: the whole claim has all its requests");
    }
    resize_policy(c, pod, container.get("resizePolicy"));
}

fn requirements(c: &mut Checker, resources: At) {
    let (requests, limits) = (resources.get("requests"), resources.get("limits"));
    for (name, at) in limits.entries() {
        amount(c, name, at);
    }
    if requests.entries().len().max(limits.entries().len()) > MAX_RESOURCES {
        let message = format!("requests and limits past the first {MAX_RESOURCES} of a list");
        c.report(Severity::NotChecked, resources, Code::LimitReached, message);
    }
    for (name, at) in requests.entries().take(MAX_RESOURCES) {
        let Some(request) = amount(c, name, at) else { continue };
        let is_exact = is_extended(name) || name.starts_with(HUGE_PAGES);
        match limits.get(name).quantity() {
            Some(limit) if is_exact && request.milli() != limit.milli() => {
                let message = format!("the {name} request of {request} differs from its limit of {limit}");
                c.error(at, Code::RequestAndLimit, message)
                    .help("it cannot be overcommitted: make them equal");
            }
            Some(limit) if request.milli() > limit.milli() => {
                let message = format!("the {name} request of {request} is above its limit of {limit}");
                c.error(at, Code::RequestAndLimit, message).help(match limit.probably_meant(name) {
                    Some(meant) => format!("did you mean a limit of {meant}?"),
                    None => "lower the request, or raise the limit".into(),
                });
            }
            None if is_exact && !limits.get(name).is_set() => {
                c.error(
                    limits.get(name),
                    Code::RequestAndLimit,
                    format!("{name} has a request but no limit"),
                )
                .help(format!("it cannot be overcommitted: add a limit of {request}"));
            }
            _ => {}
        }
    }
}

fn huge_pages_alone(c: &mut Checker, resources: At) {
    let (requests, limits) = (resources.get("requests"), resources.get("limits"));
    let mut names = requests.entries().chain(limits.entries()).map(|(name, _)| name);
    if names.clone().any(|name| name.starts_with(HUGE_PAGES))
        && !names.any(|name| matches!(name, CPU | MEMORY))
    {
        c.error(resources, Code::InvalidResource, "huge pages need a request or limit for cpu or memory too");
    }
}

fn amount(c: &mut Checker, name: &str, at: At) -> Option<Quantity> {
    let page_size = name.strip_prefix(HUGE_PAGES).filter(|_| !name.contains('/'));
    let is_known = STANDARD.contains(&name)
        || (QUALIFIED_NAME.matches(name)
            && (page_size.is_some() || name.contains('/'))
            && !(is_extended(name) && name.starts_with("requests.")));
    if !is_known {
        c.key_error(
            at,
            Code::InvalidResource,
            format!("{name:?} is not a resource that a container can ask for"),
        )
        .help(match closest(name, STANDARD) {
            Some(meant) => format!("did you mean {meant}?"),
            None => {
                "use cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as nvidia.com/gpu".into()
            }
        });
        return None;
    }
    let quantity = c.non_negative_quantity(at)?;
    if is_extended(name) && quantity.milli() % 1000 != 0 {
        c.error(at, Code::InvalidResource, format!("{name} is {quantity}, but must be a whole number"));
    }
    let is_whole_pages = |size: &str| {
        size.parse().is_ok_and(|size: Quantity| size.milli() > 0 && quantity.milli() % size.milli() == 0)
    };
    if page_size.is_some_and(|size| !is_whole_pages(size)) {
        c.error(at, Code::InvalidResource, format!("{quantity} of {name} is not a whole number of pages"));
    }
    Some(quantity)
}

fn resize_policy(c: &mut Checker, pod: &Pod, policies: At) {
    c.unique("resource", policies.items().map(|policy| policy.get("resourceName")));
    for policy in policies.items() {
        let restart = policy.get("restartPolicy");
        c.required_one_of(policy.get("resourceName"), &[CPU, MEMORY]);
        c.required_one_of(restart, &["NotRequired", "RestartContainer"]);
        if restart.str() == "RestartContainer" && pod.spec.get("restartPolicy").str() == "Never" {
            c.field_error(
                restart,
                Code::ConflictingFields,
                "must be NotRequired in a pod that never restarts",
            );
        }
    }
}

pub fn pod(c: &mut Checker, pod: &Pod) {
    for (name, at) in pod.spec.get("overhead").entries() {
        amount(c, name, at);
    }
    let claims = pod.spec.get("resourceClaims").items();
    c.unique("claim name", claims.clone().map(|claim| claim.get("name")));
    for claim in claims {
        c.required_format(claim.get("name"), DNS_LABEL);
        if let Some((_, name)) = c.exactly_one(claim, &["resourceClaimName", "resourceClaimTemplateName"]) {
            c.format_if_set(name, DNS_SUBDOMAIN);
        }
    }
    let resources = pod.spec.get("resources");
    if resources.is_set() {
        requirements(c, resources);
        c.forbidden_if_set(resources.get("claims"), "for the pod as a whole");
        pod_level(c, pod, resources);
    }
}

fn pod_level(c: &mut Checker, pod: &Pod, resources: At) {
    let (requests, limits) = (resources.get("requests"), resources.get("limits"));
    let containers = |list| pod.spec.get(list).node().map_or(json!([]), |node| node.to_json());
    let spec =
        json!({"containers": containers("containers"), "initContainers": containers("initContainers")});
    // What does not fit the model has failed the schema.
    let mut modelled = model::from_json::<model::Pod>(&json!({"spec": spec})).unwrap_or_default();
    for container in modelled.spec_mut().all_containers_mut() {
        container.resources.requests.fill_from(&container.resources.limits);
    }
    let mut total = container_total(&modelled, Counting::Requests);

    // A Pod with a limit of its own takes its containers' cpu and memory as its requests.
    let inherits =
        pod.is_bare && limits.entries().len() > 0 && total.get(CPU).or(total.get(MEMORY)).is_some();
    if !inherits {
        huge_pages_alone(c, resources);
    }

    // A limit stands in for a request that is left out.
    let stand_ins = limits.entries().take(MAX_RESOURCES).filter(|(name, _)| !requests.get(name).is_set());
    for (name, at) in requests.entries().take(MAX_RESOURCES).chain(stand_ins) {
        let needed = *total.entry(name);
        if !matches!(name, CPU | MEMORY) && !name.starts_with(HUGE_PAGES) {
            c.key_error(at, Code::InvalidResource, format!("{name} cannot be set for the pod as a whole"))
                .help("move it to a container: the pod takes only cpu, memory and huge pages");
        } else if let Some(pod_request) = at.quantity().filter(|pod_request| pod_request.milli() < needed) {
            let needed = Quantity::from_milli(name, needed);
            c.error(
                at,
                Code::RequestAndLimit,
                format!("the pod has {pod_request} of {name}, but its containers request {needed}"),
            )
            .help("raise it, or lower theirs; a container with only a limit requests all of it");
        }
    }
    for container in pod.spec.get("containers").items() {
        for (name, at) in container.get("resources").get("limits").entries().take(MAX_RESOURCES) {
            if let (Some(limit), Some(most)) = (at.quantity(), limits.get(name).quantity())
                && limit.milli() > most.milli()
            {
                c.error(
                    at,
                    Code::RequestAndLimit,
                    format!("the {name} limit of {limit} is above the pod's of {most}"),
                );
            }
        }
    }
}
