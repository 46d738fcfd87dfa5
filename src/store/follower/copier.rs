//! A leader's record's way into the follower's log, queues and index.
//!
//! Recovery can tell that a record is whole only by its trailer, so it cuts any other that lies
//! past the state file. A record without one, as RocketMQ writes them, is therefore acknowledged
//! only once a state file covers it.

use std::ops::Range;
use std::time::Duration;

use super::FollowError;
use super::cutter::Piece;
use super::offsets::{Numbering, start_queue};
use super::overlap::Overlap;
use crate::disk::DiskError;
use crate::format::properties::{DELAY, KEYS, TAGS, UNIQ_KEY};
use crate::format::{LogPosition, OwnRanges, QueueEntry, QueueState, Record, Trailer, key_hash};
use crate::store::append::entry_code;
use crate::store::commit_log::{LogWriter, Scanned, decode_at};
use crate::store::engine::Engine;
use crate::store::files::Priority;
use crate::store::survey::check_record;
use crate::store::{Failure, FlushMode};

/// Records are written in pieces of this size, which is all the memory that they take.
const WRITE_BYTES: usize = 1 << 20;
/// A sync starts in the background once this much waits for one.
const SYNC_BYTES: u64 = 8 << 20;
/// The leader has decided what may be stored, and its last records may be what frees space.
pub(super) const PRIORITY: Priority = Priority::Essential;

pub(super) struct Copier {
    /// Where the leader says that every record has a trailer.
    pub leader_own: OwnRanges,
    last_record: Option<Range<LogPosition>>,
    /// The log has something that recovery would not keep without a newer state file.
    needs_state: bool,
    hashes: Vec<u32>,
}

impl Copier {
    pub fn new(engine: &Engine) -> Result<Self, DiskError> {
        let (leader_own, needs_state, hashes) = Default::default();
        Ok(Self { leader_own, last_record: last_record(engine)?, needs_state, hashes })
    }

    /// What to compare in a log that ends at `end`, unless it is empty.
    pub fn overlap(&self, end: LogPosition) -> Option<Overlap> {
        self.last_record.as_ref().map(|record| Overlap::new(record, end))
    }

    /// Moves an empty log to `start`, and its queues to the first offsets that the leader has.
    pub fn begin_at(
        &mut self,
        engine: &Engine,
        start: LogPosition,
        queues: &[QueueState],
    ) -> Result<(), FollowError> {
        let checkpoints = &mut *engine.checkpoints.lock();
        {
            let appender = &mut *engine.appender.lock();
            engine.health.check_writable()?;
            for QueueState { topic, queue, bounds } in queues {
                let id = appender.queues.find(&engine.queues, topic, *queue);
                start_queue(engine, appender, id, bounds.start)?;
            }
            let segment_bytes = engine.files.geometry.segment_bytes;
            appender.log = LogWriter::new(FlushMode::Sync, segment_bytes, start);
        }
        checkpoints.oldest_segment = start;
        engine.replication.iter().for_each(|replication| replication.skip_to(start));
        engine.log.publish(start);
        engine.log.expire_before(start);
        engine.checkpoint(checkpoints).inspect_err(|_| self.needs_state = true)?;
        Ok(())
    }

    #[inline]
    pub fn copy(&mut self, engine: &Engine, piece: Piece<'_>) -> Result<(), FollowError> {
        match piece {
            Piece::Record(position, bytes) => {
                let promised = self.leader_own.trailer_at(position);
                let record = decode_at(bytes, position, promised)
                    .map_err(|cause| FollowError::Damaged { position, cause })?;
                if promised == Trailer::Advisory {
                    check_record(&engine.files.dir, &engine.files.geometry, &record)?;
                }
                self.copy_record(engine, &record, promised)
            }
            Piece::Blank => {
                let mut appender = engine.appender.lock();
                engine.health.check_writable()?;
                appender.log.finish_segment(&engine.segments)?;
                let (end, is_backed_up) = (appender.log.end(), appender.log.is_backed_up());
                drop(appender);
                engine.schedule_after_put(end, 0, true);
                if is_backed_up {
                    engine.wait_until_synced(end)?;
                }
                Ok(())
            }
        }
    }

    /// As in a put, all space is found first, and a failure of that changes nothing.
    #[inline]
    fn copy_record(
        &mut self,
        engine: &Engine,
        record: &Record<&[u8]>,
        promised: Trailer,
    ) -> Result<(), FollowError> {
        let (files, topic) = (&engine.files, record.topic());
        let (position, time) = (record.position(), record.store_time());
        let has_trailer = promised == Trailer::Required || record.check_trailer().is_ok();
        self.hashes.clear();
        let [id, keys, tag] = record.properties().get_each([UNIQ_KEY, KEYS, TAGS]);
        self.hashes.extend(record.keys_to_index(id, keys).map(|key| key_hash(topic, key)));
        let keys = self.hashes.len() as u64;

        let mut guard = engine.appender.lock();
        let numbering = Numbering::of(engine, &mut guard, record, promised)?;
        let appender = &mut *guard;
        engine.health.check_writable()?;
        let placement = appender.log.place(&engine.segments, record.size().into(), PRIORITY)?;
        let took_space = placement.took_space;
        if appender.index_room < keys {
            appender.index_room = engine.index.make_room(files, keys, time, PRIORITY)?;
        }
        if let Some(id) = numbering.queue {
            appender.queues.claim(files, id, PRIORITY).map_err(FollowError::of_put)?;
        }

        // The cutter has seen that it fits in this segment, so there is no other to begin.
        appender.log.stage(record.as_bytes().len()).copy_from_slice(record.as_bytes());
        appender.last_store_time = appender.last_store_time.max(time);
        if !has_trailer || numbering.is_renumbered {
            self.needs_state = true;
            let segment_bytes = files.geometry.segment_bytes;
            engine.log.change_own(|own| disown(own, position..record.end(), segment_bytes));
        }
        if keys > 0 {
            appender.index_room -= keys;
            engine.index.push(files, &self.hashes, position, time);
        }
        if let Some(id) = numbering.queue {
            let (delay, levels) = (|| record.properties().get(DELAY), &engine.options.delay_levels);
            let tag_code = entry_code(topic, tag, delay, time, levels);
            let entry = QueueEntry { position, size: record.size(), tag_code };
            appender.queues.push(files, id, entry, None);
        }
        self.last_record = Some(position..record.end());
        if appender.log.staged_bytes() >= WRITE_BYTES
            && let Err(error) = appender.log.write_early(files)
        {
            engine.fail(Failure::Disk(error));
            engine.health.check_sound()?;
        }
        let untaken_bytes = appender.log.untaken_bytes();
        drop(guard);

        engine.schedule_after_put(record.end(), untaken_bytes, took_space);
        if untaken_bytes >= SYNC_BYTES {
            engine.tasks.sync.request(Duration::ZERO);
        }
        Ok(())
    }

    /// Makes recovery keep all that was copied, and returns where that ends.
    pub fn sync(&mut self, engine: &Engine) -> Result<LogPosition, FollowError> {
        let end = engine.appender.lock().log.end();
        engine.wait_until_synced(end)?;
        if self.needs_state {
            let checkpoints = &mut *engine.checkpoints.lock();
            engine.health.check_writable()?;
            engine.checkpoint(checkpoints)?;
            self.needs_state = false;
        }
        Ok(end)
    }
}

/// Takes the log's newest record out of the ranges in which a trailer is required.
fn disown(own: &mut OwnRanges, record: Range<LogPosition>, segment_bytes: u64) {
    // A short run between two such records goes too, or the ranges could grow with every record.
    let run = own.ranges().last().map(|run| run.start).filter(|start| start.0 > 0);
    let short_run = run.filter(|&start| record.start < start + segment_bytes);
    own.disown_from(short_run.unwrap_or(record.start));
    own.claim_from(record.end);
}

/// The last sound record of the newest segment, or all of that segment if it has none.
fn last_record(engine: &Engine) -> Result<Option<Range<LogPosition>>, DiskError> {
    let end = engine.log.visible_end();
    if end == engine.log.start() {
        return Ok(None);
    }
    let mut scanner = engine.log.scan_segment(LogPosition(end.0 - 1));
    let mut last = scanner.position()..end;
    while scanner.position() < end {
        match scanner.next()? {
            Some(Scanned::Record(record)) => last = record.position()..record.end(),
            Some(Scanned::Damage(_)) => {}
            Some(Scanned::Tail(_)) | None => break,
        }
    }
    Ok(Some(last))
}
