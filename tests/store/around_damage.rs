//! Look-ups beside damage, and beside bytes that only look like it.

use std::time::Duration;

use pocketmq::store::{ReadError, Receipt};
use pocketmq::{FlushMode, LogPosition, Message, QueueOffset};

use crate::support::*;

fn damage(rig: &Rig, receipt: &Receipt, change: impl FnOnce(&mut [u8])) {
    let (file, byte) = place(TINY, receipt.position);
    rig.edit(file, |bytes| change(&mut bytes[byte..][..receipt.size as usize]));
}

#[test]
fn pages_stop_before_damage_and_go_on_after_it() {
    let rig = Rig::new(FlushMode::Sync);
    let receipts = put_all(&rig.open(), 0..8);
    damage(&rig, &receipts[3], |record| record[90] ^= 1);
    let store = rig.open();

    for max in [3, 5] {
        let mut query = store.query_by_key(TOPIC, "all");
        let page = query.page(max).unwrap();
        assert_eq!(
            (numbers(&page.messages), page.next),
            (vec![0, 1, 2], Some(receipts[3].position))
        );
        assert_matches!(query.page(max), Err(ReadError::Damaged { .. }));
        let page = query.page(4).unwrap();
        assert_eq!((numbers(&page.messages), page.next), (vec![4, 5, 6, 7], None));
    }
}

#[test]
fn a_record_whose_head_is_wiped_is_damage_and_not_absent() {
    let rig = Rig::new(FlushMode::Sync);
    let receipts = put_all(&rig.open(), 0..3);
    damage(&rig, &receipts[1], |record| record[..64].fill(0));
    assert_matches!(
        rig.open().get_by_position(receipts[1].position),
        Err(ReadError::Damaged { .. })
    );
}

#[test]
fn a_record_copied_into_a_body_is_neither_a_message_nor_damage() {
    let store = Rig::new(FlushMode::Sync).open();
    put(&store, 0);
    let copied = get(&store, 0, 1).messages.remove(0);
    let outer = store.put_message(&Message::new(TOPIC, copied.as_bytes())).unwrap();
    for position in (outer.position.0 + 1..outer.end().0).map(LogPosition) {
        assert_eq!(store.get_by_position(position).unwrap(), None);
    }
}

#[test]
fn damage_to_flushed_records_is_no_torn_tail_however_long_the_flush_interval() {
    let rig = Rig::new(FlushMode::Async)
        .with(|options| options.flush_interval(Duration::from_secs(3600)));
    let store = rig.open();
    let receipts = put_all(&store, 0..5);
    store.flush().unwrap();
    rig.clock.advance(Duration::from_secs(1));
    rig.disk.cut_power();
    damage(&rig, &receipts[2], |record| record[90] ^= 1);

    let store = rig.open();
    assert_eq!((bounds(&store), &store.recovery_report().cut), (0..5, &None));
}

#[test]
fn a_wrong_queue_entry_cannot_make_retention_hide_what_is_kept() {
    let healthy = Rig::new(FlushMode::Sync);
    put_all(&healthy.open(), 0..4 * PER_SEGMENT);
    let entries = (0..4 * PER_SEGMENT).map(|offset| TINY.queue_place(QueueOffset(offset)));
    for (first, byte) in entries {
        // Each of the low bits of its position.
        for bit in 0..14 {
            let rig = Rig::on(healthy.disk.fork(0));
            let file = format!("consumequeue/{TOPIC}/0/{:020}", first.0 * 20);
            rig.edit(file, |bytes| bytes[byte as usize + 7 - bit / 8] ^= 1 << (bit % 8));
            let store = rig.open();
            store.delete_before(segment(1)).unwrap();
            let kept_from = bounds(&store).start;
            assert!(
                (PER_SEGMENT - 1..=PER_SEGMENT).contains(&kept_from),
                "{first} {byte} {bit}: {kept_from}"
            );
        }
    }
}

#[test]
fn an_unreadable_segment_is_as_young_as_the_next_record() {
    let hour = Duration::from_secs(3600);
    let rig = Rig::new(FlushMode::Sync).with(|options| options.delete_older_than(hour));
    put_all(&rig.open(), 0..3 * PER_SEGMENT);
    rig.remove(segment_file(0));

    let store = rig.open();
    rig.clock.advance(hour - Duration::from_millis(1));
    assert_eq!(store.stats().log.start, segment(0));
    rig.clock.advance(Duration::from_millis(1));
    assert_eq!(store.stats().log.start, segment(2));
}

#[test]
fn queues_tell_of_a_lost_last_segment_when_the_state_file_cannot() {
    let rig = Rig::new(FlushMode::Sync);
    put_all(&rig.open(), 0..3 * PER_SEGMENT);
    rig.remove(STATE);
    rig.remove(segment_file(2));

    let store = rig.open();
    assert_says(store.recovery_report(), &["damage in", "00000000000000002048"]);
    assert_eq!(put(&store, 0).queue_offset.0, 3 * PER_SEGMENT);
}
