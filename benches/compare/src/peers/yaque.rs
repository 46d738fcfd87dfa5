//! The `yaque` crate: a write call per message. It keeps no checksum, index, tag or key, and never
//! syncs.

use std::path::Path;
use std::time::Duration;

use yaque::{QueueIter, SenderBuilder};

use crate::common::pairs::time;
use crate::common::workload::warm_memory;

/// With one segment and no bound, through `try_send`, which needs no executor.
pub fn append(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let mut sender = SenderBuilder::new().segment_size(2 << 30).open(dir).unwrap();
    warm_memory(count, body);
    let took = time(|| (0..count).for_each(|_| assert!(sender.try_send(body).is_ok())));
    drop(sender);
    let found = QueueIter::open(dir).unwrap().map(Result::unwrap);
    assert_eq!(found.inspect(|found| assert_eq!(found, body)).count() as u64, count);
    took
}
