//! The limits that it shares with the remoting listener.

use std::time::Duration;

use pocketmq::net::{Limits, ListenOptions};
use pocketmq::testing::TestBroker;

use crate::proto::*;
use crate::raw::eventually;
use crate::rig::*;

fn limited(change: impl FnOnce(&mut Limits)) -> Rig {
    let mut limits = Limits::default();
    change(&mut limits);
    Rig::with(TestBroker::builder(), ListenOptions::new().limits(limits))
}

#[tokio::test]
async fn a_poll_beyond_the_limit_gets_what_is_there_or_a_refusal() {
    for rig in
        [limited(|own| own.parked_polls = 0), limited(|own| own.parked_polls_per_connection = 0)]
    {
        let client = rig.client("c").await;
        assert_eq!(
            client.status("ReceiveMessage", &long_poll()).await.code(),
            Code::TooManyRequests
        );
        client.send(message("1")).await;
        assert_eq!(client.receive(long_poll()).await.len(), 1);
    }
}

#[tokio::test]
async fn a_poll_with_a_long_filter_takes_several_places() {
    let rig = Rig::new();
    let (client, filter) =
        (rig.client("c").await, Filter { kind: 1, expression: "x".repeat(2048) });
    let request = ReceiveMessage { filter: Some(filter), ..long_poll() };
    let _parked = client.begin("ReceiveMessage", &request).await;
    eventually(|| rig.listener.parked_polls() == 3).await;
}

#[tokio::test]
async fn a_request_beyond_a_limit_is_refused_and_the_connection_goes_on() {
    let rig = limited(|limits| limits.frame_bytes = 1000);
    let client = rig.client("c").await;
    assert_eq!(
        code(&client.send_all([message(&"x".repeat(1000))]).await.status),
        Code::PayloadTooLarge
    );
    client.send(message("small")).await;

    let rig = limited(|limits| limits.requests_per_connection = 0);
    let client = rig.client("c").await;
    assert_eq!(code(&client.send_all([message("1")]).await.status), Code::TooManyRequests);
    assert_eq!(client.receive(poll()).await, []);
}

#[tokio::test]
async fn a_connection_that_holds_too_many_bytes_is_closed() {
    let rig = limited(|limits| limits.buffered_bytes = 300 << 10);
    let (mut writer, mut reader) = (rig.client("writer").await, rig.client("reader").await);
    let mut unfinished = writer.open("SendMessage").await;
    unfinished.write_bytes(vec![0; 400 << 10]);
    writer.until_closed().await;

    let large = pocketmq::Message::new("t", vec![0; 400 << 10]);
    rig.broker.producer().send(large).await.unwrap();
    let _unread = reader.begin("ReceiveMessage", &poll()).await;
    reader.until_closed().await;
}

#[tokio::test]
async fn a_silent_connection_is_closed() {
    let rig = limited(|limits| limits.idle_timeout = Duration::from_millis(50));
    rig.client("c").await.until_closed().await;
    eventually(|| rig.listener.connections() == 0).await;
}

#[tokio::test]
async fn a_request_that_would_swell_in_memory_is_refused() {
    let rig = Rig::new();
    let client = rig.client("c").await;
    let endpoints = Some(Endpoints { scheme: 1, addresses: vec![Address::default(); 4096] });
    let query = QueryRoute { topic: named("t"), endpoints };
    let acks = AckMessage {
        group: named("g"),
        topic: named("t"),
        entries: vec![AckEntry { receipt: "x".repeat(1 << 20), id: String::new() }],
    };
    let batch = SendMessage { messages: vec![Message::default(); 100_001] };
    for (refusal, limit) in [
        (client.status("QueryRoute", &query).await, "4096 bytes"),
        (client.status("AckMessage", &acks).await, "1048576 bytes"),
        (client.status("SendMessage", &batch).await, "100000 messages"),
    ] {
        assert_eq!(refusal.code(), Code::PayloadTooLarge, "{limit}");
        assert!(refusal.reason.contains(limit), "{}", refusal.reason);
    }
}
