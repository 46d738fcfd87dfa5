//! Each typed request, and what it must answer on every backend. Apache RocketMQ's answers show
//! that the frames are right, and that pocketmq's broker means the same by them.

mod administration;
mod leases;
mod members;
mod messages;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use pocketmq::internals::*;
use pocketmq::protocol::*;
use pocketmq::{Filter, Message, QueueOffset};

use crate::rig::{PATIENCE, Rig, bodies, on_every_backend, pull};

/// A bare link to one broker, with a topic of two queues and a group of its own.
struct Probe<'a> {
    link: Arc<dyn Link>,
    name_server: Address,
    broker: BrokerData,
    topic: String,
    group: String,
    asked: Receiver<PeerRequest>,
    _peer: Arc<dyn Peer>,
    rig: &'a Rig,
}

struct Recorder(Sender<PeerRequest>);

impl Peer for Recorder {
    fn request(&self, _: &Address, request: PeerRequest) -> Call {
        let answer = match request {
            PeerRequest::ConsumerReport { .. } => Response::Text(r#"{"jstack":"none"}"#.into()),
            _ => Response::Done,
        };
        _ = self.0.send(request);
        Call::ready(Ok(answer))
    }

    fn event(&self, _: PeerEvent) {}
}

impl<'a> Probe<'a> {
    fn new(rig: &'a Rig) -> Self {
        let (sender, asked) = channel();
        let peer: Arc<dyn Peer> = Arc::new(Recorder(sender));
        let link = rig.transport.link(Arc::downgrade(&peer));
        let name_server = rig.transport.name_servers().remove(0);
        let cluster = link.invoke(&name_server, &Request::ClusterInfo, &Vec::new(), PATIENCE);
        let broker = Vec::<BrokerData>::try_from(cluster.wait().unwrap()).unwrap().remove(0);
        let (topic, group) = (rig.topic(2), rig.name());
        let probe = Self { link, name_server, broker, topic, group, asked, _peer: peer, rig };
        probe.done(Request::UpdateGroup(GroupConfig::new(&probe.group)));
        probe
    }

    fn begin(&self, request: Request<'_>) -> Call {
        let master = &self.broker.addresses[&BrokerData::MASTER];
        let to = if request.kind().is_for_name_server() { &self.name_server } else { master };
        self.link.invoke(to, &request, &Vec::new(), PATIENCE)
    }

    fn try_ask<T: TryFrom<Response, Error = Box<Response>>>(
        &self,
        request: Request<'_>,
    ) -> Result<T, CallError> {
        self.begin(request).wait().map(|response| response.try_into().unwrap())
    }

    #[track_caller]
    fn ask<T: TryFrom<Response, Error = Box<Response>>>(&self, request: Request<'_>) -> T {
        self.try_ask(request).unwrap()
    }

    #[track_caller]
    fn done(&self, request: Request<'_>) {
        self.ask(request)
    }

    #[track_caller]
    fn refusal(&self, request: Request<'_>) -> ResultCode {
        let error = self.begin(request).wait().unwrap_err();
        error.code().unwrap_or_else(|| panic!("not a refusal: {error}"))
    }

    fn route(&self) -> Result<TopicRoute, CallError> {
        self.try_ask(Request::Route { topic: self.topic.clone() })
    }

    fn queue(&self, number: u32) -> MessageQueue {
        MessageQueue::new(&*self.topic, self.broker.name.clone(), number)
    }

    fn message(&self, body: &'static str) -> Message<'_> {
        Message::new(&*self.topic, body)
    }

    /// Returns once the messages can be read, which on Apache RocketMQ is a little after a send.
    #[track_caller]
    fn store(&self, messages: &[Message<'_>]) -> Sent {
        let sent: Sent = self.ask(Request::Send(SendRequest::new(&self.group, messages)));
        let end = QueueOffset(sent.queue_offset.0 + messages.len() as u64);
        self.rig.wait_for("the queue to grow", || (self.end_of(sent.queue) >= end).then_some(()));
        sent
    }

    fn end_of(&self, queue: u32) -> QueueOffset {
        self.ask(Request::MaxOffset { queue: self.queue(queue) })
    }

    fn pull_at(&self, offset: u64) -> PullRequest {
        pull(&self.group, self.queue(0), QueueOffset(offset))
    }

    /// Joins the group, both to produce and to consume. Returns the client id too.
    fn join(&self) -> (String, ConsumerInfo) {
        let filter = Filter::tags("red || blue");
        let consumer = ConsumerInfo {
            group: self.group.clone(),
            is_push: true,
            model: MessageModel::Clustering,
            from: ConsumeFrom::FirstOffset,
            subscriptions: vec![Subscription { topic: self.topic.clone(), filter, version: 7 }],
        };
        let client_id = format!("127.0.0.1@{}", self.rig.name());
        self.done(Request::Heartbeat(Heartbeat {
            client_id: client_id.clone(),
            producer_groups: vec![self.group.clone()],
            consumers: vec![consumer.clone()],
        }));
        (client_id, consumer)
    }

    /// The broker's next request that `pick` wants.
    fn is_asked<T>(&self, pick: impl FnMut(PeerRequest) -> Option<T>) -> T {
        let mut asked = std::iter::from_fn(|| self.asked.recv_timeout(PATIENCE).ok());
        asked.find_map(pick).expect("the broker did not ask")
    }
}
