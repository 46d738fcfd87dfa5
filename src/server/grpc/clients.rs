//! Which clients are here. One is, until it says goodbye or has left all its connections.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::client::Client;
use super::connection::Connection;
use super::proto::Code;
use super::status::Result;

/// gRPC libraries share a connection among all the clients of a process.
const MAX_PER_CONNECTION: usize = 10_000;

type ConnectionId = (SocketAddr, SocketAddr);

#[derive(Default)]
pub(super) struct Clients(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each with the number of its connections.
    by_id: HashMap<Arc<str>, (Arc<Client>, usize)>,
    /// When each client last used each connection.
    seen: HashMap<ConnectionId, HashMap<Arc<str>, Instant>>,
}

impl Clients {
    /// The client that is making a call.
    pub fn arrive(&self, connection: &Connection, id: &str, language: &str) -> Result<Arc<Client>> {
        let State { by_id, seen } = &mut *self.0.lock();
        let seen = seen.entry(connection.id()).or_default();
        if seen.len() >= MAX_PER_CONNECTION && !seen.contains_key(id) {
            let reason = format!("{MAX_PER_CONNECTION} clients share this connection already");
            return Err(Code::TooManyRequests.because(reason));
        }
        let (client, connections) = by_id.entry(id.into()).or_insert_with(|| {
            let (gateway, client) = (&connection.gateway, Client::new(connection, id, language));
            gateway.absent.welcome(gateway, &client);
            (client, 0)
        });
        *connections += usize::from(seen.insert(Arc::clone(&client.id), Instant::now()).is_none());
        Ok(Arc::clone(client))
    }

    pub fn all(&self) -> Vec<Arc<Client>> {
        self.0.lock().by_id.values().map(|(client, _)| Arc::clone(client)).collect()
    }

    pub fn terminate(&self, client: &Client) {
        let mut state = self.0.lock();
        state.by_id.remove(&client.id);
        state.seen.values_mut().for_each(|seen| _ = seen.remove(&client.id));
        drop(state);
        client.end();
    }

    pub fn disconnect(&self, connection: &Connection) {
        self.forget_silent(connection, Duration::ZERO);
    }

    pub fn forget_silent(&self, connection: &Connection, limit: Duration) {
        let (gateway, connection) = (&connection.gateway, connection.id());
        let mut state = self.0.lock();
        let Some(mut seen) = state.seen.remove(&connection) else { return };
        let mut gone = Vec::new();
        for (id, _) in seen.extract_if(|_, last| last.elapsed() >= limit) {
            let (_, connections) = state.by_id.get_mut(&id).expect("each that is seen is listed");
            *connections -= 1;
            if *connections == 0 {
                gone.extend(state.by_id.remove(&id));
            }
        }
        if !seen.is_empty() {
            state.seen.insert(connection, seen);
        }
        // Under the lock, so that one that comes straight back finds its leases.
        gone.iter().for_each(|(client, _)| gateway.absent.add(gateway, client));
        drop(state);
        gone.iter().for_each(|(client, _)| client.end());
    }
}
