//! Directories on which the `directory` fuzz target once failed.

use std::time::Duration;

use pocketmq::disk::SimDisk;
use pocketmq::format::{IndexEntry, RecordDraft};
use pocketmq::inspect::{self, Event};
use pocketmq::internals::StoreState;
use pocketmq::{
    Filter, Geometry, LogPosition, ManualClock, Message, QueueOffset, StoreOptions, Timestamp,
};

const SEGMENT_BYTES: u64 = 1024;

/// A closed store with one message in each of three segments.
struct Fixture {
    disk: SimDisk,
    clock: ManualClock,
    options: StoreOptions,
}

impl Fixture {
    fn new() -> Self {
        let (disk, clock) = (SimDisk::new(0), ManualClock::new(Timestamp(1_700_000_000_000)));
        let geometry = Geometry::with_segment_bytes(SEGMENT_BYTES);
        let options = StoreOptions::new().disk(&disk).clock(&clock).geometry(geometry);
        let store = options.open("store").unwrap();
        for _ in 0..3 {
            store.put_message(&Message::new("orders", vec![7; 600]).key("k")).unwrap();
        }
        store.close().unwrap();
        Self { disk, clock, options }
    }

    fn forge_state(self, change: impl FnOnce(&mut StoreState)) -> Self {
        self.change_file("store/pocketmq.state", |bytes| {
            let mut state = StoreState::decode(bytes).unwrap();
            change(&mut state);
            *bytes = state.encode();
        });
        self
    }

    fn change_file(&self, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.disk.read_file(path).unwrap();
        change(&mut bytes);
        self.disk.write_file(path, &bytes).unwrap();
    }

    fn segments(&self) -> usize {
        self.disk.files().iter().filter(|path| path.starts_with("store/commitlog")).count()
    }

    fn assert_salvages_clean(&self) {
        inspect::open_on(&self.disk, "store").unwrap().salvage("out").unwrap();
        let report = inspect::open_on(&self.disk, "out").unwrap().verify().unwrap();
        assert!(report.is_clean(), "{report}");
    }
}

#[test]
fn retention_passes_any_number_of_missing_segments_at_once() {
    let far = LogPosition(SEGMENT_BYTES << 45);
    let with_gap = || Fixture::new().forge_state(|state| state.synced = far + 500);

    let fixture = with_gap();
    assert_eq!(fixture.options.open("store").unwrap().delete_before(far).unwrap(), far);
    assert_eq!(fixture.segments(), 1);

    let policies: [fn(StoreOptions) -> StoreOptions; 2] = [
        |options| options.delete_beyond_bytes(SEGMENT_BYTES),
        |options| options.delete_older_than(Duration::from_secs(1)),
    ];
    for policy in policies {
        let fixture = with_gap();
        let store = policy(fixture.options.clone()).open("store").unwrap();
        fixture.clock.advance(Duration::from_secs(2));
        assert_eq!((store.stats().log.start, fixture.segments()), (far, 1));
    }
}

#[test]
fn salvage_takes_a_synced_position_at_which_no_record_can_end() {
    for byte in [1, 22, 100] {
        let synced = LogPosition(9 * SEGMENT_BYTES + byte);
        Fixture::new().forge_state(|state| state.synced = synced).assert_salvages_clean();
    }
}

#[test]
fn records_from_elsewhere_do_not_hide_one_that_is_put_after_them() {
    // The log ends a little before one of them does, or a little after one starts.
    for body_lens in [&[613][..], &[570, 50]] {
        let (fixture, mut foreign) = (Fixture::new(), Vec::new());
        for &len in body_lens {
            RecordDraft::new("orders", &vec![7; len]).encode(&mut foreign).unwrap();
        }
        fixture.change_file("store/commitlog/00000000000000002048", |bytes| {
            bytes[..foreign.len()].copy_from_slice(&foreign);
        });

        let store = fixture.options.open("store").unwrap();
        let receipt = store.put_message(&Message::new("orders", "new")).unwrap();
        assert!(receipt.position < LogPosition(2048) + foreign.len() as u64);
        drop(store);

        let store = fixture.options.rebuild(true).open("store").unwrap();
        let got = store.get_message("orders", 0, receipt.queue_offset, 1, &Filter::ALL).unwrap();
        assert_eq!(got.messages[0].body(), b"new");
    }
}

#[test]
fn a_store_whose_whole_log_was_cut_opens_again() {
    let Fixture { disk, options, .. } = Fixture::new();
    for path in ["store/pocketmq.state", "store/commitlog"] {
        disk.remove(path).unwrap();
    }
    for start in [0, SEGMENT_BYTES, 2 * SEGMENT_BYTES] {
        disk.write_file(format!("store/commitlog/{start:020}"), &[1; SEGMENT_BYTES as usize])
            .unwrap();
    }

    for _ in 0..2 {
        let store = options.open("store").unwrap();
        assert_eq!(store.stats().log, LogPosition(0)..LogPosition(0));
        assert_eq!(store.queue_bounds("orders", 0).end, QueueOffset(3));
    }
}

#[test]
fn index_entries_that_are_out_of_order_give_no_message_twice() {
    let fixture = Fixture::new();
    let files = fixture.disk.files();
    let index = files.iter().find(|path| path.starts_with("store/index")).unwrap();
    fixture.change_file(index.to_str().unwrap(), |bytes| {
        let last = Geometry::with_segment_bytes(SEGMENT_BYTES).index_entry_byte(3) as usize;
        let entry = IndexEntry::decode(&bytes[last..]).unwrap();
        let forged = IndexEntry { position: LogPosition(0), ..entry };
        bytes[last..][..IndexEntry::LEN].copy_from_slice(&forged.encode());
    });

    let expected = [LogPosition(0), LogPosition(SEGMENT_BYTES)];
    let inspector = inspect::open_on(&fixture.disk, "store").unwrap();
    let inspected = inspector.query_by_key("orders", "k").map(|event| match event {
        Ok(Event::Message(message)) => message.position(),
        other => panic!("{other:?}"),
    });
    assert_eq!(inspected.collect::<Vec<_>>(), expected);
    let store = fixture.options.open("store").unwrap();
    let found = store.query_by_key("orders", "k").map(|message| message.unwrap().position());
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn a_log_at_the_last_position_refuses_what_could_not_be_read_back() {
    let synced = LogPosition(LogPosition::LIMIT.0 - 10);
    let fixture = Fixture::new().forge_state(|state| state.synced = synced);
    let store = fixture.options.open("store").unwrap();
    assert!(store.put_message(&Message::new("orders", "new")).unwrap_err().is_full());
}
