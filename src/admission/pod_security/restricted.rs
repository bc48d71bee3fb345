//! The checks that `restricted` adds. Most want a setting that a pod does not have by default.

use itertools::Itertools;

use super::{
    Setting, Violation, baseline,
    subject::{Check, Subject, flag, in_quotes, plural},
};
use crate::{model::Volume, sorting::Ordered};

/// In the API server's order.
pub(super) const CHECKS: [Check; 7] =
    [escalation, capabilities, proc_mount, volume_types, non_root, root_user, seccomp];

/// Whether a check of Linux's own settings, which came with this minor, applies.
fn applies(subject: &Subject, since: u32) -> bool {
    subject.minor >= since && !(subject.minor >= 25 && subject.pod.spec.os_name() == "windows")
}

fn cured_by(setting: Setting, violation: Violation) -> Violation {
    Violation { cure: Some(setting), ..violation }
}

fn escalation(subject: &Subject) -> Option<Violation> {
    let found = subject.lacking(|context| context.allow_privilege_escalation != Some(false));
    let found = found.any().filter(|_| applies(subject, 8))?;
    let detail = format!("{} must set securityContext.allowPrivilegeEscalation=false", found.who());
    let violation = found.fail("allowPrivilegeEscalation != false", "securityContext", detail);
    Some(cured_by(Setting::NoPrivilegeEscalation, violation))
}

fn capabilities(subject: &Subject) -> Option<Violation> {
    const CHECK: &str = "unrestricted capabilities";
    if !applies(subject, 22) {
        return None;
    }
    let keeping = subject.lacking(|context| {
        let mut dropped = context.capabilities.iter().flat_map(|capabilities| &capabilities.drop);
        !dropped.any(|name| name == "ALL")
    });
    let undropped = keeping.any().map(|found| {
        let detail = format!("{} must set securityContext.capabilities.drop=[\"ALL\"]", found.who());
        found.fail(CHECK, "securityContext", detail)
    });
    let Some((found, added)) = baseline::added_capabilities(subject, &["NET_BIND_SERVICE"]) else {
        return undropped.map(|violation| cured_by(Setting::DropAllCapabilities, violation));
    };
    let detail = undropped.map(|violation| violation.detail).into_iter().chain([added]).join("; ");
    Some(found.fail(CHECK, "securityContext.capabilities.add", detail))
}

fn proc_mount(subject: &Subject) -> Option<Violation> {
    baseline::unmasked_proc(subject).filter(|_| subject.minor >= 35)
}

/// The sources that reach the node or the network directly.
fn restricted_type(volume: &Volume) -> Option<&'static str> {
    let sources = [
        ("hostPath", volume.host_path.is_some()),
        ("gcePersistentDisk", volume.gce_persistent_disk.is_some()),
        ("awsElasticBlockStore", volume.aws_elastic_block_store.is_some()),
        ("gitRepo", volume.git_repo.is_some()),
        ("nfs", volume.nfs.is_some()),
        ("iscsi", volume.iscsi.is_some()),
        ("glusterfs", volume.glusterfs.is_some()),
        ("rbd", volume.rbd.is_some()),
        ("flexVolume", volume.flex_volume.is_some()),
        ("cinder", volume.cinder.is_some()),
        ("cephfs", volume.cephfs.is_some()),
        ("flocker", volume.flocker.is_some()),
        ("fc", volume.fc.is_some()),
        ("azureFile", volume.azure_file.is_some()),
        ("vsphereVolume", volume.vsphere_volume.is_some()),
        ("quobyte", volume.quobyte.is_some()),
        ("azureDisk", volume.azure_disk.is_some()),
        ("photonPersistentDisk", volume.photon_persistent_disk.is_some()),
        ("portworxVolume", volume.portworx_volume.is_some()),
        ("scaleIO", volume.scale_io.is_some()),
        ("storageos", volume.storageos.is_some()),
    ];
    sources.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name)
}

fn volume_types(subject: &Subject) -> Option<Violation> {
    let volumes = subject.pod.spec.volumes.iter().enumerate();
    let found =
        volumes.filter_map(|(at, volume)| Some((at, &volume.name, restricted_type(volume)?))).collect_vec();
    let path = format!("spec.volumes[{}]", found.first()?.0);
    let types = found.iter().map(|(_, _, source)| source).ordered().dedup().collect_vec();
    let detail = format!(
        "{} {} {} restricted volume {} {}",
        plural(found.len(), "volume", "volumes"),
        in_quotes(found.iter().map(|(_, name, _)| name)),
        plural(found.len(), "uses", "use"),
        plural(types.len(), "type", "types"),
        in_quotes(&types),
    );
    Some(Violation { check: "restricted volume types", detail, path, cure: None })
}

fn non_root(subject: &Subject) -> Option<Violation> {
    const CHECK: &str = "runAsNonRoot != true";
    if subject.is_spared_by_user_namespace() {
        return None;
    }
    if let Some(found) = subject.contexts(|context| flag(context.run_as_non_root == Some(false))).any() {
        let detail = format!("{} must not set securityContext.runAsNonRoot=false", found.who());
        return Some(found.fail(CHECK, "securityContext.runAsNonRoot", detail));
    }
    let for_pod = subject.pod.spec.security().run_as_non_root;
    let found = subject.lacking(|context| context.run_as_non_root.or(for_pod).is_none()).any()?;
    let detail = format!("pod or {} must set securityContext.runAsNonRoot=true", found.who());
    Some(cured_by(Setting::RunAsNonRoot, found.fail(CHECK, "securityContext", detail)))
}

fn root_user(subject: &Subject) -> Option<Violation> {
    let found = subject.contexts(|context| flag(context.run_as_user == Some(0)));
    let found = found.any().filter(|_| subject.minor >= 23 && !subject.is_spared_by_user_namespace())?;
    let detail = format!("{} must not set runAsUser=0", found.who());
    Some(found.fail("runAsUser=0", "securityContext.runAsUser", detail))
}

fn seccomp(subject: &Subject) -> Option<Violation> {
    if !applies(subject, 19) {
        return None;
    }
    baseline::unconfined_seccomp(subject).or_else(|| {
        let has_default = subject.pod.spec.security().seccomp_profile.is_some();
        let found = subject.lacking(|context| !has_default && context.seccomp_profile.is_none()).any()?;
        let detail = format!(
            "pod or {} must set securityContext.seccompProfile.type to \"RuntimeDefault\" or \"Localhost\"",
            found.who()
        );
        Some(cured_by(Setting::DefaultSeccomp, found.fail("seccompProfile", "securityContext", detail)))
    })
}
