//! The params of admission policies: reading just those that a binding selects, and saving them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{Api, ApiError, ListRequest};
use crate::{
    cluster::{Documents, ParamSearch, as_read_by},
    error::Result,
    model::{AdmissionPolicy, Objects, ParamKind, ParamRef, Text, drop_nulls},
    sorting::Ordered,
};

/// As a snapshot's header holds them.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedParams {
    searches: Vec<ParamSearch>,
    items: Vec<Value>,
}

/// Each bound policy that takes params, with where to find them. Secrets are never read.
fn wanted(objects: &Objects) -> impl Iterator<Item = (&AdmissionPolicy, &ParamKind, &ParamRef)> {
    objects.policy_bindings.iter().filter_map(|binding| {
        let policy = objects.policies.named(&binding.spec.policy_name)?;
        let kind = policy.spec.param_kind.as_ref().filter(|kind| !kind.is_secret())?;
        Some((&**policy, kind, binding.spec.param_ref.as_ref()?))
    })
}

/// A search that fails is left out of `documents`, so that its policy is reported as not checked.
pub fn read(api: &Api, objects: &Objects, documents: &mut Documents) -> Result<()> {
    let wanted = wanted(objects).map(|(_, kind, reference)| (kind, reference)).unique().collect_vec();
    if wanted.is_empty() {
        return Ok(());
    }
    let served = api.discover(wanted.iter().map(|(kind, _)| kind.api_version.as_str()));
    let (mut requests, mut searches) = (Vec::new(), Vec::new());
    for (kind, reference) in wanted {
        let search =
            |is_served| ParamSearch { param_kind: kind.clone(), param_ref: reference.clone(), is_served };
        match served.collection(&kind.api_version, &kind.kind, &reference.namespace) {
            Ok((path, _)) => {
                requests.push(ListRequest {
                    // With no namespace, that of each object counts.
                    path: path.replace("/namespaces//", "/"),
                    field_selector: reference
                        .selector
                        .is_none()
                        .then(|| format!("metadata.name={}", reference.name)),
                    label_selector: reference.selector.as_ref().map(ToString::to_string),
                    metadata_only: false,
                });
                searches.push(search(true));
            }
            Err(ApiError::NotFound) => documents.searches.push(search(false)),
            Err(_) => {}
        }
    }
    let lists = api.list(&requests, |_, page| {
        let mut list: Value = serde_json::from_slice(&page.joined()).map_err(|error| error.to_string())?;
        match list.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) if items.iter().all(Value::is_object) => Ok(items),
            _ => Err("it is not a list".to_owned()),
        }
    });
    for (search, list) in searches.into_iter().zip(lists) {
        match list {
            Ok(items) => {
                for mut item in items {
                    item["apiVersion"] = search.param_kind.api_version.as_str().into();
                    item["kind"] = search.param_kind.kind.as_str().into();
                    drop_nulls(&mut item);
                    documents.add_param(item);
                }
                documents.searches.push(search);
            }
            Err(error) if error.affects_every_request() => return Err(error.into()),
            Err(_) => {}
        }
    }
    Ok(())
}

impl SavedParams {
    /// With a namespace, the params of other namespaces are left out, and so count as unread.
    pub fn of(objects: &Objects, documents: &Documents, only: Option<&Text>) -> Self {
        let mut searches = documents.searches.clone();
        let mut readers = Vec::new();
        for (policy, kind, reference) in wanted(objects) {
            if documents.has_params(kind, reference, &reference.namespace) {
                searches.push(ParamSearch {
                    param_kind: kind.clone(),
                    param_ref: reference.clone(),
                    is_served: true,
                });
            }
            readers.extend(documents.selected(kind, reference).map(|(name, _)| (name, policy)));
        }
        if let Some(namespace) = only {
            readers.retain(|(name, _)| name.namespace.is_empty() || name.namespace == *namespace);
            searches.retain(|search| search.param_ref.namespace == *namespace);
        }
        let readers = readers.into_iter().into_group_map().into_iter().ordered_by_key(|(name, _)| *name);
        let searches = searches.into_iter().unique_by(|one| (one.param_kind.clone(), one.param_ref.clone()));
        Self {
            searches: searches.collect(),
            items: readers.map(|(name, policies)| as_read_by(&policies, &documents.params[name])).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.searches.is_empty() && self.items.is_empty()
    }

    pub fn add_to(self, documents: &mut Documents) {
        documents.searches.extend(self.searches);
        self.items.into_iter().filter(Value::is_object).for_each(|item| documents.add_param(item));
    }
}
