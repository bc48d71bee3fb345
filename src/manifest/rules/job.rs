//! Jobs and CronJobs.

use super::{
    pod, schedule,
    syntax::{CONTROLLER_NAME, DNS_LABEL, Format, QUALIFIED_NAME, number},
    workload::selects_template,
};
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

const NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
const UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
const MAX_INDEXES: i64 = 100_000;
/// Running or failed, where a Job of more than `MAX_INDEXES` counts failures by index.
const MAX_TRACKED_INDEXES: i64 = 10_000;

const CONTROLLER: Format = Format { longest: 63, ..CONTROLLER_NAME };

pub fn job(c: &mut Checker, root: At) {
    let (name, spec) = (root.get("metadata").get("name"), root.get("spec"));
    // A Job that sets neither count completes once.
    let completions = spec.get("completions").int().or((!spec.get("parallelism").is_set()).then_some(1));
    job_spec(c, spec, completions);
    if spec.get("manualSelector").is_true() {
        c.required(spec.get("selector"));
        selects_template(c, spec);
    } else {
        generated_selector(c, name, spec);
        name_length(c, name, 63, "it becomes a label of the pods");
    }
    if let ("Indexed", Some(count @ 1..), 1..=63) =
        (spec.get("completionMode").str(), completions, name.str().len())
    {
        let last = format!("{}-{}", name.str(), count - 1);
        if !DNS_LABEL.matches(&last) {
            c.error(
                name,
                Code::InvalidName,
                format!("the last pod's host name, {last:?}, would not be valid"),
            )
            .help("use a shorter name, without dots");
        }
    }
}

pub fn cron_job(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    name_length(c, root.get("metadata").get("name"), 52, "each Job's name adds 11 to it");
    schedule::check(c, spec.get("schedule"), spec.get("timeZone"));
    c.one_of(spec.get("concurrencyPolicy"), &["Allow", "Forbid", "Replace"]);
    for field in ["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"] {
        c.non_negative(spec.get(field));
    }
    if !c.required(spec.get("jobTemplate")) {
        return;
    }
    let job = spec.get("jobTemplate").get("spec");
    job_spec(c, job, job.get("completions").int());
    c.forbidden(job.get("selector"), "in a CronJob: each Job gets its own");
    if job.get("manualSelector").is_true() {
        c.forbidden(job.get("manualSelector"), "in a CronJob");
    }
}

fn name_length(c: &mut Checker, name: At, most: usize, why: &str) {
    let length = name.str().len();
    if length > most {
        c.error(
            name,
            Code::InvalidName,
            format!("the name has {length} characters, but {most} is the most: {why}"),
        );
    }
}

/// The server selects a Job's pods by labels of its own, which a manifest may repeat but not change.
fn generated_selector(c: &mut Checker, name: At, spec: At) {
    let is_foreign = |key, value: At| !NAME_LABELS.contains(&key) || value.str() != name.str();
    let selector = spec.get("selector");
    c.label_selector(selector);
    let mut expressions = selector.get("matchExpressions").items();
    if selector.get("matchLabels").entries().any(|(key, value)| is_foreign(key, value))
        || expressions.any(|it| {
            let key = it.get("key").str();
            matches!(it.get("operator").str(), "In" | "Exists")
                && !NAME_LABELS.contains(&key)
                && !UID_LABELS.contains(&key)
        })
    {
        c.error(selector, Code::InvalidSelector, "a Job's selector is generated")
            .help("remove it, or set manualSelector: true");
    }
    for (key, value) in spec.path("template.metadata.labels").entries() {
        if (NAME_LABELS.contains(&key) || UID_LABELS.contains(&key)) && is_foreign(key, value) {
            c.error(value, Code::InvalidLabel, format!("label {key} is the server's to set"))
                .help("remove it");
        }
    }
}

fn job_spec(c: &mut Checker, spec: At, completions: Option<i64>) {
    for field in [
        "parallelism",
        "completions",
        "activeDeadlineSeconds",
        "backoffLimit",
        "backoffLimitPerIndex",
        "maxFailedIndexes",
        "ttlSecondsAfterFinished",
    ] {
        c.non_negative(spec.get(field));
    }
    c.format_if_set(spec.get("managedBy"), CONTROLLER);
    indexes(c, spec, completions);
    let has_policy = spec.get("podFailurePolicy").is_set();
    let replacements = ["Failed", "TerminatingOrFailed"];
    c.one_of_if_set(spec.get("podReplacementPolicy"), &replacements[..if has_policy { 1 } else { 2 }]);
    failure_policy(c, spec);

    let template = spec.get("template");
    if !c.required(template) {
        return;
    }
    pod::template(c, template, &[]);
    let restart = template.get("spec").get("restartPolicy");
    let error = match restart.str() {
        "" => c.field_error(restart, Code::MissingField, "is required in a Job"),
        "Always" => c.field_error(restart, Code::UnsupportedValue, "cannot be Always in a Job"),
        "OnFailure" if has_policy => {
            c.field_error(restart, Code::ConflictingFields, "must be Never in a Job with a podFailurePolicy");
            return;
        }
        _ => return,
    };
    error.help("use Never or OnFailure");
}

fn indexes(c: &mut Checker, spec: At, completions: Option<i64>) {
    let mode = spec.get("completionMode");
    let [per_index, failed, success] =
        ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"].map(|it| spec.get(it));
    c.one_of_if_set(mode, &["NonIndexed", "Indexed"]);
    if mode.str() != "Indexed" {
        for field in [per_index, failed, success] {
            c.forbidden(field, "without completionMode: Indexed");
        }
        return;
    }
    let Some(completions) = completions else {
        c.field_error(
            spec.get("completions"),
            Code::MissingField,
            "is required with completionMode: Indexed",
        );
        return;
    };
    let is_large = per_index.is_set() && completions > MAX_INDEXES;
    let most = if is_large { MAX_TRACKED_INDEXES } else { MAX_INDEXES };
    c.in_range(spec.get("parallelism"), 0..=most);
    c.in_range(failed, 0..=completions.min(most));
    if failed.is_set() || is_large {
        c.required(per_index);
        c.required(failed);
    }
    if success.is_set() && c.required(success.get("rules")) {
        c.at_most(success.get("rules"), 20);
        success.get("rules").items().for_each(|rule| success_rule(c, rule, completions));
    }
}

fn success_rule(c: &mut Checker, rule: At, completions: i64) {
    let (indexes, count) = (rule.get("succeededIndexes"), rule.get("succeededCount"));
    if !indexes.is_set() && !count.is_set() {
        c.error(rule, Code::MissingField, "a rule needs succeededIndexes or succeededCount");
    }
    let listed = indexes.text().map_or(Some(completions), |text| count_indexes(text, completions));
    match listed {
        Some(most) => c.in_range(count, 0..=most),
        None => {
            c.field_error(indexes, Code::InvalidValue, format!("cannot be {:?}", indexes.str()))
                .help(format!("list rising indexes below {completions}, such as 0,2-3"));
        }
    }
}

/// How many indexes a list such as `0,2-3` names, if it is valid.
fn count_indexes(text: &str, completions: i64) -> Option<i64> {
    let (mut count, mut previous) = (0, -1);
    for interval in text.split(',').filter(|_| !text.is_empty()) {
        let (first, last): (i64, i64) = match interval.split_once('-') {
            Some((first, last)) => (number(first)?, number(last)?),
            None => (number(interval)?, number(interval)?),
        };
        if first <= previous || last >= completions || (interval.contains('-') && first >= last) {
            return None;
        }
        (count, previous) = (count + last - first + 1, last);
    }
    Some(count)
}

fn failure_policy(c: &mut Checker, spec: At) {
    let rules = spec.get("podFailurePolicy").get("rules");
    c.at_most(rules, 20);
    for rule in rules.items().take(20) {
        let (action, codes, conditions) =
            (rule.get("action"), rule.get("onExitCodes"), rule.get("onPodConditions"));
        c.required_one_of(action, &["FailJob", "FailIndex", "Ignore", "Count"]);
        if action.str() == "FailIndex" && !spec.get("backoffLimitPerIndex").is_set() {
            c.field_error(action, Code::ConflictingFields, "can be FailIndex only with backoffLimitPerIndex");
        }
        if codes.is_set() == conditions.is_filled() {
            let code = if codes.is_set() { Code::ConflictingFields } else { Code::MissingField };
            c.error(rule, code, "a rule needs exactly one of onExitCodes and onPodConditions");
        }
        if codes.is_set() {
            exit_codes(c, codes, spec.get("template").get("spec"));
        }
        c.at_most(conditions, 20);
        for condition in conditions.items() {
            c.required_format(condition.get("type"), QUALIFIED_NAME);
            c.one_of(condition.get("status"), &["True", "False", "Unknown"]);
        }
    }
}

fn exit_codes(c: &mut Checker, codes: At, pod: At) {
    let (operator, values, name) = (codes.get("operator"), codes.get("values"), codes.get("containerName"));
    c.required_one_of(operator, &["In", "NotIn"]);
    let mut containers = pod.get("containers").items().chain(pod.get("initContainers").items());
    if name.is_set() && !containers.any(|container| container.get("name").str() == name.str()) {
        c.error(name, Code::InvalidValue, format!("the pod has no container {:?}", name.str()));
    }
    c.required(values);
    c.at_most(values, 255);
    let mut previous = None;
    for value in values.items() {
        if value.int() == Some(0) && operator.str() == "In" {
            c.error(value, Code::InvalidValue, "exit code 0 is no failure, so In cannot list it");
        } else if value.int() <= previous {
            c.error(value, Code::InvalidValue, "exit codes must be in rising order, each once");
        }
        previous = value.int();
    }
}
