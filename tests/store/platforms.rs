//! What file systems and operating systems do differently, on the real disk.

use pocketmq::store::PutError;
use pocketmq::{FlushMode, Message, Refusal, StoreOptions};

use crate::support::*;

#[test]
fn topics_that_windows_has_no_file_names_for_are_kept_apart() {
    let topics = ["a|b", "|", "%x%", "CON", "nul", "Com1", "%RETRY%a|b+c"];
    let dir = tempfile::tempdir().unwrap();
    let options = StoreOptions::new().geometry(TINY);
    let store = options.open(&dir).unwrap();
    for topic in topics {
        store.put_message(&Message::new(topic, topic).key("k")).unwrap();
    }
    store.close().unwrap();

    for rebuild in [false, true] {
        let store = options.clone().rebuild(rebuild).open(&dir).unwrap();
        assert_eq!(store.recovery_report().rebuilt.is_some(), rebuild);
        for topic in topics {
            assert_eq!(store.queue_bounds(topic, 0).end.0, 1);
            assert_eq!(query(&store, topic, "k")[0].body(), topic.as_bytes());
        }
    }
}

#[test]
fn topics_that_differ_by_case_are_refused_just_where_the_file_system_folds_it() {
    let dir = tempfile::tempdir().unwrap();
    let store = StoreOptions::new().geometry(TINY).open(&dir).unwrap();
    let folds_case = dir.path().join("COMMITLOG").exists();
    store.put_message(&Message::new("a|b", "first")).unwrap();

    let second = store.put_message(&Message::new("A|b", "second"));
    if folds_case {
        assert_matches!(
            second,
            Err(PutError::Refused(Refusal::TopicCase { existing, .. })) if existing == "a|b"
        );
    } else {
        assert_eq!(second.unwrap().queue_offset.0, 0);
    }
    assert_eq!(store.queue_bounds("a|b", 0).end.0, 1);
}

#[test]
fn a_segment_that_expires_while_it_is_mapped_leaves_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    let store = StoreOptions::new().geometry(TINY).flush_mode(FlushMode::Sync).open(&dir).unwrap();
    put_all(&store, 0..PER_SEGMENT + 1);
    let held = get(&store, 0, 1).messages;

    assert_eq!(store.delete_before(segment(1)).unwrap(), segment(1));
    assert_eq!(dir.path().join("commitlog").read_dir().unwrap().count(), 1);
    assert_eq!(numbers(&held), [0]);

    drop((held, store));
    let files = Vec::from_iter(image_of(dir.path()).into_keys());
    assert!(files.iter().all(|path| !path.to_string_lossy().contains("tmp")), "{files:?}");
}
