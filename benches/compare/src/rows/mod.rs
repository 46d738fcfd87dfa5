//! What is measured.

pub mod append;
mod durable;
mod footprint;
pub mod job_queue;
mod latency;
mod query;
mod read;
pub mod tenfold;

use anyhow::Result;

use crate::lab::Lab;
use crate::line::Line;

type Run = fn(&Lab) -> Result<Vec<Line>>;

pub struct Row {
    pub name: &'static str,
    /// For the manual's main table.
    pub work: Option<&'static str>,
    /// The ratio that pocketmq means to reach.
    pub target: Option<f64>,
    /// Unless the user says otherwise. All rows together must fit in ten minutes.
    pub pairs: usize,
    /// An error says why it cannot run here. A failed check panics.
    pub run: Run,
}

pub const ROWS: &[Row] = &[
    goal("append_128", "Async, 128 B, one writer", 4.0, append::small).quick(),
    goal("append_1k", "Async, 1 KiB, one writer", 3.0, append::large),
    goal("append_java", "Async, 128 B, one writer", 5.0, append::java),
    goal("append_limit", "Async, 1 KiB, batches of 64", 0.5, append::limit),
    goal("durable_1", "Synced, one writer", 0.9, durable::one).quick(),
    goal("durable_16", "Synced, 16 writers", 2.0, durable::sixteen).quick(),
    goal("durable_pipelined", "Synced, 1,024 in flight", 50.0, durable::pipelined).quick(),
    goal("read_1k", "One queue in order, 1 KiB", 1.5, read::row).quick(),
    goal("query", "Random keys among 5 million", 2.0, query::row).quick(),
    goal("job_queue", "Synced jobs, 16 + 16 threads", 10.0, job_queue::row),
    goal("many_queues", "Async, over 1,000 queues", 0.5, append::many_queues),
    goal("tenfold", "The worst of four at 20 million", 0.7, tenfold::row),
    report("append_chronicle", append::chronicle),
    report("latency", latency::row),
    report("writers", append::writers),
    report("device", footprint::device),
    report("heap", footprint::heap),
    report("descriptors", footprint::descriptors),
];

const fn goal(name: &'static str, work: &'static str, target: f64, run: Run) -> Row {
    Row { name, work: Some(work), target: Some(target), pairs: 3, run }
}

const fn report(name: &'static str, run: Run) -> Row {
    Row { name, work: None, target: None, pairs: 3, run }
}

impl Row {
    const fn quick(self) -> Self {
        Self { pairs: 5, ..self }
    }
}
