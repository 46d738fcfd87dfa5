//! Messages that get a reply.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::slice;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::attempts::{Kind, Plan};
use super::choice::Choice;
use super::{Producer, SendResult};
use crate::client::instance::Instance;
use crate::client::{ClientError, ErrorKind, Pending, ReceivedMessage};
use crate::format::properties::{CLUSTER, CORRELATION_ID, MSG_TYPE, REPLY_TO_CLIENT, TTL};
use crate::format::{Record, RecordDraft};
use crate::message::{Body, Message};
use crate::protocol::Address;
use crate::time::{Signal, either};

type Reply = Result<ReceivedMessage, ClientError>;

/// The requests that wait for a reply, by correlation id.
#[derive(Default)]
pub(crate) struct Requests(Mutex<BTreeMap<String, (Signal, Option<Reply>)>>);

/// A request's place among them, so that a late reply finds none.
struct Awaited<'a>(&'a Requests, String);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Requests {
    pub fn fail_all(&self) {
        let signals: Vec<_> = self.0.lock().values().map(|(signal, _)| signal.clone()).collect();
        signals.iter().for_each(Signal::notify);
    }
}

impl Producer {
    /// Sends a message, and waits up to `timeout` in all for a consumer's [`Producer::reply`].
    ///
    /// # Errors
    /// As [`Producer::send`], and [`Timeout`](crate::client::ErrorKind::Timeout) if no reply comes
    /// in time.
    pub fn request<'a>(
        &'a self,
        mut message: Message<'a>,
        timeout: Duration,
    ) -> Pending<'a, ReceivedMessage> {
        Pending::new(move |style| async move {
            let (instance, sender) = (self.instance(), self.sender());
            let expiry = instance.timers.sleep(timeout);
            let id = instance.ids.lock().next_id(instance.clock.now());
            let signal = Signal::default();
            let replied = signal.listen();
            instance.requests.0.lock().insert(id.clone(), (signal, None));
            let awaited = Awaited(&instance.requests, id);

            self.check_running()?;
            sender.check(slice::from_mut(&mut message), false)?;
            sender.add_namespace(slice::from_mut(&mut message));
            let mut request = [message
                .property(CORRELATION_ID, awaited.1.clone())
                .property(REPLY_TO_CLIENT, instance.id.clone())
                .property(TTL, timeout.as_millis().min(i64::MAX as u128).to_string())];
            let exchange = async {
                sender.route(&request[0].topic, style).await?;
                // The reply can come through any broker that knows this client.
                let _ = instance.introduce_to_all().await;
                let plan = Plan::new(Kind::Single, style, timeout.min(sender.settings.timeout));
                sender.send(&mut request, Choice::Automatic, plan).await?;
                replied.await;
                let reply =
                    instance.requests.0.lock().get_mut(&awaited.1).and_then(|own| own.1.take());
                reply.unwrap_or_else(|| Err(ClientError::closed("client").or_stored(true)))
            };
            either(exchange, expiry).await.unwrap_or_else(|| {
                let text = format!("no reply to the request came within {timeout:?}");
                Err(ClientError::new(ErrorKind::Timeout, text).or_stored(true))
            })
        })
    }

    /// Answers a message that was sent with [`Producer::request`]. It fails if the requester's client
    /// is gone.
    pub fn reply<'a>(
        &'a self,
        request: &'a ReceivedMessage,
        body: impl Into<Body<'a>>,
    ) -> Pending<'a, SendResult> {
        let body = body.into();
        Pending::new(move |style| async move {
            self.check_running()?;
            let property = |name| {
                request.property(name).ok_or_else(|| {
                    ClientError::invalid(format!(
                        "message {:?} is not a request: it has no {name}",
                        request.id()
                    ))
                })
            };
            let (correlation_id, requester) =
                (property(CORRELATION_ID)?, property(REPLY_TO_CLIENT)?);
            let mut reply = Message::new(format!("{}_REPLY_TOPIC", property(CLUSTER)?), body);
            let sender = self.sender();
            sender.check(slice::from_mut(&mut reply), false)?;
            let reply = reply
                .property(MSG_TYPE, "reply")
                .property(CORRELATION_ID, correlation_id)
                .property(REPLY_TO_CLIENT, requester)
                .property(TTL, request.property(TTL).unwrap_or("0"));

            // The broker that took the request is the one that surely knows the requester.
            let broker = request.queue().broker.clone();
            let choice = Choice::Selector(Box::new(move |queues, _| {
                queues.iter().position(|queue| queue.broker == broker).unwrap_or(0)
            }));
            sender
                .send(&mut [reply], choice, Plan::new(Kind::Reply, style, sender.settings.timeout))
                .await
        })
    }
}

impl Instance {
    /// As in Java, a reply that nobody waits for is dropped.
    pub(in crate::client) fn take_reply(&self, from: &Address, message: &Message<'_>) {
        let reply = self.show_reply(from, message);
        let mut requests = self.requests.0.lock();
        if let Some((signal, slot)) =
            message.value_of(CORRELATION_ID).and_then(|id| requests.get_mut(id))
        {
            slot.get_or_insert(reply);
            let signal = signal.clone();
            drop(requests);
            signal.notify();
        }
    }

    /// A reply is handed over before it is stored, so its record is made here.
    fn show_reply(&self, from: &Address, message: &Message<'_>) -> Reply {
        let bad = |error: &dyn std::error::Error| ClientError::new(ErrorKind::BadReply, error);
        let host = from.as_str().parse().unwrap_or(SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)));
        let (mut properties, mut bytes) = (Vec::new(), Vec::new());
        message.encode_properties(&mut properties);
        let draft =
            RecordDraft { properties: &properties, ..message.draft(host, self.clock.now()) };
        draft.encode(&mut bytes).map_err(|error| bad(&error))?;
        let record = Record::decode_unchecked(Bytes::from(bytes)).map_err(|error| bad(&error))?;
        ReceivedMessage::new(&record, &self.broker_at(from).unwrap_or_default(), &self.namespace)
    }
}
