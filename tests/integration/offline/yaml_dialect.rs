//! Files read as the real kubectl reads them.

use serde_json::Value;

use crate::support::*;

const HEAD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: app\n    image: app:1\n";

/// Each ends a container. `true` marks those that kubectl accepts.
const ENDINGS: [(&str, bool); 18] = [
    ("    command: [kubectl, apply, -f, -]\n", true),
    ("    args: [\"echo it\\'s up\", 'a\\', \"b\\\\'\"]\n", true),
    ("    args: [echo, Done:, http://a:]\n", true),
    ("    args: [\n  a,\nb]\n", true),
    ("    args:\n    - \"two\nlines\"\n", true),
    ("    args: [a]# comment\n", true),
    ("    args:\n    - |\n      no line end", true),
    ("    args:\n    - a?b\n", true),
    ("    args: [a]\n--- # comment\n", true),
    ("    args: [--path=/ready?full=1]\n", false),
    ("    args: [\"a\\/b\"]\n", false),
    ("    args: [::1]\n", false),
    ("    args:\n    -\ta\n", false),
    ("    args: [\"\u{1b}[0m\"]\n", false),
    ("    args: [\"a\\", false),
    ("    args: [*.txt]\n", false),
    ("    args: [a]\n----\n", false),
    ("    args: [a]\n--- {apiVersion: v1, kind: Namespace, metadata: {name: a}}\n", false),
];

fn files() -> impl Iterator<Item = (String, bool)> {
    let json =
        |args: &str| pod("web").0.to_string().replace(r#""image""#, &format!(r#""args":[{args}],"image""#));
    let others = [
        (json(r#""\ud83d\ude00", "a\/b""#), true),
        (json("\"\u{2028}\u{7f}\"").replace(',', ",\n\t"), true),
        (format!("{}\n{}", json(""), namespace("shop").0), true),
        (format!("{HEAD}---\n\u{feff}{}", HEAD.replace("web", "api")), true),
        (format!("%YAML 1.1\n---\n{HEAD}"), false),
    ];
    ENDINGS.into_iter().map(|(ending, is_accepted)| (format!("{HEAD}{ending}"), is_accepted)).chain(others)
}

#[test]
fn a_file_is_accepted_if_and_only_if_kubectl_accepts_it() {
    let with_kubectl = Sandbox::with_real_kubectl();
    let has_kubectl = with_kubectl.is_some();
    let sandbox = with_kubectl.unwrap_or_else(Sandbox::offline);
    for (file, is_accepted) in files() {
        sandbox.write("app.yaml", &file);
        let run = sandbox.shell("kubectl-placement check-manifest --offline app.yaml -o json");
        assert_eq!(run.code, i32::from(!is_accepted), "{file}\n{run}");
        let is_syntax = |found: &Value| found["code"] == "yaml-syntax";
        assert_eq!(items(&run.json()["diagnostics"]).iter().any(is_syntax), !is_accepted, "{run}");
        if has_kubectl {
            let real = sandbox.shell("kubectl label --local -f app.yaml a=b -o name");
            assert_eq!(real.code == 0, is_accepted, "{file}\n{real}");
        }
    }
}

#[test]
fn text_that_kubectl_drops_is_a_warning() {
    let sandbox = Sandbox::offline();
    sandbox.write("app.yaml", format!("{HEAD}...\n{}", HEAD.replace("web", "api")));
    sandbox
        .placement("check-manifest --offline app.yaml")
        .exits(0)
        .prints(&["kubectl ignores the rest", "app.yaml:10"]);
}
