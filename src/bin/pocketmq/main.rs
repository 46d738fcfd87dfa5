//! The `pocketmq` command. Each subcommand has a file, and uses only the library's public API.

mod completions;
mod console;
mod ctl;
mod events;
mod exit;
mod flush;
mod get;
mod handover;
mod keys;
mod progress;
mod put;
mod query;
mod rescue;
mod serve;
mod stats;
#[cfg(test)]
mod tests;
mod text;
mod time;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use console::Console;
use exit::Outcome;

const AFTER_HELP: &str = "\
Examples:
  pocketmq put ./store --topic logs app.log
  pocketmq get ./store --topic logs --max 10
  pocketmq stats ./store
  pocketmq verify ./store
  pocketmq serve ./store --topic orders

Exit status: 0 on success, 1 when the answer is no (damage was met, a message was refused),
2 when the command could not run.";

/// Fill, read, rescue and serve message stores in Apache RocketMQ's format
#[derive(Parser)]
#[command(name = "pocketmq", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Put(put::Put),
    Get(get::Get),
    Query(query::Query),
    Stats(stats::Stats),
    #[command(flatten)]
    Rescue(rescue::Command),
    Serve(Box<serve::Serve>),
    Ctl(ctl::Ctl),
    Handover(handover::Handover),
    Completions(completions::Completions),
}

impl Command {
    fn run(self, console: &mut Console) -> Outcome {
        match self {
            Self::Put(put) => put.run(console),
            Self::Get(get) => get.run(console),
            Self::Query(query) => query.run(console),
            Self::Stats(stats) => stats.run(console),
            Self::Rescue(command) => command.run(console),
            Self::Serve(serve) => serve.run(console),
            Self::Ctl(ctl) => ctl.run(console),
            Self::Handover(handover) => handover.run(console),
            Self::Completions(completions) => completions.run(console),
        }
    }
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let mut console = Console::new();
    let outcome = command.run(&mut console);
    console.finish(outcome)
}
