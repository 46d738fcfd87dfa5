use super::{Field, LogPosition};

/// Why some bytes are not a valid record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The bytes end before the record does.
    #[error("record needs {needed} bytes, but only {available} are there")]
    Truncated {
        /// The bytes that it takes to read on.
        needed: usize,
        /// The bytes that were given.
        available: usize,
    },
    /// The magic number is that of neither version of a record.
    #[error("unknown magic number {0:#010X}")]
    BadMagic(u32),
    /// This field has a value that no record can have.
    #[error("{0} is out of range")]
    OutOfRange(Field),
    /// The total size disagrees with the lengths within the record.
    #[error("total size says {declared} bytes, but the fields add up to {measured}")]
    SizeMismatch {
        /// The total size, in bytes.
        declared: u32,
        /// The sum of the fields' lengths.
        measured: usize,
    },
    /// The topic's bytes are not text.
    #[error("topic is not UTF-8")]
    TopicNotUtf8,
    /// The body or its checksum has changed.
    #[error("body CRC mismatch (stored {stored:#010X}, computed {computed:#010X})")]
    BodyCrc {
        /// The checksum in the record.
        stored: u32,
        /// The checksum of the body as it is.
        computed: u32,
    },
    /// A trailer is required, and there is none.
    #[error("the __CRC32# trailer is missing")]
    TrailerMissing,
    /// Some byte of the record has changed.
    #[error("record CRC mismatch (stored {stored:#010X}, computed {computed:#010X})")]
    TrailerCrc {
        /// The checksum in the trailer.
        stored: u64,
        /// The checksum of the record as it is.
        computed: u32,
    },
    /// The record is whole, but was written for this other position.
    #[error("record says that it belongs at position {0}")]
    Misplaced(LogPosition),
}

/// A field is too long for the format.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} of {len} is above the format's limit of {limit}")]
#[non_exhaustive]
pub struct EncodeError {
    /// The length field that cannot hold the value.
    pub field: Field,
    /// The length in bytes.
    pub len: usize,
    /// The greatest length that the field holds.
    pub limit: usize,
}
