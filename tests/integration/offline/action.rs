//! The script behind `action.yml`, against a release in a local folder.

use crate::support::*;

#[test]
fn the_action_installs_the_release_of_its_commit_and_reports_twice() {
    let sandbox = Sandbox::offline();
    let [package, action, manifest] =
        ["scripts/package", "scripts/action", "Cargo.toml"].map(|path| quoted(in_checkout(path)));
    let release = format!("server/team/placement/releases/download/v{}", env!("CARGO_PKG_VERSION"));
    let home = "_actions/team/placement/0123abc";
    sandbox.shell(&format!(r#"mkdir -p {release} {home} && cp {manifest} {home} && {package} --binary "$(command -v kubectl-placement)" --out {release} --fast"#)).exits(0);
    sandbox.write("my app.yaml", documents([deployment("web", 1).spec(serde_json::json!({"replica": 2}))]));
    let os = if cfg!(target_os = "macos") { "macOS" } else { "Linux" };
    let arch = if cfg!(target_arch = "aarch64") { "ARM64" } else { "X64" };
    let run_with = |version: &str, arguments: &str| {
        sandbox.shell(&format!(
            "RUNNER_OS={os} RUNNER_ARCH={arch} RUNNER_TEMP=$PWD GITHUB_PATH=path GITHUB_STEP_SUMMARY=summary \
             GITHUB_SERVER_URL=file://$PWD/server GITHUB_REPOSITORY=user/apps GITHUB_ACTION_PATH=$PWD/{home} \
             VERSION={version} ARGS='{arguments}' {action}"
        ))
    };
    let run = |version: &str| run_with(version, "--offline\n  \"my app.yaml\"");
    run("").exits(1).prints(&["::error file=my app.yaml,line="]);
    assert_eq!(
        sandbox.read("summary").matches("| error | unknown-field |").count(),
        1,
        "{}",
        sandbox.read("summary")
    );
    run_with("", "--offline \"my app.yaml").exits(2).prints(&["not closed"]);
    run("main").exits(2).prints(&["tag of a release"]);
    run("v9.9.9").exits(2).prints(&["has no plugins.yaml"]);
    sandbox.shell(&format!("for file in {release}/*.tar.gz; do echo >>$file; done")).exits(0);
    run("").exits(2).prints(&["checksum"]);
}
