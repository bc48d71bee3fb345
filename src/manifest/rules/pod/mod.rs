//! Pods. A template is held to the same rules: the server stores some that no pod can be made from.

mod annotations;
mod container;
mod env;
mod mounts;
mod network;
mod probe;
mod resources;
mod scheduling;
mod security;
pub mod volume;

use rustc_hash::FxHashMap;

use super::{
    metadata,
    syntax::{DNS_SUBDOMAIN, QUALIFIED_NAME},
};
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

/// What the rules for one part of a pod need to know of the rest.
struct Pod<'a> {
    metadata: At<'a>,
    spec: At<'a>,
    /// A Pod, which gets defaults that a template does not.
    is_bare: bool,
    /// By name. A StatefulSet's claim template stands here too.
    volumes: FxHashMap<&'a str, Volume<'a>>,
}

#[derive(Clone, Copy)]
enum Volume<'a> {
    Listed(At<'a>),
    ClaimTemplate,
}

impl<'a> Pod<'a> {
    fn containers(&self) -> impl Iterator<Item = At<'a>> + Clone + use<'a> {
        self.spec.get("containers").items().chain(self.spec.get("initContainers").items())
    }
}

pub fn pod(c: &mut Checker, root: At) {
    check(c, root, &[]);
    let spec = root.get("spec");
    if spec.get("schedulingGates").is_filled() {
        c.forbidden(spec.get("nodeName"), "while the pod has schedulingGates");
    }
    if spec.get("overhead").entries().len() > 0 && !spec.get("runtimeClassName").is_set() {
        c.forbidden(spec.get("overhead"), "without a runtimeClassName");
    }
}

pub fn pod_template(c: &mut Checker, root: At) {
    template(c, root.get("template"), &[]);
}

/// `claims` are the names of volumes that the pod's controller adds.
pub fn template(c: &mut Checker, template: At, claims: &[&str]) {
    metadata::labels_and_annotations(c, template.get("metadata"));
    check(c, template, claims);
}

fn check(c: &mut Checker, object: At, claims: &[&str]) {
    let spec = object.get("spec");
    let listed = spec.get("volumes").items().map(|volume| (volume.get("name").str(), Volume::Listed(volume)));
    let volumes = listed.chain(claims.iter().map(|name| (*name, Volume::ClaimTemplate))).collect();
    let pod =
        Pod { metadata: object.get("metadata"), spec, is_bare: c.root.get("kind").str() == "Pod", volumes };

    container::check(c, &pod);
    volume::check(c, &pod);
    resources::pod(c, &pod);
    scheduling::check(c, &pod);
    security::pod(c, &pod);
    network::check(c, &pod);
    annotations::check(c, &pod);
    settings(c, &pod);
}

fn settings(c: &mut Checker, &Pod { spec, .. }: &Pod) {
    c.one_of(spec.get("restartPolicy"), &["Always", "OnFailure", "Never"]);
    c.in_range(spec.get("activeDeadlineSeconds"), 1..=i32::MAX.into());
    let account = spec.get("serviceAccountName");
    c.format(if account.is_filled() { account } else { spec.get("serviceAccount") }, DNS_SUBDOMAIN);
    c.format_if_set(spec.get("runtimeClassName"), DNS_SUBDOMAIN);
    for gate in spec.get("readinessGates").items() {
        c.required_format(gate.get("conditionType"), QUALIFIED_NAME);
    }
    c.forbidden(spec.get("ephemeralContainers"), "in a manifest: kubectl debug adds them to a running pod");
}

/// Reports a name that nothing in `list` has.
fn not_found<'a>(c: &mut Checker, name: At, code: Code, list: &str, known: impl Iterator<Item = &'a str>) {
    let error = c.error(name, code, format!("{:?} is not among the pod's {list}", name.str()));
    // Bounded, since every one of very many names may be wrong.
    error.help(match crate::cluster::spelling::closest(name.str(), known.take(100)) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("add it to {list}, or remove this entry"),
    });
}
