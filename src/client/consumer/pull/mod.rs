//! The consumer that the application polls.

mod builder;
mod position;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

pub use builder::PullConsumerBuilder;
pub use position::Seek;

use super::handle::Handle;
use super::member::{Consumer, Mode};
use super::queue::{Batch, HeldQueue, Phase, State};
use super::{QueueStatus, until};
use crate::client::{ClientError, Pending, ReceivedMessage, ServiceState};
use crate::filter::Filter;
use crate::format::Timestamp;
use crate::protocol::{MessageQueue, Style};
use crate::time::either;

/// A consumer that pulls ahead in the background, and gives out messages when it is polled: Java's
/// `DefaultLitePullConsumer`. It either subscribes and shares queues with its group, or is assigned
/// queues. Clones share it, and dropping the last one saves what is committed and leaves the group.
///
/// ```
/// use std::time::Duration;
/// use pocketmq::Filter;
/// use pocketmq::client::ConsumeFrom;
///
/// # let dir = tempfile::tempdir()?;
/// # let broker = pocketmq::BrokerOptions::new().topic("orders", 1).open(&dir)?;
/// # let client = pocketmq::client::Client::new(pocketmq::Loopback::new([broker]));
/// # client.producer("shop").start()?.send(pocketmq::Message::new("orders", "tea")).wait()?;
/// let builder = client.pull_consumer("audit").consume_from(ConsumeFrom::FirstOffset);
/// let consumer = builder.subscribe("orders", Filter::ALL).manual_commit().start().wait()?;
///
/// let messages = consumer.poll(Duration::from_secs(60)).wait()?;
/// assert_eq!(messages[0].text()?, "tea");
/// consumer.commit().wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "dropping the consumer shuts it down"]
pub struct PullConsumer(Arc<Shared>);

struct Shared {
    handle: Handle,
    /// Which of the held queues a poll looks at first.
    turn: AtomicUsize,
}

impl PullConsumer {
    /// Adds a topic or changes its filter, and rebalances.
    ///
    /// # Errors
    /// If the consumer was assigned queues or is shut down, the name breaks a rule, a broker
    /// refuses the filter, or no name server can be reached.
    pub fn subscribe<'a>(&'a self, topic: &'a str, filter: Filter) -> Pending<'a, ()> {
        Pending::new(move |style| self.0.handle.subscribe(topic, filter, style))
    }

    /// Stops reading a topic.
    ///
    /// # Errors
    /// If the consumer is shut down.
    pub fn unsubscribe<'a>(&'a self, topic: &'a str) -> Pending<'a, ()> {
        Pending::new(move |_| self.0.handle.unsubscribe(topic))
    }

    /// Every queue of `topic` that can be read.
    ///
    /// # Errors
    /// If the topic is unknown, or no name server can be reached.
    pub fn queues<'a>(&'a self, topic: &'a str) -> Pending<'a, Vec<MessageQueue>> {
        Pending::new(move |style| async move {
            let instance = &self.consumer().instance;
            let route = instance.refresh_route(&instance.namespace.wrap(topic), style).await?;
            Ok(route.readable.iter().map(|queue| instance.namespace.strip_queue(queue)).collect())
        })
    }

    /// Reads these queues in place of any that were assigned before. The consumer uses its group's
    /// offsets, but is no member of it and takes no share from those that are.
    ///
    /// # Errors
    /// If it has ever subscribed or a queue does not exist, and then nothing changes. If a queue's
    /// offset cannot be had, and then it goes on trying.
    pub fn assign<'a>(&'a self, queues: &'a [MessageQueue], filter: Filter) -> Pending<'a, ()> {
        Pending::new(move |style| async move {
            let (consumer, mut assigned) = (self.consumer(), BTreeMap::new());
            consumer.check_running()?;
            for queue in queues {
                assigned.insert(self.find(queue, style).await?, filter.clone());
            }
            {
                let mut state = consumer.state.lock();
                if state.has_subscribed {
                    return Err(ClientError::invalid(
                        "a consumer that subscribes cannot be assigned",
                    ));
                }
                for queue in state.held.values().filter(|queue| assigned.contains_key(&queue.id)) {
                    queue.update(|state| state.set_filter(&filter));
                }
                state.assigned = Some(assigned);
            }
            consumer.rebalance_now().await?;
            consumer.state.lock().error.clone().map_or(Ok(()), Err)
        })
    }

    /// The next messages of one queue, in order, or none once `timeout` has passed. Queues take
    /// turns. A poll that is dropped loses no message.
    ///
    /// # Errors
    /// If the consumer is shut down. [`ErrorKind::Damaged`](crate::client::ErrorKind::Damaged), once,
    /// for a body that cannot be decompressed, which the next poll passes over, and for a record
    /// that the broker cannot read, at which its queue waits.
    pub fn poll(&self, timeout: Duration) -> Pending<'_, Vec<ReceivedMessage>> {
        Pending::new(move |_| async move {
            let consumer = self.consumer();
            if self.commits_by_itself() {
                self.confirm_all();
            }
            let next = until(&consumer.arrived, || self.take().transpose());
            either(next, consumer.instance.timers.sleep(timeout)).await.unwrap_or(Ok(Vec::new()))
        })
    }

    fn take(&self) -> Result<Option<Vec<ReceivedMessage>>, ClientError> {
        let consumer = self.consumer();
        consumer.check_running()?;
        let (held, first) = (consumer.held(), self.0.turn.load(Relaxed));
        let (max, now) = (consumer.settings.pull_batch_size, consumer.instance.clock.now());
        for index in (first..first + held.len()).map(|index| index % held.len()) {
            if let Some(taken) = held[index].update(|state| hand_out(state, max, now)) {
                self.0.turn.store(index + 1, Relaxed);
                return taken.map(Some);
            }
        }
        Ok(None)
    }

    /// Leaves `queue` out of polls, for as long as the consumer holds it.
    ///
    /// # Errors
    /// If the consumer does not hold the queue.
    pub fn pause(&self, queue: &MessageQueue) -> Result<(), ClientError> {
        self.held(queue)?.update(|state| state.is_paused = true);
        Ok(())
    }

    /// Undoes [`PullConsumer::pause`].
    ///
    /// # Errors
    /// If the consumer does not hold the queue.
    pub fn resume(&self, queue: &MessageQueue) -> Result<(), ClientError> {
        self.held(queue)?.update(|state| state.is_paused = false);
        self.consumer().arrived.notify();
        Ok(())
    }

    /// The queues that it holds, in order.
    pub fn status(&self) -> Vec<QueueStatus> {
        self.consumer().status()
    }

    /// Whether it is running or shut down.
    pub fn state(&self) -> ServiceState {
        self.0.handle.state()
    }

    /// Saves the offsets and leaves the group. Unless commits are manual, it commits the last poll's
    /// messages too. A drop does not, since it may come from an error half way through them.
    ///
    /// # Errors
    /// If an offset could not be saved, so that some messages will be delivered again.
    pub fn shutdown(&self) -> Pending<'_, ()> {
        Pending::new(move |_| {
            if self.commits_by_itself() {
                self.confirm_all();
            }
            self.0.handle.shutdown()
        })
    }

    fn consumer(&self) -> &Arc<Consumer> {
        &self.0.handle.consumer
    }

    fn commits_by_itself(&self) -> bool {
        matches!(self.consumer().mode, Mode::Pull { auto_commit: true })
    }

    /// Counts all that polls have returned as consumed.
    fn confirm_all(&self) -> Vec<Arc<HeldQueue>> {
        let (held, is_manual) = (self.consumer().held(), !self.commits_by_itself());
        for queue in &held {
            queue.update(|state| state.confirmed = is_manual.then(|| state.cache.position()));
        }
        held
    }

    fn held(&self, queue: &MessageQueue) -> Result<Arc<HeldQueue>, ClientError> {
        let consumer = self.consumer();
        consumer.check_running()?;
        let id = consumer.instance.namespace.wrap_queue(queue);
        let held = consumer.state.lock().held.get(&id).cloned();
        held.filter(|held| held.read(|state| state.phase == Phase::Active)).ok_or_else(|| {
            ClientError::invalid(format_args!("this consumer does not hold {queue}"))
        })
    }

    /// The name on the wire of a queue that exists.
    async fn find(&self, queue: &MessageQueue, style: Style) -> Result<MessageQueue, ClientError> {
        let instance = &self.consumer().instance;
        let id = instance.namespace.wrap_queue(queue);
        if instance.route(&id.topic, style).await?.readable.contains(&id)
            || instance.refresh_route(&id.topic, style).await?.readable.contains(&id)
        {
            return Ok(id);
        }
        Err(ClientError::invalid(format_args!("there is no queue {queue} to read")))
    }
}

fn hand_out(
    state: &mut State,
    max: usize,
    now: Timestamp,
) -> Option<Result<Vec<ReceivedMessage>, ClientError>> {
    if !state.is_delivering() {
        return None;
    }
    let before = state.cache.position();
    let Some(Batch { messages, flaw }) = state.take(max) else {
        return std::mem::take(&mut state.is_error_unseen).then(|| state.error.clone().map(Err))?;
    };
    state.confirmed.get_or_insert(before);
    messages.iter().for_each(|message| state.cache.finish(message.queue_offset()));
    state.tally.consumed += messages.len() as u64;
    state.tally.last_delivery = now;
    let (queue, offset) = (messages[0].queue(), messages[0].queue_offset());
    Some(match flaw {
        Some(flaw) => Err(flaw.about(format_args!("{queue}: offset {offset}"))),
        None => Ok(messages),
    })
}

impl fmt::Debug for PullConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let group = &self.consumer().settings.group;
        f.debug_struct("PullConsumer").field("group", group).field("state", &self.state()).finish()
    }
}
