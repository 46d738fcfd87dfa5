//! Verifying a directory, and salvaging it.

use pocketmq::StoredMessage;
use pocketmq::arbitrary::Image;
use pocketmq::disk::SimDisk;
use pocketmq::inspect::{self, InspectError, Item, stands_for_loss};
use pocketmq::store::LastStop;

use crate::expect::Expect;
use crate::{ROOT, reading, recovery};

const OUT: &str = "salvaged";

/// Returns whether the directory verifies clean. `log` is what a scan found.
pub fn check(disk: &SimDisk, log: &[StoredMessage], expect: &Expect<'_>) -> bool {
    let disk = disk.fork(0);
    let before = Image::from_sim(&disk, ROOT);
    let inspector = inspect::open_on(&disk, ROOT).expect("it was scanned");
    let report = match inspector.verify() {
        Ok(report) => report,
        Err(InspectError::Open(_)) if expect.all_of.is_none() => return false,
        Err(_) if !expect.has_store_shape => return false,
        Err(error) => panic!("verifying failed: {error}"),
    };
    assert_eq!(disk.calls(), 0, "verifying wrote");
    assert!(report.is_clean() || expect.all_of.is_none(), "{report}");
    assert!(!report.to_string().contains(|c: char| c.is_control() && c != '\n'), "{report:?}");

    match inspector.salvage(OUT) {
        Ok(copy) => {
            assert_eq!(copy.source, report);
            assert!(copy.is_complete() || expect.all_of.is_none());
            is_a_clean_copy(&disk, log, expect);
        }
        Err(InspectError::TooMuchMissing { .. }) if expect.all_of.is_none() => {}
        Err(error) => assert!(!expect.has_store_shape, "salvage failed: {error}"),
    }
    assert_eq!(Image::from_sim(&disk, ROOT), before, "salvage changed its source");
    report.is_clean()
}

fn is_a_clean_copy(disk: &SimDisk, log: &[StoredMessage], expect: &Expect<'_>) {
    let copy = inspect::open_on(disk, OUT).expect("the copy is a store");
    let report = copy.verify().expect("the copy can be read");
    assert!(report.is_clean(), "the copy has faults: {report}");
    let record = |item| match item {
        Ok(Item::Record(record)) => record,
        other => panic!("the copy has {other:?}"),
    };
    let is_message = |record: &StoredMessage| !stands_for_loss(record);
    let copied = copy.scan().map(record).filter(is_message);
    assert!(
        copied.eq(log.iter().filter(|record| is_message(record)).cloned()),
        "the copy has other records"
    );

    let store = recovery::options(disk, &recovery::clock()).open(OUT).expect("the copy opens");
    assert_eq!(store.recovery_report().last_stop, LastStop::Clean);
    reading::check(&store, log, &Expect { is_sound: true, ..*expect });
}
