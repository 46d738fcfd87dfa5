//! Finding messages' bodies by random keys, in the page cache.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use pocketmq::MessageStore;

use super::read::Tally;
use crate::common::workload::{TOPIC, append, async_options, body, key};
use crate::lab::{Lab, Side};
use crate::line::Line;
use crate::peers::sqlite::{self, Layout, Table};

const STORED: u64 = 5_000_000;
const QUERIES: u64 = 100_000;

pub fn row(lab: &Lab) -> Result<Vec<Line>> {
    let (sqlite, body, dir) = (sqlite::name()?, &body(128), lab.folder());
    append(dir.path(), STORED, body);
    let store = async_options().open(&dir)?;
    let tables = [("a covering index", Layout::Covering), ("a separate index", Layout::Separate)]
        .map(|(name, layout)| (name, Table::filled(lab.folder(), layout, STORED, body)));
    let peers = tables.iter().map(|(name, table)| {
        side(&format!("{sqlite}, {name}"), STORED, body, |keys, visit| table.find(keys, visit))
    });
    Ok(vec![lab.race(our_side("pocketmq", &store, STORED, body), peers).unit("queries/s")])
}

pub fn our_side<'a>(name: &str, store: &'a MessageStore, stored: u64, body: &'a [u8]) -> Side<'a> {
    side(name, stored, body, |keys, visit| {
        for key in keys {
            store.query_by_key(TOPIC, key).for_each(|found| visit(found.unwrap().body()));
        }
    })
}

/// Every side gets the same keys, and new ones in each round. An untimed round comes first, to
/// compare whole bodies and to warm caches and maps.
fn side<'a>(
    name: &str,
    stored: u64,
    body: &'a [u8],
    find: impl Fn(&[String], &mut dyn FnMut(&[u8])) + 'a,
) -> Side<'a> {
    let rng = RefCell::new(fastrand::Rng::with_seed(1));
    let draw =
        move || -> Vec<_> { (0..QUERIES).map(|_| key(rng.borrow_mut().u64(..stored))).collect() };
    find(&draw(), &mut |found| assert_eq!(found, body));
    Side::timed(name, QUERIES, move |_| -> Duration {
        let keys = draw();
        Tally::time(QUERIES, body, |tally| find(&keys, &mut |found| tally.add(found)))
    })
}
