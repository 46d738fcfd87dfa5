//! What a put stores, and where.

use std::net::SocketAddr;
use std::sync::Barrier;
use std::time::Duration;

use pocketmq::format::{Blank, QueueEntry, SysFlag, TransactionType, tag_code, topic};
use pocketmq::store::{PutError, ReadError, WriteError};
use pocketmq::{FlushMode, Geometry, LogPosition, Message, MessageStore, QueueOffset, Timestamp};

use crate::support::*;

#[test]
fn the_defaults_store_on_the_real_disk() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("made/on/demand");
    let store = MessageStore::open(&path).unwrap();
    let receipt = put(&store, 0);
    assert_eq!(
        (store.stats().synced, store.stats().geometry),
        (receipt.end(), Geometry::default())
    );
    drop(store);
    assert_holds(&MessageStore::open(&path).unwrap(), [0]);
}

#[test]
fn every_field_comes_back_with_either_kind_of_host() {
    let hosts = ["192.0.2.1:7", "[2001:db8::1]:8"].map(|host| host.parse::<SocketAddr>().unwrap());
    for (born_host, store_host) in hosts.into_iter().flat_map(|born| hosts.map(|own| (born, own))) {
        let rig = Rig::new(FlushMode::Sync).with(|options| options.store_host(store_host));
        let message = Message::new(TOPIC, b"\0\x01\x02\xff")
            .queue(7)
            .tag("标签")
            .key("one")
            .key("två")
            .id("the id")
            .property("größe", "replaced")
            .property("größe", "1 件")
            .flag(-5)
            .sys_flag(SysFlag(0).with_transaction(TransactionType::Commit))
            .born_time(Timestamp(12))
            .born_host(born_host)
            .reconsume_times(3)
            .prepared_position(LogPosition(99));
        let receipt = rig.open().put_message(&message).unwrap();

        let id = receipt.offset_id().to_string().parse().unwrap();
        let got = rig.open().get_by_offset_id(id).unwrap().unwrap();
        assert_eq!((got.topic(), got.queue(), got.body()), (TOPIC, 7, &b"\0\x01\x02\xff"[..]));
        assert_eq!((got.tag(), got.id()), (Some("标签"), Some("the id")));
        assert_eq!(Vec::from_iter(got.keys()), ["one", "två"]);
        assert_eq!(Vec::from_iter(got.properties().user()), [("größe", "1 件")]);
        assert_eq!((got.flag(), got.sys_flag().transaction()), (-5, TransactionType::Commit));
        assert_eq!((got.born_time(), got.store_time()), (Timestamp(12), START));
        assert_eq!((got.born_host(), got.store_host()), (born_host, store_host));
        assert_eq!((got.reconsume_times(), got.prepared_position()), (3, LogPosition(99)));
        assert_eq!((got.size(), got.check_trailer()), (receipt.size, Ok(())));
    }
}

#[cfg(feature = "compression")]
#[test]
fn a_compressed_body_comes_back_whole() {
    use pocketmq::format::Codec;

    let (store, text) = (Rig::new(FlushMode::Sync).open(), "again and ".repeat(500));
    for codec in [Codec::Zlib, Codec::Lz4, Codec::Zstd] {
        let receipt = store.put_message(&Message::new(TOPIC, &text).compress(codec)).unwrap();
        let got = store.get_by_position(receipt.position).unwrap().unwrap();
        assert_eq!(got.sys_flag().codec(), Some(codec));
        assert_eq!(&*got.decompressed_body().unwrap(), text.as_bytes());
    }
}

#[test]
fn a_batch_lies_in_one_segment_with_consecutive_offsets_in_each_queue() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        let store = rig.open();
        let end = put_all(&store, 0..3)[2].end();
        let batch = [numbered(3), numbered(0).queue(1), numbered(4), numbered(1).queue(1)];
        let receipts = store.put_messages(&batch).unwrap();

        assert_eq!(Vec::from_iter(receipts.iter().map(|r| r.queue_offset.0)), [3, 0, 4, 1]);
        assert_eq!(receipts[0].position, segment(1));
        assert!(receipts.is_sorted_by(|a, b| a.end() == b.position));
        let blank = Blank::decode(&rig.read(segment_file(0))[end.0 as usize..]);
        assert_eq!(blank, Some(Blank { size: (segment(1) - end) as u32 }));
    }
}

#[test]
fn an_empty_batch_stores_nothing() {
    let rig = Rig::new(FlushMode::Sync);
    let store = rig.open();
    let calls = rig.watch();
    assert_eq!(store.put_messages(&[]).unwrap(), []);
    assert_eq!(store.submit_messages(&[]).wait().unwrap(), []);
    assert_eq!(calls.all(), []);
}

#[test]
fn prepared_messages_are_only_indexed_and_rolled_back_ones_only_logged() {
    let store = Rig::new(FlushMode::Sync).open();
    let kinds = [TransactionType::Prepared, TransactionType::Rollback, TransactionType::Commit];
    for (number, kind) in (0..).zip(kinds) {
        let message = numbered(number).sys_flag(SysFlag(0).with_transaction(kind));
        let receipt = store.put_message(&message).unwrap();
        assert_eq!(receipt.queue_offset, QueueOffset(0));
        assert!(store.get_by_position(receipt.position).unwrap().is_some());
    }
    assert_eq!(numbers(&get(&store, 0, 9).messages), [2]);
    assert_eq!(numbers(&query(&store, TOPIC, "all")), [0, 2]);
}

/// The codes in a queue's first file.
fn entry_codes(rig: &Rig, topic: &str) -> Vec<i64> {
    let file = rig.read(format!("consumequeue/{topic}/0/{:020}", 0));
    file.chunks(QueueEntry::LEN).map_while(QueueEntry::decode).map(|e| e.tag_code).collect()
}

#[test]
fn the_schedule_topic_has_due_times_in_its_entries() {
    let hour = 3_600_000;
    let own_levels = vec![Duration::from_millis(7), Duration::from_millis(9)];
    for (levels, delays) in [(None, [1000, 10_000, 2 * hour]), (Some(own_levels), [7, 9, 9])] {
        let rig = Rig::new(FlushMode::Sync)
            .with(|options| levels.into_iter().fold(options, |all, own| all.delay_levels(own)));
        let store = rig.open();
        for topic in [topic::SCHEDULE, TOPIC] {
            for level in ["1", "3", "99", "0"] {
                store
                    .put_message(&Message::new(topic, "").tag("t").property("DELAY", level))
                    .unwrap();
            }
        }
        let tagged =
            store.get_message(topic::SCHEDULE, 0, QueueOffset(0), 9, &"t".parse().unwrap());
        assert_eq!(tagged.unwrap().messages.len(), 4);
        drop(store);

        let tag = tag_code(Some("t"));
        let expected = Vec::from_iter(delays.map(|delay| START.0 + delay).into_iter().chain([tag]));
        assert_eq!(entry_codes(&rig, topic::SCHEDULE), expected);
        assert_eq!(entry_codes(&rig, TOPIC), [tag; 4]);
        rig.clock.advance(YEAR);
        drop(rig.rebuild());
        assert_eq!(entry_codes(&rig, topic::SCHEDULE), expected);
    }
}

#[test]
fn a_closed_store_says_so_through_every_clone() {
    let store = Rig::new(FlushMode::Sync).open();
    let clone = store.clone();
    put(&store, 0);
    store.close().unwrap();
    clone.close().unwrap();

    assert_matches!(clone.put_message(&numbered(1)), Err(PutError::NotStored(WriteError::Closed)));
    assert_matches!(clone.delete_before(segment(9)), Err(WriteError::Closed));
    assert_matches!(try_get(&clone, 0, 1), Err(ReadError::Closed));
    assert_matches!(clone.get_by_position(segment(0)), Err(ReadError::Closed));
    assert_matches!(clone.read_log(segment(0)), Err(ReadError::Closed));
    assert_matches!(clone.first_offset_since(TOPIC, 0, START), Err(ReadError::Closed));
    let found = Vec::from_iter(clone.query_by_key(TOPIC, "all"));
    assert_matches!(found[..], [Err(ReadError::Closed)]);
}

#[test]
fn a_read_that_meets_closing_finds_its_message_or_says_so() {
    type Finds = fn(&MessageStore) -> Result<bool, ReadError>;
    let reads: [Finds; 4] = [
        |store| Ok(store.query_by_key(TOPIC, "all").next().transpose()?.is_some()),
        |store| Ok(!try_get(store, 0, 1)?.messages.is_empty()),
        |store| Ok(store.get_by_position(segment(0))?.is_some()),
        |store| Ok(store.first_offset_since(TOPIC, 0, START)? == QueueOffset(0)),
    ];
    for read in reads.repeat(50) {
        let store = Rig::new(FlushMode::Async).open();
        put(&store, 0);
        let is_reading = Barrier::new(2);
        let last = std::thread::scope(|scope| {
            scope.spawn(|| (is_reading.wait(), store.close().unwrap()));
            is_reading.wait();
            std::iter::repeat_with(|| read(&store)).find(|found| !matches!(found, Ok(true)))
        });
        assert_matches!(last, Some(Err(ReadError::Closed)));
    }
}

#[test]
fn closing_under_load_keeps_exactly_the_acknowledged_puts() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        let store = rig.open();
        let (stored, error) = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                (0..).find_map(|n| Some((n, store.put_message(&numbered(n)).err()?))).unwrap()
            });
            assert!(store.wait_for_message(TOPIC, 0, QueueOffset(20)).wait(PATIENCE).unwrap());
            store.close().unwrap();
            writer.join().unwrap()
        });
        assert_matches!(error, PutError::NotStored(WriteError::Closed));
        rig.disk.cut_power();
        assert_holds(&rig.open(), 0..stored);
    }
}
