use std::fs;

use crate::run::{Ran, Store, pocketmq};

#[test]
fn help_has_examples_and_the_version_is_the_crates() {
    for command in [None, Some("put"), Some("serve")] {
        let help = Ran::of(pocketmq().args(command).arg("--help"), b"").ok();
        assert!(help.contains("Examples:\n  pocketmq "), "{help}");
    }
    let version = Ran::of(pocketmq().arg("--version"), b"").ok();
    assert_eq!(version, format!("pocketmq {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = Ran::of(pocketmq().args(["completions", shell]), b"").ok();
        assert!(script.contains("salvage") && script.contains("replica-of"), "{shell}");
    }
    Ran::of(pocketmq().args(["completions", "cmd"]), b"").exits(2, &["bash"]);
}

#[test]
fn a_command_that_cannot_run_exits_2_and_creates_nothing() {
    let store = Store::new();
    for (words, phrase) in [
        ("put", "--topic"),
        ("put --format lines", "--topic"),
        ("put --topic t --format csv", "jsonl"),
        ("put --topic t --queue x", "--queue"),
        ("put --topic t --segment-size 5", "the segment size is 5"),
        ("put --topic t no-such-file.txt", "cannot read no-such-file.txt"),
        ("put --topic t .", "cannot read ."),
        ("get --topic t --offset 3", "--queue"),
        ("get --topic t", "there is no store in"),
        ("get --topic t --follow", "there is no store in"),
        ("query --topic t", "--key"),
        ("query --topic t --key k --since 2025-01-31T09:30:00", "time zone"),
        ("query --topic t --key k", "there is no store in"),
        ("stats", "there is no store in"),
        ("serve --listen 127.0.0.1:0 --segment-size 5", "the segment size is 5"),
    ] {
        assert_eq!(store.feed(words, "line\n").exits(2, &[phrase]), "", "{words}");
        assert!(!store.dir.exists(), "{words}");
    }
}

#[test]
fn a_file_in_place_of_the_directory_is_left_alone() {
    let store = Store::new();
    fs::write(&store.dir, "my notes").unwrap();
    for words in ["put --topic t", "get --topic t", "stats"] {
        store.feed(words, "line\n").exits(2, &["my store"]);
    }
    assert_eq!(fs::read_to_string(&store.dir).unwrap(), "my notes");
}

#[test]
fn diagnostics_escape_control_characters() {
    let ran = Ran::of(pocketmq().args(["stats", "no\x1b[2Jstore"]), b"");
    assert!(!ran.stderr.contains('\x1b'));
    ran.exits(2, &[r"no\x1b[2Jstore"]);
}
