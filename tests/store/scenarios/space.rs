use pocketmq::disk::SimDisk;
use pocketmq::store::GetStatus;
use pocketmq::{Filter, FlushMode, MAX_BODY_BYTES, Message, QueueOffset};

use crate::support::*;

#[test]
fn filling_the_volume_gives_a_full_error_and_reads_still_work() {
    for mode in BOTH_MODES {
        for disk in [SimDisk::new(0), SimDisk::new(0).without_mapped_writes()] {
            disk.set_capacity(Some(16 << 20));
            let rig = Rig::on(disk).with(|options| options.flush_mode(mode));
            let store = rig.open();
            let padding = "x".repeat(10_000);
            let (stored, error) = put_until_error(&store, |number| {
                rig.clock.advance(SECOND / 100);
                numbered(number).property("padding", padding.clone())
            });
            assert!(error.is_full() && !error.may_be_stored() && stored > 0);
            assert_says(error, &["not stored", "the disk is full"]);
            assert_holds(&store, 0..stored);
        }
    }
}

#[test]
fn sends_resume_without_reopening_once_another_file_is_removed() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        rig.disk.set_capacity(Some(100_000));
        let store = rig.open();
        put_all(&store, 0..3);
        rig.disk.write_file("hog", &vec![1; 100_000 - rig.disk.used_bytes() as usize]).unwrap();
        let (stored, _) = put_until_error(&store, numbered);
        rig.clock.advance(SECOND);
        assert!(store.put_message(&numbered(stored)).unwrap_err().is_full());

        rig.disk.remove("hog").unwrap();
        put_all(&store, stored..40);
        assert_holds(&store, 0..40);
        drop(store);
        let written = rig.image();
        rig.rebuild().close().unwrap();
        let rebuilt = rig.image();
        // Index files are named by the time of their making, so only the contents compare.
        assert!(written.values().eq(rebuilt.values()), "the queues or index do not match the log");
    }
}

#[test]
fn by_default_a_volume_92_percent_full_takes_sends_and_loses_no_unread_message() {
    let rig = Rig::on(SimDisk::new(0).with_sector_bytes(64 << 10));
    let store = rig.open();
    let large = Message::new("unread", vec![1; MAX_BODY_BYTES]);
    for _ in 0..31 {
        store.put_message(&large).unwrap();
    }
    assert_eq!(rig.files("commitlog").len(), 3);
    rig.disk.set_capacity(Some(rig.disk.used_bytes() * 100 / 92));

    store.put_message(&large).unwrap();
    rig.clock.advance(YEAR);
    put_all(&store, 0..10);
    let unread = store.get_message("unread", 0, QueueOffset(0), 99, &Filter::ALL).unwrap();
    assert_eq!(unread.messages.len(), 32);
    assert_holds(&store, 0..10);
}

#[test]
fn a_reader_in_an_expired_segment_is_told_what_it_missed_and_where_to_resume() {
    let store = Rig::new(FlushMode::Sync).open();
    put_all(&store, 0..15);
    let old_reader = get(&store, 0, 2).next_offset;
    store.delete_before(segment(1)).unwrap();

    let told = get(&store, old_reader.0, 2);
    assert_eq!((told.status, told.messages.len()), (GetStatus::OffsetTooSmall { missed: 4 }, 0));
    assert_eq!(numbers(&get(&store, told.next_offset.0, 2).messages), [6, 7]);
    let new_reader = store.queue_bounds(TOPIC, 0).start;
    assert_eq!(numbers(&get(&store, new_reader.0, 2).messages), [6, 7]);
}
