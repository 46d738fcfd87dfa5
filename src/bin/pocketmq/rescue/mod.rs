//! The commands that look into a store, and get data out of a damaged one.

mod backup;
mod dump;
mod explain;
mod report;
mod salvage;
mod verify;

use std::path::Path;

use clap::Subcommand;
use pocketmq::inspect::{CopyReport, Inspector};

use crate::console::Console;
use crate::exit::{Answer, Outcome, Stop};

#[derive(Subcommand)]
pub enum Command {
    Verify(verify::Verify),
    Dump(dump::Dump),
    Explain(explain::Explain),
    Salvage(salvage::Salvage),
    Backup(backup::Backup),
}

impl Command {
    pub fn run(self, console: &mut Console) -> Outcome {
        match self {
            Self::Verify(verify) => verify.run(console),
            Self::Dump(dump) => dump.run(console),
            Self::Explain(explain) => explain.run(console),
            Self::Salvage(salvage) => salvage.run(console),
            Self::Backup(backup) => backup.run(console),
        }
    }
}

/// The bar follows the log. The rebuild after it cannot be measured.
fn copy(source: &Inspector, out: &Path, console: &Console) -> Result<CopyReport, Stop> {
    let copy = || source.copy_with_progress(out, console.progress().reporter());
    Ok(console.progress().during("building the copy", copy)?)
}

/// The outcome of a command that knew its answer before it printed. A closed pipe leaves it as is.
fn answer(is_yes: bool, printed: Result<(), Stop>) -> Outcome {
    match printed {
        Ok(()) | Err(Stop::OutputClosed) => Ok(if is_yes { Answer::Yes } else { Answer::No }),
        Err(failure) => Err(failure),
    }
}
