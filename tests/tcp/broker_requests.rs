//! What a broker asks of the client.

use pocketmq::Timestamp;
use pocketmq::internals::wire::{Frame, FrameKind, encode_peer_request};
use pocketmq::internals::{PeerRequest, Response};
use pocketmq::protocol::ResultCode;

use crate::mock::*;

fn connected() -> (Server, Client, Accepted) {
    let server = Server::up();
    let client = server.client();
    let hello = client.ask("hello");
    let mut accepted = server.accept();
    accepted.echo();
    hello.wait().unwrap();
    (server, client, accepted)
}

fn frame_of(request: &PeerRequest, opaque: i32, server: &Server) -> Frame {
    let from = server.address.as_str().parse().unwrap();
    Frame { opaque, ..encode_peer_request(request, from, Timestamp(0)) }
}

fn report() -> PeerRequest {
    PeerRequest::ConsumerReport { group: "group".into(), client_id: "me".into() }
}

#[test]
fn a_slow_answer_holds_nothing_up_and_a_one_way_request_gets_none() {
    let (server, client, mut accepted) = connected();
    let call = client.ask("mine");
    let mine = accepted.read();
    let changed = PeerRequest::MembersChanged { group: "group".into() };
    // The broker counts for itself, so its numbers meet the client's.
    accepted.write(&frame_of(&changed, mine.opaque, &server));
    accepted.write(&frame_of(&report(), mine.opaque, &server));
    accepted.write(&echo_of(&mine));
    assert_eq!(call.wait(), echoed("mine"));

    for (expected, text) in [(changed, "unheard"), (report(), "{}")] {
        let (from, request, answer) = client.requests.recv_timeout(PATIENCE).unwrap();
        assert_eq!((&from, request), (&server.address, expected));
        answer.send(Ok(Response::Text(text.into()))).unwrap();
    }
    let answer = accepted.read();
    assert_eq!((answer.kind, answer.opaque, answer.code), (FrameKind::Response, mine.opaque, 0));
    assert_eq!(&answer.body[..], b"{}");
}

#[test]
fn an_unknown_request_is_answered_not_supported() {
    let (_server, _client, mut accepted) = connected();
    accepted.write(&Frame { opaque: 1, kind: FrameKind::Oneway, ..Frame::request(9999) });
    accepted.write(&Frame { opaque: 2, ..Frame::request(9999) });
    let answer = accepted.read();
    assert_eq!((answer.opaque, answer.code), (2, ResultCode::REQUEST_CODE_NOT_SUPPORTED.0));
}

#[test]
fn requests_past_the_limit_are_answered_busy() {
    let (server, client, mut accepted) = connected();
    (0..=1024).for_each(|opaque| accepted.write(&frame_of(&report(), opaque, &server)));
    let answer = accepted.read();
    assert_eq!((answer.opaque, answer.code), (1024, ResultCode::SYSTEM_BUSY.0));
    assert_eq!(client.requests.try_iter().count(), 1024);
}
