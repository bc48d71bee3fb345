//! Tables of small manifests, each judged by the offline check and by a real API server.

use serde_json::{Value, json};

use super::{Lab, Sandbox, User, items};

/// One object, and the code of the error that it must get. Without a code it is valid.
pub struct Verdict {
    name: String,
    object: Value,
    code: Option<&'static str>,
    server_accepts: bool,
}

impl Verdict {
    /// `code` is empty for a valid object. One without a `metadata.name` gets one.
    #[track_caller]
    pub fn new(name: &str, code: &'static str, yaml: &str) -> Self {
        let mut object: Value = serde_yaml::from_str(yaml).unwrap_or_else(|error| panic!("{name}: {error}"));
        if object["metadata"]["name"].is_null() {
            object["metadata"]["name"] = json!("example");
        }
        let code = Some(code).filter(|code| !code.is_empty());
        Self { name: name.to_owned(), object, code, server_accepts: code.is_none() }
    }

    /// For a mistake that the server stores, and that only fails later.
    pub fn stored_anyway(self) -> Self {
        Self { server_accepts: true, ..self }
    }
}

fn file_name(index: usize) -> String {
    format!("case-{index:04}.json")
}

/// A sandbox's folder `cases`, with a file for each.
fn write_cases(sandbox: &Sandbox, cases: impl IntoIterator<Item = Value>) {
    std::fs::create_dir(sandbox.file("cases")).unwrap();
    for (index, object) in cases.into_iter().enumerate() {
        sandbox.write(&format!("cases/{}", file_name(index)), object.to_string());
    }
}

/// Each case gets errors of its code and no other. `flags` go to `check-manifest`.
#[track_caller]
pub fn assert_offline_verdicts(sandbox: &Sandbox, flags: &str, cases: &[Verdict]) {
    write_cases(sandbox, cases.iter().map(|case| case.object.clone()));
    let report = sandbox.placement(&format!("check-manifest cases --offline -o json {flags}")).json();
    let wrong = cases.iter().enumerate().filter_map(|(index, case)| {
        let is_in_file =
            |found: &&Value| found["file"].as_str().is_some_and(|it| it.ends_with(&file_name(index)));
        let diagnostics = items(&report["diagnostics"]).iter().filter(is_in_file);
        let errors: Vec<_> = diagnostics.filter(|found| found["severity"] == "error").collect();
        let is_right = match case.code {
            Some(code) => !errors.is_empty() && errors.iter().all(|found| found["code"] == code),
            None => errors.is_empty(),
        };
        (!is_right).then(|| format!("{}: expected {:?}, found {}", case.name, case.code, json!(errors)))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// `kubectl apply --dry-run=server` accepts the valid cases and no others. One call judges them all.
#[track_caller]
pub fn assert_server_verdicts(lab: &Lab, cases: &[Verdict]) {
    let sandbox = lab.user(User::Admin);
    write_cases(&sandbox, cases.iter().map(|case| case.object.clone()));
    let run = sandbox.shell("kubectl apply --dry-run=server -f cases");
    let wrong = cases.iter().enumerate().filter_map(|(index, case)| {
        let refusal = run.stderr.lines().find(|line| line.contains(&file_name(index)));
        (refusal.is_none() != case.server_accepts)
            .then(|| format!("{}: {}", case.name, refusal.unwrap_or("accepted")))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "the server disagrees:\n{}", wrong.join("\n"));
    // A refusal that names no file must not pass for acceptance.
    let accepted = cases.iter().filter(|case| case.server_accepts).count();
    assert_eq!(run.stdout.lines().count(), accepted, "{}", run.stderr);
}
