//! What every call of a client goes through, whatever the transport: hooks, and a limit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::client::{ClientError, RpcContext, RpcHook};
use crate::protocol::{Address, CallError, Fields, Link, Request, Response, Style};

pub(crate) struct Caller {
    link: Arc<dyn Link>,
    hooks: Vec<Arc<dyn RpcHook>>,
    in_flight: AtomicUsize,
    max_in_flight: usize,
}

/// A call's place among those in flight.
struct Permit<'a>(&'a AtomicUsize);

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Caller {
    pub fn new(link: Arc<dyn Link>, hooks: Vec<Arc<dyn RpcHook>>, max_in_flight: usize) -> Self {
        Self { link, hooks, in_flight: AtomicUsize::new(0), max_in_flight }
    }

    /// Makes the request when it is first polled, and expects an answer that holds a `T`.
    #[inline]
    pub async fn call<T: TryFrom<Response, Error = Box<Response>>>(
        &self,
        to: &Address,
        request: &Request<'_>,
        timeout: Duration,
        style: Style,
    ) -> Result<T, CallError> {
        let (others, _permit) = (self.in_flight.fetch_add(1, Relaxed), Permit(&self.in_flight));
        if others >= self.max_in_flight {
            return Err(CallError::TooManyCalls(self.max_in_flight));
        }
        let call = self.link.invoke(to, request, &self.fields(to, request)?, timeout);
        let outcome = if style == Style::Blocking { call.wait() } else { call.await };
        for hook in &self.hooks {
            let error = outcome.as_ref().err().cloned().map(ClientError::from);
            let (context, outcome) =
                (RpcContext::of(to, request), error.as_ref().map_or(Ok(()), Err));
            let _ = catch_unwind(AssertUnwindSafe(|| hook.after(&context, outcome)));
        }
        T::try_from(outcome?).map_err(|other| {
            CallError::BadReply(format!("{other:?} does not answer {:?}", request.kind()))
        })
    }

    pub fn call_oneway(&self, to: &Address, request: &Request<'_>) -> Result<(), CallError> {
        self.link.invoke_oneway(to, request, &self.fields(to, request)?)
    }

    pub fn close(&self) {
        self.link.close();
    }

    #[inline]
    fn fields(&self, to: &Address, request: &Request<'_>) -> Result<Fields, CallError> {
        let mut fields = Fields::new();
        for hook in &self.hooks {
            let context = RpcContext::of(to, request);
            let verdict = catch_unwind(AssertUnwindSafe(|| hook.before(&context, &mut fields)));
            verdict.unwrap_or_else(|_| Err("it panicked".into())).map_err(CallError::Hook)?;
        }
        Ok(fields)
    }
}
