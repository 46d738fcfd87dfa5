//! Opening a store. Every step can be cut short by a crash, and is then simply done again.
//!
//! 1. Lock, and survey the directory.
//! 2. Scan the log from the last known synced position to its end. Until here nothing is changed.
//! 3. Save and erase the torn tail, and make what is kept durable.
//! 4. Discard queue and index entries that the state file does not vouch for, and replay the log.
//! 5. Write the state file.

mod replay;
mod report;
mod tail;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use report::{CutTail, LastStop, RebuildReason, RecoveryReport};

use super::consume_queue::Queues;
use super::engine::Engine;
use super::files::{
    ABORT, CHECKPOINT, CHECKPOINT_BYTES, Directory, Files, LOCK, Leftovers, Priority, STATE, Space,
};
use super::index::Index;
use super::survey::Survey;
use super::{OpenError, StoreOptions};
use crate::disk::{Access, DirLock, DiskError};
use crate::format::{QueueOffset, QueueState, StoreState};
use replay::Replay;
use tail::LogEnd;

pub(super) fn open(
    root: &Path,
    options: &StoreOptions,
) -> Result<(Arc<Engine>, RecoveryReport), OpenError> {
    let dir = Directory::new(options.disk.connect(), root)?;
    let lock = lock(&dir, options)?;
    let (mut survey, log) = examine(&dir, options)?;
    let mut report = RecoveryReport::new(&survey, &log);
    let StoreState { rebuilding, log_start, synced, .. } = survey.state;

    let files = Arc::new(prepare_directory(&survey, options)?);
    let leftovers = note_attempt(&files, report.last_stop)?;
    report.cut = tail::settle(&files, &survey, &log, leftovers)?;
    take_over(&files, &mut survey, log)?;

    if leftovers == Leftovers::Hidden {
        note_earlier_removals(&files, &survey)?;
    }
    remove_unlisted_files(&files, &survey)?;
    let state = &survey.state;
    let (queues, index) = (Queues::default(), Index::load(&files, &state.index, leftovers)?);
    for QueueState { topic, queue, bounds } in state.queues.iter().filter(|_| !rebuilding) {
        queues.get_or_add(topic, *queue).load(&files, bounds.clone(), leftovers)?;
    }
    files.space.count(state.synced - state.log_start);
    let replay = Replay::new(&survey, options, &files, &queues, &index, &mut report);
    let writers = replay.run(if rebuilding { log_start } else { synced })?;

    let engine = Engine::new(options, files, state, lock, (queues, writers), index);
    engine.write_state(false)?;
    dir.disk.remove_file(&dir.recovery_marker())?;
    Ok((engine, report))
}

fn lock(dir: &Directory, options: &StoreOptions) -> Result<DirLock, OpenError> {
    options.new_geometry().check()?;
    let path = dir.file(LOCK);
    if !dir.disk.exists(&path)? {
        // Locking makes the file, so whatever would refuse the directory must be found first.
        examine(dir, options)?;
    }
    dir.disk.create_dir_durably(&dir.root)?;
    dir.disk.try_lock(&path)?.ok_or_else(|| OpenError::Locked(dir.root.clone()))
}

/// Reads the directory, and refuses it if it or the options do not fit. Changes nothing.
fn examine(dir: &Directory, options: &StoreOptions) -> Result<(Survey, LogEnd), OpenError> {
    let mut survey = Survey::take(dir.clone(), options.new_geometry())?;
    survey.refuse_occupied()?;
    let existing = survey.state.geometry;
    if let Some(wanted) = options.geometry.filter(|wanted| *wanted != existing) {
        return Err(OpenError::GeometryConflict { existing, wanted });
    }
    Space::check_budget(&existing, options.max_disk_bytes, options.delete_beyond_bytes)?;
    if options.rebuild && survey.rebuild.is_none() {
        (survey.rebuild, survey.state.rebuilding) = (Some(RebuildReason::Requested), true);
    }
    let log = tail::find_end(&survey)?;
    Ok((survey, log))
}

/// Clears away half-made files, and sees to the reserve and the data directories.
fn prepare_directory(survey: &Survey, options: &StoreOptions) -> Result<Files, DiskError> {
    let (dir, geometry) = (&survey.dir, survey.state.geometry);
    let mut half_made =
        survey.listing.temporaries.iter().filter(|path| **path != dir.recovery_marker());
    half_made.try_for_each(|path| dir.disk.remove_file(path))?;
    for data_dir in [dir.log_dir(), dir.queues_dir(), dir.index_dir()] {
        dir.disk.create_dir(&data_dir)?;
    }
    // A killed process may have left the state file's rename unsynced. Files are about to be
    // removed on its word, so the one before it must not come back.
    dir.disk.sync_dir(&dir.root)?;
    Ok(Files::new(dir.clone(), geometry, Space::open(dir, &geometry, options.max_disk_bytes)?))
}

/// Marks that recovery is under way, and says what it has to erase.
fn note_attempt(files: &Files, last_stop: LastStop) -> Result<Leftovers, DiskError> {
    let (disk, marker) = (&files.dir.disk, files.dir.recovery_marker());
    if disk.exists(&marker)? {
        return Ok(Leftovers::Hidden);
    }
    if matches!(last_stop, LastStop::New | LastStop::Clean) {
        return Ok(Leftovers::None);
    }
    files.space.spend(Priority::Store, || disk.open(&marker, Access::CreateNew))?;
    Ok(Leftovers::Visible)
}

/// Brings the survey's state up to the end of the log, from where on all records are pocketmq's.
fn take_over(files: &Files, survey: &mut Survey, log: LogEnd) -> Result<(), DiskError> {
    let state = &mut survey.state;
    (state.own, state.synced, state.closed) = (log.own, log.end, false);
    state.own.claim_from(log.end);
    state.last_store_time = state.last_store_time.max(log.last_store_time);
    if state.rebuilding && !survey.is_new {
        // The files that told where the log ends and the queues go on are about to be replaced.
        state.index.clear();
        files.replace(STATE, &state.encode())?;
    }
    mark_as_ours(files)
}

/// Leaves `abort` empty and `checkpoint` zero. That makes RocketMQ check the log if it is started
/// here, and lets the next open see whether it was.
fn mark_as_ours(files: &Files) -> Result<(), DiskError> {
    let dir = &files.dir;
    for (name, len) in [(ABORT, 0), (CHECKPOINT, CHECKPOINT_BYTES)] {
        match dir.disk.open_existing(&dir.file(name))? {
            None => dir.disk.open(&dir.file(name), Access::CreateNew)?.set_len(len as u64)?,
            Some(file) if file.len()? == len as u64 && file.first_nonzero(0)?.is_none() => {}
            Some(file) => {
                // Windows may refuse to replace a file that is open.
                drop(file);
                files.replace(name, &vec![0; len])?;
            }
        }
    }
    Ok(())
}

/// Has every directory synced in which an interrupted recovery may have removed something.
fn note_earlier_removals(files: &Files, survey: &Survey) -> Result<(), DiskError> {
    let dir = &survey.dir;
    let topics = dir.disk.list(&dir.queues_dir())?.into_iter().filter(|entry| entry.is_dir);
    let queues = survey.listing.queues.keys().map(|(topic, queue)| dir.queue_dir(topic, *queue));
    topics
        .map(|topic| dir.queues_dir().join(topic.name))
        .chain(queues)
        .chain([dir.queues_dir(), dir.index_dir()])
        .for_each(|folder| files.note_dir_changed(&folder));
    Ok(())
}

/// Removes the queue and index files that are older or newer than those of the state: all of them,
/// for a rebuild.
fn remove_unlisted_files(files: &Files, survey: &Survey) -> Result<(), DiskError> {
    let Survey { dir, listing, state, .. } = survey;
    for &name in
        listing.index.keys().filter(|name| state.index.iter().all(|file| file.name != **name))
    {
        files.remove(&dir.index_file(name), 0)?;
    }
    for ((topic, queue), listed) in &listing.queues {
        let kept: BTreeSet<_> =
            state.geometry.queue_files(&trusted_offsets(state, topic, *queue)).collect();
        for &start in listed.keys().filter(|start| !kept.contains(start)) {
            files.remove(&dir.queue_file(topic, *queue, start), 0)?;
        }
        if kept.is_empty() {
            // Where case is folded, an unused name would stand in the way of another spelling.
            // Either directory stays if something else is in it.
            let _ = dir.disk.remove_dir(&dir.queue_dir(topic, *queue));
            let _ = dir.disk.remove_dir(&dir.topic_dir(topic));
            files.note_dir_changed(&dir.topic_dir(topic));
        }
    }
    Ok(())
}

fn trusted_offsets(state: &StoreState, topic: &str, queue: u32) -> Range<QueueOffset> {
    let listed = state.queue(topic, queue).filter(|_| !state.rebuilding);
    listed.map(|queue| queue.bounds.clone()).unwrap_or_default()
}
