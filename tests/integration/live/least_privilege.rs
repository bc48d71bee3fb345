//! The roles in `rbac/` allow all that the plugin asks for, and the read role no more.

use std::{collections::BTreeSet, fs};

use itertools::iproduct;
use serde_json::{Value, json};

use crate::support::*;

const COMMANDS: [(&str, i32); 3] =
    [("explain -A", 1), ("drain-simulate n1", 0), ("check-manifest app.json", 0)];

#[test]
fn the_roles_are_enough_for_every_command() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1")]);
    lab.sync_scheduler();
    lab.create_ready([deployment("web", 2)]);
    let refused = deployment("refused", 1).namespace(TENANT_NAMESPACE);
    lab.create([
        node("n2"),
        pod("large").cpu("5"),
        quota("ceiling", json!({"pods": "0"})).namespace(TENANT_NAMESPACE),
        refused.clone(),
    ]);
    lab.wait_for_condition(&refused, "ReplicaFailure", "True");
    lab.wait_for_condition(&pod("large"), "PodScheduled", "False");
    let admin = lab.user(User::Admin);
    admin.write("app.json", list([deployment("web", 3), job("migrate")]).to_string());
    admin.shell(&format!("kubectl apply -f {}", quoted(in_checkout("rbac")))).exits(0);

    let grant = |role: &str, proof: &str| {
        let line = format!("kubectl create clusterrolebinding {role} --clusterrole {role} --user on-call");
        admin.shell(&line).exits(0);
        wait_for(role, || {
            let run = admin.shell(&format!("kubectl auth can-i {proof} --as on-call"));
            if run.stdout.trim() == "yes" { Ok(()) } else { Err(run.to_string()) }
        });
    };
    let all_is_checked = |flags: &str, mode: &str| {
        for (command, code) in COMMANDS {
            let run = admin.placement(&format!("{command} --as on-call -o json {flags}")).exits(code);
            let report = run.json();
            assert_eq!(
                (&report["source"]["mode"], &report["notChecked"]),
                (&json!(mode), &json!([])),
                "{run}"
            );
        }
    };

    grant("placement-read", "list nodes");
    all_is_checked("--reads-only", "cluster");
    admin.placement("snapshot saved.json --as on-call").exits(0);
    admin.shell("kubectl get configmaps -A --as on-call").exits(1).complains(&["forbidden"]);
    let env = json!({"envFrom": [{"configMapRef": {"name": "absent"}}]});
    admin.write("needy.json", deployment("needy", 1).container(env).0.to_string());
    let check_needy = |source: &str| admin.placement(&format!("check-manifest needy.json {source}")).exits(0);
    for source in ["--reads-only --as on-call", "--snapshot saved.json"] {
        check_needy(source).prints(&["! ", "Not checked", "configmaps"]);
    }
    grant("placement-read-configmaps", "list configmaps");
    check_needy("--reads-only --as on-call").prints(&["missing-reference"]);
    definitions_are_read(&lab, &admin);
    let others = [stateful_set("db", 0), daemon_set("agent"), job("migrate")];
    lab.create(others.clone());
    admin
        .placement("wait deploy/web sts/db ds/agent job/migrate --timeout 2s --reads-only --as on-call")
        .exits(1);
    others
        .iter()
        .for_each(|one| _ = admin.shell(&format!("kubectl delete {} {}", one.kind(), one.name())).exits(0));
    super::autoscalers::install_karpenter(&lab);
    let classes = super::autoscalers::CLASSES
        .map(|(group, _, kind)| json!({"group": group, "kind": kind, "name": "default"}));
    let pools = classes.iter().map(|class| {
        object("karpenter.sh/v1", "NodePool", &text(&class["kind"]).to_lowercase())
            .spec(json!({"template": {"spec": {"nodeClassRef": class}}}))
    });
    lab.create(pools);
    // Their pods alone make it ask for these operators' resources.
    let operated = [("longhorn.io/v1beta2", "InstanceManager"), ("kubevirt.io/v1", "VirtualMachineInstance")]
        .map(|(version, kind)| {
            let owner =
                json!({"apiVersion": version, "kind": kind, "name": "own", "uid": kind, "controller": true});
            pod(&kind.to_lowercase()).cpu("5").with(json!({"metadata": {"ownerReferences": [owner]}}))
        });
    lab.create(operated);
    let rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "own", "uid": "r", "controller": true});
    lab.create([deployment("rolled", 0)
        .with(json!({"kind": "ReplicaSet", "metadata": {"ownerReferences": [rollout]}}))]);
    let in_group =
        |name: &str, key: &str| pod(name).cpu("5").with(json!({"metadata": {"annotations": {key: "own"}}}));
    lab.create([in_group("volcano", "scheduling.k8s.io/group-name"), in_group("kai", "pod-group-name")]);
    lab.create([node("vendor")
        .label("kubernetes.azure.com/cluster", "own")
        .label("node.openshift.io/os_id", "rhcos")
        .annotation("machineconfiguration.openshift.io/currentConfig", "rendered-worker-1f")]);
    super::queues::install_kueue(&lab, "v1beta2");
    admin.placement("snapshot --as on-call").exits(0).prints(&["ec2nodeclass"]);
    let mut allowed = allowed_by_the_read_role();
    allowed.retain(|[.., resource]| resource != "devicetaintrules" || lab.minor() >= 37);
    assert_eq!(asked_for(&lab), allowed);
    admin.shell("kubectl delete node/vendor pod/volcano pod/kai").exits(0);

    grant("placement-dry-run-pods", "create pods");
    grant("placement-dry-run-evictions", "create pods --subresource eviction");
    grant("placement-dry-run-apply", "patch deployments");
    all_is_checked("", "server");

    lab.create([object("v1", "ConfigMap", "cluster-autoscaler-status").namespace("kube-system")]);
    admin.placement("snapshot --as on-call").exits(0).prints(&["cluster-autoscaler-status"]);
    admin.shell("kubectl get secrets -n kube-system --as on-call").exits(1).complains(&["forbidden"]);
}

fn definitions_are_read(lab: &Lab, admin: &Sandbox) {
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object"}}});
    let definition = crd("example.com/v1", "Kiln", "kilns", "Namespaced", schema);
    lab.create([definition.clone()]);
    lab.wait_for_condition(&definition, "Established", "True");
    admin.write("kiln.json", list([object("example.com/v1", "Kiln", "a")]).to_string());
    wait_for("the definition", || {
        let run = admin.placement("check-manifest kiln.json --reads-only --as on-call -o json");
        if run.json()["summary"]["valid"] == 1 { Ok(()) } else { Err(run.to_string()) }
    });
}

/// A verb, an API group and a resource.
type Permission = [String; 3];

fn permission(parts: [&Value; 3]) -> Permission {
    parts.map(|part| part.as_str().unwrap_or_default().to_owned())
}

fn asked_for(lab: &Lab) -> BTreeSet<Permission> {
    let requests = lab.requests_by(User::Admin);
    let by_plugin = requests.iter().filter(|request| {
        !request["userAgent"].as_str().is_some_and(|agent| agent.starts_with("kubectl/"))
            && request["objectRef"].is_object()
            && request["objectRef"]["apiGroup"] != "authorization.k8s.io"
    });
    by_plugin
        .map(|it| permission([&it["verb"], &it["objectRef"]["apiGroup"], &it["objectRef"]["resource"]]))
        .collect()
}

fn allowed_by_the_read_role() -> BTreeSet<Permission> {
    let role: Value =
        serde_yaml::from_str(&fs::read_to_string(in_checkout("rbac/read.yaml")).unwrap()).unwrap();
    let rules = items(&role["rules"]).iter();
    rules
        .flat_map(|rule| {
            iproduct!(items(&rule["verbs"]), items(&rule["apiGroups"]), items(&rule["resources"]))
        })
        .map(|parts| permission(parts.into()))
        .collect()
}
