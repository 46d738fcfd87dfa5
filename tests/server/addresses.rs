//! Where a listener listens, and where it sends its clients.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use pocketmq::disk::SimDisk;
use pocketmq::internals::{PopRequest, Popped, Request};
use pocketmq::net::{Credentials, ListenError, ListenOptions};
use pocketmq::{Loopback, Message};

use crate::raw::Raw;
use crate::rig::{Rig, broker};

fn at(address: &str) -> ListenOptions {
    ListenOptions::new().address(address.parse::<SocketAddr>().unwrap())
}

#[test]
fn routes_ids_and_records_name_the_port_even_if_they_were_stored_before_it_was_opened() {
    let Rig { listener, loopback, .. } = Rig::new();
    Raw::connect(listener.brokers()[0].1).send(Message::new("t", "earlier")).unwrap();
    let later = loopback.listen(ListenOptions::new()).unwrap();
    let address = later.brokers()[0].1;
    assert_eq!(later.name_server().ip().to_string(), "127.0.0.1");
    assert_eq!(Raw::connect(later.name_server()).route("t").unwrap(), [address.to_string()]);

    let mut client = Raw::connect(address);
    let id = client.send(Message::new("t", "later")).unwrap().offset_id;
    assert_eq!(id.host, address);
    let mut records = client.records("t");
    records
        .extend(client.ask::<Vec<_>>(&Request::ViewMessage { topic: None, position: id.position }));
    records.iter().for_each(|record| record.check_trailer().unwrap());
    let popped: Popped =
        client.ask(&Request::Pop(PopRequest::new("g", "t", Duration::from_secs(9))));
    records.extend(popped.messages.into_iter().map(|leased| leased.record));
    assert_eq!(records.iter().map(|record| record.store_host()).collect::<Vec<_>>(), [address; 4]);
}

#[test]
fn an_advertised_address_replaces_it_everywhere() {
    for advertised in ["192.0.2.7:41000", "[2001:db8::7]:41000"] {
        let rig = Rig::with(ListenOptions::new().advertise(advertised.parse().unwrap()));
        let mut client = rig.client();
        assert_eq!(rig.name_server().route("t").unwrap(), [advertised]);
        let id = client.send(Message::new("t", "hello")).unwrap().offset_id;
        assert_eq!(id.host.to_string(), advertised);
        assert_eq!(client.records("t")[0].offset_id(), id);
    }
}

#[test]
fn each_broker_has_its_own_port_and_a_vip_port_even_if_it_joins_later() {
    let rig = Rig::new();
    rig.loopback.join(broker("broker-b", &rig.disk));
    let route = rig.name_server().route("t").unwrap();
    let brokers = rig.listener.brokers();
    assert_eq!(route, [brokers[0].1.to_string(), brokers[1].1.to_string()]);
    for (name, address) in &brokers {
        let vip = SocketAddr::new(address.ip(), address.port() - 2);
        let sent = Raw::connect(vip).send(Message::new("t", name)).unwrap();
        assert_eq!(sent.offset_id.host, *address);
        assert_eq!(Raw::connect(*address).bodies("t"), [name.as_str()]);
    }
}

#[test]
fn only_keys_or_permission_open_an_address_other_than_loopback() {
    for address in ["127.0.0.1:0", "127.8.9.10:0", "[::1]:0", "[::ffff:127.0.0.1]:0"] {
        at(address).check().unwrap();
    }
    for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:0", "[::ffff:192.0.2.1]:0", "[fe80::1]:0"] {
        assert!(matches!(at(address).check(), Err(ListenError::Unprotected(_))), "{address}");
        at(address).access_key(Credentials::new("key", "secret")).check().unwrap();
        at(address).allow_unauthenticated().check().unwrap();
    }
    // No machine has this address, so nothing is bound even if the rule is not applied.
    let refused = Rig::new().loopback.listen(at("192.0.2.1:0"));
    assert!(matches!(refused, Err(ListenError::Unprotected(_))));
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let loopback = Loopback::new([broker("broker-a", &SimDisk::new(1))]);
    for options in [at(&address.to_string()), ListenOptions::new().broker_port(address.port())] {
        let error = loopback.listen(options).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot listen on {address}: ")), "{error}");
    }
}

#[test]
fn the_broker_avoids_a_usual_port_that_is_taken_unless_a_mapping_leads_there() {
    let loopback = Loopback::new([broker("broker-a", &SimDisk::new(1))]);
    // The name server needs the port 1035 below, which something else may have.
    let beside_taken = |options: ListenOptions| {
        let mut attempts = (0..100).map(|_| {
            let taken = TcpListener::bind("127.0.0.1:0").unwrap();
            let usual = taken.local_addr().unwrap();
            (usual, loopback.listen(options.clone().address((usual.ip(), usual.port() - 1035))))
        });
        attempts
            .find(|(usual, it)| !matches!(it, Err(ListenError::Bind { address, .. }) if address != usual))
            .unwrap()
    };
    let (usual, moved) = beside_taken(ListenOptions::new());
    assert_ne!(moved.unwrap().brokers()[0].1, usual);
    let (_, mapped) = beside_taken(ListenOptions::new().advertise("192.0.2.7:1".parse().unwrap()));
    assert!(matches!(mapped, Err(ListenError::Bind { .. })), "{mapped:?}");
}
