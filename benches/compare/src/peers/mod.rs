//! The others, each at the best settings that keep the row's promise.

pub mod bare;
pub mod commitlog;
pub mod jvm;
pub mod okaywal;
pub mod sqlite;
pub mod sqlite_jobs;
pub mod yaque;
