//! Sentences for what a pod has in another way than its template, or than the revision before.

use itertools::Itertools;

use super::{Blocker, truncated_list};
use crate::{
    cluster::{Cluster, Mutation},
    escape::BREAK,
    model::{Difference, NODE_AFFINITY, Pod, SpecSetting},
    scheduler::Reason,
};

fn name(setting: &SpecSetting) -> String {
    match setting {
        SpecSetting::Image { container } => format!("the image of {container}"),
        SpecSetting::Request { container, resource } => format!("the {resource} request of {container}"),
        SpecSetting::Limit { container, resource } => format!("the {resource} limit of {container}"),
        SpecSetting::NodeSelector(key) => format!("nodeSelector {key}"),
        SpecSetting::Field(name) => (*name).into(),
    }
}

/// `changed the image of app from a to b`.
pub fn difference(Difference { setting, from, to }: &Difference) -> String {
    match (from, to) {
        (Some(from), Some(to)) => format!("changed {} from {from} to {to}", name(setting)),
        (None, Some(to)) => format!("set {} to {to}", name(setting)),
        (from, None) => {
            format!("removed {}, which was {}", name(setting), from.as_deref().unwrap_or_default())
        }
    }
}

/// What a webhook did to the pod that gives rise to this reason.
pub fn mutation_behind(cluster: &Cluster, pod: &Pod, reason: &Reason) -> Option<Mutation> {
    if !matches!(reason, Reason::Insufficient(_) | Reason::NodeSelector(_) | Reason::NodeAffinity(_)) {
        return None;
    }
    cluster.mutations(pod).into_iter().find(|mutation| match (reason, &mutation.difference.setting) {
        (Reason::Insufficient(shortage), SpecSetting::Request { resource, .. }) => {
            shortage.resource == *resource
        }
        (Reason::NodeSelector(wanted), SpecSetting::NodeSelector(key)) => wanted.key == *key,
        (Reason::NodeAffinity(_), SpecSetting::Field(name)) => *name == NODE_AFFINITY,
        _ => false,
    })
}

pub(super) fn blame_mutation(cluster: &Cluster, pod: &Pod, reason: &Reason, mut blocker: Blocker) -> Blocker {
    let Some(Mutation { difference: change, vertical_autoscaler }) = mutation_behind(cluster, pod, reason)
    else {
        return blocker;
    };
    let change = difference(&change);
    if let Some(autoscaler) = vertical_autoscaler {
        blocker.message += &format!(
            "{BREAK}VerticalPodAutoscaler {} {change}, whatever the template says: give it a maxAllowed in \
             spec.resourcePolicy, then delete the pod",
            autoscaler.name
        );
        return blocker.blaming([autoscaler]);
    }
    let called = cluster.mutating_webhooks.iter().filter(|configuration| {
        let mut rules = configuration.webhooks.iter().flat_map(|webhook| &webhook.rules);
        rules.any(|rule| rule.resources.iter().any(|resource| resource == "pods" || resource == "*"))
    });
    let called = called.map(|configuration| configuration.metadata.reference()).collect_vec();
    let by = match &called[..] {
        [] => "a mutating webhook".into(),
        [only] => format!("mutating webhook {}", only.name),
        several => {
            format!("a mutating webhook (one of {})", truncated_list(several.iter().map(|one| &one.name), 3))
        }
    };
    blocker.message += &format!("{BREAK}that is not from the template: {by} {change}");
    blocker.blaming(called)
}
