//! The `commitlog` crate: a write call, a CRC-32C and an index entry per message. It keeps no tag
//! or key, and never syncs.

use std::path::Path;
use std::time::Duration;

use commitlog::message::{MessageBuf, MessageSet};
use commitlog::{CommitLog, LogOptions, ReadLimit};

use crate::common::pairs::time;
use crate::common::workload::warm_memory;

/// Sized so that it neither rolls a segment nor grows its index within `count` messages.
pub fn open(dir: &Path, count: u64) -> CommitLog {
    let mut options = LogOptions::new(dir);
    options.segment_max_bytes(2 << 30).index_max_items(count as usize + 1);
    CommitLog::new(options).unwrap()
}

/// Reuses a buffer, which `append_msg` would allocate for each message.
pub struct Writer {
    log: CommitLog,
    buffer: MessageBuf,
}

impl Writer {
    pub fn new(dir: &Path, count: u64) -> Self {
        Self { log: open(dir, count), buffer: MessageBuf::default() }
    }

    #[inline]
    pub fn append(&mut self, body: &[u8]) {
        self.buffer.clear();
        self.buffer.push(body).unwrap();
        self.log.append(&mut self.buffer).unwrap();
    }

    pub fn assert_holds(&self, count: u64, body: &[u8]) {
        let mut same = 0;
        read(&self.log, 64 << 10, |found| same += u64::from(found == body));
        assert_eq!((same, self.log.next_offset()), (count, count));
    }
}

pub fn append(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let mut writer = Writer::new(dir, count);
    warm_memory(count, body);
    let took = time(|| (0..count).for_each(|_| writer.append(body)));
    writer.assert_holds(count, body);
    took
}

/// Shows `visit` every body. `CommitLog::read` checks the CRCs.
pub fn read(log: &CommitLog, bytes_per_read: usize, mut visit: impl FnMut(&[u8])) {
    let mut offset = 0;
    while offset < log.next_offset() {
        let messages = log.read(offset, ReadLimit::max_bytes(bytes_per_read)).unwrap();
        assert!(!messages.is_empty());
        messages.iter().for_each(|message| visit(message.payload()));
        offset += messages.len() as u64;
    }
}
