//! Waiting in real time, which is what I/O deadlines follow whatever the store's clock says.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Measures real time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn elapsed(self) -> Duration {
        self.0.elapsed()
    }
}

/// A moment in real time, or never.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub const NEVER: Self = Self(None);

    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// The time left, or `None` if there is no end to it.
    pub fn remaining(self) -> Option<Duration> {
        self.0.map(|at| at.saturating_duration_since(Instant::now()))
    }

    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    /// Sleeps until the thread is woken, at the latest until the deadline. It may return early.
    pub fn park(self) {
        self.remaining().map_or_else(thread::park, thread::park_timeout);
    }
}

/// Unlike parking, this leaves a wake-up for the wait that it is meant for.
#[cfg(windows)]
pub(crate) fn sleep(duration: Duration) {
    thread::sleep(duration);
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A waker that ends [`Deadline::park`] on the calling thread.
pub(crate) fn thread_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

/// Runs `future` on this thread. Returns `None` if the deadline comes first.
pub(crate) fn block_on<F: Future + Unpin>(future: &mut F, deadline: Deadline) -> Option<F::Output> {
    let waker = thread_waker();
    loop {
        match Pin::new(&mut *future).poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return Some(output),
            Poll::Pending if deadline.has_passed() => return None,
            Poll::Pending => deadline.park(),
        }
    }
}

/// Runs `future` to its end on this thread. One that is ready at once costs no allocation.
#[cfg(feature = "client")]
#[inline(always)]
pub(crate) fn wait<F: Future>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => block_on(&mut future, Deadline::NEVER).expect("there is no deadline"),
    }
}

/// The output of `wanted`, or `None` if `other` ends while it is not ready.
#[cfg(feature = "client")]
pub(crate) async fn either<T>(wanted: impl Future<Output = T>, other: impl Future) -> Option<T> {
    let (mut wanted, mut other) = (std::pin::pin!(wanted), std::pin::pin!(other));
    std::future::poll_fn(|context| match wanted.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => other.as_mut().poll(context).map(|_| None),
    })
    .await
}

/// The output of whichever of `futures` ends first.
#[cfg(feature = "client")]
pub(crate) async fn any<F: Future + Unpin>(mut futures: Vec<F>) -> F::Output {
    std::future::poll_fn(|context| {
        let mut polled = futures.iter_mut().map(|future| Pin::new(future).poll(context));
        polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}
