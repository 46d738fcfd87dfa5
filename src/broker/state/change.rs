//! The changes to a broker's state, in the form in which they are stored: a line of JSON each.
//!
//! Names and field orders here are part of the stored format. Applying a change twice is the same
//! as applying it once, so a snapshot is simply the changes that make the state from nothing.

use serde::{Deserialize, Serialize};

use super::{Half, Lease};
use crate::format::{LogPosition, QueueOffset, Record, Timestamp};
use crate::protocol::{GroupConfig, RequestMode, TopicConfig};
use crate::store::Receipt;

/// The application flag of the state topic's records.
pub(in crate::broker) const VERSION: i32 = 1;

/// One of the queues that a group reads a topic through: a queue's number, or [`RETRY_LANE`].
pub(in crate::broker) type Lane = u32;
/// The one queue of the topic `%RETRY%<group>+<topic>`.
pub(in crate::broker) const RETRY_LANE: Lane = u32::MAX;

type Group = String;
type Topic = String;

/// Where a record lies, and its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::broker) struct Place(pub LogPosition, pub u32);

impl From<&Receipt> for Place {
    fn from(receipt: &Receipt) -> Self {
        Self(receipt.position, receipt.size)
    }
}

impl<B: AsRef<[u8]>> From<&Record<B>> for Place {
    fn from(record: &Record<B>) -> Self {
        Self(record.position(), record.size())
    }
}

/// Where a variant has an `Option<Place>`, `None` is the record that carries the change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::broker) enum Change {
    Topic(TopicConfig),
    /// The topic is gone, with its readers and the messages that wait for it.
    NoTopic(Topic),
    /// The queue's messages before this offset belong to a deleted topic.
    Hide(Topic, u32, QueueOffset),
    Group(GroupConfig),
    NoGroup(Group),
    /// A name server's namespace, key and value.
    Setting(String, String, String),

    /// The group reads the topic, and with `true` has taken leases on it.
    Reader(Group, Topic, bool),
    Mode(Group, Topic, RequestMode),
    /// All before this offset is consumed, and nothing after it.
    Offset(Group, Topic, Lane, QueueOffset),
    /// The lane's offset was reset, and the group's members may not know. The next offset or lease
    /// in the lane shows that they do.
    Reset(Group, Topic, Lane),
    /// This many messages from the offset on are consumed.
    Done(Group, Topic, Lane, QueueOffset, u64),
    Lease(Group, Topic, Lane, QueueOffset, Lease),

    /// A message waits to be put in the topic at that time.
    Delay(Topic, Timestamp, Option<Place>),
    NoDelay(Topic, Timestamp, LogPosition),
    /// A transaction is open. It is known by the position and offset of its first half message.
    Half(Option<(LogPosition, QueueOffset)>, Half, Option<Place>),
    NoHalf(LogPosition),
    /// A dead letter or abandoned half lies in the first topic, and came from the second.
    Dead(Topic, Topic, Option<Place>),
    NoDead(Topic, Topic, LogPosition),

    /// The records before this one in its queue, this many, are a whole snapshot.
    SnapshotEnd(u64),
}

impl Change {
    /// Appends the change to `text`, as a line of its own.
    pub fn encode(&self, text: &mut Vec<u8>) {
        if !text.is_empty() {
            text.push(b'\n');
        }
        serde_json::to_writer(text, self).expect("a change has only text keys");
    }

    pub fn decode_all(text: &[u8]) -> impl DoubleEndedIterator<Item = Option<Self>> {
        text.split(|&byte| byte == b'\n').map(|line| serde_json::from_slice(line).ok())
    }
}
