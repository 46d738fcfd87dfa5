//! What the benchmarks share, those in the `compare` package included.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod pairs;
pub mod workload;
