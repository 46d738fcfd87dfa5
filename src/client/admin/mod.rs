//! Managing topics and groups, and looking into them.

mod groups;
mod messages;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::instance::{Instance, Route};
use super::pending::join_all;
use super::{Client, ClientError, ErrorKind, Pending};
use crate::protocol::{Address, BrokerData, BrokerStats, Request, Response, Style};

/// The calls of RocketMQ's admin tools. [`Client::admin`] gives one.
///
/// A call goes to every master that it concerns, and fails if any of them does; the others have
/// then done their part, and it is safe to repeat.
///
/// Besides what each call says, any can fail with [`ErrorKind::Unreachable`] or
/// [`ErrorKind::Timeout`], and one about a topic or queue that no broker has with
/// [`ErrorKind::NoRoute`].
///
/// ```
/// use pocketmq::client::Seek;
///
/// # let dir = tempfile::tempdir()?;
/// # let broker = pocketmq::BrokerOptions::new().topic("orders", 1).open(&dir)?;
/// # let client = pocketmq::client::Client::new(pocketmq::Loopback::new([broker]));
/// # client.producer("shop").start()?.send(pocketmq::Message::new("orders", "tea")).wait()?;
/// let admin = client.admin();
/// admin.create_group(pocketmq::protocol::GroupConfig::new("billing")).wait()?;
/// admin.reset_offsets("billing", "orders", Seek::Start).wait()?;
///
/// let progress = admin.progress("billing", "orders").wait()?;
/// assert_eq!(progress[0].end - progress[0].committed, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Admin {
    client: Client,
    only_broker: Option<Arc<str>>,
}

/// Masters, by name.
type Masters = Vec<(Arc<str>, Address)>;

impl Client {
    /// Manages topics and groups, and finds messages.
    pub fn admin(&self) -> Admin {
        Admin { client: self.clone(), only_broker: None }
    }
}

impl Admin {
    /// Keeps the calls that would go to several brokers to this one.
    #[must_use]
    pub fn on_broker(self, name: &str) -> Self {
        Self { only_broker: Some(name.into()), ..self }
    }

    /// The brokers that the name server knows, by name.
    pub fn brokers(&self) -> Pending<'_, Vec<BrokerData>> {
        Pending::new(move |style| self.instance().fetch_brokers(style))
    }

    /// Each broker's backlog, leases, delays and dead letters, under the names that it stores.
    /// Apache RocketMQ refuses this.
    pub fn stats(&self) -> Pending<'_, BTreeMap<Arc<str>, BrokerStats>> {
        Pending::new(move |style| self.ask_each_by_name(Request::Stats, style))
    }

    /// Each broker's version, rates and other figures, as RocketMQ names them.
    pub fn runtime_info(&self) -> Pending<'_, BTreeMap<Arc<str>, BTreeMap<String, String>>> {
        Pending::new(move |style| self.ask_each_by_name(Request::RuntimeInfo, style))
    }

    fn instance(&self) -> &Instance {
        self.client.instance()
    }

    fn wrap(&self, name: &str) -> String {
        self.instance().namespace.wrap(name).into_owned()
    }

    /// Past the cache, so that looking at a topic does not make the client keep track of it.
    async fn present_route(&self, topic: &str, style: Style) -> Result<Route, ClientError> {
        let data = self.instance().fetch_route(topic, style).await?;
        Ok(Route::new(topic, data, &self.instance().namespace))
    }

    async fn all_masters(&self, style: Style) -> Result<Masters, ClientError> {
        self.masters_among(self.instance().fetch_brokers(style).await?)
    }

    async fn masters_of(&self, topic: &str, style: Style) -> Result<Masters, ClientError> {
        self.masters_among(self.present_route(topic, style).await?.data.brokers)
    }

    fn masters_among(&self, brokers: Vec<BrokerData>) -> Result<Masters, ClientError> {
        let masters: Masters = brokers
            .into_iter()
            .filter(|broker| self.only_broker.as_ref().is_none_or(|only| *only == broker.name))
            .filter_map(|mut broker| {
                Some((broker.name, broker.addresses.remove(&BrokerData::MASTER)?))
            })
            .collect();
        if masters.is_empty() {
            let named =
                self.only_broker.as_ref().map_or(String::new(), |name| format!(" named {name:?}"));
            return Err(ClientError::new(
                ErrorKind::NoRoute,
                format!("there is no master{named} to ask"),
            ));
        }
        Ok(masters)
    }

    async fn ask_each<T>(
        &self,
        masters: &Masters,
        request: &Request<'_>,
        style: Style,
    ) -> Vec<Result<T, ClientError>>
    where
        T: TryFrom<Response, Error = Box<Response>>,
    {
        let calls: Vec<_> =
            masters.iter().map(|(_, to)| self.instance().call(to, request, style)).collect();
        join_all(calls).await
    }

    async fn ask_all<T>(
        &self,
        masters: &Masters,
        request: &Request<'_>,
        style: Style,
    ) -> Result<Vec<T>, ClientError>
    where
        T: TryFrom<Response, Error = Box<Response>>,
    {
        self.ask_each(masters, request, style).await.into_iter().collect()
    }

    async fn tell_every_master(
        &self,
        request: Request<'_>,
        style: Style,
    ) -> Result<(), ClientError> {
        self.ask_all::<()>(&self.all_masters(style).await?, &request, style).await.map(drop)
    }

    async fn ask_each_by_name<T>(
        &self,
        request: Request<'_>,
        style: Style,
    ) -> Result<BTreeMap<Arc<str>, T>, ClientError>
    where
        T: TryFrom<Response, Error = Box<Response>>,
    {
        let masters = self.all_masters(style).await?;
        let answers = self.ask_all(&masters, &request, style).await?;
        Ok(masters.into_iter().map(|(name, _)| name).zip(answers).collect())
    }
}
