//! `pocketmq serve`: a name server and a broker on TCP ports, until a signal stops them.

mod broker;
mod log;
mod network;
mod replication;
mod signals;

use std::net::SocketAddr;

use clap::Args;
use pocketmq::StoreOptions;
use pocketmq::net::ReplicaListener;
use serde::Serialize;

use crate::console::Console;
use crate::exit::{Answer, Outcome, Stop};
use broker::BrokerFlags;
use log::{Log, LogLevel};
use network::NetworkFlags;
use replication::ReplicationFlags;
use signals::Signals;

const EXAMPLES: &str = r#"Examples:
  pocketmq serve ./store --topic orders:8
  pocketmq serve --listen 127.0.0.1:0 --delay-levels "1s 1s 2s" --load orders.jsonl
  pocketmq serve --manual-clock
  pocketmq serve ./leader --replica-listen 10912 --wait-for-replicas 1
  pocketmq serve ./follower --replica-of 127.0.0.1:10912"#;

/// Run a name server and a broker for RocketMQ's remoting and gRPC clients
///
/// Prints their addresses as one line of JSON when it is ready, and stops cleanly on SIGINT or
/// SIGTERM.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Serve {
    #[command(flatten)]
    broker: BrokerFlags,
    /// Which events go to standard error
    #[arg(long, value_enum, value_name = "LEVEL", default_value_t = LogLevel::Info)]
    log_level: LogLevel,
    #[command(flatten, next_help_heading = "Network")]
    network: NetworkFlags,
    #[command(flatten, next_help_heading = "Replication")]
    replication: ReplicationFlags,
}

#[derive(Serialize)]
struct Ready {
    namesrv: SocketAddr,
    broker: Option<SocketAddr>,
    grpc: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replica: Option<SocketAddr>,
}

impl Serve {
    pub fn run(self, console: &mut Console) -> Outcome {
        // Before the store is opened, so that a slip in the arguments creates nothing.
        let options = self.network.options()?;
        self.replication.check(self.network.allow_unauthenticated)?;
        let preload = self.broker.read_preload()?;

        let _log = Log::start(self.log_level, console.progress())?;
        allow_all_descriptors();
        let store = self.replication.store(StoreOptions::new());
        if let Some((leader, dir)) = self.replication.leader().zip(self.broker.dir.as_deref()) {
            return self.replication.follow(leader, &self.broker.store(store), dir, console);
        }
        let Some(running) = self.broker.start(store, &preload, console)? else {
            return Ok(Answer::No);
        };
        let listener = running.listen(options.paused())?;
        let replicas = running.store().map_or(Ok(None), |store| self.replication.listen(store))?;
        if !self.broker.load(&running, preload, console)? {
            return Ok(Answer::No);
        }
        let signals = Signals::catch()?;
        listener.resume();

        let broker = listener.brokers().first().map(|&(_, address)| address);
        let replica = replicas.as_ref().map(ReplicaListener::address);
        let ready =
            Ready { namesrv: listener.name_server(), broker, grpc: listener.grpc(), replica };
        match console.json(&ready).and_then(|()| console.flush()) {
            Ok(()) | Err(Stop::OutputClosed) => signals.wait(),
            Err(stop) => return Err(stop),
        }
        drop(listener);
        // Replicas stay connected, to be sent the rest.
        console.progress().during("closing the store", || running.close()).map(|()| Answer::Yes)
    }
}

/// The usual soft limit, of 1024 or 256, is too low for a descriptor for each connection.
fn allow_all_descriptors() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        let limit = getrlimit(Resource::Nofile);
        // macOS reports no hard limit, yet refuses more than this.
        let wanted = limit.maximum.unwrap_or(10_240);
        if limit.current.is_some_and(|current| current < wanted) {
            // If it fails, the listener keeps within the limit that there is.
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
        }
    }
}
