use super::*;
use crate::model::{Condition, Object};
use crate::{
    simulation::Input,
    testing::{cluster, generated_clusters, object},
};

const APART: &str = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                     [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: a}}}]}}";
const ONE_BY_ONE: &str = "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";
const DISK: &str = "volumes: [{name: d, persistentVolumeClaim: {claimName: d}}]";
const STORAGE: &str = "- {kind: PersistentVolume, metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], csi: {driver: x, volumeHandle: v}}}
- {kind: PersistentVolumeClaim, metadata: {name: d, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: v}}";

fn workload(kind: &str, name: &str, revision: u8, fields: &str, pod: &str) -> Object {
    let containers = "containers: [{name: app, resources: {requests: {cpu: 1}}}]";
    let yaml = format!(
        "{{kind: {kind}, metadata: {{name: {name}, annotations: {{kubectl-placement/template-digest: r{revision}}}}},
          spec: {{template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{{containers}, {pod}}}}}, {fields}}}}}"
    );
    object(&serde_yaml::from_str(&yaml).unwrap())
}

fn two_nodes(objects: &str) -> Cluster {
    cluster(&format!(
        "- {{kind: Node, metadata: {{name: n1}}}}\n- {{kind: Node, metadata: {{name: n2}}}}\n{objects}"
    ))
}

fn applied(cluster: &Cluster, objects: Vec<Object>) -> Vec<WorkloadResult> {
    apply(cluster, &Input { objects, ..Input::default() })
}

/// The outcome of a second revision, once the first has been rolled out.
fn second_revision(objects: &str, kind: &str, fields: &str, pod: &str) -> WorkloadResult {
    let empty = two_nodes(objects);
    let first = applied(&empty, vec![workload(kind, "a", 1, fields, pod)]).remove(0);
    let second = applied(
        &judge(&Simulation::new(&empty), &first.applied).1.cluster,
        vec![workload(kind, "a", 2, fields, pod)],
    )
    .remove(0);
    assert_eq!(first.next_rollout.unwrap().verdict, second.rollout.verdict, "the warning came true");
    second
}

#[test]
fn rollouts_are_played_step_by_step() {
    use Verdict::*;
    let quota = |pods: u8| format!("- {{kind: ResourceQuota, spec: {{hard: {{pods: {pods}}}}}}}");
    let two = format!("replicas: 2, {ONE_BY_ONE}");
    let surging = "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";
    let cases = [
        ("room for all", String::new(), "Deployment", two.as_str(), "", Completes, 4),
        ("quota for one more", quota(3), "Deployment", &two, "", Delayed, 3),
        ("quota for no more", quota(2), "Deployment", &two, "", Stuck, 2),
        (
            "Recreate needs no room",
            quota(2),
            "Deployment",
            "replicas: 2, strategy: {type: Recreate}",
            "",
            Completes,
            2,
        ),
        ("one on every node", String::new(), "Deployment", &two, APART, Stuck, 3),
        (
            "one may be down",
            String::new(),
            "Deployment",
            "replicas: 2, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}",
            APART,
            Delayed,
            3,
        ),
        ("a disk for one node", STORAGE.into(), "Deployment", "replicas: 1", DISK, Stuck, 2),
        ("a StatefulSet", quota(2), "StatefulSet", "replicas: 2", APART, Completes, 2),
        ("a DaemonSet", String::new(), "DaemonSet", "", APART, Completes, 2),
        ("a surging DaemonSet", String::new(), "DaemonSet", surging, APART, Stuck, 3),
    ];
    for (name, objects, kind, fields, pod, verdict, peak) in cases {
        let WorkloadResult { rollout, placed, replicas, .. } = second_revision(&objects, kind, fields, pod);
        assert_eq!((rollout.verdict, rollout.peak_pods, placed), (verdict, peak, replicas), "{name}");
    }
}

#[test]
fn the_quota_that_avoids_the_wait_is_exact() {
    let quota = "- {kind: ResourceQuota, spec: {hard: {requests.cpu: 3, pods: 9}}}";
    let needed =
        second_revision(quota, "Deployment", &format!("replicas: 2, {ONE_BY_ONE}"), "").rollout.quota_needed;
    assert_eq!(
        needed.iter().map(|need| format!("{} {}", need.resource, need.needed)).collect::<Vec<_>>(),
        ["requests.cpu 4"]
    );
}

#[test]
fn workloads_share_the_room() {
    let placed = |counts: [u8; 2]| {
        let objects = ["a", "b"]
            .iter()
            .zip(counts)
            .map(|(name, n)| workload("Deployment", name, 1, &format!("replicas: {n}"), ""));
        let outcomes = applied(&two_nodes(""), objects.collect());
        outcomes
            .iter()
            .map(|outcome| (outcome.placed, outcome.headroom.as_ref().unwrap().count))
            .collect::<Vec<_>>()
    };
    assert_eq!(placed([5, 5]), [(5, 0), (3, 0)]);
    assert_eq!(placed([2, 3]), [(2, 3), (3, 3)]);
}

#[test]
fn a_stateful_set_waits_for_a_broken_old_pod() {
    let set = |revision| vec![workload("StatefulSet", "a", revision, "replicas: 2", "")];
    let mut cluster =
        judge(&Simulation::new(&two_nodes("")), &applied(&two_nodes(""), set(1))[0].applied).1.cluster;
    let mut first = Pod::clone(cluster.pods.get("default", "a-0").unwrap());
    first.status.conditions = [Condition::ready("False")].into();
    cluster.put_pod(first);
    assert_eq!(applied(&cluster, set(2))[0].rollout.verdict, Verdict::Stuck);
}

#[test]
fn headroom_by_arithmetic_is_what_fits_one_by_one() {
    let mut counts = std::collections::BTreeSet::new();
    for (cluster, yaml) in generated_clusters() {
        for set in cluster.replica_sets.iter().filter_map(|set| set.to_object()) {
            let applied = AppliedWorkload::unchanged(&cluster, &set).unwrap();
            let (result, after) = judge(&Simulation::new(&cluster), &applied);
            if let (None, Some(count)) = (&result.shortfall, headroom::by_arithmetic(&after.cluster, &result))
            {
                let slow = headroom::one_by_one(&after.cluster, &result, 40, None).0;
                assert_eq!(count, slow, "{} in\n{yaml}", applied.name().name);
                counts.insert(count);
            }
        }
    }
    assert!(counts.len() > 4, "{counts:?}");
}

#[test]
fn a_daemon_set_rolls_the_same_when_only_its_front_is_looked_at() {
    let nodes: String = (3..12).map(|n| format!("- {{kind: Node, metadata: {{name: n{n}}}}}\n")).collect();
    let crowded = "- {kind: Pod, spec: {nodeName: n7, containers: [{resources: {requests: {cpu: 2500m}}}]}, status: {phase: Running}}\n";
    let mut verdicts = Vec::new();
    for bounds in [
        "maxUnavailable: 1",
        "maxUnavailable: 30%",
        "maxSurge: 1, maxUnavailable: 0",
        "maxSurge: 3, maxUnavailable: 0",
    ] {
        let fields = format!("updateStrategy: {{rollingUpdate: {{{bounds}}}}}");
        let empty = two_nodes(&format!("{nodes}{crowded}"));
        let first = applied(&empty, vec![workload("DaemonSet", "a", 1, &fields, "")]).remove(0);
        let mut running = judge(&Simulation::new(&empty), &first.applied).1.cluster;
        let [fast, exact] =
            [crate::limits::Limits::default(), crate::limits::Limits::exact()].map(|limits| {
                running.limits = limits.into();
                let rollout =
                    applied(&running, vec![workload("DaemonSet", "a", 2, &fields, "")]).remove(0).rollout;
                (rollout.verdict, rollout.peak_pods, rollout.frames)
            });
        assert_eq!(fast, exact, "{bounds}");
        verdicts.push(fast.0);
    }
    assert_eq!(verdicts, [Verdict::Completes, Verdict::Completes, Verdict::Stuck, Verdict::Stuck]);
}
