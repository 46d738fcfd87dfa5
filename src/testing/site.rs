//! One broker's place in a fixture: its disk, and the broker that runs on it now.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::{Mutex, ReentrantMutex};
use tempfile::TempDir;

use super::TestError;
use crate::broker::{Broker, BrokerOptions};
use crate::disk::SimDisk;
use crate::loopback::Loopback;
use crate::store::StoreOptions;

pub(super) struct Site {
    pub name: String,
    /// `None` for a temporary folder.
    seed: Option<u64>,
    store: StoreOptions,
    options: BrokerOptions,
    /// Held for a whole stop or restart. `state` is not, since those call out to clients.
    changing: ReentrantMutex<()>,
    state: Mutex<State>,
}

struct State {
    /// The latest, which is closed while the site is stopped.
    broker: Broker,
    medium: Medium,
    is_running: bool,
    has_lost_power: Arc<AtomicBool>,
}

#[derive(Clone)]
enum Medium {
    Simulated(SimDisk),
    Folder(Arc<TempDir>),
}

impl Medium {
    fn new(seed: Option<u64>) -> Result<Self, TestError> {
        let Some(seed) = seed else {
            let folder = TempDir::with_prefix("pocketmq-");
            return Ok(Self::Folder(folder.map_err(|e| TestError::Folder(e.into()))?.into()));
        };
        Ok(Self::Simulated(SimDisk::new(seed)))
    }

    fn open(
        self,
        name: &str,
        store: &StoreOptions,
        options: &BrokerOptions,
    ) -> Result<State, TestError> {
        let (store, dir) = match &self {
            Self::Simulated(disk) => (store.clone().disk(disk), PathBuf::from(name)),
            Self::Folder(folder) => (store.clone(), folder.path().into()),
        };
        // Only the site's last broker can have the lock, though a fault may have spoilt its close.
        match Broker::open_when_free(&dir, &options.clone().name(name).store(store), || true) {
            Ok(broker) => {
                Ok(State { broker, medium: self, is_running: true, has_lost_power: Arc::default() })
            }
            Err(cause) => Err(TestError::Open { broker: name.into(), cause }),
        }
    }
}

impl Site {
    pub fn open(
        name: String,
        seed: Option<u64>,
        store: StoreOptions,
        options: BrokerOptions,
    ) -> Result<Self, TestError> {
        let state = Medium::new(seed)?.open(&name, &store, &options)?.into();
        Ok(Self { name, seed, store, options, changing: ReentrantMutex::new(()), state })
    }

    pub fn broker(&self) -> Broker {
        self.state.lock().broker.clone()
    }

    pub fn is_running(&self) -> bool {
        self.state.lock().is_running
    }

    /// Set just before the broker that runs now loses power.
    pub fn has_lost_power(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.state.lock().has_lost_power)
    }

    pub fn disk(&self) -> Result<SimDisk, TestError> {
        match &self.state.lock().medium {
            Medium::Simulated(disk) => Ok(disk.clone()),
            Medium::Folder(_) => Err(TestError::RealDisk),
        }
    }

    pub fn stop(&self, loopback: &Loopback) {
        let _changing = self.changing.lock();
        if std::mem::take(&mut self.state.lock().is_running) {
            loopback.leave(&self.name);
            // It fails after a scripted fault, and the next open recovers from that.
            let _ = self.broker().close();
        }
    }

    pub fn restart(&self, loopback: &Loopback) -> Result<(), TestError> {
        let _changing = self.changing.lock();
        let medium = self.state.lock().medium.clone();
        self.reopen(medium, loopback)
    }

    pub fn cut_power(&self, loopback: &Loopback) -> Result<(), TestError> {
        let _changing = self.changing.lock();
        let disk = self.disk()?;
        self.has_lost_power().store(true, SeqCst);
        disk.cut_power();
        self.restart(loopback)
    }

    /// Starts over on an empty disk.
    pub fn reset(&self, loopback: &Loopback) -> Result<(), TestError> {
        let _changing = self.changing.lock();
        self.reopen(Medium::new(self.seed)?, loopback)
    }

    fn reopen(&self, medium: Medium, loopback: &Loopback) -> Result<(), TestError> {
        self.stop(loopback);
        let state = medium.open(&self.name, &self.store, &self.options)?;
        let earlier = std::mem::replace(&mut *self.state.lock(), state);
        drop(earlier);
        loopback.join(self.broker());
        Ok(())
    }
}
