//! The store as its users see it, a module per topic.

mod around_damage;
mod budget;
mod clocks;
#[path = "../common/expect.rs"]
mod expect;
#[cfg(feature = "compression")]
mod fixtures;
mod flush_async;
mod flush_sync;
mod full_disk;
mod guest;
mod locks;
mod occupied;
mod opening;
mod platforms;
mod puts;
mod reads;
mod recovery;
mod refusals;
mod replication;
mod retention;
mod scenarios;
mod shortages;
mod shortcuts;
mod slots;
mod support;
mod unsupported;
mod waiting;
