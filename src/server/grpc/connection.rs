//! One HTTP/2 connection, from its first byte to its end.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::farewell::Answers;
use super::{Gateway, dispatch};
use crate::server::buffers::Share;
use crate::server::limits::Quota;
use crate::server::remoting::LINGER;
use crate::server::service::canonical;
use crate::server::tls;
use crate::time::either;

/// Streams beyond the limits on requests and polls, so that a client is refused and not held up.
const SPARE_STREAMS: usize = 1024;
/// The calls that a connection may make before one that is signed. So a peer without a key can
/// hold no more streams than this, even if it reads none of its refusals.
const MAX_UNSIGNED_CALLS: usize = 100;

/// What the calls on one connection share.
pub(super) struct Connection {
    pub gateway: Arc<Gateway>,
    pub remote: SocketAddr,
    pub local: SocketAddr,
    pub requests: Quota,
    pub parked_polls: Quota,
    pub answers: Answers,
    /// When a client that is allowed here last made a call.
    last_request: Mutex<Instant>,
    /// `None` once it has made a signed one.
    unsigned_calls: Mutex<Option<usize>>,
    is_unwelcome: Notify,
    buffered: Arc<Mutex<(usize, Share)>>,
}

/// Bytes of an unfinished request or an unread reply. They count until this is dropped.
pub(super) struct Buffered {
    bytes: usize,
    total: Arc<Mutex<(usize, Share)>>,
}

impl Connection {
    /// No two open connections have the same.
    pub fn id(&self) -> (SocketAddr, SocketAddr) {
        (self.remote, self.local)
    }

    /// Notes a call that is allowed here.
    pub fn admit(&self) {
        *self.last_request.lock() = Instant::now();
        *self.unsigned_calls.lock() = None;
    }

    /// Notes one that is not.
    pub fn turn_away(&self) {
        if let Some(count) = &mut *self.unsigned_calls.lock() {
            *count += 1;
            if *count > MAX_UNSIGNED_CALLS {
                self.is_unwelcome.notify_one();
            }
        }
    }

    pub fn buffer(&self) -> Buffered {
        Buffered { bytes: 0, total: Arc::clone(&self.buffered) }
    }
}

impl Buffered {
    /// Further bytes of the same connection.
    pub fn and(&self, bytes: usize) -> Self {
        let mut more = Self { bytes: 0, total: Arc::clone(&self.total) };
        more.resize(bytes);
        more
    }

    pub fn resize(&mut self, bytes: usize) {
        let (total, share) = &mut *self.total.lock();
        *total = *total - std::mem::replace(&mut self.bytes, bytes) + bytes;
        share.hold(*total);
    }
}

impl Drop for Buffered {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Each call is a task of its own, which hyper drops when the connection ends. A client is kept
/// until the last of them has gone, so that none can bring it back.
impl Drop for Connection {
    fn drop(&mut self) {
        self.gateway.clients.disconnect(self);
    }
}

pub(super) async fn serve(gateway: Arc<Gateway>, stream: TcpStream, client: SocketAddr) {
    match run(gateway, stream, client).await {
        Ok(reason) => tracing::debug!(%client, "a gRPC connection has ended: {reason}"),
        Err(error) => tracing::warn!(%client, "closed a gRPC connection: {error}"),
    }
}

/// Returns why it has ended.
async fn run(
    gateway: Arc<Gateway>,
    stream: TcpStream,
    remote: SocketAddr,
) -> Result<String, Box<dyn Error + Send + Sync>> {
    let service = &*gateway.service;
    let (limits, evicted) = (&service.options.limits, Arc::new(Notify::new()));
    let connection = Arc::new(Connection {
        gateway: Arc::clone(&gateway),
        remote,
        local: canonical(stream.local_addr()?),
        requests: Quota::new(limits.requests_per_connection),
        parked_polls: Quota::new(limits.parked_polls_per_connection),
        answers: Answers::new(),
        last_request: Instant::now().into(),
        unsigned_calls: Some(0).into(),
        is_unwelcome: Notify::new(),
        buffered: Arc::new((0, service.buffers.share(&evicted)).into()),
    });
    let opening = timeout(limits.idle_timeout, tls::open(stream, Some(&gateway.tls)));
    let Some(Ok(opened)) = either(opening, service.stopped()).await else {
        return Ok("it never began".into());
    };
    let (read, write) = opened?;

    let streams = limits.requests_per_connection.saturating_add(limits.parked_polls_per_connection);
    let answer = service_fn(|request| {
        let answering = dispatch::answer(&connection, request);
        async { Ok::<_, Infallible>(answering.await) }
    });
    let exchange = http2::Builder::new(connection.answers.clone())
        .auto_date_header(false)
        .max_concurrent_streams(u32::try_from(streams.saturating_add(SPARE_STREAMS)).ok())
        // A consumer that shuts down cancels all its polls at once.
        .max_pending_accept_reset_streams(SPARE_STREAMS)
        .serve_connection(TokioIo::new(tokio::io::join(read, write)), answer);
    let mut exchange = pin!(exchange);
    tokio::select! {
        ended = &mut exchange => {
            return Ok(ended.map_or_else(|error| error.to_string(), |()| "it was closed".into()));
        }
        () = evicted.notified() => {
            return Err("it has held buffers longest, and they are over their limit".into());
        }
        () = connection.is_unwelcome.notified() => {
            return Err(format!("none of its first {MAX_UNSIGNED_CALLS} calls was signed").into());
        }
        () = until_idle(&connection) => return Ok(format!("no request for {:?}", limits.idle_timeout)),
        () = service.stopped() => {}
    }
    exchange.as_mut().graceful_shutdown();
    let _ = timeout(LINGER, connection.answers.finish(exchange)).await;
    Ok("the listener stops".into())
}

/// Meanwhile it forgets clients that have fallen silent, since several may share a connection.
async fn until_idle(connection: &Connection) {
    let Gateway { service, clients, .. } = &*connection.gateway;
    let limit = service.options.limits.idle_timeout;
    while connection.last_request.lock().elapsed() < limit {
        sleep(limit / 8).await;
        clients.forget_silent(connection, limit);
    }
}
