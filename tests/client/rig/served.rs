//! A broker of the test's own behind pocketmq's listener, in real time.

use std::ops::Deref;
use std::time::Duration;

use pocketmq::disk::SimDisk;
use pocketmq::net::{ListenOptions, Listener, Tcp};
use pocketmq::{Broker, BrokerOptions, Geometry, Loopback, StoreOptions};

use super::Rig;
use super::remote::patient;

/// Stands for each of the broker's delays, so that no test waits long.
const BRIEFLY: Duration = Duration::from_millis(50);

/// A [`Rig`] on one pocketmq broker of the test's own, over TCP.
pub struct Served {
    rig: Rig,
    pub listener: Listener,
    loopback: Loopback,
    disk: SimDisk,
    broker: Broker,
}

impl Served {
    pub fn new() -> Self {
        Self::with(ListenOptions::new(), |transport| transport)
    }

    pub fn with(options: ListenOptions, tune: impl FnOnce(Tcp) -> Tcp) -> Self {
        let disk = SimDisk::new(1);
        let broker = open(&disk);
        let loopback = Loopback::new([broker.clone()]);
        let listener = loopback.listen(options).unwrap();
        let rig = Rig::new(tune(patient(listener.name_server())), None, "n");
        Self { rig, listener, loopback, disk, broker }
    }

    /// The broker's connections close, and its port stays.
    pub fn restart(&mut self) {
        self.broker.close().unwrap();
        self.broker = open(&self.disk);
        self.loopback.join(self.broker.clone());
    }
}

fn open(disk: &SimDisk) -> Broker {
    let store = StoreOptions::new()
        .disk(disk.clone())
        .geometry(Geometry::with_segment_bytes(256 << 10))
        .delay_levels([BRIEFLY; 18]);
    let checks = BrokerOptions::new().transaction_check_interval(10 * BRIEFLY);
    let checks = checks.transaction_timeout(BRIEFLY).max_transaction_checks(1000);
    checks.name("a").store(store).open("/store").unwrap()
}

impl Deref for Served {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}
