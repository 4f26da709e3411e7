//! A stage of the pipeline: threads between two bounded queues.

use std::sync::mpsc::sync_channel;
use std::thread::Scope;

/// Applies `work` to `items` on `tasks` threads, and yields the results in the items' order.
///
/// Items are dealt out in turn and collected in turn, so each thread holds at most two. Dropping the result
/// stops the threads.
pub(super) fn in_order<'scope, I: Send + 'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    items: impl Iterator<Item = I> + Send + 'scope,
    tasks: usize,
    work: &'scope (impl Fn(I) -> T + Sync),
) -> impl Iterator<Item = T> + Send + 'scope {
    let start_task = |_| {
        let ((give, given), (finish, finished)) = (sync_channel::<I>(0), sync_channel(1));
        scope.spawn(move || given.into_iter().all(|item| finish.send(work(item)).is_ok()));
        (give, finished)
    };
    let (inputs, outputs): (Vec<_>, Vec<_>) = (0..tasks).map(start_task).unzip();
    scope.spawn(move || items.zip(inputs.iter().cycle()).all(|(item, input)| input.send(item).is_ok()));
    (0..tasks).cycle().map_while(move |turn| outputs[turn].recv().ok())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn results_keep_their_order_and_a_slow_reader_holds_the_input_back() {
        let (taken, double) = (AtomicUsize::new(0), |item: usize| item * 2);
        let first = std::thread::scope(|scope| {
            let items = (0..).inspect(|_| _ = taken.fetch_add(1, Ordering::SeqCst));
            in_order(scope, items, 3, &double).take(100).collect::<Vec<_>>()
        });
        assert_eq!(first, Vec::from_iter((0..100).map(double)));
        assert!(taken.into_inner() <= 100 + 2 * 3 + 1);
    }
}
