//! Other requests as Java, Go and mqadmin write them.

use std::time::Duration;

use pocketmq::internals::wire::{self, Frame};
use pocketmq::internals::*;
use pocketmq::protocol::*;
use pocketmq::{Filter, QueueOffset, Timestamp};

use crate::samples::pull;
use crate::{go, java, read, refusal};

const PULL: &str = "consumerGroup=billing&topic=orders&queueId=2&bname=broker-a&queueOffset=40\
    &maxMsgNums=32&commitOffset=9&suspendTimeoutMillis=15000&subVersion=7&subscription=a > 1";

fn read_pull(frame: Frame) -> PullRequest {
    let Ok(Request::Pull(pull)) = read(&frame) else { panic!("{:?}", read(&frame)) };
    pull
}

fn heartbeat(body: &str) -> Heartbeat {
    let Ok(Request::Heartbeat(heartbeat)) = read(&go(34, "", body)) else { panic!("{body}") };
    heartbeat
}

#[test]
fn a_pull_s_flags_say_which_fields_count() {
    let with = |more: &str| read_pull(java(361, &format!("{PULL}&{more}"), ""));
    assert_eq!(with("sysFlag=16&expressionType=TAG"), pull());
    let all = PullRequest {
        commit: Some(QueueOffset(9)),
        hold: Duration::from_secs(15),
        filter: Filter::sql("a > 1").ok(),
        ..pull()
    };
    assert_eq!(with("sysFlag=7&expressionType=SQL92"), all);
    assert_eq!(with("sysFlag=4&expressionType=").filter, Some(Filter::tags("a > 1")));
    let negative = with("sysFlag=1&commitOffset=-1&queueOffset=-1");
    assert_eq!((negative.commit, negative.offset), (None, QueueOffset(0)));
}

#[test]
fn a_bad_filter_is_refused_with_its_cause() {
    let refused = |more: &str| refusal(&java(11, &format!("{PULL}&{more}"), ""));
    assert_eq!(
        refused("sysFlag=4&expressionType=SQL92&subscription=a != 1"),
        "SQL92 filter, byte 2: `!=` is written `<>` (SUBSCRIPTION_PARSE_FAILED 23)"
    );
    assert!(
        refused("sysFlag=4&expressionType=XPATH").starts_with("the filter's type is \"XPATH\"")
    );
    assert!(
        refused(&format!("sysFlag=4&subscription={}", "a||".repeat(100_000)))
            .contains("longer than")
    );
    assert!(refused("sysFlag=8").contains("class filters"));
    let check = r#"{"clientId":"c","group":"g","subscriptionData":{"topic":"t","subString":"a >","expressionType":"SQL92"}}"#;
    assert!(refusal(&java(46, "", check)).ends_with("(SUBSCRIPTION_PARSE_FAILED 23)"));
}

#[test]
fn a_heartbeat_from_go_is_read_leniently() {
    let body = r#"{"clientID":"c","producerDataSet":null,"consumerDataSet":[{"groupName":"g",
        "consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"UNKNOWN",
        "unitMode":false,"subscriptionDataSet":[
            {"topic":"bad","subString":"a >","expressionType":"SQL92"},
            {"classFilterMode":false,"topic":"t","subString":"雪","tagsSet":["雪"],"codeSet":["228888"],
             "subVersion":1700000000000000000,"expressionType":""}]}]}"#;
    let subscription = Subscription {
        topic: "t".into(),
        filter: Filter::tags("雪"),
        version: 1_700_000_000_000_000_000,
    };
    let consumer = ConsumerInfo {
        group: "g".into(),
        is_push: true,
        model: MessageModel::Clustering,
        from: ConsumeFrom::LastOffset,
        subscriptions: vec![subscription],
    };
    let expected =
        Heartbeat { client_id: "c".into(), producer_groups: vec![], consumers: vec![consumer] };
    assert_eq!(heartbeat(body), expected);

    // Apache RocketMQ filters by Java's hashes.
    let frame = wire::encode_request(&Request::Heartbeat(expected)).unwrap();
    let written: serde_json::Value = serde_json::from_slice(&frame.body).unwrap();
    let data = &written["consumerDataSet"][0]["subscriptionDataSet"][0];
    assert_eq!((&data["codeSet"][0], &data["expressionType"]), (&0x96EA.into(), &"TAG".into()));
}

#[test]
fn an_offset_query_from_an_older_client_names_no_broker_and_starts_a_young_queue_at_zero() {
    let (group, queue) = ("g".into(), MessageQueue::new("t", "", 1));
    assert_eq!(
        read(&go(14, "consumerGroup=g&topic=t&queueId=1", "")),
        Ok(Request::CommittedOffset { group, queue, zero_if_young: true })
    );
}

#[test]
fn a_reset_s_offset_counts_only_for_one_queue() {
    for (fields, queue, target) in [
        ("timestamp=5", None, ResetTarget::Time(Timestamp(5))),
        ("timestamp=-1&queueId=-1&offset=-1", None, ResetTarget::End),
        ("timestamp=5&queueId=-1&offset=3", None, ResetTarget::Time(Timestamp(5))),
        ("timestamp=0&queueId=0&offset=3", Some(0), ResetTarget::Offset(QueueOffset(3))),
    ] {
        let expected = Request::ResetOffset { group: "g".into(), topic: "t".into(), queue, target };
        assert_eq!(read(&java(222, &format!("group=g&topic=t&{fields}"), "")), Ok(expected));
    }
}

#[test]
fn topic_attributes_are_a_list_of_changes() {
    let fields = "topic=t&readQueueNums=8&writeQueueNums=8&perm=6&order=false&attributes=";
    let mut config = TopicConfig::new("t", 8);
    config.attributes.insert("message.type".into(), "FIFO".into());
    let frame = java(17, &format!("{fields}+message.type=FIFO,-old"), "");
    assert_eq!(read(&frame), Ok(Request::UpdateTopic(config.clone())));

    config.attributes.insert("a".into(), "1,+b=2".into());
    assert!(wire::encode_request(&Request::UpdateTopic(config)).is_err());
}

#[test]
fn refusals_say_what_and_why() {
    for (frame, remark) in [
        (
            java(513, "", ""),
            "pocketmq does not support request UPDATE_AND_CREATE_STATIC_TOPIC (513) (REQUEST_CODE_NOT_SUPPORTED 3)",
        ),
        (java(200_151, "", ""), "BATCH_ACK_MESSAGE (200151)"),
        (java(40, "", ""), "NOTIFY_CONSUMER_IDS_CHANGED (40)"),
        (java(-7, "", ""), "does not support request -7 "),
        (java(105, "", ""), "header field topic is missing (INVALID_PARAMETER 29)"),
        (
            java(30, "topic=t&queueId=-1", ""),
            "header field queueId is \"-1\", which is not an integer from 0",
        ),
        (java(30, "topic=t&queueId=\x1b[2J", ""), "\"\\u{1b}[2J\""),
        (java(41, "", "{\"clientId\":\"c\"}"), "the body, byte 15: missing field `consumerGroup`"),
    ] {
        assert!(refusal(&frame).contains(remark), "{}", refusal(&frame));
    }
    let status = wire::decode_peer_request(&java(220, "", "")).unwrap_err();
    assert!(status.remark.contains("RESET_CONSUMER_CLIENT_OFFSET"));
}
