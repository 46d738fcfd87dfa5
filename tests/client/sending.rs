//! Each way to send, and what a producer refuses.

use std::collections::BTreeSet;
use std::time::Duration;

use pocketmq::client::{ErrorKind, JavaHash, SendStatus, ServiceState};
use pocketmq::format::{Codec, IdLayout, SysFlag};
use pocketmq::protocol::ResultCode;
use pocketmq::{MAX_BODY_BYTES, Message, QueueOffset};

use crate::rig::{Rig, assert_says, block_on, bodies, inbox, on_every_backend};

on_every_backend!(
    a_result_says_where_the_message_lies,
    every_mode_stores_its_message,
    sends_take_the_queues_in_turn,
    a_batch_lies_in_one_queue_in_order,
    a_queue_can_be_given_selected_or_hashed,
    a_message_group_keeps_to_one_queue,
    large_bodies_travel_compressed,
    ids_come_in_both_layouts,
    bad_messages_are_refused_with_their_cause_and_not_stored,
    a_send_creates_an_unknown_topic_with_the_smaller_queue_count,
    a_namespace_is_on_the_wire_and_nowhere_else,
    callbacks_outlive_the_last_handle,
    a_reply_finds_its_request,
    a_producer_that_is_shut_down_sends_nothing,
);

fn a_result_says_where_the_message_lies(rig: &Rig) {
    let (topic, producer) = (rig.topic(1), rig.producer());
    producer.send(Message::new(&topic, "first")).wait().unwrap();
    let message = Message::new(&topic, "second").tag("paid").key("k1").key("k2").flag(7);
    let sent = producer.send(message.property("colour", "red")).wait().unwrap();

    assert_eq!((sent.status, &*sent.queue.topic), (SendStatus::Ok, &*topic));
    assert_eq!((sent.queue.queue, sent.queue_offset), (0, QueueOffset(1)));
    assert_eq!((&*sent.region, sent.trace_on), ("DefaultRegion", true));
    let record = &rig.expect_stored(&topic, 2)[1];
    assert_eq!((record.id(), record.offset_id()), (Some(&*sent.id), sent.offset_id));
    assert_eq!((record.body(), record.tag(), record.flag()), (&b"second"[..], Some("paid"), 7));
    assert_eq!(record.keys().collect::<Vec<_>>(), ["k1", "k2"]);
    assert_eq!(record.properties().user().collect::<Vec<_>>(), [("colour", "red")]);
}

fn every_mode_stores_its_message(rig: &Rig) {
    let (topic, producer, (report, reports)) = (rig.topic(1), rig.producer(), inbox());
    drop(producer.send(Message::new(&topic, "never begun")));
    producer.send(Message::new(&topic, "waited")).wait().unwrap();
    let awaited = block_on(producer.send(Message::new(&topic, "awaited"))).unwrap();
    producer
        .send(Message::new(&topic, "called back"))
        .callback(move |sent| report.send(sent).unwrap());
    let called_back = reports.next().unwrap();
    producer.send(Message::new(&topic, "one-way")).oneway().wait().unwrap();

    assert_eq!((awaited.queue_offset.0, called_back.queue_offset.0), (1, 2));
    assert_eq!(
        bodies(&rig.expect_stored(&topic, 4)),
        ["waited", "awaited", "called back", "one-way"]
    );
}

fn sends_take_the_queues_in_turn(rig: &Rig) {
    let (topic, producer) = (rig.topic(3), rig.producer());
    let send = |_| producer.send(Message::new(&topic, "x").queue(99)).wait().unwrap().queue.queue;
    let queues: Vec<_> = (0..7).map(send).collect();
    assert!(queues.windows(2).all(|pair| pair[1] == (pair[0] + 1) % 3), "{queues:?}");
}

fn a_batch_lies_in_one_queue_in_order(rig: &Rig) {
    let (topic, producer) = (rig.topic(4), rig.producer());
    let batch = ["a", "b", "c"].map(|body| Message::new(&topic, body).tag(body));
    let sent = producer.send_batch(batch).wait().unwrap();

    let records = rig.expect_stored(&topic, 3);
    assert_eq!(bodies(&records), ["a", "b", "c"]);
    assert_eq!(sent.ids().collect::<BTreeSet<_>>().len(), 3);
    for ((record, id), offset_id) in records.iter().zip(sent.ids()).zip(sent.offset_ids()) {
        assert_eq!((record.queue(), record.id()), (sent.queue.queue, Some(id)));
        assert_eq!(
            (record.offset_id(), record.tag().unwrap().as_bytes()),
            (offset_id, record.body())
        );
    }
}

fn a_queue_can_be_given_selected_or_hashed(rig: &Rig) {
    let (topic, producer) = (rig.topic(5), rig.producer());
    let (queues, send) =
        (producer.queues(&topic).wait().unwrap(), || producer.send(Message::new(&topic, "abc")));
    assert_eq!(send().to_queue(&queues[3]).wait().unwrap().queue, queues[3]);
    assert_eq!(
        send().by_selector(|all, message| all.len() - message.body.len()).wait().unwrap().queue,
        queues[2]
    );

    // What Java's `hashCode` gives, and the absolute value of its remainder by 5.
    let keys: [(&dyn JavaHash, i32, u32); 5] = [
        (&"TagA", 2_598_919, 4),
        (&"polygenelubricants", i32::MIN, 3),
        (&-7_i32, -7, 2),
        (&-1_i64, 0, 0),
        (&(5_u64 << 32 | 3), 6, 1),
    ];
    for (key, hash, queue) in keys {
        assert_eq!(
            (key.java_hash(), send().by_hash(key).wait().unwrap().queue.queue),
            (hash, queue)
        );
    }

    assert_says(send().by_selector(|_, _| 5).wait().unwrap_err(), &["index 5 of 5"]);
    let foreign = &producer.queues(&rig.topic(1)).wait().unwrap()[0];
    assert_eq!(send().to_queue(foreign).wait().unwrap_err().kind(), ErrorKind::Invalid);
}

fn a_message_group_keeps_to_one_queue(rig: &Rig) {
    let (topic, producer) = (rig.topic(5), rig.producer());
    let message = |group| Message::new(&topic, "x").message_group(group);
    for _ in 0..3 {
        assert_eq!(producer.send(message("TagA")).wait().unwrap().queue.queue, 4);
    }
    assert_eq!(
        producer.send_batch([message("TagA"), message("TagA")]).wait().unwrap().queue.queue,
        4
    );
    let mixed = producer.send_batch([message("TagA"), message("TagB")]).wait().unwrap_err();
    assert_says(mixed, &["message groups"]);
}

fn large_bodies_travel_compressed(rig: &Rig) {
    let (topic, client) = (rig.topic(1), rig.client());
    let producer = || client.producer(&rig.name()).timeout(rig.long_timeout());
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..5000).map(|_| random.u8(..)).collect();
    let cases = [
        (producer(), vec![b'a'; 4095], None),
        (producer(), vec![b'a'; 4096], Some(Codec::Zlib)),
        (producer(), noise, None),
        (producer().compression(Codec::Lz4, 100), vec![b'a'; 200], Some(Codec::Lz4)),
        (producer().compression(Codec::Zstd, 100), vec![b'a'; 200], Some(Codec::Zstd)),
        (producer().no_compression(), vec![b'a'; 5000], None),
    ];
    for (index, (producer, body, codec)) in cases.into_iter().enumerate() {
        let sent = producer.start().unwrap().send(Message::new(&topic, &body)).wait().unwrap();
        let flag = rig.expect_stored(&topic, index + 1)[index].sys_flag();
        assert_eq!(flag.codec().filter(|_| flag.has(SysFlag::COMPRESSED)), codec, "case {index}");
        let shown = client.admin().get_by_offset_id(&topic, sent.offset_id).wait().unwrap();
        assert_eq!(shown.unwrap().body(), body);
    }
}

fn ids_come_in_both_layouts(rig: &Rig) {
    let topic = rig.topic(1);
    let id_of = |layout, message| {
        let client = rig.client_with(rig.options().id_layout(layout));
        let producer = client.producer(&rig.name()).timeout(rig.long_timeout()).start().unwrap();
        producer.send(message).wait().unwrap().id
    };
    let ids = [
        id_of(IdLayout::Remoting, Message::new(&topic, "x")),
        id_of(IdLayout::V5, Message::new(&topic, "x")),
        id_of(IdLayout::V5, Message::new(&topic, "x").id("my-own")),
    ];
    assert_eq!((ids[0].len(), ids[1].len(), &ids[1][..2], &*ids[2]), (32, 34, "01", "my-own"));
    let stored = rig.expect_stored(&topic, 3);
    assert_eq!(stored.iter().map(|record| record.id().unwrap()).collect::<Vec<_>>(), ids);
}

fn bad_messages_are_refused_with_their_cause_and_not_stored(rig: &Rig) {
    use ErrorKind::{Invalid, SystemTopic, TooLarge};
    let (topic, producer) = (rig.topic(1), rig.producer());
    let plain = || Message::new(&topic, "x");
    let half = || Message::new(&topic, vec![0; MAX_BODY_BYTES / 2]);
    let cases = [
        (producer.send(Message::new(&topic, "")), Invalid, "body is empty"),
        (
            producer.send(Message::new(&topic, vec![0; MAX_BODY_BYTES + 1])),
            TooLarge,
            "4194305 bytes",
        ),
        (producer.send(Message::new("a b", "x")), Invalid, "contains ' '"),
        (producer.send(Message::new("SCHEDULE_TOPIC_XXXX", "x")), SystemTopic, "only a broker"),
        (producer.send(plain().property("TRAN_MSG", "true")), Invalid, "TRAN_MSG cannot be set"),
        (producer.send(plain().property("a", "\u{1}")), Invalid, "byte 0x01"),
        (producer.send(plain().property("a", "v".repeat(40_000))), TooLarge, "properties"),
        (producer.send(plain().sys_flag(SysFlag(4))), Invalid, "transaction bits"),
        (producer.send_batch([]), Invalid, "batch is empty"),
        (
            producer.send_batch([plain(), Message::new(&topic, "")]),
            Invalid,
            "message 1 of the batch",
        ),
        (producer.send_batch([plain(), Message::new("other", "x")]), Invalid, "one topic"),
        (producer.send_batch([plain().delay_level(1)]), Invalid, "cannot be delayed"),
        (producer.send_batch([Message::new("%RETRY%g", "x")]), Invalid, "retry topic"),
        (producer.send_batch([half(), half()]), TooLarge, "the batch has"),
    ];
    for (sending, kind, cause) in cases {
        let error = sending.wait().unwrap_err();
        assert_says(&error, &[cause]);
        assert_eq!(
            (error.kind(), error.is_retryable(), error.may_be_stored()),
            (kind, false, false)
        );
    }
    let too_late = plain().delay(Duration::from_secs(4000 * 86_400));
    assert_eq!(
        producer.send(too_late).wait().unwrap_err().code(),
        Some(ResultCode::MESSAGE_ILLEGAL)
    );
    assert_eq!(producer.send(plain()).wait().unwrap().queue_offset, QueueOffset(0));
}

fn a_send_creates_an_unknown_topic_with_the_smaller_queue_count(rig: &Rig) {
    let client = rig.client();
    for (wanted, made) in [(2, 2), (100, 8)] {
        let producer = client.producer(&rig.name()).topic_template("TBW102", wanted);
        let (topic, producer) = (rig.name(), producer.timeout(rig.long_timeout()).start().unwrap());
        producer.send(Message::new(&topic, "x")).wait().unwrap();
        let route = rig.wait_for("the route", || client.admin().route(&topic).wait().ok());
        assert_eq!((route.queues[0].write_queues, route.queues[0].read_queues), (made, made));
        rig.expect_stored(&topic, 1);
    }
}

fn a_namespace_is_on_the_wire_and_nowhere_else(rig: &Rig) {
    let (namespace, group) = (rig.name(), rig.name());
    let client = rig.client_with(rig.options().namespace(&namespace));
    let producer = client.producer(&group).timeout(rig.long_timeout()).start().unwrap();
    let selector = |queues: &[pocketmq::client::MessageQueue], _: &Message| {
        usize::from(&*queues[0].topic == "T")
    };
    let sent = producer.send(Message::new("T", "x")).by_selector(selector).wait().unwrap();

    assert_eq!((&*sent.queue.topic, sent.queue.queue), ("T", 1));
    let record = &rig.expect_stored(&format!("{namespace}%T"), 1)[0];
    assert_eq!(record.properties().get("INSTANCE_ID"), Some(&*namespace));
    let shown = client.admin().get_by_offset_id("T", sent.offset_id).wait().unwrap().unwrap();
    assert_eq!((shown.topic(), shown.queue()), ("T", &sent.queue));
    assert_eq!(client.admin().max_offset(&sent.queue).wait().unwrap(), QueueOffset(1));
}

fn callbacks_outlive_the_last_handle(rig: &Rig) {
    let (topic, producer, (report, reports)) = (rig.topic(2), rig.producer(), inbox());
    for number in 0..20 {
        let report = report.clone();
        producer.send(Message::new(&topic, number.to_string())).callback(move |sent| {
            report.send(sent).unwrap();
            assert_ne!(number, 3, "a callback's panic, as intended");
        });
    }
    drop(producer);
    assert_eq!((0..20).map(|_| reports.next().unwrap().id).collect::<BTreeSet<_>>().len(), 20);
    rig.expect_stored(&topic, 20);
}

fn a_reply_finds_its_request(rig: &Rig) {
    let (topic, requester, responder) = (rig.topic(1), rig.producer(), rig.producer());
    let (admin, patience) = (rig.client().admin(), rig.long_timeout());
    std::thread::scope(|scope| {
        let ask = |body: &'static str| {
            let request = requester.request(Message::new(&topic, body), patience);
            (body, scope.spawn(move || request.wait()))
        };
        let asked = [ask("ping"), ask("pong")];
        for record in rig.expect_stored(&topic, 2).iter().rev() {
            let request =
                admin.get_by_offset_id(&topic, record.offset_id()).wait().unwrap().unwrap();
            // Long enough to be compressed.
            responder.reply(&request, request.text().unwrap().repeat(2000)).wait().unwrap();
        }
        for (body, reply) in asked {
            assert_eq!(reply.join().unwrap().unwrap().text().unwrap(), body.repeat(2000));
        }
    });

    let plain = requester.send(Message::new(&topic, "no request")).wait().unwrap();
    let plain = admin.get_by_offset_id(&topic, plain.offset_id).wait().unwrap().unwrap();
    assert_says(responder.reply(&plain, "x").wait().unwrap_err(), &["not a request"]);
}

fn a_producer_that_is_shut_down_sends_nothing(rig: &Rig) {
    let (topic, producer, (report, reports)) = (rig.topic(1), rig.producer(), inbox());
    let send = || producer.send(Message::new(&topic, "x"));
    assert_eq!(producer.state(), ServiceState::Running);
    producer.clone().shutdown();

    send().callback(move |sent| report.send(sent.map(drop)).unwrap());
    let outcomes = [
        send().wait().map(drop),
        block_on(send()).map(drop),
        send().oneway().wait(),
        reports.next(),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::Closed; 4]);
    assert_eq!((producer.state(), rig.stored(&topic).len()), (ServiceState::Shutdown, 0));
}
