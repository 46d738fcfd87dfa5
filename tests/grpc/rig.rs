//! A listening fixture, and the usual requests. They are for topic "t" and group "g".

use std::time::Duration;

use pocketmq::net::{Credentials, Limits, ListenOptions, Listener};
use pocketmq::protocol::GroupConfig;
use pocketmq::testing::{TestBroker, TestBrokerBuilder};
use pocketmq::{BrokerOptions, Timestamp};

use crate::proto::*;
use crate::raw::{Raw, Stream};

pub const MINUTE: Duration = Duration::from_secs(60);

/// RFC 2202's second vector for HMAC-SHA1: the secret, the text and the signature.
pub const SIGNED: [&str; 3] =
    ["Jefe", "what do ya want for nothing?", "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"];

pub struct Rig {
    pub listener: Listener,
    pub broker: TestBroker,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(TestBroker::builder(), ListenOptions::new())
    }

    /// Group "g" is a FIFO group, and allows two attempts.
    pub fn fifo() -> Self {
        let mut group = GroupConfig::fifo("g");
        group.max_retries = 1;
        Self::with_broker(|options| options.group(group))
    }

    /// The access key is "key".
    pub fn with_key() -> Self {
        Self::with(
            TestBroker::builder(),
            ListenOptions::new().access_key(Credentials::new("key", SIGNED[0])),
        )
    }

    pub fn limited(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        Self::with(TestBroker::builder(), ListenOptions::new().limits(limits))
    }

    pub fn with_broker(change: impl FnOnce(BrokerOptions) -> BrokerOptions) -> Self {
        Self::with(TestBroker::builder().broker_options(change), ListenOptions::new())
    }

    pub fn with(builder: TestBrokerBuilder, options: ListenOptions) -> Self {
        let broker = builder.topic("t", 4).start().unwrap();
        Self { listener: broker.loopback().listen(options.grpc()).unwrap(), broker }
    }

    pub async fn client(&self, id: &str) -> Raw {
        Raw::connect(self.listener.grpc().unwrap(), id).await
    }

    pub fn time_in(&self, delay: Duration) -> Option<Time> {
        let Timestamp(now) = self.broker.now();
        time(Duration::from_millis(now as u64) + delay)
    }
}

pub fn time(span: Duration) -> Option<Time> {
    Some(Time { seconds: span.as_secs() as i64, nanos: span.subsec_nanos() as i32 })
}

pub fn named(name: &str) -> Option<Resource> {
    Some(Resource { name: name.into(), ..Resource::default() })
}

pub fn code(status: &Option<Status>) -> Code {
    status.as_ref().unwrap().code()
}

pub fn message(body: &str) -> Message {
    message_with(body, |_| ())
}

pub fn message_with(body: &str, change: impl FnOnce(&mut Header)) -> Message {
    let mut header = Header { id: format!("id-{body}"), ..Header::default() };
    change(&mut header);
    let body = body.to_owned().into();
    Message { topic: named("t"), header: Some(header), body, ..Message::default() }
}

pub fn header(message: &Message) -> &Header {
    message.header.as_ref().unwrap()
}

pub fn bodies(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| str::from_utf8(&message.body).unwrap()).collect()
}

/// Takes what is there, for a minute, without waiting.
pub fn poll() -> ReceiveMessage {
    ReceiveMessage {
        group: named("g"),
        queue: Some(Queue { topic: named("t"), id: -1, ..Queue::default() }),
        batch: 32,
        lease: time(MINUTE),
        hold: time(Duration::ZERO),
        ..ReceiveMessage::default()
    }
}

pub fn long_poll() -> ReceiveMessage {
    ReceiveMessage { hold: time(10 * MINUTE), ..poll() }
}

pub fn push() -> ReceiveMessage {
    ReceiveMessage { auto_renew: true, lease: None, ..poll() }
}

pub fn dead_letters() -> ReceiveMessage {
    let queue = Some(Queue { topic: named("%DLQ%g"), ..Queue::default() });
    ReceiveMessage { group: named("undertaker"), queue, ..poll() }
}

pub fn attempts(messages: &[Message]) -> Vec<i32> {
    messages.iter().map(|message| header(message).attempt()).collect()
}

pub fn producer_settings() -> Settings {
    let topics = named("t").into_iter().collect();
    let publishing = Some(Publishing { topics, ..Publishing::default() });
    Settings { publishing, ..Settings::default() }
}

impl Stream {
    pub async fn received(self) -> (Code, Vec<Message>) {
        let frames: Vec<Received> = self.rest().await.unwrap();
        (code(&frames[0].status), frames.into_iter().filter_map(|frame| frame.message).collect())
    }
}

impl Raw {
    /// Replaces every header but the client's id.
    pub fn sign(&mut self, key: &str, time: &str, signature: &str) {
        let claim = format!(
            "MQv2-HMAC-SHA1 Credential={key}, SignedHeaders=x-mq-date-time, Signature={signature}"
        );
        self.headers.truncate(1);
        self.headers.extend([("authorization", claim), ("x-mq-date-time", time.into())]);
    }

    pub async fn status(&self, method: &str, request: &impl prost::Message) -> Status {
        self.call::<StatusReply>(method, request).await.status.unwrap()
    }

    pub async fn send_all(&self, messages: impl Into<Vec<Message>>) -> Sent {
        self.call("SendMessage", &SendMessage { messages: messages.into() }).await
    }

    pub async fn send(&self, message: Message) -> SentEntry {
        let mut sent = self.send_all([message]).await;
        assert_eq!(code(&sent.status), Code::Ok, "{sent:?}");
        sent.entries.remove(0)
    }

    pub async fn receive(&self, request: ReceiveMessage) -> Vec<Message> {
        let (code, messages) = self.begin("ReceiveMessage", &request).await.received().await;
        assert_eq!(code, if messages.is_empty() { Code::MessageNotFound } else { Code::Ok });
        messages
    }

    pub async fn ack_all(&self, receipts: &[&str]) -> Acked {
        let entry = |&receipt: &&str| AckEntry { receipt: receipt.into(), id: String::new() };
        let entries = receipts.iter().map(entry).collect();
        self.call("AckMessage", &AckMessage { group: named("g"), topic: named("t"), entries }).await
    }

    pub async fn ack(&self, message: &Message) -> Code {
        code(&self.ack_all(&[header(message).receipt()]).await.status)
    }

    pub async fn change(&self, message: &Message, lease: Duration) -> Changed {
        let (receipt, lease) = (header(message).receipt().into(), time(lease));
        let request = ChangeLease { group: named("g"), topic: named("t"), receipt, lease };
        self.call("ChangeInvisibleDuration", &request).await
    }

    pub async fn bury(&self, message: &Message) -> Code {
        let (receipt, id) = (header(message).receipt().into(), header(message).id.clone());
        let request = ForwardToDeadLetters { group: named("g"), topic: named("t"), receipt, id };
        self.status("ForwardMessageToDeadLetterQueue", &request).await.code()
    }

    /// Opens the Telemetry stream, and gives the server's settings too.
    pub async fn introduce(&self, settings: Settings) -> (Stream, Settings) {
        let mut stream = self.open("Telemetry").await;
        stream.write(&Command { settings: Some(settings), ..Command::default() });
        let answer: Command = stream.next().await.unwrap().unwrap();
        assert_eq!(code(&answer.status), Code::Ok);
        (stream, answer.settings.unwrap())
    }
}
