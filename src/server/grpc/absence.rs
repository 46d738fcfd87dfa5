//! Clients that have lost their connections, and have a while to come back for their leases.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Gateway;
use super::client::Client;
use super::leases::Held;
use crate::broker::Cluster;
use crate::format::Timestamp;

/// A push consumer polls all the time, so it dials again at once. Nothing is renewed meanwhile, so
/// this has to be less than what a renewed lease always has left.
const PUSH_GRACE: Duration = Duration::from_secs(10);
/// A simple consumer that is at work may dial only for its next heartbeat, which in Rust is 30 s away.
const SIMPLE_GRACE: Duration = Duration::from_secs(45);

/// By client id. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Absent(Arc<Mutex<HashMap<Arc<str>, Absence>>>);

struct Absence {
    leases: HashMap<String, Arc<Held>>,
    until: Timestamp,
}

impl Absent {
    /// Takes over a client's leases, and ends them unless it is back in time.
    pub fn add(&self, gateway: &Gateway, client: &Client) {
        let leases = client.leases.drain();
        if leases.is_empty() {
            return;
        }
        let is_push = leases.values().all(|held| held.push.is_some());
        let grace = if is_push { PUSH_GRACE } else { SIMPLE_GRACE };
        let (until, over) = (gateway.service.clock.after(grace), gateway.timers.sleep(grace));
        self.0.lock().insert(Arc::clone(&client.id), Absence { leases, until });

        let (absent, id, cluster) =
            (self.clone(), Arc::clone(&client.id), gateway.service.cluster.clone());
        gateway.background.spawn(async move {
            over.await;
            let mut all = absent.0.lock();
            // It may have come and gone again since.
            let vanished =
                all.get(&id).is_some_and(|own| own.until == until).then(|| all.remove(&id));
            drop(all);
            // Any of the messages may be what has killed it, so the attempts count.
            for held in vanished.flatten().iter().flat_map(|own| own.leases.values()) {
                held.end(&cluster, true);
            }
        });
    }

    /// Gives a client what it had, if it is one that has come back.
    pub fn welcome(&self, gateway: &Gateway, client: &Arc<Client>) {
        let absence = self.0.lock().remove(&client.id);
        if let Some(Absence { leases, .. }) = absence {
            client.keep(gateway, leases, Duration::ZERO);
        }
    }

    /// The listener stops, and with it all renewals. A simple consumer's receipts are as good with
    /// the next listener, so its leases stand.
    pub fn dismiss(&self, cluster: &Cluster) {
        let all = std::mem::take(&mut *self.0.lock());
        let leases = all.values().flat_map(|own| own.leases.values());
        leases.filter(|held| held.push.is_some()).for_each(|held| held.end(cluster, false));
    }
}
