//! Workloads that are short of pods, and what keeps those pods from being created.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use crate::{
    admission::{self, Bounded, Refusal, Standing},
    cluster::Cluster,
    model::{Condition, Kind, Phase, Pod, PodCount, Ref, Workload},
    workloads::{self, PodSlot, controller},
};

#[derive(Clone, Debug)]
pub struct Shortfall {
    /// The top owner.
    pub owner: Ref,
    /// What creates the pods.
    pub pod_owner: Arc<Workload>,
    pub wanted: usize,
    pub missing: usize,
    /// The next pod, as admission would leave it.
    pub pod: Pod,
    pub refusals: Vec<Refusal>,
}

fn own_pods<'a>(cluster: &'a Cluster, workload: &Workload) -> &'a [Arc<Pod>] {
    cluster.pod_index.owned_by(&workload.metadata.reference())
}

fn count(figure: i32) -> usize {
    figure.max(0) as usize
}

fn status_is_current(workload: &Workload) -> bool {
    workload.status.observed_generation >= workload.metadata.generation.max(1)
}

pub(super) fn wanted_pods(cluster: &Cluster, workload: &Workload) -> usize {
    let trusts_status = status_is_current(workload) || !cluster.coverage.knows_all(Kind::Node);
    if workload.behaviour().runs_on_each_node() && trusts_status {
        return count(workload.status.desired_number_scheduled);
    }
    controller(workload).desired_pods(cluster, workload)
}

/// How many pods a controller should have created by now, and has not.
pub fn missing_pods(cluster: &Cluster, workload: &Arc<Workload>) -> usize {
    if workload.metadata.is_terminating() || workload.behaviour().runs_on_schedule() {
        return 0;
    }
    let (wanted, pods) = (wanted_pods(cluster, workload), own_pods(cluster, workload));
    let sees_pods = cluster.coverage.was_listed(Kind::Pod, &workload.metadata.namespace);
    // A pod that has ended fills no slot, except while its controller waits for it to be gone.
    let admitted = || {
        pods.iter().filter(|pod| !pod.is_finished() || (pod.metadata.is_terminating() && !pod.is_rejected()))
    };
    let (behaviour, status) = (workload.behaviour(), &workload.status);
    let present = match behaviour.count {
        _ if behaviour.rolls_replica_sets() => match workload.replica_set_failure() {
            Some(_) => 0,
            // Its ReplicaSets speak for it, where they are known.
            None if cluster.replica_sets_of(workload).next().is_some()
                || recorded(cluster, workload).is_none() =>
            {
                wanted
            }
            None => count(status.replicas),
        },
        PodCount::Parallelism if !sees_pods && recorded(cluster, workload).is_none() => wanted,
        PodCount::OnePerNode if !sees_pods => count(status.current_number_scheduled),
        _ if !sees_pods => count(status.replicas),
        PodCount::OnePerNode => admitted().filter_map(|pod| pod.daemon_node()).unique().count(),
        PodCount::Parallelism => return missing_job_pods(cluster, workload, pods),
        _ if !behaviour.numbers_pods => pods.iter().filter(|pod| pod.is_active()).count(),
        // A Pending pod is explained on its own, and one that is leaving on time holds nothing up for long.
        _ if awaited_pod(cluster, workload)
            .is_some_and(|pod| pod.is_pending() || (!pod.is_active() && !cluster.is_overdue(pod)))
            && admitted().count() == pods.len() =>
        {
            wanted
        }
        _ => admitted().filter_map(|pod| pod.ordinal()).filter(|at| workload.ordinals().contains(at)).count(),
    };
    wanted.saturating_sub(present)
}

fn missing_job_pods(cluster: &Cluster, job: &Workload, pods: &[Arc<Pod>]) -> usize {
    let in_phase = |phase: Phase| pods.iter().filter(move |pod| pod.status.phase == phase).count();
    let between_retries = job.status.failed > 0 || in_phase(Phase::Failed) > 0;
    if between_retries && recorded(cluster, job).is_none() {
        return 0;
    }
    // The status lags behind pods that have just succeeded.
    let uncounted = in_phase(Phase::Succeeded).saturating_sub(count(job.status.succeeded));
    job.job_pods().saturating_sub(uncounted + pods.iter().filter(|pod| !pod.is_finished()).count())
}

fn next_slot(cluster: &Cluster, workload: &Workload) -> PodSlot {
    controller(workload).free_slots(cluster, workload).next().unwrap_or(PodSlot::Generated)
}

/// The pod that an OrderedReady StatefulSet waits for before it fills its first gap.
fn awaited_pod<'a>(cluster: &'a Cluster, workload: &Workload) -> Option<&'a Arc<Pod>> {
    let awaited = controller(workload).awaited_pod(cluster, workload, &next_slot(cluster, workload))?;
    cluster.pods.get(&awaited.namespace, &awaited.name)
}

/// The controller's own last word on why it could not create.
pub(super) fn recorded(cluster: &Cluster, workload: &Workload) -> Option<Refusal> {
    let failure = Condition::find(&workload.status.conditions, "ReplicaFailure")
        .filter(|failure| failure.status == "True" && failure.reason != "FailedDelete");
    let condition = workload
        .replica_set_failure()
        .or(failure)
        .map(|failure| (failure.last_transition_time, &failure.message));
    let event = cluster.latest_event(&workload.metadata, |event| event.reason == "FailedCreate");
    // A condition keeps its first message while the cause changes, so on a tie the event wins.
    let (time, message) = condition
        .into_iter()
        .chain(event.map(|event| (event.time(), &event.message)))
        .max_by_key(|(time, _)| *time)?;
    Some(Refusal::recorded(message, time, Standing::Reported))
}

/// One entry for each top owner that is short of pods.
pub fn shortfalls(cluster: &Cluster, workloads: &[&Arc<Workload>]) -> Vec<Shortfall> {
    let mut by_owner = BTreeMap::<_, Vec<Shortfall>>::new();
    for found in workloads.iter().filter_map(|workload| shortfall(cluster, workload)) {
        let Ref { namespace, name, kind, .. } = found.owner.clone();
        by_owner.entry((namespace, name, kind)).or_default().push(found);
    }
    let merged = by_owner.into_values().filter_map(|parts| {
        // A Deployment's own entry already covers all its replicas.
        if let Some(whole) = parts.iter().find(|part| part.pod_owner.behaviour().rolls_replica_sets()) {
            return Some(whole.clone());
        }
        let (wanted, missing) =
            parts.iter().fold((0, 0), |sum, part| (sum.0 + part.wanted, sum.1 + part.missing));
        let newest = parts.into_iter().max_by_key(|part| {
            (part.is_explained(), part.pod_owner.revision(), part.pod_owner.metadata.creation_timestamp)
        })?;
        let deployment =
            cluster.workload(&newest.owner).filter(|owner| owner.behaviour().rolls_replica_sets());
        Some(Shortfall {
            wanted: deployment.map_or(wanted, |owner| owner.replicas().max(missing)),
            missing,
            ..newest
        })
    });
    merged.collect()
}

/// Whether a computed refusal names every check that a quoted one does.
fn covers(computed: &Refusal, quoted: &Refusal) -> bool {
    let both = computed.checks().zip(quoted.checks()).filter(|_| computed.rule() == quoted.rule());
    both.is_some_and(|(found, said)| said.iter().all(|check| found.contains(check)))
        || (matches!(computed, Refusal::DeadWebhook(_)) && computed.rule() == quoted.rule())
}

fn shortfall(cluster: &Cluster, workload: &Arc<Workload>) -> Option<Shortfall> {
    let missing = Some(missing_pods(cluster, workload)).filter(|missing| *missing > 0)?;
    let namespace = &workload.metadata.namespace;
    let pod = workloads::next_pod(cluster, workload, &next_slot(cluster, workload));
    let claims = workloads::stateful_claims(cluster, Some(workload), &pod);
    let (pod, mut refusals) = admission::admit(cluster, pod, &claims, missing);
    if let Some(awaited) = awaited_pod(cluster, workload) {
        refusals.insert(0, Refusal::BehindUnreadyPod { pod: awaited.metadata.reference() });
    }
    let rejecting = own_pods(cluster, workload).iter().filter(|pod| pod.is_rejected()).map(|pod| &pod.node);
    let rejections =
        rejecting.unique().filter_map(|node| cluster.rejections(&workload.metadata.reference(), node));
    refusals.extend(rejections.max_by_key(|found| found.count).map(|found| Refusal::Kubelet(found.into())));
    let set = workload.replica_set_failure().and_then(|_| workloads::next_child(cluster, workload, false));
    let no_set = admission::check_objects(cluster, set.as_slice());
    let quoted =
        recorded(cluster, workload).filter(|quoted| no_set.is_empty() || quoted.rule() != "ResourceQuota");
    refusals.extend(no_set.into_iter().map(Refusal::QuotaExceeded));
    let is_news = |quoted: &Refusal| !refusals.iter().any(|found| covers(found, quoted));
    if let Some(mut quoted) = quoted.filter(is_news) {
        let simulated = quoted.simulated_from().filter(|_| workload.replica_set_failure().is_none());
        let Refusal::Recorded { rule, standing, .. } = &mut quoted else { return None };
        if (simulated.is_none() && *rule != admission::policy::RULE)
            || refusals.iter().all(|found| found.rule() != *rule)
        {
            if simulated.is_some_and(|kind| cluster.coverage.was_listed(kind, namespace)) {
                *standing = Standing::LiftedInSimulation;
            }
            refusals.push(quoted);
        }
    }
    let owner = cluster.top_owner(&pod.metadata)?;
    Some(Shortfall {
        owner,
        pod_owner: workload.clone(),
        wanted: wanted_pods(cluster, workload),
        missing,
        pod,
        refusals,
    })
}

/// Whether a refusal says that the very next pod would be turned down, which a dry run puts to the test.
fn stops_next_pod(refusal: &Refusal) -> bool {
    match refusal {
        Refusal::QuotaExceeded(exceeded) => exceeded.charged == Kind::Pod && exceeded.admitted() == 0,
        Refusal::OutOfRange(out) => !matches!(out.subject, Bounded::Claim(_)),
        Refusal::BehindUnreadyPod { .. } | Refusal::Kubelet(_) | Refusal::Suspended(_) => false,
        Refusal::Recorded { message, .. } => {
            !["replica set", "Error creating job", "create Claim", "failed to create PVC"]
                .iter()
                .any(|other| message.contains(other))
        }
        _ => true,
    }
}

impl Shortfall {
    /// Takes in the server's answer to a dry-run create of the next pod: its refusal, or none if it accepted.
    pub fn record_dry_run(&mut self, cluster: &Cluster, refusal: Option<String>) {
        let Some(message) = refusal else {
            self.refusals.retain_mut(|earlier| match (stops_next_pod(earlier), earlier) {
                (true, Refusal::Recorded { standing, .. }) => {
                    *standing = Standing::LiftedInDryRun;
                    true
                }
                (disproved, _) => !disproved,
            });
            return;
        };
        let fresh = Refusal::recorded(&message, Some(cluster.now), Standing::Confirmed);
        let same = |earlier: &Refusal| earlier.rule() == fresh.rule() && stops_next_pod(earlier);
        self.refusals.retain(|earlier| !(same(earlier) && matches!(earlier, Refusal::Recorded { .. })));
        if !self.refusals.iter().any(same) {
            self.refusals.push(fresh);
        }
    }

    pub fn is_explained(&self) -> bool {
        !self.refusals.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::cluster;

    const READY: &str = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}";

    fn owned(kind: &str, name: &str, fields: &str) -> String {
        let group = if kind == "Job" { "batch" } else { "apps" };
        let owner = format!("{{apiVersion: {group}/v1, kind: {kind}, name: subject, controller: true}}");
        format!("{{kind: Pod, metadata: {{name: {name}, ownerReferences: [{owner}]}}, {fields}}}")
    }

    fn refused(message: &str) -> String {
        let failure = format!("{{type: ReplicaFailure, status: 'True', message: '{message}'}}");
        format!("{{kind: ReplicaSet, status: {{conditions: [{failure}]}}}}")
    }

    fn found(cluster: &Cluster) -> Vec<Shortfall> {
        let workloads = Kind::WORKLOADS.iter().flat_map(|kind| cluster.workloads(*kind).unwrap().iter());
        shortfalls(cluster, &workloads.collect_vec())
    }

    fn summary(shortfall: &Shortfall) -> String {
        let rules = shortfall.refusals.iter().map(|refusal| match refusal {
            Refusal::Recorded { rule, standing, .. } => format!("{rule} {standing:?}"),
            simulated => simulated.rule().into(),
        });
        format!("{}/{} [{}]", shortfall.missing, shortfall.wanted, rules.format(", "))
    }

    #[test]
    fn counts_and_explains_missing_pods() {
        let set = |fields| {
            format!(
                "{{kind: StatefulSet, spec: {{replicas: 3}}}}, {}",
                owned("StatefulSet", "subject-0", fields)
            )
        };
        let quota = |hard: &str| format!("{{kind: ResourceQuota, spec: {{hard: {{{hard}}}}}}}");
        let meshed =
            owned("ReplicaSet", "a", "spec: {containers: [{name: proxy, resources: {requests: {cpu: 1}}}]}");
        let claims = "{kind: StatefulSet, spec: {replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: ssd}}]}}";
        let nodes = "{kind: Node, metadata: {name: a}}, {kind: Node, metadata: {name: b}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}";
        let no_set = "{kind: Deployment, status: {conditions: [{type: Progressing, reason: ReplicaSetCreateError, message: 'Failed to create new replica set: exceeded quota: team'}]}}";
        for (name, objects, want) in [
            ("a suspended Job", "{kind: Job, spec: {suspend: true}}".into(), ""),
            ("a Job between retries", "{kind: Job, status: {failed: 1}}".into(), ""),
            (
                "a Job that has just succeeded",
                format!("{{kind: Job}}, {}", owned("Job", "a", "status: {phase: Succeeded}")),
                "",
            ),
            ("behind a Pending pod", set("status: {phase: Pending}"), ""),
            ("behind an unready pod", set("status: {phase: Running}"), "2/3 [StatefulSet]"),
            ("behind nothing", set(READY), "2/3 []"),
            ("a DaemonSet without status", format!("{{kind: DaemonSet}}, {nodes}"), "1/1 []"),
            (
                "an injected sidecar",
                format!("{{kind: ReplicaSet, spec: {{replicas: 2}}}}, {meshed}, {}", quota("cpu: 1500m")),
                "1/2 [ResourceQuota]",
            ),
            (
                "claims of a class",
                format!("{claims}, {}", quota("ssd.storageclass.storage.k8s.io/persistentvolumeclaims: 1")),
                "2/2 [ResourceQuota]",
            ),
            (
                "simulated and recorded",
                format!("{}, {}", refused("exceeded quota: team"), quota("pods: 0")),
                "1/1 [ResourceQuota]",
            ),
            (
                "a quota since raised",
                refused("exceeded quota: team"),
                "1/1 [ResourceQuota LiftedInSimulation]",
            ),
            (
                "a scoped quota is needed",
                refused(admission::NEEDS_SCOPED_QUOTA),
                "1/1 [ResourceQuota Reported]",
            ),
            ("no ReplicaSet", no_set.into(), "1/1 [ResourceQuota Reported]"),
        ] {
            assert_eq!(
                found(&cluster(&format!("[{objects}]"))).iter().map(summary).join("; "),
                want,
                "{name}"
            );
        }
    }

    #[test]
    fn a_dry_run_has_the_last_word() {
        let cluster = cluster(&format!("[{}]", refused("violates PodSecurity")));
        for (answer, want) in [
            (None, "1/1 [PodSecurity LiftedInDryRun]"),
            (Some("violates PodSecurity".into()), "1/1 [PodSecurity Confirmed]"),
        ] {
            let mut shortfall = found(&cluster).remove(0);
            shortfall.record_dry_run(&cluster, answer);
            assert_eq!(summary(&shortfall), want);
        }
    }
}
