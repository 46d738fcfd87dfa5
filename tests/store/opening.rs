//! Settings and directories that cannot be opened.

use pocketmq::disk::SimDisk;
use pocketmq::internals::STATE_VERSION;
use pocketmq::store::OpenError;
use pocketmq::{FlushMode, Geometry, StoreOptions};

use crate::support::*;

fn stopped() -> Rig {
    let rig = Rig::new(FlushMode::Sync);
    put_all(&rig.open(), 0..8);
    rig
}

#[test]
fn a_directory_keeps_its_sizes_even_without_its_state_file() {
    let rig = Rig::on(stopped().disk);
    assert_eq!(rig.open().stats().geometry, TINY);
    rig.remove(STATE);
    assert_eq!(rig.open().stats().geometry, TINY);
    assert_holds(&rig.open(), 0..8);
}

#[test]
fn other_sizes_are_refused_with_both_named() {
    let others = [
        Geometry { segment_bytes: 2048, ..TINY },
        Geometry { queue_entries: 5, ..TINY },
        Geometry { index_slots: 4, ..TINY },
        Geometry { index_entries: 10, ..TINY },
    ];
    for other in others {
        let error = stopped().with(|options| options.geometry(other)).refused_open();
        assert_matches!(error, OpenError::GeometryConflict { existing: TINY, wanted } if *wanted == other);
        assert_says(error, &[&TINY.to_string(), &other.to_string()]);
    }
}

#[test]
fn a_refused_directory_does_not_even_get_a_lock_file() {
    let settings: [fn(StoreOptions) -> StoreOptions; 2] =
        [|options| options.geometry(TINY), |options| options.max_disk_bytes(1)];
    for setting in settings {
        let rig = Rig::holding("java-5").with(setting);
        rig.remove("lock");
        rig.refused_open();
    }
}

#[test]
fn sizes_that_cannot_work_are_refused_before_anything_is_made() {
    let unusable = [
        (Geometry { segment_bytes: 127, ..TINY }, "segment size is 127"),
        (Geometry { segment_bytes: 1 << 31, ..TINY }, "to 2147483647"),
        (Geometry { queue_entries: 0, ..TINY }, "queue file"),
        (Geometry { index_slots: 0, ..TINY }, "index slots"),
        (Geometry { index_entries: 1, ..TINY }, "index entries"),
        (Geometry { index_entries: 200_000_000, ..TINY }, "size of an index file"),
    ];
    for (geometry, cause) in unusable {
        let rig = Rig::on(SimDisk::new(0)).with(|options| options.geometry(geometry));
        assert_says(rig.try_open().unwrap_err(), &[cause]);
        assert_eq!(rig.disk.calls(), 0);
    }
}

#[test]
fn a_newer_format_is_refused_and_not_taken_for_damage() {
    let (rig, newer) = (stopped(), STATE_VERSION + 1);
    rig.edit(STATE, |bytes| {
        bytes[8..12].copy_from_slice(&newer.to_be_bytes());
        bytes.truncate(bytes.len() - 4);
        bytes.extend(crc32fast::hash(bytes).to_be_bytes());
    });
    let error = rig.with(|options| options.rebuild(true)).refused_open();
    assert_matches!(error, OpenError::NewerFormat { version, .. } if *version == newer);
    assert_says(error, &[STATE, &format!("version {newer}"), "later release"]);
}

#[test]
fn a_file_in_place_of_the_directory_is_named_and_kept() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notes.txt");
    std::fs::write(&path, "mine").unwrap();
    assert_says(pocketmq::MessageStore::open(&path).unwrap_err(), &["notes.txt"]);
    assert_eq!(image_of(dir.path()), [("notes.txt".into(), b"mine".to_vec())].into());
}
