//! Remembers the policies' judgements, since a simulation asks about the same template in every order that it tries.

use std::{cell::RefCell, hash::Hash, sync::Arc, thread::LocalKey};

use rustc_hash::FxHashMap;

use super::Judgement;
use crate::{
    cluster::{Cluster, Coverage, Documents},
    model::{AdmissionPolicy, Named, PolicyBinding, Table},
};

/// A thread forgets its judgements once it has this many.
const MAX_JUDGEMENTS: usize = 20_000;

/// All of a cluster that a judgement depends on.
struct Rules {
    policies: [Table<AdmissionPolicy>; 2],
    bindings: [Table<PolicyBinding>; 2],
    namespaces: Table<Named>,
    documents: Arc<Documents>,
    coverage: Arc<Coverage>,
}

impl Rules {
    fn of(cluster: &Cluster) -> Self {
        Self {
            policies: [cluster.policies.clone(), cluster.mutating_policies.clone()],
            bindings: [cluster.policy_bindings.clone(), cluster.mutating_policy_bindings.clone()],
            namespaces: cluster.namespaces.clone(),
            documents: cluster.documents.clone(),
            coverage: cluster.coverage.clone(),
        }
    }

    fn are_those_of(&self, cluster: &Cluster) -> bool {
        self.policies[0].is_clone_of(&cluster.policies)
            && self.policies[1].is_clone_of(&cluster.mutating_policies)
            && self.bindings[0].is_clone_of(&cluster.policy_bindings)
            && self.bindings[1].is_clone_of(&cluster.mutating_policy_bindings)
            && self.namespaces.is_clone_of(&cluster.namespaces)
            && Arc::ptr_eq(&self.documents, &cluster.documents)
            && Arc::ptr_eq(&self.coverage, &cluster.coverage)
    }
}

/// One thread's judgements of requests that `R` describes whole, and the rules under which they were made.
pub(super) struct Memo<R>(RefCell<Option<(Rules, FxHashMap<R, Judgement>)>>);

impl<R> Memo<R> {
    pub const fn new() -> Self {
        Self(RefCell::new(None))
    }
}

/// Calls `judge` only for a request that this thread has not had judged under the same rules.
pub(super) fn remembered<R: Hash + Eq>(
    memo: &'static LocalKey<Memo<R>>,
    cluster: &Cluster,
    request: R,
    judge: impl FnOnce(&R) -> Judgement,
) -> Judgement {
    if !cluster.limits.uses_shortcuts {
        return judge(&request);
    }
    memo.with(|Memo(memo)| {
        let mut memo = memo.borrow_mut();
        memo.take_if(|(rules, known)| !rules.are_those_of(cluster) || known.len() >= MAX_JUDGEMENTS);
        let (_, known) = memo.get_or_insert_with(|| (Rules::of(cluster), FxHashMap::default()));
        known.entry(request).or_insert_with_key(judge).clone()
    })
}
