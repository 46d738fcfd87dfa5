//! Time, and the work that hangs on it. No other module reads a clock or starts a thread.

#[cfg(feature = "client")]
mod aside;
#[cfg(feature = "client")]
mod executor;
mod manual;
mod settle;
#[cfg(feature = "client")]
mod signal;
#[cfg(feature = "client")]
mod sleep;
mod system;
mod wait;
mod wall;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use manual::ManualClock;
#[cfg(windows)]
pub(crate) use wait::sleep;
pub(crate) use wait::{Deadline, Stopwatch, block_on, thread_waker};
#[cfg(feature = "client")]
pub(crate) use {
    aside::on_own_thread,
    executor::Executor,
    signal::{Notified, Signal},
    sleep::{Sleep, Timers},
    wait::{any, either, wait},
};

use crate::format::Timestamp;

/// Where a store gets the time, and what runs its timed work. The default is the system's clock;
/// tests convert a [`ManualClock`] into one.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    manual: Option<ManualClock>,
}

impl Clock {
    /// The system's clock. Its timed work runs on threads that start on first use.
    pub const fn system() -> Self {
        Self { manual: None }
    }

    /// The wall-clock time, which may step back.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.manual.as_ref().map_or_else(system::now, ManualClock::now)
    }

    /// Monotonic time, for measuring how long something took on this clock.
    #[cfg(feature = "client")]
    #[inline]
    pub(crate) fn instant(&self) -> std::time::Instant {
        self.manual.as_ref().map_or_else(std::time::Instant::now, ManualClock::instant)
    }

    /// The first whole millisecond by which `delay` has surely passed.
    #[cfg(feature = "client")]
    pub(crate) fn after(&self, delay: Duration) -> Timestamp {
        // The system's time is cut to the millisecond, so up to one more has gone by.
        let unseen = if self.is_manual() || delay.is_zero() { 0 } else { 1_000_000 };
        self.now().saturating_add(delay.saturating_add(Duration::from_nanos(999_999 + unseen)))
    }

    #[cfg(feature = "client")]
    #[inline]
    pub(crate) fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    /// Registers work that runs each time it is asked for, never twice at once. `cannot_run` is
    /// called in its place if the system has no thread for it.
    pub(crate) fn task(
        &self,
        name: &'static str,
        work: impl Fn() + Send + Sync + 'static,
        cannot_run: impl Fn(io::Error) + Send + Sync + 'static,
    ) -> Task {
        let requested = Arc::new(AtomicBool::new(false));
        let work = Box::new({
            let requested = Arc::clone(&requested);
            move || {
                requested.store(false, Ordering::SeqCst);
                work();
            }
        });
        let timer = match &self.manual {
            Some(clock) => clock.timer(work),
            None => system::timer(name, work),
        };
        Task { requested, timer, cannot_run: Box::new(cannot_run) }
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self { manual: Some(clock) }
    }
}

impl From<&ManualClock> for Clock {
    fn from(clock: &ManualClock) -> Self {
        clock.clone().into()
    }
}

type Work = Box<dyn Fn() + Send + Sync>;

/// Runs one piece of work when it is due. It holds one due time: the earliest asked for.
trait Timer: Send + Sync {
    fn run_within(&self, delay: Duration) -> io::Result<()>;

    /// Ends the timer for good, and waits for a run in progress unless called from it.
    fn stop(&self);
}

/// Work on a clock's scheduler. It costs nothing until it is asked for, and stops when dropped.
pub(crate) struct Task {
    requested: Arc<AtomicBool>,
    timer: Box<dyn Timer>,
    cannot_run: Box<dyn Fn(io::Error) + Send + Sync>,
}

impl Task {
    /// Makes the work start within `delay`. Delays follow monotonic time, not the wall clock.
    pub fn run_within(&self, delay: Duration) {
        self.requested.store(true, Ordering::SeqCst);
        self.timer.run_within(delay).unwrap_or_else(&self.cannot_run);
    }

    /// Like [`Task::run_within`], but leaves a run that is already asked for as it is. That case
    /// costs one load, so this suits hot paths.
    #[inline]
    pub fn request(&self, delay: Duration) {
        if !self.requested.load(Ordering::SeqCst) {
            self.run_within(delay);
        }
    }

    /// Ends the task for good, and waits for a run in progress unless called from it.
    pub fn stop(&self) {
        self.timer.stop();
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.stop();
    }
}
