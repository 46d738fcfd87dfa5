//! The library's events, on standard error.
//!
//! A thread of its own writes them, so that a pipe which nobody reads does not stop the broker.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use clap::ValueEnum;
use crossbeam_channel::{Sender, bounded};
use tracing::level_filters::LevelFilter;

use crate::exit::Stop;
use crate::progress::Progress;
use crate::text;

/// Lines beyond these are counted and dropped.
const MAX_WAITING_LINES: usize = 1024;
/// A line can quote what a client has sent.
const MAX_LINE_BYTES: usize = 2048;
/// How long the last lines may hold up the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Off,
    Error,
    Warn,
    Info,
    Debug,
}

/// Dropping it waits for the lines so far.
pub struct Log(Arc<Queue>);

struct Queue {
    entries: Sender<Entry>,
    dropped: AtomicU64,
}

enum Entry {
    Line(String),
    /// Its receiver learns when the thread has got this far.
    Mark(#[expect(dead_code, reason = "dropping it is the signal")] Sender<()>),
}

impl Log {
    pub fn start(level: LogLevel, progress: Progress) -> Result<Self, Stop> {
        let (entries, waiting) = bounded(MAX_WAITING_LINES);
        let queue = Arc::new(Queue { entries, dropped: AtomicU64::new(0) });
        let shared = Arc::clone(&queue);
        thread::Builder::new().name("pocketmq-log".into()).spawn(move || {
            let print = |line: String| {
                progress.hide();
                // There is nowhere left to report a failure of standard error.
                let _ = io::stderr().write_all(line.as_bytes());
            };
            for entry in waiting {
                if let Entry::Line(line) = entry {
                    print(line);
                }
                if let dropped @ 1.. = shared.dropped.swap(0, Relaxed) {
                    print(format!("pocketmq: dropped {}\n", text::count(dropped, "log line")));
                }
            }
        })?;
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(match level {
                LogLevel::Off => LevelFilter::OFF,
                LogLevel::Error => LevelFilter::ERROR,
                LogLevel::Warn => LevelFilter::WARN,
                LogLevel::Info => LevelFilter::INFO,
                LogLevel::Debug => LevelFilter::DEBUG,
            })
            .with_target(false)
            .with_writer(Arc::clone(&queue));
        tracing::subscriber::set_global_default(subscriber.finish())?;
        Ok(Self(queue))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let (mark, passed) = bounded(0);
        if self.0.entries.send_timeout(Entry::Mark(mark), FLUSH_TIMEOUT).is_ok() {
            let _ = passed.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}

/// Each event comes in one write, so a line break within it is not its end.
impl Write for &Queue {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let shown = event[..event.len().min(MAX_LINE_BYTES)].trim_ascii_end();
        if self.entries.try_send(Entry::Line(text::escape(shown) + "\n")).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
