use std::time::Duration;

use pocketmq::format::{Field, key_hash};
use pocketmq::{FlushMode, Geometry, LogPosition, MAX_BODY_BYTES, Message, Timestamp};

use crate::support::*;

#[test]
fn colliding_topics_and_keys_never_appear_or_use_up_the_limit() {
    let (sent, unsent) = ([("Aa", "Aa"), ("Aa", "BB"), ("BB", "Aa")], ("BB", "BB"));
    assert!(sent.iter().all(|(topic, key)| key_hash(topic, key) == key_hash(unsent.0, unsent.1)));
    let store = Rig::new(FlushMode::Sync).open();
    for (number, (topic, key)) in (0..30).zip(sent.into_iter().cycle()) {
        store.put_message(&Message::new(topic, format!("{number}")).key(key)).unwrap();
    }

    for (first, (topic, key)) in (0..).zip(sent) {
        let page = store.query_by_key(topic, key).page(10).unwrap();
        assert_eq!(numbers(&page.messages), Vec::from_iter((first..30).step_by(3)));
        assert_eq!(page.next, None);
    }
    assert_eq!(query(&store, unsent.0, unsent.1), [] as [pocketmq::StoredMessage; 0]);
}

#[test]
fn all_500_messages_with_one_key_can_be_reached_and_a_window_is_exact() {
    let geometry = Geometry { index_entries: 300, ..Geometry::with_segment_bytes(16 << 10) };
    let rig = Rig::new(FlushMode::Sync).with(|options| options.geometry(geometry));
    let store = rig.open();
    for number in 0..500 {
        put(&store, number);
        rig.clock.advance(Duration::from_millis(10));
    }
    assert_eq!(rig.files("index").len(), 4);
    assert_holds(&store, 0..500);

    let (mut paged, mut from) = (Vec::new(), Some(LogPosition(0)));
    while let Some(position) = from {
        let page = store.query_by_key(TOPIC, "all").start_at(position).page(64).unwrap();
        paged.extend(numbers(&page.messages));
        assert_eq!(page.next.is_some(), paged.len() < 500);
        from = page.next;
    }
    assert_eq!(paged, Vec::from_iter(0..500));

    // Windows within a second, across seconds and across files, with their ends on and off a message.
    for since in (0..4950).step_by(7) {
        let window = store.query_by_key(TOPIC, "all").since(Timestamp(START.0 + since));
        let found = window.until(Timestamp(START.0 + since + 49)).page(99).unwrap().messages;
        let first = (since as u64).div_ceil(10);
        assert_eq!(numbers(&found), Vec::from_iter(first..first + 5));
    }
}

#[test]
fn an_oversized_message_between_two_valid_ones_leaves_no_gap() {
    let rig = Rig::on(pocketmq::disk::SimDisk::new(0));
    let store = rig.open();
    put(&store, 0);
    let refused = store.put_message(&Message::new(TOPIC, vec![0; MAX_BODY_BYTES + 1]));
    assert_says(refused.unwrap_err(), &["the limit is 4194304"]);
    put(&store, 1);
    drop(store);
    assert_eq!(bounds(&rig.open()), 0..2);
    assert_holds(&rig.open(), 0..2);
}

#[test]
fn a_batch_gets_javas_checksums_and_survives_a_crash() {
    // Java wrote this fixture, its batches included. A put has no checksum field to leave at zero.
    let java = Rig::holding("java-4.9").open();
    let originals =
        java.get_message(TOPIC, 1, pocketmq::QueueOffset(0), 99, &pocketmq::Filter::ALL);
    let originals = originals.unwrap().messages;
    assert!(originals.len() > 10);

    let rig = Rig::on(pocketmq::disk::SimDisk::new(0));
    let store = rig.open();
    let batch =
        Vec::from_iter(originals.iter().map(|original| Message::new(TOPIC, original.body())));
    store.put_messages(&batch).unwrap();
    put(&store, 0);
    rig.disk.cut_power();

    let copies = get(&rig.open(), 0, 99).messages;
    assert_eq!(copies.len(), originals.len() + 1);
    for (copy, original) in copies.iter().zip(&originals) {
        assert_eq!(copy.field(Field::BodyCrc), original.field(Field::BodyCrc));
        assert_eq!(copy.check_trailer(), Ok(()));
    }
}
