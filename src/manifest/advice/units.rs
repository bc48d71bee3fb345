//! Amounts with another resource's suffix, or with none.

use super::{Input, Subject};
use crate::{
    findings::Code,
    manifest::{At, Checker},
    model::{CPU, Kind, Quantity},
};

/// A suffix that belongs to the other kind of resource.
pub fn wrong_unit(resource: &str, written: &Quantity) -> Option<String> {
    let meant = written.probably_meant(resource)?;
    let unit = match written.text().chars().last()? {
        'm' => "thousandths of a byte",
        _ if resource != CPU => "bytes",
        '0'..='9' => "whole cores",
        _ if meant.text().ends_with('m') => "millions of cores",
        _ => "billions of cores",
    };
    Some(format!("{written} is in {unit}: {meant} was probably meant"))
}

pub(super) fn check(c: &mut Checker, one: &Subject, input: &Input) {
    let mut amount = |name: &str, at: At, is_ceiling: bool| {
        let Some((typo, meant)) = typo_in(name, at, is_ceiling) else { return };
        if !input.has_cause(one, |cause| cause.detail.iter().any(|detail| detail.meant.contains(&meant))) {
            c.warning(at, Code::WrongUnit, format!("{name} {typo}")).help(format!("write {meant}"));
        }
    };
    let mut list = |at: At, is_ceiling| at.entries().for_each(|(name, at)| amount(name, at, is_ceiling));
    let mut resources = |owner: At| {
        ["requests", "limits"].into_iter().for_each(|side| list(owner.get("resources").get(side), false));
    };
    let spec = one.spec();
    if let Some(pod) = one.pod_spec() {
        resources(pod);
        pod.get("initContainers").items().chain(pod.get("containers").items()).for_each(&mut resources);
        spec.get("volumeClaimTemplates").items().for_each(|claim| resources(claim.get("spec")));
        let volumes = pod.get("volumes").items();
        volumes.clone().for_each(|volume| resources(volume.path("ephemeral.volumeClaimTemplate.spec")));
        volumes.for_each(|volume| amount("storage", volume.get("emptyDir").get("sizeLimit"), false));
        return;
    }
    match one.kind {
        Some(Kind::PersistentVolumeClaim) => resources(spec),
        Some(Kind::PersistentVolume) => list(spec.get("capacity"), false),
        Some(Kind::ResourceQuota) => list(spec.get("hard"), true),
        Some(Kind::LimitRange) => {
            for item in spec.get("limits").items() {
                for field in ["min", "max", "default", "defaultRequest"] {
                    list(item.get(field), field == "max");
                }
            }
        }
        _ => {}
    }
}

/// A ceiling of hundreds of whole cores is ordinary.
fn typo_in(name: &str, at: At, is_ceiling: bool) -> Option<(String, Quantity)> {
    let resource = name.strip_prefix("requests.").or(name.strip_prefix("limits.")).unwrap_or(name);
    // A vendor's `example.com/gpu-memory` is counted in the vendor's own unit.
    let is_extended = resource.contains('/') && !resource.ends_with("/requests.storage");
    let is_usual = if resource == CPU { at.str().ends_with('m') } else { at.str().ends_with('i') };
    if is_usual || is_extended {
        return None;
    }
    let written = at.quantity().filter(|written| written.milli() > 0)?;
    if is_ceiling && resource == CPU && !written.text().ends_with(char::is_alphabetic) {
        return None;
    }
    Some((wrong_unit(resource, &written)?, written.probably_meant(resource)?))
}
