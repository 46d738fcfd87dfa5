//! A small store on a simulated disk, and ways to damage it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use pocketmq::disk::SimDisk;
use pocketmq::format::{IndexHeader, QueueEntry};
use pocketmq::inspect::{self, Fault, Inspector, Item, VerifyReport};
use pocketmq::store::LastStop;
use pocketmq::{
    Filter, Geometry, LogPosition, ManualClock, Message, MessageStore, QueueOffset, StoreOptions,
    StoredMessage, Timestamp,
};

pub const SMALL: Geometry =
    Geometry { segment_bytes: 4096, queue_entries: 16, index_slots: 8, index_entries: 50 };

pub struct Bench {
    pub disk: SimDisk,
    pub clock: ManualClock,
    pub geometry: Geometry,
}

/// Message `n` of a plain workload, in one of two queues of `orders`.
pub fn order(n: usize) -> Message<'static> {
    Message::new("orders", format!("order number {n}"))
        .queue(n as u32 % 2)
        .tag("paid")
        .key(format!("key-{n}"))
        .id(format!("ID{n}"))
}

impl Bench {
    pub fn new(geometry: Geometry) -> Self {
        Self {
            disk: SimDisk::new(1),
            clock: ManualClock::new(Timestamp(1_700_000_000_000)),
            geometry,
        }
    }

    /// A closed store with these messages, and their records.
    pub fn holding<'a>(
        geometry: Geometry,
        messages: impl IntoIterator<Item = Message<'a>>,
    ) -> (Self, Vec<StoredMessage>) {
        let bench = Self::new(geometry);
        let store = bench.open();
        let stored = messages.into_iter().map(|message| put(&store, &message)).collect();
        store.close().unwrap();
        (bench, stored)
    }

    pub fn orders(count: usize) -> (Self, Vec<StoredMessage>) {
        Self::holding(SMALL, (0..count).map(order))
    }

    /// A copy of the disk, to damage.
    pub fn fork(&self) -> Self {
        Self { disk: self.disk.fork(2), ..Self::new(self.geometry) }
    }

    pub fn options(&self) -> StoreOptions {
        StoreOptions::new().disk(&self.disk).clock(self.clock.clone())
    }

    pub fn open(&self) -> MessageStore {
        self.options().geometry(self.geometry).open("store").unwrap()
    }

    pub fn inspect(&self, path: impl AsRef<Path>) -> Inspector {
        inspect::open_on(&self.disk, path).unwrap()
    }

    pub fn verify(&self) -> VerifyReport {
        self.inspect("store").verify().unwrap()
    }

    #[track_caller]
    pub fn assert_clean(&self, path: &str) -> VerifyReport {
        let report = self.inspect(path).verify().unwrap();
        assert!(report.is_clean(), "{report}");
        report
    }

    #[track_caller]
    pub fn only_fault(&self) -> Fault {
        let report = self.verify();
        assert_eq!(report.faults.len(), 1, "{report}");
        report.faults[0].clone()
    }

    /// The records and the damaged stretches that a scan finds.
    pub fn scan(&self, path: &str) -> (Vec<StoredMessage>, Vec<Range<LogPosition>>) {
        let (mut records, mut damage) = (Vec::new(), Vec::new());
        for item in self.inspect(path).scan() {
            match item.unwrap() {
                Item::Record(record) => records.push(record),
                Item::Damage(unreadable) => damage.push(unreadable.range),
            }
        }
        (records, damage)
    }

    /// The file and byte of a log position.
    pub fn in_log(&self, position: LogPosition) -> (PathBuf, u64) {
        let start = self.geometry.segment_start(position);
        (format!("store/commitlog/{:020}", start.0).into(), position - start)
    }

    /// The file and byte of an entry of `orders`.
    pub fn in_queue(&self, queue: u32, offset: u64) -> (PathBuf, u64) {
        let (first, byte) = self.geometry.queue_place(QueueOffset(offset));
        let name = first.0 * QueueEntry::LEN as u64;
        (format!("store/consumequeue/orders/{queue}/{name:020}").into(), byte)
    }

    pub fn index_files(&self) -> Vec<PathBuf> {
        self.disk.files().into_iter().filter(|path| path.starts_with("store/index")).collect()
    }

    pub fn index_header(&self, file: &Path) -> IndexHeader {
        IndexHeader::decode(&self.disk.read_file(file).unwrap()).unwrap()
    }

    pub fn edit(&self, file: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.disk.read_file(&file).unwrap();
        change(&mut bytes);
        self.disk.write_file(file, &bytes).unwrap();
    }

    /// Flips a bit, counted from the byte at `place`.
    pub fn flip(&self, (file, byte): (PathBuf, u64), bit: u64) {
        self.edit(file, |bytes| bytes[(byte + bit / 8) as usize] ^= 0x80 >> (bit % 8));
    }

    pub fn zero(&self, (file, byte): (PathBuf, u64), len: u64) {
        self.edit(file, |bytes| bytes[byte as usize..][..len as usize].fill(0));
    }

    /// Checks that the store at `path` is clean and closed, and that offsets and keys lead to
    /// exactly `expected`. Returns it, open.
    #[track_caller]
    pub fn assert_holds(&self, path: &str, expected: &[StoredMessage]) -> MessageStore {
        self.assert_clean(path);
        let store = self.options().open(path).unwrap();
        let report = store.recovery_report();
        assert!(report.last_stop == LastStop::Clean && report.rebuilt.is_none(), "{report}");
        let queued = expected.iter().filter(|message| message.sys_flag().is_queued());
        assert_eq!(read_all(&store), queued.cloned().collect::<Vec<_>>());
        for message in expected {
            for key in message.indexed_keys() {
                let mut found = store.query_by_key(message.topic(), key);
                assert!(found.any(|found| found.unwrap() == *message), "{key}");
            }
        }
        store
    }
}

pub fn put(store: &MessageStore, message: &Message<'_>) -> StoredMessage {
    let position = store.put_message(message).unwrap().position;
    store.get_by_position(position).unwrap().unwrap().detached()
}

/// Every message of every queue, in log order.
pub fn read_all(store: &MessageStore) -> Vec<StoredMessage> {
    let mut all = Vec::new();
    for queue in store.stats().queues {
        let mut offset = queue.bounds.start;
        while offset < queue.bounds.end {
            let got =
                store.get_message(&queue.topic, queue.queue, offset, 500, &Filter::ALL).unwrap();
            all.extend(got.messages.iter().map(StoredMessage::detached));
            offset = got.next_offset;
        }
    }
    all.sort_by_key(StoredMessage::position);
    all
}

/// The records that have no byte in `range`.
pub fn outside(records: &[StoredMessage], range: &Range<LogPosition>) -> Vec<StoredMessage> {
    let is_apart =
        |record: &&StoredMessage| record.end() <= range.start || record.position() >= range.end;
    records.iter().filter(is_apart).cloned().collect()
}

pub fn span(record: &StoredMessage) -> Range<LogPosition> {
    record.position()..record.end()
}

/// The topic, queue and offset of each message that a report says is lost, in order.
pub fn lost(report: &VerifyReport) -> Vec<(String, u32, u64)> {
    let each = report.lost().flat_map(|run| {
        (run.offsets.start.0..run.offsets.end.0)
            .map(|offset| (run.topic.clone(), run.queue, offset))
    });
    sorted(each)
}

/// The same for the records that have a byte in `range`.
pub fn places_within(
    records: &[StoredMessage],
    range: &Range<LogPosition>,
) -> Vec<(String, u32, u64)> {
    let within =
        records.iter().filter(|record| record.end() > range.start && record.position() < range.end);
    let queued = within.filter(|record| record.sys_flag().is_queued());
    sorted(queued.map(|record| (record.topic().into(), record.queue(), record.queue_offset().0)))
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items
}

/// A simulated disk with a copy of a store that Apache RocketMQ wrote.
pub fn java_fixture(name: &str) -> Bench {
    let bench = Bench::new(SMALL);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    for file in crate::tree::files_under(&root.join("store")) {
        let bytes = std::fs::read(&file).unwrap();
        bench.disk.write_file(file.strip_prefix(&root).unwrap(), &bytes).unwrap();
    }
    bench
}

pub const JAVA_FIXTURES: [&str; 2] = ["java-4.9", "java-5"];
