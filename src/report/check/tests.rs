use clap::ValueEnum;
use proptest::{prelude::*, sample::Index};
use serde_json::Value;

use super::*;
use crate::{
    cluster::Version,
    findings::{Code, Conclusion, Findings, Gate},
    manifest::{
        Diagnostic, Severity, Span,
        custom::Definitions,
        validate::{self, Policy},
    },
    report::{Mode, Origin, WhatIfSummary},
    testing,
};

const APP: &str = include_str!("../../../docs/examples/shop.yaml");
const ANCHORS: &str = "kind: List\napiVersion: v1\nitems:\n- &a {apiVersion: v1, kind: ConfigMap, data: {é: \"ü\"}}\n- <<: *a\n  metadata:\n    name: >\n      a\n";
const SECRETS: [&str; 3] = [
    "apiVersion: v1\nkind: Secret\nmetadata:\n  name: A\nstringData:\n  a: hunter2\n  b: |\n    hunter2\ndata:\n  c: hunter2\n---\nkind: Pod\n",
    r#"{"apiVersion":"v1","data":{"a":"hunter2"},"kind":"Secret","metadata":{"name":"A"}}"#,
    "apiVersion: v1\nkind: Secret\nmetadata: {name: A}\nstringData: {a: hunter2, b: hunter2}\n",
];
const VARIABLES: [&str; 5] = [
    "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - env:\n    - name: A\n      value: hunter2\n    x: 1\n",
    "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - env:\n    - value: |\n        a\n        hunter2\n      name: A\n    x: 1\n",
    "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - {env: [{name: A, value: hunter2}, {name: B, value: 'a, hunter2'}], x: 1}\n",
    r#"{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"env":[{"name":"A","value":"hunter2"}],"x":1}]}}"#,
    "apiVersion: v1\r\nkind: Pod\r\nspec:\r\n  containers:\r\n  - env:\r\n      - name: A\r\n        value: \"hunter2\"\r\n    x: 1\r\n",
];
const INSERTS: [&str; 24] = [
    "", "", " ", "  ", "\n", "\r\n", "\r", "\t", ":", ": ", "- ", "\n---\n", "\n...\n", "{", "]", "\"", "'",
    "&a ", "*a", "!", "#", "é", "\u{1b}", "\u{feff}",
];

fn checked(text: &str) -> Vec<File> {
    let (mut files, policy) = (vec![File::read("a.yaml".into(), text.into())], Policy::default());
    validate::validate(&mut files, &Definitions::default(), &policy, Version::NEWEST, false);
    validate::conclude(&mut files, &policy, "default", Version::NEWEST);
    files
}

fn findings(files: &[File]) -> Checked<'_> {
    Checked { files, workloads: &[], style: CheckStyle::default(), failing: &[], known: 0, coverage: None }
}

fn written(files: &[File], format: Format) -> String {
    let report = Report {
        source: Origin {
            mode: Mode::Files,
            command: || None,
            context: None,
            snapshot: None,
            time: None,
            kubernetes_version: "1.34".into(),
        },
        pretended: &WhatIfSummary::default(),
        autoscaler: None,
        conclusion: &Conclusion::of(Findings::default(), &Gate::default()),
        answer: findings(files),
    };
    let mut out = Vec::new();
    report.write(View { format, width: 100 }, &mut out).unwrap();
    anstream::adapter::strip_str(str::from_utf8(&out).unwrap()).to_string()
}

/// Each edit removes a few characters and inserts something.
fn mutated(seeds: &'static [&str], most_edits: usize) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), 0..4_usize, prop::sample::select(&INSERTS[..]));
    (prop::sample::select(seeds), prop::collection::vec(edit, 1..=most_edits)).prop_map(|(seed, edits)| {
        let mut text = seed.to_owned();
        for (at, removed, inserted) in edits {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + removed), inserted);
        }
        text
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..testing::seeded() })]

    #[test]
    fn any_slip_is_reported_inside_its_file(text in mutated(&[APP, ANCHORS, SECRETS[1]], 5)) {
        let files = checked(&text);
        for Diagnostic { span, .. } in files[0].all_diagnostics() {
            prop_assert!(text.get(span.start as usize..span.end as usize).is_some(), "{span:?}");
        }
        for found in Results::of(&findings(&files)).findings {
            let line = text.split('\n').nth(found.line - 1);
            prop_assert!(line.is_some_and(|line| found.column <= line.chars().count() + 1), "{}", found.place());
        }
        for &format in Format::value_variants() {
            prop_assert!(!written(&files, format).contains(|c: char| c.is_control() && c != '\n'), "{format:?}");
        }
    }

    #[test]
    fn no_slip_shows_a_variables_value(text in mutated(&VARIABLES, 1)) {
        // What follows a separator is another document, and no variable.
        prop_assume!(!text.contains("\n---\n") && !text.contains("\n...\n"));
        let files = checked(&text);
        for format in [Format::Text, Format::Json] {
            let report = written(&files, format);
            prop_assert!(!report.contains("hunter2"), "{report}");
        }
    }

    #[test]
    fn no_slip_shows_a_secrets_value(text in mutated(&SECRETS, 1)) {
        let files = checked(&text);
        for format in [Format::Text, Format::Json] {
            let report = written(&files, format);
            prop_assert!(!report.contains("hunter2"), "{report}");
        }
    }
}

fn with_finding(text: &str, marked: &str, message: &str) -> Vec<File> {
    let mut file = File::read("a.yaml".into(), text.into());
    let start = text.find(marked).unwrap();
    let span = Span { start: start as u32, end: (start + marked.len()) as u32 };
    file.diagnostics
        .push_mut(Diagnostic::new(Severity::Error, Code::InvalidValue, span, message))
        .help(message);
    vec![file]
}

#[test]
fn columns_count_characters_whatever_ends_a_line() {
    for text in ["kind: Pod\néü: here\n", "kind: Pod\r\néü: here\r\n"] {
        let files = with_finding(text, "here", "no");
        let report: Value = serde_json::from_str(&written(&files, Format::Json)).unwrap();
        assert_eq!([&report["diagnostics"][0]["line"], &report["diagnostics"][0]["column"]], [2, 5]);
        assert!(written(&files, Format::Text).contains("1 | kind: Pod\n2 | éü: here\n  |     ^^^^ no\n"));
    }
}

#[test]
fn a_long_line_is_cut_around_the_span() {
    let padding = "x".repeat(5000);
    let files = with_finding(&format!("{{kind: Pod, a: {padding}, b: here, c: {padding}}}"), "here", "no");
    let report = written(&files, Format::Text);
    assert!(report.contains("a.yaml:1:5021") && report.contains("x, b: here, c: x"), "{report}");
    assert!(report.lines().all(|line| line.chars().count() < 120), "{report}");
}

#[test]
fn a_value_that_a_server_repeats_is_hidden() {
    let text = "kind: Secret\nstringData: {pin: 123456, key: a-long-private-key, password: password}";
    let files = with_finding(text, "pin", "denied 123456 and \"a-long-privat…\" for password");
    let message = &Results::of(&findings(&files)).findings[0].message;
    assert_eq!(message, "denied (hidden) and \"(hidden)…\" for password");
}

#[test]
fn a_variables_value_is_hidden_however_it_is_written() {
    let pod = |container: &str| {
        format!("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - {container}\n    x: 1\n")
    };
    for container in [
        "env:\n    - PASSWORD=hunter2",
        "env:\n      PASSWORD: hunter2",
        "env:\n    - name: PASSWORD=hunter2",
        "env: PASSWORD=hunter2",
        "env: [{name: A, value:hunter2}]",
        "env: [{name: A, value: a,hunter2}]",
        "env:\n    - name: A\n      vaule: hunter2",
        "env:\n    - name: A\n    value: hunter2",
        "env:\n    - name: A\n      value: hunter2\n      value: b",
        "env:\n    - name: A\n      # value: hunter2",
        "env:\n    - name: A\n      value: 0x74cbb1",
        "env:\n    - name: A\n      value: |\n        a\nhunter2",
        "env:\n    - name: A\n      value: |\n        name: hunter2",
        "env:\n    - nam\ne: A\n      value: hunter2",
        "z: &a hunter2\n    env: [{name: A, value: *a}]",
    ] {
        let report = written(&checked(&pod(container)), Format::Text);
        assert!(report.contains("error["), "{report}");
        assert!(!["hunter2", "74cbb1", "7654321"].iter().any(|value| report.contains(value)), "{report}");
    }
}

#[test]
fn the_rest_of_a_variable_is_still_quoted() {
    let text = "apiVersion: v1\nkind: Pod\nmetadata: {labels: {env: prod}, z: 1}\nspec:\n  containers:\n  - env:\n    - name: PORT\n      value: 5432\n";
    let report = written(&checked(text), Format::Text);
    for part in ["{env: prod}", "- name: PORT\n", "value: (hidden)\n", "must be a string, not a number"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn markdown_keeps_a_findings_own_lines() {
    let report =
        written(&checked("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspce: {}\n"), Format::Markdown);
    assert!(report.contains("<br>help: "), "{report}");
}

#[test]
fn a_no_break_space_is_made_visible() {
    let report = written(&checked("kind: Pod\nspec:\u{a0}a\nb: c\n"), Format::Text);
    assert!(report.contains(r"spec:\u{a0}a"), "{report}");
}
