//! The kinds that each question reads. One table decides what is fetched, and what is "not checked" if it was not.

pub mod queues;

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::{
    explain::{self, Explanation, Scope, Verdict},
    objects::{self, Submitted},
    rollout::WorkloadResult,
};
use crate::{
    cluster::{Cluster, KindCoverage, UnreadReason},
    findings::Bearing,
    model::{ComesBack, Kind, Object, Objects, Pod, Text},
    scheduler::{self, DeviceGap},
    simulation::{Assumptions, Stage},
};

/// A kind, from one namespace or from the whole cluster.
pub type Need = (Kind, Option<Text>);

/// The phase in a pod's life at which the control plane reads a kind.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Scale,
    Admit,
    Place,
    Score,
    Preempt,
    Start,
}

/// Which objects of a kind are fetched: all, or those in the namespaces of the pods at issue.
#[derive(Clone, Copy, PartialEq)]
enum Fetch {
    All,
    Own,
}

/// The last column says for which pods an unread kind is worth a "not checked".
type Row = (Kind, Phase, Fetch, fn(&Pod) -> bool);

const KINDS: &[Row] = &[
    (Kind::HorizontalPodAutoscaler, Phase::Scale, Fetch::Own, |_| true),
    (Kind::ResourceQuota, Phase::Admit, Fetch::Own, |_| true),
    (Kind::LimitRange, Phase::Admit, Fetch::Own, |_| true),
    (Kind::Namespace, Phase::Admit, Fetch::All, |_| true),
    (Kind::ServiceAccount, Phase::Admit, Fetch::Own, names_account),
    (Kind::PriorityClass, Phase::Admit, Fetch::All, |pod| !pod.spec.priority_class_name.is_empty()),
    (Kind::RuntimeClass, Phase::Admit, Fetch::All, |pod| !pod.spec.runtime_class_name.is_empty()),
    (Kind::ValidatingAdmissionPolicy, Phase::Admit, Fetch::All, |_| true),
    (Kind::MutatingWebhookConfiguration, Phase::Admit, Fetch::All, |_| true),
    (Kind::ValidatingWebhookConfiguration, Phase::Admit, Fetch::All, |_| true),
    (Kind::Node, Phase::Place, Fetch::All, |_| true),
    (Kind::Pod, Phase::Place, Fetch::All, |_| true),
    (Kind::DaemonSet, Phase::Place, Fetch::All, |_| false),
    (Kind::Namespace, Phase::Place, Fetch::All, selects_namespaces),
    (Kind::PersistentVolumeClaim, Phase::Place, Fetch::All, has_claims),
    (Kind::PersistentVolume, Phase::Place, Fetch::All, has_claims),
    (Kind::StorageClass, Phase::Place, Fetch::All, has_claims),
    (Kind::CSINode, Phase::Place, Fetch::All, has_claims),
    (Kind::CSIDriver, Phase::Place, Fetch::All, has_claims),
    (Kind::CSIStorageCapacity, Phase::Place, Fetch::All, has_claims),
    (Kind::VolumeAttachment, Phase::Place, Fetch::All, has_claims),
    (Kind::Service, Phase::Score, Fetch::Own, |_| true),
    (Kind::PodDisruptionBudget, Phase::Preempt, Fetch::All, |_| true),
    (Kind::Event, Phase::Start, Fetch::Own, |_| true),
];

/// The kinds that say which webhooks and policies judge a request.
pub const DYNAMIC_ADMISSION: [Kind; 3] = [
    Kind::ValidatingAdmissionPolicy,
    Kind::MutatingWebhookConfiguration,
    Kind::ValidatingWebhookConfiguration,
];

/// Beyond this many namespaces, a kind of workload is listed for the whole cluster.
const MAX_NAMESPACES: usize = 40;

fn has_claims(pod: &Pod) -> bool {
    pod.claim_names().next().is_some()
}

fn names_account(pod: &Pod) -> bool {
    !matches!(pod.spec.service_account_name.as_str(), "" | "default")
}

fn selects_namespaces(pod: &Pod) -> bool {
    let mut selectors =
        pod.spec.affinity().pod_terms().filter_map(|(_, term)| term.namespace_selector.as_ref());
    selectors.any(|selector| !selector.is_empty())
}

/// The table's kinds, less those of a phase that the question does not play.
fn to_fetch(skipped: Phase, namespace: Option<&Text>) -> impl Iterator<Item = Need> {
    let rows = KINDS.iter().filter(move |(_, phase, ..)| *phase != skipped);
    rows.map(move |row| need(row, namespace))
}

fn need(&(kind, _, fetch, _): &Row, namespace: Option<&Text>) -> Need {
    (kind, if fetch == Fetch::Own { namespace.cloned() } else { None })
}

/// The table's kinds that these phases read for this pod.
fn read_for<'a>(phases: &'a [Phase], pod: &'a Pod) -> impl Iterator<Item = Need> + 'a {
    let rows = KINDS.iter().filter(|(_, phase, _, matters)| phases.contains(phase) && matters(pod));
    rows.map(|&(kind, _, fetch, _)| {
        // Other namespaces' claims are fetched for their pods' sake; a pod can use only its own.
        let is_own = fetch == Fetch::Own || kind == Kind::PersistentVolumeClaim;
        (kind, is_own.then(|| pod.metadata.namespace.clone()))
    })
}

fn devices(are_used: bool) -> impl Iterator<Item = Need> {
    are_used.then_some(Kind::DEVICES).into_iter().flatten().map(|kind| (kind, None))
}

/// The Services and pods behind the webhooks that fail closed.
pub fn webhook_backends(objects: &Objects) -> Vec<Need> {
    let homes = objects
        .webhook_configurations()
        .flat_map(|holder| &holder.webhooks)
        .filter_map(|webhook| Some(webhook.required_service()?.namespace.clone()));
    homes
        .unique()
        .flat_map(|home| [Kind::Service, Kind::Pod].map(|kind| (kind, Some(home.clone()))))
        .collect()
}

/// What the device filter could not judge, with the names of the pods that it concerns.
pub fn device_gaps<'a>(cluster: &Cluster, pods: &[&'a Pod]) -> Vec<(DeviceGap, Vec<&'a Text>)> {
    let gaps = pods.iter().filter_map(|pod| Some((scheduler::device_gap(cluster, pod)?, &pod.metadata.name)));
    gaps.into_group_map().into_iter().collect()
}

/// The kinds of workload that own these pods, where the owner itself was not read.
fn unseen_owners<'a>(cluster: &Cluster, pods: impl Iterator<Item = &'a Pod>) -> Vec<Need> {
    let pods =
        pods.unique_by_with_hasher(|pod| (&pod.metadata.namespace, pod.metadata.controller()), FxBuildHasher);
    let unseen = pods.filter_map(|pod| {
        let owner = cluster.top_owner(&pod.metadata).filter(|owner| cluster.workload(owner).is_none())?;
        // A Rollout's ReplicaSets replace its pods without it.
        let kind = owner.known_kind().filter(|kind| kind.is_workload() && !kind.is_custom())?;
        Some((kind, Some(pod.metadata.namespace.clone())))
    });
    unseen.unique().collect()
}

/// Beyond the pods and workloads in scope: only what shows whether one of them is in trouble, until one is.
pub fn to_explain(cluster: &Cluster, scope: &Scope) -> Vec<Need> {
    if !explain::has_trouble(cluster, scope) {
        let is_next_run_due = explain::due_cron_jobs(cluster, scope).next().is_some();
        let has_unready_pod = explain::has_unready_pod(cluster, scope);
        let rows = KINDS.iter().filter(|(kind, phase, ..)| match kind {
            Kind::Event => is_next_run_due || has_unready_pod,
            Kind::Node => has_unready_pod,
            _ => is_next_run_due && *phase == Phase::Admit,
        });
        return rows.map(|row| need(row, scope.namespace.as_ref())).collect();
    }
    to_fetch(Phase::Scale, scope.namespace.as_ref())
        .chain(devices(explain::needs_devices(cluster, scope)))
        .chain(groups_of(scope.pods(cluster).into_iter().map(|pod| &**pod)))
        .collect()
}

/// Whether a dry run has had the last word on what webhooks and policies do to this request.
pub fn is_answered(cluster: &Cluster, stage: Stage, pod: &Pod) -> bool {
    match stage {
        Stage::Admission => cluster.has_dry_run_of(&pod.metadata),
        Stage::Eviction => cluster.eviction_answers.contains_key(&pod.metadata.reference()),
        _ => false,
    }
}

/// The kinds that the control plane would have read for all that a simulation did.
pub fn of_assumptions(cluster: &Cluster, assumptions: &Assumptions) -> Vec<Need> {
    let replaced = assumptions.pods_at(Stage::Replacement);
    let mut needs = unseen_owners(cluster, replaced.iter().copied());
    needs.extend(for_operators(assumptions.pods_at(Stage::Eviction).into_iter()));
    // A pod that belongs to its node is not replaced, whatever its operator's resources say.
    let may_return = replaced.iter().filter(|pod| pod.comes_back() != Some(ComesBack::WithItsNode));
    needs.extend(for_operators(may_return.copied()));
    if !replaced.is_empty() {
        // A Pending pod may take a replacement's room, if its volumes let it.
        let rivals = cluster.pod_index.on_node("").iter().filter(|pod| pod.is_active() && has_claims(pod));
        needs.extend(
            rivals.unique_by(|pod| &pod.metadata.namespace).flat_map(|pod| read_for(&[Phase::Place], pod)),
        );
    }
    for stage in [Stage::Eviction, Stage::Deletion, Stage::Admission, Stage::Scheduling] {
        for pod in assumptions.pods_at(stage) {
            let mut read = match stage {
                Stage::Admission => read_for(&[Phase::Admit], pod).collect_vec(),
                Stage::Scheduling => read_for(&[Phase::Place], pod).collect(),
                _ => DYNAMIC_ADMISSION.map(|kind| (kind, None)).into(),
            };
            if is_answered(cluster, stage, pod) {
                read.retain(|(kind, _)| !DYNAMIC_ADMISSION.contains(kind));
            }
            // A default class that was not read may differ from a priority that the template states.
            let template = cluster.controller_of(&pod.metadata).map(|owner| &owner.spec.template.spec);
            if stage == Stage::Admission
                && template.is_some_and(|spec| spec.priority.is_some() || !spec.preemption_policy.is_empty())
            {
                read.push((Kind::PriorityClass, None));
            }
            if stage == Stage::Eviction {
                read.push((Kind::PodDisruptionBudget, Some(pod.metadata.namespace.clone())));
            }
            if stage == Stage::Scheduling && cluster.mappable_resources(&pod.spec).next().is_some() {
                read.push((Kind::DeviceClass, None));
            }
            needs.extend(read);
        }
    }
    needs.into_iter().unique_with_hasher(FxBuildHasher).collect()
}

/// What an explanation rests on, beyond the admission and scheduling of its pods.
pub fn of_explanation(cluster: &Cluster, scope: &Scope, found: &Explanation) -> Vec<(Need, Bearing)> {
    let in_scope = found.unread.iter().chain(&[Kind::Pod]);
    let mut needs = in_scope.map(|kind| (*kind, scope.namespace.clone())).collect_vec();
    let mut lesser = Vec::new();
    for finding in &found.pods {
        let has_choice = finding.fit.as_ref().is_some_and(|fit| fit.feasible.len() > 1);
        let (phases, bearing): (&[Phase], _) = match finding.verdict {
            Verdict::Starting => (&[Phase::Start], Bearing::Caveat),
            Verdict::Preempts => (&[Phase::Preempt], Bearing::Detail),
            _ => (if has_choice { &[Phase::Score] } else { &[] }, Bearing::Detail),
        };
        lesser.extend(read_for(phases, &finding.pod).chain([(Kind::Node, None)]).map(|need| (need, bearing)));
    }
    if found.unready.iter().flat_map(|one| &one.pods).any(|one| !one.why.is_error && !one.pod.is_ready()) {
        lesser.push(((Kind::Node, None), Bearing::Caveat));
    }
    // Only its owner shows that a pod is missing.
    let is_left_out = |kind: &Kind| *cluster.coverage.reach(*kind) == KindCoverage::AssumedEmpty;
    if scope.subjects.is_empty() && Kind::built_in_workloads().any(|kind| is_left_out(&kind)) {
        let owners = unseen_owners(cluster, scope.all_pods(cluster).map(|pod| &**pod));
        needs.extend(owners.into_iter().filter(|(kind, _)| is_left_out(kind)));
        // A workload that has no pod at all leaves no other trace.
        if !found.blocks() {
            let tops = Kind::built_in_workloads().filter(|kind| {
                !kind.behaviour().only_keeps_replicas() && !kind.behaviour().runs_on_schedule()
            });
            needs.extend(tops.filter(is_left_out).map(|kind| (kind, None)));
        }
    }
    needs.into_iter().map(|need| (need, Bearing::Decisive)).chain(lesser).collect()
}

/// A node has pods of many namespaces, so one list of the whole cluster is quicker than one for each.
pub fn to_drain() -> Vec<Need> {
    to_fetch(Phase::Start, None).collect()
}

/// For a question that moves pods of any namespace.
pub fn to_move_any(cluster: &Cluster) -> Vec<Need> {
    let for_operators = for_operators(cluster.pods.iter().map(|pod| &**pod));
    [to_drain(), to_replace(cluster, &cluster.pods.namespaces().cloned().collect()), for_operators].concat()
}

/// The custom resources that decide what these pods' operators do.
pub fn for_operators<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<Need> {
    let of_pod = |pod: &'a Pod| {
        let kinds = pod.known_operator().into_iter().flat_map(|operator| operator.reads);
        // KubeVirt's own settings are in its namespace, not in that of a machine.
        kinds.map(|&kind| (kind, (kind != Kind::KubeVirt).then(|| pod.metadata.namespace.clone())))
    };
    pods.flat_map(of_pod).unique().collect()
}

/// The owners of all pods in the evicted pods' namespaces, since a budget counts pods on other nodes too.
pub fn to_replace(cluster: &Cluster, namespaces: &BTreeSet<Text>) -> Vec<Need> {
    let limit = MAX_NAMESPACES.min(cluster.pods.namespaces().count() / 2);
    let owners = namespaces.iter().flat_map(|namespace| {
        let pods = cluster.pods.within(namespace).dedup_by(|a, b| a.metadata.has_controller_of(&b.metadata));
        let kinds = pods.flat_map(|pod| owner_kinds(pod)).unique();
        kinds.map(move |kind| (kind, Some(namespace.clone())))
    });
    let custom = custom_workloads(cluster, None).into_iter();
    let owners =
        owners.chain(custom.filter(|(_, home)| home.as_ref().is_some_and(|home| namespaces.contains(home))));
    let owners = owners.into_group_map().into_iter().flat_map(|(kind, homes)| {
        (if homes.len() > limit { vec![None] } else { homes }).into_iter().map(move |home| (kind, home))
    });
    let may_be_placed = |pod: &&Arc<Pod>| !pod.is_bound() || namespaces.contains(&pod.metadata.namespace);
    let are_replicas = |a: &&Arc<Pod>, b: &&Arc<Pod>| {
        Arc::ptr_eq(&a.spec, &b.spec) && a.metadata.has_controller_of(&b.metadata)
    };
    let uses_devices = cluster.pods.iter().filter(may_be_placed).dedup_by(are_replicas).any(|pod| {
        let template = cluster.controller_of(&pod.metadata).map(|owner| &owner.spec.template.spec);
        cluster.may_use_devices(&pod.spec) || template.is_some_and(|spec| cluster.may_use_devices(spec))
    });
    owners.chain(devices(uses_devices)).collect()
}

pub fn to_replace_victims<'a>(cluster: &Cluster, victims: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<Need> {
    let namespaces: BTreeSet<_> = victims.map(|pod| pod.metadata.namespace.clone()).collect();
    let admission = namespaces.iter().flat_map(|namespace| to_fetch(Phase::Start, Some(namespace)));
    let owners = if namespaces.is_empty() { Vec::new() } else { to_replace(cluster, &namespaces) };
    let is_unread = |(kind, home): &Need| match home {
        Some(home) => !cluster.coverage.knows(*kind, home),
        None => !cluster.coverage.knows_all(*kind),
    };
    admission.chain(owners).filter(is_unread).collect()
}

fn owner_kinds(pod: &Pod) -> impl Iterator<Item = Kind> + use<> {
    let direct = pod.metadata.controller_ref().and_then(|owner| owner.known_kind());
    direct.filter(|kind| kind.is_workload()).into_iter().chain(direct.and_then(Kind::parent))
}

/// The kinds of workload that are custom resources, in each namespace where a ReplicaSet belongs to one.
pub fn custom_workloads(objects: &Objects, namespace: Option<&Text>) -> Vec<Need> {
    let sets =
        objects.replica_sets.iter().filter(|set| namespace.is_none_or(|own| set.metadata.namespace == *own));
    let needs = sets.filter_map(|set| {
        let owner = set.metadata.controller()?;
        let kind = Kind::of(&owner.api_version, &owner.kind)
            .filter(|kind| kind.is_workload() && kind.is_custom())?;
        Some((kind, Some(set.metadata.namespace.clone())))
    });
    needs.unique().collect()
}

/// Whether the server kept back a kind that decides whether this pod's replacement runs. Webhooks and policies are
/// left out: only a dry run has the last word on those anyway.
pub fn is_replacement_withheld(cluster: &Cluster, pod: &Pod) -> bool {
    let needs = read_for(&[Phase::Admit, Phase::Place], pod).chain(unseen_owners(cluster, [pod].into_iter()));
    needs.filter(|(kind, _)| !DYNAMIC_ADMISSION.contains(kind)).any(|(kind, home)| {
        matches!(cluster.coverage.reach(kind), KindCoverage::Only { namespaces, gap }
            if *gap != UnreadReason::NotRead && home.is_none_or(|home| !namespaces.contains(&home)))
    })
}

/// For an input whose workloads are in these namespaces.
pub fn to_apply(cluster: &Cluster, namespaces: &BTreeSet<&Text>, objects: &[Object]) -> Vec<Need> {
    let uses_devices = objects.iter().any(|object| match object {
        Object::Pod(pod) => cluster.may_use_devices(&pod.spec),
        other => other.workload().is_some_and(|workload| cluster.may_use_devices(&workload.template().spec)),
    });
    let in_namespaces = namespaces.iter().flat_map(|&home| {
        let workloads = Kind::built_in_workloads().map(|kind| (kind, Some(home.clone())));
        to_fetch(Phase::Start, Some(home)).chain(workloads).chain(custom_workloads(cluster, Some(home)))
    });
    in_namespaces.chain(devices(uses_devices)).collect()
}

/// What can refuse the input's own objects.
pub fn to_store(input: &[Submitted]) -> Vec<Need> {
    let needs =
        input.iter().filter(|submitted| !submitted.target.namespace.is_empty()).flat_map(|submitted| {
            let in_namespace = |kind| (kind, Some(submitted.target.namespace.clone()));
            let mut needs = vec![in_namespace(Kind::ResourceQuota), (Kind::Namespace, None)];
            if matches!(submitted.object, Some(Object::PersistentVolumeClaim(_))) {
                needs.extend([
                    in_namespace(Kind::PersistentVolumeClaim),
                    in_namespace(Kind::LimitRange),
                    (Kind::StorageClass, None),
                ]);
            }
            needs.extend(submitted.names_node_port().then_some((Kind::Service, None)));
            needs
        });
    let adds_default = |submitted: &Submitted| matches!(&submitted.object, Some(Object::PriorityClass(class)) if class.global_default);
    needs.chain(input.iter().any(adds_default).then_some((Kind::PriorityClass, None))).unique().collect()
}

/// Once quotas are read: the kinds that they charge the input for, since an object that exists is paid for.
pub fn to_count(cluster: &Cluster, input: &[Submitted]) -> Vec<Need> {
    let rules = objects::with_rules(cluster, input);
    let charged = input.iter().filter(|submitted| objects::charges(&rules, submitted));
    charged
        .filter_map(|submitted| {
            Some((submitted.target.known_kind()?, Some(submitted.target.namespace.clone())))
        })
        .collect()
}

/// What the placement of these workloads rests on, beyond the admission and scheduling of their pods.
pub fn of_workloads(cluster: &Cluster, results: &[&WorkloadResult]) -> Vec<Need> {
    let mut needs = results.iter().flat_map(|result| read_for(&[Phase::Scale], &result.pod)).collect_vec();
    let applied = results.iter().map(|result| &result.applied.workload.metadata);
    // A Rollout that runs has a ReplicaSet, so that kind is the one that shows whether it is new.
    let telling_kinds = applied.map(|meta| {
        (meta.kind.behaviour().child.filter(|_| meta.kind.is_custom()).unwrap_or(meta.kind), &meta.namespace)
    });
    let unread = telling_kinds.filter(|(kind, home)| !cluster.coverage.knows(*kind, home));
    needs.extend(unread.map(|(kind, home)| (kind, Some(home.clone()))));
    // A Rollout that was not read may have other replicas, or take its template from a workload of the input.
    let workloads = results.iter().map(|result| &result.applied.workload);
    let may_concern_rollout =
        workloads.filter(|workload| workload.kind().is_custom() || workload.behaviour().rolls_replica_sets());
    let homes = may_concern_rollout.map(|workload| &workload.metadata.namespace).unique();
    needs.extend(homes.flat_map(|home| custom_workloads(cluster, Some(home))));
    // A workload that runs already would pass for a new one.
    let homes = results.iter().map(|result| &result.pod.metadata.namespace).unique();
    let owners = unseen_owners(cluster, homes.flat_map(|home| cluster.pods.within(home)).map(|pod| &**pod));
    let kinds = results.iter().map(|result| result.applied.workload.kind()).unique().collect_vec();
    let is_in_input = |kind: Kind| {
        kinds.iter().any(|written| {
            *written == kind
                || (written.behaviour().rolls_replica_sets() && written.behaviour().child == Some(kind))
        })
    };
    needs.extend(owners.into_iter().filter(|(kind, _)| is_in_input(*kind)));
    needs
}

/// The custom resources with which AKS and OpenShift change scheduling and admission, given the other needs.
pub fn of_vendor(objects: &Objects, needs: &[Need]) -> Vec<Need> {
    let has = |kind| needs.iter().any(|(needed, _)| *needed == kind);
    let (places, admits) = (has(Kind::Node), has(Kind::ResourceQuota));
    let kinds = [
        (Kind::SchedulerConfiguration, places && objects.is_aks()),
        (Kind::Scheduler, (places || admits) && objects.is_openshift()),
        (Kind::ClusterResourceQuota, admits && objects.is_openshift()),
    ];
    kinds.into_iter().filter(|(_, is_needed)| *is_needed).map(|(kind, _)| (kind, None)).collect()
}

/// Those of them on which a simulation rests.
pub fn of_vendor_assumptions(cluster: &Cluster, assumptions: &Assumptions) -> Vec<Need> {
    let (admitted, placed) = (assumptions.pods_at(Stage::Admission), assumptions.pods_at(Stage::Scheduling));
    let is_placing = !placed.is_empty() && !cluster.profiles.are_given;
    let stages = [(Kind::ResourceQuota, !admitted.is_empty()), (Kind::Node, is_placing)];
    let stages = stages.into_iter().filter(|(_, is_played)| *is_played).map(|(kind, _)| (kind, None));
    let mut needs = of_vendor(cluster, &stages.collect_vec());
    // A project's admin reads the same quotas under another name.
    let is_applied =
        |pod: &&Pod| cluster.coverage.was_listed(Kind::AppliedClusterResourceQuota, &pod.metadata.namespace);
    needs.retain(|(kind, _)| *kind != Kind::ClusterResourceQuota || !admitted.iter().all(is_applied));
    needs
}

/// The groups of these pods, where those are objects with a queue and a word of their scheduler.
pub fn groups_of<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<Need> {
    let waiting = pods.filter(|pod| !pod.is_bound());
    waiting.filter_map(|pod| Some((pod.group()?.1?, Some(pod.metadata.namespace.clone())))).unique().collect()
}
