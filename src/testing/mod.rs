//! A broker for tests, with a clock that the test moves and faults that it scripts.
//!
//! ```
//! use std::time::Duration;
//! use pocketmq::Message;
//! use pocketmq::testing::{Fault, TestBroker};
//!
//! let broker = TestBroker::builder().topic("orders", 4).start()?;
//! let (producer, consumer) = (broker.producer(), broker.consumer("billing", "orders").open()?);
//!
//! broker.faults().next_send(Fault::ReplyLost);
//! let reminder = Message::new("orders", "unpaid").delay(Duration::from_secs(1800));
//! assert!(producer.send(reminder).wait().unwrap_err().may_be_stored());
//!
//! assert!(consumer.try_recv()?.is_none());
//! broker.advance(Duration::from_secs(1800));
//! assert_eq!(consumer.recv().wait()?.text()?, "unpaid");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod duplicates;
mod error;
mod expect;
mod fault;
mod handle;
mod inject;
#[cfg(feature = "net")]
mod listen;
mod load;
mod script;
mod sent;
mod site;

use std::fmt;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use builder::TestBrokerBuilder;
pub use error::TestError;
pub use fault::{Fault, FaultRule};
#[cfg(feature = "net")]
pub use listen::Command;
pub use load::load;
pub use script::Faults;

use crate::broker::Broker;
use crate::client::{Client, ClientOptions, Producer, SimpleConsumerBuilder};
use crate::disk::SimDisk;
use crate::format::Timestamp;
use crate::loopback::Loopback;
use crate::time::ManualClock;
use duplicates::Duplicates;
use inject::Injector;
use sent::SentLog;
use site::Site;

/// The production broker and client, on a simulated disk and a manual clock. Clones share it.
///
/// When the last clone is dropped, its brokers and its client stop, and nothing is left behind.
///
/// ```
/// use pocketmq::Message;
/// use pocketmq::testing::TestBroker;
///
/// let broker = TestBroker::start()?;
/// broker.producer().send(Message::new("orders", "tea")).wait()?;
/// broker.power_cut_and_restart()?;
/// broker.assert_sent("orders", |message| *message.body == *b"tea");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct TestBroker(Arc<Fixture>);

struct Fixture {
    client: Client,
    producer: Producer,
    /// Those of the handles that [`TestBroker::mq`] has made.
    other_clients: Mutex<Vec<Client>>,
    seed: u64,
    clock: Option<ManualClock>,
    patience: Duration,
    preloaded: Vec<Arc<[u8]>>,
    stage: Arc<Stage>,
}

/// The part that requests pass through.
struct Stage {
    loopback: Loopback,
    sites: Vec<Site>,
    faults: Faults,
    duplicates: Duplicates,
    sent: SentLog,
}

/// What [`TestBroker::advance`] returns. The work is done already, so awaiting it is optional.
#[derive(Debug)]
pub struct Advanced(());

impl IntoFuture for Advanced {
    type Output = ();
    type IntoFuture = Ready<()>;

    fn into_future(self) -> Ready<()> {
        ready(())
    }
}

impl TestBroker {
    /// Starts one broker with the default settings.
    ///
    /// # Errors
    /// As [`TestBrokerBuilder::start`].
    pub fn start() -> Result<Self, TestError> {
        Self::builder().start()
    }

    /// The settings, to be changed and started.
    pub fn builder() -> TestBrokerBuilder {
        TestBrokerBuilder::new()
    }

    fn assemble(
        settings: &TestBrokerBuilder,
        clock: Option<ManualClock>,
        sites: Vec<Site>,
    ) -> Result<Self, TestError> {
        let names = sites.iter().map(|site| site.name.clone()).collect();
        let stage = Arc::new(Stage {
            loopback: Loopback::new(sites.iter().map(Site::broker)),
            faults: Faults::new(names, sites[0].disk().is_ok()),
            duplicates: Duplicates::default(),
            sent: SentLog::default(),
            sites,
        });
        stage.loopback.cluster().intercept(Arc::new(Injector(Arc::downgrade(&stage))));

        // With no timeouts and no periodic task, a long advance costs nothing and fails no call.
        let options = ClientOptions::new().event_driven().call_timeout(Duration::MAX);
        let client = options.seed(settings.seed).build(stage.loopback.clone());
        let producer = client.producer("fixture").timeout(Duration::MAX).retries(0).start()?;
        let this = Self(Arc::new(Fixture {
            client,
            producer,
            other_clients: Mutex::default(),
            seed: settings.seed,
            clock,
            patience: settings.patience,
            preloaded: settings.preloaded.clone(),
            stage,
        }));
        this.preload()?;
        Ok(this)
    }

    /// A producer that never retries, so that the test sees every scripted fault.
    pub fn producer(&self) -> Producer {
        self.0.producer.clone()
    }

    /// Prepares a consumer that takes `topic`'s messages as jobs.
    pub fn consumer(&self, group: &str, topic: &str) -> SimpleConsumerBuilder {
        self.0.client.simple_consumer(group, topic)
    }

    /// The fixture's client, which starts producers and consumers of every kind.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// The transport for further clients. It has the fixture's clock and faults.
    pub fn loopback(&self) -> &Loopback {
        &self.0.stage.loopback
    }

    /// The first broker, as it is now. A restart makes a new one.
    pub fn broker(&self) -> Broker {
        self.0.stage.sites[0].broker()
    }

    /// Every broker, by name. One that is stopped is closed.
    pub fn brokers(&self) -> Vec<Broker> {
        self.0.stage.sites.iter().map(Site::broker).collect()
    }

    /// A broker's simulated disk, to fill or to stall. A reset makes a new one.
    ///
    /// # Errors
    /// If there is no such broker, or the fixture is in a temporary folder.
    pub fn disk(&self, broker: &str) -> Result<SimDisk, TestError> {
        self.0.stage.site(broker)?.disk()
    }

    /// The script of faults.
    pub fn faults(&self) -> &Faults {
        &self.0.stage.faults
    }

    /// The manual clock, unless the fixture is on the system's.
    pub fn clock(&self) -> Option<&ManualClock> {
        self.0.clock.as_ref()
    }

    /// The time on the fixture's clock.
    pub fn now(&self) -> Timestamp {
        self.0.client.instance().clock.now()
    }

    /// Lets time pass. Delays, retries, leases, transaction checks, rebalancing, retention and the
    /// listeners that they set going have all run by the time that this returns.
    ///
    /// # Panics
    /// On the system's clock.
    #[track_caller]
    pub fn advance(&self, by: Duration) -> Advanced {
        self.clock().expect("a fixture on the system's clock cannot be advanced").advance(by);
        Advanced(())
    }

    /// Shuts one broker down cleanly. It stays down until a restart.
    ///
    /// # Errors
    /// If there is no such broker.
    pub fn stop(&self, broker: &str) -> Result<(), TestError> {
        self.0.stage.site(broker).map(|site| site.stop(self.loopback()))
    }

    /// Shuts down each broker that runs, and opens them all again. Clients live through it.
    ///
    /// # Errors
    /// If a broker cannot be opened, as on a disk that was made to fail.
    pub fn restart(&self) -> Result<(), TestError> {
        self.0.stage.sites.iter().try_for_each(|site| site.restart(self.loopback()))
    }

    /// Like [`TestBroker::restart`], but power fails first. The seed decides how much is left of
    /// what was not synced.
    ///
    /// # Errors
    /// As [`TestBroker::restart`], and if the fixture is in a temporary folder.
    pub fn power_cut_and_restart(&self) -> Result<(), TestError> {
        self.0.stage.sites.iter().try_for_each(|site| site.cut_power(self.loopback()))
    }

    /// Starts over with only the declared topics and the preloaded messages, and no faults. The
    /// clock keeps its time, and clients stay connected.
    ///
    /// # Errors
    /// As [`TestBrokerBuilder::start`].
    pub fn reset(&self) -> Result<(), TestError> {
        let stage = &self.0.stage;
        stage.faults.clear();
        stage.sites.iter().for_each(|site| site.stop(&stage.loopback));
        stage.duplicates.clear();
        stage.sent.clear();
        stage.sites.iter().try_for_each(|site| site.reset(&stage.loopback))?;
        self.preload()
    }

    fn preload(&self) -> Result<(), TestError> {
        self.0.preloaded.iter().try_for_each(|jsonl| self.load(jsonl).map(drop))
    }
}

impl Stage {
    fn site(&self, name: &str) -> Result<&Site, TestError> {
        self.sites.iter().find(|site| site.name == name).ok_or_else(|| {
            let known = self.sites.iter().map(|site| site.name.clone()).collect();
            TestError::NoSuchBroker { name: name.into(), known }
        })
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.client.shutdown();
        self.other_clients.get_mut().iter().for_each(Client::shutdown);
        self.stage.sites.iter().for_each(|site| site.stop(&self.stage.loopback));
    }
}

impl fmt::Debug for TestBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestBroker")
            .field("now", &self.now())
            .field("faults", &self.faults().pending())
            .finish_non_exhaustive()
    }
}
