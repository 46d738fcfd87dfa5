//! Making one message out of another, or out of a stored record.

use std::borrow::Cow;
use std::collections::HashSet;

use super::Message;
use crate::format::Record;
use crate::format::properties::{self, Properties};

const FEW_PROPERTIES: usize = 32;

impl<'a> Message<'a> {
    /// The same message, owning all of its parts.
    pub fn into_owned(self) -> Message<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        Message {
            topic: own(self.topic),
            body: self.body.into_owned().into(),
            tag: self.tag.map(own),
            id: self.id.map(own),
            keys: self.keys.iter().map(|key| key.to_string().into()).collect(),
            properties: self
                .properties
                .into_iter()
                .map(|(name, value)| (own(name), own(value)))
                .collect(),
            queue: self.queue,
            flag: self.flag,
            sys_flag: self.sys_flag,
            born_time: self.born_time,
            born_host: self.born_host,
            reconsume_times: self.reconsume_times,
            prepared_position: self.prepared_position,
            essential: self.essential,
        }
    }

    /// A copy that borrows the text and the body.
    #[inline(always)]
    pub(crate) fn borrowed(&self) -> Message<'_> {
        fn lend(text: &impl AsRef<str>) -> Cow<'_, str> {
            Cow::Borrowed(text.as_ref())
        }
        Message {
            topic: lend(&self.topic),
            body: Cow::Borrowed(&self.body),
            tag: self.tag.as_ref().map(lend),
            id: self.id.as_ref().map(lend),
            keys: self.keys.iter().map(lend).collect(),
            properties: self
                .properties
                .iter()
                .map(|(name, value)| (lend(name), lend(value)))
                .collect(),
            ..*self
        }
    }

    /// The message that a record holds, ready to be stored again.
    pub(crate) fn from_record<B: AsRef<[u8]>>(record: &'a Record<B>) -> Self {
        Self::new(record.topic(), record.body())
            .queue(record.queue())
            .flag(record.flag())
            .sys_flag(record.sys_flag())
            .born_time(record.born_time())
            .born_host(record.born_host())
            .reconsume_times(record.reconsume_times())
            .prepared_position(record.prepared_position())
            .with_encoded(record.properties())
    }

    /// Takes the tag, keys, id and properties from their encoded form. What describes a stored
    /// record and not its message is left out.
    pub(crate) fn with_encoded(self, encoded: Properties<'a>) -> Self {
        let mut message = encoded.iter().fold(self, |mut message, (name, value)| match name {
            properties::TAGS => message.tag(value),
            properties::UNIQ_KEY => message.id(value),
            properties::KEYS | properties::CRC32 | properties::STATE_CHANGE => message,
            // `property` looks through all earlier ones, and a peer can send thousands.
            _ if message.properties.len() >= FEW_PROPERTIES => {
                message.properties.push((name.into(), value.into()));
                message
            }
            _ => message.property(name, value),
        });
        if message.properties.len() > FEW_PROPERTIES {
            let mut seen = HashSet::new();
            message.properties.reverse();
            message.properties.retain(|(name, _)| seen.insert(name.clone()));
            message.properties.reverse();
        }
        encoded.keys().fold(message, Self::key)
    }

    /// Removes these properties.
    #[inline]
    pub(crate) fn without(mut self, names: &[&str]) -> Self {
        self.properties.retain(|(name, _)| !names.contains(&&**name));
        self
    }
}
