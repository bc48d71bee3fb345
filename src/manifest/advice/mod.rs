//! What the API server accepts, but does not do what was meant.
//!
//! These rules run after placement, and leave out a cause that it has already named.

mod budgets;
mod config_maps;
mod input;
mod nodes;
mod references;
mod replicas;
mod terms;
#[cfg(test)]
mod tests;
mod units;

use input::{Input, Subject};
pub use units::wrong_unit;

use super::{Checker, File};
use crate::{
    cluster::{Cluster, Version},
    model::{Kind, Text},
    parallel,
};

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// As it stands before the input is applied.
    pub cluster: Option<&'a Cluster>,
    /// For objects that name none.
    pub namespace: &'a str,
    pub replicas: Option<usize>,
    pub version: Version,
}

/// What to read, and from which namespace, beyond what placement reads for the input's workloads.
pub fn needs(files: &[File], setting: Setting) -> Vec<(Kind, Text)> {
    let input = Input::new(files, setting);
    if input.valid_objects().any(|one| one.template().is_some()) {
        let expecting = input.valid_objects().filter(|one| !config_maps::expected(one, &input).is_empty());
        return expecting.map(|one| (Kind::ConfigMap, one.namespace.into())).collect();
    }
    let needs = input.valid_objects().filter(|one| one.is_namespaced(setting.version)).flat_map(|one| {
        let kinds: &[Kind] = match one.kind {
            Some(Kind::PodDisruptionBudget) => &[Kind::Pod, Kind::PodDisruptionBudget],
            Some(Kind::PersistentVolumeClaim) => {
                &[Kind::PersistentVolumeClaim, Kind::PersistentVolume, Kind::StorageClass]
            }
            _ => &[],
        };
        kinds.iter().chain(&[Kind::Namespace]).map(|kind| (*kind, one.namespace.into()))
    });
    needs.collect()
}

/// Advises on files that are applied together.
pub fn advise(files: &mut [File], setting: Setting) {
    let input = Input::new(files, setting);
    let check = |one: &Subject| {
        let mut checker = Checker::new(&one.manifest.root, setting.version);
        units::check(&mut checker, one, &input);
        terms::check(&mut checker, one, &input);
        if let Some(cluster) = setting.cluster {
            nodes::check(&mut checker, one, cluster);
            references::check(&mut checker, one, &input, cluster);
            config_maps::check(&mut checker, one, &input, cluster);
            replicas::check(&mut checker, one, cluster);
        }
        let place = one.place;
        checker.finish().into_iter().map(move |found| (place, found))
    };
    let found = parallel::map_if_many(input.valid_objects(), |one| Vec::from_iter(check(one)));
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    found.extend(budgets::check(&input));
    for ((file, index), diagnostic) in found {
        files[file].manifests[index].diagnostics.push(diagnostic);
    }
}
