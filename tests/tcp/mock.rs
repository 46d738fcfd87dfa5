//! A server that does only what its test says, and a client's end that records what it is told.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::BytesMut;
use pocketmq::Message;
use pocketmq::internals::wire::{Frame, MAX_FRAME_BYTES, ReplyTo};
use pocketmq::internals::{
    Call, CallError, Heartbeat, Link, Outcome, Peer, PeerEvent, PeerRequest, Request, Response,
    SendRequest,
};
use pocketmq::net::Tcp;
use pocketmq::protocol::{Address, ResultCode, Status, Transport};
use socket2::{Domain, Socket, Type};

pub use crate::expect::PATIENCE;

/// For what is bound not to.
pub const MOMENT: Duration = Duration::from_millis(20);

pub struct Server {
    socket: Socket,
    pub port: u16,
    pub address: Address,
}

impl Server {
    /// Holds a port, and refuses connections until [`Server::listen`].
    pub fn down() -> Self {
        Self::down_on(0).unwrap()
    }

    pub fn down_on(port: u16) -> std::io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_recv_buffer_size(64 << 10)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let address = socket.local_addr()?.as_socket().unwrap();
        Ok(Self { socket, port: address.port(), address: address.into() })
    }

    pub fn up() -> Self {
        Self::down().listen()
    }

    pub fn listen(self) -> Self {
        self.socket.listen(16).unwrap();
        self
    }

    pub fn accept(&self) -> Accepted {
        let stream = TcpStream::from(self.socket.accept().expect("nobody connected").0);
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Accepted::new(stream)
    }

    /// A transport whose own limits no busy machine reaches.
    pub fn transport(&self) -> Tcp {
        let transport = Tcp::new(&self.address).unwrap();
        transport.connect_timeout(PATIENCE).stall_timeout(10 * PATIENCE).close_timeout(PATIENCE)
    }

    pub fn client(&self) -> Client {
        Client::new(&self.transport(), &self.address)
    }
}

pub struct Accepted<S = TcpStream> {
    pub stream: S,
    buffer: BytesMut,
}

impl<S: Read + Write> Accepted<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, buffer: BytesMut::new() }
    }

    /// `None` once the client has closed.
    pub fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = Frame::decode(&mut self.buffer, MAX_FRAME_BYTES).unwrap() {
                return Some(frame);
            }
            let mut piece = [0; 16 << 10];
            match self.stream.read(&mut piece) {
                Ok(0) => return None,
                Ok(read) => self.buffer.extend_from_slice(&piece[..read]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return None,
                Err(error) => panic!("the client sent nothing: {error}"),
            }
        }
    }

    pub fn read(&mut self) -> Frame {
        self.next().expect("the client closed")
    }

    pub fn write(&mut self, frame: &Frame) {
        self.stream.write_all(&bytes_of(frame)).unwrap();
    }

    /// Answers the next request, which is from [`Client::ask`], with its own word.
    pub fn echo(&mut self) -> Frame {
        let request = self.read();
        self.write(&echo_of(&request));
        request
    }

    pub fn refuse(&mut self, request: &Frame, code: ResultCode) {
        self.write(&ReplyTo::of(request).encode(Err(&Status::new(code, "no"))));
    }
}

pub fn bytes_of(frame: &Frame) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.encode(&mut bytes).unwrap();
    bytes
}

pub fn word_of(request: &Frame) -> &str {
    request.fields.get("key").unwrap()
}

pub fn echo_of(request: &Frame) -> Frame {
    ReplyTo::of(request).encode(Ok(&Response::Text(word_of(request).into())))
}

pub fn echoed(word: impl ToString) -> Outcome {
    Ok(Response::Text(word.to_string()))
}

pub fn question(word: impl ToString) -> Request<'static> {
    Request::Setting { namespace: "test".into(), key: word.to_string() }
}

/// A link, and all that its peer hears.
pub struct Client {
    pub link: Arc<dyn Link>,
    pub to: Address,
    pub events: Receiver<PeerEvent>,
    /// Each with the way to answer it.
    pub requests: Receiver<(Address, PeerRequest, tokio::sync::oneshot::Sender<Outcome>)>,
    _peer: Arc<dyn Peer>,
}

struct Recorder {
    events: Sender<PeerEvent>,
    requests: Sender<(Address, PeerRequest, tokio::sync::oneshot::Sender<Outcome>)>,
}

impl Peer for Recorder {
    fn request(&self, from: &Address, request: PeerRequest) -> Call {
        let (answer, answered) = tokio::sync::oneshot::channel();
        _ = self.requests.send((from.clone(), request, answer));
        Call::later(async { answered.await.unwrap_or(Ok(Response::Done)) })
    }

    fn event(&self, event: PeerEvent) {
        _ = self.events.send(event);
    }
}

impl Client {
    pub fn new(transport: &Tcp, to: &Address) -> Self {
        let ((events, heard), (requests, asked)) = (channel(), channel());
        let peer: Arc<dyn Peer> = Arc::new(Recorder { events, requests });
        let weak: Weak<dyn Peer> = Arc::downgrade(&peer);
        let link = transport.link(weak);
        Self { link, to: to.clone(), events: heard, requests: asked, _peer: peer }
    }

    pub fn invoke(&self, request: &Request<'_>, timeout: Duration) -> Call {
        self.link.invoke(&self.to, request, &Vec::new(), timeout)
    }

    pub fn ask(&self, word: impl ToString) -> Call {
        self.invoke(&question(word), PATIENCE)
    }

    pub fn tell(&self, word: impl ToString) -> Result<(), CallError> {
        self.link.invoke_oneway(&self.to, &question(word), &Vec::new())
    }

    pub fn send(&self, body: &[u8]) -> Call {
        let messages = [Message::new("topic", body)];
        self.invoke(&Request::Send(SendRequest::new("group", &messages)), PATIENCE)
    }

    pub fn heartbeat(&self) -> Call {
        self.invoke(&Request::Heartbeat(Heartbeat::default()), PATIENCE)
    }

    pub fn disconnected(&self) -> Outcome {
        Err(CallError::Disconnected(self.to.clone()))
    }

    #[track_caller]
    pub fn hears(&self, events: &[fn(Address) -> PeerEvent]) {
        for event in events {
            assert_eq!(self.events.recv_timeout(PATIENCE), Ok(event(self.to.clone())));
        }
    }
}

/// Why a call was not sent.
#[track_caller]
pub fn unsent(call: Call) -> String {
    match call.wait() {
        Err(CallError::Unreachable { reason, .. }) => reason,
        other => panic!("the call should have failed unsent: {other:?}"),
    }
}
