//! How soon a fixture serves gRPC, and how soon a message reaches the official client's parked poll.

use std::error::Error;
use std::time::{Duration, Instant};

use pocketmq::net::{ListenOptions, Listener};
use pocketmq::testing::TestBroker;
use pocketmq::{BrokerOptions, Loopback};
use rocketmq::conf::{ClientOption, ProducerOption, SimpleConsumerOption};
use rocketmq::model::common::{FilterExpression, FilterType};
use rocketmq::model::message::MessageBuilder;
use rocketmq::{Producer, SimpleConsumer};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TOPIC: &str = "orders";
const FIXTURES: usize = 100;
const WARM_UP: usize = 100;
const MESSAGES: usize = 1000;
const BODY_BYTES: usize = 1024;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut rows = start_and_stop().await?;

    let fixture = TestBroker::start()?;
    let listener = fixture.listen(ListenOptions::new().grpc())?;
    rows.push(("send to receive, fixture", send_to_receive(&listener).await?));

    let broker = BrokerOptions::new().open(std::env::home_dir().ok_or("no HOME")?.join("store"))?;
    let listener = Loopback::new([broker]).listen(ListenOptions::new().grpc())?;
    rows.push(("send to receive, synced to disk", send_to_receive(&listener).await?));

    // Only now, since the client logs while it runs.
    for (what, mut times) in rows {
        times.sort();
        let millis = |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1e3;
        let (median, high, longest) = (millis(50), millis(99), millis(100));
        println!(
            "{what:<36} median {median:6.2} ms   p99 {high:6.2} ms   longest {longest:6.2} ms"
        );
    }
    Ok(())
}

async fn start_and_stop() -> Result<Vec<(&'static str, Vec<Duration>)>> {
    let (mut ready, mut sent, mut stopped) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..FIXTURES {
        let start = Instant::now();
        let fixture = TestBroker::start()?;
        let listener = fixture.listen(ListenOptions::new().grpc())?;
        ready.push(start.elapsed());
        let producer = producer(&listener).await?;
        producer.send(message().build()?).await?;
        sent.push(start.elapsed());

        // This blocks the client's only thread, so it answers nothing meanwhile.
        let start = Instant::now();
        drop(listener);
        stopped.push(start.elapsed());
        assert_eq!(fixture.sent(TOPIC).len(), 1);
    }
    Ok(vec![
        ("fixture ready", ready),
        ("fixture ready, and a first send", sent),
        ("stop, with a silent client", stopped),
    ])
}

/// From just before `send` is called until `receive` has returned the message.
async fn send_to_receive(listener: &Listener) -> Result<Vec<Duration>> {
    let mut consuming = SimpleConsumerOption::default();
    consuming.set_consumer_group("billing");
    consuming.set_topics(vec![TOPIC]);
    let mut consumer = SimpleConsumer::new(consuming, options(listener))?;
    consumer.start().await?;
    let (producer, all) = (producer(listener).await?, FilterExpression::new(FilterType::Tag, "*"));

    let mut times = Vec::new();
    for _ in 0..WARM_UP + MESSAGES {
        let receiving = async { (consumer.receive(TOPIC, &all).await, Instant::now()) };
        let sending = async {
            while listener.parked_polls() == 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            // So that the server's threads are asleep again.
            tokio::time::sleep(Duration::from_millis(1)).await;
            let message = message().build()?;
            let start = Instant::now();
            Result::Ok((producer.send(message).await?, start))
        };
        let ((received, end), sent) = tokio::join!(receiving, sending);
        let (received, (receipt, start)) = (received?, sent?);
        assert!(received.len() == 1 && received[0].message_id() == receipt.message_id());
        consumer.ack(&received[0]).await?;
        times.push(end - start);
    }
    producer.shutdown().await?;
    consumer.shutdown().await?;
    Ok(times.split_off(WARM_UP))
}

fn options(listener: &Listener) -> ClientOption {
    let mut options = ClientOption::default();
    options.set_access_url(listener.grpc().expect("it was asked for").to_string());
    options
}

async fn producer(listener: &Listener) -> Result<Producer> {
    let mut producer = Producer::new(ProducerOption::default(), options(listener))?;
    producer.start().await?;
    Ok(producer)
}

fn message() -> MessageBuilder {
    MessageBuilder::builder().set_topic(TOPIC).set_body(vec![7; BODY_BYTES])
}
