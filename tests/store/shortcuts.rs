//! The tables that a store makes for itself when it is queried often. They must change no answer.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use pocketmq::disk::{DiskFault, DiskOp, SimDisk};
use pocketmq::store::Receipt;
use pocketmq::{FlushMode, Geometry, ManualClock, Message, MessageStore, StoreOptions};

use crate::support::*;

/// An index file holds 600 numbered messages. One with 256 is worth a table.
const SIZES: Geometry =
    Geometry { segment_bytes: 32 << 10, queue_entries: 512, index_slots: 301, index_entries: 1201 };
/// Two full index files, and enough of a third.
const STORED: u64 = 1500;

fn rig(seed: u64) -> Rig {
    Rig::on(SimDisk::new(seed)).with(|options| options.flush_mode(FlushMode::Async).geometry(SIZES))
}

fn filled(rig: &Rig) -> MessageStore {
    let store = rig.open();
    put_all(&store, 0..STORED);
    store
}

/// Queries until a table is asked for, and lets it be made.
fn ask_for_table(store: &MessageStore, clock: &ManualClock) {
    (0..40).for_each(|_| store.query_by_key(TOPIC, "absent").for_each(drop));
    clock.advance(Duration::ZERO);
}

/// Returns how many tables were begun before the store wanted no more.
fn make_tables(rig: &Rig, store: &MessageStore) -> usize {
    rig.clock.advance(Duration::ZERO);
    let calls = rig.watch();
    let begun = || calls.all().iter().filter(|(op, _)| *op == DiskOp::CreateFile).count();
    loop {
        let before = begun();
        ask_for_table(store, &rig.clock);
        if begun() == before {
            return before;
        }
        assert!(before < 100, "tables are made without end");
    }
}

/// For each message, what a query for its own key yields.
fn answers(store: &MessageStore, numbers: Range<u64>) -> Vec<Vec<Result<u64, String>>> {
    let answer = |number| {
        let key = format!("k{number:06}");
        let found = store.query_by_key(TOPIC, &key);
        found.map(|item| item.map(|own| own.queue_offset().0).map_err(|e| e.to_string())).collect()
    };
    numbers.map(answer).collect()
}

#[track_caller]
fn assert_finds_each(store: &MessageStore, numbers: Range<u64>) {
    for (number, answer) in numbers.clone().zip(answers(store, numbers)) {
        assert_eq!(answer, [Ok(number)]);
    }
}

#[test]
fn tables_are_made_only_for_queries_and_leave_no_trace() {
    let rig = rig(0);
    let store = filled(&rig);
    rig.clock.advance(YEAR);
    let (image, disk_bytes, calls) = (rig.image(), store.stats().disk_bytes, rig.disk.calls());
    assert_finds_each(&store, 0..10);
    rig.clock.advance(YEAR);
    assert_eq!(rig.disk.calls(), calls);

    assert_eq!(make_tables(&rig, &store), 3);
    assert_finds_each(&store, 0..STORED);
    assert_holds(&store, 0..STORED);
    assert_eq!(make_tables(&rig, &store), 0);
    assert!(rig.image() == image && store.stats().disk_bytes == disk_bytes);
}

#[test]
fn a_table_of_the_newest_file_is_renewed_as_that_grows() {
    let rig = rig(0);
    let store = rig.open();
    for (numbers, tables) in
        [(0..255, 0), (255..256, 1), (256..500, 0), (500..599, 1), (599..601, 1)]
    {
        put_all(&store, numbers.clone());
        assert_finds_each(&store, 0..numbers.end);
        let calls = rig.watch();
        ask_for_table(&store, &rig.clock);
        assert_eq!(calls.all().iter().filter(|(op, _)| *op == DiskOp::Remove).count(), tables);
        assert_finds_each(&store, 0..numbers.end);
    }
}

#[test]
fn tables_stand_in_for_the_chains() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(START));
    let options = StoreOptions::new().flush_mode(FlushMode::Async).geometry(SIZES).clock(&clock);
    let store = options.open(&dir).unwrap();
    put_all(&store, 0..1200);
    (0..2).for_each(|_| ask_for_table(&store, &clock));

    for entry in fs::read_dir(dir.path().join("index")).unwrap() {
        let mut file = fs::File::options().write(true).open(entry.unwrap().path()).unwrap();
        file.seek(SeekFrom::Start(SIZES.index_slot_byte(0))).unwrap();
        file.write_all(&[0; SIZES.index_slots as usize * 4]).unwrap();
    }
    assert_finds_each(&store, 0..1200);
}

#[test]
fn answers_are_those_of_a_plain_model() {
    for seed in 0..4 {
        let (rig, mut rng) = (rig(seed), fastrand::Rng::with_seed(seed));
        let (mut store, mut tables) = (rig.open(), 0);
        let mut model = BTreeMap::<String, Vec<Receipt>>::new();
        for _ in 0..16 {
            for _ in 0..rng.u32(..500) {
                // Keys that are rare, common, or have one hash: those of "Aa" and "BB" are the same.
                let range = [20, 2000, 2_000_000][rng.usize(..3)];
                let key = format!("{}{}", ["Aa", "BB"][rng.usize(..2)], rng.u32(..range));
                let receipt = store.put_message(&Message::new(TOPIC, "").key(&key)).unwrap();
                model.entry(key).or_default().push(receipt);
            }
            let log = store.stats().log;
            let somewhere = log.start + rng.u64(..=log.end - log.start);
            match rng.u32(..8) {
                0 => drop(store.delete_before(somewhere).unwrap()),
                1 => {
                    store.flush().unwrap();
                    rig.disk.cut_power();
                    store = rig.open();
                }
                2..5 => tables += make_tables(&rig, &store),
                _ => ask_for_table(&store, &rig.clock),
            }
            for (key, receipts) in model.iter().filter(|_| rng.u32(..4) == 0) {
                for start in [store.stats().log.start, somewhere.max(store.stats().log.start)] {
                    let found = store.query_by_key(TOPIC, key).start_at(start);
                    let expected =
                        receipts.iter().map(|own| own.position).filter(|&at| at >= start);
                    assert!(found.map(|own| own.unwrap().position()).eq(expected), "{seed}: {key}");
                }
            }
        }
        assert!(tables > 0, "{seed}");
    }
}

#[test]
fn a_damaged_file_gets_no_table_and_is_reported_as_before() {
    let sound = rig(0);
    filled(&sound).close().unwrap();
    let (slot, entry) = (SIZES.index_slot_byte(7), SIZES.index_entry_byte(400));
    for (file, byte) in [(0, slot), (1, entry + 2), (1, entry + 16), (2, slot), (2, entry + 2)] {
        let rig = Rig::on(sound.disk.fork(0));
        rig.edit(&rig.files("index")[file], |bytes| bytes[byte as usize] ^= 0x40);
        let store = rig.open();
        let before = answers(&store, 0..STORED);
        assert!(before.iter().flatten().any(Result::is_err), "{file}, {byte}");

        let calls = rig.watch();
        (0..4).for_each(|_| ask_for_table(&store, &rig.clock));
        assert_eq!(calls.all().iter().filter(|(op, _)| *op == DiskOp::CreateFile).count(), 2);
        assert!(answers(&store, 0..STORED) == before, "{file}, {byte}");
    }
}

#[test]
fn a_fault_or_crash_while_one_is_made_costs_nothing() {
    let sound = rig(0);
    filled(&sound).close().unwrap();
    // Making a file, sizing it, reserving, writing and removing it.
    for (call, fault) in (1..=5).flat_map(|call| [(call, DiskFault::Io), (call, DiskFault::Full)]) {
        let rig = Rig::on(sound.disk.fork(call));
        let store = rig.open();
        rig.disk.fail_call(call, fault);
        ask_for_table(&store, &rig.clock);
        assert_eq!(make_tables(&rig, &store), 3);
        put(&store, STORED);
        assert_holds(&store, 0..=STORED);

        rig.disk.cut_power();
        let store = rig.open();
        assert!(rig.files("").iter().all(|file| !file.to_string_lossy().contains("tmp")));
        assert_holds(&store, 0..=STORED);
    }
}

#[test]
fn tables_give_way_to_a_put_on_a_full_disk() {
    let rig = rig(0);
    let store = filled(&rig);
    assert_eq!(make_tables(&rig, &store), 3);
    rig.disk.fail_next(DiskOp::Reserve, DiskFault::Full);
    store.put_message(&Message::new("other", "needs a file")).unwrap();
    assert_holds(&store, 0..STORED);
    assert!(make_tables(&rig, &store) >= 2);
}

#[test]
fn tables_last_only_while_half_of_the_budget_is_free() {
    const LIMIT: u64 = 2 << 20;
    let rig = rig(0).with(|options| options.max_disk_bytes(LIMIT));
    let store = filled(&rig);
    assert_eq!(make_tables(&rig, &store), 3);
    while store.stats().disk_bytes <= LIMIT / 2 {
        store.put_message(&Message::new("other", vec![0; 1000])).unwrap();
    }
    assert_eq!(make_tables(&rig, &store), 0);

    // No index file expires, so all three tables must have been dropped.
    store.delete_before(store.stats().log.start + 2 * SIZES.segment_bytes).unwrap();
    assert_eq!(make_tables(&rig, &store), 3);
}

#[test]
fn queries_miss_nothing_while_tables_come_and_go() {
    const COUNT: u64 = 6000;
    let (rig, stored) = (rig(0), AtomicU64::new(0));
    let store = rig.open();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for number in 0..COUNT {
                put(&store, number);
                stored.store(number + 1, Ordering::Release);
                if number % 500 == 499 {
                    store.delete_before(store.stats().log.start + SIZES.segment_bytes).unwrap();
                }
            }
        });
        let writer = &writer;
        thread::scope(|scope| {
            scope.spawn(|| {
                while !writer.is_finished() {
                    ask_for_table(&store, &rig.clock);
                }
            });
            let mut rng = fastrand::Rng::with_seed(0);
            while !writer.is_finished() {
                let Some(number) = rng.choice(0..stored.load(Ordering::Acquire) as u32) else {
                    continue;
                };
                let number = u64::from(number);
                let answer = answers(&store, number..number + 1);
                assert!(answer == [[Ok(number)]] || number < bounds(&store).start, "{number}");
            }
        });
    });
    assert_finds_each(&store, bounds(&store));
}
