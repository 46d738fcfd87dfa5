//! Addresses, signatures, header encodings and the VIP channel.

use std::env;
use std::net::{IpAddr, Ipv4Addr};
use std::process::Command;

use pocketmq::internals::PeerEvent;
use pocketmq::net::{Credentials, Encoding, Tcp, TcpError};
use pocketmq::protocol::{Address, Transport};

use crate::mock::*;

#[test]
fn name_servers_are_listed_as_in_rocketmq() {
    let transport = Tcp::new(" 127.0.0.1:9876; localhost:9877 ;[::1]:9878;").unwrap();
    let expected = ["127.0.0.1:9876", "localhost:9877", "[::1]:9878"].map(Address::from);
    assert_eq!(transport.name_servers(), expected);
}

/// Runs itself again in a child, since a test cannot safely change its own environment.
#[test]
fn the_environment_is_read_on_request_and_there_is_no_built_in_address() {
    if let Ok(expected) = env::var("EXPECTED_OF_FROM_ENV") {
        let found = format!("{:?}", Tcp::from_env().map(|transport| transport.name_servers()));
        return assert_eq!(found, expected);
    }
    for (value, expected) in [
        (None, "Err(VariableNotSet)"),
        (Some(""), "Err(NoNameServer)"),
        (
            Some("localhost:1;localhost:2"),
            r#"Ok([Address("localhost:1"), Address("localhost:2")])"#,
        ),
    ] {
        let mut child = Command::new(env::current_exe().unwrap());
        child
            .arg("the_environment_is_read")
            .env("EXPECTED_OF_FROM_ENV", expected)
            .env_remove("NAMESRV_ADDR");
        let output = child.envs(value.map(|value| ("NAMESRV_ADDR", value))).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
    }
}

#[test]
fn a_bad_list_is_refused_with_its_reason() {
    assert_eq!(Tcp::new(" ; ").unwrap_err(), TcpError::NoNameServer);
    for (list, reason) in [
        ("localhost:1;localhost", "\"localhost\" is not a name server's address: it has no port"),
        ("localhost:0", "not 1 to 65535"),
        ("localhost:65536", "not 1 to 65535"),
        (":9876", "neither a name nor"),
        ("local\u{1b}host:9876", "\"local\\u{1b}host:9876\""),
        ("localhost:1,localhost:2", "take `;` between them"),
        ("http://localhost:9876", "it is a URL"),
    ] {
        let error = Tcp::new(list).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_bad_address_from_a_route_is_unreachable() {
    let client = Client::new(&Server::down().transport(), &"nowhere".into());
    assert!(unsent(client.ask("lost")).contains("no port"));
}

#[test]
fn a_host_name_is_looked_up() {
    let server = Server::up();
    let by_name = Address::from(format!("localhost:{}", server.port).as_str());
    let client = Client::new(&server.transport(), &by_name);
    let call = client.ask("by name");
    server.accept().echo();
    assert_eq!(call.wait(), echoed("by name"));
    client.hears(&[PeerEvent::Connected]);
}

#[test]
fn the_clients_address_is_the_one_that_the_name_server_sees_unless_it_is_given() {
    let server = Server::up();
    let client = server.client();
    client.tell("from where?").unwrap();
    assert_eq!(server.transport().local_ip(), server.accept().stream.peer_addr().unwrap().ip());
    let given = IpAddr::from(Ipv4Addr::new(127, 1, 2, 3));
    assert_eq!(server.transport().client_ip(given).local_ip(), given);
}

#[test]
fn the_signature_covers_the_token_the_hooks_fields_and_the_body_in_either_encoding() {
    let credentials = Credentials::new("orders", "the secret").security_token("the token");
    for encoding in [Encoding::Binary, Encoding::Json] {
        let server = Server::up();
        let transport = server.transport().credentials(credentials.clone()).encoding(encoding);
        let shown = format!("{transport:?}");
        assert!(!shown.contains("the secret") && !shown.contains("the token"), "{shown}");
        let client = Client::new(&transport, &server.address);
        let from_hook = vec![("tenant".to_owned(), "blue".to_owned())];
        client.link.invoke_oneway(&client.to, &question("signed"), &from_hook).unwrap();
        let _sent = client.send(b"body");

        let mut accepted = server.accept();
        let (hooked, sent) = (accepted.read(), accepted.read());
        assert_eq!((hooked.fields.get("tenant"), &sent.body[..]), (Some("blue"), &b"body"[..]));
        for frame in [hooked, sent] {
            assert_eq!(frame.encoding, encoding);
            assert_eq!(frame.fields.get("SecurityToken"), Some("the token"));
            assert!(credentials.verify(&frame));
            assert!(!Credentials::new("orders", "another").verify(&frame));
        }
    }
}

#[test]
fn only_sends_take_the_vip_channel() {
    let (server, vip) = std::iter::repeat_with(Server::up)
        .find_map(|server| Some((Server::down_on(server.port - 2).ok()?.listen(), server)))
        .map(|(vip, server)| (server, vip))
        .unwrap();
    let client = Client::new(&server.transport().vip_channel(true), &server.address);
    let sent = client.send(b"urgent");
    assert_eq!(&vip.accept().read().body[..], b"urgent");
    assert!(sent.wait().unwrap_err().may_have_happened());

    let call = client.ask("ordinary");
    server.accept().echo();
    assert_eq!(call.wait(), echoed("ordinary"));
    client.hears(&[PeerEvent::Connected]);
}
