//! Topics, and the bounds of their queues.

use super::Admin;
use crate::client::{ClientError, MessageQueue, Pending};
use crate::format::{QueueOffset, Timestamp, topic};
use crate::protocol::{Boundary, QueueSpan, Request, Response, Style, TopicConfig, TopicRoute};

/// Where a name server keeps the fixed queue lists of ordered topics.
const ORDERED_TOPICS: &str = "ORDER_TOPIC_CONFIG";

impl Admin {
    /// Creates a topic on every master, or changes it. An ordered topic's queues are also listed
    /// with the name servers.
    ///
    /// # Errors
    /// If the name or the queue counts break a rule, or the topic is the system's.
    pub fn create_topic(&self, mut config: TopicConfig) -> Pending<'_, ()> {
        Pending::new(move |style| async move {
            config.name = self.wrap(&config.name);
            topic::check(&config.name)?;
            self.tell_every_master(Request::UpdateTopic(config.clone()), style).await?;
            self.instance().mark_routes_stale();
            if config.ordered { self.list_ordered_queues(config.name, style).await } else { Ok(()) }
        })
    }

    async fn list_ordered_queues(&self, topic: String, style: Style) -> Result<(), ClientError> {
        let queues = self.present_route(&topic, style).await?.data.queues;
        let entries: Vec<_> =
            queues.iter().map(|on| format!("{}:{}", on.broker, on.write_queues)).collect();
        let setting = Request::PutSetting {
            namespace: ORDERED_TOPICS.into(),
            key: topic,
            value: entries.join(";"),
        };
        self.tell_every_name_server(&setting, style).await
    }

    /// Deletes a topic, and gives up its messages.
    ///
    /// # Errors
    /// If the name breaks a rule, or the topic is the system's.
    pub fn delete_topic(&self, topic: &str) -> Pending<'_, ()> {
        let topic = self.wrap(topic);
        Pending::new(move |style| async move {
            topic::check(&topic)?;
            self.tell_every_master(Request::DeleteTopic { topic: topic.clone() }, style).await?;
            if self.only_broker.is_none() {
                self.tell_every_name_server(&Request::DeleteRoute { topic: topic.clone() }, style)
                    .await?;
            }
            self.instance().forget_route(&topic);
            Ok(())
        })
    }

    async fn tell_every_name_server(
        &self,
        request: &Request<'_>,
        style: Style,
    ) -> Result<(), ClientError> {
        for address in self.instance().name_servers() {
            self.instance().call::<()>(&address, request, style).await?;
        }
        Ok(())
    }

    /// The names of all topics, the system's included, sorted. With a namespace, only its own.
    pub fn topics(&self) -> Pending<'_, Vec<String>> {
        Pending::new(move |style| async move {
            let names: Vec<String> =
                self.instance().ask_name_server(&Request::TopicList, style).await?;
            let own = names.iter().filter(|name| self.wrap(name) == **name);
            let mut own: Vec<String> =
                own.map(|name| self.instance().namespace.strip(name).into()).collect();
            own.sort();
            Ok(own)
        })
    }

    /// The brokers that have a topic, and its queue counts and permissions on each.
    pub fn route(&self, topic: &str) -> Pending<'_, TopicRoute> {
        let topic = self.wrap(topic);
        Pending::new(move |style| async move { Ok(self.present_route(&topic, style).await?.data) })
    }

    /// What each queue of a topic holds, in the queues' order.
    pub fn topic_spans(&self, topic: &str) -> Pending<'_, Vec<QueueSpan>> {
        let topic = self.wrap(topic);
        Pending::new(move |style| async move {
            let masters = self.masters_of(&topic, style).await?;
            let request = Request::TopicSpans { topic };
            let answers = self.ask_all::<Vec<QueueSpan>>(&masters, &request, style);
            let mut spans = answers.await?.concat();
            spans
                .iter_mut()
                .for_each(|span| span.queue = self.instance().namespace.strip_queue(&span.queue));
            spans.sort_by(|a, b| a.queue.cmp(&b.queue));
            Ok(spans)
        })
    }

    /// The offset of a queue's oldest kept message.
    pub fn min_offset(&self, queue: &MessageQueue) -> Pending<'_, QueueOffset> {
        self.ask_about(queue, |queue| Request::MinOffset { queue })
    }

    /// One past the offset of a queue's newest message.
    pub fn max_offset(&self, queue: &MessageQueue) -> Pending<'_, QueueOffset> {
        self.ask_about(queue, |queue| Request::MaxOffset { queue })
    }

    /// The offset of the message that was stored nearest to `time`, on the given side of it.
    pub fn search_offset(
        &self,
        queue: &MessageQueue,
        time: Timestamp,
        boundary: Boundary,
    ) -> Pending<'_, QueueOffset> {
        self.ask_about(queue, |queue| Request::SearchOffset { queue, time, boundary })
    }

    /// When a queue's oldest kept message was stored, unless it is empty.
    pub fn earliest_store_time(&self, queue: &MessageQueue) -> Pending<'_, Option<Timestamp>> {
        let queue = self.instance().namespace.wrap_queue(queue);
        Pending::new(move |style| async move {
            let request = Request::EarliestStoreTime { queue: queue.clone() };
            let time: Timestamp = self.ask_owner(&queue, &request, style).await?;
            Ok((time.0 >= 0).then_some(time))
        })
    }

    fn ask_about(
        &self,
        queue: &MessageQueue,
        request: impl FnOnce(MessageQueue) -> Request<'static>,
    ) -> Pending<'_, QueueOffset> {
        let queue = self.instance().namespace.wrap_queue(queue);
        let request = request(queue.clone());
        Pending::new(move |style| async move { self.ask_owner(&queue, &request, style).await })
    }

    /// Asks the master that has `queue`.
    pub(super) async fn ask_owner<T>(
        &self,
        queue: &MessageQueue,
        request: &Request<'_>,
        style: Style,
    ) -> Result<T, ClientError>
    where
        T: TryFrom<Response, Error = Box<Response>>,
    {
        let masters = self.clone().on_broker(&queue.broker).masters_of(&queue.topic, style).await?;
        self.instance().call(&masters[0].1, request, style).await
    }
}
