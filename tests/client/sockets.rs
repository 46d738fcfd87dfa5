//! What a client meets only over TCP: servers that are down, restart or want a signature.

use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use bytes::BytesMut;
use pocketmq::client::ConsumeStatus;
use pocketmq::internals::wire::{Frame, MAX_FRAME_BYTES, ReplyTo};
use pocketmq::net::{Credentials, ListenOptions, ServerTls, Tls};
use pocketmq::protocol::{ResultCode, Status};
use pocketmq::{Filter, Message};
use socket2::{Domain, Socket, Type};

use crate::rig::remote::{external, patient, secured_transport};
use crate::rig::{PATIENCE, Served, bodies, inbox};

/// A name server that answers one request on each of `connections`.
fn broken(connections: usize, reply: fn(&Frame) -> Vec<u8>) -> (SocketAddr, TcpListener) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let accepting = port.try_clone().unwrap();
    thread::spawn(move || {
        for mut stream in accepting.incoming().take(connections).flatten() {
            let mut buffer = BytesMut::new();
            for byte in BufReader::new(stream.try_clone().unwrap()).bytes() {
                buffer.extend([byte.unwrap()]);
                if let Some(request) = Frame::decode(&mut buffer, MAX_FRAME_BYTES).unwrap() {
                    stream.write_all(&reply(&request)).unwrap();
                    break;
                }
            }
        }
    });
    (port.local_addr().unwrap(), port)
}

fn go_away(request: &Frame) -> Vec<u8> {
    let mut bytes = Vec::new();
    ReplyTo::of(request)
        .encode(Err(&Status::new(ResultCode::GO_AWAY, "no")))
        .encode(&mut bytes)
        .unwrap();
    bytes
}

#[test]
fn a_client_moves_past_name_servers_that_fail_and_stays_with_the_one_that_works() {
    let served = Served::new();
    let topic = served.topic(1);
    let down = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    down.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let broken = [
        broken(1, |_| Vec::new()),
        broken(1, |_| b"HTTP/1.1 400 Bad Request\r\n\r\n".into()),
        broken(2, go_away),
    ];
    let mut list = vec![down.local_addr().unwrap().as_socket().unwrap()];
    list.extend(broken.iter().map(|(address, _)| *address));
    list.push(served.listener.name_server());
    let list: Vec<_> = list.iter().map(SocketAddr::to_string).collect();

    let admin = served.options().build(patient(list.join(";"))).admin();
    for _ in 0..2 {
        assert_eq!(admin.route(&topic).wait().unwrap().queues[0].read_queues, 1);
    }
    for (_, port) in broken {
        port.set_nonblocking(true).unwrap();
        assert!(port.accept().is_err(), "a name server that failed was asked again");
    }
}

#[test]
fn consumers_carry_on_after_their_broker_restarts() {
    let mut served = Served::new();
    let (topic, group, producer) = (served.topic(2), served.name(), served.producer());
    // Only the transport's news can bring it back in time.
    let never = 1000 * PATIENCE;
    let client =
        served.client_with(served.options().heartbeat_interval(never).route_interval(never));
    let (report, pushed) = inbox();
    let push = client.push_consumer(&group).subscribe(&topic, Filter::ALL).start(move |messages| {
        messages.iter().for_each(|message| _ = report.send(message.text().unwrap().to_owned()));
        ConsumeStatus::Success
    });
    let _push = push.wait().unwrap();
    let simple = client.simple_consumer(&served.name(), &topic).lease(never / 10).open().unwrap();

    for body in ["first", "second", "third"] {
        served.wait_for("a send", || producer.send(Message::new(&topic, body)).wait().ok());
        while pushed.next() != body {}
        let job = simple.recv_timeout(PATIENCE).wait().unwrap().unwrap();
        assert_eq!(job.text().unwrap(), body);
        job.ack().wait().unwrap();
        served.restart();
    }
    let admin = served.client().admin();
    let members = || admin.members(&group).wait().ok().filter(|members| !members.is_empty());
    assert_eq!(served.wait_for("the member to rejoin", members)[0].client_id, client.id());
}

#[test]
fn signed_traffic_flows_both_ways_at_once_over_tls() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (pem, keys) = (made.cert.pem(), Credentials::new("orders", "the secret"));
    let tls = ServerTls::from_pem(&pem, made.signing_key.serialize_pem()).unwrap().required();
    let served =
        Served::with(ListenOptions::new().tls(tls).access_key(keys.clone()), |transport| {
            transport.tls(Tls::trusting(pem).unwrap()).credentials(keys)
        });
    let (client, topic) = (served.client(), served.topic(1));
    let producer = client.producer("p").timeout(PATIENCE).no_compression().start().unwrap();
    let consumer = client.simple_consumer("g", &topic).lease(10 * PATIENCE).open().unwrap();

    let mut random = fastrand::Rng::with_seed(1);
    let bodies: Vec<_> = (0..40).map(|n| vec![n; random.usize(1..200_000)]).collect();
    for body in &bodies {
        producer.send(Message::new(&topic, &body[..])).oneway().wait().unwrap();
    }
    for body in &bodies {
        let job = consumer.recv_timeout(PATIENCE).wait().unwrap().unwrap();
        assert!(job.body() == body);
    }
}

#[test]
#[ignore = "needs a cluster with access control: tests/interop/run remoting"]
fn a_secured_cluster_refuses_wrong_and_missing_keys() {
    let rig = external();
    let topic = rig.topic(1);
    let stranger = secured_transport().credentials(Credentials::new("stranger", "a guess"));
    for transport in [stranger, secured_transport()] {
        let producer = rig.options().build(transport).producer("p").timeout(PATIENCE).start();
        let refused = producer.unwrap().send(Message::new(&topic, "kept out")).wait().unwrap_err();
        assert_eq!(refused.code(), Some(ResultCode::NO_PERMISSION), "{refused}");
    }
    rig.producer().send(Message::new(&topic, "let in")).wait().unwrap();
    assert_eq!(bodies(&rig.expect_stored(&topic, 1)), ["let in"]);
}
