//! A hash table that says, from one cache line, where the record with a key hash lies.
//!
//! A bucket has ten cells and a checksum. A cell holds a tag, which is some more bits of the hash,
//! above the position of the one entry that has it, or 0 if several have. What finds no room goes
//! to the other bucket of the pair. The table never hides an entry, but may not know.

use std::ops::{Range, RangeInclusive};

use byteorder::{ByteOrder, LittleEndian};

use crate::disk::prefetch;
use crate::format::{IndexEntry, LogPosition};

const BUCKET_BYTES: usize = 64;
const CELL_BYTES: usize = 6;
const CELL_MASK: u64 = (1 << (8 * CELL_BYTES)) - 1;
const CELLS: usize = 10;
/// One bucket in 120 is then full, and one pair in 4,000.
const ENTRIES_PER_BUCKET: u32 = 4;
const MIN_TAG_BITS: usize = 6;
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

type Bucket = [u8; BUCKET_BYTES];

/// Which records have a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Absent,
    /// This one at most: it may have another hash with the same tag.
    Only(LogPosition),
    /// The chain must be walked.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Table {
    buckets: u32,
    /// A cell counts its position from here, starting at 1.
    first: LogPosition,
    tag_mask: u64,
    /// Differs between tables, or a query's buckets would all compete for one place in the cache.
    rotation: u64,
}

impl Table {
    /// For `count` entries within `positions`, unless those are terabytes apart.
    pub fn new(count: u32, positions: RangeInclusive<LogPosition>) -> Option<Self> {
        let (first, last) = positions.into_inner();
        let span = last.0.checked_sub(first.0).filter(|span| *span < CELL_MASK >> MIN_TAG_BITS)?;
        let tag_mask = CELL_MASK & !((span + 2).next_power_of_two() - 1);
        let buckets = count.div_ceil(ENTRIES_PER_BUCKET).next_multiple_of(2);
        Some(Self { buckets, first, tag_mask, rotation: first.0.wrapping_mul(GOLDEN_RATIO) })
    }

    pub fn len(self) -> u64 {
        u64::from(self.buckets) * BUCKET_BYTES as u64
    }

    /// The first bucket and the tag of a hash. The mixing is the same for all tables, and so is done
    /// once for a query.
    #[inline]
    fn place(self, hash: u32) -> (u32, u64) {
        let mixed = u64::from(hash).wrapping_mul(GOLDEN_RATIO);
        let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(GOLDEN_RATIO);
        let bucket = ((mixed.wrapping_add(self.rotation) >> 32) * u64::from(self.buckets)) >> 32;
        // No tag is 0, which marks a free cell.
        let tag = Some((mixed << 16) & self.tag_mask).filter(|&tag| tag != 0);
        (bucket as u32, tag.unwrap_or(self.tag_mask))
    }

    /// Asks for the bucket at which [`Table::look_up`] starts.
    #[inline]
    pub fn prefetch(self, bytes: &[u8], hash: u32) {
        prefetch(bytes.as_ptr().wrapping_add(self.place(hash).0 as usize * BUCKET_BYTES));
    }

    /// The table's bytes in `part`, which must hold whole pairs of buckets.
    pub fn encode(self, part: Range<u64>, entries: impl Iterator<Item = IndexEntry>) -> Vec<u8> {
        let [start, end] = [part.start, part.end].map(|byte| (byte / BUCKET_BYTES as u64) as u32);
        let mut buckets = vec![[0; BUCKET_BYTES]; (end - start) as usize];
        for entry in entries {
            let (first, tag) = self.place(entry.hash);
            if !(start..end).contains(&first) {
                continue;
            }
            for number in [first, first ^ 1] {
                let bucket = &mut buckets[(number - start) as usize];
                let fits = |&(_, cell): &(usize, u64)| cell == 0 || cell & self.tag_mask == tag;
                let found = cells(bucket).enumerate().find(fits);
                if let Some((at, cell)) = found {
                    let position = if cell == 0 { entry.position - self.first + 1 } else { 0 };
                    LittleEndian::write_u48(&mut bucket[at * CELL_BYTES..], tag | position);
                    break;
                }
            }
        }
        for (number, bucket) in (start..).zip(&mut buckets) {
            let checksum = expected_sum(number).wrapping_sub(sum(bucket));
            LittleEndian::write_u32(&mut bucket[CELLS * CELL_BYTES..], checksum);
        }
        buckets.into_flattened()
    }

    #[inline]
    pub fn look_up(self, bytes: &[u8], hash: u32) -> Verdict {
        let (first, tag) = self.place(hash);
        for number in [first, first ^ 1] {
            // A page that the disk has lost must not hide its keys.
            let bucket = bytes.as_chunks().0.get(number as usize);
            let Some(bucket) = bucket.filter(|own| sum(own) == expected_sum(number)) else { break };
            match cells(bucket).find(|cell| cell & self.tag_mask == tag) {
                Some(cell) if cell == tag => break,
                Some(cell) => return Verdict::Only(self.first + (cell - tag - 1)),
                None if cells(bucket).next_back() == Some(0) => return Verdict::Absent,
                None => {}
            }
        }
        Verdict::Unknown
    }
}

#[inline]
fn cells(bucket: &Bucket) -> impl DoubleEndedIterator<Item = u64> {
    // Eight bytes are one load, where six are two.
    (0..CELLS).map(|at| LittleEndian::read_u64(&bucket[at * CELL_BYTES..]) & CELL_MASK)
}

#[inline]
fn sum(bucket: &Bucket) -> u32 {
    bucket.as_chunks().0.iter().fold(0, |sum, &word| sum.wrapping_add(u32::from_le_bytes(word)))
}

/// Neither zeros nor another bucket add up to it.
#[inline]
fn expected_sum(number: u32) -> u32 {
    number + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: LogPosition = LogPosition(5 << 40);

    fn entries(hashes: &[u32], spacing: u64) -> Vec<IndexEntry> {
        let entry = |(number, &hash): (u64, &u32)| IndexEntry {
            hash,
            position: FIRST + number * spacing,
            seconds: 0,
            previous: 0,
        };
        (0..).zip(hashes).map(entry).collect()
    }

    fn build(entries: &[IndexEntry], part_bytes: u64) -> (Table, Vec<u8>) {
        let last = entries.last().unwrap().position;
        let table = Table::new(entries.len() as u32, FIRST..=last).unwrap();
        let part = |start: u64| start..table.len().min(start + part_bytes);
        let starts = (0..table.len()).step_by(part_bytes as usize);
        (table, starts.flat_map(|at| table.encode(part(at), entries.iter().copied())).collect())
    }

    /// Checks the verdict on each entry, and counts those that are of no use.
    #[track_caller]
    fn unknown_among(table: Table, bytes: &[u8], entries: &[IndexEntry]) -> usize {
        let is_unknown = |entry: &&IndexEntry| {
            let verdict = table.look_up(bytes, entry.hash);
            let allowed = [Verdict::Only(entry.position), Verdict::Unknown];
            assert!(allowed.contains(&verdict), "{entry:?}: {verdict:?}");
            verdict == Verdict::Unknown
        };
        entries.iter().filter(is_unknown).count()
    }

    #[test]
    fn nearly_every_hash_is_settled() {
        let entries = entries(&Vec::from_iter((0..100_000).map(|number| number * 31)), 10_000);
        let (table, bytes) = build(&entries, 2 << 20);
        assert!(unknown_among(table, &bytes, &entries) < entries.len() / 1000);
        let others = entries.iter().map(|entry| table.look_up(&bytes, entry.hash + 1));
        assert!(
            others.filter(|verdict| *verdict != Verdict::Absent).count() < entries.len() / 1000
        );
        assert!(build(&entries, 512 << 10).1 == bytes);
    }

    #[test]
    fn repeated_hashes_and_tags_are_left_to_the_chains() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in [1, 2, 15, 16, 17, 255, 256, 257, 1000] {
            for spacing in [0, 1, 1 << 32] {
                let hashes = Vec::from_iter((0..count).map(|_| rng.u32(..count)));
                let entries = entries(&hashes, spacing);
                let (table, bytes) = build(&entries, 1024);
                unknown_among(table, &bytes, &entries);
            }
        }
    }

    #[test]
    fn positions_must_leave_room_for_a_tag() {
        let widest = entries(&[1, 2], (1 << 42) - 2);
        let (table, bytes) = build(&widest, 128);
        assert_eq!(unknown_among(table, &bytes, &widest), 0);
        assert!(Table::new(2, FIRST..=widest[1].position + 1).is_none());
    }

    #[test]
    fn hashes_that_crowd_one_bucket_are_not_lost() {
        let crowded = Table::new(100, FIRST..=FIRST).unwrap();
        let hashes = Vec::from_iter((0..).filter(|&hash| crowded.place(hash).0 == 3).take(100));
        let entries = entries(&hashes, 100);
        let (table, bytes) = build(&entries, 128);
        assert_eq!(unknown_among(table, &bytes, &entries), 100 - 2 * CELLS);
    }

    #[test]
    fn damage_hides_no_entry() {
        let entries = entries(&Vec::from_iter(0..16), 100);
        let (table, bytes) = build(&entries, 128);
        assert_eq!(unknown_among(table, &bytes, &entries), 0);
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            unknown_among(table, &flipped, &entries);
        }
        let moved = [&bytes[BUCKET_BYTES..], &bytes[..BUCKET_BYTES]].concat();
        for wrong in [moved, vec![0; bytes.len()], vec![0xFF; bytes.len()], Vec::new()] {
            assert_eq!(unknown_among(table, &wrong, &entries), entries.len());
        }
    }
}
