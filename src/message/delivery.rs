//! What a message asks of a broker. A bare store only keeps these wishes, as properties.

use std::borrow::Cow;
use std::time::Duration;

use super::Message;
use crate::format::Timestamp;
use crate::format::properties::{
    DELAY, MESSAGE_GROUP, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS,
};

impl<'a> Message<'a> {
    /// A message whose body is `value` as JSON.
    ///
    /// # Errors
    /// If `value` has no JSON form, like a map whose keys are not text.
    pub fn json<T: serde::Serialize + ?Sized>(
        topic: impl Into<Cow<'a, str>>,
        value: &T,
    ) -> Result<Self, serde_json::Error> {
        Ok(Self::new(topic, serde_json::to_vec(value)?))
    }

    /// Has the broker deliver it after `delay`, and never sooner.
    pub fn delay(self, delay: Duration) -> Self {
        let millis = delay.as_nanos().div_ceil(1_000_000).min(i64::MAX as u128);
        self.undelayed().property(TIMER_DELAY_MS, millis.to_string())
    }

    /// Has the broker deliver it at `time`, or at once if that has passed.
    pub fn deliver_at(self, time: Timestamp) -> Self {
        self.undelayed().property(TIMER_DELIVER_MS, time.to_string())
    }

    /// Has the broker deliver it after one of its delay levels, which count from 1. By default they
    /// are 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h. Level 0 is no delay.
    pub fn delay_level(self, level: u32) -> Self {
        self.undelayed().property(DELAY, level.min(i32::MAX as u32).to_string())
    }

    /// Puts it in a message group. A group's messages go to one queue, and are leased in order, one
    /// at a time.
    pub fn message_group(self, group: impl Into<Cow<'a, str>>) -> Self {
        self.property(MESSAGE_GROUP, group)
    }

    /// Whether it asks for any kind of delay.
    pub(crate) fn is_delayed(&self) -> bool {
        self.properties.iter().any(|(name, value)| match &**name {
            DELAY => value.parse::<i32>().is_ok_and(|level| level > 0),
            name => matches!(name, TIMER_DELAY_SEC | TIMER_DELAY_MS | TIMER_DELIVER_MS),
        })
    }

    pub(crate) fn undelayed(self) -> Self {
        self.without(&[DELAY, TIMER_DELAY_SEC, TIMER_DELAY_MS, TIMER_DELIVER_MS])
    }
}
