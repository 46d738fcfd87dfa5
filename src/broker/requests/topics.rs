//! Which topics exist, and with what settings.

use std::borrow::Cow;
use std::ops::Range;

use crate::broker::engine::{DEFAULT_QUEUES, Engine};
use crate::broker::replay::Log;
use crate::broker::state::{Change, Ledger, State};
use crate::broker::stats::queues_of;
use crate::broker::{BrokerOptions, refusals};
use crate::format::{QueueOffset, topic};
use crate::protocol::{
    Cause, MessageQueue, Permission, SendRequest, Status, TopicConfig, check_group,
};

const TEMPLATE_QUEUES: u32 = 8;
const MAX_ATTRIBUTE_BYTES: usize = 4 << 10;
const REPLY_SUFFIX: &str = "_REPLY_TOPIC";

impl BrokerOptions {
    /// Finds what is wrong with them before a directory is touched.
    pub(in crate::broker) fn check(&self) -> Result<(), Status> {
        for (what, name) in [("broker", &*self.name), ("cluster", &self.cluster)] {
            // Handles and ordered routes are split at spaces, colons and semicolons.
            let is_plain = |c: char| c.is_ascii_graphic() && !":;,\"\\".contains(c);
            if name.is_empty() || name.len() > 100 || !name.chars().all(is_plain) {
                return Err(refusals::invalid(format_args!(
                    "the {what} name {name:?} must be 1 to 100 letters, digits or marks such as - and _"
                )));
            }
        }
        if self.store.delay_levels.is_empty() {
            return Err(refusals::invalid("there must be at least one delay level, for retries"));
        }
        self.topics.iter().try_for_each(check_config)?;
        self.groups.iter().try_for_each(super::groups::check_config)
    }
}

pub(super) fn check_name(name: &str) -> Result<(), Status> {
    topic::check(name).map_err(refusals::invalid)
}

fn check_not_system(name: &str) -> Result<(), Status> {
    check_name(name)?;
    if topic::is_system(name) {
        let remark = format!("{name:?} is a system topic, which cannot be changed");
        return Err(refusals::invalid(remark).because(Cause::SystemTopic));
    }
    Ok(())
}

pub(in crate::broker) fn check_config(config: &TopicConfig) -> Result<(), Status> {
    const MAX: u32 = TopicConfig::MAX_QUEUES;
    check_not_system(&config.name)?;
    let attributes: usize =
        config.attributes.iter().map(|(name, value)| name.len() + value.len()).sum();
    let counts = [config.read_queues, config.write_queues];
    let remark = match counts.into_iter().find(|count| !(1..=MAX).contains(count)) {
        Some(count) => {
            format!("topic {:?} is to have {count} queues; it can have 1 to {MAX}", config.name)
        }
        None if config.permission.0 > 15 => format!("{} is not a permission", config.permission.0),
        None if attributes > MAX_ATTRIBUTE_BYTES => {
            format!("the attributes have {attributes} bytes; the limit is {MAX_ATTRIBUTE_BYTES}")
        }
        None => return Ok(()),
    };
    Err(refusals::invalid(remark))
}

impl Engine {
    /// A topic's settings, be they stored or those of one that always exists.
    #[inline]
    pub(in crate::broker) fn topic<'a>(
        &self,
        ledger: &'a Ledger,
        name: &str,
    ) -> Option<Cow<'a, TopicConfig>> {
        match ledger.topics.get(name) {
            Some(config) => Some(Cow::Borrowed(config)),
            None => self.built_in(ledger, name).map(Cow::Owned),
        }
    }

    pub(in crate::broker) fn is_built_in(&self, ledger: &Ledger, name: &str) -> bool {
        self.built_in(ledger, name).is_some()
    }

    fn built_in(&self, ledger: &Ledger, name: &str) -> Option<TopicConfig> {
        let cluster = self.options.cluster.as_str();
        let (queues, permission) = match name {
            topic::TEMPLATE if self.options.auto_create_topics => {
                (TEMPLATE_QUEUES, Permission::READ_WRITE | Permission::INHERIT)
            }
            topic::TRACE => (1, Permission::READ_WRITE),
            topic::HALF_ABANDONED => (1, Permission::READ),
            _ if name == cluster => (1, Permission::READ),
            _ if name.strip_suffix(REPLY_SUFFIX) == Some(cluster) => (1, Permission::READ_WRITE),
            _ => {
                let retried = name.strip_prefix(topic::RETRY_PREFIX);
                let owner = retried.or(name.strip_prefix(topic::DEAD_LETTER_PREFIX))?;
                topic::check(name).ok()?;
                check_group(owner.split('+').next()?).ok()?;
                let group = retried.and_then(|group| ledger.groups.get(group));
                (group.map_or(1, |group| group.retry_queues.max(1)), Permission::READ_WRITE)
            }
        };
        Some(TopicConfig { permission, ..TopicConfig::new(name, queues) })
    }

    pub(in crate::broker) fn topic_config(&self, name: &str) -> Option<TopicConfig> {
        self.topic(&self.state.lock().ledger, name).map(Cow::into_owned)
    }

    pub(super) fn existing_topic(&self, name: &str) -> Result<TopicConfig, Status> {
        self.topic_config(name).ok_or_else(|| refusals::no_topic(name))
    }

    pub(in crate::broker) fn topic_names(&self) -> Vec<String> {
        let (ledger, cluster) = (&self.state.lock().ledger, &self.options.cluster);
        let built_in = [
            topic::TEMPLATE.into(),
            topic::TRACE.into(),
            cluster.clone(),
            format!("{cluster}{REPLY_SUFFIX}"),
        ];
        (built_in.into_iter().filter(|name| self.topic(ledger, name).is_some()))
            .chain(ledger.topics.keys().cloned())
            .chain(ledger.groups.keys().map(|group| topic::retry(group)))
            .chain(ledger.waiting.dead.keys().map(|(topic, _)| topic.clone()))
            .collect()
    }

    /// The number of queues that may be read, if the topic may be and has `queue`.
    pub(super) fn readable(
        &self,
        ledger: &Ledger,
        name: &str,
        queue: Option<u32>,
    ) -> Result<u32, Status> {
        let config = self.topic(ledger, name).ok_or_else(|| refusals::no_topic(name))?;
        if !config.permission.allows(Permission::READ) {
            return Err(refusals::forbidden(format_args!("topic {name:?} may not be read")));
        }
        match queue {
            Some(queue) if queue >= config.read_queues => {
                Err(no_queue(name, queue, config.read_queues))
            }
            _ => Ok(config.read_queues),
        }
    }

    /// From a queue's oldest message that can be read to one past its newest.
    pub(in crate::broker) fn bounds(
        &self,
        ledger: &Ledger,
        topic: &str,
        queue: u32,
    ) -> Range<QueueOffset> {
        ledger.visible(topic, queue, self.store.queue_bounds(topic, queue))
    }

    pub(super) fn bounds_of(&self, queue: &MessageQueue) -> Range<QueueOffset> {
        self.bounds(&self.state.lock().ledger, &queue.topic, queue.queue)
    }

    pub(in crate::broker) fn update_topic(&self, config: &TopicConfig) -> Result<(), Status> {
        check_config(config)?;
        self.store_topic(config, |existing| existing != Some(config))
    }

    /// Makes a topic unless it exists. A lost record costs nothing: opening adopts the topic.
    pub(super) fn create_topic(&self, config: &TopicConfig) -> Result<(), Status> {
        check_config(config)?;
        self.store_topic(config, |existing| existing.is_none())
    }

    fn store_topic(
        &self,
        config: &TopicConfig,
        is_needed: impl FnOnce(Option<&TopicConfig>) -> bool,
    ) -> Result<(), Status> {
        let mut state = self.state.lock();
        if is_needed(state.ledger.topics.get(&config.name)) {
            state.ledger.check_room_for_topic(&config.name)?;
            self.record(&mut state, [Change::Topic(config.clone())])?;
            drop(state);
            tracing::info!(topic = config.name, queues = config.write_queues, "topic set");
            self.announce_routes();
        }
        Ok(())
    }

    /// The settings that a send's unknown topic gets from its template, if it may have them.
    pub(super) fn modelled_topic(
        &self,
        name: &str,
        request: &SendRequest<'_>,
    ) -> Option<TopicConfig> {
        let template = self.topic_config(&request.template)?;
        template.permission.allows(Permission::INHERIT).then(|| TopicConfig {
            permission: Permission(template.permission.0 & !Permission::INHERIT.0),
            multi_tag: template.multi_tag,
            ..TopicConfig::new(name, request.template_queues.clamp(1, template.write_queues))
        })
    }

    pub(in crate::broker) fn create_on_lookup(&self, name: &str) {
        if self.options.create_topics_on_lookup {
            // A name that cannot be a topic is simply not found.
            let _ = self.create_on_demand(name);
        }
    }

    pub(in crate::broker) fn create_on_demand(&self, name: &str) -> Result<(), Status> {
        if self.options.auto_create_topics {
            self.create_topic(&TopicConfig::new(name, DEFAULT_QUEUES))?;
            self.sync_soon();
        }
        Ok(())
    }

    pub(super) fn delete_topic(&self, name: &str) -> Result<(), Status> {
        check_not_system(name)?;
        {
            let state = &mut *self.state.lock();
            let readers = state.ledger.subscriptions.all().filter(|own| own.topic == name);
            let topics: Vec<_> =
                readers.map(|own| own.retry_topic.clone()).chain([name.into()]).collect();
            self.roll_back_all(state, name)?;
            self.give_up_topics(state, &topics)?;
        }
        tracing::info!(topic = name, "topic deleted");
        self.announce_routes();
        Ok(())
    }

    /// Hides all that these topics hold, and forgets them.
    pub(super) fn give_up_topics(
        &self,
        state: &mut State,
        topics: &[String],
    ) -> Result<(), Status> {
        // So that no send that was accepted is still unseen.
        self.store.flush()?;
        let (queues, mut changes) = (self.store.queues(), Vec::new());
        for name in topics {
            let held = queues_of(&state.ledger, name, &queues).filter(|(_, kept)| !kept.is_empty());
            changes.extend(held.map(|(queue, kept)| Change::Hide(name.clone(), queue, kept.end)));
            changes.push(Change::NoTopic(name.clone()));
        }
        self.record(state, changes)
    }
}

pub(super) fn no_queue(topic: &str, queue: u32, count: u32) -> Status {
    refusals::invalid(format_args!(
        "topic {topic:?} has {count} queues here, and so no queue {queue}"
    ))
}
