//! Sharing out a topic's queues, for consumers that leave rebalancing to the broker.

use super::engine::Engine;
use super::{Cluster, name_server, refusals};
use crate::protocol::{
    Assignment, AssignmentQuery, Call, MessageModel, MessageQueue, Permission, RequestMode,
    Response, SendRequest, Status, shares,
};

impl Cluster {
    pub(super) fn assign(&self, engine: &Engine, query: &AssignmentQuery) -> Result<Call, Status> {
        let AssignmentQuery { group, topic, client_id, strategy, model } = query;
        let brokers = self.brokers();
        let mut holders = name_server::holders(&brokers, topic);
        holders.retain(|(_, config)| config.permission.allows(Permission::READ));
        let mode = engine.state.lock().ledger.subscriptions.get(group, topic).map(|own| own.mode);
        let mode = mode.filter(|_| *model == MessageModel::Clustering).unwrap_or(RequestMode::Pull);

        let queues = holders.iter().flat_map(|(broker, config)| {
            // With leases, every member reads all of each broker.
            let numbers = match mode {
                RequestMode::Pop => SendRequest::ANY_QUEUE..=SendRequest::ANY_QUEUE,
                RequestMode::Pull => 0..=config.read_queues.saturating_sub(1),
            };
            numbers.map(|queue| MessageQueue::new(topic.as_str(), broker.name(), queue))
        });
        let mut queues: Vec<_> = queues.collect();
        if mode == RequestMode::Pull && *model == MessageModel::Clustering {
            let ids = engine.members.lock().consumer_ids(group);
            let index = ids.iter().position(|id| id == client_id);
            queues =
                index.map_or(Ok(Vec::new()), |index| share(strategy, &queues, index, ids.len()))?;
        }
        let assignments = queues.into_iter().map(|queue| Assignment { queue, mode });
        Ok(Call::ready(Ok(Response::Assignments(assignments.collect()))))
    }
}

fn share(
    strategy: &str,
    queues: &[MessageQueue],
    index: usize,
    members: usize,
) -> Result<Vec<MessageQueue>, Status> {
    match strategy {
        "AVG" => Ok(shares::run(queues, members, index)),
        "AVG_BY_CIRCLE" => Ok(shares::dealt(queues, members, index)),
        _ => Err(refusals::invalid(format_args!("the broker has no strategy {strategy:?}"))),
    }
}
