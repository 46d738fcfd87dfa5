//! The official Rust client's scenarios. It has a producer and a simple consumer.
#![cfg(test)]

use std::collections::HashMap;
use std::env;
use std::time::{Duration, Instant, SystemTime};

use rocketmq::conf::{ClientOption, ProducerOption, SimpleConsumerOption};
use rocketmq::error::ErrorKind;
use rocketmq::model::common::{FilterExpression, FilterType};
use rocketmq::model::message::{MessageBuilder, MessageView};
use rocketmq::model::transaction::{Transaction, TransactionResolution};
use rocketmq::{Producer, SimpleConsumer};

const PATIENCE: Duration = Duration::from_secs(120);
const LONG: Duration = Duration::from_secs(600);

fn options(secret: &str) -> ClientOption {
    let mut options = ClientOption::default();
    options.set_access_url(env::var("GRPC_ENDPOINT").unwrap());
    options.set_access_key(env::var("ACCESS_KEY").unwrap());
    options.set_secret_key(secret);
    options.set_timeout(PATIENCE);
    options
}

/// A producer and a consumer of one topic, whose name is also the group's.
struct Pair {
    topic: &'static str,
    producer: Producer,
    consumer: SimpleConsumer,
    filter: FilterExpression,
}

impl Pair {
    /// The checker commits "orphan", and does not know of any other.
    async fn start(topic: &'static str) -> Self {
        let secret = env::var("SECRET_KEY").unwrap();
        let checker = Box::new(|_, message: MessageView| match message.body() {
            b"orphan" => TransactionResolution::COMMIT,
            _ => TransactionResolution::UNKNOWN,
        });
        let mut producing = ProducerOption::default();
        producing.set_topics(vec![topic]);
        let mut producer =
            Producer::new_transaction_producer(producing, options(&secret), checker).unwrap();
        producer.start().await.unwrap();
        let mut consuming = SimpleConsumerOption::default();
        consuming.set_consumer_group(topic);
        consuming.set_topics(vec![topic]);
        let mut consumer = SimpleConsumer::new(consuming, options(&secret)).unwrap();
        consumer.start().await.unwrap();
        Self { topic, producer, consumer, filter: FilterExpression::new(FilterType::Tag, "*") }
    }

    fn message(&self, body: &str) -> MessageBuilder {
        MessageBuilder::builder().set_topic(self.topic).set_body(body.into())
    }

    async fn send(&self, message: MessageBuilder) -> String {
        self.producer.send(message.build().unwrap()).await.unwrap().message_id().into()
    }

    async fn lease(&self, lease: Duration) -> MessageView {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            let received = self.consumer.receive_with(self.topic, &self.filter, 1, lease).await;
            if let Some(message) = received.unwrap().pop() {
                return message;
            }
        }
        panic!("no message came");
    }

    async fn take(&self) -> MessageView {
        let message = self.lease(LONG).await;
        self.consumer.ack(&message).await.unwrap();
        message
    }

    async fn expect(&self, bodies: &[&str]) {
        for &body in bodies {
            assert_eq!(str::from_utf8(self.take().await.body()).unwrap(), body);
        }
    }
}

fn unix_seconds() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

#[tokio::test]
async fn normal_message() {
    let pair = Pair::start("rust-normal").await;
    let properties = HashMap::from([("colour".to_owned(), "grün".to_owned())]);
    let message = pair.message("hello").set_tag("paid").set_keys(vec!["a", "b"]);
    let id = pair.send(message.set_properties(properties.clone())).await;
    let got = pair.take().await;
    assert_eq!((got.message_id(), got.body(), got.tag()), (&*id, &b"hello"[..], Some("paid")));
    assert_eq!((got.keys(), got.properties()), (&["a".into(), "b".into()][..], &properties));
    pair.producer.shutdown().await.unwrap();
    pair.consumer.shutdown().await.unwrap();
}

/// The client takes no reply over 4 MiB, so `suites/grpc.py` receives it by remoting.
#[tokio::test]
async fn largest_message() {
    let pair = Pair::start("rust-largest").await;
    pair.send(pair.message("").set_body((0..4 << 20).map(|at| (at % 251) as u8).collect())).await;
    let error = pair.consumer.receive(pair.topic, &pair.filter).await.unwrap_err();
    assert!(format!("{error:?}").contains("the limit is: 4194304"), "{error:?}");
}

#[tokio::test]
async fn batch() {
    let pair = Pair::start("rust-batch").await;
    let batch = ["1", "2", "3"].map(|body| pair.message(body).build().unwrap());
    assert_eq!(pair.producer.batch_send(batch.into()).await.unwrap().len(), 3);
    pair.expect(&["1", "2", "3"]).await;
}

#[tokio::test]
async fn fifo_messages() {
    let pair = Pair::start("rust-fifo").await;
    for body in ["1", "2"] {
        pair.send(pair.message(body).set_message_group("order-7")).await;
    }
    assert_eq!(pair.lease(Duration::from_secs(1)).await.message_group(), Some("order-7"));
    pair.expect(&["1", "2"]).await;
}

#[tokio::test]
async fn delayed_message() {
    let pair = Pair::start("rust-delay").await;
    let due = unix_seconds() + 2;
    pair.send(pair.message("later").set_delivery_timestamp(due)).await;
    assert_eq!(pair.take().await.delivery_timestamp(), Some(due));
    assert!(unix_seconds() >= due);
}

#[tokio::test]
async fn transactions() {
    let pair = Pair::start("rust-transaction").await;
    let begin = async |body| {
        let message = pair.message(body).enable_transaction().build().unwrap();
        pair.producer.send_transaction_message(message).await.unwrap()
    };
    begin("rolled back").await.rollback().await.unwrap();
    begin("committed").await.commit().await.unwrap();
    let _undecided = begin("orphan").await;
    pair.expect(&["committed", "orphan"]).await;
}

#[tokio::test]
async fn redelivery() {
    let pair = Pair::start("rust-redelivery").await;
    pair.send(pair.message("again")).await;
    assert_eq!(pair.lease(Duration::from_millis(200)).await.delivery_attempt(), 1);
    assert_eq!(pair.take().await.delivery_attempt(), 2);
}

#[tokio::test]
async fn filters() {
    let mut pair = Pair::start("rust-filter").await;
    for (body, tag) in [("1", "a"), ("2", "b"), ("3", "b"), ("4", "c")] {
        pair.send(pair.message(body).set_tag(tag)).await;
    }
    pair.filter = FilterExpression::new(FilterType::Tag, "b || x");
    pair.expect(&["2"]).await;
    pair.filter = FilterExpression::new(FilterType::Sql, "TAGS = 'c'");
    pair.expect(&["4"]).await;
}

#[tokio::test]
async fn refusals() {
    let pair = Pair::start("rust-refusal").await;
    let error = pair.producer.send(pair.message("").build().unwrap()).await.unwrap_err();
    assert_eq!(error.kind(), &ErrorKind::Server, "{error}");

    let mut producing = ProducerOption::default();
    producing.set_topics(vec![pair.topic]);
    let mut stranger = Producer::new(producing, options("wrong")).unwrap();
    let error = stranger.start().await.unwrap_err();
    assert!(format!("{error:?}").contains("access key"), "{error:?}");
}
