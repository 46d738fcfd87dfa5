//! fastjson's dialect of JSON.
#![cfg(feature = "client")]

use std::collections::BTreeMap;

use pocketmq::internals::fastjson::{MAX_DEPTH, from_slice, to_vec};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Queue {
    id: u32,
    topic: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Mode {
    Pop,
    Sized(u8),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Document {
    absent: Option<u8>,
    addresses: BTreeMap<i64, String>,
    offsets: BTreeMap<Queue, u64>,
    mode: Option<Mode>,
}

fn document() -> Document {
    let queue = |id| Queue { id, topic: "a\"}:{\\ 雪\u{1}".into() };
    Document {
        absent: None,
        addresses: [(-1, ":null".into()), (0, "h:1".into())].into(),
        offsets: [(queue(0), 5), (queue(1), u64::MAX)].into(),
        mode: Some(Mode::Pop),
    }
}

const TEXT: &str = concat!(
    r#"{"addresses":{-1:":null",0:"h:1"},"offsets":{{"id":0,"topic":"a\"}:{\\ 雪\u0001"}:5,"#,
    r#"{"id":1,"topic":"a\"}:{\\ 雪\u0001"}:18446744073709551615},"mode":"Pop"}"#
);

#[test]
fn keys_are_bare_integers_and_objects() {
    assert_eq!(String::from_utf8(to_vec(&document()).unwrap()).unwrap(), TEXT);
    assert_eq!(from_slice(TEXT.as_bytes()), Ok(document()));
}

#[test]
fn white_space_nulls_and_unknown_members_are_skipped() {
    let text = TEXT.replacen('{', "\n{\t\"absent\" : null, \"new\": {{1:[2]}:{}, 3:-1.5e3} ,", 1);
    assert_eq!(from_slice(format!("{text}\r\n").as_bytes()), Ok(document()));
}

#[test]
fn quotes_around_integers_are_optional() {
    assert_eq!(from_slice(br#"{"0":"-7",1:8}"#), Ok(BTreeMap::from([(0u8, -7i64), (1, 8)])));
    assert_eq!(from_slice(b"{0:{1:2}}"), Ok(serde_json::json!({"0": {"1": 2}})));
    assert!(from_slice::<u8>(br#""256""#).is_err());
}

#[test]
fn an_error_names_the_byte_and_the_cause() {
    for (text, message) in [
        (&b""[..], "byte 0: expected a value"),
        (b"{\"id\":1}", "byte 7: missing field `topic`"),
        (b"{\"id\":\"x\"}", "byte 6: invalid type: string \"x\", expected u32"),
        (b"{\"id\":1x}", "byte 6: trailing characters"),
        (b"{\"id\" 1}", "byte 6: expected `:`"),
        (b"{\"id\":1,}", "byte 8: expected a value"),
        (b"{\"id\":1", "byte 7: expected `,`"),
        (b"{\"id\\", "byte 1: this string is never closed"),
        (b"{\"\xff", "byte 2: not UTF-8"),
        (b"{\"id\":1,\"topic\":\"\"} 1", "byte 20: more text follows the value"),
    ] {
        assert_eq!(from_slice::<Queue>(text).unwrap_err().to_string(), message);
    }
    assert_eq!(to_vec(&Mode::Sized(1)).unwrap_err().to_string(), "the variant Sized holds data");
}

#[test]
fn depth_is_limited() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat();
    assert!(from_slice::<Value>(nested(MAX_DEPTH).as_bytes()).is_ok());
    for text in [nested(MAX_DEPTH + 1), "{".repeat(1 << 20), "{1:".repeat(1 << 20)] {
        let error = from_slice::<IgnoredAny>(text.as_bytes()).unwrap_err();
        assert_eq!(error.cause, "nested more than 64 deep");
    }
}
