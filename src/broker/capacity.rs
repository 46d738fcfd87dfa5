//! How much clients can make a broker remember.
//!
//! Only requests are held to this. What a directory already has is always opened.

use super::refusals;
use super::state::Ledger;
use crate::protocol::{ConsumerInfo, Status};

const MAX_TOPICS: usize = 100_000;
const MAX_GROUPS: usize = 100_000;
/// Pairs of a group and a topic that it reads.
const MAX_SUBSCRIPTIONS: usize = 250_000;
/// For what the members that are online have subscribed to, as [`weight`] counts it.
pub(super) const MAX_FILTER_BYTES: usize = 32 << 20;
/// Stands for what an entry takes apart from its text.
const ENTRY_BYTES: usize = 64;

impl Ledger {
    pub(super) fn check_room_for_topic(&self, name: &str) -> Result<(), Status> {
        check(self.topics.contains_key(name), self.topics.len(), MAX_TOPICS, "topics")
    }

    pub(super) fn check_room_for_group(&self, name: &str) -> Result<(), Status> {
        check(self.groups.contains_key(name), self.groups.len(), MAX_GROUPS, "consumer groups")
    }

    pub(super) fn check_room_for_subscription(
        &self,
        group: &str,
        topic: &str,
    ) -> Result<(), Status> {
        let (exists, count) =
            (self.subscriptions.get(group, topic).is_some(), self.subscriptions.count());
        check(exists, count, MAX_SUBSCRIPTIONS, "subscriptions of groups to topics")
    }
}

fn check(exists: bool, count: usize, limit: usize, what: &str) -> Result<(), Status> {
    if exists || count < limit {
        return Ok(());
    }
    Err(refusals::forbidden(format_args!(
        "the broker has {count} {what}, and the limit is {limit}: delete some to make room"
    )))
}

/// What a group counts for against [`MAX_FILTER_BYTES`] while it has members.
pub(super) fn weight(info: &ConsumerInfo) -> usize {
    let texts =
        info.subscriptions.iter().map(|own| own.topic.len() + own.filter.expression().len());
    texts.chain([info.group.len()]).map(|bytes| bytes + ENTRY_BYTES).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Weak;

    use super::*;
    use crate::broker::state::Change;
    use crate::broker::{BrokerOptions, Client, Cluster};
    use crate::format::QueueOffset;
    use crate::message::Message;
    use crate::protocol::{
        Address, Call, CallError, GroupConfig, MessageQueue, Peer, PeerEvent, PeerRequest, Request,
        RequestMode, ResetTarget, SendRequest, TopicConfig,
    };

    /// With the ledger filled by `count` changes, each request is refused until `freeing` is done.
    fn assert_limit(
        count: usize,
        filler: impl Fn(String) -> Change,
        requests: &[Request<'_>],
        freeing: &Request<'_>,
    ) {
        let dir = tempfile::tempdir().unwrap();
        let options = BrokerOptions::new().topic("t", 1).group(GroupConfig::new("g"));
        let broker = options.open(&dir).unwrap();
        for number in 0..count {
            broker.engine().state.lock().ledger.assume(filler(number.to_string()));
        }
        let cluster = Cluster::default();
        cluster.join(broker.clone());
        let client = Client {
            peer: Weak::<Nobody>::new(),
            broker_address: broker.name().into(),
            host: None,
            language: String::new(),
            version: 0,
            real_time: false,
        };
        let session = cluster.connect(broker.name(), client).unwrap();
        for request in requests {
            let outcome = session.handle(request).wait();
            let Err(CallError::Refused(status)) = outcome else {
                panic!("{request:?}: {outcome:?}")
            };
            assert!(status.remark.contains("delete some to make room"), "{status:?}");
        }
        session.handle(freeing).wait().unwrap();
        session.handle(&requests[0]).wait().unwrap();
        // It is full again, but nothing new is asked for.
        session.handle(&requests[0]).wait().unwrap();
    }

    struct Nobody;

    impl Peer for Nobody {
        fn request(&self, _: &Address, _: PeerRequest) -> Call {
            unreachable!("it is never made")
        }

        fn event(&self, _: PeerEvent) {}
    }

    fn subscribe<'a>(group: &str, topic: &str) -> Request<'a> {
        Request::Subscribe { group: group.into(), topic: topic.into() }
    }

    #[test]
    fn no_request_adds_a_topic_beyond_the_limit() {
        let message = [Message::new("new", "body")];
        let requests = [
            Request::Send(SendRequest::new("producers", &message)),
            Request::UpdateTopic(TopicConfig::new("new", 1)),
            subscribe("g", "new"),
        ];
        let filler = |name: String| Change::Topic(TopicConfig::new(name, 1));
        assert_limit(
            MAX_TOPICS - 1,
            filler,
            &requests,
            &Request::DeleteTopic { topic: "0".into() },
        );
    }

    #[test]
    fn no_request_adds_a_group_beyond_the_limit() {
        let requests = [subscribe("new", "t"), Request::UpdateGroup(GroupConfig::new("new"))];
        let filler = |name: String| Change::Group(GroupConfig::new(name));
        assert_limit(
            MAX_GROUPS - 1,
            filler,
            &requests,
            &Request::DeleteGroup { group: "0".into() },
        );
    }

    #[test]
    fn no_request_adds_a_subscription_beyond_the_limit() {
        let (group, topic, queue) = (|| "g".into(), || "t".into(), MessageQueue::new("t", "", 0));
        let requests = [
            subscribe("g", "t"),
            Request::SetRequestMode { group: group(), topic: topic(), mode: RequestMode::Pop },
            Request::CommitOffset { group: group(), queue, offset: QueueOffset(0) },
            Request::ResetOffset {
                group: group(),
                topic: topic(),
                queue: None,
                target: ResetTarget::End,
            },
        ];
        let filler = |name| Change::Reader("greedy".into(), name, false);
        assert_limit(
            MAX_SUBSCRIPTIONS,
            filler,
            &requests,
            &Request::DeleteTopic { topic: "0".into() },
        );
    }
}
