"""RocketMQ's replica protocol, with Apache's broker on one end and `pocketmq serve` on the other."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import apache, raw_client, wire
from harness.pocketmq import Pocketmq
from harness.process import Server, new_home, wait_for

SEGMENT_BYTES = 1 << 20
SETTINGS: apache.Settings = {**apache.SMALL_FILES, "mappedFileSizeCommitLog": SEGMENT_BYTES}
TOPIC = "copied"
GET_MAX_OFFSET = 30
REGISTER_BROKER = 103
SEND_OK, SLAVE_NOT_AVAILABLE = 0, 11


def body(number: int) -> str:
    """Larger than the master's frames, and 25 of them fill a segment."""
    return f"{number:08}" * 5000


def send(broker: str, number: int) -> int:
    """Returns the response's code."""
    return raw_client.send(broker, TOPIC, body(number), KEYS=f"key-{number}")


def send_replicated(broker: str, numbers: range) -> None:
    codes = [send(broker, number) for number in numbers]
    assert codes == [SEND_OK] * len(numbers), codes


def log_of(store: Path) -> dict[str, bytes]:
    """Both sides make the next segment ahead of time, which is left out."""
    segments = {path.name: path.read_bytes() for path in (store / "commitlog").iterdir()}
    return {name: content for name, content in segments.items() if any(content[:8])}


def assert_equal_logs(leader: Path, follower: Path, at_least: int) -> None:
    wait_for("the logs to be equal", lambda: log_of(leader) == log_of(follower))
    assert len(log_of(follower)) >= at_least, sorted(log_of(follower))


@contextmanager
def running(store: Path, *flags: str) -> Iterator[tuple[Server, dict[str, str]]]:
    """`pocketmq serve`, and the line that it prints when it is ready. It is killed when the block ends."""
    with Server(new_home("pocketmq"), [os.environ["POCKETMQ"], "serve", str(store), *flags]) as server:
        yield server, json.loads(server.wait_for_line('{"'))


@contextmanager
def registered_as_master(namesrv: str, ready: dict[str, str]) -> Iterator[None]:
    """RocketMQ 5.5.0 drops `haMasterAddress`, so its replica can learn the address only from its name server."""
    master = {"clusterName": "DefaultCluster", "brokerName": "broker-a", "brokerId": 0, "compressed": "false"}
    addresses = {"brokerAddr": ready["broker"], "haServerAddr": ready["replica"]}
    # The name server forgets it when the connection closes.
    with wire.connect(namesrv) as connection:
        connection.sendall(wire.frame(REGISTER_BROKER, **master, **addresses))
        yield


def a_java_replica_follows_pocketmq(folder: Path) -> None:
    leader, replica = folder / "leader", folder / "replica"
    older = [{"topic": TOPIC, "body": body(number)} for number in range(40)]
    Pocketmq(leader).put(older, "--segment-size", str(SEGMENT_BYTES))
    flags = ("--replica-listen", "0", "--wait-for-replicas", "1", "--replica-timeout", "120s")
    with running(leader, "--listen", "127.0.0.1:0", "--topic", f"{TOPIC}:1", *flags) as (_, ready):
        assert send(ready["broker"], 40) == SLAVE_NOT_AVAILABLE
        role: apache.Settings = {"brokerRole": "SLAVE", "brokerId": 1}
        with apache.cluster(replica, {**SETTINGS, **role}) as java, registered_as_master(java.namesrv, ready):
            wait_for("the replica's log", lambda: (replica / "commitlog").is_dir() and log_of(replica))
            send_replicated(ready["broker"], range(41, 70))
            assert_equal_logs(leader, replica, at_least=3)

            def max_offset() -> str:
                return wire.call(java.broker, GET_MAX_OFFSET, topic=TOPIC, queueId=0).fields["offset"]

            wait_for("the replica to queue every message", lambda: max_offset() == "70")


def pocketmq_follows_a_java_master(folder: Path) -> None:
    master, follower = folder / "master", folder / "follower"
    port = next(apache.PORTS)
    role: apache.Settings = {"brokerRole": "SYNC_MASTER", "haListenPort": port, "slaveTimeout": 120_000}
    counts: apache.Settings = {"totalReplicas": 2, "inSyncReplicas": 2}
    flags = ("--replica-of", f"127.0.0.1:{port}", "--segment-size", str(SEGMENT_BYTES))

    # The master has several segments by the time that the follower comes.
    with apache.cluster(master, SETTINGS) as java:
        wire.create_topic(java.namesrv, java.broker, TOPIC, 1)
        send_replicated(java.broker, range(40))
    with apache.cluster(master, {**SETTINGS, **role, **counts}) as java:
        # It is killed in between, and has to compare its last record.
        for numbers in range(40, 55), range(55, 70):
            with running(follower, *flags):
                assert_equal_logs(master, follower, at_least=2)
                send_replicated(java.broker, numbers)
        assert_equal_logs(master, follower, at_least=3)

        stranger = folder / "stranger"
        Pocketmq(stranger).put([{"topic": TOPIC, "body": "its own"}], "--segment-size", str(SEGMENT_BYTES))
        for store, size, refusal in (stranger, SEGMENT_BYTES, "diverged"), (folder / "large", 1 << 21, "segments"):
            with running(store, *flags[:3], str(size)) as (server, _):
                server.wait_for_line(refusal)
                assert server.process.wait() == 1

    promoted = Pocketmq(follower)
    assert promoted.put([{"topic": TOPIC, "body": body(70)}])[0]["offset"] == 70
    assert [message["body"] for message in promoted.get(TOPIC)] == [body(number) for number in range(71)]
    assert [message["offset"] for message in promoted.query(TOPIC, "key-56")] == [56]
    assert promoted.run("verify").returncode == 0


SCENARIOS = [a_java_replica_follows_pocketmq, pocketmq_follows_a_java_master]
