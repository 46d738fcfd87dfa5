//! RocketMQ's replica protocol, between two stores and against peers that act as RocketMQ does.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use pocketmq::net::ReplicaListener;
use pocketmq::replication::{FollowError, Follower};
use pocketmq::store::PutStatus;
use pocketmq::{FlushMode, LogPosition, Message, MessageStore};

use crate::rig::*;

fn listen(leader: &MessageStore) -> ReplicaListener {
    ReplicaListener::on_loopback(leader, 0).unwrap()
}

fn follow(machine: &Machine, address: impl ToString) -> Follower {
    machine.options.follow_remote(address, DIR).unwrap()
}

/// The other end of a connection, driven by the test.
struct Peer(TcpStream);

impl Peer {
    fn new(socket: TcpStream) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(socket)
    }

    fn replica(listener: &ReplicaListener, request: i64) -> Self {
        let mut peer = Self::new(TcpStream::connect(listener.address()).unwrap());
        peer.report(request);
        peer
    }

    /// Returns the position that the follower asks for too.
    fn master(port: &TcpListener) -> (Self, i64) {
        let mut peer = Self::new(port.accept().unwrap().0);
        assert_eq!(peer.read_position(), -1);
        let request = peer.read_position();
        (peer, request)
    }

    fn report(&mut self, position: i64) {
        self.0.write_all(&position.to_be_bytes()).unwrap();
    }

    fn read_position(&mut self) -> i64 {
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes).unwrap();
        i64::from_be_bytes(bytes)
    }

    fn read_frame(&mut self) -> (u64, Vec<u8>) {
        let (position, mut len) = (self.read_position(), [0; 4]);
        self.0.read_exact(&mut len).unwrap();
        let mut bytes = vec![0; u32::from_be_bytes(len) as usize];
        self.0.read_exact(&mut bytes).unwrap();
        (position.try_into().unwrap(), bytes)
    }

    fn send_frame(&mut self, position: u64, bytes: &[u8]) {
        let frame =
            [&position.to_be_bytes(), &(bytes.len() as u32).to_be_bytes()[..], bytes].concat();
        frame.chunks(7).for_each(|part| self.0.write_all(part).unwrap());
    }

    fn send_log(&mut self, leader: &MessageStore, from: u64) {
        for (n, part) in log_bytes(leader, LogPosition(from)).chunks(500).enumerate() {
            self.send_frame(from + n as u64 * 500, part);
        }
    }

    #[track_caller]
    fn assert_is_hung_up_on(mut self) {
        if let Err(error) = self.0.read_to_end(&mut Vec::new()) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
    }
}

#[test]
fn puts_wait_for_a_remote_follower() {
    for mode in [FlushMode::Sync, FlushMode::Async] {
        let leader = Machine::new()
            .with(|options| options.flush_mode(mode).wait_for_replicas(1, PATIENCE))
            .open();
        let listener = listen(&leader);
        assert!(listener.address().ip().is_loopback());
        assert_eq!(put(&leader, 0..40).status, PutStatus::ReplicaNotAvailable);
        let follower = follow(&Machine::new(), listener.address());
        catch_up(&follower, &leader);
        for n in 40..70 {
            assert_eq!(put(&leader, n..n + 1).status, PutStatus::Ok);
            assert_eq!(follower.store().stats().synced, leader.stats().log.end);
        }
        assert_same(&leader, follower.store());
        drop(listener);
        assert_eq!(put(&leader, 70..71).status, PutStatus::ReplicaNotAvailable);
    }
}

#[test]
fn a_record_may_be_larger_than_a_frame() {
    let sized = || {
        Machine::new()
            .with(|options| options.geometry(pocketmq::Geometry::with_segment_bytes(1 << 20)))
    };
    let leader = sized().open();
    let listener = listen(&leader);
    let follower = follow(&sized(), listener.address());
    (0..3).for_each(|n| _ = leader.put_message(&Message::new("big", vec![n; 600 << 10])).unwrap());
    catch_up(&follower, &leader);
    assert_same(&leader, follower.store());
}

#[test]
fn a_remote_follower_starts_at_the_oldest_segment_and_follows_retention() {
    let leader = Machine::new().open();
    leader.put_message(&Message::new("quiet", "expires")).unwrap();
    leader.delete_before(put(&leader, 0..40).end()).unwrap();
    put(&leader, 40..80);
    let listener = listen(&leader);
    let follower = follow(&Machine::new(), listener.address());
    catch_up(&follower, &leader);
    assert_same(&leader, follower.store());

    eventually(|| leader.stats().replicas[0].lag_bytes == 0);
    let start = leader.delete_before(LogPosition::LIMIT).unwrap();
    eventually(|| follower.store().stats().log.start == start);
    assert_same(&leader, follower.store());
}

#[test]
fn it_resumes_after_the_follower_restarts() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let listener = listen(&leader);
    // The first time, its last record is the one at position 0.
    for numbers in [0..1, 1..30, 30..31] {
        put(&leader, numbers);
        let follower = follow(&machine, listener.address());
        catch_up(&follower, &leader);
        assert_same(&leader, follower.store());
        machine.disk.cut_power();
    }
}

#[test]
fn a_replica_like_rocketmqs_gets_the_whole_log_and_counts() {
    let leader = Machine::new().with(|options| options.wait_for_replicas(1, PATIENCE)).open();
    let start = leader.delete_before(put(&leader, 0..20).end()).unwrap();
    put(&leader, 20..50);
    let listener = listen(&leader);
    let mut replica = Peer::replica(&listener, 0);
    let (log, mut received) = (log_bytes(&leader, start), Vec::new());
    while received.len() < log.len() {
        let (position, bytes) = replica.read_frame();
        assert_eq!(position, start.0 + received.len() as u64);
        assert!(position % SEGMENT + bytes.len() as u64 <= SEGMENT);
        received.extend(bytes);
    }
    assert!(received == log);

    let pending = leader.submit_message(&Message::new("orders", "awaited"));
    let end = std::iter::repeat_with(|| replica.read_frame())
        .map(|(position, bytes)| position + bytes.len() as u64)
        .find(|&end| end > start.0 + log.len() as u64 && end % SEGMENT != 0);
    assert_eq!(leader.stats().replicated, Some(LogPosition(0)));
    replica.report(end.unwrap() as i64);
    assert_eq!(pending.wait().unwrap().status, PutStatus::Ok);
}

#[test]
fn garbage_costs_only_its_connection() {
    let leader = Machine::new().with(|options| options.wait_for_replicas(2, PATIENCE)).open();
    let end = put(&leader, 0..40).end().0 as i64;
    leader.delete_before(LogPosition(SEGMENT)).unwrap();
    let listener = listen(&leader);
    let follower = follow(&Machine::new(), listener.address());
    for request in [i64::MIN, -2, 5, end + 1, i64::MAX, i64::from_be_bytes(*b"GET / HT")] {
        Peer::replica(&listener, request).assert_is_hung_up_on();
    }
    for report in [-1, end + 1, i64::MAX] {
        let mut replica = Peer::replica(&listener, end);
        replica.report(report);
        replica.assert_is_hung_up_on();
    }
    assert_eq!(leader.stats().replicated, Some(LogPosition(0)));
    assert_eq!(put(&leader, 40..41).status, PutStatus::ReplicaNotAvailable);
    catch_up(&follower, &leader);
}

#[test]
fn connections_are_limited_and_freed() {
    let leader = Machine::new().open();
    let listener = listen(&leader);
    let mut replicas = Vec::from_iter((0..32).map(|_| Peer::replica(&listener, 0)));
    replicas.iter_mut().for_each(|replica| drop(replica.read_frame()));
    Peer::new(TcpStream::connect(listener.address()).unwrap()).assert_is_hung_up_on();

    drop(replicas);
    let follower = follow(&Machine::new(), listener.address());
    put(&leader, 0..1);
    catch_up(&follower, &leader);
}

#[test]
fn a_master_like_rocketmqs_is_followed_from_its_first_segment_and_across_a_break() {
    let (leader, port) = (Machine::new().open(), TcpListener::bind("127.0.0.1:0").unwrap());
    let last = put(&leader, 0..20);
    let follower = follow(&Machine::new(), port.local_addr().unwrap());
    let (mut master, request) = Peer::master(&port);
    assert_eq!(request, 1, "0 would mean the newest segment");
    master.send_log(&leader, 1);
    while master.read_position() != last.end().0 as i64 {}

    put(&leader, 20..40);
    master.send_frame(last.end().0, &log_bytes(&leader, last.end())[..50]);
    drop(master);
    let (mut master, request) = Peer::master(&port);
    assert_eq!(request as u64, last.position.0);
    assert!(matches!(follower.error(), Some(FollowError::Connection { .. })));
    master.send_log(&leader, last.position.0);
    catch_up(&follower, &leader);
    assert_same(&leader, follower.store());
    assert!(follower.error().is_none());
}

#[test]
fn rocketmqs_heartbeats_say_that_it_lacks_a_position() {
    let (leader, port) = (Machine::new().open(), TcpListener::bind("127.0.0.1:0").unwrap());
    let last = put(&leader, 0..40);
    let start = leader.delete_before(last.end()).unwrap();
    let follower = follow(&Machine::new(), port.local_addr().unwrap());
    let (mut lacking_start, _) = Peer::master(&port);
    (0..2).for_each(|_| lacking_start.send_frame(1, &[]));
    let (mut master, request) = Peer::master(&port);
    assert_eq!(request, 0);
    master.send_log(&leader, start.0);
    catch_up(&follower, &leader);
    assert_same(&leader, follower.store());

    drop(master);
    let (mut master, request) = Peer::master(&port);
    (0..2).for_each(|_| master.send_frame(request as u64, &[]));
    let error = follower.wait_for(last.end() + 1).wait(PATIENCE).unwrap_err();
    assert!(matches!(error, FollowError::Missing { needed } if needed == last.position), "{error}");
}

#[test]
fn a_master_that_was_only_empty_is_asked_for_its_first_segment_again() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let _follower = follow(&Machine::new(), port.local_addr().unwrap());
    let (mut empty, _) = Peer::master(&port);
    (0..2).for_each(|_| empty.send_frame(1, &[]));
    assert_eq!(Peer::master(&port).1, 0);
    assert_eq!(Peer::master(&port).1, 1);
}

#[test]
fn a_master_that_speaks_another_protocol_changes_nothing() {
    let header =
        |position: i64, len: i32| [&position.to_be_bytes()[..], &len.to_be_bytes()].concat();
    let answers = [
        b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(),
        header(0, -1),
        header(-2, 0),
        header(-1, i32::MAX),
        [header(-1, 4), b"junk".to_vec()].concat(),
    ];
    for answer in answers {
        let port = TcpListener::bind("127.0.0.1:0").unwrap();
        let follower = follow(&Machine::new(), port.local_addr().unwrap());
        let (mut master, _) = Peer::master(&port);
        master.0.write_all(&answer).unwrap();
        master.assert_is_hung_up_on();
        eventually(|| follower.error().is_some());
        let error = follower.error().unwrap().to_string();
        assert!(error.contains("not RocketMQ's replica protocol"), "{error}");
        assert_eq!(follower.store().stats().log, LogPosition(0)..LogPosition(0));
    }
}
