//! The variables of a Kustomization's `postBuild`.

use crate::{
    manifest::{Variables, deploy::UnsetVariables},
    source::{repo::pointer::Pointer, variables::of_config_map},
};

/// None where Flux substitutes nothing. No Secret is read, so one among the sources may hold any variable.
pub(super) fn of(pointer: &Pointer) -> (Option<Variables>, UnsetVariables) {
    let post_build = pointer.spec().get("postBuild");
    let (mut all, mut are_all_known) = (Variables::default(), !pointer.lineage.lacks_parent);
    for source in post_build.get("substituteFrom").items() {
        let is_config_map = source.get("kind").str() == "ConfigMap";
        let found = is_config_map
            .then(|| pointer.find("ConfigMap", source.get("name").str(), pointer.manifest.namespace()))
            .flatten();
        are_all_known &= found.is_some();
        all.0.extend(
            found.into_iter().flat_map(|place| of_config_map(pointer.search.catalog.manifest(place))),
        );
    }
    for (name, value) in post_build.get("substitute").entries() {
        // A parent's substitution may have turned a text into a number, or into nothing.
        let text = value.text().map(Into::into).or_else(|| Some(value.node()?.to_json().to_string().into()));
        all.0.insert(name.into(), text.unwrap_or_default());
    }
    let before = all.0.len();
    all.0.retain(|_, value| !value.contains("${") && !value.starts_with("ENC["));
    are_all_known &= all.0.len() == before;
    let substitutes = match are_all_known {
        true => !all.0.is_empty() || post_build.get("substituteStrategy").str() == "Always",
        false => post_build.is_set() || pointer.lineage.lacks_parent,
    };
    all.0.extend(pointer.search.deploy.variables.iter().flat_map(|given| given.0.clone()));
    let unset = match (are_all_known, pointer.search.flux.is_strict) {
        (false, _) => UnsetVariables::MayHaveValues,
        (true, false) => UnsetVariables::AreEmpty,
        (true, true) => UnsetVariables::FailTheBuild,
    };
    (substitutes.then_some(all), unset)
}
