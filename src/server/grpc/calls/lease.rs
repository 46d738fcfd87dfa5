//! What a consumer does with a message: acknowledge it, change its lease, or give it up.

use futures_util::future::join_all;

use super::{Caller, done};
use crate::protocol::{Call, Cause, PopRequest, Request, Response, SendBack};
use crate::server::grpc::leases::Held;
use crate::server::grpc::proto::{
    AckEntry, AckMessage, Acked, AckedEntry, ChangeLease, Changed, Code, ForwardToDeadLetters,
    StatusReply, Time,
};
use crate::server::grpc::receipt::Receipt;
use crate::server::grpc::status::{self, Failure, Result};

/// Clients acknowledge one message at a time, or one poll's.
const MAX_ACKS: usize = 1024;

impl Caller {
    pub async fn ack(&self, request: AckMessage) -> Result<Acked> {
        let group = status::group_name(request.group.as_ref())?;
        let topic = status::topic_name(request.topic.as_ref())?;
        if !(1..=MAX_ACKS).contains(&request.entries.len()) {
            return Err(Code::BadRequest.because(format!("an ack takes 1 to {MAX_ACKS} entries")));
        }
        let acks = request.entries.iter().map(|entry| self.ack_entry(group, topic, entry));
        let entries = join_all(acks).await.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(Acked { status: status::of_all(entries.iter().map(|entry| &entry.status)), entries })
    }

    async fn ack_entry(&self, group: &str, topic: &str, entry: &AckEntry) -> Result<AckedEntry> {
        let acking = async {
            let held = self.client.leases.find(group, topic, &entry.receipt)?;
            let latest = held.receipt.lock().await;
            let acked = self.ack_lease(&held, &latest).await;
            self.client.leases.settle(&entry.receipt, &held, &acked);
            acked
        };
        let status = status::of_entry(&acking.await)?;
        Ok(AckedEntry { id: entry.id.clone(), receipt: entry.receipt.clone(), status })
    }

    async fn ack_lease(&self, held: &Held, Receipt { lease, .. }: &Receipt) -> Result<()> {
        let (group, topic) = (held.group.clone(), held.topic.clone());
        self.client.ask(&lease.broker, &Request::Ack { group, topic, lease: lease.clone() }).await
    }

    /// A refusal repeats the old receipt, since some clients take whatever the reply has.
    pub async fn change_lease(&self, request: ChangeLease) -> Result<Changed> {
        let changed = self.changed(&request).await;
        let status = status::of_entry(&changed)?;
        Ok(Changed { status, receipt: changed.map_or(request.receipt, |new| new.to_string()) })
    }

    async fn changed(&self, request: &ChangeLease) -> Result<Receipt> {
        let group = status::group_name(request.group.as_ref())?;
        let topic = status::topic_name(request.topic.as_ref())?;
        let duration = request.lease.as_ref().and_then(Time::duration);
        let duration = duration.filter(|&own| own <= PopRequest::MAX_LEASE).ok_or_else(|| {
            Code::IllegalInvisibleTime.because("the invisible time must be from 0 to 12 hours")
        })?;
        let held = self.client.leases.find(group, topic, &request.receipt)?;
        let latest = held.receipt.lock().await;
        // A push consumer changes a lease only to have the message retried.
        let release = held.push.is_some() || duration.is_zero();
        let change = held.change(&latest.lease, duration, release);
        let changed = self.client.ask(&latest.lease.broker, &change).await;
        // The new time may be a retry's delay, so it stands even if the client vanishes.
        self.client.leases.settle(&request.receipt, &held, &changed);
        Ok(Receipt { lease: changed?, position: latest.position })
    }

    pub async fn bury(&self, request: ForwardToDeadLetters) -> Result<StatusReply> {
        let group = status::group_name(request.group.as_ref())?;
        let topic = status::topic_name(request.topic.as_ref())?;
        let held = self.client.leases.find(group, topic, &request.receipt)?;
        let latest = held.receipt.lock().await;
        let burying = async { Ok(self.send_back(&held, &latest, &request.id)?.await.map(drop)?) };
        let buried = burying.await;
        self.client.leases.settle(&request.receipt, &held, &buried);
        buried.map(|()| done())
    }

    /// One request makes the dead letter and ends the lease, so a failure leaves the receipt good.
    fn send_back(
        &self,
        held: &Held,
        Receipt { lease, position }: &Receipt,
        id: &str,
    ) -> Result<Call> {
        let down = || Failure::Unavailable(format!("no broker {:?} is running", lease.broker));
        let broker = self.service().cluster.broker(&lease.broker).ok_or_else(down)?;
        let back = Request::SendBack(SendBack {
            group: held.group.clone(),
            position: *position,
            delay_level: -1,
            max_reconsume_times: None,
            id: id.into(),
            topic: held.topic.clone(),
        });
        let _alone = self.connection.gateway.burial.lock();
        // The request names no lease, but only its holder may make it.
        match broker.check_lease(&held.group, &held.topic, lease) {
            Ok(()) => Ok(self.client.call(&lease.broker, &back)),
            // The message is settled, or another's to settle. Clients repeat this call for ever
            // on any refusal, and meanwhile neither consume on nor shut down.
            Err(refusal) if refusal.cause == Some(Cause::StaleReceipt) => {
                Ok(Call::ready(Ok(Response::Done)))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }
}
