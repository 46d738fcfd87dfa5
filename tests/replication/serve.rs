//! `pocketmq serve` as a leader and as a follower.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use pocketmq::client::{ClientOptions, SendStatus};
use pocketmq::net::Tcp;
use pocketmq::{Message, MessageStore};
use serde_json::Value;

use crate::rig::*;

/// Killed when it is dropped.
struct Server(Child);

impl Server {
    fn spawn(dir: &Path, flags: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pocketmq"));
        command.arg("serve").arg(dir).args(flags.split(' '));
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Returns the line that says that it is ready too.
    fn start(dir: &Path, flags: &str) -> (Self, Value) {
        let (mut server, mut line) = (Self::spawn(dir, flags), String::new());
        BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        (server, serde_json::from_str(&line).unwrap())
    }

    #[track_caller]
    fn assert_exits(mut self, status: i32, cause: &str) {
        eventually(|| self.0.try_wait().unwrap().is_some());
        let said = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        assert!(self.0.wait().unwrap().code() == Some(status) && said.contains(cause), "{said}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn send(ready: &Value, body: &str) -> (SendStatus, u64) {
    let client = ClientOptions::new().call_timeout(PATIENCE);
    let client = client.build(Tcp::new(ready["namesrv"].as_str().unwrap()).unwrap());
    let producer = client.producer("shop").timeout(PATIENCE).start().unwrap();
    let sent = producer.send(Message::new("orders", body)).wait().unwrap();
    (sent.status, sent.queue_offset.0)
}

#[test]
fn a_follower_has_what_was_confirmed_when_both_are_killed() {
    let (leading, following) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let waiting = "--replica-listen 0 --wait-for-replicas 1 --replica-timeout 60s";
    let (leader, ready) =
        Server::start(leading.path(), &format!("--listen 127.0.0.1:0 --topic orders:1 {waiting}"));
    let address = ready["replica"].as_str().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(send(&ready, "alone"), (SendStatus::ReplicaNotAvailable, 0));

    let (follower, _) = Server::start(following.path(), &format!("--replica-of {address}"));
    let mut last = (SendStatus::ReplicaNotAvailable, 0);
    eventually(|| {
        last = send(&ready, "followed");
        last.0 == SendStatus::Ok
    });
    drop((leader, follower));

    let (_promoted, ready) =
        Server::start(following.path(), "--listen 127.0.0.1:0 --no-auto-create");
    assert_eq!(send(&ready, "promoted"), (SendStatus::Ok, last.1 + 1));
}

#[test]
fn a_follower_that_is_refused_says_why_and_exits() {
    let (leading, following) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    put(&MessageStore::open(&following).unwrap(), 0..1);
    let (_leader, ready) =
        Server::start(leading.path(), "--listen 127.0.0.1:0 --topic t --replica-listen 0");
    let follow = format!("--replica-of {}", ready["replica"].as_str().unwrap());
    Server::spawn(following.path(), &follow).assert_exits(1, "has diverged");
    let small = format!("{follow} --segment-size 4096");
    Server::spawn(&following.path().join("new"), &small)
        .assert_exits(1, "the leader's have 67108864");
}

#[test]
fn flags_that_do_not_fit_create_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("store");
    for (flags, cause) in [
        ("--listen 127.0.0.1:0 --replica-listen 0.0.0.0:0", "--allow-unauthenticated"),
        ("--listen 127.0.0.1:0 --wait-for-replicas 1", "--replica-listen"),
        ("--replica-of 10912", "HOST:PORT"),
        ("--keys-file keys --replica-of 127.0.0.1:1", "cannot be used with"),
    ] {
        Server::spawn(&dir, flags).assert_exits(2, cause);
        assert!(!dir.exists());
    }
}
