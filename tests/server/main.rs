//! The remoting listener over real sockets on 127.0.0.1, and `pocketmq serve` and `ctl`.

mod access;
mod addresses;
#[cfg(target_os = "linux")]
#[path = "../common/child.rs"]
mod child;
mod control;
mod ctl;
#[path = "../common/expect.rs"]
mod expect;
mod life;
mod limits;
mod process;
mod raw;
mod requests;
mod rig;
mod serve;
