//! With trouble on the way to the API server, the answer is the same or there is none.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const ALWAYS: usize = usize::MAX;
/// Longer than the plugin waits, so that it gives up without its round of retries.
const DOWN: Fault = Fault::RetryAfter(500, 3600);

/// Each with its exit code.
const QUESTIONS: [(&str, i32); 3] =
    [("explain -A", 1), ("drain-simulate n1", 0), ("check-manifest app.json", 0)];

#[test]
fn a_fault_never_changes_the_answer() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1")]);
    lab.sync_scheduler();
    lab.create_ready([deployment("web", 4).cpu("500m"), budget("web", json!({"maxUnavailable": 1}))]);
    lab.wait_until(&budget("web", json!({})), |budget| budget["status"]["disruptionsAllowed"] == 1);
    lab.create([node("n2")]);
    lab.sync_scheduler();
    // Last by name, so that it is on the last page.
    let large = pod("zeppelin").cpu("5");
    lab.create([large.clone()]);
    lab.wait_for_condition(&large, "PodScheduled", "False");
    lab.wait_for_event(&large, "FailedScheduling");
    let (proxy, sandbox) = lab.behind_proxy();
    sandbox.write("app.json", deployment("shop", 2).cpu("1").0.to_string());

    let questions = QUESTIONS.map(|(line, code)| {
        let answer = answer(&sandbox.placement(&format!("{line} -o json")).exits(code));
        Question { proxy: &proxy, sandbox: &sandbox, line, code, answer }
    });
    proxy.use_small_pages();
    for question in &questions {
        passing_trouble_is_outlasted(question);
        lasting_trouble_is_an_error(question);
        no_single_request_may_go_unanswered(question);
    }
    an_aggregated_api_that_is_down_holds_up_only_its_own_kinds(&lab, &questions);
}

struct Question<'a> {
    proxy: &'a Proxy,
    sandbox: &'a Sandbox,
    line: &'a str,
    code: i32,
    answer: Value,
}

/// The report without what moves with the clock.
fn answer(run: &Run) -> Value {
    let mut report = run.json();
    report["source"]["time"].take();
    for pod in report["pods"].as_array_mut().into_iter().flatten() {
        pod.as_object_mut().unwrap().retain(|key, _| !matches!(key.as_str(), "observed" | "summary"));
    }
    report
}

impl Question<'_> {
    #[track_caller]
    fn ask(&self, flags: &str) -> Run {
        let run = self.sandbox.placement(&format!("{} -o json {flags}", self.line));
        assert!(self.proxy.recover() > 0, "the fault never came up in {run}");
        run
    }

    #[track_caller]
    fn assert_same(&self, run: Run, case: &str) {
        assert_eq!(run.code, self.code, "with {case}: {run}");
        assert_eq!(answer(&run), self.answer, "{} with {case}", self.line);
    }
}

fn any(_: &str) -> bool {
    true
}

fn later_page_of_pods(request: &str) -> bool {
    request.contains("/pods?") && request.contains("continue=")
}

fn passing_trouble_is_outlasted(question: &Question) {
    type Matches = fn(&str) -> bool;
    let cases: [(&str, Fault, usize, Matches); 5] = [
        ("a 429", Fault::RetryAfter(429, 1), 1, any),
        ("a few 500s", Fault::Status(500), 3, later_page_of_pods),
        ("a 410 in mid-list", Fault::Status(410), 1, later_page_of_pods),
        ("a cut page", Fault::Cut, 2, later_page_of_pods),
        ("a cut first answer", Fault::Cut, 1, any),
    ];
    for (case, fault, times, matches) in cases {
        question.proxy.fail(fault, times, matches);
        question.assert_same(question.ask(""), case);
    }
    if question.code == 0 {
        for fault in [Fault::RetryAfter(429, 1), Fault::Cut] {
            question.proxy.fail(fault, 1, |request| request.contains("dryRun"));
            question.assert_same(question.ask(""), &format!("{fault:?} in a dry run"));
        }
    }
}

fn lasting_trouble_is_an_error(question: &Question) {
    for (fault, flags, phrase) in [
        (Fault::RetryAfter(429, 3600), "", "answered 429"),
        (Fault::Status(500), "", "answered 500"),
        (Fault::Status(410), "", "expired"),
        (Fault::Cut, "", "broke"),
        (Fault::SilentCut, "", "could not decode"),
        (Fault::Stall, "--request-timeout 5s", "no complete answer within 5s"),
    ] {
        question.proxy.fail(fault, ALWAYS, later_page_of_pods);
        question.ask(flags).exits(2).complains(&[phrase]);
    }
}

fn no_single_request_may_go_unanswered(question: &Question) {
    let without_query = |request: &str| request.split('?').next().unwrap().to_owned();
    question.proxy.take_requests();
    question.assert_same(question.sandbox.placement(&format!("{} -o json", question.line)), "small pages");
    let targets: BTreeSet<_> = question.proxy.take_requests().iter().map(|one| without_query(one)).collect();
    for target in targets {
        let down = target.clone();
        question.proxy.fail(DOWN, ALWAYS, move |request| without_query(request) == down);
        let run = question.ask("");
        let said = if run.code == 2 { &run.stderr } else { &run.stdout };
        let is_allowed = run.code == 2 || (run.code == 1 && question.code == 1);
        assert!(is_allowed && said.contains("answered 500"), "with {target} down: {run}");
    }
}

fn an_aggregated_api_that_is_down_holds_up_only_its_own_kinds(lab: &Lab, questions: &[Question]) {
    let service = object("apiregistration.k8s.io/v1", "APIService", "v1.gauges.example.com").spec(json!({
        "group": "gauges.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "default", "name": "absent"},
    }));
    lab.create([service.clone()]);
    lab.wait_for_condition(&service, "Available", "False");
    let sandbox = questions[0].sandbox;
    wait_for("the API to be down", || {
        let run = sandbox.shell("kubectl get --raw /apis/gauges.example.com/v1");
        if run.stderr.contains("ServiceUnavailable") { Ok(()) } else { Err(run.to_string()) }
    });
    for question in questions {
        question.assert_same(sandbox.placement(&format!("{} -o json", question.line)), "an API that is down");
    }
    sandbox.write("gauge.json", object("gauges.example.com/v1", "Gauge", "fuel").0.to_string());
    for flags in ["", "--ignore-missing-schemas --reads-only"] {
        sandbox
            .placement(&format!("check-manifest gauge.json {flags}"))
            .exits(2)
            .complains(&["answered 503"]);
    }
}
