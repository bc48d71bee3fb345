//! The forms that a snapshot may take, and saving one.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::*;

fn nodes() -> [Object; 2] {
    [node("n1").taint("dedicated", "db"), node("n2")]
}

fn pods() -> [Object; 2] {
    [pod("large").cpu("5"), pod("small").cpu("1")]
}

fn cluster() -> Value {
    list(nodes().into_iter().chain(pods()))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[track_caller]
fn assert_read_whole(run: Run) {
    let run = run.exits(1);
    let pods = &run.json()["pods"];
    assert_eq!(names(pods), ["large", "small"], "{run}");
    assert_eq!(rules(named(pods, "large")), ["NodeResourcesFit", "TaintToleration"], "{run}");
    assert_eq!(named(pods, "small")["feasibleNodes"], json!(["n2"]), "{run}");
}

#[test]
fn every_form_reads_the_same_from_a_file_or_standard_input() {
    let (json, yaml) = (format!("{:#}\n", cluster()), serde_yaml::to_string(&cluster()).unwrap());
    let sandbox = Sandbox::offline();
    for (syntax, text) in [("json", json), ("yaml", yaml)] {
        let crlf = text.replace('\n', "\r\n");
        for (form, contents) in [
            ("plain", text.clone().into_bytes()),
            ("crlf", crlf.clone().into_bytes()),
            ("utf8-bom", format!("\u{feff}{text}").into_bytes()),
            ("utf16-le", utf16(&crlf, u16::to_le_bytes)),
            ("utf16-be", utf16(&text, u16::to_be_bytes)),
        ] {
            let file = format!("{form}.{syntax}");
            sandbox.write(&file, contents);
            assert_read_whole(sandbox.placement(&format!("explain -o json --snapshot {file}")));
            assert_read_whole(
                sandbox.shell(&format!("cat {file} | kubectl-placement explain -o json --snapshot -")),
            );
        }
        sandbox.write(&format!("cluster.{syntax}.gz"), gzip(&text));
        assert_read_whole(sandbox.placement(&format!("explain -o json --snapshot cluster.{syntax}.gz")));
    }
}

#[test]
fn several_snapshots_are_one_cluster() {
    let sandbox = Sandbox::offline();
    sandbox.write("nodes.json", list(nodes()).to_string());
    sandbox.write("pods.yaml", serde_yaml::to_string(&list(pods())).unwrap());
    sandbox.write("all.json", cluster().to_string());
    for line in [
        "explain --snapshot pods.yaml --snapshot nodes.json",
        "--snapshot nodes.json explain --snapshot pods.yaml",
        "explain --snapshot all.json --snapshot pods.yaml --snapshot nodes.json",
    ] {
        assert_read_whole(sandbox.placement(&format!("{line} -o json")));
    }
}

#[test]
fn a_truncated_gzip_is_not_read_as_a_smaller_cluster() {
    let sandbox = Sandbox::offline();
    let whole = gzip(&serde_yaml::to_string(&cluster()).unwrap());
    sandbox.write("cut.yaml.gz", &whole[..whole.len() - 20]);
    sandbox.placement("explain --snapshot cut.yaml.gz").gives_up(&["cut.yaml.gz"]);
}

#[test]
fn what_is_saved_reads_back_the_same() {
    let sandbox = Sandbox::offline();
    let expected = findings(&sandbox.placement("explain -A -o json --demo").exits(1).json());
    for file in ["saved.json", "saved.json.gz"] {
        sandbox.placement(&format!("snapshot --demo {file}")).exits(0);
        let saved = sandbox.placement(&format!("explain -A -o json --snapshot {file}")).exits(1);
        assert_eq!(findings(&saved.json()), expected, "from {file}");
    }
    let piped = sandbox
        .shell("kubectl-placement snapshot --demo | kubectl-placement explain -A -o json --snapshot -");
    assert_eq!(findings(&piped.exits(1).json()), expected);
}

#[test]
fn a_failed_save_leaves_the_old_file_whole() {
    let sandbox = Sandbox::offline();
    let yesterday = include_str!("formats/1.json");
    sandbox.write("old.json", yesterday);
    sandbox.write("cut.json", &cluster().to_string()[..400]);
    sandbox.placement("snapshot old.json --snapshot cut.json").gives_up(&["cut.json"]);
    // A limit on file size makes the write fail part-way, as a full disk would.
    sandbox
        .shell("trap '' XFSZ; ulimit -f 2; kubectl-placement snapshot --demo old.json")
        .gives_up(&["could not save old.json"]);
    assert_eq!(sandbox.read("old.json"), yesterday);
    assert_eq!(sandbox.shell("ls -A").stdout, "cut.json\nold.json\n");
    sandbox.placement("snapshot --demo absent/new.json").gives_up(&["absent/new.json"]);
}

#[test]
fn a_save_replaces_the_old_file_and_is_private() {
    let sandbox = Sandbox::offline();
    sandbox.write("old.json", include_str!("formats/1.json"));
    for file in ["old.json", "new.json"] {
        sandbox.placement(&format!("snapshot --demo {file}")).exits(0);
        sandbox.placement(&format!("explain -A --snapshot {file}")).exits(1);
        sandbox.shell(&format!("ls -l {file}")).prints(&["-rw-------"]);
    }
    assert_eq!(sandbox.shell("ls -A").stdout, "new.json\nold.json\n");
}

#[test]
fn a_broken_snapshot_names_its_line() {
    let (sandbox, whole) = (Sandbox::offline(), format!("{:#}", cluster()));
    let line = whole.lines().position(|line| line.contains("\"small\"")).unwrap() + 1;
    for broken in ["small", "\"small", "\"small\" 1"] {
        sandbox.write("cluster.json", whole.replacen("\"small\"", broken, 1));
        sandbox.placement("explain --snapshot cluster.json").gives_up(&[&format!("at line {line},")]);
    }
}

/// The file stays as format version 1 wrote it, whatever becomes of the demo that it was saved from.
#[test]
fn a_snapshot_of_format_1_opens_whole() {
    let (sandbox, saved) = (Sandbox::offline(), include_str!("formats/1.json"));
    sandbox.write("1.json", saved);
    sandbox.placement("explain -A --snapshot 1.json").exits(1).prints(&[
        "checkout",
        "search-index",
        "compute",
    ]);
    let parsed: serde_json::Value = serde_json::from_str(saved).unwrap();
    assert_eq!(sandbox.placement("snapshot --snapshot 1.json").exits(0).json()["items"], parsed["items"]);
}

#[test]
fn a_snapshot_of_format_2_opens_whole() {
    let (sandbox, saved) = (Sandbox::offline(), include_str!("formats/2.json"));
    sandbox.write("2.json", saved);
    let refusals = ["privileged", "a label is missing", "guard.example.com"];
    sandbox.placement("explain -A -o wide --snapshot 2.json").exits(1).prints(&refusals);
    let parsed: serde_json::Value = serde_json::from_str(saved).unwrap();
    let again = sandbox.placement("snapshot --snapshot 2.json").exits(0).json();
    assert_eq!(again["items"], parsed["items"]);
    for part in ["searches", "items/0/data", "items/0/metadata/name"] {
        let pointer = format!("/placementSnapshot/params/{part}");
        assert_eq!(again.pointer(&pointer).unwrap(), parsed.pointer(&pointer).unwrap());
    }
}

#[test]
fn the_autoscalers_objects_of_format_2_open_whole() {
    let (sandbox, saved) = (Sandbox::offline(), include_str!("formats/2-autoscalers.json"));
    sandbox.write("2.json", saved);
    let report = sandbox.placement("explain -A -o json --snapshot 2.json").exits(1).json();
    let pools = ["batch", "web"].map(|name| &named(&report["pods"], name)["scaleUp"]["pool"]);
    assert_eq!(pools, ["aks-batch-12-vmss", "web"]);
    let again = sandbox.placement("snapshot --snapshot 2.json").exits(0).json();
    assert_eq!(again["items"], serde_json::from_str::<Value>(saved).unwrap()["items"]);
}

#[test]
fn a_snapshot_of_format_3_opens_whole() {
    let (sandbox, saved) = (Sandbox::offline(), include_str!("formats/3.json"));
    sandbox.write("3.json", saved);
    sandbox.placement("explain -A -o wide --snapshot 3.json").exits(1).prints(&[
        "PersistentVolume files is of type cephfs",
        "does not support recursiveReadOnly",
        "by DeviceTaintRule recall",
    ]);
    sandbox.write("class.yaml", "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disks}, provisioner: disks.example.com, parameters: {type: hdd}}");
    sandbox.placement("check-manifest class.yaml --snapshot 3.json").exits(1).prints(&["immutable-field"]);
    let again = sandbox.placement("snapshot --snapshot 3.json").exits(0).json();
    assert_eq!(again["items"], serde_json::from_str::<Value>(saved).unwrap()["items"]);
}
