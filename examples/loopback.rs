//! Sends normal, batch, ordered and transactional messages to a group of two consumers, all in one
//! process and with no socket.
//!
//! `cargo run --example loopback`

use std::error::Error;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use pocketmq::client::{
    Client, ClientError, OrderlyStatus, Producer, PushConsumer, ReceivedMessage, TransactionState,
};
use pocketmq::{BrokerOptions, Filter, Loopback, Message};

const TOPIC: &str = "orders";
const STEPS: [&str; 3] = ["placed", "paid", "shipped"];
const ORDERS: [&str; 2] = ["order-1", "order-2"];

/// A message, and the name of the consumer that got it.
type Delivery = (&'static str, ReceivedMessage);

fn main() -> Result<(), Box<dyn Error>> {
    let dir = tempfile::tempdir()?;
    let broker = BrokerOptions::new().topic(TOPIC, 4).open(&dir)?;
    // For a real cluster only this line changes: `pocketmq::net::Tcp` is a transport too.
    let transport = Loopback::new([broker.clone()]);

    let (report, deliveries) = mpsc::channel();
    let consumers =
        [consume(&transport, "ann", report.clone())?, consume(&transport, "bob", report)?];
    let producer = Client::new(transport)
        .producer("shop")
        .timeout(Duration::from_secs(30))
        // A real one looks the message's id up in the application's database.
        .checker(|_| TransactionState::Rollback)
        .start()?;

    let mut missing = send_all(&producer)?;
    let mut received: Vec<ReceivedMessage> = Vec::new();
    while !missing.is_empty() {
        let (consumer, message) = deliveries.recv_timeout(Duration::from_secs(60))?;
        println!("{consumer} got {:?} from {}", message.text()?, message.queue());
        missing.retain(|id| id != message.id());
        received.push(message);
    }
    for consumer in consumers {
        consumer.shutdown().wait()?;
    }

    for order in ORDERS {
        let of_order = received.iter().filter(|message| message.message_group() == Some(order));
        let mut steps: Vec<_> = of_order.filter_map(ReceivedMessage::tag).collect();
        steps.dedup(); // Delivery is at least once.
        assert_eq!(steps, STEPS);
    }
    assert!(received.iter().all(|message| message.body() != b"payment refused"));
    println!("each order's steps came in order, and the rolled back message never came");
    Ok(broker.close()?)
}

/// Each member of a group has a client of its own.
fn consume(
    transport: &Loopback,
    name: &'static str,
    report: Sender<Delivery>,
) -> Result<PushConsumer, ClientError> {
    let listener = move |messages: &[ReceivedMessage]| match messages
        .iter()
        .try_for_each(|message| report.send((name, message.clone())).ok())
    {
        Some(()) => OrderlyStatus::Success,
        None => OrderlyStatus::Suspend,
    };
    let client = Client::new(transport.clone());
    client.push_consumer("billing").subscribe(TOPIC, Filter::ALL).start_orderly(listener).wait()
}

/// Returns the ids of the messages that must arrive.
fn send_all(producer: &Producer) -> Result<Vec<String>, ClientError> {
    let mut ids = vec![producer.send(Message::new(TOPIC, "hello").key("greeting")).wait()?.id];

    let batch = ["one", "two", "three"].map(|body| Message::new(TOPIC, body));
    ids.extend(producer.send_batch(batch).wait()?.ids().map(String::from));

    for step in STEPS {
        for order in ORDERS {
            let message =
                Message::new(TOPIC, format!("{order} {step}")).tag(step).message_group(order);
            ids.push(producer.send(message).wait()?.id);
        }
    }

    let refused = Message::new(TOPIC, "payment refused");
    producer.send_in_transaction(refused, |_| TransactionState::Rollback).wait()?;
    let booked = Message::new(TOPIC, "payment booked");
    ids.push(producer.send_in_transaction(booked, |_| TransactionState::Commit).wait()?.sent.id);
    Ok(ids)
}
