//! The Telemetry stream, heartbeats and leaving.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::stream::{self, Stream};

use super::{Caller, done};
use crate::server::grpc::client::Client;
use crate::server::grpc::proto::{Code, Command, Settings, StatusReply};
use crate::server::grpc::requests::Requests;
use crate::server::grpc::settings;
use crate::server::grpc::status::{Failure, Result};
use crate::server::limits::Place;

/// The pauses between repeats of the first settings for Node's client.
const REPEAT_MILLIS: [u64; 5] = [20, 100, 500, 2500, 12_500];

impl Caller {
    /// Answers the client's settings, and carries the brokers' questions, until either side stops.
    /// All that time it has its `place` among the connection's requests.
    pub fn telemetry(
        self,
        commands: Requests,
        place: Place,
    ) -> Result<impl Stream<Item = Command>> {
        let questions = self.client.commands.open(&self.connection)?;
        // This does not keep the client, whose stream may stay open after it has left.
        let (connection, client) = (self.connection, Arc::downgrade(&self.client));
        Ok(stream::unfold(Some((commands, questions, place)), move |open| {
            let (connection, client) = (connection.clone(), client.clone());
            async move {
                let (mut commands, mut questions, place) = open?;
                let next = loop {
                    let command = tokio::select! {
                        () = connection.gateway.service.stopped() => return None,
                        question = questions.recv() => break question?.command,
                        command = commands.next::<Command>() => command,
                    };
                    match command {
                        Ok(Some(Command { settings: Some(settings), .. })) => {
                            break Self { connection, client: client.upgrade()? }.adopt(settings);
                        }
                        Ok(Some(_)) => {}
                        // What follows cannot be trusted to begin with a command.
                        Err(Failure::Refused(status)) => {
                            return Some((
                                Command { status: Some(status), ..Command::default() },
                                None,
                            ));
                        }
                        Ok(None) | Err(_) => return None,
                    }
                };
                Some((next, Some((commands, questions, place))))
            }
        }))
    }

    fn adopt(&self, settings: Settings) -> Command {
        if settings.publishing.is_none() && settings.consuming.is_none() {
            let reason = "the settings are neither a producer's nor a consumer's";
            return Command { status: Some(Code::BadRequest.status(reason)), ..Command::default() };
        }
        let is_first = self.client.settings.lock().replace(settings.clone()).is_none();
        // The requests take effect at once. If one fails, the next heartbeat repeats it.
        drop(self.client.introduce());
        let is_node = settings::is_node(&settings);
        let answer = settings::answer(&self.service().cluster, settings);
        if is_node && is_first {
            tokio::spawn(repeat(Arc::downgrade(&self.client), answer.clone()));
        }
        answer
    }

    pub async fn heartbeat(&self, _request: ()) -> Result<StatusReply> {
        try_join_all(self.client.introduce()).await?;
        Ok(done())
    }

    pub fn terminate(&self, _request: ()) -> StatusReply {
        self.connection.gateway.clients.terminate(&self.client);
        done()
    }
}

/// Node's client begins to wait for its settings only once it has all its routes. If they came
/// before that, its start would hang for five minutes.
async fn repeat(client: Weak<Client>, settings: Command) {
    for millis in REPEAT_MILLIS {
        tokio::time::sleep(Duration::from_millis(millis)).await;
        let Some(client) = client.upgrade() else { return };
        client.commands.tell(&settings);
    }
}
