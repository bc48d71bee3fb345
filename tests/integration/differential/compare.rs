//! Asks the plugin what the control plane was asked, and lists where the two disagree.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
};

use serde_json::{Value, json};

use super::{Case, Drain, Rollout, Scheduled, Submission, scheduler::RULES};
use crate::{
    generator::{name_of, profiles},
    support::*,
};

/// How the API server words each plugin's refusals.
const REFUSALS: [(&str, &[&str]); 10] = [
    ("AdmissionWebhook", &["calling webhook"]),
    ("ValidatingAdmissionPolicy", &["ValidatingAdmissionPolicy"]),
    ("PodSecurity", &["violates PodSecurity"]),
    ("ResourceQuota", &["quota"]),
    ("LimitRanger", &["usage per", "less than or equal to"]),
    ("ServiceAccount", &["service account"]),
    ("Priority", &["PriorityClass"]),
    ("RuntimeClass", &["RuntimeClass", "runtimeClass"]),
    ("PodNodeSelector", &["node label selector"]),
    ("NamespaceLifecycle", &["being terminated"]),
];

/// The plugin, with a folder for the files that it reads.
pub struct Plugin<'a> {
    sandbox: Sandbox,
    version: &'a str,
}

impl<'a> Plugin<'a> {
    pub fn new(version: &'a str) -> Self {
        Self { sandbox: Sandbox::offline(), version }
    }

    /// Saves the cluster, with any more objects, as `SNAPSHOT.json`, and runs a command on it.
    fn ask(
        &self,
        command: &str,
        snapshot: &str,
        cluster: &Value,
        more: impl IntoIterator<Item = Value>,
    ) -> Value {
        let mut cluster = cluster.clone();
        cluster["items"].as_array_mut().unwrap().extend(more);
        self.sandbox.write(&format!("{snapshot}.json"), cluster.to_string());
        let flags = format!("--snapshot {snapshot}.json --kubernetes-version {} -o json", self.version);
        self.sandbox.placement(&format!("{command} {flags}")).json()
    }

    pub fn drain(&self, drain: &Drain) -> Value {
        self.ask(
            &format!("drain-simulate {} --ignore-daemonsets", drain.node),
            "before-drain",
            &drain.cluster,
            [],
        )
    }

    pub fn rollout(&self, rollout: &Rollout) -> Value {
        self.sandbox.write("rollout.json", rollout.manifest.to_string());
        self.ask("check-manifest rollout.json", "before-rollout", &rollout.cluster, [])
    }
}

#[derive(Default)]
struct Disagreements(Vec<String>);

impl Disagreements {
    fn compare<T: PartialEq + Debug>(&mut self, subject: &str, what: &str, ours: T, real: T) {
        if ours != real {
            self.0.push(format!("  {subject}, {what}: the plugin says {ours:?}, and Kubernetes {real:?}"));
        }
    }
}

/// Also returns the folder with the files that the plugin was given.
pub fn disagreements(case: &Case) -> (Sandbox, Vec<String>) {
    let (plugin, mut found) = (Plugin::new(&case.version), Disagreements::default());
    admission(&plugin, case, &mut found);
    scheduling(&plugin, case, &mut found);

    let audit = plugin.ask("audit -A", "before-drain", &case.drain.cluster, []);
    for (name, real) in &case.drain.evictable {
        found.compare(
            name,
            "evictable",
            named(&audit["workloads"], name)["evictable"].as_bool(),
            Some(*real),
        );
    }
    let report = plugin.drain(&case.drain);
    let severity =
        |verdict: &str| ["completes", "strands", "blocked"].iter().position(|known| *known == verdict);
    let is_race = items(&report["warnings"]).iter().any(|warning| warning["code"] == "order-decides");
    // Where the plugin says that a race decides, it reports the worse outcome, and the real drain may have had the better.
    if !is_race || severity(&case.drain.verdict) > severity(text(&report["verdict"])) {
        found.compare(&case.drain.node, "drain", text(&report["verdict"]), &case.drain.verdict);
    }
    if let Some(rollout) = &case.rollout {
        let (name, report) = (name_of(&rollout.manifest), plugin.rollout(rollout));
        let ours = &named(&report["workloads"], name)["rollout"];
        found.compare(name, "rollout", text(&ours["verdict"]), &rollout.verdict);
        // The prediction is the most that any timing gives.
        if ours["peakPods"].as_u64() < Some(rollout.peak_pods) {
            found.compare(name, "peak pods", ours["peakPods"].as_u64(), Some(rollout.peak_pods));
        }
    }
    (plugin.sandbox, found.0)
}

fn admission(plugin: &Plugin, case: &Case, found: &mut Disagreements) {
    // The pods that were scheduled too meet admission again in `scheduling`.
    let submissions: Vec<_> =
        case.submissions.iter().filter(|submission| submission.scheduled.is_none()).collect();
    let file = |submission: &Submission| format!("{}.json", name_of(&submission.written));
    submissions
        .iter()
        .for_each(|submission| plugin.sandbox.write(&file(submission), submission.written.to_string()));
    let files: Vec<_> = submissions.iter().map(|submission| file(submission)).collect();
    let report =
        plugin.ask(&format!("check-manifest --separately {}", files.join(" ")), "cluster", &case.cluster, []);
    for submission in submissions {
        let name = name_of(&submission.written);
        let is_refused = items(&report["diagnostics"]).iter().any(|diagnostic| {
            diagnostic["file"] == file(submission)
                && diagnostic["severity"] == "error"
                && diagnostic["code"] != "pods-pending"
        });
        let message = submission.admitted.as_ref().err();
        found.compare(name, &format!("refused ({message:?})"), is_refused, message.is_some());
        // A pod that is invalid in itself is not simulated, so no rule is named for it.
        let simulated = items(&report["workloads"]).iter().find(|workload| workload["name"] == name);
        if let (Some(message), Some(workload)) = (message.filter(|_| is_refused), simulated) {
            // The API server stops at the first plugin that objects, and the plugin names them all.
            let ours = rules(workload);
            let real =
                REFUSALS.iter().find(|(_, phrases)| phrases.iter().any(|phrase| message.contains(phrase)));
            if !real.is_some_and(|(rule, _)| ours.contains(rule)) {
                found.compare(name, "refused by", ours, vec![message]);
            }
        }
    }
}

/// Each pod is explained twice: as the API server stored it, and as the next pod of a CronJob. In that one, the plugin
/// has to fill in all that admission did.
fn scheduling(plugin: &Plugin, case: &Case, found: &mut Disagreements) {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for Submission { written, admitted, scheduled } in &case.submissions {
        if let (Ok(stored), Some(real)) = (admitted, scheduled) {
            by_namespace
                .entry(text(&written["metadata"]["namespace"]))
                .or_default()
                .push((written, stored, real));
        }
    }
    let flag = case.profile.as_ref().map_or("", |profile| {
        plugin.sandbox.write("scheduler.json", profiles::configuration(profile).to_string());
        "--scheduler-config scheduler.json"
    });
    let nodes = items(&case.cluster["items"]).iter().filter(|object| object["kind"] == "Node");
    let nodes: BTreeSet<_> = nodes.map(|node| name_of(node).to_owned()).collect();
    for (namespace, pods) in by_namespace {
        let objects = pods.iter().flat_map(|(written, stored, _)| [(*stored).clone(), cron_job_of(written)]);
        let names = pods.iter().map(|(written, ..)| format!("pod/{0} cronjob/{0}", name_of(written)));
        let command = format!("explain -n {namespace} {flag} {}", names.collect::<Vec<_>>().join(" "));
        let report = plugin.ask(&command, &format!("pods-in-{namespace}"), &case.cluster, objects);
        for (written, _, real) in pods {
            let name = name_of(written);
            placement(named(&report["pods"], name), real, &nodes, found);
            match items(&report["pods"]).iter().find(|pod| pod["owner"]["name"] == name) {
                Some(next) => placement(next, real, &nodes, found),
                None => {
                    found.compare(name, "refused by", rules(named(&report["workloads"], name)), Vec::new())
                }
            }
        }
    }
}

fn cron_job_of(pod: &Value) -> Value {
    let template = json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    let cron_job = object("batch/v1", "CronJob", name_of(pod)).namespace(text(&pod["metadata"]["namespace"]));
    cron_job.spec(json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}})).0
}

fn strings(list: &Value) -> BTreeSet<String> {
    items(list).iter().map(|item| text(item).to_owned()).collect()
}

fn placement(ours: &Value, real: &Scheduled, nodes: &BTreeSet<String>, found: &mut Disagreements) {
    let name = text(&ours["name"]);
    found.compare(name, "feasible nodes", &strings(&ours["feasibleNodes"]), &real.feasible);
    for (rule, plugins) in RULES {
        let is_barred = |group: &&Value| rules(group).iter().any(|blamed| plugins.contains(blamed));
        let barred =
            items(&ours["groups"]).iter().filter(is_barred).flat_map(|group| strings(&group["nodes"]));
        found.compare(
            name,
            &format!("nodes barred by {rule}"),
            barred.collect(),
            nodes - &real.passing[rule],
        );
    }
    found.compare(
        name,
        "message",
        ours["schedulerMessage"].as_str(),
        real.message.as_deref().map(without_tail),
    );

    let scores = serde_json::from_value::<Option<_>>(ours["scores"].clone()).unwrap().unwrap_or_default();
    found.compare(name, "scores", above_the_lowest(&scores), above_the_lowest(&real.scores));
    let totals = real.scores.iter().map(|(node, by_plugin)| (node, by_plugin.values().sum::<i64>()));
    if let Some(highest) = totals.clone().map(|(_, total)| total).max() {
        let best = totals.filter(|(_, total)| *total == highest).map(|(node, _)| node.clone());
        found.compare(name, "likely nodes", strings(&ours["likelyNodes"]), best.collect());
    }
    let preemption = ours["preemption"]["node"].as_str().map(|node| {
        (node.to_owned(), names(&ours["preemption"]["victims"]).into_iter().map(String::from).collect())
    });
    found.compare(name, "preemption", &preemption, &real.preemption);
}

/// By plugin and node, how far a score is above that plugin's lowest. A plugin that scores all nodes alike drops out.
fn above_the_lowest(scores: &BTreeMap<String, BTreeMap<String, i64>>) -> Vec<(&str, &str, i64)> {
    let lowest = |plugin: &String| scores.values().map(|by_plugin| by_plugin[plugin]).min().unwrap();
    let all = scores.iter().flat_map(|(node, by_plugin)| {
        by_plugin.iter().map(move |(plugin, score)| (plugin.as_str(), node.as_str(), score - lowest(plugin)))
    });
    all.filter(|(.., above)| *above > 0).collect()
}
