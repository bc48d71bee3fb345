//! Custom resources, held to their definitions as the API server would under strict field validation.

mod cel;
mod constraints;
mod definition;
mod format;
mod shape;
mod structural;
#[cfg(test)]
mod tests;
mod values;

use std::sync::OnceLock;

use constraints::{Constraints, list};
pub use definition::check_definition;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use shape::Dialect;

use super::{
    Checker, Diagnostic, Manifest, Severity, Value,
    checker::headline,
    schema::{self, Lookup, Schema},
};
use crate::{cluster::Version, findings::Code, model::Text};

#[derive(Default)]
pub struct Definitions {
    /// By group and kind.
    crds: FxHashMap<(Text, Text), Crd>,
    /// By API version and kind. A definition comes before these.
    json_schemas: FxHashMap<(Text, Text), Body>,
    /// The plural and whether it is namespaced, by API version and kind. Discovery needs no permission.
    discovered: FxHashMap<(Text, Text), (Text, bool)>,
}

struct Crd {
    plural: Text,
    is_namespaced: bool,
    served: Vec<Served>,
}

struct Served {
    api_version: String,
    deprecation: Option<String>,
    body: Body,
}

/// Compiled on first use, since most of a cluster's definitions are never needed.
struct Body {
    source: Json,
    dialect: Dialect,
    compiled: OnceLock<(Schema, Constraints)>,
}

impl Definitions {
    /// Replaces an earlier definition of the same kind.
    pub fn add_crd(&mut self, crd: &Json) {
        let spec = &crd["spec"];
        let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
            return;
        };
        let served =
            list(&spec["versions"]).iter().filter(|version| version["served"] == true).map(|version| {
                let api_version = format!("{group}/{}", version["name"].as_str().unwrap_or_default());
                let deprecation =
                    (version["deprecated"] == true).then(|| match version["deprecationWarning"].as_str() {
                        Some(warning) => warning.into(),
                        None => format!("{api_version} {kind} is deprecated"),
                    });
                let source = version["schema"]["openAPIV3Schema"].clone();
                let dialect = match source.is_object() && spec["preserveUnknownFields"] != true {
                    true => Dialect::Structural {
                        status_is_subresource: version["subresources"]["status"].is_object(),
                    },
                    false => Dialect::JsonSchema,
                };
                Served { api_version, deprecation, body: Body { source, dialect, compiled: OnceLock::new() } }
            });
        let crd = Crd {
            plural: spec["names"]["plural"].as_str().unwrap_or_default().into(),
            is_namespaced: spec["scope"] != "Cluster",
            served: served.collect(),
        };
        self.crds.insert((group.into(), kind.into()), crd);
    }

    pub fn add_json_schema(&mut self, api_version: &str, kind: &str, schema: Json) {
        let body = Body { source: schema, dialect: Dialect::JsonSchema, compiled: OnceLock::new() };
        self.json_schemas.insert((api_version.into(), kind.into()), body);
    }

    pub fn add_discovered(&mut self, api_version: &str, kind: &str, (plural, is_namespaced): (&str, bool)) {
        self.discovered.insert((api_version.into(), kind.into()), (plural.into(), is_namespaced));
    }

    /// Whether `check` has a verdict, which may be that the version is not served.
    pub fn knows(&self, api_version: &str, kind: &str) -> bool {
        self.crd(api_version, kind).is_some() || self.json_schema(api_version, kind).is_some()
    }

    /// A kind's plural, and whether it is namespaced.
    pub fn resource(&self, api_version: &str, kind: &str) -> Option<(&str, bool)> {
        self.crd(api_version, kind).map(|crd| (crd.plural.as_str(), crd.is_namespaced))
    }

    /// Like `resource`, but also for a kind whose definition was not read.
    pub fn resource_or_discovered(&self, api_version: &str, kind: &str) -> Option<(&str, bool)> {
        let discovered = self.discovered.get(&(Text::from(api_version), Text::from(kind)));
        self.resource(api_version, kind)
            .or(discovered.map(|(plural, is_namespaced)| (plural.as_str(), *is_namespaced)))
    }

    /// The object, with the defaults of its definition if it has been checked against one.
    pub fn with_defaults(&self, manifest: &Manifest) -> Json {
        let served = self
            .crd(manifest.api_version(), manifest.kind())
            .and_then(|crd| crd.version(manifest.api_version()));
        let Some((_, constraints)) = served.and_then(|served| served.body.compiled.get()) else {
            return manifest.root.to_json();
        };
        let mut root = manifest.root.clone();
        constraints.apply_defaults(&mut root, manifest.root.span);
        root.to_json()
    }

    /// Repairs the tree as `schema::check` does, but leaves no default in it.
    pub fn check(&self, manifest: &mut Manifest, version: Version) -> Lookup {
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let mut checker = Checker::new(&manifest.root, version);
        let body = match (self.crd(api_version, kind), self.json_schema(api_version, kind)) {
            (Some(crd), _) => crd.check_version(&mut checker, api_version, kind),
            (None, None) => return Lookup::Unknown,
            (None, body) => body,
        };
        let found = checker.finish();
        manifest.diagnostics.extend(found);
        if let Some(body) = body {
            body.check(manifest, version);
        }
        Lookup::Checked
    }

    fn crd(&self, api_version: &str, kind: &str) -> Option<&Crd> {
        if self.crds.is_empty() {
            return None;
        }
        self.crds.get(&(api_version.split_once('/')?.0.into(), kind.into()))
    }

    fn json_schema(&self, api_version: &str, kind: &str) -> Option<&Body> {
        if self.json_schemas.is_empty() {
            return None;
        }
        self.json_schemas.get(&(api_version.into(), kind.into()))
    }
}

impl Crd {
    fn version(&self, api_version: &str) -> Option<&Served> {
        self.served.iter().find(|served| served.api_version == api_version)
    }

    fn check_version(&self, checker: &mut Checker, api_version: &str, kind: &str) -> Option<&Body> {
        let (at, served) = (checker.root.get("apiVersion"), self.version(api_version));
        let finding = match served.map(|served| &served.deprecation) {
            Some(None) => return served.map(|served| &served.body),
            Some(Some(warning)) => checker.warning(at, Code::DeprecatedApi, warning),
            None => checker.error(
                at,
                Code::UnservedVersion,
                format!("the definition of {kind} does not serve {api_version}"),
            ),
        };
        let current = self.served.iter().filter(|served| served.deprecation.is_none());
        let current = current.map(|served| &served.api_version).join(" or ");
        finding.help = (!current.is_empty()).then(|| format!("use {current}"));
        served.map(|served| &served.body)
    }
}

impl Body {
    fn check(&self, manifest: &mut Manifest, version: Version) {
        let (shape, constraints) = self.compiled.get_or_init(|| {
            let constraints = Constraints::new(&self.source);
            (shape::of(&constraints, self.dialect), constraints)
        });
        schema::walk(manifest, shape, version);

        let mut root = manifest.root.clone();
        let place = headline(&root);
        if !constraints.apply_defaults(&mut root, place) {
            let message = "its values were not checked, since the schema's defaults are too large to fill in";
            manifest.report(Severity::Note, "kind", Code::SchemaNotChecked, message);
            return;
        }
        if let (Dialect::Structural { status_is_subresource: true }, Value::Map(entries)) =
            (self.dialect, &mut root.value)
        {
            entries.retain(|entry| entry.key != "status");
        }
        let mut checker = Checker::new(&root, version);
        values::check(&mut checker, constraints, &root);
        let mut found = checker.finish();
        let is_same = |a: &Diagnostic, b: &Diagnostic| (a.code, a.span) == (b.code, b.span);
        found.retain(|new| !manifest.diagnostics.iter().any(|known| is_same(known, new)));
        manifest.diagnostics.extend(found);
    }
}
