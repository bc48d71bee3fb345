//! Recognises the budgets and pods that an operator keeps, with or without an owner reference.

use super::Cluster;
use crate::model::{Budget, Meta, Pod, Ref, Text};

/// Whether an operator lets a pod go that its budget holds, once the pod's node is drained.
#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// It may, while all the other members are ready.
    WhenHealthy,
    /// It lets all the members on one host or in one zone go, if no other was down to begin with.
    OneDomain,
    /// It does once every volume on the node has a healthy replica elsewhere, which no pod shows.
    WhenCopied,
    Never,
    /// It runs the pods, and nothing shows whether it made their budget too.
    Unknown,
}

struct KnownOperator {
    name: &'static str,
    /// How the API groups of its kinds end.
    group: &'static str,
    /// The label by which it groups its pods, which its budgets have or select.
    label: &'static str,
    /// The `apiVersion` and `kind` of the object that the label names.
    named: Option<(&'static str, &'static str)>,
    release: Release,
}

const fn known(
    name: &'static str,
    group: &'static str,
    label: &'static str,
    release: Release,
) -> KnownOperator {
    KnownOperator { name, group, label, named: None, release }
}

const KNOWN: [KnownOperator; 8] = [
    KnownOperator {
        named: Some(("postgresql.cnpg.io/v1", "Cluster")),
        ..known("CloudNativePG", "cnpg.io", "cnpg.io/cluster", Release::WhenHealthy)
    },
    known("Rook", "rook.io", "rook_cluster", Release::OneDomain),
    known("Strimzi", "strimzi.io", "strimzi.io/cluster", Release::WhenHealthy),
    known("Longhorn", "longhorn.io", "longhorn.io/component", Release::WhenCopied),
    known("Zalando's Postgres operator", "acid.zalan.do", "spilo-role", Release::WhenHealthy),
    known("ECK", "k8s.elastic.co", "elasticsearch.k8s.elastic.co/cluster-name", Release::Never),
    known("KubeVirt", "kubevirt.io", "kubevirt.io/created-by", Release::WhenHealthy),
    known("Argo Workflows", "workflows.argoproj.io", "workflows.argoproj.io/workflow", Release::Never),
];

/// The controllers of these API groups replace pods as a Deployment does, and leave budgets to their users.
const WITHOUT_BUDGETS: [&str; 2] = ["argoproj.io", "apps.kruise.io"];
const DEPLOYER_LABELS: [&str; 3] =
    ["app.kubernetes.io/managed-by", "kustomize.toolkit.fluxcd.io/name", "argocd.argoproj.io/instance"];
/// The labels that name a set of members, of which a budget may select only some, such as the primary.
const MEMBERSHIP: [&str; 3] = ["cnpg.io/cluster", "strimzi.io/name", "cluster-name"];

pub struct Operator {
    /// None for one that is not known by name.
    pub name: Option<Text>,
    /// The custom resource whose settings it follows, if that is known.
    pub object: Option<Ref>,
    pub release: Release,
}

fn group(object: &Ref) -> &str {
    object.api_version.split('/').next().unwrap_or_default()
}

fn is_operators(owner: &Ref) -> bool {
    owner.known_kind().is_none() && !WITHOUT_BUDGETS.contains(&group(owner))
}

fn of_owner(owner: Ref) -> Operator {
    let known = KNOWN.iter().find(|known| group(&owner).ends_with(known.group));
    let release = known.map_or(Release::WhenHealthy, |known| known.release);
    Operator { name: known.map(|known| known.name.into()), object: Some(owner), release }
}

fn of_labels(meta: &Meta) -> Option<Operator> {
    let (known, name) =
        KNOWN.iter().find_map(|known| Some((known, meta.labels.get(known.label)?.clone())))?;
    let named = known.named.map(|(api_version, kind)| Ref {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: meta.namespace.clone(),
        name,
    });
    let owner = meta.controller_ref().filter(|owner| owner.known_kind().is_none());
    Some(Operator { name: Some(known.name.into()), object: named.or(owner), release: known.release })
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
            meta.controller().or(meta.owner_references.first()).map(|own| own.reference(&meta.namespace));
        owner.map(of_owner).or_else(|| of_labels(meta)).or_else(by_pods).or_else(by_manager)
    }

    /// Another pod of the same database or broker cluster that is not ready.
    pub fn unready_peer(&self, pod: &Pod) -> Option<&Pod> {
        let labels = &pod.metadata.labels;
        let membership = MEMBERSHIP.into_iter().find(|key| labels.has(key));
        let is_peer = |other: &Pod| match membership {
            Some(key) => other.metadata.labels.get(key) == labels.get(key),
            None => pod.metadata.controller().is_some() && other.metadata.has_controller_of(&pod.metadata),
        };
        let mut others = self.pods.within(&pod.metadata.namespace).map(|other| &**other);
        others.find(|other| {
            !other.is_ready()
                && other.is_active()
                && other.metadata.name != pod.metadata.name
                && is_peer(other)
        })
    }
}
