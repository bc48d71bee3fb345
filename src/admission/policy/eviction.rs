//! Policies on the request that takes a pod off its node.

use serde_json::{Value, json};

use super::{Gap, GapCause, Judgement, applying, evaluate};
use crate::{admission::matching::Request, cel, cluster::Cluster, model::Pod};

/// The policies see an Eviction, which has only the pod's name and namespace.
pub fn of_eviction(cluster: &Cluster, pod: &Pod) -> Judgement {
    let request = Request::evict(&pod.metadata);
    let (bindings, gaps) = applying(cluster, &request);
    if bindings.is_empty() {
        return Judgement { gaps, ..Judgement::default() };
    }
    let metadata = json!({"name": pod.metadata.name, "namespace": pod.metadata.namespace});
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, cel::UNKNOWN: ["deleteOptions"]});
    let mut judgement = evaluate::judge(cluster, &request, &bindings, &eviction, &Value::Null);
    judgement.gaps.extend(gaps);
    judgement
}

/// The policies that may deny a request whose object is not built here: a deletion, a binding or a cordon.
pub fn unevaluated(cluster: &Cluster, request: &Request) -> Vec<Gap> {
    let (bindings, gaps) = applying(cluster, request);
    let denying = bindings.iter().filter(|bound| bound.has_action("Deny"));
    denying.map(|bound| bound.gap(GapCause::Unevaluated)).chain(gaps).collect()
}
