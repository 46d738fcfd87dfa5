//! Setting a pull consumer up.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::{PullConsumer, Shared};
use crate::client::consumer::handle::Handle;
use crate::client::consumer::member::Mode;
use crate::client::consumer::settings::{Settings, shared_settings};
use crate::client::{Client, Pending};

/// The settings of a [`PullConsumer`], which has an example. They are checked when it starts.
#[must_use]
pub struct PullConsumerBuilder {
    client: Client,
    settings: Settings,
    auto_commit: bool,
}

impl Client {
    /// Begins a consumer of `group` that the application polls.
    pub fn pull_consumer(&self, group: impl Into<String>) -> PullConsumerBuilder {
        let settings = Settings::new(group.into());
        PullConsumerBuilder { client: self.clone(), settings, auto_commit: true }
    }
}

impl PullConsumerBuilder {
    shared_settings!();

    /// Commits only when told to. By default, each poll commits what earlier polls have returned.
    pub fn manual_commit(mut self) -> Self {
        self.auto_commit = false;
        self
    }

    /// Starts it. If it has subscriptions, it has then joined its group and taken its share.
    ///
    /// # Errors
    /// If a name or setting breaks a rule, the client already has a consumer of this group, a
    /// broker refuses a filter, or no name server or none of the brokers can be reached.
    pub fn start(self) -> Pending<'static, PullConsumer> {
        let Self { client, settings, auto_commit } = self;
        Pending::new(move |style| async move {
            let handle = Handle::start(client, settings, Mode::Pull { auto_commit }, style).await?;
            Ok(PullConsumer(Arc::new(Shared { handle, turn: AtomicUsize::new(0) })))
        })
    }
}

impl fmt::Debug for PullConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { group, topics, .. } = &self.settings;
        let mut shown = f.debug_struct("PullConsumerBuilder");
        shown.field("group", group).field("topics", topics).finish_non_exhaustive()
    }
}
