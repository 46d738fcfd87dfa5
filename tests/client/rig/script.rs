//! A transport that records the requests through another, and can answer in its place.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pocketmq::Clock;
use pocketmq::internals::{
    Call, CallError, Fields, Link, Peer, PeerEvent, PeerRequest, Request, Response,
};
use pocketmq::protocol::{Address, RequestKind, ResultCode, Status, Transport};

/// Given a request and a way to pass it on, returns its call.
type Rule = dyn Fn(&Asked, &dyn Fn() -> Call) -> Call + Send + Sync;

#[derive(Clone)]
pub struct Script(Arc<Shared>);

struct Shared {
    inner: Box<dyn Transport>,
    rule: Mutex<Option<Arc<Rule>>>,
    log: Mutex<Vec<Asked>>,
    is_silent: AtomicBool,
    name_servers: Mutex<Option<Vec<Address>>>,
}

#[derive(Clone, Debug)]
pub struct Asked {
    pub to: Address,
    pub kind: RequestKind,
    pub fields: Fields,
    /// `None` for a one-way request.
    pub timeout: Option<Duration>,
}

pub fn refusal(code: ResultCode) -> Call {
    Call::ready(Err(Status::new(code, "as scripted").into()))
}

impl Script {
    pub fn around(inner: impl Transport) -> Self {
        let (rule, log, is_silent, name_servers) = Default::default();
        Self(Arc::new(Shared { inner: Box::new(inner), rule, log, is_silent, name_servers }))
    }

    /// Gives every request of this kind to `rule`, in place of any earlier rule.
    pub fn on(
        &self,
        kind: RequestKind,
        rule: impl Fn(&Asked, &dyn Fn() -> Call) -> Call + Send + Sync + 'static,
    ) {
        *self.0.rule.lock().unwrap() =
            Some(Arc::new(
                move |asked, proceed| {
                    if asked.kind == kind { rule(asked, proceed) } else { proceed() }
                },
            ));
    }

    pub fn heal(&self) {
        *self.0.rule.lock().unwrap() = None;
    }

    /// Stops telling clients that routes have changed, as over TCP.
    pub fn announce_nothing(&self) {
        self.0.is_silent.store(true, SeqCst);
    }

    /// Gives clients these name servers from now on.
    pub fn list_name_servers(&self, addresses: Vec<Address>) {
        *self.0.name_servers.lock().unwrap() = Some(addresses);
    }

    /// Empties the log.
    pub fn take_all(&self) -> Vec<Asked> {
        std::mem::take(&mut self.0.log.lock().unwrap())
    }

    /// Empties the log, and returns the requests of one kind.
    pub fn take(&self, kind: RequestKind) -> Vec<Asked> {
        self.take_all().into_iter().filter(|asked| asked.kind == kind).collect()
    }

    fn run(&self, asked: Asked, proceed: &dyn Fn() -> Call) -> Call {
        self.0.log.lock().unwrap().push(asked.clone());
        let rule = self.0.rule.lock().unwrap().clone();
        rule.map_or_else(proceed, |rule| rule(&asked, proceed))
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.inner.fmt(f)
    }
}

impl Transport for Script {
    fn link(&self, peer: Weak<dyn Peer>) -> Arc<dyn Link> {
        Arc::new_cyclic(|this: &Weak<Scripted>| Scripted {
            script: self.clone(),
            inner: self.0.inner.link(this.clone()),
            peer,
        })
    }

    fn name_servers(&self) -> Vec<Address> {
        self.0.name_servers.lock().unwrap().clone().unwrap_or_else(|| self.0.inner.name_servers())
    }

    fn clock(&self) -> Clock {
        self.0.inner.clock()
    }

    fn announces_changes(&self) -> bool {
        !self.0.is_silent.load(SeqCst) && self.0.inner.announces_changes()
    }
}

struct Scripted {
    script: Script,
    inner: Arc<dyn Link>,
    peer: Weak<dyn Peer>,
}

impl Link for Scripted {
    fn invoke(
        &self,
        to: &Address,
        request: &Request<'_>,
        fields: &Fields,
        timeout: Duration,
    ) -> Call {
        let asked = Asked {
            to: to.clone(),
            kind: request.kind(),
            fields: fields.clone(),
            timeout: Some(timeout),
        };
        self.script.run(asked, &|| self.inner.invoke(to, request, fields, timeout))
    }

    fn invoke_oneway(
        &self,
        to: &Address,
        request: &Request<'_>,
        fields: &Fields,
    ) -> Result<(), CallError> {
        let asked =
            Asked { to: to.clone(), kind: request.kind(), fields: fields.clone(), timeout: None };
        let proceed =
            || Call::ready(self.inner.invoke_oneway(to, request, fields).map(Response::from));
        self.script.run(asked, &proceed).wait().map(drop)
    }

    fn close(&self) {
        self.inner.close();
    }
}

impl Peer for Scripted {
    fn request(&self, from: &Address, request: PeerRequest) -> Call {
        match self.peer.upgrade() {
            Some(peer) => peer.request(from, request),
            None => Call::ready(Err(CallError::Disconnected(from.clone()))),
        }
    }

    fn event(&self, event: PeerEvent) {
        let is_withheld = event == PeerEvent::RoutesChanged && self.script.0.is_silent.load(SeqCst);
        self.peer.upgrade().filter(|_| !is_withheld).inspect(|peer| peer.event(event));
    }
}
