//! ConfigMaps. Only cluster-autoscaler's status and its priorities keep any of their data.

use serde::Deserialize;
use serde_json::Value;

use super::{Meta, Text};

pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";
pub const AUTOSCALER_PRIORITIES: &str = "cluster-autoscaler-priority-expander";

api_structs! {
    #[serde(from = "StoredConfigMap")]
    pub struct ConfigMap {
        pub metadata: Meta,
        pub data: AutoscalerData,
    }

    pub struct AutoscalerData {
        pub status: Text,
        pub priorities: Text,
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredConfigMap {
    metadata: Meta,
    data: StoredData,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredData {
    status: Value,
    priorities: Value,
}

impl From<StoredConfigMap> for ConfigMap {
    fn from(StoredConfigMap { metadata, data }: StoredConfigMap) -> Self {
        let only_in = |name: &str, value: Value| {
            value.as_str().filter(|_| metadata.name == name).unwrap_or_default().into()
        };
        let data = AutoscalerData {
            status: only_in(AUTOSCALER_STATUS, data.status),
            priorities: only_in(AUTOSCALER_PRIORITIES, data.priorities),
        };
        Self { metadata, data }
    }
}
