//! The printed commands of fixes, run through a shell and the real kubectl.

use serde_json::{Value, json};

use crate::support::*;

/// One lab whose cases take turns, so that no fix can open another case's nodes.
struct Stage {
    lab: Lab,
    admin: Sandbox,
    cases: usize,
}

impl Stage {
    fn start() -> Option<Self> {
        let lab = Lab::start()?;
        Some(Self { admin: lab.user(User::Admin), lab, cases: 0 })
    }

    fn namespace(&self) -> String {
        format!("case-{}", self.cases)
    }

    #[track_caller]
    fn kubectl(&self, arguments: &str) -> Run {
        self.admin.shell(&format!("kubectl -n {} {arguments}", self.namespace())).exits(0)
    }

    fn create(&self, objects: impl IntoIterator<Item = Object>) {
        self.lab.create(objects.into_iter().map(|object| match text(&object.0["kind"]) {
            "Node" | "PersistentVolume" | "StorageClass" => object,
            _ => object.namespace(&self.namespace()),
        }));
    }

    /// Clears the last case away, and sets up the next.
    fn set(&mut self, scene: impl IntoIterator<Item = Object>) -> &Self {
        self.kubectl("delete deploy,rs,sts,job,pod,node --all --force --wait=false");
        self.cases += 1;
        self.lab.create([namespace(&self.namespace())]);
        self.create(scene);
        self.lab.sync_scheduler();
        self
    }

    /// Creates a workload, and waits until the cluster itself has turned it down.
    #[track_caller]
    fn strand(&self, workload: &Object) {
        self.create([workload.clone()]);
        wait_for("the workload to be stuck", || {
            let seen = self.kubectl("get pods,events -o json").stdout;
            let signs = ["\"Unschedulable\"", "\"SchedulingGated\"", "\"FailedCreate\""];
            if signs.iter().any(|sign| seen.contains(sign)) { Ok(()) } else { Err(seen) }
        });
    }

    #[track_caller]
    fn commands(&self, kind: &str) -> Vec<String> {
        let report = self.admin.placement(&format!("explain -n {} -o wide", self.namespace())).exits(1);
        let json = self.admin.placement(&format!("explain -n {} -o json", self.namespace())).json();
        let entries = items(&json["pods"]).iter().chain(items(&json["workloads"]));
        let fix = entries.flat_map(|entry| items(&entry["fixes"])).find(|fix| fix["kind"] == kind);
        let fix = fix.unwrap_or_else(|| panic!("no fix of kind {kind} from {report}"));
        items(&fix["commands"]).iter().map(|command| text(command).to_owned()).collect()
    }

    #[track_caller]
    fn mends(&self, workload: Object, kind: &str) {
        self.strand(&workload);
        self.run_fix(&workload, kind);
    }

    /// Runs the commands of the fix of this kind, and waits until all the workload's pods run.
    #[track_caller]
    fn run_fix(&self, workload: &Object, kind: &str) {
        let commands = self.commands(kind);
        for command in &commands {
            self.admin.shell(command).exits(0);
        }
        let wanted = workload.0["spec"]["replicas"].as_u64().unwrap_or(1) as usize;
        wait_for(&format!("pods to run after {commands:?}"), || {
            let pods = self.kubectl(&format!("get pods -l app={} -o json", workload.name())).json();
            let phases: Vec<_> = items(&pods["items"]).iter().map(|pod| &pod["status"]["phase"]).collect();
            if phases == vec!["Running"; wanted] { Ok(()) } else { Err(format!("{phases:?}")) }
        });
    }
}

fn selecting(workload: Object, key: &str, value: &str) -> Object {
    workload.pod_spec(json!({"nodeSelector": {key: value}}))
}

fn apart(app: &str, key: &str) -> Value {
    json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}})
}

#[test]
fn fixes_to_a_workload_make_its_pods_run() {
    let Some(mut stage) = Stage::start() else { return };
    let web = |replicas| deployment("web", replicas);
    let ssd = || [node("n1").label("disk", "ssd")];
    let gpu = || [node("n1").taint("gpu", "true")];

    stage.set(ssd()).mends(selecting(web(2), "disk", "SSD"), "rename");
    stage.set(ssd()).mends(selecting(stateful_set("db", 2), "dsik", "ssd"), "rename");
    stage.set(ssd()).mends(selecting(job("report"), "pool", "batch"), "drop-selector");
    stage.set(gpu()).mends(web(1), "tolerate");
    stage.set(gpu()).mends(pod("bare"), "tolerate");
    let wrong_effect = json!({"tolerations": [{"key": "gpu", "value": "true", "effect": "NoExecute"}]});
    stage.set(gpu()).mends(pod("bare").pod_spec(wrong_effect), "correct-toleration");
    stage.set([node("n1")]).mends(web(1).cpu("5"), "lower-request");
    stage.set([node("n1")]).mends(job("report").cpu("500Mi"), "correct-unit");

    let anti = json!({"requiredDuringSchedulingIgnoredDuringExecution": [apart("cache", HOSTNAME)]});
    stage
        .set([node("n1"), pod("cache").on("n1")])
        .mends(web(2).pod_spec(json!({"affinity": {"podAntiAffinity": anti}})), "soften-pod-affinity");
    let spread =
        Object(apart("web", "rack")).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    stage
        .set([node("n1")])
        .mends(web(2).pod_spec(json!({"topologySpreadConstraints": [spread.0]})), "relax-spread");
    let gated = pod("bare").pod_spec(json!({"schedulingGates": [{"name": "example.com/wait"}]}));
    stage.set([node("n1")]).mends(gated, "remove-gate");

    let db = stateful_set("db", 1).cpu("5");
    stage.set([node("n1")]).strand(&db);
    stage.kubectl("set resources statefulset/db --requests=cpu=1");
    stage
        .lab
        .wait_until(&db.clone().namespace(&stage.namespace()), |db| db["status"]["observedGeneration"] == 2);
    stage.run_fix(&db, "renew-pod");
}

#[test]
fn fixes_to_the_surroundings_make_pods_run() {
    let Some(mut stage) = Stage::start() else { return };
    let web = |replicas| deployment("web", replicas);

    stage.set([node("n1")]).mends(selecting(web(1), "pool", "batch"), "label-node");
    stage.set([node("n1").spec(json!({"unschedulable": true}))]).mends(web(2), "uncordon");
    stage.set([node("n1"), quota("cap", json!({"requests.cpu": "1"}))]).mends(web(2).cpu("1"), "set-quota");
    stage.set([node("n1"), quota("cap", json!({"requests.cpu": "2"}))]).mends(web(2), "set-resources");
    let robot = web(1).pod_spec(json!({"serviceAccountName": "robot"}));
    stage.set([node("n1")]).mends(robot, "create-service-account");

    stage.set([node("n1").label("disk", "ssd"), deployment("filler", 1).cpu("3")]);
    stage.kubectl("rollout status deployment/filler");
    stage.create([node("n2")]);
    stage.mends(selecting(web(1), "disk", "ssd").cpu("3"), "move-pods");

    let class = object("storage.k8s.io/v1", "StorageClass", "local").with(
        json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    stage
        .set([node("n1"), class, local_volume("first", "local", "n1"), claim("data", "locl")])
        .mends(web(1).mounts("data"), "reclass-claim");
    // Nothing provisions here, so a volume is laid out for the new claim.
    let dynamic = object("storage.k8s.io/v1", "StorageClass", "dynamic")
        .with(json!({"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"}));
    stage
        .set([node("n1"), dynamic, local_volume("second", "dynamic", "n1")])
        .mends(web(1).mounts("data"), "create-claim");
}

#[test]
fn a_replacement_that_would_be_refused_deletes_nothing() {
    let Some(mut stage) = Stage::start() else { return };
    stage.set([node("n1").label("disk", "ssd")]);
    // The server merges these keys into the stored selector, which a plain copy then repeats.
    let term = Object(apart("bare", HOSTNAME)).with(json!({"matchLabelKeys": ["track"]}));
    let anti = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term.0]}});
    let bare = selecting(pod("bare"), "disk", "SSD").label("track", "a").pod_spec(json!({"affinity": anti}));
    stage.strand(&bare);
    let [command] = &stage.commands("rename")[..] else { panic!("expected one pipeline") };
    let bare = bare.namespace(&stage.namespace());
    let uid = || stage.lab.wait_until(&bare, |_| true)["metadata"]["uid"].take();
    let first = uid();

    let enforce = format!("label namespace {} pod-security.kubernetes.io/enforce", stage.namespace());
    stage.kubectl(&format!("{enforce}=restricted"));
    stage.lab.wait_until_refused(&pod("probe").namespace(&stage.namespace()));
    stage.admin.shell(command).exits(1).complains(&["violates PodSecurity"]);
    assert_eq!(uid(), first);

    stage.kubectl(&format!("{enforce}-"));
    stage.admin.shell(command).exits(0);
    stage.lab.wait_for_condition(&bare, "Ready", "True");
}
