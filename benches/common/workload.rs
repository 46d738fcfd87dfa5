//! The messages that every benchmark stores, and how it checks that they are there.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use memmap2::MmapOptions;
use pocketmq::{
    Filter, FlushMode, Message, MessageStore, QueueOffset, StoreOptions, StoredMessage,
};

use super::pairs::time;

pub const TOPIC: &str = "orders";
pub const TAG: &str = "paid";
const KEY_PREFIX: &str = "order-";

/// Incompressible, and the same in every run.
pub fn body(len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| rng.u8(..)).collect()
}

pub fn key(number: u64) -> String {
    format!("{KEY_PREFIX}{number:08}")
}

fn number_of(message: &StoredMessage) -> u64 {
    message.keys().next().unwrap().strip_prefix(KEY_PREFIX).unwrap().parse().unwrap()
}

/// Makes a key that of the next number. Formatting it would cost a fifth of a put.
#[inline]
pub fn advance(key: &mut String) {
    match key.pop() {
        Some(digit @ '0'..='8') => key.push(char::from(digit as u8 + 1)),
        Some('9') => {
            advance(key);
            key.push('0');
        }
        _ => panic!("keys have eight digits"),
    }
}

#[inline]
pub fn message<'a>(key: &'a str, body: &'a [u8]) -> Message<'a> {
    Message::new(TOPIC, body).tag(TAG).key(key)
}

#[inline]
pub fn for_each_key(numbers: Range<u64>, mut visit: impl FnMut(&str)) {
    let mut key = key(numbers.start);
    for _ in numbers {
        visit(&key);
        advance(&mut key);
    }
}

/// Puts one message for each number, a call each.
pub fn put_all(store: &MessageStore, numbers: Range<u64>, body: &[u8]) {
    for_each_key(numbers, |key| {
        store.put_message(&message(key, body)).unwrap();
    });
}

pub fn async_options() -> StoreOptions {
    StoreOptions::new().flush_mode(FlushMode::Async)
}

/// Turns [`warm_memory`] off.
pub static STAYS_COLD: AtomicBool = AtomicBool::new(false);

/// Touches and frees memory for the page cache of `count` such messages. A virtual machine hands
/// free pages back to its host within seconds, and the first to need them again would pay for that.
pub fn warm_memory(count: u64, body: &[u8]) {
    const RECORD_AND_ENTRIES: usize = 200;
    if STAYS_COLD.load(Relaxed) {
        return;
    }
    // Small pages come from scattered fragments and huge ones from whole blocks. A contestant may
    // use either.
    let bytes = count as usize * (body.len() + RECORD_AND_ENTRIES);
    drop(MmapOptions::new().len(bytes).populate().map_anon().unwrap());
    #[cfg(target_os = "linux")]
    {
        let mut map = MmapOptions::new().len(bytes).map_anon().unwrap();
        if map.advise(memmap2::Advice::HugePage).is_ok() {
            map.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
            std::hint::black_box(map);
        }
    }
}

/// Times `put`, which stores these numbers, until the last is found by key. Then checks them all.
pub fn time_puts(
    store: &MessageStore,
    numbers: Range<u64>,
    body: &[u8],
    put: impl FnOnce(Range<u64>),
) -> Duration {
    warm_memory(numbers.end - numbers.start, body);
    let took = time(|| {
        put(numbers.clone());
        assert_found(store, numbers.end - 1, body);
    });
    assert_readable(store, numbers, body);
    took
}

/// One writer on a new store in async mode.
pub fn append(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let store = async_options().open(dir).unwrap();
    time_puts(&store, 0..count, body, |numbers| put_all(&store, numbers, body))
}

/// Panics unless the store ends with one message for each number. Each is read by offset, and a
/// spread of them by key. Several queues are taken to have been filled in turn.
pub fn assert_readable(store: &MessageStore, numbers: Range<u64>, body: &[u8]) {
    let queues = (0..).take_while(|&queue| !store.queue_bounds(TOPIC, queue).is_empty()).count();
    // Parallel writers leave no order among the keys, and a set of them would count as heap.
    let add = |sum: u64, number| sum.wrapping_add(fastrand::Rng::with_seed(number).u64(..));
    let mut sum = 0;
    for queue in 0..queues as u32 {
        let mut offsets = numbers.start / queues as u64..;
        read_queue(store, queue, offsets.start, |found| {
            assert_eq!((found.queue_offset().0, found.body()), (offsets.next().unwrap(), body));
            sum = add(sum, number_of(found));
        });
    }
    assert_eq!(sum, numbers.clone().fold(0, add), "the keys are not those that were put");
    numbers.rev().step_by(997).for_each(|number| assert_found(store, number, body));
}

/// Shows `visit` each message from an offset to the queue's end.
#[inline]
pub fn read_queue(
    store: &MessageStore,
    queue: u32,
    from: u64,
    mut visit: impl FnMut(&StoredMessage),
) {
    let (mut offset, end) = (QueueOffset(from), store.queue_bounds(TOPIC, queue).end);
    while offset < end {
        let got = store.get_message(TOPIC, queue, offset, 64, &Filter::ALL).unwrap();
        assert!(!got.messages.is_empty());
        got.messages.iter().for_each(&mut visit);
        offset = got.next_offset;
    }
}

fn assert_found(store: &MessageStore, number: u64, body: &[u8]) {
    let found: Vec<_> = store.query_by_key(TOPIC, &key(number)).map(Result::unwrap).collect();
    let is_right = |only: &StoredMessage| (number_of(only), only.body()) == (number, body);
    assert!(matches!(&found[..], [only] if is_right(only)), "{}: {found:?}", key(number));
}
