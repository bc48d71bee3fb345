//! The params with which a binding has its policy evaluated.

use std::collections::BTreeMap;

use serde_json::Value;
use smol_str::ToSmolStr;

use super::{Bound, DenialCause, GapCause};
use crate::{cluster::Cluster, model::Ref};

pub enum Params<'a> {
    /// Each must pass. With none, the binding is skipped. The gap is set if there may be more.
    Found(Vec<&'a Value>, Option<GapCause>),
    /// The failure policy decides, whatever the binding's actions.
    Misconfigured(DenialCause),
}

pub fn find<'a>(cluster: &'a Cluster, bound: &'a Bound, namespace: &str) -> Params<'a> {
    let (Some(kind), Some(reference)) = (&bound.policy.spec.param_kind, &bound.binding.spec.param_ref) else {
        static NONE: Value = Value::Null;
        return Params::Found(vec![&NONE], None);
    };
    let (documents, unread) = (&cluster.documents, GapCause::Params(kind.kind.clone()));
    // A message could quote a Secret.
    if kind.is_secret() {
        return Params::Found(Vec::new(), Some(unread));
    }
    let namespace = if reference.namespace.is_empty() { namespace } else { &reference.namespace };
    let is_near = |name: &Ref| name.namespace.is_empty() || name.namespace == namespace;
    let mut found: BTreeMap<_, _> =
        documents.selected(kind, reference).filter(|(name, _)| is_near(name)).collect();
    let of_kind = Ref { api_version: kind.api_version.clone(), kind: kind.kind.clone(), ..Ref::default() };
    let given = documents.input.range(of_kind..).take_while(|(name, _)| kind.includes(name));
    for (name, written) in given.filter(|(name, _)| is_near(name)) {
        found.remove(name);
        found.extend(reference.selects(name, written).then_some((name, &**written)));
    }
    let is_complete =
        reference.selector.is_none() && !found.is_empty() || documents.has_params(kind, reference, namespace);
    if !found.is_empty() || !is_complete {
        return Params::Found(found.into_values().collect(), (!is_complete).then_some(unread));
    }
    if documents.searches.iter().any(|search| search.param_kind == *kind && !search.is_served) {
        Params::Misconfigured(DenialCause::UnservedParamKind(kind.kind.clone()))
    } else if reference.parameter_not_found_action == "Deny" {
        let labelled =
            reference.selector.as_ref().map(|selector| format!("labelled {selector}").to_smolstr());
        let wanted = labelled.unwrap_or_else(|| reference.name.clone());
        Params::Misconfigured(DenialCause::NoParams {
            kind: kind.kind.clone(),
            wanted,
            namespace: namespace.into(),
        })
    } else {
        Params::Found(Vec::new(), None)
    }
}
