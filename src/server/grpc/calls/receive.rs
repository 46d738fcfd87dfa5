//! Receiving, with a long poll.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::{self, Stream, StreamExt};
use prost::Message;

use super::Caller;
use crate::format::topic;
use crate::protocol::{Leased, PopRequest, Popped, Request};
use crate::server::grpc::leases::{Held, Unsent};
use crate::server::grpc::proto::{Code, ReceiveMessage, Received, Time};
use crate::server::grpc::push::Push;
use crate::server::grpc::receipt::Receipt;
use crate::server::grpc::status::{self, Failure, Result};
use crate::server::grpc::{outgoing, renewal, settings};
use crate::server::rehost;

/// For a poll that names neither a time nor a deadline.
const DEFAULT_HOLD: Duration = Duration::from_secs(20);
const MAX_HOLD: Duration = Duration::from_secs(3600);
/// The most by which a poll ends before its deadline. The Rust client leaves no margin of its own.
const MAX_MARGIN: Duration = Duration::from_secs(2);
/// A parked poll keeps its request, so it takes a further place for each this many bytes.
const BYTES_PER_PLACE: usize = 1 << 10;
/// What gRPC's libraries take unless told otherwise.
const USUAL_MAX_FRAME_BYTES: usize = 4 << 20;

impl Caller {
    /// The status, each message, and the time.
    pub async fn receive(
        self,
        request: ReceiveMessage,
        deadline: Option<Duration>,
    ) -> Result<impl Stream<Item = Received>> {
        let pop = self.pop_request(&request, deadline)?;
        let places = 1 + request.encoded_len() / BYTES_PER_PLACE;
        let push = request
            .auto_renew
            .then(|| Arc::new(Push::new(&pop, request.attempt_id, &self.connection)));
        push.iter().for_each(|push| self.client.leases.review(push));
        let messages = self.poll(pop.clone(), places).await?;

        let (clock, host) = (&self.service().clock, self.connection.local);
        let with_receipt = |leased: Leased| {
            let receipt =
                Receipt { lease: leased.lease.clone(), position: leased.record.position() };
            let (text, mut held) =
                (receipt.to_string(), Held::new(&pop.group, &pop.topic, receipt));
            if push.is_some() {
                held = Held { push: push.clone(), until: clock.after(renewal::LONGEST), ..held };
            }
            (leased, text, Arc::new(held))
        };
        let messages: Vec<_> = messages.into_iter().map(with_receipt).collect();
        let leases = messages.iter().map(|(_, receipt, held)| (receipt.clone(), Arc::clone(held)));
        self.client.keep(&self.connection.gateway, leases, renewal::INTERVAL);
        let receipts = messages.iter().map(|(_, receipt, _)| receipt.clone()).collect();
        let unsent = Unsent { client: Arc::downgrade(&self.client), receipts };
        let status = match messages.len() {
            0 => Some(Code::MessageNotFound.status("no message came in time")),
            _ => status::ok(),
        };
        // Bodies are expanded one at a time, as the client reads.
        let topic = request.queue.and_then(|queue| queue.topic).unwrap_or_default();
        let messages = messages.into_iter().map(move |(mut leased, receipt, held)| {
            rehost::record(&mut leased.record, host);
            let message = Some(outgoing::leased_message(&leased, topic.clone(), receipt));
            let frame = Received { message, ..Received::default() };
            held.is_oversized.store(frame.encoded_len() > USUAL_MAX_FRAME_BYTES, Relaxed);
            frame
        });
        let first = Received { status, ..Received::default() };
        let last = Received { time: Some(clock.now().into()), ..Received::default() };
        let end = stream::once(async move {
            // The encoder hands over what it has, and is asked for more once there is room for that.
            tokio::task::yield_now().await;
            unsent.sent();
        });
        let frames = stream::iter(iter::once(first).chain(messages).chain([last]));
        Ok(frames.chain(end.filter_map(|()| std::future::ready(None))))
    }

    fn pop_request(
        &self,
        request: &ReceiveMessage,
        deadline: Option<Duration>,
    ) -> Result<PopRequest> {
        let (queue, group) = (request.queue.as_ref(), status::group_name(request.group.as_ref())?);
        let topic = status::topic_name(queue.and_then(|queue| queue.topic.as_ref()))?;
        let lease = match request.lease.as_ref().and_then(Time::duration) {
            _ if request.auto_renew => renewal::LEASE,
            Some(lease) => lease,
            None => {
                let reason = "the invisible time is missing or negative";
                return Err(Code::IllegalInvisibleTime.because(reason));
            }
        };
        let Ok(max @ 1..) = u32::try_from(request.batch) else {
            return Err(Code::BadRequest.because("the batch size must be 1 or more"));
        };
        let broker = match queue.and_then(|queue| queue.broker.as_ref()) {
            Some(broker) if !broker.name.is_empty() => broker.name.as_str().into(),
            _ => self.holders(topic)?[0].0.name().into(),
        };
        let ordered = settings::group_config(&self.service().cluster, group).ordered;
        Ok(PopRequest {
            broker,
            // Only an assignment's queue is meant. Simple consumers name one at random.
            queue: queue
                .filter(|_| ordered && request.auto_renew)
                .and_then(|q| q.id.try_into().ok()),
            max: max.min(PopRequest::MAX_MESSAGES),
            hold: hold(request.hold.as_ref(), deadline)?,
            filter: settings::filter(request.filter.as_ref())?,
            ordered,
            // A dead letter has used up its attempts before it is first read.
            max_attempts: topic.starts_with(topic::DEAD_LETTER_PREFIX).then_some(u32::MAX),
            ..PopRequest::new(group, topic, lease)
        })
    }

    async fn poll(&self, mut pop: PopRequest, places: usize) -> Result<Vec<Leased>> {
        let service = self.service();
        let places = self
            .connection
            .parked_polls
            .take_many(places)
            .zip(service.parked_polls.take_many(places));
        let is_crowded_out = places.is_none() && !std::mem::take(&mut pop.hold).is_zero();
        // Not asked until it is polled, or a client that has left would lease what no one gets.
        let popping = async { self.client.ask(&pop.broker.clone(), &Request::Pop(pop)).await };
        let Popped { messages, .. } = tokio::select! {
            biased;
            () = self.client.ended() => Popped::default(),
            popped = popping => popped?,
            () = service.stopped() => return Err(Failure::Unavailable("the server stops".into())),
        };
        // Told that there is nothing, a client would ask again at once.
        if is_crowded_out && messages.is_empty() {
            let reason = "there is no message, and too many polls wait already";
            return Err(Code::TooManyRequests.because(reason));
        }
        Ok(messages)
    }
}

fn hold(asked: Option<&Time>, deadline: Option<Duration>) -> Result<Duration> {
    let negative = || Code::IllegalPollingTime.because("the polling time is negative");
    let asked = asked.map(|time| time.duration().ok_or_else(negative)).transpose()?;
    let allowed = deadline.map(|deadline| deadline - (deadline / 2).min(MAX_MARGIN));
    Ok(asked.into_iter().chain(allowed).min().unwrap_or(DEFAULT_HOLD).min(MAX_HOLD))
}
