//! A count of the independent questions that long work has to answer. Whoever waits may show it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static EXPECTED: AtomicUsize = AtomicUsize::new(0);
static DONE: AtomicUsize = AtomicUsize::new(0);

pub fn expect(more: usize) {
    EXPECTED.fetch_add(more, Relaxed);
}

pub fn advance() {
    DONE.fetch_add(1, Relaxed);
}

/// How many are done, and of how many. None unless some are left.
pub fn so_far() -> Option<(usize, usize)> {
    Some((DONE.load(Relaxed), EXPECTED.load(Relaxed))).filter(|(done, expected)| done < expected)
}
