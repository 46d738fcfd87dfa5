//! What the tests of this binary share.

use std::fmt::Debug;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use pocketmq::client::{ClientError, ErrorKind, Job, SendResult, SimpleConsumer};
use pocketmq::disk::SimDisk;
use pocketmq::testing::TestBroker;
use pocketmq::{ManualClock, Message, Options, Timestamp};

pub use crate::expect::PATIENCE;

pub const MILLI: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(86_400);
pub const LEASE: Duration = Duration::from_secs(30);

pub const TOPIC: &str = "jobs";
pub const GROUP: &str = "workers";

/// A fixture with one topic of four queues, and a consumer of it.
pub fn start() -> (TestBroker, SimpleConsumer) {
    let broker = TestBroker::builder().topic(TOPIC, 4).start().unwrap();
    let consumer = broker.consumer(GROUP, TOPIC).open().unwrap();
    (broker, consumer)
}

/// An embedded handle's options, on a disk and a clock of the test's.
pub fn simulated() -> (Options, SimDisk, ManualClock) {
    let (disk, clock) = (SimDisk::new(1), ManualClock::new(Timestamp(1_700_000_000_000)));
    (Options::new().store_options(|store| store.disk(&disk).clock(&clock)), disk, clock)
}

pub fn job(body: &str) -> Message<'_> {
    Message::new(TOPIC, body)
}

#[track_caller]
pub fn send(broker: &TestBroker, message: Message<'_>) -> SendResult {
    broker.producer().send(message).wait().unwrap()
}

#[track_caller]
pub fn take(consumer: &SimpleConsumer) -> Job {
    consumer.try_recv().unwrap().expect("a job is due")
}

#[track_caller]
pub fn assert_idle(consumer: &SimpleConsumer) {
    let found = consumer.try_recv().unwrap();
    assert!(found.is_none(), "{found:?} is due");
}

/// The bodies of all jobs that come due, each acknowledged before the next is taken.
#[track_caller]
pub fn drain(consumer: &SimpleConsumer) -> Vec<String> {
    let mut bodies = Vec::new();
    while let Some(job) = consumer.try_recv().unwrap() {
        job.ack().wait().unwrap();
        bodies.push(job.text().unwrap().to_owned());
    }
    bodies
}

pub fn seen(job: &Job) -> (&str, u32) {
    (job.text().unwrap(), job.attempt())
}

/// Backlog, in flight, delayed and dead.
pub fn figures(consumer: &SimpleConsumer) -> [u64; 4] {
    let stats = consumer.stats().wait().unwrap();
    [stats.backlog, stats.in_flight, stats.delayed, stats.dead]
}

#[track_caller]
pub fn kind<T: Debug>(outcome: Result<T, ClientError>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[track_caller]
pub fn ready<T>(polled: Poll<T>) -> T {
    match polled {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("it still waits"),
    }
}
