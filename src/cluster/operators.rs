//! Recognises the budgets and pods that an operator keeps, with or without an owner reference.

use std::sync::Arc;

use super::Cluster;
use crate::{
    model::{Budget, KnownOperator, LabelSelector, Labels, Meta, Pod, Ref, Text, known_operators},
    sorting::OrderSlice,
};

/// What is known of whether an operator lets a pod go that its budget holds.
#[derive(Clone, Copy)]
pub enum Release {
    /// It has a row in the table of owners, so the simulation has played what it does.
    Known(&'static KnownOperator),
    /// It made the budget, and has no row.
    Perhaps,
    Never,
    /// It runs the pods, and nothing shows whether it made their budget too.
    Unknown,
}

/// The controllers of these API groups replace pods as a Deployment does, and leave budgets to their users.
const WITHOUT_BUDGETS: [&str; 2] = ["argoproj.io", "apps.kruise.io"];
const DEPLOYER_LABELS: [&str; 3] =
    ["app.kubernetes.io/managed-by", "kustomize.toolkit.fluxcd.io/name", "argocd.argoproj.io/instance"];

pub struct Operator {
    /// None for one that is not known by name.
    pub name: Option<Text>,
    /// The custom resource whose settings it follows, if that is known.
    pub object: Option<Ref>,
    pub release: Release,
}

fn is_operators(owner: &Ref) -> bool {
    owner.is_custom() && !WITHOUT_BUDGETS.contains(&Ref::group_of(&owner.api_version))
}

fn of_owner(owner: Ref) -> Operator {
    let known = known_operators().find(|known| Ref::group_of(&owner.api_version).ends_with(known.group));
    let release = known.map_or(Release::Perhaps, Release::Known);
    Operator { name: known.map(|known| known.name.into()), object: Some(owner), release }
}

fn of_labels(meta: &Meta) -> Option<Operator> {
    let (known, name) =
        known_operators().find_map(|known| Some((known, meta.labels.get(known.label)?.clone())))?;
    let named = known.named.map(|(api_version, kind)| Ref {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: meta.namespace.clone(),
        name,
    });
    let owner = meta.controller_ref().filter(|owner| owner.is_custom());
    Some(Operator { name: Some(known.name.into()), object: named.or(owner), release: Release::Known(known) })
}

impl Cluster {
    /// The operator that runs a pod, if the pod's labels or its owner show one.
    pub fn operator_of_pod(&self, pod: &Pod) -> Option<Operator> {
        of_labels(&pod.metadata).or_else(|| pod.metadata.controller_ref().filter(is_operators).map(of_owner))
    }

    /// The operator that keeps a budget. It would undo an edit, and the budget may guard what no object shows.
    pub fn operator_of_budget(&self, budget: &Budget) -> Option<Operator> {
        let meta = &budget.metadata;
        let by_manager = || {
            let manager = meta.labels.get("app.kubernetes.io/managed-by")?;
            let is_operator = ["operator", "controller", "manager"].iter().any(|word| manager.contains(word));
            is_operator.then(|| Operator {
                name: Some(manager.clone()),
                object: None,
                release: Release::Never,
            })
        };
        let by_pods = || {
            let mut selected = self.pod_index.select(&meta.namespace, budget.spec.selector.as_ref()?);
            // A budget that another tool deploys is the user's, whoever runs its pods.
            let is_deployed = DEPLOYER_LABELS.iter().any(|key| meta.labels.has(key));
            if is_deployed {
                return by_manager();
            }
            selected.find_map(|member| {
                self.operator_of_pod(&member.pod).or_else(|| {
                    let workload = self.top_owner(&member.pod.metadata)?;
                    let top = Some(self.managed_by(&workload).unwrap_or(workload)).filter(is_operators)?;
                    Some(Operator { release: Release::Unknown, ..of_owner(top) })
                })
            })
        };
        let owner =
            meta.controller().or(meta.owner_references.first()).map(|owner| owner.reference(&meta.namespace));
        owner.map(of_owner).or_else(|| of_labels(meta)).or_else(by_pods).or_else(by_manager)
    }

    pub fn pods_labelled(&self, namespace: &Text, key: &str, value: &str) -> Vec<&Arc<Pod>> {
        let mut labels = Labels::default();
        labels.set(key, value.into());
        let selector = LabelSelector::of(&labels);
        let members = self.pod_index.select(namespace, &selector);
        members.filter_map(|member| self.pods.get(namespace, &member.pod.metadata.name)).collect()
    }

    /// The other active pods of the same database or broker cluster or, failing that, of the same controller.
    pub fn peers<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Pod>> {
        let (meta, operator) = (&pod.metadata, pod.known_operator());
        let set = operator.and_then(|known| Some((known.members, meta.labels.get(known.members)?)));
        let mut members = match (set, meta.controller_ref()) {
            (Some((key, value)), _) => self.pods_labelled(&meta.namespace, key, value),
            (None, Some(owner)) => self.pod_index.owned_by(&owner).iter().collect(),
            (None, None) => Vec::new(),
        };
        members.order_by_key(|member| &member.metadata.name);
        // A connection pooler or a backup has the label of the set too.
        members.into_iter().filter(move |other| {
            other.is_active()
                && other.metadata.name != meta.name
                && other.known_operator().map(|known| known.name) == operator.map(|known| known.name)
        })
    }

    pub fn unready_peer<'a>(&'a self, pod: &'a Pod) -> Option<&'a Arc<Pod>> {
        self.peers(pod).find(|peer| !peer.is_ready())
    }
}
