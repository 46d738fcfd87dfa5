//! RocketMQ 5's gRPC protocol, `apache.rocketmq.v2.MessagingService`, served.
//!
//! `connection` runs HTTP/2, `dispatch` finds each request's method, and `calls` has the methods,
//! which make the same requests of the cluster as any other transport. gRPC ties calls together
//! only by a client id, so `clients` keeps what lasts between them: `commands` for a client to
//! read, and its `leases`, with their `renewal` and their end after its `absence`.

mod absence;
mod access;
mod calls;
mod client;
mod clients;
mod commands;
mod connection;
mod dispatch;
mod farewell;
mod incoming;
mod leases;
mod outgoing;
#[allow(
    unnameable_types,
    reason = "prost converts its enums to `i32`, which counts as reaching them"
)]
mod proto;
mod push;
mod receipt;
mod renewal;
mod requests;
mod settings;
mod status;

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::service::Service;
use super::{ListenError, ServerTls};
use crate::time::{Executor, Timers};
use absence::Absent;
use clients::Clients;

/// The port of RocketMQ's proxy, and so the one in its clients' examples.
const USUAL_PORT: u16 = 8081;

/// Where gRPC is served.
#[derive(Clone, Copy, Debug)]
pub(super) enum Port {
    /// On the name server's IP address.
    Usual,
    At(SocketAddr),
}

/// What all gRPC connections of one listener share.
struct Gateway {
    service: Arc<Service>,
    tls: ServerTls,
    clients: Clients,
    absent: Absent,
    /// Renews and ends leases on the brokers' clock, so that advancing a manual one waits for it.
    background: Executor,
    timers: Timers,
    /// Held from checking a lease until it has made a dead letter, so that it cannot make two.
    burial: Mutex<()>,
    /// Spreads messages without a group over their topic's queues.
    turns: Mutex<fastrand::Rng>,
}

/// Returns the address, at which clients can connect at once.
pub(super) fn open(service: &Arc<Service>, port: Port) -> Result<SocketAddr, ListenError> {
    let (port, address) = match port {
        Port::At(address) => service.bind_address(address),
        Port::Usual if service.options.address.port() == 0 => service.bind(0),
        Port::Usual => service.bind(USUAL_PORT).or_else(|error| {
            tracing::warn!("{error}; gRPC takes a free port instead");
            service.bind(0)
        }),
    }?;
    let tls = service.options.tls.clone().map_or_else(self_signed, Ok)?;
    let gateway = Arc::new(Gateway {
        service: Arc::clone(service),
        tls: tls.for_http2(),
        clients: Clients::default(),
        absent: Absent::default(),
        background: Executor::new(&service.clock),
        burial: Mutex::default(),
        timers: Timers::new(&service.clock),
        turns: fastrand::Rng::with_seed(0).into(),
    });
    service.accept(port, move |stream, from| connection::serve(Arc::clone(&gateway), stream, from));
    Ok(address)
}

/// The Java and Go clients use TLS unless told otherwise, and accept any certificate.
fn self_signed() -> Result<ServerTls, ListenError> {
    let names = ["localhost", "127.0.0.1", "::1"].map(String::from);
    let made = rcgen::generate_simple_self_signed(names)
        .map_err(|error| ListenError::Tls(error.to_string()))?;
    ServerTls::from_pem(made.cert.pem(), made.signing_key.serialize_pem())
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.background.stop();
        self.absent.dismiss(&self.service.cluster);
    }
}
