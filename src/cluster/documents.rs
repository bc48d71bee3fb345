//! Whole objects, as JSON. An admission policy may read any field, which the model cannot hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    cel,
    model::{AdmissionPolicy, Labels, ParamKind, ParamRef, Ref, Text, from_json},
};

#[derive(Clone, Default)]
pub struct Documents {
    /// The objects of the input, as the API server would store them.
    pub input: BTreeMap<Ref, Arc<Value>>,
    /// The workloads and pods of the input whose pods a dry run has had every policy judge.
    pub judged: BTreeSet<Ref>,
    /// The cluster's objects that may be a policy's params.
    pub params: BTreeMap<Ref, Arc<Value>>,
    /// The searches whose every result is in `params`.
    pub searches: Vec<ParamSearch>,
    /// `params` has all the ConfigMaps of a file that does not say what it covers.
    pub has_dumped_config_maps: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParamSearch {
    pub param_kind: ParamKind,
    pub param_ref: ParamRef,
    pub is_served: bool,
}

pub fn labels_of(object: &Value) -> Labels {
    from_json(&object["metadata"]["labels"]).unwrap_or_default()
}

impl ParamKind {
    pub fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }

    pub fn includes(&self, object: &Ref) -> bool {
        self.api_version == object.api_version && self.kind == object.kind
    }
}

impl ParamRef {
    /// In any namespace, unless it names one.
    pub fn selects(&self, name: &Ref, object: &Value) -> bool {
        (self.namespace.is_empty() || self.namespace == name.namespace)
            && self
                .selector
                .as_ref()
                .map_or(self.name == name.name, |selector| selector.matches(&labels_of(object)))
    }
}

impl Documents {
    pub fn add_param(&mut self, object: Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().into();
        let name = Ref {
            api_version: text("/apiVersion"),
            kind: text("/kind"),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
        };
        self.params.insert(name, Arc::new(object));
    }

    /// The cluster's params that a reference selects.
    pub fn selected<'a>(
        &'a self,
        kind: &'a ParamKind,
        reference: &'a ParamRef,
    ) -> impl Iterator<Item = (&'a Ref, &'a Value)> {
        let all = self.params.iter().map(|(name, object)| (name, &**object));
        all.filter(|(name, object)| kind.includes(name) && reference.selects(name, object))
    }

    /// Whether every param that a reference selects in this namespace was read.
    pub fn has_params(&self, kind: &ParamKind, reference: &ParamRef, namespace: &str) -> bool {
        let is_dumped = || {
            // A dump that has the params of other namespaces would have had this one's.
            self.params.keys().any(|name| kind.includes(name) && name.namespace == namespace)
                || self.selected(kind, reference).next().is_some()
        };
        self.searches.iter().any(|search| search.param_kind == *kind && search.param_ref == *reference)
            || self.has_dumped_config_maps && kind.kind == "ConfigMap" && is_dumped()
    }
}

/// The parts of a param that these policies read, and those by which a binding selects it.
pub fn as_read_by(policies: &[&AdmissionPolicy], param: &Value) -> Value {
    let mut reads = cel::Reads::default();
    for AdmissionPolicy { spec, .. } in policies {
        let named = spec
            .variables
            .iter()
            .map(|variable| (format!("variables.{}", variable.name), variable.expression.as_str()));
        reads.add("params", named, spec.expressions().map(Text::as_str));
    }
    ["apiVersion", "kind"].into_iter().for_each(|field| reads.add_whole(&[field]));
    ["name", "namespace", "labels"].into_iter().for_each(|field| reads.add_whole(&["metadata", field]));
    let mut kept = reads.kept_of(param);
    if let Some(Value::Object(annotations)) = kept.pointer_mut("/metadata/annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    kept
}
