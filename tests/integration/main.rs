//! Tests of the built plugin, run as a user would run it.
//!
//! They form one binary so that they link once and share a limit on control planes.

#![cfg(unix)]

mod decoding;
mod differential;
#[path = "../generator/mod.rs"]
mod generator;
mod kinds;
mod layers;
mod live;
mod offline;
mod pod_rules;
mod support;
mod versions;
