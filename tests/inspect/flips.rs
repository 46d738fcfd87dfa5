//! One flipped bit costs one message, whichever bit it is.

use std::ops::Range;

use pocketmq::format::{Blank, Field, Layout, RecordDraft};
use pocketmq::inspect::{FaultKind, Remedy};
use pocketmq::store::ReadError;
use pocketmq::{Filter, Geometry, LogPosition, Message, QueueOffset, StoredMessage};

use crate::bench::{Bench, SMALL, lost, order, outside, places_within, put, span};

/// A body that holds two perfect records, each naming the place where it will lie.
pub fn forgeries(record_at: LogPosition) -> Vec<u8> {
    let body_at = record_at + Layout::default().range(Field::Body).start as u64;
    let mut body = Vec::new();
    for offset in [1, 7] {
        let (position, queue_offset) = (body_at + body.len() as u64, QueueOffset(offset));
        let draft = RecordDraft { position, queue_offset, ..RecordDraft::new("orders", b"forged") };
        draft.encode(&mut body).unwrap();
    }
    body.extend([0; 40]);
    body
}

/// Five records in one segment, of which `make` is told the number and position.
fn five(make: impl Fn(usize, LogPosition) -> Message<'static>) -> (Bench, Vec<StoredMessage>) {
    let bench = Bench::new(SMALL);
    let store = bench.open();
    let records = (0..5).map(|n| put(&store, &make(n, store.stats().log.end))).collect();
    store.close().unwrap();
    (bench, records)
}

fn every_bit_costs_its_message((whole, records): (Bench, Vec<StoredMessage>)) {
    for victim in [&records[2], &records[4]] {
        for bit in 0..u64::from(victim.size()) * 8 {
            let bench = whole.fork();
            bench.flip(bench.in_log(victim.position()), bit);
            let others = outside(&records, &span(victim));
            assert_eq!(bench.scan("store"), (others.clone(), vec![span(victim)]), "bit {bit}");

            let report = bench.verify();
            assert_eq!(report.faults.len(), 1, "bit {bit}: {report}");
            assert_eq!(lost(&report), places_within(&records, &span(victim)), "bit {bit}");

            // With no state file only the body is checked, so the record itself may pass.
            bench.disk.remove("store/pocketmq.state").unwrap();
            let (found, _) = bench.scan("store/commitlog");
            let is_victim = |record: &StoredMessage| span(record) == span(victim);
            let found: Vec<_> = found.into_iter().filter(|record| !is_victim(record)).collect();
            assert_eq!(found, others, "bit {bit}, with no state");
        }
    }
}

#[test]
fn plain_records() {
    every_bit_costs_its_message(five(|n, _| order(n)));
}

#[test]
fn version_2_records() {
    let topic = format!("%RETRY%{}", "g".repeat(130));
    every_bit_costs_its_message(five(|_, _| Message::new(topic.clone(), "long topic")));
}

#[test]
fn ipv6_records() {
    let bench = Bench::new(SMALL);
    let options = bench.options().geometry(SMALL).store_host("[::1]:10911".parse().unwrap());
    let store = options.open("store").unwrap();
    let born = "[2001:db8::7]:5000".parse().unwrap();
    let records = (0..5).map(|n| put(&store, &order(n).born_host(born))).collect();
    store.close().unwrap();
    every_bit_costs_its_message((bench, records));
}

#[test]
fn records_whose_wrong_sizes_lead_to_other_records() {
    // A flipped size or length then lands exactly on a later record.
    let (bench, records) = five(|_, _| Message::new("t", vec![0; 16]));
    assert!(records.iter().all(|record| record.size() == 128));
    every_bit_costs_its_message((bench, records));
}

#[test]
fn records_with_forged_records_in_their_bodies() {
    every_bit_costs_its_message(five(|_, at| Message::new("orders", forgeries(at))));
}

#[test]
fn a_flipped_blank_costs_nothing() {
    let (whole, records) = Bench::orders(40);
    let last = records.iter().rfind(|record| record.end().0 < 4096).unwrap();
    for bit in 0..Blank::LEN as u64 * 8 {
        let bench = whole.fork();
        bench.flip(bench.in_log(last.end()), bit);
        assert_eq!(bench.scan("store"), (records.clone(), vec![last.end()..LogPosition(4096)]));
        assert_eq!(bench.only_fault().remedy, Remedy::Salvage);
        assert!(bench.inspect("store").salvage("out").unwrap().is_complete());
        bench.assert_holds("out", &records);
    }
}

#[test]
fn a_flipped_size_does_not_make_the_scan_read_that_much() {
    let (bench, records) = Bench::holding(Geometry::with_segment_bytes(8 << 20), (0..3).map(order));
    let bytes_read = |damage: &[Range<LogPosition>]| {
        let before = bench.disk.bytes_read();
        assert_eq!(bench.scan("store").1, damage);
        bench.disk.bytes_read() - before
    };
    // Rewriting the file fills its holes, which are then read too.
    bench.edit(bench.in_log(LogPosition(0)).0, |_| {});
    let when_whole = bytes_read(&[]);
    // Adds four mebibytes.
    bench.flip(bench.in_log(records[1].position()), 9);
    assert!(bytes_read(&[span(&records[1])]) < when_whole + (64 << 10));
}

#[test]
fn one_flip_among_ten_thousand_is_named_and_the_rest_is_salvaged() {
    let (whole, records) =
        Bench::holding(Geometry::with_segment_bytes(256 << 10), (0..10_000).map(order));
    let victim = &records[5000];
    let layout = Layout::measure(victim.as_bytes()).unwrap();
    for field in [Field::StoreTime, Field::Body, Field::Properties] {
        let bench = whole.fork();
        let (file, byte) = bench.in_log(victim.position());
        bench.flip((file.clone(), byte), layout.range(field).end as u64 * 8 - 11);
        let damaged_bytes = bench.disk.read_file(&file).unwrap();

        let store = bench.open();
        let error = store.get_message("orders", 0, QueueOffset(2500), 1, &Filter::ALL).unwrap_err();
        let ReadError::Damaged { damage, resume } = error else { panic!("{error}") };
        assert_eq!((&damage.file, damage.byte, resume), (&file, byte, Some(QueueOffset(2501))));
        store.close().unwrap();
        assert_eq!(bench.disk.read_file(&file).unwrap(), damaged_bytes);

        let fault = bench.only_fault();
        assert_eq!((&fault.file, fault.byte, fault.remedy), (&file, byte, Remedy::Lost));
        assert!(matches!(fault.kind, FaultKind::Unreadable { records_after: 4999, .. }));

        let copy = bench.inspect("store").salvage("out").unwrap();
        assert!(!copy.is_complete());
        assert_eq!(lost(&copy.source), [("orders".into(), 0, 2500)]);
        assert_eq!(copy.source.lost().next().unwrap().id.as_deref(), Some("ID5000"));
        let kept = outside(&records, &span(victim));
        assert_eq!(kept.len(), 9999);
        bench.assert_holds("out", &kept);
    }
}
