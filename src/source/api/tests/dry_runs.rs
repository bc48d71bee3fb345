use super::super::{Answer, ApiError, DryRun, dry_run::StatusCause};
use super::*;

const PODS: &str = "/api/v1/namespaces/shop/pods";

fn create(server: &Server, collection: &str) -> Result<Answer, ApiError> {
    let request = DryRun::Create { collection: collection.into(), object: json!({"kind": "Pod"}) };
    server.api(LONG_TIMEOUTS).dry_run(&[request]).remove(0)
}

#[test]
fn every_attempt_is_a_dry_run() {
    let accepted = reply(201, "Warning: 299 - \"unknown field \\\"x\\\"\"\r\n", json!({"spec": {}}));
    let server = Server::scripted(vec![reply(429, "", "Too many requests"), accepted]);
    let expected =
        Answer::Accepted { object: json!({"spec": {}}), warnings: vec!["unknown field \"x\"".into()] };
    assert_eq!(create(&server, PODS), Ok(expected));
    assert_eq!(server.requests().len(), 2);
    for request in server.requests() {
        assert!(request.starts_with(&format!("POST {PODS}?dryRun=All HTTP/1.1")), "{request}");
        assert!(request.ends_with(r#"{"kind":"Pod"}"#), "{request}");
    }
}

#[test]
fn a_path_that_could_lose_the_dry_run_is_not_sent() {
    let server = Server::scripted(vec![reply(201, "", "{}")]);
    for path in ["/api/v1/pods#", "/api/v1/pods?x=", "/api/v1/namespaces/shop/pods/web/exec", ""] {
        assert_eq!(create(&server, path), Err(ApiError::invalid_path(path)));
    }
    assert_eq!(create(&server, "/api/v1/namespaces/shop/secrets"), Err(ApiError::Secret));
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn refusals_are_answers_and_are_not_retried() {
    let cases = [
        (403, r#"pods "web" is forbidden: exceeded quota: ceiling"#, json!({})),
        (
            403,
            r#"admission webhook "a.example.com" denied the request: forbidden: User "x" cannot do"#,
            json!({}),
        ),
        (404, r#"namespaces "shop" not found"#, json!({"name": "shop"})),
        (429, "Cannot evict pod as it would violate the pod's disruption budget.", json!({})),
        (500, r#"Internal error occurred: failed calling webhook "a.example.com""#, json!({})),
    ];
    for (code, message, details) in cases {
        let server = Server::scripted(vec![refusal(code, message, details)]);
        let (reason, message) = ("Why".into(), message.into());
        let expected = Answer::Refused { code, reason, message, causes: vec![], warnings: vec![] };
        assert_eq!(create(&server, PODS), Ok(expected));
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn causes_name_their_fields() {
    let details = json!({"causes": [{"field": "spec.containers", "message": "Required value"}]});
    let answer = create(&Server::scripted(vec![refusal(422, "invalid", details)]), PODS);
    let Ok(Answer::Refused { causes, .. }) = answer else { panic!("{answer:?}") };
    assert_eq!(causes, [StatusCause { field: "spec.containers".into(), message: "Required value".into() }]);
}

#[test]
fn what_says_nothing_of_the_object_is_no_refusal() {
    let rbac = r#"pods is forbidden: User "viewer" cannot create resource "pods" in API group """#;
    let cases = [
        (refusal(403, rbac, json!({})), Ok(Answer::NotPermitted { message: rbac.into() })),
        (reply(403, "", "<html>"), Err(ApiError::Forbidden { message: "Forbidden".into() })),
        (refusal(401, "Unauthorized", json!({})), Err(ApiError::Unauthorized)),
        (refusal(404, "could not find the requested resource", json!({})), Err(ApiError::NotFound)),
        (refusal(500, "etcd", json!({})), Err(ApiError::Status { code: 500, message: "etcd".into() })),
    ];
    for (reply, expected) in cases {
        assert_eq!(create(&Server::scripted(vec![reply]), PODS), expected);
    }
}

fn evict(server: &Server, namespace: &str, name: &str) -> Result<Answer, ApiError> {
    server
        .api(LONG_TIMEOUTS)
        .dry_run(&[DryRun::Evict { namespace: namespace.into(), name: name.into() }])
        .remove(0)
}

#[test]
fn an_eviction_is_a_dry_run_in_both_its_url_and_its_body() {
    let server = Server::scripted(vec![reply(503, "", "busy"), reply(201, "", "{}")]);
    assert!(matches!(evict(&server, "shop", "web"), Ok(Answer::Accepted { .. })));
    assert_eq!(server.requests().len(), 2);
    for request in server.requests() {
        assert!(request.starts_with(&format!("POST {PODS}/web/eviction?dryRun=All HTTP/1.1")), "{request}");
        let body: serde_json::Value = serde_json::from_str(&request[request.find('{').unwrap()..]).unwrap();
        assert_eq!(body["deleteOptions"], json!({"dryRun": ["All"]}));
    }
}

#[test]
fn an_eviction_with_an_odd_name_is_not_sent() {
    let server = Server::scripted(vec![reply(201, "", "{}")]);
    for (namespace, name) in [("shop", "web/eviction#"), ("shop", "web/proxy"), ("shop", ""), ("a/b", "web")]
    {
        assert!(evict(&server, namespace, name).is_err(), "{namespace} {name}");
    }
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn a_budgets_refusal_is_not_waited_out() {
    let spent = json!({"kind": "Status", "status": "Failure", "code": 429, "message": "not now",
        "details": {"causes": [{"reason": "DisruptionBudget"}]}});
    let several =
        "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
    for answer in [reply(429, "Retry-After: 10\r\n", spent), refusal(500, several, json!({}))] {
        let server = Server::scripted(vec![answer]);
        assert!(matches!(evict(&server, "shop", "web"), Ok(Answer::Refused { .. })));
        assert_eq!(server.requests().len(), 1);
    }
}
