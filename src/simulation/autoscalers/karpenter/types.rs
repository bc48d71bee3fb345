//! Which instance types serve a planned node, and whether one that nothing shows could.

use std::sync::Arc;

use itertools::Itertools;

use super::{PlannedNode, catalogue::provider_of, requirements::Values};
use crate::{
    model::{
        ARCH, CAPACITY_TYPE, CPU, INSTANCE_TYPE, InstanceType, MEMORY, OS, Quantity, ResourceList, Text, ZONE,
    },
    simulation::{NoNode, UnknownInput},
};

/// Labels that every node has a value for.
const ALWAYS_SET: [&str; 5] = [ZONE, CAPACITY_TYPE, ARCH, OS, INSTANCE_TYPE];

/// How providers' labels for a type's size end, each with its resource and its unit in thousandths.
const SIZE_LABELS: [(&str, &str, i128); 2] = [("-cpu", CPU, 1000), ("-memory", MEMORY, 1000 << 20)];

fn amount(list: &ResourceList, resource: &str) -> i128 {
    list.get(resource).map_or(0, Quantity::milli)
}

impl PlannedNode {
    /// Drops the types that no longer serve. With `has_same_labels`, only their size is in question.
    pub(super) fn choose_types(&mut self, has_same_labels: bool) -> Result<(), NoNode> {
        let catalogue = self.pool.catalogue.clone();
        // A file's types may lack a label that the real ones have.
        let is_unlisted = |key: &Text| catalogue.is_complete && catalogue.values(key).next().is_none();
        let unlisted = self.type_requirements().map(|(key, _)| key).find(|key| is_unlisted(key)).cloned();
        let wanted = self.type_requirements().filter(|(key, _)| !is_unlisted(key)).collect_vec();
        let allows = self.allows_offering();
        let serves = |one: &&Arc<InstanceType>| {
            has_same_labels || (has_labels(one, &wanted) && one.offerings.iter().any(allows))
        };
        let known = self.among(self.types.iter().filter(serves).cloned().collect());
        let (types, doubt) = match known {
            Ok(types) => (types, unlisted.map(UnknownInput::UnseenLabel)),
            Err(refusal) if catalogue.is_complete => return Err(refusal),
            Err(refusal) => match self.unseen_type(&wanted) {
                Ok(()) => (Vec::new(), Some(UnknownInput::UnseenType)),
                // A type that is seen tells how far the limit has to rise.
                Err(_) if matches!(refusal, NoNode::Limit { .. }) => return Err(refusal),
                Err(refusal) => return Err(refusal),
            },
        };
        (self.types, self.doubt) = (types, self.doubt.take().or(doubt));
        Ok(())
    }

    /// Those of the types with the right labels that are large enough and within the pool's limits.
    fn among(&self, mut types: Vec<Arc<InstanceType>>) -> Result<Vec<Arc<InstanceType>>, NoNode> {
        if types.is_empty() {
            return Err(self.no_type());
        }
        for (resource, wanted) in self.requests.iter() {
            let mut most = 0;
            types.retain(|one| {
                let has = amount(&one.allocatable, resource);
                most = most.max(has);
                has >= wanted
            });
            if types.is_empty() {
                return Err(self.too_large(resource, most));
            }
        }
        self.check_min_values(&types)?;
        let over_limit = |one: &InstanceType| {
            self.allowances.iter().find_map(|allowance| allowance.refusal(&one.capacity))
        };
        let smallest_refused = types.iter().find_map(|one| over_limit(one));
        types.retain(|one| over_limit(one).is_none());
        match smallest_refused {
            Some(refusal) if types.is_empty() || self.check_min_values(&types).is_err() => Err(refusal),
            _ => Ok(types),
        }
    }

    fn no_type(&self) -> NoNode {
        let offering = [ZONE, CAPACITY_TYPE]
            .into_iter()
            .filter_map(|key| Some((key.into(), self.requirements.get(key)?.clone())));
        let wanted = self
            .type_requirements()
            .map(|(key, values)| (key.clone(), values.clone()))
            .chain(offering)
            .collect_vec();
        let catalogue = &self.pool.catalogue;
        let is_unheard_of = |(key, values): &&(Text, Values)| {
            values.is_empty()
                || (catalogue.is_complete && !catalogue.values(key).any(|value| values.has(value)))
        };
        NoNode::NoType(
            wanted.iter().find(is_unheard_of).map_or_else(|| wanted.clone(), |one| vec![one.clone()]),
        )
    }

    fn too_large(&self, resource: &str, most: i128) -> NoNode {
        let [wanted, daemons] =
            [&self.requests, &self.pool.daemon_requests].map(|amounts| amounts.get(resource).unwrap_or(0));
        NoNode::TooLarge { resource: resource.into(), wanted, daemons, most }
    }

    fn min_values(&self) -> impl Iterator<Item = (&Text, usize)> {
        let stated = self.pool.object.spec.template.spec.requirements.iter();
        stated.filter(|own| own.min_values > 1).map(|own| (&own.key, own.min_values))
    }

    pub(super) fn check_min_values(&self, types: &[Arc<InstanceType>]) -> Result<(), NoNode> {
        for (key, wanted) in self.min_values() {
            let offerings = types.iter().flat_map(|one| &one.offerings);
            let found = match key.as_str() {
                ZONE => offerings.map(|offering| &offering.zone).unique().count(),
                CAPACITY_TYPE => offerings.map(|offering| &offering.capacity_type).unique().count(),
                _ => types.iter().filter_map(|one| one.labels.get(key)).unique().count(),
            };
            if found < wanted {
                return Err(NoNode::MinValues { key: key.clone(), wanted, found });
            }
        }
        Ok(())
    }

    /// Refuses only for what holds of every type that a cloud could sell.
    fn unseen_type(&self, wanted: &[(&Text, &Values)]) -> Result<(), NoNode> {
        if ALWAYS_SET.iter().any(|key| self.requirements.values(key).is_empty()) {
            return Err(self.no_type());
        }
        for (key, least) in self.min_values() {
            if let Some((_, Values::Only(listed))) = wanted.iter().find(|(own, _)| *own == key)
                && listed.len() < least
            {
                return Err(NoNode::MinValues { key: key.clone(), wanted: least, found: listed.len() });
            }
        }
        // Where every type that may be used has been seen, only their offerings have not.
        if let Values::Only(names) = self.requirements.values(INSTANCE_TYPE) {
            let seen = self.pool.types.iter().filter(|one| names.contains(&one.name)).collect_vec();
            if seen.len() == names.len() {
                let matching = seen.into_iter().filter(|one| has_labels(one, wanted)).cloned().collect();
                return match self.among(matching) {
                    Err(NoNode::MinValues { .. }) => Ok(()),
                    other => other.map(drop),
                };
            }
        }
        let mut least: ResourceList = self
            .requests
            .iter()
            .map(|(resource, milli)| (resource.clone(), Quantity::from_milli(resource, milli)))
            .collect();
        for (ending, resource, unit) in SIZE_LABELS {
            // The kubelet keeps some of a machine for itself.
            let units = (self.requests.get(resource).unwrap_or(0) / unit + 1) as i64;
            let is_size = |key: &str| {
                provider_of(key).is_some() && key.ends_with(ending) && key.matches('-').count() == 1
            };
            let size = match wanted.iter().find(|(key, _)| is_size(key)).map(|(_, values)| *values) {
                Some(Values::Only(listed)) if listed.iter().any(|value| value.parse::<i64>().is_err()) => {
                    units
                }
                Some(values) => values
                    .number_from(units)
                    .ok_or_else(|| self.too_large(resource, largest(values) * unit))?,
                None => units,
            };
            least.set(resource, Quantity::from_milli(resource, i128::from(size) * unit));
        }
        self.allowances.iter().find_map(|allowance| allowance.refusal(&least)).map_or(Ok(()), Err)
    }
}

fn largest(values: &Values) -> i128 {
    match values {
        Values::Only(listed) => listed.iter().filter_map(|value| value.parse().ok()).max().unwrap_or(0),
        Values::AllBut { below, .. } => i128::from(below.unwrap_or(1)) - 1,
    }
}

fn has_labels(one: &InstanceType, wanted: &[(&Text, &Values)]) -> bool {
    wanted
        .iter()
        .all(|(key, values)| one.labels.get(key).map_or(values.allows_absence(), |value| values.has(value)))
}
