//! Messages of one size for one queue, which a number tells apart.

use std::ops::Range;

use pocketmq::store::{GetResult, PutError, ReadError, Receipt};
use pocketmq::{Filter, Message, MessageStore, QueueOffset, StoredMessage};

pub const TOPIC: &str = "orders";
/// How many of them fill a [`super::TINY`] segment.
pub const PER_SEGMENT: u64 = 6;

pub fn numbered(number: u64) -> Message<'static> {
    Message::new(TOPIC, format!("{number:020}")).tag("t").key("all").key(own_key(number))
}

fn own_key(number: u64) -> String {
    format!("k{number:06}")
}

#[track_caller]
pub fn put(store: &MessageStore, number: u64) -> Receipt {
    store.put_message(&numbered(number)).unwrap()
}

#[track_caller]
pub fn put_all(store: &MessageStore, numbers: Range<u64>) -> Vec<Receipt> {
    numbers.map(|number| put(store, number)).collect()
}

/// Puts messages, numbered as their offsets, until one fails. Returns its number and the error.
#[track_caller]
pub fn put_until_error(
    store: &MessageStore,
    message: impl Fn(u64) -> Message<'static>,
) -> (u64, PutError) {
    let attempt = |number| Some((number, store.put_message(&message(number)).err()?));
    (bounds(store).end..).take(100_000).find_map(attempt).expect("every put succeeded")
}

pub fn essential(number: u64) -> Message<'static> {
    numbered(number).essential()
}

pub fn bounds(store: &MessageStore) -> Range<u64> {
    let Range { start, end } = store.queue_bounds(TOPIC, 0);
    start.0..end.0
}

pub fn try_get(store: &MessageStore, offset: u64, max: usize) -> Result<GetResult, ReadError> {
    store.get_message(TOPIC, 0, QueueOffset(offset), max, &Filter::ALL)
}

#[track_caller]
pub fn get(store: &MessageStore, offset: u64, max: usize) -> GetResult {
    try_get(store, offset, max).unwrap()
}

pub fn numbers(messages: &[StoredMessage]) -> Vec<u64> {
    let number = |body| str::from_utf8(body).unwrap().parse().unwrap();
    messages.iter().map(StoredMessage::body).map(number).collect()
}

#[track_caller]
pub fn query(store: &MessageStore, topic: &str, key: &str) -> Vec<StoredMessage> {
    store.query_by_key(topic, key).collect::<Result<_, _>>().unwrap()
}

/// Checks that the store has just these messages, each once, by offset and by key.
#[track_caller]
pub fn assert_holds(store: &MessageStore, expected: impl IntoIterator<Item = u64>) {
    let expected = Vec::from_iter(expected);
    let queued = get(store, bounds(store).start, usize::MAX).messages;
    assert_eq!(numbers(&queued), expected);
    assert!(queued.iter().map(|message| message.queue_offset().0).eq(bounds(store)));
    assert_eq!(query(store, TOPIC, "all"), queued);
    for number in expected.iter().copied().step_by(1 + expected.len() / 100) {
        assert_eq!(numbers(&query(store, TOPIC, &own_key(number))), [number]);
    }
}
