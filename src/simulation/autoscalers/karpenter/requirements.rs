//! Label requirements as sets of values, which is how Karpenter reasons about a node that does not exist yet.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::ToSmolStr;

use crate::model::{ARCH, INSTANCE_TYPE, Labels, OS, Operator, REGION, Requirement, Text, ZONE};

/// Labels that stand for another, and that a new node gets too.
pub const ALIASES: [(&str, &str); 7] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("topology.ebs.csi.aws.com/zone", ZONE),
    ("topology.disk.csi.azure.com/zone", ZONE),
];

pub fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, key)| key)
}

/// The values that one label may take.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Values {
    /// With none, the label must be absent. Demands that contradict each other come to the same.
    Only(BTreeSet<Text>),
    /// The bounds are exclusive.
    AllBut { excluded: BTreeSet<Text>, above: Option<i64>, below: Option<i64> },
}

pub static ANY_VALUE: Values = Values::AllBut { excluded: BTreeSet::new(), above: None, below: None };

impl Values {
    pub fn only<'a>(values: impl IntoIterator<Item = &'a Text>) -> Self {
        Self::Only(values.into_iter().cloned().collect())
    }

    pub fn all_but<'a>(values: impl IntoIterator<Item = &'a Text>) -> Self {
        Self::AllBut { excluded: values.into_iter().cloned().collect(), above: None, below: None }
    }

    fn of(Requirement { operator, values, .. }: &Requirement) -> Self {
        let bound = values.first().and_then(|value| value.parse::<i64>().ok());
        let between = |above, below| Self::AllBut { excluded: BTreeSet::new(), above, below };
        match operator {
            Operator::In => Self::only(values),
            Operator::NotIn => Self::all_but(values),
            Operator::Exists => ANY_VALUE.clone(),
            Operator::Gt => between(bound, None),
            Operator::Lt => between(None, bound),
            Operator::Other(name) if name == "Gte" => between(bound.map(|n| n.saturating_sub(1)), None),
            Operator::Other(name) if name == "Lte" => between(None, bound.map(|n| n.saturating_add(1))),
            _ => Self::Only(BTreeSet::new()),
        }
    }

    /// The same, as a selector would say it.
    pub fn requirements(&self, key: &str) -> Vec<Requirement> {
        match self {
            Self::Only(values) if values.is_empty() => {
                vec![Requirement::new(key, Operator::DoesNotExist, [])]
            }
            Self::Only(values) => vec![Requirement::new(key, Operator::In, values.clone())],
            _ if *self == ANY_VALUE => vec![Requirement::new(key, Operator::Exists, [])],
            Self::AllBut { excluded, above, below } => {
                let bounds = [(Operator::Gt, above), (Operator::Lt, below)].into_iter();
                let bounds = bounds.filter_map(|(operator, n)| {
                    Some(Requirement::new(key, operator, [n.as_ref()?.to_smolstr()]))
                });
                let others =
                    (!excluded.is_empty()).then(|| Requirement::new(key, Operator::NotIn, excluded.clone()));
                bounds.chain(others).collect()
            }
        }
    }

    pub fn has(&self, value: &str) -> bool {
        match self {
            Self::Only(values) => values.contains(value),
            Self::AllBut { excluded, above: None, below: None } if excluded.is_empty() => true,
            Self::AllBut { excluded, above, below } => {
                let number = || value.parse::<i64>().ok();
                !excluded.contains(value)
                    && above.is_none_or(|bound| number().is_some_and(|n| n > bound))
                    && below.is_none_or(|bound| number().is_some_and(|n| n < bound))
            }
        }
    }

    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(values), rest) | (rest, Self::Only(values)) => {
                Self::only(values.iter().filter(|value| rest.has(value)))
            }
            (
                Self::AllBut { excluded, above, below },
                Self::AllBut { excluded: more, above: over, below: under },
            ) => {
                let (above, below) = (*above.max(over), below.iter().chain(under).min().copied());
                if above.zip(below).is_some_and(|(above, below)| above >= below) {
                    return Self::Only(BTreeSet::new());
                }
                Self::AllBut { excluded: excluded | more, above, below }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Only(values) if values.is_empty())
    }

    /// Whether it reads as `NotIn` or `DoesNotExist`.
    pub fn allows_absence(&self) -> bool {
        self.is_empty() || matches!(self, Self::AllBut { excluded, .. } if !excluded.is_empty())
    }

    /// The smallest whole number among the values that is at least `least`.
    pub fn number_from(&self, least: i64) -> Option<i64> {
        match self {
            Self::Only(values) => {
                values.iter().filter_map(|value| value.parse().ok()).filter(|n| *n >= least).min()
            }
            Self::AllBut { excluded, above, .. } => {
                let first = above.map_or(least, |bound| least.max(bound.saturating_add(1)));
                (first..i64::MAX).take(excluded.len() + 1).find(|n| self.has(&n.to_string()))
            }
        }
    }

    /// A value for a new node's label. Where any will do, Karpenter makes up a number.
    pub fn example(&self) -> Option<Text> {
        match self {
            Self::Only(values) => values.first().cloned(),
            Self::AllBut { .. } => self.number_from(0).map(|n| n.to_smolstr()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirements(BTreeMap<Text, Values>);

impl Requirements {
    pub fn of<'a>(labels: &Labels, expressions: impl IntoIterator<Item = &'a Requirement>) -> Self {
        let mut all = Self::default();
        labels.iter().for_each(|(key, value)| all.narrow(key, &Values::only([value])));
        expressions.into_iter().for_each(|wanted| all.narrow(&wanted.key, &Values::of(wanted)));
        all
    }

    pub fn get(&self, key: &str) -> Option<&Values> {
        self.0.get(key)
    }

    /// Any value, for a key that is not mentioned.
    pub fn values(&self, key: &str) -> &Values {
        self.get(key).unwrap_or(&ANY_VALUE)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Values)> + Clone {
        self.0.iter()
    }

    pub fn narrow(&mut self, key: &str, values: &Values) {
        let key = canonical(key);
        self.0.insert(key.into(), self.values(key).and(values));
    }

    pub fn narrow_all(&mut self, other: &Self) {
        other.iter().for_each(|(key, values)| self.narrow(key, values));
    }

    /// The first key on which a node with these labels cannot meet `wanted`. An open key may be unmentioned here.
    pub fn conflict<'w>(
        &self,
        wanted: &'w Self,
        is_open: impl Fn(&str) -> bool,
    ) -> Option<(&'w Text, &'w Values)> {
        wanted.iter().find(|(key, wanted)| match self.get(key) {
            Some(own) => own.and(wanted).is_empty() && !(own.allows_absence() && wanted.allows_absence()),
            None => !is_open(key) && !wanted.allows_absence(),
        })
    }
}
