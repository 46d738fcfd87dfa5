//! What salvage and backup write, and what they refuse.

use pocketmq::disk::DiskFault;
use pocketmq::format::RecordDraft;
use pocketmq::inspect::{self, InspectError, Note, stands_for_loss};
use pocketmq::internals::StoreState;
use pocketmq::store::OpenError;
use pocketmq::{Geometry, LogPosition, Message, QueueOffset};

use crate::bench::{
    Bench, JAVA_FIXTURES, SMALL, java_fixture, lost, outside, places_within, put, read_all, span,
};
use crate::scan::crashed_with_a_torn_tail;

#[test]
fn a_backup_is_the_same_log_and_survives_power_loss() {
    let (bench, records) = Bench::orders(100);
    let copy = bench.inspect("store").backup("new/out").unwrap();
    assert!(copy.is_complete() && copy.source.is_clean());
    bench.disk.cut_power();
    for file in bench.disk.files().iter().filter(|file| file.starts_with("store/commitlog")) {
        let twin = std::path::Path::new("new/out").join(file.strip_prefix("store").unwrap());
        assert_eq!(bench.disk.read_file(file).unwrap(), bench.disk.read_file(twin).unwrap());
    }
    bench.assert_holds("new/out", &records);

    let (empty, _) = Bench::orders(0);
    empty.inspect("store").backup("out").unwrap();
    empty.assert_holds("out", &[]);
}

#[test]
fn a_lost_offset_is_never_used_again() {
    // The smallest records there are, so their stand-ins must be too.
    let (whole, records) =
        Bench::holding(SMALL, (0..80).map(|n| Message::new("t", "").queue(n % 2)));
    for victim in &records {
        let bench = whole.fork();
        bench.flip(bench.in_log(victim.position()), 45 * 8);
        bench.inspect("store").salvage("once").unwrap();
        assert!(bench.inspect("once").salvage("twice").unwrap().is_complete());
        for out in ["once", "twice"] {
            assert_eq!(bench.assert_clean(out).notes, [Note::Salvaged(1)]);
            let store = bench.assert_holds(out, &outside(&records, &span(victim)));
            let next = put(&store, &Message::new("t", "").queue(victim.queue()));
            assert_eq!(next.queue_offset(), QueueOffset(40));
        }
    }
}

#[test]
fn a_queue_whose_messages_have_expired_keeps_its_next_offset() {
    let (bench, _) = Bench::orders(10);
    let store = bench.open();
    (0..80).for_each(|_| drop(put(&store, &Message::new("other", "filling"))));
    store.delete_before(LogPosition(8192)).unwrap();
    bench.inspect("store").backup("out").unwrap();
    let copy = bench.assert_holds("out", &read_all(&store));
    assert_eq!(copy.stats().queues, store.stats().queues);
}

#[test]
fn a_long_stretch_of_damage_gets_several_stand_ins() {
    let large = (0..8).map(|n| Message::new("orders", vec![n; 600_000]));
    let (bench, records) = Bench::holding(Geometry::with_segment_bytes(8 << 20), large);
    let wiped = records[1].position()..records[5].end();
    bench.zero(bench.in_log(wiped.start), wiped.end - wiped.start);
    bench.inspect("store").salvage("out").unwrap();
    let (all, _) = bench.scan("out");
    let sizes: Vec<_> = all.iter().filter(|r| stands_for_loss(r)).map(|r| r.size()).collect();
    assert!(sizes.len() == 3 && sizes.iter().all(|&size| size <= 1 << 20), "{sizes:?}");
    bench.assert_holds("out", &outside(&records, &wiped));
}

#[test]
fn with_no_queue_files_losses_are_told_by_the_records_around_them_and_their_own_headers() {
    let (bench, records) = Bench::orders(21);
    bench.disk.remove("store/consumequeue").unwrap();
    bench.disk.remove("store/pocketmq.state").unwrap();
    // The last of its queue, of which nothing else knows.
    for victim in [4, 19] {
        bench.flip(bench.in_log(records[victim].position()), 90 * 8);
    }
    let copy = bench.inspect("store").salvage("out").unwrap();
    assert_eq!(lost(&copy.source), [("orders".into(), 0, 2), ("orders".into(), 1, 9)]);
    let ids: Vec<_> = copy.source.lost().map(|run| run.id.as_deref()).collect();
    assert_eq!(ids, [Some("ID4"), Some("ID19")]);
    let store = bench.assert_holds("out", &bench.scan("store").0);
    assert_eq!(store.queue_bounds("orders", 1).end, QueueOffset(10));
}

#[test]
fn whole_records_in_a_torn_tail_are_reported() {
    let (bench, records) = crashed_with_a_torn_tail();
    let copy = bench.inspect("store").salvage("out").unwrap();
    assert!(!copy.is_complete() && copy.source.is_clean());
    let left: Vec<_> =
        copy.source.torn_tail().unwrap().messages.iter().map(|m| m.to_string()).collect();
    assert_eq!(left, ["orders/1, offsets 3 to 4, id ID7", "orders/0, offset 4, id ID8"]);
    bench.assert_holds("out", &records[..6]);
}

#[test]
fn rocketmq_stores_are_copied_with_their_configuration() {
    for name in JAVA_FIXTURES {
        let bench = java_fixture(name);
        let (records, _) = bench.scan("store");
        bench.disk.write_file("store/config/topics.json", b"{}").unwrap();
        assert!(bench.inspect("store").backup("whole").unwrap().source.is_clean());
        assert_eq!(bench.disk.read_file("whole/config/topics.json").unwrap(), b"{}");
        bench.assert_holds("whole", &records);

        for (number, victim) in records.iter().enumerate() {
            let bench = bench.fork();
            bench.flip(bench.in_log(victim.position()), 33);
            let copy = bench.inspect("store").salvage("out").unwrap();
            assert_eq!(copy.source.faults.len(), 1, "{name}, record {number}: {}", copy.source);
            assert_eq!(lost(&copy.source), places_within(&records, &span(victim)));
            bench.assert_holds("out", &outside(&records, &span(victim)));
        }
    }
}

#[test]
fn the_smallest_record_of_rocketmq_has_a_stand_in() {
    let (bench, mut log) = (Bench::new(SMALL), Vec::new());
    for offset in (0..3).map(QueueOffset) {
        let (position, plain) = (LogPosition(log.len() as u64), RecordDraft::new("t", b""));
        RecordDraft { position, queue_offset: offset, trailer: false, ..plain }
            .encode(&mut log)
            .unwrap();
    }
    log.resize(4096, 0);
    log[92 + 5] ^= 1;
    bench.disk.write_file("store/commitlog/00000000000000000000", &log).unwrap();
    let copy = bench.inspect("store").salvage("out").unwrap();
    assert_eq!(lost(&copy.source), [("t".into(), 0, 1)]);
    bench.assert_holds("out", &bench.scan("store").0);
}

#[test]
fn an_out_that_is_in_use_or_inside_the_source_is_refused() {
    let (bench, _) = Bench::orders(3);
    bench.disk.write_file("taken/notes.txt", b"mine").unwrap();
    let (calls, inspector) = (bench.disk.calls(), bench.inspect("store"));
    assert!(matches!(inspector.salvage("taken"), Err(InspectError::OutNotEmpty(_))));
    for out in ["store", "store/out", "store/commitlog/a/b", "taken/../store/out", "no/../store/x"]
    {
        let error = inspector.backup(out).unwrap_err();
        assert!(matches!(error, InspectError::OutInsideSource { .. }), "{out}: {error}");
    }
    assert_eq!(bench.disk.calls(), calls);
}

#[test]
#[cfg(unix)]
fn an_out_that_a_link_leads_into_the_source_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let (store, link) = (dir.path().join("store"), dir.path().join("link"));
    pocketmq::MessageStore::open(&store).unwrap().put_message(&crate::bench::order(0)).unwrap();
    std::os::unix::fs::symlink(&store, &link).unwrap();
    let error = inspect::open(&store).unwrap().backup(link.join("out")).unwrap_err();
    assert!(matches!(error, InspectError::OutInsideSource { .. }), "{error}");
}

#[test]
fn an_interrupted_copy_is_whole_or_does_not_open() {
    let (whole, records) = Bench::orders(50);
    whole.flip(whole.in_log(records[30].position()), 800);
    let kept = outside(&records, &span(&records[30]));
    let mut refused = 0;
    for call in 1.. {
        let bench = Bench { disk: whole.disk.fork(call), ..Bench::new(SMALL) };
        bench.disk.fail_call(call, DiskFault::Io);
        let finished = bench.inspect("store").salvage("out").is_ok();
        let was_reached = bench.disk.calls() >= call;
        let bench = bench.fork();
        bench.disk.cut_power();
        if bench.disk.files().iter().any(|file| file.starts_with("out")) {
            match bench.options().open("out") {
                Ok(store) => assert_eq!(read_all(&store), kept, "call {call}"),
                Err(OpenError::UnfinishedCopy(_)) if !finished => {
                    assert!(inspect::open_on(&bench.disk, "out").is_err());
                    refused += 1;
                }
                Err(error) => panic!("call {call}: {error}"),
            }
        }
        if !was_reached {
            break;
        }
    }
    assert!(refused > 10);
}

#[test]
fn false_numbers_cannot_make_a_copy_huge() {
    let (whole, _) = Bench::orders(10);
    let lies: [fn(&mut StoreState); 2] = [
        |state| state.synced = LogPosition(1 << 60),
        |state| state.queues[0].bounds.end = QueueOffset(1 << 55),
    ];
    for lie in lies {
        let bench = whole.fork();
        bench.edit("store/pocketmq.state", |bytes| {
            let mut state = StoreState::decode(bytes).unwrap();
            lie(&mut state);
            *bytes = state.encode();
        });
        assert!(bench.verify().has_loss());
        let error = bench.inspect("store").salvage("out").unwrap_err();
        assert!(matches!(error, InspectError::TooMuchMissing { .. }), "{error}");
    }
}

#[test]
fn any_damage_to_any_file_salvages_to_a_clean_store() {
    let (whole, records) = Bench::orders(90);
    for seed in 0..400 {
        let (bench, mut rng) = (whole.fork(), fastrand::Rng::with_seed(seed));
        for _ in 0..rng.usize(1..8) {
            let mut files = bench.disk.files();
            files.retain(|file| file.iter().count() > 2 || file.ends_with("pocketmq.state"));
            let logs = files.iter().filter(|file| file.starts_with("store/commitlog")).count();
            let file =
                &files[if rng.bool() { rng.usize(..logs) } else { rng.usize(..files.len()) }];
            if logs > 2 && rng.u8(..10) == 0 {
                bench.disk.remove(file).unwrap();
                continue;
            }
            bench.edit(file, |bytes| {
                let start = rng.usize(..=bytes.len());
                let end = bytes.len().min(start + rng.usize(1..600));
                match rng.u8(..8) {
                    0 => bytes.truncate(start),
                    1..3 => bytes[start..end].fill(0),
                    3..5 => rng.fill(&mut bytes[start..end]),
                    _ => bytes
                        .iter_mut()
                        .skip(start)
                        .take(1)
                        .for_each(|byte| *byte ^= 1 << rng.u8(..8)),
                }
            });
        }
        println!("seed {seed}");
        let copy = bench.inspect("store").salvage("out").unwrap();
        bench.assert_clean("out");
        let kept = read_all(&bench.options().open("out").unwrap());
        if !copy.source.notes.iter().any(|note| matches!(note, Note::Unchecked(_))) {
            assert_eq!(kept, bench.scan("store").0);
            let mut gone = records.clone();
            gone.retain(|record| !kept.contains(record));
            assert_eq!(lost(&copy.source), places_within(&gone, &copy.source.log));
        }
    }
}
