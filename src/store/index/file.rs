//! One index file. Its slots stay in memory until it is full or the store closes.

use std::mem;
use std::sync::Arc;

use byteorder::{BigEndian, ByteOrder};

use super::Chain;
use crate::disk::{DiskError, File, prefetch};
use crate::format::{Geometry, IndexEntry, IndexHeader, IndexState, LogPosition, Timestamp};
use crate::store::files::{EntryFile, Files, Leftovers, Priority, Written};
use crate::store::{Damage, DamageCause, ReadError, WriteError};

/// How many entries are read at a time to rebuild the slots.
const REBUILD_STEP: u32 = 8192;

pub(super) struct IndexFile {
    pub state: IndexState,
    pub entries: EntryFile,
    pub slots: Slots,
    slots_changed: bool,
}

/// Where a file's slots are. In memory they have their stored form.
pub(super) enum Slots {
    Filling(Vec<u8>),
    /// The file is full, and its entries are written. Shared, so that they can follow with no lock.
    Due(Arc<Vec<u8>>),
    Written,
}

impl Slots {
    #[inline]
    pub fn in_memory(&self) -> Option<&[u8]> {
        match self {
            Self::Filling(slots) => Some(slots),
            Self::Due(slots) => Some(slots),
            Self::Written => None,
        }
    }
}

/// The address of a slot table, with which a slot is fetched while its record is encoded. It is
/// never read through, so it may be out of date.
#[derive(Clone, Copy, Default)]
pub(in crate::store) struct SlotsHint(usize);

impl SlotsHint {
    #[inline]
    pub fn prefetch(self, geometry: &Geometry, hash: u32) {
        let byte = geometry.index_slot(hash) as usize * IndexHeader::SLOT_LEN;
        prefetch(std::ptr::without_provenance(self.0.wrapping_add(byte)));
    }
}

/// RocketMQ names a file by the time of its making, as `yyyyMMddHHmmssSSS`.
pub(super) fn name_at(time: Timestamp) -> u64 {
    let utc = time.to_utc();
    let pairs = [utc.month(), utc.day(), utc.hour(), utc.minute(), utc.second()];
    let seconds = pairs.into_iter().fold(utc.year() as u64, |name, pair| name * 100 + pair as u64);
    seconds * 1000 + utc.millisecond() as u64
}

fn empty_slots(geometry: &Geometry) -> Vec<u8> {
    vec![0; geometry.index_slots as usize * IndexHeader::SLOT_LEN]
}

#[inline]
pub(super) fn slot_mut(slots: &mut [u8], slot: u32) -> &mut [u8] {
    &mut slots[slot as usize * IndexHeader::SLOT_LEN..][..IndexHeader::SLOT_LEN]
}

impl IndexFile {
    pub fn create(files: &Files, name: u64, priority: Priority) -> Result<Self, WriteError> {
        let (geometry, path) = (&files.geometry, files.dir.index_file(name));
        let (len, first) = (geometry.index_file_bytes(), geometry.index_entry_byte(1));
        let mut entries = EntryFile::create(files, path, len, first, priority)?;
        // Without the descriptor it still works, by opening the file for each write.
        let _ = entries.keep_open(files);
        let state = IndexState { name, header: IndexHeader::EMPTY };
        let slots = Slots::Filling(empty_slots(geometry));
        Ok(Self { state, entries, slots, slots_changed: false })
    }

    pub fn load(files: &Files, state: IndexState, leftovers: Leftovers) -> Result<Self, DiskError> {
        let (geometry, count) = (&files.geometry, state.header.next_entry);
        let (path, end) = (files.dir.index_file(state.name), geometry.index_entry_byte(count));
        let mut entries = EntryFile::existing(files, path, geometry.index_file_bytes(), end);
        if entries.is_full() {
            return Ok(Self { state, entries, slots: Slots::Written, slots_changed: false });
        }

        // A RocketMQ broker that is started here deletes this file before it tries the lock.
        entries.keep_open(files)?;
        let file = entries.open(files)?;
        let after_crash = leftovers != Leftovers::None;
        let slots = if after_crash {
            entries.erase(files, leftovers)?;
            entries.change(files, |file| file.write_at(0, &state.header.encode()))?;
            rebuild_slots(&file, geometry, count)?
        } else {
            file.read_range(geometry.index_slot_byte(0)..geometry.index_entry_byte(0))?
        };
        Ok(Self { state, entries, slots: Slots::Filling(slots), slots_changed: after_crash })
    }

    pub fn slots_hint(&self) -> SlotsHint {
        SlotsHint(self.slots.in_memory().map_or(0, |slots| slots.as_ptr().addr()))
    }

    #[inline]
    pub fn push(&mut self, geometry: &Geometry, hash: u32, position: LogPosition, time: Timestamp) {
        let header = &mut self.state.header;
        if header.next_entry == 1 {
            (header.first_time, header.first_position) = (time, position);
        }
        let Slots::Filling(slots) = &mut self.slots else { unreachable!("the file is full") };
        let slot = slot_mut(slots, geometry.index_slot(hash));
        let previous = BigEndian::read_u32(slot);
        BigEndian::write_u32(slot, header.next_entry);
        self.entries.push(
            &IndexEntry { hash, position, seconds: header.seconds_to(time), previous }.encode(),
        );

        (header.last_time, header.last_position) = (time, position);
        header.used_slots += u32::from(previous == 0);
        header.next_entry += 1;
        self.slots_changed = true;
    }

    /// Writes the entries that wait. If they fill the file, its slots become due.
    pub fn write_out(&mut self, files: &Files, closing: bool) -> Result<(), DiskError> {
        if self.entries.waiting_bytes() > 0 {
            self.entries.change(files, |file| file.write_at(0, &self.state.header.encode()))?;
            self.entries.write_out(files)?;
        }
        let Slots::Filling(slots) = &mut self.slots else { return Ok(()) };
        if self.entries.is_full() {
            self.slots = Slots::Due(Arc::new(mem::take(slots)));
        } else if closing && self.slots_changed {
            self.entries
                .change(files, |file| file.write_at(files.geometry.index_slot_byte(0), slots))?;
            self.slots_changed = false;
        }
        Ok(())
    }

    /// Walks the part of the chain that is in memory. Returns the rest, if there is any.
    #[inline]
    pub fn search_memory(
        &self,
        files: &Files,
        chain: &mut Chain<'_>,
    ) -> Result<Option<OnDisk>, ReadError> {
        let Some(slots) = self.slots.in_memory() else {
            return Ok(Some(OnDisk { written: self.entries.written(files)?, from_slot: true }));
        };
        let broken = |byte| Damage {
            file: self.entries.path().into(),
            byte,
            cause: DamageCause::BrokenChain,
        };
        let newest = BigEndian::read_u32(&slots[chain.slot() as usize * IndexHeader::SLOT_LEN..]);
        chain.follow(newest).map_err(|_| broken(files.geometry.index_slot_byte(chain.slot())))?;
        while let Some(byte) = chain.next_byte() {
            match self.entries.waiting_from(byte) {
                Some(entry) => chain.visit(entry).map_err(|_| broken(byte))?,
                None => {
                    return Ok(Some(OnDisk {
                        written: self.entries.written(files)?,
                        from_slot: false,
                    }));
                }
            }
        }
        Ok(None)
    }
}

/// The part of a chain that lies in the file.
pub(super) struct OnDisk {
    written: Written,
    from_slot: bool,
}

impl OnDisk {
    #[inline]
    pub fn search(&self, geometry: &Geometry, chain: &mut Chain<'_>) -> Result<(), ReadError> {
        let read = |byte: u64, len: usize| self.written.get(byte..byte + len as u64);
        let broken = |byte: u64| self.written.damage(byte, DamageCause::BrokenChain);
        if self.from_slot {
            let byte = geometry.index_slot_byte(chain.slot());
            let newest = BigEndian::read_u32(read(byte, IndexHeader::SLOT_LEN)?);
            chain.follow(newest).map_err(|_| broken(byte))?;
        }
        while let Some(byte) = chain.next_byte() {
            chain.visit(read(byte, IndexEntry::LEN)?).map_err(|_| broken(byte))?;
        }
        Ok(())
    }
}

/// Points each slot at its newest entry among those before number `end`.
fn rebuild_slots(file: &File, geometry: &Geometry, end: u32) -> Result<Vec<u8>, DiskError> {
    let mut slots = empty_slots(geometry);
    for first in (1..end).step_by(REBUILD_STEP as usize) {
        let last = end.min(first + REBUILD_STEP);
        let bytes =
            file.read_range(geometry.index_entry_byte(first)..geometry.index_entry_byte(last))?;
        for (number, entry) in
            (first..).zip(bytes.chunks(IndexEntry::LEN).filter_map(IndexEntry::decode))
        {
            BigEndian::write_u32(slot_mut(&mut slots, geometry.index_slot(entry.hash)), number);
        }
    }
    Ok(slots)
}
