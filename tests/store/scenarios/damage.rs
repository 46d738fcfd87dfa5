use pocketmq::disk::SimDisk;
use pocketmq::store::{DamageCause, ReadError, Receipt};
use pocketmq::{FlushMode, Geometry, MessageStore, QueueOffset};

use crate::support::*;

#[test]
fn an_empty_segment_in_the_middle_is_reported_as_damage() {
    let rig = Rig::new(FlushMode::Sync);
    put_all(&rig.open(), 0..20);
    rig.write(segment_file(1), b"");
    for open in [Rig::open, Rig::rebuild] {
        let store = open(&rig);
        let report = store.recovery_report();
        assert!(report.needs_attention() && report.cut.is_none());
        assert_matches!(
            report.damage[..],
            [damage] if damage.file == on_disk(segment_file(1)) && damage.cause == DamageCause::ShortFile(0)
        );
        assert_matches!(
            try_get(&store, 6, 9),
            Err(ReadError::Damaged { resume: Some(QueueOffset(12)), .. })
        );
        assert_eq!(numbers(&get(&store, 12, 99).messages), Vec::from_iter(12..20));
    }
}

#[test]
fn unrelated_files_in_the_data_directories_are_named_and_left_alone() {
    let rig = Rig::new(FlushMode::Sync);
    put_all(&rig.open(), 0..8);
    let dirs =
        ["commitlog", "consumequeue", "consumequeue/orders", "consumequeue/orders/0", "index"];
    let strays =
        dirs.iter().flat_map(|dir| [".DS_Store", "123"].map(|name| format!("{dir}/{name}")));
    let mut strays = Vec::from_iter(strays.map(on_disk));
    strays.sort();
    strays.iter().for_each(|path| rig.disk.write_file(path, b"").unwrap());

    for open in [Rig::open, Rig::rebuild] {
        let store = open(&rig);
        let mut reported = store.recovery_report().stray_files.clone();
        reported.sort();
        assert_eq!(reported, strays);
        assert_says(store.recovery_report(), &[".DS_Store"]);
        assert_holds(&store, 0..8);
    }
    rig.open().delete_before(segment(1)).unwrap();
    assert!(strays.iter().all(|path| rig.disk.read_file(path).unwrap().is_empty()));
}

const COUNT: u64 = 10_000;

#[track_caller]
fn assert_only_one_is_unreadable(store: &MessageStore, damaged: Receipt) {
    let (file, byte) = place(store.stats().geometry, damaged.position);
    let (file, offset) = (on_disk(file), damaged.queue_offset.0);
    assert!(numbers(&get(store, 0, usize::MAX).messages).into_iter().eq(0..offset));

    let error = try_get(store, offset, usize::MAX).unwrap_err();
    let resume = format!("resume at offset {}", offset + 1);
    assert_says(&error, &[file.to_str().unwrap(), &format!("at byte {byte}:"), &resume]);
    assert_matches!(
        error,
        ReadError::Damaged { damage, resume: Some(resume) }
            if (&damage.file, damage.byte, resume.0) == (&file, byte as u64, offset + 1)
    );
    assert!(
        numbers(&get(store, offset + 1, usize::MAX).messages).into_iter().eq(offset + 1..COUNT)
    );
    assert_matches!(store.get_by_position(damaged.position), Err(ReadError::Damaged { .. }));
    assert_eq!(store.query_by_key(TOPIC, "all").flatten().count() as u64, COUNT - 1);
}

#[test]
fn one_flipped_bit_is_an_error_that_names_the_place_and_costs_one_message() {
    let geometry = Geometry::with_segment_bytes(256 << 10);
    let original = Rig::on(SimDisk::new(0).with_sector_bytes(4096))
        .with(|options| options.geometry(geometry).flush_mode(FlushMode::Async));
    let damaged = put_all(&original.open(), 0..COUNT)[5000];
    let (file, start) = place(geometry, damaged.position);

    // The size, magic, queue offset, position and store time; the body; a key and the trailer.
    for byte in [1, 4, 27, 35, 63, 100, 130, damaged.size as usize - 2] {
        let rig = Rig::on(original.disk.fork(0));
        rig.edit(&file, |bytes| bytes[start + byte] ^= 1);
        let log = || Vec::from_iter(rig.files("commitlog").iter().map(|file| rig.read(file)));
        let before = log();

        let store = rig.open();
        assert_only_one_is_unreadable(&store, damaged);
        assert_eq!(store.query_by_key(TOPIC, "all").filter(Result::is_err).count(), 1);
        drop(store);

        let store = rig.rebuild();
        let report = store.recovery_report();
        assert_matches!(report.damage[..], [damage] if damage.byte == start as u64);
        assert_eq!((&report.cut, report.replayed_records), (&None, COUNT - 1));
        assert_only_one_is_unreadable(&store, damaged);
        assert!(log() == before, "the log was changed");
        assert_eq!(put(&store, COUNT).queue_offset, QueueOffset(COUNT));
    }
}
