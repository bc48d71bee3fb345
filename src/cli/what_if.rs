//! `--add-node` and `--autoscaled`: nodes that the cluster does not have.

use std::str::FromStr;

use crate::error::{Error, Result};

/// The size of the largest cluster that Kubernetes supports.
pub(super) const MAX_NODES: usize = 5000;

pub struct WhatIf {
    pub add_nodes: Vec<AddNode>,
    pub autoscaled: bool,
}

#[derive(Clone, Debug)]
pub struct AddNode {
    pub like: String,
    pub count: usize,
}

impl FromStr for AddNode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (like, count) = text.split_once('=').unwrap_or((text, "1"));
        let like = like.strip_prefix("node/").unwrap_or(like);
        match count.parse() {
            Ok(count @ 1..=MAX_NODES) if !like.is_empty() => Ok(Self { like: like.into(), count }),
            _ => Err(format!("write an existing node and a count from 1 to {MAX_NODES}, such as worker-1=3")),
        }
    }
}

impl WhatIf {
    pub(super) fn new(add_nodes: &[AddNode], autoscaled: bool) -> Result<Self> {
        let total: usize = add_nodes.iter().map(|added| added.count).sum();
        if total > MAX_NODES {
            let cause = format!("--add-node asks for {total} nodes in all");
            return Err(Error::new(cause, format!("add {MAX_NODES} at most")));
        }
        Ok(Self { add_nodes: add_nodes.to_vec(), autoscaled })
    }
}
