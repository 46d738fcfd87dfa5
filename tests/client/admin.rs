//! Managing topics and groups, finding messages, and taking one back.

use std::time::Duration;

use pocketmq::client::{ErrorKind, ReceivedMessage, Seek};
use pocketmq::protocol::{Boundary, GroupConfig, ResultCode, TopicConfig};
use pocketmq::{LogPosition, Message, OffsetId, QueueOffset, Timestamp};

use crate::rig::{Local, Rig, SECOND, block_on, bodies, on_every_backend};

on_every_backend!(
    a_topic_is_created_listed_and_deleted,
    offsets_are_found_by_bound_and_by_time,
    a_group_is_moved_and_its_progress_shown,
    messages_are_found_by_key_id_and_offset_id,
    a_body_is_read_as_bytes_text_or_json,
);

const ALWAYS: std::ops::RangeInclusive<Timestamp> = Timestamp(0)..=Timestamp::MAX;

fn a_topic_is_created_listed_and_deleted(rig: &Rig) {
    let (topic, admin) = (rig.topic(3), rig.client().admin());
    let broker = block_on(admin.brokers()).unwrap().remove(0).name;
    assert!(admin.topics().wait().unwrap().contains(&topic));
    let spans = admin.topic_spans(&topic).wait().unwrap();
    let queues: Vec<_> = spans.iter().map(|span| span.queue.to_string()).collect();
    assert_eq!(queues, [0, 1, 2].map(|queue| format!("{topic}/{broker}/{queue}")));
    assert!(admin.runtime_info().wait().unwrap()[&broker].contains_key("brokerVersionDesc"));

    admin.delete_topic(&topic).wait().unwrap();
    assert_eq!(admin.route(&topic).wait().unwrap_err().kind(), ErrorKind::NoRoute);
    assert!(admin.create_topic(TopicConfig::new("SCHEDULE_TOPIC_XXXX", 1)).wait().is_err());
    assert_eq!(
        admin.create_topic(TopicConfig::new("a/b", 1)).wait().unwrap_err().kind(),
        ErrorKind::Invalid
    );
}

fn offsets_are_found_by_bound_and_by_time(rig: &Rig) {
    let (topic, producer, admin) = (rig.topic(1), rig.producer(), rig.client().admin());
    let queue = &producer.queues(&topic).wait().unwrap()[0];
    assert_eq!(admin.earliest_store_time(queue).wait(), Ok(None));
    for _ in 0..3 {
        producer.send(Message::new(&topic, "x")).wait().unwrap();
        rig.pass(Duration::from_millis(5));
    }
    let times: Vec<_> =
        rig.expect_stored(&topic, 3).iter().map(|record| record.store_time()).collect();

    let bounds = (admin.min_offset(queue).wait().unwrap(), admin.max_offset(queue).wait().unwrap());
    assert_eq!(bounds, (QueueOffset(0), QueueOffset(3)));
    assert_eq!(admin.earliest_store_time(queue).wait(), Ok(Some(times[0])));
    let search = |boundary| {
        admin.search_offset(queue, Timestamp(times[1].0 + 1), boundary).wait().unwrap().0
    };
    assert_eq!((search(Boundary::Lower), search(Boundary::Upper)), (2, 1));
}

fn a_group_is_moved_and_its_progress_shown(rig: &Rig) {
    let (topic, group, admin) = (rig.topic(1), rig.name(), rig.client().admin());
    let batch = ["a", "b", "c"].map(|body| Message::new(&topic, body));
    let queue = rig.producer().send_batch(batch).wait().unwrap().queue;
    rig.expect_stored(&topic, 3);
    admin.create_group(GroupConfig::new(&group)).wait().unwrap();
    assert_eq!(
        (admin.committed_offset(&group, &queue).wait(), admin.members(&group).wait()),
        (Ok(None), Ok(vec![]))
    );

    let moved = admin.reset_offsets(&group, &topic, Seek::End).wait().unwrap();
    assert_eq!(moved, [(queue.clone(), QueueOffset(3))]);
    let moved = admin.reset_offsets(&group, &topic, Seek::Start).wait().unwrap();
    assert_eq!(moved, [(queue.clone(), QueueOffset(0))]);
    admin.reset_offset(&group, &queue, Seek::Offset(QueueOffset(1))).wait().unwrap();
    assert_eq!(admin.committed_offset(&group, &queue).wait(), Ok(Some(QueueOffset(1))));
    let progress = admin.progress(&group, &topic).wait().unwrap();
    assert_eq!((&progress[0].queue, progress[0].committed.0, progress[0].end.0), (&queue, 1, 3));

    admin.delete_group(&group).wait().unwrap();
    assert_eq!(admin.committed_offset(&group, &queue).wait(), Ok(None));
}

fn messages_are_found_by_key_id_and_offset_id(rig: &Rig) {
    let (topic, producer, admin) = (rig.topic(2), rig.producer(), rig.client().admin());
    // "Aa" and "BB" have one Java hash.
    let sent = [("1", "Aa"), ("2", "BB"), ("3", "Aa")]
        .map(|(body, key)| producer.send(Message::new(&topic, body).key(key)).wait().unwrap());
    let by_key = |key| {
        let found = admin.query_by_key(&topic, key, ALWAYS, 10).wait().unwrap();
        found.iter().map(|message| message.text().unwrap().to_owned()).collect::<String>()
    };
    rig.wait_for("the index", || (by_key("Aa").len() > 1).then_some(()));
    assert_eq!([by_key("Aa"), by_key("BB"), by_key("absent")], ["13", "2", ""]);

    let by_id = admin.get_by_id(&topic, &sent[1].id).wait().unwrap().unwrap();
    assert_eq!(
        (by_id.id(), by_id.queue(), by_id.offset_id()),
        (&*sent[1].id, &sent[1].queue, sent[1].offset_id)
    );
    assert_eq!(admin.get_by_offset_id(&topic, sent[1].offset_id).wait(), Ok(Some(by_id)));
    assert_eq!(admin.get_by_id(&topic, "absent").wait(), Ok(None));
    let nowhere = OffsetId { position: LogPosition(1 << 50), ..sent[1].offset_id };
    assert_eq!(admin.get_by_offset_id(&topic, nowhere).wait(), Ok(None));
    assert_eq!(admin.get_by_offset_id(&rig.topic(1), sent[1].offset_id).wait(), Ok(None));
}

fn a_body_is_read_as_bytes_text_or_json(rig: &Rig) {
    let (topic, producer, admin) = (rig.topic(1), rig.producer(), rig.client().admin());
    let round_trip = |message| -> ReceivedMessage {
        let sent = producer.send(message).wait().unwrap();
        admin.get_by_offset_id(&topic, sent.offset_id).wait().unwrap().unwrap()
    };
    let json = round_trip(
        Message::json(&topic, &("café", 2)).unwrap().message_group("g").property("a", "b"),
    );
    assert_eq!((json.text(), json.json()), (Ok("[\"café\",2]"), Ok(("café", 2))));
    assert_eq!(
        (json.message_group(), json.properties().collect::<Vec<_>>()),
        (Some("g"), vec![("a", "b")])
    );
    assert_eq!(json.json::<u8>().unwrap_err().kind(), ErrorKind::BadBody);
    let binary = round_trip(Message::new(&topic, &[0xFF]));
    assert_eq!(
        (binary.body(), binary.text().unwrap_err().kind()),
        (&[0xFF][..], ErrorKind::BadBody)
    );
}

#[test]
fn a_body_that_will_not_decompress_is_an_error_and_never_shown() {
    let local = Local::new();
    let message = Message::new("T", "not zlib").sys_flag(pocketmq::format::SysFlag(1));
    let sent = local.producer().send(message).wait().unwrap();
    let shown = local.client().admin().get_by_offset_id("T", sent.offset_id).wait();
    assert_eq!(shown.unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn calls_cover_every_broker_or_the_one_that_is_named() {
    let local = Local::with_brokers(&["a", "b"]);
    let (topic, producer, admin) = (local.topic(1), local.producer(), local.client().admin());
    for body in ["1", "2", "3"] {
        producer.send(Message::new(&topic, body).key("k")).wait().unwrap();
        local.pass(SECOND);
    }
    let found = admin.query_by_key(&topic, "k", ALWAYS, 10).wait().unwrap();
    assert_eq!(found.iter().map(|message| message.text().unwrap()).collect::<String>(), "123");
    assert_ne!(found[0].queue(), found[1].queue());
    let stats = admin.stats().wait().unwrap();
    assert_eq!(stats.values().map(|stats| stats.topics[0].messages).sum::<u64>(), 3);

    admin.clone().on_broker("a").delete_topic(&topic).wait().unwrap();
    assert_eq!(&*admin.route(&topic).wait().unwrap().queues[0].broker, "b");
    assert_eq!(admin.on_broker("c").stats().wait().unwrap_err().kind(), ErrorKind::NoRoute);
}

#[test]
fn a_delayed_message_can_be_recalled_from_its_broker_until_it_is_due() {
    let local = Local::with_brokers(&["a", "b"]);
    let (topic, producer) = (local.topic(1), local.producer());
    let sent = ["recalled", "recalled", "kept"]
        .map(|body| producer.send(Message::new(&topic, body).delay(10 * SECOND)).wait().unwrap());
    let recall =
        |index: usize| producer.recall(&topic, sent[index].recall_handle.as_ref().unwrap()).wait();
    assert_eq!([recall(0).unwrap(), recall(1).unwrap()], [&*sent[0].id, &*sent[1].id]);

    local.pass(10 * SECOND);
    assert_eq!(bodies(&local.stored(&topic)), ["kept"]);
    assert_eq!(recall(2).unwrap_err().kind(), ErrorKind::NotWaiting);
    assert_eq!(producer.recall(&topic, "?").wait().unwrap_err().kind(), ErrorKind::Invalid);
    let too_late =
        producer.send(Message::new(&topic, "x").delay(Duration::MAX)).wait().unwrap_err();
    assert_eq!(
        (too_late.kind(), too_late.code()),
        (ErrorKind::DelayTooLong, Some(ResultCode::MESSAGE_ILLEGAL))
    );
}
