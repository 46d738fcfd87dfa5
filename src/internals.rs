//! The way in for this crate's own tests and fuzzers. **None of it is public API:** any release
//! may change or remove it.

pub use crate::format::state::{IndexState, OwnRanges, STATE_VERSION, StoreState};
#[cfg(feature = "client")]
pub use crate::protocol::exchange::*;

/// The JSON dialect of RocketMQ's bodies and configuration files.
#[cfg(feature = "client")]
pub mod fastjson {
    pub use crate::format::fastjson::*;
}

/// The remoting protocol's frames.
#[cfg(feature = "net")]
pub mod wire {
    pub use crate::protocol::wire::*;
}

/// Makes the answers that are `#[non_exhaustive]`, from their fields in order.
#[cfg(feature = "client")]
pub mod make {
    use std::collections::BTreeMap;
    use std::net::SocketAddr;
    use std::ops::Range;

    use crate::format::{QueueOffset, Timestamp};
    use crate::protocol::*;

    macro_rules! constructors {
        ($($name:ident: $answer:ident { $($field:ident: $type:ty),* })*) => {$(
            pub fn $name($($field: $type),*) -> $answer {
                $answer { $($field: $field.into()),* }
            }
        )*};
    }

    constructors! {
        broker_data: BrokerData { cluster: &str, name: &str, addresses: BTreeMap<u64, Address> }
        queue_data: QueueData {
            broker: &str, read_queues: u32, write_queues: u32, permission: Permission
        }
        queue_span: QueueSpan {
            queue: MessageQueue, bounds: Range<QueueOffset>, last_stored: Option<Timestamp>
        }
        queue_progress: QueueProgress {
            queue: MessageQueue, end: QueueOffset, committed: QueueOffset,
            last_consumed: Option<Timestamp>
        }
        member_info: MemberInfo {
            client_id: &str, host: Option<SocketAddr>, language: &str, version: i32
        }
    }
}
