//! A real process, killed with SIGKILL while it writes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, thread};

use pocketmq::store::{LastStop, OpenError};
use pocketmq::{Filter, FlushMode, Geometry, Message, MessageStore, QueueOffset, StoreOptions};

/// Makes a run of this binary the child that writes to the directory named there.
const CHILD_DIR: &str = "POCKETMQ_TEST_CHILD_DIR";
const WRITERS: u32 = 3;
const KILLS: usize = 8;

#[test]
fn sync_mode_loses_no_acknowledged_message() {
    check("kill::sync_mode_loses_no_acknowledged_message", FlushMode::Sync, 600);
}

#[test]
fn async_mode_loses_no_acknowledged_message() {
    check("kill::async_mode_loses_no_acknowledged_message", FlushMode::Async, 6000);
}

fn check(test: &str, mode: FlushMode, most_per_life: usize) {
    let options =
        StoreOptions::new().flush_mode(mode).geometry(Geometry::with_segment_bytes(256 << 10));
    if let Some(dir) = env::var_os(CHILD_DIR) {
        return write_until_killed(&options.open(dir).unwrap());
    }

    let dir = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut acknowledged = BTreeMap::new();
    for life in 0..KILLS {
        acknowledged.extend(kill_after(test, dir.path(), rng.usize(1..most_per_life)));
        // Every other child has to recover by itself.
        if life % 2 == 1 {
            let store = options.open(&dir).unwrap();
            assert_eq!(store.recovery_report().last_stop, LastStop::Crash);
            assert_eq!(
                (&store.recovery_report().damage, &store.recovery_report().rebuilt),
                (&vec![], &None)
            );
            acknowledged.iter().for_each(|(&queue, &count)| assert_whole(&store, queue, count));
        }
    }
}

/// Returns, for each queue, how many messages the child has said are stored.
fn kill_after(test: &str, dir: &Path, receipts: usize) -> BTreeMap<u32, u64> {
    let mut child = Command::new(env::current_exe().unwrap())
        .args([test, "--exact", "--nocapture"])
        .env(CHILD_DIR, dir)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut said = lines.filter_map(|line| {
        let (queue, offset) = line.split_once("stored ")?.1.split_once(' ')?;
        Some((queue.parse::<u32>().ok()?, offset.parse::<u64>().ok()? + 1))
    });

    let mut acknowledged: Vec<_> = said.by_ref().take(receipts).collect();
    let second_open = MessageStore::open(dir);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(acknowledged.len(), receipts, "the child ended by itself");
    assert!(matches!(second_open, Err(OpenError::Locked(_))), "{second_open:?}");
    acknowledged.extend(said);
    acknowledged.into_iter().collect()
}

fn name(queue: u32, offset: u64) -> String {
    format!("{queue}-{offset}")
}

fn body(queue: u32, offset: u64) -> String {
    name(queue, offset).repeat(1 + offset as usize % 50)
}

/// Each thread writes one queue, and prints each offset once it is acknowledged. Should the parent
/// die first, the broken pipe ends it.
fn write_until_killed(store: &MessageStore) {
    thread::scope(|scope| {
        for queue in 0..WRITERS {
            scope.spawn(move || {
                for offset in store.queue_bounds("jobs", queue).end.0.. {
                    let message = Message::new("jobs", body(queue, offset))
                        .queue(queue)
                        .key(name(queue, offset));
                    assert_eq!(store.put_message(&message).unwrap().queue_offset.0, offset);
                    std::io::stdout()
                        .write_all(format!("stored {queue} {offset}\n").as_bytes())
                        .unwrap();
                }
            });
        }
    });
}

fn assert_whole(store: &MessageStore, queue: u32, acknowledged: u64) {
    let got = store.get_message("jobs", queue, QueueOffset(0), usize::MAX, &Filter::ALL).unwrap();
    assert_eq!(got.messages.len() as u64, got.bounds.end.0);
    assert!(
        got.bounds.end.0 >= acknowledged,
        "{acknowledged} were acknowledged, {:?} are there",
        got.bounds
    );
    for (offset, message) in (0..).zip(got.messages) {
        assert_eq!(message.body(), body(queue, offset).as_bytes());
        let by_key: Vec<_> =
            store.query_by_key("jobs", &name(queue, offset)).map(Result::unwrap).collect();
        assert_eq!(by_key, [message]);
    }
}
