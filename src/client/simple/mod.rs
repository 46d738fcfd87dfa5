//! RocketMQ 5's simple consumer: jobs are taken on lease, and settled one by one.

mod apache;
mod builder;
mod dead;
mod job;
mod kept;
mod receipt;
mod receive;
mod source;
mod stream;
mod unstoppable;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::SimpleConsumerBuilder;
pub use dead::DeadLetter;
pub use job::Job;
pub use receipt::JobReceipt;
pub use stream::Jobs;

use super::{Client, ClientError, Pending};
use crate::protocol::{BrokerStats, GroupStats, PopRequest, Request};
use source::Source;

/// Takes one topic's messages as [`Job`]s, for one group.
///
/// Any number of workers can share the topic, whatever its number of queues: through clones of one
/// consumer, or through consumers of their own. A job is hidden from the rest of the group until
/// it is settled or its lease ends.
///
/// ```
/// use std::time::Duration;
///
/// # let dir = tempfile::tempdir()?;
/// # let broker = pocketmq::BrokerOptions::new().topic("orders", 1).open(&dir)?;
/// # let client = pocketmq::client::Client::new(pocketmq::Loopback::new([broker]));
/// # client.producer("shop").start()?.send(pocketmq::Message::new("orders", "tea")).wait()?;
/// let jobs = client.simple_consumer("kitchen", "orders").open()?;
/// jobs.recv().wait()?.retry_after(Duration::ZERO).wait()?;
///
/// let job = jobs.recv().wait()?; // or .await
/// assert_eq!((job.text()?, job.attempt()), ("tea", 2));
/// job.ack().wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SimpleConsumer {
    /// Keeps the client running. Background work holds only `source`.
    _client: Client,
    source: Arc<Source>,
}

impl SimpleConsumer {
    /// Waits for the next job.
    ///
    /// It waits through a broker's restart, and through any other failure that
    /// [can pass](ClientError::is_retryable).
    ///
    /// It is safe to cancel. Within one process, a job is leased only as it is handed over. Over a
    /// network, one that was already on its way is kept for this consumer's next call, and uses up
    /// an attempt only if no call comes before its lease ends.
    ///
    /// # Errors
    /// [`Closed`](super::ErrorKind::Closed) once the client is shut down, or a failure that will
    /// not pass by itself.
    pub fn recv(&self) -> Pending<'static, Job> {
        let this = self.clone();
        Pending::new(|_| async move {
            let job = this.receive(1, Duration::MAX).await?.pop();
            Ok(job.expect("a wait without end brings a job"))
        })
    }

    /// Like [`SimpleConsumer::recv`], but gives `None` once `timeout` has passed on the client's
    /// clock. With zero it asks each broker once.
    ///
    /// # Errors
    /// As [`SimpleConsumer::recv`], and any failure that has lasted until the end of the time.
    pub fn recv_timeout(&self, timeout: Duration) -> Pending<'static, Option<Job>> {
        let this = self.clone();
        Pending::new(move |_| async move { Ok(this.receive(1, timeout).await?.pop()) })
    }

    /// The next job, if one is due now. Over a network this blocks for the brokers' answers;
    /// `recv_timeout(Duration::ZERO)` is the form that can be awaited.
    ///
    /// # Errors
    /// If no broker answers.
    pub fn try_recv(&self) -> Result<Option<Job>, ClientError> {
        self.recv_timeout(Duration::ZERO).wait()
    }

    /// Like [`SimpleConsumer::recv_timeout`], for up to `max` jobs and never more than 32. It
    /// returns as soon as there is one. A timeout of [`Duration::MAX`] has no end.
    ///
    /// # Errors
    /// As [`SimpleConsumer::recv_timeout`], and if `max` is 0.
    pub fn recv_batch(&self, max: usize, timeout: Duration) -> Pending<'static, Vec<Job>> {
        let (this, max) = (self.clone(), max.min(PopRequest::MAX_MESSAGES as usize) as u32);
        Pending::new(move |_| async move {
            if max == 0 {
                return Err(ClientError::invalid("a batch must have room for a job"));
            }
            this.receive(max, timeout).await
        })
    }

    /// The jobs as a [`Stream`](futures_core::Stream), which ends when the client is shut down.
    pub fn stream(&self) -> Jobs {
        Jobs::new(self.clone())
    }

    /// [`Job::ack`], by receipt.
    ///
    /// # Errors
    /// As [`Job::ack`], and [`ForeignReceipt`](super::ErrorKind::ForeignReceipt) for one of another
    /// group, topic or store.
    pub fn ack<'a>(&'a self, receipt: &'a JobReceipt) -> Pending<'a, ()> {
        Pending::new(move |style| async move {
            self.source.ack(receipt.lease_from(&self.source)?, style).await
        })
    }

    /// [`Job::extend`], by receipt. From then on only the receipt that it returns is valid.
    ///
    /// # Errors
    /// As [`Job::extend`] and [`SimpleConsumer::ack`].
    pub fn extend<'a>(&'a self, receipt: &'a JobReceipt, by: Duration) -> Pending<'a, JobReceipt> {
        Pending::new(move |style| async move {
            let lease = self.source.extend(receipt.lease_from(&self.source)?, by, style).await?;
            Ok(JobReceipt::new(&self.source, lease))
        })
    }

    /// [`Job::retry_after`], by receipt.
    ///
    /// # Errors
    /// As [`Job::retry_after`] and [`SimpleConsumer::ack`].
    pub fn retry_after<'a>(&'a self, receipt: &'a JobReceipt, delay: Duration) -> Pending<'a, ()> {
        Pending::new(move |style| async move {
            self.source.release(receipt.lease_from(&self.source)?, delay, style).await
        })
    }

    /// The group's figures on the topic, summed over its brokers.
    ///
    /// # Errors
    /// If a broker does not answer, or is Apache RocketMQ's.
    pub fn stats(&self) -> Pending<'_, GroupStats> {
        Pending::new(move |style| async move {
            let Source { instance, group, topic, .. } = &*self.source;
            let mut sum = GroupStats::empty(
                &instance.namespace.strip(group),
                &instance.namespace.strip(topic),
            );
            for broker in self.source.masters(style).await? {
                let all: BrokerStats =
                    instance.call(&broker.address, &Request::Stats, style).await?;
                all.group(group, topic).inspect(|own| sum.add(own));
            }
            Ok(sum)
        })
    }

    async fn receive(&self, max: u32, timeout: Duration) -> Result<Vec<Job>, ClientError> {
        let deliveries = self.source.receive(max, timeout).await?;
        Ok(deliveries.into_iter().map(|delivery| Job::new(self.clone(), delivery)).collect())
    }
}

impl fmt::Debug for SimpleConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimpleConsumer")
            .field("group", &self.source.group)
            .field("topic", &self.source.topic)
            .finish_non_exhaustive()
    }
}
