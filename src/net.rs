//! RocketMQ's remoting protocol over TCP: the transport that takes a client to a cluster, and the
//! listeners that let RocketMQ's own clients in.

pub use crate::client::tcp::{Tcp, TcpError, Tls};
pub use crate::protocol::wire::{Credentials, Encoding};
pub use crate::replication::tcp::ReplicaListener;
pub use crate::server::{Advertised, Limits, ListenError, ListenOptions, Listener, ServerTls};
