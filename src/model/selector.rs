//! Label selectors and node selectors.

use std::{fmt, str::FromStr};

use itertools::Itertools;

use super::{Labels, Text};

open_enum!(Operator { In, NotIn, Exists, DoesNotExist, Gt, Lt });

api_structs! {
    pub struct Requirement {
        pub key: Text,
        pub operator: Operator,
        pub values: Vec<Text>,
    }

    /// An empty selector matches everything. Where one is optional, none matches nothing.
    pub struct LabelSelector {
        pub match_labels: Labels,
        pub match_expressions: Vec<Requirement>,
    }

    /// A node must match one of the terms.
    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeSelectorTerm>,
    }

    /// A node must meet every requirement; an empty term matches no node.
    pub struct NodeSelectorTerm {
        pub match_expressions: Vec<Requirement>,
        pub match_fields: Vec<Requirement>,
    }
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: impl IntoIterator<Item = Text>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().collect() }
    }

    pub fn equals(key: &str, value: &Text) -> Self {
        Self::new(key, Operator::In, [value.clone()])
    }

    /// Whether a label with this value, or with none, meets the requirement.
    pub fn accepts(&self, value: Option<&Text>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let compared = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
            Operator::Unset | Operator::Other(_) => false,
        }
    }
}

impl LabelSelector {
    pub fn of(labels: &Labels) -> Self {
        Self { match_labels: labels.clone(), match_expressions: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|wanted| wanted.accepts(labels.get(&wanted.key)))
    }

    /// Labels that a match must have, each with the values it may take. Indexes look matches up by these.
    pub fn required_labels(&self) -> impl Iterator<Item = (&Text, &[Text])> {
        let listed = self.match_expressions.iter().filter(|wanted| wanted.operator == Operator::In);
        let exact = self.match_labels.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
        exact.chain(listed.map(|wanted| (&wanted.key, wanted.values.as_slice())))
    }

    pub fn requirements(&self) -> impl Iterator<Item = Requirement> {
        let exact = self.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
        exact.chain(self.match_expressions.iter().cloned())
    }

    /// Narrows the selector to a pod's own values of `keys`, as `matchLabelKeys` does.
    pub fn merge_label_keys(&mut self, keys: &[Text], operator: &Operator, labels: &Labels) {
        for key in keys {
            let wanted =
                labels.get(key).map(|value| Requirement::new(key, operator.clone(), [value.clone()]));
            let new = wanted.filter(|wanted| !self.match_expressions.contains(wanted));
            self.match_expressions.extend(new);
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.iter().format(","));
        match (&self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
            (other, _) => write!(f, "{key} {other} ({values})"),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.requirements().format(",").fmt(f)
    }
}

/// The syntax of kubectl's `-l`.
impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut depth = 0;
        let parts = text.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let match_expressions = parts
            .filter(|_| !text.trim().is_empty())
            .map(|part| {
                parse_requirement(part.trim()).ok_or_else(|| {
                    format!(
                        "cannot read {part:?}; write key=value, key!=value, 'key in (a,b)', key or '!key'"
                    )
                })
            })
            .try_collect()?;
        Ok(Self { match_labels: Labels::default(), match_expressions })
    }
}

fn parse_requirement(text: &str) -> Option<Requirement> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let positive = text.strip_prefix('!').map(str::trim_start);
    let body = positive.unwrap_or(text);
    let (key, rest) = body.split_at(body.find(|c| !in_word(c)).unwrap_or(body.len()));
    let rest = rest.trim_start();
    let set = |word| rest.strip_prefix(word)?.trim_start().strip_prefix('(')?.strip_suffix(')');
    let (operator, values) = match (positive, rest) {
        (Some(_), "") => (Operator::DoesNotExist, None),
        (Some(_), _) => return None,
        (None, "") => (Operator::Exists, None),
        _ => [
            (Operator::NotIn, set("notin")),
            (Operator::In, set("in")),
            (Operator::NotIn, rest.strip_prefix("!=")),
            (Operator::In, rest.strip_prefix("==").or(rest.strip_prefix('='))),
            (Operator::Gt, rest.strip_prefix('>')),
            (Operator::Lt, rest.strip_prefix('<')),
        ]
        .into_iter()
        .find(|(_, values)| values.is_some())?,
    };
    let values: Vec<Text> = values.iter().flat_map(|list| list.split(',')).map(|v| v.trim().into()).collect();
    let valid = !key.is_empty() && values.iter().all(|value| value.chars().all(in_word));
    let is_comparable = match (&operator, values.as_slice()) {
        (Operator::Gt | Operator::Lt, [bound]) => bound.parse::<i64>().is_ok(),
        _ => true,
    };
    (valid && is_comparable).then(|| Requirement::new(key, operator, values))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn matches_as_kubectl_does() {
        let labels: Labels =
            [("app".into(), "web".into()), ("gen".into(), "10".into())].into_iter().collect();
        for (selector, want) in [
            ("", true),
            ("app=web", true),
            ("app == web, gen", true),
            ("app!=web", false),
            ("tier!=db", true),
            ("app in (db, web),!tier", true),
            ("app notin (db,web)", false),
            ("gen>9", true),
            ("gen<9", false),
            ("app>1", false),
        ] {
            assert_eq!(selector.parse::<LabelSelector>().unwrap().matches(&labels), want, "{selector}");
        }
    }

    #[test]
    fn refuses_bad_syntax() {
        for selector in ["=web", "app in web", "app=a b", "!app=web", "app=web,", "app in (a", "gen>x"] {
            assert!(selector.parse::<LabelSelector>().is_err(), "{selector}");
        }
    }

    fn word(letters: &'static str) -> impl Strategy<Value = Text> {
        letters.prop_map(Text::from)
    }

    fn labels() -> impl Strategy<Value = Labels> {
        prop::collection::vec((word("[abc]"), word("[xyz]")), 0..4).prop_map(Labels::from_iter)
    }

    fn selector() -> impl Strategy<Value = LabelSelector> {
        let operators = [Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist];
        let parts = (
            word("[abc]"),
            prop::sample::select(operators.to_vec()),
            prop::collection::vec(word("[xyz]"), 1..3),
        );
        let requirement = parts.prop_map(|(key, operator, values)| Requirement { key, operator, values });
        prop::collection::vec(requirement, 0..3).prop_map(|match_expressions| LabelSelector {
            match_labels: Labels::default(),
            match_expressions,
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn printing_and_parsing_keep_the_meaning(selector in selector(), labels in labels()) {
            let parsed: LabelSelector = selector.to_string().parse().unwrap();
            prop_assert_eq!(parsed.matches(&labels), selector.matches(&labels));
        }

        #[test]
        fn a_match_has_every_required_label(selector in selector(), labels in labels()) {
            let has_all = selector.required_labels().all(|(key, values)| labels.get(key).is_some_and(|v| values.contains(v)));
            prop_assert!(has_all || !selector.matches(&labels));
        }
    }

    #[test]
    fn fuzz_selectors() {
        let samples =
            ["app=web", "a.io/b == c, !d", "app in (db, web),tier notin (a)", "gen>9,gen<20,e!=", "a"];
        let words = ["(", ")", ",", "!", "=", "!=", "<", ">", " in ", " notin ", "a", "1", "-", "/"];
        crate::fuzz::text(&samples, &words, |text| {
            let Ok(selector) = text.parse::<LabelSelector>() else { return };
            assert_eq!(selector.to_string().parse().as_ref(), Ok(&selector));
            // An empty selector matches every node, so malformed input must never parse as one.
            assert_eq!(selector.is_empty(), text.trim().is_empty());
            for wanted in &selector.match_expressions {
                let compares = matches!(wanted.operator, Operator::Gt | Operator::Lt);
                assert!(
                    !compares || wanted.values[0].parse::<i64>().is_ok(),
                    "{wanted} compares with no number"
                );
            }
        });
    }
}
