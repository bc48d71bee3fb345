//! A cluster for one test: a control plane, its kubelets and its users.

use serde_json::{Value, json};

use super::control_plane::{ControlPlane, Flags};
use super::kubelet::Kubelet;
use super::objects::{Object, crd, namespace, object};
use super::proxy::Proxy;
use super::sandbox::Sandbox;
use super::{assets, items, text, wait_for};

pub const TENANT_NAMESPACE: &str = "team";

/// Who runs the plugin. The harness has an identity of its own, so none of its requests count as theirs.
#[derive(Clone, Copy, Debug)]
pub enum User {
    Admin,
    /// May read everything, Secrets included, and write nothing.
    Viewer,
    /// May read `TENANT_NAMESPACE`, which is their default, and nothing else.
    Tenant,
}

impl User {
    fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Viewer => "viewer",
            Self::Tenant => "tenant",
        }
    }
}

pub struct Lab {
    // Declared first so that it stops before the API server does.
    _kubelet: Kubelet,
    pub plane: ControlPlane,
    assets: &'static std::path::Path,
}

impl Lab {
    /// `None` if there are no binaries to start, which has then been announced as a skip.
    pub fn start() -> Option<Self> {
        Self::start_with(&Flags::default())
    }

    pub fn start_with(flags: &Flags) -> Option<Self> {
        let assets = assets::folder()?;
        let plane = ControlPlane::start(assets, flags);
        let lab = Self { _kubelet: Kubelet::start(plane.api.clone()), plane, assets };
        lab.create([namespace(TENANT_NAMESPACE)]);
        lab.allow_reading(User::Viewer, &["*"], None);
        lab.allow_reading(User::Tenant, &["*"], Some(TENANT_NAMESPACE));
        Some(lab)
    }

    /// Such as `1.34.3`.
    pub fn version(&self) -> String {
        let version = self.plane.api.get("/version").unwrap();
        text(&version["gitVersion"]).trim_start_matches('v').split(['-', '+']).next().unwrap().into()
    }

    pub fn minor(&self) -> u32 {
        self.version().split('.').nth(1).unwrap().parse().unwrap()
    }

    /// Lets a user read resources in one namespace, or in all. Returns once that has taken effect.
    pub fn allow_reading(&self, user: User, resources: &[&str], namespace: Option<&str>) {
        let name = format!("{}-reads-{}", user.name(), resources.join("-"));
        let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, &name);
        let binding = match namespace {
            Some(namespace) => rbac("RoleBinding").namespace(namespace),
            None => rbac("ClusterRoleBinding"),
        };
        let rule = json!({"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]});
        self.create([
            rbac("ClusterRole").with(json!({"rules": [rule]})),
            binding.with(json!({
                "roleRef": {"kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "User", "name": user.name()}],
            })),
        ]);
        let attributes = json!({"verb": "list", "resource": resources[0], "namespace": namespace});
        let review = json!({"spec": {"user": user.name(), "resourceAttributes": attributes}});
        wait_for(&name, || {
            let answer =
                self.plane.api.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)?;
            if answer["status"]["allowed"] == true { Ok(()) } else { Err(answer.to_string()) }
        });
    }

    /// Creates objects in order, waiting for whatever admission needs before it accepts the next.
    #[track_caller]
    pub fn create(&self, objects: impl IntoIterator<Item = Object>) {
        let api = &self.plane.api;
        for Object(value) in objects {
            let collection = api.collection(&value).unwrap();
            api.send("POST", &format!("{collection}?fieldValidation=Strict"), &value).unwrap();
            let name = text(&value["metadata"]["name"]);
            match text(&value["kind"]) {
                "Namespace" => {
                    let account = object("v1", "ServiceAccount", "default").namespace(name);
                    self.wait_until(&account, |_| true);
                }
                "ResourceQuota" => {
                    self.wait_until(&Object(value), |quota| quota["status"]["used"].is_object());
                }
                _ => {}
            }
        }
    }

    /// Creates workloads, pods or budgets in order, and waits until the pods of each are ready.
    pub fn create_ready(&self, workloads: impl IntoIterator<Item = Object>) {
        for workload in workloads {
            self.create([workload.clone()]);
            self.wait_until(&workload, |stored| {
                let status = &stored["status"];
                match text(&stored["kind"]) {
                    "DaemonSet" => {
                        status["numberReady"].as_u64() > Some(0)
                            && status["numberReady"] == status["desiredNumberScheduled"]
                    }
                    "Pod" => status["phase"] == "Running",
                    "PodDisruptionBudget" => status["currentHealthy"].as_u64() > Some(0),
                    _ => status["readyReplicas"] == stored["spec"]["replicas"],
                }
            });
        }
    }

    /// Installs a CustomResourceDefinition that takes any spec and status, and waits until its kind is served.
    pub fn install_crd(&self, (group, version, kind): (&str, &str, &str), scope: &str) {
        let plural = format!("{}{}", kind.to_lowercase(), if kind.ends_with('s') { "es" } else { "s" });
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = crd(&format!("{group}/{version}"), kind, &plural, scope, schema);
        self.create([definition.clone()]);
        self.wait_for_condition(&definition, "Established", "True");
        let admin = self.user(User::Admin);
        wait_for(kind, || {
            let run = admin.shell(&format!("kubectl get --raw /apis/{group}/{version}"));
            if run.stdout.contains(&plural) { Ok(()) } else { Err(run.to_string()) }
        });
    }

    /// Waits until the server's copy of an object satisfies `holds`, and returns that copy.
    #[track_caller]
    pub fn wait_until(&self, object: &Object, holds: impl Fn(&Value) -> bool) -> Value {
        let path = self.plane.api.path(&object.0).unwrap();
        wait_for(&path, || {
            let stored = self.plane.api.get(&path)?;
            if holds(&stored) { Ok(stored) } else { Err(stored.to_string()) }
        })
    }

    /// Sends a merge patch to an object, or to a subresource such as `/status`.
    #[track_caller]
    pub fn patch(&self, object: &Value, subresource: &str, patch: &Value) {
        let api = &self.plane.api;
        api.send("PATCH", &format!("{}{subresource}", api.path(object).unwrap()), patch).unwrap();
    }

    /// The objects of a core resource, such as `pods`, in a namespace.
    pub fn list(&self, resource: &str, namespace: &str) -> Vec<Value> {
        let list = self.plane.api.get(&format!("/api/v1/namespaces/{namespace}/{resource}")).unwrap();
        items(&list["items"]).to_vec()
    }

    /// Lets a terminating pod go now, however slow it is to stop.
    pub fn finish_stopping(&self, pod: &Value) {
        let meta = &pod["metadata"];
        let path = format!("/api/v1/namespaces/{}/pods/{}", text(&meta["namespace"]), text(&meta["name"]));
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}});
        // It may have gone already.
        let _ = self.plane.api.send("DELETE", &path, &options);
    }

    /// Waits until an object's condition has this status, and returns the condition.
    #[track_caller]
    pub fn wait_for_condition(&self, object: &Object, name: &str, status: &str) -> Value {
        let find = |stored: &Value| {
            let conditions = items(&stored["status"]["conditions"]);
            conditions.iter().find(|found| found["type"] == name && found["status"] == status).cloned()
        };
        find(&self.wait_until(object, |stored| find(stored).is_some())).unwrap()
    }

    /// Waits until a controller has recorded an event of this reason about an object.
    #[track_caller]
    pub fn wait_for_event(&self, object: &Object, reason: &str) {
        let uid = self.wait_until(object, |_| true)["metadata"]["uid"].take();
        let path =
            format!("/api/v1/events?fieldSelector=involvedObject.uid%3D{},reason%3D{reason}", text(&uid));
        wait_for(&format!("{reason} on {}", object.name()), || {
            items(&self.plane.api.get(&path)?["items"]).first().map(drop).ok_or_else(|| "no event".to_owned())
        });
    }

    /// Waits until a new admission rule has taken effect, so that creating this object would fail.
    #[track_caller]
    pub fn wait_until_refused(&self, object: &Object) {
        let path = format!("{}?dryRun=All", self.plane.api.collection(&object.0).unwrap());
        wait_for(&format!("a refusal of {}", object.name()), || {
            self.plane.api.send("POST", &path, &object.0).err().ok_or_else(|| "accepted".to_owned())
        });
    }

    /// Makes sure that pods created from now on are judged against all that exists by now.
    ///
    /// A running scheduler learns of each kind on its own watch, in no fixed order. A new one lists
    /// everything before its first decision.
    pub fn sync_scheduler(&mut self) {
        self.plane.restart_scheduler();
    }

    /// A fresh home in which the real kubectl and the plugin reach this cluster as `user`.
    pub fn user(&self, user: User) -> Sandbox {
        let namespace = if matches!(user, User::Tenant) { TENANT_NAMESPACE } else { "default" };
        let sandbox = Sandbox::with_kubectl(self.assets);
        sandbox.write("kubeconfig", self.plane.kubeconfig(user.name(), namespace));
        sandbox
    }

    /// A proxy that acts as the admin, and a fresh home whose kubeconfig leads to it.
    pub fn behind_proxy(&self) -> (Proxy, Sandbox) {
        let proxy = Proxy::start(self.plane.api.clone(), User::Admin.name());
        let sandbox = Sandbox::with_kubectl(self.assets);
        sandbox.point_at(proxy.address);
        (proxy, sandbox)
    }

    /// The audit log's events for every request that `user` has made, allowed or not.
    pub fn requests_by(&self, user: User) -> Vec<Value> {
        let log = std::fs::read_to_string(self.plane.file("audit.log")).unwrap();
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["user"]["username"] == user.name())
            .collect()
    }
}
