//! A simple consumer's settings.

use std::sync::Arc;
use std::time::Duration;

use super::SimpleConsumer;
use super::source::{Source, check_lease};
use crate::client::{Client, ClientError, Pending};
use crate::filter::Filter;
use crate::format::topic;
use crate::protocol::{PopRequest, check_group};

/// How to open a [`SimpleConsumer`].
///
/// ```
/// use std::time::Duration;
///
/// # let dir = tempfile::tempdir()?;
/// # let broker = pocketmq::BrokerOptions::new().topic("orders", 1).open(&dir)?;
/// # let client = pocketmq::client::Client::new(pocketmq::Loopback::new([broker]));
/// # client.producer("shop").start()?.send(pocketmq::Message::new("orders", "tea")).wait()?;
/// let builder = client.simple_consumer("kitchen", "orders");
/// let jobs = builder.lease(Duration::from_secs(300)).max_attempts(1).open()?;
///
/// jobs.recv().wait()?.retry_after(Duration::ZERO).wait()?; // which was its last attempt
/// assert_eq!(jobs.dead_letters(10).wait()?[0].text()?, "tea");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is opened"]
pub struct SimpleConsumerBuilder {
    client: Client,
    request: PopRequest,
}

impl Client {
    /// Prepares a consumer that takes `topic`'s messages as jobs. Each group gets every message.
    pub fn simple_consumer(&self, group: &str, topic: &str) -> SimpleConsumerBuilder {
        let namespace = &self.instance().namespace;
        let lease = Duration::from_secs(30);
        let request = PopRequest::new(namespace.wrap(group), namespace.wrap(topic), lease);
        SimpleConsumerBuilder { client: self.clone(), request }
    }
}

impl SimpleConsumerBuilder {
    /// Sets how long a worker has for a job before another may get it. The default is 30 s, and
    /// the limit 12 h.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.request.lease = lease;
        self
    }

    /// Makes a job a dead letter once this many deliveries have ended without an ack. The default
    /// is the group's limit, which is 17 unless it was changed.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.request.max_attempts = Some(attempts);
        self
    }

    /// Takes only the messages that `filter` selects. The others count as done for the whole
    /// group, so all of its consumers need the same filter.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.request.filter = filter;
        self
    }

    /// Gives out each queue's jobs in order: the next only once those before it are settled.
    ///
    /// A pocketmq broker does that for each [message group](crate::Message::message_group) without being
    /// asked. Apache RocketMQ keeps a message group in order only with this.
    pub fn ordered(mut self) -> Self {
        self.request.ordered = true;
        self
    }

    /// Joins the group to the topic, so that its messages are kept from now on, and creates either
    /// if the broker may. A new group starts at the oldest message. This blocks for one sync.
    ///
    /// # Errors
    /// If a name or setting is invalid, the topic is missing and cannot be made, or no broker
    /// answers.
    pub fn open(self) -> Result<SimpleConsumer, ClientError> {
        self.open_async().wait()
    }

    /// [`SimpleConsumerBuilder::open`], to be awaited.
    ///
    /// # Errors
    /// As [`SimpleConsumerBuilder::open`].
    pub fn open_async(self) -> Pending<'static, SimpleConsumer> {
        let Self { client, request } = self;
        Pending::new(move |style| async move {
            check_group(&request.group)?;
            topic::check(&request.topic)?;
            check_lease(request.lease)?;
            if request.max_attempts == Some(0) {
                return Err(ClientError::invalid("max_attempts is 0; a job needs at least one"));
            }
            client.instance().start()?;
            let source = Source::new(Arc::clone(client.instance()), request);
            source.subscribe(style).await?;
            Ok(SimpleConsumer { _client: client, source: Arc::new(source) })
        })
    }
}
