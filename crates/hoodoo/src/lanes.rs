//! Parallel work with a bound on how much is under way, and so on memory.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// Applies `work` to each of `items`, starting them in order, at most `lanes` at a time. The first error
/// stops those not yet started.
///
/// A parallel iterator gives no such bound: a thread that waits inside one item starts another.
pub(crate) fn in_lanes<I: Sync, T: Send, E: Send>(
    items: &[I],
    lanes: usize,
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let lane = || {
        while !failed.load(Ordering::Relaxed) {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            failed.fetch_or(result.is_err(), Ordering::Relaxed);
            results.lock().unwrap_or_else(|poison| poison.into_inner()).push((index, result));
        }
    };
    rayon::scope(|scope| {
        (1..lanes.min(items.len())).for_each(|_| scope.spawn(|_| lane()));
        lane();
    });
    let mut results = results.into_inner().unwrap_or_else(|poison| poison.into_inner());
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Applies `work` to the position of each of `costs`, the costliest first so that the lanes end together.
pub(crate) fn largest_first<T: Send, E: Send>(
    costs: &[u64],
    lanes: usize,
    work: impl Fn(usize) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let mut order: Vec<_> = (0..costs.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(costs[index]));
    let mut results = in_lanes(&order, lanes, |&index| Ok((index, work(index)?)))?;
    results.sort_unstable_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
