//! A kind of machine that a cloud sells.

use super::{Labels, ResourceList, Text};

#[derive(Clone, Debug, Default)]
pub struct InstanceType {
    pub name: Text,
    /// Those that every node of this type has.
    pub labels: Labels,
    pub capacity: ResourceList,
    pub allocatable: ResourceList,
    pub offerings: Vec<Offering>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offering {
    /// Empty where it is not known, which stands for each zone that the cluster is seen to use.
    pub zone: Text,
    pub capacity_type: Text,
    pub price: Option<f64>,
}
