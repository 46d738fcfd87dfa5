//! Durable send, receive and ack, with 16 senders and 16 workers.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use pocketmq::PocketMq;
use pocketmq::client::SimpleConsumer;

use crate::common::workload::{TOPIC, key, message};
use crate::lab::{Lab, Side};
use crate::line::Line;
use crate::peers::{sqlite, sqlite_jobs};

const THREADS: usize = 16;
const EACH: usize = 600;
const JOBS: usize = THREADS * EACH;

pub trait JobQueue: Sync {
    fn open(dir: &Path) -> Self;

    /// Returns once the job is on disk.
    fn send(&self, key: &str, body: &[u8]);

    /// Waits for a job, takes it on lease, and returns its body once its ack is on disk.
    fn work(&self) -> Vec<u8>;
}

pub fn row(lab: &Lab) -> Result<Vec<Line>> {
    let peer = Side::timed(sqlite::name()?, JOBS as u64, round::<sqlite_jobs::Queue>);
    Ok(vec![lab.race(Side::ours(JOBS as u64, round::<Pocket>), [peer]).unit("jobs/s")])
}

/// Panics unless each job was done exactly once.
fn round<Q: JobQueue>(dir: &Path) -> Duration {
    let body = |number: usize| format!("{number:0128}").into_bytes();
    let (queue, started) = (&Q::open(dir), Instant::now());
    let mut done: Vec<_> = thread::scope(|scope| {
        for first in (0..JOBS).step_by(EACH) {
            let send = move |number| queue.send(&key(number as u64), &body(number));
            scope.spawn(move || (first..first + EACH).for_each(send));
        }
        let work = || (0..EACH).map(|_| queue.work()).collect::<Vec<_>>();
        let workers: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let took = started.elapsed();
    done.sort_unstable();
    assert!(done.into_iter().eq((0..JOBS).map(body)));
    took
}

struct Pocket(PocketMq, SimpleConsumer);

impl JobQueue for Pocket {
    fn open(dir: &Path) -> Self {
        let mq = PocketMq::open(dir).unwrap();
        let consumer = mq.consumer("workers", TOPIC).open().unwrap();
        Self(mq, consumer)
    }

    fn send(&self, key: &str, body: &[u8]) {
        self.0.send(message(key, body)).wait().unwrap();
    }

    fn work(&self) -> Vec<u8> {
        let job = self.1.recv().wait().unwrap();
        job.ack().wait().unwrap();
        job.body().into()
    }
}
