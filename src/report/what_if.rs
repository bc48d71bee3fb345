//! What an answer assumes that is not so.

use serde::Serialize;

use crate::{
    cluster::Cluster,
    simulation::AddedNodes,
    words::{MoreNodes, more_nodes},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhatIfSummary {
    added_nodes: Vec<MoreNodes>,
    autoscaled: bool,
    #[serde(skip)]
    pub(super) sentence: Option<String>,
}

impl WhatIfSummary {
    pub fn new(cluster: &Cluster, added: &AddedNodes, autoscaled: bool) -> Self {
        let sentence = (!added.is_empty())
            .then(|| format!("Pretending that the cluster has {}.", more_nodes(cluster, added)));
        Self { added_nodes: MoreNodes::list(cluster, added), autoscaled, sentence }
    }

    pub(super) fn is_nothing(&self) -> bool {
        self.added_nodes.is_empty() && !self.autoscaled
    }
}
