//! A directory that holds no store, but is not empty either.

use pocketmq::FlushMode;
use pocketmq::store::OpenError;

use crate::support::*;

#[test]
fn files_that_a_new_store_would_spoil_are_refused_by_name() {
    let files: [(&str, &[u8]); 5] = [
        ("checkpoint", b"model_checkpoint_path: \"model.ckpt-7\"\n"),
        ("checkpoint", &[b'x'; 4096]),
        ("abort", b"what to do when a run has to be called off"),
        ("index/20240101120000000", b"a photo"),
        ("00000000000000000000", b"this is some store's commitlog folder"),
    ];
    for (name, bytes) in files {
        let rig = Rig::new(FlushMode::Sync);
        rig.write(name, bytes);
        assert_matches!(rig.refused_open(), OpenError::NotAStore(path) if *path == on_disk(name));
    }
}

#[test]
fn other_files_stay_as_they_are() {
    let rig = Rig::new(FlushMode::Sync);
    rig.write("notes.txt", b"mine");
    put(&rig.open(), 0);
    assert_eq!(rig.read("notes.txt"), b"mine");
}

#[test]
fn a_broker_that_stored_nothing_is_no_obstacle() {
    let rig = Rig::new(FlushMode::Sync);
    let mut checkpoint = [0; 4096];
    checkpoint[7] = 1;
    rig.write("checkpoint", &checkpoint);
    rig.write("abort", b"4711");
    assert_eq!(put(&rig.open(), 0).queue_offset.0, 0);
}
