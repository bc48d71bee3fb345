//! Where a container mounts volumes and devices.

use rustc_hash::FxHashSet;

use super::{Pod, Volume, not_found};
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

pub fn check(c: &mut Checker, pod: &Pod, container: At) {
    let (mounts, devices) = (container.get("volumeMounts").items(), container.get("volumeDevices").items());
    let mount_paths = mounts.clone().map(|mount| mount.get("mountPath"));
    c.unique("path", mount_paths.chain(devices.clone().map(|device| device.get("devicePath"))));
    for mount in mounts.clone() {
        volume_named(c, pod, mount.get("name"));
        c.required(mount.get("mountPath"));
        mount_options(c, container, mount);
    }
    if devices.len() == 0 {
        return;
    }
    c.unique("device", devices.clone().map(|device| device.get("name")));
    let mounted: FxHashSet<_> = mounts.map(|mount| mount.get("name").str()).collect();
    for device in devices {
        let name = device.get("name");
        if let Some(Volume::Listed(volume)) = volume_named(c, pod, name)
            && !volume.get("persistentVolumeClaim").is_set()
            && !volume.get("ephemeral").is_set()
        {
            c.error(
                name,
                Code::InvalidValue,
                format!("volume {:?} is no claim, so it has no device", name.str()),
            );
        }
        if mounted.contains(name.str()) {
            c.error(name, Code::ConflictingFields, format!("volume {:?} is in volumeMounts too", name.str()));
        }
        c.required(device.get("devicePath"));
        no_parent_segments(c, device.get("devicePath"));
    }
}

fn volume_named<'a>(c: &mut Checker, pod: &Pod<'a>, name: At) -> Option<Volume<'a>> {
    let volume = pod.volumes.get(name.str()).copied();
    // A volume whose name could not be read, which is reported, may be the one that is meant.
    let is_list_whole = !pod.spec.get("volumes").is_invalid() && !pod.volumes.contains_key("");
    if c.required(name) && volume.is_none() && is_list_whole {
        not_found(c, name, Code::UnknownVolume, "volumes", pod.volumes.keys().copied());
    }
    volume
}

fn mount_options(c: &mut Checker, container: At, mount: At) {
    let (path, expression) = (mount.get("subPath"), mount.get("subPathExpr"));
    relative_path(c, path);
    relative_path(c, expression);
    if path.is_filled() && expression.is_filled() {
        c.field_error(expression, Code::ConflictingFields, "cannot be set along with subPath")
            .help("keep one of them");
    }
    let propagation = mount.get("mountPropagation");
    c.one_of_if_set(propagation, &["None", "HostToContainer", "Bidirectional"]);
    if propagation.str() == "Bidirectional" && !container.get("securityContext").get("privileged").is_true() {
        c.field_error(
            propagation,
            Code::ConflictingFields,
            "can be Bidirectional only in a privileged container",
        );
    }
    let recursive = mount.get("recursiveReadOnly");
    c.one_of_if_set(recursive, &["Disabled", "IfPossible", "Enabled"]);
    if matches!(recursive.str(), "IfPossible" | "Enabled") {
        if !mount.get("readOnly").is_true() {
            c.forbidden(recursive, "without readOnly: true");
        } else if !matches!(propagation.str(), "" | "None") {
            c.forbidden(recursive, "along with mountPropagation");
        }
    }
}

/// A path that stays below where it starts.
pub fn relative_path(c: &mut Checker, path: At) {
    if path.str().starts_with('/') {
        c.field_error(path, Code::InvalidPath, format!("{:?} must be relative", path.str()))
            .help("remove the leading '/'");
    }
    no_parent_segments(c, path);
}

pub fn no_parent_segments(c: &mut Checker, path: At) {
    if path.str().split('/').any(|step| step == "..") {
        c.field_error(path, Code::InvalidPath, format!("{:?} cannot contain '..'", path.str()));
    }
}
