//! A leader and its follower, of which one is destroyed at every step.
//!
//! The follower's disk is forked at each call that changes either disk, and after each put. Each
//! fork loses power. It must then hold every put that had been acknowledged as replicated when it
//! is promoted, and catch up with the leader when it is not. Now and then the life itself goes on
//! from a follower that has lost power.

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use pocketmq::disk::{DiskFault, DiskOp, SimDisk};
use pocketmq::replication::Follower;
use pocketmq::store::PutStatus;
use pocketmq::{FlushMode, LogPosition, ManualClock, MessageStore, StoreOptions, Timestamp};

use crate::crash_point::{text, verify};
use crate::expected::{Checked, Crash, Expected, Promised, QUEUES, SHARED_KEYS, Sent, ensure};
use crate::harness::{setting, small_geometry};
use crate::workload::{DIR, Omission};

const OPERATIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(120);

/// Forks the follower's disk, and notes how many puts had been acknowledged by then.
#[derive(Clone)]
struct Recorder {
    disk: SimDisk,
    replicated: Arc<AtomicUsize>,
    forks: Arc<Mutex<Vec<(usize, SimDisk)>>>,
}

impl Recorder {
    fn record(&self) {
        let point = (self.replicated.load(SeqCst), self.disk.fork(0));
        self.forks.lock().unwrap().push(point);
    }

    fn watch(&self, disk: &SimDisk, omission: Omission) {
        let recorder = self.clone();
        disk.intercept(move |call| {
            recorder.record();
            omission(&call).then_some(DiskFault::Ignore)
        });
    }
}

struct Pair {
    rng: Rng,
    clock: ManualClock,
    options: StoreOptions,
    leader: MessageStore,
    recorder: Recorder,
    expected: Expected,
    crash_points: u64,
}

impl Pair {
    /// Returns the number of crash points that were checked.
    fn run(seed: u64, omission: Omission) -> Checked<u64> {
        let mut rng = Rng::with_seed(seed);
        let geometry = small_geometry(&mut rng);
        let clock = ManualClock::new(Timestamp(1_700_000_000_000));
        let options = StoreOptions::new().geometry(geometry).clock(&clock);
        let mode = if rng.bool() { FlushMode::Sync } else { FlushMode::Async };
        let (leader_disk, sector_bytes) = (SimDisk::new(seed), [16, 64, 512][rng.usize(..3)]);
        let leading = options.clone().disk(&leader_disk).flush_mode(mode);
        let leader = leading.wait_for_replicas(1, PATIENCE).open(DIR).map_err(text)?;
        let (replicated, forks, expected, crash_points) = Default::default();
        let disk = SimDisk::new(seed).with_sector_bytes(sector_bytes);
        let recorder = Recorder { disk, replicated, forks };
        let mut pair = Self { rng, clock, options, leader, recorder, expected, crash_points };

        // The follower may come late, to a log whose start has expired.
        for _ in 0..pair.rng.usize(..8) {
            pair.put(PutStatus::ReplicaNotAvailable)?;
        }
        pair.delete_some()?;
        pair.recorder.watch(&leader_disk, |_| false);
        pair.recorder.watch(&pair.recorder.disk, omission);
        let outcome = pair.live();
        // The interceptors hold the disk.
        [&leader_disk, &pair.recorder.disk].iter().for_each(|disk| disk.intercept(|_| None));
        outcome.map(|()| pair.crash_points)
    }

    fn live(&mut self) -> Checked {
        let mut follower = self.follow(&self.recorder.disk)?;
        self.check_forks()?;
        for _ in 0..OPERATIONS {
            match self.rng.u8(..10) {
                0..6 => self.put(PutStatus::Ok)?,
                6 => self.clock.advance(Duration::from_secs(1)),
                7 => self.delete_some()?,
                _ => {
                    self.recorder.disk.cut_power();
                    drop(follower);
                    follower = self.follow(&self.recorder.disk)?;
                }
            }
            self.check_forks()?;
        }
        Ok(())
    }

    fn check_forks(&mut self) -> Checked {
        let forks = mem::take(&mut *self.recorder.forks.lock().unwrap());
        forks.into_iter().try_for_each(|(replicated, fork)| self.check(replicated, &fork))
    }

    /// Returns once it has caught up.
    fn follow(&self, disk: &SimDisk) -> Checked<Follower> {
        let follower = self.options.clone().disk(disk).follow(&self.leader, DIR).map_err(text)?;
        let arrived =
            follower.wait_for(self.leader.stats().log.end).wait(PATIENCE).map_err(text)?;
        ensure!(arrived, "{follower:?} did not catch up");
        Ok(follower)
    }

    fn put(&mut self, status: PutStatus) -> Checked {
        let sent = &mut self.expected.sent;
        let first = sent.len();
        sent.extend((first..first + self.rng.usize(1..4)).map(|number| Sent {
            queue: QUEUES[self.rng.usize(..QUEUES.len())],
            name: format!("m{number:04}"),
            shared_key: SHARED_KEYS[self.rng.usize(..SHARED_KEYS.len())],
            padding: self.rng.usize(..50),
        }));
        let batch = Vec::from_iter(sent[first..].iter().map(Sent::message));
        let receipts = self.leader.put_messages(&batch).map_err(text)?;
        ensure!(receipts.iter().all(|receipt| receipt.status == status), "{receipts:?}");
        if status == PutStatus::Ok {
            self.recorder.replicated.store(sent.len(), SeqCst);
            self.recorder.record();
        }
        Ok(())
    }

    fn delete_some(&mut self) -> Checked {
        let floor = LogPosition(self.rng.u64(..=self.leader.stats().log.end.0));
        self.expected.floor = self.leader.delete_before(floor).map_err(text)?;
        Ok(())
    }

    fn check(&mut self, replicated: usize, fork: &SimDisk) -> Checked {
        self.crash_points += 1;
        let disk = fork.fork(self.rng.u64(..));
        disk.cut_power();
        if self.crash_points.is_multiple_of(4) {
            verify(&disk)?;
            let resumed = disk.fork(0);
            self.follow(&resumed)?.close().map_err(text)?;
            self.promote(&resumed, self.expected.sent.len())?;
        }
        self.promote(&disk, replicated)
    }

    /// Checks that a leader opened on `disk` has the first `count` messages, and no wrong one.
    fn promote(&self, disk: &SimDisk, count: usize) -> Checked {
        let store = self.options.clone().disk(disk).open(DIR).map_err(text)?;
        let promised = Promised { power_cut: count, process_kill: count };
        let expected = Expected { promised, ..self.expected.clone() };
        let checked = expected.check(disk, &store, Crash::PowerCut);
        checked.map(drop).map_err(|error| format!("crash point {}: {error}", self.crash_points))
    }
}

#[test]
fn every_put_acknowledged_as_replicated_is_on_the_promoted_follower() {
    let (wanted, mut checked) = (setting("POCKETMQ_CRASH_POINTS", 20_000) / 10, 0);
    for seed in setting("POCKETMQ_CRASH_SEED", 0).. {
        checked += Pair::run(seed, |_| false)
            .unwrap_or_else(|error| panic!("POCKETMQ_CRASH_SEED={seed}: {error}"));
        if checked >= wanted {
            return println!("{checked} crash points");
        }
    }
}

#[test]
fn a_follower_that_acknowledges_without_syncing_is_noticed() {
    let omission: Omission =
        |call| call.op == DiskOp::SyncFile && call.path.starts_with(format!("{DIR}/commitlog"));
    let failure = (0..20).find_map(|seed| Pair::run(seed, omission).err());
    println!("{}", failure.expect("the harness did not notice"));
}
