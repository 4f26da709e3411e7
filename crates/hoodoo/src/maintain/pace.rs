//! Slowing rewrites down to a rate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::ambient::{Clock, age, rest};
use crate::cluster::Progress;

/// Holds back each thread of one job that reports progress, until the job as a whole is on schedule.
pub(super) struct Pace {
    bytes_a_second: u64,
    clock: Arc<dyn Clock>,
    stop: Arc<AtomicBool>,
    started: DateTime<Utc>,
    bytes: AtomicU64,
}

impl Pace {
    pub fn new(bytes_a_second: u64, clock: &Arc<dyn Clock>, stop: &Arc<AtomicBool>) -> Self {
        let (clock, stop) = (Arc::clone(clock), Arc::clone(stop));
        Self { bytes_a_second, started: clock.now(), clock, stop, bytes: AtomicU64::new(0) }
    }
}

impl Progress for Pace {
    fn start(&self, _: u64) {}

    fn advance(&self, bytes: u64) {
        let bytes = self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let due = Duration::try_from_secs_f64(bytes as f64 / self.bytes_a_second as f64).unwrap_or_default();
        let elapsed = age(self.clock.as_ref(), self.started);
        rest(self.clock.as_ref(), due.saturating_sub(elapsed), &self.stop);
    }

    fn finish(&self) {}
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[derive(Debug, Default)]
    struct Slept(Mutex<Duration>);

    impl Clock for Slept {
        fn now(&self) -> DateTime<Utc> {
            DateTime::UNIX_EPOCH + *self.0.lock().unwrap()
        }

        fn sleep(&self, duration: Duration) {
            *self.0.lock().unwrap() += duration;
        }
    }

    #[test]
    fn it_waits_for_what_the_work_itself_did_not_take_and_not_after_a_stop() {
        let (clock, stop): (Arc<dyn Clock>, _) = (Arc::new(Slept::default()), Arc::default());
        let pace = Pace::new(100, &clock, &stop);
        clock.sleep(Duration::from_secs(2));
        pace.advance(100);
        assert_eq!(clock.now().timestamp_millis(), 2000);
        pace.advance(400);
        assert_eq!(clock.now().timestamp_millis(), 5000);
        stop.store(true, Ordering::Relaxed);
        pace.advance(400);
        assert_eq!(clock.now().timestamp_millis(), 5000);
    }
}
