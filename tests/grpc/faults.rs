//! Scripted faults, as a gRPC client sees them.

use pocketmq::net::ListenOptions;
use pocketmq::protocol::RequestKind;
use pocketmq::testing::{Fault, TestBroker};

use crate::proto::*;
use crate::raw::eventually;
use crate::rig::*;

#[tokio::test]
async fn each_refusal_has_the_protocols_code() {
    let rig = Rig::new();
    let client = rig.client("c").await;
    for (fault, expected, stored) in [
        (Fault::Busy, Code::TooManyRequests, 0),
        (Fault::DiskFull, Code::InternalServerError, 0),
        (Fault::FlushTimeout, Code::MasterPersistenceTimeout, 1),
        (Fault::ReplicaTimeout, Code::SlavePersistenceTimeout, 1),
        (Fault::ReplicaNotAvailable, Code::HaNotAvailable, 1),
        (Fault::Duplicate, Code::Ok, 2),
    ] {
        rig.broker.faults().add(fault.on(RequestKind::Send)).unwrap();
        assert_eq!(code(&client.send_all([message("1")]).await.status), expected, "{fault}");
        assert_eq!(client.receive(poll()).await.len(), stored, "{fault}");
    }
}

#[tokio::test]
async fn a_broker_that_is_down_is_unavailable_until_it_is_back() {
    let rig = Rig::new();
    let (client, send) = (rig.client("c").await, SendMessage { messages: vec![message("1")] });
    let attempt = async || client.begin("SendMessage", &send).await.rest::<Sent>().await.map(drop);
    rig.broker.faults().add(Fault::BrokerDown.on(RequestKind::Send)).unwrap();
    assert_eq!(attempt().await, Err(tonic::Code::Unavailable));
    rig.broker.stop(rig.broker.broker().name()).unwrap();
    assert_eq!(attempt().await, Err(tonic::Code::Unavailable));
    rig.broker.restart().unwrap();
    assert_eq!(attempt().await, Ok(()));
    assert_eq!(client.receive(poll()).await.len(), 1);
}

#[tokio::test]
async fn a_lost_reply_never_comes_though_the_message_is_stored() {
    let rig = Rig::new();
    let client = rig.client("c").await;
    rig.broker.faults().add(Fault::ReplyLost.on(RequestKind::Send)).unwrap();
    let lost = client.begin("SendMessage", &SendMessage { messages: vec![message("1")] }).await;
    eventually(|| rig.broker.faults().pending().is_empty()).await;
    tokio::select! {
        biased;
        reply = lost.rest::<Sent>() => panic!("{reply:?}"),
        got = client.receive(long_poll()) => assert_eq!(bodies(&got), ["1"]),
    }
}

#[tokio::test]
async fn a_renewed_lease_survives_an_ack_that_fails() {
    let rig = Rig::new();
    let client = rig.client("c").await;
    client.send(message("1")).await;
    let got = client.receive(ReceiveMessage { auto_renew: true, ..poll() }).await.remove(0);
    rig.broker.faults().add(Fault::Busy.on(RequestKind::Ack)).unwrap();
    for expected in [Code::TooManyRequests, Code::Ok] {
        rig.broker.advance(2 * MINUTE);
        assert_eq!(client.ack(&got).await, expected);
    }
}

#[tokio::test]
async fn a_forward_to_dead_letters_that_fails_leaves_its_receipt_good_for_any_client() {
    let rig = Rig::new();
    let (client, other) = (rig.client("c").await, rig.client("other").await);
    client.send(message("1")).await;
    let got = client.receive(poll()).await.remove(0);
    for sender in [&client, &other] {
        rig.broker.faults().add(Fault::Busy.on(RequestKind::SendBack)).unwrap();
        assert_eq!(sender.bury(&got).await, Code::TooManyRequests);
    }
    assert_eq!(other.bury(&got).await, Code::Ok);
    assert_eq!(client.ack(&got).await, Code::InvalidReceiptHandle);
    assert_eq!(bodies(&client.receive(dead_letters()).await), ["1"]);
}

#[tokio::test]
async fn a_recall_is_unavailable_while_its_broker_is_down_whatever_the_others_are() {
    for brokers in [1, 2] {
        let builder = TestBroker::builder().brokers(brokers);
        let rig = Rig::with(builder, ListenOptions::new());
        let client = rig.client("c").await;
        // The group's hash is a multiple of 8, so it goes to the first broker.
        let delayed = message_with("1", |header| {
            (header.delivery_time, header.group) = (rig.time_in(MINUTE), Some("0".into()));
        });
        let recall =
            RecallMessage { topic: named("t"), handle: client.send(delayed).await.recall_handle };
        let attempt =
            async || client.begin("RecallMessage", &recall).await.rest::<Recalled>().await;
        rig.broker.stop(rig.broker.broker().name()).unwrap();
        assert_eq!(attempt().await, Err(tonic::Code::Unavailable));
        rig.broker.restart().unwrap();
        assert_eq!(attempt().await.unwrap()[0].id, "id-1");
    }
}
