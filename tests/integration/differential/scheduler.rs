//! Makes the real scheduler tell its whole answer for a pod, without changing the cluster.
//!
//! It runs as a user who may only read, so that its bindings and preemptions fail once it has decided on them, and its
//! log has the decision. An extender sees the nodes that pass the filters. A copy of each pod goes to a profile with
//! only one rule, which shows what that rule rejects behind the first failure.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use regex::Regex;
use serde_json::{Value, json};

use super::{Scheduled, setup::all_pods};
use crate::{generator::name_of, support::*};

/// The last three exist up to Kubernetes 1.30. A later scheduler ignores that they are disabled.
const VOLUME_PLUGINS: &[&str] = &[
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "EBSLimits",
    "GCEPDLimits",
    "AzureDiskLimits",
];

/// The filters, by rule. The volume plugins are one rule, since each of them objects to a claim that is missing.
pub const RULES: [(&str, &[&str]); 9] = [
    ("cordon", &["NodeUnschedulable"]),
    ("taints", &["TaintToleration"]),
    ("node-affinity", &["NodeAffinity", "NodeName"]),
    ("ports", &["NodePorts"]),
    ("resources", &["NodeResourcesFit"]),
    ("volumes", VOLUME_PLUGINS),
    ("spread", &["PodTopologySpread"]),
    ("pod-affinity", &["InterPodAffinity"]),
    ("devices", &["DynamicResources"]),
];

/// By the name of each pod, the nodes that the extender was offered.
type Offered = Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>;

/// The scheduler's answer for each pod, alone in the cluster as it stands. It leaves no scheduler running.
pub fn ask(lab: &mut Lab, profile: Option<&Value>, pods: &[&Value]) -> Vec<Scheduled> {
    let copies: Vec<_> = pods.iter().flat_map(|pod| RULES.map(|(rule, _)| for_profile(pod, rule))).collect();
    lab.create(copies.iter().cloned());
    let offered = start_probing_scheduler(
        lab,
        profile.cloned().unwrap_or(json!({"schedulerName": "default-scheduler"})),
    );
    let failure = Regex::new(r#"(?m)"(?:Unable to schedule pod; no fit; waiting|Error scheduling pod; retrying)".* pod="\w+/([\w-]+)".*\n"#).unwrap();
    let log = || fs::read_to_string(lab.plane.file("kube-scheduler.log")).unwrap();
    wait_for("an answer for each rule", || {
        let log = log();
        let answered: BTreeSet<_> = failure.captures_iter(&log).map(|found| found[1].to_owned()).collect();
        if answered.len() == copies.len() {
            Ok(())
        } else {
            Err(log[log.floor_char_boundary(log.len().saturating_sub(2000))..].to_owned())
        }
    });
    copies.iter().for_each(|copy| delete(lab, &copy.0));

    let running = all_pods(lab);
    let answer = |pod: &&Value| {
        let (name, start) = (name_of(pod), log().len());
        lab.create([Object((*pod).clone())]);
        let lines = wait_for(name, || {
            let lines = log().split_off(start);
            let end = failure
                .captures_iter(&lines)
                .find(|found| found[1] == *name)
                .map(|found| found.get_match().end());
            end.map(|end| lines[..end].to_owned()).ok_or(lines)
        });
        delete(lab, pod);
        let nodes = |name: &str| offered.lock().unwrap().remove(name).unwrap_or_default();
        Scheduled {
            feasible: nodes(name),
            passing: RULES
                .iter()
                .map(|(rule, _)| (rule.to_string(), nodes(&format!("{name}-{rule}"))))
                .collect(),
            ..decision(&lines, &running)
        }
    };
    let answers = pods.iter().map(answer).collect();
    lab.plane.stop_scheduler();
    answers
}

fn for_profile(pod: &Value, rule: &str) -> Object {
    let name = format!("{}-{rule}", name_of(pod));
    Object(pod.clone()).with(json!({"metadata": {"name": name}})).spec(json!({"schedulerName": rule}))
}

fn delete(lab: &Lab, pod: &Value) {
    lab.plane.api.send("DELETE", &lab.plane.api.path(pod).unwrap(), &Value::Null).unwrap();
}

/// Reads the scores, the message and the preemption from the lines that one attempt has logged.
fn decision(lines: &str, running: &[Value]) -> Scheduled {
    let field = |line: &str, key: &str| {
        let value = line.split_once(&format!(" {key}="))?.1;
        serde_json::Deserializer::from_str(value).into_iter::<Value>().next()?.ok()
    };
    let string = |line: &str, key: &str| text(&field(line, key).unwrap()).to_owned();
    let with = |phrase: &'static str| lines.lines().filter(move |line| line.contains(phrase));
    let mut answer = Scheduled::default();
    for line in with("Plugin scored node for pod") {
        let score = field(line, "score").unwrap().as_i64().unwrap();
        answer.scores.entry(string(line, "node")).or_default().insert(string(line, "plugin"), score);
    }
    answer.message = with("no fit; waiting").next_back().map(|line| string(line, "err"));
    // The write that fails names one victim, and so the node.
    let refused = answer
        .message
        .as_deref()
        .and_then(|message| message.split_once("preemption: ")?.1.split_once("pods \""));
    answer.preemption = refused.map(|(_, rest)| {
        let victim = running.iter().find(|pod| rest.split('"').next() == Some(name_of(pod))).unwrap();
        let node = text(&victim["spec"]["nodeName"]);
        let there = with("potential preemption victim on node").filter(|line| string(line, "node") == node);
        (
            node.to_owned(),
            there.map(|line| string(line, "pod").rsplit('/').next().unwrap().to_owned()).collect(),
        )
    });
    answer
}

fn start_probing_scheduler(lab: &mut Lab, profile: Value) -> Offered {
    let (listener, offered) = (TcpListener::bind("127.0.0.1:0").unwrap(), Offered::default());
    let only = |(rule, kept): (&str, &[&str])| {
        let others = RULES.iter().flat_map(|(_, plugins)| *plugins).filter(|plugin| !kept.contains(plugin));
        let disabled: Vec<_> = others.map(|plugin| json!({"name": plugin})).collect();
        let (all, filter) = (json!({"disabled": [{"name": "*"}]}), &profile["plugins"]["filter"]);
        let plugins = json!({"multiPoint": {"disabled": disabled}, "filter": filter, "postFilter": all});
        json!({"schedulerName": rule, "plugins": plugins, "pluginConfig": profile["pluginConfig"]})
    };
    let profiles: Vec<_> = RULES.map(only).into_iter().chain([profile.clone()]).collect();
    // With so long a back-off, it tries each pod once.
    let configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false}, "clientConnection": {"kubeconfig": "reader", "qps": 2000, "burst": 4000},
        "podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600, "profiles": profiles,
        "extenders": [{"urlPrefix": format!("http://{}", listener.local_addr().unwrap()), "filterVerb": "filter", "nodeCacheCapable": true}],
    });
    fs::write(lab.plane.file("reader"), lab.plane.kubeconfig("viewer", "default")).unwrap();
    fs::write(lab.plane.file("probing.json"), configuration.to_string()).unwrap();
    let seen = offered.clone();
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve_extender(stream, &seen)));
    // A preemption in the background would not name its victim in the pod's message.
    let gates = if lab.minor() >= 32 { "--feature-gates=SchedulerAsyncPreemption=false" } else { "" };
    lab.plane.replace_scheduler(&format!(
        "--config=probing.json --vmodule=schedule_one=10,default_preemption=5 {gates}"
    ));
    offered
}

/// Answers one filter request of the scheduler. It lets the default profile go on to its scores, and stops the others here.
fn serve_extender(stream: TcpStream, offered: &Offered) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let headers: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())?;
    let request: Value = serde_json::from_reader(reader.take(length)).ok()?;
    let (pod, nodes) = (&request["Pod"], &request["NodeNames"]);
    offered
        .lock()
        .unwrap()
        .insert(name_of(pod).into(), items(nodes).iter().map(|node| text(node).into()).collect());
    let passed = if pod["spec"]["schedulerName"] == "default-scheduler" { items(nodes) } else { &[] };
    let body = json!({"NodeNames": passed}).to_string();
    write!(&stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .ok()
}
