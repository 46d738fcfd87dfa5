//! `pocketmq ctl`: steering a server that was started for tests.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use pocketmq::client::ClientOptions;
use pocketmq::net::{Tcp, Tls};
use pocketmq::protocol::RequestKind;
use pocketmq::testing::{Command, Fault};
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};

use crate::console::Console;
use crate::exit::{Answer, Outcome, Stop};
use crate::keys::{Keys, read_file};
use crate::time;

/// A long advance runs everything that falls due in it.
const TIMEOUT: Duration = Duration::from_secs(120);

const EXAMPLES: &str = "\
Examples:
  pocketmq ctl advance 30m
  pocketmq ctl fault busy --on send --topic orders --times 2
  pocketmq ctl --server 127.0.0.1:40123 reset";

/// Advance time, script faults or reset a server that runs with --manual-clock or --control
///
/// Prints the server's answer as one line of JSON.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Ctl {
    /// The name server's address
    #[arg(long, value_name = "ADDR", global = true)]
    #[arg(env = "NAMESRV_ADDR", default_value = "127.0.0.1:9876")]
    server: String,
    #[command(flatten)]
    keys: Keys,
    /// Use TLS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", global = true)]
    tls_ca: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Let time pass, and run what falls due
    #[command(after_help = "Examples:\n  pocketmq ctl advance 30m")]
    Advance {
        /// Such as 500ms, 30s, 5m, 2h or 1d
        #[arg(value_parser = time::duration)]
        duration: Duration,
    },
    /// Have something go wrong with the next request of a kind
    #[command(after_help = "Examples:\n  pocketmq ctl fault busy --on pop --skip 1 --times 3")]
    Fault(Rule),
    /// Show the faults that have yet to happen
    #[command(after_help = "Examples:\n  pocketmq ctl faults")]
    Faults,
    /// Remove the faults that have yet to happen
    #[command(after_help = "Examples:\n  pocketmq ctl clear-faults")]
    ClearFaults,
    /// Restart the broker, which closes its connections
    #[command(after_help = "Examples:\n  pocketmq ctl restart --power-cut")]
    Restart {
        /// Cut the power first, which takes what was not synced
        #[arg(long)]
        power_cut: bool,
    },
    /// Start over, with only what the server's flags have created and loaded
    #[command(after_help = "Examples:\n  pocketmq ctl reset")]
    Reset,
    /// Show each topic's messages and each group's backlog
    #[command(after_help = "Examples:\n  pocketmq ctl stats")]
    Stats,
}

#[derive(Args)]
struct Rule {
    /// busy, timeout, reply-lost, duplicate, flush-timeout, replica-timeout,
    /// replica-not-available, broker-down, disk-full, failed-sync or power-cut
    fault: Fault,
    /// The kind of request, such as send, pull, pop, ack or end-transaction
    #[arg(long, value_name = "KIND", default_value = "send", value_parser = request_kind)]
    on: RequestKind,
    /// Only requests about this topic
    #[arg(long, value_name = "T")]
    topic: Option<String>,
    /// Let this many pass first
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u32,
    /// How many it happens to
    #[arg(long, value_name = "N", default_value_t = 1)]
    times: u32,
    /// All of them, until the faults are cleared
    #[arg(long, conflicts_with = "times")]
    always: bool,
}

impl Ctl {
    pub fn run(self, console: &mut Console) -> Outcome {
        let client = ClientOptions::new().call_timeout(TIMEOUT).build(self.transport()?);
        let call = || self.action.command().send(&client).wait();
        match console.progress().during("waiting for the server", call) {
            Ok(answer) => {
                console.json(&serde_json::from_str::<serde_json::Value>(&answer)?)?;
                Ok(Answer::Yes)
            }
            Err(refusal) if refusal.code().is_some() => {
                console.warn(refusal);
                Ok(Answer::No)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn transport(&self) -> Result<Tcp, Stop> {
        let mut transport = Tcp::new(&self.server)?;
        if let Some(credentials) = self.keys.read()?.into_iter().next() {
            transport = transport.credentials(credentials);
        }
        if let Some(path) = &self.tls_ca {
            transport = transport.tls(Tls::trusting(read_file(path)?)?);
        }
        Ok(transport)
    }
}

impl Action {
    fn command(self) -> Command {
        match self {
            Self::Advance { duration } => {
                Command::Advance { millis: duration.as_millis().try_into().unwrap_or(u64::MAX) }
            }
            Self::Fault(Rule { fault, on, topic, skip, times, always }) => {
                let mut rule = fault.on(on).skip(skip);
                (rule.topic, rule.times) = (topic, (!always).then_some(times));
                Command::Fault { rule }
            }
            Self::Faults => Command::Faults {},
            Self::ClearFaults => Command::ClearFaults {},
            Self::Restart { power_cut } => Command::Restart { power_cut },
            Self::Reset => Command::Reset {},
            Self::Stats => Command::Stats {},
        }
    }
}

fn request_kind(name: &str) -> Result<RequestKind, value::Error> {
    RequestKind::deserialize(name.into_deserializer())
}
