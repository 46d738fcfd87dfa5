//! A broker's directory in version 1 of the format, with every kind of state change in its log.
//!
//! Every later release must read it. `POCKETMQ_WRITE_FIXTURE=1` writes it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::rig::*;
use crate::tree::files_under;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/broker")
}

fn rig() -> Rig {
    let geometry =
        Geometry { segment_bytes: 8192, queue_entries: 32, index_slots: 5, index_entries: 64 };
    Rig::with(
        |store| store.geometry(geometry),
        |broker| broker.keep_consumed(std::time::Duration::ZERO),
    )
}

/// One of each, and the bodies start with `era`.
fn leave_work(rig: &Rig, era: &str) {
    let named = |what: &str| Message::new("orders", format!("{era} {what}"));
    let once = PopRequest { max_attempts: Some(1), ..workers() };
    for what in ["dead", "discarded"] {
        rig.send(named(what));
        rig.change(&once, &rig.pop(&once).remove(0).lease, SECOND, true).unwrap();
    }
    let position = rig.dead_letters("workers", "orders").pop().unwrap().position();
    rig.run(Request::Discard {
        group: "workers".into(),
        topic: "orders".into(),
        position,
        id: None,
    });
    rig.send(named("level").delay_level(18));
    rig.send(named("timer").delay(DAY));
    rig.send(named("half").property("TRAN_MSG", "true"));
    rig.end(&rig.send(half("orders", "rolled back")), TransactionState::Rollback).unwrap();
    rig.send(Message::new("deleted", "hidden"));
    rig.run(Request::DeleteTopic { topic: "deleted".into() });
    rig.run(Request::UpdateGroup(GroupConfig::new("gone")));
    rig.run(Request::DeleteGroup { group: "gone".into() });
    rig.run(Request::PutSetting {
        namespace: "eras".into(),
        key: era.into(),
        value: "over".into(),
    });
}

fn write_anew() -> Rig {
    let rig = rig();
    leave_work(&rig, "old");
    for _ in 0..12 {
        rig.send(Message::new("orders", [b'x'; 2000].as_slice()));
    }
    rig.drain(&workers());
    rig.advance(2 * SECOND);
    assert!(rig.log().start > LogPosition(0), "the old era is in a snapshot");
    leave_work(&rig, "new");
    for text in ["on lease", "acked", "unread"] {
        rig.send(Message::new("orders", text));
    }
    rig.ack(&workers(), &rig.pop(&PopRequest { max: 2, ..workers() }).remove(1).lease).unwrap();
    rig.commit("readers", "orders", 1, 0);
    rig.heartbeat("reader", &[("readers", "orders")]);
    rig.call::<Vec<(MessageQueue, QueueOffset)>>(Request::ResetOffset {
        group: "readers".into(),
        topic: "orders".into(),
        queue: Some(1),
        target: ResetTarget::End,
    });
    rig.broker.close().unwrap();
    rig
}

#[test]
fn it_opens_with_all_its_work() {
    if std::env::var_os("POCKETMQ_WRITE_FIXTURE").is_some() {
        let (disk, _) = (write_anew().disk, fs::remove_dir_all(fixture()));
        for file in disk.files().into_iter().filter(|file| !file.ends_with("pocketmq.reserve")) {
            let path = fixture()
                .join(file.iter().skip_while(|part| *part != DIR).skip(1).collect::<PathBuf>());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, disk.read_file(&file).unwrap()).unwrap();
        }
    }
    let (mut rig, disk) = (rig(), SimDisk::new(0));
    for file in files_under(&fixture()) {
        disk.write_file(
            Path::new(DIR).join(file.strip_prefix(fixture()).unwrap()),
            &fs::read(&file).unwrap(),
        )
        .unwrap();
    }
    rig.options = rig.options.clone().store(rig.store_options.clone().disk(disk));
    rig.reopen();
    assert!(
        !rig.broker.report().needs_attention() && rig.broker.report().adopted_topics.is_empty()
    );
    assert_eq!(
        (rig.counts("workers", "orders"), rig.committed("readers", "orders", 1)),
        ([1, 1, 4, 2], Some(0))
    );
    assert_eq!(bodies(&rig.dead_letters("workers", "orders")), ["old dead", "new dead"]);
    assert_eq!(
        rig.call::<Vec<GroupConfig>>(Request::GroupList),
        ["readers", "workers"].map(GroupConfig::new)
    );
    assert_eq!(
        rig.call::<String>(Request::Setting { namespace: "eras".into(), key: "old".into() }),
        "over"
    );

    let told: Pulled = rig.call(Request::Pull(pull("readers", "orders", 1, 0)));
    assert_eq!(told.status, PullStatus::OffsetMoved);

    rig.heartbeat("a", &[]);
    rig.advance(10 * SECOND);
    for check in rig.take_checks() {
        let (group, position, state) =
            ("producers".into(), check.position, TransactionState::Commit);
        let (topic, id, queue_offset) = (String::new(), String::new(), Some(check.queue_offset));
        rig.run(Request::EndTransaction(EndTransaction {
            group,
            topic,
            position,
            queue_offset,
            id,
            state,
            from_check: true,
        }));
    }
    rig.advance(2 * DAY);
    let got: Vec<_> = rig
        .drain(&workers())
        .into_iter()
        .map(|(text, attempt)| format!("{text} {attempt}"))
        .collect();
    let wanted = [
        "on lease 2",
        "unread 1",
        "old half 1",
        "new half 1",
        "old level 1",
        "new level 1",
        "old timer 1",
        "new timer 1",
    ];
    assert_eq!(got, wanted);
}
