//! Where a pod asks to run: selectors, tolerations, affinity, spread and gates.

use rustc_hash::FxHashSet;

use super::Pod;
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{
        At, Checker,
        rules::syntax::{DNS_LABEL, DNS_SUBDOMAIN, LABEL_KEY, LABEL_VALUE, QUALIFIED_NAME},
    },
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn check(c: &mut Checker, pod: &Pod) {
    let spec = pod.spec;
    c.labels(spec.get("nodeSelector"));
    c.format(spec.get("nodeName"), DNS_SUBDOMAIN);
    c.format(spec.get("priorityClassName"), DNS_SUBDOMAIN);
    c.one_of_if_set(spec.get("preemptionPolicy"), &["PreemptLowerPriority", "Never"]);
    let gates = spec.get("schedulingGates").items().map(|gate| gate.get("name"));
    gates.clone().for_each(|name| c.required_format(name, QUALIFIED_NAME));
    c.unique("scheduling gate", gates);
    c.tolerations(spec.get("tolerations"));
    affinity(c, pod, spec.get("affinity"));
    spread(c, pod, spec.get("topologySpreadConstraints"));
}

impl Checker<'_> {
    pub fn tolerations(&mut self, tolerations: At) {
        for toleration in tolerations.items() {
            let [key, operator, value, effect] =
                ["key", "operator", "value", "effect"].map(|it| toleration.get(it));
            self.format(key, LABEL_KEY);
            self.one_of(operator, &["Equal", "Exists"]);
            self.one_of(effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
            match operator.str() {
                "Exists" if value.is_filled() => {
                    self.error(operator, Code::ConflictingFields, "operator Exists takes no value")
                        .help("remove the value, or use Equal");
                }
                "" | "Equal" if !key.is_filled() => {
                    self.error(
                        operator,
                        Code::ConflictingFields,
                        "a toleration without a key needs operator Exists",
                    );
                }
                _ => self.format(value, LABEL_VALUE),
            }
            if toleration.get("tolerationSeconds").is_set() && effect.str() != "NoExecute" {
                self.error(effect, Code::ConflictingFields, "tolerationSeconds needs effect NoExecute");
            }
        }
    }
}

fn affinity(c: &mut Checker, pod: &Pod, affinity: At) {
    let nodes = affinity.get("nodeAffinity");
    c.node_selector(nodes.get(REQUIRED));
    for preferred in nodes.get(PREFERRED).items() {
        weight(c, preferred.get("weight"));
        c.node_selector_term(preferred.get("preference"));
    }
    for pods in [affinity.get("podAffinity"), affinity.get("podAntiAffinity")] {
        for term in pods.get(REQUIRED).items() {
            pod_term(c, pod, term);
        }
        for preferred in pods.get(PREFERRED).items() {
            weight(c, preferred.get("weight"));
            pod_term(c, pod, preferred.get("podAffinityTerm"));
        }
    }
}

fn weight(c: &mut Checker, weight: At) {
    c.required(weight);
    c.in_range(weight, 1..=100);
}

fn pod_term(c: &mut Checker, pod: &Pod, term: At) {
    c.required_format(term.get("topologyKey"), LABEL_KEY);
    c.label_selector(term.get("labelSelector"));
    c.label_selector(term.get("namespaceSelector"));
    term.get("namespaces").items().for_each(|name| c.format_if_set(name, DNS_LABEL));
    label_keys(c, term, "matchLabelKeys", |key| has_label(pod, key));
    label_keys(c, term, "mismatchLabelKeys", |_| false);
    let mismatched: FxHashSet<_> = term.get("mismatchLabelKeys").items().map(At::str).collect();
    for key in term.get("matchLabelKeys").items().filter(|key| mismatched.contains(key.str())) {
        c.error(key, Code::InvalidSelector, format!("{:?} is in mismatchLabelKeys too", key.str()));
    }
}

fn has_label(pod: &Pod, key: &str) -> bool {
    pod.metadata.get("labels").get(key).is_set()
}

/// `clashes` tells whether a key may not be in the selector too. Once the server merges these keys
/// into the selector, that is so only of those that the pod has.
fn label_keys(c: &mut Checker, term: At, field: &str, clashes: impl Fn(&str) -> bool) {
    let (keys, selector) = (term.get(field), term.get("labelSelector"));
    if !keys.is_filled() {
        return;
    }
    if !selector.is_set() {
        c.forbidden(keys, "without a labelSelector");
    }
    let expressions = selector.get("matchExpressions").items().map(|it| it.get("key").str());
    let selected: FxHashSet<_> =
        selector.get("matchLabels").entries().map(|(key, _)| key).chain(expressions).collect();
    for key in keys.items() {
        c.format_if_set(key, LABEL_KEY);
        if selected.contains(key.str()) && clashes(key.str()) {
            c.error(
                key,
                Code::InvalidSelector,
                format!("{:?} is in both {field} and labelSelector", key.str()),
            )
            .help("keep it in one of them");
        }
    }
}

fn spread(c: &mut Checker, pod: &Pod, constraints: At) {
    for constraint in constraints.items() {
        let (action, domains) = (constraint.get("whenUnsatisfiable"), constraint.get("minDomains"));
        c.required(constraint.get("maxSkew"));
        c.positive(constraint.get("maxSkew"));
        c.required(constraint.get("topologyKey"));
        c.required_one_of(action, &["DoNotSchedule", "ScheduleAnyway"]);
        c.positive(domains);
        if action.str() == "ScheduleAnyway" {
            c.forbidden(domains, "with whenUnsatisfiable: ScheduleAnyway");
        }
        for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
            c.one_of_if_set(constraint.get(policy), &["Honor", "Ignore"]);
        }
        c.label_selector(constraint.get("labelSelector"));
        let is_merged = c.version.has(Behaviour::SpreadLabelKeysMerged);
        label_keys(c, constraint, "matchLabelKeys", |key| !is_merged || has_label(pod, key));
    }
    let pairs =
        constraints.items().map(|it| (it, (it.get("topologyKey").str(), it.get("whenUnsatisfiable").str())));
    c.unique_by("the pair of topologyKey and whenUnsatisfiable", pairs);
}
