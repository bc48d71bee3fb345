//! Remembers what admission makes of a request, since a simulation sends the same one in every order that it tries.

use std::{cell::RefCell, hash::Hash, sync::Arc, thread::LocalKey};

use rustc_hash::FxHashMap;

use super::{Cluster, Coverage, Documents, Version};
use crate::model::{Kind, Pod, PodSpec, TableState};

/// The capacity of a memo that keeps pods' specs alive. It is enough for the pods of the nodes in one step of a drain.
pub const MAX_REMEMBERED_SPECS: usize = 1000;

/// The kinds that configure admission. A remembered answer may depend on no other objects.
const SETTING_KINDS: [Kind; 10] = [
    Kind::ValidatingAdmissionPolicy,
    Kind::ValidatingAdmissionPolicyBinding,
    Kind::MutatingAdmissionPolicy,
    Kind::MutatingAdmissionPolicyBinding,
    Kind::Namespace,
    Kind::Scheduler,
    Kind::LimitRange,
    Kind::ServiceAccount,
    Kind::PriorityClass,
    Kind::RuntimeClass,
];

/// All of a cluster that a remembered answer depends on.
struct Settings {
    tables: [TableState; SETTING_KINDS.len()],
    documents: Arc<Documents>,
    coverage: Arc<Coverage>,
    version: Version,
    applies_namespace_selectors: bool,
    tolerates_extended_resources: Option<bool>,
}

impl Settings {
    fn of(cluster: &Cluster) -> Self {
        Self {
            tables: SETTING_KINDS.map(|kind| cluster.table_state(kind)),
            documents: cluster.documents.clone(),
            coverage: cluster.coverage.clone(),
            version: cluster.version,
            applies_namespace_selectors: cluster.applies_namespace_selectors,
            tolerates_extended_resources: cluster.tolerates_extended_resources,
        }
    }

    fn are_those_of(&self, cluster: &Cluster) -> bool {
        self.tables.iter().all(|table| table.is_current_in(cluster))
            && Arc::ptr_eq(&self.documents, &cluster.documents)
            && Arc::ptr_eq(&self.coverage, &cluster.coverage)
            && self.version == cluster.version
            && self.applies_namespace_selectors == cluster.applies_namespace_selectors
            && self.tolerates_extended_resources == cluster.tolerates_extended_resources
    }
}

/// One thread's answers to requests that `R` describes whole, and the settings under which they were given.
pub struct Memo<R, A> {
    /// The thread forgets its answers once it has this many.
    capacity: usize,
    known: RefCell<Option<(Settings, FxHashMap<R, A>)>>,
}

impl<R, A> Memo<R, A> {
    pub const fn new(capacity: usize) -> Self {
        Self { capacity, known: RefCell::new(None) }
    }
}

/// Calls `answer` only for a request that this thread has not had answered under the same settings.
pub fn remembered<R: Hash + Eq, A: Clone>(
    memo: &'static LocalKey<Memo<R, A>>,
    cluster: &Cluster,
    request: R,
    answer: impl FnOnce(&R) -> A,
) -> A {
    if !cluster.limits.uses_shortcuts {
        return answer(&request);
    }
    memo.with(|Memo { capacity, known }| {
        let mut known = known.borrow_mut();
        known.take_if(|(settings, answers)| !settings.are_those_of(cluster) || answers.len() >= *capacity);
        let (_, answers) = known.get_or_insert_with(|| (Settings::of(cluster), FxHashMap::default()));
        answers.entry(request).or_insert_with_key(answer).clone()
    })
}

thread_local! {
    static SPECS: Memo<Arc<PodSpec>, Arc<PodSpec>> = const { Memo::new(MAX_REMEMBERED_SPECS) };
}

impl Cluster {
    /// Swaps a spec that has just been built for an equal one from before, since memos know a spec by its address.
    pub fn share_spec(&self, pod: &mut Pod) {
        pod.spec = remembered(&SPECS, self, pod.spec.clone(), Arc::clone);
    }
}
