//! Explaining records, blanks and damage.

use pocketmq::format::{Field, Layout};
use pocketmq::inspect::{Check, Explanation, InspectError, Subject};
use pocketmq::store::DamageCause;
use pocketmq::{LogPosition, Message};

use crate::bench::{Bench, SMALL, order, span};
use crate::flips::forgeries;
use crate::scan::crashed_with_a_torn_tail;

fn explain(bench: &Bench, position: LogPosition) -> Explanation {
    bench.inspect("store").explain(position).unwrap()
}

fn bytes_of(found: &Explanation) -> Vec<u8> {
    found.fields.iter().flat_map(|field| field.bytes.clone()).collect()
}

fn wrong_fields(found: &Explanation) -> Vec<&str> {
    let wrong = found.fields.iter().filter(|field| matches!(field.check, Some(Check::Wrong(_))));
    wrong.map(|field| &*field.name).collect()
}

#[test]
fn each_field_is_shown_with_its_bytes_and_meaning() {
    let born = "[2001:db8::7]:5000".parse().unwrap();
    let (bench, records) = Bench::holding(SMALL, [order(0), order(2).born_host(born).flag(-2)]);
    let found = explain(&bench, records[1].position());
    assert_eq!((&found.subject, &found.range), (&Subject::Record, &span(&records[1])));
    assert_eq!(bytes_of(&found), records[1].as_bytes());

    let shown: Vec<_> =
        found.fields.iter().map(|field| format!("{}: {}", field.name, field.value)).collect();
    for line in [
        "magic: version 1",
        "flag: -2",
        "queue offset: 1",
        "system flag: 0x10 (IPv6 born host)",
        "born host: [2001:db8::7]:5000",
        "store time: 1700000000000 (2023-11-14T22:13:20.000Z)",
        "body: order number 2",
        "topic: orders",
        "property: KEYS=key-2",
    ] {
        assert!(shown.iter().any(|shown| shown == line), "no {line:?} in {shown:#?}");
    }
    let right = found.fields.iter().filter(|field| field.check == Some(Check::Right));
    let right: Vec<_> = right.map(|field| &*field.name).collect();
    assert_eq!(right, ["total size", "magic", "body CRC", "position", "trailer"]);
}

#[test]
fn every_position_belongs_to_one_record_or_blank() {
    let (bench, records) = Bench::orders(30);
    let blank =
        records.iter().rfind(|record| record.end().0 < 4096).unwrap().end()..LogPosition(4096);
    let end = records[29].end();
    for position in (0..end.0).map(LogPosition) {
        let found = explain(&bench, position);
        let expected = match records.iter().find(|record| span(record).contains(&position)) {
            Some(record) => (Subject::Record, span(record)),
            None => (Subject::Blank, blank.clone()),
        };
        assert!(wrong_fields(&found).is_empty() && !found.fields.is_empty());
        assert_eq!((found.file, found.byte), bench.in_log(expected.1.start));
        assert_eq!((found.subject, found.range), expected);
    }
    for position in [end, LogPosition(1 << 40), LogPosition(u64::MAX)] {
        let error = bench.inspect("store").explain(position).unwrap_err();
        assert!(
            matches!(error, InspectError::AfterLog { end: told, .. } if told == end),
            "{error}"
        );
    }
    bench.open().delete_before(blank.end).unwrap();
    let error = bench.inspect("store").explain(blank.start).unwrap_err();
    assert!(
        matches!(error, InspectError::BeforeLog { start, .. } if start == blank.end),
        "{error}"
    );
}

#[test]
fn a_record_forged_in_a_body_is_part_of_that_body() {
    let (bench, records) =
        Bench::holding(SMALL, [Message::new("orders", forgeries(LogPosition(0)))]);
    assert_eq!(explain(&bench, LogPosition(88)).range, span(&records[0]));
}

#[test]
fn every_flipped_bit_shows_in_a_check() {
    let (whole, records) = Bench::orders(3);
    let (victim, layout) = (&records[1], Layout::measure(records[1].as_bytes()).unwrap());
    for bit in 0..u64::from(victim.size()) * 8 {
        let bench = whole.fork();
        bench.flip(bench.in_log(victim.position()), bit);
        let found = explain(&bench, victim.position() + 5);
        assert!(matches!(found.subject, Subject::Unreadable(_)) && found.range == span(victim));
        assert_eq!(bytes_of(&found).len(), victim.size() as usize, "bit {bit}");

        let wrong = wrong_fields(&found);
        match Field::ALL
            .into_iter()
            .find(|&field| layout.range(field).contains(&(bit as usize / 8)))
        {
            Some(Field::Body | Field::BodyCrc) => assert_eq!(wrong, ["body CRC", "trailer"]),
            Some(Field::Position) => assert_eq!(wrong, ["position", "trailer"]),
            Some(Field::StoreTime | Field::Topic | Field::Properties) => {
                assert_eq!(wrong, ["trailer"])
            }
            _ => assert!(!wrong.is_empty(), "bit {bit}"),
        }
    }
}

#[test]
fn a_damaged_blank_a_missing_segment_and_a_stand_in_are_named() {
    let (bench, records) = Bench::orders(60);
    let blank = records.iter().rfind(|record| record.end().0 < 4096).unwrap().end();
    bench.flip(bench.in_log(blank), 40);
    let found = explain(&bench, LogPosition(4095));
    assert_eq!(found.subject, Subject::Unreadable(DamageCause::BadBlank));
    assert_eq!(wrong_fields(&found), ["magic"]);

    bench.disk.remove(bench.in_log(LogPosition(4096)).0).unwrap();
    let found = explain(&bench, LogPosition(5000));
    assert_eq!(
        (found.subject, found.fields),
        (Subject::Unreadable(DamageCause::MissingFile), vec![])
    );

    bench.inspect("store").salvage("out").unwrap();
    assert_eq!(bench.inspect("out").explain(LogPosition(4100)).unwrap().subject, Subject::StandIn);
}

#[test]
fn what_lies_in_a_torn_tail_says_so() {
    let (bench, records) = crashed_with_a_torn_tail();
    for (number, record) in records.iter().enumerate() {
        let found = explain(&bench, record.position());
        assert_eq!(
            (found.in_torn_tail, found.subject == Subject::Record),
            (number >= 6, number != 6)
        );
    }
}
