//! A send that has not begun, and the ways to run it.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, mem, slice};

use super::attempts::{Kind, Plan};
use super::choice::Choice;
use super::{JavaHash, Producer, SendResult};
use crate::client::pending::BoxFuture;
use crate::client::{ClientError, MessageQueue, Pending};
use crate::message::Message;
use crate::protocol::Style;
use crate::time;

/// A send that has not begun. Await it on any executor, or end it with [`Sending::wait`],
/// [`Sending::callback`] or [`Sending::oneway`]; [`SendMode`](super::SendMode) says what each retries.
///
/// The queue is that of the message's [group](Message::message_group), or else the next in turn. If the
/// future is dropped half way, the message may be stored.
#[must_use = "nothing is sent until this is awaited or waited for"]
pub struct Sending<'a> {
    producer: &'a Producer,
    order: Order<'a>,
    begun: Option<BoxFuture<'a, Result<SendResult, ClientError>>>,
}

pub(super) struct Order<'a> {
    payload: Payload<'a>,
    choice: Choice,
    pub timeout: Duration,
}

#[allow(clippy::large_enum_variant, reason = "a single message must not need an allocation")]
pub(super) enum Payload<'a> {
    One(Message<'a>),
    Batch(Vec<Message<'a>>),
}

impl<'a> Sending<'a> {
    #[inline(always)]
    pub(super) fn new(producer: &'a Producer, payload: Payload<'a>) -> Self {
        let order =
            Order { payload, choice: Choice::Automatic, timeout: producer.0.role.settings.timeout };
        Self { producer, order, begun: None }
    }

    /// Sends to this queue, one of [`Producer::queues`].
    pub fn to_queue(mut self, queue: &MessageQueue) -> Self {
        self.order.choice = Choice::Queue(queue.clone());
        self
    }

    /// Sends to the queue that Java's `SelectMessageQueueByHash` chooses for `key`. That is the same
    /// one for as long as the topic's queues stay the same.
    pub fn by_hash(mut self, key: impl JavaHash) -> Self {
        self.order.choice = Choice::Hash(key.java_hash());
        self
    }

    /// Sends to the queue whose index `selector` returns.
    pub fn by_selector(
        mut self,
        selector: impl FnOnce(&[MessageQueue], &Message<'_>) -> usize + Send + 'static,
    ) -> Self {
        self.order.choice = Choice::Selector(Box::new(selector));
        self
    }

    /// Replaces the producer's limit on all attempts together.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.order.timeout = timeout;
        self
    }

    /// Blocks until a broker has taken the message, or the attempts are over.
    ///
    /// # Errors
    /// [`ClientError::may_be_stored`] says whether sending again could make a duplicate.
    #[inline(always)]
    pub fn wait(mut self) -> Result<SendResult, ClientError> {
        self.wait_in_place()
    }

    /// A message is large enough for each move of it to show in a profile.
    fn wait_in_place(&mut self) -> Result<SendResult, ClientError> {
        if let Some(begun) = &mut self.begun {
            return time::wait(begun);
        }
        self.producer.check_running()?;
        let timeout = self.order.timeout;
        let (messages, choice, kind) = self.order.prepare(self.producer)?;
        let plan = Plan::new(kind, Style::Blocking, timeout);
        time::wait(self.producer.sender().send(messages, choice, plan))
    }

    /// Sends without asking for an answer, so the message may be refused or lost unnoticed. The call
    /// waits only for the topic's route.
    pub fn oneway(self) -> Pending<'a, ()> {
        let Self { producer, mut order, .. } = self;
        Pending::new(move |style| async move {
            producer.check_running()?;
            let (messages, choice, kind) = order.prepare(producer)?;
            producer.sender().send_oneway(messages, choice, kind, style).await
        })
    }

    /// Sends in the background, and calls `callback` exactly once. The send keeps the producer
    /// running until then. A client's callbacks run one at a time, so none may wait for another.
    /// If the producer is shut down or has too many of them, the callback runs before this returns.
    pub fn callback(self, callback: impl FnOnce(Result<SendResult, ClientError>) + Send + 'static) {
        self.producer.send_in_background(self.order.into_owned(), Box::new(callback));
    }
}

impl<'a> Order<'a> {
    pub async fn send(&mut self, producer: &Producer) -> Result<SendResult, ClientError> {
        let timeout = self.timeout;
        let (messages, choice, kind) = self.prepare(producer)?;
        producer.sender().send(messages, choice, Plan::new(kind, Style::Async, timeout)).await
    }

    #[inline]
    fn prepare(
        &mut self,
        producer: &Producer,
    ) -> Result<(&mut [Message<'a>], Choice, Kind), ClientError> {
        let (messages, kind) = match &mut self.payload {
            Payload::One(message) => (slice::from_mut(message), Kind::Single),
            Payload::Batch(messages) => (&mut messages[..], Kind::Batch),
        };
        producer.sender().check(messages, kind == Kind::Batch)?;
        producer.sender().add_namespace(messages);
        Ok((messages, mem::take(&mut self.choice), kind))
    }

    fn into_owned(self) -> Order<'static> {
        let payload = match self.payload {
            Payload::One(message) => Payload::One(message.into_owned()),
            Payload::Batch(all) => {
                Payload::Batch(all.into_iter().map(Message::into_owned).collect())
            }
        };
        Order { payload, choice: self.choice, timeout: self.timeout }
    }

    fn take(&mut self) -> Self {
        let payload = mem::replace(&mut self.payload, Payload::Batch(Vec::new()));
        Self { payload, choice: mem::take(&mut self.choice), timeout: self.timeout }
    }
}

impl Future for Sending<'_> {
    type Output = Result<SendResult, ClientError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { producer, order, begun } = self.get_mut();
        let begun = begun.get_or_insert_with(|| {
            let (producer, mut order) = (*producer, order.take());
            Box::pin(async move {
                producer.check_running()?;
                order.send(producer).await
            })
        });
        begun.as_mut().poll(context)
    }
}

impl fmt::Debug for Sending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").field("producer", self.producer).finish_non_exhaustive()
    }
}
