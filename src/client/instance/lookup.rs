//! Asking name servers, and remembering their answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::{Change, Instance, Route};
use crate::client::{ClientError, ErrorKind};
use crate::format::topic;
use crate::protocol::{Address, BrokerData, Request, Response, ResultCode, Style, TopicRoute};

#[derive(Default)]
pub(super) struct Directory {
    /// The one in use comes first.
    name_servers: Mutex<Vec<Address>>,
    /// Counts announced changes. A route that was asked for before the last one is stale.
    epoch: AtomicU64,
    routes: RwLock<BTreeMap<String, Cached>>,
    brokers: RwLock<BTreeMap<Arc<str>, BTreeMap<u64, Address>>>,
}

struct Cached {
    route: Arc<Route>,
    epoch: u64,
}

/// How to wait for a look-up.
#[derive(Clone, Copy)]
pub(crate) struct Wait {
    pub style: Style,
    /// When it must be over, on the client's clock. Each request has the call timeout besides.
    pub until: Option<Instant>,
}

impl From<Style> for Wait {
    fn from(style: Style) -> Self {
        Self { style, until: None }
    }
}

impl Instance {
    /// Asks the name server in use, or the next that can be reached.
    pub async fn ask_name_server<T: TryFrom<Response, Error = Box<Response>>>(
        &self,
        request: &Request<'_>,
        wait: impl Into<Wait>,
    ) -> Result<T, ClientError> {
        let mut failure = ClientError::new(ErrorKind::NoNameServer, "no name server is given");
        let Wait { style, until } = wait.into();
        for address in self.name_servers() {
            let left = until.map_or(Duration::MAX, |until| {
                until.saturating_duration_since(self.clock.instant())
            });
            if left.is_zero() {
                return Err(ClientError::new(
                    ErrorKind::Timeout,
                    "the time ran out before a name server answered",
                ));
            }
            self.check_open()?;
            let timeout = left.min(self.options.call_timeout);
            match self
                .caller
                .call(&address, request, timeout, style)
                .await
                .map_err(ClientError::from)
            {
                Err(error) if is_out_of_service(&error) => {
                    let mut name_servers = self.directory.name_servers.lock();
                    if name_servers.first() == Some(&address) {
                        name_servers.rotate_left(1);
                    }
                    failure = error;
                }
                answer => return answer,
            }
        }
        self.find_name_servers();
        Err(failure)
    }

    pub fn name_servers(&self) -> Vec<Address> {
        if self.directory.name_servers.lock().is_empty() {
            self.find_name_servers();
        }
        self.directory.name_servers.lock().clone()
    }

    pub(super) fn find_name_servers(&self) {
        let given = &self.options.name_servers;
        let mut found =
            if given.is_empty() { self.transport.name_servers() } else { given.clone() };
        let mut known = self.directory.name_servers.lock();
        let in_use = found.iter().position(|address| Some(address) == known.first());
        found.rotate_left(in_use.unwrap_or(0));
        if !found.is_empty() {
            *known = found;
        }
    }

    /// The name server's present answer, past the cache.
    pub async fn fetch_route(
        &self,
        topic: &str,
        wait: impl Into<Wait>,
    ) -> Result<TopicRoute, ClientError> {
        topic::check(topic)?;
        let answer = self.ask_name_server(&Request::Route { topic: topic.into() }, wait).await;
        answer.map_err(|error| match error.code() {
            Some(code @ ResultCode::TOPIC_NOT_EXIST) => {
                let text = format!("no broker has topic {:?}", self.namespace.strip(topic));
                ClientError::new(ErrorKind::NoRoute, text).with_code(code)
            }
            _ => error.without_effect(),
        })
    }

    /// The last known route of a topic that exists.
    pub fn cached_route(&self, topic: &str) -> Option<Arc<Route>> {
        self.last_route(topic).filter(|route| !route.is_template)
    }

    fn last_route(&self, topic: &str) -> Option<Arc<Route>> {
        self.directory.routes.read().get(topic).map(|cached| Arc::clone(&cached.route))
    }

    /// The cached route, unless a change has been announced since it was asked for.
    #[inline]
    pub fn fresh_route(&self, topic: &str) -> Option<Arc<Route>> {
        let epoch = self.directory.epoch.load(Ordering::SeqCst);
        let routes = self.directory.routes.read();
        routes.get(topic).filter(|cached| cached.epoch >= epoch).map(|cached| cached.route.clone())
    }

    /// The route of a topic that exists: from the cache, or else from a name server.
    pub async fn route(
        &self,
        topic: &str,
        wait: impl Into<Wait>,
    ) -> Result<Arc<Route>, ClientError> {
        match self.fresh_route(topic).filter(|route| !route.is_template) {
            Some(route) => Ok(route),
            None => self.refresh_route(topic, wait).await,
        }
    }

    /// Asks for the route again. As in Java, the last known one stays if that fails.
    pub async fn refresh_route(
        &self,
        topic: &str,
        wait: impl Into<Wait>,
    ) -> Result<Arc<Route>, ClientError> {
        let epoch = self.directory.epoch.load(Ordering::SeqCst);
        match self.fetch_route(topic, wait).await {
            Ok(data) => Ok(self.keep(topic, Route::new(topic, data, &self.namespace), epoch)),
            Err(error) => {
                // Where routes are polled, sends need not each wait for a name server that is away.
                if !self.is_event_driven
                    && let Some(old) = self.directory.routes.write().get_mut(topic)
                    && !old.route.is_template
                {
                    old.epoch = old.epoch.max(epoch);
                }
                self.cached_route(topic).ok_or(error)
            }
        }
    }

    /// Asks for the route to send by. For an unknown topic, that is the template's.
    pub async fn refresh_route_or_template(
        &self,
        topic: &str,
        template: &str,
        most_queues: u32,
        wait: impl Into<Wait> + Copy,
    ) -> Result<Arc<Route>, ClientError> {
        let epoch = self.directory.epoch.load(Ordering::SeqCst);
        let error = match self.refresh_route(topic, wait).await {
            Ok(route) => return Ok(route),
            Err(error) => error,
        };
        if error.kind() == ErrorKind::NoRoute
            && let Ok(data) = self.fetch_route(template, wait).await
        {
            let route = Route::modelled_on(topic, data, most_queues, &self.namespace);
            return Ok(self.keep(topic, route, epoch));
        }
        self.last_route(topic).ok_or(error)
    }

    /// Caches `route` and tells those who read the topic, unless it says nothing new.
    fn keep(&self, topic: &str, route: Route, epoch: u64) -> Arc<Route> {
        let mut routes = self.directory.routes.write();
        let turn = match routes.get_mut(topic) {
            Some(old) if old.epoch > epoch => return Arc::clone(&old.route),
            Some(old)
                if old.route.data == route.data && old.route.is_template == route.is_template =>
            {
                old.epoch = epoch;
                return Arc::clone(&old.route);
            }
            Some(old) => old.route.turn.load(Ordering::Relaxed),
            None => self.random.lock().u16(..).into(),
        };
        route.turn.store(turn, Ordering::Relaxed);
        self.learn_brokers(&route.data.brokers);
        let route = Arc::new(route);
        routes.insert(topic.into(), Cached { route: Arc::clone(&route), epoch });
        drop(routes);

        if !route.is_template {
            let members = self.members().into_iter();
            for member in members.filter(|member| member.topics().iter().any(|own| own == topic)) {
                member.changed(Change::Route(topic));
            }
        }
        self.changes.notify();
        route
    }

    pub fn forget_route(&self, topic: &str) {
        self.directory.routes.write().remove(topic);
    }

    pub fn mark_routes_stale(&self) {
        self.directory.epoch.fetch_add(1, Ordering::SeqCst);
    }

    /// Looks up every topic that is sent to or read, and forgets the brokers that none is on.
    pub(super) async fn refresh_routes(&self) {
        let mut topics: BTreeSet<_> = self.directory.routes.read().keys().cloned().collect();
        topics.extend(self.wanted_topics());
        for topic in topics {
            if let Err(error) = self.refresh_route(&topic, Style::Async).await {
                tracing::debug!(topic, %error, "no route");
                // The next send asks for the template's route again.
                self.directory.routes.write().retain(|own, cached| {
                    *own != topic || !cached.route.is_template || error.kind() != ErrorKind::NoRoute
                });
            }
        }
        if !self.wants_every_broker() {
            self.forget_offline_brokers();
        } else if let Ok(brokers) = self.fetch_brokers(Style::Async).await {
            let addresses = brokers.into_iter().map(|broker| (broker.name, broker.addresses));
            *self.directory.brokers.write() = addresses.collect();
        }
    }

    /// All brokers that the name server knows, by name.
    pub async fn fetch_brokers(&self, style: Style) -> Result<Vec<BrokerData>, ClientError> {
        let mut brokers: Vec<BrokerData> =
            self.ask_name_server(&Request::ClusterInfo, style).await?;
        brokers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(brokers)
    }

    fn learn_brokers(&self, brokers: &[BrokerData]) {
        let addresses =
            brokers.iter().map(|broker| (broker.name.clone(), broker.addresses.clone()));
        self.directory.brokers.write().extend(addresses);
    }

    fn forget_offline_brokers(&self) {
        let routes = self.directory.routes.read();
        let listed = routes.values().flat_map(|cached| &cached.route.data.brokers);
        let listed: BTreeSet<_> = listed.flat_map(|broker| broker.addresses.values()).collect();
        self.directory.brokers.write().retain(|_, addresses| {
            addresses.retain(|_, address| listed.contains(address));
            !addresses.is_empty()
        });
    }

    /// The address of a broker's master, if a route has named one.
    pub fn master(&self, broker: &str) -> Option<Address> {
        self.directory.brokers.read().get(broker)?.get(&BrokerData::MASTER).cloned()
    }

    /// The master or replica with this id, or else the one with the lowest, and the id that it has.
    pub fn replica(&self, broker: &str, id: u64) -> Option<(u64, Address)> {
        let brokers = self.directory.brokers.read();
        let addresses = brokers.get(broker)?;
        let (id, address) = addresses.get_key_value(&id).or(addresses.first_key_value())?;
        Some((*id, address.clone()))
    }

    /// Like [`Instance::master`], but looks `topic` up if it has to.
    pub async fn find_master(
        &self,
        broker: &str,
        topic: &str,
        wait: impl Into<Wait> + Copy,
    ) -> Result<Address, ClientError> {
        if let Some(address) = self.route(topic, wait).await?.master(broker) {
            return Ok(address.clone());
        }
        let route = self.refresh_route(topic, wait).await?;
        route.master(broker).cloned().or_else(|| self.master(broker)).ok_or_else(|| {
            ClientError::new(ErrorKind::NoRoute, format_args!("broker {broker:?} has no master"))
        })
    }

    /// The name of the broker at `address`.
    pub fn broker_at(&self, address: &Address) -> Option<Arc<str>> {
        let brokers = self.directory.brokers.read();
        let mut named = brokers.iter().filter(|(_, own)| own.values().any(|own| own == address));
        named.next().map(|(name, _)| name.clone())
    }

    /// Every known master, and every replica if asked.
    pub(super) fn broker_addresses(&self, with_replicas: bool) -> BTreeSet<Address> {
        let brokers = self.directory.brokers.read();
        let all = brokers.values().flatten();
        let wanted = all.filter(|&(&id, _)| with_replicas || id == BrokerData::MASTER);
        wanted.map(|(_, address)| address.clone()).collect()
    }
}

fn is_out_of_service(error: &ClientError) -> bool {
    matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Timeout | ErrorKind::BadReply)
        || error.code() == Some(ResultCode::GO_AWAY)
}
