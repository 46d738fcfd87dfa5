//! Finding stored messages.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::Admin;
use super::groups::none_if_not_found;
use crate::client::{ClientError, Pending, ReceivedMessage};
use crate::format::properties::{REAL_TOPIC, RETRY_TOPIC};
use crate::format::{OffsetId, Record, Timestamp};
use crate::protocol::{KeySearch, Request, ResultCode, Style};

/// The most copies of one message that RocketMQ returns.
const MAX_COPIES: u32 = 32;

impl Admin {
    /// Up to `max` messages with this key that were stored within `times`, oldest first. Apache
    /// RocketMQ returns at most 64 from each broker.
    pub fn query_by_key(
        &self,
        topic: &str,
        key: &str,
        times: RangeInclusive<Timestamp>,
        max: usize,
    ) -> Pending<'_, Vec<ReceivedMessage>> {
        // The request has a signed 32-bit field for it.
        let max = max.min(i32::MAX as usize) as u32;
        let search =
            KeySearch { topic: self.wrap(topic), key: key.into(), is_id: false, times, max };
        Pending::new(move |style| self.search(search, style))
    }

    /// The message with this [id](ReceivedMessage::id). Of several copies, the oldest.
    pub fn get_by_id(&self, topic: &str, id: &str) -> Pending<'_, Option<ReceivedMessage>> {
        let times = Timestamp(0)..=Timestamp::MAX;
        let search = KeySearch {
            topic: self.wrap(topic),
            key: id.into(),
            is_id: true,
            times,
            max: MAX_COPIES,
        };
        Pending::new(move |style| async move {
            Ok(self.search(search, style).await?.into_iter().next())
        })
    }

    /// The message of `topic` that lies at this offset id. The topic's brokers are asked, and never
    /// the address within the id.
    pub fn get_by_offset_id(
        &self,
        topic: &str,
        id: OffsetId,
    ) -> Pending<'_, Option<ReceivedMessage>> {
        let topic = self.wrap(topic);
        Pending::new(move |style| async move {
            let masters = self.masters_of(&topic, style).await?;
            let request =
                Request::ViewMessage { topic: Some(topic.clone()), position: id.position };
            let answers = self.ask_each::<Vec<Record<Bytes>>>(&masters, &request, style).await;
            let mut failure = None;
            for ((broker, _), answer) in masters.iter().zip(answers) {
                match answer.as_deref() {
                    Ok([record]) if record.offset_id() == id && is_of(record, &topic) => {
                        return ReceivedMessage::new(record, broker, &self.instance().namespace)
                            .map(Some);
                    }
                    // RocketMQ has no code of its own for a position where no record starts.
                    Err(error) if error.code() != Some(ResultCode::SYSTEM_ERROR) => {
                        failure = Some(error.clone())
                    }
                    _ => {}
                }
            }
            failure.map_or(Ok(None), Err)
        })
    }

    async fn search(
        &self,
        search: KeySearch,
        style: Style,
    ) -> Result<Vec<ReceivedMessage>, ClientError> {
        let masters = self.masters_of(&search.topic, style).await?;
        let request = Request::QueryByKey(search.clone());
        let answers = self.ask_each::<Vec<Record<Bytes>>>(&masters, &request, style).await;
        // Apache RocketMQ's index compares only hashes, and whole seconds.
        let is_match = |record: &&Record<Bytes>| {
            let has_key = match search.is_id {
                true => record.id() == Some(&search.key),
                false => record.keys().any(|key| key == search.key),
            };
            has_key && record.topic() == search.topic && search.times.contains(&record.store_time())
        };
        let mut found = Vec::new();
        for ((broker, _), answer) in masters.iter().zip(answers) {
            for record in answer.or_else(none_if_not_found)?.iter().filter(is_match) {
                found.push(ReceivedMessage::new(record, broker, &self.instance().namespace)?);
            }
        }
        found.sort_by_key(|message| (message.store_time(), message.offset_id().position));
        found.truncate(search.max as usize);
        Ok(found)
    }
}

/// A delayed, half or retried message lies under another topic, and names its own.
fn is_of(record: &Record<Bytes>, topic: &str) -> bool {
    record.topic() == topic
        || [REAL_TOPIC, RETRY_TOPIC].iter().any(|name| record.properties().get(name) == Some(topic))
}
