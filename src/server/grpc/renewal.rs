//! Keeping a push consumer's leases alive while it is here, and no longer.
//!
//! Each renewal makes a new lease, but the client knows only the first one's receipt. One long
//! lease would need no renewing, yet would outlast a crash of the server by hours.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;

use super::Gateway;
use super::client::Client;
use super::leases::Held;
use crate::time::{Clock, Timers};

pub(super) const LEASE: Duration = Duration::from_secs(60);
/// So that one renewal may fail.
pub(super) const INTERVAL: Duration = Duration::from_secs(20);
/// As in RocketMQ, a listener that is stuck for this long loses its message.
pub(super) const LONGEST: Duration = Duration::from_secs(3 * 3600);

impl Client {
    /// Takes on leases, by their receipts. If it had none, they are first renewed after `pause`.
    pub fn keep(
        self: &Arc<Self>,
        gateway: &Gateway,
        leases: impl IntoIterator<Item = (String, Arc<Held>)>,
        pause: Duration,
    ) {
        if self.leases.add(leases) {
            let (timers, clock) = (gateway.timers.clone(), gateway.service.clock.clone());
            gateway.background.spawn(renew(Arc::downgrade(self), timers, clock, pause));
        }
    }

    async fn renew_one(&self, first: &str, held: &Arc<Held>) {
        let mut receipt = held.receipt.lock().await;
        match self.ask(&receipt.lease.broker, &held.change(&receipt.lease, LEASE, false)).await {
            Ok(lease) => receipt.lease = lease,
            failed => self.leases.settle(first, held, &failed),
        }
    }
}

/// Runs until the client has gone or holds nothing.
async fn renew(client: Weak<Client>, timers: Timers, clock: Clock, mut pause: Duration) {
    loop {
        let pause = std::mem::replace(&mut pause, INTERVAL);
        if !pause.is_zero() {
            timers.sleep(pause).await;
        }
        let Some(client) = client.upgrade() else { return };
        let Some(renewed) = client.leases.tend(clock.now()) else { return };
        join_all(renewed.iter().map(|(first, held)| client.renew_one(first, held))).await;
    }
}
