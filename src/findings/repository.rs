//! How much of a repository a run has checked.

use std::collections::BTreeSet;

use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryCoverage {
    pub workloads_checked: usize,
    pub targets_checked: usize,
    /// None without `--changed-since`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets_unchanged: Option<usize>,
    pub not_built: Vec<NotBuilt>,
    /// The files and charts that nothing deploys.
    pub not_deployed: Vec<String>,
    /// The command to run again with, which allows the hosts that the unbuilt targets need.
    pub command: Option<String>,
}

/// One reason that a target was not built, or only in part.
#[derive(Serialize)]
pub struct NotBuilt {
    pub target: String,
    /// The file that has the target's Kustomization, HelmRelease or Application, or else its folder.
    pub file: String,
    pub reason: String,
    /// The hosts that `--fetch-from` would have to name.
    pub hosts: BTreeSet<String>,
}
