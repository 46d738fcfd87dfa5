//! The gRPC listener, through a client that can also send what the official ones never would.

mod access;
mod consuming;
mod crossing;
mod faults;
mod go_habits;
mod leaving;
mod limits;
#[path = "../../src/server/grpc/proto/mod.rs"]
mod proto;
mod pushing;
mod raw;
mod rig;
mod sending;
mod telemetry;
mod transactions;
