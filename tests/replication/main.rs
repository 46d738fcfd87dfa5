//! Followers, and the links that feed them.

#[cfg(feature = "client")]
mod broker;
#[path = "../common/expect.rs"]
mod expect;
mod foreign;
mod intake;
mod local;
mod refusals;
mod retention;
mod rig;
#[cfg(feature = "cli")]
mod serve;
mod synchronous;
#[cfg(feature = "net")]
mod tcp;
