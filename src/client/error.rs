//! Why a client's call failed, and what the caller can do next.

use std::fmt;

use crate::filter::FilterError;
use crate::format::topic::TopicError;
use crate::message::Refusal;
use crate::protocol::{CallError, Cause, GroupError, ResultCode};

/// Why a call failed. Match on [`ClientError::kind`]; the text names the cause for people.
#[derive(Clone, PartialEq, Eq)]
pub struct ClientError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    text: String,
    code: Option<ResultCode>,
    may_be_stored: bool,
    /// Whether the text starts by saying so, either way.
    is_of_send: bool,
}

/// The failures that call for different moves. Apache RocketMQ's brokers give only a result code,
/// so most of their refusals are [`ErrorKind::Refused`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, message, filter or setting breaks a rule.
    Invalid,
    /// The body, the properties or the batch is over its limit.
    TooLarge,
    /// Only a broker may write to that topic, or make it.
    SystemTopic,
    /// The delay is over the broker's limit.
    DelayTooLong,
    /// The lease is zero, or over the limit.
    BadLease,
    /// The lease has ended, and the message has been leased again, acknowledged or buried since.
    StaleReceipt,
    /// The lease is not one that this broker gave to this group for this topic.
    ForeignReceipt,
    /// The delayed message or dead letter is not waiting, or no longer.
    NotWaiting,
    /// The broker's disk or budget is full. Writes resume when space returns.
    Full,
    /// A write or sync failed, and the broker takes no more until it is reopened.
    WriteFailed,
    /// Stored data is damaged.
    Damaged,
    /// A broadcasting consumer's offset file cannot be read or written.
    OffsetFile,
    /// A body is not the text or JSON that it was read as.
    BadBody,
    /// The client, producer or consumer is shut down, or the broker is closed.
    Closed,
    /// This client already has a producer, or a consumer, of that group.
    GroupTaken,
    /// Neither the client's options nor its transport name a name server.
    NoNameServer,
    /// The topic is unknown, or no broker has a queue of it that can be used.
    NoRoute,
    /// No connection could be made, or it closed before the reply came.
    Unreachable,
    /// The time ran out.
    Timeout,
    /// The broker is overloaded, or the client has too many calls in flight.
    Busy,
    /// A hook stopped the call.
    Forbidden,
    /// The reply cannot be understood.
    BadReply,
    /// The other side said no for another reason; see [`ClientError::code`].
    Refused,
}

impl ClientError {
    pub(crate) fn new(kind: ErrorKind, text: impl ToString) -> Self {
        let (text, code) = (text.to_string(), None);
        Self(Box::new(Details { kind, text, code, may_be_stored: false, is_of_send: false }))
    }

    pub(crate) fn invalid(text: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, text)
    }

    /// `what` is "client", "producer" or "consumer".
    pub(crate) fn closed(what: &str) -> Self {
        Self::new(ErrorKind::Closed, format_args!("the {what} is shut down"))
    }

    pub(crate) fn with_code(mut self, code: ResultCode) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Says what the error is about, where the call that returns it does not.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.text = format!("{subject}: {}", self.0.text);
        self
    }

    /// Carries the doubt about an earlier attempt over to this error.
    pub(crate) fn or_stored(mut self, may_be_stored: bool) -> Self {
        self.0.may_be_stored |= may_be_stored;
        self
    }

    /// For a request that changes nothing, such as a look-up on the way to a send.
    pub(crate) fn without_effect(mut self) -> Self {
        self.0.may_be_stored = false;
        self
    }

    /// Has the text start with "not stored" or "may be stored", as that of a put does.
    pub(crate) fn of_send(mut self) -> Self {
        let verdict = if self.0.may_be_stored { "may be stored: " } else { "not stored: " };
        if !self.0.text.starts_with(verdict) {
            self.0.text.insert_str(0, verdict);
        }
        self.0.is_of_send = true;
        self
    }

    /// Which failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// RocketMQ's result code, where there is one.
    pub fn code(&self) -> Option<ResultCode> {
        self.0.code
    }

    /// Whether the same call may succeed later, with nothing changed by the caller.
    pub fn is_retryable(&self) -> bool {
        use ErrorKind::*;
        match self.0.kind {
            Full | NoRoute | Unreachable | Timeout | Busy => true,
            Refused => matches!(
                self.0.code,
                Some(
                    ResultCode::SYSTEM_ERROR
                        | ResultCode::SERVICE_NOT_AVAILABLE
                        | ResultCode::GO_AWAY
                )
            ),
            _ => false,
        }
    }

    /// Whether some attempt may have had its effect all the same, so that sending again can make a
    /// duplicate. If not, nothing was stored.
    pub fn may_be_stored(&self) -> bool {
        self.0.may_be_stored
    }
}

impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)?;
        let adds_doubt = self.0.may_be_stored && !self.0.is_of_send;
        f.write_str(if adds_doubt { "; the request may have had its effect" } else { "" })
    }
}

impl fmt::Debug for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for ClientError {}

impl From<CallError> for ClientError {
    fn from(error: CallError) -> Self {
        let kind = match &error {
            CallError::Refused(status) => match (status.cause, status.code) {
                (Some(cause), _) => cause.into(),
                (None, ResultCode::TOPIC_NOT_EXIST) => ErrorKind::NoRoute,
                (
                    None,
                    ResultCode::SYSTEM_BUSY | ResultCode::FLOW_CONTROL | ResultCode::POLLING_FULL,
                ) => ErrorKind::Busy,
                (
                    None,
                    ResultCode::MESSAGE_ILLEGAL
                    | ResultCode::INVALID_PARAMETER
                    | ResultCode::SUBSCRIPTION_PARSE_FAILED,
                ) => ErrorKind::Invalid,
                (None, _) => ErrorKind::Refused,
            },
            CallError::Unreachable { .. } | CallError::Disconnected(_) => ErrorKind::Unreachable,
            CallError::Timeout(_) => ErrorKind::Timeout,
            CallError::TooManyCalls(_) => ErrorKind::Busy,
            CallError::Hook(_) => ErrorKind::Forbidden,
            CallError::BadReply(_) => ErrorKind::BadReply,
        };
        let (code, may_be_stored) = (error.code(), error.may_have_happened());
        Self(Box::new(Details {
            kind,
            text: error.to_string(),
            code,
            may_be_stored,
            is_of_send: false,
        }))
    }
}

impl From<Cause> for ErrorKind {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Full => Self::Full,
            Cause::MayBeStored | Cause::Stopped => Self::WriteFailed,
            Cause::Closed => Self::Closed,
            Cause::Damaged => Self::Damaged,
            Cause::TooLarge => Self::TooLarge,
            Cause::SystemTopic => Self::SystemTopic,
            Cause::DelayTooLong => Self::DelayTooLong,
            Cause::BadLease => Self::BadLease,
            Cause::StaleReceipt => Self::StaleReceipt,
            Cause::ForeignReceipt => Self::ForeignReceipt,
            Cause::NotWaiting => Self::NotWaiting,
        }
    }
}

impl From<Refusal> for ClientError {
    fn from(refusal: Refusal) -> Self {
        let reason = if let Refusal::InBatch { reason, .. } = &refusal { reason } else { &refusal };
        let kind = match reason {
            Refusal::BodyTooLarge(_)
            | Refusal::PropertiesTooLarge(_)
            | Refusal::BatchTooLarge(_)
            | Refusal::LargerThanSegment { .. } => ErrorKind::TooLarge,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, refusal).with_code(ResultCode::MESSAGE_ILLEGAL)
    }
}

impl From<TopicError> for ClientError {
    fn from(error: TopicError) -> Self {
        Self::invalid(error)
    }
}

impl From<GroupError> for ClientError {
    fn from(error: GroupError) -> Self {
        Self::invalid(error)
    }
}

impl From<FilterError> for ClientError {
    fn from(error: FilterError) -> Self {
        Self::invalid(error)
    }
}
