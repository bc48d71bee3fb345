//! Tries a drain's evictions as dry runs. Only the API server knows its webhooks and policies.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    admission::{Denial, Refusal, Standing},
    analysis::drain::{Disruption, DrainResult, Pace, Plan, PodOutcome},
    cluster::spelling,
    findings::{Code, Finding},
    model::{Pod, Ref, Text},
    source::{Answer, Api, ApiError, DryRun},
    words,
};

/// Each one runs the cluster's admission webhooks. This many cover several full nodes.
const MAX_DRY_RUNS: usize = 500;

/// These releases mark a pod with the DisruptionTarget condition even in a dry run.
const MARK_PODS: [&str; 3] = ["v1.26.0", "v1.26.1", "v1.26.2"];

#[derive(Default)]
pub struct Asked {
    pub answered: bool,
    pub denied: BTreeMap<Ref, Denial>,
    pub not_checked: Vec<Finding>,
}

/// Only a plain drain evicts from the cluster as it stands, which is all that the server can judge.
pub fn are_tried(plan: &Plan) -> bool {
    plan.event == Disruption::Drain && plan.pace == Pace::AtOnce && !plan.flags.disable_eviction
}

pub fn ask(api: &Api, found: &DrainResult) -> Asked {
    let evicted = found
        .steps
        .iter()
        .flat_map(|step| &step.pods)
        .filter(|one| !matches!(one.outcome, PodOutcome::Stays(_)));
    let pods = siblings_last(evicted.map(|one| &*one.pod));
    let (sent, beyond) = pods.split_at(pods.len().min(MAX_DRY_RUNS));
    let too_many = format!("at most {MAX_DRY_RUNS} are sent in one run");
    let mut unasked = beyond.iter().map(|pod| (too_many.clone(), *pod)).collect_vec();
    let mut asked = Asked::default();
    for (pod, verdict) in verdicts(api, sent) {
        match verdict {
            Ok(denial) => {
                asked.answered = true;
                asked.denied.extend(denial.map(|denial| (pod.metadata.reference(), denial)));
            }
            Err(why) => unasked.push((why, pod)),
        }
    }
    let by_cause = unasked.into_iter().into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    asked.not_checked.extend(by_cause.map(|(why, pods)| {
        let evictions = words::count(pods.len(), "eviction");
        Finding::not_checked(
            Code::DryRun,
            format!("whether a webhook or policy would deny {evictions}: {why}"),
        )
    }));
    asked
}

impl Asked {
    /// Forgets the denials of one webhook or policy, and says so.
    pub fn release(&mut self, name: &Text) -> Finding {
        let pods =
            self.denied.extract_if(.., |_, denial| denial.by == *name).map(|(pod, _)| pod).collect_vec();
        let message = if pods.is_empty() {
            let meant = spelling::closest(name, self.denied.values().map(|denial| &denial.by));
            let hint = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            format!("--assume-released {name} changes nothing: no dry run was denied by that name{hint}")
        } else {
            let names = words::truncated_list(pods.iter().map(|pod| words::name_from("", pod)), 3);
            format!("{name} denies the eviction of {names} now, and is assumed to allow it later")
        };
        Finding::warning(Code::AssumedReleased, message, pods)
    }
}

/// Every owner's first pod, then every owner's second: if not all are sent, the most kinds of pod are.
fn siblings_last<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<&'a Pod> {
    let families = pods.into_group_map_by(|pod| pod.metadata.controller_ref());
    let ranked = families.into_values().flat_map(|siblings| siblings.into_iter().enumerate());
    ranked.sorted_by_cached_key(|(rank, pod)| (*rank, pod.metadata.reference())).map(|(_, pod)| pod).collect()
}

/// A denial or none, or why the server did not say.
type Verdict = Result<Option<Denial>, String>;

fn verdicts<'a>(api: &Api, pods: &[&'a Pod]) -> Vec<(&'a Pod, Verdict)> {
    let version = if pods.is_empty() { None } else { api.server_version().ok() };
    let release = version.as_deref().and_then(|version| version.split(['-', '+']).next());
    if let Some(release) = release.filter(|release| MARK_PODS.contains(release)) {
        let why = format!("on Kubernetes {release}, even a dry run would change the pod");
        return pods.iter().map(|pod| (*pod, Err(why.clone()))).collect();
    }
    let send = |pods: Vec<&'a Pod>| {
        let evict = |pod: &&Pod| DryRun::Evict {
            namespace: pod.metadata.namespace.to_string(),
            name: pod.metadata.name.to_string(),
        };
        let answers = api.dry_run(&pods.iter().map(evict).collect_vec());
        pods.into_iter().zip(answers).collect_vec()
    };
    // One pod of each namespace goes first, so that a missing permission is not logged once per pod.
    let mut seen = rustc_hash::FxHashSet::default();
    let (first, rest): (Vec<&Pod>, Vec<&Pod>) =
        pods.iter().partition(|pod| seen.insert(pod.metadata.namespace.clone()));
    let mut answers = send(first);
    let closed: BTreeMap<_, _> = (answers.iter())
        .filter(|(_, answer)| matches!(answer, Ok(Answer::NotPermitted { .. }) | Err(_)))
        .map(|(pod, answer)| (pod.metadata.namespace.clone(), answer.clone()))
        .collect();
    let mut open = Vec::new();
    for pod in rest {
        match closed.get(&pod.metadata.namespace) {
            Some(answer) => answers.push((pod, answer.clone())),
            None => open.push(pod),
        }
    }
    answers.extend(send(open));
    answers.into_iter().map(|(pod, answer)| (pod, verdict(answer))).collect()
}

fn verdict(answer: Result<Answer, ApiError>) -> Verdict {
    let (code, message) = match answer.map_err(|error| error.to_string())? {
        Answer::Accepted { .. } => return Ok(None),
        Answer::NotPermitted { .. } => return Err("no permission to create pods/eviction".into()),
        Answer::Refused { code, message, .. } => (code, message),
    };
    let rule = Refusal::recorded(&message, None, Standing::Confirmed).rule();
    let (before, quote) = match rule {
        "AdmissionWebhook" => ("webhook \"", '"'),
        "ValidatingAdmissionPolicy" => ("ValidatingAdmissionPolicy '", '\''),
        // The simulation counts budgets down, which a dry run does not.
        _ if message.contains("disruption budget") || message.contains("PodDisruptionBudget") => {
            return Ok(None);
        }
        // The pod has gone, or is going with its namespace.
        _ if code == 404 || message.contains("because it is being terminated") => return Ok(None),
        _ => return Err(message.lines().next().unwrap_or_default().into()),
    };
    let by = message.split_once(before).and_then(|(_, rest)| rest.split(quote).next()).unwrap_or_default();
    Ok(Some(Denial { rule, by: by.into(), message: message.as_str().into() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_webhooks_and_policies_deny() {
        let webhook = Ok(Some(("AdmissionWebhook", "a.example.com")));
        for (code, message, want) in [
            (429, r#"admission webhook "a.example.com" denied the request: no disruption budget"#, webhook),
            (500, r#"Internal error occurred: failed calling webhook "a.example.com": refused"#, webhook),
            (
                422,
                r#"pods "db" is forbidden: ValidatingAdmissionPolicy 'keep' with binding 'b' denied request"#,
                Ok(Some(("ValidatingAdmissionPolicy", "keep"))),
            ),
            (429, "Cannot evict pod as it would violate the pod's disruption budget.", Ok(None)),
            (500, "This pod has more than one PodDisruptionBudget, which the eviction", Ok(None)),
            (404, r#"pods "db" not found"#, Ok(None)),
            (409, "the object has been modified", Err(())),
        ] {
            let (reason, causes, warnings) = Default::default();
            let got =
                verdict(Ok(Answer::Refused { code, reason, message: message.into(), causes, warnings }));
            let got = got.as_ref().map(|denial| denial.as_ref().map(|one| (one.rule, one.by.as_str())));
            assert_eq!(got.map_err(drop), want, "{message}");
        }
    }
}
