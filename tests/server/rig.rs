//! A broker on a simulated disk, and a listener over it.

use std::net::SocketAddr;

use pocketmq::disk::SimDisk;
use pocketmq::net::{Limits, ListenOptions, Listener};
use pocketmq::{Broker, BrokerOptions, Loopback, StoreOptions};

pub use crate::expect::eventually;
use crate::raw::Raw;

pub struct Rig {
    pub listener: Listener,
    pub loopback: Loopback,
    pub disk: SimDisk,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(ListenOptions::new())
    }

    pub fn limited(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        Self::with(ListenOptions::new().limits(limits))
    }

    pub fn with(options: ListenOptions) -> Self {
        let disk = SimDisk::new(1);
        let loopback = Loopback::new([broker("broker-a", &disk)]);
        Self { listener: loopback.listen(options).unwrap(), loopback, disk }
    }

    pub fn broker_address(&self) -> SocketAddr {
        self.listener.brokers()[0].1
    }

    pub fn client(&self) -> Raw {
        Raw::connect(self.broker_address())
    }

    pub fn name_server(&self) -> Raw {
        Raw::connect(self.listener.name_server())
    }
}

/// It has the topics "t" and "quiet", with one queue each.
pub fn broker(name: &str, disk: &SimDisk) -> Broker {
    let options = BrokerOptions::new().name(name).store(StoreOptions::new().disk(disk));
    options.topic("t", 1).topic("quiet", 1).create_topics_on_lookup(true).open(name).unwrap()
}

/// A self-signed certificate for 127.0.0.1 and its key, in PEM.
pub fn certificate() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}
