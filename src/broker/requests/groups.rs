//! Which consumer groups exist, and which topics they read.

use super::topics;
use crate::broker::engine::{DEFAULT_QUEUES, Engine};
use crate::broker::refusals;
use crate::broker::state::{Change, State};
use crate::format::topic;
use crate::protocol::{GroupConfig, RequestMode, Status, TopicConfig, check_group};

pub(in crate::broker) fn check_config(config: &GroupConfig) -> Result<(), Status> {
    const MAX: u32 = TopicConfig::MAX_QUEUES;
    check_group(&config.name)?;
    match config.retry_queues {
        0..=MAX => Ok(()),
        count => {
            Err(refusals::invalid(format_args!("{count} retry queues are over the limit of {MAX}")))
        }
    }
}

impl Engine {
    /// A group's settings. An unknown one is created, if the broker may.
    pub(super) fn group<'a>(
        &self,
        state: &'a mut State,
        name: &str,
    ) -> Result<&'a GroupConfig, Status> {
        if !state.ledger.groups.contains_key(name) {
            check_group(name)?;
            if !self.options.auto_create_groups {
                return Err(refusals::no_group(name));
            }
            state.ledger.check_room_for_group(name)?;
            self.record(state, [Change::Group(GroupConfig::new(name))])?;
        }
        Ok(&state.ledger.groups[name])
    }

    /// The same, for a group that is about to consume.
    pub(super) fn enabled_group<'a>(
        &self,
        state: &'a mut State,
        name: &str,
    ) -> Result<&'a GroupConfig, Status> {
        match self.group(state, name)? {
            config if config.enabled => Ok(config),
            _ => Err(refusals::forbidden(format_args!("consumer group {name:?} is disabled"))),
        }
    }

    /// Notes that a group reads a topic, from when on retention waits for it.
    pub(super) fn add_reader(
        &self,
        state: &mut State,
        group: &str,
        topic: &str,
        takes_leases: bool,
    ) -> Result<(), Status> {
        match state.ledger.subscriptions.get(group, topic) {
            Some(own) if own.takes_leases || !takes_leases => Ok(()),
            _ => {
                state.ledger.check_room_for_subscription(group, topic)?;
                self.allowance.revoke();
                self.record(state, [Change::Reader(group.into(), topic.into(), takes_leases)])
            }
        }
    }

    pub(super) fn subscribe(&self, group: &str, topic: &str) -> Result<(), Status> {
        topics::check_name(topic)?;
        self.group(&mut self.state.lock(), group)?;
        if self.topic_config(topic).is_none() {
            if !self.options.auto_create_topics {
                return Err(refusals::no_topic(topic));
            }
            self.create_topic(&TopicConfig::new(topic, DEFAULT_QUEUES))?;
        }
        self.add_reader(&mut self.state.lock(), group, topic, false)
    }

    pub(super) fn set_mode(
        &self,
        group: &str,
        topic: &str,
        mode: RequestMode,
    ) -> Result<(), Status> {
        topics::check_name(topic)?;
        if topic.starts_with(topic::RETRY_PREFIX) {
            return Err(refusals::forbidden("a retry topic's request mode cannot be set"));
        }
        let state = &mut *self.state.lock();
        self.group(state, group)?;
        state.ledger.check_room_for_subscription(group, topic)?;
        self.record(state, [Change::Mode(group.into(), topic.into(), mode)])
    }

    pub(in crate::broker) fn update_group(&self, config: &GroupConfig) -> Result<(), Status> {
        check_config(config)?;
        let mut state = self.state.lock();
        if state.ledger.groups.get(&config.name) != Some(config) {
            state.ledger.check_room_for_group(&config.name)?;
            self.record(&mut state, [Change::Group(config.clone())])?;
            drop(state);
            self.announce_routes();
        }
        Ok(())
    }

    pub(super) fn delete_group(&self, group: &str) -> Result<(), Status> {
        check_group(group)?;
        {
            let state = &mut *self.state.lock();
            let own = state
                .ledger
                .subscriptions
                .all()
                .filter(|own| own.group == group && own.takes_leases);
            let topics = own.map(|own| own.retry_topic.clone());
            let topics: Vec<_> =
                topics.chain([topic::retry(group), topic::dead_letters(group)]).collect();
            self.give_up_topics(state, &topics)?;
            self.record(state, [Change::NoGroup(group.into())])?;
        }
        tracing::info!(group, "group deleted");
        self.announce_routes();
        Ok(())
    }

    pub(super) fn group_list(&self) -> Vec<GroupConfig> {
        self.state.lock().ledger.groups.values().cloned().collect()
    }

    pub(super) fn topic_readers(&self, topic: &str) -> Vec<String> {
        let ledger = &self.state.lock().ledger;
        ledger
            .subscriptions
            .all()
            .filter(|own| own.topic == topic)
            .map(|own| own.group.clone())
            .collect()
    }
}
