//! `verify`, `dump`, `explain`, `salvage` and `backup`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::run::{Ran, Store, json_lines, numbered};

fn copy(command: &str, from: &Store, to: &Store, flags: &[&str]) -> Ran {
    Ran::of(from.command(command).arg("--out").arg(&to.dir).args(flags), b"")
}

fn position_of(store: &Store, offset: u64) -> u64 {
    let found =
        store.run(&format!("get --topic t --queue 0 --offset {offset} --max 1 --json")).json();
    found[0]["position"].as_u64().unwrap()
}

/// A hundred messages, of which number 42 is damaged, and that one's position.
fn damaged() -> (Store, u64) {
    let store = Store::numbered(100);
    let position = position_of(&store, 42);
    store.spoil("message 42");
    (store, position)
}

/// Ten messages, of which five are in the state file and number 7 is incomplete.
fn torn() -> Store {
    let store = Store::numbered(5);
    let state = store.dir.join("pocketmq.state");
    let mut before = pocketmq::internals::StoreState::decode(&fs::read(&state).unwrap()).unwrap();
    store.feed("put --topic t --key k", numbered(5..10)).ok();
    before.closed = false;
    fs::write(state, before.encode()).unwrap();
    store.spoil("message 7");
    store
}

fn all_but_42() -> String {
    numbered((0..100).filter(|&number| number != 42))
}

#[test]
fn verify_passes_a_whole_store_and_rocketmq_s() {
    let store = Store::numbered(100);
    let output = store.run("verify").ok();
    assert!(output.starts_with("checked 100 records, 100 queue entries and "), "{output}");
    assert!(output.ends_with(": no faults\n"), "{output}");
    for name in ["java-4.9", "java-5"] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
        let lines = Store::copy_of(&fixture.join("store")).run("verify --json").json();
        assert_eq!(lines.last().unwrap()["clean"], true);
    }
}

#[test]
fn verify_names_the_place_and_the_message() {
    let (store, position) = damaged();
    let (segment, byte) = (format!("commitlog/{:020}", position / 4096 * 4096), position % 4096);
    let output = store.run("verify").exits(1, &["pocketmq salvage"]);
    assert!(
        output.starts_with(&format!("{segment} at byte {byte}: body CRC mismatch")),
        "{output}"
    );
    assert!(
        output.contains("(t/0, offset 42") && output.contains("57 good records follow"),
        "{output}"
    );

    let lines = json_lines(&store.run("verify --json").exits(1, &[]));
    let [fault, summary] = &lines[..] else { panic!("{lines:?}") };
    let told = ["kind", "remedy", "file", "byte", "position"].map(|name| fault[name].clone());
    assert_eq!(json!(told), json!(["unreadable", "lost", segment, byte, position]));
    assert_eq!(fault["messages"][0]["offset"], 42);
    assert_eq!((&summary["clean"], &summary["lost_messages"]), (&json!(false), &json!(1)));
}

#[test]
fn both_repairs_that_verify_advises_work() {
    let store = Store::numbered(100);
    fs::remove_file(store.dir.join("consumequeue/t/0/00000000000000000320")).unwrap();
    let output = store.run("verify").exits(1, &["salvage", "delete consumequeue/ and index/"]);
    assert!(
        output.contains("16 entries missing (t/0, offsets 16 to 31); can be rebuilt without loss")
    );
    let copy = Store::new();
    Ran::of(store.command("salvage --out").arg(&copy.dir), b"").ok();
    copy.run("verify").ok();
    assert_eq!(copy.run("get --topic t").ok().lines().count(), 100);

    for folder in ["consumequeue", "index"] {
        fs::remove_dir_all(store.dir.join(folder)).unwrap();
    }
    store.feed("put --topic t", "one more").exits(0, &[]);
    store.run("verify").ok();
}

#[test]
fn a_torn_tail_is_shown_but_is_no_fault() {
    let store = torn();
    assert!(store.run("verify").ok().contains("note: the log ends in a torn tail"));
    let table = store.run("dump").exits(0, &["torn tail", "--torn-tail lists them"]);
    assert_eq!(table.lines().count(), 1 + 7);
    let all = json_lines(&store.run("dump --torn-tail --json").exits(0, &["torn tail"]));
    assert_eq!(
        all.iter().map(|message| &message["offset"]).collect::<Vec<_>>(),
        [0, 1, 2, 3, 4, 5, 6, 8, 9]
    );

    let output = copy("salvage", &store, &Store::new(), &[]).exits(1, &[]);
    assert!(output.contains("left out 2 whole records in the torn tail"), "{output}");
    copy("backup", &store, &Store::new(), &[]).ok();
}

#[test]
fn dump_filters_and_prints_what_get_does() {
    let store = Store::numbered(3);
    store.feed("put --topic orders --queue 2 --tag paid --key o-1", "first\nsecond").ok();
    let bodies = |flags: &str| -> Vec<Value> {
        let messages = store.run(&format!("dump --json {flags}")).json();
        messages.iter().map(|message| message["body"].clone()).collect()
    };
    for flags in ["--topic orders", "--queue 2", "--key o-1", "--tag paid||sent"] {
        assert_eq!(bodies(flags), ["first", "second"], "{flags}");
    }
    assert_eq!(bodies("--max 2 --since 0"), ["message 0", "message 1"]);
    assert!(bodies("--until 5").is_empty() && bodies("--topic t --key o-1").is_empty());
    assert_eq!(store.run("dump --topic t --json").ok(), store.run("get --topic t --json").ok());
}

#[test]
fn dump_goes_on_past_damage_in_a_store_a_folder_or_a_segment() {
    let (mut store, position) = damaged();
    let place = format!("(positions {position} to ");
    assert_eq!(store.run("dump").exits(1, &["body CRC mismatch", &place]).lines().count(), 1 + 99);
    store.dir.push("commitlog");
    assert_eq!(store.run("dump --json").exits(1, &[&place]).lines().count(), 99);
    store.dir.push(format!("{:020}", position / 4096 * 4096));
    let table = store.run("dump").exits(1, &[&place]);
    assert!(table.contains("message 43") && !table.contains("message 99"), "{table}");
}

#[test]
fn tables_escape_control_bytes() {
    let store = Store::new();
    let text = "a\u{1b}[2J\r\nb";
    let message = json!({"topic": "t", "tag": text, "keys": [text], "id": text, "body": text});
    store.feed("put --format jsonl", message.to_string()).ok();
    let mut outputs = vec![store.run("dump").ok(), store.run("explain --at 0").ok()];
    store.spoil("[2J");
    outputs.push(store.run("verify").exits(1, &[]));
    for output in outputs {
        assert!(output.contains(r"[2J\r\nb"), "{output}");
        assert!(!output.contains(|c: char| c.is_control() && c != '\n'), "{output:?}");
    }
}

#[test]
fn explain_shows_fields_beside_bytes() {
    let (store, position) = damaged();
    let whole = store.run("explain --at 5").ok();
    assert!(
        whole.starts_with("position 0, commitlog/00000000000000000000 at byte 0: a valid record")
    );
    let marked = whole.lines().find(|line| line.starts_with('>')).unwrap();
    assert_eq!(
        marked.split_whitespace().collect::<Vec<_>>().join(" "),
        "> 4 magic da a3 20 a7 version 1 [ok]"
    );

    assert!(
        store
            .run(&format!("explain --at {position}"))
            .exits(1, &[])
            .contains("[WRONG: the body gives")
    );
    let found =
        &json_lines(&store.run(&format!("explain --at {position} --json")).exits(1, &[]))[0];
    assert_eq!(
        (&found["subject"], &found["fields"][2]["ok"]),
        (&json!("unreadable"), &json!(false))
    );
    assert!(store.run("explain --at 4095").ok().contains("the blank that ends a segment"));
    store.run("explain --at 999999").exits(1, &["the log ends at position"]);
}

#[test]
fn salvage_keeps_the_rest_and_lists_the_loss() {
    let ((store, _), fixed) = (damaged(), Store::new());
    let (before, report) = (store.bytes(), fixed.scratch.path().join("lost.json"));
    let output =
        copy("salvage", &store, &fixed, &["--report", report.to_str().unwrap()]).exits(1, &[]);
    assert!(
        output.contains("copied 99 records to ") && output.ends_with("; lost 1 message\n"),
        "{output}"
    );
    assert_eq!(store.bytes(), before);

    let report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    let lost = ["topic", "queue", "offset", "count"].map(|name| report["lost"][0][name].clone());
    assert_eq!(json!(lost), json!(["t", 0, 42, 1]));
    assert!(fixed.run("verify").ok().contains("earlier salvage"));
    assert_eq!(fixed.run("get --topic t").ok(), all_but_42());
    assert_eq!(fixed.run("query --topic t --key k").ok(), all_but_42());
    assert_eq!(fixed.run("dump --json").exits(0, &["an earlier salvage lost"]).lines().count(), 99);
    copy("salvage", &fixed, &Store::new(), &[]).ok();
}

#[test]
fn backup_copies_a_store_that_is_open_and_never_hides_damage() {
    let (store, out) = (Store::new(), Store::new());
    let mut writer = store.start("put --topic t --json");
    writer.write(&numbered(0..50));
    writer.read_lines(50);
    let lines = copy("backup", &store, &out, &["--json"]).json();
    assert_eq!(
        (&lines.last().unwrap()["type"], &lines.last().unwrap()["records"]),
        (&json!("copy"), &json!(50))
    );
    assert_eq!(out.run("get --topic t").ok(), numbered(0..50));

    let out = Store::new();
    assert!(copy("backup", &damaged().0, &out, &[]).exits(1, &[]).contains("lost 1 message"));
    assert_eq!(out.run("get --topic t").ok(), all_but_42());
}

#[test]
fn what_cannot_run_says_why_and_writes_nothing() {
    let (store, out) = (Store::numbered(3), Store::new());
    for words in ["verify", "dump", "explain --at 0"] {
        out.run(words).exits(2, &["there is no store"]);
    }
    let before = store.bytes();
    let inside = Store { dir: store.dir.join("copy"), ..Store::new() };
    for command in ["salvage", "backup"] {
        copy(command, &store, &Store::numbered(1), &[]).exits(2, &["is not empty"]);
        copy(command, &store, &inside, &[]).exits(2, &["lies inside"]);
    }
    let reports = [
        (store.dir.join("lock"), "exists already"),
        (store.dir.join("lost.json"), "inside the source"),
        (out.dir.join("no/such/folder"), "cannot write the report"),
    ];
    for (report, why) in reports {
        copy("salvage", &store, &out, &["--report", report.to_str().unwrap()]).exits(2, &[why]);
    }
    assert!(store.bytes() == before && !out.dir.exists());
}
