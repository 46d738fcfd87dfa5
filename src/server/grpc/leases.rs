//! The leases that a client has, so that they can be renewed, and ended when it has gone.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::client::Client;
use super::proto::Code;
use super::push::Push;
use super::receipt::Receipt;
use super::status::{Failure, Result};
use crate::broker::Cluster;
use crate::format::Timestamp;
use crate::protocol::{LeaseChange, LeaseId, Request};

/// Dropping it ends them, as a goodbye does.
pub(super) struct Leases {
    /// By the receipt that the client was given.
    held: Mutex<HashMap<String, Arc<Held>>>,
    /// Whether a task looks after them. It changes only under the lock above.
    is_tended: AtomicBool,
    cluster: Cluster,
}

/// A message that a client has on lease.
pub(super) struct Held {
    pub group: String,
    pub topic: String,
    /// The latest. Whoever changes or ends the lease has this locked until the broker has answered.
    pub receipt: tokio::sync::Mutex<Receipt>,
    /// The poll that took it, if it is to be renewed. A simple consumer has chosen its length.
    pub push: Option<Arc<Push>>,
    /// When the lease ends, or the renewals do.
    pub until: Timestamp,
    /// Clients with gRPC's default limit fail on it. Were it given back free, it would come for ever.
    pub is_oversized: AtomicBool,
}

/// The receipts in a reply that is being written. If it is cut short the client has none of them,
/// so they are given back.
pub(super) struct Unsent {
    pub client: Weak<Client>,
    pub receipts: Vec<String>,
}

impl Unsent {
    pub fn sent(mut self) {
        self.receipts.clear();
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        if !self.receipts.is_empty()
            && let Some(Client { leases, .. }) = self.client.upgrade().as_deref()
        {
            let unsent: Vec<_> =
                self.receipts.iter().filter_map(|own| leases.held.lock().remove(own)).collect();
            unsent.iter().for_each(|held| held.end(&leases.cluster, false));
        }
    }
}

impl Held {
    /// A lease of which nothing is known but what its receipt says.
    pub fn new(group: &str, topic: &str, receipt: Receipt) -> Self {
        let millis = receipt.lease.duration.as_millis().try_into().unwrap_or(i64::MAX);
        Self {
            group: group.into(),
            topic: topic.into(),
            until: Timestamp(receipt.lease.since.0.saturating_add(millis)),
            receipt: receipt.into(),
            push: None,
            is_oversized: false.into(),
        }
    }

    pub fn change(&self, lease: &LeaseId, duration: Duration, release: bool) -> Request<'static> {
        let (group, topic) = (self.group.clone(), self.topic.clone());
        Request::ChangeLease(LeaseChange { group, topic, lease: lease.clone(), duration, release })
    }

    /// Frees the message now. Where that cannot be done, its lease runs out instead.
    pub fn end(&self, cluster: &Cluster, was_tried: bool) {
        if (was_tried || !self.is_oversized.load(Relaxed))
            && let Ok(receipt) = self.receipt.try_lock()
            && let Some(broker) = cluster.broker(&receipt.lease.broker)
        {
            broker.take_back(&self.group, &self.topic, &receipt.lease, was_tried);
        }
    }
}

impl Leases {
    pub fn new(cluster: &Cluster) -> Self {
        Self { held: Mutex::default(), is_tended: false.into(), cluster: cluster.clone() }
    }

    /// Returns whether the caller has to start the task that looks after them.
    pub fn add(&self, more: impl IntoIterator<Item = (String, Arc<Held>)>) -> bool {
        let mut held = self.held.lock();
        held.extend(more);
        !held.is_empty() && !self.is_tended.swap(true, Relaxed)
    }

    /// Forgets those whose time is over, and gives those to renew. `None` if there is no more to do.
    pub fn tend(&self, now: Timestamp) -> Option<Vec<(String, Arc<Held>)>> {
        let mut held = self.held.lock();
        held.retain(|_, held| held.until > now);
        self.is_tended.store(!held.is_empty(), Relaxed);
        // One that may be lost runs out. Until then it is kept, in case the client does have it.
        let renewed = held
            .iter()
            .filter(|(_, held)| held.push.as_ref().is_some_and(|own| !own.may_be_lost()));
        (!held.is_empty())
            .then(|| renewed.map(|(first, held)| (first.clone(), Arc::clone(held))).collect())
    }

    /// The lease that a receipt stands for, be it this client's or not.
    pub fn find(&self, group: &str, topic: &str, receipt: &str) -> Result<Arc<Held>> {
        let own = self.held.lock().get(receipt).cloned();
        match own.filter(|held| held.group == group && held.topic == topic) {
            Some(held) => {
                held.push.iter().for_each(|push| push.mark_arrived());
                Ok(held)
            }
            None => Ok(Held::new(group, topic, Receipt::parse(receipt)?).into()),
        }
    }

    /// Forgets a lease that a request was to end or replace, unless the client will try that again.
    pub fn settle<T>(&self, receipt: &str, held: &Arc<Held>, result: &Result<T>) {
        let mut all = self.held.lock();
        let is_own = all.get(receipt).is_some_and(|own| Arc::ptr_eq(own, held));
        if is_own && result.as_ref().err().is_none_or(is_dead) {
            all.remove(receipt);
        }
    }

    /// Takes them all out, with no effect on them.
    pub fn drain(&self) -> HashMap<String, Arc<Held>> {
        std::mem::take(&mut *self.held.lock())
    }

    /// Learns from a new poll which earlier replies have arrived, and gives back those that have not.
    pub fn review(&self, next: &Push) {
        let mut all = self.held.lock();
        let earlier = all.values().filter_map(|held| held.push.as_deref());
        earlier.filter(|own| next.follows(own)).for_each(Push::mark_arrived);
        let unseen: Vec<_> = all
            .extract_if(|_, held| held.push.as_ref().is_some_and(|own| next.repeats(own)))
            .collect();
        drop(all);
        unseen.iter().for_each(|(_, held)| held.end(&self.cluster, false));
    }
}

/// A push consumer finishes what it has begun before it says goodbye, so the rest was only fetched
/// ahead. A simple consumer has handed every message to its caller.
impl Drop for Leases {
    fn drop(&mut self) {
        self.drain().values().for_each(|held| held.end(&self.cluster, held.push.is_none()));
    }
}

fn is_dead(failure: &Failure) -> bool {
    matches!(failure, Failure::Refused(status) if status.code() == Code::InvalidReceiptHandle)
}
