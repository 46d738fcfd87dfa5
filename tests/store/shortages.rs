//! A process that runs out of descriptors or threads, and a waker that owns the store.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use pocketmq::disk::{DiskFault, DiskOp};
use pocketmq::{FlushMode, MessageStore, QueueOffset};

use crate::support::*;

/// Runs `test` in a child with few descriptors, and with the given environment.
#[cfg(unix)]
fn in_child(variables: &[(&str, &str)], test: fn(&std::path::Path)) {
    if let Some(dir) = child::dir() {
        return test(&dir);
    }
    let dir = tempfile::tempdir().unwrap();
    let mut command =
        child::command(&["sh", "-c", r#"ulimit -n 64 && exec "$0" "$@""#], dir.path());
    let output =
        command.envs(variables.iter().copied()).env("RUST_TEST_THREADS", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_says(String::from_utf8_lossy(&output.stdout), &["1 passed"]);
}

#[test]
#[cfg(unix)]
fn a_shortage_of_descriptors_passes() {
    in_child(&[], |dir| {
        let clock = pocketmq::ManualClock::new(START);
        let options = pocketmq::StoreOptions::new().flush_mode(FlushMode::Async).geometry(TINY);
        let store = options.clock(&clock).open(dir).unwrap();
        put(&store, 0);

        let held: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
        clock.advance(std::time::Duration::from_secs(1));
        let (refused, error) = put_until_error(&store, numbered);
        assert!(!error.may_be_stored(), "{error}");
        drop(held);

        put_all(&store, refused..20);
        store.close().unwrap();
        assert_holds(&MessageStore::open(dir).unwrap(), 0..20);
    });
}

#[test]
#[cfg(all(unix, target_pointer_width = "64"))]
fn a_thread_that_cannot_start_is_an_error_and_no_hang() {
    in_child(&[("RUST_MIN_STACK", "999999999999999999")], |dir| {
        let store = MessageStore::open(dir).unwrap();
        let first = store.submit_message(&numbered(0)).wait().unwrap_err();
        assert_says(first, &["may be stored", "cannot start a thread"]);
        let second = store.submit_message(&numbered(1)).wait().unwrap_err();
        assert_says(second, &["not stored", "cannot start a thread"]);
    });
}

/// Drops the store when it is woken, as an executor does with a task that was cancelled.
struct Owner {
    store: Mutex<Option<MessageStore>>,
    closed: Sender<()>,
}

impl Wake for Owner {
    fn wake(self: Arc<Self>) {
        self.store.lock().unwrap().take();
        self.closed.send(()).unwrap();
    }
}

#[test]
fn a_checkpoint_can_wake_a_waker_that_owns_the_last_handle() {
    let rig = Rig::new(FlushMode::Sync);
    let store = rig.open();
    put(&store, 0);
    let mut arrival = store.wait_for_message(TOPIC, 0, QueueOffset(1));
    let (closed, was_closed) = mpsc::channel();
    let waker = Waker::from(Arc::new(Owner { store: Mutex::new(Some(store)), closed }));
    assert!(std::pin::Pin::new(&mut arrival).poll(&mut Context::from_waker(&waker)).is_pending());

    rig.disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
    let clock = rig.clock.clone();
    std::thread::spawn(move || clock.advance(std::time::Duration::from_secs(1)));
    was_closed.recv_timeout(PATIENCE).unwrap();
    assert_holds(&rig.open(), 0..1);
}
