//! One store at a time in a directory, on the real disk.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use pocketmq::store::{LastStop, OpenError};
use pocketmq::{FlushMode, MessageStore, StoreOptions};

use crate::support::*;

fn open(dir: impl AsRef<Path>) -> Result<MessageStore, OpenError> {
    StoreOptions::new().geometry(TINY).open(dir)
}

#[track_caller]
fn assert_locked(dir: impl AsRef<Path>) {
    let error = open(dir).unwrap_err();
    assert_matches!(error, OpenError::Locked(_));
    assert_says(error, &["is locked"]);
}

#[test]
fn a_second_open_in_the_same_process_is_refused_by_any_path() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir).unwrap();
    put(&store, 0);
    // Each failed attempt closes the lock file, which would end a classic POSIX lock.
    assert_locked(&dir);
    assert_locked(dir.path().join("commitlog/.."));
    assert_locked(&dir);
    put(&store, 1);
    assert_holds(&store, 0..2);
}

#[test]
fn closing_unlocks_even_while_clones_remain() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir).unwrap();
    let clone = store.clone();
    put(&store, 0);
    drop(store);
    assert_locked(&dir);

    clone.close().unwrap();
    let reopened = open(&dir).unwrap();
    drop(clone);
    assert_locked(&dir);
    assert_holds(&reopened, [0]);
}

#[test]
fn a_held_message_keeps_the_lock_and_a_detached_one_does_not() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir).unwrap();
    put(&store, 0);
    let held = get(&store, 0, 1).messages.remove(0);
    let detached = held.detached();
    drop(store);
    assert_locked(&dir);
    assert_eq!(held, detached);

    drop(held);
    assert_eq!(get(&open(&dir).unwrap(), 0, 1).messages, [detached]);
}

#[test]
fn the_lock_excludes_another_process_and_dies_with_its_own() {
    const READY: &str = "the store is open";
    if let Some(dir) = child::dir() {
        let store = open(&dir).unwrap();
        put(&store, 0);
        assert_locked(&dir);
        println!("{READY}");
        // Ends by itself if the parent dies first.
        io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let mut command = child::command(&[], dir.path());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with(READY)));
    assert_locked(&dir);

    child.kill().unwrap();
    child.wait().unwrap();
    let store = open(&dir).unwrap();
    assert_eq!(store.recovery_report().last_stop, LastStop::Crash);
    assert_holds(&store, [0]);
}

#[test]
fn a_locked_directory_is_left_as_it_was() {
    let rig = Rig::new(FlushMode::Async);
    let store = rig.open();
    put_all(&store, 0..8);
    assert_matches!(rig.refused_open(), OpenError::Locked(path) if path == Path::new(ROOT));
}
