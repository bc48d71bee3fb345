//! A pod's volumes, and what each kind of source needs.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

use super::{
    Pod, Volume,
    container::PULL_POLICIES,
    env::{field_ref, resource_field_ref},
    mounts::{no_parent_segments, relative_path},
};
use crate::{
    findings::Code,
    manifest::{
        At, Checker,
        rules::{
            certificate::SIGNER_NAME,
            claim::claim_spec,
            metadata,
            syntax::{DNS_LABEL, DNS_SUBDOMAIN, DRIVER_NAME, Format},
        },
    },
};

const HOST_PATH_TYPES: &[&str] =
    &["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];

const DOWNWARD_FIELDS: &[&str] =
    &["metadata.name", "metadata.namespace", "metadata.uid", "metadata.labels", "metadata.annotations"];

fn sources<'a>(volume: At<'a>) -> impl Iterator<Item = (&'a str, At<'a>)> {
    volume.entries().filter(|(key, source)| *key != "name" && source.is_set())
}

/// A volume without a source defaults to `emptyDir`.
pub fn is_empty_dir(volume: At) -> bool {
    sources(volume).all(|(kind, _)| kind == "emptyDir")
}

pub(super) fn check(c: &mut Checker, pod: &Pod) {
    let is_replaced =
        |volume: &At| matches!(pod.volumes.get(volume.get("name").str()), Some(Volume::ClaimTemplate));
    let volumes = pod.spec.get("volumes").items().filter(|volume| !is_replaced(volume));
    c.unique("volume name", volumes.clone().map(|volume| volume.get("name")));
    if pod.is_bare {
        ephemeral_claims(c, pod);
    }
    for volume in volumes {
        let iscsi = volume.get("iscsi");
        if iscsi.get("initiatorName").is_set() {
            iscsi_interface(c, volume.get("name"), iscsi);
        }
        c.required_format(volume.get("name"), Format { noun: "volume name", ..DNS_LABEL });
        let kinds: Vec<_> =
            sources(volume).map(|(kind, _)| kind).filter(|kind| required_fields(kind).is_some()).collect();
        if let Some((kind, at)) = c.at_most_one(volume, &kinds) {
            source(c, kind, at);
        }
    }
}

/// An ephemeral volume's claim is named after the pod and the volume.
fn ephemeral_claims(c: &mut Checker, pod: &Pod) {
    let (name, volumes) = (pod.metadata.get("name").str(), pod.spec.get("volumes").items());
    let mut made = FxHashSet::default();
    for volume in volumes.clone().filter(|volume| volume.get("ephemeral").is_set()) {
        let claim = format!("{name}-{}", volume.get("name").str());
        if claim.len() > DNS_SUBDOMAIN.longest {
            let message =
                format!("its claim's name would have {} characters, which is too many", claim.len());
            c.error(volume.get("name"), Code::InvalidName, message)
                .help("shorten the pod's name, or the volume's");
        }
        made.insert(claim);
    }
    for claim in volumes.map(|volume| volume.get("persistentVolumeClaim").get("claimName")) {
        if made.contains(claim.str()) {
            let message =
                format!("claim {:?} is the one made for an ephemeral volume of this pod", claim.str());
            c.error(claim, Code::InvalidReference, message).help("mount that volume instead");
        }
    }
}

/// The fields that each kind of source requires.
fn required_fields(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "emptyDir" | "downwardAPI" | "projected" | "fc" | "flocker" => &[],
        "configMap" => &["name"],
        "secret" => &["secretName"],
        "persistentVolumeClaim" => &["claimName"],
        "ephemeral" => &["volumeClaimTemplate"],
        "hostPath" => &["path"],
        "image" => &["reference"],
        "csi" | "flexVolume" => &["driver"],
        "nfs" => &["server", "path"],
        "iscsi" => &["targetPortal", "iqn"],
        "gitRepo" => &["repository"],
        "awsElasticBlockStore" | "cinder" | "portworxVolume" => &["volumeID"],
        "gcePersistentDisk" => &["pdName"],
        "azureDisk" => &["diskName", "diskURI"],
        "azureFile" => &["secretName", "shareName"],
        "cephfs" => &["monitors"],
        "rbd" => &["monitors", "image"],
        "glusterfs" => &["endpoints", "path"],
        "vsphereVolume" => &["volumePath"],
        "photonPersistentDisk" => &["pdID"],
        "quobyte" => &["registry", "volume"],
        "scaleIO" => &["gateway", "system", "volumeName"],
        "storageos" => &["volumeName"],
        _ => return None,
    })
}

pub fn source(c: &mut Checker, kind: &str, source: At) {
    for field in required_fields(kind).unwrap_or_default() {
        c.required(source.get(field));
    }
    c.in_range(source.get("defaultMode"), MODES);
    match kind {
        "configMap" | "secret" | "downwardAPI" => files(c, kind, source),
        "projected" => projected(c, source),
        "emptyDir" => _ = c.non_negative_quantity(source.get("sizeLimit")),
        "ephemeral" => claim_template(c, source.get("volumeClaimTemplate")),
        "hostPath" => {
            no_parent_segments(c, source.get("path"));
            c.one_of(source.get("type"), HOST_PATH_TYPES);
        }
        "image" => c.one_of(source.get("pullPolicy"), PULL_POLICIES),
        "csi" => {
            c.format(source.get("driver"), DRIVER_NAME);
            if source.get("nodePublishSecretRef").is_set() {
                c.required_format(source.get("nodePublishSecretRef").get("name"), DNS_SUBDOMAIN);
            }
        }
        "nfs" if source.get("path").is_filled() && !source.get("path").str().starts_with('/') => {
            let path = source.get("path");
            c.field_error(path, Code::InvalidPath, format!("{:?} must start with '/'", path.str()));
        }
        "iscsi" => iscsi(c, source),
        "fc" => fibre_channel(c, source),
        "flocker" => {
            if let Some(("datasetName", name)) = c.exactly_one(source, &["datasetName", "datasetUUID"])
                && name.str().contains('/')
            {
                c.field_error(name, Code::InvalidName, "cannot contain '/'");
            }
        }
        "flexVolume" => flex_options(c, source.get("options")),
        "quobyte" if source.get("registry").is_filled() => {
            let registry = source.get("registry");
            if !registry.str().split(',').all(|server| server.contains(':')) {
                c.field_error(
                    registry,
                    Code::InvalidValue,
                    "must be HOST:PORT, or several with commas between",
                );
            }
        }
        "cinder" | "storageos" => {
            c.format(source.get("volumeName"), DNS_LABEL);
            c.format(source.get("volumeNamespace"), DNS_LABEL);
            if source.get("secretRef").is_set() {
                c.required(source.get("secretRef").get("name"));
            }
        }
        "gitRepo" => relative_path(c, source.get("directory")),
        "awsElasticBlockStore" | "gcePersistentDisk" => c.in_range(source.get("partition"), 0..=255),
        "azureDisk" => azure_disk(c, source),
        _ => {}
    }
}

const MODES: std::ops::RangeInclusive<i64> = 0..=0o777;

fn files(c: &mut Checker, kind: &str, source: At) {
    for item in source.get("items").items() {
        file_path(c, item.get("path"));
        c.in_range(item.get("mode"), MODES);
        if kind != "downwardAPI" {
            c.required(item.get("key"));
            continue;
        }
        match c.exactly_one(item, &["fieldRef", "resourceFieldRef"]) {
            Some(("fieldRef", reference)) => field_ref(c, reference, DOWNWARD_FIELDS),
            Some((_, reference)) => {
                c.required(reference.get("containerName"));
                resource_field_ref(c, reference);
            }
            None => {}
        }
    }
}

fn file_path(c: &mut Checker, path: At) {
    c.required(path);
    relative_path(c, path);
    // The kubelet keeps its own files there.
    if path.str().strip_prefix("..").is_some_and(|rest| !rest.is_empty() && !rest.starts_with('/')) {
        c.field_error(path, Code::InvalidPath, format!("{:?} cannot start with '..'", path.str()));
    }
}

fn projected(c: &mut Checker, volume: At) {
    let kinds =
        ["configMap", "secret", "downwardAPI", "serviceAccountToken", "clusterTrustBundle", "podCertificate"];
    let mut paths = Vec::new();
    for projection in volume.get("sources").items() {
        match c.at_most_one(projection, &kinds) {
            Some(("serviceAccountToken", token)) => {
                file_path(c, token.get("path"));
                c.in_range(token.get("expirationSeconds"), 600..=1 << 32);
            }
            Some((kind @ ("configMap" | "secret" | "downwardAPI"), source)) => {
                if kind != "downwardAPI" {
                    c.required(source.get("name"));
                }
                files(c, kind, source);
                paths.extend(source.get("items").items().map(|item| item.get("path")));
            }
            Some(("clusterTrustBundle", bundle)) => {
                if let Some((by, name)) = c.exactly_one(bundle, &["name", "signerName"])
                    && c.required(name)
                    && by == "name"
                {
                    c.forbidden(bundle.get("labelSelector"), "along with name");
                }
                c.label_selector(bundle.get("labelSelector"));
                file_path(c, bundle.get("path"));
                paths.push(bundle.get("path"));
            }
            Some(("podCertificate", certificate)) => paths.extend(pod_certificate(c, certificate)),
            _ => {}
        }
    }
    c.unique("path", paths);
}

/// Returns the paths of the files that it writes.
fn pod_certificate<'a>(c: &mut Checker, at: At<'a>) -> Vec<At<'a>> {
    let signer = at.get("signerName");
    c.required_format(signer, SIGNER_NAME);
    c.required_one_of(
        at.get("keyType"),
        &["RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519"],
    );
    let domain = format!(".{}", signer.str().split('/').next().unwrap_or_default());
    let most_days = if domain.ends_with(".kubernetes.io") { 1 } else { 91 };
    c.in_range(at.get("maxExpirationSeconds"), 3600..=most_days * 24 * 3600);
    let fields = ["credentialBundlePath", "keyPath", "certificateChainPath"];
    let paths: Vec<_> =
        fields.into_iter().map(|field| at.get(field)).filter(|path| path.is_filled()).collect();
    if paths.is_empty() {
        c.field_error(at, Code::MissingField, format!("needs at least one of: {}", fields.join(", ")));
    }
    paths.iter().for_each(|path| file_path(c, *path));
    paths
}

fn flex_options(c: &mut Checker, options: At) {
    for (key, value) in options.entries() {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            c.key_error(
                value,
                Code::InvalidKey,
                format!("option {key:?} is in a domain that Kubernetes reserves"),
            );
        }
    }
}

fn claim_template(c: &mut Checker, template: At) {
    if !template.is_set() {
        return;
    }
    metadata::of_unnamed_template(c, template.get("metadata"));
    claim_spec(c, template.get("spec"));
}

const ISCSI_NAME: Format = Format {
    code: Code::InvalidValue,
    noun: "iSCSI name",
    help: "write iqn.YYYY-MM.DOMAIN:NAME, eui. and 16 digits, or naa. and 32",
    longest: usize::MAX,
    shape: |text| {
        static FORMS: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let qualified = "iqn[.][0-9]{4}-[0-9]{2}[.][A-Za-z0-9.-]+:[^,;*&$|[:space:]]+";
            Regex::new(&format!("^({qualified}|eui.[A-Za-z0-9]{{16}}|naa.[A-Za-z0-9]{{32}})$")).ok()
        });
        FORMS.as_ref().is_some_and(|forms| forms.is_match(text))
    },
};

/// With an initiator of its own, a volume gets an interface that is named after it and its portal.
fn iscsi_interface(c: &mut Checker, name: At, source: At) {
    if name.str().len() + source.get("targetPortal").str().len() > 63 {
        c.field_error(name, Code::TooLong, "and targetPortal can have 63 characters between them");
    }
}

fn iscsi(c: &mut Checker, source: At) {
    c.in_range(source.get("lun"), 0..=255);
    c.format(source.get("iqn"), ISCSI_NAME);
    c.format_if_set(source.get("initiatorName"), ISCSI_NAME);
    if source.get("chapAuthDiscovery").is_true() || source.get("chapAuthSession").is_true() {
        c.required(source.get("secretRef"));
    }
}

fn fibre_channel(c: &mut Checker, source: At) {
    if source.get("targetWWNs").is_filled() {
        c.forbidden(source.get("wwids"), "along with targetWWNs");
        c.required(source.get("lun"));
        c.in_range(source.get("lun"), 0..=255);
    } else if !source.get("wwids").is_filled() {
        c.required(source.get("targetWWNs"));
    }
}

fn azure_disk(c: &mut Checker, source: At) {
    c.one_of_if_set(source.get("cachingMode"), &["None", "ReadOnly", "ReadWrite"]);
    c.one_of_if_set(source.get("kind"), &["Shared", "Dedicated", "Managed"]);
    let uri = source.get("diskURI");
    let start = if source.get("kind").str() == "Managed" { "/subscriptions/" } else { "https://" };
    if uri.is_filled() && !uri.str().starts_with(start) {
        c.field_error(uri, Code::InvalidValue, format!("must start with {start} for this kind of disk"));
    }
}
