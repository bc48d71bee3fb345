//! The ways to install the plugin, each under the real tool.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const KREW: &str = "kubectl-krew=0.5.0";

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn committed(path: &str) -> Value {
    yaml(&fs::read_to_string(in_checkout(path)).unwrap())
}

#[test]
fn krew_installs_the_archive() {
    let Some(krew) = tool(KREW, "kubectl-krew") else { return };
    let Some(lab) = Lab::start() else { return };
    lab.create([node("n1"), pod("large").cpu("5")]);
    lab.wait_for_condition(&pod("large"), "PodScheduled", "False");
    let admin = lab.user(User::Admin);
    let package = quoted(in_checkout("scripts/package"));
    admin.shell(&format!(r#"{package} --binary "$(command -v kubectl-placement)" --out . --fast"#)).exits(0);

    // The sandbox puts the build's folder first on PATH. Here krew's takes its place.
    let environment = format!(
        r#"export KREW_ROOT="$HOME/krew" KREW_NO_UPGRADE_CHECK=1 PATH="$HOME/krew/bin":{}:"${{PATH#*:}}""#,
        quoted(krew.parent().unwrap())
    );
    let shell = |line: &str| admin.shell(&format!("{environment}; {line}"));
    shell("kubectl krew install --manifest=plugins.yaml --archive=$(echo *.tar.gz)")
        .exits(0)
        .complains(&["kubectl placement completion install"]);
    shell("command -v kubectl-placement").prints(&["krew/bin/kubectl-placement"]);
    shell("kubectl placement explain").exits(1).prints(&["large", "needs 5 cpu"]);
    shell("cd krew/store/placement/v* && ls LICENSE completions/kubectl_complete-placement").exits(0);

    let [fresh, old] = [yaml(&admin.read("plugins.yaml")), committed("plugins.yaml")].map(|mut manifest| {
        manifest["spec"]["platforms"].take();
        manifest
    });
    assert_eq!(old, fresh, "plugins.yaml is stale; run scripts/package");
}

#[test]
fn a_release_has_five_platforms_at_the_address_that_it_is_given() {
    let sandbox = Sandbox::offline();
    let platforms = ["darwin-amd64", "darwin-arm64", "linux-amd64", "linux-arm64", "windows-amd64"];
    let archive = |platform: &str| format!("kubectl-placement-v1.2.3-{platform}.tar.gz");
    platforms.iter().for_each(|platform| sandbox.write(&archive(platform), "abc"));
    let script = quoted(in_checkout("scripts/krew-manifest"));
    let run = sandbox.shell(&format!("REPOSITORY_URL=https://example.com/r {script} *.tar.gz")).exits(0);

    let spec = yaml(&run.stdout)["spec"].take();
    assert_eq!([&spec["version"], &spec["homepage"]], ["v1.2.3", "https://example.com/r"]);
    let expected = platforms.map(|platform| {
        let (os, arch) = platform.split_once('-').unwrap();
        json!({
            "selector": {"matchLabels": {"os": os, "arch": arch}},
            "uri": format!("https://example.com/r/releases/download/v1.2.3/{}", archive(platform)),
            "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "bin": if os == "windows" { "kubectl-placement.exe" } else { "kubectl-placement" },
        })
    });
    assert_eq!(items(&spec["platforms"]), expected);
    sandbox.shell(&format!("{script} {}", archive("freebsd-arm"))).exits(2).complains(&["no platform"]);
}

#[test]
fn helm_runs_the_plugin() {
    assert_eq!(committed("plugin.yaml")["version"], env!("CARGO_PKG_VERSION"));
    let Some(helm) = tool(HELM, "helm") else { return };
    let Some(lab) = Lab::start() else { return };
    lab.create([node("n1"), quota("ceiling", json!({"pods": "1"})).namespace(TENANT_NAMESPACE)]);
    let admin = lab.user(User::Admin);
    let helm = |arguments: &str| admin.shell(&format!("{} {arguments}", quoted(&helm)));
    helm(&format!("plugin install {}", quoted(in_checkout("")))).exits(0);
    admin.shell("mkdir 'my charts'").exits(0);
    helm("create 'my charts/shop'").exits(0);
    let placement = |flags: &str| helm(&format!("placement shop 'my charts/shop' --skip-tests {flags}"));

    let mode = |flags: &str| placement(flags).exits(0).json()["source"]["mode"].take();
    assert_eq!(mode("--set replicaCount=2 -- -o json"), "server");
    assert_eq!(mode("--kube-as-user viewer --kube-as-group a --kube-as-group b -- -o json"), "cluster");
    assert_eq!(mode("-- --offline -o json"), "files");
    placement(&format!("--set replicaCount=2 -n {TENANT_NAMESPACE}")).exits(1).prints(&["ceiling"]);
    placement("--kube-context absent").gives_up(&["absent"]);

    placement("--set service.port=70000 -- --offline")
        .exits(1)
        .prints(&["--> my charts/shop/templates/service.yaml:", ".Values.service.port"]);
    helm("create 'my charts/cart'").exits(0);
    let dependency = "dependencies: [{name: cart, version: 0.1.0, repository: 'file://../cart'}]\n";
    admin.write("my charts/shop/Chart.yaml", admin.read("my charts/shop/Chart.yaml") + dependency);
    placement("--dependency-update -- --offline").exits(0).prints(&["6 valid"]);
    admin.write("my charts/shop/templates/broken.yaml", "{{ fail \"no password\" }}");
    placement("-- --allow-empty").gives_up(&["no password"]);
    helm("placement --help").exits(0).prints(&["helm placement [NAME] CHART"]);
}
