//! Whole directories, written by a real store on a simulated disk.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use arbitrary::{Arbitrary, Result, Unstructured};
use bytes::Bytes;

use super::{Image, choose};
use crate::disk::SimDisk;
use crate::format::properties::DELAY;
use crate::format::{Record, TRAILER_LEN, Trailer};
use crate::{Geometry, LogPosition, ManualClock, Message, MessageStore, StoreOptions, Timestamp};

const ROOT: &str = "store";
const MAX_MESSAGES: u8 = 40;
const START: Timestamp = Timestamp(1_700_000_000_000);
const SOUND: &str = "a store on a sound disk takes valid messages";

/// A small store that every reader must accept, and the messages that it must find there.
///
/// Its files are so small that a few messages span several of each kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValidDirectory {
    image: Image,
    messages: Vec<Record<Bytes>>,
    geometry: Geometry,
    ending: Ending,
}

/// How a [`ValidDirectory`] was left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// pocketmq closed it.
    Closed,
    /// Power was lost after the last put. The queues and the index may be behind the log.
    PowerCut,
    /// As Apache RocketMQ leaves one: with no trailers, and with none of pocketmq's own files.
    RocketMq {
        /// Whether `abort` is gone.
        stopped_cleanly: bool,
    },
    /// There is only `commitlog/`.
    BareLog,
}

impl ValidDirectory {
    /// The files.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Every record in the log, in order. Those of prepared and rolled-back transactions are in no
    /// queue; see [`crate::format::SysFlag::is_queued`].
    pub fn messages(&self) -> &[Record<Bytes>] {
        &self.messages
    }

    /// The sizes of the files.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// How the directory was left.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// The file that holds one of the messages, and its bytes there.
    pub fn place_of(&self, message: &Record<Bytes>) -> (PathBuf, Range<usize>) {
        let start = self.geometry.segment_start(message.position());
        let bytes = (message.position() - start) as usize..(message.end() - start) as usize;
        (Path::new("commitlog").join(format!("{start:020}")), bytes)
    }

    fn make_foreign(&mut self, stopped_cleanly: bool) {
        for index in 0..self.messages.len() {
            let (file, range) = self.place_of(&self.messages[index]);
            let bytes = &mut self.image.files.get_mut(&file).expect("it holds a message")[range];
            // Under another name the trailer is an ordinary property, and nothing has to move.
            let name = bytes.len() - TRAILER_LEN;
            bytes[name..][..8].copy_from_slice(b"trace-id");
            let record = Record::decode(&*bytes, Trailer::Advisory).expect("the body is the same");
            self.messages[index] = record.detached();
        }
        let files = &mut self.image.files;
        files.retain(|path, _| !path.to_string_lossy().starts_with("pocketmq."));
        let flushed = self.messages.last().map_or(START, Record::store_time).0.to_be_bytes();
        let mut checkpoint = flushed.repeat(2);
        checkpoint.resize(4096, 0);
        files.insert("checkpoint".into(), checkpoint);
        if stopped_cleanly {
            files.remove(Path::new("abort"));
        }
    }
}

impl<'a> Arbitrary<'a> for ValidDirectory {
    fn arbitrary(u: &mut Unstructured<'a>) -> Result<Self> {
        let geometry = Geometry {
            segment_bytes: 1024 + 4 * u64::from(u.arbitrary::<u8>()?),
            queue_entries: u.int_in_range(1..=12)?,
            index_slots: u.int_in_range(1..=8)?,
            index_entries: u.int_in_range(2..=33)?,
        };
        let ending = match u.int_in_range(0..=7)? {
            0..=2 => Ending::Closed,
            3 | 4 => Ending::PowerCut,
            5 => Ending::RocketMq { stopped_cleanly: true },
            6 => Ending::RocketMq { stopped_cleanly: false },
            _ => Ending::BareLog,
        };
        let disk = SimDisk::new(u.arbitrary::<u8>()?.into()).with_sector_bytes(64);
        let clock = ManualClock::new(START);
        let options = StoreOptions::new().disk(&disk).clock(&clock).geometry(geometry);
        let store = options.open(ROOT).expect(SOUND);

        let messages = fill(&store, &clock, u)?;
        match ending {
            Ending::PowerCut => disk.cut_power(),
            _ => store.close().expect(SOUND),
        }
        let mut directory =
            Self { image: Image::from_sim(&disk, ROOT), messages, geometry, ending };
        match ending {
            Ending::RocketMq { stopped_cleanly } => directory.make_foreign(stopped_cleanly),
            Ending::BareLog => {
                directory.image.files.retain(|path, _| path.starts_with("commitlog"))
            }
            Ending::Closed | Ending::PowerCut => {}
        }
        Ok(directory)
    }
}

/// Puts at least one message, and returns those that retention has left.
fn fill(
    store: &MessageStore,
    clock: &ManualClock,
    u: &mut Unstructured<'_>,
) -> Result<Vec<Record<Bytes>>> {
    let mut records: Vec<Record<Bytes>> = Vec::new();
    for _ in 0..u.int_in_range(1..=MAX_MESSAGES)? {
        let receipt = store.put_message(&message(u)?).expect(SOUND);
        let stored = store.get_by_position(receipt.position).expect(SOUND).expect(SOUND);
        records.push(stored.detached());
        match u.int_in_range(0..=31)? {
            0..=19 => {}
            20..=27 => clock.advance(Duration::from_millis(1)),
            // Long enough for the state file to be written.
            28..=30 => clock.advance(Duration::from_millis(1500)),
            _ => {
                let floor = LogPosition(u.int_in_range(0..=receipt.position.0)?);
                let start = store.delete_before(floor).expect(SOUND);
                records.retain(|record| record.position() >= start);
            }
        }
    }
    Ok(records)
}

/// One that fits the smallest segment.
fn message(u: &mut Unstructured<'_>) -> Result<Message<'static>> {
    let mut message = Message::new(choose::topic(u)?, choose::bytes(40, u)?)
        .queue(choose::queue(u)?)
        .sys_flag(choose::sys_flag(u)?);
    message = choose::words(u)?.into_iter().fold(message, Message::key);
    message = choose::maybe_word(u)?.into_iter().fold(message, Message::tag);
    message = choose::maybe_word(u)?.into_iter().fold(message, Message::id);
    Ok(match u.int_in_range(0..=7)? {
        5 => message.property("region", choose::word(u)?),
        6 => message.property(DELAY, u.int_in_range(0..=19)?.to_string()),
        7 => message.born_host(choose::host(u)?).flag(u.arbitrary()?),
        _ => message,
    })
}
