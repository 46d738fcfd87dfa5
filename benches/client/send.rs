//! What a producer, the loopback and a broker add to a put that waits for no sync.

use std::path::Path;
use std::time::Duration;

use criterion::Criterion;
use pocketmq::client::Client;
use pocketmq::{BrokerOptions, Loopback};

use crate::common::workload::{
    TOPIC, append, async_options, body, for_each_key, message, time_puts,
};
use crate::duel::duel;

pub fn run(criterion: &mut Criterion) {
    for (name, len, count) in [("send_128", 128, 500_000), ("send_1k", 1024, 200_000)] {
        let body = body(len);
        let direct = |dir: &Path| append(dir, count, &body);
        duel(criterion, name, count, &|dir| send(dir, count, &body), ("put_message", &direct));
    }
}

fn send(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let broker = BrokerOptions::new().store(async_options()).topic(TOPIC, 1).open(dir).unwrap();
    let producer = Client::new(Loopback::new([broker.clone()])).producer("bench").start().unwrap();
    time_puts(broker.store(), 0..count, body, |numbers| {
        for_each_key(numbers, |key| {
            producer.send(message(key, body)).wait().unwrap();
        });
    })
}
