//! ServiceAccounts, which can limit the Secrets that their pods name.

use serde::{Deserialize, Serialize};

use super::{Meta, NameOnly, annotation};

/// Its lists of Secrets are kept only where admission enforces them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredServiceAccount", into = "StoredServiceAccount")]
pub struct ServiceAccount {
    pub metadata: Meta,
    pub secrets: Vec<NameOnly>,
    pub image_pull_secrets: Vec<NameOnly>,
}

api_structs! {
    pub struct StoredServiceAccount {
        pub metadata: Meta,
        pub secrets: Vec<NameOnly>,
        pub image_pull_secrets: Vec<NameOnly>,
    }
}

impl ServiceAccount {
    pub fn enforces_mountable_secrets(&self) -> bool {
        let value = self.metadata.annotations.get(annotation::ENFORCE_MOUNTABLE_SECRETS);
        value.is_some_and(|value| matches!(value.as_str(), "1" | "t" | "T" | "true" | "True" | "TRUE"))
    }
}

impl From<StoredServiceAccount> for ServiceAccount {
    fn from(StoredServiceAccount { metadata, secrets, image_pull_secrets }: StoredServiceAccount) -> Self {
        let account = Self { metadata, secrets: Vec::new(), image_pull_secrets: Vec::new() };
        if account.enforces_mountable_secrets() {
            Self { secrets, image_pull_secrets, ..account }
        } else {
            account
        }
    }
}

impl From<ServiceAccount> for StoredServiceAccount {
    fn from(ServiceAccount { metadata, secrets, image_pull_secrets }: ServiceAccount) -> Self {
        Self { metadata, secrets, image_pull_secrets }
    }
}
