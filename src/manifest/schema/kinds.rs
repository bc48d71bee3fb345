//! Why an apiVersion and kind are not served, and what to write instead.

use super::{
    bundled::{KINDS, Kind},
    minor,
};
use crate::{
    cluster::Behaviour,
    cluster::spelling::closest,
    findings::Code,
    manifest::{At, Checker},
    model::Ref,
};

/// Versions that went before the bundled schemas begin: the kinds that they held (all of the group's, if
/// none is named), and the first release without them.
const REMOVED: [(&str, &[&str], u32); 27] = [
    (
        "admissionregistration.k8s.io/v1beta1",
        &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"],
        22,
    ),
    ("apiextensions.k8s.io/v1beta1", &[], 22),
    ("apiregistration.k8s.io/v1beta1", &[], 22),
    ("apps/v1beta1", &[], 16),
    ("apps/v1beta2", &[], 16),
    ("authentication.k8s.io/v1beta1", &["TokenReview"], 22),
    ("authorization.k8s.io/v1beta1", &[], 22),
    ("autoscaling/v2beta1", &[], 25),
    ("autoscaling/v2beta2", &[], 26),
    ("batch/v1beta1", &["CronJob"], 25),
    ("batch/v2alpha1", &["CronJob"], 21),
    ("certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], 22),
    ("coordination.k8s.io/v1beta1", &["Lease"], 22),
    ("discovery.k8s.io/v1beta1", &[], 25),
    ("events.k8s.io/v1beta1", &[], 25),
    (
        "extensions/v1beta1",
        &["DaemonSet", "Deployment", "NetworkPolicy", "PodSecurityPolicy", "ReplicaSet"],
        16,
    ),
    ("extensions/v1beta1", &["Ingress"], 22),
    ("flowcontrol.apiserver.k8s.io/v1beta1", &[], 26),
    ("flowcontrol.apiserver.k8s.io/v1beta2", &[], 29),
    ("networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], 22),
    ("node.k8s.io/v1beta1", &[], 25),
    ("policy/v1beta1", &["PodDisruptionBudget", "PodSecurityPolicy"], 25),
    ("rbac.authorization.k8s.io/v1alpha1", &[], 23),
    ("rbac.authorization.k8s.io/v1beta1", &[], 22),
    ("scheduling.k8s.io/v1beta1", &["PriorityClass"], 22),
    ("storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"], 22),
    ("storage.k8s.io/v1beta1", &["CSIStorageCapacity"], 27),
];

/// The last beta version that was on by default. Every later one needs a flag.
const DEFAULT_BETA: &str = "flowcontrol.apiserver.k8s.io/v1beta3";

/// Whether a CRD could serve it. Its group needs a dot, and is no typo for that of a built-in kind.
pub fn is_custom(api_version: &str, kind: &str) -> bool {
    let written = Ref::group_of(api_version);
    let is_meant = |known: &Kind| {
        let group = Ref::group_of(known.api_version);
        group == written || (known.name == kind && strsim::osa_distance(group, &written.to_lowercase()) <= 1)
    };
    written.contains('.') && !kind.is_empty() && !KINDS.iter().any(is_meant)
}

fn is_stable(kind: &Kind) -> bool {
    !kind.api_version.contains("alpha") && !kind.api_version.contains("beta")
}

/// The API version and name of each built-in kind that a cluster serves without any flag.
pub fn served_by_default(
    version: crate::cluster::Version,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    let served = KINDS.iter().filter(move |kind| kind.minors.contains(&minor(version)));
    served
        .filter(|kind| is_stable(kind) || kind.api_version == DEFAULT_BETA)
        .map(|kind| (kind.api_version, kind.name))
}

/// The most mature version of a kind, in the group that was written if it has one.
fn best(name: &str, written: &str, minor: u32) -> Option<&'static Kind> {
    let served = KINDS.iter().filter(|kind| kind.name == name && kind.minors.contains(&minor));
    served.max_by_key(|kind| {
        (is_stable(kind), Ref::group_of(kind.api_version) == Ref::group_of(written), kind.api_version)
    })
}

/// Warns of a kind that is deprecated, due for removal, or off by default.
pub fn warn(checker: &mut Checker, kind: &Kind) {
    let (Kind { api_version, name, .. }, minor) = (kind, minor(checker.version));
    let at = checker.root.get("apiVersion");
    if *name == "Endpoints" && checker.version.has(Behaviour::EndpointsDeprecated) {
        checker
            .warning(at, Code::DeprecatedApi, "v1 Endpoints is deprecated since Kubernetes 1.33")
            .help("use an EndpointSlice of discovery.k8s.io/v1");
    } else if *api_version == DEFAULT_BETA {
        checker
            .warning(
                at,
                Code::DeprecatedApi,
                format!("{api_version} is deprecated, and gone in Kubernetes 1.32"),
            )
            .help("use flowcontrol.apiserver.k8s.io/v1");
    } else if !is_stable(kind) {
        let help = match best(name, api_version, minor).filter(|best| is_stable(best)) {
            Some(stable) => format!("use {}", stable.api_version),
            None => format!("the API server needs --runtime-config={api_version}=true and its feature gate"),
        };
        let message = format!("{api_version} {name} is off by default in Kubernetes 1.{minor}");
        checker.warning(at, Code::ApiOffByDefault, message).help(help);
    }
}

/// For an object that names no built-in kind and cannot be a custom resource.
pub fn refuse(checker: &mut Checker) {
    let (version_at, kind_at) = (checker.root.get("apiVersion"), checker.root.get("kind"));
    let (api_version, name, minor) = (version_at.str(), kind_at.str(), minor(checker.version));
    let replacement =
        best(name, api_version, minor).map(|kind| format!("use apiVersion: {}", kind.api_version));
    if api_version.is_empty() || name.is_empty() {
        missing(checker, "apiVersion", replacement);
        return missing(checker, "kind", None);
    }

    let is_known = KINDS.iter().any(|kind| kind.name == name);
    let exact = KINDS.iter().find(|kind| kind.name == name && kind.api_version == api_version);
    let in_group = || {
        KINDS
            .iter()
            .any(|kind| kind.name == name && Ref::group_of(kind.api_version) == Ref::group_of(api_version))
    };
    let long_gone = REMOVED.iter().find(|(removed, kinds, _)| {
        *removed == api_version && (kinds.contains(&name) || (kinds.is_empty() && in_group()))
    });
    let gone = exact.map(|kind| kind.minors.end() + 1).or(long_gone.map(|(.., gone)| *gone));

    let (at, code, message, help) = if let Some(kind) = exact.filter(|kind| *kind.minors.start() > minor) {
        let first = kind.minors.start();
        let message = format!("{api_version} {name} needs Kubernetes 1.{first}, and this is 1.{minor}");
        (version_at, Code::UnknownApiVersion, message, replacement)
    } else if let Some(gone) = gone {
        let help = match name {
            "PodSecurityPolicy" => Some("label namespaces for Pod Security Admission instead".into()),
            _ => replacement,
        };
        (
            version_at,
            Code::RemovedApi,
            format!("{api_version} {name} was removed in Kubernetes 1.{gone}"),
            help,
        )
    } else if is_known {
        let message = format!("Kubernetes 1.{minor} has no {name} in {api_version}");
        (version_at, Code::UnknownApiVersion, message, replacement)
    } else {
        let message = format!("{api_version} has no kind {name}");
        (kind_at, Code::UnknownKind, message, Some(meant_kind(api_version, name, minor)))
    };
    checker.error(at, code, message).help = help;
}

fn meant_kind(api_version: &str, name: &str, minor: u32) -> String {
    let by_plural = KINDS.iter().find(|kind| kind.plural.eq_ignore_ascii_case(name));
    let meant = by_plural.map(|kind| kind.name).or_else(|| closest(name, KINDS.iter().map(|kind| kind.name)));
    match meant.and_then(|meant| best(meant, api_version, minor)) {
        Some(kind) if kind.api_version == api_version => format!("did you mean {}?", kind.name),
        Some(kind) => format!("did you mean {}, with apiVersion: {}?", kind.name, kind.api_version),
        None => "a custom resource needs its own group in apiVersion, such as example.com/v1".into(),
    }
}

fn missing(checker: &mut Checker, key: &'static str, help: Option<String>) {
    let at: At = checker.root.get(key);
    let typo = closest(key, checker.root.entries().map(|(written, _)| written));
    if at.is_set() && at.text().is_none() {
        checker.error(at, Code::WrongType, format!("{key} must be a string")).help = help;
    } else if at.str().is_empty() {
        let typo = typo.map(|written| format!("write {key} in place of {written}"));
        checker.error(at, Code::MissingKind, format!("{key} is not set")).help = typo.or(help);
    }
}
