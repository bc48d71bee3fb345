//! ConfigMaps. Only those of cluster-autoscaler and of Kueue keep any of their data.

use serde::Deserialize;
use serde_json::Value;

use super::{KUEUE_CONFIG, KueueSettings, Meta, Text, drop_nulls, from_json};

pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";
pub const AUTOSCALER_PRIORITIES: &str = "cluster-autoscaler-priority-expander";

/// The ConfigMaps that are read with their data.
pub const READ_CONFIG_MAPS: [&str; 3] = [AUTOSCALER_STATUS, AUTOSCALER_PRIORITIES, KUEUE_CONFIG];

api_structs! {
    #[serde(from = "StoredConfigMap")]
    pub struct ConfigMap {
        pub metadata: Meta,
        pub data: ConfigData,
    }

    pub struct ConfigData {
        pub status: Text,
        pub priorities: Text,
        /// Cut down to `KueueSettings`, as JSON, since the whole may hold a credential plugin's environment.
        #[serde(rename = "controller_manager_config.yaml")]
        pub kueue: Text,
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
    #[serde(rename = "controller_manager_config.yaml")]
    kueue: Value,
}

impl From<StoredConfigMap> for ConfigMap {
    fn from(StoredConfigMap { metadata, data }: StoredConfigMap) -> Self {
        let only_in = |name: &str, value: Value| {
            value.as_str().filter(|_| metadata.name == name).unwrap_or_default().into()
        };
        let kueue: Text = only_in(KUEUE_CONFIG, data.kueue);
        let data = ConfigData {
            kueue: kueue_settings(&kueue)
                .map(|settings| serde_json::json!(settings).to_string().into())
                .unwrap_or_default(),
            status: only_in(AUTOSCALER_STATUS, data.status),
            priorities: only_in(AUTOSCALER_PRIORITIES, data.priorities),
        };
        Self { metadata, data }
    }
}

fn kueue_settings(yaml: &str) -> Option<KueueSettings> {
    let mut settings = serde_yaml::from_str::<Value>(yaml).ok().filter(Value::is_object)?;
    drop_nulls(&mut settings);
    from_json(&settings).ok()
}

impl ConfigMap {
    pub fn kueue_settings(&self) -> Option<KueueSettings> {
        serde_json::from_str(&self.data.kueue).ok()
    }
}
