//! The front door: a directory, and a handle that sends and consumes.

mod options;

use std::fmt;
use std::path::Path;
use std::time::Duration;

pub use options::Options;

use crate::broker::{Broker, BrokerOpenError};
use crate::client::{
    Client, ClientError, ClientOptions, ErrorKind, Pending, Producer, SendResult, SendStatus,
    Sending, SimpleConsumerBuilder,
};
use crate::inspect::{self, CopyReport, InspectError};
use crate::loopback::Loopback;
use crate::message::Message;
use crate::protocol::{BrokerStats, Style};
#[cfg(feature = "net")]
use crate::server::{ListenError, ListenOptions, Listener};
use crate::store::{MessageStore, RecoveryReport, WriteError};
use crate::time;

/// A durable job queue in one directory. Topics and groups come into being when they are first used.
///
/// Clones share it. The directory is closed by [`PocketMq::close`], or else when the last handle,
/// consumer and job is dropped, which blocks for a sync.
///
/// ```
/// use pocketmq::{Message, PocketMq};
///
/// # let dir = tempfile::tempdir()?;
/// let mq = PocketMq::open(&dir)?;
/// mq.send(Message::new("email", "welcome")).wait()?; // or .await
/// let job = mq.consumer("mailer", "email").open()?.recv().wait()?;
/// assert_eq!(job.text()?, "welcome");
/// job.ack().wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct PocketMq {
    producer: Producer,
    client: Client,
    loopback: Loopback,
    broker: Broker,
}

impl PocketMq {
    /// Opens `dir` with the default [`Options`], creating or recovering it as needed.
    ///
    /// # Errors
    /// See [`BrokerOpenError`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, BrokerOpenError> {
        Options::new().open(dir)
    }

    fn around(broker: Broker) -> Self {
        Self::over(Loopback::new([broker.clone()]), broker, ClientOptions::new())
    }

    /// A handle with a client of its own. `broker` is one of the loopback's.
    pub(crate) fn over(loopback: Loopback, broker: Broker, options: ClientOptions) -> Self {
        // Without a timeout no timer runs, and a blocked caller can lead its own sync.
        let options = options.event_driven().call_timeout(Duration::MAX);
        let client = options.build(loopback.clone());
        let producer = client.producer("pocketmq").timeout(Duration::MAX).retries(0);
        let producer = producer.no_compression().start().expect("these settings are valid");
        Self { producer, client, loopback, broker }
    }

    /// A fixture's restart puts another broker in the place of this handle's.
    fn latest_broker(&self) -> Broker {
        self.loopback.cluster().broker(self.broker.name()).unwrap_or_else(|| self.broker.clone())
    }

    /// Sends a message. In the default flush mode, success means that it is on disk.
    ///
    /// # Errors
    /// [`ClientError::kind`] tells the causes apart, and [`ClientError::may_be_stored`] says whether
    /// sending again could make a duplicate. So may dropping the call half way.
    pub fn send<'a>(&'a self, message: Message<'a>) -> Pending<'a, SendResult> {
        Pending::new(move |style| confirm(self.producer.send(message), style))
    }

    /// Sends messages with one sync. They must share a topic and any message group, and none may
    /// be delayed. If one is refused, all are; a crash may keep the first few.
    ///
    /// # Errors
    /// As [`PocketMq::send`].
    pub fn send_batch<'a>(
        &'a self,
        messages: impl IntoIterator<Item = Message<'a>>,
    ) -> Pending<'a, SendResult> {
        let sending = self.producer.send_batch(messages);
        Pending::new(move |style| confirm(sending, style))
    }

    /// Withdraws a delayed message by its [`SendResult::recall_handle`], and returns its id.
    ///
    /// # Errors
    /// [`ErrorKind::NotWaiting`] if it has been delivered or recalled already.
    pub fn recall<'a>(&'a self, topic: &'a str, handle: &'a str) -> Pending<'a, String> {
        self.producer.recall(topic, handle)
    }

    /// Prepares a consumer that takes `topic`'s messages as jobs. Each group gets every message.
    pub fn consumer(&self, group: &str, topic: &str) -> SimpleConsumerBuilder {
        self.client.simple_consumer(group, topic)
    }

    /// Each group's backlog, jobs in flight, delayed jobs, dead letters and oldest age.
    pub fn stats(&self) -> BrokerStats {
        self.latest_broker().stats()
    }

    /// What opening found and repaired in the store. [`Broker::report`] has the broker's part.
    pub fn recovery_report(&self) -> &RecoveryReport {
        self.store().recovery_report()
    }

    /// Copies the directory to `out` while work goes on. The copy opens like any other, with every
    /// send and ack that had succeeded before the call.
    ///
    /// # Errors
    /// As [`Inspector::backup`](inspect::Inspector::backup).
    pub fn backup(&self, out: impl AsRef<Path>) -> Pending<'static, CopyReport, InspectError> {
        let broker = self.latest_broker();
        let dir = broker.store().directory();
        let (disk, dir, out) = (dir.disk.clone(), dir.root.clone(), out.as_ref().to_owned());
        aside(move || inspect::open_on(disk, dir)?.backup(out))
    }

    /// The store, in which messages can be found by key or id.
    pub fn store(&self) -> &MessageStore {
        self.broker.store()
    }

    /// The broker.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// The client, which starts RocketMQ's other kinds of producer and consumer.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The transport for further clients.
    pub fn loopback(&self) -> &Loopback {
        &self.loopback
    }

    /// Serves the same directory on TCP ports too, for RocketMQ's clients in any language. The
    /// listener keeps the directory open until it is dropped, or [`PocketMq::close`] is called.
    ///
    /// # Errors
    /// See [`ListenError`].
    #[cfg(feature = "net")]
    pub fn listen(&self, options: ListenOptions) -> Result<Listener, ListenError> {
        self.loopback.listen(options)
    }

    /// Syncs everything and closes the directory, for every clone and consumer too. Their calls end
    /// with [`ErrorKind::Closed`]. Jobs that are still on lease come again after the next open.
    ///
    /// # Errors
    /// If the last writes fail. The next open then recovers as after a crash.
    pub fn close(&self) -> Pending<'static, (), WriteError> {
        let (client, broker) = (self.client.clone(), self.latest_broker());
        aside(move || {
            client.shutdown();
            broker.close()
        })
    }
}

/// Makes success mean stored, and has each failure say whether the message may be.
async fn confirm(sending: Sending<'_>, style: Style) -> Result<SendResult, ClientError> {
    let outcome = if style == Style::Blocking { sending.wait() } else { sending.await };
    let outcome = outcome.and_then(|sent| match sent.status {
        SendStatus::FlushTimeout => {
            let text = "the sync did not finish within the flush timeout";
            Err(ClientError::new(ErrorKind::Timeout, text).or_stored(true))
        }
        _ => Ok(sent),
    });
    outcome.map_err(ClientError::of_send)
}

/// Work that blocks. If it is awaited, it gets a thread of its own.
fn aside<T: Send + 'static, E: Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Pending<'static, T, E> {
    Pending::new(move |style| async move {
        if style == Style::Blocking { work() } else { time::on_own_thread(work).await }
    })
}

impl fmt::Debug for PocketMq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PocketMq").field("store", self.store()).finish_non_exhaustive()
    }
}
