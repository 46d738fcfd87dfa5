//! Consumer groups: their settings, members and offsets.

use super::Admin;
use crate::client::{ClientError, MessageQueue, Pending, Seek};
use crate::format::{QueueOffset, Timestamp};
use crate::protocol::{
    GroupConfig, GroupConnections, MemberInfo, QueueProgress, Request, ResetTarget, ResultCode,
    check_group,
};

impl Admin {
    /// Creates a consumer group on every master, or changes it.
    ///
    /// # Errors
    /// If the name breaks a rule.
    pub fn create_group(&self, mut config: GroupConfig) -> Pending<'_, ()> {
        Pending::new(move |style| async move {
            config.name = self.wrap(&config.name);
            check_group(&config.name)?;
            self.tell_every_master(Request::UpdateGroup(config), style).await
        })
    }

    /// Deletes a group with its offsets.
    ///
    /// # Errors
    /// If the name breaks a rule.
    pub fn delete_group(&self, group: &str) -> Pending<'_, ()> {
        let group = self.wrap(group);
        Pending::new(move |style| async move {
            check_group(&group)?;
            self.tell_every_master(Request::DeleteGroup { group }, style).await
        })
    }

    /// The members of a group that some master knows to be online, by client id.
    pub fn members(&self, group: &str) -> Pending<'_, Vec<MemberInfo>> {
        let request = Request::GroupConnections { group: self.wrap(group) };
        Pending::new(move |style| async move {
            let masters = self.all_masters(style).await?;
            let mut members = Vec::new();
            for answer in self.ask_each::<GroupConnections>(&masters, &request, style).await {
                match answer {
                    Err(error) if error.code() == Some(ResultCode::CONSUMER_NOT_ONLINE) => {}
                    answer => members.extend(answer?.members),
                }
            }
            members.sort_by(|a, b| a.client_id.cmp(&b.client_id));
            members.dedup_by(|a, b| a.client_id == b.client_id);
            Ok(members)
        })
    }

    /// How far a group is in each queue of a topic, in the queues' order.
    pub fn progress(&self, group: &str, topic: &str) -> Pending<'_, Vec<QueueProgress>> {
        let (group, topic) = (self.wrap(group), self.wrap(topic));
        Pending::new(move |style| async move {
            let masters = self.masters_of(&topic, style).await?;
            let request = Request::GroupProgress { group, topic: Some(topic) };
            let mut all =
                self.ask_all::<Vec<QueueProgress>>(&masters, &request, style).await?.concat();
            all.iter_mut()
                .for_each(|one| one.queue = self.instance().namespace.strip_queue(&one.queue));
            all.sort_by(|a, b| a.queue.cmp(&b.queue));
            Ok(all)
        })
    }

    /// The next offset that a group is to consume in a queue, if it has saved one.
    pub fn committed_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
    ) -> Pending<'_, Option<QueueOffset>> {
        let (group, queue) = (self.wrap(group), self.instance().namespace.wrap_queue(queue));
        Pending::new(move |style| async move {
            let request =
                Request::CommittedOffset { group, queue: queue.clone(), zero_if_young: false };
            self.ask_owner(&queue, &request, style).await.map(Some).or_else(none_if_not_found)
        })
    }

    /// Moves a group in every queue of a topic, back or forward, and returns its new offsets.
    /// Members that are online follow with their next pull.
    ///
    /// # Errors
    /// If an offset lies outside its queue.
    pub fn reset_offsets(
        &self,
        group: &str,
        topic: &str,
        to: Seek,
    ) -> Pending<'_, Vec<(MessageQueue, QueueOffset)>> {
        let (group, topic) = (self.wrap(group), self.wrap(topic));
        Pending::new(move |style| async move {
            let masters = self.masters_of(&topic, style).await?;
            let request =
                Request::ResetOffset { group, topic, queue: None, target: reset_target(to) };
            let mut all = self
                .ask_all::<Vec<(MessageQueue, QueueOffset)>>(&masters, &request, style)
                .await?
                .concat();
            all.iter_mut()
                .for_each(|(queue, _)| *queue = self.instance().namespace.strip_queue(queue));
            all.sort();
            Ok(all)
        })
    }

    /// The same for one queue.
    ///
    /// # Errors
    /// As [`Admin::reset_offsets`].
    pub fn reset_offset(&self, group: &str, queue: &MessageQueue, to: Seek) -> Pending<'_, ()> {
        let (group, queue) = (self.wrap(group), self.instance().namespace.wrap_queue(queue));
        Pending::new(move |style| async move {
            let (topic, number) = (queue.topic.to_string(), Some(queue.queue));
            let request =
                Request::ResetOffset { group, topic, queue: number, target: reset_target(to) };
            self.ask_owner::<Vec<(MessageQueue, QueueOffset)>>(&queue, &request, style)
                .await
                .map(drop)
        })
    }
}

fn reset_target(to: Seek) -> ResetTarget {
    match to {
        // RocketMQ has no request for the start.
        Seek::Start => ResetTarget::Time(Timestamp(0)),
        Seek::Time(time) => ResetTarget::Time(time),
        Seek::Offset(offset) => ResetTarget::Offset(offset),
        Seek::End => ResetTarget::End,
    }
}

pub(super) fn none_if_not_found<T: Default>(error: ClientError) -> Result<T, ClientError> {
    if error.code() == Some(ResultCode::QUERY_NOT_FOUND) { Ok(T::default()) } else { Err(error) }
}
