//! The other live tests are only as good as the lab's kubelets, permissions and audit log.

use serde_json::json;

use crate::support::*;

#[test]
fn the_lab_behaves_like_a_cluster() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1"), quota("roomy", json!({"pods": "10"}))]);
    lab.sync_scheduler();
    let web = deployment("web", 2).cpu("1");
    let unready = pod("unready").never_ready();
    let stuck = pod("stuck").stuck_waiting("ErrImagePull", "not found");
    let slow = pod("slow").on("n1").slow_to_stop(3600);
    lab.create([&web, &unready, &stuck, &slow].map(Object::clone));
    lab.wait_until(&web, |web| web["status"]["readyReplicas"] == 2);
    lab.wait_for_condition(&unready, "Ready", "False");
    lab.wait_for_condition(&stuck, "Ready", "False");
    assert!(lab.requests_by(User::Admin).is_empty(), "the harness's requests count as the admin's");

    let admin = lab.user(User::Admin);
    admin.shell("kubectl get pod stuck").exits(0).prints(&["0/1 ErrImagePull"]);
    admin.shell("kubectl delete pod slow --wait=false && kubectl delete pod unready").exits(0);
    admin.shell("kubectl get pod slow").exits(0).prints(&["Terminating"]);
    admin.shell("kubectl plugin list").prints(&["kubectl-placement"]);
    assert_eq!(lab.requests_by(User::Admin).iter().filter(|request| request["verb"] == "delete").count(), 2);

    let viewer = lab.user(User::Viewer);
    viewer.shell("kubectl get nodes,secrets -A").exits(0).prints(&["n1"]);
    viewer.shell("kubectl delete pod stuck").exits(1).complains(&["Forbidden"]);
    let refused_write = lab.requests_by(User::Viewer).into_iter().find(|request| request["verb"] == "delete");
    assert_eq!(refused_write.unwrap()["objectRef"]["name"], "stuck");

    let tenant = lab.user(User::Tenant);
    tenant.shell("kubectl get pods").exits(0).complains(&[TENANT_NAMESPACE]);
    tenant.shell("kubectl get pods -n default").exits(1).complains(&["Forbidden"]);
    tenant.shell("kubectl get nodes").exits(1).complains(&["Forbidden"]);
}
