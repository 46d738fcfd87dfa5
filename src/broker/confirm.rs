//! Holding an answer back until what it reports is as safe as the store was asked to make it.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::engine::Engine;
use crate::protocol::{Call, Outcome, PendingReply, Response, SendStatus, Status};
use crate::store::{MessageStore, PendingPut, PutError, PutStatus, Receipt};

/// Who does the sync is open until it is waited for: a blocked thread, or else the background.
struct Confirmation {
    store: MessageStore,
    receipt: Receipt,
    response: Option<Response>,
    put: Option<PendingPut>,
}

impl Engine {
    /// Answers once the record of `receipt` is stored.
    #[inline]
    pub(super) fn confirm(&self, receipt: Receipt, response: Response) -> Call {
        if !self.store.puts_wait() {
            return Call::ready(Ok(response));
        }
        if self.syncs_inline() {
            return Call::ready(conclude(response, self.store.confirm_blocking(receipt)));
        }
        let store = self.store.clone();
        Call::pending(Confirmation { store, receipt, response: Some(response), put: None })
    }

    /// Answers once every change to the state so far is stored.
    pub(super) fn confirm_state(&self, response: impl Into<Response>) -> Call {
        let last_write = self.state.lock().last_write;
        match last_write {
            Some(receipt) => self.confirm(receipt, response.into()),
            None => Call::ready(Ok(response.into())),
        }
    }

    /// Follows changes that no answer waits for.
    pub(super) fn sync_soon(&self) {
        if self.syncs_inline() {
            // A failure stops the store, and the next request meets that.
            let _ = self.sync();
        } else {
            self.store.sync_soon();
        }
    }

    /// Blocks until every change to the state so far is stored, and so can be read.
    pub(super) fn sync(&self) -> Result<(), Status> {
        let last_write = self.state.lock().last_write;
        Ok(last_write.map(|receipt| self.store.confirm_blocking(receipt)).transpose().map(drop)?)
    }

    /// On a manual clock nothing is left to another thread, so that each run is the same.
    fn syncs_inline(&self) -> bool {
        self.clock.is_manual() && !self.store.puts_time_out()
    }
}

fn conclude(mut response: Response, put: Result<Receipt, PutError>) -> Outcome {
    match (&mut response, put) {
        (Response::Sent(sent), Ok(receipt)) => {
            sent.status = match receipt.status {
                PutStatus::Ok => SendStatus::Ok,
                PutStatus::ReplicaTimeout => SendStatus::ReplicaTimeout,
                PutStatus::ReplicaNotAvailable => SendStatus::ReplicaNotAvailable,
            };
        }
        (Response::Sent(sent), Err(PutError::FlushTimeout { .. })) => {
            sent.status = SendStatus::FlushTimeout;
        }
        (_, put) => drop(put.map_err(Status::from)?),
    }
    Ok(response)
}

impl Confirmation {
    fn conclude(&mut self, put: Result<Receipt, PutError>) -> Outcome {
        conclude(self.response.take().expect("a finished call was polled"), put)
    }
}

impl PendingReply for Confirmation {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Outcome> {
        let put = self.put.get_or_insert_with(|| self.store.confirm(self.receipt));
        Pin::new(put).poll(context).map(|put| self.conclude(put))
    }

    fn wait(&mut self) -> Outcome {
        let put = self
            .put
            .take()
            .map_or_else(|| self.store.confirm_blocking(self.receipt), PendingPut::wait);
        self.conclude(put)
    }
}

impl Drop for Confirmation {
    fn drop(&mut self) {
        // Readers see a one-way send only once it is synced.
        if self.response.is_some() && self.put.is_none() {
            drop(self.store.confirm(self.receipt));
        }
    }
}
