//! `max_disk_bytes`, which refuses puts and deletes nothing.

use pocketmq::disk::SimDisk;
use pocketmq::store::{OpenError, PutError, WriteError};
use pocketmq::{FlushMode, LogPosition, Message};

use crate::support::*;

const LIMIT: u64 = 64 << 10;

fn limited(mode: FlushMode) -> Rig {
    Rig::new(mode).with(|options| options.max_disk_bytes(LIMIT))
}

#[test]
fn a_full_store_refuses_puts_and_keeps_everything() {
    for mode in BOTH_MODES {
        let rig = limited(mode);
        let store = rig.open();
        let (stored, error) = put_until_error(&store, numbered);
        assert_matches!(error, PutError::NotStored(WriteError::OverBudget { limit: LIMIT }));
        assert!(error.is_full() && !error.may_be_stored());
        assert_says(error, &["not stored", "full", "65536"]);
        assert!((LIMIT * 9 / 10..=LIMIT).contains(&store.stats().disk_bytes));

        rig.clock.advance(YEAR);
        assert_holds(&store, 0..stored);
        drop(store);
        let store = rig.open();
        assert_eq!(put_until_error(&store, numbered).0, stored);
        assert_holds(&store, 0..stored);
    }
}

#[test]
fn essential_messages_go_further_but_not_past_the_limit() {
    for mode in BOTH_MODES {
        let store = limited(mode).open();
        let (ordinary, _) = put_until_error(&store, numbered);
        assert!(store.put_messages(&[essential(0), numbered(0)]).unwrap_err().is_full());

        store.put_message(&essential(ordinary)).unwrap();
        assert!(store.put_message(&numbered(0)).unwrap_err().is_full());
        let (stored, error) = put_until_error(&store, essential);
        assert!(error.is_full() && store.stats().disk_bytes <= LIMIT);
        assert_holds(&store, 0..stored);
    }
}

#[test]
fn deleting_makes_the_same_room_again_and_again() {
    for mode in BOTH_MODES {
        let store = limited(mode).open();
        let (first, _) = put_until_error(&store, numbered);
        for _ in 0..8 {
            store.delete_before(LogPosition(u64::MAX)).unwrap();
            put_until_error(&store, numbered);
            let kept = bounds(&store);
            assert!(
                (kept.end - kept.start).abs_diff(first) <= PER_SEGMENT,
                "{kept:?} after {first}"
            );
            assert_holds(&store, kept);
        }
    }
}

#[test]
fn the_files_really_stay_within_the_limit() {
    for (mode, limit) in BOTH_MODES.into_iter().flat_map(|mode| [(mode, 1 << 20), (mode, 20 << 20)])
    {
        let rig =
            Rig::on(SimDisk::new(0)).with(|options| options.flush_mode(mode).max_disk_bytes(limit));
        let store = rig.open();
        assert!(store.stats().geometry.segment_bytes <= limit / 8);
        let body = vec![1; limit as usize / 1000];
        let (_, error) = put_until_error(&store, |number| {
            rig.clock.advance(SECOND / 100);
            Message::new(TOPIC, body.clone()).queue(number as u32 % 4).key("k")
        });
        assert!(error.is_full());
        put_until_error(&store, |_| Message::new(TOPIC, body.clone()).essential());
        let used = rig.disk.used_bytes();
        assert!((limit * 3 / 4..=limit).contains(&used), "{used} of {limit}");
    }
}

#[test]
fn a_limit_too_small_for_the_files_says_what_is_needed() {
    let open = |limit| Rig::new(FlushMode::Sync).with(|all| all.max_disk_bytes(limit)).try_open();
    let Err(OpenError::BudgetTooSmall { limit: 1, needed }) = open(1) else { panic!() };
    assert_says(open(needed - 1).unwrap_err(), &["max_disk_bytes", &needed.to_string()]);

    // The least budget is one with which the store can go on for ever.
    let store = open(needed).unwrap();
    for number in 0..100 {
        put(&store, number);
        store.delete_before(LogPosition(u64::MAX)).unwrap();
    }
}

#[test]
fn a_store_above_a_new_limit_opens_and_can_be_brought_under_it() {
    let rig = Rig::new(FlushMode::Sync);
    put_all(&rig.open(), 0..400);
    let store = rig.with(|options| options.max_disk_bytes(LIMIT)).open();
    assert!(store.put_message(&numbered(400)).unwrap_err().is_full());
    assert_holds(&store, 0..400);
    store.delete_before(segment(50)).unwrap();
    put(&store, 400);
    assert_holds(&store, 300..401);
}

#[test]
fn a_size_policy_that_the_budget_would_never_let_act_is_refused() {
    let with_policy = |log_bytes| {
        Rig::on(SimDisk::new(0))
            .with(|options| options.max_disk_bytes(8 << 20).delete_beyond_bytes(log_bytes))
    };
    assert_matches!(with_policy(7 << 20).refused_open(), OpenError::BudgetTooSmall { .. });

    let rig = with_policy(2 << 20);
    let store = rig.open();
    for _ in 0..2000 {
        store.put_message(&Message::new(TOPIC, &[0; 8000])).unwrap();
        rig.clock.advance(std::time::Duration::ZERO);
    }
}
