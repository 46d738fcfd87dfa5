//! Random sequences of operations. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try others, or more.

use std::path::{Path, PathBuf};
use std::{env, fs};

use pocketmq::disk::Disk;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tempfile::TempDir;

use crate::harness::{Medium, Op, Setup, Stop, run};
use crate::strategy;

const SEED: u64 = 1;

fn for_random_runs(async_flush: bool, mapped: bool, cases: u32, test: fn(Setup, &[Op])) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(SEED + u64::from(async_flush) * 2 + u64::from(mapped));
    }
    let seed = config.rng_seed;
    let runs = (strategy::setup(async_flush, mapped), strategy::ops());
    let outcome = TestRunner::new(config).run(&runs, |(setup, ops)| {
        test(setup, &ops);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("with seed {seed}: {failure}"));
}

fn on_sim_disk(setup: Setup, ops: &[Op]) {
    run(setup, &setup.sim_disk(), ops);
}

fn on_real_disk(setup: Setup, ops: &[Op]) {
    run(setup, &tempfile::tempdir().unwrap(), ops);
}

#[test]
fn sync_flush() {
    for_random_runs(false, true, 150, on_sim_disk);
}

#[test]
fn sync_flush_without_mapped_writes() {
    for_random_runs(false, false, 50, on_sim_disk);
}

#[test]
fn async_flush() {
    for_random_runs(true, true, 150, on_sim_disk);
}

#[test]
fn async_flush_without_mapped_writes() {
    for_random_runs(true, false, 100, on_sim_disk);
}

#[test]
fn sync_flush_on_the_real_disk() {
    for_random_runs(false, true, 3, on_real_disk);
}

#[test]
fn async_flush_on_the_real_disk() {
    for_random_runs(true, true, 3, on_real_disk);
}

impl Medium for TempDir {
    fn disk(&self) -> Disk {
        Disk::real()
    }

    fn root(&self) -> PathBuf {
        self.path().into()
    }

    fn files_under(&self, dir: &Path) -> Vec<PathBuf> {
        crate::tree::files_under(dir)
    }

    fn delete(&self, path: &Path) {
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    fn crash(&self, _: Stop) -> bool {
        false
    }
}
