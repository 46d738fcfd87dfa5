//! Sending messages.

mod attempts;
mod builder;
mod callback;
mod choice;
mod hook;
mod latency;
mod prepare;
mod request;
mod result;
mod sending;
mod transaction;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;

pub use builder::ProducerBuilder;
pub(super) use builder::Settings;
pub use choice::JavaHash;
pub use hook::{SendContext, SendHook, SendMode, TransactionContext};
pub(super) use request::Requests;
pub use result::SendResult;
pub use sending::Sending;
pub use transaction::{Transaction, TransactionResult};

use self::attempts::Sender;
use self::sending::Payload;
use super::instance::{Instance, ProducerRole, Registration};
use super::{Client, ClientError, MessageQueue, Pending, ServiceState};
use crate::message::Message;
use crate::protocol::Request;

/// Sends messages. [`Client::producer`] starts one; clones share it, and it shuts down when the last
/// is dropped.
///
/// ```
/// use pocketmq::Message;
///
/// # let dir = tempfile::tempdir()?;
/// # let broker = pocketmq::BrokerOptions::new().topic("orders", 1).open(&dir)?;
/// # let client = pocketmq::client::Client::new(pocketmq::Loopback::new([broker]));
/// let producer = client.producer("shop").start()?;
/// let sent = producer.send(Message::new("orders", "tea").key("order-17")).wait()?; // or .await
/// println!("{} lies at offset {} of {}", sent.id, sent.queue_offset, sent.queue);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Producer(Arc<Shared>);

struct Shared {
    role: Arc<ProducerRole>,
    registration: Registration,
    /// Sends whose callback has yet to run.
    unreported: Arc<AtomicUsize>,
    is_shut_down: AtomicBool,
    /// Last, so that the group is left before the client stops.
    client: Client,
}

impl Producer {
    /// Sends one message, once the returned value is awaited or waited for.
    ///
    /// # Errors
    /// If the message breaks a rule, the topic has no route, or no broker has taken it when the
    /// attempts or the time are over. [`ClientError::may_be_stored`] says whether sending again
    /// could make a duplicate.
    #[inline(always)]
    pub fn send<'a>(&'a self, message: Message<'a>) -> Sending<'a> {
        Sending::new(self, Payload::One(message))
    }

    /// Sends messages in one request, to lie one after another in one queue. They must share a
    /// topic, and none may be delayed. They are not compressed.
    ///
    /// # Errors
    /// As [`Producer::send`], and if the messages cannot share a batch.
    pub fn send_batch<'a>(
        &'a self,
        messages: impl IntoIterator<Item = Message<'a>>,
    ) -> Sending<'a> {
        Sending::new(self, Payload::Batch(messages.into_iter().collect()))
    }

    /// The queues that a message for `topic` can go to, in the order that selectors see.
    ///
    /// # Errors
    /// If the topic has no route, or no name server can be reached.
    pub fn queues<'a>(&'a self, topic: &'a str) -> Pending<'a, Vec<MessageQueue>> {
        Pending::new(move |style| async move {
            self.check_running()?;
            let topic = self.instance().namespace.wrap(topic);
            Ok(self.sender().route(&topic, style).await?.writable.clone())
        })
    }

    /// Withdraws a delayed message that is not yet due, by its [`SendResult::recall_handle`], and
    /// returns its id.
    ///
    /// # Errors
    /// [`NotWaiting`](super::ErrorKind::NotWaiting) if it has been delivered or recalled already,
    /// and if the handle is not valid or its broker cannot be reached.
    pub fn recall<'a>(&'a self, topic: &'a str, handle: &'a str) -> Pending<'a, String> {
        Pending::new(move |style| async move {
            self.check_running()?;
            let broker = broker_of(handle).ok_or_else(|| {
                ClientError::invalid(format!("{handle:?} is not a recall handle"))
            })?;
            let (instance, settings) = (self.instance(), &self.0.role.settings);
            let topic = instance.namespace.wrap(topic).into_owned();
            let address = self.sender().master(&broker, &topic, style).await?;
            let request =
                Request::Recall { group: settings.group.clone(), topic, handle: handle.into() };
            Ok(instance.caller.call(&address, &request, settings.timeout, style).await?)
        })
    }

    /// Where the producer is in its life.
    pub fn state(&self) -> ServiceState {
        if self.0.is_shut_down.load(SeqCst) {
            ServiceState::Shutdown
        } else {
            self.0.client.state()
        }
    }

    /// Stops this producer and its clones, and frees its group's name. Sends under way go on.
    pub fn shutdown(&self) {
        self.0.is_shut_down.store(true, SeqCst);
        self.0.registration.leave_now();
    }

    #[inline]
    fn check_running(&self) -> Result<(), ClientError> {
        if self.0.is_shut_down.load(SeqCst) {
            return Err(ClientError::closed("producer"));
        }
        self.instance().check_open()
    }

    #[inline]
    fn instance(&self) -> &Arc<Instance> {
        self.0.client.instance()
    }

    #[inline]
    fn sender(&self) -> Sender<'_> {
        Sender { instance: self.instance(), settings: &self.0.role.settings }
    }
}

/// A handle is the base64 of `v1 <topic> <broker> <due time> <id>`.
fn broker_of(recall_handle: &str) -> Option<String> {
    let text = String::from_utf8(URL_SAFE.decode(recall_handle).ok()?).ok()?;
    text.strip_prefix("v1 ")?.split(' ').nth(1).map(str::to_owned)
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("group", &self.0.role.settings.group)
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
