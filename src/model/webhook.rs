//! Admission webhooks: when they are called, and which Service answers. A URL is left out, since it can hold a token.

use std::sync::Arc;

use super::{LabelSelector, MatchCondition, MatchRule, Meta, Objects, Text};

api_structs! {
    /// A ValidatingWebhookConfiguration or a MutatingWebhookConfiguration.
    pub struct WebhookConfiguration {
        pub metadata: Meta,
        pub webhooks: Vec<Webhook>,
    }

    pub struct Webhook {
        pub name: Text,
        pub client_config: WebhookClient,
        pub rules: Vec<MatchRule>,
        pub failure_policy: Text,
        pub match_policy: Text,
        pub namespace_selector: LabelSelector,
        pub object_selector: LabelSelector,
        pub match_conditions: Vec<MatchCondition>,
    }

    pub struct WebhookClient {
        pub service: Option<ServiceName>,
    }

    pub struct ServiceName {
        pub namespace: Text,
        pub name: Text,
    }
}

impl Webhook {
    /// The Service without which it refuses every request that it is called for.
    pub fn required_service(&self) -> Option<&ServiceName> {
        self.client_config.service.as_ref().filter(|_| self.failure_policy != "Ignore")
    }
}

impl Objects {
    /// The mutating ones come first, as they do in admission.
    pub fn webhook_configurations(&self) -> impl Iterator<Item = &Arc<WebhookConfiguration>> {
        self.mutating_webhooks.iter().chain(self.validating_webhooks.iter())
    }
}
