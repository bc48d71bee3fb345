//! Roles and their bindings.

use super::syntax::{DNS_SUBDOMAIN, PATH_SEGMENT};
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

const GROUP: &str = "rbac.authorization.k8s.io";

fn is_namespaced(root: At) -> bool {
    !root.get("kind").str().starts_with("Cluster")
}

pub fn role(c: &mut Checker, root: At) {
    for rule in root.get("rules").items() {
        c.required(rule.get("verbs"));
        let (urls, groups) = (rule.get("nonResourceURLs"), rule.get("apiGroups"));
        if !urls.is_filled() {
            if !groups.is_filled() {
                c.error(groups, Code::MissingField, "a rule needs apiGroups")
                    .help("for core resources such as pods, write apiGroups: [\"\"]");
            }
            c.required(rule.get("resources"));
        } else if is_namespaced(root) {
            c.forbidden(urls, "in a Role, only in a ClusterRole");
        } else if ["apiGroups", "resources", "resourceNames"].iter().any(|field| rule.get(field).is_filled())
        {
            c.error(urls, Code::ConflictingFields, "a rule cannot cover both resources and nonResourceURLs")
                .help("make it two rules");
        }
    }
    let aggregation = root.get("aggregationRule");
    let selectors = aggregation.get("clusterRoleSelectors");
    if aggregation.is_set() && c.required(selectors) {
        selectors.items().for_each(|at| c.label_selector(at));
    }
}

pub fn binding(c: &mut Checker, root: At) {
    let role = root.get("roleRef");
    if c.required(role) {
        c.one_of(role.get("apiGroup"), &[GROUP]);
        c.required_one_of(
            role.get("kind"),
            if is_namespaced(root) { &["Role", "ClusterRole"] } else { &["ClusterRole"] },
        );
        c.required_format(role.get("name"), PATH_SEGMENT);
    }
    for subject in root.get("subjects").items() {
        let (kind, name, group) = (subject.get("kind"), subject.get("name"), subject.get("apiGroup"));
        c.required_one_of(kind, &["ServiceAccount", "User", "Group"]);
        c.required(name);
        match kind.str() {
            "ServiceAccount" => {
                c.format(name, DNS_SUBDOMAIN);
                c.forbidden(group, "for a ServiceAccount");
                let namespace = subject.get("namespace");
                if !is_namespaced(root) && !namespace.is_filled() {
                    c.error(
                        namespace,
                        Code::MissingField,
                        "a ServiceAccount in a ClusterRoleBinding needs its namespace",
                    );
                }
            }
            "User" | "Group" => c.one_of(group, &[GROUP]),
            _ => {}
        }
    }
}
