//! The embedded handle, on a fixture.

use super::TestBroker;
use crate::client::ClientOptions;
use crate::embedded::PocketMq;

impl TestBroker {
    /// A [`PocketMq`] on this fixture, for code that takes one. It has the fixture's clock and
    /// faults, and ends with it. Closing it closes the first broker until a restart.
    ///
    /// It lives through restarts, but its [`store`](PocketMq::store), [`broker`](PocketMq::broker)
    /// and [`recovery_report`](PocketMq::recovery_report) stay those of the first broker as it is
    /// now. Leases live through them too, unless the fixture has
    /// [`end_leases_on_open`](crate::BrokerOptions::end_leases_on_open), as a real one does.
    ///
    /// ```
    /// use pocketmq::testing::{Fault, TestBroker};
    /// use pocketmq::{Message, PocketMq};
    ///
    /// fn sign_up(mq: &PocketMq) -> bool {
    ///     mq.send(Message::new("email", "welcome")).wait().is_ok()
    /// }
    ///
    /// let broker = TestBroker::start()?;
    /// broker.faults().next_send(Fault::DiskFull);
    /// assert!(!sign_up(&broker.mq()));
    /// assert!(sign_up(&broker.mq()));
    /// assert_eq!(broker.sent("email").len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn mq(&self) -> PocketMq {
        let mut others = self.0.other_clients.lock();
        // Clients with one seed would make the same ids, and a test's own tend to have small ones.
        let seed = (!self.0.seed).wrapping_sub(others.len() as u64);
        let options = ClientOptions::new().seed(seed);
        let mq = PocketMq::over(self.loopback().clone(), self.broker(), options);
        others.push(mq.client().clone());
        mq
    }
}
