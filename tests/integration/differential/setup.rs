//! Creates a drawn cluster on a real control plane, and reads it back.

use serde_json::{Value, json};

use crate::{
    generator::{Drawn, Placed, name_of},
    support::*,
};

/// Every kind that the generator or a controller creates, by the path of its API version.
const RESOURCES: [(&str, &str); 8] = [
    (
        "/api/v1",
        "nodes namespaces pods services serviceaccounts resourcequotas limitranges persistentvolumes persistentvolumeclaims",
    ),
    ("/apis/apps/v1", "deployments replicasets statefulsets daemonsets"),
    ("/apis/policy/v1", "poddisruptionbudgets"),
    ("/apis/scheduling.k8s.io/v1", "priorityclasses"),
    ("/apis/node.k8s.io/v1", "runtimeclasses"),
    ("/apis/storage.k8s.io/v1", "storageclasses csinodes"),
    ("/apis/resource.k8s.io/v1", "deviceclasses resourceslices resourceclaims"),
    (
        "/apis/admissionregistration.k8s.io/v1",
        "validatingadmissionpolicies validatingadmissionpolicybindings validatingwebhookconfigurations",
    ),
];

fn list(lab: &Lab, path: &str) -> Result<Vec<Value>, String> {
    let list = lab.plane.api.get(path)?;
    let typed =
        json!({"apiVersion": list["apiVersion"], "kind": text(&list["kind"]).trim_end_matches("List")});
    let item = |item: &Value| {
        Object(item.clone()).with(typed.clone()).with(json!({"metadata": {"managedFields": null}})).0
    };
    Ok(items(&list["items"]).iter().map(item).collect())
}

pub fn all_pods(lab: &Lab) -> Vec<Value> {
    list(lab, "/api/v1/pods").unwrap()
}

pub fn app_of(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["app"])
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn snapshot(lab: &Lab) -> Value {
    // An older version does not serve every group.
    let served = RESOURCES.into_iter().filter(|(root, _)| lab.plane.api.get(root).is_ok());
    let paths = served
        .flat_map(|(root, resources)| resources.split(' ').map(move |resource| format!("{root}/{resource}")));
    let objects: Vec<_> = paths.flat_map(|path| list(lab, &path).unwrap()).collect();
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

/// Creates an object in a dry run.
pub fn submit(lab: &Lab, object: &Value) -> Result<Value, String> {
    let api = &lab.plane.api;
    let stored = api.send("POST", &format!("{}?dryRun=All", api.collection(object)?), object)?;
    Ok(Object(stored).with(json!({"metadata": {"managedFields": null}})).0)
}

fn create_or_patch(lab: &Lab, objects: &[Value]) {
    for object in objects {
        if name_of(object) == "default" {
            lab.patch(object, "", object);
        } else {
            lab.create([Object(object.clone())]);
        }
    }
}

/// The controllers create the pods, and the harness binds each where it was drawn, so that a seed has one cluster.
pub fn create_cluster(lab: &mut Lab, drawn: &Drawn) {
    lab.plane.stop_scheduler();
    create_or_patch(lab, &drawn.surroundings);
    for object in &drawn.surroundings {
        if object["kind"] == "PersistentVolume" || object["spec"]["volumeName"].is_string() {
            lab.wait_until(&Object(object.clone()), |stored| stored["status"]["phase"] != "Pending");
        }
    }
    lab.plane.api.send("DELETE", "/api/v1/namespaces/leaving", &Value::Null).unwrap();
    lab.wait_until_refused(&pod("probe").namespace("leaving"));
    lab.wait_until_refused(&pod("probe").label("guarded", "true"));
    lab.wait_until_refused(&pod("probe").namespace("strict").container(json!({"image": "app:latest"})));

    lab.create(drawn.workloads.iter().map(|placed| Object(placed.workload.clone())));
    wait_for("the drawn pods to run", || {
        let pods = all_pods(lab);
        let waiting: Vec<_> =
            drawn.workloads.iter().filter(|placed| !bind_pods(lab, drawn, placed, &pods)).collect();
        waiting.first().map_or(Ok(()), |placed| Err(format!("{} has too few", name_of(&placed.workload))))
    });
    // Among equals, preemption spares the pod that started first, and would draw lots between two of one second.
    for (second, pod) in (0..).zip(all_pods(lab)) {
        let start = jiff::Timestamp::from_second(1_700_000_000 + second).unwrap();
        lab.patch(&pod, "/status", &json!({"status": {"startTime": start}}));
    }
    wait_for_budgets(lab);
}

/// Binds those of a workload's pods that exist by now, and says whether all its pods run.
fn bind_pods(lab: &Lab, drawn: &Drawn, Placed { workload, nodes }: &Placed, pods: &[Value]) -> bool {
    let created: Vec<_> = pods.iter().filter(|pod| app_of(pod) == name_of(workload)).collect();
    let (bound, unbound): (Vec<&Value>, Vec<_>) =
        created.iter().partition(|pod| pod["spec"]["nodeName"].is_string());
    for (index, pod) in (bound.len()..).zip(unbound) {
        let node = match text(&workload["kind"]) {
            "DaemonSet" => {
                let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
                text(&required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])
            }
            "StatefulSet" => &nodes[name_of(pod).rsplit('-').next().unwrap().parse::<usize>().unwrap()],
            _ => &nodes[index],
        };
        let binding = json!({"metadata": {"name": name_of(pod)}, "target": {"kind": "Node", "name": node}});
        lab.plane
            .api
            .send("POST", &format!("{}/binding", lab.plane.api.path(pod).unwrap()), &binding)
            .unwrap();
    }
    let wanted = if workload["kind"] == "DaemonSet" { drawn.nodes().count() } else { nodes.len() };
    created.iter().filter(|pod| is_running(pod)).count() == wanted
}

/// Waits until each budget's status counts the pods as they are.
pub fn wait_for_budgets(lab: &Lab) {
    wait_for("the budgets' status", || {
        let pods = all_pods(lab);
        for budget in list(lab, "/apis/policy/v1/poddisruptionbudgets")? {
            let healthy = pods.iter().filter(|pod| app_of(pod) == name_of(&budget) && is_running(pod));
            let status = &budget["status"];
            if status["observedGeneration"].is_null() || status["currentHealthy"] != healthy.count() {
                return Err(budget.to_string());
            }
        }
        Ok(())
    });
}

/// Adds the restrictions, and waits until admission applies them.
pub fn restrict(lab: &Lab, drawn: &Drawn) {
    create_or_patch(lab, &drawn.restrictions);
    match drawn.restrictions.last().map(|object| text(&object["kind"])) {
        Some("LimitRange" | "Namespace") => lab.wait_until_refused(&pod("probe").cpu("1m")),
        Some("ValidatingAdmissionPolicyBinding") => wait_for("the policy on evictions", || {
            let refusal = evict(lab, &pod("a1-probe").0, true).unwrap_err();
            if refusal.contains("ValidatingAdmissionPolicy") { Ok(()) } else { Err(refusal) }
        }),
        _ => {}
    }
}

pub fn evict(lab: &Lab, pod: &Value, is_dry_run: bool) -> Result<Value, String> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}});
    let query = if is_dry_run { "?dryRun=All" } else { "" };
    lab.plane.api.send("POST", &format!("{}/eviction{query}", lab.plane.api.path(pod)?), &eviction)
}
