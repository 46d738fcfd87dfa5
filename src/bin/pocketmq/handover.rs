//! `pocketmq handover`: readies a directory for an Apache RocketMQ broker.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use clap::Args;
use pocketmq::{BrokerOptions, inspect};
use serde_json::json;

use crate::console::Console;
use crate::exit::{Answer, Outcome};
use crate::text::count;

const EXAMPLES: &str = "\
Exit status: 1 if the log has damage, at which RocketMQ would cut it. Salvage it first.

Examples:
  pocketmq handover ./store >> broker.conf
  pocketmq handover ./store --json | jq .redelivered";

/// Ready a directory for an Apache RocketMQ 5 broker
///
/// Checks the log, writes topics, groups, offsets, delays and open transactions to config/, and
/// prints the lines that the broker's broker.conf needs. Nothing else may have the directory open.
/// It is safe to interrupt and to repeat, and pocketmq can still open the directory afterwards.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Handover {
    /// The store's directory
    dir: PathBuf,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

impl Handover {
    pub fn run(self, console: &mut Console) -> Outcome {
        let progress = console.progress().reporter();
        for item in inspect::open(&self.dir)?.scan().with_progress(progress) {
            if let inspect::Item::Damage(unreadable) = item? {
                console.damage(format_args!(
                    "{unreadable}; RocketMQ would drop all that follows, so salvage it first"
                ));
                return Ok(Answer::No);
            }
        }
        // No producer can answer here, and the limit of the broker that ran is not known.
        let options = BrokerOptions::new().max_transaction_checks(u32::MAX);
        let broker = console.progress().during("opening the store", || options.open(&self.dir))?;
        let imported = broker.report().imported.iter();
        imported.flat_map(|import| &import.warnings).for_each(|warning| console.warn(warning));
        let done = console.progress().during("handing over", || broker.hand_over())?;

        if self.json {
            console.json(&json!({
                "broker_conf": BTreeMap::from_iter(done.broker_conf),
                "topics": done.topics,
                "groups": done.groups,
                "delayed": done.delayed,
                "open_transactions": done.open_transactions,
                "redelivered": done.redelivered,
                "leases_ended": done.leases_ended,
            }))?;
            return Ok(Answer::Yes);
        }
        for (name, value) in &done.broker_conf {
            console.line(format_args!("{name}={}", as_property(value)))?;
        }
        console.line(
            "# RocketMQ deletes segments that are fileReservedTime hours old (72), read or not.",
        )?;
        console.warn(format_args!(
            "handed over {}, {}, {} and {}; {} will be delivered again, and {} ended",
            count(done.topics, "topic"),
            count(done.groups, "group"),
            count(done.delayed, "delayed message"),
            count(done.open_transactions, "open transaction"),
            count(done.redelivered, "acknowledged message"),
            count(done.leases_ended, "lease"),
        ));
        Ok(Answer::Yes)
    }
}

/// Java reads a properties file as Latin-1, with backslash escapes.
fn as_property(value: &str) -> String {
    value.encode_utf16().fold(String::new(), |mut text, unit| {
        let _ = match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if byte != b'\\' => write!(text, "{}", char::from(byte)),
            _ => write!(text, "\\u{unit:04x}"),
        };
        text
    })
}
