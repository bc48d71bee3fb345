//! ConfigMaps. Only cluster-autoscaler's status keeps any of its data.

use serde::Deserialize;
use serde_json::Value;

use super::{Meta, Text};

pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";

api_structs! {
    #[serde(from = "StoredConfigMap")]
    pub struct ConfigMap {
        pub metadata: Meta,
        pub data: StatusData,
    }

    pub struct StatusData {
        pub status: Text,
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
}

impl From<StoredConfigMap> for ConfigMap {
    fn from(StoredConfigMap { metadata, data }: StoredConfigMap) -> Self {
        let status = data.status.as_str().filter(|_| metadata.name == AUTOSCALER_STATUS);
        Self { metadata, data: StatusData { status: status.unwrap_or_default().into() } }
    }
}
