//! cluster-autoscaler's node groups, from its status ConfigMap.

use serde::Deserialize;

use super::Cluster;
use crate::model::{AUTOSCALER_STATUS, Node, Ref, Text, Timestamp, ZONE};

const UUID_LENGTH: usize = 36;

/// The status as releases since December 2023 write it. The older text is read into the same shape.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerStatus {
    #[serde(skip)]
    pub source: Ref,
    time: Text,
    pub cluster_wide: NodeGroup,
    pub node_groups: Vec<NodeGroup>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeGroup {
    pub name: Text,
    pub health: GroupHealth,
    pub scale_up: GroupScaleUp,
    scale_down: GroupScaleDown,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct GroupScaleDown {
    status: Text,
    candidates: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupHealth {
    status: Text,
    pub cloud_provider_target: usize,
    pub min_size: usize,
    pub max_size: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupScaleUp {
    status: Text,
    pub backoff_info: BackoffInfo,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackoffInfo {
    pub error_code: Text,
    pub error_message: Text,
}

impl Cluster {
    /// None if the ConfigMap was not read, or names no group.
    pub fn autoscaler_status(&self) -> Option<AutoscalerStatus> {
        let homes = self.config_maps.namespaces();
        homes.filter_map(|home| self.config_maps.get(home, AUTOSCALER_STATUS)).find_map(|map| {
            let text = map.data.status.as_str();
            let status = match text.strip_prefix("Cluster-autoscaler status at ") {
                Some(rest) => AutoscalerStatus::from_old_text(rest),
                None => serde_yaml::from_str(text).ok()?,
            };
            let source = map.metadata.reference();
            (!status.node_groups.is_empty()).then_some(AutoscalerStatus { source, ..status })
        })
    }
}

impl AutoscalerStatus {
    fn from_old_text(text: &str) -> Self {
        let mut status = Self { time: text.lines().next().unwrap_or_default().into(), ..Self::default() };
        for (key, rest) in text.lines().filter_map(|line| line.trim().split_once(':')) {
            let word = Text::from(rest.split_whitespace().next().unwrap_or_default());
            let figure = |name: &str| {
                let digits = rest.split_once(name)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
                digits.parse().ok()
            };
            let group = status.node_groups.last_mut().unwrap_or(&mut status.cluster_wide);
            match key {
                "Name" => status.node_groups.push(NodeGroup { name: word, ..NodeGroup::default() }),
                "ScaleUp" => group.scale_up.status = word,
                "ScaleDown" => {
                    group.scale_down =
                        GroupScaleDown { status: word, candidates: figure("candidates=").unwrap_or(0) };
                }
                "Health" => {
                    let [cloud_provider_target, min_size, max_size] =
                        ["cloudProviderTarget=", "minSize=", "maxSize="]
                            .map(|name| figure(name).unwrap_or(0));
                    group.health = GroupHealth { status: word, cloud_provider_target, min_size, max_size };
                }
                _ => {}
            }
        }
        status
    }

    /// When it was written.
    pub fn time(&self) -> Option<Timestamp> {
        let mut words = self.time.split_whitespace();
        format!("{}T{}{}", words.next()?, words.next()?, words.next()?).parse().ok()
    }
}

impl NodeGroup {
    pub fn is_unhealthy(&self) -> bool {
        self.health.status == "Unhealthy"
    }

    /// How many of its nodes the autoscaler finds unneeded. None where the status does not say.
    pub fn candidates(&self) -> Option<usize> {
        matches!(self.scale_down.status.as_str(), "NoCandidates" | "CandidatesPresent")
            .then_some(self.scale_down.candidates)
    }

    pub fn is_in_backoff(&self) -> bool {
        self.scale_up.status == "Backoff"
    }

    pub fn is_scaling_up(&self) -> bool {
        self.scale_up.status == "InProgress"
    }

    /// The status names no nodes, so this goes by how EKS, GKE and AKS name their groups.
    pub fn has(&self, node: &Node) -> bool {
        let (name, labels) = (&node.metadata.name, &node.metadata.labels);
        if let Some((zone, group)) = self.name.rsplit_once("/instanceGroups/") {
            let base = group.strip_suffix("grp").unwrap_or(group);
            return name.starts_with(base) && labels.get(ZONE).map(Text::as_str) == zone.rsplit('/').next();
        }
        if let Some((_, rest)) = node.spec.provider_id.split_once("/virtualMachineScaleSets/") {
            return rest.split('/').next().is_some_and(|set| set.eq_ignore_ascii_case(&self.name));
        }
        let is_managed = |group: &Text| {
            self.name.strip_prefix(&format!("eks-{group}-")).is_some_and(|uuid| uuid.len() == UUID_LENGTH)
        };
        let is_eksctls = |group: &Text| self.name.contains(&format!("-nodegroup-{group}-NodeGroup"));
        labels.get("eks.amazonaws.com/nodegroup").is_some_and(is_managed)
            || labels.get("alpha.eksctl.io/nodegroup-name").is_some_and(is_eksctls)
            || (self.name.ends_with("-vmss") && name.starts_with(self.name.as_str()))
    }
}
