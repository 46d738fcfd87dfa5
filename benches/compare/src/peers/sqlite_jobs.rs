//! A job queue on SQLite, with the same promises: WAL, `synchronous = FULL`, leases and attempts.

use std::path::Path;
use std::sync::{Condvar, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, OptionalExtension};

use crate::common::workload::TAG;
use crate::rows::job_queue::JobQueue;

const SETUP: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY, due INTEGER NOT NULL, attempts INTEGER NOT NULL,
        tag TEXT, key TEXT, body BLOB NOT NULL
    );
    CREATE INDEX by_due ON jobs (due);";
const SEND: &str = "INSERT INTO jobs (due, attempts, tag, key, body) VALUES (?1, 0, ?2, ?3, ?4)";
const LEASE: &str = "
    UPDATE jobs SET due = ?1 + 30000, attempts = attempts + 1
    WHERE id = (SELECT id FROM jobs WHERE due <= ?1 ORDER BY due LIMIT 1)
    RETURNING id, attempts, body";
const ACK: &str = "DELETE FROM jobs WHERE id = ?1 AND attempts = ?2";

/// SQLite has one writer at a time, so threads share a connection and never meet its busy handler.
pub struct Queue {
    connection: Mutex<Connection>,
    sent: Condvar,
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

impl JobQueue for Queue {
    fn open(dir: &Path) -> Self {
        let connection = Connection::open(dir.join("jobs.db")).unwrap();
        connection.execute_batch(SETUP).unwrap();
        Self { connection: connection.into(), sent: Condvar::new() }
    }

    fn send(&self, key: &str, body: &[u8]) {
        let connection = self.connection.lock().unwrap();
        connection.prepare_cached(SEND).unwrap().execute((now(), TAG, key, body)).unwrap();
        self.sent.notify_one();
    }

    fn work(&self) -> Vec<u8> {
        let mut connection = self.connection.lock().unwrap();
        let (id, attempts, body): (i64, i64, Vec<u8>) = loop {
            // pocketmq does not wait for a lease's sync, so neither does this.
            connection.pragma_update(None, "synchronous", "NORMAL").unwrap();
            let leased =
                connection.prepare_cached(LEASE).unwrap().query_row([now()], |row| row.try_into());
            connection.pragma_update(None, "synchronous", "FULL").unwrap();
            match leased.optional().unwrap() {
                Some(job) => break job,
                None => connection = self.sent.wait(connection).unwrap(),
            }
        };
        drop(connection);
        let connection = self.connection.lock().unwrap();
        assert_eq!(connection.prepare_cached(ACK).unwrap().execute((id, attempts)).unwrap(), 1);
        body
    }
}
