//! RocketMQ's result codes for what can go wrong in a broker.

use std::fmt::Display;

use crate::message::Refusal;
use crate::protocol::{Cause, GroupError, ResultCode, Status};
use crate::store::{PutError, ReadError, WriteError};

pub(super) fn closed() -> Status {
    Status::new(ResultCode::SERVICE_NOT_AVAILABLE, "the broker is closed").because(Cause::Closed)
}

pub(super) fn invalid(remark: impl Display) -> Status {
    Status::new(ResultCode::INVALID_PARAMETER, remark)
}

pub(super) fn illegal(remark: impl Display) -> Status {
    Status::new(ResultCode::MESSAGE_ILLEGAL, remark)
}

pub(super) fn forbidden(remark: impl Display) -> Status {
    Status::new(ResultCode::NO_PERMISSION, remark)
}

/// RocketMQ's answer to most requests about something that is not there.
pub(super) fn failed(remark: impl Display) -> Status {
    Status::new(ResultCode::SYSTEM_ERROR, remark)
}

pub(super) fn no_topic(topic: &str) -> Status {
    Status::new(ResultCode::TOPIC_NOT_EXIST, format_args!("topic {topic:?} does not exist"))
}

pub(super) fn no_group(group: &str) -> Status {
    let remark = format!("consumer group {group:?} does not exist");
    Status::new(ResultCode::SUBSCRIPTION_GROUP_NOT_EXIST, remark)
}

impl From<GroupError> for Status {
    fn from(error: GroupError) -> Self {
        invalid(error)
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let reason = match &refusal {
            Refusal::InBatch { reason, .. } => reason,
            refusal => refusal,
        };
        match reason {
            Refusal::Topic(_) | Refusal::TopicCase { .. } | Refusal::QueueNumber(_) => {
                invalid(refusal)
            }
            Refusal::BodyTooLarge(_)
            | Refusal::PropertiesTooLarge(_)
            | Refusal::BatchTooLarge(_)
            | Refusal::LargerThanSegment { .. } => illegal(refusal).because(Cause::TooLarge),
            _ => illegal(refusal),
        }
    }
}

impl From<WriteError> for Status {
    fn from(error: WriteError) -> Self {
        let status = Status::new(ResultCode::SERVICE_NOT_AVAILABLE, &error);
        match error {
            WriteError::DiskFull(_) | WriteError::OverBudget { .. } => status.because(Cause::Full),
            WriteError::Stopped(_) => status.because(Cause::Stopped),
            WriteError::Closed => closed(),
            WriteError::TimedOut => Status::new(ResultCode::SYSTEM_BUSY, error),
            _ => status,
        }
    }
}

impl From<PutError> for Status {
    fn from(error: PutError) -> Self {
        match error {
            PutError::Refused(refusal) => refusal.into(),
            PutError::NotStored(error) => error.into(),
            _ => failed(error).because(Cause::MayBeStored),
        }
    }
}

impl From<ReadError> for Status {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Damaged { .. } => failed(error).because(Cause::Damaged),
            ReadError::Closed => closed(),
            _ => failed(error),
        }
    }
}
