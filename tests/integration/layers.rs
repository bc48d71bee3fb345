//! Holds `src` to the layers that docs/architecture.md lists.

use std::{fs, path::Path};

use regex::Regex;
use walkdir::WalkDir;

/// The modules in the first column of the table of layers, lowest first.
fn layers() -> Vec<&'static str> {
    let rows = include_str!("../../docs/architecture.md").lines();
    rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once("` |")?.0)).collect()
}

/// The top-level modules that a file names, where the file is `depth` modules below the crate's root.
fn imports(source: &str, depth: usize) -> Vec<&str> {
    let root = Regex::new(&format!(r"\b(crate::|(super::){{{depth}}})")).unwrap();
    let mut found = Vec::new();
    for path in root.find_iter(source) {
        let rest = &source[path.end()..];
        found.push(first_word(rest));
        let mut nesting = 0;
        for (at, character) in rest.char_indices() {
            nesting += i32::from(character == '{') - i32::from(character == '}');
            match (nesting, character) {
                (0, _) => break,
                (1, '{' | ',') => found.push(first_word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    found.retain(|name| !name.is_empty());
    found
}

/// A test may use any layer.
fn without_tests(file: &Path) -> String {
    let source = fs::read_to_string(file).unwrap().replace('\r', "");
    source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default().into()
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

#[test]
fn imports_are_found_in_every_form() {
    let source = "use crate::{a::{x, y},\n b, c::z,\n};\nfn f() { crate::d::g(p, q); super::super::e::h(); super::i() }";
    assert_eq!(imports(source, 2), ["a", "b", "c", "d", "e"]);
}

#[test]
fn no_layer_imports_a_later_one() {
    let (layers, src) = (layers(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let rank = |module: &str| layers.iter().position(|layer| *layer == module);
    let mut faults = Vec::new();
    for file in WalkDir::new(&src).into_iter().map(|entry| entry.unwrap().into_path()) {
        let path = file.strip_prefix(&src).unwrap().with_extension("");
        let modules: Vec<_> = path.iter().filter_map(|it| it.to_str()).filter(|it| *it != "mod").collect();
        if file.extension().is_none_or(|extension| extension != "rs")
            || ["lib", "main", "testing", "fuzz"].contains(&modules[0])
            || modules.iter().any(|module| module.ends_with("tests"))
        {
            continue;
        }
        let file_rank =
            rank(modules[0]).unwrap_or_else(|| panic!("add {} to docs/architecture.md", modules[0]));
        let product = &without_tests(&file);
        for import in imports(product, modules.len()).into_iter().filter(|it| rank(it) > Some(file_rank)) {
            faults.push(format!("{} imports {import}", file.display()));
        }
    }
    assert!(faults.is_empty(), "against the layers in docs/architecture.md:\n{}", faults.join("\n"));
}

/// What only a question, a fix or a rule may do. Each comes with an example of it.
const NOT_FOR_REPORTS: [(&str, &str); 7] = [
    (
        r"\b(Finding|Diagnostic)::(new|warning|not_checked)\b|\.finding\(|\.report\(",
        "Finding::warning(code, text, [])",
    ),
    (r"\.(severity|bearing) = |with_bearing", "found.severity = Severity::Error"),
    (r"\bConclusion::of\b|\bunknowns::(of|unread)\b", "Conclusion::of(findings, gate)"),
    (r"\bFiltered\b|\bScores::of\b|scheduler::(preempt|likely_nodes|bind)\b", "Filtered::run(cluster, pod)"),
    (
        r"admission::admit|policy::of_|pod_security::check|webhooks::(dead|maybe_called)\b|\bEvictions\b",
        "policy::of_pod(cluster, pod)",
    ),
    (r"\bSimulation\b|\bAutoscalers\b|drain::(simulate|play|survey|risks)\b", "Simulation::new(cluster)"),
    (r"fixes::for_", "fixes::for_drain(cluster, plan, found)"),
];

#[test]
fn reports_make_no_finding_and_call_no_rule() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ["report", "words"].into_iter().flat_map(|layer| WalkDir::new(src.join(layer)));
    let files = files
        .map(|entry| entry.unwrap().into_path())
        .filter(|file| file.is_file() && !file.ends_with("tests.rs"));
    let mut faults = Vec::new();
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        let product = &without_tests(&file);
        for (pattern, example) in NOT_FOR_REPORTS {
            let pattern = Regex::new(pattern).unwrap();
            assert!(pattern.is_match(example), "{pattern} misses {example}");
            faults.extend(
                pattern.find(product).map(|found| format!("{} has {}", file.display(), found.as_str())),
            );
        }
    }
    assert!(faults.is_empty(), "move this to `analysis`:\n{}", faults.join("\n"));
}

/// These define the kinds, or state what the API server itself does to each one's fields.
const MAY_TEST_A_KIND: [&str; 9] = [
    "model",
    "workloads",
    "manifest/rules",
    "manifest/gates.rs",
    "manifest/immutable.rs",
    "admission/policy/stored.rs",
    "source/api/patch.rs",
    "property_tests",
    "testing.rs",
];

#[test]
fn only_the_table_of_owners_tells_workload_kinds_apart() {
    let names = "Deployment|ReplicaSet|StatefulSet|DaemonSet|Job|CronJob|ReplicationController|Rollout";
    let kind = format!(r#"(Kind::({names})\b|"({names})")"#);
    let comparison = format!(r"[=!]=\s*(Some\()?{kind}|{kind}[^;,\n]*(=>|\| )|matches!\([^;{{]*{kind}");
    let comparison = Regex::new(&comparison).unwrap();
    for example in ["kind == Some(Kind::Job)", "\"DaemonSet\" => 1", "matches!(kind, Kind::CronJob)"] {
        assert!(comparison.is_match(example), "{example}");
    }
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let is_checked = |file: &Path| {
        file.extension().is_some_and(|extension| extension == "rs")
            && !file.ends_with("tests.rs")
            && !MAY_TEST_A_KIND.iter().any(|exempt| file.starts_with(src.join(exempt)))
    };
    let files = WalkDir::new(&src).into_iter().map(|entry| entry.unwrap().into_path());
    let faults = files.filter(|file| is_checked(file)).filter_map(|file| {
        Some(format!("{} has {}", file.display(), comparison.find(&without_tests(&file))?.as_str()))
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "ask `model/owner_table.rs` instead:\n{}", faults.join("\n"));
}
