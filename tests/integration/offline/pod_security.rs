//! Pod Security and a namespace's node selector, in every command and in both snapshot formats.

use serde_json::{Value, json};

use super::{
    explain,
    placement::{check, running},
};
use crate::support::*;

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const UNSTATED: [&str; 4] = [
    "allowPrivilegeEscalation != false",
    "unrestricted capabilities",
    "runAsNonRoot != true",
    "seccompProfile",
];

fn home() -> Object {
    object("v1", "Namespace", "default")
}

fn enforcing(level: &str) -> Object {
    home().label(ENFORCE, level)
}

fn hardened(workload: Object) -> Object {
    workload
        .pod_spec(json!({"securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}}))
        .container(json!({"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}))
}

fn refusal(run: &Run) -> Value {
    let report = run.json();
    items(&report["diagnostics"]).iter().find_map(|found| found.get("refusal").cloned()).unwrap_or_default()
}

/// A cluster in which `web` runs on node a, under this namespace.
fn cluster(web: &Object, namespace: Object) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list(running(web, &["a"]).into_iter().chain([namespace])).to_string());
    sandbox
}

#[test]
fn each_check_applies_at_its_level_and_version() {
    let web = || hardened(deployment("web", 1));
    let context = |fields: Value| web().container(json!({"securityContext": fields}));
    let sysctl =
        |name| web().pod_spec(json!({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}));
    let host_path = web().pod_spec(json!({"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}));
    let nfs = web().pod_spec(json!({"volumes": [{"name": "data", "nfs": {"server": "nas", "path": "/"}}]}));
    let probe = web().container(json!({"readinessProbe": {"tcpSocket": {"host": "db", "port": 1}}}));
    let network =
        web().pod_spec(json!({"hostNetwork": true})).container(json!({"ports": [{"containerPort": 80}]}));
    let windows = deployment("web", 1)
        .pod_spec(json!({"os": {"name": "windows"}, "securityContext": {"runAsNonRoot": true}}));
    let cases: [(&str, &str, Object, &[&str]); 19] = [
        ("privileged", "latest", host_path.clone(), &[]),
        ("baseline", "latest", deployment("web", 1), &[]),
        ("restricted", "latest", deployment("web", 1), &UNSTATED),
        ("restricted", "latest", web(), &[]),
        ("restricted", "latest", windows, &[]),
        ("baseline", "latest", host_path.clone(), &["hostPath volumes"]),
        ("restricted", "latest", host_path, &["restricted volume types"]),
        ("baseline", "latest", nfs.clone(), &[]),
        ("restricted", "latest", nfs, &["restricted volume types"]),
        ("baseline", "latest", network, &["host namespaces", "hostPort"]),
        ("baseline", "v1.33", probe.clone(), &[]),
        ("baseline", "v1.34", probe, &["probe or lifecycle host"]),
        ("baseline", "v1.31", sysctl("net.ipv4.tcp_rmem"), &["forbidden sysctls"]),
        ("baseline", "v1.32", sysctl("net.ipv4.tcp_rmem"), &[]),
        ("restricted", "v1.22", context(json!({"runAsUser": 0})), &[]),
        ("restricted", "v1.23", context(json!({"runAsUser": 0})), &["runAsUser=0"]),
        (
            "baseline",
            "latest",
            context(json!({"capabilities": {"add": ["NET_RAW"]}})),
            &["non-default capabilities"],
        ),
        ("baseline", "latest", context(json!({"seLinuxOptions": {"type": "spc_t"}})), &["seLinuxOptions"]),
        (
            "baseline",
            "latest",
            context(json!({"appArmorProfile": {"type": "Unconfined"}})),
            &["forbidden AppArmor profile"],
        ),
    ];
    for (level, version, workload, checks) in cases {
        let namespace = enforcing(level).label(&format!("{ENFORCE}-version"), version);
        let run = check(&[], &[namespace, workload], "-o json").exits((!checks.is_empty()).into());
        let want = json!({"rule": "PodSecurity", "at": "pod", "checks": checks});
        assert_eq!(
            refusal(&run),
            if checks.is_empty() { Value::Null } else { want },
            "{level}:{version} {run}"
        );
    }
}

#[test]
fn a_bare_pod_is_refused_itself_and_an_apply_keeps_the_live_label() {
    let input = [home().label("team", "blue"), pod("debug").pod_spec(json!({"hostPID": true}))];
    let run = check(&[node("a"), enforcing("baseline")], &input, "-o json").exits(1);
    assert_eq!(refusal(&run), json!({"rule": "PodSecurity", "at": "object", "checks": ["host namespaces"]}));
    assert_eq!(run.json()["diagnostics"][0]["object"]["namespace"], "default");
    assert_eq!(run.json()["workloads"][0]["fixes"], json!([]));
}

#[test]
fn a_namespace_with_an_unknown_level_or_version_is_invalid() {
    check(&[], &[enforcing("restriced")], "").exits(1).prints(&["did you mean restricted?"]);
    check(&[], &[home().label(&format!("{ENFORCE}-version"), "1.30")], "").exits(1).prints(&["v1.34"]);
}

#[test]
fn the_fix_passes_and_keeps_the_rest_of_the_context() {
    let mut web =
        deployment("web", 2).container(json!({"securityContext": {"readOnlyRootFilesystem": true}}));
    let report = check(&[], &[enforcing("restricted"), web.clone()], "-o json").exits(1).json();
    let patch = report["workloads"][0]["fixes"][0]["changes"][0]["patch"].clone();
    json_patch::patch(&mut web.0, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
    assert_eq!(
        web.0["spec"]["template"]["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"],
        true
    );
    check(&[], &[enforcing("restricted"), web], "").exits(0);
}

#[test]
fn explain_needs_no_event_to_see_it() {
    let objects = running(&deployment("web", 2), &["a"]).into_iter().chain([enforcing("restricted")]);
    let report = explain(objects, "-o json").exits(1).json();
    assert_eq!(rules(&report["workloads"][0]), ["PodSecurity"]);
    assert!(text(&report["workloads"][0]["fixes"][0]["summary"]).contains("runAsNonRoot: true"), "{report}");
}

#[test]
fn a_drain_strands_a_pod_that_predates_the_level_and_a_saved_snapshot_knows() {
    for (web, verdict) in [(deployment("web", 1), "strands"), (hardened(deployment("web", 1)), "completes")] {
        let sandbox = cluster(&web, enforcing("restricted"));
        sandbox.placement("snapshot saved.json --snapshot cluster.json").exits(0);
        assert!(sandbox.read("saved.json").contains("\"formatVersion\":3"));
        for file in ["cluster.json", "saved.json"] {
            let run = sandbox.placement(&format!("drain-simulate a --snapshot {file} -o json"));
            assert_eq!(run.json()["verdict"], verdict, "{run}");
        }
    }
}

#[test]
fn what_a_webhook_gave_the_running_pod_counts() {
    let injected = |one: Object| if one.0["kind"] == "Pod" { hardened(one) } else { one };
    let objects = running(&deployment("web", 1), &["a"]).into_iter().map(injected);
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list(objects.chain([enforcing("restricted")])).to_string());
    sandbox.placement("drain-simulate a --snapshot cluster.json").exits(0);
}

#[test]
fn format_1_neither_refuses_nor_passes_its_own_pods_but_judges_a_manifest() {
    let sandbox = cluster(&deployment("web", 1), enforcing("restricted"));
    let saved = sandbox.placement("snapshot --snapshot cluster.json").exits(0).stdout;
    sandbox.write("old.json", saved.replace("\"formatVersion\":3", "\"formatVersion\":1"));
    sandbox.placement("snapshot again.json --snapshot old.json").exits(0);
    for file in ["old.json", "again.json"] {
        let run = sandbox.placement(&format!("drain-simulate a --snapshot {file}"));
        run.exits(0)
            .prints(&["Pod Security level of namespace default", "the snapshot has no securityContext"]);
    }
    sandbox.write("api.yaml", documents([deployment("api", 1)]));
    let run = sandbox.placement("check-manifest api.yaml --snapshot old.json -o json").exits(1);
    assert_eq!(refusal(&run)["checks"], json!(UNSTATED));
}

#[test]
fn a_namespace_selector_applies_once_a_pod_shows_that_the_plugin_is_on() {
    let annotations = json!({"scheduler.alpha.kubernetes.io/node-selector": "pool=apps"});
    let namespace = home().with(json!({"metadata": {"annotations": annotations}}));
    let plain: Vec<_> = running(&deployment("web", 1), &["a"]).into_iter().chain([namespace]).collect();
    let select = |one: Object, pool: &str| one.pod_spec(json!({"nodeSelector": {"pool": pool}}));
    let shown: Vec<_> = plain
        .iter()
        .cloned()
        .map(|one| if one.0["kind"] == "Pod" { select(one, "apps") } else { one })
        .collect();
    let api = [deployment("api", 1)];
    check(&plain, &api, "").exits(0).prints(&["the node selector of namespace default"]);
    check(&shown, &api, "").exits(1).prints(&["pool=apps", "namespace default adds that"]);
    let report = check(&shown, &[select(deployment("api", 1), "db")], "-o json").exits(1).json();
    assert_eq!(rules(&report["workloads"][0]), ["PodNodeSelector"]);
}
