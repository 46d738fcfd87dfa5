//! Heartbeats, leaving, member lists and queue locks.

use super::topics;
use crate::broker::capacity::MAX_FILTER_BYTES;
use crate::broker::engine::Engine;
use crate::broker::members::{MAX_MEMBERSHIPS, MAX_PRODUCER_GROUP_BYTES};
use crate::broker::refusals;
use crate::broker::session::Connection;
use crate::protocol::{
    Call, CallError, GroupConnections, Heartbeat, MemberInfo, MessageQueue, PeerRequest,
    QueueLocks, Response, ResultCode, Status, check_group,
};

const MAX_CLIENT_ID_BYTES: usize = 1024;

impl Connection {
    pub(super) fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<(), Status> {
        let engine = &self.engine;
        check_client_id(&heartbeat.client_id)?;
        self.check_size(heartbeat)?;
        for consumer in &heartbeat.consumers {
            check_group(&consumer.group)?;
            consumer.subscriptions.iter().try_for_each(|own| topics::check_name(&own.topic))?;
        }
        let changed = engine.members.lock().heartbeat(self.id, heartbeat);
        let stored = heartbeat.consumers.iter().try_for_each(|consumer| {
            let state = &mut *engine.state.lock();
            // As in RocketMQ, it is the first pull that tells a member that its group is unknown.
            if !engine.options.auto_create_groups
                && !state.ledger.groups.contains_key(&consumer.group)
            {
                return Ok(());
            }
            engine.group(state, &consumer.group)?;
            let mut topics = consumer.subscriptions.iter().map(|own| &own.topic);
            topics.try_for_each(|topic| engine.add_reader(state, &consumer.group, topic, false))
        });
        changed.iter().for_each(|group| engine.announce_members(group));
        stored
    }

    /// A heartbeat is taken in under locks that every client needs, and stays in memory.
    fn check_size(&self, heartbeat: &Heartbeat) -> Result<(), Status> {
        let Heartbeat { producer_groups, consumers, .. } = heartbeat;
        let subscriptions: usize = consumers.iter().map(|own| own.subscriptions.len()).sum();
        let entries = producer_groups.len() + consumers.len() + subscriptions;
        let longest = producer_groups.iter().map(String::len).max().unwrap_or(0);
        let remark = if entries > MAX_MEMBERSHIPS {
            format!(
                "the heartbeat has {entries} groups and subscriptions; the limit is {MAX_MEMBERSHIPS}"
            )
        } else if longest > MAX_PRODUCER_GROUP_BYTES {
            format!(
                "a producer group's name has {longest} bytes; the limit is {MAX_PRODUCER_GROUP_BYTES}"
            )
        } else if !self.engine.members.lock().has_room_for(self.id, producer_groups) {
            format!("a connection can be in {MAX_MEMBERSHIPS} producer groups at most")
        } else if !self.engine.members.lock().has_room_for_filters(consumers) {
            format!(
                "the filters of all members would be over the limit of {MAX_FILTER_BYTES} bytes"
            )
        } else {
            return Ok(());
        };
        Err(refusals::invalid(remark))
    }

    pub(super) fn unregister(&self, producer_group: Option<&str>, consumer_group: Option<&str>) {
        let left = {
            let mut members = self.engine.members.lock();
            producer_group.into_iter().for_each(|group| members.remove_producer(self.id, group));
            consumer_group.filter(|group| members.leave(self.id, group))
        };
        left.into_iter().for_each(|group| self.engine.announce_members(group));
    }

    pub(super) fn consumer_report(&self, group: &str, client_id: &str) -> Result<Call, Status> {
        let client = self.engine.members.lock().client(client_id);
        let client = client
            .ok_or_else(|| refusals::failed(format_args!("client {client_id:?} is not online")))?;
        let request =
            PeerRequest::ConsumerReport { group: group.into(), client_id: client_id.into() };
        Ok(self.relay(client.ask(request), |report| report))
    }

    /// Waits a while for another client's answer, and makes this one's out of it.
    pub(super) fn relay(
        &self,
        call: Call,
        answer: impl FnOnce(Response) -> Response + Send + 'static,
    ) -> Call {
        const LIMIT: std::time::Duration = std::time::Duration::from_secs(10);
        let timeout = self.timers().sleep(LIMIT);
        Call::later(async move {
            let outcome =
                crate::time::either(call, timeout).await.unwrap_or(Err(CallError::Timeout(LIMIT)));
            // Its trouble is not this connection's.
            outcome
                .map(answer)
                .map_err(|error| refusals::failed(format_args!("the other client: {error}")).into())
        })
    }
}

fn check_client_id(id: &str) -> Result<(), Status> {
    match id.len() {
        1..=MAX_CLIENT_ID_BYTES => Ok(()),
        len => Err(refusals::invalid(format_args!(
            "the client id has {len} bytes; it can have 1 to {MAX_CLIENT_ID_BYTES}"
        ))),
    }
}

impl Engine {
    /// Has a group's members rebalance.
    pub(in crate::broker) fn announce_members(&self, group: &str) {
        if self.state.lock().ledger.groups.get(group).is_none_or(|config| config.notify_members) {
            let members = self.members.lock().sharers(group);
            for member in members {
                drop(member.ask(PeerRequest::MembersChanged { group: group.into() }));
            }
        }
    }

    pub(super) fn consumer_ids(&self, group: &str) -> Result<Vec<String>, Status> {
        let ids = self.members.lock().consumer_ids(group);
        if ids.is_empty() {
            Err(refusals::failed(format_args!("group {group:?} has no member")))
        } else {
            Ok(ids)
        }
    }

    pub(super) fn lock_queues(&self, request: &QueueLocks) -> Result<Vec<MessageQueue>, Status> {
        check_group(&request.group)?;
        check_client_id(&request.client_id)?;
        let mut queues = request.queues.clone();
        {
            let ledger = &self.state.lock().ledger;
            queues.retain(|own| self.readable(ledger, &own.topic, Some(own.queue)).is_ok());
        }
        let (mut members, now) = (self.members.lock(), self.clock.instant());
        queues.retain(|own| members.lock(request, &own.topic, own.queue, now));
        Ok(queues)
    }

    pub(super) fn unlock_queues(&self, request: &QueueLocks) {
        let is_wanted = self.members.lock().unlock(request);
        if is_wanted {
            self.announce_members(&request.group);
        }
    }

    pub(super) fn group_connections(&self, group: &str) -> Result<GroupConnections, Status> {
        let members = self.members.lock();
        let offline = || {
            Status::new(
                ResultCode::CONSUMER_NOT_ONLINE,
                format_args!("group {group:?} is not online"),
            )
        };
        let own = members.groups.get(group).ok_or_else(offline)?;
        let listed = own.members.iter().filter_map(|(session, client_id)| {
            let client = members.clients.get(session)?;
            let (client_id, language) = (client_id.clone(), client.language.clone());
            Some(MemberInfo { client_id, host: client.host, language, version: client.version })
        });
        let mut listed: Vec<_> = listed.collect();
        listed.sort_by(|a, b| a.client_id.cmp(&b.client_id));
        Ok(GroupConnections { consumer: own.info.clone(), members: listed })
    }
}
