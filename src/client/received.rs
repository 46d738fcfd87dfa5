//! A message as listeners, checkers and queries show it.

use std::borrow::Cow;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::namespace::Namespace;
use super::{ClientError, ErrorKind};
use crate::format::{OffsetId, QueueOffset, Record, Timestamp, properties, topic};
use crate::protocol::MessageQueue;

/// A message from a broker. It owns its bytes, and is cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct ReceivedMessage {
    record: Record<Bytes>,
    /// The body, if the record has it compressed.
    expanded: Option<Bytes>,
    pub(super) topic: Arc<str>,
    queue: MessageQueue,
    /// For a record with no `UNIQ_KEY`.
    offset_id: Option<Arc<str>>,
    /// A consumer adds the attempts that no broker has seen.
    pub(crate) reconsume_times: u32,
}

impl ReceivedMessage {
    /// Copies the record, so that the user's message keeps no store locked.
    pub(crate) fn new(
        record: &Record<Bytes>,
        broker: &Arc<str>,
        namespace: &Namespace,
    ) -> Result<Self, ClientError> {
        let expanded = match record.decompressed_body() {
            Ok(Cow::Borrowed(_)) => None,
            Ok(Cow::Owned(body)) => Some(body.into()),
            Err(error) => {
                let text = format!("message {}: {error}", record.offset_id());
                return Err(ClientError::new(ErrorKind::Damaged, text));
            }
        };
        Ok(Self { expanded, ..Self::as_stored(record, broker, namespace) })
    }

    /// With the body left as it is, to send back a message that [`ReceivedMessage::new`] refuses.
    pub(crate) fn as_stored(
        record: &Record<Bytes>,
        broker: &Arc<str>,
        namespace: &Namespace,
    ) -> Self {
        let stored_under: Arc<str> = namespace.strip(record.topic()).into();
        let first_topic = (stored_under.starts_with(topic::RETRY_PREFIX))
            .then(|| record.properties().get(properties::RETRY_TOPIC))
            .flatten();
        Self {
            record: record.detached(),
            expanded: None,
            topic: first_topic.map_or(stored_under.clone(), |first| namespace.strip(first).into()),
            queue: MessageQueue::new(stored_under, broker.clone(), record.queue()),
            offset_id: record.id().is_none().then(|| record.offset_id().to_string().into()),
            reconsume_times: record.reconsume_times().try_into().unwrap_or(0),
        }
    }

    /// The topic that it was sent to, even when it comes again through a retry topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The queue that it lies in, which for a retry is one of the retry topic's.
    pub fn queue(&self) -> &MessageQueue {
        &self.queue
    }

    /// Its place in that queue.
    pub fn queue_offset(&self) -> QueueOffset {
        self.record.queue_offset()
    }

    /// The id that the producer gave it, or else its offset id. It is the same on every delivery.
    pub fn id(&self) -> &str {
        self.record.id().or(self.offset_id.as_deref()).unwrap_or_default()
    }

    /// The id that says where this copy lies.
    pub fn offset_id(&self) -> OffsetId {
        self.record.offset_id()
    }

    /// The body as the application wrote it.
    pub fn body(&self) -> &[u8] {
        self.expanded.as_deref().unwrap_or_else(|| self.record.body())
    }

    /// The body as text.
    ///
    /// # Errors
    /// [`ErrorKind::BadBody`] if it is not UTF-8.
    pub fn text(&self) -> Result<&str, ClientError> {
        str::from_utf8(self.body()).map_err(|error| self.bad_body("text", &error))
    }

    /// The body, read as JSON.
    ///
    /// # Errors
    /// [`ErrorKind::BadBody`] if it is not the JSON of a `T`.
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, ClientError> {
        serde_json::from_slice(self.body())
            .map_err(|error| self.bad_body("the JSON asked for", &error))
    }

    /// Its tag.
    pub fn tag(&self) -> Option<&str> {
        self.record.tag()
    }

    /// Its keys.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.record.keys()
    }

    /// Its [message group](crate::Message::message_group).
    pub fn message_group(&self) -> Option<&str> {
        self.property(properties::MESSAGE_GROUP)
    }

    /// One property, the user's or the system's.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.record.properties().get(name)
    }

    /// The properties that are not RocketMQ's own.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.record.properties().user().filter(|(name, _)| *name != properties::MESSAGE_GROUP)
    }

    /// The application's own flag.
    pub fn flag(&self) -> i32 {
        self.record.flag()
    }

    /// When the producer sent it.
    pub fn born_time(&self) -> Timestamp {
        self.record.born_time()
    }

    /// Where the producer sent it from.
    pub fn born_host(&self) -> SocketAddr {
        self.record.born_host()
    }

    /// When the broker stored this copy.
    pub fn store_time(&self) -> Timestamp {
        self.record.store_time()
    }

    /// How often it was delivered before.
    pub fn reconsume_times(&self) -> u32 {
        self.reconsume_times
    }

    /// The record as the broker stores it.
    pub fn record(&self) -> &Record<Bytes> {
        &self.record
    }

    fn bad_body(&self, wanted: &str, error: &dyn fmt::Display) -> ClientError {
        let text = format!("the body of message {:?} is not {wanted}: {error}", self.id());
        ClientError::new(ErrorKind::BadBody, text)
    }
}

impl fmt::Debug for ReceivedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceivedMessage")
            .field("topic", &self.topic)
            .field("broker", &self.queue.broker)
            .field("reconsume_times", &self.reconsume_times)
            .field("record", &self.record)
            .finish_non_exhaustive()
    }
}
