//! What a broker reports about its topics and groups.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ConsumerInfo, MessageQueue};
use crate::format::{QueueOffset, Timestamp};

/// What one queue holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSpan {
    /// The queue.
    pub queue: MessageQueue,
    /// From its oldest kept message to one past its newest.
    pub bounds: Range<QueueOffset>,
    /// When its newest message was stored.
    pub last_stored: Option<Timestamp>,
}

/// How far a group is in one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueProgress {
    /// The queue.
    pub queue: MessageQueue,
    /// One past its newest message.
    pub end: QueueOffset,
    /// All before this offset is consumed.
    pub committed: QueueOffset,
    /// When the last consumed message was stored.
    pub last_consumed: Option<Timestamp>,
}

/// The members of a group that are online.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupConnections {
    /// What they have said of the group.
    pub consumer: ConsumerInfo,
    /// Ordered by client id.
    pub members: Vec<MemberInfo>,
}

/// One of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberInfo {
    /// Its client id.
    pub client_id: String,
    /// Where it connects from, unless that is a loopback transport.
    pub host: Option<SocketAddr>,
    /// RocketMQ's name for its language, such as `JAVA`.
    pub language: String,
    /// RocketMQ's number for its release.
    pub version: i32,
}

/// Where a reset moves a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResetTarget {
    /// To the first message stored at or after this time.
    Time(Timestamp),
    /// To this offset.
    Offset(QueueOffset),
    /// Past the newest message.
    End,
}

/// The work that a broker holds at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BrokerStats {
    /// The users' topics, by name.
    pub topics: Vec<TopicStats>,
    /// Each group with each topic that it reads, by name.
    pub groups: Vec<GroupStats>,
    /// Half messages that wait for their outcome.
    pub open_transactions: u64,
}

impl BrokerStats {
    /// The figures of one group on one topic, if it has ever read that.
    pub fn group(&self, group: &str, topic: &str) -> Option<&GroupStats> {
        self.groups.iter().find(|stats| stats.group == group && stats.topic == topic)
    }
}

/// One topic's figures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TopicStats {
    /// The topic.
    pub topic: String,
    /// The messages that its queues keep, consumed or not.
    pub messages: u64,
    /// The messages that wait for their due time.
    pub delayed: u64,
}

/// One group's figures on one topic. Each message counts in one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupStats {
    /// The group.
    pub group: String,
    /// The topic.
    pub topic: String,
    /// Messages that are due, and neither consumed nor on lease.
    pub backlog: u64,
    /// Messages on lease.
    pub in_flight: u64,
    /// Messages that wait for their due time, or for a retry.
    pub delayed: u64,
    /// Dead letters.
    pub dead: u64,
    /// How long ago the oldest message that is in its queue and not yet consumed got there.
    pub oldest_age: Option<Duration>,
}

impl GroupStats {
    pub(crate) fn empty(group: &str, topic: &str) -> Self {
        Self { group: group.into(), topic: topic.into(), ..Self::default() }
    }

    /// Counts another broker's share in.
    pub(crate) fn add(&mut self, other: &Self) {
        self.backlog += other.backlog;
        self.in_flight += other.in_flight;
        self.delayed += other.delayed;
        self.dead += other.dead;
        self.oldest_age = self.oldest_age.max(other.oldest_age);
    }
}
