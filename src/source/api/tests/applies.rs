use super::super::{Answer, ApiError, Apply, DryRun, dry_run::Verb};
use super::*;
use crate::manifest::deploy::Method;

const SECRETS: &str = "/api/v1/namespaces/shop/secrets";
const MAPS: &str = "/api/v1/namespaces/shop/configmaps";

fn apply(server: &Server, collection: &str, name: &str, server_side: bool) -> Result<Answer, ApiError> {
    let object = json!({"apiVersion": "v1", "metadata": {"name": name}, "data": {"key": "hunter2"}});
    let request = Apply {
        collection: collection.into(),
        object,
        method: if server_side { Method::ServerSide { forces: true } } else { Method::ClientSide },
        is_recreated: false,
        must_be_new: false,
        deployed: None,
    };
    Ok(server.api(LONG_TIMEOUTS).apply(&[request], "ci&dryRun=").remove(0)?.answer)
}

fn request_lines(server: &Server) -> Vec<String> {
    server.requests().iter().map(|request| request.split(" HTTP/").next().unwrap().to_owned()).collect()
}

#[test]
fn every_write_is_a_strict_dry_run() {
    let query = "?dryRun=All&fieldValidation=Strict&fieldManager=ci%26dryRun%3D";
    let get = format!("GET {MAPS}/a");
    let cases = [
        (MAPS, "a", 404, false, vec![get.clone(), format!("POST {MAPS}{query}")]),
        (MAPS, "a", 200, false, vec![get.clone(), format!("PATCH {MAPS}/a{query}")]),
        (MAPS, "a", 200, true, vec![get, format!("PATCH {MAPS}/a{query}&force=true")]),
        (MAPS, "a/proxy", 200, true, vec![format!("POST {MAPS}{query}")]),
        (SECRETS, "a", 200, false, vec![format!("POST {SECRETS}{query}")]),
        (SECRETS, "a", 200, true, vec![format!("POST {SECRETS}{query}")]),
    ];
    for (collection, name, first, server_side, expected) in cases {
        let server = Server::scripted(vec![reply(first, "", "{}"), reply(200, "", "{}")]);
        assert!(matches!(apply(&server, collection, name, server_side), Ok(Answer::Accepted { .. })));
        assert_eq!(request_lines(&server), expected);
    }
}

#[test]
fn a_secret_cannot_be_patched() {
    let server = Server::scripted(vec![reply(200, "", "{}")]);
    for verb in [Verb::StrategicMerge, Verb::Merge, Verb::ServerSide { forces: true }] {
        let (collection, name, field_manager) = (SECRETS.into(), "a".into(), "ci".into());
        let patch = DryRun::Apply { collection, name, verb, body: json!({}), field_manager, is_strict: true };
        assert_eq!(server.api(LONG_TIMEOUTS).dry_run(&[patch]), [Err(ApiError::Secret)]);
    }
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn no_answer_about_a_secret_holds_its_value() {
    let causes = json!({"causes": [{"field": "data[key]", "message": "Invalid value: \"hunter2\""}]});
    let cases = [
        (reply(201, "Warning: 299 - \"hunter2 is weak\"\r\n", json!({"data": "hunter2"})), "has a warning"),
        (refusal(422, "Secret \"a\" is invalid: hunter2", causes), "data[key]"),
        (refusal(400, "admission webhook \"vault\" denied the request: hunter2", json!({})), "vault"),
        (refusal(400, "cannot decode hunter2", json!({})), "refuses it"),
        (refusal(500, "hunter2", json!({})), "500"),
    ];
    for (reply, kept) in cases {
        let answer = format!("{:?}", apply(&Server::scripted(vec![reply]), SECRETS, "a", false));
        assert!(answer.contains(kept) && !answer.contains("hunter2"), "{answer}");
    }
}

#[test]
fn an_api_that_is_down_fails_only_its_own_kinds() {
    let pods = json!({"groupVersion": "v1", "resources": [
        {"name": "pods/status", "kind": "Pod", "namespaced": true}, {"name": "pods", "kind": "Pod", "namespaced": true},
    ]});
    let server = Server::start(move |_, request| {
        if request.starts_with("GET /api/v1 ") { reply(200, "", &pods) } else { reply(503, "", "down") }
    });
    let served = server.api(LONG_TIMEOUTS).discover(["metrics.k8s.io/v1beta1", "v1", "apps/v1/deployments"]);
    let collection = |api_version, kind| served.collection(api_version, kind, "shop").map(|(path, _)| path);
    assert_eq!(collection("v1", "Pod"), Ok("/api/v1/namespaces/shop/pods".into()));
    assert_eq!(collection("v1", "Pot"), Err(ApiError::NotFound));
    assert_eq!(collection("apps/v1/deployments", "Pod"), Err(ApiError::NotFound));
    assert!(matches!(
        collection("metrics.k8s.io/v1beta1", "PodMetrics"),
        Err(ApiError::Status { code: 503, .. })
    ));
}
