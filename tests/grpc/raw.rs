//! gRPC straight on HTTP/2.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use hyper::HeaderMap;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

/// Only a failure waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it cuts the connection, with no goodbye.
pub struct Raw {
    pub headers: Vec<(&'static str, String)>,
    requests: SendRequest<Bytes>,
    connection: JoinSet<Result<(), h2::Error>>,
}

pub struct Stream {
    output: SendStream<Bytes>,
    response: ResponseFuture,
    input: Option<RecvStream>,
    unread: BytesMut,
}

impl Raw {
    pub async fn connect(address: SocketAddr, client_id: &str) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self::over(stream, client_id).await
    }

    pub async fn over(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, id: &str) -> Self {
        Self::built(&h2::client::Builder::new(), io, id).await
    }

    /// It gives the server no room for any reply's body.
    pub async fn deaf(address: SocketAddr, id: &str) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        Self::built(h2::client::Builder::new().initial_window_size(0), stream, id).await
    }

    async fn built(
        builder: &h2::client::Builder,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        id: &str,
    ) -> Self {
        let (requests, running) = builder.handshake(io).await.unwrap();
        let mut connection = JoinSet::new();
        connection.spawn(running);
        Self { headers: vec![("x-mq-client-id", id.into())], requests, connection }
    }

    pub async fn until_closed(&mut self) {
        patiently(self.connection.join_next()).await;
    }

    pub async fn open(&self, method: &str) -> Stream {
        let uri = format!("http://localhost/apache.rocketmq.v2.MessagingService/{method}");
        let request = hyper::Request::post(uri).header("content-type", "application/grpc");
        let request = self.headers.iter().fold(request, |all, (name, own)| all.header(*name, own));
        let mut requests = self.requests.clone().ready().await.unwrap();
        let (response, output) = requests.send_request(request.body(()).unwrap(), false).unwrap();
        Stream { output, response, input: None, unread: BytesMut::new() }
    }

    pub async fn begin(&self, method: &str, request: &impl prost::Message) -> Stream {
        let mut stream = self.open(method).await;
        stream.write(request);
        stream.finish();
        stream
    }

    pub async fn call<R: prost::Message + Default>(
        &self,
        method: &str,
        request: &impl prost::Message,
    ) -> R {
        let mut replies = self.begin(method, request).await.rest().await.unwrap();
        assert_eq!(replies.len(), 1);
        replies.remove(0)
    }
}

impl Stream {
    pub fn write(&mut self, message: &impl prost::Message) {
        self.write_bytes(framed(message.encoded_len(), &message.encode_to_vec()));
    }

    pub fn write_bytes(&mut self, bytes: Vec<u8>) {
        // It fails if the server has answered already, which reading shows.
        let _ = self.output.send_data(bytes.into(), false);
    }

    pub fn finish(&mut self) {
        let _ = self.output.send_data(Bytes::new(), true);
    }

    /// The error is gRPC's own status.
    pub async fn next<R: prost::Message + Default>(&mut self) -> Result<Option<R>, tonic::Code> {
        let status = |headers: &HeaderMap| {
            let code = headers.get("grpc-status").map(|own| tonic::Code::from_bytes(own.as_ref()));
            code.filter(|&code| code != tonic::Code::Ok).map_or(Ok(None), Err)
        };
        if self.input.is_none() {
            let (head, body) = patiently(&mut self.response).await.unwrap().into_parts();
            status(&head.headers)?;
            self.input = Some(body);
        }
        let input = self.input.as_mut().unwrap();
        loop {
            let len = self.unread.get(1..5).map(|mut len| len.get_u32() as usize);
            if let Some(len) = len.filter(|len| self.unread.len() >= 5 + len) {
                return Ok(Some(R::decode(&self.unread.split_to(5 + len)[5..]).unwrap()));
            }
            let Some(data) = patiently(input.data()).await.map(Result::unwrap) else {
                return status(&input.trailers().await.unwrap().unwrap());
            };
            let _ = input.flow_control().release_capacity(data.len());
            self.unread.extend(data);
        }
    }

    pub async fn rest<R: prost::Message + Default>(mut self) -> Result<Vec<R>, tonic::Code> {
        let mut replies = Vec::new();
        while let Some(reply) = self.next().await? {
            replies.push(reply);
        }
        Ok(replies)
    }
}

/// The start of a message that claims to have `len` bytes.
pub fn framed(len: usize, start: &[u8]) -> Vec<u8> {
    let mut framed = vec![0];
    framed.put_u32(len as u32);
    framed.extend(start);
    framed
}

pub async fn patiently<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it did not come about")
}

/// Waits for what no reply announces.
pub async fn eventually(mut holds: impl FnMut() -> bool) {
    patiently(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}
