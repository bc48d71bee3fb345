//! How much the plugin asks of the API server.

use std::collections::BTreeMap;

use crate::support::*;

const QUESTIONS: [&str; 6] = [
    "explain -n team",
    "explain -A",
    "drain-simulate n0",
    "drain-simulate --each",
    "check-manifest app.json",
    "snapshot saved.json",
];

#[test]
fn requests_do_not_grow_with_the_cluster() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n0"), node("n1")]);
    lab.sync_scheduler();
    let on = |name: &str, replicas, node: &str| deployment(name, replicas).on(node);
    lab.create_ready([on("drained", 2, "n0"), on("healthy", 1, "n1").namespace(TENANT_NAMESPACE)]);
    let large = pod("large").cpu("5");
    lab.create([large.clone()]);
    lab.wait_for_condition(&large, "PodScheduled", "False");
    let (proxy, sandbox) = lab.behind_proxy();
    sandbox.write("app.json", deployment("shop", 2).0.to_string());
    let requests = || {
        BTreeMap::from(QUESTIONS.map(|line| {
            let run = sandbox.placement(line);
            assert_ne!(run.code, 2, "{run}");
            let mut requests = proxy.take_requests();
            requests.sort();
            (line, requests)
        }))
    };

    let before = requests();
    let healthy = &before["explain -n team"];
    assert!(healthy.iter().any(|request| request.contains("/pods?")), "{healthy:#?}");
    for request in healthy {
        let is_discovery = ["GET /version", "GET /apis/kueue.x-k8s.io"].contains(&request.as_str());
        assert!(is_discovery || request.contains("/namespaces/team/"), "{request}");
    }

    for name in (2..10).map(|number| format!("n{number}")) {
        lab.create([node(&name)]);
        lab.create_ready([on(&name, 2, &name), on(&name, 1, &name).namespace(TENANT_NAMESPACE)]);
    }
    assert_eq!(requests(), before);
}
