//! The arithmetic of quota. ClusterQueues and cohorts form trees, in which each member keeps back a part of its
//! quota and shares the rest with its parent.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    model::{ClusterQueue, Objects, Quantity, Text},
    sorting::OrderSlice,
};

/// A ClusterQueue or a cohort.
pub(super) type Member = usize;
/// One resource of one flavor.
pub(super) type Slot = usize;
/// In thousandths.
pub(super) type Amounts = [(Slot, i128)];
pub(super) type Usage = FxHashMap<(Member, Slot), i128>;

#[derive(Clone, Copy, Default)]
struct Share {
    /// Its own quota, and what its children share with it.
    quota: i128,
    borrowing_limit: Option<i128>,
    lending_limit: Option<i128>,
}

impl Share {
    /// The part of the quota that its `lendingLimit` keeps from its cohort.
    fn kept(self) -> i128 {
        self.lending_limit.map_or(0, |limit| (self.quota - limit).max(0))
    }
}

#[derive(Default)]
struct Links {
    parent: Option<Member>,
    children: Vec<Member>,
    /// 0 for a ClusterQueue, and for a cohort one more than for its highest child.
    height: usize,
    is_in_cycle: bool,
}

#[derive(Default)]
pub(super) struct Tree {
    /// The ClusterQueues are the first members, so a `Member` below their number is an index into this list.
    pub queues: Vec<Arc<ClusterQueue>>,
    by_name: FxHashMap<Text, Member>,
    links: Vec<Links>,
    slots: FxHashMap<(Text, Text), Slot>,
    shares: FxHashMap<(Member, Slot), Share>,
}

impl Tree {
    pub fn of(objects: &Objects) -> Self {
        let mut tree = Self { queues: objects.cluster_queues.iter().cloned().collect(), ..Self::default() };
        tree.by_name = tree.queues.iter().map(|queue| queue.metadata.name.clone()).zip(0..).collect();
        let written: Vec<_> = objects.cluster_queues.iter().chain(objects.cohorts.iter()).collect();
        tree.links.resize_with(written.len(), Links::default);
        let names = objects.cohorts.iter().map(|cohort| &cohort.metadata.name);
        let mut cohorts: FxHashMap<&Text, Member> = names.zip(tree.queues.len()..).collect();
        for (member, object) in written.iter().enumerate().filter(|(_, object)| !object.parent().is_empty()) {
            // A cohort exists as soon as it is named, even without a Cohort object.
            let parent = *cohorts.entry(object.parent()).or_insert_with(|| {
                tree.links.push(Links::default());
                tree.links.len() - 1
            });
            tree.link(member, parent);
        }
        let mut slots_of = vec![Vec::new(); tree.links.len()];
        for (member, object) in written.iter().enumerate() {
            for flavor in object.flavors() {
                for quota in &flavor.resources {
                    let next = tree.slots.len();
                    let slot = *tree.slots.entry((flavor.name.clone(), quota.name.clone())).or_insert(next);
                    let [borrowing_limit, lending_limit] = [&quota.borrowing_limit, &quota.lending_limit]
                        .map(|limit| limit.as_ref().map(Quantity::milli));
                    let share = Share { quota: quota.nominal(), borrowing_limit, lending_limit };
                    if tree.shares.insert((member, slot), share).is_none() {
                        slots_of[member].push(slot);
                    }
                }
            }
        }
        tree.share_upwards(slots_of);
        tree
    }

    fn link(&mut self, member: Member, parent: Member) {
        if self.up_from(parent).any(|above| above == member) {
            self.links[member].is_in_cycle = true;
        } else {
            self.links[member].parent = Some(parent);
            self.links[parent].children.push(member);
        }
    }

    /// Adds what each member shares to its parent's quota, the deepest members first.
    fn share_upwards(&mut self, mut slots_of: Vec<Vec<Slot>>) {
        let mut members: Vec<Member> = (0..self.links.len()).collect();
        members.order_by_cached_key(|member| std::cmp::Reverse(self.up_from(*member).count()));
        for member in members {
            let Some(parent) = self.parent(member) else { continue };
            self.links[parent].height = self.links[parent].height.max(self.links[member].height + 1);
            for slot in std::mem::take(&mut slots_of[member]) {
                let share = self.share(member, slot);
                let above = self.shares.entry((parent, slot)).or_insert_with(|| {
                    slots_of[parent].push(slot);
                    Share::default()
                });
                above.quota += share.quota - share.kept();
            }
        }
    }

    pub fn queue_named(&self, name: &str) -> Option<Member> {
        self.by_name.get(name).copied()
    }

    pub fn slot(&self, flavor: &Text, resource: &Text) -> Option<Slot> {
        self.slots.get(&(flavor.clone(), resource.clone())).copied()
    }

    pub fn parent(&self, member: Member) -> Option<Member> {
        self.links[member].parent
    }

    pub fn children(&self, member: Member) -> &[Member] {
        &self.links[member].children
    }

    /// The member itself, and then each cohort above it.
    pub fn up_from(&self, member: Member) -> impl Iterator<Item = Member> {
        std::iter::successors(Some(member), |below| self.parent(*below))
    }

    pub fn root(&self, member: Member) -> Member {
        self.up_from(member).last().unwrap_or(member)
    }

    /// Whether cohorts above it name each other as parents.
    pub fn has_cycle(&self, member: Member) -> bool {
        self.links[self.root(member)].is_in_cycle
    }

    fn share(&self, member: Member, slot: Slot) -> Share {
        self.shares.get(&(member, slot)).copied().unwrap_or_default()
    }

    pub fn quota(&self, member: Member, slot: Slot) -> i128 {
        self.share(member, slot).quota
    }

    /// The most that its usage may come to, if it has a `borrowingLimit`.
    pub fn ceiling(&self, member: Member, slot: Slot) -> Option<i128> {
        let share = self.share(member, slot);
        share.borrowing_limit.map(|limit| share.quota + limit)
    }
}

/// The usage of every member. A trial changes a clone, which copies only the changes.
#[derive(Clone)]
pub(super) struct Ledger<'a> {
    pub tree: &'a Tree,
    base: Option<&'a Usage>,
    changes: Usage,
}

impl<'a> Ledger<'a> {
    pub fn idle(tree: &'a Tree) -> Self {
        Self { tree, base: None, changes: Usage::default() }
    }

    pub fn with(tree: &'a Tree, usage: &'a Usage) -> Self {
        Self { base: Some(usage), ..Self::idle(tree) }
    }

    /// What was charged to an idle ledger.
    pub fn into_usage(self) -> Usage {
        self.changes
    }

    pub fn used(&self, member: Member, slot: Slot) -> i128 {
        let of = |usage: &Usage| usage.get(&(member, slot)).copied().unwrap_or(0);
        self.base.map_or(0, of) + of(&self.changes)
    }

    /// Adds these amounts to a queue's usage, or with a sign of -1 takes them off.
    pub fn charge(&mut self, queue: Member, amounts: &Amounts, sign: i128) {
        let tree = self.tree;
        for &(slot, amount) in amounts {
            let mut change = amount * sign;
            for member in tree.up_from(queue) {
                let beyond_kept = self.used(member, slot) - tree.share(member, slot).kept();
                *self.changes.entry((member, slot)).or_default() += change;
                // Only usage above the kept part counts in the parent.
                change = (beyond_kept + change).max(0) - beyond_kept.max(0);
            }
        }
    }

    fn unused_kept(&self, member: Member, slot: Slot) -> i128 {
        (self.tree.share(member, slot).kept() - self.used(member, slot)).max(0)
    }

    /// How much more a queue may use, borrowing included.
    pub fn free(&self, queue: Member, slot: Slot) -> i128 {
        let path: Vec<Member> = self.tree.up_from(queue).collect();
        let free = path.into_iter().rev().fold(None, |above: Option<i128>, member| {
            let used = self.used(member, slot);
            let Some(above) = above else { return Some(self.tree.quota(member, slot) - used) };
            let below_ceiling = self.tree.ceiling(member, slot).map_or(i128::MAX, |ceiling| ceiling - used);
            Some((self.unused_kept(member, slot) + above).min(below_ceiling))
        });
        free.unwrap_or(0).max(0)
    }

    pub fn fits(&self, queue: Member, wanted: &Amounts) -> bool {
        wanted.iter().all(|(slot, amount)| *amount <= self.free(queue, *slot))
    }

    pub fn would_borrow(&self, member: Member, slot: Slot, amount: i128) -> bool {
        self.used(member, slot) + amount > self.tree.quota(member, slot)
    }

    /// The queue and each cohort above it, each with whether its quota has room for the amount.
    pub fn lenders(
        &self,
        queue: Member,
        slot: Slot,
        mut amount: i128,
    ) -> impl Iterator<Item = (Member, bool)> {
        self.tree.up_from(queue).map(move |member| {
            let has_room = !self.would_borrow(member, slot, amount);
            amount = (amount - self.unused_kept(member, slot)).max(0);
            (member, has_room)
        })
    }

    /// The lowest member with room for the amount, or else the root.
    pub fn lender(&self, queue: Member, slot: Slot, amount: i128) -> Member {
        let lowest = self.lenders(queue, slot, amount).find(|(_, has_room)| *has_room);
        lowest.map_or_else(|| self.tree.root(queue), |(member, _)| member)
    }

    /// How far up the tree the amount would be borrowed from. 0 is the queue's own quota.
    pub fn borrowing_height(&self, queue: Member, slot: Slot, amount: i128) -> usize {
        self.tree.links[self.lender(queue, slot, amount)].height
    }
}
