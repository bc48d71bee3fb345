//! What two pod specs differ in, among the fields that decide whether a pod is placed and starts.

use itertools::Itertools;

use super::{PodSpec, Text};

/// Which setting of a pod spec is meant.
#[derive(Clone, Debug, PartialEq)]
pub enum SpecSetting {
    Image {
        container: Text,
    },
    Request {
        container: Text,
        resource: Text,
    },
    Limit {
        container: Text,
        resource: Text,
    },
    NodeSelector(Text),
    /// Any other, by the name of its field.
    Field(&'static str),
}

/// A setting's two values. None is unset.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub setting: SpecSetting,
    pub from: Option<String>,
    pub to: Option<String>,
}

pub const NODE_AFFINITY: &str = "nodeAffinity";
pub const CLAIMS: &str = "claimName";

impl PodSpec {
    /// What `later` has in another way than this spec.
    pub fn differences(&self, later: &Self) -> Vec<Difference> {
        let (before, after) = (self.settings(), later.settings());
        let value = |all: &[(SpecSetting, String)], setting: &SpecSetting| {
            all.iter().find(|(listed, _)| listed == setting).map(|(_, value)| value.clone())
        };
        let dropped = before.iter().filter(|(setting, _)| value(&after, setting).is_none());
        let compared = after.iter().chain(dropped).map(|(setting, _)| Difference {
            from: value(&before, setting),
            to: value(&after, setting),
            setting: setting.clone(),
        });
        compared.filter(|difference| difference.from != difference.to).collect()
    }

    fn settings(&self) -> Vec<(SpecSetting, String)> {
        let mut settings = Vec::new();
        for (_, container) in self.all_containers() {
            let name = || container.name.clone();
            for (resource, amount) in container.resources.requests.iter() {
                let setting = SpecSetting::Request { container: name(), resource: resource.clone() };
                settings.push((setting, amount.to_string()));
            }
            for (resource, amount) in container.resources.limits.iter() {
                let setting = SpecSetting::Limit { container: name(), resource: resource.clone() };
                settings.push((setting, amount.to_string()));
            }
            settings.push((SpecSetting::Image { container: name() }, container.image.to_string()));
        }
        let selected = self.node_selector.iter();
        settings
            .extend(selected.map(|(key, value)| (SpecSetting::NodeSelector(key.clone()), value.to_string())));

        let affinity = self.affinity();
        let terms = affinity.node_affinity.required.iter().flat_map(|selector| &selector.node_selector_terms);
        let by_key = |key: &Text| format!("by {key}");
        let ports =
            self.all_containers().flat_map(|(_, container)| &container.ports).map(|port| port.host_port);
        let claims = self.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        let fields = [
            (NODE_AFFINITY, terms.map(|term| term.match_expressions.iter().join(" and ")).join(" or ")),
            (
                "podAffinity",
                affinity.pod_affinity.required.iter().map(|term| by_key(&term.topology_key)).join(", "),
            ),
            (
                "podAntiAffinity",
                affinity.pod_anti_affinity.required.iter().map(|term| by_key(&term.topology_key)).join(", "),
            ),
            (
                "topologySpreadConstraints",
                self.topology_spread_constraints.iter().map(|spread| by_key(&spread.topology_key)).join(", "),
            ),
            (
                "tolerations",
                self.tolerations
                    .iter()
                    .map(|toleration| if toleration.key.is_empty() { "any taint" } else { &toleration.key })
                    .join(", "),
            ),
            ("hostPort", ports.filter(|port| *port > 0).join(", ")),
            (CLAIMS, claims.map(|source| &source.claim_name).join(", ")),
            ("resourceClaims", self.resource_claims.iter().map(|claim| &claim.name).join(", ")),
            ("priorityClassName", self.priority_class_name.to_string()),
            ("runtimeClassName", self.runtime_class_name.to_string()),
            ("schedulerName", self.scheduler().to_owned()),
            ("serviceAccountName", self.service_account_name.to_string()),
        ];
        let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
        settings.extend(fields.map(|(name, value)| (SpecSetting::Field(name), value)));
        settings
    }
}
