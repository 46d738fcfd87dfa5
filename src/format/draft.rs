//! Writing a commit log record.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use bytes::BufMut;

use super::checksum::trailer_for;
use super::id::encode_host;
use super::layout::{MAX_SHORT_LEN, MAX_V1_TOPIC_LEN};
use super::properties::ITEM_END;
use super::{
    EncodeError, Field, Layout, LogPosition, MAGIC_V1, MAGIC_V2, QueueOffset, Record, SysFlag,
    TRAILER_LEN, Timestamp, masked_crc,
};

/// The fields of a record, ready to be encoded. It checks only what the format cannot hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordDraft<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The queue's number within the topic.
    pub queue: u32,
    /// The message's place in its queue.
    pub queue_offset: QueueOffset,
    /// Where the record starts in the log.
    pub position: LogPosition,
    /// The application's own flag.
    pub flag: i32,
    /// The two IPv6 bits are ignored: they follow from the hosts.
    pub sys_flag: SysFlag,
    /// When the producer made the message.
    pub born_time: Timestamp,
    /// The producer's address.
    pub born_host: SocketAddr,
    /// When the message was stored.
    pub store_time: Timestamp,
    /// The broker's address.
    pub store_host: SocketAddr,
    /// How often the message was delivered before.
    pub reconsume_times: i32,
    /// The position of the half message that this one commits.
    pub prepared_position: LogPosition,
    /// The payload, as it is stored.
    pub body: &'a [u8],
    /// Encoded properties, without a trailer.
    pub properties: &'a [u8],
    /// Whether to end the properties with the `__CRC32#` trailer.
    pub trailer: bool,
}

impl<'a> RecordDraft<'a> {
    /// The host that is stored where none is given: RocketMQ's broker port on loopback.
    pub const DEFAULT_HOST: SocketAddr =
        SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 10911));

    /// A record with a trailer, default hosts, and zero in every number.
    pub fn new(topic: &'a str, body: &'a [u8]) -> Self {
        Self {
            topic,
            queue: 0,
            queue_offset: QueueOffset(0),
            position: LogPosition(0),
            flag: 0,
            sys_flag: SysFlag(0),
            born_time: Timestamp(0),
            born_host: Self::DEFAULT_HOST,
            store_time: Timestamp(0),
            store_host: Self::DEFAULT_HOST,
            reconsume_times: 0,
            prepared_position: LogPosition(0),
            body,
            properties: &[],
            trailer: true,
        }
    }

    /// The layout that the record will have.
    ///
    /// # Errors
    /// If the body, topic or properties are too long for their length fields.
    #[inline]
    pub fn layout(&self) -> Result<Layout, EncodeError> {
        self.layout_with(
            self.properties.len() + usize::from(self.trailer && self.needs_separator()),
        )
    }

    /// The layout if the properties before the trailer had this length.
    #[inline(always)]
    pub(crate) fn layout_with(&self, properties_len: usize) -> Result<Layout, EncodeError> {
        let within = |field: Field, len: usize, limit: usize| {
            if len <= limit { Ok(len) } else { Err(EncodeError { field, len, limit }) }
        };
        let properties_len = properties_len + if self.trailer { TRAILER_LEN } else { 0 };
        // Leaves room for the other fields within a total size that Java reads as signed.
        let max_body_len = i32::MAX as usize - 3 * MAX_SHORT_LEN;
        Ok(Layout {
            born_v6: self.born_host.is_ipv6(),
            store_v6: self.store_host.is_ipv6(),
            long_topic: self.topic.len() > MAX_V1_TOPIC_LEN,
            body_len: within(Field::BodyLength, self.body.len(), max_body_len)? as u32,
            topic_len: within(Field::TopicLength, self.topic.len(), MAX_SHORT_LEN)? as u16,
            properties_len: within(Field::PropertiesLength, properties_len, MAX_SHORT_LEN)? as u16,
        })
    }

    /// Appends the record to `out`, and returns its size.
    ///
    /// # Errors
    /// As [`RecordDraft::layout`]; `out` is then unchanged.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<u32, EncodeError> {
        let layout = self.layout()?;
        let start = out.len();
        out.resize(start + layout.size(), 0);
        self.encode_into(&mut out[start..], layout, masked_crc(self.body), |room| {
            let (properties, separator) = room.split_at_mut(self.properties.len());
            properties.copy_from_slice(self.properties);
            separator.fill(ITEM_END);
        });
        Ok(layout.size() as u32)
    }

    /// Fills `record`, which has the size of `layout`. The properties before the trailer are left to
    /// `fill_properties`.
    #[inline(always)]
    pub(crate) fn encode_into(
        &self,
        record: &mut [u8],
        layout: Layout,
        body_crc: u32,
        fill_properties: impl FnOnce(&mut [u8]),
    ) {
        let mut rest = if layout.born_v6 || layout.store_v6 {
            self.encode_header(record, layout, body_crc)
        } else {
            // The same, but here the compiler knows each field's place.
            self.encode_header(
                record,
                Layout { born_v6: false, store_v6: false, ..layout },
                body_crc,
            )
        };
        rest.put_slice(self.body);
        if layout.long_topic {
            rest.put_u16(layout.topic_len);
        } else {
            rest.put_u8(layout.topic_len as u8);
        }
        rest.put_slice(self.topic.as_bytes());
        rest.put_u16(layout.properties_len);
        let properties_len = rest.len() - if self.trailer { TRAILER_LEN } else { 0 };
        fill_properties(&mut rest[..properties_len]);
        if self.trailer
            && let Some((covered, trailer)) = record.split_last_chunk_mut()
        {
            *trailer = trailer_for(covered);
        }
    }

    /// Fills in the fields before the body, and returns the rest of `record`.
    #[inline(always)]
    fn encode_header<'r>(
        &self,
        record: &'r mut [u8],
        layout: Layout,
        body_crc: u32,
    ) -> &'r mut [u8] {
        let mut sys_flag = self.sys_flag.0 & !(SysFlag::BORN_HOST_V6 | SysFlag::STORE_HOST_V6);
        sys_flag |= if layout.born_v6 { SysFlag::BORN_HOST_V6 } else { 0 };
        sys_flag |= if layout.store_v6 { SysFlag::STORE_HOST_V6 } else { 0 };
        let magic = if layout.long_topic { MAGIC_V2 } else { MAGIC_V1 };

        let at = |field: Field| layout.range(field);
        let (header, rest) = record.split_at_mut(at(Field::Body).start);
        header[at(Field::TotalSize)].copy_from_slice(&(layout.size() as u32).to_be_bytes());
        header[at(Field::Magic)].copy_from_slice(&magic.to_be_bytes());
        header[at(Field::BodyCrc)].copy_from_slice(&body_crc.to_be_bytes());
        header[at(Field::Queue)].copy_from_slice(&self.queue.to_be_bytes());
        header[at(Field::Flag)].copy_from_slice(&self.flag.to_be_bytes());
        header[at(Field::QueueOffset)].copy_from_slice(&self.queue_offset.0.to_be_bytes());
        header[at(Field::Position)].copy_from_slice(&self.position.0.to_be_bytes());
        header[at(Field::SysFlag)].copy_from_slice(&sys_flag.to_be_bytes());
        header[at(Field::BornTime)].copy_from_slice(&self.born_time.0.to_be_bytes());
        encode_host(self.born_host, &mut header[at(Field::BornHost)]);
        header[at(Field::StoreTime)].copy_from_slice(&self.store_time.0.to_be_bytes());
        encode_host(self.store_host, &mut header[at(Field::StoreHost)]);
        header[at(Field::ReconsumeTimes)].copy_from_slice(&self.reconsume_times.to_be_bytes());
        header[at(Field::PreparedPosition)]
            .copy_from_slice(&self.prepared_position.0.to_be_bytes());
        header[at(Field::BodyLength)].copy_from_slice(&layout.body_len.to_be_bytes());
        rest
    }

    #[inline]
    fn needs_separator(&self) -> bool {
        self.properties.last().is_some_and(|&byte| byte != ITEM_END)
    }
}

/// The same record again. A trailer that it has stays among the properties as it is.
impl<'a, B: AsRef<[u8]>> From<&'a Record<B>> for RecordDraft<'a> {
    fn from(record: &'a Record<B>) -> Self {
        Self {
            topic: record.topic(),
            queue: record.queue(),
            queue_offset: record.queue_offset(),
            position: record.position(),
            flag: record.flag(),
            sys_flag: record.sys_flag(),
            born_time: record.born_time(),
            born_host: record.born_host(),
            store_time: record.store_time(),
            store_host: record.store_host(),
            reconsume_times: record.reconsume_times(),
            prepared_position: record.prepared_position(),
            body: record.body(),
            properties: record.field(Field::Properties),
            trailer: false,
        }
    }
}
