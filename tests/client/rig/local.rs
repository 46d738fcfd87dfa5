//! Brokers of the test's own, on a loopback, a manual clock and simulated disks.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Mutex;

use pocketmq::disk::SimDisk;
use pocketmq::{Broker, BrokerOptions, Geometry, Loopback, ManualClock, StoreOptions, Timestamp};

use super::{Rig, Script};

type Tune = Box<dyn Fn(BrokerOptions) -> BrokerOptions + Send + Sync>;

/// A [`Rig`] where `pass` returns only when all work is done, so that absence can be asserted.
pub struct Local {
    rig: Rig,
    pub clock: ManualClock,
    pub loopback: Loopback,
    /// Sits between the rig's clients and the loopback.
    pub script: Script,
    brokers: Mutex<BTreeMap<String, (SimDisk, Broker)>>,
    tune: Tune,
}

impl Local {
    pub const START: Timestamp = Timestamp(1_750_000_000_000);

    /// One broker, named `a`.
    pub fn new() -> Self {
        Self::with_brokers(&["a"])
    }

    pub fn with_brokers(names: &[&str]) -> Self {
        Self::with(names, |options| options)
    }

    pub fn with(
        names: &[&str],
        tune: impl Fn(BrokerOptions) -> BrokerOptions + Send + Sync + 'static,
    ) -> Self {
        let (clock, tune): (_, Tune) = (ManualClock::new(Self::START), Box::new(tune));
        let open_new = |name: &&str| {
            let disk = SimDisk::new(1);
            (name.to_string(), (disk.clone(), open(name, &disk, &clock, &tune)))
        };
        let brokers: BTreeMap<_, _> = names.iter().map(open_new).collect();
        let loopback = Loopback::new(brokers.values().map(|(_, broker)| broker.clone()));
        let script = Script::around(loopback.clone());
        let rig = Rig::new(script.clone(), Some(clock.clone()), "n");
        Self { rig, clock, loopback, script, brokers: Mutex::new(brokers), tune }
    }

    pub fn broker(&self, name: &str) -> Broker {
        self.brokers.lock().unwrap()[name].1.clone()
    }

    pub fn disk(&self, name: &str) -> SimDisk {
        self.brokers.lock().unwrap()[name].0.clone()
    }

    /// Takes a broker off the loopback, and closes it.
    pub fn stop(&self, name: &str) {
        self.loopback.leave(name);
        self.broker(name).close().unwrap();
    }

    /// Opens a stopped broker again.
    pub fn start(&self, name: &str) {
        let disk = self.disk(name);
        let broker = open(name, &disk, &self.clock, &self.tune);
        self.brokers.lock().unwrap().insert(name.into(), (disk, broker.clone()));
        self.loopback.join(broker);
    }

    pub fn restart(&self, name: &str) {
        self.stop(name);
        self.start(name);
    }
}

fn open(name: &str, disk: &SimDisk, clock: &ManualClock, tune: &Tune) -> Broker {
    let geometry = Geometry::with_segment_bytes(256 << 10);
    let store = StoreOptions::new().disk(disk.clone()).clock(clock).geometry(geometry);
    tune(BrokerOptions::new().name(name).store(store)).open("/store").unwrap()
}

impl Deref for Local {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}
