//! One connection, from its first byte to its end.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::Ports;
use super::peer::RemotePeer;
use super::requests::{BrokerDown, Requests};
use crate::connection::{FrameReader, ReadError};
use crate::protocol::wire::Frame;
use crate::server::buffers::{FREE_BYTES, Share};
use crate::server::service::{Service, canonical};
use crate::server::tls::{self, ReadHalf};
use crate::time::either;

/// How long a connection that ends may take over the answers that it still owes.
pub(in crate::server) const LINGER: Duration = Duration::from_secs(1);

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error("the client closed it")]
    Left,
    #[error("the listener stops")]
    Stopping,
    #[error("its broker is down")]
    BrokerDown,
    #[error("no request came for {0:?}")]
    Idle(Duration),
    #[error("it has held buffers longest, and they are over their limit")]
    Evicted,
    #[error("cannot open it: {0}")]
    Open(io::Error),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(io::Error),
}

impl From<BrokerDown> for End {
    fn from(_: BrokerDown) -> Self {
        Self::BrokerDown
    }
}

/// `broker` is the one whose port this is, or `None` for the name server.
pub(super) async fn serve(
    ports: Arc<Ports>,
    broker: Option<Arc<str>>,
    stream: TcpStream,
    client: SocketAddr,
) {
    let (Ok(end) | Err(end)) = run(&ports, broker, stream, client).await;
    match end {
        End::Open(_) | End::Read(ReadError::Frame(_)) | End::Evicted => {
            tracing::warn!(%client, "closed a connection: {end}");
        }
        _ => tracing::debug!(%client, "a connection has ended: {end}"),
    }
}

async fn run(
    ports: &Arc<Ports>,
    broker: Option<Arc<str>>,
    stream: TcpStream,
    client: SocketAddr,
) -> Result<End, End> {
    let service = &*ports.service;
    let limits = &service.options.limits;
    let local = canonical(stream.local_addr().map_err(End::Open)?);
    let opening = timeout(limits.idle_timeout, tls::open(stream, service.options.tls.as_ref()));
    let opened = either(opening, service.stopped()).await.ok_or(End::Stopping)?;
    let (read, write) = opened.map_err(|_| End::Idle(limits.idle_timeout))?.map_err(End::Open)?;

    let reach = broker.as_ref().map_or(local.into(), |name| ports.reach(name, local.ip()));
    let peer = Arc::new(RemotePeer::new(client, reach, service.clock.clone()));
    // As a task of its own, it runs once this one has no more requests at hand: a batch a write.
    let mut writer = tokio::task::JoinSet::new();
    let (writing, stall) = (Arc::clone(&peer), limits.idle_timeout);
    writer.spawn(async move { writing.outbox.write_to(write, stall).await });

    let mut requests = Requests::new(ports, broker, &peer, local.ip());
    let (reader, evicted) = (FrameReader::new(read, limits.frame_bytes), Arc::new(Notify::new()));
    let end = tokio::select! {
        biased;
        () = service.stopped() => End::Stopping,
        () = peer.broker_left.notified() => End::BrokerDown,
        () = evicted.notified() => return Err(End::Evicted),
        Some(Ok(Err(error))) = writer.join_next() => return Err(End::Write(error)),
        Err(end) = exchange(service, reader, &mut requests, &peer, &evicted) => end,
    };
    let farewell = async {
        requests.finish().await;
        peer.outbox.close();
        writer.join_next().await
    };
    let _ = timeout(LINGER, farewell).await;
    Ok(end)
}

/// Takes requests and answers them, but only while the client reads what it is sent.
async fn exchange(
    service: &Service,
    mut reader: FrameReader<ReadHalf>,
    requests: &mut Requests<'_>,
    peer: &RemotePeer,
    evicted: &Arc<Notify>,
) -> Result<std::convert::Infallible, End> {
    let (mut input, mut output) = (service.buffers.share(evicted), service.buffers.share(evicted));
    let idle_limit = service.options.limits.idle_timeout;
    let (mut idle, mut last_request) = (pin!(sleep(idle_limit)), Instant::now());
    loop {
        let unwritten = peer.outbox.unwritten_bytes();
        output.hold(unwritten);
        let has_room = unwritten < FREE_BYTES;
        tokio::select! {
            biased;
            answered = requests.answer_next(), if has_room => answered?,
            frame = read(&mut reader, &mut input), if has_room => {
                if requests.take(&frame?.ok_or(End::Left)?)? {
                    last_request = Instant::now();
                }
            }
            room = peer.outbox.until_below(FREE_BYTES), if !has_room => room.or(Err(End::Left))?,
            () = peer.pushed.notified() => {}
            () = &mut idle => {}
        }
        // Work that is at hand already must not keep other connections from their turn.
        tokio::task::coop::consume_budget().await;
        if idle.is_elapsed() {
            let left = idle_limit.checked_sub(last_request.elapsed());
            idle.set(sleep(left.ok_or(End::Idle(idle_limit))?));
        }
    }
}

/// The next frame, with what has arrived of it counted against the listener's buffers meanwhile.
async fn read(
    reader: &mut FrameReader<ReadHalf>,
    input: &mut Share,
) -> Result<Option<Frame>, ReadError> {
    poll_fn(|context| {
        let frame = pin!(reader.next()).poll(context);
        input.hold(if frame.is_ready() { 0 } else { reader.buffered() });
        frame
    })
    .await
}
