use std::sync::{Arc, Mutex};

use pocketmq::format::SysFlag;

use crate::rig::*;

#[test]
fn a_send_is_stored_with_an_id_and_the_cluster_and_can_be_found() {
    let rig = Rig::new();
    rig.send(Message::new("orders", "first").queue(2));
    let sent = rig.send(Message::new("orders", "second").queue(2).tag("paid").key("o-1"));
    assert_eq!((sent.status, sent.queue, sent.queue_offset), (SendStatus::Ok, 2, QueueOffset(1)));

    let records = rig.records("orders", 2);
    assert_ne!(records[0].id().unwrap(), records[1].id().unwrap());
    assert_eq!(records[1].properties().get("CLUSTER"), Some("DefaultCluster"));
    assert_eq!(records[1].offset_id(), sent.offset_id);
    let search = |key: &str, is_id| {
        let (topic, key, times) = ("orders".into(), key.into(), Timestamp::MIN..=Timestamp::MAX);
        let found =
            rig.try_call(Request::QueryByKey(KeySearch { topic, key, is_id, times, max: 9 }));
        found.map(|found: Vec<_>| bodies(&found)).map_err(|status| status.code)
    };
    assert_eq!(search("o-1", false), Ok(vec!["second".into()]));
    assert_eq!(search(records[0].id().unwrap(), true), Ok(vec!["first".into()]));
    assert_eq!(search("o-1", true), Err(ResultCode::QUERY_NOT_FOUND));
    let view = Request::ViewMessage { topic: None, position: sent.offset_id.position };
    assert_eq!(bodies(&rig.call::<Vec<_>>(view)), ["second"]);
}

#[test]
fn a_batch_takes_consecutive_offsets_and_gets_an_offset_id_for_each() {
    let rig = Rig::new();
    let batch = ["a", "b", "c"].map(|text| Message::new("orders", text).queue(1));
    let sent: Sent = rig.call(Request::Send(SendRequest::new("producers", &batch)));
    let ids: Vec<_> = rig.records("orders", 1).iter().map(StoredMessage::offset_id).collect();
    assert_eq!([vec![sent.offset_id], sent.more_offset_ids].concat(), ids);
    assert_eq!(rig.stored("orders", 1), ["a", "b", "c"]);
}

#[test]
fn bad_input_gets_its_code_and_cause_and_stores_nothing() {
    use ResultCode as Code;
    let rig = Rig::new();
    let mut read_only = TopicConfig::new("archive", 1);
    read_only.permission = Permission::READ;
    rig.broker.create_topic(read_only).unwrap();
    let before = rig.log();

    let order = || Message::new("orders", "x");
    let new_topic = || Message::new("unheard-of", "x");
    let (too_large, system) = (Some(Cause::TooLarge), Some(Cause::SystemTopic));
    let singles = [
        (Message::new("no spaces", "x"), Code::INVALID_PARAMETER, None, "' '"),
        (Message::new("SCHEDULE_TOPIC_XXXX", "x"), Code::NO_PERMISSION, system, "system topic"),
        (Message::new("rmq_sys_pocketmq", "x"), Code::NO_PERMISSION, system, "system topic"),
        (Message::new("TBW102", "x"), Code::NO_PERMISSION, system, "system topic"),
        (Message::new("archive", "x"), Code::NO_PERMISSION, None, "may not be written"),
        (order().queue(4), Code::INVALID_PARAMETER, None, "no queue 4"),
        (Message::new("orders", ""), Code::MESSAGE_ILLEGAL, None, "empty"),
        (
            Message::new("orders", vec![0; MAX_BODY_BYTES + 1]),
            Code::MESSAGE_ILLEGAL,
            too_large,
            "4194304",
        ),
        (order().property("p", "v".repeat(32_000)), Code::MESSAGE_ILLEGAL, too_large, "properties"),
        (new_topic().key("two words"), Code::MESSAGE_ILLEGAL, None, "space"),
        (
            new_topic().delay(4000 * DAY),
            Code::MESSAGE_ILLEGAL,
            Some(Cause::DelayTooLong),
            "4000 days",
        ),
        (order().property("TIMER_DELAY_MS", "soon"), Code::MESSAGE_ILLEGAL, None, "\"soon\""),
        (half("orders", "x").delay_level(1), Code::MESSAGE_ILLEGAL, None, "cannot be delayed"),
    ];
    for (message, code, cause, mentions) in singles {
        assert_refused(&rig.try_send(message).unwrap_err(), code, cause, mentions);
    }
    let retry = Message::new("%RETRY%workers", "x");
    let batches = [
        (vec![], "empty"),
        (vec![order(), order().queue(1)], "message 1"),
        (vec![order(), order().delay_level(2)], "cannot be delayed"),
        (vec![new_topic(), new_topic().tag("\u{1}")], "message 1"),
        (vec![retry.clone(), retry], "no batches"),
    ];
    for (batch, mentions) in batches {
        let status = rig.refusal(Request::Send(SendRequest::new("producers", &batch)));
        assert_refused(&status, Code::MESSAGE_ILLEGAL, None, mentions);
    }
    assert_eq!(rig.log(), before);
    assert_eq!(rig.send(order()).queue_offset, QueueOffset(0));
}

#[test]
fn a_sender_cannot_forge_what_only_the_broker_may_say() {
    let mut rig = Rig::new();
    let forged = Message::new("orders", "x").property("__POCKETMQ", r#"{"no_topic":"orders"}"#);
    rig.send(forged.sys_flag(SysFlag(0xC)));
    rig.reopen();
    assert_eq!(
        rig.call::<TopicConfig>(Request::TopicConfig { topic: "orders".into() }).read_queues,
        4
    );
    assert_eq!(rig.stored("orders", 0), ["x"]);
}

#[test]
fn an_unknown_topic_is_made_with_the_smaller_queue_count_unless_that_is_off() {
    let rig = Rig::new();
    for (topic, wanted, made) in [("few", 2, 2), ("many", 99, 8)] {
        let messages = [Message::new(topic, "x")];
        let request =
            SendRequest { template_queues: wanted, ..SendRequest::new("producers", &messages) };
        rig.call::<Sent>(Request::Send(request));
        assert_eq!(
            rig.call::<TopicConfig>(Request::TopicConfig { topic: topic.into() }),
            TopicConfig::new(topic, made)
        );
    }

    let rig = Rig::with(|store| store, |broker| broker.auto_create_topics(false));
    let status = rig.try_send(Message::new("few", "x")).unwrap_err();
    assert_refused(&status, ResultCode::TOPIC_NOT_EXIST, None, "few");
    assert_eq!(
        rig.refusal(Request::Route { topic: "TBW102".into() }).code,
        ResultCode::TOPIC_NOT_EXIST
    );
}

#[test]
fn a_multi_tag_topic_flags_its_records_and_any_queue_is_spread() {
    let rig = Rig::new();
    let mut config = TopicConfig::new("tagged", 3);
    config.multi_tag = true;
    rig.broker.create_topic(config).unwrap();
    for _ in 0..40 {
        rig.send(Message::new("tagged", "x").queue(SendRequest::ANY_QUEUE));
    }
    for queue in 0..3 {
        assert!(rig.records("tagged", queue)[0].sys_flag().has(SysFlag::MULTI_TAGS));
    }
}

#[test]
fn hooks_can_refuse_a_send_and_see_each_result() {
    #[derive(Default)]
    struct Guard(Mutex<Vec<Result<u64, ResultCode>>>);

    impl BrokerHook for Guard {
        fn before_send(&self, send: &IncomingSend<'_>) -> Result<(), Status> {
            match send.messages[0].tag.as_deref() {
                Some("banned") => Err(Status::new(ResultCode::NO_PERMISSION, "banned")),
                _ => Ok(()),
            }
        }

        fn after_send(&self, _: &IncomingSend<'_>, result: Result<Appended, &Status>) {
            let result = result.map(|sent| sent.queue_offset.0).map_err(|status| status.code);
            self.0.lock().unwrap().push(result);
        }
    }

    let guard = Arc::new(Guard::default());
    let rig = Rig::with(|store| store, |broker| broker.hook(guard.clone()));
    for tag in ["fine", "banned", "fine"] {
        let _ = rig.try_send(Message::new("orders", tag).tag(tag));
    }
    assert_eq!(*guard.0.lock().unwrap(), [Ok(0), Err(ResultCode::NO_PERMISSION), Ok(1)]);
    assert_eq!(rig.stored("orders", 0), ["fine", "fine"]);
}

#[test]
fn a_failed_sync_says_may_be_stored_and_later_sends_say_stopped() {
    let mut rig = Rig::new();
    rig.send(Message::new("orders", "safe"));
    rig.disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
    let causes = [(); 2].map(|()| rig.try_send(Message::new("orders", "x")).unwrap_err().cause);
    assert_eq!(causes, [Some(Cause::MayBeStored), Some(Cause::Stopped)]);
    rig.cut_power();
    assert_eq!(rig.stored("orders", 0)[0], "safe");
}

#[test]
fn a_stalled_sync_is_a_flush_timeout() {
    let rig = Rig::with(|store| store, |broker| broker);
    rig.send(Message::new("orders", "first"));
    rig.broker.close().unwrap();
    let options = rig.options.clone().store(rig.store_options.clone().flush_timeout(20 * MILLI));
    let broker = options.open(DIR).unwrap();
    let caller = Caller::of(&broker);
    caller.send(Message::new("orders", "makes its files"));
    let _stalled = rig.disk.stall_syncs();
    assert_eq!(caller.send(Message::new("orders", "slow")).status, SendStatus::FlushTimeout);
}

#[test]
fn topics_and_groups_are_checked_and_bad_options_touch_no_directory() {
    let rig = Rig::new();
    for (config, mentions) in [
        (TopicConfig::new("none", 0), "0 queues"),
        (TopicConfig::new("huge", 10_001), "10000"),
        (TopicConfig::new("TBW102", 1), "system topic"),
        (TopicConfig::new("../up", 1), "'.'"),
    ] {
        let status = rig.refusal(Request::UpdateTopic(config));
        assert!(
            status.code == ResultCode::INVALID_PARAMETER && status.remark.contains(mentions),
            "{status}"
        );
    }
    let status = rig.refusal(Request::UpdateGroup(GroupConfig::new("a b")));
    assert_refused(&status, ResultCode::INVALID_PARAMETER, None, "group name");

    let disk = SimDisk::new(0);
    let options = BrokerOptions::new().store(StoreOptions::new().disk(&disk));
    for options in [options.clone().name("a b"), options.topic("t", 0)] {
        assert!(matches!(options.open(DIR), Err(BrokerOpenError::Setup(_))));
    }
    assert!(disk.files().is_empty());
}
