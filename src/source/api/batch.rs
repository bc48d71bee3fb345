//! Runs a batch of requests a few at a time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};

use itertools::Itertools;

use super::ApiError;
use crate::sorting::Ordered;

/// Enough to hide latency, and too few to burden an API server that is already in trouble.
pub(super) const MAX_CONCURRENT_REQUESTS: usize = 4;

/// Starts the jobs in order and returns their results in order. Once the connection itself has failed,
/// the jobs not yet started get that error, so that they do not each wait out a deadline.
pub(super) fn run<T: Send>(
    jobs: usize,
    job: impl Fn(usize) -> Result<T, ApiError> + Sync,
) -> Vec<Result<T, ApiError>> {
    let next = AtomicUsize::new(0);
    let fatal = OnceLock::<ApiError>::new();
    let run_one = |index| match fatal.get() {
        Some(error) => Err(error.clone()),
        None => job(index).inspect_err(|error| {
            if error.affects_every_request() {
                fatal.get_or_init(|| error.clone());
            }
        }),
    };
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claimed.take_while(|&index| index < jobs).map(|index| (index, run_one(index))).collect_vec()
    };
    thread::scope(|scope| {
        let workers = (0..jobs.min(MAX_CONCURRENT_REQUESTS)).map(|_| scope.spawn(work)).collect_vec();
        let results = workers.into_iter().flat_map(join).ordered_by_key(|(index, _)| *index);
        results.map(|(_, result)| result).collect()
    })
}

/// Waits for a thread and passes on its panic.
pub(super) fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
