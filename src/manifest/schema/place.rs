//! Where the walk stands: a chain up to the root that costs nothing until something is reported.

use std::iter::successors;

use super::Object;
use crate::manifest::{Entry, checker};

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub parent: Option<&'a Place<'a>>,
    pub step: PlaceStep<'a>,
}

#[derive(Clone, Copy)]
pub enum PlaceStep<'a> {
    /// A field of an object, among the entries written there.
    Field(&'a str, &'a Object, &'a [Entry]),
    Key(&'a str),
    Index(usize),
}

impl<'a> Place<'a> {
    /// This place first, and the root's field last.
    pub fn upwards(&self) -> impl Iterator<Item = &Place<'a>> {
        successors(Some(self), |place| place.parent)
    }

    pub fn key(&self) -> Option<&'a str> {
        match self.step {
            PlaceStep::Field(key, ..) | PlaceStep::Key(key) => Some(key),
            PlaceStep::Index(_) => None,
        }
    }

    /// What a message calls it, such as `ports` or `an item of ports`.
    pub fn name(&self) -> String {
        match (self.key(), self.parent) {
            (None, Some(list)) => format!("an item of {}", list.name()),
            (key, _) => key.unwrap_or_default().into(),
        }
    }

    pub fn path(&self) -> String {
        let places: Vec<_> = self.upwards().collect();
        checker::path(places.iter().rev().map(|place| match place.step {
            PlaceStep::Field(key, ..) | PlaceStep::Key(key) => {
                checker::PathStep::Key(key, Default::default())
            }
            PlaceStep::Index(index) => checker::PathStep::Index(index),
        }))
    }
}
