//! A cloud's way of upgrading, played with kubectl: once where a failure is predicted, and once after the printed fixes.

use serde_json::{Value, json};

use crate::support::*;

const EKS: &str = "eks.amazonaws.com/nodegroup";
const AKS: &str = "kubernetes.azure.com/agentpool";

struct Pool {
    lab: Lab,
    admin: Sandbox,
    label: &'static str,
}

impl Pool {
    /// One node in each of two zones. The pods of `store` need zone b, and a budget holds the only pod of `lone`.
    fn start(label: &'static str) -> Option<Self> {
        let lab = Lab::start()?;
        let mut pool = Self { admin: lab.user(User::Admin), lab, label };
        pool.add("a1", "a");
        pool.add("b1", "b");
        let store = deployment("store", 2).cpu("1").pod_spec(json!({"nodeSelector": {ZONE: "b"}}));
        pool.lab.create_ready([store, budget("store", json!({"maxUnavailable": 1}))]);
        if label == EKS {
            pool.lab.create_ready([deployment("lone", 1), budget("lone", json!({"minAvailable": 1}))]);
        }
        Some(pool)
    }

    fn add(&mut self, name: &str, zone: &str) {
        self.lab.create([node(name).label(self.label, "main").label(ZONE, zone)]);
        self.lab.sync_scheduler();
    }

    #[track_caller]
    fn plan(&self, verdict: &str) -> Value {
        let run = self.admin.placement("plan-upgrade -o json");
        assert_eq!(run.json()["verdict"], verdict, "{run}");
        run.json()
    }

    fn apply(&mut self, fixes: &Value) {
        for fix in items(fixes) {
            items(&fix["commands"]).iter().for_each(|command| _ = self.admin.shell(text(command)).exits(0));
            let created = items(&fix["changes"]).iter().filter(|change| change["op"] == "create");
            for node in created.map(|change| &change["object"]["metadata"]) {
                self.add(text(&node["name"]), text(&node["labels"][ZONE]));
            }
        }
        self.wait_until_ready();
    }

    fn wait_until_ready(&self) {
        wait_for("every Deployment and budget to be ready", || {
            let all =
                self.admin.shell("kubectl get deployments,poddisruptionbudgets -o json").exits(0).json();
            let is_ready = |stored: &Value| match text(&stored["kind"]) {
                "Deployment" => stored["status"]["readyReplicas"] == stored["spec"]["replicas"],
                _ => stored["status"]["disruptionsAllowed"] == 1,
            };
            if items(&all["items"]).iter().all(is_ready) { Ok(()) } else { Err(all.to_string()) }
        });
    }

    /// Fails with what kubectl last said. A drain that is expected to hang is not waited for long.
    fn drain(&self, node: &str, plan: &Value) -> Result<(), String> {
        let seconds = if plan["verdict"] == "completes" { 60 } else { 12 };
        let drained = self
            .admin
            .shell(&format!("kubectl drain {node} --force --ignore-daemonsets --timeout={seconds}s"));
        if drained.stdout.contains(&format!("node/{node} drained")) { Ok(()) } else { Err(drained.stderr) }
    }

    /// A new node comes in each zone, all old ones are cordoned, and each is drained and deleted.
    fn upgrade_as_eks(&mut self, plan: &Value) -> Result<(), String> {
        let old = order(plan);
        ["a", "b"].iter().for_each(|zone| self.add(&format!("new-{zone}"), zone));
        self.admin.shell(&format!("kubectl cordon {}", old.join(" "))).exits(0);
        self.lab.sync_scheduler();
        for node in old {
            self.drain(node, plan)?;
            self.admin.shell(&format!("kubectl delete node {node}")).exits(0);
        }
        Ok(())
    }

    /// One spare comes, in a zone of the cloud's choice. Each node is drained and comes back, and the spare goes last.
    fn upgrade_as_aks(&mut self, plan: &Value) -> Result<(), String> {
        self.add("spare", "a");
        for node in order(plan) {
            self.drain(node, plan)?;
            self.admin.shell(&format!("kubectl uncordon {node}")).exits(0);
        }
        self.drain("spare", plan)
    }
}

fn order(plan: &Value) -> Vec<&str> {
    items(&plan["waves"]).iter().flat_map(|wave| items(&wave["nodes"])).map(text).collect()
}

fn fails_until_fixed(
    label: &'static str,
    upgrade: fn(&mut Pool, &Value) -> Result<(), String>,
    culprit: &str,
    fix: &str,
) {
    let Some(mut pool) = Pool::start(label) else { return };
    let plan = pool.plan("blocked");
    let said = upgrade(&mut pool, &plan).unwrap_err();
    assert!(said.contains(culprit) && said.contains("disruption budget"), "{said}");
    drop(pool);

    let Some(mut pool) = Pool::start(label) else { return };
    let plan = pool.plan("blocked");
    assert_eq!(fix_kinds(&plan), [fix]);
    pool.apply(&plan["fixes"]);
    let plan = pool.plan("completes");
    upgrade(&mut pool, &plan).unwrap();
    pool.wait_until_ready();
}

#[test]
fn eks_fails_on_a_shut_budget_until_the_workload_is_scaled() {
    fails_until_fixed(EKS, Pool::upgrade_as_eks, "lone", "scale");
}

#[test]
fn aks_fails_on_a_spare_in_the_wrong_zone_until_a_node_is_added() {
    fails_until_fixed(AKS, Pool::upgrade_as_aks, "store", "add-nodes");
}
