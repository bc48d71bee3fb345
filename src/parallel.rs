//! Spreads work over the cores. All callers share one copy of rayon's generic code, which shortens the build.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicUsize, Ordering},
};

use rayon::prelude::*;

const MANY: usize = 16;

/// The results are in the order of the items, whichever thread made them. A single item starts no thread.
pub fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    map_all(items.into_iter().collect(), &work)
}

/// Like `map`, for work so light that starting the threads takes longer than a few items do.
pub fn map_if_many<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = Vec::from_iter(items);
    if items.len() < MANY { items.into_iter().map(work).collect() } else { map_all(items, &work) }
}

fn map_all<T: Send, R: Send>(items: Vec<T>, work: &(dyn Fn(T) -> R + Sync)) -> Vec<R> {
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    for_each_index(slots.len(), &|index| {
        let (item, result) = &mut *slots[index].lock().unwrap_or_else(PoisonError::into_inner);
        *result = item.take().map(work);
    });
    slots.into_iter().filter_map(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner).1).collect()
}

/// Like `map`, for work that gives any number of results for each item.
pub fn flat_map<T: Send, R: Send, I: IntoIterator<Item = R>>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> I + Sync,
) -> Vec<R> {
    map(items, |item| Vec::from_iter(work(item))).into_iter().flatten().collect()
}

/// Like `map`, but works ahead of the reader by no more items than there are cores. It suits a search that may stop early.
pub fn map_lazily<T: Send, R: Send>(
    mut items: impl Iterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> impl Iterator<Item = R> {
    let next_results = move || map_all(items.by_ref().take(rayon::current_num_threads()).collect(), &work);
    std::iter::repeat_with(next_results).take_while(|results| !results.is_empty()).flatten()
}

/// The results of `work` for the numbers below `count`, up to the first one that `is_last`. Unlike with `map_lazily`,
/// no core waits for another until the end, which matters where the work on one item is brief.
pub fn map_until<R: Send>(
    count: usize,
    work: impl Fn(usize) -> R + Sync,
    is_last: impl Fn(&R) -> bool + Sync,
) -> Vec<R> {
    let (next, end) = (AtomicUsize::new(0), AtomicUsize::new(count));
    let slots: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
    on_each_core(count, &|| {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indexes.take_while(|index| *index < end.load(Ordering::Relaxed)) {
            let result = work(index);
            if is_last(&result) {
                end.fetch_min(index + 1, Ordering::Relaxed);
            }
            *slots[index].lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
        }
    });
    let slots = slots.into_iter().take(end.into_inner());
    slots.filter_map(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
}

/// Runs `work` on this thread, and on others until it runs on `most` or on all cores.
fn on_each_core(most: usize, work: &(dyn Fn() + Sync)) {
    if most <= 1 {
        return work();
    }
    rayon::in_place_scope(|scope| {
        (1..most.min(rayon::current_num_threads())).for_each(|_| scope.spawn(|_| work()));
        work();
    });
}

fn for_each_index(count: usize, work: &(dyn Fn(usize) + Sync)) {
    match count {
        0 | 1 => (0..count).for_each(work),
        // Items differ widely in cost, so each can go to any thread.
        _ => (0..count).into_par_iter().with_max_len(1).for_each(work),
    }
}

#[cfg(test)]
mod tests {
    use super::map_until;

    #[test]
    fn results_end_with_the_first_that_is_last_whichever_thread_finds_one() {
        assert_eq!(map_until(1000, |index| index, |index| index % 7 == 6), Vec::from_iter(0..7));
        assert_eq!(map_until(20, |index| index, |_| false), Vec::from_iter(0..20));
        assert!(map_until(0, |index| index, |_| true).is_empty());
    }
}
