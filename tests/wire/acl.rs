//! Request signatures. The expected ones are from Python's `hmac`.

use pocketmq::internals::wire::{Credentials, Frame};

use crate::{go, java, transmitted};

/// Of `alice3ordershello`, under the key `secret`.
const WITHOUT_TOKEN: &str = "z/+aXEI/CJyDD9PtGSb8f1/Zehs=";
/// Of `aliceTOKEN3ordershello`.
const WITH_TOKEN: &str = "5qyIOH8ZpgtKr9k0jnPHx83iDM0=";

fn alice() -> Credentials {
    Credentials::new("alice", "secret")
}

fn signed(credentials: &Credentials) -> Frame {
    let mut frame = java(10, "topic=orders&queueId=3", "hello");
    credentials.sign(&mut frame);
    transmitted(&frame)
}

#[test]
fn the_signature_covers_the_values_in_the_order_of_their_names_and_the_body() {
    for (credentials, expected) in
        [(alice(), WITHOUT_TOKEN), (alice().security_token("TOKEN"), WITH_TOKEN)]
    {
        let frame = signed(&credentials);
        assert_eq!(
            (frame.access_key(), frame.fields.get("Signature")),
            (Some("alice"), Some(expected))
        );
        assert!(alice().verify(&frame));
    }
}

#[test]
fn any_change_or_another_key_fails() {
    let frame = signed(&alice());
    assert!(!Credentials::new("alice", "Secret").verify(&frame));
    assert!(!Credentials::new("bob", "secret").verify(&frame));
    assert!(!alice().verify(&Frame { body: "hellO".into(), ..frame.clone() }));
    assert!(!alice().verify(&java(10, "topic=orders&queueId=3&AccessKey=alice", "hello")));
    for (name, value) in [
        ("topic", "other"),
        ("new", "1"),
        ("SecurityToken", "TOKEN"),
        ("_UNIQUE_KEY_QUERY", "true"),
        ("Signature", ""),
        ("Signature", &WITHOUT_TOKEN[..24]),
        ("Signature", "not base64"),
    ] {
        let mut changed = frame.clone();
        changed.fields.push(name, value);
        assert!(!alice().verify(&changed), "{name}={value}");
    }
}

#[test]
fn go_leaves_its_token_unsigned_and_old_java_its_query_flag() {
    let fields = format!("topic=orders&queueId=3&AccessKey=alice&Signature={WITHOUT_TOKEN}");
    assert!(alice().verify(&go(10, &format!("{fields}&SecurityToken=TOKEN"), "hello")));
    let query = java(12, &format!("{fields}&_UNIQUE_KEY_QUERY=true"), "hello");
    assert!(alice().verify(&Frame { version: 399, ..query }));
}

#[test]
fn secrets_are_not_printed() {
    let shown = format!("{:?}", alice().security_token("TOKEN"));
    assert_eq!(shown, r#"Credentials { access_key: "alice", .. }"#);
}
