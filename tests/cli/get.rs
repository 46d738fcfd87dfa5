use std::fs;

use pocketmq::format::{Codec, SysFlag};
use pocketmq::internals::StoreState;
use pocketmq::{Message, MessageStore};

use crate::run::{Ran, Store, numbered};

#[test]
fn flags_choose_queue_offset_tag_and_count() {
    let store = Store::new();
    let line = |number: usize| {
        let (queue, tag) = (number % 2, ["Aa", "BB", "other"][number % 3]);
        format!("{{\"queue\":{queue},\"tag\":\"{tag}\",\"body\":\"{number}\"}}\n")
    };
    store.feed("put --topic t --format jsonl", (0..9).map(line).collect::<String>()).ok();
    for (flags, expected) in [
        ("t", "012345678"),
        ("t --queue 1", "1357"),
        ("t --queue 0 --offset 2", "468"),
        ("t --queue 0 --offset 1 --max 2", "24"),
        ("t --tag Aa", "036"),
        ("t --tag BB||other --max 3", "124"),
        ("t --max 2 --follow", "01"),
        ("t --max 0", ""),
        ("t --queue 0 --offset 5", ""),
        ("t --queue 7", ""),
        ("unknown", ""),
    ] {
        let printed = store.run(&format!("get --topic {flags}")).ok();
        assert_eq!(printed.replace('\n', ""), expected, "{flags}");
    }
}

#[test]
fn a_request_that_cannot_match_says_why() {
    let store = Store::numbered(3);
    let check = || {
        for (flags, phrase) in [
            ("../x", "the topic name contains '.'"),
            ("../x --follow", "the topic name contains '.'"),
            ("t --queue 0 --offset 4", "beyond the end of queue 0, whose next offset is 3"),
            ("t --queue 0 --offset 18446744073709551615 --tag x", "whose next offset is 3"),
            ("t --queue 7 --offset 1", "queue 7, whose next offset is 0"),
        ] {
            assert_eq!(store.run(&format!("get --topic {flags}")).exits(0, &[phrase]), "");
        }
        assert_eq!(store.run("get --topic t --queue 0 --offset 3").ok(), "");
    };
    check();
    fs::remove_file(store.dir.join("pocketmq.state")).unwrap();
    fs::remove_dir_all(store.dir.join("consumequeue")).unwrap();
    check();
}

#[test]
fn what_is_stored_while_it_runs_is_left_out() {
    // More than a pipe and the output buffer hold, so the reader is still at work.
    let lines = format!("{}\n", "x".repeat(10_000)).repeat(200);
    for words in ["get --topic t", "query --topic t --key k"] {
        let store = Store::new();
        store.feed("put --topic t --key k", &lines).ok();
        let mut reader = store.start(words);
        reader.read_lines(1);
        store.feed("put --topic t --key k", "late\n").ok();
        assert_eq!(reader.read_to_end().lines().count(), 199, "{words}");
        reader.finish().ok();
    }
}

#[test]
fn bodies_are_decompressed_and_one_that_cannot_be_is_reported() {
    let store = Store::new();
    let opened = MessageStore::open(&store.dir).unwrap();
    let false_claim = Message::new("t", "plain").sys_flag(SysFlag(0).with_codec(Codec::Zlib));
    opened.put_message(&false_claim).unwrap();
    for codec in [Codec::Zlib, Codec::Lz4, Codec::Zstd] {
        opened.put_message(&Message::new("t", format!("{codec:?}")).compress(codec)).unwrap();
    }
    let printed = store.run("get --topic t").exits(1, &["offset 0", "not valid Zlib"]);
    assert_eq!(printed, "Zlib\nLz4\nZstd\n");
}

#[test]
fn damage_is_named_and_reading_goes_on() {
    let store = Store::numbered(100);
    let position = &store.run("get --topic t --queue 0 --offset 50 --json").json()[0]["position"];
    let byte = position.as_u64().unwrap() % 4096;
    let place = format!("{} at byte {byte}: ", store.spoil("message 50").display());
    let before = store.bytes();
    for words in ["get --topic t", "query --topic t --key k"] {
        assert_eq!(store.run(words).exits(1, &[&place]), numbered((0..50).chain(51..100)));
    }
    assert_eq!(store.run("get --topic t --queue 0 --offset 51").ok(), numbered(51..100));
    assert!(store.bytes() == before);
}

#[test]
fn a_crashed_store_with_a_torn_tail_is_read_and_left_as_it_is() {
    let store = Store::numbered(3);
    let state = StoreState::decode(&fs::read(store.dir.join("pocketmq.state")).unwrap()).unwrap();
    // What the next run writes on opening, and leaves if it dies within a second.
    let state = StoreState { closed: false, ..state }.encode();
    store.feed("put --topic t --key k", numbered(3..6)).ok();
    fs::write(store.dir.join("pocketmq.state"), state).unwrap();
    store.spoil("message 5");

    let before = store.bytes();
    assert_eq!(store.run("get --topic t").ok(), numbered(0..5));
    assert_eq!(store.run("query --topic t --key k").ok(), numbered(0..5));
    assert_eq!(store.run("stats --json").json()[0]["messages"], 5);
    assert!(store.bytes() == before);
    store.run("put --topic t").exits(0, &["cut a torn tail"]);
}

#[test]
fn an_offset_below_the_retained_start_says_what_was_missed() {
    let store = Store::numbered(100);
    let opened = MessageStore::open(&store.dir).unwrap();
    opened.delete_before(pocketmq::LogPosition(8192)).unwrap();
    let first = opened.queue_bounds("t", 0).start.0 as usize;

    let missed = format!("missed {} messages from offset 2", first - 2);
    let ran = store.run("get --topic t --queue 0 --offset 2");
    assert_eq!(ran.exits(0, &[&missed, &format!("at offset {first}")]), numbered(first..100));
    assert_eq!(store.run("get --topic t").ok(), numbered(first..100));
}

#[test]
fn follow_keeps_up_across_segments_and_retention() {
    let store = Store::numbered(1);
    let mut get = store.start("get --topic t --follow --max 301");
    assert_eq!(get.read_lines(1), numbered(0..1));
    let opened = MessageStore::open(&store.dir).unwrap();
    for first in (1..301).step_by(60) {
        let messages =
            (first..first + 60).map(|number| Message::new("t", format!("message {number}")));
        let puts: Vec<_> = messages.map(|message| opened.submit_message(&message)).collect();
        puts.into_iter().for_each(|put| _ = put.wait().unwrap());
        assert_eq!(get.read_lines(60), numbered(first..first + 60));
        opened.delete_before(opened.stats().log.end).unwrap();
    }
    get.finish().ok();
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let store = Store::numbered(10);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Ran::of(store.command("get --topic t").stdout(writer), b"").ok();
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_ends_an_idle_follower() {
    let store = Store::numbered(1);
    let mut get = store.start("get --topic t --follow");
    get.read_lines(1);
    get.close_output();
    get.finish().ok();
}
