//! Tab after `kubectl placement`, through the real kubectl.

use crate::support::*;

#[test]
fn kubectl_completes_names_from_the_cluster() {
    let Some(lab) = Lab::start() else { return };
    lab.create([node("n1"), node("n2"), pod("web"), deployment("ledger", 0).namespace(TENANT_NAMESPACE)]);
    lab.create([pod("worker").namespace(TENANT_NAMESPACE)]);
    let admin = lab.user(User::Admin);
    admin.shell("mkdir bin && kubectl placement completion install bin").exits(0);
    admin.write("tenant", lab.user(User::Tenant).read("kubeconfig"));
    admin.shell("kubectl config set-context other --cluster lab --user admin --namespace team").exits(0);

    for (words, want) in [
        ("drain-simulate ''", "n1 n2"),
        ("drain-simulate --ignore-daemonsets ''", "n1 n2"),
        ("explain w", "web"),
        ("explain -A w", "web worker"),
        ("explain -n team w", "worker"),
        ("-nteam explain deploy/", "deploy/ledger"),
        ("explain --context other w", "worker"),
        ("explain --kubeconfig=tenant w", "worker"),
        ("explain --kubeconfig tenant --node ''", ""),
        ("explain --node=", "n1 n2"),
        ("explain -n te", "team"),
        ("explain --context ''", "lab other"),
    ] {
        let run = admin.shell(&format!("PATH=$PATH:$HOME/bin kubectl __complete placement {words}")).exits(0);
        assert_eq!(
            run.stdout.split_whitespace().collect::<Vec<_>>().join(" "),
            format!("{want} :4").trim(),
            "{run}"
        );
    }
}
