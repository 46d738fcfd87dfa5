//! Why a listener did not start.

use std::io;
use std::net::SocketAddr;

/// Why a listener did not start. It then holds no port.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum ListenError {
    #[error(
        "{0} is not a loopback address, so anyone who reaches it could read, write and delete \
         messages; that takes access keys, or explicit permission to go without"
    )]
    Unprotected(SocketAddr),
    #[error("cannot listen on {address}: {cause}")]
    Bind { address: SocketAddr, cause: io::Error },
    #[error("cannot advertise {address:?}: {reason}")]
    Advertise { address: String, reason: String },
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot start the listener's threads: {0}")]
    Threads(io::Error),
}
