//! Reads `--instance-types`: a list of types, or what `aws ec2 describe-instance-types` prints.

use std::{path::Path, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use super::{aws_instance_types::Described, text_file};
use crate::{
    error::{Error, Result},
    model::{
        CPU, INSTANCE_TYPE, InstanceType, Labels, MEMORY, Offering, PODS, Quantity, ResourceList, Text,
        from_json,
    },
};

/// Ten times what AWS prints for a region.
const MAX_MEBIBYTES: u64 = 32;
const SHAPE: &str = "give a JSON or YAML list of {name, labels, capacity, overhead, offerings: [{zone, \
                     capacityType, price}]}, or the output of `aws ec2 describe-instance-types`";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    name: Text,
    #[serde(default)]
    labels: Labels,
    capacity: ResourceList,
    #[serde(default)]
    overhead: ResourceList,
    offerings: Vec<ListedOffering>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ListedOffering {
    zone: Text,
    capacity_type: Text,
    price: Option<f64>,
}

pub fn read(path: &Path) -> Result<Arc<[InstanceType]>> {
    let refusal = |cause: String| {
        Error::new(format!("could not read the instance types in {}: {cause}", path.display()), SHAPE)
    };
    let mut types = Vec::new();
    for document in text_file::documents(path, MAX_MEBIBYTES).map_err(refusal)? {
        types.extend(parse(&document).map_err(refusal)?);
    }
    if types.is_empty() { Err(refusal("it lists none".into())) } else { Ok(types.into()) }
}

fn parse(document: &Value) -> Result<Vec<InstanceType>, String> {
    let (items, is_from_aws) = match (document, &document["InstanceTypes"]) {
        (Value::Null, _) => return Ok(Vec::new()),
        (Value::Array(items), _) => (items, false),
        (_, Value::Array(_)) if document["NextToken"].is_string() => {
            return Err("it has a NextToken, so it is only one page of them".into());
        }
        (_, Value::Array(items)) => (items, true),
        _ => return Err("it is not a list".into()),
    };
    let one = |(at, item): (usize, &Value)| {
        let decoded: Result<InstanceType, _> = if is_from_aws {
            from_json::<Described>(item).map(Into::into)
        } else {
            from_json::<Listed>(item).map(Into::into)
        };
        let decoded = decoded
            .map_err(|error| format!("item {}: {}", at + 1, super::window::without_position(&error)))?;
        // A type that lacks one of these would seem too small for every pod.
        match [CPU, MEMORY, PODS].into_iter().find(|resource| !decoded.capacity.has(resource)) {
            Some(resource) => Err(format!("item {} has no capacity.{resource}", at + 1)),
            None => Ok(decoded),
        }
    };
    items.iter().enumerate().map(one).collect()
}

impl From<Listed> for InstanceType {
    fn from(Listed { name, mut labels, capacity, overhead, offerings }: Listed) -> Self {
        labels.set(INSTANCE_TYPE, name.clone());
        let offerings = offerings.into_iter();
        let offerings = offerings.map(|ListedOffering { zone, capacity_type, price }| Offering {
            zone,
            capacity_type,
            price,
        });
        Self {
            name,
            labels,
            allocatable: allocatable(&capacity, &overhead),
            capacity,
            offerings: offerings.collect(),
        }
    }
}

pub(super) fn allocatable(capacity: &ResourceList, overhead: &ResourceList) -> ResourceList {
    let left = capacity.iter().map(|(resource, amount)| {
        let milli = amount.milli() - overhead.get(resource).map_or(0, Quantity::milli);
        (resource.clone(), Quantity::from_milli(resource, milli.max(0)))
    });
    left.collect()
}
