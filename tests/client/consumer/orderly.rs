//! Delivery in order, and the locks that keep it so across a group.

use pocketmq::client::OrderlyStatus;
use pocketmq::internals::{QueueLocks, Request, Response};
use pocketmq::protocol::{RequestKind, ResultCode};

use super::scene::{Heard, MOMENT, Scene, numbers, slowly};
use crate::rig::{Local, Rig, SECOND, assert_says, bodies, on_every_backend, refusal};

on_every_backend!(
    a_queue_keeps_its_order_through_joins_and_leaves_with_no_duplicate,
    a_message_past_its_limit_is_a_dead_letter_and_the_queue_goes_on,
);

fn a_queue_keeps_its_order_through_joins_and_leaves_with_no_duplicate(rig: &Rig) {
    let (scene, heard) = (Scene::new(rig, 2), Heard::default());
    let first = heard.start_orderly(scene.push());
    scene.send(1, &numbers(0..40));
    let second = heard.start_orderly(scene.push());
    scene.send(1, &numbers(40..80));
    scene.await_shares(&[(&first, &[0]), (&second, &[1])]);
    scene.send(1, &numbers(80..120));
    second.shutdown().wait().unwrap();
    scene.send(1, &numbers(120..130));
    scene.await_shares(&[(&first, &[0, 1])]);
    scene.expect(&heard, &numbers(0..130));
}

fn a_message_past_its_limit_is_a_dead_letter_and_the_queue_goes_on(rig: &Rig) {
    let (scene, heard) = (Scene::new(rig, 1), Heard::default());
    let _consumer = heard.start_orderly_with(scene.push().max_reconsume_times(2), |messages| {
        match messages[0].body() {
            b"bad" => OrderlyStatus::SuspendFor(MOMENT),
            _ => OrderlyStatus::Success,
        }
    });
    scene.send(0, "a bad b");
    rig.pass_until("the queue to go on", MOMENT, || heard.words().ends_with(" b").then_some(()));
    assert_eq!(heard.words(), "a bad bad bad b");
    assert_eq!(bodies(&rig.expect_stored(&scene.dead_letters(), 1)), ["bad"]);
}

#[test]
fn a_failure_or_panic_blocks_its_own_queue_for_as_long_as_it_lasts() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 2), Heard::default());
    let _consumer = heard.start_orderly_with(scene.push().batch_size(2), |messages| {
        match (messages[0].body(), messages[0].reconsume_times()) {
            (b"bad", 3) => panic!("as intended"),
            (b"bad", ..30) => OrderlyStatus::Suspend,
            _ => OrderlyStatus::Success,
        }
    });
    scene.send_together(0, "bad a b");
    rig.pass(29 * SECOND);
    scene.send(1, "other");
    scene.settle();
    assert_eq!(heard.calls(), [vec!["bad a"; 30], vec!["other"]].concat());
    assert_eq!(scene.committed(0), Some(0));
    rig.pass(SECOND);
    assert_eq!(heard.calls()[31..], ["bad a", "b"]);
    assert_eq!(scene.committed(0), Some(3));
}

#[test]
fn queues_run_side_by_side_and_each_has_one_call_at_a_time() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 2), Heard::default());
    let listener = slowly(&rig, SECOND, OrderlyStatus::Success);
    let _consumer = heard.start_orderly_with(scene.push(), listener);
    scene.send(0, "slow1 slow3");
    scene.send(1, "slow2 slow4");
    scene.settle();
    assert_eq!(heard.sorted(), "slow1 slow2");
    rig.pass(2 * SECOND);
    assert_eq!(heard.sorted(), "slow1 slow2 slow3 slow4");
}

#[test]
fn a_queue_moves_the_moment_that_its_listener_returns_however_long_that_takes() {
    let rig = Local::new();
    let (scene, old, new) = (Scene::new(&rig, 2), Heard::default(), Heard::default());
    let listener = slowly(&rig, 200 * SECOND + MOMENT, OrderlyStatus::Success);
    let _first = old.start_orderly_with(scene.push(), listener);
    scene.send(1, "slow next");
    scene.settle();
    let _second = new.start_orderly(scene.push());
    rig.pass(200 * SECOND);
    assert_eq!(new.words(), "");
    rig.pass(MOMENT);
    assert_eq!((old.words().as_str(), new.words().as_str()), ("slow", "next"));
}

/// Has a client that will never unlock it take the first queue.
fn lock_as_stranger(rig: &Local, scene: &Scene<'_>) -> bool {
    let (group, queues) = (scene.group.clone(), scene.queues[..1].to_vec());
    let request = Request::LockQueues(QueueLocks { group, client_id: "stranger".into(), queues });
    rig.ask(&rig.loopback.address_of("a"), &request) != Response::Queues(Vec::new())
}

#[test]
fn a_dead_members_queue_is_taken_soon_after_its_lock_runs_out_and_is_then_kept() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
    assert!(lock_as_stranger(&rig, &scene));
    let _consumer = heard.start_orderly(scene.push());
    scene.send(0, "waits");
    rig.pass(59 * SECOND);
    assert_eq!(heard.words(), "");
    rig.pass(2 * SECOND);
    assert_eq!(heard.words(), "waits");
    for _ in 0..20 {
        rig.pass(17 * SECOND);
        assert!(!lock_as_stranger(&rig, &scene));
    }
}

#[test]
fn delivery_stops_while_the_lock_is_not_renewed() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
    let _consumer = heard.start_orderly(scene.push());
    scene.settle();
    rig.script.on(RequestKind::LockQueues, |_, _| refusal(ResultCode::SYSTEM_ERROR));
    rig.pass(29 * SECOND);
    scene.send(0, "trusted");
    rig.pass(SECOND);
    scene.send(0, "held");
    rig.pass(10 * SECOND);
    assert_eq!(heard.words(), "trusted");
    assert_says(&heard.errors()[0], &["cannot lock", "as scripted"]);
    rig.script.heal();
    rig.pass(SECOND);
    assert_eq!(heard.words(), "trusted held");
}

#[test]
fn a_lock_that_another_has_taken_gives_the_queue_up() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
    let consumer = heard.start_orderly(scene.push());
    scene.settle();
    rig.script.on(RequestKind::LockQueues, |_, _| refusal(ResultCode::SYSTEM_ERROR));
    rig.pass(61 * SECOND);
    rig.script.heal();
    assert!(lock_as_stranger(&rig, &scene));
    scene.send(0, "later");
    rig.pass(58 * SECOND);
    assert_eq!((scene.held(&consumer.status()), heard.words().as_str()), (vec![], ""));
    rig.pass(4 * SECOND);
    assert_eq!(heard.words(), "later");
}
