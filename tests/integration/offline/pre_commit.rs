//! The pre-commit hooks: which files they take, and what their command makes of them.

use std::fs;

use regex::Regex;
use serde_json::Value;

use crate::support::*;

#[test]
fn the_hooks_check_manifests_and_contact_no_cluster() {
    let hooks = fs::read_to_string(in_checkout(".pre-commit-hooks.yaml")).unwrap();
    let hooks: [Value; 2] = serde_yaml::from_str(&hooks).unwrap();
    let sandbox = Sandbox::offline();
    sandbox.write("kubeconfig", "never read: [");
    sandbox.write("good.yaml", list([deployment("web", 1)]).to_string());
    sandbox.write("bad.yaml", list([deployment("Web", 1)]).to_string());
    sandbox.write("empty.yaml", "# Nothing yet.\n");
    for hook in &hooks {
        for (file, code) in [("good.yaml", 0), ("empty.yaml", 0), ("bad.yaml", 1)] {
            sandbox.shell(&format!("{} {file}", text(&hook["entry"]))).exits(code);
        }
        let excluded = Regex::new(text(&hook["exclude"])).unwrap();
        for path in [".github/workflows/ci.yml", "shop/templates/web.yaml", "shop/values-prod.yaml"] {
            assert!(excluded.is_match(path), "{path}");
        }
        assert!(!excluded.is_match("deploy/web.yaml"));
    }
}
