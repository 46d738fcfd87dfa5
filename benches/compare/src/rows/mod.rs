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
    /// The ratio that pocketmq means to reach.
    pub target: Option<f64>,
    /// An error says why it cannot run here. A failed check panics.
    pub run: Run,
}

pub const ROWS: &[Row] = &[
    goal("append_128", 4.0, append::small),
    goal("append_1k", 3.0, append::large),
    goal("append_limit", 0.5, append::limit),
    goal("durable_1", 0.9, durable::one),
    goal("durable_16", 2.0, durable::sixteen),
    goal("durable_pipelined", 50.0, durable::pipelined),
    goal("read_1k", 1.5, read::row),
    goal("query", 2.0, query::row),
    goal("job_queue", 10.0, job_queue::row),
    goal("many_queues", 0.5, append::many_queues),
    goal("tenfold", 0.7, tenfold::row),
    report("latency", latency::row),
    report("writers", append::writers),
    report("device", footprint::device),
    report("heap", footprint::heap),
    report("descriptors", footprint::descriptors),
];

const fn goal(name: &'static str, target: f64, run: Run) -> Row {
    Row { name, target: Some(target), run }
}

const fn report(name: &'static str, run: Run) -> Row {
    Row { name, target: None, run }
}
