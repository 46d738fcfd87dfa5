//! Closing and dropping a link.

use std::iter;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use pocketmq::internals::wire::FrameKind;
use pocketmq::internals::{Call, Link, Peer, PeerEvent, PeerRequest};
use pocketmq::protocol::{Address, Transport};

use crate::mock::*;

#[test]
fn one_way_requests_made_before_the_first_connection_are_written_before_it_closes() {
    let server = Server::up();
    let client = server.client();
    (0..100).for_each(|n| client.tell(n).unwrap());
    let closer = thread::spawn(|| drop(client));

    let mut accepted = server.accept();
    let frames: Vec<_> = iter::from_fn(|| accepted.next()).collect();
    assert!(frames.iter().map(word_of).eq((0..100).map(|n| n.to_string())));
    assert!(frames.iter().all(|frame| frame.kind == FrameKind::Oneway));
    drop(accepted);
    closer.join().unwrap();
}

#[test]
fn closing_ends_the_calls_that_wait_and_refuses_new_ones() {
    let server = Server::up();
    let client = Client::new(&server.transport().close_timeout(MOMENT), &server.address);
    let waiting = client.ask("waiting");
    client.hears(&[PeerEvent::Connected]);
    // The server never closes its side.
    client.link.close();
    client.link.close();

    assert_eq!(waiting.wait(), client.disconnected());
    assert_eq!(unsent(client.ask("late")), "the client is closed");
    assert!(client.tell("late").is_err());
    assert!(client.events.try_recv().is_err());
}

#[tokio::test]
async fn it_is_made_used_and_dropped_in_async_code() {
    let server = Server::up();
    let transport = server.transport();
    let to = server.address.clone();
    let served = thread::spawn(move || (0..2).for_each(|_| drop(server.accept().echo())));
    // The transport's thread ends with the first client, and the second gets another.
    for word in ["first", "second"] {
        assert_eq!(Client::new(&transport, &to).ask(word).await, echoed(word));
    }
    served.join().unwrap();
}

/// Drops its link on the transport's own thread, as a client does whose last handle is there.
struct Quitter(Mutex<Option<Arc<dyn Link>>>, Sender<()>);

impl Peer for Quitter {
    fn request(&self, _: &Address, _: PeerRequest) -> Call {
        unreachable!("the server asks nothing")
    }

    fn event(&self, _: PeerEvent) {
        drop(self.0.lock().unwrap().take());
        self.1.send(()).unwrap();
    }
}

#[test]
fn it_may_be_dropped_from_its_own_callback() {
    let server = Server::up();
    let (dropped, was_dropped) = channel();
    let peer = Arc::new(Quitter(Mutex::default(), dropped));
    let link = server.transport().link(Arc::downgrade(&peer) as Weak<dyn Peer>);
    {
        let mut held = peer.0.lock().unwrap();
        let link = held.insert(link);
        link.invoke_oneway(&server.address, &question("last word"), &Vec::new()).unwrap();
    }
    was_dropped.recv_timeout(PATIENCE).unwrap();

    let mut accepted = server.accept();
    assert_eq!(word_of(&accepted.read()), "last word");
    assert_eq!(accepted.next(), None);
}
