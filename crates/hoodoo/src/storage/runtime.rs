//! The threads that drive network calls.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::{Context, Result};

/// A value that is made anew after a fork, where its threads are gone and its sockets are the parent's.
pub(crate) struct PerProcess<T>(Mutex<Option<(u32, Arc<T>)>>);

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        forget_inherited(&mut slot);
        if let Some((_, value)) = &*slot {
            return Ok(Arc::clone(value));
        }
        Ok(Arc::clone(&slot.insert((std::process::id(), Arc::new(make()?))).1))
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        forget_inherited(self.0.get_mut().unwrap_or_else(PoisonError::into_inner));
    }
}

/// Dropping it would wait for threads that do not exist, or disturb the parent's connections.
fn forget_inherited<T>(slot: &mut Option<(u32, Arc<T>)>) {
    std::mem::forget(slot.take_if(|(process, _)| *process != std::process::id()));
}

/// This process's runtime.
pub(crate) fn handle() -> Result<Handle> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    let start = || {
        // It fails only if the program around this library has chosen a provider, which then serves.
        #[allow(deprecated, reason = "the provider that rustls prefers needs a C build with CMake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
        let runtime =
            Builder::new_multi_thread().worker_threads(threads).thread_name("network").enable_all().build();
        runtime.context(|| "cannot start the network threads")
    };
    Ok(RUNTIME.get(start)?.handle().clone())
}

/// Waits for `future` on this thread. Unlike `Handle::block_on`, it also works inside a caller's runtime.
pub(crate) fn wait<T>(runtime: &Handle, future: impl Future<Output = T>) -> T {
    let _context = runtime.enter();
    futures::executor::block_on(tokio::task::unconstrained(future))
}
