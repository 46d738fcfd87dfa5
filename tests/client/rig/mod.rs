//! What a test knows of the brokers that it runs against.

mod local;
#[cfg(feature = "net")]
pub mod remote;
mod script;
#[cfg(feature = "net")]
mod served;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use pocketmq::client::{Client, ClientOptions, Producer};
use pocketmq::internals::{
    Call, Link, Peer, PeerEvent, PeerRequest, PullRequest, Pulled, Request, Response,
};
use pocketmq::protocol::{Address, MessageQueue, TopicConfig, Transport};
use pocketmq::{Filter, ManualClock, QueueOffset, StoredMessage};

pub use local::Local;
pub use script::{Asked, Script, refusal};
#[cfg(feature = "net")]
pub use served::Served;

pub use crate::expect::{PATIENCE, assert_says};

pub const SECOND: Duration = Duration::from_secs(1);

/// Makes each named `fn(&Rig)` a test, once for every backend.
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {
        mod loopback {
            $(#[test]
            fn $test() {
                super::$test(&$crate::rig::Local::new());
            })*
        }

        #[cfg(feature = "net")]
        mod tcp {
            $(#[test]
            fn $test() {
                super::$test(&$crate::rig::Served::new());
            })*
        }

        #[cfg(feature = "net")]
        mod external {
            $(#[test]
            #[ignore = "needs a cluster: tests/interop/run remoting"]
            fn $test() {
                super::$test(&$crate::rig::remote::external());
            })*
        }
    };
}
pub(crate) use on_every_backend;

/// One broker or more, which other tests may be using too. It creates topics and groups on demand,
/// and checks undecided transactions.
pub struct Rig {
    pub transport: Arc<dyn Transport>,
    /// `None` where the broker runs in real time.
    clock: Option<ManualClock>,
    prefix: String,
    names: AtomicU32,
    link: Arc<dyn Link>,
}

impl Rig {
    /// Every name that the rig makes starts with `prefix`.
    pub fn new(transport: impl Transport, clock: Option<ManualClock>, prefix: &str) -> Self {
        let link = transport.link(Weak::<Deaf>::new());
        let (prefix, names) = (prefix.into(), AtomicU32::new(0));
        Self { transport: Arc::new(transport), clock, prefix, names, link }
    }

    /// A name for a topic or group that nothing has used.
    pub fn name(&self) -> String {
        format!("{}{}", self.prefix, self.names.fetch_add(1, Relaxed))
    }

    /// Creates a topic with `queues` queues on each broker.
    pub fn topic(&self, queues: u32) -> String {
        let (name, admin) = (self.name(), self.client().admin());
        admin.create_topic(TopicConfig::new(&name, queues)).wait().unwrap();
        self.wait_for("the new topic's route", || admin.route(&name).wait().ok());
        name
    }

    /// Options with a call timeout that neither load nor passing time can trip.
    pub fn options(&self) -> ClientOptions {
        ClientOptions::new().call_timeout(self.long_timeout())
    }

    pub fn long_timeout(&self) -> Duration {
        if self.clock.is_some() { Duration::MAX } else { PATIENCE }
    }

    pub fn client(&self) -> Client {
        self.client_with(self.options())
    }

    pub fn client_with(&self, options: ClientOptions) -> Client {
        options.build(Arc::clone(&self.transport))
    }

    /// A producer of a new group, on a client of its own.
    pub fn producer(&self) -> Producer {
        self.client().producer(&self.name()).timeout(self.long_timeout()).start().unwrap()
    }

    /// Lets time pass. Over sockets, what it sets going may still be under way afterwards.
    pub fn pass(&self, time: Duration) {
        match &self.clock {
            Some(clock) => clock.advance(time),
            None => std::thread::sleep(time),
        }
    }

    /// Waits for something that needs no time to pass.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, probe: impl FnMut() -> Option<T>) -> T {
        self.pass_until(what, Duration::ZERO, probe)
    }

    /// Waits for something, while a manual clock moves on in steps.
    #[track_caller]
    pub fn pass_until<T>(
        &self,
        what: &str,
        step: Duration,
        mut probe: impl FnMut() -> Option<T>,
    ) -> T {
        let began = Instant::now();
        self.pass(Duration::ZERO);
        loop {
            if let Some(found) = probe() {
                return found;
            }
            assert!(began.elapsed() < 2 * PATIENCE, "still waiting for {what}");
            self.clock.iter().for_each(|clock| clock.advance(step));
            // Only bytes in flight need this: a loopback has done all by now.
            std::thread::park_timeout(Duration::from_millis(if self.clock.is_some() {
                1
            } else {
                20
            }));
        }
    }

    /// Makes one request past any client.
    #[track_caller]
    pub fn ask(&self, to: &Address, request: &Request<'_>) -> Response {
        self.link.invoke(to, request, &Vec::new(), self.long_timeout()).wait().unwrap()
    }

    /// The records that consumers of `topic` can see now, queue after queue.
    pub fn stored(&self, topic: &str) -> Vec<StoredMessage> {
        let admin = self.client().admin();
        let Ok(route) = admin.route(topic).wait() else { return Vec::new() };
        let mut records = Vec::new();
        for span in admin.topic_spans(topic).wait().unwrap() {
            let broker = route.brokers.iter().find(|broker| broker.name == span.queue.broker);
            let mut offset = QueueOffset(0);
            while offset < span.bounds.end {
                let pull = Request::Pull(pull("rig", span.queue.clone(), offset));
                let pulled =
                    Pulled::try_from(self.ask(&broker.unwrap().addresses[&0], &pull)).unwrap();
                records.extend(pulled.messages.iter().map(StoredMessage::detached));
                offset = pulled.next_offset;
            }
        }
        records
    }

    /// The same, once there are `count`. More than that is a failure.
    #[track_caller]
    pub fn expect_stored(&self, topic: &str, count: usize) -> Vec<StoredMessage> {
        let enough = || Some(self.stored(topic)).filter(|records| records.len() >= count);
        let records = self.wait_for("the messages to be stored", enough);
        assert_eq!(records.len(), count, "{records:#?}");
        records
    }
}

struct Deaf;

impl Peer for Deaf {
    fn request(&self, _: &Address, _: PeerRequest) -> Call {
        Call::ready(Ok(Response::Done))
    }

    fn event(&self, _: PeerEvent) {}
}

/// What callbacks and listeners have reported.
pub struct Inbox<T>(mpsc::Receiver<T>);

pub fn inbox<T>() -> (mpsc::Sender<T>, Inbox<T>) {
    let (sender, receiver) = mpsc::channel();
    (sender, Inbox(receiver))
}

impl<T> Inbox<T> {
    #[track_caller]
    pub fn next(&self) -> T {
        self.0.recv_timeout(PATIENCE).expect("nothing came")
    }

    /// All that has come so far.
    pub fn drain(&self) -> Vec<T> {
        self.0.try_iter().collect()
    }
}

pub fn bodies(records: &[StoredMessage]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(record.body()).unwrap()).collect()
}

/// Awaits on a runtime that pocketmq knows nothing of.
pub fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

/// For whatever lies at `offset` now.
pub fn pull(group: &str, queue: MessageQueue, offset: QueueOffset) -> PullRequest {
    PullRequest {
        group: group.into(),
        queue,
        offset,
        max: 32,
        commit: None,
        hold: Duration::ZERO,
        filter: Some(Filter::ALL),
        subscription_version: 0,
    }
}
