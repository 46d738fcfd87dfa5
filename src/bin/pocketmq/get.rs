//! `pocketmq get`: a topic's messages, in order.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use pocketmq::{Filter, QueueOffset, inspect};

use crate::console::Console;
use crate::events;
use crate::exit::{Answer, Outcome};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "Examples:
  pocketmq get ./store --topic orders
  pocketmq get ./store --topic orders --queue 0 --offset 1000 --max 10 --json
  pocketmq get ./store --topic orders --tag 'paid || shipped' --follow";

/// Print a topic's messages, a line each, in log order
///
/// Takes no lock and changes no byte. Damage is reported, and reading goes on.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Get {
    /// The store's directory
    dir: PathBuf,
    /// The topic
    #[arg(long, value_name = "T")]
    topic: String,
    /// Read only this queue
    #[arg(long, value_name = "N")]
    queue: Option<u32>,
    /// Start at this offset of the queue [default: the oldest that is kept]
    #[arg(long, value_name = "N", requires = "queue")]
    offset: Option<u64>,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    max: Option<u64>,
    /// Print only messages with one of these tags, joined by ||
    #[arg(long, value_name = "EXPR")]
    tag: Option<Filter>,
    /// At the end, wait for more
    #[arg(long)]
    follow: bool,
    /// Print whole messages as JSON Lines, not only their bodies
    #[arg(long)]
    json: bool,
}

impl Get {
    pub fn run(self, console: &mut Console) -> Outcome {
        let inspector = inspect::open(&self.dir)?;
        if !events::check_topic(console, &self.topic) {
            return Ok(Answer::Yes);
        }
        let filter = self.tag.unwrap_or_default();
        let reader = match self.queue {
            Some(queue) => {
                inspector.read_queue(&self.topic, queue, self.offset.map(QueueOffset), &filter)
            }
            None => inspector.read_topic(&self.topic, &filter),
        };
        let mut reader = reader.with_progress(console.progress().reporter());

        let (mut printed, mut pause) = (0, Duration::ZERO);
        let mut start = self.queue.zip(self.offset);
        while Some(printed) != self.max {
            match reader.next() {
                Some(event) => {
                    printed += u64::from(events::print(console, event?, self.json)?);
                    pause = Duration::ZERO;
                }
                None => {
                    if let Some((queue, offset)) = start.take() {
                        check_offset(console, queue, offset, reader.queue_end(queue));
                    }
                    if !self.follow {
                        if printed == 0 {
                            events::hint_none_found(console);
                        }
                        break;
                    }
                    console.pause(pause)?;
                    let started = Instant::now();
                    reader.refresh()?;
                    // Looking again costs more the more files there are.
                    pause = (20 * started.elapsed()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                }
            }
        }
        Ok(Answer::Yes)
    }
}

/// The end itself is where a reader that has caught up asks, so it needs no remark.
fn check_offset(console: &mut Console, queue: u32, offset: u64, end: QueueOffset) {
    if offset > end.0 {
        console.warn(format_args!(
            "--offset {offset} is beyond the end of queue {queue}, whose next offset is {end}"
        ));
    }
}
