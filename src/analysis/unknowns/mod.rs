//! Turns what a simulation relied on into "not checked" entries. Every question gets its entries here.

mod queues;
mod schedulers;
mod unread;

use itertools::Itertools;
pub use queues::{of_default_queues, of_queues, of_unread_workloads};
pub use unread::{failed_lists, unread};

use super::needs::{self, Need};
use crate::{
    admission::{
        self,
        matching::Request,
        pod_security,
        policy::{self, Gap},
        webhooks,
    },
    cluster::{Cluster, NodeId, Version},
    findings::{Bearing, Code, Finding},
    model::{Pod, Text},
    scheduler::Filtered,
    simulation::{self, Assumptions, RuntimeFeature, ScaleUp, Stage, UnknownInput, runtime_features},
    sorting::Ordered,
    words::{self, device_gap, truncated_list, typed_name},
};

/// `also_needed` has the kinds that the question reads by itself, outside the simulation.
pub fn of(cluster: &Cluster, assumptions: &Assumptions, also_needed: Vec<(Need, Bearing)>) -> Vec<Finding> {
    let needs = needs::of_assumptions(cluster, assumptions).into_iter().map(|need| (need, Bearing::Decisive));
    let of_vendor =
        needs::of_vendor_assumptions(cluster, assumptions).into_iter().map(|need| (need, Bearing::Caveat));
    let mut entries = unread(&cluster.coverage, needs.chain(of_vendor).chain(also_needed));
    let [admitted, scheduled, replaced] =
        [Stage::Admission, Stage::Scheduling, Stage::Replacement].map(|stage| assumptions.pods_at(stage));
    entries.extend(schedulers::of_fargate_profiles(cluster, &admitted));
    entries.extend(in_scheduling(cluster, &scheduled));
    entries.extend(in_kubelets(cluster, &scheduled));
    entries.extend(in_webhooks_and_policies(cluster, assumptions));
    entries.extend(in_built_in_admission(cluster, &admitted));
    entries.extend(queues::of_replacements(cluster, &replaced));

    let copied = replaced.into_iter().filter(|pod| pod.has_unknown_operator());
    let foreign = truncated_list(
        copied.filter_map(|pod| pod.metadata.controller_ref()).map(|owner| typed_name(&owner)),
        2,
    );
    entries.extend(about(Code::LikeForLike, foreign, |owners| {
        format!("what the operator of {owners} would create; a copy of its pod stood in")
    }));
    if assumptions.has_untried_orders {
        let message = "some orders of evictions, which could end worse: there are too many pods to try them all; --exact tries them";
        entries.push(Finding::not_checked(Code::LimitReached, message));
    }
    entries
}

/// An entry about some names, unless there are none.
pub(super) fn about(code: Code, names: String, sentence: impl FnOnce(String) -> String) -> Option<Finding> {
    (!names.is_empty()).then(|| Finding::not_checked(code, sentence(names)))
}

/// `subject` is what the webhooks would be called for, such as "a new pod".
pub(super) fn unasked_webhooks(names: Vec<&Text>, subject: &str) -> Option<Finding> {
    about(Code::Webhooks, truncated_list(names.into_iter().unique().ordered(), 3), |names| {
        format!("what webhook {names} would answer for {subject}, which only a dry run shows")
    })
}

/// One entry for each cause, with the policies and the subjects that it concerns.
pub(super) fn undecided_policies(gaps: impl IntoIterator<Item = (Gap, String)>) -> Vec<Finding> {
    let by_cause =
        gaps.into_iter().map(|(gap, subject)| (words::policy::because(&gap.why), (gap.policy, subject)));
    let entries = by_cause.into_group_map().into_iter().ordered().map(|(why, found)| {
        let policies = truncated_list(found.iter().map(|(policy, _)| policy).unique(), 3);
        let subjects = truncated_list(found.iter().map(|(_, subject)| subject).unique(), 2);
        Finding::not_checked(
            Code::AdmissionPolicy,
            format!("admission policy {policies} on {subjects}: {why}"),
        )
    });
    entries.collect()
}

/// What may refuse a request that no dry run has tried.
fn in_webhooks_and_policies(cluster: &Cluster, assumptions: &Assumptions) -> Vec<Finding> {
    let (mut entries, mut gaps) = (Vec::new(), Vec::new());
    if !policy::exist(cluster) && webhooks::all(cluster).next().is_none() {
        return entries;
    }
    for (stage, subject) in [
        (Stage::Admission, "a new pod"),
        (Stage::Scheduling, "a pod's binding to a node"),
        (Stage::Eviction, "an eviction"),
        (Stage::Deletion, "a deletion"),
    ] {
        let mut called = Vec::new();
        for pod in assumptions.pods_at(stage) {
            let (metadata, is_answered) = (&pod.metadata, needs::is_answered(cluster, stage, pod));
            let pods = words::policy::pods_of(&cluster.owner_or_self(metadata));
            let (request, undecided, subject) = match stage {
                Stage::Admission => (Request::create(metadata), policy::of_pod(cluster, pod).gaps, pods),
                _ if is_answered => continue,
                Stage::Eviction => (
                    Request::evict(metadata),
                    policy::of_eviction(cluster, pod).gaps,
                    format!("evicting {pods}"),
                ),
                _ => {
                    let (request, verb) = match stage {
                        Stage::Scheduling => (Request::bind(metadata), "binding"),
                        _ => (Request::delete(metadata), "deleting"),
                    };
                    let undecided = policy::unevaluated(cluster, &request);
                    (request, undecided, format!("{verb} {pods}"))
                }
            };
            gaps.extend(undecided.into_iter().map(|gap| (gap, subject.clone())));
            if !is_answered {
                called.extend(webhooks::maybe_called(cluster, &request));
            }
        }
        entries.extend(unasked_webhooks(called, subject));
    }
    entries.extend(undecided_policies(gaps));
    entries
}

/// What may refuse to cordon or to taint these nodes.
pub fn in_node_updates(cluster: &Cluster, nodes: &[NodeId]) -> Vec<Finding> {
    let requests = nodes.iter().map(|node| Request::update(&cluster.node(*node).metadata)).collect_vec();
    let called = requests.iter().flat_map(|request| webhooks::maybe_called(cluster, request));
    let gaps = requests.iter().flat_map(|request| policy::unevaluated(cluster, request));
    let mut entries = undecided_policies(gaps.map(|gap| (gap, "cordoning or tainting a node".into())));
    entries.extend(unasked_webhooks(called.collect(), "cordoning or tainting a node"));
    entries
}

/// What could refuse these new pods, and cannot be seen.
fn in_built_in_admission(cluster: &Cluster, pods: &[&Pod]) -> Vec<Finding> {
    let namespaces = |is_unknown: &dyn Fn(&Pod) -> bool| {
        truncated_list(
            pods.iter().filter(|pod| is_unknown(pod)).map(|pod| &pod.metadata.namespace).unique(),
            3,
        )
    };
    let lacks_selector = |pod: &Pod| {
        let selector = cluster.namespace_selector(&pod.metadata.namespace);
        selector.is_some_and(|wanted| !wanted.is_applied && !pod.spec.selects_nodes_by(&wanted.labels))
    };
    let sysctls = pods.iter().flat_map(|pod| pod_security::unsafe_sysctls(&pod.spec, cluster.version.minor));
    let unasked = || pods.iter().filter(|pod| !needs::is_answered(cluster, Stage::Admission, pod));
    let limiting_accounts = unasked()
        .filter(|pod| pod.spec.secret_names.is_none())
        .filter_map(|pod| Some(&admission::account_limiting_secrets(cluster, pod)?.metadata.name));
    let untolerated = cluster.extended_resource_taints().filter(|taint| {
        cluster.tolerates_extended_resources.is_none()
            && unasked()
                .any(|pod| pod.spec.extended_resources().contains(&taint.key) && !pod.spec.tolerates(taint))
    });
    let entries = [
        about(Code::MountableSecrets, truncated_list(limiting_accounts.unique(), 3), |names| {
            format!("whether ServiceAccount {names}, which enforces its lists of Secrets, has all that its pods name")
        }),
        // The plugin can only open more nodes.
        about(Code::ExtendedResourceToleration, truncated_list(untolerated.map(|taint| &taint.key).unique(), 2), |keys| {
            format!("whether admission adds a toleration of {keys}: no pod shows that the ExtendedResourceToleration plugin is on")
        })
        .map(|entry| entry.with_bearing(Bearing::Detail)),
        about(Code::PodSecurity, namespaces(&|pod| pod_security::is_unchecked(cluster, pod)), |names| {
            format!(
                "the Pod Security level of namespace {names}: the snapshot has no securityContext, so save a new one"
            )
        }),
        about(Code::NamespaceSelector, namespaces(&lacks_selector), |names| {
            format!(
                "the node selector of namespace {names}: no pod shows that the PodNodeSelector plugin is on"
            )
        }),
        about(Code::UnsafeSysctl, truncated_list(sysctls.unique(), 3), |names| {
            format!("whether the kubelets allow sysctl {names}, which a Node does not show")
        }),
    ];
    entries.into_iter().flatten().collect()
}

/// What these pods use that the simulated scheduler does not have.
fn in_scheduling(cluster: &Cluster, pods: &[&Pod]) -> Vec<Finding> {
    let gaps = needs::device_gaps(cluster, pods).into_iter();
    let messages = gaps.map(|(gap, names)| device_gap(&gap, &truncated_list(names, 2))).ordered();
    let mut entries = messages.map(|message| Finding::not_checked(Code::Devices, message)).collect_vec();

    entries.extend(schedulers::of(cluster, pods));
    if !pods.is_empty() && !cluster.version.is_modelled() {
        let (version, oldest, newest) = (cluster.version, Version::OLDEST, Version::NEWEST);
        let message =
            format!("how Kubernetes {version} differs from {oldest} to {newest}, which are modelled");
        entries.push(Finding::not_checked(Code::Version, message));
    }
    entries
}

/// What could keep a kubelet from starting these pods, and cannot be seen.
fn in_kubelets(cluster: &Cluster, pods: &[&Pod]) -> impl Iterator<Item = Finding> {
    let has_silent_node =
        |pod: &Pod| cluster.nodes.iter().any(|node| runtime_features(cluster, node, pod).is_none());
    let features =
        pods.iter().flat_map(|pod| RuntimeFeature::needed_by(pod).filter(|_| has_silent_node(pod)));
    let in_runtimes = about(
        Code::NodeSupport,
        features.unique().map(RuntimeFeature::setting).join(" and "),
        |settings| {
            format!(
                "whether every container runtime supports {settings}: some nodes show no status.runtimeHandlers for it"
            )
        },
    );
    let volumes = pods.iter().flat_map(|pod| cluster.volumes_of(pod));
    let of_unknown_type = volumes.filter(|volume| {
        cluster.coverage.lacks_volume_sources && volume.attachment().is_none() && !volume.is_node_local()
    });
    let names = truncated_list(of_unknown_type.map(|volume| &volume.metadata.name).unique(), 3);
    let in_volumes = about(Code::NodeSupport, names, |names| {
        format!(
            "whether the kubelets can mount PersistentVolume {names}: the snapshot does not have its type, so save a new one"
        )
    });
    // The best score only makes a node likely.
    let choosy = pods.iter().filter(|pod| !pod.is_bound() && simulation::may_depend_on_kubelet(cluster, pod));
    let traps = choosy.filter_map(|pod| {
        let feasible = Filtered::run(cluster, pod).feasible;
        let unable = feasible.clone().filter(|node| simulation::cannot_run(cluster, cluster.node(node), pod));
        let owner = cluster.owner_or_self(&pod.metadata);
        let node = cluster.node_name(unable.first().filter(|_| unable.len() < feasible.len())?);
        Some(format!("{} to {node}", typed_name(&owner)))
    });
    let by_chance = about(Code::NodeSupport, truncated_list(traps.unique(), 2), |moves| {
        format!("whether the scheduler sends a pod to a node that fits it but cannot start it: {moves}")
    });
    in_runtimes.into_iter().chain(in_volumes).chain(by_chance)
}

/// For pods that fit no node, where an autoscaler's objects were not read.
pub fn autoscalers<'a>(answers: impl Iterator<Item = &'a ScaleUp>) -> Vec<Finding> {
    let doubts = answers.filter(|answer| answer.node.is_none()).flat_map(|answer| &answer.doubts);
    let unread =
        doubts.map(|(_, doubt)| doubt).filter(|doubt| matches!(doubt, UnknownInput::Unread(_))).unique();
    let message = |doubt| format!("whether a node would come: {}", words::doubt(None, doubt));
    unread.map(|doubt| Finding::not_checked(Code::Autoscaler, message(doubt))).collect()
}

pub fn more_nodes() -> Finding {
    Finding::not_checked(
        Code::LimitReached,
        "whether still more nodes are needed: the count stopped at its limit",
    )
}
