//! The devices that each node can reach, and what allocating among them came to last time.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    DeviceGap,
    allocator::{Outcome, allocate},
    claims::PodClaim,
};
use crate::{
    cluster::{Cluster, Devices, NodeId, NodeSet, PublishedDevice},
    model::{DeviceClaim, Text},
};

/// How many different sets of claims are remembered.
const MAX_REMEMBERED: usize = 64;

pub type Answer = Rc<(Outcome, Option<DeviceGap>)>;

/// All that `allocate` reads of some claims: their requests, and their selectors' expressions.
type Question = Vec<(DeviceClaim, Vec<Text>)>;

/// An answer, with what else it rests on. The lists are compared by address, and holding them keeps an address from
/// being reused.
struct Remembered {
    local: Option<Devices>,
    shared: Option<Devices>,
    /// Which of the shared devices the node reaches, and which of the claims need devices there.
    choices: Vec<bool>,
    answer: Answer,
}

thread_local! {
    static REMEMBERED: RefCell<FxHashMap<Question, Vec<Option<Remembered>>>> = RefCell::default();
}

pub struct Inventory<'a> {
    cluster: &'a Cluster,
    /// The nodes that reach each shared device.
    reach: Vec<NodeSet>,
}

fn is_same(a: Option<&Devices>, b: Option<&Devices>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

impl<'a> Inventory<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let shared = cluster.device_index.shared().into_iter().flat_map(|devices| devices.iter());
        let reach = shared.map(|device| match device.reach() {
            (_, Some(selector), _) => cluster.node_index.matching(selector),
            (_, _, true) => cluster.all_nodes().clone(),
            _ => NodeSet::default(),
        });
        Self { cluster, reach: reach.collect() }
    }

    pub fn on(&self, node: NodeId) -> Vec<&'a PublishedDevice> {
        let index = &self.cluster.device_index;
        let [local, shared] = [index.local(self.cluster.node_name(node)), index.shared()]
            .map(|list| list.into_iter().flat_map(|devices| devices.iter()));
        local
            .chain(
                shared.zip(&self.reach).filter(|(_, nodes)| nodes.contains(node)).map(|(device, _)| device),
            )
            .collect()
    }

    /// Allocates for the claims on each node. A node whose devices have not changed gets its last answer.
    pub fn try_nodes(&self, claims: &[PodClaim], nodes: &NodeSet, mut each: impl FnMut(NodeId, &Answer)) {
        let expressions = |claim: &PodClaim| {
            claim.selectors.iter().flatten().flatten().map(|one| one.expression.clone()).collect()
        };
        let question = claims.iter().map(|one| (one.claim.spec.devices.clone(), expressions(one))).collect();
        let (index, shared) = (&self.cluster.device_index, self.cluster.device_index.shared());
        REMEMBERED.with_borrow_mut(|all| {
            if all.len() > MAX_REMEMBERED {
                all.clear();
            }
            let known = all.entry(question).or_default();
            for node in nodes.iter() {
                known.resize_with(known.len().max(node + 1), || None);
                let local = index.local(self.cluster.node_name(node));
                let choices = || {
                    self.reach
                        .iter()
                        .chain(claims.iter().map(|one| &one.unallocated_on))
                        .map(|nodes| nodes.contains(node))
                };
                known[node].take_if(|last| {
                    !is_same(last.local.as_ref(), local)
                        || !is_same(last.shared.as_ref(), shared)
                        || !choices().eq(last.choices.iter().copied())
                });
                let last = known[node].get_or_insert_with(|| {
                    let wanted = claims.iter().filter(|one| one.unallocated_on.contains(node)).collect_vec();
                    let answer = allocate(&wanted, &self.on(node), self.cluster.limits.device_steps).into();
                    Remembered {
                        local: local.cloned(),
                        shared: shared.cloned(),
                        choices: choices().collect(),
                        answer,
                    }
                });
                each(node, &last.answer);
            }
        });
    }
}
