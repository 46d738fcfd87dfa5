//! Waiting for things, and reading what errors say.

#![allow(dead_code, reason = "each test binary uses a part of it")]

use std::fmt::Display;
use std::time::{Duration, Instant};

/// For a wait that must succeed. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn assert_says(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{text:?} does not say {part:?}");
    }
}

/// For the few things that announce themselves in no other way.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never came true");
        std::thread::park_timeout(Duration::from_millis(1));
    }
}
