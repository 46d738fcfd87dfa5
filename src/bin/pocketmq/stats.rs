//! `pocketmq stats`: what each queue holds, and what each group has left to do.

use std::path::PathBuf;

use clap::Args;
use pocketmq::Broker;
use pocketmq::format::topic;
use pocketmq::inspect::{self, QueueStats};
use pocketmq::protocol::GroupStats;
use serde::Serialize;

use crate::console::Console;
use crate::exit::{Answer, Outcome, Stop};
use crate::text;

const EXAMPLES: &str = "Examples:
  pocketmq stats ./store
  pocketmq stats ./store --json | jq -s 'map(.messages) | add'
  pocketmq stats ./store --json | jq 'select(.group)'";

/// Show each queue's bounds, messages and bytes, and each group's backlog
///
/// Takes no lock and changes no byte.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Stats {
    /// The store's directory
    dir: PathBuf,
    /// Print a line of JSON for each queue, and then for each group
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    topic: &'a str,
    queue: u32,
    first_offset: u64,
    next_offset: u64,
    messages: u64,
    bytes: u64,
}

impl<'a> Row<'a> {
    fn new(QueueStats { topic, queue, bounds, bytes, .. }: &'a QueueStats) -> Self {
        Self {
            topic,
            queue: *queue,
            first_offset: bounds.start.0,
            next_offset: bounds.end.0,
            messages: bounds.end - bounds.start,
            bytes: *bytes,
        }
    }

    fn cells(&self) -> Vec<String> {
        let numbers =
            [self.queue.into(), self.first_offset, self.next_offset, self.messages, self.bytes];
        [text::escape(self.topic)].into_iter().chain(numbers.iter().map(u64::to_string)).collect()
    }
}

#[derive(Serialize)]
struct GroupRow<'a> {
    group: &'a str,
    topic: &'a str,
    backlog: u64,
    in_flight: u64,
    delayed: u64,
    dead: u64,
    oldest_age_ms: Option<u128>,
}

impl<'a> GroupRow<'a> {
    fn new(stats: &'a GroupStats) -> Self {
        let &GroupStats { ref group, ref topic, backlog, in_flight, delayed, dead, .. } = stats;
        let oldest_age_ms = stats.oldest_age.map(|age| age.as_millis());
        Self { group, topic, backlog, in_flight, delayed, dead, oldest_age_ms }
    }

    fn cells(&self) -> Vec<String> {
        let numbers =
            [self.backlog, self.in_flight, self.delayed, self.dead].map(|n| n.to_string());
        let age = self.oldest_age_ms.map_or("-".into(), |millis| format!("{}s", millis / 1000));
        [self.group, self.topic].map(text::escape).into_iter().chain(numbers).chain([age]).collect()
    }
}

impl Stats {
    pub fn run(self, console: &mut Console) -> Outcome {
        let inspector = inspect::open(&self.dir)?;
        let stats = inspector.stats_with_progress(console.progress().reporter())?;
        stats.damage.iter().for_each(|damage| console.damage(format_args!("damage in {damage}")));
        let rows: Vec<_> = stats.queues.iter().map(Row::new).collect();
        // Looking for groups where no broker has run would read the whole log.
        let has_groups = rows.iter().any(|row| row.topic == topic::STATE);
        let read = || console.progress().during("reading groups", || Broker::stats_of(&inspector));
        let groups = if has_groups { read()?.groups } else { Vec::new() };
        let groups: Vec<_> = groups.iter().map(GroupRow::new).collect();
        if self.json {
            rows.iter().try_for_each(|row| console.json(row))?;
            groups.iter().try_for_each(|row| console.json(row))?;
            return Ok(Answer::Yes);
        }

        let heading = ["TOPIC", "QUEUE", "FIRST", "NEXT", "MESSAGES", "BYTES"];
        print_table(console, &heading, 1, rows.iter().map(Row::cells))?;
        if !groups.is_empty() {
            console.line("")?;
            let heading = ["GROUP", "TOPIC", "BACKLOG", "IN FLIGHT", "DELAYED", "DEAD", "OLDEST"];
            print_table(console, &heading, 2, groups.iter().map(GroupRow::cells))?;
        }
        console.line(format_args!(
            "\n{} in {} of {}",
            text::count(rows.iter().map(|row| row.messages).sum(), "message"),
            text::count(rows.len() as u64, "queue"),
            text::count(rows.chunk_by(|a, b| a.topic == b.topic).count() as u64, "topic"),
        ))?;
        let (log, segment_bytes) = (stats.log, stats.geometry.segment_bytes);
        console.line(format_args!(
            "log: {} from position {} to {}, in segments of {segment_bytes} bytes",
            text::count(log.end - log.start, "byte"),
            log.start,
            log.end
        ))?;
        Ok(Answer::Yes)
    }
}

/// The first `names` columns are aligned left, and the others right.
fn print_table(
    console: &mut Console,
    heading: &[&str],
    names: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> Result<(), Stop> {
    let heading = heading.iter().map(|&title| title.to_owned()).collect();
    let table: Vec<Vec<String>> = [heading].into_iter().chain(rows).collect();
    let width = |column: usize| table.iter().map(|cells| cells[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..table[0].len()).map(width).collect();
    table.iter().try_for_each(|cells| {
        let pad = |(column, (cell, width)): (usize, (&String, &usize))| {
            if column < names { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        };
        console.line(cells.iter().zip(&widths).enumerate().map(pad).collect::<Vec<_>>().join("  "))
    })
}
