//! The system's wall time as a [`Timestamp`].

use std::time::SystemTime;

use crate::format::Timestamp;

/// Rounds towards the epoch, and stops at [`Timestamp::MIN`] and [`Timestamp::MAX`].
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(since) => Self(0).saturating_add(since),
            Err(before) => {
                Self(before.duration().as_millis().try_into().map_or(i64::MIN, i64::wrapping_neg))
            }
        }
    }
}
