//! Findings in `helm template`'s output name their template, and give no line as if it were the template's.

use serde_json::{Value, json};

use crate::support::*;

const TEMPLATE: &str = "shop/templates/config.yaml";

fn rendered(opening: &str) -> Sandbox {
    let sandbox = Sandbox::offline();
    let config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name";
    let first = format!("---\n# Source: shop/templates/good.yaml\n{config_map}: good\n");
    sandbox.write("all.yaml", format!("{first}---\n{opening}\n{config_map}: bad\nimmutabel: true\n"));
    sandbox
}

#[test]
fn only_helms_own_comment_names_a_template() {
    for (case, opening, template) in [
        ("a template", "# Source: shop/templates/config.yaml", json!(TEMPLATE)),
        ("Windows line ends", "# Source: shop/templates/config.yaml\r", json!(TEMPLATE)),
        ("a definition", "# Source: shop/crds/kiln.yaml", json!("shop/crds/kiln.yaml")),
        ("an escape sequence", "# Source: a/templates/\u{1b}[2J", json!("a/templates/\\u{1b}[2J")),
        ("none, after a document with one", "", Value::Null),
        ("a credit", "# Source: https://example.com/templates/a.yaml", Value::Null),
        ("not the first line", "# Notes\n# Source: shop/templates/config.yaml", Value::Null),
    ] {
        let report = rendered(opening).placement("check-manifest --offline all.yaml -o json").exits(1).json();
        assert_eq!(report["diagnostics"][0]["template"], template, "{case}");
    }
}

#[test]
fn every_format_names_the_template() {
    let sandbox = rendered(&format!("# Source: {TEMPLATE}"));
    let check =
        |flags: &str| sandbox.shell(&format!("kubectl-placement check-manifest --offline {flags}")).exits(1);
    for format in ["text", "json", "yaml", "markdown", "pretty", "junit", "tap", "sarif", "github"] {
        check(&format!("-o {format} - <all.yaml")).prints(&[TEMPLATE]);
    }
    check("- <all.yaml").prints(&[&format!("--> {TEMPLATE}, as rendered at stdin:13:1")]);
    check("-o github - <all.yaml").prints(&[&format!("::error file={TEMPLATE},title=")]);
    check("-o github all.yaml").prints(&["::error file=all.yaml,line=13,col=1,"]);
    let log = check("-o sarif - <all.yaml").json();
    assert_eq!(log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"], 1);
}
