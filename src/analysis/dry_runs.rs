//! What a question asks of the API server in dry runs, and what the replies mean for the simulation.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use serde_json::Value;

use crate::{
    admission::{Refusal, Standing, pod_security},
    cluster::{Cluster, EvictionDenial},
    findings::{Bearing, Code, Finding},
    model::{Kind, Meta, Object, Pod, Ref, Text, Workload},
    sorting::Ordered,
    words::{self, truncated_list},
};

/// The creation of one pod of a workload.
pub struct PodTrial {
    /// The top owner, under which the reply is recorded.
    pub name: Ref,
    /// The workload whose template the pod is made from.
    pub owner: Arc<Workload>,
    /// That workload whole, where the input has it. Otherwise it is read from the server.
    pub manifest: Option<Value>,
    /// The pod that this one would replace.
    pub old_pod: Option<Arc<Pod>>,
}

#[derive(Default)]
pub struct DryRunPlan {
    pub evictions: Vec<Arc<Pod>>,
    pub pods: Vec<PodTrial>,
    /// How many of the pods are sent at most.
    pub max_pods: usize,
    /// The input may change the Pod Security level of these namespaces.
    pub relabelled: Vec<Text>,
    /// The question is about the pod as it is refused now, so a refusal that a rollout could cure answers it too.
    pub takes_any_refusal: bool,
}

#[derive(Clone)]
pub enum Reply {
    Accepted(Value),
    Refused {
        code: u16,
        message: String,
    },
    /// Why the server did not judge the request.
    Unanswered(String),
}

/// In the order of the plan.
pub struct Replies {
    pub evictions: Vec<Reply>,
    pub pods: Vec<Reply>,
}

#[derive(Default)]
pub struct DryRuns {
    /// By top owner, the server's refusal of its pod, or None where it accepted the pod.
    pub pods: BTreeMap<Ref, Option<String>>,
    pub is_any_answered: bool,
    /// The requests that the server did not judge. The webhooks and policies that stay unasked get entries of their own.
    pub not_checked: Vec<Finding>,
}

impl DryRunPlan {
    /// One replacement for each workload among these pods. Admission may have changed since they started.
    pub fn of_replacements<'a>(cluster: &Cluster, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let trials = pods.filter_map(|pod| {
            let owner = cluster.controller_of(&pod.metadata)?.clone();
            Some(PodTrial {
                name: cluster.owner_or_self(&pod.metadata),
                owner,
                manifest: None,
                old_pod: Some(pod.clone()),
            })
        });
        let pods = trials.unique_by(|trial| trial.name.clone()).collect();
        Self { pods, max_pods: cluster.limits.replacement_dry_runs, ..Self::default() }
    }

    /// Every owner's first pod comes before any owner's second, so that a limit leaves out as few workloads as it can.
    pub fn with_evictions<'a>(self, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let families = pods.into_group_map_by(|pod| pod.metadata.controller_ref());
        let ranked = families.into_values().flat_map(|siblings| siblings.into_iter().enumerate());
        let ranked = ranked.ordered_by_cached_key(|(rank, pod)| (*rank, pod.metadata.reference()));
        Self { evictions: ranked.map(|(_, pod)| pod.clone()).collect(), ..self }
    }

    /// Records the replies in the cluster, where admission finds them.
    pub fn record(&self, replies: &Replies, cluster: &mut Cluster) -> DryRuns {
        let (mut found, mut unasked_evictions, mut unasked_pods) =
            (DryRuns::default(), Vec::new(), Vec::new());
        let mut unasked_owners = BTreeSet::new();
        for (pod, reply) in self.evictions.iter().zip(&replies.evictions) {
            match denial_in(reply) {
                Ok(denial) => _ = cluster.eviction_answers.insert(pod.metadata.reference(), denial),
                Err(why) => {
                    unasked_evictions.push(why);
                    unasked_owners.insert(pod.metadata.controller_ref());
                }
            }
        }
        // One pod stands for its replicas in what is not checked, so its acceptance counts only along with theirs.
        for pod in self.evictions.iter().filter(|pod| unasked_owners.contains(&pod.metadata.controller_ref()))
        {
            let name = pod.metadata.reference();
            if matches!(cluster.eviction_answers.get(&name), Some(None)) {
                cluster.eviction_answers.remove(&name);
            }
        }
        for (trial, reply) in self.pods.iter().zip(&replies.pods) {
            let refusal =
                if let Reply::Refused { message, .. } = reply { Some(message.clone()) } else { None };
            match self.pod_in(trial, reply) {
                Ok(answer) => {
                    pod_security::record_dry_run(cluster, trial.name.clone(), &trial.owner, answer);
                    cluster.tried_in_dry_run.insert(trial.name.clone(), ());
                }
                Err(_) if self.takes_any_refusal && refusal.is_some() => {}
                Err(why) => {
                    unasked_pods.push((why, words::typed_name(&trial.owner.metadata.reference())));
                    continue;
                }
            }
            found.pods.insert(trial.name.clone(), refusal);
        }
        found.is_any_answered = !found.pods.is_empty() || !cluster.eviction_answers.is_empty();

        let of_evictions =
            unasked_evictions.into_iter().counts().into_iter().ordered().map(|(why, evictions)| {
                format!(
                    "whether a webhook or policy would deny {}: {why}",
                    words::count(evictions, "eviction")
                )
            });
        let of_pods = unasked_pods.into_iter().into_group_map().into_iter().ordered().map(|(why, names)| {
            format!("no dry run tried the pods of {} against admission: {why}", truncated_list(names, 3))
        });
        let entry = |message| Finding::not_checked(Code::DryRun, message).with_bearing(Bearing::Detail);
        found.not_checked = of_evictions.chain(of_pods).map(entry).collect();
        found
    }

    /// The admitted pod or the refusal, or else why the reply does not settle it. A refusal that the input or a rollout
    /// could cure is left to simulated admission.
    fn pod_in(&self, trial: &PodTrial, reply: &Reply) -> Result<Result<Arc<Pod>, Text>, String> {
        let namespace = &trial.name.namespace;
        match reply {
            Reply::Accepted(object) => match Kind::Pod.decode_value(object.clone()) {
                Ok(Object::Pod(pod)) => Ok(Ok(like_old_pod(pod, trial.old_pod.as_deref()))),
                _ => Err("the server's answer is not a pod".into()),
            },
            Reply::Refused { code: 404, .. } => Err(format!("namespace {namespace} does not exist yet")),
            Reply::Refused { message, .. } => match Refusal::recorded(message, None, Standing::Confirmed) {
                refusal if refusal.rule() == "PodSecurity" && self.relabelled.contains(namespace) => Err(
                    format!("Pod Security refuses them now, but the input may relabel namespace {namespace}"),
                ),
                refusal if refusal.simulated_from().is_some() => {
                    Err(format!("{} answers first, and was simulated", refusal.rule()))
                }
                _ => Ok(Err(message.as_str().into())),
            },
            Reply::Unanswered(why) => Err(why.clone()),
        }
    }
}

/// An operator labels a replacement as it did the old pod.
fn like_old_pod(new: Arc<Pod>, old: Option<&Pod>) -> Arc<Pod> {
    let Some(old) = old else { return new };
    let mut labels = new.metadata.labels.clone();
    labels.fill_from(&old.metadata.labels);
    let metadata =
        Meta { labels, owner_references: old.metadata.owner_references.clone(), ..new.metadata.clone() };
    Arc::new(Pod { metadata, ..Pod::clone(&new) })
}

/// A webhook's or a policy's denial of an eviction, or else why the server did not say.
fn denial_in(reply: &Reply) -> Result<Option<EvictionDenial>, String> {
    let (code, message) = match reply {
        Reply::Accepted(_) => return Ok(None),
        Reply::Unanswered(why) => return Err(why.clone()),
        Reply::Refused { code, message } => (*code, message),
    };
    let rule = Refusal::recorded(message, None, Standing::Confirmed).rule();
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
    Ok(Some(EvictionDenial { rule, by: by.into(), message: message.as_str().into() }))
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
            let got = denial_in(&Reply::Refused { code, message: message.into() });
            let got =
                got.as_ref().map(|denial| denial.as_ref().map(|denial| (denial.rule, denial.by.as_str())));
            assert_eq!(got.map_err(drop), want, "{message}");
        }
    }
}
