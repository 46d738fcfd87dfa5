//! The body CRC, and the `__CRC32#` trailer that covers a whole record.

use super::{DecodeError, Field, Layout};

/// The size of the `__CRC32#` property that ends a record.
pub const TRAILER_LEN: usize = 20;

const PREFIX: &[u8; 9] = b"__CRC32#\x01";

/// Whether a record must end in a correct `__CRC32#` trailer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trailer {
    /// pocketmq wrote the record, so the trailer is there and covers every byte.
    Required,
    /// Only the body CRC decides. Java writes no trailer by default, and may copy a stale one into
    /// a delayed or retried message.
    Advisory,
}

/// CRC-32 with the top bit cleared, as RocketMQ stores it.
#[inline]
pub fn masked_crc(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes) & 0x7FFF_FFFF
}

/// The trailer for a record whose other bytes are `covered`.
#[inline]
pub(super) fn trailer_for(covered: &[u8]) -> [u8; TRAILER_LEN] {
    let mut trailer = [0x02; TRAILER_LEN];
    trailer[..PREFIX.len()].copy_from_slice(PREFIX);
    let crc = masked_crc(covered);
    // Two independent halves, because one chain of ten divisions is twice as slow.
    let (mut low, mut high) = (crc % 100_000, crc / 100_000);
    for place in PREFIX.len()..PREFIX.len() + 5 {
        trailer[place] = b'0' + (low % 10) as u8;
        trailer[place + 5] = b'0' + (high % 10) as u8;
        (low, high) = (low / 10, high / 10);
    }
    trailer
}

#[inline]
pub(crate) fn check_trailer(record: &[u8]) -> Result<(), DecodeError> {
    let (covered, trailer) =
        record.split_last_chunk::<TRAILER_LEN>().ok_or(DecodeError::TrailerMissing)?;
    let digits = &trailer[PREFIX.len()..TRAILER_LEN - 1];
    if !(trailer.starts_with(PREFIX)
        && trailer.ends_with(&[0x02])
        && digits.iter().all(u8::is_ascii_digit))
    {
        return Err(DecodeError::TrailerMissing);
    }
    let stored = digits.iter().rev().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    match masked_crc(covered) {
        computed if u64::from(computed) == stored => Ok(()),
        computed => Err(DecodeError::TrailerCrc { stored, computed }),
    }
}

/// Makes the checksums of the record that starts `bytes` fit its other bytes again: the body CRC,
/// and the trailer if it has one. Tests and fuzzers get a changed record past a reader this way.
///
/// # Errors
/// As [`Layout::measure`]; `bytes` are then unchanged.
pub fn reseal(bytes: &mut [u8]) -> Result<(), DecodeError> {
    let layout = Layout::measure(bytes)?;
    let body_crc = masked_crc(&bytes[layout.range(Field::Body)]);
    bytes[layout.range(Field::BodyCrc)].copy_from_slice(&body_crc.to_be_bytes());
    let (covered, trailer) = bytes[..layout.size()].split_at_mut(layout.size() - TRAILER_LEN);
    if layout.range(Field::Properties).len() >= TRAILER_LEN && trailer.starts_with(PREFIX) {
        trailer.copy_from_slice(&trailer_for(covered));
    }
    Ok(())
}
