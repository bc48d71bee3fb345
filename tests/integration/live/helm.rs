//! `helm placement`, against what the same upgrade then does.

use serde_json::json;

use crate::support::*;

#[test]
fn the_plugin_fails_where_the_upgrade_does() {
    let Some(helm) = tool(HELM, "helm") else { return };
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1"), object("v1", "ConfigMap", "foreign"), quota("ceiling", json!({"pods": "2"}))]);
    lab.sync_scheduler();
    let admin = lab.user(User::Admin);
    let helm = |arguments: &str| admin.shell(&format!("{} {arguments}", quoted(&helm)));
    helm(&format!("plugin install {}", quoted(in_checkout("")))).exits(0);
    admin.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    admin.write("chart/values.yaml", "cpu: '64'");
    let web = |name| deployment(name, 2).cpu("{{ .Values.cpu }}");
    let hook = |event: &str| {
        job("migrate").cpu("64").with(json!({"metadata": {"annotations": {"helm.sh/hook": event}}}))
    };
    let write = |objects: &[Object]| admin.write("chart/templates/all.yaml", documents(objects.to_vec()));
    let agree = |objects: &[Object], flags: &str, refusal: Option<&str>| {
        write(objects);
        let code = refusal.is_some().into();
        helm(&format!("placement shop chart {flags}")).exits(code).prints(refusal.as_slice());
        helm(&format!("upgrade --install shop chart --wait --timeout 60s {flags}")).exits(code);
    };
    agree(&[web("web")], "--set cpu=1", None);
    // The release's values are reused, and the dropped Deployment frees the quota.
    agree(&[web("shop"), hook("pre-install")], "", None);
    agree(&[web("shop"), object("v1", "ConfigMap", "foreign")], "", Some("ownership"));
    agree(&[web("shop").spec(json!({"selector": {"matchLabels": {"app": null}, "matchExpressions": [{"key": "app", "operator": "Exists"}]}}))], "", Some("immutable-field"));
    write(&[web("shop"), hook("pre-upgrade")]);
    helm("placement shop chart").exits(1).prints(&["Job migrate", "chart/templates/all.yaml:"]);
    write(&[web("shop")]);
    helm("placement shop chart --set other=1").exits(1).prints(&["64 cpu"]);

    // Helm's token counts for the plugin too, though it is on no command line.
    helm("placement shop chart --kube-token wrong").exits(2).complains(&["credentials"]);
}
