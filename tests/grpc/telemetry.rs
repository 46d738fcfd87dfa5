//! Telemetry streams.

use crate::proto::*;
use crate::raw::{framed, patiently};
use crate::rig::*;

fn half(body_bytes: usize) -> Message {
    let half = message_with("half", |header| header.set_kind(MessageKind::Transaction));
    Message { body: vec![1; body_bytes].into(), ..half }
}

#[tokio::test]
async fn every_open_stream_of_a_client_gets_its_checks() {
    let rig = Rig::new();
    let client = rig.client("c").await;
    let (mut first, _) = client.introduce(producer_settings()).await;
    let (mut second, _) = client.introduce(producer_settings()).await;
    drop(client.introduce(producer_settings()).await);
    let id = client.send(half(1)).await.transaction_id;
    rig.broker.advance(MINUTE);
    for stream in [&mut first, &mut second] {
        let command: Command = stream.next().await.unwrap().unwrap();
        assert_eq!(command.check.unwrap().transaction_id, id);
    }
}

#[tokio::test]
async fn a_malformed_command_ends_its_stream_with_the_reason() {
    let rig = Rig::new();
    let client = rig.client("c").await;
    for (bytes, cause) in [
        (framed(2, &[0xff; 2]), "decode"),
        (framed(9, &[]), "cut short"),
        (vec![1; 5], "compression"),
    ] {
        let (mut stream, _) = client.introduce(producer_settings()).await;
        stream.write_bytes(bytes);
        stream.finish();
        let [Command { status: Some(status), .. }] = &stream.rest().await.unwrap()[..] else {
            panic!("{cause}: there is not one status");
        };
        assert!(status.code() == Code::BadRequest && status.reason.contains(cause), "{status:?}");
    }
}

#[tokio::test]
async fn a_stream_counts_as_a_request_while_it_is_open() {
    let rig = Rig::limited(|limits| limits.requests_per_connection = 1);
    let client = rig.client("c").await;
    let (stream, _) = client.introduce(producer_settings()).await;
    for method in ["Telemetry", "Heartbeat"] {
        assert_eq!(client.status(method, &()).await.code(), Code::TooManyRequests);
    }
    drop(stream);
    patiently(async { while client.status("Heartbeat", &()).await.code() != Code::Ok {} }).await;
}

#[tokio::test]
async fn a_client_has_a_limited_number_of_streams() {
    let rig = Rig::new();
    let (client, mut streams) = (rig.client("c").await, Vec::new());
    for _ in 0..64 {
        streams.push(client.introduce(producer_settings()).await);
    }
    assert_eq!(client.status("Telemetry", &()).await.code(), Code::TooManyRequests);
}

#[tokio::test]
async fn unfinished_commands_and_unread_checks_count_as_buffers() {
    let rig = Rig::limited(|limits| limits.buffered_bytes = 300 << 10);
    let mut writer = rig.client("writer").await;
    let mut unfinished = writer.open("Telemetry").await;
    unfinished.write_bytes(framed(500 << 10, &[0; 400 << 10]));
    writer.until_closed().await;

    let mut reader = rig.client("reader").await;
    let _unread = reader.introduce(producer_settings()).await;
    for _ in 0..20 {
        reader.send(half(50 << 10)).await;
    }
    rig.broker.advance(MINUTE);
    reader.until_closed().await;
}
