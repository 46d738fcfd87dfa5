//! What the producers and consumers of one client share: Java's `MQClientInstance`.
//!
//! Every name here is the one on the wire, with its namespace. Background futures may hold the
//! instance strongly, since a shutdown drops them; they must never hold a `Client`.

mod caller;
mod heartbeat;
mod lookup;
mod peer;
mod roster;
mod route;
mod tasks;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use caller::Caller;
pub(crate) use heartbeat::INNER_PRODUCER;
pub(crate) use lookup::Wait;
pub(crate) use roster::{Change, Member, ProducerRole, Registration};
pub(crate) use route::Route;

use super::lane::Lane;
use super::namespace::Namespace;
use super::producer::Requests;
use super::trace::Tracer;
use super::{ClientError, ClientOptions, ServiceState};
use crate::format::{IdGenerator, IdLayout};
use crate::protocol::{Address, Request, Response, Style, Transport};
use crate::time::{Clock, Executor, Signal, Timers};

pub(crate) struct Instance {
    pub id: String,
    pub options: ClientOptions,
    pub namespace: Namespace,
    pub clock: Clock,
    pub caller: Caller,
    pub executor: Executor,
    pub timers: Timers,
    /// Whether changes are announced and the user wants no polling. No periodic timer runs then.
    pub is_event_driven: bool,
    /// Notified when a route has changed or may have, on news of a connection, and at shutdown.
    pub changes: Signal,
    pub ids: Mutex<IdGenerator>,
    pub random: Mutex<fastrand::Rng>,
    pub tracer: Option<Tracer>,
    pub requests: Requests,
    pub callbacks: Lane,
    pub checks: Lane,
    this: Weak<Self>,
    transport: Arc<dyn Transport>,
    directory: lookup::Directory,
    roster: Mutex<roster::Roster>,
    chores: Mutex<tasks::Chores>,
    is_started: AtomicBool,
    is_stopping: AtomicBool,
    is_stopped: AtomicBool,
}

impl Instance {
    pub(super) fn new(options: ClientOptions, transport: Arc<dyn Transport>) -> Arc<Self> {
        let clock = options.clock.clone().unwrap_or_else(|| transport.clock());
        let mut random = options.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        let process_id = if options.seed.is_some() { random.u32(..) } else { std::process::id() };
        let ids = match options.id_layout {
            IdLayout::Remoting => {
                IdGenerator::new(transport.local_ip(), process_id, random.u32(..))
            }
            // Six random bytes stand for the MAC address, since one process may have many clients.
            IdLayout::V5 => IdGenerator::v5(std::array::from_fn(|_| random.u8(..)), process_id),
        };
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            id: options.client_id(&*transport),
            namespace: options.namespace.clone(),
            caller: Caller::new(
                transport.link(this.clone()),
                options.rpc_hooks.clone(),
                options.max_calls_in_flight,
            ),
            executor: Executor::new(&clock),
            timers: Timers::new(&clock),
            is_event_driven: options.event_driven && transport.announces_changes(),
            changes: Signal::default(),
            ids: Mutex::new(ids),
            random: Mutex::new(random),
            tracer: options.trace_topic.clone().map(Tracer::new),
            requests: Requests::default(),
            callbacks: Lane::default(),
            checks: Lane::default(),
            this: this.clone(),
            directory: lookup::Directory::default(),
            roster: Mutex::default(),
            chores: Mutex::default(),
            is_started: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            options,
            clock,
            transport,
        })
    }

    pub fn state(&self) -> ServiceState {
        match (self.is_started.load(SeqCst), self.is_stopping.load(SeqCst)) {
            (_, true) => ServiceState::Shutdown,
            (true, false) => ServiceState::Running,
            (false, false) => ServiceState::Created,
        }
    }

    /// Whether the brokers are in this process, where dropping a call that waits takes it back.
    pub fn is_in_process(&self) -> bool {
        self.transport.announces_changes()
    }

    /// Fails once the client is shut down.
    #[inline]
    pub fn check_open(&self) -> Result<(), ClientError> {
        if self.is_stopped.load(SeqCst) { Err(ClientError::closed("client")) } else { Ok(()) }
    }

    /// Starts the scheduled tasks, the first time. Registering does it too.
    pub fn start(&self) -> Result<(), ClientError> {
        self.check_open()?;
        if !self.is_started.swap(true, SeqCst) && !self.is_event_driven {
            self.schedule_tasks();
        }
        Ok(())
    }

    /// Makes a request within the client's call timeout.
    pub async fn call<T: TryFrom<Response, Error = Box<Response>>>(
        &self,
        to: &Address,
        request: &Request<'_>,
        style: Style,
    ) -> Result<T, ClientError> {
        self.check_open()?;
        Ok(self.caller.call(to, request, self.options.call_timeout, style).await?)
    }

    /// Waits for no reply, so it is safe on any thread, a listener's included.
    pub(super) fn shutdown(&self) {
        if self.is_stopping.swap(true, SeqCst) {
            return;
        }
        self.members().iter().for_each(|member| member.changed(Change::Shutdown));
        self.flush_traces();
        self.is_stopped.store(true, SeqCst);
        self.leave_all();
        self.executor.stop();
        self.caller.close();
        self.requests.fail_all();
        self.changes.notify();
    }

    pub fn strong(&self) -> Option<Arc<Self>> {
        self.this.upgrade()
    }

    /// Runs `work` in the background.
    pub fn spawn<F>(&self, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if let Some(this) = self.strong() {
            self.executor.spawn(work(this));
        }
    }
}
