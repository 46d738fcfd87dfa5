//! The input of the `wire` target: a byte that chooses the parser, and then its input.

#[path = "../../tests/wire/samples.rs"]
pub mod samples;

use bytes::BytesMut;
use pocketmq::internals::wire::{self, Encoding, Frame, FrameKind, MAX_FRAME_BYTES, ReplyTo};

use samples::{CLIENT, NOW, exchanges, peer_exchanges};

/// The bytes of a connection.
pub const STREAM: u8 = 0;
/// fastjson's dialect.
pub const FASTJSON: u8 = 1;
/// A [`loose_frame`] with a request, from a client or from a broker.
pub const REQUEST: u8 = 2;
/// A byte that chooses one of the sample requests, and a [`loose_frame`] that answers it.
pub const RESPONSE: u8 = 3;

/// Reads a JSON header, a line break and a body. With no lengths in it, it survives mutation.
pub fn loose_frame(input: &[u8]) -> Option<Frame> {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (header, body) = (parts.next()?, parts.next().unwrap_or_default());
    let lengths =
        [4 + header.len() + body.len(), header.len()].map(|len| (len as u32).to_be_bytes());
    let bytes = [lengths.as_flattened(), header, body].concat();
    Frame::decode(&mut BytesMut::from(&bytes[..]), MAX_FRAME_BYTES).ok()?
}

fn loosened(frame: &Frame) -> Vec<u8> {
    let mut head = Vec::new();
    Frame { encoding: Encoding::Json, ..frame.clone() }
        .encode_head(&mut head)
        .expect("it is short");
    [&head[8..], b"\n", &frame.body].concat()
}

/// Every sample, for each parser that reads it.
pub fn seeds() -> Vec<Vec<u8>> {
    let (mut seeds, mut frames) = (Vec::new(), Vec::new());
    for (number, (request, response)) in (0..).zip(exchanges()) {
        let asked = wire::encode_request(&request).expect("the samples are valid");
        let reply = ReplyTo::of(&asked).encode(Ok(&response));
        seeds.push([&[RESPONSE, number], &*loosened(&reply)].concat());
        frames.extend([asked, reply]);
    }
    frames
        .extend(peer_exchanges().iter().map(|(it, _)| wire::encode_peer_request(it, CLIENT, NOW)));
    for frame in &frames {
        if frame.kind != FrameKind::Response {
            seeds.push([&[REQUEST], &*loosened(frame)].concat());
        }
        if frame.body.starts_with(b"{") {
            seeds.push([&[FASTJSON], &*frame.body].concat());
        }
    }
    for some in frames.chunks(8) {
        let mut stream = vec![STREAM];
        some.iter().for_each(|frame| frame.encode(&mut stream).expect("it is short"));
        seeds.push(stream);
    }
    seeds
}
