//! Who is connected, in which groups, and holding which queues. None of it outlives the broker.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Client;
use super::capacity::{MAX_FILTER_BYTES, weight};
use crate::protocol::{ConsumerInfo, Heartbeat, MessageModel, QueueLocks, Subscription};

/// A queue lock that is not renewed for this long is free.
const LOCK_LIFE: Duration = Duration::from_secs(60);
/// The producer groups of one connection, and the groups and subscriptions of one heartbeat.
pub(super) const MAX_MEMBERSHIPS: usize = 10_000;
/// As RocketMQ 4 allows.
pub(super) const MAX_PRODUCER_GROUP_BYTES: usize = 255;

pub(super) type SessionId = u64;

#[derive(Default)]
pub(super) struct Members {
    pub clients: BTreeMap<SessionId, Client>,
    pub groups: BTreeMap<String, Group>,
    /// The weight of all `groups`.
    filter_bytes: usize,
    producers: BTreeMap<String, BTreeSet<SessionId>>,
    by_client_id: BTreeMap<String, SessionId>,
    names: BTreeMap<SessionId, Names>,
    /// By group, then by topic and queue.
    locks: BTreeMap<String, BTreeMap<(String, u32), QueueLock>>,
    last_id: SessionId,
    /// Spreads transaction checks over a group's producers.
    turn: usize,
}

/// What a connection goes by.
#[derive(Default)]
struct Names {
    client_id: Option<String>,
    producer_groups: BTreeSet<String>,
}

struct QueueLock {
    owner: String,
    until: Instant,
    /// Another member has asked for it in vain.
    is_wanted: bool,
}

/// A consumer group that has at least one member.
pub(super) struct Group {
    pub info: ConsumerInfo,
    /// Each member's client id.
    pub members: BTreeMap<SessionId, String>,
}

impl Members {
    pub fn connect(&mut self, client: Client) -> SessionId {
        self.last_id += 1;
        self.clients.insert(self.last_id, client);
        self.names.insert(self.last_id, Names::default());
        self.last_id
    }

    /// Returns the consumer groups that it has left.
    pub fn disconnect(&mut self, session: SessionId) -> Vec<String> {
        self.clients.remove(&session);
        let names = self.names.remove(&session).unwrap_or_default();
        self.forget_id(session, names.client_id);
        names.producer_groups.iter().for_each(|group| self.remove_producer(session, group));
        let groups: Vec<_> = self.groups.keys().cloned().collect();
        groups.into_iter().filter(|group| self.leave(session, group)).collect()
    }

    /// Returns the consumer groups whose members or topics have changed.
    pub fn heartbeat(&mut self, session: SessionId, heartbeat: &Heartbeat) -> Vec<String> {
        if !self.clients.contains_key(&session) {
            return Vec::new();
        }
        self.identify(session, &heartbeat.client_id);
        heartbeat.producer_groups.iter().for_each(|group| self.add_producer(session, group));
        let changed = heartbeat
            .consumers
            .iter()
            .filter(|info| self.join(session, &heartbeat.client_id, info));
        changed.map(|info| info.group.clone()).collect()
    }

    fn join(&mut self, session: SessionId, client_id: &str, info: &ConsumerInfo) -> bool {
        let (merged, is_changed) = self.merged(info);
        self.filter_bytes = self.filter_bytes - self.weight_of(&info.group) + weight(&merged);
        let new = || Group { info: info.clone(), members: BTreeMap::new() };
        let group = self.groups.entry(info.group.clone()).or_insert_with(new);
        group.info = merged;
        group.members.insert(session, client_id.into()).as_deref() != Some(client_id) || is_changed
    }

    /// What a group has subscribed to once a member has said this, and whether its topics change.
    fn merged(&self, info: &ConsumerInfo) -> (ConsumerInfo, bool) {
        let before = &self.groups.get(&info.group).map_or(info, |own| &own.info).subscriptions;
        let (mut merged, mut is_changed) = (info.clone(), before.len() != info.subscriptions.len());
        let before: BTreeMap<_, _> = before.iter().map(|old| (&old.topic, old)).collect();
        for subscription in &mut merged.subscriptions {
            match before.get(&subscription.topic) {
                Some(old) if old.version > subscription.version => subscription.clone_from(old),
                old => is_changed |= old.is_none(),
            }
        }
        (merged, is_changed)
    }

    fn weight_of(&self, group: &str) -> usize {
        self.groups.get(group).map_or(0, |own| weight(&own.info))
    }

    /// Returns whether it was a member.
    pub fn leave(&mut self, session: SessionId, group: &str) -> bool {
        let Some(own) = self.groups.get_mut(group) else { return false };
        let was_member = own.members.remove(&session).is_some();
        if own.members.is_empty() {
            self.filter_bytes -= weight(&own.info);
            self.groups.remove(group);
        }
        was_member
    }

    /// A connection has one client id, and an id leads to the connection that gave it last.
    fn identify(&mut self, session: SessionId, client_id: &str) {
        let Some(names) = self.names.get_mut(&session) else { return };
        let before = names.client_id.replace(client_id.into());
        self.forget_id(session, before);
        self.by_client_id.insert(client_id.into(), session);
    }

    /// Takes the id in a request for its sender's, unless either is known otherwise: a request that
    /// is passed on still names the client that waits for the reply.
    pub fn presume_id(&mut self, session: SessionId, client_id: &str) {
        let is_nameless = self.names.get(&session).is_some_and(|own| own.client_id.is_none());
        if is_nameless && !self.by_client_id.contains_key(client_id) {
            self.identify(session, client_id);
        }
    }

    fn forget_id(&mut self, session: SessionId, client_id: Option<String>) {
        if let Some(id) = client_id.filter(|id| self.by_client_id.get(id) == Some(&session)) {
            self.by_client_id.remove(&id);
        }
    }

    /// Whether the connection can be in these producer groups, beside those that it is in.
    pub fn has_room_for(&self, session: SessionId, groups: &[String]) -> bool {
        self.names.get(&session).is_none_or(|Names { producer_groups: own, .. }| {
            own.len() + groups.iter().filter(|&group| !own.contains(group)).count()
                <= MAX_MEMBERSHIPS
        })
    }

    /// Whether these can take the place of what their groups have subscribed to so far.
    pub fn has_room_for_filters(&self, consumers: &[ConsumerInfo]) -> bool {
        let growth = |info: &ConsumerInfo| {
            weight(&self.merged(info).0).saturating_sub(self.weight_of(&info.group))
        };
        let growth: usize = consumers.iter().map(growth).sum();
        growth == 0 || self.filter_bytes + growth <= MAX_FILTER_BYTES
    }

    /// Does nothing beyond the limits, which a heartbeat is refused for.
    pub fn add_producer(&mut self, session: SessionId, group: &str) {
        if let Some(Names { producer_groups: own, .. }) = self.names.get_mut(&session)
            && own.len() < MAX_MEMBERSHIPS
            && group.len() <= MAX_PRODUCER_GROUP_BYTES
            && own.insert(group.into())
        {
            self.producers.entry(group.into()).or_default().insert(session);
        }
    }

    pub fn remove_producer(&mut self, session: SessionId, group: &str) {
        self.names.get_mut(&session).map(|own| own.producer_groups.remove(group));
        if let Some(sessions) = self.producers.get_mut(group)
            && sessions.remove(&session)
            && sessions.is_empty()
        {
            self.producers.remove(group);
        }
    }

    pub fn next_producer(&mut self, group: &str) -> Option<Client> {
        let sessions = self.producers.get(group)?;
        self.turn = self.turn.wrapping_add(1);
        self.clients.get(sessions.iter().nth(self.turn.checked_rem(sessions.len())?)?).cloned()
    }

    pub fn client(&self, client_id: &str) -> Option<Client> {
        self.clients.get(self.by_client_id.get(client_id)?).cloned()
    }

    /// Sorted, as every member sorts them.
    pub fn consumer_ids(&self, group: &str) -> Vec<String> {
        let members = self.groups.get(group).into_iter().flat_map(|group| group.members.values());
        members.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The members that share the group's queues, and so must hear of changes.
    pub fn sharers(&self, group: &str) -> Vec<Client> {
        let group = self.groups.get(group).filter(|own| own.info.model == MessageModel::Clustering);
        let sessions = group.into_iter().flat_map(|group| group.members.keys());
        sessions.filter_map(|session| self.clients.get(session).cloned()).collect()
    }

    pub fn subscription(&self, group: &str, topic: &str) -> Option<&Subscription> {
        self.groups.get(group)?.info.subscriptions.iter().find(|own| own.topic == topic)
    }

    /// Takes or renews the lock on one queue, unless another member has it.
    pub fn lock(&mut self, request: &QueueLocks, topic: &str, queue: u32, now: Instant) -> bool {
        let new = || QueueLock { owner: request.client_id.clone(), until: now, is_wanted: false };
        let locks = self.locks.entry(request.group.clone()).or_default();
        let lock = locks.entry((topic.into(), queue)).or_insert_with(new);
        if lock.until <= now {
            *lock = new();
        }
        let is_own = lock.owner == request.client_id;
        if is_own {
            lock.until = now + LOCK_LIFE;
        }
        lock.is_wanted |= !is_own;
        is_own
    }

    /// Returns whether another member waits for one of the queues.
    pub fn unlock(&mut self, request: &QueueLocks) -> bool {
        let Some(locks) = self.locks.get_mut(&request.group) else { return false };
        let mut is_wanted = false;
        for queue in &request.queues {
            if let Entry::Occupied(lock) = locks.entry((queue.topic.to_string(), queue.queue))
                && lock.get().owner == request.client_id
            {
                is_wanted |= lock.remove().is_wanted;
            }
        }
        is_wanted
    }

    pub fn holds_a_lock(&self, group: &str, now: Instant) -> bool {
        self.locks.get(group).is_some_and(|locks| locks.values().any(|lock| lock.until > now))
    }
}
