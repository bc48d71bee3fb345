//! The formats of `check-manifest`, and kubeconform's command lines.

use serde_json::json;

use crate::support::*;

const FORMATS: [&str; 10] =
    ["text", "wide", "json", "yaml", "markdown", "pretty", "junit", "tap", "sarif", "github"];
const GOOD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: good, namespace: shop}\n";
const WIDGET: &str = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n";
const BAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: bad\n  lables: {}\n";
const HOSTILE_FILE: &str = "a,b: <c> & 100% \"#\".yaml";
const HOSTILE_NAME: &str = "]]></x>&\"\n::error::%0A\u{1b}[2J\u{9b}\u{ffff} # TODO";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::offline();
    for (name, text) in [("good.yaml", GOOD), ("bad.yaml", BAD), ("widget.yaml", WIDGET)] {
        sandbox.write(name, text);
    }
    sandbox.write("broken.yaml", "kind: Pod\nspec:\n  a: b: c\n");
    sandbox
        .write("secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata:\n  pin: 123456\n");
    sandbox
}

fn hostile(format: &str) -> String {
    let sandbox = Sandbox::offline();
    let name = json!(HOSTILE_NAME).to_string().replace('\u{9b}', "\\u009b").replace('\u{ffff}', "\\uffff");
    sandbox.write(
        HOSTILE_FILE,
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n---\n{GOOD}"),
    );
    sandbox.placement(&format!("check-manifest '{HOSTILE_FILE}' -o {format}")).exits(1).stdout
}

#[test]
fn each_format_reads_as_reviewed() {
    let sandbox = sandbox();
    for format in ["text", "json", "markdown", "pretty", "junit", "tap", "github"] {
        let run = sandbox.placement(&format!("check-manifest . --kubernetes-version 1.34 -o {format}"));
        insta::assert_snapshot!(format, run.exits(1).stdout);
    }
}

#[test]
fn a_healthy_run_takes_two_lines() {
    let run = sandbox().placement("check-manifest good.yaml").exits(0);
    assert_eq!(run.prints(&["1 valid", "no cluster was consulted"]).stdout.lines().count(), 2);
}

#[test]
fn other_commands_refuse_these_formats() {
    for command in ["explain", "drain-simulate web-1"] {
        Sandbox::offline().placement(&format!("{command} --demo -o junit")).gives_up(&["no output format"]);
    }
}

#[test]
fn hostile_names_stay_text() {
    for format in FORMATS {
        let report = hostile(format);
        assert!(!report.contains(|c: char| c.is_control() && c != '\n'), "{format}: {report:?}");
        assert!(!report.contains("\n::error::"), "{format}: {report}");
    }
    assert!(hostile("github").starts_with("::error file=a%2Cb%3A <c> & 100%25 \"#\".yaml,line=4,col=9,"));
    assert!(!hostile("tap").contains(" # TODO"));
}

#[test]
fn junit_with_hostile_names_parses() {
    let report = hostile("junit");
    let document = roxmltree::Document::parse(&report).unwrap();
    let all = |tag| document.descendants().filter(|node| node.has_tag_name(tag)).collect::<Vec<_>>();
    let totals = ["tests", "failures", "errors"].map(|name| document.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["2", "1", "0"]);
    assert_eq!(all("testsuite")[0].attribute("name"), Some(HOSTILE_FILE));
    assert!(all("testcase")[0].attribute("name").unwrap().starts_with("]]></x>&\"\\n"));
    assert_eq!(all("testcase")[1].attribute("name"), Some("shop/good"));
    assert_eq!(all("failure").len(), 1);
}

#[test]
fn sarif_with_hostile_names_parses() {
    let log: serde_json::Value = serde_json::from_str(&hostile("sarif")).unwrap();
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!([&log["version"], &result["level"]], ["2.1.0", "error"]);
    assert_eq!(result["ruleId"], run["tool"]["driver"]["rules"][0]["id"]);
    assert!(text(&result["message"]["text"]).starts_with("ConfigMap ]]></x>"));
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({
            "artifactLocation": {"uri": "a%2Cb%3A%20%3Cc%3E%20%26%20100%25%20%22%23%22.yaml"},
            "region": {"startLine": 4, "startColumn": 9, "endLine": 4, "endColumn": 63},
        })
    );
}

#[test]
fn no_format_shows_a_secrets_value() {
    let secret = |rest: &str| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\n{rest}");
    let applied = r#"'{"kind":"Secret","data":{"a":"hunter2"}}'"#;
    let cases = [
        ("not-base64", secret("data:\n  a: hunter2!")),
        ("number", secret("stringData:\n  a: 7654321")),
        ("bad-key", secret("stringData:\n  a b: hunter2")),
        ("line-above", secret("stringData:\n  a: hunter2\nimmutable: 3")),
        ("not-a-map", secret("stringData: hunter2")),
        ("outdented", secret("stringData:\npassword: hunter2")),
        ("value-as-key", secret("stringData: {password:hunter2}\nx: 1")),
        ("repeated-key", secret("stringData:\n  a: hunter2\n  a: hunter2\nx: 1")),
        ("misspelt-data", secret("dtaa: {a: hunter2!}")),
        ("misspelt-kind", "apiVersion: v1\ndata: {a: hunter2}\nkind: Secert".into()),
        ("misspelt-kind-key", "apiVersion: v1\ndata: {a: hunter2}\nknid: Secret".into()),
        ("one-line", r#"{"apiVersion":"v1","kind":"Secret","data":{"a":"hunter2"},"x":1}"#.into()),
        ("unclosed-quote", secret("stringData:\n  a: \"hunter2\n---\nkind: Pod")),
        ("unclosed-map", secret("stringData: {a: hunter2\n---\nkind: Pod")),
        ("alias", secret("stringData:\n  a: *hunter2")),
        ("tag", secret("stringData:\n  a: !x!hunter2 b")),
        ("split-by-separator", secret("stringData:\n  a: |\n---\nhunter2")),
        ("no-separator", secret(&format!("data:\n  a: hunter2\n{BAD}data: {{}}"))),
        ("next-document", secret("stringData:\n  a: hunter2\n--- {kind: Pod, x: 1}")),
        (
            "anchor",
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, x: &a hunter2}\n\
             - {apiVersion: v1, kind: Secret, data: {a: *a}}"
                .into(),
        ),
        (
            "last-applied",
            format!(
                "{BAD}  annotations: {{kubectl.kubernetes.io/last-applied-configuration: {applied}, a: 1}}"
            ),
        ),
    ];
    let sandbox = Sandbox::offline();
    let files = cases.map(|(name, text)| {
        sandbox.write(name, text);
        name
    });
    for format in FORMATS {
        let run = sandbox.placement(&format!("check-manifest {} -o {format}", files.join(" ")));
        let run = run.exits(1).prints(&files);
        let shown = format!("{}{}", run.stdout, run.stderr);
        assert!(!shown.contains("hunter2") && !shown.contains("7654321"), "{run}");
    }
}

#[test]
fn kubeconforms_command_lines_work() {
    let sandbox = sandbox();
    let summary = |found: &str, [valid, invalid, errors, skipped]: [u8; 4]| {
        format!(
            "Summary: {found} - Valid: {valid}, Invalid: {invalid}, Errors: {errors}, Skipped: {skipped}\n"
        )
    };
    for (arguments, expected) in [
        ("-strict -n 8 -kubernetes-version master good.yaml", String::new()),
        ("-verbose -schema-location default good.yaml", "good.yaml - ConfigMap good is valid\n".into()),
        ("-verbose -skip v1/ConfigMap bad.yaml", "bad.yaml - bad ConfigMap skipped\n".into()),
        ("-summary < good.yaml", summary("1 resource found parsing stdin", [1, 0, 0, 0])),
        (
            "-summary -ignore-missing-schemas -ignore-filename-pattern 'b.*yaml' -ignore-filename-pattern=secret .",
            summary("2 resources found in 2 files", [1, 0, 0, 1]),
        ),
        ("-output tap good.yaml", "TAP version 13\nok 1 - good.yaml (v1/ConfigMap/shop/good)\n1..1\n".into()),
    ] {
        let run = sandbox.shell(&format!("kubectl-placement check-manifest {arguments}")).exits(0);
        assert_eq!(run.stdout, expected, "{arguments}");
    }
    for (arguments, phrase) in [
        ("-strict bad.yaml", "bad.yaml - ConfigMap bad is invalid: line 5:3"),
        ("-strict widget.yaml", "widget.yaml - Widget w failed validation: could not find schema for Widget"),
        ("-reject ConfigMap good.yaml", "failed validation: prohibited resource kind ConfigMap"),
        ("-strict broken.yaml", "broken.yaml - failed validation: error unmarshalling resource"),
        ("-summary -exit-on-error bad.yaml widget.yaml", "Invalid: 1, Errors: 0"),
    ] {
        sandbox.placement(&format!("check-manifest {arguments}")).exits(1).prints(&[phrase]);
    }
}

#[test]
fn kubeconforms_json_lists_only_what_was_asked_for() {
    let sandbox = sandbox();
    let report =
        |flags| sandbox.placement(&format!("check-manifest -output json {flags} good.yaml bad.yaml")).json();
    let (plain, full) = (report(""), report("-verbose -summary"));
    assert_eq!((names(&plain["resources"]), plain.get("summary")), (vec!["bad"], None));
    assert_eq!(plain["resources"][0]["validationErrors"][0]["path"], "/metadata/lables");
    assert_eq!(names(&full["resources"]), ["bad", "good"]);
    assert_eq!(full["summary"], json!({"valid": 1, "invalid": 1, "errors": 0, "skipped": 0}));
}
