//! Reading one queue in order from the page cache, with checksums.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::common::pairs::time;
use crate::common::workload::{append, async_options, body, read_queue};
use crate::lab::{Lab, Side};
use crate::line::Line;
use crate::peers::commitlog;

const COUNT: u64 = 1_000_000;

pub fn row(lab: &Lab) -> Result<Vec<Line>> {
    let (body, ours, theirs) = (&body(1024), lab.folder(), lab.folder());
    // These compare every body, which leaves the rounds only to count them.
    append(ours.path(), COUNT, body);
    commitlog::append(theirs.path(), COUNT, body);

    let peers = [16, 64, 256].map(|kib| {
        let dir = theirs.path();
        Side::timed(format!("commitlog, {kib} KiB a read"), COUNT, move |_| {
            let log = commitlog::open(dir, COUNT);
            Tally::time(COUNT, body, |tally| {
                commitlog::read(&log, kib << 10, |found| tally.add(found));
            })
        })
    });
    Ok(vec![lab.race(Side::ours(COUNT, |_| read_all(ours.path(), COUNT, body)), peers)])
}

/// The store is opened anew, so that mapping each page is inside the time, as it is for a consumer.
pub fn read_all(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let store = async_options().open(dir).unwrap();
    Tally::time(count, body, |tally| read_queue(&store, 0, 0, |found| tally.add(found.body())))
}

/// The least that a reader can do with bodies and still show that it had them.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    bytes: u64,
    last_bytes: u64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, body: &[u8]) {
        self.bytes += body.len() as u64;
        self.last_bytes += u64::from(body[body.len() - 1]);
    }

    /// Panics afterwards unless `read` met `count` bodies like this one.
    pub fn time(count: u64, body: &[u8], read: impl FnOnce(&mut Self)) -> Duration {
        let (mut seen, mut one) = (Self::default(), Self::default());
        let took = time(|| read(&mut seen));
        one.add(body);
        assert_eq!(seen, Self { bytes: one.bytes * count, last_bytes: one.last_bytes * count });
        took
    }
}
