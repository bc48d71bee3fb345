//! Times the plugin on generated clusters and manifests, beside a baseline from the same run.
//!
//! `cargo bench`, or `cargo bench -- NODES` for another size than 5,000. Needs GNU time for peak memory.

mod everyday;
mod large;
mod objects;

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use large::{Shape, write_cluster};
use objects::{template, workload};
use serde::Deserialize;
use serde_json::{Value, json};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-placement");
const RUNS: usize = 3;
const MANIFESTS: usize = 10_000;

fn main() {
    let arguments: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [mode, file] = &arguments[..] {
        return baseline(mode, file);
    }
    let nodes = arguments.first().map_or(5000, |count| count.parse().expect("a number of nodes"));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    println!("| Work | Seconds | Peak MB | Baseline seconds | Ratio |\n| --- | --- | --- | --- | --- |");
    everyday::write_cluster(&file);
    for command in [
        "explain -A",
        "audit -A",
        "shrink",
        "drain-simulate --each --ignore-daemonsets",
        "drain-simulate --rolling 2 --ignore-daemonsets",
        "plan-upgrade",
    ] {
        compare(
            &format!("{command} --snapshot"),
            &format!("{} everyday nodes", everyday::NODES),
            "json",
            &file,
        );
    }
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
                "plan-upgrade --snapshot",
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
    println!("| `{name}`, {about} | {ours:.3} | {megabytes} | {theirs:.3} | {:.2} |", ours / theirs);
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
