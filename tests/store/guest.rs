//! A store is a good guest in its process and on its disk.

use std::any::Any;
use std::path::Path;

use pocketmq::disk::*;
use pocketmq::store::*;
use pocketmq::*;

use crate::support::*;

#[test]
fn handles_can_go_to_any_thread() {
    fn shared<T: Clone + Send + Sync + 'static>(_: &T) {}
    fn spawnable<T: Future<Output: Send> + Send + Sync + Unpin + 'static>(_: T) {}
    fn error<T: std::error::Error + Clone + Send + Sync + 'static>() {}

    let rig = Rig::new(FlushMode::Sync);
    let store = rig.open();
    put(&store, 0);
    shared(&(store.clone(), rig.options, rig.disk, rig.clock, Disk::real(), Clock::system()));
    shared(&(get(&store, 0, 1), store.read_log(segment(0)), store.stats(), numbered(0)));
    spawnable(store.submit_message(&numbered(1)));
    spawnable(store.submit_messages(&[]));
    spawnable(store.wait_for_message(TOPIC, 0, QueueOffset(0)));
    let _ = (error::<OpenError>, error::<PutError>, error::<ReadError>, error::<WriteError>);

    let clone = store.clone();
    std::thread::spawn(move || put(&clone, 2)).join().unwrap();
    assert_holds(&store, 0..3);
}

#[test]
fn handles_can_be_dropped_in_any_order() {
    for (mode, mut order) in
        BOTH_MODES.into_iter().flat_map(|mode| (0..120).map(move |n| (mode, n)))
    {
        let rig = Rig::new(mode);
        let store = rig.open();
        put(&store, 0);
        let mut arrival = store.wait_for_message(TOPIC, 0, QueueOffset(9));
        assert!(Probe::default().poll(&mut arrival).is_pending());
        let mut handles: Vec<Box<dyn Any>> = vec![
            Box::new(arrival),
            Box::new(get(&store, 0, 1)),
            Box::new(store.submit_message(&numbered(1))),
            Box::new(store.clone()),
            Box::new(store),
        ];
        for left in (1..=handles.len()).rev() {
            handles.remove(order % left);
            order /= left;
        }
        let store = rig.open();
        assert_eq!(store.recovery_report().last_stop, LastStop::Clean);
        assert_holds(&store, 0..2);
    }
}

#[test]
fn a_pending_put_outlives_its_store_and_keeps_no_lock() {
    let rig = Rig::new(FlushMode::Sync);
    let pending = rig.open().submit_message(&numbered(0));
    assert_holds(&rig.open(), [0]);
    assert_eq!(pending.wait().unwrap().queue_offset, QueueOffset(0));
}

#[test]
fn an_idle_store_makes_no_disk_call_however_long_it_waits() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode)
            .with(|options| options.delete_older_than(100 * YEAR).delete_beyond_bytes(1 << 30));
        let store = rig.open();
        let assert_idle = || {
            rig.clock.advance(SECOND);
            let before = (rig.disk.calls(), rig.disk.bytes_read());
            rig.clock.advance(YEAR);
            assert_eq!((rig.disk.calls(), rig.disk.bytes_read()), before);
        };
        assert_idle();
        put_all(&store, 0..20);
        assert_idle();

        let calls = rig.watch();
        assert_holds(&store, 0..20);
        store.flush().unwrap();
        store.delete_before(segment(0)).unwrap();
        rig.clock.advance(YEAR);
        assert_eq!(calls.all(), []);
    }
}

#[test]
fn nothing_outside_the_directory_is_changed() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        let calls = rig.watch();
        let store = rig.open();
        put_all(&store, 0..20);
        store.put_message(&Message::new("../../outside", "")).unwrap_err();
        store.delete_before(segment(1)).unwrap();
        put_all(&store, 20..30);
        rig.disk.cut_power();
        rig.rebuild().close().unwrap();

        for (op, path) in calls.all() {
            let syncs_parent = op == DiskOp::SyncDir && path == Path::new(".");
            assert!(path.starts_with(ROOT) || syncs_parent, "{op:?} on {path:?}");
        }
        assert_eq!(rig.disk.files().len(), rig.files("").len());
    }
}

/// These need `/proc`, and a process to themselves.
#[cfg(target_os = "linux")]
mod process {
    use std::sync::Arc;
    use std::time::{Duration, Instant};
    use std::{fs, thread};

    use pocketmq::replication::*;

    use super::*;

    /// Runs `test` in a child that may have 256 descriptors, and whose working, home and temporary
    /// directory must stay empty.
    fn in_child(test: fn(&Path)) {
        if let Some(dir) = child::dir() {
            return test(&dir);
        }
        // Syncing thousands of files takes seconds on a disk, and proves nothing here.
        let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let elsewhere = tempfile::tempdir().unwrap();
        let output =
            child::command(&["sh", "-c", r#"ulimit -n 256 && exec "$0" "$@""#], dir.path())
                .current_dir(&elsewhere)
                .envs([("HOME", elsewhere.path()), ("TMPDIR", elsewhere.path())])
                .output()
                .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_says(String::from_utf8_lossy(&output.stdout), &["1 passed"]);
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
    }

    fn count(what: &str) -> usize {
        fs::read_dir(Path::new("/proc/self").join(what)).unwrap().count()
    }

    struct Acknowledges;

    impl ReplicationHook for Acknowledges {
        fn appended(&self, range: LogRange, replicas: &ReplicaProgress) {
            replicas.acknowledge(range.end());
        }
    }

    #[test]
    fn no_thread_descriptor_or_map_is_left() {
        in_child(|dir| {
            let (threads, descriptors) = (count("task"), count("fd"));
            let idle = MessageStore::open(dir.join("idle")).unwrap();
            assert_eq!(count("task"), threads);
            drop(idle);

            for mode in BOTH_MODES {
                let store = StoreOptions::new()
                    .geometry(TINY)
                    .flush_mode(mode)
                    .flush_timeout(PATIENCE)
                    .delete_older_than(YEAR)
                    .replication(
                        Arc::new(Acknowledges),
                        ReplicationMode::Sync { timeout: PATIENCE },
                    )
                    .open(dir.join(format!("{mode:?}")))
                    .unwrap();
                put_all(&store, 0..20);
                assert_holds(&store, 0..20);
                assert!(count("task") > threads && count("fd") > descriptors);

                store.close().unwrap();
                assert_eq!(count("fd"), descriptors);
                let maps = fs::read_to_string("/proc/self/maps").unwrap();
                assert!(!maps.contains(dir.to_str().unwrap()), "{maps}");
                // The kernel lists a thread for an instant after it was joined.
                let deadline = Instant::now() + Duration::from_secs(10);
                while count("task") > threads {
                    assert!(Instant::now() < deadline, "a thread is left");
                    thread::yield_now();
                }
            }
        });
    }

    #[test]
    fn waits_on_queues_that_never_get_a_message_leave_no_memory_behind() {
        fn resident_kibibytes() -> u64 {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            status
                .split_whitespace()
                .skip_while(|word| *word != "VmRSS:")
                .nth(1)
                .unwrap()
                .parse()
                .unwrap()
        }
        in_child(|dir| {
            let store = MessageStore::open(dir).unwrap();
            let before = resident_kibibytes();
            // The names alone take 60 MB.
            for number in 0..20_000 {
                let arrival = store.wait_for_message(&format!("{number:3000}"), 0, QueueOffset(0));
                assert!(!arrival.wait(Duration::ZERO).unwrap());
            }
            assert!(resident_kibibytes() < before + 20_000);
        });
    }

    #[test]
    fn thousands_of_queues_and_hundreds_of_segments_need_few_descriptors() {
        in_child(|dir| {
            let places = || (0..3000).map(|number| (format!("t{}", number / 100), number % 100));
            let options = StoreOptions::new().geometry(TINY).flush_mode(FlushMode::Async);
            let read_all = |store: &MessageStore| {
                let read = |(topic, queue): (String, u32)| {
                    store
                        .get_message(&topic, queue, QueueOffset(0), 9, &Filter::ALL)
                        .unwrap()
                        .messages
                };
                let held = Vec::from_iter(places().flat_map(read));
                assert_eq!(numbers(&held), Vec::from_iter(0..3000));
                assert_eq!(query(store, "t29", "k").len(), 100);
            };

            let store = options.open(dir).unwrap();
            for (number, (topic, queue)) in places().enumerate() {
                let message = Message::new(topic, number.to_string()).queue(queue).key("k");
                store.put_message(&message).unwrap();
            }
            read_all(&store);
            store.close().unwrap();
            read_all(&options.open(dir).unwrap());
            read_all(&options.rebuild(true).open(dir).unwrap());
        });
    }
}
