//! The record's `sysFlag` bits.

/// The bits that tell how a record is to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SysFlag(pub u32);

/// How a body is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Codec {
    /// A zlib stream, RocketMQ's default.
    Zlib,
    /// An LZ4 frame.
    Lz4,
    /// A Zstandard frame.
    Zstd,
}

/// A record's part in a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransactionType {
    /// An ordinary message.
    None,
    /// Awaits its outcome. It is indexed, but in no queue.
    Prepared,
    /// The visible copy of a committed message.
    Commit,
    /// Withdrawn. It is neither indexed nor in a queue.
    Rollback,
}

impl SysFlag {
    /// The body is compressed.
    pub const COMPRESSED: u32 = 0x001;
    /// The topic is declared to have several tags per message.
    pub const MULTI_TAGS: u32 = 0x002;
    /// The born host is an IPv6 address.
    pub const BORN_HOST_V6: u32 = 0x010;
    /// The store host is an IPv6 address.
    pub const STORE_HOST_V6: u32 = 0x020;
    /// The body is a whole batch of a `BatchCQ` topic.
    pub const INNER_BATCH: u32 = 0x080;
    const TRANSACTION: u32 = 0x00C;
    const CODEC: u32 = 0x700;

    /// Whether any of `bits` is set.
    #[inline]
    pub fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }

    /// The transaction bits.
    #[inline]
    pub fn transaction(self) -> TransactionType {
        match self.0 & Self::TRANSACTION {
            0x0 => TransactionType::None,
            0x4 => TransactionType::Prepared,
            0x8 => TransactionType::Commit,
            _ => TransactionType::Rollback,
        }
    }

    /// These flags with the transaction bits replaced.
    #[must_use]
    pub fn with_transaction(self, transaction: TransactionType) -> Self {
        let bits = match transaction {
            TransactionType::None => 0x0,
            TransactionType::Prepared => 0x4,
            TransactionType::Commit => 0x8,
            TransactionType::Rollback => 0xC,
        };
        Self(self.0 & !Self::TRANSACTION | bits)
    }

    /// The codec that the flags name, if it is a known one. It counts only with
    /// [`SysFlag::COMPRESSED`].
    pub fn codec(self) -> Option<Codec> {
        match self.0 & Self::CODEC {
            // Releases before 4.9.4 have only zlib, and leave these bits clear.
            0x000 | 0x300 => Some(Codec::Zlib),
            0x100 => Some(Codec::Lz4),
            0x200 => Some(Codec::Zstd),
            _ => None,
        }
    }

    /// These flags, marked as compressed with `codec`.
    #[must_use]
    pub fn with_codec(self, codec: Codec) -> Self {
        let bits = match codec {
            Codec::Lz4 => 0x100,
            Codec::Zstd => 0x200,
            Codec::Zlib => 0x300,
        };
        Self(self.0 & !Self::CODEC | bits | Self::COMPRESSED)
    }

    /// Whether a record with these flags takes a place in its queue.
    #[inline]
    pub fn is_queued(self) -> bool {
        matches!(self.transaction(), TransactionType::None | TransactionType::Commit)
    }

    /// Whether the keys of a record with these flags go into the index.
    #[inline]
    pub fn is_indexed(self) -> bool {
        self.transaction() != TransactionType::Rollback
    }
}
