//! Admission policies, and what they share with webhooks: rules, selectors and match conditions.

use super::{LabelSelector, Meta, Text};

api_structs! {
    pub struct MatchRule {
        pub operations: Vec<Text>,
        pub api_groups: Vec<Text>,
        pub api_versions: Vec<Text>,
        pub resources: Vec<Text>,
        pub scope: Text,
        pub resource_names: Vec<Text>,
    }

    pub struct MatchCondition {
        pub name: Text,
        pub expression: Text,
    }

    pub struct MatchResources {
        pub namespace_selector: LabelSelector,
        pub object_selector: LabelSelector,
        pub resource_rules: Vec<MatchRule>,
        pub exclude_resource_rules: Vec<MatchRule>,
        pub match_policy: Text,
    }

    /// A ValidatingAdmissionPolicy or, without its mutations, a MutatingAdmissionPolicy.
    pub struct AdmissionPolicy {
        pub metadata: Meta,
        pub spec: AdmissionPolicySpec,
    }

    pub struct AdmissionPolicySpec {
        pub param_kind: Option<ParamKind>,
        pub match_constraints: MatchResources,
        pub match_conditions: Vec<MatchCondition>,
        pub variables: Vec<PolicyVariable>,
        pub validations: Vec<Validation>,
        pub audit_annotations: Vec<AuditAnnotation>,
        pub failure_policy: Text,
    }

    pub struct ParamKind {
        pub api_version: Text,
        pub kind: Text,
    }

    pub struct PolicyVariable {
        pub name: Text,
        pub expression: Text,
    }

    pub struct Validation {
        pub expression: Text,
        pub message: Text,
        pub message_expression: Text,
    }

    pub struct AuditAnnotation {
        pub key: Text,
        pub value_expression: Text,
    }

    pub struct PolicyBinding {
        pub metadata: Meta,
        pub spec: PolicyBindingSpec,
    }

    pub struct PolicyBindingSpec {
        pub policy_name: Text,
        pub param_ref: Option<ParamRef>,
        pub match_resources: MatchResources,
        pub validation_actions: Vec<Text>,
    }

    pub struct ParamRef {
        pub name: Text,
        pub namespace: Text,
        pub selector: Option<LabelSelector>,
        pub parameter_not_found_action: Text,
    }
}

impl AdmissionPolicySpec {
    /// All but those of its variables, which count only where one of these uses them.
    pub fn expressions(&self) -> impl Iterator<Item = &Text> {
        let conditions = self.match_conditions.iter().map(|one| &one.expression);
        let validations = self.validations.iter().flat_map(|one| [&one.expression, &one.message_expression]);
        let annotations = self.audit_annotations.iter().map(|one| &one.value_expression);
        conditions.chain(validations).chain(annotations)
    }
}
