//! Bad input, at its exact limits.

use pocketmq::disk::SimDisk;
use pocketmq::format::SysFlag;
use pocketmq::store::PutError;
use pocketmq::{FlushMode, MAX_BATCH_BYTES, MAX_BODY_BYTES, Message, MessageStore, Refusal};

use crate::support::*;

struct Gate {
    rig: Rig,
    store: MessageStore,
}

impl Gate {
    fn new() -> Self {
        Self::on(Rig::on(SimDisk::new(0).with_sector_bytes(4096)))
    }

    fn on(rig: Rig) -> Self {
        Self { store: rig.open(), rig }
    }

    #[track_caller]
    fn accepts(&self, batch: &[Message<'_>]) {
        for receipt in self.store.put_messages(batch).unwrap() {
            assert!(self.store.get_by_position(receipt.position).unwrap().is_some());
        }
    }

    /// Checks the text, and that nothing is stored and no offset or position used.
    #[track_caller]
    fn refuses(&self, batch: &[Message<'_>], says: &[&str]) {
        let (before, files) = (self.store.stats(), self.rig.files(""));
        let mut errors = vec![
            self.store.put_messages(batch).unwrap_err(),
            self.store.submit_messages(batch).wait().unwrap_err(),
        ];
        if let [message] = batch {
            errors.push(self.store.put_message(message).unwrap_err());
        }
        for error in errors {
            assert_matches!(error, PutError::Refused(_));
            assert!(!error.may_be_stored() && !error.is_full());
            assert_says(error, &[&["not stored"], says].concat());
        }
        self.store.flush().unwrap();
        let after = self.store.stats();
        assert_eq!((after.log, after.queues), (before.log, before.queues));
        assert_eq!(self.rig.files(""), files);
        let next = bounds(&self.store).end;
        assert_eq!(put(&self.store, next).queue_offset.0, next);
    }
}

fn empty() -> Message<'static> {
    Message::new(TOPIC, "")
}

fn with_body(len: usize) -> Message<'static> {
    Message::new(TOPIC, vec![7; len])
}

#[test]
fn a_topic_name_is_never_a_path() {
    let gate = Gate::new();
    let names = [("../up", "'.'"), ("a/b", "'/'"), ("/root", "'/'"), ("a\\b", "'\\\\'")];
    let others = [("a b", "' '"), ("a\0", "'\\0'"), ("größe", "'ö'"), ("a+b", "'+'")];
    for (name, cause) in names.into_iter().chain(others).chain([("", "empty"), ("%LMQ%a", "light")])
    {
        gate.refuses(&[Message::new(name, "")], &["topic name", cause]);
    }
    gate.accepts(&[Message::new("azAZ09_-%|", ""), Message::new("%RETRY%group+topic", "")]);
}

#[test]
fn a_topic_name_has_127_bytes_or_255_for_retries_and_dead_letters() {
    let gate = Gate::new();
    for (prefix, limit) in [("", 127), ("%RETRY%", 255), ("%DLQ%", 255)] {
        let message = |len: usize| Message::new(format!("{prefix:x<len$}"), "");
        gate.accepts(&[message(limit)]);
        let cause = format!("{} bytes; the limit is {limit}", limit + 1);
        gate.refuses(&[message(limit + 1)], &[&cause]);
    }
}

#[test]
fn topics_may_differ_only_by_case_unless_the_disk_folds_it() {
    Gate::new().accepts(&[Message::new("Orders", ""), empty()]);

    let gate = Gate::on(Rig::on(SimDisk::new(0).with_case_folding()));
    put(&gate.store, 0);
    let says = ["\"Orders\"", "\"orders\"", "only by case"];
    gate.refuses(&[Message::new("Orders", "")], &says);
    gate.refuses(&[numbered(9), Message::new("Orders", "").queue(1)], &says);

    drop(gate.store);
    let gate = Gate::on(gate.rig);
    gate.refuses(&[Message::new("Orders", "")], &says);
    assert_holds(&gate.store, 0..4);
}

#[test]
fn a_spelling_that_was_only_ever_refused_blocks_no_other_after_a_reopen() {
    let rig = Rig::on(SimDisk::new(0).with_case_folding());
    let refused = rig.open().put_messages(&[Message::new("Orders", ""), empty()]);
    assert_says(refused.unwrap_err(), &["only by case"]);
    put(&rig.open(), 0);
    assert_holds(&rig.open(), [0]);
}

#[test]
fn a_queue_number_fits_a_java_int() {
    let gate = Gate::new();
    gate.accepts(&[empty().queue(i32::MAX as u32)]);
    gate.refuses(&[empty().queue(1 << 31)], &["2147483648; the limit is 2147483647"]);
}

#[test]
fn a_body_has_up_to_four_mebibytes() {
    let gate = Gate::new();
    gate.accepts(&[with_body(MAX_BODY_BYTES)]);
    gate.refuses(
        &[with_body(MAX_BODY_BYTES + 1)],
        &["body", "4194305 bytes; the limit is 4194304"],
    );
}

#[test]
fn a_batch_has_up_to_four_mebibytes_of_bodies_and_properties() {
    let gate = Gate::new();
    let batch = |total: usize| [empty().tag("t"), with_body(total - "TAGS=t;".len())];
    gate.accepts(&batch(MAX_BATCH_BYTES));
    gate.refuses(&batch(MAX_BATCH_BYTES + 1), &["batch", "4194305 bytes", "the limit is 4194304"]);
}

#[test]
fn properties_leave_room_for_the_trailer_within_a_java_short() {
    let gate = Gate::new();
    type Fill = fn(String) -> Message<'static>;
    let kinds: [(&str, Fill); 4] = [
        ("p=;", |text| empty().property("p", text)),
        ("TAGS=;", |text| empty().tag(text)),
        ("KEYS=k ;", |text| empty().key("k").key(text)),
        ("UNIQ_KEY=;", |text| empty().id(text)),
    ];
    for (frame, fill) in kinds {
        let message = |len: usize| fill("x".repeat(len - frame.len()));
        gate.accepts(&[message(32_747)]);
        gate.refuses(&[message(32_748)], &["properties", "32748 bytes; the limit is 32747"]);
    }
}

#[test]
fn a_put_fits_one_segment_with_its_blank() {
    let gate = Gate::on(Rig::new(FlushMode::Sync));
    let overhead = gate.store.put_message(&empty()).unwrap().size as usize;
    let single = |size: usize| [with_body(size - overhead)];
    let batch = |size: usize| [empty(), with_body(size - 2 * overhead)];
    let says = ["1017 bytes", "the limit is 1016", "segment"];
    gate.accepts(&single(1016));
    gate.refuses(&single(1017), &says);
    gate.accepts(&batch(1016));
    gate.refuses(&batch(1017), &says);
}

#[test]
fn no_text_may_have_a_separator() {
    let gate = Gate::new();
    for text in ["a\u{1}b", "a\u{2}"] {
        gate.refuses(&[empty().tag(text)], &["the tag", "0x01 or 0x02"]);
        gate.refuses(&[empty().id(text)], &["the id", "0x01 or 0x02"]);
        gate.refuses(&[empty().key(text)], &["key \"a\\u{", "0x01 or 0x02"]);
        gate.refuses(&[empty().property(text, "v")], &["property name", "0x01 or 0x02"]);
        gate.refuses(&[empty().property("p", text)], &["value of property \"p\"", "0x01 or 0x02"]);
    }
    gate.accepts(&[Message::new(TOPIC, "\u{1}\u{2}").property("\0\u{3}", "\0\u{3}")]);
}

#[test]
fn only_the_body_and_the_tag_may_be_empty() {
    let gate = Gate::new();
    gate.accepts(&[empty().tag("")]);
    gate.refuses(&[empty().id("")], &["the id is empty"]);
    gate.refuses(&[empty().key("k").key("")], &["key \"\" is empty"]);
    gate.refuses(&[empty().property("", "v")], &["property name \"\" is empty"]);
    gate.refuses(&[empty().property("p", "")], &["value of property \"p\" is empty"]);
}

#[test]
fn a_key_has_no_space() {
    let gate = Gate::new();
    gate.refuses(&[empty().key("two words")], &["\"two words\" contains a space"]);
    gate.accepts(&[empty().key("two\twords").tag("two words").id("two words")]);
}

#[test]
fn properties_that_the_store_writes_cannot_be_set() {
    let gate = Gate::new();
    for name in ["TAGS", "KEYS", "UNIQ_KEY", "__CRC32#"] {
        gate.refuses(&[empty().property(name, "1")], &[name, "cannot be set"]);
    }
}

#[test]
fn nothing_is_stored_at_which_java_would_cut_the_log() {
    let gate = Gate::new();
    for name in ["INNER_NUM", "INNER_BASE", "INNER_MULTI_DISPATCH", "INNER_MULTI_QUEUE_OFFSET"] {
        gate.refuses(&[empty().property(name, "1")], &[name, "RocketMQ"]);
    }
    for delay in ["soon", "1.5", " 1", "2147483648", "-2147483649"] {
        gate.refuses(&[empty().property("DELAY", delay)], &["DELAY", delay, "32-bit number"]);
    }
    gate.accepts(&["2147483647", "-2147483648"].map(|delay| empty().property("DELAY", delay)));
    gate.refuses(&[empty().sys_flag(SysFlag(SysFlag::INNER_BATCH))], &["batch queue"]);
}

#[test]
fn one_bad_message_refuses_its_whole_batch_and_is_named() {
    let gate = Gate::new();
    let batch = [numbered(7), Message::new("fresh", ""), empty().key("a b"), numbered(8)];
    gate.refuses(&batch, &["message 2 of the batch", "\"a b\""]);
    assert_matches!(
        gate.store.put_messages(&batch),
        Err(PutError::Refused(Refusal::InBatch { index: 2, .. }))
    );
    assert_holds(&gate.store, [0]);
}
