//! The script behind `action.yml`, against a release in a local folder.

use crate::support::*;

#[test]
fn the_action_installs_a_release_and_reports_twice() {
    let sandbox = Sandbox::offline();
    let version = format!("v{}", env!("CARGO_PKG_VERSION"));
    let [package, action] = ["scripts/package", "scripts/action"].map(|path| quoted(in_checkout(path)));
    let release = format!("releases/{version}");
    sandbox.shell(&format!(r#"mkdir -p {release} && {package} --binary "$(command -v kubectl-placement)" --out {release} --fast"#)).exits(0);
    sandbox.write("app.yaml", documents([deployment("web", 1).spec(serde_json::json!({"replica": 2}))]));
    let os = if cfg!(target_os = "macos") { "macOS" } else { "Linux" };
    let arch = if cfg!(target_arch = "aarch64") { "ARM64" } else { "X64" };
    let run = |version: &str| {
        sandbox.shell(&format!(
            "RUNNER_OS={os} RUNNER_ARCH={arch} RUNNER_TEMP=$PWD GITHUB_PATH=path GITHUB_STEP_SUMMARY=summary \
             RELEASES=file://$PWD/releases VERSION={version} ARGS='--offline\n  app.yaml' {action}"
        ))
    };
    run(&version).exits(1).prints(&["::error file=app.yaml,line="]);
    assert!(sandbox.read("summary").contains("| error | unknown-field |"), "{}", sandbox.read("summary"));
    run("main").exits(2).prints(&["tag of a release"]);
    run("v9.9.9").exits(2).prints(&["has no plugins.yaml"]);
    sandbox.shell(&format!("for file in {release}/*.tar.gz; do echo >>$file; done")).exits(0);
    run(&version).exits(2).prints(&["checksum"]);
}
