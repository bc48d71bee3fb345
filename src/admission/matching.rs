//! Whether a policy or a webhook applies to a request: its rules, selectors and match conditions.

use std::sync::LazyLock;

use crate::{
    cel::{Budget, Failure, Program, Value},
    cluster::Cluster,
    model::{LabelSelector, Labels, MatchCondition, MatchRule, Meta, Object, Ref, Text},
};

/// What the API server is asked to do.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// `CREATE`, `UPDATE` or `DELETE`.
    pub operation: &'static str,
    pub api_version: &'a str,
    pub kind: &'a str,
    /// The plural, such as `pods`.
    pub resource: &'a str,
    pub subresource: &'a str,
    /// Empty for an object that has none.
    pub namespace: &'a str,
    /// Empty where the server generates it.
    pub name: &'a str,
    pub labels: &'a Labels,
    /// Those of the stored object, in an update.
    pub old_labels: Option<&'a Labels>,
}

/// What the match conditions of a policy or a webhook come to.
#[derive(Debug, PartialEq)]
pub enum Conditions {
    Met,
    Unmet,
    /// None is false, and this expression fails, so the failure policy decides.
    Failed(Text, Failure),
    /// This expression cannot be evaluated here, and may be false.
    Unknown(Text, Failure),
}

impl<'a> Request<'a> {
    pub fn create(metadata: &'a Meta) -> Self {
        let kind = metadata.kind;
        Self {
            operation: "CREATE",
            api_version: kind.api_version(),
            kind: kind.name(),
            resource: kind.plural(),
            subresource: "",
            namespace: &metadata.namespace,
            name: &metadata.name,
            labels: &metadata.labels,
            old_labels: None,
        }
    }

    /// A pod's `eviction` or `binding`. An object selector reads the labels of that object, which has none.
    pub fn for_subresource(pod: &'a Meta, kind: &'a str, subresource: &'a str) -> Self {
        static NO_LABELS: LazyLock<Labels> = LazyLock::new(Labels::default);
        Self { kind, subresource, labels: &NO_LABELS, ..Self::create(pod) }
    }

    pub fn evict(pod: &'a Meta) -> Self {
        Self::for_subresource(pod, "Eviction", "eviction")
    }

    pub fn delete(pod: &'a Meta) -> Self {
        Self { operation: "DELETE", ..Self::create(pod) }
    }

    pub fn bind(pod: &'a Meta) -> Self {
        Self::for_subresource(pod, "Binding", "binding")
    }

    /// An update that leaves the labels as they are.
    pub fn update(metadata: &'a Meta) -> Self {
        Self { operation: "UPDATE", old_labels: Some(&metadata.labels), ..Self::create(metadata) }
    }

    /// The API group of the object that is sent. An Eviction's differs from that of the resource.
    pub fn kind_group(&self) -> &'a str {
        if self.subresource == "eviction" { "policy" } else { self.group_and_version().0 }
    }

    /// Creates the object, or updates `stored`. An apply keeps the labels that others added, so `labels` gains those.
    pub fn apply(
        name: &'a Ref,
        resource: &'a str,
        labels: &'a mut Labels,
        stored: Option<&'a Object>,
    ) -> Self {
        let old_labels = stored.map(|stored| &stored.metadata().labels);
        if let Some(old) = old_labels {
            labels.fill_from(old);
        }
        Self {
            operation: if stored.is_some() { "UPDATE" } else { "CREATE" },
            api_version: &name.api_version,
            kind: &name.kind,
            resource,
            subresource: "",
            namespace: &name.namespace,
            name: &name.name,
            labels,
            old_labels,
        }
    }

    pub fn group_and_version(&self) -> (&'a str, &'a str) {
        self.api_version.split_once('/').unwrap_or(("", self.api_version))
    }

    pub fn is_for_namespace(&self) -> bool {
        self.api_version == "v1" && self.resource == "namespaces"
    }

    /// Unless `match_policy` is `Exact`, a rule also covers a resource's other versions.
    pub fn matches_rule(&self, rule: &MatchRule, match_policy: &str) -> bool {
        // `memcmp` is very slow for "" on some processors, and both the core group and no subresource are that.
        let is = |pattern: &str, actual: &str| {
            pattern == "*" || (pattern.len() == actual.len() && (actual.is_empty() || pattern == actual))
        };
        let lists = |list: &[Text], actual: &str| list.iter().any(|item| is(item, actual));
        let (group, version) = self.group_and_version();
        let covers = |pattern: &Text| {
            let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            is(resource, self.resource) && is(subresource, self.subresource)
        };
        let is_in_scope = match rule.scope.as_str() {
            "Cluster" => self.namespace.is_empty(),
            "Namespaced" => !self.namespace.is_empty(),
            _ => true,
        };
        is_in_scope
            && lists(&rule.operations, self.operation)
            && lists(&rule.api_groups, group)
            && rule.resources.iter().any(covers)
            && (lists(&rule.api_versions, version)
                || match_policy != "Exact" && self.may_be_served_as(&rule.api_versions))
            && (rule.resource_names.is_empty() || rule.resource_names.iter().any(|name| name == self.name))
    }

    /// The kinds of these groups have one version only.
    fn may_be_served_as(&self, versions: &[Text]) -> bool {
        !versions.is_empty() && !["", "apps", "batch", "policy"].contains(&self.group_and_version().0)
    }

    pub fn matches_object(&self, selector: &LabelSelector) -> bool {
        selector.matches(self.labels) || self.old_labels.is_some_and(|labels| selector.matches(labels))
    }

    /// None if it depends on the labels of a namespace that was not read.
    pub fn matches_namespace(&self, cluster: &Cluster, selector: &LabelSelector) -> Option<bool> {
        let (name, labels) = match self.namespace {
            _ if selector.is_empty() => return Some(true),
            _ if self.is_for_namespace() => (self.name, Some(self.labels)),
            "" => return Some(true),
            name => (name, cluster.namespaces.named(name).map(|known| &known.metadata.labels)),
        };
        let mut is_known = true;
        for wanted in selector.requirements() {
            let is_met = match labels {
                _ if wanted.key == "kubernetes.io/metadata.name" => wanted.accepts(Some(&name.into())),
                Some(labels) => wanted.accepts(labels.get(&wanted.key)),
                None => {
                    is_known = false;
                    continue;
                }
            };
            if !is_met {
                return Some(false);
            }
        }
        is_known.then_some(true)
    }
}

/// One false condition settles it, even if another fails.
pub fn conditions(conditions: &[MatchCondition], variables: &[(&str, Value)]) -> Conditions {
    let (mut outcome, mut budget) = (Conditions::Met, Budget::default());
    for MatchCondition { expression, .. } in conditions {
        let value = Program::shared(expression)
            .map_err(|_| Failure::Unsupported)
            .and_then(|program| program.evaluate(variables, &mut budget));
        match value {
            Ok(Value::Bool(true)) => {}
            Ok(Value::Bool(false)) => return Conditions::Unmet,
            Ok(_) => outcome = Conditions::Unknown(expression.clone(), Failure::Unsupported),
            Err(failure) if failure.is_inconclusive() => {
                outcome = Conditions::Unknown(expression.clone(), failure)
            }
            Err(failure) if outcome == Conditions::Met => {
                outcome = Conditions::Failed(expression.clone(), failure)
            }
            Err(_) => {}
        }
    }
    outcome
}
