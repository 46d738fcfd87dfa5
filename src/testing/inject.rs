//! Making the scripted faults happen, around every request of every transport.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::fault::Target;
use super::site::Site;
use super::{Fault, Stage};
use crate::broker::Interceptor;
use crate::disk::{DiskFault, DiskOp};
use crate::protocol::{
    Address, Call, CallError, Cause, Outcome, PopRequest, Popped, Request, Response, ResultCode,
    SendStatus, Status,
};
use crate::time::either;

/// What a scripted timeout claims to have waited: the default of RocketMQ's clients.
const TIMED_OUT: CallError = CallError::Timeout(Duration::from_secs(3));

pub(super) struct Injector(pub Weak<Stage>);

impl Interceptor for Injector {
    fn intercept(&self, broker: &str, request: &Request<'_>, proceed: &dyn Fn() -> Call) -> Call {
        let Some(stage) = self.0.upgrade() else { return proceed() };
        match (stage.site(broker), request) {
            (_, Request::Send(send)) if send.group == super::load::GROUP => proceed(),
            (Ok(site), _) => {
                let passage = Passage { stage: &stage, site, request, proceed };
                // A broker without power sends no reply, whatever its engine makes of the disk.
                let (has_lost_power, address) = (site.has_lost_power(), passage.address());
                then(passage.run(), move |outcome| match outcome {
                    Err(_) if has_lost_power.load(SeqCst) => Err(CallError::Disconnected(address)),
                    outcome => outcome,
                })
            }
            // The name server, or a broker that the test has added to the loopback itself.
            (Err(_), _) => proceed(),
        }
    }
}

/// One request on its way to one broker.
struct Passage<'a, 'r> {
    stage: &'a Arc<Stage>,
    site: &'a Site,
    request: &'a Request<'r>,
    proceed: &'a dyn Fn() -> Call,
}

impl Passage<'_, '_> {
    fn run(&self) -> Call {
        let target = Target::of(&self.site.name, self.request);
        let Some(fault) = self.stage.faults.take(&target) else { return self.pass() };
        tracing::debug!(%fault, request = ?target.kind, broker = target.broker, "scripted fault");
        let fail = |error: CallError| Call::ready(Err(error));
        match fault {
            Fault::Busy => fail(Status::new(ResultCode::SYSTEM_BUSY, "the broker is busy").into()),
            Fault::Timeout => fail(TIMED_OUT),
            Fault::ReplyLost => then(self.pass(), |_| Err(TIMED_OUT)),
            Fault::Duplicate => {
                let (first, second) = (self.pass(), self.pass());
                Call::later(async { (first.await, second.await).0 })
            }
            Fault::FlushTimeout => self.end_as(SendStatus::FlushTimeout),
            Fault::ReplicaTimeout => self.end_as(SendStatus::ReplicaTimeout),
            Fault::ReplicaNotAvailable => self.end_as(SendStatus::ReplicaNotAvailable),
            Fault::BrokerDown => fail(CallError::Unreachable {
                address: self.address(),
                reason: "the broker is down".into(),
            }),
            Fault::DiskFull => {
                let status = Status::new(ResultCode::SERVICE_NOT_AVAILABLE, "the disk is full");
                fail(status.because(Cause::Full).into())
            }
            Fault::FailedSync => {
                if let Ok(disk) = self.site.disk() {
                    disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
                }
                self.pass()
            }
            Fault::PowerCut => {
                self.cut_power();
                fail(CallError::Disconnected(self.address()))
            }
        }
    }

    /// Hands the request to the broker, and watches what comes of it.
    fn pass(&self) -> Call {
        match self.request {
            Request::Send(send) => {
                let call = (self.proceed)();
                self.stage.sent.note(&send.messages, call)
            }
            Request::Pop(pop) => self.pop(pop),
            Request::Pull(pull) => self.deliver(&pull.group),
            Request::Ack { group, topic, lease } => {
                let is_doubled = self.stage.duplicates.is_doubled(group, topic, lease);
                then((self.proceed)(), move |outcome| match outcome {
                    Err(error) if is_doubled && error.cause() == Some(Cause::StaleReceipt) => {
                        Ok(Response::Done)
                    }
                    outcome => outcome,
                })
            }
            _ => (self.proceed)(),
        }
    }

    /// The broker knows nothing of duplicates, so a parked pop ends empty when one appears. Its
    /// consumer then asks again.
    fn pop(&self, pop: &PopRequest) -> Call {
        let added = self.stage.duplicates.added.listen();
        if let Some(popped) = self.stage.duplicates.take(&self.site.name, pop) {
            return Call::ready(Ok(popped.into()));
        }
        let call = self.deliver(&pop.group);
        if call.is_ready() {
            return call;
        }
        Call::later(async {
            either(call, added).await.unwrap_or_else(|| Ok(Popped::default().into()))
        })
    }

    /// A poll may be parked before a rule is added, so its reply is matched too.
    fn deliver(&self, group: &str) -> Call {
        let (stage, kind) = (Arc::downgrade(self.stage), self.request.kind());
        let (broker, group) = (self.site.name.clone(), group.to_owned());
        let topic = self.request.topic().unwrap_or_default().to_owned();
        then((self.proceed)(), move |outcome| {
            let response = outcome?;
            let has_messages = match &response {
                Response::Popped(popped) => !popped.messages.is_empty(),
                Response::Pulled(pulled) => !pulled.messages.is_empty(),
                _ => false,
            };
            let Some(stage) = stage.upgrade().filter(|_| has_messages) else { return Ok(response) };
            let target = Target { broker: &broker, kind, topic: Some(&topic), is_delivery: true };
            match (stage.faults.take(&target), &response) {
                (Some(Fault::Duplicate), Response::Popped(popped)) => {
                    stage.duplicates.add(&group, &topic, &popped.messages);
                }
                (Some(_), _) => return Err(TIMED_OUT),
                (None, _) => {}
            }
            Ok(response)
        })
    }

    fn end_as(&self, status: SendStatus) -> Call {
        then(self.pass(), move |mut outcome| {
            if let Ok(Response::Sent(sent)) = &mut outcome {
                sent.status = status;
            }
            outcome
        })
    }

    fn cut_power(&self) {
        let Ok(disk) = self.site.disk() else { return };
        let is_armed = Arc::new(AtomicBool::new(true));
        disk.intercept({
            let (is_armed, has_lost_power) = (Arc::clone(&is_armed), self.site.has_lost_power());
            move |call| {
                if call.op == DiskOp::SyncFile && is_armed.swap(false, SeqCst) {
                    has_lost_power.store(true, SeqCst);
                    call.disk.cut_power();
                }
                None
            }
        });
        drop((self.proceed)());
        is_armed.store(false, SeqCst);
        if let Err(error) = self.site.cut_power(&self.stage.loopback) {
            tracing::error!(%error, "the broker stays down after a scripted power cut");
        }
    }

    fn address(&self) -> Address {
        self.stage.loopback.address_of(&self.site.name)
    }
}

/// Changes a call's outcome, in the poll that brings it.
pub(super) fn then(call: Call, change: impl FnOnce(Outcome) -> Outcome + Send + 'static) -> Call {
    if call.is_ready() {
        Call::ready(change(call.wait()))
    } else {
        Call::later(async { change(call.await) })
    }
}
