//! Finds the schema of each kind in a target, wherever it may be, and validates the target against them.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use super::server;
use crate::{
    cli::{CheckRequest, SchemaOptions},
    cluster::Version,
    error::{Error, Result},
    findings::Finding,
    manifest::{
        File, Severity,
        custom::Definitions,
        validate::{self, Policy},
    },
    source::{Api, Boundary, SchemaLocations, modeline, read_manifests},
};

pub struct Schemas<'a> {
    policy: &'a Policy,
    /// The files of `--crd`.
    crds: Vec<File>,
    locations: SchemaLocations,
    /// The definitions from anywhere in the repository, by kind.
    in_repository: HashMap<String, Vec<Value>>,
    /// Where a `$schema` comment may lead.
    boundary: Boundary,
}

impl<'a> Schemas<'a> {
    pub fn open(request: &'a CheckRequest) -> Result<Self> {
        let crds = read_manifests(&request.crds, &[]);
        for file in &crds {
            if let Some(error) = file.diagnostics.iter().find(|found| found.severity == Severity::Error) {
                return Err(Error::new(
                    format!("--crd {}: {}", file.name, error.message),
                    "give YAML or JSON files of CustomResourceDefinitions",
                ));
            }
        }
        let SchemaOptions { locations, cache, insecure, strict } = &request.schemas;
        SchemaLocations::require_folders(locations)?;
        let named = request.source.version.filter(|version| *version != Version::NEWEST);
        let locations = SchemaLocations::new(locations, cache.clone(), *insecure, named, *strict)?;
        Ok(Self {
            policy: &request.policy,
            crds,
            locations,
            in_repository: HashMap::new(),
            boundary: Boundary::default(),
        })
    }

    pub fn use_repository(&mut self, definitions: Vec<Value>, boundary: Boundary) {
        let kind = |crd: &Value| crd["spec"]["names"]["kind"].as_str().unwrap_or_default().to_owned();
        (self.in_repository, self.boundary) = (definitions.into_iter().into_group_map_by(kind), boundary);
    }

    /// Returns the definitions that the files use.
    pub fn validate(
        &self,
        files: &mut [File],
        api: Option<&Api>,
        version: Version,
        not_checked: &mut Vec<Finding>,
    ) -> Result<Definitions> {
        let mut definitions = Definitions::default();
        let kinds = validate::manifests(files)
            .map(|manifest| manifest.kind())
            .filter(|kind| self.in_repository.contains_key(*kind));
        kinds.unique().flat_map(|kind| &self.in_repository[kind]).for_each(|crd| definitions.add_crd(crd));
        validate::add_definitions(&self.crds, &mut definitions);
        validate::add_definitions(files, &mut definitions);
        let unknown = validate::validate(files, &definitions, self.policy, version, false);
        if unknown.is_empty() {
            return Ok(definitions);
        }
        if let Some(api) = api {
            server::fetch_definitions(api, &unknown, &mut definitions);
        }
        for (api_version, kind) in &unknown {
            if !definitions.knows(api_version, kind)
                && let Some(schema) = self
                    .locations
                    .find(api_version, kind)?
                    .or_else(|| modeline::schema(files, api_version, kind, &self.boundary, not_checked))
            {
                definitions.add_json_schema(api_version, kind, schema);
            }
        }
        validate::validate(files, &definitions, self.policy, version, true);
        Ok(definitions)
    }
}
