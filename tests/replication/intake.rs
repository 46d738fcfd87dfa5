//! A follower that is given bytes by hand.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use pocketmq::disk::DiskOp;
use pocketmq::format::{Blank, MAGIC_V1, RecordDraft, SysFlag, TransactionType};
use pocketmq::replication::FollowError;
use pocketmq::store::{PutError, WriteError};
use pocketmq::{Geometry, LogPosition, ManualClock, Message, QueueOffset, Timestamp, inspect};

use crate::rig::*;

#[test]
fn a_log_may_be_split_anywhere() {
    let leader = Machine::new().open();
    put(&leader, 0..40);
    // A batch leaves a blank in which its first record would have fitted.
    leader.put_messages(&Vec::from_iter((40..52).map(numbered))).unwrap();
    let prepared = SysFlag(0).with_transaction(TransactionType::Prepared);
    leader.put_message(&Message::new("orders", "in no queue").sys_flag(prepared)).unwrap();
    let log = log_bytes(&leader, LogPosition(0));

    for longest in [1, 7, 9, 300, 5000, log.len()] {
        let (machine, mut rng) = (Machine::new(), Rng::with_seed(longest as u64));
        let (mut intake, mut at) = (machine.intake(), 0);
        while at < log.len() {
            let end = log.len().min(at + rng.usize(1..=longest));
            intake.append(LogPosition(at as u64), &log[at..end]).unwrap();
            assert_eq!(intake.position().0, end as u64);
            at = end;
        }
        intake.sync().unwrap();
        assert_same(&leader, intake.store());
        machine.assert_verifies();
    }
}

#[test]
fn a_blank_may_be_as_short_as_its_marker() {
    let leader = Machine::new().open();
    let bare = leader.put_message(&Message::new("t", "")).unwrap().size as usize;
    let filling = vec![7; SEGMENT as usize - 2 * bare - Blank::LEN];
    leader.put_message(&Message::new("t", filling)).unwrap();
    assert_eq!(put(&leader, 0..1).position.0, SEGMENT);
    let log = log_bytes(&leader, LogPosition(0));
    for split in SEGMENT as usize - 9..=SEGMENT as usize {
        let mut intake = Machine::new().intake();
        intake.append(LogPosition(0), &log[..split]).unwrap();
        intake.append(LogPosition(split as u64), &log[split..SEGMENT as usize]).unwrap();
        assert_eq!(intake.sync().unwrap(), Some(LogPosition(SEGMENT)));
    }
}

#[test]
fn only_whole_synced_records_are_shown_and_acknowledged() {
    let leader = Machine::new().open();
    let (first, _) = (put(&leader, 0..1), put(&leader, 3..4));
    let log = log_bytes(&leader, LogPosition(0));
    let machine = Machine::new().with(|options| options.clock(ManualClock::new(first.store_time)));
    let mut intake = machine.intake();
    let arrival = intake.store().wait_for_message("orders", 0, QueueOffset(0));

    intake.append(LogPosition(0), &log[..log.len() - 1]).unwrap();
    assert!(messages(intake.store()).is_empty());
    assert_eq!(intake.sync().unwrap(), Some(first.end()));
    assert!(arrival.wait(PATIENCE).unwrap());
    assert_eq!(messages(intake.store()).len(), 1);

    machine.disk.cut_power();
    assert_eq!(machine.open().stats().log.end, first.end());
}

#[test]
fn puts_are_refused_until_it_is_promoted() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let last = put(&leader, 0..30);
    let mut intake = machine.intake();
    copy(&leader, &mut intake);
    let refused = intake.store().put_message(&numbered(0)).unwrap_err();
    assert!(matches!(refused, PutError::NotStored(WriteError::Follower)), "{refused}");
    assert!(intake.store().submit_messages(&[numbered(0), numbered(1)]).wait().is_err());
    drop(intake);

    let next = put(&machine.open(), 32..33);
    assert_eq!(next.queue_offset, last.queue_offset + 1);
    assert!(next.position >= last.end() && next.store_time >= last.store_time);
    machine.assert_verifies();
}

#[test]
fn it_resumes_from_every_length_of_log() {
    let leader = Machine::new().open();
    let ends = Vec::from_iter((0..18).map(|n| put(&leader, n..n + 1).end().0));
    let log = log_bytes(&leader, LogPosition(0));
    for end in ends.into_iter().chain([0, SEGMENT - 1, SEGMENT, SEGMENT + 20]) {
        let machine = Machine::new();
        let mut intake = machine.intake();
        intake.append(LogPosition(0), &log[..end as usize]).unwrap();
        let acknowledged = intake.sync().unwrap().unwrap();
        machine.disk.cut_power();

        let mut intake = machine.intake();
        assert_eq!(intake.store().stats().log.end, acknowledged);
        assert_eq!(intake.sync().unwrap().is_none(), end > 0, "nothing is compared yet");
        copy(&leader, &mut intake);
        assert_same(&leader, intake.store());
    }
}

#[test]
fn a_damaged_record_is_refused_and_can_be_sent_again() {
    let leader = Machine::new().open();
    let (good, bad) = (put(&leader, 0..2), put(&leader, 2..3));
    let log = log_bytes(&leader, LogPosition(0));
    // Its size, magic, body CRC, position and body.
    for byte in [3, 5, 9, 33, 90] {
        let mut spoiled = log.clone();
        spoiled[bad.position.0 as usize + byte] ^= 0x40;
        spoiled.extend([0; 64]);
        let mut intake = Machine::new().intake();
        let error = intake.append(LogPosition(0), &spoiled).unwrap_err();
        assert!(
            matches!(error, FollowError::Damaged { position, .. } if position == bad.position),
            "{error}"
        );
        assert_eq!(intake.position(), good.position);
        copy(&leader, &mut intake);
        assert_same(&leader, intake.store());
    }
}

#[test]
fn false_lengths_and_positions_are_refused_at_once() {
    let huge = [(16_u32 << 20).to_be_bytes(), MAGIC_V1.to_be_bytes()].concat();
    let mut intake = Machine::new().intake();
    let mut refusal =
        |start: u64, bytes: &[u8]| intake.append(LogPosition(start), bytes).unwrap_err();
    assert!(matches!(refusal(0, &huge), FollowError::Damaged { .. }));
    assert!(matches!(refusal(0, &[0; 8]), FollowError::Damaged { .. }));
    assert!(matches!(refusal(100, &[0]), FollowError::SegmentSize { .. }));
    assert!(matches!(refusal(u64::MAX - (SEGMENT - 1), &[0]), FollowError::OutOfOrder { .. }));

    let mut record = Vec::new();
    RecordDraft::new("t", b"").encode(&mut record).unwrap();
    intake.append(LogPosition(0), &record).unwrap();
    let error = intake.append(LogPosition(SEGMENT), &record).unwrap_err();
    assert!(
        matches!(error, FollowError::OutOfOrder { found: LogPosition(SEGMENT), .. }),
        "{error}"
    );
}

#[test]
fn a_new_follower_starts_at_any_segment() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    put(&leader, 0..60);
    let start = leader.delete_before(LogPosition(2 * SEGMENT)).unwrap();
    let mut intake = machine.intake();
    intake.append(start, &log_bytes(&leader, start)).unwrap();
    intake.sync().unwrap();
    assert_same(&leader, intake.store());
    machine.disk.cut_power();
    assert_same(&leader, &machine.open());
    machine.assert_verifies();
}

#[test]
fn offsets_that_salvage_has_left_out_stay_out() {
    let damaged = Machine::new();
    let store = damaged.open();
    let (_, lost) = (put(&store, 0..10), put(&store, 10..11));
    // The queue goes on only in a later segment, after the follower has restarted.
    (0..30).for_each(|n| _ = put(&store, 3 * n..3 * n + 1));
    store.close().unwrap();
    damaged.spoil(lost.position + 100);
    inspect::open_on(&damaged.disk, DIR).unwrap().salvage("salvaged").unwrap();
    let (leader, machine) = (damaged.options.open("salvaged").unwrap(), Machine::new());
    copy(&leader, &mut machine.intake());

    assert_eq!(put(&leader, 13..14).queue_offset, lost.queue_offset + 1);
    let mut intake = machine.intake();
    copy(&leader, &mut intake);
    assert_same(&leader, intake.store());
    machine.disk.cut_power();
    assert_same(&leader, &machine.open());
}

/// The follower writes large runs itself, while a small sync may still be zeroing ahead.
#[test]
fn a_large_run_survives_the_sync_that_it_overtakes() {
    let geometry = Geometry::with_segment_bytes(4 << 20);
    let clock = ManualClock::new(Timestamp(0));
    let sized = || Machine::new().with(|options| options.geometry(geometry));
    let (leader, machine) = (sized().open(), sized().with(|options| options.clock(&clock)));
    let small = put(&leader, 0..1).end();
    leader.put_message(&Message::new("large", vec![7; 1 << 20])).unwrap();
    let log = log_bytes(&leader, LogPosition(0));
    let mut intake = machine.intake();
    intake.append(LogPosition(0), &log[..small.0 as usize]).unwrap();

    // The large record arrives just as a checkpoint's sync is about to write the small one.
    let intake = Arc::new(Mutex::new(intake));
    let overtaker = Mutex::new(Some(Arc::clone(&intake)));
    machine.disk.intercept(move |call| {
        let is_log_write = call.op == DiskOp::Write && call.path.starts_with("store/commitlog");
        let overtaker = overtaker.lock().unwrap().take_if(|_| is_log_write)?;
        overtaker.lock().unwrap().append(small, &log[small.0 as usize..]).unwrap();
        None
    });
    clock.advance(Duration::from_secs(1));
    let mut intake = intake.lock().unwrap();
    intake.sync().unwrap();
    assert_same(&leader, intake.store());
}
