//! The broker, through single requests over a loopback.

#[path = "../common/caller.rs"]
mod caller;
mod delays;
mod fixture;
mod handover;
mod leases;
mod membership;
mod pulls;
mod restarts;
mod retention;
mod retries;
mod rig;
mod sends;
mod transactions;
mod transport;
#[path = "../common/tree.rs"]
mod tree;
