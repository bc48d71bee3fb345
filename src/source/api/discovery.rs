//! Which kinds a server serves, and where. Each API version is asked by itself, so that an
//! aggregated API that is down holds up only its own kinds.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};
use serde_json::Value;

use super::{Api, ApiError, batch, path};
use crate::source::spinner;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// The resources of some API versions.
pub struct Served(BTreeMap<String, Result<Vec<APIResource>, ApiError>>);

impl Served {
    fn resources(&self, api_version: &str) -> Result<&Vec<APIResource>, ApiError> {
        self.0.get(api_version).ok_or(ApiError::NotFound)?.as_ref().map_err(Clone::clone)
    }

    /// `NotFound` if the API version is not served at all.
    pub fn has_resource(&self, api_version: &str, plural: &str) -> Result<bool, ApiError> {
        Ok(self.resources(api_version)?.iter().any(|one| one.name == plural))
    }

    fn resource(&self, api_version: &str, kind: &str) -> Result<&APIResource, ApiError> {
        self.resources(api_version)?
            .iter()
            .find(|one| one.kind == kind && !one.name.contains('/'))
            .ok_or(ApiError::NotFound)
    }

    /// A kind's plural, and whether it is namespaced.
    pub fn names(&self, api_version: &str, kind: &str) -> Option<(&str, bool)> {
        self.resource(api_version, kind).ok().map(|resource| (resource.name.as_str(), resource.namespaced))
    }

    /// The path of an object's collection, and its namespace if the kind has one. `NotFound` if it is not served.
    pub fn collection<'a>(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &'a str,
    ) -> Result<(String, Option<&'a str>), ApiError> {
        let resource = self.resource(api_version, kind)?;
        let namespace = resource.namespaced.then_some(namespace);
        let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        Ok((format!("{}{within}/{}", root(api_version), resource.name), namespace))
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Api {
    pub fn discover<'a>(&self, api_versions: impl IntoIterator<Item = &'a str>) -> Served {
        let wanted = api_versions.into_iter().unique().collect_vec();
        let resources = |api_version: &str| {
            // Anything more would be a path to something else.
            if api_version.matches('/').count() > 1 || api_version.contains('?') {
                return Err(ApiError::NotFound);
            }
            match self.read_json::<APIResourceList>(&root(api_version)) {
                Err(ApiError::InvalidPath { .. }) => Err(ApiError::NotFound),
                // Any JSON object decodes, as a list without resources.
                Ok(list) if list.group_version.is_empty() => {
                    let error = ApiError::decode(&root(api_version), "it is not a list of resources");
                    self.note_outage(&error);
                    Err(error)
                }
                list => Ok(list?.resources),
            }
        };
        // Wrapped, so that one group's timeout does not end the batch.
        let read = || batch::run(wanted.len(), |index| Ok(resources(wanted[index])));
        let lists = spinner::show(|| "Waiting for the API server".into(), read);
        Served(
            wanted
                .iter()
                .map(|version| version.to_string())
                .zip(lists.into_iter().map(Result::flatten))
                .collect(),
        )
    }

    /// The API versions of one group. `NotFound` if the server does not have the group.
    pub fn group_versions(&self, group: &str) -> Result<Vec<String>, ApiError> {
        let group = self.read_json::<Value>(&format!("/apis/{group}"))?;
        let versions = group["versions"].as_array().into_iter().flatten();
        Ok(versions.filter_map(|version| Some(version["groupVersion"].as_str()?.into())).collect())
    }

    /// Whether the server lists its API groups, and that of this version is not among them.
    pub fn lacks_group(&self, api_version: &str) -> bool {
        let Some((group, _)) = api_version.split_once('/') else { return false };
        let groups = self.read_json::<APIGroupList>("/apis").map(|list| list.groups).unwrap_or_default();
        !groups.is_empty() && groups.iter().all(|served| served.name != group)
    }

    /// The CustomResourceDefinition of each apiVersion and kind, in order.
    pub fn definitions(&self, served: &Served, kinds: &[(&str, &str)]) -> Vec<Result<Value, ApiError>> {
        let read = |index: usize| {
            let (api_version, kind) = kinds[index];
            let (group, _) = api_version.split_once('/').ok_or(ApiError::NotFound)?;
            let name = format!("{}.{group}", served.resource(api_version, kind)?.name);
            self.read_json(&path::of_object(DEFINITIONS, &name)?)
        };
        spinner::show(|| "Reading CustomResourceDefinitions".into(), || batch::run(kinds.len(), read))
    }
}
