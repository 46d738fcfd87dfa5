//! What is encoded is decoded again, for random values from a fixed seed.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use pocketmq::format::properties::{Properties, encode_item};
use pocketmq::format::{IndexEntry, QueueEntry, Record, RecordDraft, SysFlag, Trailer};
use pocketmq::{LogPosition, OffsetId, QueueOffset, Timestamp};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn host() -> impl Strategy<Value = SocketAddr> {
    any::<(IpAddr, u16)>().prop_map(SocketAddr::from)
}

fn position() -> impl Strategy<Value = LogPosition> {
    (0..LogPosition::LIMIT.0).prop_map(LogPosition)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn records(
        (topic, body, properties) in ("\\PC{0,90}", vec(any::<u8>(), 0..300), vec(0..4_u8, 0..9)),
        (born_host, store_host, position, prepared_position) in (host(), host(), position(), position()),
        (queue, offset, flag, bits, reconsume_times) in any::<(u32, u64, i32, u32, i32)>(),
        (born, stored, trailer) in any::<(i64, i64, bool)>(),
    ) {
        let draft = RecordDraft {
            topic: &topic,
            queue,
            queue_offset: QueueOffset(offset),
            position,
            flag,
            sys_flag: SysFlag(bits & !0x30),
            born_time: Timestamp(born),
            born_host,
            store_time: Timestamp(stored),
            store_host,
            reconsume_times,
            prepared_position,
            body: &body,
            properties: &properties,
            trailer,
        };
        let mut bytes = b"earlier".to_vec();
        draft.encode(&mut bytes)?;
        let record = Record::decode(&bytes[7..], Trailer::Advisory)?;
        let read = RecordDraft {
            sys_flag: SysFlag(record.sys_flag().0 & !0x30),
            properties: &record.field(pocketmq::format::Field::Properties)[..properties.len()],
            trailer: record.check_trailer().is_ok(),
            ..RecordDraft::from(&record)
        };
        prop_assert_eq!(read, draft);
    }

    #[test]
    fn properties(items in vec(("[ab件]{1,2}", "[^\x01\x02]{1,9}"), 0..9)) {
        let mut bytes = Vec::new();
        items.iter().for_each(|(name, value)| encode_item(name, value, &mut bytes));
        let items = || items.iter().map(|(name, value)| (&**name, &**value));
        prop_assert!(Properties::new(&bytes).iter().eq(items()));
        for (name, value) in BTreeMap::from_iter(items()) {
            prop_assert_eq!(Properties::new(&bytes).get(name), Some(value));
        }
    }

    #[test]
    fn queue_entries(position in position(), size in 1..=i32::MAX as u32, tag_code: i64) {
        let entry = QueueEntry { position, size, tag_code };
        prop_assert_eq!(QueueEntry::decode(&entry.encode()), Some(entry));
    }

    #[test]
    fn index_entries(position in position(), hash: u32, seconds: u32, previous: u32) {
        let entry = IndexEntry { hash, position, seconds, previous };
        prop_assert_eq!(IndexEntry::decode(&entry.encode()), Some(entry));
    }

    #[test]
    fn offset_ids(host in host(), position in position()) {
        let id = OffsetId { host, position };
        prop_assert_eq!(id.to_string().parse(), Ok(id));
    }
}
