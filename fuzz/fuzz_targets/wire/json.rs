//! fastjson's dialect, against `serde_json`.

use pocketmq::internals::fastjson;
use serde::de::IgnoredAny;
use serde_json::Value;

pub fn check(text: &[u8]) {
    let (skipped, read) = (fastjson::from_slice::<IgnoredAny>(text), fastjson::from_slice(text));
    match (&read, serde_json::from_slice::<Value>(text)) {
        (Ok::<Value, _>(value), Ok(standard)) => assert_eq!(*value, standard),
        (Err(error), Ok(_)) => assert!(error.cause.starts_with("nested more than"), "{error}"),
        (_, Err(_)) => {}
    }
    match read {
        Ok(value) => {
            assert!(skipped.is_ok());
            assert_eq!(fastjson::to_vec(&value).unwrap(), serde_json::to_vec(&value).unwrap());
        }
        Err(error) => assert!(error.at.is_some_and(|at| at <= text.len())),
    }
}
