//! Frames: `i32 length | u8 encoding | u24 header length | header | body`.

use bytes::{Buf, Bytes, BytesMut};

use super::{ExtFields, binary_header, json_header};

/// The largest frame that RocketMQ's Java clients and servers read, with its length word.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

/// The release that pocketmq speaks as, by RocketMQ's numbering: 5.3.3.
pub const VERSION: i32 = 479;

/// The length word, the encoding and the header's length.
const PREFIX_LEN: usize = 8;
/// What a TLS connection starts with.
const TLS_HANDSHAKE: [u8; 2] = [0x16, 0x03];

/// One request or response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// What is asked for, or how it went.
    pub code: i32,
    /// Whether this asks or answers.
    pub kind: FrameKind,
    /// The sender's number for a request, which the response repeats. Each side counts for itself.
    pub opaque: i32,
    /// The sender's release, as in [`VERSION`].
    pub version: i32,
    /// What the sender is written in.
    pub language: Language,
    /// How the header is written.
    pub encoding: Encoding,
    /// Text for people, empty if there is none.
    pub remark: String,
    /// The header's named values.
    pub fields: ExtFields,
    /// What follows the header.
    pub body: Bytes,
}

/// Whether a frame asks or answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// Asks for a response.
    Request,
    /// A request that gets no response, even if it fails.
    Oneway,
    /// Answers the request with the same [`opaque`](Frame::opaque).
    Response,
}

/// How a header is written. Every peer reads both, frame by frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// What RocketMQ's clients send by default.
    Json,
    /// Smaller and quicker. A header that it cannot hold, as with POP's codes, is written as JSON.
    Binary,
}

/// A peer's programming language, by RocketMQ's numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Language(pub u8);

/// Bytes that are not a frame, or a frame that is too large. A connection cannot go on after one
/// that it read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// Refused on its length word alone.
    #[error("a frame of {bytes} bytes is over the limit of {limit}")]
    TooLarge {
        /// The frame's size, with its length word.
        bytes: u64,
        /// The most that is allowed.
        limit: usize,
    },
    /// The peer wants TLS, and this side expects plain frames.
    #[error("the peer started a TLS handshake on a connection without TLS")]
    Tls,
    /// The header, or what leads up to it, is malformed.
    #[error("unreadable frame header: {0}")]
    Header(String),
}

impl Frame {
    /// A request from pocketmq, with no fields and no body.
    pub fn request(code: i32) -> Self {
        Self {
            code,
            kind: FrameKind::Request,
            opaque: 0,
            version: VERSION,
            language: Language::RUST,
            encoding: Encoding::Binary,
            remark: String::new(),
            fields: ExtFields::default(),
            body: Bytes::new(),
        }
    }

    /// Takes one frame off the front of `buffer`, or gives `None` until all of it is there.
    ///
    /// The body is not copied. A frame over `max_bytes` is refused as soon as its length word has
    /// arrived, and nothing is ever reserved on the word of the peer.
    pub fn decode(buffer: &mut BytesMut, max_bytes: usize) -> Result<Option<Self>, FrameError> {
        let Some((length, rest)) = buffer.split_first_chunk::<4>() else { return Ok(None) };
        let bytes = u64::from(u32::from_be_bytes(*length)) + 4;
        let len = match usize::try_from(bytes) {
            Ok(..PREFIX_LEN) => return Err(FrameError::Header("the frame ends before it".into())),
            Ok(len) if len <= max_bytes => len,
            _ if length.starts_with(&TLS_HANDSHAKE) => return Err(FrameError::Tls),
            _ => return Err(FrameError::TooLarge { bytes, limit: max_bytes }),
        };
        let Some(&[encoding, high, middle, low]) = rest.first_chunk() else { return Ok(None) };
        let decode_header = match encoding {
            0 => json_header::decode,
            1 => binary_header::decode,
            _ => return Err(FrameError::Header(format!("there is no encoding {encoding}"))),
        };
        let header_end = PREFIX_LEN + u32::from_be_bytes([0, high, middle, low]) as usize;
        if header_end > len {
            return Err(FrameError::Header("it is longer than its frame".into()));
        }
        if buffer.len() < len {
            return Ok(None);
        }

        let mut frame =
            decode_header(&buffer[PREFIX_LEN..header_end]).map_err(FrameError::Header)?;
        buffer.advance(header_end);
        if len > header_end {
            frame.body = buffer.split_to(len - header_end).freeze();
        }
        Ok(Some(frame))
    }

    /// Appends the frame to `out`, or nothing if it is over [`MAX_FRAME_BYTES`].
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), FrameError> {
        self.encode_head(out)?;
        out.extend_from_slice(&self.body);
        Ok(())
    }

    /// Appends all but the [`body`](Self::body), which the caller sends next.
    pub fn encode_head(&self, out: &mut Vec<u8>) -> Result<(), FrameError> {
        let start = out.len();
        out.extend_from_slice(&[0; PREFIX_LEN]);
        let binary = self.encoding == Encoding::Binary && binary_header::can_hold(self);
        if binary {
            binary_header::encode(self, out);
        } else {
            json_header::encode(self, out);
        }
        let header_len = out.len() - start - PREFIX_LEN;
        let len = PREFIX_LEN + header_len + self.body.len();
        if len > MAX_FRAME_BYTES {
            out.truncate(start);
            return Err(FrameError::TooLarge { bytes: len as u64, limit: MAX_FRAME_BYTES });
        }
        let prefix = ((len as u64 - 4) << 32) | (u64::from(binary) << 24) | header_len as u64;
        out[start..][..PREFIX_LEN].copy_from_slice(&prefix.to_be_bytes());
        Ok(())
    }
}

impl FrameKind {
    pub(super) fn from_flag(flag: i32) -> Self {
        match flag & 3 {
            0 => Self::Request,
            2 => Self::Oneway,
            _ => Self::Response,
        }
    }

    pub(super) fn flag(self) -> i32 {
        match self {
            Self::Request => 0,
            Self::Response => 1,
            Self::Oneway => 2,
        }
    }
}

impl Language {
    /// Java.
    pub const JAVA: Self = Self(0);
    /// Any that RocketMQ has no number for.
    pub const OTHER: Self = Self(7);
    /// Go.
    pub const GO: Self = Self(9);
    /// Rust, which RocketMQ knows from 4.9.4 on.
    pub const RUST: Self = Self(12);

    const NAMES: [&str; 14] = [
        "JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO",
        "PHP", "OMS", "RUST", "NODE_JS",
    ];

    /// The language with this name, or [`OTHER`](Self::OTHER).
    pub fn named(name: &str) -> Self {
        (0..).zip(Self::NAMES).find(|(_, own)| *own == name).map_or(Self::OTHER, |(n, _)| Self(n))
    }

    /// RocketMQ's name for it.
    pub fn name(self) -> &'static str {
        Self::NAMES.get(usize::from(self.0)).unwrap_or(&"OTHER")
    }
}
