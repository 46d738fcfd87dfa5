//! A fixture on TCP ports, for clients and tests in other languages.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{FaultRule, TestBroker, TestError};
use crate::client::{Client, Pending};
use crate::protocol::{Request, ResultCode, Status};
use crate::server::{Control, ListenError, ListenOptions, Listener};

/// What a test can ask of a listening [`TestBroker`]. `pocketmq ctl` sends these, and its JSON
/// form is what travels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Command {
    /// Lets time pass, and runs what falls due. The answer has `now`, in Unix milliseconds.
    Advance {
        /// How much.
        millis: u64,
    },
    /// Adds a rule to the script of faults.
    Fault {
        /// The rule.
        rule: FaultRule,
    },
    /// The answer has `faults`: the rules that are not used up.
    Faults {},
    /// Removes every rule.
    ClearFaults {},
    /// Restarts the brokers, which closes their connections.
    Restart {
        /// Whether the power fails first, and takes what was not synced.
        #[serde(default)]
        power_cut: bool,
    },
    /// Starts over with empty stores and no faults.
    Reset {},
    /// The answer is the [`BrokerStats`](crate::protocol::BrokerStats).
    Stats {},
}

impl Command {
    /// Sends the command to the fixture that is `client`'s name server, and returns the answer as
    /// a JSON object. A long advance needs a [long](crate::client::ClientOptions::call_timeout) timeout.
    ///
    /// # Errors
    /// If the server cannot be reached. If it refuses, as all do but a listening fixture, the error
    /// has a [code](crate::client::ClientError::code).
    pub fn send<'a>(&self, client: &'a Client) -> Pending<'a, String> {
        let request = Request::Control { command: json!(self).to_string() };
        Pending::new(move |style| async move {
            client.instance().ask_name_server(&request, style).await
        })
    }
}

impl TestBroker {
    /// Serves the fixture on TCP ports too. Clients can connect as soon as this returns. Faults
    /// apply to them as to any other, and they may send [`Command`]s.
    ///
    /// # Errors
    /// See [`ListenError`].
    pub fn listen(&self, options: ListenOptions) -> Result<Listener, ListenError> {
        Listener::start(self.loopback(), options, Some(Arc::new(self.clone())))
    }

    fn obey(&self, command: Command) -> Result<Value, TestError> {
        match command {
            Command::Advance { millis } => {
                self.clock().ok_or(TestError::SystemClock)?.advance(Duration::from_millis(millis));
                return Ok(json!({ "now": self.now().0 }));
            }
            Command::Faults {} => return Ok(json!({ "faults": self.faults().pending() })),
            Command::Stats {} => return Ok(json!(self.stats())),
            Command::Fault { rule } => self.faults().add(rule)?,
            Command::ClearFaults {} => self.faults().clear(),
            Command::Restart { power_cut: false } => self.restart()?,
            Command::Restart { power_cut: true } => self.power_cut_and_restart()?,
            Command::Reset {} => self.reset()?,
        }
        Ok(json!({}))
    }
}

impl Control for TestBroker {
    fn run(&self, command: &str) -> Result<String, Status> {
        let refused = |reason: String| Status::new(ResultCode::INVALID_PARAMETER, reason);
        let command = serde_json::from_str(command)
            .map_err(|error| refused(format!("cannot read the command: {error}")))?;
        Ok(self.obey(command).map_err(|error| refused(error.to_string()))?.to_string())
    }
}
