//! Appends that are synced before they return.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pocketmq::MessageStore;
use pocketmq::store::PendingPut;

use super::append::{put_in_parallel, record_bytes};
use crate::common::workload::{body, for_each_key, message, time_puts};
use crate::lab::{Lab, Side};
use crate::line::Line;
use crate::peers::{bare, okaywal};

/// For one sync each.
pub const SINGLE_COUNT: u64 = 8_000;
const IN_FLIGHT: usize = 1024;

pub fn one(lab: &Lab) -> Result<Vec<Line>> {
    let body = body(128);
    let ours = Side::ours(SINGLE_COUNT, |dir| blocking(dir, SINGLE_COUNT, 1, &body));
    Ok(vec![lab.race(ours, [bare_loop(&body)])])
}

pub fn sixteen(lab: &Lab) -> Result<Vec<Line>> {
    const COUNT: u64 = 64_000;
    let body = body(128);
    let peer = Side::timed("okaywal", COUNT, |dir| okaywal::commit(dir, COUNT, 16, &body));
    Ok(vec![lab.race(Side::ours(COUNT, |dir| blocking(dir, COUNT, 16, &body)), [peer])])
}

pub fn pipelined(lab: &Lab) -> Result<Vec<Line>> {
    const COUNT: u64 = 1_000_000;
    let body = body(128);
    Ok(vec![lab.race(Side::ours(COUNT, |dir| submit(dir, COUNT, &body)), [bare_loop(&body)])])
}

fn bare_loop(ours: &[u8]) -> Side<'static> {
    let record = body(record_bytes(ours));
    Side::timed(bare::SYNC_LOOP, SINGLE_COUNT, move |dir| {
        bare::sync_each(dir, SINGLE_COUNT, &record)
    })
}

pub fn blocking(dir: &Path, count: u64, writers: u64, body: &[u8]) -> Duration {
    put_in_parallel(&MessageStore::open(dir).unwrap(), count, writers, body)
}

fn submit(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let store = MessageStore::open(dir).unwrap();
    time_puts(&store, 0..count, body, |numbers| {
        let mut in_flight: VecDeque<PendingPut> = VecDeque::with_capacity(IN_FLIGHT);
        for_each_key(numbers, |key| {
            if in_flight.len() == IN_FLIGHT {
                in_flight.pop_front().unwrap().wait().unwrap();
            }
            in_flight.push_back(store.submit_message(&message(key, body)));
        });
        for put in in_flight {
            put.wait().unwrap();
        }
    })
}
