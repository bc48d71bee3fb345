//! Whatever a cluster or a file holds, it stays text in every format of every command.

use std::hash::{DefaultHasher, Hash, Hasher};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::{Value, json};

use super::explain;
use crate::support::*;

const FORMATS: [&str; 11] =
    ["text", "wide", "json", "yaml", "markdown", "html", "pretty", "junit", "tap", "sarif", "github"];
const BIDI: &str =
    "\u{61c}\u{200e}\u{200f}\u{202a}\u{202b}\u{202c}\u{202d}\u{202e}\u{2066}\u{2067}\u{2068}\u{2069}";
const LINE_ENDS: [&str; 6] = ["\n", "\r\n", "\r", "\u{85}", "\u{2028}", "\u{2029}"];

/// Adds the same ending to strings and label keys. Equal strings stay equal, so that references hold.
struct Spoiler {
    ending: String,
    seed: u64,
    /// One string in this many is spoiled.
    rarity: u64,
}

impl Spoiler {
    fn text(&self, text: &str) -> String {
        let mut hasher = DefaultHasher::new();
        (self.seed, text).hash(&mut hasher);
        // With every enum spoiled no pod would be Pending, and a spoiled quantity or time is refused outright.
        let is_enum = text.starts_with(char::is_uppercase) && !text.contains(' ');
        let is_picked = hasher.finish().is_multiple_of(if is_enum { 16 } else { self.rarity });
        let is_number = text.starts_with(char::is_numeric) && !text.contains(' ');
        if is_picked && !is_number { format!("{text}{}", self.ending) } else { text.into() }
    }

    fn spoil(&self, value: &Value, field: &str) -> Value {
        let has_free_keys = matches!(field, "labels" | "matchLabels" | "nodeSelector");
        let key = |key: &String| if has_free_keys { self.text(key) } else { key.clone() };
        match value {
            Value::String(text) if !matches!(field, "kind" | "apiVersion") => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.spoil(item, field)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(name, it)| (key(name), self.spoil(it, name))).collect()
            }
            other => other.clone(),
        }
    }
}

fn cluster() -> Value {
    let mut demo: Value = serde_yaml::from_str(include_str!("../../../src/source/demo.yaml")).unwrap();
    let crashing =
        json!({"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "it fails"}}});
    let more = list([
        pod("custom").pod_spec(json!({"schedulerName": "other"})),
        pod("gated").pod_spec(json!({"schedulingGates": [{"name": "gate"}]})),
        pod("crashing").on("web-1").with(json!({"status": {"initContainerStatuses": [crashing]}})),
        pod("mounting").on("web-1").with(json!({"metadata": {"finalizers": ["keep"]}})),
        warning("mounting", "FailedMount", "no such volume"),
    ]);
    demo["items"].as_array_mut().unwrap().extend_from_slice(items(&more["items"]));
    demo
}

fn manifests() -> Value {
    let shop = serde_yaml::Deserializer::from_str(include_str!("../../../docs/examples/shop.yaml"));
    let shop = shop.map(|document| Value::deserialize(document).unwrap());
    json!({"apiVersion": "v1", "kind": "List", "items": shop.collect::<Vec<_>>()})
}

#[track_caller]
fn assert_stays_text(run: &Run, is_wrapped: bool) {
    for line in run.stdout.split('\n').chain(run.stderr.split('\n')) {
        let acts = |c: char| c.is_control() || BIDI.contains(c) || "\u{2028}\u{2029}".contains(c);
        assert!(!line.contains(acts) && !line.contains("##["), "{line:?} in {run}");
        assert!(!line.trim_start().starts_with("::error::"), "{line:?} in {run}");
        assert!(is_wrapped || !line.trim_start().starts_with("FORGED"), "{line:?} in {run}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_string_field_forges_a_line(seed: u64, line_end in select(&LINE_ENDS[..]), narrow in 20..80_u32) {
        let sandbox = Sandbox::offline();
        let ending = format!("\nFORGED{line_end}FORGED ::error::a ##[error]b\x1b[2J\u{9b}{BIDI}");
        let file = format!("::error::{ending}");
        sandbox.write("large.json", deployment("large", 3).cpu("64").namespace("shop").0.to_string());
        for (rarity, columns) in [(1, 60_000), (3, narrow)] {
            let spoiler = Spoiler { ending: ending.clone(), seed, rarity };
            sandbox.write(&file, spoiler.spoil(&cluster(), "").to_string());
            sandbox.write(&format!("{file}.yaml"), serde_yaml::to_string(&spoiler.spoil(&manifests(), "")).unwrap());
            let check = format!("check-manifest large.json {}.yaml --fail-on warning,not-checked", quoted(&file));
            let questions = [("explain -A", 6), ("audit -A", 6), ("shrink", 6), ("plan-upgrade --upgrader eks", 6), ("drain-simulate --each", 6), (&check, FORMATS.len()), ("snapshot", 1)];
            for (command, formats) in questions {
                for format in &FORMATS[..formats] {
                    let line = format!("COLUMNS={columns} kubectl-placement {command} -o {format} --snapshot {}", quoted(&file));
                    let run = sandbox.shell(&line);
                    assert!(run.code < 2 && run.stdout.contains("FORGED"), "{run}");
                    assert_stays_text(&run, columns == narrow);
                }
            }
        }
    }
}

#[test]
fn errors_stay_text() {
    let name = quoted(format!("a\n::error::b ##[error]{BIDI}"));
    for line in [
        format!("explain --snapshot {name}"),
        format!("check-manifest --{name}"),
        format!("explain --demo -n {name}"),
    ] {
        assert_stays_text(&Sandbox::offline().placement(&line).exits(2), false);
    }
}

#[test]
fn a_name_cannot_extend_a_suggested_command() {
    let crashing = json!({"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    for (name, word) in [("a;reboot", "'a;reboot'"), ("a\nreboot", "NAME")] {
        let pod = pod(name).on("n1").with(json!({"status": {"initContainerStatuses": [crashing]}}));
        explain([node("n1"), pod], "").prints(&[&format!("kubectl logs -n default {word} -c app")]);
    }
}

#[test]
fn json_and_yaml_keep_the_value() {
    let name = format!("a\n::error::b ##[error]\u{85}{BIDI}");
    for format in ["json", "yaml"] {
        let read = |run: Run| serde_yaml::from_str::<Value>(&run.exits(1).stdout).unwrap();
        let report = read(explain([node("n1"), pod(&name).cpu("64")], &format!("-o {format}")));
        assert_eq!(report["pods"][0]["name"], name);
    }
}
