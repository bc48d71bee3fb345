//! Times the plugin on generated clusters and manifests, beside a baseline from the same run.
//!
//! `cargo bench`, or `cargo bench -- NODES` for another size than 5,000. Needs GNU time for peak memory.

use std::{
    env,
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use serde::Deserialize;
use serde_json::{Value, json};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-placement");
const RUNS: usize = 3;
const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const MANIFESTS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// A fifth of the workloads has anti-affinity and a fifth a spread; one pod per five nodes is stuck.
    Mixed,
    AllApart,
    /// As `Mixed`, with as many Pending replicas of one Deployment as there are nodes.
    Flooded,
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [mode, file] = &arguments[..] {
        return baseline(mode, file);
    }
    let nodes = arguments.first().map_or(5000, |count| count.parse().expect("a number of nodes"));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    println!("| Work | Seconds | Peak MB | Baseline seconds | Ratio |\n| --- | --- | --- | --- | --- |");
    let drain = "drain-simulate node-1 --ignore-daemonsets --snapshot";
    for (shape, nodes, about, commands) in [
        (Shape::Mixed, nodes, "", &["explain -A --snapshot", drain][..]),
        (
            Shape::Mixed,
            nodes / 5,
            "",
            &[
                "drain-simulate --each --ignore-daemonsets --snapshot",
                "audit -A --snapshot",
                "shrink --snapshot",
            ],
        ),
        (Shape::AllApart, nodes, ", every pod under anti-affinity", &["explain -A --snapshot", drain]),
        (Shape::Flooded, nodes, ", as many Pending replicas", &["explain -A --snapshot"]),
    ] {
        write_cluster(&file, nodes, shape);
        commands.iter().for_each(|command| compare(command, &format!("{nodes} nodes{about}"), "json", &file));
    }
    let documents = (0..MANIFESTS).map(|n| {
        serde_yaml::to_string(&workload("Deployment", &format!("app-{n}"), n, 2, template(n, json!({}))))
            .unwrap()
    });
    fs::write(&file, documents.collect::<Vec<_>>().join("---\n")).unwrap();
    compare("check-manifest --offline", &format!("one file of {MANIFESTS} Deployments"), "yaml", &file);
}

/// Merely parses the file, one generic tree per object.
fn baseline(mode: &str, file: &str) {
    let text = fs::read_to_string(file).unwrap();
    let objects = match mode {
        "json" => {
            let list: std::collections::HashMap<&str, &serde_json::value::RawValue> =
                serde_json::from_str(&text).unwrap();
            let items: Vec<&serde_json::value::RawValue> = serde_json::from_str(list["items"].get()).unwrap();
            items.iter().filter(|item| serde_json::from_str::<Value>(item.get()).is_ok()).count()
        }
        _ => serde_yaml::Deserializer::from_str(&text)
            .filter_map(|document| Value::deserialize(document).ok())
            .count(),
    };
    assert!(objects > 0);
}

fn compare(command: &str, about: &str, baseline: &str, file: &Path) {
    let this = env::current_exe().unwrap();
    let runs: Vec<_> = (0..RUNS)
        .map(|_| (measure(Path::new(PLUGIN), command, file), measure(&this, baseline, file).0))
        .collect();
    let median = |mut seconds: Vec<f64>| *seconds.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1;
    let (ours, theirs) =
        (median(runs.iter().map(|run| run.0.0).collect()), median(runs.iter().map(|run| run.1).collect()));
    let megabytes = runs.iter().map(|run| run.0.1).max().unwrap() / 1024;
    let name = command.trim_end_matches(" --snapshot").replace(" --ignore-daemonsets", "");
    println!("| `{name}`, {about} | {ours:.2} | {megabytes} | {theirs:.2} | {:.2} |", ours / theirs);
}

/// Seconds, and peak kilobytes.
fn measure(program: &Path, arguments: &str, file: &Path) -> (f64, u64) {
    let start = Instant::now();
    let mut command = Command::new("time");
    command.args(["-f", "%M"]).arg(program).args(arguments.split(' ')).arg(file).stdout(Stdio::null());
    let output = command.output().expect("GNU time is on PATH");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 1)), "{arguments}: {said}");
    (start.elapsed().as_secs_f64(), said.lines().last().unwrap().parse().unwrap())
}

fn template(app: usize, mut placement: Value) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    let env: Vec<_> = (0..20)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("v{:031x}", app * 31 + n)}))
        .collect();
    let cpu = ["100m", "250m", "500m"][app % 3];
    placement["containers"] = json!([{
        "name": "app", "image": format!("app-{app}:1"), "env": env, "livenessProbe": probe, "readinessProbe": probe,
        "ports": [{"name": "http", "containerPort": 8080}], "resources": {"requests": {"cpu": cpu, "memory": "512Mi"}},
    }]);
    json!({"metadata": {"labels": {"app": format!("app-{app}")}}, "spec": placement})
}

fn workload(kind: &str, name: &str, app: usize, replicas: usize, template: Value) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": format!("team-{}", app % 50)}, "spec": spec})
}

fn placement(app: usize, shape: Shape) -> Value {
    let own = json!({"matchLabels": {"app": format!("app-{app}")}});
    match if shape == Shape::AllApart { 0 } else { app % 5 } {
        0 => {
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, "labelSelector": own}]}}})
        }
        1 => {
            json!({"topologySpreadConstraints": [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}]})
        }
        _ => json!({}),
    }
}

/// A Deployment with its ReplicaSet, budget and pods. A pod with no node is Pending.
fn application(app: usize, template: &Value, homes: Vec<Option<usize>>) -> Vec<Value> {
    let name = format!("app-{app}");
    let owned = |mut object: Value, kind: &str| {
        object["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]);
        object
    };
    let [deployment, set] =
        ["Deployment", "ReplicaSet"].map(|kind| workload(kind, &name, app, homes.len(), template.clone()));
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": set["metadata"], "spec": {"selector": set["spec"]["selector"], "maxUnavailable": 1}});
    let pods = homes.iter().enumerate().map(|(n, home)| {
        let metadata = json!({"name": format!("{name}-{n}"), "namespace": set["metadata"]["namespace"], "labels": template["metadata"]["labels"]});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"], "status": {"phase": "Pending"}});
        if let Some(node) = home {
            pod["spec"]["nodeName"] = format!("node-{node}").into();
            pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        }
        owned(pod, "ReplicaSet")
    });
    pods.chain([deployment, owned(set.clone(), "Deployment"), budget]).collect()
}

/// Thirty pods a node, in three zones.
fn write_cluster(file: &Path, nodes: usize, shape: Shape) {
    let machines = (0..nodes).map(|n| {
        let labels = json!({HOST: format!("node-{n}"), ZONE: format!("zone-{}", n % 3)});
        let status = json!({"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{n}"), "labels": labels}, "status": status})
    });
    let running = (0..nodes * 3).flat_map(|app| {
        application(
            app,
            &template(app, placement(app, shape)),
            (0..10).map(|n| Some((app * 10 + n) % nodes)).collect(),
        )
    });
    let stuck = (nodes * 3..nodes * 3 + nodes / 5).flat_map(|app| {
        let mut template = template(app, placement(app, shape));
        template["spec"]["containers"][0]["resources"]["requests"]["cpu"] =
            format!("{}m", 12_000 + app % 3000).into();
        application(app, &template, vec![None])
    });
    let flood = (shape == Shape::Flooded).then(|| {
        application(
            nodes * 5 + 1,
            &template(nodes * 5 + 1, placement(nodes * 5 + 1, shape)),
            vec![None; nodes],
        )
    });
    let mut out = BufWriter::new(File::create(file).unwrap());
    write!(out, r#"{{"apiVersion":"v1","kind":"List","items":["#).unwrap();
    for (at, object) in machines.chain(running).chain(stuck).chain(flood.into_iter().flatten()).enumerate() {
        write!(out, "{}{object}", if at == 0 { "" } else { "," }).unwrap();
    }
    write!(out, "]}}").unwrap();
}
