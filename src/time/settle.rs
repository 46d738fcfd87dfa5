//! Knowing when the threads that work for a manual clock have nothing left to do.

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A thread that shows no progress for this long is taken to wait for the one that advances.
const PATIENCE: Duration = Duration::from_secs(10);
/// It is spent in this many waits, so that a pause of the whole process uses up only one.
const WAITS: u32 = 10;

/// The work that is promised or under way.
#[derive(Clone, Default)]
pub(super) struct Activity(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each promise, with the thread that has started on it.
    open: Vec<(u64, Option<ThreadId>)>,
    resting: Vec<ThreadId>,
    next_id: u64,
}

/// Work that an advance waits for, until this is dropped.
pub(super) struct Promise {
    activity: Activity,
    id: u64,
}

/// While it lives, an advance does not wait for the thread that made it.
pub(super) struct Resting<'a>(&'a Activity);

impl Activity {
    pub fn promise(&self) -> Promise {
        let state = &mut *self.0.state.lock();
        state.next_id += 1;
        state.open.push((state.next_id, None));
        Promise { activity: self.clone(), id: state.next_id }
    }

    pub fn rest(&self) -> Resting<'_> {
        self.change(|state| state.resting.push(thread::current().id()));
        Resting(self)
    }

    /// Blocks until every promise is kept, or belongs to a resting thread.
    pub fn settle(&self) {
        let (mut state, mut fruitless) = (self.0.state.lock(), 0);
        while !state.open.iter().all(|(_, by)| by.is_some_and(|by| state.resting.contains(&by))) {
            let is_still = self.0.changed.wait_for(&mut state, PATIENCE / WAITS).timed_out();
            fruitless = if is_still { fruitless + 1 } else { 0 };
            if fruitless >= WAITS {
                let State { open, resting, .. } = &mut *state;
                open.retain(|(_, by)| by.is_some_and(|by| resting.contains(&by)));
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.0.state.lock());
        self.0.changed.notify_all();
    }
}

impl Promise {
    /// Says that the calling thread does this work.
    #[cfg(feature = "client")]
    pub fn start(&self) {
        let mut state = self.activity.0.state.lock();
        if let Some((_, by)) = state.open.iter_mut().find(|(id, _)| *id == self.id) {
            *by = Some(thread::current().id());
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.activity.change(|state| state.open.retain(|(id, _)| *id != self.id));
    }
}

impl Drop for Resting<'_> {
    fn drop(&mut self) {
        let resting = &mut self.0.0.state.lock().resting;
        if let Some(index) = resting.iter().position(|&id| id == thread::current().id()) {
            resting.swap_remove(index);
        }
    }
}
