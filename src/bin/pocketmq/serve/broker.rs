//! The flags that set up the broker, and the broker that they give.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use pocketmq::client::ClientOptions;
use pocketmq::disk::SimDisk;
use pocketmq::format::topic;
use pocketmq::net::{ListenError, ListenOptions, Listener};
use pocketmq::protocol::{GroupConfig, TopicConfig, check_group};
use pocketmq::testing::{self, TestBroker, TestError};
use pocketmq::{
    Broker, BrokerOptions, Clock, FlushMode, Geometry, Loopback, MessageStore, StoreOptions,
};

use crate::console::Console;
use crate::exit::Stop;
use crate::flush::Flush;
use crate::keys::read_file;
use crate::time;

/// As many as a topic gets that a send creates.
const DEFAULT_QUEUES: u32 = 4;

#[derive(Args)]
pub struct BrokerFlags {
    /// The store's directory, which is created if need be [default: keep all in memory]
    pub dir: Option<PathBuf>,
    /// Create a topic, with 4 queues unless told; can be repeated
    #[arg(long = "topic", value_name = "T[:QUEUES]", value_parser = parse_topic)]
    topics: Vec<TopicConfig>,
    /// Create a consumer group; can be repeated
    #[arg(long = "group", value_name = "G", value_parser = parse_group)]
    groups: Vec<GroupConfig>,
    /// Create a consumer group whose gRPC consumers keep messages in order; can be repeated
    #[arg(long = "fifo-group", value_name = "G", value_parser = parse_group)]
    fifo_groups: Vec<GroupConfig>,
    /// Do not create topics and groups when clients first name them
    #[arg(long)]
    no_auto_create: bool,
    /// What an acknowledged message survives [default: sync]
    #[arg(long, value_enum)]
    flush: Option<Flush>,
    /// The size of a new store's log files. A replica needs its leader's [default: 67108864]
    #[arg(long, value_name = "BYTES")]
    segment_size: Option<u64>,
    /// Delete segments at this age, read or not [default: once consumed and 72 hours old]
    #[arg(long, value_name = "DURATION", value_parser = time::duration)]
    delete_older_than: Option<Duration>,
    /// Refuse sends that would take the store beyond this size
    #[arg(long, value_name = "BYTES")]
    max_disk_bytes: Option<u64>,
    /// Replace RocketMQ's 18 delay levels, which also time retries, as in "1s 1s 2s"
    #[arg(long, value_name = "DURATIONS", value_parser = parse_levels)]
    delay_levels: Option<Levels>,
    /// How often producers are asked about undecided transactions [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_interval)]
    transaction_check_interval: Option<Duration>,
    /// How old a transaction is before its producer is asked [default: 6s]
    #[arg(long, value_name = "DURATION", value_parser = time::duration)]
    transaction_timeout: Option<Duration>,
    /// How many times its producer is asked before a transaction is given up [default: 15]
    #[arg(long, value_name = "N")]
    max_transaction_checks: Option<u32>,
    /// First send the messages of this JSON Lines file, as `get --json` prints them
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
    /// Let `pocketmq ctl` script faults, restart and reset the broker. Only in memory
    #[arg(long, conflicts_with = "dir")]
    control: bool,
    /// Like --control, and the broker's time moves only with `pocketmq ctl advance`
    #[arg(long, conflicts_with = "dir")]
    manual_clock: bool,
}

#[derive(Clone)]
struct Levels(Vec<Duration>);

pub enum Running {
    Plain(Broker, Loopback),
    Controlled(TestBroker),
}

impl BrokerFlags {
    pub fn read_preload(&self) -> Result<Vec<u8>, Stop> {
        self.load.as_deref().map_or(Ok(Vec::new()), read_file)
    }

    /// A controlled broker loads `preload` now, as at each reset. Returns `None`, having said why,
    /// if a line is refused.
    pub fn start(
        &self,
        on_disk: StoreOptions,
        preload: &[u8],
        console: &mut Console,
    ) -> Result<Option<Running>, Stop> {
        if self.control || self.manual_clock {
            let start = || self.start_controlled(preload.into()).map(Running::Controlled);
            let started = console.progress().during("loading", start);
            return self.unless_refused(started, console);
        }
        let broker = self.open(on_disk, console)?;
        Ok(Some(Running::Plain(broker.clone(), Loopback::new([broker]))))
    }

    /// Any other loads it once its ports are taken, since a directory keeps what a start that fails
    /// has loaded. Returns whether every line was accepted.
    pub fn load(
        &self,
        running: &Running,
        preload: Vec<u8>,
        console: &mut Console,
    ) -> Result<bool, Stop> {
        let Running::Plain(_, loopback) = running else { return Ok(true) };
        let client = ClientOptions::new().event_driven().call_timeout(Duration::MAX);
        let client = client.build(loopback.clone());
        let loaded = console.progress().during("loading", || testing::load(&client, preload));
        Ok(self.unless_refused(loaded, console)?.is_some())
    }

    fn unless_refused<T>(
        &self,
        loaded: Result<T, TestError>,
        console: &mut Console,
    ) -> Result<Option<T>, Stop> {
        match (loaded, &self.load) {
            (Err(refusal @ TestError::Load { .. }), Some(file)) => {
                console.warn(format_args!("{}, {refusal}", file.display()));
                Ok(None)
            }
            (loaded, _) => Ok(Some(loaded?)),
        }
    }

    fn open(&self, on_disk: StoreOptions, console: &mut Console) -> Result<Broker, Stop> {
        let (store, dir) = match &self.dir {
            Some(dir) => (on_disk, dir.clone()),
            // Memory survives nothing, so there is no sync worth waiting for.
            None => (
                StoreOptions::new().disk(SimDisk::new(0)).flush_mode(FlushMode::Async),
                "memory".into(),
            ),
        };
        let options = self.broker(BrokerOptions::new()).store(self.store(store));
        let broker = console.progress().during("opening the store", || options.open(dir))?;
        let report = broker.store().recovery_report();
        if report.needs_attention() {
            console.warn(report);
        }
        Ok(broker)
    }

    fn start_controlled(&self, preload: Vec<u8>) -> Result<TestBroker, TestError> {
        let builder = TestBroker::builder()
            .store_options(|options| self.store(options))
            .broker_options(|options| self.broker(options))
            .preload(preload);
        // Clients take due times from their own clocks, so this one starts where they are.
        let now = Clock::system().now();
        if self.manual_clock { builder.start_time(now) } else { builder.system_clock() }.start()
    }

    pub fn store(&self, mut options: StoreOptions) -> StoreOptions {
        if let Some(flush) = self.flush {
            options = options.flush_mode(flush.into());
        }
        if let Some(bytes) = self.segment_size {
            options = options.geometry(Geometry::with_segment_bytes(bytes));
        }
        if let Some(age) = self.delete_older_than {
            options = options.delete_older_than(age);
        }
        if let Some(bytes) = self.max_disk_bytes {
            options = options.max_disk_bytes(bytes);
        }
        if let Some(Levels(levels)) = &self.delay_levels {
            options = options.delay_levels(levels.iter().copied());
        }
        options
    }

    fn broker(&self, mut options: BrokerOptions) -> BrokerOptions {
        options = self.topics.iter().cloned().fold(options, BrokerOptions::topic_config);
        let fifo_groups = self.fifo_groups.iter().map(|group| GroupConfig::fifo(&group.name));
        options =
            self.groups.iter().cloned().chain(fifo_groups).fold(options, BrokerOptions::group);
        if let Some(interval) = self.transaction_check_interval {
            options = options.transaction_check_interval(interval);
        }
        if let Some(timeout) = self.transaction_timeout {
            options = options.transaction_timeout(timeout);
        }
        if let Some(checks) = self.max_transaction_checks {
            options = options.max_transaction_checks(checks);
        }
        let creates = !self.no_auto_create;
        options
            .auto_create_topics(creates)
            .create_topics_on_lookup(creates)
            .auto_create_groups(creates)
    }
}

impl Running {
    pub fn listen(&self, options: ListenOptions) -> Result<Listener, ListenError> {
        match self {
            Self::Plain(_, loopback) => loopback.listen(options),
            Self::Controlled(fixture) => fixture.listen(options),
        }
    }

    pub fn store(&self) -> Option<&MessageStore> {
        match self {
            Self::Plain(broker, _) => Some(broker.store()),
            Self::Controlled(_) => None,
        }
    }

    pub fn close(self) -> Result<(), Stop> {
        let Self::Plain(broker, _) = self else { return Ok(()) };
        broker.close().map_err(|error| Stop::failed(format!("cannot close the store: {error}")))
    }
}

fn parse_topic(text: &str) -> Result<TopicConfig, String> {
    let (name, queues) = match text.split_once(':').map(|(name, queues)| (name, queues.parse())) {
        None => (text, DEFAULT_QUEUES),
        Some((name, Ok(queues @ 1..))) => (name, queues),
        Some(_) => return Err("QUEUES is a number from 1 up".into()),
    };
    topic::check(name).map_err(|error| error.to_string())?;
    Ok(TopicConfig::new(name, queues))
}

fn parse_group(name: &str) -> Result<GroupConfig, String> {
    check_group(name).map(|()| GroupConfig::new(name)).map_err(|error| error.to_string())
}

fn parse_levels(text: &str) -> Result<Levels, String> {
    let levels = text.split_whitespace().map(time::duration).collect::<Result<Vec<_>, _>>()?;
    if levels.is_empty() { Err("there must be a level".into()) } else { Ok(Levels(levels)) }
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = time::duration(text)?;
    if interval.is_zero() { Err("it must be more than zero".into()) } else { Ok(interval) }
}
