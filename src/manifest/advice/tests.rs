use itertools::Itertools;

use super::*;
use crate::{
    cluster::{Coverage, KindCoverage},
    findings::Code,
    manifest::Severity,
    testing,
};

const CLUSTER: &str = "
- {kind: Node, metadata: {name: a, labels: {zone: east, disk: ssd}}}
- {kind: Node, metadata: {name: b, labels: {zone: west}}}
- {kind: Node, metadata: {name: g, labels: {pool: gpu}}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}
- {kind: Node, metadata: {name: s}, spec: {taints: [{key: spot, effect: NoSchedule}]}}
- {kind: Namespace, metadata: {name: shop}}
- {kind: StorageClass, metadata: {name: fast}}
- {kind: PersistentVolume, metadata: {name: disk}, spec: {storageClassName: manual}}
- {kind: ServiceAccount, metadata: {name: runner}}
- {kind: Pod, metadata: {name: db, labels: {app: db}}}
- {kind: Pod, metadata: {name: cache, labels: {app: cache}}}
- {kind: PodDisruptionBudget, metadata: {name: cache}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: cache}}}}
";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn object(api_version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
    )
}

fn web(replicas: usize, pod: &str) -> String {
    let template = format!("{{metadata: {{labels: {{app: web}}}}, spec: {{{pod}}}}}");
    object("apps/v1", "Deployment", "web", &format!("replicas: {replicas}, template: {template}"))
}

fn apart(replicas: usize, key: &str, app: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
    web(replicas, &format!("affinity: {{podAntiAffinity: {{{REQUIRED}: [{term}]}}}}"))
}

fn budget(name: &str, app: &str, bound: &str) -> String {
    let spec = format!("{bound}, selector: {{matchLabels: {{app: {app}}}}}");
    object("policy/v1", "PodDisruptionBudget", name, &spec)
}

fn told(mut file: File, cluster: Option<&Cluster>) -> String {
    let setting = Setting { cluster, namespace: "default", replicas: None, version: Version::NEWEST };
    advise(std::slice::from_mut(&mut file), setting);
    let line = |found: &crate::manifest::Diagnostic| {
        let help = found.help.as_deref().unwrap_or_default();
        format!("{:?} {} {}: {}; {help}", found.severity, found.code, found.path, found.message)
    };
    file.all_diagnostics().map(line).join("\n")
}

fn read(yaml: &str) -> File {
    File::read("input.yaml".into(), yaml.into())
}

/// Each case is a mistake, words of its one finding, and healthy twins.
fn assert_cases(cluster: Option<&Cluster>, cases: Vec<(&str, String, &str, Vec<String>)>) {
    for (code, mistake, words, twins) in cases {
        let found = told(read(&mistake), cluster);
        assert!(
            found.lines().count() == 1 && found.contains(code) && found.contains(words),
            "{mistake}{found}"
        );
        for twin in twins {
            assert_eq!(told(read(&twin), cluster), "", "{twin}");
        }
    }
}

#[test]
fn rules_that_need_no_cluster() {
    let limits = |list: &str| web(1, &format!("containers: [{{resources: {{limits: {{{list}}}}}}}]"));
    let quota = |hard: &str| object("v1", "ResourceQuota", "q", &format!("hard: {{{hard}}}"));
    let range = |item: &str| object("v1", "LimitRange", "r", &format!("limits: [{{{item}}}]"));
    let spread = |more: &str| web(1, &format!("topologySpreadConstraints: [{{topologyKey: zone, {more}}}]"));
    let scaled = "minReplicas: 2, scaleTargetRef: {kind: Deployment, name: web}";
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", scaled);
    let one_of = |replicas, bound| web(replicas, "") + &budget("one", "web", bound);
    let cases = vec![
        (
            "unit-slip",
            limits("memory: 512m"),
            "write 512Mi",
            vec![
                limits("memory: 512Mi, cpu: 500m"),
                limits("memory: 1288490188800m"),
                limits("example.com/gpu-memory: 4000"),
            ],
        ),
        ("unit-slip", limits("cpu: 500"), "write 500m", vec![limits("cpu: 2")]),
        ("unit-slip", quota("requests.memory: 900m"), "900Mi", vec![quota("requests.cpu: 200, memory: 0m")]),
        (
            "unit-slip",
            range("default: {cpu: 200Mi}"),
            "200m",
            vec![range("maxLimitRequestRatio: {memory: 2}")],
        ),
        ("no-selector", spread("maxSkew: 1"), "no effect", vec![spread("labelSelector: {}")]),
        (
            "budget-blocks-drains",
            budget("one", "web", "maxUnavailable: 0"),
            "spec.maxUnavailable",
            vec![budget("one", "web", "minAvailable: 1")],
        ),
        (
            "budget-blocks-drains",
            one_of(1, "minAvailable: 1"),
            "1 pod",
            vec![
                one_of(2, "minAvailable: 1"),
                one_of(0, "minAvailable: 1"),
                one_of(1, "minAvailable: 1") + &autoscaler,
            ],
        ),
        (
            "budget-blocks-drains",
            one_of(3, "minAvailable: 80%"),
            "3 pods",
            vec![one_of(5, "minAvailable: 80%")],
        ),
        (
            "overlapping-budgets",
            one_of(3, "minAvailable: 1") + &budget("two", "web", "minAvailable: 1"),
            "one and two",
            vec![
                one_of(3, "minAvailable: 1") + &budget("two", "db", "minAvailable: 1"),
                one_of(3, "minAvailable: 1") + &budget("one", "web", "minAvailable: 1"),
            ],
        ),
    ];
    assert_cases(None, cases);
}

#[test]
fn rules_that_look_at_the_cluster() {
    let prefers = |value: &str| {
        let term = format!("{{matchExpressions: [{{key: disk, operator: In, values: [{value}]}}]}}");
        web(1, &format!("affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 1, preference: {term}}}]}}}}"))
    };
    let tolerates =
        |key: &str, more: &str| web(1, &format!("tolerations: [{{key: '{key}', operator: Exists}}], {more}"));
    let claim =
        |class: &str| object("v1", "PersistentVolumeClaim", "data", &format!("storageClassName: {class}"));
    let mounts = web(0, "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]");
    let inside =
        |name: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s, namespace: {name}}}}}\n");
    let cases = vec![
        ("unknown-topology-key", apart(2, "az", "web"), "topologyKey: zone", vec![apart(2, "zone", "web")]),
        ("too-few-domains", apart(3, "zone", "web"), "have 2", vec![apart(3, "zone", "db")]),
        (
            "selects-nothing",
            apart(2, "zone", "api"),
            "app=api",
            vec![apart(2, "zone", "api") + &web(1, "").replace("web", "api")],
        ),
        ("Warning unmet-preference", prefers("SSD"), "disk=ssd", vec![prefers("ssd")]),
        ("Note unmet-preference", prefers("tape"), "disk=tape", vec![]),
        (
            "toleration-without-selector",
            tolerates("gpu", ""),
            "pool: \"gpu\"",
            vec![
                tolerates("gpu", "nodeSelector: {pool: gpu}"),
                tolerates("gpu", "containers: [{resources: {limits: {example.com/gpu: 1}}}]"),
                tolerates("gpu", "").replace("Deployment", "DaemonSet"),
                tolerates("", ""),
                tolerates("spot", ""),
                tolerates("unused", ""),
            ],
        ),
        (
            "budget-blocks-drains",
            budget("db", "db", "minAvailable: 1"),
            "1 pod",
            vec![budget("db", "db", "maxUnavailable: 1")],
        ),
        (
            "overlapping-budgets",
            budget("new", "cache", "maxUnavailable: 1"),
            "cache and new",
            vec![budget("cache", "cache", "maxUnavailable: 2")],
        ),
        (
            "Warning missing-reference",
            web(0, "serviceAccountName: runer"),
            "has runner",
            vec![
                web(0, "serviceAccountName: runner"),
                web(0, "serviceAccountName: default, priorityClassName: system-node-critical"),
            ],
        ),
        ("Warning missing-reference", mounts.clone(), "Claim data", vec![mounts + &claim("fast")]),
        ("Warning missing-reference", claim("fsat"), "has fast", vec![claim("manual"), claim("''")]),
        (
            "Error missing-namespace",
            inside("shpo"),
            "has shop",
            vec![inside("shop"), inside("new") + &object("v1", "Namespace", "new", "")],
        ),
    ];
    assert_cases(Some(&testing::cluster(CLUSTER)), cases);
}

#[test]
fn nothing_is_claimed_of_kinds_that_were_not_read() {
    let mut cluster = testing::cluster(CLUSTER);
    let mut coverage = Coverage::default();
    coverage.set(Kind::ServiceAccount, KindCoverage::AssumedEmpty);
    cluster.coverage = coverage.into();
    for yaml in [apart(3, "az", "api"), web(1, "serviceAccountName: x, runtimeClassName: x")] {
        assert_eq!(told(read(&yaml.replace("name: web", "name: web, namespace: new")), Some(&cluster)), "");
    }
}

#[test]
fn a_cause_that_placement_named_is_not_told_again() {
    let cluster = testing::cluster(CLUSTER);
    for (yaml, code, cause, findings) in [
        (apart(3, "zone", "web"), Code::PodsPending, None, 1),
        (web(1, "serviceAccountName: ghost"), Code::PodsRefused, Some(Kind::ServiceAccount), 1),
        (web(1, "serviceAccountName: ghost"), Code::PodsRefused, Some(Kind::ResourceQuota), 2),
    ] {
        let mut file = read(&yaml);
        file.manifests[0]
            .report(Severity::Error, "spec", code, "")
            .objects
            .extend(cause.map(|kind| kind.reference("default", "ghost")));
        assert_eq!(told(file, Some(&cluster)).matches("Error ").count(), findings, "{cause:?}");
    }
}
