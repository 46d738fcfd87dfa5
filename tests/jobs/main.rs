//! The job queue: the simple consumer, and the embedded handle around it.

mod bad_input;
mod budget;
mod cancelling;
#[path = "../common/child.rs"]
mod child;
mod dead_letters;
mod delays;
#[path = "../common/expect.rs"]
mod expect;
mod handle;
mod kills;
mod leases;
mod networked;
mod order;
mod restarts;
mod support;
