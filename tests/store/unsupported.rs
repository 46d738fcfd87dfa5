//! Directories in which Apache RocketMQ used a feature that pocketmq lacks.

use pocketmq::LogPosition;
use pocketmq::format::{Record, RecordDraft, SysFlag, Trailer, properties};
use pocketmq::store::{LastStop, OpenError};

use crate::support::*;

#[track_caller]
fn assert_refused(rig: &Rig, feature: &str, sign: &str) {
    // Without it, the check also shows that none is made.
    rig.remove("lock");
    let error = rig.refused_open();
    assert_matches!(error, OpenError::Unsupported { sign: own, .. } if own.starts_with(on_disk(sign)));
    assert_says(error, &[feature, "does not support"]);
}

#[test]
fn each_feature_that_shows_in_a_file_is_refused_by_name() {
    let signs = [
        ("DLedger", "dledger-n0/data/00000000000000000000"),
        ("controller mode", "epochFileCheckpoint"),
        ("controller mode", "brokerIdentity"),
        ("RocksDB consume queues", "consumequeue/CURRENT"),
        ("RocksDB consume queues", "consumequeue_rocksdb/CURRENT"),
        ("RocksDB index", "rocksdbstore/000012.sst"),
        ("RocksDB index", "rocksdbstore/000004.log"),
        ("RocksDB configuration", "config/topics/CURRENT"),
        ("RocksDB configuration", "config/consumerOffsets/CURRENT"),
        ("RocksDB configuration", "config/subscriptionGroups/CURRENT"),
        ("RocksDB configuration", "config/metadata/CURRENT"),
        ("RocksDB configuration", "config/rdb/CURRENT"),
        ("RocksDB POP state", "kvStore/CURRENT"),
        ("batch consume queues", "batchconsumequeue/bulk/0/00000000000000000000"),
        ("light message queues", "consumequeue/%LMQ%device-1/0/00000000000000000000"),
        ("compaction", "compaction/compactionLog/prices/0/00000000000000000000"),
    ];
    for (feature, file) in signs {
        let rig = Rig::holding("java-5");
        rig.write(file, b"data");
        assert_refused(&rig, feature, file.split('/').next().unwrap());
    }
}

#[test]
fn a_feature_that_shows_only_in_a_record_is_refused_by_name() {
    let mut light = Vec::new();
    properties::encode_item(properties::INNER_MULTI_DISPATCH, "%LMQ%device-1", &mut light);
    properties::encode_item(properties::INNER_MULTI_QUEUE_OFFSET, "0", &mut light);
    let plain = RecordDraft { trailer: false, ..RecordDraft::new(TOPIC, b"") };
    let drafts = [
        ("batch consume queues", RecordDraft { sys_flag: SysFlag(SysFlag::INNER_BATCH), ..plain }),
        ("light message queues", RecordDraft { properties: &light, ..plain }),
    ];
    for (feature, draft) in drafts {
        let rig = Rig::holding("java-4.9");
        let newest = rig.files("commitlog").pop().unwrap();
        rig.edit(&newest, |bytes| {
            let (mut used, mut position) = (0, LogPosition(0));
            while let Ok(record) = Record::decode(&bytes[used..], Trailer::Advisory) {
                (used, position) = (used + record.size() as usize, record.end());
            }
            let mut record = Vec::new();
            RecordDraft { position, ..draft }.encode(&mut record).unwrap();
            bytes[used..][..record.len()].copy_from_slice(&record);
        });
        assert_refused(&rig, feature, newest.to_str().unwrap());
    }
}

#[test]
fn a_log_that_is_split_or_kept_elsewhere_is_refused() {
    for missing in ["commitlog", "commitlog/00000000000000004096"] {
        let rig = Rig::holding("java-5");
        rig.remove(missing);
        assert_refused(&rig, "split over several directories", missing);
    }
}

#[test]
fn what_a_default_broker_leaves_unused_is_accepted_and_kept() {
    let rig = Rig::holding("java-5");
    let rocksdb = ["CURRENT", "IDENTITY", "LOG", "MANIFEST-000005", "OPTIONS-000007"];
    rocksdb.iter().for_each(|name| rig.write(format!("rocksdbstore/{name}"), b"data"));
    rig.write("rocksdbstore/000004.log", b"");
    rig.write("rocksdbstore/LOCK", b"");
    rig.write("consumequeue_ext/orders/0/00000000000000000000", b"data");
    rig.write("config/topics.json", b"{}");
    let foreign = || {
        let dirs = ["rocksdbstore", "consumequeue_ext", "config", "compaction"];
        Vec::from_iter(
            rig.image().into_iter().filter(|(at, _)| dirs.iter().any(|d| at.starts_with(d))),
        )
    };
    let before = foreign();

    let report = rig.open().recovery_report().clone();
    assert_eq!((report.last_stop, report.needs_attention()), (LastStop::RocketMq, false));
    assert_eq!(foreign(), before);
}
