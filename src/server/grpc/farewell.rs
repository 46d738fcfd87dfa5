//! Ending a connection as soon as it has its answers.
//!
//! hyper waits until the client has answered a ping, which one with no call of its own under way
//! may not even read. So this keeps count of what is still owed, and waits for that instead.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use crate::time::either;

/// For the last bytes to be written, and for a client that listens to close its own side first.
const LAST_WORD: Duration = Duration::from_millis(20);

/// Runs a connection's calls. Clones share it.
#[derive(Clone)]
pub(super) struct Answers(watch::Sender<()>);

/// A call under way, or bytes of its reply that are not yet written.
pub(super) type Owed = watch::Receiver<()>;

impl Answers {
    pub fn new() -> Self {
        Self(watch::Sender::new(()))
    }

    pub fn owe(&self) -> Owed {
        self.0.subscribe()
    }

    /// Drives the connection until it ends, or nothing is owed.
    pub async fn finish(&self, exchange: impl Future + Unpin) {
        let paid = async {
            self.0.closed().await;
            sleep(LAST_WORD).await;
        };
        either(exchange, paid).await;
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Answers {
    fn execute(&self, call: F) {
        let owed = self.owe();
        tokio::spawn(async move {
            call.await;
            drop(owed);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use hyper::rt::Executor;
    use tokio::sync::oneshot;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn it_waits_for_calls_but_not_for_a_silent_client() {
        let (answers, (answer, answered)) = (Answers::new(), oneshot::channel());
        answers.execute(async { answered.await.unwrap() });
        timeout(3 * LAST_WORD, answers.finish(pending::<()>())).await.unwrap_err();
        answer.send(()).unwrap();
        timeout(Duration::from_secs(60), answers.finish(pending::<()>())).await.unwrap();
    }
}
