//! A message on its way into a store or to a broker, and the rules that it must meet.

#[cfg(feature = "client")]
mod copy;
#[cfg(feature = "client")]
mod delivery;
mod keys;
pub(crate) mod refusal;

use std::borrow::Cow;
use std::net::SocketAddr;

use bytes::BufMut;

pub use refusal::{MAX_BATCH_BYTES, MAX_BODY_BYTES, Refusal};

use crate::format::properties::{self, ITEM_END, NAME_END, put_item};
use crate::format::{LogPosition, RecordDraft, SysFlag, Timestamp};
use keys::Keys;

/// A message to put or send. It borrows or owns its parts, so a common one needs no allocation.
///
/// Nothing is checked until it is put; see [`crate::Refusal`] for the rules.
///
/// ```
/// use pocketmq::Message;
///
/// let message = Message::new("orders", r#"{"coffees": 2}"#)
///     .queue(3)
///     .tag("paid")
///     .key("order-17")
///     .key("customer-4")
///     .property("region", "north");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Message<'a> {
    /// The topic that it is for.
    pub topic: Cow<'a, str>,
    /// The queue within the topic. A producer chooses it anew.
    pub queue: u32,
    /// The payload.
    pub body: Cow<'a, [u8]>,
    /// What a [`crate::Filter`] selects it by.
    pub tag: Option<Cow<'a, str>>,
    /// Its `UNIQ_KEY`. A producer makes one if there is none.
    pub id: Option<Cow<'a, str>>,
    keys: Keys<'a>,
    pub(crate) properties: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub(crate) flag: i32,
    pub(crate) sys_flag: SysFlag,
    pub(crate) born_time: Option<Timestamp>,
    pub(crate) born_host: Option<SocketAddr>,
    pub(crate) reconsume_times: i32,
    pub(crate) prepared_position: LogPosition,
    pub(crate) essential: bool,
}

impl<'a> Message<'a> {
    /// A message for queue 0 of `topic`. The body is text or bytes. A store takes an empty one, but
    /// a broker does not.
    #[inline(always)]
    pub fn new(topic: impl Into<Cow<'a, str>>, body: impl Into<Body<'a>>) -> Self {
        Self {
            topic: topic.into(),
            queue: 0,
            body: body.into().0,
            tag: None,
            id: None,
            keys: Keys::None,
            properties: Vec::new(),
            flag: 0,
            sys_flag: SysFlag(0),
            born_time: None,
            born_host: None,
            reconsume_times: 0,
            prepared_position: LogPosition(0),
            essential: false,
        }
    }

    /// Chooses the queue for a put to a [`crate::MessageStore`]. Order is kept within a queue.
    ///
    /// A send ignores this, and chooses its own. To keep sent messages in order, give them a
    /// `message_group`.
    #[inline(always)]
    pub fn queue(self, queue: u32) -> Self {
        Self { queue, ..self }
    }

    /// Sets the tag that a [`crate::Filter`] selects by. An empty tag is no tag.
    #[inline(always)]
    pub fn tag(self, tag: impl Into<Cow<'a, str>>) -> Self {
        Self { tag: Some(tag.into()).filter(|tag| !tag.is_empty()), ..self }
    }

    /// Adds a key that [`crate::MessageStore::query_by_key`] finds the message by.
    #[inline(always)]
    pub fn key(self, key: impl Into<Cow<'a, str>>) -> Self {
        Self { keys: self.keys.with(key.into()), ..self }
    }

    /// Sets the id (`UNIQ_KEY`) that [`crate::MessageStore::get_by_id`] finds the message by.
    /// [`crate::format::IdGenerator`] makes ids as RocketMQ's clients do.
    pub fn id(mut self, id: impl Into<Cow<'a, str>>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets a property, replacing an earlier one of that name.
    pub fn property(
        mut self,
        name: impl Into<Cow<'a, str>>,
        value: impl Into<Cow<'a, str>>,
    ) -> Self {
        let name = name.into();
        self.properties.retain(|(earlier, _)| *earlier != name);
        self.properties.push((name, value.into()));
        self
    }

    /// Sets the application's own flag, which the store only keeps.
    pub fn flag(mut self, flag: i32) -> Self {
        self.flag = flag;
        self
    }

    /// Sets the system flag, to say that the body is already compressed or is part of a
    /// transaction.
    pub fn sys_flag(mut self, sys_flag: SysFlag) -> Self {
        self.sys_flag = sys_flag;
        self
    }

    /// Says when the message was made. The default is its store time.
    pub fn born_time(mut self, time: Timestamp) -> Self {
        self.born_time = Some(time);
        self
    }

    /// Says where the message was made. The default is the store's host.
    pub fn born_host(mut self, host: SocketAddr) -> Self {
        self.born_host = Some(host);
        self
    }

    /// Says how often the message was delivered before.
    pub fn reconsume_times(mut self, times: i32) -> Self {
        self.reconsume_times = times;
        self
    }

    /// Names the half message that this one commits.
    pub fn prepared_position(mut self, position: LogPosition) -> Self {
        self.prepared_position = position;
        self
    }

    /// Lets the message use the space that the store keeps back for when it is full. This is for
    /// small records that lead to space being freed, such as acknowledgements.
    pub fn essential(mut self) -> Self {
        self.essential = true;
        self
    }

    /// Compresses the body, unless it is compressed already. Readers get it back from
    /// [`crate::format::Record::decompressed_body`].
    #[cfg(feature = "compression")]
    pub fn compress(mut self, codec: crate::format::Codec) -> Self {
        // An oversized body stays as it is, so that the put refuses it as RocketMQ's clients do.
        if !self.sys_flag.has(SysFlag::COMPRESSED) && self.body.len() <= MAX_BODY_BYTES {
            self.body = codec.compress(&self.body).into();
            self.sys_flag = self.sys_flag.with_codec(codec);
        }
        self
    }

    /// The value that [`Message::property`] gave `name`.
    #[inline]
    pub fn value_of(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// The keys that were added.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| &**key)
    }

    /// What the index will hold the message under.
    #[inline]
    pub(crate) fn indexed_keys(&self) -> [&[Cow<'a, str>]; 2] {
        if self.sys_flag.is_indexed() { [self.id.as_slice(), &self.keys] } else { [&[], &[]] }
    }

    /// The number of bytes that [`Message::encode_properties`] appends.
    #[inline(always)]
    pub(crate) fn properties_len(&self) -> usize {
        let item = |name: &str, value: &str| name.len() + value.len() + 2;
        let keys = self.keys().map(|key| key.len() + 1).sum::<usize>();
        let named = self.properties.iter().map(|(name, value)| item(name, value)).sum::<usize>();
        named
            + if keys > 0 { properties::KEYS.len() + 1 + keys } else { 0 }
            + self.tag.as_ref().map_or(0, |tag| item(properties::TAGS, tag))
            + self.id.as_ref().map_or(0, |id| item(properties::UNIQ_KEY, id))
    }

    #[inline(always)]
    pub(crate) fn encode_properties(&self, out: &mut impl BufMut) {
        for (name, value) in &self.properties {
            put_item(name, value, out);
        }
        if let Some(id) = &self.id {
            put_item(properties::UNIQ_KEY, id, out);
        }
        if !self.keys.is_empty() {
            out.put_slice(properties::KEYS.as_bytes());
            for (index, key) in self.keys().enumerate() {
                out.put_u8(if index == 0 { NAME_END } else { b' ' });
                out.put_slice(key.as_bytes());
            }
            out.put_u8(ITEM_END);
        }
        if let Some(tag) = &self.tag {
            put_item(properties::TAGS, tag, out);
        }
    }

    /// The record for this message, before it has properties or a place.
    #[inline(always)]
    pub(crate) fn draft(&self, store_host: SocketAddr, store_time: Timestamp) -> RecordDraft<'_> {
        RecordDraft {
            queue: self.queue,
            flag: self.flag,
            sys_flag: self.sys_flag,
            born_time: self.born_time.unwrap_or(store_time),
            born_host: self.born_host.unwrap_or(store_host),
            store_time,
            store_host,
            reconsume_times: self.reconsume_times,
            prepared_position: self.prepared_position,
            ..RecordDraft::new(&self.topic, &self.body)
        }
    }
}

/// The bytes of a [`Message`], made from borrowed or owned text or bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body<'a>(Cow<'a, [u8]>);

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Body<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(bytes.as_ref().into())
    }
}

impl<'a> From<Cow<'a, [u8]>> for Body<'a> {
    fn from(bytes: Cow<'a, [u8]>) -> Self {
        Self(bytes)
    }
}

impl From<Vec<u8>> for Body<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<String> for Body<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}
