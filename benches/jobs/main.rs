//! What a fixture and a large job queue cost. `docs/performance.md` has the method and the current
//! figures. Memory is read from Linux's `/proc`.

#[path = "../common/mod.rs"]
mod common;

use std::time::Duration;
use std::{env, fs};

use pocketmq::client::SimpleConsumer;
use pocketmq::testing::TestBroker;
use pocketmq::{FlushMode, Message, Options, PocketMq};

use crate::common::pairs::{median, time};

const MIB: f64 = (1 << 20) as f64;
const BODY: [u8; 128] = [b'x'; 128];

fn main() {
    let rows: [(&str, fn()); 3] =
        [("fixture", fixture), ("delayed", delayed), ("receive", receive)];
    match env::args().find_map(|wanted| rows.iter().find(|(name, _)| *name == wanted)) {
        Some((_, row)) => row(),
        // A process each, so that no row lives on memory that another has freed.
        None => rows.iter().for_each(|(name, _)| {
            let mut command = std::process::Command::new(env::current_exe().unwrap());
            assert!(command.arg(name).status().unwrap().success());
        }),
    }
}

/// The resident memory that is no file's: the heap, and simulated disks.
fn private_bytes() -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

fn fixture() {
    let used = || {
        let broker = TestBroker::builder().topic("jobs", 4).start().unwrap();
        let consumer = broker.consumer("workers", "jobs").open().unwrap();
        broker.producer().send(Message::new("jobs", &BODY)).wait().unwrap();
        consumer.recv().wait().unwrap().ack().wait().unwrap();
        broker
    };
    let before = private_bytes();
    let all: Vec<_> = (0..500).map(|_| used()).collect();
    let each = (private_bytes() - before) / all.len() as f64;
    drop(all);
    let seconds = median((0..1000).map(|_| time(|| drop(used())).as_secs_f64()));
    println!(
        "fixture: {:.2} ms to start, pass a message and drop; {:.2} MiB",
        seconds * 1e3,
        each / MIB
    );
}

/// Without syncs, so that the queue's own work is what is measured.
fn open() -> (PocketMq, SimpleConsumer, tempfile::TempDir) {
    // Beside the binary, because the system's temporary folder may be in memory.
    let dir = tempfile::tempdir_in(env::current_exe().unwrap().with_file_name("")).unwrap();
    let mq = Options::new().flush_mode(FlushMode::Async).open(&dir).unwrap();
    let consumer = mq.consumer("workers", "jobs").lease(Duration::from_secs(3600)).open().unwrap();
    (mq, consumer, dir)
}

fn delayed() {
    const JOBS: u64 = 1_000_000;
    let before = private_bytes();
    let (mq, consumer, _dir) = open();
    for number in 0..JOBS {
        // Spread over a month, in no order.
        let delay = Duration::from_millis(3_600_000 + number * 7_919_993 % (30 * 86_400_000));
        mq.send(Message::new("jobs", &BODY).delay(delay)).wait().unwrap();
    }
    assert_eq!(consumer.stats().wait().unwrap().delayed, JOBS);
    println!("delayed: {JOBS} jobs take {:.1} MiB", (private_bytes() - before) / MIB);
}

fn receive() {
    const ROUND: usize = 1000;
    let send = |mq: &PocketMq, count| {
        (0..count).for_each(|_| drop(mq.send(Message::new("jobs", &BODY)).wait().unwrap()));
    };
    let queues = [(0, 0), (1_000_000, 0), (0, 100_000)].map(|(backlog, in_flight)| {
        let (mq, consumer, dir) = open();
        send(&mq, backlog + in_flight);
        (0..in_flight).for_each(|_| drop(consumer.try_recv().unwrap().unwrap()));
        mq.store().flush().unwrap();
        (mq, consumer, dir)
    });
    // The three take turns, so that they share the machine's moods.
    let round = |_| {
        queues.each_ref().map(|(mq, consumer, _)| {
            send(mq, ROUND);
            let one = |_| consumer.try_recv().unwrap().unwrap().ack().wait().unwrap();
            time(|| (0..ROUND).for_each(one)).as_secs_f64() / ROUND as f64
        })
    };
    let rounds: Vec<_> = (0..41).map(round).collect();
    let ratio = |index: usize| median(rounds.iter().map(|round| round[index] / round[0]));
    println!(
        "receive: {:.1} µs with its ack; {:.2} times that with a backlog of 1,000,000, and {:.2} \
         times with 100,000 in flight",
        median(rounds.iter().map(|round| round[0])) * 1e6,
        ratio(1),
        ratio(2),
    );
}
