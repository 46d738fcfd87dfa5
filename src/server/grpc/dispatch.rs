//! From an HTTP request to its method, and from the method's result to a reply.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, Stream, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response};
use tokio::time::Instant;
use tonic::body::Body;
use tonic::codec::{BufferSettings, Codec, EncodeBody};
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

use super::access;
use super::calls::Caller;
use super::connection::{Buffered, Connection};
use super::proto::{Code, SendMessage, StatusReply};
use super::status::{Failure, Result};

const SERVICE: &str = "/apache.rocketmq.v2.MessagingService/";
const MAX_CLIENT_ID_BYTES: usize = 1024;
/// For all but sends. Room for the settings of a client with thousands of topics.
const MAX_REQUEST_BYTES: usize = 1 << 20;
/// A route repeats its request for each queue.
const MAX_QUERY_BYTES: usize = 4 << 10;
/// With clients' usual ids, fewer than this fill a batch.
const MAX_BATCH_MESSAGES: usize = 100_000;

pub(super) async fn answer(
    connection: Arc<Connection>,
    request: Request<Incoming>,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let Some(method) = path.strip_prefix(SERVICE) else {
        return Status::unimplemented(format!("{path} is not supported")).into_http();
    };
    match call(&connection, method, &head.headers, body).await {
        Ok(body) => reply(body, &connection),
        Err(Failure::Refused(mut status)) => {
            tracing::debug!(client = %connection.remote, method, "refused: {}", status.reason);
            // The Rust client panics on a code that is newer than itself.
            let is_rust = header(&head.headers, "x-mq-language") == "RUST";
            if is_rust && status.code() == Code::MessageBodyEmpty {
                status.set_code(Code::BadRequest);
            }
            reply(one(StatusReply { status: Some(status) }), &connection)
        }
        Err(Failure::Unavailable(reason)) => Status::unavailable(reason).into_http(),
        Err(Failure::Silent) => pending().await,
    }
}

async fn call(
    connection: &Arc<Connection>,
    method: &str,
    headers: &HeaderMap,
    body: Incoming,
) -> Result<Body> {
    if method == "Telemetry" {
        let commands = decode(body, MAX_REQUEST_BYTES);
        return Ok(many(caller(connection, headers)?.telemetry(commands)));
    }
    let body = read_whole(connection, method, body).await?;
    let caller = caller(connection, headers)?;
    // Polls have a limit of their own.
    if method == "ReceiveMessage" {
        let deadline = deadline(header(headers, "grpc-timeout"));
        return Ok(many(caller.receive(parse(body).await?, deadline).await?));
    }
    let _place = connection.requests.take().ok_or_else(|| {
        let limit = connection.requests.limit;
        let reason = format!("{limit} requests wait on this connection, which is the limit");
        Code::TooManyRequests.because(reason)
    })?;
    Ok(match method {
        "QueryRoute" => one(caller.query_route(parse(body).await?)?),
        "QueryAssignment" => one(caller.query_assignment(parse(body).await?)?),
        "Heartbeat" => one(caller.heartbeat().await?),
        "NotifyClientTermination" => one(caller.terminate()),
        "SendMessage" => one(caller.send(parse_batch(body).await?).await?),
        "EndTransaction" => one(caller.end_transaction(parse(body).await?).await?),
        "RecallMessage" => one(caller.recall(parse(body).await?).await?),
        "AckMessage" => one(caller.ack(parse(body).await?).await?),
        "ChangeInvisibleDuration" => one(caller.change_lease(parse(body).await?).await?),
        "ForwardMessageToDeadLetterQueue" => one(caller.bury(parse(body).await?).await?),
        _ => return Err(Code::NotImplemented.because(format_args!("{method} is not supported"))),
    })
}

fn caller(connection: &Arc<Connection>, headers: &HeaderMap) -> Result<Caller> {
    let gateway = &connection.gateway;
    access::check(&gateway.service.options.keys, headers)?;
    *connection.last_request.lock() = Instant::now();
    // It begins with the host's name, which need not be ASCII.
    let id = headers.get("x-mq-client-id").map(|id| String::from_utf8_lossy(id.as_bytes()));
    let id = id.filter(|id| (1..=MAX_CLIENT_ID_BYTES).contains(&id.len())).ok_or_else(|| {
        let reason = format!("header x-mq-client-id must have 1 to {MAX_CLIENT_ID_BYTES} bytes");
        Code::ClientIdRequired.because(reason)
    })?;
    let client = gateway.clients.arrive(connection, &id, header(headers, "x-mq-language"))?;
    Ok(Caller { connection: Arc::clone(connection), client })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Reads gRPC's form of a timeout: a number and a letter for its unit.
fn deadline(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * count.parse::<u32>().ok()?)
}

/// Takes memory as bytes arrive, and not on the word of a length that precedes them.
async fn read_whole(connection: &Connection, method: &str, mut body: Incoming) -> Result<Bytes> {
    let limit = connection.gateway.service.options.limits.frame_bytes.min(match method {
        "SendMessage" => usize::MAX,
        "QueryRoute" | "QueryAssignment" => MAX_QUERY_BYTES,
        _ => MAX_REQUEST_BYTES,
    });
    let (mut whole, mut buffered) = (BytesMut::new(), connection.buffer());
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Failure::Unavailable(error.to_string()))?;
        whole.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if whole.len() > limit {
            let reason = format!("the request is over the limit of {limit} bytes");
            return Err(Code::PayloadTooLarge.because(reason));
        }
        buffered.resize(whole.len());
    }
    Ok(whole.freeze())
}

async fn parse<T: prost::Message + Default + 'static>(body: Bytes) -> Result<T> {
    let (bytes, body) = (body.len(), Full::new(body));
    let parsed = decode(body, bytes).message().await;
    let parsed = parsed.and_then(|message| message.ok_or_else(|| Status::internal("it is empty")));
    parsed.map_err(|error| {
        Code::BadRequest.because(format_args!("cannot read the request: {}", error.message()))
    })
}

/// Counts the messages first, since one of two bytes takes hundreds once it is decoded.
async fn parse_batch(body: Bytes) -> Result<SendMessage> {
    #[derive(prost::Message)]
    struct Outline {
        #[prost(message, repeated, tag = "1")]
        messages: Vec<()>,
    }

    if body.len() > 2 * MAX_BATCH_MESSAGES
        && parse::<Outline>(body.clone()).await?.messages.len() > MAX_BATCH_MESSAGES
    {
        let reason = format!("the batch is over the limit of {MAX_BATCH_MESSAGES} messages");
        return Err(Code::PayloadTooLarge.because(reason));
    }
    parse(body).await
}

fn decode<T: prost::Message + Default + 'static>(
    body: impl hyper::body::Body<Error: std::error::Error + Send + Sync + 'static> + Send + 'static,
    max_bytes: usize,
) -> Streaming<T> {
    Streaming::new_request(ProstCodec::<(), T>::default().decoder(), body, None, Some(max_bytes))
}

fn one(message: impl prost::Message + 'static) -> Body {
    many(stream::once(ready(message)))
}

fn many<T: prost::Message + 'static>(messages: impl Stream<Item = T> + Send + 'static) -> Body {
    let encoder = ProstCodec::<T, ()>::raw_encoder(BufferSettings::default());
    Body::new(EncodeBody::new_server(encoder, messages.map(Ok), None, Default::default(), None))
}

fn reply(body: Body, connection: &Arc<Connection>) -> Response<Body> {
    /// Counts as buffered until the last of it is written.
    struct Unread(Bytes, #[expect(dead_code, reason = "it is only dropped")] Buffered);

    impl AsRef<[u8]> for Unread {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    let connection = Arc::clone(connection);
    let body = body.map_frame(move |frame| {
        frame.map_data(|data| {
            let mut buffered = connection.buffer();
            buffered.resize(data.len());
            Bytes::from_owner(Unread(data, buffered))
        })
    });
    let mut response = Response::new(Body::new(body));
    response.headers_mut().insert(hyper::header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    response
}
