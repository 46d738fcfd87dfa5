//! Commit log records and blanks.

use std::net::SocketAddr;

use pocketmq::format::{
    Blank, Codec, DecodeError, Field, Layout, MAGIC_V1, MAGIC_V2, MIN_RECORD_LEN, Record,
    RecordDraft, SysFlag, TRAILER_LEN, Trailer, TransactionType, masked_crc, reseal,
};
use pocketmq::{LogPosition, QueueOffset, Timestamp};

use crate::{bit_flips, hex};

/// Computed from RocketMQ's layout, not with this crate.
const VECTOR: &str = "
    00000087 daa320a7 3610a686 00000000 00000000 00000000 00000000 00000000
    00000000 00000000 0000018b cfe56800 7f000001 0000c350 0000018b cfe5687b
    7f000001 00002a9f 00000000 00000000 00000000 00000005 68656c6c 6f015400
    264b4559 53016b31 02544147 53015461 6741025f 5f435243 33322301 36383737
    39363232 313202";

fn sample() -> RecordDraft<'static> {
    RecordDraft {
        born_time: Timestamp(1_700_000_000_000),
        born_host: host("127.0.0.1:50000"),
        store_time: Timestamp(1_700_000_000_123),
        properties: b"KEYS\x01k1\x02TAGS\x01TagA\x02",
        ..RecordDraft::new("T", b"hello")
    }
}

fn host(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn encode(draft: &RecordDraft<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    assert_eq!(draft.encode(&mut bytes).unwrap() as usize, bytes.len());
    bytes
}

/// The sample in each of the eight layouts.
fn layouts() -> impl Iterator<Item = Vec<u8>> {
    let hosts = [host("10.0.0.1:1"), host("[2001:db8::1]:2")];
    (0..8).map(move |bits: usize| {
        let topic = "t".repeat(127 + (bits >> 2));
        let (born_host, store_host) = (hosts[bits & 1], hosts[bits >> 1 & 1]);
        encode(&RecordDraft { topic: &topic, born_host, store_host, ..sample() })
    })
}

/// Why the vector is refused once `new` lies at byte `at`.
fn error_with(at: usize, new: &str, trailer: Trailer) -> DecodeError {
    let (mut bytes, new) = (hex(VECTOR), hex(new));
    bytes[at..at + new.len()].copy_from_slice(&new);
    Record::decode(bytes, trailer).unwrap_err()
}

#[test]
fn the_vector_is_written_byte_for_byte() {
    assert_eq!(encode(&sample()), hex(VECTOR));
}

#[test]
fn the_vector_is_read() {
    let record = Record::decode([hex(VECTOR), vec![0xFF; 9]].concat(), Trailer::Required).unwrap();
    assert_eq!((record.size(), record.end()), (135, LogPosition(135)));
    assert_eq!((record.topic(), record.body(), record.tag()), ("T", &b"hello"[..], Some("TagA")));
    assert_eq!((record.keys().collect(), record.id()), (vec!["k1"], None));
    assert_eq!((record.born_time(), record.born_host()), (sample().born_time, sample().born_host));
    assert_eq!(record.store_time(), sample().store_time);
    assert_eq!(record.offset_id().to_string(), "7F00000100002A9F0000000000000000");
    assert_eq!(record.properties().get("__CRC32#"), Some("6877962212"));
}

/// The vector has zeros in most numbers, and so does not tell their places apart.
#[test]
fn each_number_has_its_place_beside_ipv6_hosts() {
    let draft = RecordDraft {
        queue: 1,
        flag: -2,
        queue_offset: QueueOffset(3),
        position: LogPosition(4),
        sys_flag: SysFlag(8),
        born_time: Timestamp(5),
        born_host: host("[2001:db8::1]:6"),
        store_time: Timestamp(7),
        store_host: host("[::2]:65535"),
        reconsume_times: 9,
        prepared_position: LogPosition(10),
        trailer: false,
        ..RecordDraft::new("T", b"123456789")
    };
    let expected = "0000007d daa320a7 4bf43926 00000001 fffffffe 0000000000000003
        0000000000000004 00000038 0000000000000005 20010db8000000000000000000000001 00000006
        0000000000000007 00000000000000000000000000000002 0000ffff 00000009 000000000000000a
        00000009 313233343536373839 01 54 0000";
    assert_eq!(encode(&draft), hex(expected));
}

#[test]
fn the_hosts_alone_decide_the_ipv6_bits() {
    let sys_flag = SysFlag(SysFlag::BORN_HOST_V6 | SysFlag::STORE_HOST_V6);
    assert_eq!(encode(&RecordDraft { sys_flag, ..sample() }), hex(VECTOR));
}

#[test]
fn each_layout_has_its_size_and_magic() {
    let shape = |bytes: Vec<u8>| {
        let record = Record::decode(&bytes, Trailer::Required).unwrap();
        let magic = u32::from_be_bytes(record.field(Field::Magic).try_into().unwrap());
        (bytes.len(), magic, record.sys_flag().0, record.field(Field::TopicLength).to_vec())
    };
    let v1 = |size, flags| (size, MAGIC_V1, flags, vec![127]);
    let v2 = |size, flags| (size, MAGIC_V2, flags, vec![0, 128]);
    let short = [v1(261, 0), v1(273, 0x10), v1(273, 0x20), v1(285, 0x30)];
    let long = [v2(263, 0), v2(275, 0x10), v2(275, 0x20), v2(287, 0x30)];
    assert_eq!(layouts().map(shape).collect::<Vec<_>>(), [short, long].concat());
}

#[test]
fn the_smallest_record_has_a_body_crc_of_zero() {
    let bytes = encode(&RecordDraft { trailer: false, ..RecordDraft::new("", b"") });
    assert_eq!((bytes.len(), &bytes[8..12]), (MIN_RECORD_LEN, &[0; 4][..]));
    assert!(Record::decode(bytes, Trailer::Advisory).is_ok());
}

#[test]
fn every_flipped_bit_is_caught_by_the_trailer() {
    for bytes in layouts().chain([hex(VECTOR)]) {
        for (byte, flipped) in bit_flips(&bytes) {
            // Room after the record, so that a longer length is not caught by the end alone.
            let padded = [flipped, vec![0; 1 << 12]].concat();
            assert!(Record::decode(padded, Trailer::Required).is_err(), "byte {byte}");
        }
    }
}

#[test]
fn without_a_trailer_only_the_body_and_the_lengths_are_guarded() {
    use Field::*;
    let bytes = encode(&RecordDraft { trailer: false, ..sample() });
    let layout = Layout::measure(&bytes).unwrap();
    let is_guarded = |field: &Field| {
        bit_flips(&bytes)
            .filter(|(byte, _)| layout.range(*field).contains(byte))
            .all(|(_, flipped)| Record::decode(flipped, Trailer::Advisory).is_err())
    };
    let guarded: Vec<_> = Field::ALL.into_iter().filter(is_guarded).collect();
    assert_eq!(
        guarded,
        [TotalSize, Magic, BodyCrc, BodyLength, Body, TopicLength, PropertiesLength]
    );
}

#[test]
fn every_truncation_is_named_and_shows_the_fields_that_are_left() {
    for bytes in layouts() {
        let whole: Vec<_> = Layout::fields(&bytes).collect();
        for len in 0..bytes.len() {
            let error = Record::decode(&bytes[..len], Trailer::Advisory).unwrap_err();
            assert!(
                matches!(error, DecodeError::Truncated { needed, available }
                    if available == len && (len + 1..=bytes.len()).contains(&needed)),
                "{len}: {error}"
            );
            let left = whole.iter().filter(|(_, range)| range.end <= len).cloned();
            assert!(Layout::fields(&bytes[..len]).eq(left), "{len}");
        }
    }
}

#[test]
fn each_fault_has_its_error() {
    use DecodeError::*;
    let advisory = |at, new| error_with(at, new, Trailer::Advisory);
    assert_eq!(advisory(0, "00000088"), SizeMismatch { declared: 136, measured: 135 });
    assert_eq!(advisory(4, "cbd43194"), BadMagic(Blank::MAGIC));
    assert_eq!(advisory(8, "00000001"), BodyCrc { stored: 1, computed: 0x3610_A686 });
    assert_eq!(advisory(28, "ff"), OutOfRange(Field::Position));
    assert_eq!(advisory(84, "ffffffff"), OutOfRange(Field::BodyLength));
    assert_eq!(advisory(84, "7fffffff"), Truncated { needed: (1 << 31) + 88, available: 135 });
    assert_eq!(advisory(93, "80"), OutOfRange(Field::TopicLength));
    assert_eq!(advisory(94, "ff"), TopicNotUtf8);
    assert_eq!(advisory(95, "8000"), OutOfRange(Field::PropertiesLength));

    let required = |at, new| error_with(at, new, Trailer::Required);
    assert!(matches!(required(88, "48"), BodyCrc { .. }));
    assert_eq!(required(124, "37"), TrailerCrc { stored: 2_122_697_787, computed: 2_122_697_786 });
    assert_eq!(required(124, "78"), TrailerMissing);
    assert_eq!(required(134, "00"), TrailerMissing);
    assert!(matches!(
        required(124, "39393939393939393939"),
        TrailerCrc { stored: 9_999_999_999, .. }
    ));
}

#[test]
fn the_trailer_follows_exactly_one_separator() {
    let cases: [(&[u8], &[u8]); 3] =
        [(b"", b""), (b"a\x01b", b"a\x01b\x02"), (b"a\x01b\x02", b"a\x01b\x02")];
    for (properties, expected) in cases {
        let bytes = encode(&RecordDraft { properties, ..sample() });
        let record = Record::decode(bytes, Trailer::Required).unwrap();
        let (before, _) =
            record.field(Field::Properties).split_last_chunk::<TRAILER_LEN>().unwrap();
        assert_eq!(before, expected);
    }
}

#[test]
fn the_trailer_has_ten_digits_with_the_lowest_first() {
    let mut padded = 0;
    for flag in 0..500 {
        let bytes = encode(&RecordDraft { flag, ..sample() });
        let (covered, trailer) = bytes.split_at(bytes.len() - TRAILER_LEN);
        let digits: String = format!("{:010}", masked_crc(covered)).chars().rev().collect();
        assert_eq!(trailer, format!("__CRC32#\x01{digits}\x02").as_bytes());
        padded += usize::from(digits.ends_with("00"));
    }
    assert!(padded > 0);
}

/// RocketMQ copies the old value into a retried or delayed message.
#[test]
fn a_stale_trailer_counts_only_where_one_is_required() {
    let stale = |properties, trailer| encode(&RecordDraft { properties, trailer, ..sample() });
    let errors = |bytes: Vec<u8>| {
        [Trailer::Advisory, Trailer::Required].map(|trailer| Record::decode(&bytes, trailer).err())
    };
    let (last, within) = (b"__CRC32#\x016877962212\x02", b"__CRC32#\x016877962212\x02a\x01b\x02");
    assert!(matches!(errors(stale(last, false)), [None, Some(DecodeError::TrailerCrc { .. })]));
    assert_eq!(errors(stale(within, false)), [None, Some(DecodeError::TrailerMissing)]);
    assert_eq!(errors(stale(last, true)), [None, None]);
}

#[test]
fn resealing_gives_what_encoding_would_have() {
    for trailer in [true, false] {
        let mut bytes = encode(&RecordDraft { trailer, ..sample() });
        (bytes[15], bytes[88]) = (7, b'j');
        reseal(&mut bytes).unwrap();
        assert_eq!(bytes, encode(&RecordDraft { trailer, queue: 7, body: b"jello", ..sample() }));
    }
}

#[test]
fn what_does_not_fit_is_refused_and_nothing_is_written() {
    let long = "x".repeat(32_768);
    let refused = |draft: RecordDraft<'_>| {
        let mut out = vec![1];
        let error = draft.encode(&mut out).err()?;
        assert_eq!(out, [1]);
        Some((error.field, error.len, error.limit))
    };
    let topic = |len: usize| RecordDraft::new(&long[..len], b"");
    let properties = |len: usize| RecordDraft { properties: &long.as_bytes()[..len], ..sample() };
    assert_eq!(refused(topic(32_767)), None);
    assert_eq!(refused(topic(32_768)), Some((Field::TopicLength, 32_768, 32_767)));
    assert_eq!(refused(properties(32_746)), None);
    assert_eq!(refused(properties(32_747)), Some((Field::PropertiesLength, 32_768, 32_767)));
}

#[test]
fn a_blank_is_its_size_and_its_own_magic() {
    let bytes = hex("00000100 cbd43194");
    assert_eq!(Blank { size: 256 }.encode()[..], bytes);
    assert_eq!(Blank::decode(&bytes), Some(Blank { size: 256 }));
    assert_eq!((Blank::decode(&bytes[..7]), Blank::decode(&hex(VECTOR))), (None, None));
}

#[test]
fn the_system_flag_has_rocketmqs_bits() {
    let transactions = [
        (TransactionType::None, 0x0, true, true),
        (TransactionType::Prepared, 0x4, false, true),
        (TransactionType::Commit, 0x8, true, true),
        (TransactionType::Rollback, 0xC, false, false),
    ];
    for (transaction, bits, queued, indexed) in transactions {
        let flags = SysFlag(0x31C).with_transaction(transaction);
        assert_eq!((flags.0, flags.transaction()), (0x310 | bits, transaction));
        assert_eq!((flags.is_queued(), flags.is_indexed()), (queued, indexed));
    }
    for (codec, bits) in [(Codec::Lz4, 0x101), (Codec::Zstd, 0x201), (Codec::Zlib, 0x301)] {
        assert_eq!(
            (SysFlag(0x700).with_codec(codec).0, SysFlag(bits).codec()),
            (bits, Some(codec))
        );
    }
    assert_eq!((SysFlag(0x001).codec(), SysFlag(0x401).codec()), (Some(Codec::Zlib), None));
}
