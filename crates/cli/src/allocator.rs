//! The process's allocator, and how much freed memory it may hold back.

use mimalloc::sys::{mi_option_allow_thp, mi_option_arena_purge_immediate_size};

/// Page buffers come and go by the megabyte; the system allocator would map and unmap each one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Below this cap, the half-filled huge pages of each thread would be too large a part of it.
const LEAST_CAP_FOR_HUGE_PAGES: u64 = 192 << 20;

/// Keeps freed memory from counting against `cap`.
///
/// Freed blocks normally stay in the process for seconds, and are not always reused. That saves page faults,
/// and can double a small process. So blocks that matter beside the cap are given back at once.
pub fn keep_within(cap: u64) {
    let usual_kib = mimalloc::option_get(mi_option_arena_purge_immediate_size);
    let affordable_kib = (cap / 512 / 1024).try_into().unwrap_or(usual_kib);
    mimalloc::option_set(mi_option_arena_purge_immediate_size, usual_kib.min(affordable_kib));
    if cap < LEAST_CAP_FOR_HUGE_PAGES {
        mimalloc::option_set_enabled(mi_option_allow_thp, false);
        // The memory mapped so far has already asked for them. Failing only costs headroom.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
    }
}
