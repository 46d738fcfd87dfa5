//! Messages that are delivered only if a local transaction commits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, slice};

use super::attempts::{Kind, Plan};
use super::choice::Choice;
use super::prepare::illegal;
use super::{Producer, SendMode, SendResult, Settings, TransactionContext};
use crate::client::hooks::shielded;
use crate::client::instance::Instance;
use crate::client::{
    ClientError, ErrorKind, Pending, ReceivedMessage, SendStatus, TransactionState,
};
use crate::format::{self, properties};
use crate::message::Message;
use crate::protocol::{Address, EndTransaction, Request, Style, TransactionCheck};

/// Further checks are dropped, and the broker asks again.
const MAX_WAITING_CHECKS: usize = 2000;

/// A half message, which no consumer sees until it is committed. If this is dropped undecided, the
/// broker later asks the group's [checker](super::ProducerBuilder::checker).
#[must_use = "the message waits until the transaction is committed or rolled back"]
pub struct Transaction {
    producer: Producer,
    /// As it travelled.
    message: Message<'static>,
    sent: SendResult,
}

/// How [`Producer::send_in_transaction`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionResult {
    /// The send of the half message.
    pub sent: SendResult,
    /// What the local transaction returned. It is `Rollback` if that was never run.
    pub state: TransactionState,
    /// Why the broker may not have heard the outcome. It then asks the checker.
    pub unconfirmed: Option<ClientError>,
}

impl Producer {
    /// Sends a half message, runs `local`, and tells the broker what that returned. A panic in it
    /// counts as [`TransactionState::Unknown`].
    ///
    /// `local` runs on the thread that waits or polls, and only once the half message is safely
    /// stored. For a local transaction that is itself async, use [`Producer::begin_transaction`].
    ///
    /// # Errors
    /// As [`Producer::begin_transaction`], and then `local` has not run. A failure to report the
    /// outcome is in [`TransactionResult::unconfirmed`].
    pub fn send_in_transaction<'a>(
        &'a self,
        message: Message<'a>,
        local: impl FnOnce(&SendResult) -> TransactionState + Send + 'a,
    ) -> Pending<'a, TransactionResult> {
        Pending::new(move |style| async move {
            let transaction = self.send_half(message, style).await?;
            let state = match transaction.sent.status {
                SendStatus::Ok => catch_unwind(AssertUnwindSafe(|| local(&transaction.sent)))
                    .unwrap_or(TransactionState::Unknown),
                _ => TransactionState::Rollback,
            };
            let unconfirmed = transaction.end(state, style).await.err();
            Ok(TransactionResult { sent: transaction.sent, state, unconfirmed })
        })
    }

    /// Sends a half message, for the caller to commit or roll back. One whose status is not
    /// [`SendStatus::Ok`] is rolled back, and the call fails.
    ///
    /// # Errors
    /// As [`Producer::send`], and if the message is delayed or the broker rejects transactions.
    pub fn begin_transaction<'a>(&'a self, message: Message<'a>) -> Pending<'a, Transaction> {
        Pending::new(move |style| async move {
            let transaction = self.send_half(message, style).await?;
            let status = transaction.sent.status;
            if status == SendStatus::Ok {
                return Ok(transaction);
            }
            let unconfirmed = transaction.end(TransactionState::Rollback, style).await.is_err();
            let text = format!("the half message's status is {status:?}, so it was rolled back");
            Err(ClientError::new(ErrorKind::Timeout, text).or_stored(unconfirmed))
        })
    }

    async fn send_half(
        &self,
        mut message: Message<'_>,
        style: Style,
    ) -> Result<Transaction, ClientError> {
        self.check_running()?;
        if self.0.role.checker.is_none() {
            return Err(ClientError::invalid("a producer needs a checker to begin transactions"));
        }
        let sender = self.sender();
        sender.check(slice::from_mut(&mut message), false)?;
        if message.is_delayed() {
            return Err(illegal("a message in a transaction cannot be delayed"));
        }
        sender.add_namespace(slice::from_mut(&mut message));
        let sys_flag = message.sys_flag.with_transaction(format::TransactionType::Prepared);
        let mut half = [message
            .sys_flag(sys_flag)
            .property(properties::TRAN_MSG, "true")
            .property(properties::PGROUP, sender.settings.group.clone())];

        let plan =
            Plan { mode: SendMode::Sync, ..Plan::new(Kind::Half, style, sender.settings.timeout) };
        let mut sent = sender.send(&mut half, Choice::Automatic, plan).await?;
        sent.transaction_id.get_or_insert_with(|| sent.id.clone());
        let [half] = half;
        Ok(Transaction {
            producer: self.clone(),
            message: half.into_owned().id(sent.id.clone()),
            sent,
        })
    }
}

impl Transaction {
    /// The send of the half message. Its id is what the checker will see.
    pub fn sent(&self) -> &SendResult {
        &self.sent
    }

    /// Has the message delivered. If this fails, the checker decides.
    pub fn commit(self) -> Pending<'static, ()> {
        Pending::new(move |style| async move { self.end(TransactionState::Commit, style).await })
    }

    /// Has the message discarded. If this fails, the checker decides.
    pub fn rollback(self) -> Pending<'static, ()> {
        Pending::new(move |style| async move { self.end(TransactionState::Rollback, style).await })
    }

    async fn end(&self, state: TransactionState, style: Style) -> Result<(), ClientError> {
        let (Self { message, sent, .. }, sender) = (self, self.producer.sender());
        let (instance, settings) = (sender.instance, sender.settings);
        instance.check_open()?;
        let address = &sender.master(&sent.queue.broker, &message.topic, style).await?;
        let group = &settings.group;
        instance.watch_ending(
            settings,
            &TransactionContext { group, message, address, state, from_check: false },
        );
        let request = Request::EndTransaction(EndTransaction {
            group: group.clone(),
            topic: message.topic.to_string(),
            position: sent.offset_id.position,
            queue_offset: Some(sent.queue_offset),
            id: sent.id.clone(),
            state,
            from_check: false,
        });
        // Apache RocketMQ never answers an unknown outcome.
        Ok(match state {
            TransactionState::Unknown => instance.caller.call_oneway(address, &request),
            _ => instance.caller.call(address, &request, settings.timeout, style).await,
        }?)
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("sent", &self.sent).finish_non_exhaustive()
    }
}

impl Instance {
    pub(in crate::client) fn queue_check(&self, from: &Address, check: TransactionCheck) {
        if let Some(this) = self.strong().filter(|_| self.checks.backlog() < MAX_WAITING_CHECKS) {
            let (from, check) =
                (from.clone(), TransactionCheck { message: check.message.detached(), ..check });
            self.checks
                .push(&self.executor, move || this.answer_check(&from, &check).unwrap_or(()));
        }
    }

    /// As in Java, a check for a group with no checker here gets no answer.
    fn answer_check(&self, address: &Address, check: &TransactionCheck) -> Option<()> {
        self.check_open().ok()?;
        let group = check.message.properties().get(properties::PGROUP)?;
        let role = self.producer(group)?;
        let checker = role.checker.as_ref()?;
        let broker = self.broker_at(address).unwrap_or_default();
        let shown = ReceivedMessage::new(&check.message, &broker, &self.namespace)
            .inspect_err(|error| tracing::warn!(%error, "a transaction cannot be checked"))
            .ok()?;
        let state =
            catch_unwind(AssertUnwindSafe(|| checker(&shown))).unwrap_or(TransactionState::Unknown);

        let message = &Message::from_record(&check.message);
        self.watch_ending(
            &role.settings,
            &TransactionContext { group, message, address, state, from_check: true },
        );
        let answer = Request::EndTransaction(EndTransaction {
            group: group.into(),
            topic: check.message.topic().into(),
            position: check.position,
            queue_offset: Some(check.queue_offset),
            id: shown.id().into(),
            state,
            from_check: true,
        });
        self.caller.call_oneway(address, &answer).ok()
    }

    fn watch_ending(&self, settings: &Settings, context: &TransactionContext<'_>) {
        settings.hooks.iter().for_each(|hook| shielded(|| hook.end_transaction(context)));
        self.trace_ending(context);
    }
}
