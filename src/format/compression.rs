//! Compressed bodies. The producer compresses; the store keeps and checksums the bytes as given.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use byteorder::{LittleEndian, ReadBytesExt};

use super::{Codec, Record, SysFlag};

/// The most that one body may expand to: sixteen times the largest that a client sends.
pub const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;

/// Why a body could not be decompressed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecompressError {
    /// The system flag says that the body is compressed, but not with a [`Codec`].
    #[error("the system flag {:#X} names no known codec", .0.0)]
    UnknownCodec(SysFlag),
    /// The body is not what its codec writes.
    #[error("the body is not valid {codec:?} data: {cause}")]
    Invalid {
        /// The codec that the system flag names.
        codec: Codec,
        /// What the decoder said.
        cause: io::Error,
    },
    /// The body expands too far.
    #[error("the body expands beyond the limit of {limit} bytes")]
    TooLarge {
        /// The most bytes that were allowed.
        limit: usize,
    },
}

impl Codec {
    /// Compresses `plain` into what RocketMQ's clients expect of this codec.
    pub fn compress(self, plain: &[u8]) -> Vec<u8> {
        self.try_compress(plain).expect("writing to memory cannot fail")
    }

    fn try_compress(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Zlib => {
                let level = flate2::Compression::new(5);
                let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
                encoder.write_all(plain)?;
                encoder.finish()
            }
            Self::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                encoder.write_all(plain)?;
                Ok(encoder.finish()?)
            }
            Self::Zstd => {
                let level = ruzstd::encoding::CompressionLevel::Fastest;
                Ok(ruzstd::encoding::compress_to_vec(plain, level))
            }
        }
    }

    /// Expands `compressed` to at most `limit` bytes. Whatever its header claims, this takes memory
    /// in proportion to what it really expands to, and up to 12 MiB for LZ4's block buffers.
    ///
    /// # Errors
    /// If the data is not exactly one whole stream or frame, or expands further than `limit`.
    pub fn decompress(self, compressed: &[u8], limit: usize) -> Result<Vec<u8>, DecompressError> {
        let (mut rest, too_many) = (compressed, limit.saturating_add(1));
        let plain = match self {
            Self::Zlib => expand_zlib(&mut rest, too_many),
            Self::Lz4 => expand_lz4(&mut rest, too_many),
            Self::Zstd => expand_zstd(&mut rest, too_many),
        };
        let invalid = |cause| Err(DecompressError::Invalid { codec: self, cause });
        match plain {
            Ok(Some(plain)) if rest.is_empty() => Ok(plain),
            Ok(Some(_)) => invalid(malformed("more bytes follow its end")),
            Ok(None) => Err(DecompressError::TooLarge { limit }),
            Err(cause) => invalid(cause),
        }
    }
}

/// What the start of some input expands to, or `None` if that was given up at too many bytes.
type Expanded = io::Result<Option<Vec<u8>>>;

fn malformed(why: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

fn expand_zlib(input: &mut &[u8], too_many: usize) -> Expanded {
    let mut plain = Vec::new();
    flate2::bufread::ZlibDecoder::new(input).take(too_many as u64).read_to_end(&mut plain)?;
    Ok((plain.len() < too_many).then_some(plain))
}

fn expand_lz4(input: &mut &[u8], too_many: usize) -> Expanded {
    let frame = split_off_lz4_frame(input)?;
    let mut decoder = lz4_flex::frame::FrameDecoder::new(frame).take(too_many as u64);
    let mut plain = Vec::new();
    // The decoder also stops at each empty block.
    while plain.len() < too_many && !decoder.get_ref().get_ref().is_empty() {
        decoder.read_to_end(&mut plain)?;
    }
    Ok((plain.len() < too_many).then_some(plain))
}

/// Follows the block lengths to the end mark, whose absence the decoder does not report.
fn split_off_lz4_frame<'a>(input: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    const MAGIC: u32 = 0x184D_2204;
    const UNCOMPRESSED_BLOCK: u32 = 1 << 31;
    let whole = *input;
    let skip = |input: &mut &[u8], len: u32| {
        input.split_off(..len as usize).map(drop).ok_or_else(|| malformed("it is cut short"))
    };
    if input.read_u32::<LittleEndian>()? != MAGIC {
        return Err(malformed("it does not start as a frame does"));
    }
    let flags = input.read_u8()?;
    let [block_checksum, content_size, content_checksum, dictionary] =
        [(0x10, 4), (0x08, 8), (0x04, 4), (0x01, 4)]
            .map(|(flag, len)| if flags & flag == 0 { 0 } else { len });
    skip(input, 2 + content_size + dictionary)?;
    while let block @ 1.. = input.read_u32::<LittleEndian>()? {
        skip(input, (block & !UNCOMPRESSED_BLOCK) + block_checksum)?;
    }
    skip(input, content_checksum)?;
    Ok(&whole[..whole.len() - input.len()])
}

/// Not through `Read`, which first fills a window of up to 128 MiB, and checks no checksum.
fn expand_zstd(input: &mut &[u8], too_many: usize) -> Expanded {
    let mut decoder = ruzstd::decoding::FrameDecoder::new();
    decoder.init(&mut *input).map_err(io::Error::other)?;
    let enough = ruzstd::decoding::BlockDecodingStrategy::UptoBytes(too_many);
    if !decoder.decode_blocks(input, enough).map_err(io::Error::other)? {
        return Ok(None);
    }
    let plain = decoder.collect().unwrap_or_default();
    // A frame that does not declare its size has 0 there.
    if ![0, plain.len() as u64].contains(&decoder.content_size()) {
        return Err(malformed("it does not have the size that it declares"));
    }
    let stored = decoder.get_checksum_from_data();
    if stored.is_some() && stored != decoder.get_calculated_checksum() {
        return Err(malformed("checksum mismatch"));
    }
    Ok((plain.len() < too_many).then_some(plain))
}

impl<B: AsRef<[u8]>> Record<B> {
    /// The body as the application wrote it. Only a compressed body is copied.
    ///
    /// # Errors
    /// If the body is marked as compressed but is invalid, or expands beyond
    /// [`MAX_DECOMPRESSED_BYTES`].
    pub fn decompressed_body(&self) -> Result<Cow<'_, [u8]>, DecompressError> {
        let flags = self.sys_flag();
        if !flags.has(SysFlag::COMPRESSED) {
            return Ok(Cow::Borrowed(self.body()));
        }
        let codec = flags.codec().ok_or(DecompressError::UnknownCodec(flags))?;
        codec.decompress(self.body(), MAX_DECOMPRESSED_BYTES).map(Cow::Owned)
    }
}
