//! The pod as the checks see it, and the pieces of which the API server builds their messages.

use std::fmt::Display;

use itertools::Itertools;

use super::{Level, Standard, Violation};
use crate::{
    cluster::Cluster,
    model::{Container, ContainerSlot, Pod, SecurityContext, Text},
    sorting::Ordered,
};

pub(super) type Check = fn(&Subject) -> Option<Violation>;

pub(super) struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Pod,
    level: Level,
    /// The release whose checks apply. A server knows none later than its own.
    pub minor: u32,
}

/// The pod and the containers that fail one check, and the values that they are faulted for.
#[derive(Default)]
pub(super) struct Culprits {
    pub pod: bool,
    pub containers: Vec<(ContainerSlot, Text)>,
    pub values: Vec<Text>,
}

/// Whether the container was read with its security fields, so that a field which it lacks is really unset.
pub(super) fn has_security_fields(cluster: &Cluster, container: &Container) -> bool {
    !cluster.coverage.lacks_security_fields() || container.is_from_manifest
}

impl<'a> Subject<'a> {
    pub fn new(cluster: &'a Cluster, pod: &'a Pod, Standard { level, minor }: Standard) -> Self {
        Self { cluster, pod, level, minor: minor.unwrap_or(u32::MAX).min(cluster.version.minor) }
    }

    /// Whether a check that `restricted` has had since this release applies, in place of baseline's.
    pub fn is_restricted_from(&self, minor: u32) -> bool {
        self.level == Level::Restricted && self.minor >= minor
    }

    /// Root in a user namespace is not the node's root.
    pub fn is_spared_by_user_namespace(&self) -> bool {
        self.minor >= 35 && self.pod.spec.host_users == Some(false)
    }

    /// Init containers come first in every message.
    pub fn containers<I: IntoIterator<Item = Text>>(&self, faults: impl Fn(&'a Container) -> I) -> Culprits {
        let mut found = Culprits::default();
        for (slot, container) in self.pod.spec.all_containers().ordered_by_key(|(slot, _)| !slot.init) {
            let before = found.values.len();
            found.values.extend(faults(container));
            if found.values.len() > before {
                found.containers.push((slot, container.name.clone()));
            }
        }
        found
    }

    /// The containers that leave a setting out.
    pub fn lacking(&self, lacks: impl Fn(&SecurityContext) -> bool) -> Culprits {
        self.containers(|container| {
            flag(has_security_fields(self.cluster, container) && lacks(container.security()))
        })
    }

    /// For a field that both the pod and its containers have.
    pub fn contexts<I: IntoIterator<Item = Text>>(
        &self,
        faults: impl Fn(&'a SecurityContext) -> I,
    ) -> Culprits {
        let mut found = self.containers(|container| faults(container.security()));
        let before = found.values.len();
        found.values.extend(faults(self.pod.spec.security()));
        found.pod = found.values.len() > before;
        found
    }
}

/// A fault that has no value to show.
pub(super) fn flag(is_at_fault: bool) -> Option<Text> {
    is_at_fault.then(Text::default)
}

pub(super) fn plural<'a>(count: usize, one: &'a str, many: &'a str) -> &'a str {
    if count == 1 { one } else { many }
}

pub(super) fn in_quotes(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| format!("\"{item}\"")).join(", ")
}

impl Culprits {
    pub fn any(self) -> Option<Self> {
        (self.pod || !self.containers.is_empty()).then_some(self)
    }

    /// `pod and containers "a", "b"`.
    pub fn who(&self) -> String {
        let noun = plural(self.containers.len(), "container", "containers");
        let names = in_quotes(self.containers.iter().map(|(_, name)| name));
        let containers = (!names.is_empty()).then(|| format!("{noun} {names}"));
        self.pod.then(|| "pod".to_owned()).into_iter().chain(containers).join(" and ")
    }

    pub fn uses(&self) -> &'static str {
        plural(self.containers.len(), "uses", "use")
    }

    pub fn distinct_values(&self) -> Vec<&Text> {
        self.values.iter().ordered().dedup().collect()
    }

    /// `field` is a path within the first culprit.
    pub fn fail(&self, check: &'static str, field: &str, detail: String) -> Violation {
        let path = match self.containers.first().filter(|_| !self.pod) {
            Some((slot, _)) => format!("{slot}.{field}"),
            None => format!("spec.{field}"),
        };
        Violation { check, detail, path, cure: None }
    }
}
