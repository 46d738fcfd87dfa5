//! Frames, with both kinds of header.

use bytes::BytesMut;
use pocketmq::internals::wire::{
    Credentials, Encoding, Frame, FrameError, Language, MAX_FRAME_BYTES,
};

pub fn check(bytes: &[u8]) {
    let (frames, error) = read(bytes, bytes.len().max(1));
    assert_eq!(read(bytes, 3), (frames.clone(), error), "how bytes arrive must not matter");
    for frame in frames {
        // A language without a name has only a number, which JSON cannot say.
        let frame = Frame { language: Language::named(frame.language.name()), ..frame };
        for encoding in [Encoding::Json, Encoding::Binary] {
            let mut bytes = Vec::new();
            Frame { encoding, ..frame.clone() }.encode(&mut bytes).unwrap();
            let (again, None) = read(&bytes, bytes.len()) else { panic!("{frame:?}") };
            assert_eq!(again, [Frame { encoding: again[0].encoding, ..frame.clone() }]);
        }
        check_signature(frame);
    }
}

fn read(bytes: &[u8], step: usize) -> (Vec<Frame>, Option<FrameError>) {
    let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
    for piece in bytes.chunks(step) {
        buffer.extend_from_slice(piece);
        while let Some(frame) = Frame::decode(&mut buffer, MAX_FRAME_BYTES).transpose() {
            match frame {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Some(error)),
            }
        }
    }
    (frames, None)
}

fn check_signature(mut frame: Frame) {
    let credentials = Credentials::new("alice", "secret");
    assert!(!credentials.verify(&frame));
    credentials.sign(&mut frame);
    assert!(credentials.verify(&frame));
    frame.body = [&frame.body[..], b"!"].concat().into();
    assert!(!credentials.verify(&frame));
}
