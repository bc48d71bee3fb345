//! Whole inputs: workloads that share a cluster, a namespace's policy, and a rendered chart.

use serde_json::json;

use crate::support::*;

#[test]
fn an_input_is_placed_as_a_whole_and_admitted_by_the_server() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("a"), node("b")]);
    lab.sync_scheduler();
    let admin = lab.user(User::Admin);
    pod_security_refuses_a_template(&lab, &admin);
    workloads_fit_singly_but_not_together(&lab, &admin);
}

fn pod_security_refuses_a_template(lab: &Lab, admin: &Sandbox) {
    lab.create([namespace("locked").label("pod-security.kubernetes.io/enforce", "baseline")]);
    let app = deployment("agent", 1).namespace("locked").pod_spec(json!({"hostPID": true}));
    admin.write("agent.yaml", documents([app]));
    let report = admin.placement("check-manifest agent.yaml -o json").exits(1).json();
    assert_eq!(rules(&report["workloads"][0]), ["PodSecurity"]);
    assert_eq!(report["workloads"][0]["placed"], 0);
    admin
        .placement("check-manifest agent.yaml --reads-only")
        .exits(1)
        .prints(&["host namespaces (hostPID=true)"]);

    admin.shell("kubectl apply -f agent.yaml").exits(0);
    let stored = object("apps/v1", "Deployment", "agent").namespace("locked");
    let failure = lab.wait_for_condition(&stored, "ReplicaFailure", "True");
    assert!(text(&failure["message"]).contains("violates PodSecurity"), "{failure}");
}

fn workloads_fit_singly_but_not_together(lab: &Lab, admin: &Sandbox) {
    for name in ["api", "web"] {
        admin.write(&format!("{name}.yaml"), documents([deployment(name, 3).cpu("2")]));
    }
    admin.placement("check-manifest api.yaml web.yaml --separately").exits(0);
    let report = admin.placement("check-manifest api.yaml web.yaml -o json").exits(1).json();
    for (name, placed) in [("api", 3), ("web", 1)] {
        assert_eq!(named(&report["workloads"], name)["placed"], placed);
        admin.shell(&format!("kubectl apply -f {name}.yaml")).exits(0);
        lab.wait_until(&deployment(name, 3), |stored| stored["status"]["readyReplicas"] == placed);
    }
    wait_for("two pods without a node", || {
        let pods = lab.list("pods", "default");
        let left =
            pods.iter().filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable").count();
        if left == 2 { Ok(()) } else { Err(format!("{left} of them")) }
    });
}

#[test]
fn a_new_helm_chart_is_clean() {
    let Some(helm) = tool(HELM, "helm") else { return };
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("a")]);
    lab.sync_scheduler();
    let (admin, helm) = (lab.user(User::Admin), quoted(helm));
    admin.shell(&format!("{helm} create shop")).exits(0);
    let check = |values: &str, flags: &str, mode: &str| {
        let line = format!(
            "{helm} template shop shop {values} | kubectl placement check-manifest - -o json {flags}"
        );
        let run = admin.shell(&line).exits(0);
        let report = run.json();
        assert_eq!(report["diagnostics"], json!([]), "{run}");
        assert_eq!(report["source"]["mode"], mode, "{run}");
        named(&report["workloads"], "shop").clone()
    };
    check("", "--offline", "files");
    assert_eq!(check("", "", "server")["placed"], 1);

    admin.shell(&format!("{helm} template shop shop --skip-tests | kubectl apply -f -")).exits(0);
    lab.wait_until(&deployment("shop", 1), |stored| stored["status"]["readyReplicas"] == 1);
    assert_eq!(check("", "", "server")["rollout"]["verdict"], "none");
    assert_eq!(check("--set image.tag=2", "", "server")["rollout"]["verdict"], "completes");
}
