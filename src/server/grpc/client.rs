//! One client: its sessions with the brokers, its settings, and the way to ask it something.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::commands::Commands;
use super::connection::Connection;
use super::leases::Leases;
use super::proto::{Check, Command, Settings};
use super::status::Result;
use super::{Gateway, outgoing, receipt, settings};
use crate::broker::{self, Cluster, Session};
use crate::protocol::{
    Address, Call, CallError, Peer, PeerEvent, PeerRequest, Request, Response, ResultCode, Status,
    TransactionCheck,
};

/// When the last handle is dropped, its memberships end, and the leases that it still has too.
pub(super) struct Client {
    pub id: Arc<str>,
    pub language: String,
    pub leases: Leases,
    /// As the client sent them. Calls may come first.
    pub settings: Mutex<Option<Settings>>,
    pub commands: Commands,
    /// The topics that it has sent transactional messages to, and so has a checker for.
    pub transacts_on: Mutex<BTreeSet<String>>,
    this: Weak<Self>,
    gateway: Weak<Gateway>,
    cluster: Cluster,
    host: SocketAddr,
    sessions: Mutex<BTreeMap<String, Arc<Session>>>,
    has_ended: watch::Sender<bool>,
}

impl Client {
    pub fn new(connection: &Connection, id: &str, language: &str) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            id: id.into(),
            language: language.into(),
            leases: Leases::new(&connection.gateway.service.cluster),
            settings: Mutex::default(),
            commands: Commands::default(),
            transacts_on: Mutex::default(),
            this: Weak::clone(this),
            gateway: Arc::downgrade(&connection.gateway),
            cluster: connection.gateway.service.cluster.clone(),
            host: connection.remote,
            sessions: Mutex::default(),
            has_ended: watch::Sender::new(false),
        })
    }

    /// Makes a request of a broker at once, and gives a future for the answer.
    pub fn ask<T: TryFrom<Response>>(
        &self,
        broker: &str,
        request: &Request<'_>,
    ) -> impl Future<Output = Result<T>> + use<T> {
        let call = self.call(broker, request);
        async {
            let unexpected = |_| CallError::BadReply("it is of another kind".into());
            Ok(call.await?.try_into().map_err(unexpected)?)
        }
    }

    pub fn call(&self, broker: &str, request: &Request<'_>) -> Call {
        match self.session(broker) {
            Some(session) => session.handle(request),
            None => {
                let reason = "no broker of that name is running".into();
                Call::ready(Err(CallError::Unreachable { address: broker.into(), reason }))
            }
        }
    }

    /// Opens one where there is none, or the broker has restarted.
    fn session(&self, broker: &str) -> Option<Arc<Session>> {
        let mut sessions = self.sessions.lock();
        if let Some(session) = sessions.get(broker).filter(|session| !session.is_ended()) {
            return Some(Arc::clone(session));
        }
        let client = broker::Client {
            peer: Weak::clone(&self.this) as _,
            // All brokers share one port, so a check tells by this which of them is asking.
            broker_address: broker.into(),
            host: Some(self.host),
            language: self.language.clone(),
            version: 0,
            real_time: true,
        };
        let session = Arc::new(self.cluster.connect(broker, client)?);
        sessions.insert(broker.into(), Arc::clone(&session));
        Some(session)
    }

    /// Tells every broker what the client produces and consumes.
    pub fn introduce(&self) -> Vec<Call> {
        let mut heartbeat = settings::heartbeat(&self.id, self.settings.lock().as_ref());
        heartbeat.producer_groups.extend(self.transacts_on.lock().iter().cloned());
        let request = Request::Heartbeat(heartbeat);
        self.cluster.brokers().iter().map(|broker| self.call(broker.name(), &request)).collect()
    }

    /// Ends its polls.
    pub fn end(&self) {
        self.has_ended.send_replace(true);
    }

    pub async fn ended(&self) {
        // The sender lives as long as `self`.
        let _ = self.has_ended.subscribe().wait_for(|&has_ended| has_ended).await;
    }

    /// A broker takes a topic's producers in turn, but only some of them have a checker. So the
    /// question goes to one that has sent transactions there, while there is any.
    fn check(&self, broker: &str, check: &TransactionCheck) {
        let (topic, gateway) = (check.message.topic(), self.gateway.upgrade());
        let command = Command {
            check: Some(Check {
                message: Some(outgoing::half_message(&check.message)),
                transaction_id: receipt::transaction_id(broker, check.position),
            }),
            ..Command::default()
        };
        let takes =
            |own: &Self| own.transacts_on.lock().contains(topic) && own.commands.tell(&command);
        let mut others = gateway.iter().flat_map(|gateway| gateway.clients.all());
        if !takes(self) && !others.any(|other| takes(&other)) {
            self.commands.tell(&command);
        }
    }
}

impl Peer for Client {
    fn request(&self, from: &Address, request: PeerRequest) -> Call {
        match request {
            PeerRequest::CheckTransaction(check) => self.check(from.as_str(), &check),
            // Every member reads every queue.
            PeerRequest::MembersChanged { .. } => {}
            PeerRequest::Reply(_) | PeerRequest::ConsumerReport { .. } => {
                let code = ResultCode::REQUEST_CODE_NOT_SUPPORTED;
                return Call::ready(Err(Status::new(code, "it is a gRPC client").into()));
            }
        }
        Call::ready(Ok(Response::Done))
    }

    /// Its next call opens a new session.
    fn event(&self, _: PeerEvent) {}
}
