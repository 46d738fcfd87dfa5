//! Asking one index file where the records with a key may lie.

use byteorder::{BigEndian, ByteOrder};

use super::view::{Break, View};
use crate::disk::{DiskError, File};
use crate::format::{Geometry, IndexEntry, IndexHeader, IndexState, LogPosition};
use crate::store::index::{Chain, Search};
use crate::store::{Damage, DamageCause};

const ENTRIES_PER_READ: u32 = 8192;

/// The positions, newest first, or the byte at which the file is broken.
type Found = Result<Vec<LogPosition>, u64>;

/// The positions whose records may match, newest first and each once.
pub(super) fn search_file(
    view: &mut View<'_>,
    index: &IndexState,
    search: &Search,
) -> Result<Vec<LogPosition>, Break> {
    let (dir, state) = (&view.survey().dir, view.state());
    let (path, geometry) = (dir.index_file(index.name), &state.geometry);
    // The store keeps the newest file's slots in memory until it is full or the store closes.
    let has_slots = state.closed || index.header.next_entry >= geometry.index_entries;
    let found = match dir.disk.open_existing(&path)? {
        Some(file) if has_slots => follow_chain(&file, geometry, &index.header, search)?,
        Some(file) => read_all_entries(&file, geometry, &index.header, search)?,
        None => {
            let cause = DamageCause::MissingFile;
            return Err(view.derived_fault(Damage { file: path, byte: 0, cause }));
        }
    };
    let cause = DamageCause::BrokenChain;
    let mut positions =
        found.map_err(|byte| view.derived_fault(Damage { file: path, byte, cause }))?;
    // A record is listed twice if it repeats a key, or has two that collide.
    positions.dedup();
    Ok(positions)
}

fn follow_chain(
    file: &File,
    geometry: &Geometry,
    header: &IndexHeader,
    search: &Search,
) -> Result<Found, DiskError> {
    let mut chain = Chain::new(geometry, header, search);
    let byte = geometry.index_slot_byte(chain.slot());
    let newest = BigEndian::read_u32(&file.read_array::<{ IndexHeader::SLOT_LEN }>(byte)?);
    if chain.follow(newest).is_err() {
        return Ok(Err(byte));
    }
    while let Some(byte) = chain.next_byte() {
        if chain.visit(&file.read_array::<{ IndexEntry::LEN }>(byte)?).is_err() {
            return Ok(Err(byte));
        }
    }
    Ok(Ok(chain.into_positions().into_vec()))
}

fn read_all_entries(
    file: &File,
    geometry: &Geometry,
    header: &IndexHeader,
    search: &Search,
) -> Result<Found, DiskError> {
    let seconds = header.seconds_within(&search.times);
    let (mut positions, mut previous) = (Vec::new(), header.first_position);
    for first in (1..header.next_entry).step_by(ENTRIES_PER_READ as usize) {
        let end = header.next_entry.min(first + ENTRIES_PER_READ);
        let bytes =
            file.read_range(geometry.index_entry_byte(first)..geometry.index_entry_byte(end))?;
        let entries = bytes.chunks(IndexEntry::LEN).filter_map(IndexEntry::decode);
        for (number, entry) in (first..).zip(entries) {
            if !(previous..=header.last_position).contains(&entry.position) {
                return Ok(Err(geometry.index_entry_byte(number)));
            }
            previous = entry.position;
            if entry.hash == search.hash
                && search.positions.contains(&entry.position)
                && seconds.contains(&entry.seconds)
            {
                positions.push(entry.position);
            }
        }
    }
    positions.reverse();
    Ok(Ok(positions))
}
