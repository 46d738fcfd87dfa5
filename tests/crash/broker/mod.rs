//! The broker under crashes: at every step of the disk, a fork loses power, is opened and is drained.
//!
//! `POCKETMQ_BROKER_CRASH_POINTS` sets how many, and `POCKETMQ_CRASH_SEED` the first seed.

#[path = "../../common/caller.rs"]
mod caller;
mod fates;
mod workload;

use std::panic::catch_unwind;

use pocketmq::disk::DiskOp;

use crate::harness::setting;
use workload::Workload;

#[test]
fn no_job_is_lost_and_none_that_is_done_comes_back() {
    let wanted = setting("POCKETMQ_BROKER_CRASH_POINTS", 4000);
    let (mut seed, mut checked) = (setting("POCKETMQ_CRASH_SEED", 0), 0);
    while checked < wanted {
        let run = catch_unwind(|| Workload::run(seed, |_| false))
            .unwrap_or_else(|_| Err("panicked".into()));
        checked += run.unwrap_or_else(|error| panic!("POCKETMQ_CRASH_SEED={seed}: {error}"));
        seed += 1;
    }
    println!("{checked} crash points, up to seed {seed}");
}

#[test]
fn the_harness_notices_when_the_log_is_not_synced() {
    let failure = Workload::run(0, |call| {
        call.op == DiskOp::SyncFile && call.path.to_string_lossy().contains("commitlog")
    });
    assert!(failure.is_err_and(|error| error.contains("expected")));
}
