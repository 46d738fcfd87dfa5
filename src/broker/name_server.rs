//! A name server's answers. It has no state of its own: it asks the brokers each time.

use std::collections::BTreeSet;

use super::state::Change;
use super::{Broker, refusals};
use crate::protocol::{
    Address, BrokerData, Call, QueueData, Request, Response, ResultCode, Status, TopicConfig,
    TopicRoute,
};

/// The namespace of the settings that fix an ordered topic's queues.
const ORDER_NAMESPACE: &str = "ORDER_TOPIC_CONFIG";
/// Room for the queue list of an ordered topic on a hundred brokers.
const MAX_SETTING_BYTES: usize = 16 << 10;

pub(super) fn answer(
    brokers: &[Broker],
    address: &dyn Fn(&Broker) -> Address,
    request: &Request<'_>,
) -> Result<Call, Status> {
    let response = match request {
        Request::Route { topic } => {
            let after_creating = |_| {
                brokers.iter().for_each(|broker| broker.engine().create_on_lookup(topic));
                route(brokers, topic, address)
            };
            route(brokers, topic, address).or_else(after_creating)?.into()
        }
        Request::ClusterInfo => {
            Response::Brokers(brokers.iter().map(|broker| data(broker, address)).collect())
        }
        Request::TopicList => {
            let names = brokers.iter().flat_map(|broker| broker.engine().topic_names());
            Response::Names(names.collect::<BTreeSet<_>>().into_iter().collect())
        }
        Request::Setting { namespace, key } => {
            let remark = format!("namespace {namespace:?} has no key {key:?}");
            let missing = Status::new(ResultCode::QUERY_NOT_FOUND, remark);
            setting(brokers, namespace, key).ok_or(missing)?.into()
        }
        Request::PutSetting { namespace, key, value } => {
            return put_setting(brokers, namespace, key, value);
        }
        // Routes follow the brokers, where the topic is deleted by a request of its own.
        Request::DeleteRoute { .. } => Response::Done,
        request => {
            let remark = format!("{:?} is not supported by a name server", request.kind());
            return Err(Status::new(ResultCode::REQUEST_CODE_NOT_SUPPORTED, remark));
        }
    };
    Ok(Call::ready(Ok(response)))
}

/// The brokers that have a topic, with its settings on each.
pub(super) fn holders<'a>(brokers: &'a [Broker], topic: &str) -> Vec<(&'a Broker, TopicConfig)> {
    brokers
        .iter()
        .filter_map(|broker| Some((broker, broker.engine().topic_config(topic)?)))
        .collect()
}

fn data(broker: &Broker, address: &dyn Fn(&Broker) -> Address) -> BrokerData {
    BrokerData {
        cluster: broker.engine().options.cluster.clone(),
        name: broker.name().into(),
        addresses: [(BrokerData::MASTER, address(broker))].into(),
    }
}

/// The route of a topic that exists.
pub(crate) fn route(
    brokers: &[Broker],
    topic: &str,
    address: &dyn Fn(&Broker) -> Address,
) -> Result<TopicRoute, Status> {
    let found = holders(brokers, topic);
    if found.is_empty() {
        return Err(refusals::no_topic(topic));
    }
    let order_config = found.iter().any(|(_, config)| config.ordered).then(|| {
        let counts =
            found.iter().map(|(broker, own)| format!("{}:{}", broker.name(), own.write_queues));
        counts.collect::<Vec<_>>().join(";")
    });
    let queues = found.iter().map(|(broker, config)| QueueData {
        broker: broker.name().into(),
        read_queues: config.read_queues,
        write_queues: config.write_queues,
        permission: config.permission,
    });
    Ok(TopicRoute {
        brokers: found.iter().map(|(broker, _)| data(broker, address)).collect(),
        queues: queues.collect(),
        order_config: setting(brokers, ORDER_NAMESPACE, topic).or(order_config),
    })
}

fn setting(brokers: &[Broker], namespace: &str, key: &str) -> Option<String> {
    let key = (namespace.to_owned(), key.to_owned());
    brokers
        .iter()
        .find_map(|broker| broker.engine().state.lock().ledger.settings.get(&key).cloned())
}

/// Every broker keeps it, so that it outlives any one of them.
fn put_setting(
    brokers: &[Broker],
    namespace: &str,
    key: &str,
    value: &str,
) -> Result<Call, Status> {
    let bytes = namespace.len() + key.len() + value.len();
    if bytes > MAX_SETTING_BYTES {
        let remark = format!("the setting has {bytes} bytes; the limit is {MAX_SETTING_BYTES}");
        return Err(refusals::invalid(remark));
    }
    let mut calls = Vec::new();
    for engine in brokers.iter().map(Broker::engine) {
        let change = Change::Setting(namespace.into(), key.into(), value.into());
        engine.record(&mut engine.state.lock(), [change])?;
        engine.announce_routes();
        calls.push(engine.confirm_state(()));
    }
    Ok(Call::later(async move {
        for call in calls {
            call.await?;
        }
        Ok(Response::Done)
    }))
}
