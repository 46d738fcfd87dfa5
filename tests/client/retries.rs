//! What each mode of sending does when brokers fail, to the attempt and to the second.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use pocketmq::Message;
use pocketmq::client::{
    ClientError, ErrorKind, ProducerBuilder, SendContext, SendHook, SendResult, SendStatus,
};
use pocketmq::disk::{DiskFault, DiskOp};
use pocketmq::internals::{Call, CallError, Response};
use pocketmq::protocol::{RequestKind::Send, ResultCode};

use crate::rig::{Asked, Local, SECOND, assert_says, block_on, inbox, refusal};

fn two_brokers() -> (Local, String, ProducerBuilder) {
    let local = Local::with_brokers(&["a", "b"]);
    let (topic, builder) = (local.topic(2), local.client().producer("p"));
    (local, topic, builder)
}

fn unreachable(asked: &Asked) -> Call {
    Call::ready(Err(CallError::Unreachable {
        address: asked.to.clone(),
        reason: "as scripted".into(),
    }))
}

/// A broker that never answers.
fn be_silent(local: &Local) {
    let clock = local.clock.clone();
    local.script.on(Send, move |asked, _| {
        clock.advance(asked.timeout.unwrap());
        Call::ready(Err(CallError::Timeout(asked.timeout.unwrap())))
    });
}

fn timeouts(local: &Local) -> Vec<u64> {
    local.script.take(Send).iter().map(|asked| asked.timeout.unwrap().as_secs()).collect()
}

#[test]
fn only_a_blocking_send_retries_a_refusal_and_only_one_that_another_broker_might_not_repeat() {
    let (local, topic, builder) = two_brokers();
    let producer = builder.start().unwrap();
    let retried = [1, 2, 14, 16, 17, 204, 205, 1500];
    for code in retried.into_iter().chain([3, 13, 29, 604]) {
        local.script.on(Send, move |_, _| refusal(ResultCode(code)));
        let error = producer.send(Message::new(&topic, "x")).wait().unwrap_err();
        let asked = local.script.take(Send);
        assert_eq!((error.code(), error.may_be_stored()), (Some(ResultCode(code)), false));
        assert_eq!(asked.len(), if retried.contains(&code) { 3 } else { 1 }, "code {code}");
        assert!(asked.windows(2).all(|pair| pair[0].to != pair[1].to));

        block_on(producer.send(Message::new(&topic, "x"))).unwrap_err();
        assert_eq!(local.script.take(Send).len(), 1);
    }
}

#[test]
fn each_mode_has_its_own_attempts_after_a_transport_failure() {
    let (local, topic, builder) = two_brokers();
    let producer = builder.retries(3).start().unwrap();
    let send = || producer.send(Message::new(&topic, "x"));
    let attempts_and_brokers = |outcome: Result<(), ClientError>| {
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Unreachable, true));
        let mut asked: Vec<_> = local.script.take(Send).into_iter().map(|asked| asked.to).collect();
        let attempts = asked.len();
        asked.sort();
        asked.dedup();
        (attempts, asked.len())
    };
    local.script.on(Send, |asked, _| unreachable(asked));

    assert_eq!(attempts_and_brokers(send().wait().map(drop)), (4, 2));
    assert_eq!(attempts_and_brokers(block_on(send()).map(drop)), (4, 2));
    assert_eq!(attempts_and_brokers(send().oneway().wait()), (1, 1));
    assert_eq!(attempts_and_brokers(send().by_hash(1).wait().map(drop)), (1, 1));
    assert_eq!(attempts_and_brokers(block_on(send().by_hash(1)).map(drop)), (4, 1));
}

#[test]
fn sends_go_on_through_the_other_broker_before_the_route_is_known_to_have_changed() {
    let (local, topic, builder) = two_brokers();
    let producer = builder.topic(&topic).start().unwrap();
    local.script.announce_nothing();
    local.stop("a");
    let queues: Vec<_> =
        (0..6).map(|_| producer.send(Message::new(&topic, "x")).wait().unwrap().queue).collect();
    assert!(queues.iter().all(|queue| &*queue.broker == "b"));
    assert_eq!(queues.iter().filter(|queue| queue.queue == 0).count(), 3, "{queues:?}");
}

#[test]
fn one_budget_covers_all_attempts() {
    let (local, topic, builder) = two_brokers();
    let producer = builder.timeout(10 * SECOND).retries(9).start().unwrap();
    be_silent(&local);
    let error = producer.send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!(
        (error.kind(), error.may_be_stored(), timeouts(&local)),
        (ErrorKind::Timeout, true, vec![10])
    );

    let clock = local.clock.clone();
    local.script.on(Send, move |asked, _| {
        clock.advance(3 * SECOND);
        unreachable(asked)
    });
    producer.send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!(timeouts(&local), [10, 7, 4, 1]);
    producer.send(Message::new(&topic, "x")).timeout(5 * SECOND).wait().unwrap_err();
    assert_eq!(timeouts(&local), [5, 2]);
}

#[test]
fn a_slow_route_look_up_counts_against_the_budget() {
    let (local, topic, builder) = two_brokers();
    let (producer, clock) = (builder.start().unwrap(), local.clock.clone());
    local.script.on(pocketmq::protocol::RequestKind::Route, move |_, proceed| {
        clock.advance(3 * SECOND);
        proceed()
    });
    let error = producer.send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!(
        (error.kind(), error.may_be_stored(), timeouts(&local)),
        (ErrorKind::Timeout, false, vec![])
    );
}

#[test]
fn an_attempt_timeout_leaves_the_rest_to_the_last_attempt() {
    let (local, topic, builder) = two_brokers();
    let producer = builder.timeout(10 * SECOND).attempt_timeout(2 * SECOND).start().unwrap();
    be_silent(&local);
    producer.send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!(timeouts(&local), [2, 2, 6]);
}

#[test]
fn a_lost_reply_makes_a_duplicate_with_the_same_id_or_an_error_that_says_so() {
    let (local, topic, builder) = two_brokers();
    let (producer, count) = (builder.retries(1).start().unwrap(), AtomicU32::new(0));
    local.script.on(Send, move |asked, proceed| match count.fetch_add(1, SeqCst) {
        0 | 2 => Call::ready(proceed().wait().and(Err(CallError::Disconnected(asked.to.clone())))),
        1 => proceed(),
        _ => refusal(ResultCode::SYSTEM_BUSY),
    });
    let sent = producer.send(Message::new(&topic, "x")).wait().unwrap();
    assert!(local.expect_stored(&topic, 2).iter().all(|record| record.id() == Some(&sent.id)));

    let error = producer.send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!((error.kind(), error.may_be_stored()), (ErrorKind::Busy, true));
}

#[test]
fn an_unconfirmed_send_is_a_result_and_outranks_a_later_error() {
    let (local, topic, builder) = two_brokers();
    let insistent = local.client().producer("q").retry_unconfirmed().start().unwrap();
    for status in
        [SendStatus::FlushTimeout, SendStatus::ReplicaTimeout, SendStatus::ReplicaNotAvailable]
    {
        let count = AtomicU32::new(0);
        local.script.on(Send, move |_, proceed| match count.fetch_add(1, SeqCst) {
            0 => Call::ready(proceed().wait().map(|answer| match answer {
                Response::Sent(sent) => pocketmq::internals::Sent { status, ..sent }.into(),
                other => other,
            })),
            _ => refusal(ResultCode::SYSTEM_ERROR),
        });
        assert_eq!(insistent.send(Message::new(&topic, "x")).wait().unwrap().status, status);
        let asked = local.script.take(Send);
        assert!(
            asked.len() == 3 && asked.windows(2).all(|pair| pair[0].to != pair[1].to),
            "{asked:?}"
        );
    }
    local.script.on(Send, |_, proceed| {
        let sent = pocketmq::internals::Sent::try_from(proceed().wait().unwrap()).unwrap();
        Call::ready(Ok(
            pocketmq::internals::Sent { status: SendStatus::ReplicaTimeout, ..sent }.into()
        ))
    });
    let sent = builder.start().unwrap().send(Message::new(&topic, "x")).wait().unwrap();
    assert_eq!((sent.status, local.script.take(Send).len()), (SendStatus::ReplicaTimeout, 1));
}

#[test]
fn a_slow_or_failed_broker_is_avoided_for_its_penalty_and_no_longer() {
    let cases = [
        (Some(549), 0),
        (Some(550), 2),
        (Some(1800), 5),
        (Some(3000), 6),
        (Some(15_000), 30),
        (None, 10),
    ];
    for (latency, penalty) in cases {
        let (local, topic, builder) = two_brokers();
        let producer = builder.avoid_slow_brokers().timeout(Duration::MAX).start().unwrap();
        let sends_to_a = || {
            let sent = (0..4).map(|_| producer.send(Message::new(&topic, "x")).wait().unwrap());
            sent.filter(|sent| &*sent.queue.broker == "a").count()
        };
        let clock = local.clock.clone();
        local.script.on(Send, move |asked, proceed| {
            latency.inspect(|&millis| clock.advance(Duration::from_millis(millis)));
            if latency.is_some() { proceed() } else { unreachable(asked) }
        });
        let on_a = &producer.queues(&topic).wait().unwrap()[0];
        let _ = producer.send(Message::new(&topic, "x")).to_queue(on_a).wait();
        local.script.heal();

        if penalty > 0 {
            local.pass(penalty * SECOND - Duration::from_millis(1));
            assert_eq!(sends_to_a(), 0, "{latency:?}");
            local.pass(Duration::from_millis(1));
        }
        assert_eq!(sends_to_a(), 2, "{latency:?}");
    }
}

#[test]
fn hooks_see_each_attempt_and_can_forbid_but_not_break_it() {
    struct Watch(std::sync::mpsc::Sender<String>);
    impl SendHook for Watch {
        fn check(&self, context: &SendContext<'_>) -> Result<(), String> {
            if *context.messages[0].body == *b"secret" { Err("no secrets".into()) } else { Ok(()) }
        }

        fn before(&self, context: &SendContext<'_>) {
            self.0
                .send(format!("{} {:?} {}", context.group, context.mode, context.attempt))
                .unwrap();
            panic!("as intended");
        }

        fn after(&self, context: &SendContext<'_>, outcome: Result<&SendResult, &ClientError>) {
            let matches = outcome.map(|sent| {
                sent.queue == *context.queue && context.messages[0].id == Some((&sent.id).into())
            });
            self.0.send(format!("{:?}", matches.map_err(ClientError::kind))).unwrap();
        }
    }
    let ((local, topic, builder), (report, seen), count) =
        (two_brokers(), inbox(), AtomicU32::new(0));
    let producer = builder.hook(Watch(report)).start().unwrap();
    local.script.on(Send, move |asked, proceed| {
        if count.fetch_add(1, SeqCst) == 0 { unreachable(asked) } else { proceed() }
    });

    producer.send(Message::new(&topic, "x")).wait().unwrap();
    producer.send(Message::new(&topic, "x")).oneway().wait().unwrap();
    let forbidden = producer.send(Message::new(&topic, "secret")).wait().unwrap_err();
    assert_eq!(
        seen.drain(),
        ["p Sync 1", "Err(Unreachable)", "p Sync 2", "Ok(true)", "p Oneway 1"]
    );
    assert_eq!(forbidden.kind(), ErrorKind::Forbidden);
    assert_says(forbidden, &["no secrets"]);
    local.expect_stored(&topic, 2);
}

#[test]
fn a_full_disk_and_a_failed_sync_are_told_apart() {
    let local = Local::new();
    let (topic, producer, disk) = (local.topic(1), local.producer(), local.disk("a"));
    let send = || producer.send(Message::new(&topic, vec![1; 4000])).wait();
    let facts = |error: ClientError| (error.kind(), error.is_retryable(), error.may_be_stored());

    disk.set_capacity(Some(disk.used_bytes()));
    assert_eq!(
        facts((0..1000).find_map(|_| send().err()).unwrap()),
        (ErrorKind::Full, true, false)
    );
    disk.set_capacity(None);
    local.pass(60 * SECOND);
    send().unwrap();

    disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
    assert_eq!(facts(send().unwrap_err()), (ErrorKind::WriteFailed, false, true));
    assert_eq!(facts(send().unwrap_err()), (ErrorKind::WriteFailed, false, false));
}

#[test]
fn calls_in_flight_are_bounded_and_a_shutdown_reports_those_that_wait() {
    let local = Local::new();
    let (topic, client) =
        (local.topic(1), local.client_with(local.options().max_calls_in_flight(2)));
    let (producer, (report, reports)) =
        (client.producer("p").topic(&topic).start().unwrap(), inbox());
    local.script.on(Send, |_, _| Call::later(std::future::pending()));
    for _ in 0..3 {
        let report = report.clone();
        producer.send(Message::new(&topic, "x")).callback(move |sent| {
            report.send(sent.map_err(|error| (error.kind(), error.may_be_stored()))).unwrap();
        });
    }
    local.pass(Duration::ZERO);
    assert_eq!(reports.drain(), [Err((ErrorKind::Busy, false))]);
    assert_eq!(
        producer.send(Message::new(&topic, "x")).wait().unwrap_err().kind(),
        ErrorKind::Busy
    );

    client.shutdown();
    assert_eq!(reports.drain(), [Err((ErrorKind::Closed, true)), Err((ErrorKind::Closed, true))]);
}

#[test]
fn a_request_without_a_reply_ends_on_time() {
    let local = Local::new();
    let (topic, producer) = (local.topic(1), local.producer());
    let mut request = std::pin::pin!(producer.request(Message::new(&topic, "anyone?"), 5 * SECOND));
    let mut poll =
        || request.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    assert!(poll().is_pending());
    local.pass(5 * SECOND - Duration::from_millis(1));
    assert!(poll().is_pending());
    local.pass(Duration::from_millis(1));
    assert_eq!(poll().map(|reply| reply.unwrap_err().kind()), ErrorKind::Timeout.into());
    assert_eq!(local.expect_stored(&topic, 1)[0].properties().get("TTL"), Some("5000"));
}
