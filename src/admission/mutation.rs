//! The plugins that fill in a new pod, in the API server's order. They run once for the replicas of a template.

use std::sync::Arc;

use by_address::ByAddress;

use super::{Refusal, classes, defaults, limit_ranger, node_selector};
use crate::{
    cluster::{Cluster, MAX_REMEMBERED_SPECS, Memo, remembered},
    model::{Kind, Labels, Meta, Pod, PodSpec, Text, annotation},
};

/// All of a new pod that the plugins are given. Its other metadata and its status are blank for them.
#[derive(PartialEq, Eq, Hash)]
struct Sent {
    namespace: Text,
    /// Only `matchLabelKeys` in an affinity term reads them, so they are left out of a pod without affinity.
    labels: Labels,
    spec: ByAddress<Arc<PodSpec>>,
    scheduler_by_webhook: Option<&'static str>,
}

/// All that the plugins make of it.
#[derive(Clone)]
struct Mutated {
    spec: Arc<PodSpec>,
    limit_ranger_annotation: Option<Text>,
    refusals: Vec<Refusal>,
}

thread_local! {
    static MUTATED: Memo<Sent, Mutated> = const { Memo::new(MAX_REMEMBERED_SPECS) };
}

pub(super) fn mutate(cluster: &Cluster, mut pod: Pod) -> (Pod, Vec<Refusal>) {
    let sent = Sent {
        namespace: pod.metadata.namespace.clone(),
        labels: if pod.spec.affinity.is_some() { pod.metadata.labels.clone() } else { Labels::default() },
        spec: ByAddress(pod.spec.clone()),
        scheduler_by_webhook: cluster.scheduler_by_webhook(&pod),
    };
    let Mutated { spec, limit_ranger_annotation, refusals } =
        if classes::names_unlisted_class(cluster, &pod.spec) {
            // The answer then depends on other pods, whose changes a memo does not notice.
            run_plugins(cluster, &sent)
        } else {
            remembered(&MUTATED, cluster, sent, |sent| run_plugins(cluster, sent))
        };
    pod.spec = spec;
    if let Some(note) = limit_ranger_annotation {
        pod.metadata.annotations.set(annotation::LIMIT_RANGER, note);
    }
    (pod, refusals)
}

fn run_plugins(cluster: &Cluster, Sent { namespace, labels, spec, scheduler_by_webhook }: &Sent) -> Mutated {
    let metadata =
        Meta { kind: Kind::Pod, namespace: namespace.clone(), labels: labels.clone(), ..Meta::default() };
    let mut pod = Pod { metadata, spec: spec.0.clone(), node: Text::default(), status: Default::default() };
    defaults::apply(cluster, &mut pod);
    if let Some(name) = scheduler_by_webhook {
        pod.spec_mut().scheduler_name = Text::new_static(name);
    }
    let is_terminating = cluster.is_namespace_terminating(namespace);
    let mut refusals = Vec::from_iter(is_terminating.then_some(Refusal::NamespaceTerminating));
    refusals.extend(limit_ranger::admit(cluster, &mut pod));
    refusals.extend(classes::service_account(cluster, &pod));
    refusals.extend(node_selector::admit(cluster, &mut pod));
    refusals.extend(classes::priority(cluster, &mut pod));
    defaults::tolerate_node_failure(pod.spec_mut());
    defaults::tolerate_extended_resources(cluster, pod.spec_mut());
    refusals.extend(classes::runtime_class(cluster, &mut pod));
    Mutated {
        limit_ranger_annotation: pod.metadata.annotations.get(annotation::LIMIT_RANGER).cloned(),
        spec: if pod.spec == spec.0 { spec.0.clone() } else { pod.spec },
        refusals,
    }
}
