//! `pocketmq put`: lines in, messages stored, receipts out.

mod input;
mod pipeline;
mod warnings;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use pocketmq::format::{IdGenerator, topic};
use pocketmq::jsonl::{self, Fields, LineError, Lines};
use pocketmq::store::OpenError;
use pocketmq::{Clock, Geometry, MAX_BODY_BYTES, Message, MessageStore, StoreOptions};

use crate::console::Console;
use crate::exit::{Answer, Outcome, Stop};
use crate::flush::Flush;
use crate::text;
use input::Input;
use pipeline::{Address, Halt, Pipeline};
use warnings::Warnings;

const EXAMPLES: &str = r#"Examples:
  pocketmq put ./store --topic logs app.log
  echo '2 coffees' | pocketmq put ./store --topic orders --tag paid --key order-17 --json
  echo '{"topic":"orders","keys":["order-18"],"body":"1 tea"}' | pocketmq put ./store --format jsonl"#;

/// Store each line of a file, or of standard input, as a message
///
/// Skips blank lines. Stops at the first line that is refused, and stores nothing after it.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Put {
    /// The store's directory, which is created if need be
    dir: PathBuf,
    /// The input, in UTF-8 or UTF-16 [default: standard input]
    file: Option<PathBuf>,
    /// The topic. Only JSON lines can do without, by naming their own
    #[arg(long, value_name = "T", required_unless_present = "format")]
    #[arg(required_if_eq("format", "lines"))]
    topic: Option<String>,
    /// The queue within the topic [default: 0]
    #[arg(long, value_name = "N")]
    queue: Option<u32>,
    /// The tag that `get --tag` selects by
    #[arg(long)]
    tag: Option<String>,
    /// A key that `query` finds the messages by; can be repeated
    #[arg(long = "key", value_name = "K")]
    keys: Vec<String>,
    /// What a line holds
    #[arg(long, value_enum, default_value_t = Format::Lines)]
    format: Format,
    /// What an acknowledged message survives
    #[arg(long, value_enum, default_value_t = Flush::Sync)]
    flush: Flush,
    /// The size of a new store's log files [default: 67108864]
    #[arg(long, value_name = "BYTES")]
    segment_size: Option<u64>,
    /// Print a receipt for each message as soon as it is acknowledged
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The body
    Lines,
    /// A message as `get --json` prints it; flags override its fields
    Jsonl,
}

impl Put {
    pub fn run(self, console: &mut Console) -> Outcome {
        // Before the store is opened, so that a slip in the arguments creates nothing.
        let input = Input::open(self.file.as_deref())?;
        if let Some(Err(error)) = self.topic.as_deref().map(topic::check) {
            console.warn(format_args!("--topic: {error}; nothing was stored"));
            return Ok(Answer::No);
        }
        let store = console.progress().during("opening the store", || self.open_store())?;
        if store.recovery_report().needs_attention() {
            console.warn(store.recovery_report());
        }

        let mut pipeline = Pipeline::new(&store, console, self.json);
        let fed = self.feed(&input, &mut pipeline);
        let (stored, halt) = pipeline.finish(fed.err());
        let closed = console.progress().during("syncing", || store.close());

        let stored = format!("stored {}", text::count(stored, "line"));
        let at = |line: u64| format!("{}, line {line}", input.name);
        match halt {
            None => closed.map(|()| Answer::Yes).map_err(|error| {
                Stop::failed(format_args!("cannot close the store: {error} ({stored})"))
            }),
            Some(Halt::Refused { line, cause }) => {
                console
                    .warn(format_args!("{}: {cause} ({stored} before it, none after)", at(line)));
                Ok(closed.map(|()| Answer::No)?)
            }
            Some(Halt::StoreFailed { line, error }) => {
                let later = if error.may_be_stored() { "later ones may be" } else { "none after" };
                Err(Stop::failed(format_args!(
                    "{}: {error} ({stored} before it, {later})",
                    at(line)
                )))
            }
            Some(Halt::Io(cause)) => {
                Err(Stop::failed(format_args!("{cause} ({stored} of {}, and stopped)", input.name)))
            }
        }
    }

    fn open_store(&self) -> Result<MessageStore, Stop> {
        let options = StoreOptions::new().flush_mode(self.flush.into());
        let Some(wanted) = self.segment_size else { return Ok(options.open(&self.dir)?) };
        match options.clone().geometry(Geometry::with_segment_bytes(wanted)).open(&self.dir) {
            // The flag says nothing of the other sizes, which RocketMQ may have chosen.
            Err(OpenError::GeometryConflict { existing, .. }) => match existing.segment_bytes {
                size if size == wanted => Ok(options.geometry(existing).open(&self.dir)?),
                size => Err(Stop::failed(format_args!(
                    "--segment-size is {wanted}, but {} has {size}-byte segments and keeps them",
                    self.dir.display()
                ))),
            },
            opened => Ok(opened?),
        }
    }

    /// Submits every line, up to the first reason to halt.
    fn feed(&self, input: &Input, pipeline: &mut Pipeline<'_>) -> Result<(), Halt> {
        let mut lines = Lines::new(match self.format {
            Format::Lines => MAX_BODY_BYTES,
            Format::Jsonl => jsonl::MAX_LINE_BYTES,
        });
        let mut ids =
            IdGenerator::new(Ipv4Addr::LOCALHOST.into(), std::process::id(), fastrand::u32(..));
        let mut warnings = Warnings::new(&input.name);
        loop {
            let chunk = pipeline.next_chunk(input)?;
            lines.push(chunk.as_deref());
            while let Some((line, bytes)) = lines.next_line() {
                let refused = |cause: String| Halt::Refused { line, cause };
                let fields = match self.format {
                    Format::Lines => bytes.map(Fields::with_body),
                    Format::Jsonl => bytes.and_then(Fields::parse),
                };
                let mut fields = fields.map_err(explain).map_err(refused)?;
                warnings.check_fields(pipeline.console, line, &fields);
                let address = self.address(&mut fields, &mut ids).map_err(refused)?;
                pipeline.submit(line, &self.message(&address, &mut fields), &address)?;
            }
            if let Some(line) = lines.first_utf16_break() {
                warnings.mention_utf16(pipeline.console, line);
            }
            if chunk.is_none() {
                return Ok(());
            }
        }
    }

    fn address(&self, fields: &mut Fields<'_>, ids: &mut IdGenerator) -> Result<Address, String> {
        let topic = self.topic.clone().or(fields.topic.take());
        Ok(Address {
            topic: topic.ok_or("there is no \"topic\" field, and no --topic was given")?,
            queue: self.queue.or(fields.queue).unwrap_or(0),
            id: fields.id.take().unwrap_or_else(|| ids.next_id(Clock::system().now())),
        })
    }

    /// The line's message, with the flags in place of its own fields.
    fn message<'a>(&self, address: &'a Address, fields: &'a mut Fields<'_>) -> Message<'a> {
        if self.tag.is_some() {
            fields.tag.clone_from(&self.tag);
        }
        if !self.keys.is_empty() {
            fields.keys.clone_from(&self.keys);
        }
        fields.message(&address.topic).queue(address.queue).id(&address.id)
    }
}

fn explain(error: LineError) -> String {
    match error {
        LineError::NoBody => format!("{error}; to store each line as it is, use --format lines"),
        _ => error.to_string(),
    }
}
