//! Parallel work with a bound on how much is under way, and so on memory.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{io, thread};

/// Makes any use of rayon's global pool panic, so that tests find work that runs outside its call's own pool.
///
/// The global pool ignores the limit on threads, and a forked process would wait for it for ever.
#[doc(hidden)]
pub fn forbid_the_global_pool() {
    let refuse = |_| Err(std::io::Error::other("forbidden"));
    let _ = rayon::ThreadPoolBuilder::new().spawn_handler(refuse).build_global();
}

/// Runs `work` in the current thread pool, or in one of a single thread if there is none.
pub(crate) fn in_a_pool<T: Send>(work: impl FnOnce() -> crate::Result<T> + Send) -> crate::Result<T> {
    if rayon::current_thread_index().is_some() {
        return work();
    }
    rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(crate::Error::failed)?.install(work)
}

/// Applies `work` to each of `items`, starting them in order, at most `lanes` at a time. The first error
/// stops those not yet started.
///
/// A parallel iterator gives no such bound: a thread that waits inside one item starts another.
pub(crate) fn in_lanes<I: Sync, T: Send, E: Send>(
    items: &[I],
    lanes: usize,
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    share_out(items, work, |lane| {
        rayon::scope(|scope| {
            (1..lanes.min(items.len())).for_each(|_| scope.spawn(|_| lane()));
            lane();
        });
        Ok(())
    })
}

/// Like [`in_lanes`], but on threads of its own, which suits work that mostly waits.
pub(crate) fn on_threads<I: Sync, T: Send, E: Send + From<io::Error>>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    share_out(items, work, |lane| {
        thread::scope(|scope| {
            for _ in 1..threads.min(items.len()) {
                thread::Builder::new().spawn_scoped(scope, lane)?;
            }
            lane();
            Ok(())
        })
    })
}

/// `run` calls the lane that it is given on several threads, and each call takes items until none is left.
fn share_out<I: Sync, T: Send, E: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T, E> + Sync,
    run: impl FnOnce(&(dyn Fn() + Sync)) -> Result<(), E>,
) -> Result<Vec<T>, E> {
    let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let lane = || {
        while !failed.load(Ordering::Relaxed) {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            failed.fetch_or(result.is_err(), Ordering::Relaxed);
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    run(&lane)?;

    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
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
