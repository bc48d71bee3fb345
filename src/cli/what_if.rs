//! The flags that change what is simulated: `--add-node`, `--autoscaled`, `--peak` and `--exact`.

use std::{
    path::PathBuf,
    str::FromStr,
    sync::{Arc, OnceLock},
};

use crate::{
    cluster::NodeGrowth,
    error::{Error, Result},
    model::{Node, Text},
};

/// The size of the largest cluster that Kubernetes supports.
pub(super) const MAX_NODES: usize = 5000;

pub struct WhatIf {
    pub add_nodes: Vec<AddNode>,
    pub node_growth: NodeGrowth,
    pub peak: bool,
    pub exact: bool,
}

#[derive(Clone, Debug)]
pub struct AddNode {
    pub like: NodeModel,
    pub count: usize,
    /// Allocatable resources and labels.
    pub overrides: Vec<(Text, Text)>,
    /// As it was typed.
    pub(super) text: String,
}

#[derive(Clone, Debug)]
pub enum NodeModel {
    Named(String),
    /// The file may be a pipe, so the Node is kept once it has been read.
    File(PathBuf, OnceLock<Arc<Node>>),
}

impl FromStr for AddNode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(',');
        let first = parts.next().unwrap_or_default();
        let (like, count) = first.split_once('=').unwrap_or((first, "1"));
        let count =
            count.parse().ok().filter(|count| (1..=MAX_NODES).contains(count) && !matches!(like, "" | "@"));
        let count = count.ok_or_else(|| {
            format!("write an existing node or @FILE, and a count from 1 to {MAX_NODES}, such as worker-1=3,cpu=32")
        })?;
        let overrides = parts.map(|part| match part.split_once('=') {
            Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
            _ => Err(format!("write {part:?} as KEY=VALUE, such as cpu=32 or disk=ssd")),
        });
        let like = match like.strip_prefix('@') {
            Some(path) => NodeModel::File(path.into(), OnceLock::new()),
            None => NodeModel::Named(like.strip_prefix("node/").unwrap_or(like).into()),
        };
        Ok(Self { like, count, overrides: overrides.collect::<Result<_, _>>()?, text: text.into() })
    }
}

impl WhatIf {
    pub(super) fn new(common: &super::CommonFlags) -> Result<Self> {
        let add_nodes = &common.add_node;
        let total: usize = add_nodes.iter().map(|added| added.count).sum();
        if total > MAX_NODES {
            let cause = format!("--add-node asks for {total} nodes in all");
            return Err(Error::new(cause, format!("add {MAX_NODES} at most")));
        }
        Ok(Self {
            add_nodes: add_nodes.to_vec(),
            node_growth: match common.autoscaled {
                None => NodeGrowth::Known,
                Some(true) => NodeGrowth::Assumed,
                Some(false) => NodeGrowth::Off,
            },
            peak: common.peak,
            exact: common.exact,
        })
    }
}
