//! Labels, and the selectors that match them.

use super::syntax::{DNS_SUBDOMAIN, LABEL_KEY, LABEL_VALUE};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{At, Checker},
};

const SET_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];
const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

impl Checker<'_> {
    pub fn labels(&mut self, labels: At) {
        for (key, value) in labels.entries() {
            self.key_format(key, value, LABEL_KEY);
            self.format(value, LABEL_VALUE);
        }
    }

    pub fn label_selector(&mut self, selector: At) {
        self.labels(selector.get("matchLabels"));
        for expression in selector.get("matchExpressions").items() {
            self.requirement(expression, SET_OPERATORS);
            expression.get("values").items().for_each(|value| self.format(value, LABEL_VALUE));
        }
    }

    /// What holds `nodeSelectorTerms`.
    pub fn node_selector(&mut self, selector: At) {
        let terms = selector.get("nodeSelectorTerms");
        if selector.is_set() && self.required(terms) {
            for term in terms.items() {
                self.node_selector_term(term);
                if self.version.has(Behaviour::NodeSelectorValuesChecked) {
                    let values = term.get("matchExpressions").items().flat_map(|it| it.get("values").items());
                    values.for_each(|value| self.format(value, LABEL_VALUE));
                }
            }
        }
    }

    pub fn node_selector_term(&mut self, term: At) {
        for expression in term.get("matchExpressions").items() {
            self.requirement(expression, NODE_OPERATORS);
        }
        for field in term.get("matchFields").items() {
            self.required_one_of(field.get("key"), &["metadata.name"]);
            self.required_one_of(field.get("operator"), &["In", "NotIn"]);
            let values = field.get("values");
            if values.items().len() != 1 {
                self.error(values, Code::InvalidSelector, "matchFields takes exactly one value");
            }
            values.items().for_each(|value| self.format_if_set(value, DNS_SUBDOMAIN));
        }
    }

    fn requirement(&mut self, expression: At, operators: &[&str]) {
        self.required_format(expression.get("key"), LABEL_KEY);
        self.required_one_of(expression.get("operator"), operators);
        let (operator, values) = (expression.get("operator").str(), expression.get("values"));
        let needs = match (operator, values.items().len()) {
            _ if !operators.contains(&operator) => return,
            ("In" | "NotIn", 0) => "needs at least one value",
            ("Exists" | "DoesNotExist", 1..) => "takes no values",
            ("Gt" | "Lt", 0 | 2..) => "takes exactly one value",
            _ => return,
        };
        self.error(values, Code::InvalidSelector, format!("operator {operator} {needs}"));
    }
}
