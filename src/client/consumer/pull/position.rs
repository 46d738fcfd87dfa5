//! A pull consumer's commits and seeks.

use std::sync::Arc;

use super::PullConsumer;
use crate::client::consumer::local_offsets::LocalOffsets;
use crate::client::consumer::offsets::search;
use crate::client::consumer::queue::HeldQueue;
use crate::client::pending::join_all;
use crate::client::{ClientError, Pending};
use crate::format::{QueueOffset, Timestamp};
use crate::protocol::{MessageQueue, Request, Style};

/// Where [`PullConsumer::seek`] and [`Admin::reset_offsets`](crate::client::Admin::reset_offsets)
/// move to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Seek {
    /// The oldest message that is kept.
    Start,
    /// Past the newest message.
    End,
    /// This offset, which may be the end.
    Offset(QueueOffset),
    /// The first message that was stored at or after this time.
    Time(Timestamp),
}

impl PullConsumer {
    /// Commits all that polls have returned, and waits until that is stored.
    ///
    /// # Errors
    /// If the consumer is shut down, or an offset cannot be saved. It then goes on trying.
    pub fn commit(&self) -> Pending<'_, ()> {
        Pending::new(move |style| async move {
            self.consumer().check_running()?;
            self.save(&self.confirm_all(), style).await
        })
    }

    /// Commits `offset` as the next to consume in one queue, and waits until that is stored. It does
    /// not move the position.
    ///
    /// # Errors
    /// Those of [`PullConsumer::commit`], and if the consumer does not hold the queue or has not
    /// come that far in it.
    pub fn commit_offset<'a>(
        &'a self,
        queue: &'a MessageQueue,
        offset: QueueOffset,
    ) -> Pending<'a, ()> {
        Pending::new(move |style| async move {
            let held = self.held(queue)?;
            held.update(|state| match state.cache.position() {
                position if offset > position => Err(ClientError::invalid(format_args!(
                    "offset {offset} is beyond {position}, the position in {queue}; seek there first"
                ))),
                _ => Ok(state.confirmed.replace(offset)),
            })?;
            self.save(&[held], style).await
        })
    }

    /// The group's stored offset in any queue, if it has one.
    ///
    /// # Errors
    /// If the queue does not exist, or its broker cannot be reached.
    pub fn committed_offset<'a>(
        &'a self,
        queue: &'a MessageQueue,
    ) -> Pending<'a, Option<QueueOffset>> {
        Pending::new(move |style| async move {
            let (consumer, queue) = (self.consumer(), self.find(queue, style).await?);
            match &consumer.local_offsets {
                Some(local) => Ok(local.get(&queue).map(|bookmark| bookmark.offset)),
                None => consumer.ask_committed(&queue, false, style).await,
            }
        })
    }

    /// The offset from which the next poll of `queue` goes on.
    ///
    /// # Errors
    /// If the consumer does not hold the queue.
    pub fn position(&self, queue: &MessageQueue) -> Result<QueueOffset, ClientError> {
        Ok(self.held(queue)?.read(|state| state.cache.position()))
    }

    /// Moves the position in `queue`, and drops what was pulled ahead.
    ///
    /// # Errors
    /// If the consumer does not hold the queue, the offset is outside it, or its broker cannot be
    /// reached.
    pub fn seek<'a>(&'a self, queue: &'a MessageQueue, to: Seek) -> Pending<'a, QueueOffset> {
        Pending::new(move |style| async move {
            let (consumer, held) = (self.consumer(), self.held(queue)?);
            let ask = |request| consumer.ask::<QueueOffset>(&held.id, request, style);
            let start = Request::MinOffset { queue: held.id.clone() };
            let end = Request::MaxOffset { queue: held.id.clone() };
            let offset = match to {
                Seek::Start => ask(start).await?,
                Seek::End => ask(end).await?,
                Seek::Time(time) => ask(search(&held.id, time)).await?,
                Seek::Offset(offset) => match (ask(start).await?, ask(end).await?) {
                    (start, end) if (start..=end).contains(&offset) => offset,
                    (start, end) => {
                        let text = format!(
                            "{queue} goes from {start} to {end}, and has no offset {offset}"
                        );
                        return Err(ClientError::invalid(text));
                    }
                },
            };
            held.update(|state| state.restart_at(offset, consumer.instance.clock.now()));
            Ok(offset)
        })
    }

    async fn save(&self, queues: &[Arc<HeldQueue>], style: Style) -> Result<(), ClientError> {
        let saves: Vec<_> = queues.iter().map(|queue| self.consumer().save(queue, style)).collect();
        join_all(saves).await.into_iter().collect::<Result<(), _>>()?;
        self.consumer().with_offset_file(LocalOffsets::flush)
    }
}
