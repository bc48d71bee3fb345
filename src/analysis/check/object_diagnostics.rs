//! Diagnostics for objects of a manifest that the cluster would not store.

use crate::{
    analysis::objects::{Basis, Gap, OverQuota, PortTaken, Problem, Resize},
    cluster::Cluster,
    escape::argument,
    findings::{Code, Finding},
    manifest::{Detail, Diagnostic, Manifest, Severity},
    model::{Pod, Quantity, Ref},
    words::{self, amount, truncated_list, typed_name},
};

const SIZE: &str = "spec.resources.requests.storage";

pub fn problem(cluster: &Cluster, manifest: &Manifest, problem: &Problem, basis: Basis) -> Diagnostic {
    let denied = |path: &str, message: String, help: String| {
        let mut diagnostic = manifest.finding(Severity::Error, path, Code::AdmissionDenied, message);
        diagnostic.help(help);
        diagnostic
    };
    match problem {
        Problem::OverQuota(over) => over_quota(manifest, over),
        Problem::OutOfRange(refusal) => {
            let message = words::refusal(cluster, &Pod::default(), refusal).message;
            manifest.finding(Severity::Error, SIZE, Code::AdmissionDenied, message)
        }
        Problem::PortTaken(taken) => port_taken(manifest, taken, basis),
        Problem::Resize(refusal) => resize(manifest, refusal),
        Problem::NamespaceTerminating(namespace) => denied(
            "metadata.namespace",
            words::terminating_namespace(namespace),
            "wait until it is gone and create it again, or choose another namespace".into(),
        ),
        Problem::AdminAccess { namespace, path } => {
            denied(path, words::admin_access(namespace), "label the namespace, or remove adminAccess".into())
        }
        Problem::SecondDefault(other) => denied(
            "globalDefault",
            format!("PriorityClass {other} is the global default already, and there can be only one"),
            format!("set globalDefault to false in {other} first"),
        ),
    }
}

fn over_quota(manifest: &Manifest, over: &OverQuota) -> Diagnostic {
    let OverQuota { quota, key, hard, used, earlier, own, needed, comes_later } = over;
    let show = |milli: i128| amount(key, milli);
    let path = match key.as_str() {
        "services.loadbalancers" | "services.nodeports" => "spec.type",
        key if key.ends_with("requests.storage") => SIZE,
        _ => "metadata.name",
    };
    let message = format!(
        "{} allows {key} {hard}, and this would make {}",
        words::quota_name(quota),
        show(used + earlier + own)
    );
    let mut note = format!("{} is used now", show(*used));
    if *earlier > 0 {
        note += &format!(", and the objects before it in the input add {}", show(*earlier));
    }
    if *comes_later {
        note += "; it is refused only if the quota is created first, as Helm does";
    }
    let severity = if *comes_later { Severity::Warning } else { Severity::Error };
    let mut diagnostic = manifest.finding(severity, path, Code::AdmissionDenied, message);
    (diagnostic.objects, diagnostic.detail) = (vec![quota.clone()], Some(Detail::of(note)));
    let needed = Quantity::from_milli(key, *needed);
    diagnostic.help(format!("raise {key} of {} to {needed}, or free some of it", words::quota_name(quota)));
    diagnostic
}

fn port_taken(
    manifest: &Manifest,
    PortTaken { index, port, holder }: &PortTaken,
    basis: Basis,
) -> Diagnostic {
    let path =
        index.map_or("spec.healthCheckNodePort".into(), |index| format!("spec.ports[{index}].nodePort"));
    let message = format!("node port {port} is taken by Service {}/{}", holder.namespace, holder.name);
    // Files that are checked alone may be meant for different clusters.
    let severity = if basis == Basis::Files { Severity::Warning } else { Severity::Error };
    let mut diagnostic = manifest.finding(severity, &path, Code::NodePortTaken, message);
    diagnostic.objects = vec![holder.clone()];
    diagnostic.help("choose another, or leave the field out to get a free port");
    diagnostic
}

fn resize(manifest: &Manifest, refusal: &Resize) -> Diagnostic {
    let or_new = |from| format!("keep {from}, or move the data to a new claim");
    let (code, message, help) = match refusal {
        Resize::NotBound { from } => (
            Code::ImmutableField,
            format!("a claim that is not Bound cannot be resized, and the cluster has {from}"),
            format!("keep {from} until it is Bound, or delete the claim and create it again"),
        ),
        Resize::Lowered { from } => {
            (Code::ImmutableField, format!("{SIZE} cannot shrink, and the cluster has {from}"), or_new(from))
        }
        Resize::NotAboveCapacity { from, capacity } if from.milli() > capacity.milli() => (
            Code::ImmutableField,
            format!("{SIZE} can be lowered from {from}, but must stay above the volume's {capacity}"),
            format!("ask for more than {capacity}"),
        ),
        Resize::NotAboveCapacity { from, .. } => {
            (Code::ImmutableField, format!("{SIZE} cannot shrink, and the cluster has {from}"), or_new(from))
        }
        Resize::NoClass { from, class } if class.is_empty() => (
            Code::AdmissionDenied,
            format!("it cannot grow from {from}, since it has no StorageClass"),
            or_new(from),
        ),
        Resize::NoClass { from, class } => (
            Code::AdmissionDenied,
            format!("it cannot grow from {from}, since its StorageClass {class} does not exist"),
            or_new(from),
        ),
        Resize::ClassCannotExpand { from, class } => (
            Code::AdmissionDenied,
            format!(
                "it cannot grow from {from}, since StorageClass {class} does not set allowVolumeExpansion"
            ),
            format!(
                r#"keep {from}, or if the driver can expand volumes: kubectl patch storageclass {} -p '{{"allowVolumeExpansion":true}}'"#,
                argument(class)
            ),
        ),
    };
    let mut diagnostic = manifest.finding(Severity::Error, SIZE, code, message);
    diagnostic.help(help);
    diagnostic
}

pub fn gap<'a>(gap: &Gap, objects: impl Iterator<Item = &'a Ref>) -> Finding {
    let names = truncated_list(objects.map(typed_name), 3);
    let (code, message) = match gap {
        Gap::Quota { quota, key } => (
            Code::QuotaUse,
            format!(
                "whether quota {quota} has room under {key} for {names}: which such objects exist was not read"
            ),
        ),
        Gap::Plural { quota, key } => (
            Code::QuotaUse,
            format!(
                "whether quota {quota} counts {names} under {key}: the kind's plural is not known; give its definition with --crd"
            ),
        ),
        Gap::NodePorts => (
            Code::NotRead,
            format!(
                "whether the node ports of {names} are free: the ports of the cluster's Services were not all read"
            ),
        ),
        Gap::Resize => (
            Code::NotRead,
            format!("whether {names} can be resized: its capacity or its StorageClass was not read"),
        ),
    };
    Finding::not_checked(code, message)
}
