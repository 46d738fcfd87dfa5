//! A peer in a JVM, which `java/run` starts in a network namespace. `java/Peer.java` is the other end.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::common::workload::warm_memory;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java/run");

pub struct Jvm {
    /// The peer's name and version.
    pub name: String,
    process: RefCell<Process>,
}

struct Process {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Jvm {
    /// The first start downloads the peer's jars.
    pub fn start(peer: &str) -> Result<Self> {
        let mut command = Command::new(SCRIPT);
        command.arg(peer).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {SCRIPT}"))?;
        let replies = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut process = Process { child, replies };
        Ok(Self { name: process.reply()?, process: process.into() })
    }

    /// The JVM times the round, and checks it afterwards.
    pub fn append(&self, dir: &Path, count: u64, body: &[u8]) -> Result<Duration> {
        let process = &mut *self.process.borrow_mut();
        process.ask(dir.to_str().context("--dir is not UTF-8")?)?;
        warm_memory(count, body);
        let hex: String = body.iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Duration::from_nanos(process.ask(&format!("{count} {hex}"))?.parse()?))
    }
}

impl Process {
    fn ask(&mut self, request: &str) -> Result<String> {
        writeln!(self.child.stdin.as_ref().context("the JVM has ended")?, "{request}")?;
        self.reply()
    }

    fn reply(&mut self) -> Result<String> {
        match self.replies.next() {
            Some(line) => Ok(line?),
            None => bail!("{SCRIPT} ended ({}) for the reason above", self.child.wait()?),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}
