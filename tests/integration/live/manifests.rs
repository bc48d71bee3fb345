//! What `check-manifest` asks of the API server, held against `kubectl apply --dry-run=server`.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn manifests_get_the_servers_verdict() {
    let Some(lab) = Lab::start() else { return };
    lab.create([node("n1")]);
    let admin = lab.user(User::Admin);
    write(&admin, &[web(), stateful_set("ledger", 0), secret("stored"), gadgets("integer"), migration()]);
    admin.shell("kubectl apply -f app.yaml && kubectl wait --for condition=established crd --all").exits(0);

    nothing_is_stored_and_no_secret_is_read(&lab, &admin);
    only_server_side_apply_refuses_these(&admin);
    a_field_of_another_manager_is_not_taken_unasked(&admin);
    an_immutable_field_is_named(&admin);
    what_the_input_creates_is_not_missed(&admin);
    custom_resources_are_judged_by_the_clusters_definition(&admin);
    without_permission_the_offline_check_stands(&lab);
    admission_and_warnings_are_shown_at_their_line(&lab, &admin);
}

fn web() -> Object {
    deployment("web", 0).container(json!({"readinessProbe": {"httpGet": {"port": 80}}}))
}

fn migration() -> Object {
    job("migrate").with(json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}}))
}

fn secret(name: &str) -> Object {
    object("v1", "Secret", name).with(json!({"stringData": {"password": "hunter2"}}))
}

fn definition(kind: &str, size: &str) -> Object {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = json!({"type": "object", "properties": {"size": {"type": size}}});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    crd("example.com/v1", kind, &plural, "Namespaced", schema)
}

fn gadgets(size: &str) -> Object {
    definition("Gadget", size)
}

fn custom(kind: &str, size: Value) -> Object {
    object("example.com/v1", kind, "one").spec(json!({"size": size}))
}

fn write(user: &Sandbox, objects: &[Object]) {
    let documents: Vec<_> = objects.iter().map(|object| serde_yaml::to_string(&object.0).unwrap()).collect();
    user.write("app.yaml", documents.join("---\n"));
}

#[track_caller]
fn check(user: &Sandbox, objects: &[Object], flags: &str, code: i32) -> Value {
    write(user, objects);
    user.placement(&format!("check-manifest app.yaml -o json {flags}")).exits(code).json()
}

fn errors(report: &Value) -> Vec<String> {
    let errors = items(&report["diagnostics"]).iter().filter(|found| found["severity"] == "error");
    errors.map(|found| format!("{} {}", text(&found["code"]), text(&found["path"]))).collect()
}

fn nothing_is_stored_and_no_secret_is_read(lab: &Lab, admin: &Sandbox) {
    let versions = || {
        let columns = "custom-columns=:metadata.name,:metadata.uid,:metadata.generation,:data";
        admin.shell(&format!("kubectl get ns,deploy,job,secret,gadget -o {columns}")).exits(0).stdout
    };
    let before = versions();
    let earlier = lab.requests_by(User::Admin).len();
    let mut generated = job("once").with(json!({"metadata": {"generateName": "once-"}}));
    generated.0["metadata"].as_object_mut().unwrap().remove("name");
    let objects = [
        web().container(json!({"image": "web:2"})),
        deployment("new", 0),
        namespace("fresh"),
        secret("stored").with(json!({"stringData": {"password": "hunter3"}})),
        secret("new"),
        migration().container(json!({"image": "migrate:2"})),
        generated,
        custom("Gadget", json!(1)),
    ];
    for flags in ["", "--server-side --force-conflicts --field-manager ci"] {
        let report = check(admin, &objects, &format!("--require server {flags}"), 0);
        assert!(!report.to_string().contains("hunter"), "{report:#}");
    }
    let requests = lab.requests_by(User::Admin).split_off(earlier);
    let (reads, writes): (Vec<&Value>, Vec<_>) =
        requests.iter().partition(|request| matches!(text(&request["verb"]), "get" | "list"));
    // The others try a workload's pod against admission.
    let (applies, pods): (Vec<&&Value>, Vec<_>) =
        writes.iter().partition(|request| text(&request["requestURI"]).contains("fieldValidation=Strict"));
    assert_eq!(applies.len(), 2 * objects.len());
    assert!(pods.iter().all(|request| request["objectRef"]["resource"] == "pods"), "{pods:#?}");
    for request in writes {
        assert!(text(&request["requestURI"]).contains("?dryRun=All"), "{request:#}");
        assert!(request["objectRef"]["resource"] != "secrets" || request["verb"] == "create", "{request:#}");
    }
    assert!(reads.iter().all(|request| request["objectRef"]["resource"] != "secrets"));
    assert_eq!(versions(), before);
}

fn only_server_side_apply_refuses_these(admin: &Sandbox) {
    let changes = [
        web().container(json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]})),
        web().spec(json!({"strategy": {"type": "Recreate"}})),
        deployment("web", 0).container(json!({"readinessProbe": {"tcpSocket": {"port": 80}}})),
    ];
    for changed in changes.map(|changed| [changed]) {
        check(admin, &changed, "--require server", 0);
        admin.shell("kubectl apply --dry-run=server -f app.yaml").exits(0);
        let report = check(admin, &changed, "--server-side --force-conflicts --field-manager ci", 1);
        assert!(errors(&report)[0].starts_with("server-refused spec."), "{report:#}");
        admin
            .shell("kubectl apply --dry-run=server --server-side --force-conflicts --field-manager ci -f app.yaml")
            .exits(1);
    }
}

fn a_field_of_another_manager_is_not_taken_unasked(admin: &Sandbox) {
    let changed = [web().container(json!({"image": "web:2"}))];
    let report = check(admin, &changed, "--server-side --field-manager ci", 1);
    assert!(errors(&report)[0].starts_with("server-refused spec."), "{report:#}");
    admin.shell("kubectl apply --dry-run=server --server-side --field-manager ci -f app.yaml").exits(1);
}

fn an_immutable_field_is_named(admin: &Sandbox) {
    let labels = json!({"tier": "front"});
    let changed = [
        web()
            .spec(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}})),
        stateful_set("ledger", 0).spec(json!({"podManagementPolicy": "Parallel"})),
    ];
    admin.placement("snapshot cluster.json").exits(0);
    for flags in ["", "--server-side --force-conflicts", "--reads-only", "--snapshot cluster.json"] {
        let expected = ["immutable-field spec.selector", "immutable-field spec.podManagementPolicy"];
        assert_eq!(errors(&check(admin, &changed, flags, 1)), expected, "{flags}");
        check(admin, &[web(), stateful_set("ledger", 0)], flags, 0);
    }
}

fn what_the_input_creates_is_not_missed(admin: &Sandbox) {
    let homeless = [deployment("web", 0).namespace("fresh"), secret("key").namespace("fresh")];
    assert_eq!(errors(&check(admin, &homeless, "", 1)), ["missing-namespace metadata.namespace"; 2]);
    let prerequisites = [
        namespace("fresh"),
        object("v1", "ServiceAccount", "robot"),
        pod("worker").pod_spec(json!({"serviceAccountName": "robot"})),
        definition("Widget", "integer"),
        custom("Widget", json!(1)),
        gadgets("string"),
        custom("Gadget", json!("large")),
    ];
    let report = check(admin, &[&prerequisites[..], &homeless[..]].concat(), "--require server", 0);
    for needed in ["namespace/fresh", "serviceaccount/robot", "widget/one, gadget/one"] {
        assert!(report["notChecked"].to_string().contains(needed), "{report:#}");
    }
    check(admin, &[definition("Widget", "integer"), custom("Widget", json!("large"))], "", 1);
}

fn custom_resources_are_judged_by_the_clusters_definition(admin: &Sandbox) {
    for flags in ["", "--reads-only"] {
        check(admin, &[custom("Gadget", json!(1))], flags, 0);
        let report = check(admin, &[custom("Gadget", json!("large"))], flags, 1);
        assert!(matches!(&errors(&report)[..], [only] if only.ends_with(" spec.size")), "{report:#}");
    }
}

fn without_permission_the_offline_check_stands(lab: &Lab) {
    let viewer = lab.user(User::Viewer);
    let report = check(&viewer, &[deployment("new", 0)], "", 0);
    assert_eq!(report["source"]["mode"], "cluster");
    assert!(report["notChecked"].to_string().contains("deployment/new: no permission"), "{report:#}");
    viewer.placement("check-manifest app.yaml --require server").exits(2);
    check(&viewer, &[deployment("new", 0).spec(json!({"replicas": "two"}))], "", 1);
}

fn admission_and_warnings_are_shown_at_their_line(lab: &Lab, admin: &Sandbox) {
    let admission = |kind| object("admissionregistration.k8s.io/v1", kind, "history");
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["*"]});
    lab.create([
        admission("ValidatingAdmissionPolicy").spec(json!({
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "object.spec.revisionHistoryLimit <= 10"}],
        })),
        admission("ValidatingAdmissionPolicyBinding")
            .spec(json!({"policyName": "history", "validationActions": ["Deny"]})),
    ]);
    let denied = deployment("long", 0).spec(json!({"revisionHistoryLimit": 99}));
    lab.wait_until_refused(&denied);
    let warned = deployment("old", 0).pod_spec(json!({"nodeSelector": {"beta.kubernetes.io/os": "linux"}}));
    let report = check(admin, &[denied, warned], "", 1);
    let file = admin.read("app.yaml");
    for (code, line) in
        [("admission-denied", "revisionHistoryLimit: 99"), ("server-warning", "beta.kubernetes.io/os: linux")]
    {
        let found = items(&report["diagnostics"]).iter().find(|found| found["code"] == code).expect(code);
        assert_eq!(file.lines().nth(found["line"].as_u64().unwrap() as usize - 1).map(str::trim), Some(line));
    }
}
