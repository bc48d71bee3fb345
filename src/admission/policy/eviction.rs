//! Policies on the request that takes a pod off its node.

use serde_json::json;

use super::{Gap, GapCause, Judgement, MAX_REMEMBERED_JUDGEMENTS, applying, judge_new};
use crate::{
    admission::matching::Request,
    cel,
    cluster::{Cluster, Memo, remembered},
    model::{Pod, Ref},
};

thread_local! {
    static JUDGED: Memo<Ref, Judgement> = const { Memo::new(MAX_REMEMBERED_JUDGEMENTS) };
}

/// The policies see an Eviction, which has only the pod's name and namespace.
pub fn of_eviction(cluster: &Cluster, pod: &Pod) -> Judgement {
    if !super::exist(cluster) {
        return Judgement::default();
    }
    let eviction = || {
        let metadata = json!({"name": pod.metadata.name, "namespace": pod.metadata.namespace});
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, cel::UNKNOWN: ["deleteOptions"]})
    };
    remembered(&JUDGED, cluster, pod.metadata.reference(), |_| {
        judge_new(cluster, &Request::evict(&pod.metadata), eviction)
    })
}

/// The policies that may deny a request whose object is not built here: a deletion, a binding or a cordon.
pub fn unevaluated(cluster: &Cluster, request: &Request) -> Vec<Gap> {
    let (bindings, gaps) = applying(cluster, request);
    let denying = bindings.iter().filter(|bound| bound.has_action("Deny"));
    denying.map(|bound| bound.gap(GapCause::Unevaluated)).chain(gaps).collect()
}
