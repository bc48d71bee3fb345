//! ValidatingAdmissionPolicies: which bindings apply to a request, and what each says of it.

mod evaluate;
mod eviction;
mod object;
mod params;
mod pod;
mod stored;

use std::sync::Arc;

pub use eviction::{of_eviction, unevaluated};
pub use object::{of_object, offspring};
pub use pod::of_pod;
pub use stored::stored;

use super::matching::Request;
use crate::{
    cel::Failure,
    cluster::Cluster,
    model::{AdmissionPolicy, Kind, MatchResources, Objects, PolicyBinding, Table, Text},
};

pub const RULE: &str = "ValidatingAdmissionPolicy";

/// A thread forgets its judgements once it has this many.
const MAX_REMEMBERED_JUDGEMENTS: usize = 20_000;

/// What the policies say of one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judgement {
    pub denials: Vec<Denial>,
    /// From bindings whose action is `Warn`.
    pub warnings: Vec<Denial>,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub policy: Text,
    pub binding: Text,
    pub cause: DenialCause,
    /// The first field of the object that the expression reads.
    pub path: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DenialCause {
    /// A validation is false. The message is the policy's own, if it has one.
    False {
        expression: Text,
        message: Option<Text>,
    },
    /// An expression fails, under `failurePolicy: Fail`.
    Failed {
        expression: Text,
        failure: Failure,
    },
    /// The binding finds no object of this kind, so named or labelled.
    NoParams {
        kind: Text,
        wanted: Text,
        namespace: Text,
    },
    UnservedParamKind(Text),
}

/// A policy that may refuse the request.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub policy: Text,
    pub why: GapCause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GapCause {
    Expression(Failure),
    /// Params of this kind were not read.
    Params(Text),
    /// The labels of this namespace were not read.
    Namespace(Text),
    Bindings,
    /// The policy is itself a MutatingAdmissionPolicy.
    Mutation,
    /// It judges updates alone, and the object may exist.
    Existence,
    /// The request is a deletion, a binding or a cordon.
    Unevaluated,
    /// Without its definition, a kind's plural, scope and defaults are not known.
    Definition,
}

#[derive(PartialEq)]
struct Bound {
    policy: Arc<AdmissionPolicy>,
    binding: Arc<PolicyBinding>,
    /// False if that depends on a namespace's labels that were not read.
    surely_applies: bool,
}

impl Bound {
    fn has_action(&self, action: &str) -> bool {
        self.binding.spec.validation_actions.iter().any(|listed| listed == action)
    }

    fn gap(&self, why: GapCause) -> Gap {
        Gap { policy: self.policy.metadata.name.clone(), why }
    }
}

/// Whether any request could meet a policy.
pub fn exist(objects: &Objects) -> bool {
    !objects.policies.is_empty() || !objects.mutating_policies.is_empty()
}

/// Without rules, it covers every resource. The API server accepts that only of a binding.
fn matches(cluster: &Cluster, request: &Request, resources: &MatchResources) -> Option<bool> {
    let MatchResources { resource_rules, exclude_resource_rules, match_policy, .. } = resources;
    let is_met = |rule| request.matches_rule(rule, match_policy);
    let is_covered = (resource_rules.is_empty() || resource_rules.iter().any(is_met))
        && !exclude_resource_rules.iter().any(is_met)
        && request.matches_object(&resources.object_selector);
    if is_covered { request.matches_namespace(cluster, &resources.namespace_selector) } else { Some(false) }
}

fn bound(
    cluster: &Cluster,
    request: &Request,
    policies: &Table<AdmissionPolicy>,
    bindings: &Table<PolicyBinding>,
) -> Vec<Bound> {
    let applying = bindings.iter().filter_map(|binding| {
        let policy = policies.named(&binding.spec.policy_name)?;
        let both = [&policy.spec.match_constraints, &binding.spec.match_resources];
        let answers = both.map(|resources| matches(cluster, request, resources));
        (!answers.contains(&Some(false))).then(|| Bound {
            policy: policy.clone(),
            binding: binding.clone(),
            surely_applies: !answers.contains(&None),
        })
    });
    applying.collect()
}

fn validating(cluster: &Cluster, request: &Request) -> Vec<Bound> {
    bound(cluster, request, &cluster.policies, &cluster.policy_bindings)
}

/// The validating bindings that can be evaluated, and why others cannot.
fn applying(cluster: &Cluster, request: &Request) -> (Vec<Bound>, Vec<Gap>) {
    // So that a broken policy can be repaired.
    if request.group_and_version().0 == "admissionregistration.k8s.io"
        && request.kind.contains("AdmissionPolicy")
    {
        return Default::default();
    }
    let mutating = bound(cluster, request, &cluster.mutating_policies, &cluster.mutating_policy_bindings);
    if !mutating.is_empty() {
        return (Vec::new(), mutating.iter().map(|bound| bound.gap(GapCause::Mutation)).collect());
    }
    let mut gaps = Vec::new();
    let kinds = [
        (
            &cluster.policies,
            &cluster.policy_bindings,
            Kind::ValidatingAdmissionPolicy,
            Kind::ValidatingAdmissionPolicyBinding,
        ),
        (
            &cluster.mutating_policies,
            &cluster.mutating_policy_bindings,
            Kind::MutatingAdmissionPolicy,
            Kind::MutatingAdmissionPolicyBinding,
        ),
    ];
    for (policies, bindings, kind, binding) in kinds {
        if cluster.coverage.knows_all(kind) && !cluster.coverage.was_listed(binding, "") {
            let unbound = policies
                .iter()
                .filter(|policy| bindings.iter().all(|one| one.spec.policy_name != policy.metadata.name));
            let covering = unbound
                .filter(|policy| matches(cluster, request, &policy.spec.match_constraints) != Some(false));
            gaps.extend(
                covering.map(|policy| Gap { policy: policy.metadata.name.clone(), why: GapCause::Bindings }),
            );
        }
    }
    (validating(cluster, request), gaps)
}

/// Judges the creation of an object, which is built only if some policy applies.
fn judge_new(cluster: &Cluster, request: &Request, object: impl FnOnce() -> serde_json::Value) -> Judgement {
    let (bindings, gaps) = applying(cluster, request);
    let mut judgement = match bindings.is_empty() {
        true => Judgement::default(),
        false => evaluate::judge(cluster, request, &bindings, &object(), &serde_json::Value::Null),
    };
    judgement.gaps.extend(gaps);
    judgement
}
